"""What the values are: counts, other linear quantities, or logarithms."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph.data.columns.profile import Numbers, Profile, profile
from knockgraph.data.dataset import LOG_BASES, Dataset, Scale, noted, rows_of
from knockgraph.data.groupings import Marks
from knockgraph.data.moments import Floats, typical_correlation
from knockgraph.data.storage import Changed, Matrix, Sliced, Store, dense
from knockgraph.data.subsets import sample_of

_DESCRIBED = {
    "counts": "counts",
    "linear": "linear",
    "log": "natural logarithms",
    "log2": "logarithms to base 2",
    "log10": "logarithms to base 10",
}
_CT_NOTE = "The values are qPCR's cycles, on which more is less, so they were negated into log2."

# No instrument spans 2^40, so larger values are no logarithms.
LARGEST_LOG = 40
# With fewer genes, a factor that a row's values share could be regulation, and not depth.
_FEWEST_FRACTIONAL_GENES = 20
_JUDGED_COLUMNS, _ROWS_FOR_SKEWNESS = 300, 1000


def with_scale(data: Dataset, numbers: Numbers, asked: Any, stated: Any) -> Dataset:
    """The scale that was ``asked`` for, else what the input has ``stated`` or the values show."""
    if not numbers.names:
        return data
    if asked == "ct" or (asked == "auto" and stated == "ct"):
        negated = Changed(data.rows.store, partial(_times, np.where(data.on_scale, -1.0, 1.0)))
        return noted(data, _CT_NOTE, rows=rows_of(negated), scale="log2")
    if asked != "auto":
        _check_scale(asked, numbers)
        return replace(data, scale=asked)
    scale = data.scale or find_scale(Sliced(numbers.sample), stated, numbers.profile)
    if sum(map(len, data.shares)) == len(numbers.names) and not stated:
        # Whole percentages are no counts, but reads thinned to a common total are.
        scale = "counts" if scale == "counts" and numbers.profile.average.sum() > 500 else "linear"
    if scale is None:
        return data
    note = f"The values are {_DESCRIBED[scale]}. If they are not, set the scale option."
    return noted(data, note, scale=scale)


def _times(factors: Floats, rows: slice, block: Matrix) -> Floats:
    return dense(block) * factors


def find_scale(
    store: Store, stated: Scale | None = None, seen: Profile | None = None
) -> Scale | None:
    """What a file has ``stated`` unless the values rule it out, or else what they show, if any.

    A statement can be stale: scanpy's mark of a logarithm stays when the counts are put back, and
    when the genes are standardised.
    """
    seen = profile(store) if seen is None else seen
    if not store.shape[1]:
        return None
    lowest, highest = seen.low.min(), seen.high.max()
    is_whole = seen.whole.all() and 0 <= lowest < highest < 2**31
    if stated in LOG_BASES and not is_whole and highest <= LARGEST_LOG:
        is_centred = np.median(np.abs(seen.average)) < 0.01 * np.median(seen.high - seen.low)
        return None if lowest < 0 and is_centred else stated
    if lowest < 0:
        return None
    if stated in ("counts", "linear"):
        return stated
    if is_whole and lowest == 0 and (seen.high == 1).any():
        return "counts"
    sample = sample_of(store)
    if is_whole and _are_whole_counts(sample, has_zeros=lowest == 0):
        return "counts"
    if highest <= LARGEST_LOG:
        if (stepped := _scale_of_steps(sample)) in LOG_BASES:
            return stepped
        if not (stepped or _are_nearly_whole(sample) or is_skewed(sample, lowest == 0)):
            return None
    return "counts" if highest < 2**31 and _are_fractional_counts(sample) else "linear"


def _check_scale(scale: Scale, numbers: Numbers) -> None:
    names, seen = numbers.names, numbers.profile
    if scale == "counts" and (seen.low < 0).any():
        column, value = seen.low.argmin(), seen.low.min()
    elif scale in LOG_BASES and (seen.high > 2 * LARGEST_LOG).any():
        column, value = seen.high.argmax(), seen.high.max()
    else:
        return
    raise InputError(
        f"The scale is {scale!r}, but {names[column]!r} has the value {value:g}, so these are not "
        f"{_DESCRIBED[scale]}. Name another scale, or leave that column out with the ignore option."
    )


def is_skewed(sample: Floats, has_zeros: bool) -> bool:
    """Whether values that are never negative are clearly more symmetric as logarithms."""
    plain, logged = _typical_skewness(sample)
    return plain > (2 if has_zeros else 1) and abs(logged) < plain / 2


def _are_whole_counts(sample: Floats, has_zeros: bool) -> bool:
    """Whole numbers that are far from zero, narrow and symmetric are rounded measurements."""
    if not (sample == 1).any() and np.gcd.reduce(sample[sample > 0].astype(np.int64)) != 1:
        return False
    if has_zeros or _is_spread_like_counts(_fullest(sample)):
        return True
    plain, logged = _typical_skewness(sample)
    return plain > abs(logged)


def _are_nearly_whole(sample: Floats) -> bool:
    """As low counts are once ambient RNA is subtracted. By chance, 0.4 of the values would be."""
    if (sample == 0).mean() <= 0.05:
        return False
    positive = sample[sample > 0.5]
    near = np.abs(positive - np.rint(positive)) < 0.2
    return bool(len(near) >= 200 and near.mean() > 0.6)


def _are_fractional_counts(sample: Floats) -> bool:
    """Estimated or corrected counts: many are still whole, or each row has a depth of its own."""
    fullest = _fullest(sample)
    if not _is_spread_like_counts(fullest):
        return False
    totals = np.nansum(sample, axis=1)
    if totals.std() < 0.01 * totals.mean():  # TPM and the like
        return False
    positive = sample[sample > 0]
    return bool(np.mean(positive % 1 == 0) > 0.2) or typical_correlation(np.log1p(fullest)) > 0.05


def _is_spread_like_counts(columns: Floats) -> bool:
    """Whether there are many genes, and they vary at least about as a Poisson count does."""
    if columns.shape[1] < _FEWEST_FRACTIONAL_GENES:
        return False
    return bool(np.median(np.nanvar(columns, axis=0, ddof=1) / np.nanmean(columns, axis=0)) > 0.7)


def _scale_of_steps(sample: Floats) -> Scale | None:
    """The scale on which a row's small values are 1, 2, 3... units, as count / depth is."""
    rows = sample[:: -(-len(sample) // 200)]
    rows = np.where(rows > 0, rows, np.inf)
    rows = rows[np.isfinite(rows).any(axis=1)]
    bases: dict[Scale, float | None] = {"linear": None, **LOG_BASES}
    misfit: dict[Scale | None, float] = {None: 0.1}  # by chance it is 0.25
    for scale, base in bases.items():
        counts = rows if base is None else np.expm1(rows * np.log(base))
        units = counts / counts.min(axis=1, keepdims=True)
        units = units[(units > 1.5) & (units < 6.5)]
        if len(units) >= 50:
            misfit[scale] = np.abs(units - np.rint(units)).mean()
    return min(misfit, key=misfit.__getitem__)


def _fullest(sample: Floats) -> Floats:
    """The columns with most positive values, of which there must be three."""
    filled = (sample > 0).sum(axis=0)
    best = np.lexsort((-np.nansum(sample, axis=0), -filled))[:_JUDGED_COLUMNS]
    return sample[:, best[filled[best] > 2]]


def _typical_skewness(sample: Floats) -> tuple[float, float]:
    """The median over variables of the skewness of their positive values, and of their logs."""
    columns = _fullest(sample[:: len(sample) // _ROWS_FOR_SKEWNESS + 1])
    highest = np.fmax.reduce(columns, initial=0)
    varies = ((columns > 0) & (columns < highest)).any(axis=0)
    if not varies.any():
        return 0, 0
    positive = columns[:, varies] > 0
    shares = np.where(positive, columns[:, varies] / highest[varies], 1)
    plain, logged = (np.median(_skewness(each, positive)) for each in (shares, np.log(shares)))
    return float(plain), float(logged)


def _skewness(values: Floats, counted: Marks) -> Floats:
    sizes = counted.sum(axis=0)
    centred = (values - (values * counted).sum(axis=0) / sizes) * counted
    squares = centred * centred
    return (squares * centred).sum(axis=0) / squares.sum(axis=0) ** 1.5 * sizes**0.5
