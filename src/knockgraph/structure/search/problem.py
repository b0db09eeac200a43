"""What every search offers, and the problem that it starts from."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import kernel, lean_kernel
from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.running import Run
from knockgraph.graph.dag import Matrix, edge_pairs, topological_order
from knockgraph.structure.numerics import Floats, Indices, Integers, Singles
from knockgraph.structure.scores.priors import Prior
from knockgraph.structure.scores.score import Score
from knockgraph.structure.search.edits import Dag, gains_of_flips, new_dag
from knockgraph.structure.search.objective import Objective, Weights
from knockgraph.structure.search.result import Edges

FAMILIES_PER_STEP = 1 << 15
"""About how many of the usual cost are scored between looks at the clock."""


@dataclass(frozen=True, eq=False)
class Problem(Objective):
    """An objective whose nodes are numbered in an order that follows from the data alone.

    Searches visit nodes, spend random numbers and break ties in this order, so neither the columns'
    order nor their names can matter.

    Attributes
    ----------
    gains
        ``gains[child, parent]``: what that edge adds to the graph of the ``required`` edges.
    tolerance
        Smaller differences of score are rounding error, and count as ties.
    """

    required: Edges
    gains: Singles
    tolerance: float
    seed: int

    def random(self, *purpose: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that no generator need be saved."""
        return np.random.default_rng([self.seed, *map(int, purpose)])

    def as_matrix(self, edges: Edges) -> Matrix:
        """``has_edge[parent, child]``, with the nodes as the score numbers them."""
        has_edge = np.zeros(self.gains.shape, dtype=bool)
        has_edge[tuple(self.labels[edges].T)] = True
        return has_edge


class Method(ABC):
    """A search with its options, which are the fields of a keyword-only dataclass."""

    name: ClassVar[str]
    is_exact: ClassVar[bool] = False

    def for_size(self, nodes: int) -> "Method":
        """The search to run on so many nodes. Raises if they are too many for it."""
        return self

    @abstractmethod
    def find(self, problem: Problem, run: Run) -> tuple[Edges, bool]:
        """The best DAG that it can find, and whether it finished within the time limit."""


class Deadline:
    """A run's time limit for its tasks: by the wall clock, which a cluster's machines share."""

    def __init__(self, run: Run) -> None:
        self._time = time.time() + run.deadline - time.monotonic()

    def run(self, seed: int = 0) -> Run:
        """A run on this thread that ends at the time limit."""
        return Run(seed, deadline=time.monotonic() + self._time - time.time())


def edges_among(has_edge: Matrix, labels: Indices) -> Edges:
    """The edges of a matrix, renumbered so that ``labels[k]`` becomes k."""
    pairs = np.argsort(labels)[np.array(edge_pairs(has_edge), np.intp).reshape(-1, 2)]
    return pairs[np.lexsort(pairs.T)].astype(np.int32)


def edges_of_masks(parents: Sequence[int]) -> Edges:
    """The graph in which each node's parents are the set bits of its entry."""
    return np.argwhere(np.array(parents) >> np.arange(len(parents))[:, None] & 1).astype(np.int32)


def allowed_order(problem: Problem, order: NDArray[np.integer]) -> Indices:
    """An order of the nodes, changed as little as the required edges ask."""
    if len(problem.required):
        labels = problem.labels[order]
        order = order[topological_order(problem.prior.required[np.ix_(labels, labels)])]
    return order.astype(np.int32)


def batches(score: Score) -> list[range]:
    """The children, split into tasks that each try every parent for theirs."""
    size = len(score.nodes)
    step = max(FAMILIES_PER_STEP // (size * score.cost), 1)
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


@kernel
def strongest(values: Singles, count: int) -> tuple[Integers, Singles]:
    """The columns of each row's greatest values, and those values, as ``[place, row]``."""
    columns = np.zeros((count, len(values)), np.int64)
    found = np.full((count, len(values)), -np.inf, np.float32)
    for row in range(len(values)):
        for column in range(len(values)):
            place, value = count, values[row, column]
            while place and value > found[place - 1, row]:
                place -= 1
            for later in range(count - 1, place, -1):
                columns[later, row], found[later, row] = (
                    columns[later - 1, row],
                    found[later - 1, row],
                )
            if place < count:
                columns[place, row], found[place, row] = column, value
    return columns, found


def pose(score: Score, prior: Prior, run: Run) -> Problem:
    """Try every single edge, and number the nodes by the result."""
    size = len(score.nodes)
    plain = Objective(score, prior, np.arange(size, dtype=np.int32))
    gains = np.full((size, size), -np.inf, dtype=np.float32)
    alone, strength = np.zeros((2, size))
    task = partial(_single_edges, plain, edges_among(prior.required, plain.labels))
    for batch, (weights, part) in zip(batches(score), run.map(task, batches(score)), strict=True):
        own = slice(batch.start, batch.stop)
        alone[own], gains[own] = weights, part
        part[~np.isfinite(part)] = 0
        # Outgoing edges count twice, or the two ends of a lone edge would tie in the ranking.
        strength[own] += part.sum(axis=1)
        strength += 2 * part.sum(axis=0)
        run.report("Comparing pairs", batch.stop, size)
        if run.out_of_time():
            break
    if not np.isfinite(alone).all():
        named = listing(score.nodes[k] for k in np.flatnonzero(~np.isfinite(alone)))
        raise InputError(
            f"The score {score.name} cannot fit {named} with the parents that are required: "
            "there are too few rows for so many parameters. Require fewer edges."
        )
    keys = np.array(score.nodes), _rounded(alone), _rounded(strength)
    labels = np.lexsort(keys).astype(np.int32)
    required, tolerance = edges_among(prior.required, labels), 1e-6 + 1e-11 * np.abs(alone).max()
    gains = gains[np.ix_(labels, labels)]
    return Problem(score, prior, labels, required, gains, float(tolerance), run.seed)


def _rounded(values: Floats) -> Floats:
    """To nine digits: the last few depend on the order in which sums were taken."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa, 9), exponent)


def _single_edges(objective: Objective, edges: Edges, children: range) -> tuple[Floats, Floats]:
    """For these children in a DAG, each one's weight, and what flipping each edge into it gains."""
    alone, gains = np.empty(len(children)), np.empty((len(children), objective.size))
    _flip_all(objective.weights, new_dag(objective.size, edges), children.start, alone, gains)
    return alone, gains


@lean_kernel
def _flip_all(weights: Weights, dag: Dag, first: int, alone: Floats, gains: Floats) -> None:
    for k in range(len(gains)):
        alone[k] = gains_of_flips(weights, dag, first + k, gains[k])
