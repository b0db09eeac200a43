"""One chain's share of a round, and the tally from which probabilities are estimated.

Let q be an edge's probability given the rest of the DAG. Where q is at least ``FAINT`` the
edge is counted when present, after every sweep. Where it is less, counting would give mostly
zeros, so q itself is averaged (Rao-Blackwellisation). That takes a score for every possible
parent of a child, which is called a *survey* of that child. It varies so little that surveying a
few children per sweep is enough. The two parts add up to the edge's probability, without bias.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import kernel
from knockgraph.structure.numerics import Floats, Indices, Integers, wide
from knockgraph.structure.posterior.mcmc.moves import (
    Block,
    change_parent,
    new_block,
    redraw_block,
    reverse_edge,
)
from knockgraph.structure.posterior.mcmc.proposals import Proposals
from knockgraph.structure.search.edits import (
    NOBODY,
    Dag,
    edges_of,
    gain_of_edit,
    gains_of_flips,
    new_dag,
    sources_above,
    trace_from,
)
from knockgraph.structure.search.objective import Weights
from knockgraph.structure.search.problem import Deadline, Problem
from knockgraph.structure.search.result import Edges

SURVEYS_PER_SWEEP = 4

FAINT = 0.05
_BLOCKS_PER_NODE = 0.25
_CHANGES_PER_NODE = 3
_VISITS_PER_STEP = 5000


class Segment(NamedTuple):
    """A stretch of one chain: sweeps that are not tallied, at these powers, then ones that are."""

    edges: Edges
    seed: np.random.SeedSequence
    warm_up: Floats
    sweeps: int
    samples: int
    first_surveyed: int


class SegmentResult(NamedTuple):
    """The parts of a `Tally` that a segment adds to. Its last sample is where the chain stands."""

    samples: list[Edges]
    positions: NDArray[np.intp]
    counts: Indices
    surveyed: NDArray[np.intp]
    surveys: NDArray[np.intp]
    sums: Floats


def run_segment(
    problem: Problem, proposals: Proposals, deadline: Deadline, segment: Segment
) -> SegmentResult | None:
    """None if time runs out."""
    size, dag, samples = problem.size, new_dag(problem.size, segment.edges), []
    counts, sums = np.zeros((size, size), np.int32), np.zeros((size, 2, size))
    chain = problem.weights, dag, proposals, new_block(), np.random.default_rng(segment.seed)
    children = (segment.first_surveyed + np.arange(segment.sweeps * SURVEYS_PER_SWEEP)) % size
    schedule = children.reshape(segment.sweeps, SURVEYS_PER_SWEEP)
    parts = [(np.ones(len(part)), part) for part in np.array_split(schedule, segment.samples)]
    step = max(_VISITS_PER_STEP // (size * problem.score.cost), 1)
    for powers, part in [(segment.warm_up, schedule[:0]), *parts]:
        for k in range(0, len(powers), step):
            if deadline.run().out_of_time():
                return None
            _sweep(*chain, powers[k : k + step], part[k : k + step], counts, sums)
        samples.append(edges_of(dag.parents, dag.degree))
    positions, (surveyed, surveys) = np.flatnonzero(counts), np.unique_counts(children)
    return SegmentResult(
        samples[1:], positions, counts.flat[positions], surveyed, surveys, sums[surveyed]
    )


def survey_dag(problem: Problem, edges: Edges, children: range) -> Floats:
    """For these children, each edge's probability given the rest of one DAG."""
    dag, sums = new_dag(problem.size, edges), np.zeros((len(children), 2, problem.size))
    for child, own in zip(children, sums, strict=True):
        _survey(problem.weights, dag, child, own)
    return sums.sum(axis=1)


@kernel
def _sweep(
    weights: Weights,
    dag: Dag,
    proposals: Proposals,
    block: Block,
    rng: np.random.Generator,
    powers: Floats,
    schedule: Integers,
    counts: Indices,
    sums: Floats,
) -> None:
    """Visit every node once per power, which below 1 flattens the block moves to scatter the chain.

    Sweeps with a row in ``schedule`` are tallied, and survey that row.
    """
    for sweep, power in enumerate(powers):
        for child in range(len(counts)):
            for _ in range(_CHANGES_PER_NODE):
                change_parent(weights, dag, child, proposals.births[child], rng)
            reverse_edge(weights, dag, rng)
            if rng.random() < _BLOCKS_PER_NODE:
                redraw_block(weights, dag, proposals, block, power, rng)
        if sweep < len(schedule):
            for child in range(len(counts)):
                for k in range(dag.degree[child]):
                    parent = wide(dag.parents[child, k])
                    gain = gain_of_edit(weights, dag, child, parent, NOBODY)
                    counts[child, parent] += 1.0 / (1.0 + math.exp(gain)) >= FAINT
            for child in schedule[sweep]:
                _survey(weights, dag, child, sums[child])


@kernel
def _survey(weights: Weights, dag: Dag, child: int, sums: Floats) -> None:
    """Add the q of each possible parent to the row of ``sums`` for its kind."""
    log_odds = np.empty(len(dag.degree))
    gains_of_flips(weights, dag, child, log_odds)
    for k in range(dag.degree[child]):
        log_odds[dag.parents[child, k]] *= -1
    trace_from(dag, child)
    for parent in range(len(log_odds)):
        if not sources_above(dag, parent):
            chance = 1.0 / (1.0 + math.exp(-log_odds[parent]))
            sums[int(chance >= FAINT), parent] += chance


class Tally(NamedTuple):
    """``counts[chain, child, parent]`` out of so many ``sweeps`` of each chain.

    Their surveys are pooled: a child had so many, whose q add up to ``sums[child, 0, parent]``
    where faint, and otherwise to ``sums[child, 1, parent]``.
    """

    sweeps: Integers
    counts: Indices
    surveys: Integers
    sums: Floats

    @classmethod
    def empty(cls, chains: int, size: int) -> "Tally":
        counts, sums = np.zeros((chains, size, size), np.int32), np.zeros((size, 2, size))
        return cls(np.zeros((), np.int64), counts, np.zeros(size, np.int64), sums)

    def plus(self, other: "Tally") -> "Tally":
        return Tally._make(getattr(self, name) + getattr(other, name) for name in self._fields)

    def record(self, sweeps: int, segments: list[SegmentResult]) -> None:
        self.sweeps[...] += sweeps
        for counts, segment in zip(self.counts, segments, strict=True):
            counts.flat[segment.positions] += segment.counts
            self.surveys[segment.surveyed] += segment.surveys
            self.sums[segment.surveyed] += segment.sums

    def probabilities(self, at_start: Floats) -> Floats:
        """The estimate. What has not yet been seen is taken from a survey of the starting DAG."""
        chances = at_start
        if self.sweeps:
            faint = self.sums[:, 0] / np.maximum(self.surveys, 1)[:, None]
            faint += at_start * (at_start < FAINT) * (self.surveys == 0)[:, None]
            chances = self.counts.mean(axis=0) / self.sweeps + faint
        # The estimates of two opposite edges may add up to more than 1.
        return chances / np.maximum(chances + chances.T, 1.0)

    def prospects(self, at_start: Floats) -> Floats:
        """The estimate, raised where a survey has met a good edge that the chains have missed."""
        surveyed = self.sums.sum(axis=1) / np.maximum(self.surveys, 1)[:, None]
        return np.maximum(self.probabilities(at_start), 0.5 * np.maximum(surveyed, 0.5 * at_start))


def standard_errors(*tallies: Tally) -> Floats:
    """Of each edge's probability over these tallies, from its spread between chains."""
    counted = np.any([tally.counts.any(axis=0) for tally in tallies], axis=0)
    counts = np.sum([tally.counts[:, counted] for tally in tallies], axis=0)
    errors, sweeps = np.zeros(counted.shape), sum(int(tally.sweeps) for tally in tallies)
    errors[counted] = counts.std(axis=0, ddof=1) / max(sweeps, 1) / np.sqrt(len(counts))
    return errors
