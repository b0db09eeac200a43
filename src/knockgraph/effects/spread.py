"""The size of the noise in a table of changes, by row and by gene, as its own spread shows it.

A wide row may be noisy, or its perturbation may have moved many genes. Two things tell them apart.
Responses that rows share are predicted from the rest of the table, and taken off. What is left is
noise only as far as it is one normal curve: real changes stand out from it, or have heavier tails.
So each line (a row, or a gene) is fitted as

    (1 − π) N(0, s²) + π (N(0, s²) ∗ changes)

and the priors of s, π and the changes' size are learned from all lines, as in Efron's (2004)
empirical null.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy import ndimage, special

from knockgraph.effects.significance import (
    MAD_TO_SD,
    Array,
    median,
    moderate,
    robust_variance,
    row_chunks,
)

FEWEST_ENTRIES = 500
"""A smaller table may well hold nothing but real changes, so its errors are seldom doubted."""
_FEWEST_IN_LINE = 20
_FEWEST_ROWS_FOR_A_GENE = 5
_MOST_IN_LINE = 500
_STEP = 0.1
"""Of the grid of log s, and of the bins of log |value|."""
_REACH = 80
_SHARES_MOVED = (0.003, 0.03, 0.1, 0.25, 0.45, 0.7, 0.97)
_SIZES = (*np.geomspace(2, 16, 8), 32, 80)
"""Of the changes, in units of s. On a coarser grid, s would make up for a missing size."""
_PRIOR_LINES = 5.0
"""How many lines it takes to outweigh what is believed beforehand."""
_NOISIEST_LINE = 5.0
"""The most by which one line's noise may exceed the others'. Any further spread is response."""
_TOLERATED = 1.25
"""Errors that are off by less are left as they are."""
_HIGHEST_RANK = 20


def noise_without_errors(change: Array) -> tuple[Array, Array, Array]:
    """Factors for the rows and genes, whose product is the noise's SD; the genes' freedom.

    What moves a gene in a typical row is noise, even if other genes move with it, as they do
    between replicates of a wild type. No row is taken to be more precise than the typical one.
    """
    rows = np.ones(len(change))
    genes, freedom = _gene_scales(change, rows)
    if _has_long_rows(change):
        for _ in range(2):
            rows = _scales(_unshared(_sample(change, genes)), anchored=True)[0]
            genes, freedom = _gene_scales(change, rows)
    return rows, genes, freedom


def _gene_scales(change: Array, rows: Array) -> tuple[Array, Array]:
    lines = _sample(change.T, rows)
    if len(change) >= _FEWEST_IN_LINE:
        return _scales(lines, anchored=False)
    # Few rows cannot show a curve's shape, so most are taken to have left each gene alone.
    if len(change) < _FEWEST_ROWS_FOR_A_GENE:
        variance, freedom = np.repeat(
            robust_variance(lines.reshape(-1, 1), np.ones(lines.size)), len(lines), axis=1
        )
    else:
        variance, freedom = moderate(*robust_variance(lines.T, np.ones(len(change))))
    sd = np.sqrt(np.where(variance > 0, variance, np.nan))
    return np.where(np.isnan(sd), median(sd[None], axis=1), sd), freedom


def _has_long_rows(table: Array) -> bool:
    """Whether rows have enough entries to estimate their noise. A large table needs half."""
    return table.shape[1] >= _FEWEST_IN_LINE / (2 if table.size >= FEWEST_ENTRIES else 1)


def error_factors(z: Array, own: Array) -> tuple[float, Array, Array]:
    """By how much given errors are too small: in the whole table, and then by row and by gene.

    Each is exactly 1 unless the z-scores clearly show otherwise. ``own`` has those of the targets
    themselves, which are missing in ``z``.
    """
    rows, genes = np.ones(z.shape[0]), np.ones(z.shape[1])
    if np.count_nonzero(np.abs(z[:_MOST_IN_LINE]) > 0) < FEWEST_ENTRIES:
        # A small table is doubted only if its rows are long and normal, and its targets stand out.
        sd = _normal_sd(z) if z.shape[1] >= 2 * _FEWEST_IN_LINE and np.isfinite(own).any() else 1
        is_noise = sd > _TOLERATED**2 and np.nanmedian(np.abs(own)) > 6 * sd
        return sd if is_noise else 1.0, rows, genes
    by_row, by_gene = _unshared(_sample(z)), _unshared(_sample(z.T))
    lines = _sample((by_row if z.shape[1] >= z.shape[0] else by_gene).T).T
    # Judge the whole table by its lower quartile, so that noisy lines do not widen all errors.
    whole = float(np.nanquantile(_scales(lines, anchored=False)[0], 0.25))
    if whole < _TOLERATED:
        # Errors are far too large where SDs were given for them. Shrunken estimates are narrow
        # too, but not normal, and their errors must stay.
        sd = _normal_sd(_sample(_sample(z).T))
        whole = sd if sd < _TOLERATED**-2 else 1.0
    if _has_long_rows(z):
        rows = _beyond_tolerance(*_scales(by_row / whole, anchored=True))
    if _has_long_rows(z.T):
        by_gene = by_gene / _sample(rows[None])
        genes = _beyond_tolerance(*_scales(by_gene / whole, anchored=True))
    return whole, rows, genes


def _beyond_tolerance(factors: Array, freedom: Array) -> Array:
    """Errors that surely fail in many lines are doubted in all. One line alone must be far off."""
    is_sure = factors * np.exp(-2 * np.sqrt(0.5 / freedom)) >= _TOLERATED
    if is_sure.sum() >= max(3, len(factors) / 20):
        return np.where(factors >= _TOLERATED, factors, 1.0)
    return np.where(factors >= np.where(is_sure, 1.75, 2.5), factors, 1.0)


def _normal_sd(z: Array) -> float:
    """The SD of values that are mostly normal, or 1 if they are not."""
    sizes, shares = np.abs(z[np.isfinite(z)]), np.array([0.3, 0.6, 0.9])
    if not len(sizes):
        return 1.0
    sd = np.quantile(sizes, shares) / special.ndtri((1 + shares) / 2)
    return float(sd[1]) if sd.max() < (_TOLERATED + 2 / len(sizes) ** 0.5) * sd.min() else 1.0


def _sample(lines: Array, units: Array | None = None) -> Array:
    """Enough of each line, divided by its entries' ``units``. An exact zero shows no noise."""
    some = slice(None, None, (lines.shape[1] - 1) // _MOST_IN_LINE + 1)
    values = lines[:, some] / (1.0 if units is None else units[some])
    return np.where(np.isfinite(values) & (values != 0), values, np.nan)


def _unshared(lines: Array) -> Array:
    """The lines less the components that stand above noise, with the noise's variance kept."""
    if min(lines.shape) < 4:
        return lines
    # Standardise both ways and clip, or one noisy line or large value would be a component.
    unit = MAD_TO_SD * median(np.abs(lines), axis=1)[:, None]
    unit = unit * MAD_TO_SD * median(np.abs(lines / unit), axis=0)
    clipped = np.nan_to_num(np.clip(lines / unit, -3, 3)).astype(np.float32)
    energy, right = np.linalg.eigh(clipped.T @ clipped)
    edge = (len(clipped) ** 0.5 + clipped.shape[1] ** 0.5) ** 2 * np.mean(clipped**2)
    rank = min(int((energy > 1.1 * edge).sum()), min(clipped.shape) // 4, _HIGHEST_RANK)
    if not rank:
        return lines
    energy, right = energy[-rank:], right[:, -rank:]
    scores = clipped @ right
    free = np.outer(1 - (scores**2 / energy).sum(axis=1), 1 - (right**2).sum(axis=1))
    return (lines - unit * (scores @ right.T)) / np.sqrt(np.maximum(free, 0.05))


@cache
def _shapes() -> tuple[Array, Array]:
    """[shape, bin of log(|value| / s)]: log probabilities; and each shape's prior.

    The changes follow Laplace's curve or the normal one, or have about one size and either sign.
    """
    edges = np.exp(_STEP * (np.arange(-_REACH, _REACH + 2) - 0.5))
    edges[0], edges[-1] = 0, np.inf

    def folded(mean: float, sd: float) -> Array:
        return np.diff(special.ndtr((edges - mean) / sd) + special.ndtr((edges + mean) / sd))

    variances = -np.log((np.arange(20) + 0.5) / 20)  # exponential, which makes a Laplace
    shapes, prior = [], []
    for size in _SIZES:
        laplace = np.mean([folded(0, np.hypot(1, size * v**0.5)) for v in variances], axis=0)
        normal, alike = folded(0, np.hypot(1, size)), folded(size, np.hypot(1, size / 4))
        for moved, changes in product(_SHARES_MOVED, (laplace, normal, alike)):
            # Many small changes that add up to one normal curve are what noise is.
            is_noise = size < (_NOISIEST_LINE if changes is normal else 3) and moved > 0.5
            if not is_noise:
                shapes.append((1 - moved) * folded(0, 1) + moved * changes)
                prior.append(moved**-0.5)
    # A wild value, or one rounded to nearly zero, says nothing of s.
    return np.log(np.array(shapes) + 1e-5).astype(np.float32), np.array(prior) / sum(prior)


def _scales(lines: Array, *, anchored: bool) -> tuple[Array, Array]:
    """Each line's s, and its degrees of freedom.

    ``anchored`` lines are expected to have s = 1, or more.
    """
    logs = np.log(np.abs(lines) + np.finfo(float).tiny) / _STEP
    middles = median(logs, axis=1)
    if np.isnan(middles).all():
        return np.full(len(lines), 1.0 if anchored else np.nan), np.ones(len(lines))
    if anchored:
        top = round(np.log(_NOISIEST_LINE) / _STEP)
        grid = np.arange(top + 1)
        belief = np.exp(-0.5 * (2 * grid / top) ** 2)
        belief[grid == 0] += 4 * belief.sum()
    else:
        centre = np.nanmedian(middles)
        middles = np.clip(middles, centre - 2 * _REACH, centre + 2 * _REACH)
        grid = np.arange(round(np.nanmin(middles)) - 30, round(np.nanmax(middles)) + 12)
        belief = 1 / (1 + (_STEP * (grid - centre)) ** 2)
    posterior = _posterior(logs, grid, belief / belief.sum(), smooth=not anchored)
    mean = posterior @ grid
    variance = _STEP**2 * np.maximum(posterior @ grid**2 - mean**2, 0.01)
    # Were s known as well from a sample of normal values, it would have this freedom.
    return posterior @ np.exp(_STEP * grid), 0.5 / variance


def _posterior(logs: Array, grid: Array, belief: Array, smooth: bool) -> Array:
    """[line, point of the grid], under priors that EM learns from the lines."""
    shapes, usual = _shapes()
    bins = np.arange(grid[0] - _REACH, grid[-1] + _REACH + 1)
    offsets = np.clip(bins[:, None] - grid, -_REACH, _REACH) + _REACH
    table = shapes.T[offsets].reshape(len(bins), -1)

    def likelihood(lines: Array) -> Array:
        line, entry = np.nonzero(~np.isnan(lines))
        place = np.clip(np.rint(lines[line, entry]), bins[0], bins[-1]).astype(int) - bins[0]
        counts = np.bincount(line * len(bins) + place, minlength=len(lines) * len(bins))
        total = counts.reshape(len(lines), -1).astype(np.float32) @ table
        # The floor keeps clear of subnormal numbers, which are slow.
        total = np.exp(np.maximum(total - total.max(axis=1, keepdims=True), -50))
        return total.reshape(len(lines), len(grid), len(shapes))

    some = likelihood(logs[:: len(logs) // 300 + 1])
    of_scale, of_shape = belief, usual
    for _ in range(20):
        joint = some @ of_shape.astype(np.float32) * of_scale
        total = joint.sum(axis=1, keepdims=True)
        weights = (of_scale / total).astype(np.float32)
        shape_counts = weights.ravel() @ some.reshape(-1, len(shapes)) * of_shape
        scale_counts = (joint / total).sum(axis=0)
        if smooth:
            scale_counts = ndimage.gaussian_filter1d(scale_counts, 0.5)
        of_scale = (scale_counts + _PRIOR_LINES * belief) / (len(some) + _PRIOR_LINES)
        # Half of the weight stays with the first prior, so that a line may be unlike all others.
        of_shape = (shape_counts / len(some) + usual) / 2
    chunks = row_chunks((len(logs), table.shape[1] // 10))
    joint = np.vstack([likelihood(logs[rows]) @ of_shape.astype(np.float32) for rows in chunks])
    joint = joint * of_scale
    return joint / joint.sum(axis=1, keepdims=True)
