"""Whether a pathway's genes stand out from the other measured genes.

Each gene has a z-score for its association with the response, given the covariates. A set may
stand out by the size of its scores, whatever their signs, or by their common direction. Each is
judged against two nulls, and the larger p-value counts:

- sets of the same size drawn from all genes, which is exact however heavy the scores' tails;
- normal scores that are spread like the other genes' and correlated like the set's own, as in
  CAMERA (Wu and Smyth 2012).

The test of direction is in `set_shifts`, and also serves the enrichment of screens.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from knockgraph.data.groupings import membership
from knockgraph.effects.significance import p_values
from knockgraph.io.saved_fit import Significance
from knockgraph.pathway.inference.set_shifts import normal_quantile, set_shifts
from knockgraph.pathway.inference.significance import null_model
from knockgraph.pathway.model.design import build_design
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.problem import Problem, scaling, standardise

QUESTION = "Does it stand out from other genes?"
FEWEST_OTHERS = 20
MOST_ROWS = 2_000
"""This many samples tell the genes' correlations well enough."""

LARGEST_FACTOR = 3.0

SMALLEST = 1e-10
"""Below this, a probability from Fourier transforms is lost in rounding."""


class Competitors:
    """The z-scores of all genes, and what is needed for the correlation of any two."""

    def __init__(self, problem: Problem, names: Sequence[str], expression: Array) -> None:
        design = build_design(problem)
        model = null_model(problem, replace(design, terms=design.terms[:, :0]))
        genes = standardise(expression, *scaling(expression))
        genes = model.projection.residuals(model.dependence.whiten(genes))
        lengths = np.linalg.norm(genes, axis=0)
        varies = np.flatnonzero(lengths > 1e-6)
        genes = genes[:, varies] / lengths[varies]
        self.position = {names[j]: k for k, j in enumerate(varies.tolist())}
        y = model.projection.residuals(model.projection.design.y)
        y /= np.linalg.norm(y)
        freedom, r = model.projection.freedom - 1, y @ genes
        t_squared = freedom * r**2 / np.maximum(1 - r**2, 1e-15)
        self.z = np.sign(r) * normal_quantile(t_squared, freedom)
        genes -= np.outer(y, r)
        rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
        genes = genes[rows]
        self._genes = (genes / np.maximum(np.linalg.norm(genes, axis=0), 1e-300)).T
        self._factor = _correlation_factor(self._genes, self.z, min(freedom, len(rows)))

    def test(self, genes: Sequence[str]) -> Significance:
        """The statistic is the set's mean squared score, as a multiple of the other genes'."""
        members = [self.position[gene] for gene in genes if gene in self.position]
        own, others = self.z[members], np.delete(self.z, members)
        if not members or len(others) < max(FEWEST_OTHERS, len(own)):
            return Significance("competitive", QUESTION, None, None, 0)
        vectors = self._genes[members]
        correlation = np.clip(self._factor * vectors @ vectors.T, -1, 1)
        # Scores vary by 1 through chance alone, although correlated ones may happen not to.
        square = max(np.mean(others**2), 1)
        correlated = _correlated_tail(own @ own / square, correlation)
        size = max(correlated, _drawn_tail(self.z**2, own**2))
        shifts = set_shifts(self.z[None], membership([members], range(len(self.z))))
        excess = max(correlation.sum() / len(own) - 1, 0) * shifts.spread
        direction = p_values(shifts.z_scores(excess)).item()
        statistic, p_value = np.mean(own**2) / square, min(2 * min(size, direction), 1)
        return Significance("competitive", QUESTION, float(statistic), float(p_value), 0)


def _correlation_factor(genes: Array, z: Array, freedom: int) -> float:
    """How many times as correlated the scores are as their genes, which are unit rows.

    By chance alone it is 1. But where the response depends on genes at large, correlated genes
    share their real effects too. The factor is the slope of the products of two scores on their
    genes' correlation, over all pairs (Haseman and Elston's regression). Scores are clipped, so
    that a few real pathways do not raise it. The first principal axis is left out: it often spans
    all genes, and would alone set the slope.
    """
    if len(z) <= FEWEST_OTHERS:
        return 1.0
    wide = len(genes) > genes.shape[1]
    values, vectors = np.linalg.eigh(genes.T @ genes if wide else genes @ genes.T)
    axis = genes @ vectors[:, -1] / np.sqrt(values[-1]) if wide else vectors[:, -1]
    limit = 3 * np.median(np.abs(z))
    z = np.clip(z, -limit, limit)
    variance, z = max(np.mean(z**2), 1), z - axis * (axis @ z)
    own = 1 - values[-1] * axis**2
    squares = values[:-1] @ values[:-1] - own @ own - own.sum() ** 2 / freedom
    products = np.square(z @ genes).sum() - own @ z**2
    # Genes that are hardly correlated tell nothing of the slope, and need no factor.
    noise = 10 * len(z) / np.sqrt(freedom)
    return float(np.clip(products / max(squares, noise) / variance, 1, LARGEST_FACTOR))


def _correlated_tail(squares: float, correlation: Array) -> float:
    """The chance of so large a sum of squared normals, by a χ² with the same three moments."""
    second = np.square(correlation).sum()
    third = max((correlation @ correlation * correlation).sum(), second)
    freedom = second**3 / third**2
    return float(chdtrc(freedom, max((squares - len(correlation)) * second / third + freedom, 0)))


def _drawn_tail(population: Array, drawn: Array) -> float:
    """The chance that as many draws from the population have so large a sum.

    The distribution is put on a grid and convolved with itself. Damping it first keeps large
    sums from wrapping round.
    """
    bins, lowest = 64 * max(len(drawn), 32), population.min()
    total = (drawn - lowest).sum()
    if total <= 0:
        return 1.0
    places = np.minimum((population - lowest) / total, 1) * bins
    # Each value is split between two bins, which keeps the mean.
    below, rest = places.astype(np.intp), places % 1
    masses = np.bincount(below, 1 - rest, bins + 2) + np.bincount(below + 1, rest, bins + 2)
    damping = np.exp(-7 * np.arange(bins + 2) / bins)
    transform = np.fft.rfft(masses * damping / len(population), 4 * bins)
    sums = np.fft.irfft(transform ** len(drawn))[: bins + 2] / damping
    # A sum that ties may land a few bins short.
    return max(1 - float(sums[: bins - 1 - int(np.sqrt(len(drawn)))].sum()), SMALLEST)
