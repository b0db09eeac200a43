"""The counts behind values that were divided by depth, and perhaps logged.

A mean of log(1 + count / depth) depends on the depth as well as on the rate, since shallow cells
have more zeros. So a perturbation that changes depth would seem to change every gene.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from knockgraph.data.dataset import Dataset, noted, transformed
from knockgraph.data.moments import Floats
from knockgraph.data.preparation.depth import FEWEST_GENES
from knockgraph.data.storage import Matrix, dense, entries, row_of_entries, with_values
from knockgraph.data.subsets import sample_of

_JUDGED_ROWS = 200
_SMALL = 50
"""Rounding leaves counts up to this size recognisable."""
_NOTE = "The values are normalised counts, so for the effects they were turned back into counts."


def as_counts(data: Dataset) -> Dataset:
    """Where each row's values are whole multiples of one count. Other data stay as they are."""
    is_plain = data.transform == "none" and data.on_scale.all()
    if data.scale in (None, "counts") or not is_plain or len(data.variables) < FEWEST_GENES:
        return data
    sample = sample_of(data.rows.store, _JUDGED_ROWS)
    if (sample < 0).any():
        return data
    rate = data.log_base and float(np.log(data.log_base))
    for unit in (_one, _smallest, _smallest_step):
        recount = partial(_recount, rate, unit)
        if _are_whole(recount(slice(None), sample)):
            if rate is None and unit is _one:  # whole numbers that were judged to be no counts
                return data
            return noted(transformed(data, recount), _NOTE, scale="counts", shares=(), tie=None)
    return data


def _are_whole(counts: Floats) -> bool:
    """By chance a fifth of the values would be so near a whole number."""
    small = (counts > 1.2) & (counts < _SMALL)
    if np.mean((smallest := small & (counts < 6.5)).sum(axis=1)) > 3:
        small = smallest  # rounded logarithms distort these least
    near = small & (np.abs(counts - np.rint(counts)) < 0.1)
    rows = small.any(axis=1)
    whole_rows = near.sum(axis=1)[rows] > 0.8 * small.sum(axis=1)[rows]
    return bool(small.sum() >= 50 and whole_rows.mean() > 0.98)


def _recount(
    rate: float | None, unit: Callable[[Matrix], Floats], rows: slice, block: Matrix
) -> Matrix:
    values = entries(block if sparse.issparse(block) else dense(block))
    linear = values if rate is None else np.expm1(values * rate)
    units = unit(with_values(block, linear))
    units[~np.isfinite(units)] = 1
    return with_values(block, linear / units[row_of_entries(block)])


def _one(linear: Matrix) -> Floats:
    return np.ones(linear.shape[0])


def _smallest(linear: Matrix) -> Floats:
    """A cell nearly always has a gene with a single count."""
    if not sparse.issparse(linear):
        return np.min(linear, axis=1, where=linear > 0, initial=np.inf)
    positive = np.append(np.where(linear.data > 0, linear.data, np.inf), np.inf)
    return np.minimum.reduceat(positive, linear.indptr[:-1])


def _smallest_step(linear: Matrix) -> Floats:
    """In a deep panel no gene may have a single count, but some two differ by one."""
    smallest = _smallest(linear)
    steps = np.diff(np.sort(dense(linear), axis=1), axis=1, prepend=0) / smallest[:, None]
    step = np.min(steps, axis=1, where=steps > 1 / _SMALL, initial=1)
    return smallest / np.rint(1 / step)
