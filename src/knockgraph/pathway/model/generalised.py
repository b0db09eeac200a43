"""The mixed model of a binary or count response, by Laplace's approximation."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from knockgraph.pathway.model.dependence import Dependence, RandomParts
from knockgraph.pathway.model.design import ModelMatrices
from knockgraph.pathway.model.laplace import WIDE, Mode, Penalised
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.mixed import (
    Average,
    Maximum,
    MixedModel,
    Predictor,
    log_prior,
    log_sum_exp,
    maximise,
    mix,
)
from knockgraph.pathway.model.priors import NO_PATHWAY, EffectPrior
from knockgraph.pathway.model.problem import Problem
from knockgraph.pathway.model.spectrum import Projection, whitened_terms

LOWEST, HIGHEST = -6, 4
FINEST = 64
"""The grid of logits has steps of 1, halved at most to 1/FINEST."""

GRID = np.linspace(LOWEST, HIGHEST, (HIGHEST - LOWEST) * FINEST + 1)

NEGLIGIBLE = 5.0
"""A grid point this far below the best, in log weight, is left out of the average."""

MAX_ODDS = 150.0
"""A variance this many times the noise means separation, where Laplace's approximation fails."""


class _Likelihood:
    """One prior's columns, in the order: the pathway's, the other random parts', X."""

    def __init__(self, model: MixedModel, projection: Projection, prior: EffectPrior) -> None:
        self.problem, self.dependence, self.projection = model.problem, model.dependence, projection
        terms, directions = whitened_terms(projection, prior)
        others, fixed = model.dependence.parts.columns, projection.fixed_loadings
        self.columns, self._rank = np.hstack([terms, others, projection.basis]), terms.shape[1]
        signal = float(np.square(terms).sum()) / projection.freedom
        self.unit = model.problem.family.noise / (signal or 1.0)
        loadings = projection.coefficients(directions)
        self._loadings = np.hstack([loadings, np.zeros((len(fixed), others.shape[1])), fixed])
        self._unseen = projection.unseen(prior, loadings)
        self.start = np.zeros(self.columns.shape[1] + model.dependence.parts.n_absorbed)
        intercept = model.problem.family.start(model.problem.y) * projection.basis.sum(axis=0)
        self.start[self._rank + others.shape[1] : self.columns.shape[1]] = intercept

    def at(self, odds: float) -> Penalised:
        """The model in which the pathway's variance is ``odds`` times the noise."""
        problem, others, (n, k) = self.problem, self.dependence, self.projection.basis.shape
        pathway, fixed = np.full(self._rank, odds * self.unit), np.full(k, WIDE * n)
        prior = np.concatenate([pathway, others.of_columns, fixed, others.of_levels])
        return Penalised(problem.family, problem.y, self.columns, prior, k, others.parts.absorbed)

    def mean(self, mode: Mode) -> Array:
        return self._loadings @ mode.effects[: self.columns.shape[1]]

    def moments(self, mode: Mode, odds: float) -> tuple[Array, Array]:
        """The coefficients, and their variances from Henderson's equations at the mode."""
        variances = mode.curvature.variances(self._loadings) + odds * self.unit * self._unseen
        return self.mean(mode), variances

    def evidence(self, logit: float, start: Array | Mode) -> tuple[float, Mode]:
        """The integral over the fixed and the random effects together."""
        penalised = self.at(np.exp(logit))
        mode = penalised.mode(start, tolerance=1e-4)
        return penalised.log_integral(mode, over_fixed=True) - self.projection.log_det / 2, mode

    def mixed(self, logits: Array, evidence: Array, modes: list[Mode]) -> Average:
        rows, left_out = [], self.projection.left_out
        for odds, mode in zip(np.exp(logits), modes, strict=True):
            rows.append((*self.moments(mode, odds), *self.at(odds).leave_one_out(mode, left_out)))
        means, variances, held_out, gain = map(np.array, zip(*rows, strict=True))
        ends = expit(logits), logits > HIGHEST - 0.5, [mode.converged for mode in modes]
        return mix(Average(means, variances, held_out, gain, evidence, *ends))


class _Scan:
    """The integral over the share, for one prior after another.

    Each prior starts at the last one's best grid point. A prior that is far worse than one before
    gets a weight, but only its best point gets the moments, which cost more.
    """

    def __init__(self) -> None:
        self.centre, self.best = len(GRID) // 2, -np.inf
        self.eta: Array | None = None

    def average(self, likelihood: _Likelihood) -> Average:
        stride, self.centre = FINEST, FINEST * round(self.centre / FINEST)
        logit, logliks, modes = GRID[self.centre], np.full(len(GRID), -np.inf), {}
        start: Array | Mode = likelihood.start
        if self.eta is not None:
            start = likelihood.at(np.exp(logit)).near(self.eta)
        logliks[self.centre], modes[self.centre] = likelihood.evidence(logit, start)
        while True:
            prior = np.full(len(GRID), -np.inf)
            prior[::stride] = log_prior(GRID[::stride])
            # Walk each way from the centre, until the next point's weight would be negligible.
            for step, end in (stride, len(GRID)), (-stride, -1):
                for j in range(self.centre + step, end, step):
                    if j not in modes:
                        logliks[j], modes[j] = likelihood.evidence(GRID[j], modes[j - step])
                    logs = logliks + prior
                    fall = logs[j - step] - logs[j]
                    if fall > 0 and logs[j] - fall < max(self.best, logs.max()) - NEGLIGIBLE:
                        break
            self.centre, total = int(logs.argmax()), float(log_sum_exp(logs))
            points = 1 / np.exp(2 * (logs - total)).sum()
            if stride == 1 or points >= 2.5 or _peak(logs[::stride]) < self.best - NEGLIGIBLE:
                break
            stride //= 2
        self.best, self.eta = max(self.best, logs.max()), modes[self.centre].eta
        used = np.flatnonzero(logs >= min(self.best - NEGLIGIBLE, logs.max()))
        logs += total - log_sum_exp(logs[used])
        return likelihood.mixed(GRID[used], logs[used], [modes[j] for j in used.tolist()])


def _peak(heights: Array) -> float:
    """The top of the parabola through the highest point and its neighbours."""
    j = int(heights.argmax())
    if not 0 < j < len(heights) - 1 or not np.isfinite(heights[j - 1 : j + 2]).all():
        return float(heights[j])
    left, right = heights[j] - heights[j - 1], heights[j] - heights[j + 1]
    return float(heights[j] + (left - right) ** 2 / (8 * (left + right) + 1e-300))


class GeneralisedModel(MixedModel):
    """Fitted as by lme4's glmer, whatever the ``method``."""

    @classmethod
    def fit(cls, problem: Problem, design: ModelMatrices, prior: EffectPrior) -> Self:
        """At the variances of highest likelihood under one prior."""
        parts = RandomParts(problem, prior)
        model = cls(problem, design, prior, Dependence(parts, np.zeros(len(parts.factors))))
        if parts.factors:
            maximum, model.dependence = model._search(prior, hold=False)
            model.converged = maximum.converged
        return model

    def null(self) -> Average:
        likelihood = _Likelihood(self, self.projection, NO_PATHWAY)
        log_evidence, mode = likelihood.evidence(-np.inf, likelihood.start)
        return likelihood.mixed(np.array([-np.inf]), np.array([log_evidence]), [mode])

    def averages(self, priors: Iterable[EffectPrior]) -> list[Average]:
        scan = _Scan()
        return [scan.average(_Likelihood(self, self.projection, prior)) for prior in priors]

    def path(self, prior: EffectPrior, logits: Array) -> Predictor:
        likelihood, means, held_out = _Likelihood(self, self.projection, prior), [], []
        last: Array | Mode = likelihood.start
        for penalised in map(likelihood.at, np.exp(logits)):
            last = penalised.mode(last, tolerance=1e-4)
            means.append(likelihood.mean(last))
            held_out.append(penalised.leave_one_out(last, self.projection.left_out)[0])
        return Predictor(np.array(means), np.array(held_out))

    def maximum(self, prior: EffectPrior) -> Maximum:
        return self._search(prior, hold=True)[0]

    def loglik(self, prior: EffectPrior) -> float:
        return self.maximum(prior).loglik

    def _search(self, prior: EffectPrior, hold: bool) -> tuple[Maximum, Dependence]:
        """Maximise over τ, the fixed effects and, unless they are held, the other variances."""
        likelihood = _Likelihood(self, Projection(self.design, project=False), prior)
        largest, last_sds = np.sqrt(MAX_ODDS), np.full(1, np.nan)
        mode: Any = None

        def loglik(sds: Array) -> float:
            nonlocal mode, last_sds
            capped = np.minimum(np.abs(sds), largest)
            if not hold:
                likelihood.dependence = Dependence(self.dependence.parts, capped[1:])
            penalised = likelihood.at(capped[0] ** 2)
            # The last mode is a bad start where a variance has changed much, as it does to zero.
            close = np.allclose(sds**2, last_sds**2, rtol=0.75, atol=0)
            mode = penalised.best_fixed_effects(mode if close else likelihood.start)
            last_sds = sds.copy()
            return penalised.log_integral(mode, over_fixed=False)

        count = 1 + len(self.dependence.variances)
        sds, converged = _maximise_sd(loglik, largest) if hold else maximise(loglik, count)
        best, sd = float(loglik(sds)), float(min(abs(sds[0]), largest))
        mean, variance = likelihood.moments(mode, sd**2)
        tau, share, on_boundary = sd**2 * likelihood.unit, sd**2 / (1 + sd**2), sd in (0, largest)
        converged = converged and mode.converged
        maximum = Maximum(mean, variance, best, tau, 1.0, share, on_boundary, converged)
        return maximum, likelihood.dependence


def _maximise_sd(loglik: Callable[[Array], float], largest: float) -> tuple[Array, bool]:
    """As `maximise`, for one standard deviation sinh(x) / 10, in a third of the steps."""
    top = np.arcsinh(10 * largest)
    found = minimize_scalar(
        lambda x: -loglik(np.sinh([x]) / 10), bounds=(0, top), options={"xatol": 2e-4}
    )
    end = np.array([0.0 if found.x < top - 0.01 else largest])
    at_end = loglik(end) >= -found.fun - 1e-7
    return end if at_end else np.sinh([found.x]) / 10, bool(found.success)
