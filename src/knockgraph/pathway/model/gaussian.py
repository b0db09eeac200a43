"""The Gaussian mixed model: after one eigendecomposition, each likelihood is a short sum."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from knockgraph._runtime.errors import InputError
from knockgraph.pathway.model.dependence import Dependence, RandomParts
from knockgraph.pathway.model.design import ModelMatrices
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
from knockgraph.pathway.model.spectrum import Projection, Spectrum

MAX_LOGIT = 10.0
"""The range of t, the logit of the pathway's share of the variance."""

GRID = np.linspace(-MAX_LOGIT, MAX_LOGIT, 101)
LOG_PRIOR = log_prior(GRID)

NEGLIGIBLE = 20.0
"""A grid point this far below the best, in log weight, is left out of the average."""


class ReducedResponses:
    """Columns of responses, reduced to all that the likelihoods need of them.

    That is their residuals where the samples' side is the smaller, and else their products with C.
    """

    def __init__(self, projection: Projection, batches: Iterable[Array]) -> None:
        self.projection, wide = projection, projection.terms.shape[1] > projection.n
        terms = projection.terms[:, : projection.n]
        squares, products, kept = [], [], []
        for residuals in map(projection.residuals, batches):
            squares.append(np.square(residuals).sum(axis=0))
            products.append(terms.T @ residuals)
            kept.append(residuals if wide else residuals[:0].copy())
        self.squares, self.products, self.residuals = map(np.hstack, (squares, products, kept))


class Profile:
    """The likelihood of each response as a function of γ = τ/σ². Results have a column per γ.

    ``log_det`` is that of Σ, by which the responses were whitened.
    """

    def __init__(
        self, responses: ReducedResponses, prior: EffectPrior, log_det: float = 0.0
    ) -> None:
        self.projection, self._log_det = responses.projection, log_det
        self.spectrum = spectrum = self.projection.spectrum(prior)
        reduced = responses.residuals if spectrum.wide else responses.products[: spectrum.width]
        self.z = reduced.T @ spectrum.vectors
        self._squares = np.square(self.z)
        self._outside = np.maximum(responses.squares - self._squares.sum(axis=1), 0)

    def ratios(self, logits: Array) -> Array:
        """The γ at which the pathway's share of the variance has these logits."""
        return np.exp(logits) / self.spectrum.scale

    def rss(self, ratios: Array) -> Array:
        inside = self._squares @ (1 / (1 + np.outer(self.spectrum.values, ratios)))
        return self._outside[:, None] + inside

    def reml(self, ratios: Array) -> Array:
        profiled = self.profiled(ratios, self.spectrum.values, self.projection.freedom)
        return profiled - 0.5 * self.projection.log_det

    def profiled(self, ratios: Array, eigenvalues: Array, count: int) -> Array:
        """The log-likelihood at σ² = RSS/count."""
        log_det = self._log_det + np.log1p(np.outer(eigenvalues, ratios)).sum(axis=0)
        return -0.5 * (log_det + count * (1 + np.log(2 * np.pi * self.rss(ratios) / count)))

    def log_evidence(self) -> Array:
        return log_sum_exp(self.reml(self.ratios(GRID)) + LOG_PRIOR)

    def moments(self, ratios: Array, count: int) -> tuple[Array, Array, Array]:
        """The first response's coefficients, their variances, and σ² = RSS/count; a row per γ."""
        spectrum, projection = self.spectrum, self.projection
        sigma2 = self.rss(ratios)[0] / count
        left = ratios[:, None] / (1 + np.outer(ratios, spectrum.values))
        least_squares = projection.fixed_loadings @ (projection.design.y @ projection.basis)
        loadings = projection.coefficients(spectrum.directions(projection))
        means = least_squares + (left * np.sqrt(spectrum.values) * self.z[0]) @ loadings.T
        variances = left @ np.square(loadings).T
        variances += np.outer(ratios, projection.unseen(spectrum.prior, loadings))
        variances += np.square(projection.fixed_loadings).sum(axis=1)
        return means, sigma2[:, None] * variances, sigma2

    def leave_one_out(self, ratios: Array) -> tuple[Array, Array]:
        """Each sample's prediction from the others, and what its absence adds to their REML.

        With P the projector of generalised least squares, the error is (Py)ᵢ/Pᵢᵢ. Without the
        sample, the determinants gain the factor Pᵢᵢ, and RSS loses (Py)ᵢ²/Pᵢᵢ.
        """
        projection, rows = self.projection, self.projection.left_out
        basis, y = self.spectrum.basis(rows), projection.design.y
        fitted = 1 - 1 / (1 + np.outer(ratios, self.spectrum.values))
        residuals = projection.residuals(y)[rows] - (fitted * self.z[0]) @ basis.T
        diagonal = 1 - np.square(projection.basis[rows]).sum(axis=1) - fitted @ np.square(basis).T
        # Nothing predicts the only sample of a covariate's level.
        diagonal[diagonal < 1e-12] = 1
        errors, rss = residuals / diagonal, self.rss(ratios).T
        left = np.maximum(1 - errors * residuals / rss, 1e-12)
        change = np.log(rss / diagonal) - (projection.freedom - 1) * np.log(left)
        return y[rows] - errors, change / 2


class GaussianModel(MixedModel):
    """Fitted by REML, or by maximum likelihood if ``method`` is "ML"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.response = ReducedResponses(self.projection, [self.projection.design.y[:, None]])

    @classmethod
    def fit(
        cls, problem: Problem, design: ModelMatrices, prior: EffectPrior, method: str = "REML"
    ) -> Self:
        """At the Σ of highest likelihood under one prior."""
        parts = RandomParts(problem, prior)
        # Whitening terms that this prior leaves out would be most of each step's cost.
        genes = design.terms[:, : len(prior.own)]
        searched = design if prior.edge_variance else replace(design, terms=genes)

        def loglik(parameters: Array) -> float:
            model = cls(problem, searched, prior, Dependence(parts, parameters), method)
            return model.loglik(prior)

        parameters, converged = maximise(loglik, len(parts.factors) + bool(problem.correlation))
        return cls(problem, design, prior, Dependence(parts, parameters), method, converged)

    def null(self) -> Average:
        return self._average(NO_PATHWAY, np.array([-np.inf]), np.zeros(1))

    def averages(self, priors: Iterable[EffectPrior]) -> list[Average]:
        return [self._average(prior, GRID, LOG_PRIOR) for prior in priors]

    def path(self, prior: EffectPrior, logits: Array) -> Predictor:
        profile = self._profile(prior)
        ratios = profile.ratios(logits)
        return Predictor(profile.moments(ratios, 1)[0], profile.leave_one_out(ratios)[0])

    def maximum(self, prior: EffectPrior) -> Maximum:
        profile = self._profile(prior)
        logit, loglik = self._best_logit(profile)
        ratio = profile.ratios(np.array([logit]))
        count = self.projection.freedom if self.method == "REML" else self.projection.n
        [mean], [variance], [sigma2] = profile.moments(ratio, count)
        tau, on_boundary = float(ratio[0] * sigma2), not -np.inf < logit <= MAX_LOGIT - 1e-3
        return Maximum(mean, variance, loglik, tau, float(sigma2), float(expit(logit)), on_boundary)

    def loglik(self, prior: EffectPrior) -> float:
        return self._best_logit(self._profile(prior))[1]

    def _profile(self, prior: EffectPrior) -> Profile:
        return Profile(self.response, prior, self.dependence.log_det)

    def _average(self, prior: EffectPrior, logits: Array, log_priors: Array) -> Average:
        profile = self._profile(prior)
        evidence = log_priors + profile.reml(profile.ratios(logits))[0]
        used = evidence > evidence.max() - NEGLIGIBLE
        ratios, shares = profile.ratios(logits[used]), expit(logits[used])
        means, variances, _ = profile.moments(ratios, max(self.projection.freedom - 2, 1))
        left_out, at_top = profile.leave_one_out(ratios), logits[used] > MAX_LOGIT - 0.5
        return mix(Average(means, variances, *left_out, evidence[used], shares, at_top))

    def _best_logit(self, profile: Profile) -> tuple[float, float]:
        """Scan the grid, refine its best point by Brent's method, and compare with τ = 0."""
        projection, spectrum, likelihood = self.projection, profile.spectrum, profile.reml
        if self.method == "ML":
            if len(spectrum.values) >= projection.freedom:
                raise InputError(
                    f"The genes can fit these {projection.n} samples exactly, so maximum "
                    "likelihood has no maximum. Use REML."
                )
            whole = Spectrum(Projection(projection.design, project=False), spectrum.prior)
            likelihood = partial(profile.profiled, eigenvalues=whole.values, count=projection.n)

        def loglik(logits: Any) -> Array:
            return likelihood(profile.ratios(np.atleast_1d(logits)))[0]

        at_zero = float(loglik(-np.inf)[0])
        if not len(spectrum.values):
            return -np.inf, at_zero
        best = int(loglik(GRID).argmax())
        bounds = GRID[np.clip([best - 1, best + 1], 0, len(GRID) - 1)]
        found = minimize_scalar(lambda t: -loglik(t)[0], bounds=bounds, options={"xatol": 1e-7})
        return (-np.inf, at_zero) if at_zero >= -found.fun - 1e-10 else (found.x, float(-found.fun))
