"""What the Gaussian and the generalised mixed models share: their results, and a search."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from knockgraph.pathway.model.dependence import Dependence
from knockgraph.pathway.model.design import ModelMatrices
from knockgraph.pathway.model.laplace import Penalised
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.priors import EffectPrior
from knockgraph.pathway.model.problem import Problem
from knockgraph.pathway.model.spectrum import Projection


class Predictor(NamedTuple):
    """Coefficients, and the linear predictor of each left-out sample from the others."""

    mean: Array
    held_out: Array


class Maximum(NamedTuple):
    """The fit of one prior at the variances of highest likelihood."""

    mean: Array
    variance: Array
    loglik: float
    tau: float
    sigma2: float
    share: float
    on_boundary: bool
    converged: bool = True


class Average(NamedTuple):
    """The fit averaged over the share, and perhaps over cells. `mix` takes a row per component.

    ``at_top`` is the posterior weight at the top of the grid of shares. ``held_out`` is each
    left-out sample's linear predictor from the others, and ``gain`` what its absence adds to their
    log evidence, up to a constant.
    """

    mean: Array
    variance: Array
    held_out: Array
    gain: Array
    log_evidence: Any
    share: Any
    at_top: Any
    converged: Any = True


@dataclass(eq=False)
class MixedModel:
    """A design whose dependence was estimated under ``prior``, and is now held.

    ``converged`` says whether that estimate was found. `dataclasses.replace` gives another design
    of the same samples. Both kinds of model have these methods, which cost one decomposition for
    each prior:

    - ``maximum(prior)``, and ``loglik(prior)`` for its log-likelihood alone;
    - ``averages(priors)``: under each, the average over the share;
    - ``null()``: the fit without the pathway;
    - ``path(prior, logits)``: a `Predictor` with a row for each share.
    """

    problem: Problem
    design: ModelMatrices
    prior: EffectPrior
    dependence: Dependence
    method: str = "REML"
    converged: bool = True

    def __post_init__(self) -> None:
        self.projection = Projection(self.design.transformed(self.dependence.whiten))

    @property
    def mean_shift(self) -> float:
        """What unknown random intercepts add to the logarithm of a count's mean."""
        variances = self.dependence.variances[: len(self.problem.intercepts)]
        return float(variances.sum() / 2) if self.problem.family.name == "poisson" else 0.0

    def predict_parts(self, coefficients: Array) -> list[Array]:
        """The mode of each random part; of the groups', as a row of gene effects per group."""
        problem, dependence, parts = self.problem, self.dependence, self.dependence.parts
        if not parts.factors:
            return []
        y, eta, columns = problem.y[:, None], problem.eta(coefficients)[:, None], parts.columns
        if problem.correlation:
            y, eta, columns = map(dependence.whiten_within, (y, eta, columns))
        variances = np.append(dependence.of_columns, dependence.of_levels)
        fit = Penalised(problem.family, y[:, 0], columns, variances, 0, parts.absorbed, eta[:, 0])
        effects = fit.mode(0 * variances, tolerance=1e-14 * y.var()).effects * (variances > 0)
        values = np.split(np.roll(effects, parts.n_absorbed), np.cumsum(parts.sizes)[:-1])
        if group := problem.group:
            values[-1] = values[-1].reshape(len(group.levels), -1) @ self.prior.gene_root().T
        return values


def log_sum_exp(logs: Array) -> Array:
    """Along the last axis. SciPy's costs more in checks than a small fit does in all."""
    top = logs.max(axis=-1)
    return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


def log_prior(grid: Array) -> Array:
    """The logistic density, which is uniform in the share, with its weights summing to 1."""
    density = -np.logaddexp(0, grid) - np.logaddexp(0, -grid)
    return density - log_sum_exp(density)


def mix(parts: Average) -> Average:
    """The moments of a mixture, whose components have their prior weights in their evidence.

    A sample that is left out has no say in the weights with which it is predicted.
    """
    total = float(log_sum_exp(parts.log_evidence))
    weights = np.exp(parts.log_evidence - total)
    mean = weights @ parts.mean
    variance = weights @ (parts.variance + (parts.mean - mean) ** 2)
    without = (parts.log_evidence - total)[:, None] + parts.gain
    gain = log_sum_exp(without.T)
    held_out = (np.exp(without - gain) * parts.held_out).sum(axis=0)
    share, at_top = float(weights @ parts.share), float(weights @ parts.at_top)
    converged = bool(np.all(parts.converged))
    return Average(mean, variance, held_out, gain, total, share, at_top, converged)


def mix_cells(cells: Collection[Average]) -> Average:
    """The average over cells of equal prior weight."""
    parts = Average(*map(np.array, zip(*cells, strict=True)))
    return mix(parts._replace(log_evidence=parts.log_evidence - np.log(len(cells))))


def maximise(loglik: Callable[[Array], float], count: int) -> tuple[Array, bool]:
    """The best of a few parameters, and whether the search converged.

    Variances enter as standard deviations, so that zero is an ordinary point. A parameter that
    does no better than zero is set to it.
    """
    if not count:
        return np.zeros(0), True
    simplex = 0.3 + 0.4 * np.eye(count + 1, count, -1)
    options = {"initial_simplex": simplex, "xatol": 2e-5, "fatol": 1e-6, "maxfev": 400 * count}
    found = minimize(lambda x: -loglik(x), simplex[0], method="Nelder-Mead", options=options)
    best = found.x
    for j in range(count):
        trial = np.where(np.arange(count) == j, 0.0, best)
        if loglik(trial) >= -found.fun - 1e-7:
            best = trial
    return best, bool(found.success)
