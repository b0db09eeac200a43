"""One sweep of the sampler for gene effects whose edges have uncertain weights.

Edge e has the weight wₑgₑ with gₑ ~ Gamma(h, h), and β ~ N(0, τQ⁻¹) with Q = I − ρD^-½ S D^-½.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.sparse.csgraph import connected_components

from knockgraph._runtime.compiled import kernel
from knockgraph.pathway.model.families import Family
from knockgraph.pathway.model.matrices import Array, Index, normalised, split_spectrum

SHAPE = 2.0
SLICES = 5


class Wiring:
    """The moral graph, whose edges the sampler reweighs.

    At ρ = 1, Q has a ``null`` vector for each sign-balanced component, and ``component`` numbers
    those; elsewhere it is -1.
    """

    def __init__(self, weights: Array, rho: float) -> None:
        self.rho, self.size = rho, len(weights)
        self.ends = np.ascontiguousarray(np.argwhere(np.triu(weights)))
        self.stated = weights[self.ends[:, 0], self.ends[:, 1]]
        self.null = np.zeros((self.size, 0))
        if rho == 1:
            self.null = split_spectrum(np.eye(self.size) - normalised(weights))[0]
        in_null = np.square(self.null).sum(axis=1) > 1e-12
        components = connected_components(weights != 0)[1].astype(np.intp)
        self.component = np.where(in_null, components, -1)
        labels, first = np.unique(self.component, return_index=True)
        self.grounded = first[labels >= 0]
        self.rank = self.size - len(self.grounded)

    def weights(self, factors: Array) -> Array:
        upper = np.zeros((self.size, self.size))
        upper[self.ends[:, 0], self.ends[:, 1]] = self.stated * factors
        return upper + upper.T

    def precision(self, factors: Array) -> Array:
        return np.eye(self.size) - self.rho * normalised(self.weights(factors))


@dataclass(frozen=True, eq=False)
class PosteriorDensity:
    """The posterior. The columns are every gene's, unmeasured ones being zero, and then X's.

    √τ is half-Cauchy with the squared scale ``tau_scale``, and σ² is inverse gamma. A binary or
    count likelihood is expanded around the linear predictor ``centre`` to propose effects.
    """

    family: Family
    y: Array
    columns: Array
    wiring: Wiring
    tau_scale: float
    centre: Array
    noise_shape: float = 0.0
    noise_rate: float = 0.0

    @cached_property
    def expansion(self) -> tuple[Array, Array]:
        """H and b of the log-likelihood's quadratic approximation, b'x − x'Hx/2."""
        mean = self.family.mean(self.centre)
        weights = self.family.variance(mean)
        curvature = self.columns.T @ (weights[:, None] * self.columns)
        return curvature, (weights * self.centre + self.y - mean) @ self.columns

    def loglik(self, eta: Array) -> float:
        return float(self.family.loglik(self.y, eta).sum())


@dataclass
class ChainState:
    effects: Array
    tau: float
    sigma2: float
    factors: Array


def sweep(
    target: PosteriorDensity, state: ChainState, steps: Array, rng: np.random.Generator
) -> Array:
    """Update the state in place, and return whether each edge's proposal was accepted."""
    wiring = target.wiring
    precision = wiring.precision(state.factors)
    _draw_effects(target, state, precision, rng)
    if target.family.name == "gaussian":
        half_rss = -target.loglik(target.columns @ state.effects)
        shape = target.noise_shape + len(target.y) / 2
        state.sigma2 = (target.noise_rate + half_rss) / rng.gamma(shape)
    beta = state.effects[: wiring.size]
    mixing = (1 / state.tau + 1 / target.tau_scale) / rng.exponential()
    state.tau = (1 / mixing + float(beta @ precision @ beta) / 2) / rng.gamma((1 + wiring.rank) / 2)
    _rescale(target, state, rng)
    return _draw_factors(wiring, state, steps, rng)


def _draw_effects(
    target: PosteriorDensity, state: ChainState, precision: Array, rng: np.random.Generator
) -> None:
    """A Gibbs draw, or elliptical slices around the normal that the expansion gives."""
    curvature, linear = target.expansion
    posterior = curvature / state.sigma2
    posterior[: len(precision), : len(precision)] += precision / state.tau
    factor = cholesky(posterior, lower=True, check_finite=False)
    mean = cho_solve((factor, True), linear / state.sigma2, check_finite=False)
    noise = rng.standard_normal((len(mean), SLICES))
    draws = solve_triangular(factor, noise, lower=True, trans="T", check_finite=False).T
    if target.family.name == "gaussian":
        state.effects = mean + draws[0]
        return

    def remainder(effects: Array) -> float:
        quadratic = effects @ (linear - curvature @ effects / 2)
        return target.loglik(target.columns @ effects) - float(quadratic)

    for draw in draws:
        level = remainder(state.effects) - rng.exponential()
        angle = rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while high - low > 1e-12:
            trial = mean + (state.effects - mean) * np.cos(angle) + draw * np.sin(angle)
            if remainder(trial) > level:
                state.effects = trial
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)


def _rescale(target: PosteriorDensity, state: ChainState, rng: np.random.Generator) -> None:
    """Scale β and √τ together. With weak data, each alone can barely move the other."""
    p = target.wiring.size
    signal = target.columns[:, :p] @ state.effects[:p]
    rest = target.columns[:, p:] @ state.effects[p:]

    def density(log_scale: float) -> float:
        scale = np.exp(log_scale)
        prior = (1 + p - target.wiring.rank) * log_scale
        prior -= np.log1p(scale**2 * state.tau / target.tau_scale)
        return prior + target.loglik(rest + scale * signal) / state.sigma2

    log_scale, current = 0.0, density(0.0)
    for step in (1.5, 0.5, 0.15):
        proposal = log_scale + step * rng.standard_normal()
        if (proposed := density(proposal)) > current - rng.exponential():
            log_scale, current = proposal, proposed
    state.effects[:p] *= np.exp(log_scale)
    state.tau *= np.exp(2 * log_scale)


def _draw_factors(
    wiring: Wiring, state: ChainState, steps: Array, rng: np.random.Generator
) -> Array:
    weights = wiring.weights(state.factors)
    degrees = np.abs(weights).sum(axis=1)
    degrees[degrees == 0] = 1
    scaled = np.diag(degrees) - wiring.rho * weights
    scaled[wiring.grounded, wiring.grounded] += 1
    graph = wiring.ends, wiring.component, weights, degrees, np.linalg.inv(scaled)
    beta = state.effects[: wiring.size] / np.sqrt(state.tau)
    proposals = steps * rng.standard_normal(len(steps)), -rng.exponential(size=len(steps))
    return _metropolis(*graph, beta, float(wiring.rho), state.factors, *proposals)


@kernel
def _metropolis(
    ends: Index,
    component: Index,
    weights: Array,
    degrees: Array,
    inverse: Array,
    beta: Array,
    rho: float,
    factors: Array,
    log_ratios: Array,
    thresholds: Array,
) -> Array:
    """Propose each edge's factor in turn, with ``beta`` in units of √τ.

    |Q| = |D − ρS| / Πd, and one edge changes D − ρS by rank two, so ``inverse`` gives the ratio
    of determinants at once. At ρ = 1 one gene of each balanced component is grounded, and the
    pseudo-determinant has the component's total degree as a further factor (matrix-tree theorem).
    """
    p = len(beta)
    accepted = np.zeros(len(factors))
    x = beta / np.sqrt(degrees)
    for edge in range(len(factors)):
        i, j = ends[edge, 0], ends[edge, 1]
        ratio, weight = np.exp(log_ratios[edge]), weights[i, j]
        own, across = abs(weight) * (ratio - 1), -rho * weight * (ratio - 1)
        m00 = 1 + own * inverse[i, i] + across * inverse[i, j]
        m01 = own * inverse[i, j] + across * inverse[j, j]
        m10 = across * inverse[i, i] + own * inverse[i, j]
        m11 = 1 + across * inverse[i, j] + own * inverse[j, j]
        determinant = m00 * m11 - m01 * m10
        log_det = np.log(determinant / ((1 + own / degrees[i]) * (1 + own / degrees[j])))
        around_i, around_j, volume = -weight * x[j], -weight * x[i], 0.0
        for k in range(p):
            around_i += weights[i, k] * x[k]
            around_j += weights[j, k] * x[k]
            volume += degrees[k] * (component[k] == component[i])
        if component[i] >= 0:
            log_det += np.log1p(2 * own / volume)
        new_i, new_j = beta[i] / np.sqrt(degrees[i] + own), beta[j] / np.sqrt(degrees[j] + own)
        agreement = (new_i - x[i]) * around_i + (new_j - x[j]) * around_j
        agreement += weight * (ratio * new_i * new_j - x[i] * x[j])
        prior = SHAPE * (log_ratios[edge] - factors[edge] * (ratio - 1))
        if not log_det / 2 + rho * agreement + prior > thresholds[edge]:
            continue
        accepted[edge] = 1
        factors[edge] *= ratio
        weights[i, j] = weights[j, i] = weight * ratio
        degrees[i] += own
        degrees[j] += own
        x[i], x[j] = new_i, new_j
        c00, c01 = m11 * own - m01 * across, m11 * across - m01 * own
        c11 = m00 * own - m10 * across
        row_i, row_j = inverse[i].copy(), inverse[j].copy()
        for k in range(p):
            with_i = (c00 * row_i[k] + c01 * row_j[k]) / determinant
            with_j = (c01 * row_i[k] + c11 * row_j[k]) / determinant
            for other in range(p):
                inverse[k, other] -= with_i * row_i[other] + with_j * row_j[other]
    return accepted
