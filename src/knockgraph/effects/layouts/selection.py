"""Tables from which the small changes were left out, or in which they were set to zero.

Adjusted p-values show it, and so does a gap around zero. What was left out is then small, and
still counts as a test.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from knockgraph.effects.significance import Array, median

FEWEST_TO_JUDGE = 30
_SAMPLED = 200_000
_LEFT_OUT = 0.2
"""The share of absent tests that shows a filter. Fewer are genes that could not be tested."""
_MOST_GENES = 20_000


def _some_rows(values: Array) -> Array:
    return values[:: values.size // _SAMPLED + 1]


def finite_sample(values: Array) -> Array:
    """Enough of the finite values to judge them all by."""
    some = _some_rows(values)
    return some[np.isfinite(some)]


def typical_errors(se: Array, counted: Array) -> Array:
    """Each gene's median error, or the largest of those where it has none."""
    typical = median(np.where(counted & np.isfinite(se), se, np.nan), axis=0)
    return np.where(np.isnan(typical), np.fmax.reduce(typical), typical)


def shows_selection(change: Array, se: Array | None, given: Mapping[str, Array]) -> bool:
    if se is None:
        return bool(_gap(change) and np.mean(np.nan_to_num(_some_rows(change)) == 0) >= _LEFT_OUT)
    z = np.abs(_some_rows(change) / _some_rows(se))
    z = z[np.isfinite(z)]
    if not len(z := z[z > 0]) or z.min() < 1:
        return bool(_gap(change))
    fewest = FEWEST_TO_JUDGE / (2 if z.min() > 2 else 1)
    return len(z) >= fewest or _implied_tests(given) >= 2 * change.shape[1]


def with_left_out(
    change: Array, se: Array | None, is_absent: Array, given: Mapping[str, Array], notes: list[str]
) -> tuple[Array, Array]:
    """With zeros for absent changes, and errors that allow for the genes that are not listed."""
    gap, is_kept = _gap(change), np.abs(change) > 0
    if se is None:
        se = np.full_like(change, _noise_within(gap, change))
        notes.append("No errors were given, so they come from the gap around zero.")
    # Where only rises were kept, as of marker genes, what is absent may have fallen far.
    if is_absent.mean() >= _LEFT_OUT and (change < 0).any():
        se = np.where(is_absent, np.maximum(typical_errors(se, is_kept), gap / 3), se)
        change = np.where(is_absent, 0, change)
        notes.append(
            f"Only the clear changes are listed, so the others ({is_absent.sum():,}) were taken as "
            "tests that found no change."
        )
    z, listed = np.abs(change / se), np.isfinite(change).sum(axis=1, keepdims=True)
    tests = _implied_tests(given)
    if not tests and is_absent.mean() >= _LEFT_OUT and "adjusted" not in given:
        # Assume the worst: a typical row lists only the tests that passed the cutoff by chance.
        cutoff = 2 * special.ndtr(-np.nanmin(z[is_kept]))
        tests = min(np.median(is_kept.sum(axis=1)) / cutoff, _MOST_GENES) if cutoff > 1e-4 else 0
    if tests > 1.1 * np.median(listed):
        # Each p-value is multiplied by the number of tests over that of the genes that are listed.
        tail = special.log_ndtr(-z) + np.log(np.maximum(tests / listed, 1))
        allowed = -special.ndtri_exp(np.minimum(tail, np.log(0.3)))
        se = np.where(is_kept, se * np.maximum(z / allowed, 1), se)
        notes.append(f"The errors allow for {tests:,.0f} tests of each perturbation.")
    return change, se


def _gap(values: Array) -> float:
    """The size below which no value lies, if that is too far from zero to be chance; else 0."""
    some = np.abs(_some_rows(values))
    sizes = np.sort(some[(some > 0) & np.isfinite(some)])
    if len(sizes) < FEWEST_TO_JUDGE or sizes[0] < 0.1 * np.median(sizes):
        return 0.0
    # By chance, the smallest value is about as far from zero as from the next one.
    if sizes[0] < 0.6 * sizes[9] and 2 * len(sizes) > some.size:
        return 0.0
    # Values that were rounded to steps leave a gap of one step.
    steps = np.unique(sizes)[:2]
    is_rounded = len(steps) == 2 and np.isclose(steps[1], 2 * steps[0])
    return 0.0 if is_rounded else float(sizes[0])


def _noise_within(gap: float, change: Array) -> float:
    """The SD of the noise that would put as many values just beyond the gap as there are."""
    near = np.mean((np.abs(change) > 0) & (np.abs(change) <= 1.2 * gap))
    z = np.linspace(6, 1, 51)
    return gap / np.interp(near, 2 * (special.ndtr(-z) - special.ndtr(-1.2 * z)), z)


def _implied_tests(given: Mapping[str, Array]) -> float:
    """The number of tests of one perturbation, as the adjusted p-values show it; else 0."""
    if not {"p", "adjusted"} <= given.keys():
        return 0.0
    p, adjusted = given["p"], given["adjusted"]
    ratio = np.where((p > 1e-250) & (adjusted < 0.99), adjusted / p, np.nan)
    if not len(some := finite_sample(ratio)):
        return float(1 / np.nanmin(p)) if np.nanmin(p) > 1 / _MOST_GENES else 0.0
    low, high = np.quantile(some, [0.1, 0.9])
    if high < 1.05 * low and np.ptp(finite_sample(np.where(ratio > 0, adjusted, np.nan))) > 0:
        return float(low)  # Bonferroni's
    # Benjamini and Hochberg's ratio is at most the number of tests over the rank.
    rank = pd.DataFrame(p).rank(axis=1).to_numpy()
    return float(np.nanmedian(np.fmax.reduce(ratio * rank, axis=1)))
