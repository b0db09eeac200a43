"""Changes and their errors from whatever statistics a table gives, checked against each other."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from knockgraph._runtime.errors import InputError
from knockgraph.effects.layouts.selection import (
    FEWEST_TO_JUDGE,
    finite_sample,
    shows_selection,
    typical_errors,
    with_left_out,
)
from knockgraph.effects.significance import Z95, Array
from knockgraph.io.tables.dialects import change_in, fold_to_log2

_LARGEST_LOG2 = 15
"""No gene changes 30,000-fold. scanpy's and pdex's pseudocount of 1e-9 gives 20 to 30."""
_LARGEST_CHANGE = 1e15
_SMALLEST_Z = 0.01

# The statistics that state an error, the most direct first.
_STATED: dict[str, Callable[[Mapping[str, Array], Array], Array]] = {
    "se": lambda given, _: given["se"],
    "variance": lambda given, _: np.sqrt(given["variance"]),
    "lower": lambda given, change: (
        np.abs(given.get("upper", 2 * change - given["lower"]) - given["lower"]) / (2 * Z95)
    ),
    "fold_se": lambda given, change: given["fold_se"] / (2**change * np.log(2)),
}


class Estimates(NamedTuple):
    """``is_selected`` says that only large changes were kept, so their spread shows no noise."""

    change: Array
    se: Array | None
    scale: str | None
    is_selected: bool
    notes: list[str]


def check_range(statistic: str, values: Array, place: Callable[..., str]) -> None:
    """``place`` says where the value at an index is."""
    if statistic not in ("p", "adjusted", "se", "variance", "fold_se"):
        return
    most = 1 if statistic in ("p", "adjusted") else np.inf
    if (
        np.fmin.reduce(values, None, initial=0) < 0
        or np.fmax.reduce(values, None, initial=0) > most
    ):
        index = np.unravel_index(((values < 0) | (values > most)).argmax(), values.shape)
        raise InputError(
            f"{place(*index)}: {values[index]} is out of range. An error is never negative, and a "
            "p-value is between 0 and 1."
        )


def estimates(
    name: str, given: Mapping[str, Array], headings: Mapping[str, str], scale: str | None
) -> Estimates:
    """From a matrix for each statistic. ``scale`` is the one that the user states."""
    kind, notes = change_in(given) or "", list[str]()
    change, unit = _changes(name, kind, given, headings[kind], notes)
    scale = scale or (None if kind == "change" else "log2")
    se, source, misfit = _errors(change, given, unit)
    if headings[kind]:
        errors = f", and errors come from {headings[source]!r}" if source else ""
        notes.insert(0, f"Changes are {headings[kind]!r}{errors}.")
    if misfit:
        notes.append(f"{headings[misfit]!r} does not fit the other columns, and was not used.")

    is_absent = np.isnan(change)
    if (is_unreal := _is_unreal(change, se, given, scale) & ~is_absent).any():
        change = np.where(is_unreal, np.nan, change)
        notes.append(
            "Changes that are infinite, or only reflect a pseudocount because one side has no "
            f"counts ({is_unreal.sum():,}), were taken as missing."
        )
    if is_selected := shows_selection(change, se, given):
        change, se = with_left_out(change, se, is_absent, given, notes)
    if source == "adjusted":
        p = _unadjusted(np.where(np.isnan(change), np.nan, given["adjusted"]), change, is_selected)
        se = _errors_of_z(change, _z_of_p(p))
    return Estimates(change, se, scale, is_selected, notes)


def _is_unreal(
    change: Array, se: Array | None, given: Mapping[str, Array], scale: str | None
) -> Array:
    sizes = np.abs(finite_sample(change))
    # Changes of no stated unit are taken for logs if most are small, and none is 10 to 15.
    is_small = np.sum(sizes < 1) > 0.8 * len(sizes) and sizes.max() < 40
    is_log = scale == "log2" or (not scale and is_small and np.all((sizes < 10) | (sizes > 15)))
    largest = _LARGEST_LOG2 if is_log else _LARGEST_CHANGE
    is_unreal = (change > largest) | (change < -largest)
    for side in given.keys() & {"level", "baseline"}:
        # With no counts on one side, a change says something only if it is sure and of likely size.
        is_sure = np.abs(change) > 5 * (np.inf if se is None else se)
        is_unreal |= (given[side] == 0) & ~(is_sure & (np.abs(change) < 10))
    return is_unreal


def _changes(
    name: str, kind: str, given: Mapping[str, Array], heading: str, notes: list[str]
) -> tuple[Array, float]:
    """As log2 where that is known, and the factor for their errors: 0 if those no longer apply."""
    values = given[kind]
    if kind == "fold":
        logs = fold_to_log2(values)
        if logs is None:
            notes.append(f"No ratio is negative, so {heading!r} was taken as log2 already.")
        return values if logs is None else logs, 1.0
    some = finite_sample(values)
    if len(some) >= FEWEST_TO_JUDGE and some.min() >= 0:
        unmoved = values[given["p"] > 0.5] if "p" in given else some[:0]
        if len(unmoved) >= 5 and 0.8 < np.nanmedian(unmoved) < 1.25:
            notes.append(f"{heading!r} is 1 where nothing changed, so it was taken as a ratio.")
            return np.log2(values), 0.0
        if len(given) == 1 and values.size >= 200 and 2 * (values > 0).sum() > values.size:
            raise InputError(
                f"{name} has no negative value, so it holds levels or ratios, and not changes. "
                "Read levels as samples, with kg.read, or give the log2 of the ratios."
            )
    factor = {"log": 1 / np.log(2), "ct": -1.0}.get(kind)
    return (values, 1.0) if factor is None else (values * factor, abs(factor))


def _errors(
    change: Array, given: Mapping[str, Array], unit: float
) -> tuple[Array | None, str, str]:
    """The errors, the statistic that they come from, and any that does not fit.

    Where two statistics disagree, the p-value wins.
    """
    p = given.get("p")
    if p is not None and len(np.unique(finite_sample(p))) < 2 and given.keys() & {"z", *_STATED}:
        p = None  # a placeholder
    of_p = None if p is None else _z_of_p(_two_sided(change, p))
    misfit = ""
    if source := next(filter(given.__contains__, _STATED), ""):
        se = _STATED[source](given, change)
        se = se if unit == 1 else se * unit
        if of_p is None or (unit > 0 and _agrees(np.abs(change / se), of_p, most=1.05)):
            return se, source, ""
        misfit = source
    t = given.get("z")
    if t is not None and not (_is_signed_like(t, change) and _agrees(np.abs(t), of_p, most=1.5)):
        t, misfit = None, misfit or "z"
    if of_p is not None:
        # A p-value allows for the degrees of freedom, but may have been rounded to zero.
        z = of_p if t is None else np.where(p == 0, np.abs(t), of_p)
        return _errors_of_z(change, z), "p", misfit
    if t is not None:
        return _errors_of_z(change, np.abs(t)), "z", misfit
    if "adjusted" in given:
        return _errors_of_z(change, _z_of_p(given["adjusted"])), "adjusted", misfit
    return None, "", misfit


def _is_signed_like(statistic: Array, change: Array) -> bool:
    """Mann and Whitney's U, an F and a chi-square are positive whatever the change."""
    return bool(4 * np.sum(statistic < 0) >= np.sum(change < 0))


def _agrees(z: Array, of_p: Array | None, most: float) -> bool:
    """False if nearly all these z-scores claim much more than the p-values do, or much less."""
    if of_p is None:
        return True
    ratios = finite_sample(np.where((of_p > 0.7) & (of_p < 6), z / of_p, np.nan))
    return len(ratios) < 5 or (np.quantile(ratios, 0.25) < most and np.quantile(ratios, 0.75) > 0.8)


def _two_sided(change: Array, p: Array) -> Array:
    """sceptre's p-values may be one-sided, and are then high for changes of one sign."""
    tested = np.isfinite(change) & (change != 0) & ~np.isnan(p)
    is_up, is_high = change[tested] > 0, p[tested] > 0.5
    if min(is_up.sum(), (~is_up).sum()) >= 20:
        shares = is_high[is_up].mean(), is_high[~is_up].mean()
        if min(shares) < 0.1 and max(shares) > 0.9:
            return 2 * np.minimum(p, 1 - p)
    return p


def _z_of_p(p: Array) -> Array:
    return -special.ndtri(np.maximum(p, np.finfo(p.dtype).tiny) / 2)


def _errors_of_z(change: Array, z: Array) -> Array:
    """The change over its z-score. Where either is about zero, at least the gene's median error."""
    se = np.abs(change) / np.maximum(z, _SMALLEST_Z)
    is_null = ((z < _SMALLEST_Z) | (change == 0)) & ~np.isnan(se)
    return np.where(is_null, np.fmax(se, typical_errors(se, ~is_null)), se) if is_null.any() else se


def errors_of_joint_test(changes: Array, p: Array) -> Array:
    """Each gene's error, from one test of several contrasts against a control of their size."""
    k = len(changes)
    squares = 2 * ((changes**2).sum(axis=0) - changes.sum(axis=0) ** 2 / (k + 1))
    return np.sqrt(squares / special.chdtri(k, np.clip(p, 1e-300, 1 - 1e-9)))


def _unadjusted(adjusted: Array, change: Array, is_selected: bool) -> Array:
    """The p-values that Benjamini and Hochberg's adjustment of each row turns into these."""
    order = np.lexsort((-np.abs(change), adjusted), axis=1)
    tests = np.isfinite(change if is_selected else adjusted).sum(axis=1, keepdims=True)
    p = adjusted * (order.argsort(axis=1) + 1) / np.maximum(tests, 1)
    return np.where(change == 0, 1.0, p)
