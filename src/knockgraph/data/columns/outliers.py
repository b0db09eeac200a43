"""Values that are no measurements: codes for a missing value, and outliers such as typos.

One such value in two columns of a row is enough to make an edge. An extreme value is kept as real
if its condition's other rows are near it, a tail leads up to it, or its row's target moved too.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph.data.columns.profile import Numbers, Profile, profile
from knockgraph.data.columns.recognition import Columns
from knockgraph.data.columns.scale import LARGEST_LOG
from knockgraph.data.dataset import Condition, target_names
from knockgraph.data.groupings import Codes, Marks
from knockgraph.data.moments import Floats
from knockgraph.data.storage import BLOCK_VALUES, Changed, Matrix, Store, columns_of, dense, select
from knockgraph.data.subsets import sample_of

_NINES = re.compile(r"-9+(\.9+)?|99+|99+9\.9+").fullmatch
# With fewer rows, the others do not show where a column ends.
_FEWEST_ROWS = 100
_ROWS_FOR_QUARTILES = 1000
# An outlier lies this many ranges beyond the other values. In a long table, one range is enough
# where its row has a second such value.
_FAR_ALONE, _MANY_ROWS = 2.5, 500
# A target this many ranges beyond the other values is an outlier even in its own condition.
_ABSURD = 20
# With more far values than this, they are a subpopulation and no outliers.
_MOST_OUTLIERS, _LARGEST_SHARE = 3, 0.005
# The range of a few thousand normal values, in standard deviations.
_NORMAL_RANGE = 7
# A table of counts has many values between zero and this.
_FAINTEST = 1000


def without_outliers(
    columns: Columns, conditions: Sequence[Condition], labels: Codes, place: Callable[[int], str]
) -> Columns:
    """With codes and outliers as missing values, and a note that says where they were."""
    names, store, seen = columns.numbers.names, columns.numbers.store, columns.numbers.profile

    def is_targeted(column: int) -> Marks:
        return np.array([names[column] in target_names([c]) for c in conditions])[labels]

    rows, genes, values = find_outliers(store, seen, labels, is_targeted)
    if not len(rows):
        return columns
    order, changed = np.argsort(rows, kind="stable"), np.unique(genes)
    store, seen = Changed(store, partial(_masked, rows[order], genes[order])), seen.copy()
    seen[changed] = profile(select(store, changed))
    examples = [f"{values[k]:g} ({place(int(rows[k]))}, {names[genes[k]]!r})" for k in order[:3]]
    note = (
        f"Taken as missing, as they are codes or far from all other values ({len(rows):,}): "
        f"{'; '.join(examples)}. If they are real, set the outliers option to 'keep'."
    )
    return replace(columns, numbers=Numbers(names, store, seen), notes=(*columns.notes, note))


def _masked(rows: Codes, columns: Codes, span: slice, block: Matrix) -> Matrix:
    """A block with those of the entries missing that lie in it. ``rows`` are sorted."""
    own = slice(*np.searchsorted(rows, [span.start, span.stop]))
    places = rows[own] - span.start, columns[own]
    if not len(places[0]):
        return block
    return block + sparse.csr_array((np.full(len(places[0]), np.nan), places), block.shape)


def without_zeros(columns: Columns, conditions: Sequence[Condition]) -> Columns | None:
    """Intensities with their zeros as missing values, if no other value comes near zero.

    Mass spectrometry writes 0 for what was not quantified. None for any other table.
    """
    names, seen = columns.numbers.names, columns.numbers.profile
    targeted = target_names(conditions)
    has_zeros = any(names[k] not in targeted for k in np.flatnonzero(seen.low == 0))
    if not has_zeros or (seen.low < 0).any():
        return None
    are_logs = seen.high.max() <= LARGEST_LOG and not seen.whole.all()
    faintest = np.log2(_FAINTEST) if are_logs else _FAINTEST
    if np.median(seen.high) < faintest:
        return None
    sample = columns.numbers.sample
    positive = np.where(sample > 0, sample, np.inf)
    # In normalised counts, the many genes with a single count share a row's lowest value.
    are_counts = np.mean((positive == positive.min(axis=1, keepdims=True)).sum(axis=1) > 1) > 0.3
    if are_counts or np.quantile(sample[sample > 0], 0.001) < faintest:
        return None
    store = Changed(columns.numbers.store, _zeros_as_missing)
    note = (
        f"Zeros ({(seen.present - seen.nonzeros).sum():,.0f}) among such large intensities were "
        "taken as not quantified. If they are real, set the outliers option to 'keep'."
    )
    numbers = Numbers(names, store, profile(store))
    return replace(columns, numbers=numbers, notes=(*columns.notes, note))


def _zeros_as_missing(rows: slice, block: Matrix) -> Floats:
    values = dense(block)
    return np.where(values == 0, np.nan, values)


def find_outliers(
    store: Store, seen: Profile, labels: Codes, is_targeted: Callable[[int], Marks]
) -> tuple[Codes, Codes, Floats]:
    """Their rows, columns and values. ``is_targeted(column)`` marks the rows that perturb it."""
    found, negative_code = [np.empty((0, 5))], _negative_code(seen)
    for column, values, is_measured in _suspects(store, seen, negative_code):
        own = is_targeted(column)
        codes = _codes(values, seen, column, labels, own, negative_code)
        distance = np.zeros(len(values))
        if is_measured:
            distance = _distances(np.where(codes, np.nan, values), labels)
        distance[codes] = np.inf
        at = np.flatnonzero(distance)
        found.append(np.column_stack([at, [column] * len(at), values[at], distance[at], own[at]]))
    rows, columns, values, distance, is_target = np.concatenate(found).T
    rows, is_code = rows.astype(np.intp), np.isinf(distance)
    shares_row = (np.bincount(rows)[rows] > 1) & (len(labels) >= _MANY_ROWS)
    is_response = np.isin(rows, rows[(is_target > 0) & (distance < _ABSURD)])
    wrong = is_code | (((distance > _FAR_ALONE) | shares_row) & ~is_response)
    return rows[wrong], columns[wrong].astype(np.intp), values[wrong]


def _negative_code(seen: Profile) -> float:
    """A whole number that is a table's only negative value, such as -1 among counts; else NaN."""
    negative, is_levels = seen.low < 0, seen.whole & (seen.high < 16)
    lows = np.unique(seen.low[negative])
    is_code = len(lows) == 1 and lows[0] % 1 == 0 and not is_levels[negative].all()
    return float(lows[0]) if is_code else np.nan


def _suspects(store: Store, seen: Profile, code: float) -> Iterator[tuple[int, Floats, bool]]:
    """The few columns that are worth reading whole, and whether each is a measurement.

    Counts are not, as their tails may have any length.
    """
    measured = ~(seen.whole & (seen.low >= 0)) & (seen.nonzeros > 0.95 * seen.present)
    measured &= seen.present >= _FEWEST_ROWS
    suspect = seen.low == code
    is_inner = seen.whole & (seen.high < seen.high.max(initial=-np.inf))
    for ends in (seen.low, np.where(is_inner, 0, seen.high)):
        suspect |= np.isin(ends, [end for end in np.unique(ends) if _is_nines(end)])
    if measured.any():
        sample = sample_of(select(store, np.flatnonzero(measured)), _ROWS_FOR_QUARTILES)
        ranks = (np.outer([0.25, 0.75], (~np.isnan(sample)).sum(axis=0))).astype(int)
        lower, upper = np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0)
        beyond = np.maximum(seen.high[measured] - upper, lower - seen.low[measured])
        suspect[measured] |= beyond > 4 * (upper - lower)
    chosen, step = np.flatnonzero(suspect), max(1, 8 * BLOCK_VALUES // store.shape[0])
    for start in range(0, len(chosen), step):
        batch = chosen[start : start + step]
        for column, values in zip(batch, columns_of(store, batch), strict=True):
            yield int(column), values.astype(np.float64), bool(measured[column])


def _codes(
    values: Floats, seen: Profile, column: int, labels: Codes, is_target: Marks, code: float
) -> Marks:
    """The rows at an end of the column, where that end is a whole number far from the rest."""
    codes = np.zeros(len(values), dtype=bool)
    ends = [end for end in (seen.low[column], seen.high[column]) if end % 1 == 0 or _is_nines(end)]
    for end in ends:
        at_end = values == end
        rest = values[~(at_end | np.isnan(values) | np.isin(values, list(filter(_is_nines, ends))))]
        if len(rest) < 3:
            continue
        distance, span = np.abs(rest - end).min(), np.ptp(rest)
        if _is_nines(end) and distance > span and at_end.mean() < 0.7:
            is_code = end < 0 or not seen.whole[column] or end == seen.high.max()
        elif is_target[at_end].any() and at_end[is_target].mean() > 0.5:
            is_code = False  # the level at which a knock-out holds its gene
        elif end == code:
            is_code = True
        else:
            is_repeated = end != 0 and at_end.sum() > 1 and len(rest) >= _FEWEST_ROWS
            shares = np.bincount(labels, at_end) / np.bincount(labels)
            is_code = is_repeated and not seen.whole[column] and shares.max() < 0.5
            is_code = is_code and distance > 2 * span > 0
        codes |= at_end & is_code
    return codes


def _is_nines(value: float) -> bool:
    return _NINES(f"{value:.7g}" if value % 1 else f"{value:.0f}") is not None


def _distances(values: Floats, labels: Codes) -> Floats:
    """How far each value lies beyond all others, in units of their spread; 0 if it is under 1.

    The others start as the bulk of each condition, and take in any value that is near them.
    """
    present = ~np.isnan(values)
    if present.sum() < _FEWEST_ROWS:
        return np.zeros(len(values))
    low, middle, high = np.quantile(values[present], [0.02, 0.5, 0.98])
    if values[present].min() > 0 and high - middle > 1.3 * (middle - low):
        values, middle = np.log(values), np.log(middle)
    centres = pd.Series(values).groupby(labels).transform("median").to_numpy()
    residuals = values - centres
    low, lower, upper, high = np.quantile(residuals[present], [0.02, 0.25, 0.75, 0.98])
    kept, sd = (residuals >= low) & (residuals <= high), (upper - lower) / 1.349
    if sd == 0:
        return np.zeros(len(values))
    while True:
        spread = np.ptp(residuals[kept])
        # A heavy tail earns more room, and so does a condition that responds strongly.
        room = spread * max(1, spread / (_NORMAL_RANGE * sd)) + np.abs(centres - middle)
        bulk = np.concatenate([values[kept], centres[present]])
        beyond = np.maximum(bulk.min() - values, values - bulk.max()) / room
        near = beyond <= 1
        if not (near & ~kept).any():
            break
        kept |= near
    far = present & ~kept
    are_few = far.sum() <= max(_MOST_OUTLIERS, _LARGEST_SHARE * present.sum())
    return np.where(far & are_few, beyond, 0)
