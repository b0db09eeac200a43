"""Variances that borrow from other genes, errors that can be read as normal, and q-values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[Any]

FDR = 0.05
Z95 = 1.959964
"""Half the width of a 95% interval, in standard errors."""
SURE_Z = 6.0
FEWEST_CONTROL_ROWS = 5
"""Fewer rows of controls say too little about the noise."""
MAD_TO_SD = 1.4826
MAD_EFFICIENCY = 0.37
"""A median absolute deviation of n normal values is as precise as an SD of 0.37 n."""

_CHUNK_VALUES = 250_000
_HALVES_PER_TREND_TERM = 40
_LEAST_PRIOR = 0.5
_AMPLE_FREEDOM = 100


def row_chunks(shape: tuple[int, ...]) -> Iterator[slice]:
    """Ranges of rows small enough for their temporaries to stay in the processor's cache."""
    step = max(1, _CHUNK_VALUES // max(shape[1], 1))
    return (slice(start, start + step) for start in range(0, shape[0], step))


def median(values: Array, axis: int) -> Array:
    """The median of the values that are not NaN; NaN, without a warning, where there are none."""
    if not values.shape[axis]:
        return np.full(values.shape[1 - axis], np.nan)
    ordered = np.sort(values, axis=axis)
    last = np.maximum((~np.isnan(values)).sum(axis=axis, keepdims=True) - 1, 0)
    lower, upper = (np.take_along_axis(ordered, k, axis) for k in (last // 2, (last + 1) // 2))
    return ((lower + upper) / 2).squeeze(axis)


def robust_variance(values: Array, scale: Array) -> tuple[Array, Array]:
    """Each column's variance, if most rows are noise of SD ``scale``; and its degrees of freedom.

    Values at a floor, or set to zero, say nothing of the noise and drag the median down. Where a
    quarter of a column is zero, or most of it is tied, its mean square is used if that is larger.
    """
    variance = np.empty(values.shape[1])
    freedom = np.empty(values.shape[1])
    for columns in row_chunks(values.shape[::-1]):
        part = values[:, columns]
        deviation = np.abs(part - median(part, axis=0)) / scale[:, None]
        others = np.maximum((~np.isnan(part)).sum(axis=0) - 1, 1)
        typical = (MAD_TO_SD * median(deviation, axis=0)) ** 2 * (others + 1) / others
        tied = (typical == 0) | (4 * ((part == 0).sum(axis=0) - 1) >= others)
        variance[columns] = np.fmax(typical, tied * np.nansum(deviation**2, axis=0) / others)
        freedom[columns] = np.maximum(MAD_EFFICIENCY * others, 1)
    return variance, freedom


def moderate(variance: Array, freedom: Array, level: Array | None = None) -> tuple[Array, Array]:
    """Shrink variances towards the other genes', as far as they are alike (Smyth 2004).

    With ``level``, the common value is a smooth function of it, as in limma-trend. Returns the
    variances and their degrees of freedom.
    """
    usable = (variance > 0) & (freedom > 0)
    genes = int(usable.sum())
    if genes < 3 or freedom[usable].min() >= _AMPLE_FREEDOM:
        return variance, freedom
    half = freedom[usable] / 2
    logs = np.log(variance[usable]) - special.digamma(half) + np.log(half)
    degree = 0 if level is None else min(int(np.minimum(half, 2).sum() / _HALVES_PER_TREND_TERM), 5)
    rank = np.zeros(genes)
    if level is not None:
        _, tie, ties = np.unique(level[usable], return_inverse=True, return_counts=True)
        rank = (np.cumsum(ties) - (ties + 1) / 2)[tie] / genes
    basis = np.polynomial.legendre.legvander(2 * rank - 1, degree)
    trend = basis @ np.linalg.lstsq(basis, logs)[0]
    excess = ((logs - trend) ** 2).sum() / (genes - degree - 1) - special.polygamma(1, half).mean()
    if excess > special.polygamma(1, _LEAST_PRIOR):  # nothing alike, as when their units differ
        return variance, freedom
    prior, common = _fit_prior(variance[usable], half, basis, trend)
    variance, freedom = variance.copy(), freedom.astype(float)
    own = half * variance[usable]
    highest_credible = own / special.gammaincinv(half, 1e-6)
    variance[usable] = np.minimum((own + prior * common) / (half + prior), highest_credible)
    freedom[usable] += 2 * prior
    return variance, freedom


def _fit_prior(variance: Array, half: Array, basis: Array, trend: Array) -> tuple[float, Array]:
    """Half the prior's degrees of freedom, and its variances, by the F distribution's likelihood.

    The moments of the logarithms would do with many replicates. With one or two degrees of
    freedom, they are ruled by the variances that happen to be near zero.
    """
    project = np.linalg.pinv(basis)

    def fit(prior: float, trend: Array) -> tuple[float, Array]:
        information = np.mean(half * prior / (half + prior + 1))
        for _ in range(4):
            ratio = half * variance / (prior * np.exp(trend))
            score = (half + prior) * ratio / (1 + ratio) - half
            trend = trend + basis @ (project @ score / information).clip(-1, 1)
        ratio = half * variance / (prior * np.exp(trend))
        terms = half * np.log(ratio) - (half + prior) * np.log1p(ratio)
        return (terms - special.betaln(half, prior)).sum(), trend

    # Few genes cannot show that they are alike, so they lend at most a degree of freedom each.
    priors, likelihood = np.geomspace(_LEAST_PRIOR, len(half) / 2, 30), np.zeros(30)
    trends = []
    for k, prior in enumerate(priors):
        likelihood[k], trend = fit(prior, trend)
        trends.append(trend)
    spread = np.average(1 / priors, weights=np.exp(likelihood - likelihood.max()) / priors)
    common = np.exp(fit(1 / spread, trends[likelihood.argmax()])[1])
    # The trend's own error makes a gene's variance less sure.
    return 1 / (spread + basis.shape[1] / half.sum()), common


def as_normal(change: Array, se: Array, freedom: Array) -> Array:
    """Widen ``se`` so that change / se has the normal tail probability of its t statistic.

    This is Wallace's (1959) approximation. Beyond z = 6 nothing is left to decide, and the
    widening grows no further.
    """
    if (freedom > 5000).all():
        return se
    freedom = freedom.astype(se.dtype)
    ratio = np.clip((change / se) ** 2 / freedom, 1e-12, np.expm1(SURE_Z**2 / freedom))
    return se * np.sqrt(ratio / np.log1p(ratio)) * ((8 * freedom + 3) / (8 * freedom + 1))


def p_values(z: Array) -> Array:
    """Two-sided, for a standard normal."""
    return special.erfc(np.abs(z) * 0.5**0.5)


def _ranked(values: Array) -> tuple[Array, Array]:
    """Each row's order, with NaN last; and its values in that order."""
    order = np.argsort(np.fmin(values, np.inf), axis=1)  # NumPy sorts far more slowly around a NaN
    return order, np.take_along_axis(values, order, axis=1)


def _adjust_ranked(p: Array) -> Array:
    tests = (~np.isnan(p)).sum(axis=1, keepdims=True)
    scaled = p * tests / np.arange(1, p.shape[1] + 1)
    return np.fmin.accumulate(scaled[:, ::-1], axis=1)[:, ::-1]


def adjust_rows(p: Array) -> Array:
    """Benjamini and Hochberg's adjustment within each row. NaN is no test."""
    (order, ranked), adjusted = _ranked(p), np.empty_like(p)
    np.put_along_axis(adjusted, order, _adjust_ranked(ranked), axis=1)
    return adjusted


def q_values(change: Array, se: Array, apart: tuple[Array, Array] | None = None) -> Array:
    """The lowest false discovery rate at which each entry is called (Benjamini, Bogomolov 2014).

    At level α, the R of m rows in which anything happened are chosen by Simes' test and
    Benjamini-Hochberg; then each one's genes are called at level α R / m. One adjustment of the
    whole table would let the strong rows buy false calls for the empty ones. The entries
    ``apart`` are left out, as missing.
    """
    q = np.divide(change, se, order="C")
    if apart is not None:
        q[apart] = np.nan
    # Each row stays sorted until the end, which makes the search among the levels much faster.
    order = np.empty(q.shape, np.min_scalar_type(q.shape[1]))
    for rows in row_chunks(q.shape):
        order[rows], z = _ranked(-np.abs(q[rows]))
        q[rows] = _adjust_ranked(p_values(z))
    simes = np.fmin.reduce(q[:, :1], axis=1, initial=np.nan)
    chosen_at = np.sort(adjust_rows(simes[None, ~np.isnan(simes)])[0])
    share = np.arange(len(chosen_at) + 1) / max(len(chosen_at), 1)
    within = chosen_at * share[1:]
    next_level = np.append(chosen_at, 1)
    share[0] = np.nan
    for rows in row_chunks(q.shape):
        chosen = np.searchsorted(within, q[rows], side="right")
        lowest = np.fmin(q[rows] / share[chosen], next_level[chosen])
        lowest[np.isnan(q[rows])] = np.nan
        np.put_along_axis(q[rows], order[rows], lowest.astype(q.dtype), axis=1)
    return q
