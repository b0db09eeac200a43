"""One pass over the rows, into statistics whose size follows genes and conditions, not cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.data.groupings import Codes, one_hot
from knockgraph.data.storage import Matrix, dense, with_values

Floats = NDArray[np.float64]


class Moments(NamedTuple):
    """For each group and variable: how many values, their mean, and their squares about it."""

    counts: Floats
    means: Floats
    squares: Floats


def sum_by(labels: Codes, values: Matrix) -> tuple[Codes, Floats]:
    """The labels that occur, and the sum of the rows that carry each."""
    present, position = np.unique(labels, return_inverse=True)
    return present, dense(one_hot(position).T.tocsr() @ values)


def mean_by(labels: Codes, values: Matrix) -> Floats:
    """The mean of the rows that carry each label. The labels must be 0, 1, 2 and so on."""
    return dense(one_hot(labels).T.tocsr() @ values) / np.bincount(labels)[:, None]


def centred_within(values: Floats, strata: Codes | None) -> tuple[Floats, int]:
    """Rows about the means of their strata, and the degrees of freedom that are left.

    Where most strata have a single row, all rows count as one stratum.
    """
    if strata is not None:
        present, position = np.unique(strata, return_inverse=True)
        if 2 * len(present) <= len(values):
            return values - mean_by(position, values)[position], len(values) - len(present)
    return values - values.mean(axis=0), len(values) - 1


def column_means(values: Floats) -> Floats:
    """Without the missing values; 0 for a column that has no others."""
    if not np.isnan(totals := values.sum(axis=0)).any():
        return totals / max(len(values), 1)
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def typical_correlation(values: Floats, strata: Codes | None = None) -> float:
    """The median over pairs of columns: what all of them share, whatever a few pairs do."""
    centred = centred_within(np.where(np.isnan(values), column_means(values), values), strata)[0]
    lengths = np.linalg.norm(centred, axis=0)
    unit = centred[:, lengths > 1e-9] / lengths[lengths > 1e-9]
    pairs = (unit.T @ unit)[np.triu_indices(unit.shape[1], 1)]
    return float(np.median(pairs)) if len(pairs) else 0.0


def _block_sums(task: tuple[Codes, Matrix]) -> tuple[Codes, Moments]:
    """The groups in a block, and their moments there."""
    labels, block = task
    if sparse.issparse(block):
        origin, values = 0, block.data.astype(np.float64)
    else:  # measuring from a value of the block keeps a constant's squares at exactly zero
        origin = np.nan_to_num(np.fmax.reduce(block), copy=False).astype(np.float64)
        values = block - origin
    missing = np.isnan(values)
    values[missing] = 0
    present, sums = sum_by(labels, with_values(block, values))
    counts = np.bincount(labels)[present, None].astype(float)
    if missing.any():
        counts = counts - sum_by(labels, with_values(block, missing))[1]
    means = sums / np.maximum(counts, 1)
    squares = sum_by(labels, with_values(block, values**2))[1] - sums * means
    return present, Moments(counts, means + origin, np.maximum(squares, 0))


def group_moments(data: Dataset, group_of_row: Codes, run: Run) -> Moments:
    """Skips missing values; a mean of none is NaN. Sparse rows are not expanded."""
    counts, means, squares = np.zeros((3, group_of_row.max() + 1, len(data.variables)))
    tasks = ((group_of_row[rows], block) for rows, block in data.stored_blocks())
    for present, part in run.map(_block_sums, tasks):
        step = part.means - means[present]
        share = part.counts / np.maximum(counts[present] + part.counts, 1)
        squares[present] += part.squares + step**2 * counts[present] * share
        means[present] += step * share
        counts[present] += part.counts
    return Moments(counts, np.where(counts > 0, means, np.nan), squares)
