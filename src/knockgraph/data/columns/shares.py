"""Columns that are shares of a total: percentages, fractions, TPM, and their logarithms."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import listing
from knockgraph.data.columns.profile import Numbers
from knockgraph.data.columns.redundancy import explained_columns
from knockgraph.data.columns.scale import LARGEST_LOG
from knockgraph.data.dataset import LOG_BASES, Dataset, Scale, Tie, noted
from knockgraph.data.moments import Floats

_WIDEST_SEARCHED = 300
# The share of a column's variance that rounding to whole percentages can leave unexplained.
_ROUNDING = 0.05
# The spread of the rows' totals, as a share of a column's, that two decimals can leave in logs.
_ROUNDED_LOGS = 0.1
_FEWEST_TIED_ROWS, _TIED_ROWS = 5, 300


def with_shares(data: Dataset, numbers: Numbers) -> Dataset:
    """With the groups of these variables that are shares, or else the tie that holds for all."""
    if shares := tuple(tuple(numbers.names[k] for k in group) for group in _shares(numbers)):
        notes = (f"These add up to a constant, so they are shares: {listing(s)}." for s in shares)
        return noted(data, *notes, shares=shares)
    tie, scale = _tie(numbers)
    if tie is None:
        return data
    how = "are logarithms of shares of a total" if scale else "add up to zero"
    note = f"In every row the values {how}, which ties them to each other."
    return noted(data, note, tie=tie, scale=scale)


def _shares(numbers: Numbers) -> list[NDArray[np.intp]]:
    """Groups of three or more columns that add up to the same in every row, but for rounding."""
    seen, sample = numbers.profile, numbers.sample
    usable = np.flatnonzero((seen.low >= 0) & (seen.low < seen.high))
    if len(usable) < 3:
        return []
    sample = sample if len(usable) == sample.shape[1] else sample[:, usable]
    complete = ~np.isnan(sample).any(axis=1)
    sample = sample if complete.all() else sample[complete]
    groups: list[NDArray[np.intp]] = []
    if len(usable) <= min(_WIDEST_SEARCHED, len(sample) / 3):
        for group in _candidates(sample):
            is_new = not any(np.isin(group, other).any() for other in groups)
            if is_new and _add_up(sample[:, group]):
                groups.append(group)
    # Small parts are lost in the rounding of large ones, so that a search can miss them.
    if len(groups) < 2 and _add_up(sample):
        return [usable]
    return [usable[group] for group in groups]


def _tie(numbers: Numbers) -> tuple[Tie | None, Scale | None]:
    """Whether all columns are logarithms of shares, and to which base; or are centred by row.

    In a wider table, no column is a large enough part of the total for the tie to matter.
    """
    if not 3 <= len(numbers.names) <= _WIDEST_SEARCHED:
        return None, None
    seen, sample = numbers.profile, numbers.sample[~np.isnan(numbers.sample).any(axis=1)]
    sample = sample[:: len(sample) // _TIED_ROWS + 1]
    if len(sample) < _FEWEST_TIED_ROWS or not (spread := np.median(sample.std(axis=0))):
        return None, None
    largest = max(-seen.low.min(), seen.high.max())
    if np.sqrt(np.mean(sample.sum(axis=1) ** 2)) < _ROUNDED_LOGS * spread:
        # The base is lost. Any will do that gives the spread of typical shares, and no overflow.
        return Tie(min(0.3 / spread, 20 / largest)), None
    if largest > LARGEST_LOG or seen.whole.all():
        return None, None
    left: dict[Scale | None, float] = {None: _ROUNDED_LOGS}
    for scale, base in LOG_BASES.items():
        parts = np.exp(np.log(base) * sample)
        left[scale] = parts.sum(axis=1).std() / np.median(parts.std(axis=0))
    if (best := min(left, key=left.__getitem__)) is None:
        return None, None
    return Tie(float(np.log(LOG_BASES[best])), float(seen.low.min() >= 0)), best


def _candidates(sample: Floats) -> Iterator[NDArray[np.intp]]:
    """Each column that the others explain, with those of them whose slope is about -1."""
    varying = np.flatnonzero(np.ptp(sample, axis=0) > 0)
    if len(varying) < 3:
        return
    correlation, spread = np.corrcoef(sample[:, varying].T), sample[:, varying].std(axis=0)
    free, explained, slopes = explained_columns(np.asarray(correlation), _ROUNDING)
    slopes *= spread[explained] / spread[free, None]
    for column, own in zip(explained, slopes.T, strict=True):
        yield np.sort(varying[np.append(free[np.abs(own + 1) < 0.5], column)])


def _add_up(parts: Floats) -> bool:
    """Exactly to any total, or nearly to a power of ten."""
    if min(parts.shape) < 3:
        return False
    totals = parts.sum(axis=1)
    if not totals.all():
        return False
    # A slice at a time, since the variance of all would copy a wide sample.
    variance = sum(parts[:, k : k + 1000].var(axis=0).sum() for k in range(0, parts.shape[1], 1000))
    left = totals.std() / max(np.sqrt(variance), 1e-300)
    digits = np.log10(totals.mean())
    is_round = abs(digits - round(digits)) < 0.005 and totals.std() < 0.03 * totals.mean()
    return bool(left < (np.sqrt(_ROUNDING) if is_round else 1e-3))
