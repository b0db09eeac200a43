"""Dependent samples: random intercepts, groups with their own effects, correlated residuals."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from knockgraph._runtime.errors import InputError
from knockgraph.pathway.model.matrices import Array, Sparse
from knockgraph.pathway.model.priors import EffectPrior
from knockgraph.pathway.model.problem import Factor, Problem

MAX_COLUMNS = 10_000


class RandomParts:
    """The random effects beside the pathway's. Each of the ``factors`` has a variance of its own.

    The first has most levels, and is ``absorbed``: its levels do not overlap, so it costs no
    matrix. The others make up the ``columns``. Last come the groups' deviations, whose covariance
    is the genes' own under ``prior``. ``sizes`` counts each factor's effects.
    """

    def __init__(self, problem: Problem, prior: EffectPrior) -> None:
        self.problem, group = problem, problem.group
        self.factors = sorted(problem.intercepts, key=lambda factor: -len(factor.levels))
        self.sizes = [len(factor.levels) for factor in self.factors]
        self.absorbed = self.factors[0] if self.factors and not problem.correlation else None
        self.n_absorbed = len(self.absorbed.levels) if self.absorbed else 0
        count = sum(self.sizes) - self.n_absorbed
        count += len(group.levels) * len(problem.pathway.genes) if group else 0
        if count > MAX_COLUMNS:
            raise InputError(
                f"Crossed random intercepts and groups times genes make {count:,} random effects, "
                f"and the limit is {MAX_COLUMNS:,}. Use fewer levels, groups or genes."
            )
        blocks = [each.members.T.toarray() for each in self.factors if each is not self.absorbed]
        if group:
            spread = problem.genes @ prior.gene_root()
            blocks += [spread * (group.codes == k)[:, None] for k in range(len(group.levels))]
            self.factors.append(group)
            self.sizes.append(len(group.levels) * spread.shape[1])
        self.columns = np.hstack([np.empty((len(problem.y), 0)), *blocks])


class _Exchangeable:
    """Whitens (1 − φ)I + κ11' within each level of a factor."""

    def __init__(self, factor: Factor, kappa: float, phi: float = 0.0) -> None:
        self.factor, self.scale = factor, (1 - phi) ** -0.5
        sizes = factor.members.sum(axis=1)
        growth = 1 + sizes * kappa / (1 - phi)
        self.shrink = (1 - growth**-0.5) / np.maximum(sizes, 1)
        self.log_det = float(np.log(growth).sum() + sizes.sum() * np.log1p(-phi))

    def __matmul__(self, matrix: Array) -> Array:
        sums = self.factor.members @ matrix
        return self.scale * (matrix - (self.shrink[:, None] * sums)[self.factor.codes])


def _autoregression(subject: Factor, time: Array, correlation: float) -> tuple[Sparse, float]:
    """The matrix that whitens φ^|Δtime| within each subject, and φ.

    It regresses each sample on the one before. ``correlation`` is that at the typical lag.
    """
    order = np.lexsort((time, subject.codes))
    follows = np.diff(subject.codes[order]) == 0
    later, earlier = order[1:][follows], order[:-1][follows]
    lags = time[later] - time[earlier]
    typical = float(np.median(lags)) if len(lags) else 1.0
    # Only whole steps, some of them odd, give a negative correlation a meaning.
    sign = -1.0 if correlation < 0 and not (lags % 1).any() and (lags % 2).any() else 1.0
    carried = abs(correlation) ** (lags / typical) * sign**lags
    sd = np.ones(len(time))
    sd[later] = np.sqrt(1 - carried**2)
    previous = Sparse((carried / sd[later], (later, earlier)), (len(sd), len(sd)))
    return sparse.diags_array(1 / sd) - previous, sign * abs(correlation) ** (1 / typical)


class Dependence:
    """The ``variances`` of the random parts and the residuals' correlation ``phi``, at σ² = 1.

    The ``parameters`` are a standard deviation for each part and then, if the residuals are
    correlated, a number that is 0 where the correlation is. For a Gaussian response they give Σ,
    the covariance of the samples apart from the pathway. For any other, Σ is the identity.
    """

    def __init__(self, parts: RandomParts, parameters: Array) -> None:
        self.parts, self.parameters, problem = parts, parameters, parts.problem
        self.variances = np.minimum(parameters[: len(parts.factors)] ** 2, 1e10)
        each = np.repeat(self.variances, parts.sizes)
        self.of_levels, self.of_columns = each[: parts.n_absorbed], each[parts.n_absorbed :]
        self.phi: float | None = None
        self.within: Any = None
        self.log_det, self._factor = 0.0, None
        if problem.family.name != "gaussian":
            return
        if problem.correlation and problem.subject:
            self._correlate(problem.subject, problem.time, np.tanh(np.clip(parameters[-1], -7, 7)))
        elif parts.absorbed:
            self.within = _Exchangeable(parts.absorbed, self.variances[0])
            self.log_det = self.within.log_det
        if len(self.of_columns):
            self._columns = self.whiten_within(parts.columns * np.sqrt(self.of_columns))
            identity = np.eye(len(self.of_columns))
            self._factor = np.linalg.cholesky(identity + self._columns.T @ self._columns)
            self.log_det += 2 * float(np.log(np.diag(self._factor)).sum())

    def _correlate(self, subject: Factor, time: Array | None, bounded: float) -> None:
        """AR1 where there is a time, and else compound symmetry. ``bounded`` lies within ±1."""
        if time is not None:
            self.within, self.phi = _autoregression(subject, time, float(bounded))
            self.log_det = -2 * float(np.log(self.within.diagonal()).sum())
        else:
            others = max(np.bincount(subject.codes).max() - 1, 1)
            self.phi = float(bounded if bounded > 0 else bounded / others)
            self.within = _Exchangeable(subject, self.phi, self.phi)
            self.log_det = self.within.log_det

    def whiten_within(self, matrix: Array) -> Array:
        """Undo the correlation within subjects, or within the levels of the absorbed factor."""
        return matrix if self.within is None else self.within @ matrix

    def whiten(self, matrix: Array) -> Array:
        """Multiply by W, where W'W = Σ⁻¹.

        For the parts' columns L, with CC' = I + L'L, that is I − L(C + I)'⁻¹C⁻¹L'.
        """
        matrix = self.whiten_within(matrix)
        if self._factor is None:
            return matrix
        inner = solve_triangular(self._factor, self._columns.T @ matrix, lower=True)
        shifted = self._factor + np.eye(len(self._factor))
        return matrix - self._columns @ solve_triangular(shifted, inner, lower=True, trans="T")
