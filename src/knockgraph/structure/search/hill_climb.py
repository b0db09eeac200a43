"""Hill climbing over single edges, with a tabu list and random restarts."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.compiled import lean_kernel
from knockgraph._runtime.options import whole
from knockgraph.structure.numerics import Floats, Integers, wide
from knockgraph.structure.search.edits import (
    NOBODY,
    Dag,
    edges_of,
    edit,
    gains_of_flips,
    has_parent,
    new_dag,
    sources_above,
    trace_from,
)
from knockgraph.structure.search.objective import weigh
from knockgraph.structure.search.problem import Problem, allowed_order
from knockgraph.structure.search.result import Edges
from knockgraph.structure.search.walks import Arrays, LocalSearch, Walk


class _Flips(NamedTuple):
    """What adding or dropping each edge ``[child, parent]`` gains, and each child's greatest."""

    gains: Floats
    greatest: Floats


@lean_kernel
def _best_move(
    dag: Dag, flips: _Flips, tabu: Integers, record: float, tolerance: float
) -> tuple[int, int, bool, float]:
    """(child, parent, whether to reverse, gain). A tabu pair needs a gain above ``record``."""
    best, size = (-1, -1, False, -math.inf), len(dag.degree)
    for child in range(size):
        trace_from(dag, child)
        n_flips = size if flips.greatest[child] > best[3] + tolerance else 0
        for k in range(n_flips + dag.degree[child]):
            reverse = k >= n_flips
            parent = wide(dag.parents[child, k - n_flips]) if reverse else k
            gain = flips.gains[child, parent] + (flips.gains[parent, child] if reverse else 0.0)
            if not gain > best[3] + tolerance:
                continue
            allowed = reverse or not sources_above(dag, parent)
            if reverse:
                trace_from(dag, parent)
                for other in dag.parents[child, : dag.degree[child]]:
                    allowed &= other == parent or not sources_above(dag, wide(other))
            if gain <= record + tolerance:
                for pair in tabu:
                    allowed &= pair != min(child, parent) * size + max(child, parent)
            if allowed:
                best = (child, parent, reverse, gain)
    return best


@dataclass(frozen=True, kw_only=True)
class HillClimbing(LocalSearch):
    """Takes the best addition, removal or reversal of an edge, even downhill.

    It ends when ``tabu`` moves in a row set no new record, and meanwhile leaves alone the pairs of
    nodes that its last so many moves changed. With 0 it stops at the first peak.
    """

    name = "hill-climb"
    fewest_restarts: int = field(default=10, kw_only=False)
    tabu: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("tabu", self.tabu)

    def begin(self, problem: Problem, walk: Walk) -> None:
        dag = new_dag(problem.size, problem.required)
        if walk.number:
            _add_random_edges(problem, dag, problem.random(walk.number))
        walk.arrays = {
            **dag._asdict(),
            "kept_parents": dag.parents.copy(),
            "kept_degree": dag.degree.copy(),
            "record": np.array([-math.inf]),
            "tabu": np.full(min(self.tabu, problem.size**2), -1),
            "moves": np.zeros(2, dtype=np.int64),  # in all, and at the last record
        }

    def step(self, problem: Problem, walk: Walk, work: int) -> float:
        arrays, size, weights = walk.arrays, problem.size, problem.weights
        if walk.scratch is None:
            walk.scratch = (
                _Flips(np.zeros((size, size)), np.zeros(size)),
                np.zeros(size),
                [*range(size)],
            )
        dag, (flips, values, stale) = Dag(*map(arrays.__getitem__, Dag._fields)), walk.scratch
        record, tabu, moves = arrays["record"], arrays["tabu"], arrays["moves"]
        for _ in range(work):
            if stale:
                child = stale.pop()
                values[child] = gains_of_flips(weights, dag, child, flips.gains[child])
                flips.greatest[child] = flips.gains[child].max()
                continue
            if (score := values.sum()) > record[0] + problem.tolerance:
                record[0], moves[1] = score, moves[0]
                arrays.update(kept_parents=dag.parents.copy(), kept_degree=dag.degree.copy())
            behind = record[0] - score
            child, parent, reverse, gain = _best_move(dag, flips, tabu, behind, problem.tolerance)
            if child < 0 or (
                gain <= behind + problem.tolerance and moves[0] - moves[1] >= len(tabu)
            ):
                return 1.0
            edit(dag, child, parent, NOBODY if has_parent(dag, child, parent) else parent)
            stale.append(child)
            if reverse:
                edit(dag, parent, NOBODY, child)
                stale.append(parent)
            if len(tabu):
                tabu[moves[0] % len(tabu)] = min(child, parent) * size + max(child, parent)
            moves[0] += 1
        return moves[0] / (moves[0] + size)

    def best(self, problem: Problem, arrays: Arrays) -> tuple[float, Edges]:
        return arrays["record"][0], edges_of(arrays["kept_parents"], arrays["kept_degree"])


def _add_random_edges(problem: Problem, dag: Dag, random: np.random.Generator) -> None:
    """Give each node a few parents that are earlier in a random order, and related to it."""
    order = allowed_order(problem, random.permutation(problem.size))
    for position, child in enumerate(order.tolist()):
        earlier, present = order[:position], dag.parents[child, : dag.degree[child]]
        related = earlier[problem.gains[child, earlier] > 0]
        room = min(problem.prior.max_parents - len(present), random.integers(1, 4))
        family = np.append(present, random.permutation(related)[:room])
        if weigh(problem.weights, child, family) > -math.inf:
            dag.parents[child, : len(family)], dag.degree[child] = family, len(family)
