"""One chain: its graph, levels and programs, and the priors that it learns as it goes."""

from typing import Any

import numpy as np
from scipy import sparse, special

from knockgraph.structure.numerics import Floats, Indices, Records, Singles
from knockgraph.structure.screen.candidates import Fit, choose_candidates
from knockgraph.structure.screen.confounding import log_ratio_of_acting, unconfounded_share
from knockgraph.structure.screen.constants import (
    CANDIDATES,
    CLEAR,
    DEVIATION,
    MOST_TRIED_AS_HUBS,
    NEIGHBOUR_HIT,
    RESPONSE,
    WEIGHT_SIZES,
    WEIGHT_WIDTH,
)
from knockgraph.structure.screen.graphs import drawn_edges, entries
from knockgraph.structure.screen.hubs import find_hubs, without_hubs
from knockgraph.structure.screen.knowledge import Knowledge
from knockgraph.structure.screen.noise import condition_reliability, gene_reliability
from knockgraph.structure.screen.observed import Observed, blocks
from knockgraph.structure.screen.off_targets import learn_off_targets
from knockgraph.structure.screen.parents import MOMENTS, new_regression
from knockgraph.structure.screen.programs import Programs, draw_programs, first_programs
from knockgraph.structure.screen.state import (
    ABSENT,
    LEVEL,
    LOG_SHARE,
    OWN,
    Levels,
    Likelihood,
    Settings,
    Wiring,
)
from knockgraph.structure.screen.sweep import sweep
from knockgraph.structure.screen.unmeasured import own_responses, read_unmeasured

WEIGHTS = np.concatenate([WEIGHT_SIZES, -WEIGHT_SIZES])

_SHAPES = 2.0 ** np.arange(-3, 5)[:, None]
"""Of the gamma distribution of the sources' numbers of children: from a few hubs to none."""

_PRIOR_SOURCES = 0.5
"""The expectation of one child per source has the weight of so many sources, as in Jeffreys's."""

_VISITS = 64
"""A step redraws at least so many genes, to outweigh the Python between steps."""


class Chain:
    """It starts from hubs and programs of its own: with ``hubs_first``, found in that order."""

    def __init__(
        self, observed: Observed, knowledge: Knowledge, hubs_first: bool, rng: np.random.Generator
    ) -> None:
        self.observed, self.knowledge, self.rng = observed, knowledge, rng
        size, conditions = observed.change.shape
        self.is_source = knowledge.sources(observed)
        self.sweeps_per_step = -(-_VISITS // size)
        self.slab = np.array(
            [np.full(len(WEIGHTS), -np.log(len(WEIGHTS))), WEIGHTS, (WEIGHT_WIDTH * WEIGHTS) ** 2]
        )
        self._shape, self._mean_degree, self._steps = 1.0, 1.0, 0
        with_hubs = observed.tested.sum() <= MOST_TRIED_AS_HUBS
        self._hubs_last = with_hubs and not hubs_first
        # A large table leaves out slight descendants, and a small one next to none.
        self._smallest = float(np.interp(observed.magnitude, [5, 7], [0.01, 0.1]))

        widened = condition_reliability(observed.change, observed.precision)
        precision = observed.precision * widened
        # A target's own change says nothing of what was passed on to it.
        precision[observed.hits] = 0
        hubs = nothing = sparse.csr_array((size, size), dtype=np.float32)
        rest = observed.change
        if with_hubs and hubs_first:
            hubs, rest = find_hubs(observed, precision, rng)
        loading, activity = self._apart_from_hubs(first_programs(observed, rest, precision, rng))

        level = np.zeros((size + 2 * (CANDIDATES + knowledge.most_named), conditions), np.float32)
        residual = loading @ activity
        for rows in blocks(residual):
            signal = observed.change[rows] - residual[rows]
            level[:size][rows] = signal * (signal**2 * observed.precision[rows] > RESPONSE**2)
        level[observed.hits] = observed.dose
        np.subtract(rest, residual, out=residual)
        precision /= widened
        self.by_condition = condition_reliability(residual, precision)
        self.by_gene = np.ones(size, np.float32)
        precision *= self.by_condition
        unmeasured = own_responses(observed, residual, precision)
        agreed = read_unmeasured(observed, unmeasured, residual, precision)
        level[agreed] = residual[agreed]
        self.levels = Levels(
            level, residual, activity, loading, np.ones(len(activity)), np.ones(size)
        )
        self._start, self._precision = (hubs + unmeasured, nothing), precision

    def _apart_from_hubs(self, programs: Programs) -> Programs:
        return without_hubs(self.observed, programs) if self._hubs_last else programs

    def refit(self, deviation: float, looseness: float) -> None:
        """From the graph so far, estimate the noise and choose the candidates. It comes first.

        Where a source seems to respond, its level may stray by ``looseness`` error variances.
        """
        observed, size, first = self.observed, len(self.observed.nodes), self._steps == 0
        graphs = self._start if first else (self.graph(LEVEL), self.graph(OWN))
        loading, activity = self._apart_from_hubs(self.programs())
        spread = (loading[observed.measured] ** 2).mean(axis=0, dtype=float) + 1e-9
        self.levels = self.levels._replace(
            activity=activity, loading=loading, loading_precision=1 / spread
        )
        # The large arrays are reused, as a genome-wide screen has no room for more.
        vars(self).pop("likelihood", None)
        level, signal, precision = self.levels.level[:size], self.levels.residual, self._precision
        np.multiply(observed.precision, self.by_condition, out=precision)
        if not first:
            self.by_gene = gene_reliability(self.levels.residual, precision)
            precision *= self.by_gene[:, None]
        precision[observed.hits] = observed.precision[observed.hits]
        np.subtract(observed.change, np.matmul(loading, activity, out=signal), out=signal)
        agreed = read_unmeasured(observed, graphs[LEVEL], signal, precision)
        if not first:
            level[agreed] = signal[agreed]

        children = sum(np.bincount(graph.indices, minlength=size) for graph in graphs)
        log_odds = np.log((self._shape + children) * self._rate())
        typical = np.exp(np.exp(self.slab[LOG_SHARE]) @ np.log(WEIGHTS**2))
        fit = Fit(signal, precision, level, *graphs, log_odds, float(typical))
        node, condition, size_squared = _responses(observed, fit)
        exact = precision[node, condition]
        variance = np.float32(deviation**2) * (size_squared - np.float32(CLEAR**2) / exact).clip(0)
        precision[node, condition] /= 1 + exact * variance
        if first:
            self.off_targets = learn_off_targets(observed, signal, precision, self.rng)
        self._wire(choose_candidates(observed, self.knowledge, fit, first, self.rng), graphs)

        # A leaf's deviation stays in its precision, and a source's is passed on.
        variance += np.float32(looseness) / exact
        passed = self.is_source[node] & (variance > 0)
        node, condition = node[passed], condition[passed]
        precision[node, condition] = exact[passed]
        precision[~observed.measured] = 0
        signal -= level
        self.likelihood = Likelihood(
            precision=precision,
            deviation_start=np.searchsorted(node, np.arange(size + 1, dtype=np.int32)),
            deviation_condition=condition,
            deviation_variance=variance[passed],
            hit_start=np.searchsorted(observed.hit_node, np.arange(size + 1)),
            hit_condition=observed.hit_condition,
            hit_shift=observed.hit_shift,
            hit_dose=observed.dose * observed.worked,
        )

    def _wire(self, candidates: Indices, graphs: tuple[sparse.csr_array, ...]) -> None:
        size = len(candidates)
        child, place = np.nonzero(candidates != ABSENT)
        source, weight = candidates[child, place], np.zeros((*candidates.shape, 2))
        for kind, graph in enumerate(graphs if len(child) else ()):
            weight[child, place, kind] = graph[child, source]
        weight[weight.any(axis=2).cumsum(axis=1) > self.knowledge.most_parents] = 0
        part = np.full(weight.shape, ABSENT, np.int8)
        present = weight.nonzero()
        part[present] = np.abs(weight[present][:, None] - WEIGHTS).argmin(axis=1)
        out_degree = np.zeros((size, 2), np.int64)
        np.add.at(out_degree, (candidates[present[:2]], present[2]), 1)
        group = 2 * source + ~self.is_source[child]
        order = np.argsort(group, kind="stable")
        self.wiring = Wiring(
            candidates=candidates,
            log_odds=self.knowledge.of(candidates),
            part=part,
            weight=weight,
            out_degree=out_degree,
            first_child=np.searchsorted(group[order], np.arange(2 * size + 1)),
            children=np.column_stack([child, place]).astype(np.int32)[order],
        )
        self.sums = np.zeros((*candidates.shape, MOMENTS))
        # A leaf that nothing moves needs no visit. Unmeasured genes come after their children.
        visited = self.is_source | (candidates[:, 0] != ABSENT)
        self._turns = [np.flatnonzero(visited & (self.observed.measured == k)) for k in (1, 0)]
        self.levels.level[size:] = 0
        self._regression = new_regression(
            self.levels.level, self.observed.hit_condition, candidates.shape[1]
        )

    def step(self, adaptation: float = 1.0) -> None:
        """Redraw every gene, and then the priors."""
        settings = Settings(
            shape=self._shape,
            rate=float(self._rate()),
            own_share=self.off_targets.own_share,
            slab=self.slab,
            most_parents=self.knowledge.most_parents,
            adaptation=adaptation,
            smallest=self._smallest,
        )
        order = np.concatenate(list(map(self.rng.permutation, self._turns * self.sweeps_per_step)))
        state = self.wiring, self.levels, self._regression, self.sums
        sweep(self.likelihood, settings, *state, order, self.rng)
        self._draw_priors()
        self._steps += 1
        if len(self.levels.activity) and self._steps % 2 == 1 and self._steps > 1:
            draw_programs(self.levels, self.likelihood.precision, self.observed.measured, self.rng)

    def _draw_priors(self) -> None:
        """How large weights are, how many children a source has, and how unequal sources are."""
        parts = self.wiring.part[self.wiring.part != ABSENT]
        counts = np.bincount(parts, minlength=len(WEIGHTS))
        self.slab[LOG_SHARE] = np.log(self.rng.dirichlet(counts + 0.5) + 1e-9)
        degrees = self.wiring.out_degree[self.observed.tested].sum(axis=1)
        mean = (degrees.sum() + _PRIOR_SOURCES) / (len(degrees) + _PRIOR_SOURCES)
        degree, sources = np.unique(degrees, return_counts=True)
        log_chance = special.gammaln(_SHAPES + degree) - special.gammaln(_SHAPES)
        log_chance += _SHAPES * np.log(_SHAPES) - (_SHAPES + degree) * np.log(_SHAPES + mean)
        chosen = np.argmax(log_chance @ sources + self.rng.gumbel(size=len(_SHAPES)))
        self._shape, self._mean_degree = float(_SHAPES[chosen, 0]), float(mean)

    def graph(self, kind: int) -> sparse.csr_array:
        """[child, source]."""
        weight, size = self.wiring.weight[:, :, kind], len(self.observed.nodes)
        child, place = weight.nonzero()
        ends = child, self.wiring.candidates[child, place]
        return sparse.csr_array((weight[child, place], ends), (size, size), np.float32)

    def off_target_chance(self, child: Any, place: Any) -> Floats:
        """[edge, kind, whether its weight is positive]: that it is the reagent's doing."""
        source = self.wiring.candidates[child, place]
        odds = (self._shape + self.wiring.out_degree[source].sum(axis=1)) * self._rate()
        beside = entries(self.observed.neighbours, source, child) * NEIGHBOUR_HIT
        real = 1 - self.off_targets.chance[source]
        real[:, :, 1] *= (odds / (odds + beside))[:, None]
        return (1 - real) * np.isnan(self.wiring.log_odds[child, place, None, None])

    def unconfounded(self, child: Any, place: Any, probability: Floats) -> Floats:
        """For each link, the chance that no hidden regulator makes it.

        This comes last, because it overwrites the residuals and their precision.
        """
        observed, size = self.observed, len(self.observed.nodes)
        left, precision, level = self.levels.residual, self._precision, self.levels.level[:size]
        fit = Fit(left, precision, level, self.graph(LEVEL), self.graph(OWN), np.empty(0), 0)
        for rows in blocks(left):
            left[rows] += level[rows]
            precision[rows] /= 1 + precision[rows] * (np.float32(DEVIATION) * left[rows]) ** 2
            left[rows] -= fit.inputs(observed, rows)
        source = self.wiring.candidates[child, place]
        pull, information = observed.regress(left, precision, observed.doses, source, child)
        weight = self.wiring.weight[child, place].sum(axis=1)
        # An unmeasured gene is seen only through its children, and knowledge needs no test.
        tried = (information > 0) & observed.measured[source]
        tried &= np.isnan(self.wiring.log_odds[child, place])
        weight, noise, share = weight[tried], 1 / information[tried], np.ones(len(source))
        log_ratio = log_ratio_of_acting(weight + pull[tried] * noise, noise, weight)
        # An absent link's place may be taken by a rival, so it goes by its source's other links.
        present = probability[tried] * (weight != 0)
        share[tried] = unconfounded_share(source[tried], present, log_ratio)
        return share

    def _rate(self) -> float:
        return 1 / (self._shape / self._mean_degree + 1) / max(self.observed.regulated.sum(), 2)

    def edges(self, draw: int) -> Records:
        """The present graph, with each response drawn to be an edge or an off-target effect."""
        child, place, kind = present = self.wiring.weight.nonzero()
        weight, source = self.wiring.weight[present], self.wiring.candidates[child, place]
        chance = self.off_target_chance(child, place)[np.arange(len(kind)), kind, 1 * (weight > 0)]
        real = self.rng.random(len(kind)) >= chance
        return drawn_edges(draw, source, child, weight, kind == OWN)[real]

    def programs(self) -> Programs:
        return Programs(self.levels.loading, self.levels.activity)


def _responses(observed: Observed, fit: Fit) -> tuple[Indices, Indices, Singles]:
    """The nodes and conditions of those that are seen or predicted, and their squared sizes."""
    found = []
    for rows in blocks(fit.signal):
        size = np.maximum(observed.change[rows] ** 2, fit.signal[rows] ** 2)
        np.maximum(size, fit.inputs(observed, rows) ** 2, out=size)
        size[observed.aimed[rows].nonzero()] = 0
        entries = np.flatnonzero(size * fit.weight[rows] > RESPONSE**2)
        node, condition = np.divmod(entries.astype(np.int32), size.shape[1])
        found.append((node + rows.start, condition, size.ravel()[entries]))
    nodes, conditions, sizes = map(np.concatenate, zip(*found, strict=True))
    return nodes, conditions, sizes
