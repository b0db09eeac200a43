"""One chain: its graph and levels, and the priors that it learns as it goes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from knockgraph.structure.numerics import Floats, Indices, Integers, Records, Singles
from knockgraph.structure.screen.graphs import drawn_edges
from knockgraph.structure.screen.means.hubs import Outline
from knockgraph.structure.screen.means.parents import ABSENT, REQUIRED
from knockgraph.structure.screen.means.programs import draw_programs
from knockgraph.structure.screen.means.shortlist import DEVIATION, Estimate, Shortlist
from knockgraph.structure.screen.means.state import Levels, Settings
from knockgraph.structure.screen.means.sweep import Sweeper
from knockgraph.structure.screen.means.wiring import make_wiring
from knockgraph.structure.screen.observed import RESPONSE, Observed, least_noise

_SIZES = 2.0 ** np.arange(-3, 3)
WEIGHTS = np.concatenate([_SIZES, -_SIZES])
"""The centres of the slab. None is near zero, so a negligible effect is not an edge."""

_WIDTH = 0.3
"""The SD of each part of the slab, as a share of its centre: about half the step to the next."""

_SHAPES = 2.0 ** np.arange(-3, 5)[:, None]
"""Of the gamma distribution of the sources' propensities: from a few hubs to none."""

_PERTURBED, _UNPERTURBED, _DOSE = range(3)
"""The kinds of source, each with its own distribution of out-degrees."""

_CANCELLED, _MANY_RESPONSES = 0.5, 50
_HUB_DEGREE = 10
_PRIOR_DEGREE, _PRIOR_SOURCES = np.array([1.0, 0.5, 0.1]), 8
"""The children expected of each kind of source, with the weight of so many sources."""

_PRIOR_CONDITIONS = 20
"""A gene's noise is pulled to the typical gene's with the weight of so many conditions."""

_CLIPPED_MEAN = 0.516
"""The mean of min(z², 1) for a standard normal z."""

_ENOUGH_FOR_NOISE = 100
"""Among fewer changes, all may be responses."""

_VISITS = 64
"""A step redraws at least so many genes, to outweigh the Python between steps."""


@dataclass(frozen=True)
class Effort:
    """How closely a step looks. No choice changes the posterior of a small network.

    ``considered`` candidates are open to change at every visit, and the k-th beyond them with
    the chance considered / k. Descendants that move by less than ``smallest`` are not followed.
    The programs and the noise are redrawn at every ``stride``-th step.
    """

    slots: int
    considered: float = 8.0
    smallest: float = 0.01
    stride: int = 1


class Chain:
    """It starts from an estimate's graph, levels and programs."""

    def __init__(
        self,
        observed: Observed,
        shortlist: Shortlist,
        estimate: Estimate,
        effort: Effort,
        rng: np.random.Generator,
    ) -> None:
        self.observed, self.evidence = observed, shortlist.evidence
        self.effort, self.rng = effort, rng
        candidates = shortlist.candidates
        weight = np.zeros(candidates.shape)
        child, place = np.nonzero(candidates != ABSENT)
        if len(child):
            weight[child, place] = estimate.graph[candidates[child, place], child]
        weight[np.cumsum(weight != 0, axis=1) > effort.slots] = 0
        nearest = np.abs(weight[:, :, None] - WEIGHTS).argmin(axis=2)
        self.wiring = make_wiring(
            candidates, np.where(weight != 0, nearest, ABSENT).astype(np.int8), weight
        )
        self.levels = _first_levels(observed, estimate)
        self._sweep = Sweeper(self.wiring, self.levels, len(WEIGHTS), effort.slots)
        self.expected = self._sweep.expected
        self.slab = np.column_stack(
            [np.full(len(WEIGHTS), -np.log(len(WEIGHTS))), WEIGHTS, (_WIDTH * WEIGHTS) ** 2]
        )
        self.sweeps_per_step = -(-_VISITS // len(candidates))
        self._seen = np.count_nonzero(observed.precision, axis=1)
        # Deviations repeat from one condition to the next, so many responses can be fitted to them.
        responses = np.count_nonzero(self.evidence.slack, axis=1)[:, None]
        self._negligible = 2 * DEVIATION * responses / (responses + _MANY_RESPONSES)
        self._steps, self._twins = 0, _twins(candidates)
        by_level = np.where(observed.tested & ~observed.silent, _PERTURBED, _UNPERTURBED)
        self._kind = np.append(by_level, np.full(len(candidates), _DOSE))
        sources = np.unique(candidates[(candidates != ABSENT) & np.isnan(self.evidence.log_odds)])
        self._sources = [sources[self._kind[sources] == kind] for kind in range(3)]
        # While hot, only perturbed genes may feed a hub: any of its children could pass for that.
        hubs = self.wiring.out_degree[: len(candidates), None] >= _HUB_DEGREE
        barred = hubs & (self._kind[candidates] == _UNPERTURBED) & np.isnan(self.evidence.log_odds)
        self._hot = self.evidence._replace(
            log_odds=np.where(barred, -REQUIRED, self.evidence.log_odds)
        )
        self._shape, self._mean_degree = np.ones((3, 1)), _PRIOR_DEGREE[:, None].copy()

    def step(self, *, heat: float = 0.0, adaptation: float = 1.0, learn: bool = True) -> None:
        """Redraw every gene, and then the programs and the priors.

        Hot levels are free to follow the data, whatever the graph says, and deviations are small.
        So a parent can be changed before its descendants have been fitted to a wrong one.
        """
        size = len(self.observed.nodes)
        children = max(int(self.observed.regulated.sum()), 2)
        degree = np.arange(size + 1)
        share = (self._shape + degree) / (self._shape / self._mean_degree + 1)
        odds = np.log(share / children)
        settings = Settings(
            odds_by_degree=odds,
            kind=self._kind,
            slab=self.slab,
            deviation=DEVIATION / 3**heat,
            looseness=2 * 70.0 ** (heat - 1) if heat else 0.0,
            adaptation=adaptation,
            considered=self.effort.considered,
            smallest=self.effort.smallest,
        )
        order = np.concatenate([self.rng.permutation(size) for _ in range(self.sweeps_per_step)])
        self._sweep(self._hot if heat else self.evidence, settings, order, self.rng)
        if learn:
            self._draw_priors()
            if self._steps % self.effort.stride == 0:
                draw_programs(self.observed, self.levels, self.rng)
                self._estimate_reliability()
            self._steps += 1

    def _draw_priors(self) -> None:
        """How large weights are, how many children a source has, and how unequal sources are."""
        present = self.wiring.component[self.wiring.component != ABSENT]
        counts = np.bincount(present, minlength=len(WEIGHTS))
        self.slab[:, 0] = np.log(self.rng.dirichlet(counts + 0.5) + 1e-9)
        for kind, sources in enumerate(self._sources):
            degrees = self.wiring.out_degree[sources]
            mean = (degrees.sum() + _PRIOR_SOURCES * _PRIOR_DEGREE[kind]) / (
                len(degrees) + _PRIOR_SOURCES
            )
            counts = np.bincount(degrees)
            degree = np.flatnonzero(counts)
            log_chance = special.gammaln(_SHAPES + degree) - special.gammaln(_SHAPES)
            log_chance += _SHAPES * np.log(_SHAPES) - (_SHAPES + degree) * np.log(_SHAPES + mean)
            chosen = np.argmax(log_chance @ counts[degree] + self.rng.gumbel(size=len(_SHAPES)))
            self._shape[kind], self._mean_degree[kind] = _SHAPES[chosen], mean

    def _estimate_reliability(self) -> None:
        """Conditions can shift genes at random, beyond the stated errors. These never shrink."""
        residual, seen = self.levels.residual, self._seen
        # Clipped, so that responses which have no edge yet do not pass for noise.
        limit = (1 / self.levels.reliability[:, None]).astype(np.float32)
        squares = residual * residual
        squares *= self.observed.precision
        squares = np.minimum(squares, limit, out=squares).sum(axis=1) / _CLIPPED_MEAN
        typical = np.median(squares[seen > 0] / seen[seen > 0]) if seen.any() else 1
        typical = max(typical - 2 / np.sqrt(max(seen.sum(), 1)), 1)
        reliability = (seen + _PRIOR_CONDITIONS) / (squares + _PRIOR_CONDITIONS * typical)
        self.levels.reliability[:] = np.minimum(reliability, 1)

    def graph(self) -> sparse.csr_array:
        """[source, child]."""
        child, place = np.nonzero(self.wiring.component != ABSENT)
        ends, size = (self.wiring.candidates[child, place], child), len(self.expected)
        return sparse.csr_array((self.wiring.weight[child, place], ends), shape=(2 * size, size))

    def weights(self) -> Floats:
        """[child, candidate]: with a node's edges by level and by dose as one, in one place.

        Where the two cancel, the node follows the child's regulator without being one. A
        weight within the deviation of the child's other parents only mends their straight line.
        """
        weight = self.wiring.weight.copy()
        level, dose = (weight.flat[places] for places in self._twins)
        cancel = np.abs(level + dose) < _CANCELLED * np.abs(level)
        weight.flat[self._twins[0]] = np.where(cancel, 0, level + dose)
        weight.flat[self._twins[1]] = 0
        others = np.sqrt(np.maximum((weight**2).sum(axis=1, keepdims=True) - weight**2, 0))
        return np.where(np.abs(weight) > self._negligible * others, weight, 0)

    def edges(self, draw: int) -> Records:
        weight = self.weights()
        child, place = np.nonzero(weight)
        sources = self.wiring.candidates[child, place] % len(weight)
        return drawn_edges(draw, sources, child, weight[child, place])

    def average(self, steps: int) -> Estimate:
        """Take so many steps, and give their mean levels and the last graph and programs."""
        level = np.zeros_like(self.levels.level)
        for _ in range(steps):
            self.step()
            level += self.levels.level
        level /= steps
        levels = self.levels
        loading = levels.loading[:, 1:].astype(np.float32)
        return Estimate(level, levels.activity[1:], loading, levels.reliability, self.graph())


def _twins(candidates: Indices) -> tuple[Integers, Integers]:
    """The flat places of a node's level and of its dose, where a child has both as candidates."""
    size = len(candidates)
    pairs = candidates % size + np.arange(size)[:, None] * size
    places = [np.flatnonzero(candidates // size == by_dose) for by_dose in (0, 1)]
    _, level, dose = np.intersect1d(pairs.flat[places[0]], pairs.flat[places[1]], True, True)
    return places[0][level], places[1][dose]


def first_reliability(observed: Observed) -> float:
    """From the smallest changes, as edges could explain any noise once they had formed."""
    rows = slice(None, None, -(-observed.change.size // 1_000_000))
    precision = observed.precision[rows]
    scores = np.abs(observed.change[rows])[precision > 0] * np.sqrt(precision[precision > 0])
    if len(scores) < _ENOUGH_FOR_NOISE:
        return 1.0
    return 1 / max(float(least_noise(np.quantile(scores, 0.25), len(scores))), 1) ** 2


def fresh_start(
    observed: Observed,
    programs: tuple[Singles, Singles],
    reliability: Floats,
    outline: Outline,
) -> Estimate:
    """An estimate whose levels are the targets' doses and the clear responses."""
    activity, loading = programs
    level = observed.change - loading @ activity
    level *= level**2 * observed.precision > (RESPONSE**2 / reliability[:, None]).astype(np.float32)
    level[outline.latent.coords] = outline.latent.data
    level[observed.hits] = outline.dose
    return Estimate(level, activity, loading, reliability, outline.graph)


def _first_levels(observed: Observed, estimate: Estimate) -> Levels:
    signal = estimate.signal(observed)
    level = estimate.level.copy()
    size, conditions = level.shape
    spread = (estimate.loading**2).mean(axis=0) + 1e-6
    signal -= level
    return Levels(
        level=level,
        residual=signal,
        activity=np.vstack([np.ones((1, conditions), np.float32), estimate.activity]),
        loading=np.ascontiguousarray(np.column_stack([np.zeros(size), estimate.loading])),
        loading_variance=np.column_stack(
            [observed.control_variance + 1e-10, np.tile(spread, (size, 1))]
        ),
        reliability=estimate.reliability.copy(),
        usual_gain=np.ones(size),
    )
