"""From guides to their target.

Guide g changes gene j by strength[g] × response[j], and now and then by a side effect. A target's
row is the mean of its guides, weighted by precision × strength, without the side effects. The
weights are the same for every gene, so all of the row refers to one dose.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.running import Run
from knockgraph.effects.noise import Noise
from knockgraph.effects.regression import Means
from knockgraph.effects.significance import Array, as_normal, row_chunks

STRENGTH_SD = 0.5
"""How much the guides of one target differ in strength, before the data are seen."""
MISFIT = 0.15
"""How far a guide's change may differ from strength × response, as a share of it."""
FAILED = 0.25
"""A guide with less than this share of its target's dose is left out."""
_CONFIRMING_Z = 2.0
"""A gene responds only if it has this z-score without any one of the target's guides."""
_MARGIN = 1.5
"""Weights that are fitted to a gene inflate its z-score, so only genes that are significant by this
margin without them are used to fit them."""
_WELL_MARGIN = 3
"""A few wells say little of their own variance, so only a gross excess counts."""
_WIDEST_ESCAPE_SE = 0.1
_USUAL_ESCAPE_ODDS = 0.25


class Pooled(NamedTuple):
    """Targets × genes; the targets' shares of escaping cells; and columns about the guides."""

    change: Array
    se: Array
    escaped: Array
    guides: dict[str, Array]


def pool(means: Means, guides: pd.DataFrame, noise: Noise, threads: int = 1) -> Pooled:
    """Pool a few targets at a time, on threads: the work is too light to send to a cluster.

    ``guides`` is indexed by position in ``means``. Each has the ``row`` of its target, counted in
    order from 0, and the ``gene`` that it aims at, or -1. It has a ``weight`` if other variables
    have settled that.
    """
    row = guides["row"].to_numpy()
    firsts = [row[chunk.start] for chunk in row_chunks((len(row), len(noise.level)))]
    ends = pairwise([*np.searchsorted(row, np.unique(firsts)), len(row)])
    parts = (guides.iloc[start:stop] for start, stop in ends)
    run = Run(threads=min(threads, len(firsts)))
    pooled = run.map(lambda own: _Guides(means[own.index.to_numpy()], own, noise).pooled(), parts)
    change, se, escaped, about = zip(*pooled, strict=True)
    columns = {name: np.concatenate([part[name] for part in about]) for name in about[0]}
    return Pooled(np.vstack(change), np.vstack(se), np.concatenate(escaped), columns)


class _Guides:
    """The guides of some targets. Siblings are compared in the ``genes`` where anything moved."""

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(self, means: Means, guides: pd.DataFrame, noise: Noise) -> None:
        self.means, self.noise, self.given = noise.recentred(means), noise, guides.get("weight")
        row, own_gene = guides["row"].to_numpy(), guides["gene"].to_numpy()
        self.target = target = row - row[0]
        ends = np.searchsorted(target, np.arange(target[-1] + 2))
        ones = np.ones(len(target), means.observed.dtype)
        self.starts, self.members = ends[:-1], sparse.csr_array((ones, np.arange(len(ones)), ends))
        self.precision = 1 / (means.leverage + noise.offset_share)
        self.threshold = threshold = max(math.sqrt(2 * math.log(3 * len(noise.level))), 3)

        change, variance = noise.of_units(self.means)
        shared = noise.shared((means.baseline**2).sum(axis=1))
        at_own = np.arange(len(target)), own_gene
        se = np.sqrt(variance[at_own] + shared[at_own])
        self.own = np.where((own_gene >= 0) & np.isfinite(se), [change[at_own], se], np.nan)
        precision = np.fmax(1 / variance, 0)
        evidence = np.nan_to_num(change * precision, copy=False)
        total = self.sum(precision)
        z = self.sum(evidence) / total / np.sqrt(1 / total + shared[self.starts])
        wanted = (np.abs(z) > threshold).any(axis=0)
        wanted |= (evidence * change > threshold**2).any(axis=0)
        wanted[own_gene[own_gene >= 0]] = True
        self.genes = genes = np.flatnonzero(wanted)
        precision, evidence, z = precision[:, genes], evidence[:, genes], z[:, genes][target]
        self.change, self.variance = np.nan_to_num(change[:, genes]), 1 / precision
        self.is_own = genes == own_gene[:, None]

        # A change in the target itself needs only one guide. Any other needs a second guide too.
        without = np.sign(z) * self.others(evidence) / np.sqrt(self.others(precision))
        confirmed = ~(self.over_siblings(np.fmin, without) < _CONFIRMING_Z)
        strongest = self.over_siblings(np.maximum, evidence * self.change)
        self.responds = (np.abs(z) > threshold + _MARGIN) & confirmed
        self.responds |= self.is_own & (np.fmax(z**2, strongest) > 3**2)

    def sum(self, values: Array) -> Array:
        """For each target, over its guides."""
        return self.members @ values

    def others(self, values: Array) -> Array:
        """For each guide, the sum over its siblings."""
        return self.sum(values)[self.target] - values

    def shares(self, weights: Array) -> Array:
        return weights / self.sum(weights)[self.target]

    def over_siblings(self, extreme: np.ufunc, values: Array) -> Array:
        return extreme.reduceat(values, self.starts)[self.target]

    @np.errstate(divide="ignore", invalid="ignore")
    def pooled(self) -> Pooled:
        means, noise, n_genes = self.means, self.noise, len(self.noise.level)
        strength = self._strengths()
        squared_z, predicted = self._side_effects(strength[:, None])
        off_target, failed = squared_z > 0, strength < FAILED
        # A side effect moves further genes, each too little to be seen, so its guide weighs less.
        weight = self.precision * strength * ~failed / (1 + squared_z.sum(axis=1) / n_genes)
        weight = self.shares(weight if self.given is None else self.given.to_numpy())
        change, se = self._mean(means, noise, weight, True)
        if self.given is None and len(affected := np.flatnonzero(off_target.any(axis=0))):
            genes, used = self.genes[affected], ~off_target[:, affected]
            again = self._mean(means.of_genes(genes), noise.select(genes), weight, used)
            change[:, genes], se[:, genes] = again
        escaped, escaped_guide = self._escapes(self.responds & ~off_target, weight > 0)

        compared = (self.responds | off_target) * np.isfinite(predicted) / self.variance
        predicted = np.nan_to_num(predicted, posinf=0, neginf=0)
        products = (compared * self.change * predicted).sum(axis=1)
        # Side effects are left out readily, but named only where 1 guide in 100 would be by chance.
        named = squared_z > 2 * np.log(20 * n_genes)
        worst = np.pad(squared_z * named, [(0, 0), (1, 0)]).argmax(axis=1)
        guides = {
            "weight": weight,
            "change": self.own[0],
            "se": self.own[1],
            "strength": strength,
            "failed": failed,
            "responds": self.responds.any(axis=1),
            "agreement": 2 * products / (compared * (self.change**2 + predicted**2)).sum(axis=1),
            "side_effects": named.sum(axis=1),
            "side_effect": np.append(-1, self.genes)[worst],
            "escaped": escaped_guide,
        }
        return Pooled(change, se, escaped, guides)

    def _strengths(self) -> Array:
        """By alternating least squares. The dose of the pooled row is 1."""
        share, prior = self.shares(self.precision)[:, None], STRENGTH_SD**-2
        strength, weight = np.ones_like(share), self.responds / self.variance
        for _ in range(4):
            response = self.sum(strength * self.change * weight) / self.sum(strength**2 * weight)
            response = np.nan_to_num(response)[self.target]
            weight = self.responds / (self.variance + (MISFIT * response) ** 2)
            fit = prior + (self.change * response * weight).sum(axis=1)
            strength = np.maximum(fit / (prior + (response**2 * weight).sum(axis=1)), 1e-3)[:, None]
            strength /= self.sum(share * strength)[self.target]
        return (strength / self.sum(share * strength**2)[self.target])[:, 0]

    def _side_effects(self, strength: Array) -> tuple[Array, Array]:
        """The squared z-score of each side effect, else 0; and the response siblings predict."""
        change, variance = self.change, self.variance
        weight = strength * (strength >= FAILED) / variance
        information = np.maximum(self.others(weight * strength), 0)
        predicted = self.others(weight * change) / information
        spread = variance + strength**2 * (1 / information + (2 * MISFIT * predicted) ** 2)
        squared_z = (change - strength * predicted) ** 2 / spread
        is_odd = ~self.is_own & (np.minimum(squared_z, change**2 / variance) > self.threshold**2)
        squared_z = np.where(is_odd & (np.abs(change) > np.abs(strength * predicted)), squared_z, 0)
        # One guide's side effect also makes its siblings look odd, so only the largest counts.
        return squared_z * (squared_z == self.over_siblings(np.maximum, squared_z)), predicted

    def _mean(
        self, means: Means, noise: Noise, weight: Array, used: Array | bool
    ) -> tuple[Array, Array]:
        """The change and its error, from the entries ``used``. Counts are pooled, then logged."""

        def column(values: Array) -> Array:
            return values[:, None].astype(means.observed.dtype)

        weights = self.shares(column(weight) * (used & (means.complete > 0)))
        observed, expected = self.sum(weights * means.observed), self.sum(weights * means.expected)
        offset = self.sum(weights**2) * noise.offset
        weights = weights**2 / np.maximum(means.complete, 1e-9)
        counting = self.sum(weights * noise.per_gene(means.counting))
        weights *= column(means.leverage)
        change, variance = noise.contrast(observed, expected, self.sum(weights), counting)

        # A few outlying cells move a mean, but they also show in their own guide's variance. That
        # counts where it is over a standard error above the model's, so far as it is not batches.
        extra = self.sum(weights * noise.excess(means))
        if noise.rates:
            extra /= (observed + counting) ** 2
        extra *= noise.variance / (noise.variance + noise.explained)
        chance = np.sqrt(2 / self.sum(means.rows - 1)) * (_WELL_MARGIN if noise.of_wells else 1)
        extra = np.fmax(extra - variance * column(chance), 0)
        leverage = (self.sum(weight[:, None] * means.baseline) ** 2).sum(axis=1)
        variance = variance + extra + offset + noise.shared(leverage)
        se = as_normal(change, np.sqrt(variance), noise.freedom)
        missing = ~np.isfinite(se + change)
        change[missing] = se[missing] = np.nan
        return change, se

    def _escapes(self, responds: Array, used: Array) -> tuple[Array, Array]:
        """The share of cells that look like controls, for each target and each guide.

        If a share π stays put while the mean moves by a, the variance grows by a² π / (1 - π). The
        share is given only where its standard error is small.
        """
        means, noise = self.means.of_genes(self.genes), self.noise.select(self.genes)
        observed, moved = means.observed, (means.observed - means.expected) ** 2
        variance, kurtosis = noise.dispersion + _USUAL_ESCAPE_ODDS * moved, 3.0
        if noise.rates:
            moved = moved * (1 + noise.dispersion)
            variance = observed**2 * noise.dispersion + observed + _USUAL_ESCAPE_ODDS * moved
            kurtosis += 6 * variance / np.maximum(observed, 1e-9) ** 2
        # Among other values with zeros, the variance falls with the mean, in no set way.
        is_telling = not noise.of_wells and (noise.rates or not noise.measure.has_zeros)
        weight = (means.rows[:, None] - 1) / ((kurtosis - 1) * variance**2)
        weight = np.where(responds & is_telling, weight, 0)
        found = np.nansum(weight * moved * noise.excess(means), axis=1)
        information = np.nansum(weight * moved**2, axis=1)

        def share(found: Array, information: Array) -> Array:
            odds = np.maximum(found / information, 0)
            se = information**-0.5 / (1 + _USUAL_ESCAPE_ODDS) ** 2
            return np.where(se <= _WIDEST_ESCAPE_SE, odds / (1 + odds), np.nan)

        pooled = share(self.sum(found * used), self.sum(information * used))
        return pooled, share(found, information)
