"""How much a mean varies when nothing has happened.

On the scale of the changes, the variance of a unit's mean in gene j is

    leverage × dispersion[j] + counting / mean + offset[j]

The second term is Poisson noise, and exists for counts only. The third is how far guides that do
nothing differ from each other beyond the first two.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from knockgraph.data.preparation.depth import typical
from knockgraph.effects.regression import Means, Regression
from knockgraph.effects.significance import (
    MAD_TO_SD,
    SURE_Z,
    Array,
    median,
    moderate,
    robust_variance,
)
from knockgraph.effects.sums import HALF_COUNT, Measure

_FEWEST_FREEDOM = 4
"""With fewer degrees of freedom within conditions, the spread between them is used too."""
_GENES_FOR_DEPTH = 300
_OUTLIER = 4.0
_LEAST_DISPERSION = 0.1


@dataclass(frozen=True, eq=False)
class Noise:
    """For each gene, the terms of the variance.

    Attributes
    ----------
    level
        The controls' mean, as measured.
    variance
        Of one row at that level. NaN for a constant gene.
    explained
        The variance within units that batches, covariates and other guides account for.
    offset
        The variance between guides that do nothing, beyond sampling.
    baseline, baseline_offset
        The baseline's variance, for a unit of ``Means.baseline``; and what offsets add to it.
    of_wells
        Whether the rows are the means of wells.
    """

    measure: Measure
    of_wells: bool
    assay: Array
    level: Array
    dispersion: Array
    variance: Array
    explained: Array
    freedom: Array
    offset: Array
    baseline: Array
    baseline_offset: Array

    @property
    def rates(self) -> bool:
        return self.measure.kind == "rates"

    @cached_property
    def offset_share(self) -> float:
        """The typical gene's ``offset``, as a share of its ``variance``."""
        return float(np.nan_to_num(median((self.offset / self.variance)[None], axis=1))[0])

    def per_gene(self, counting: Array) -> Array:
        """A matrix with a column per assay, ready to broadcast over genes."""
        counting = counting.astype(self.variance.dtype)
        return counting if counting.shape[1] == 1 else counting[:, self.assay]

    def shared(self, leverage: Array) -> Array:
        """The variance that the baseline adds to means on which it has this leverage."""
        return leverage[:, None].astype(self.variance.dtype) * self.baseline + self.baseline_offset

    def contrast(
        self, observed: Array, expected: Array, leverage: Array, counting: Array
    ) -> tuple[Array, Array]:
        """The change, and its sampling variance. For counts, in natural logs."""
        if not self.rates:
            return observed - expected, leverage * self.dispersion
        observed, expected = observed + HALF_COUNT * counting, expected + HALF_COUNT * counting
        ratio = observed / expected
        change = np.log(ratio)
        squared = change**2
        # The usual variance of a log count, 1 / count, would leave a gene that is switched off
        # uncalled. This one makes z the root of the Poisson deviance, up to SURE_Z.
        deviance = 2 * (ratio * change - ratio + 1)
        unmoved = squared <= 1e-3  # Both terms vanish there, and their ratio is 1.
        poisson = counting / expected * ((squared + unmoved) / (deviance + unmoved))
        poisson = np.maximum(poisson, np.minimum(counting / observed, squared / SURE_Z**2))
        return change, poisson + leverage * self.dispersion

    def of_units(self, means: Means) -> tuple[Array, Array]:
        """Each unit's change and its own variance."""
        leverage = means.leverage[:, None].astype(self.variance.dtype)
        counting = self.per_gene(means.counting)
        change, variance = self.contrast(means.observed, means.expected, leverage, counting)
        return change, variance / means.complete + self.offset

    def excess(self, means: Means) -> Array:
        """How far the variance among each unit's rows exceeds what the model gives them."""
        rows = means.rows[:, None].astype(self.variance.dtype)
        freedom, squared = rows * means.complete - 1, means.observed**2
        found = (means.squares - squared) * (rows / np.maximum(freedom, 0.5))
        usual = self.dispersion + self.explained
        if self.rates:
            counting = self.per_gene(means.counting / means.leverage[:, None])
            usual = squared * usual + means.observed * counting
        return (found - usual) * (freedom > 0.5).astype(rows.dtype)

    def recentred(self, means: Means) -> Means:
        """Take out what all genes of an assay share, which is depth and not response.

        A row's total falls when an abundant gene does, and then every other gene seems to rise.
        """
        if self.measure.kind == "values":
            return means
        expected = np.maximum(means.expected, 0) if self.rates else means.expected.copy()
        means = replace(means, expected=expected)
        for genes, best in self._genes_for_depth:
            change, variance = self.select(best).of_units(means.of_genes(best))
            shift = np.nan_to_num(typical(change, variance)).astype(expected.dtype)[:, None]
            if self.rates:
                expected *= np.exp(shift) if genes.all() else np.where(genes, np.exp(shift), 1)
            else:
                expected += shift * genes
        return means

    @cached_property
    def _genes_for_depth(self) -> list[tuple[Array, Array]]:
        """For each assay with a depth: a mask of its genes, and the most precise of them."""
        order = np.argsort(self.variance, kind="stable")[: np.isfinite(self.variance).sum()]
        masks = (self.assay == assay for assay in np.flatnonzero(self.measure.depth.measured))
        return [(genes, order[genes[order]][:_GENES_FOR_DEPTH]) for genes in masks]

    def select(self, genes: Array | slice) -> "Noise":
        """Of these genes. All fields but the first two have a value for each."""
        by_gene = (getattr(self, field.name)[genes] for field in fields(self)[2:])
        return Noise(self.measure, self.of_wells, *by_gene)


def fit_noise(
    fit: Regression, measure: Measure, own: tuple[Array, Array], of_wells: bool = False
) -> Noise:
    """From the residuals; or, without replicates, from the spread between units.

    ``own`` are the units' own targets, which are no part of that spread.
    """
    means, dtype, assay = fit.means, fit.means.observed.dtype, measure.depth.assay_of_variable
    level, explained = fit.level, np.maximum(_variance_within(means) - fit.residual, 0)
    residual, freedom = _residual_variance(fit, own, of_wells)
    total = fit.fitted_square + residual - fit.mean**2
    varies = total > 100 * np.finfo(dtype).eps * fit.mean**2
    residual = np.where(varies, np.maximum(residual, 1e-12 * total), np.nan)
    if measure.kind == "rates":
        counting = fit.inverse_depth[assay]
        poisson = counting * fit.mean / fit.fitted_square
        relative, freedom = moderate(residual / fit.fitted_square, freedom, fit.mean)
        dispersion = np.maximum(relative - poisson, 0)
        level, explained = np.maximum(level, 0), explained / fit.fitted_square
        variance = dispersion + counting / (level + HALF_COUNT / means.rows.sum())
    else:
        trend = level + measure.origin if measure.kind == "logs" or measure.has_zeros else None
        dispersion, freedom = moderate(residual, freedom, trend)
        variance = dispersion
    terms = level, dispersion, variance, explained, np.maximum(freedom, 1)
    as_yet_unknown = np.zeros((3, len(level)), dtype)
    return Noise(measure, of_wells, assay, *(term.astype(dtype) for term in terms), *as_yet_unknown)


def _variance_within(means: Means) -> Array:
    """About the units' means, before any adjustment."""
    rows, observed = means.rows.astype(means.observed.dtype), means.observed
    squares = rows @ means.squares - np.einsum("u,ug,ug->g", rows, observed, observed)
    return squares / np.maximum(rows @ means.complete - (means.complete > 0).sum(axis=0), 1)


def _residual_variance(
    fit: Regression, own: tuple[Array, Array], of_wells: bool
) -> tuple[Array, Array]:
    """With its degrees of freedom."""
    means, residual, freedom = fit.means, fit.residual.copy(), fit.freedom.astype(float)
    # Between a few conditions, the spread is the effects themselves.
    fewest = _FEWEST_FREEDOM if len(means.rows) > _FEWEST_FREEDOM and not of_wells else 1
    if len(few := np.flatnonzero(freedom < fewest)):
        changes = np.where(means.complete > 0, means.observed - means.expected, np.nan)
        changes[own] = np.nan
        spread, more = robust_variance(changes[:, few], np.sqrt(means.leverage))
        # Real effects add to the spread between units, so replicates put a limit on it.
        spread = np.where(freedom[few] > 1, np.fmin(spread, 4 * residual[few]), spread)
        residual[few] = (freedom[few] * residual[few] + more * spread) / (freedom[few] + more)
        freedom[few] += more
    return residual, freedom


def with_offsets(noise: Noise, change: Array, variance: Array, unrelated: bool) -> Noise:
    """Add the variance that control guides show beyond ``variance``, their sampling variance.

    One value is fitted to all genes, with side effects left out. Each gene then moves towards its
    own value as far as genes are seen to differ. Variables that are ``unrelated`` in kind each
    keep their own, whose uncertainty costs them degrees of freedom (Satterthwaite 1946).
    """
    usable = np.isfinite(change * variance)
    if not usable.any():
        return noise
    if unrelated and len(noise.level) > 1:
        columns = (slice(k, k + 1) for k in range(len(noise.level)))
        each = [with_offsets(noise.select(k), change[:, k], variance[:, k], True) for k in columns]
        offset, freedom = np.hstack([(one.offset, one.freedom) for one in each])
        return replace(noise, offset=offset, freedom=freedom)
    # The offset scales with a gene's biological variance, and not with its counting noise.
    unit = np.minimum(noise.variance, noise.dispersion + _LEAST_DISPERSION)
    squares = np.where(usable, change**2 / unit, 0)
    sampling = np.where(usable, variance / unit, 1)
    common = max(float(np.median((MAD_TO_SD**2 * squares - sampling)[usable])), 0)
    for _ in range(5):
        total = sampling + common
        weight = (usable & (squares <= _OUTLIER**2 * total)) / total**2
        beyond = weight * (squares - sampling)
        common = max(float(beyond.sum() / weight.sum()), 0)
    information = weight.sum(axis=0) / 2
    seen = information > 0
    own = beyond.sum(axis=0)[seen] / (2 * information[seen]) - common
    between = max(np.average(own**2 - 1 / information[seen], weights=information[seen] ** 2), 0)
    offset = np.full(len(seen), float(common))
    offset[seen] += own * between / (between + 1 / information[seen])
    freedom = noise.freedom
    if unrelated:
        # A few guides that happen to agree do not show that there is no offset.
        share = max(common / np.median(total[usable]), 0.5)
        freedom = 1 / (1 / freedom + share / usable.sum())
    return replace(noise, offset=np.fmax(offset * unit, 0).astype(unit.dtype), freedom=freedom)
