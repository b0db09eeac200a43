"""Which cells carry each guide, from the guides' counts.

A guide's count in a cell is either background, from ambient RNA and chimeric reads, or the
guide's own expression. Background is negative binomial and expression lognormal; the mixture is
fitted to each guide by EM, on the tally of its different counts.
"""

import numpy as np
from scipy import sparse, special

from knockgraph.data.moments import Floats

_ROUNDS = 30
# A guide in few cells borrows its expression from the others, as if from so many cells.
_PRIOR_CELLS = 5
_LEAST_SPREAD = 0.3


def call_guides(counts: sparse.csr_array) -> sparse.csr_array:
    """``carried[cell, guide]``. A matrix of zeros and ones holds calls already."""
    counts = sparse.csr_array(counts, dtype=np.float64, copy=True)
    counts.data = np.rint(np.nan_to_num(counts.data))
    counts.eliminate_zeros()
    if counts.nnz and counts.data.max() > 1:
        counts.data *= counts.data >= _thresholds(counts)[counts.indices]
        counts.eliminate_zeros()
    return counts.astype(bool)


def _thresholds(counts: sparse.csr_array) -> Floats:
    """For each guide the lowest count, above 1, that is likelier expression than background."""
    cells, guides = counts.shape
    entries = sparse.coo_array(counts)
    found, column = np.unique(entries.data, return_inverse=True)
    tally = sparse.coo_array(sparse.csr_array((np.ones(entries.nnz), (entries.col, column))))
    guide, count, logs = tally.row, found[tally.col], np.log(found)[tally.col]

    def total(weights: Floats) -> Floats:
        return np.bincount(guide, weights * tally.data, guides).astype(np.float64)

    # A cell's highest count is usually of a guide that it carries.
    highest = counts.max(axis=1).data
    expressed = (count >= np.sqrt(np.quantile(highest[highest > 1], 0.75))).astype(np.float64)
    for _ in range(_ROUNDS):
        carriers = total(expressed)
        usual = total(expressed * logs).sum() / max(carriers.sum(), 1e-9)
        centre = (total(expressed * logs) + _PRIOR_CELLS * usual) / (carriers + _PRIOR_CELLS)
        squares = total(expressed * (logs - centre[guide]) ** 2)
        squares += _PRIOR_CELLS * squares.sum() / max(carriers.sum(), 1e-9)
        spread = np.maximum(np.sqrt(squares / (carriers + _PRIOR_CELLS)), _LEAST_SPREAD)
        others = np.maximum(cells - carriers, 1e-9)
        mean = np.maximum(total((1 - expressed) * count), 0.5) / np.maximum(others, 1)
        excess = total((1 - expressed) * count**2) / np.maximum(others, 1) - mean**2 - mean
        size = mean**2 / np.maximum(excess, mean**2 / 100)
        log_odds = np.log(np.maximum(carriers, 0.5) / others)[guide]
        log_odds += _lognormal(logs, centre[guide], spread[guide])
        log_odds -= _negative_binomial(count, mean[guide], size[guide])
        expressed = np.where(logs >= centre[guide], 1, special.expit(log_odds))
        expressed *= count > np.maximum(mean[guide], 1)
    lowest = np.full(guides, np.inf)
    np.minimum.at(lowest, guide[expressed > 0.5], count[expressed > 0.5])
    return lowest


def _lognormal(logs: Floats, centre: Floats, spread: Floats) -> Floats:
    return -0.5 * ((logs - centre) / spread) ** 2 - np.log(spread * np.sqrt(2 * np.pi)) - logs


def _negative_binomial(count: Floats, mean: Floats, size: Floats) -> Floats:
    ways = -special.betaln(count, size) - np.log(count)
    return ways - size * np.log1p(mean / size) - count * np.log1p(size / mean)
