"""The best DAG by dynamic programming over subsets (Silander and Myllymäki 2006).

For p nodes it scores up to p·2^(p−1) families, and keeps four bytes for each.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from timeit import timeit

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.checkpoints import Checkpoint
from knockgraph._runtime.compiled import kernel, lean_kernel
from knockgraph._runtime.errors import InputError
from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.running import Run
from knockgraph.structure.numerics import Floats, Indices, Integers
from knockgraph.structure.search.objective import Weights, weigh, weigh_additions
from knockgraph.structure.search.order.reinsertion import OrderSearch
from knockgraph.structure.search.problem import Deadline, Method, Problem, edges_of_masks
from knockgraph.structure.search.result import Edges

MOST_NODES = 26
MOST_HOURS = 2.0

_FAMILIES_PER_SLICE = 1 << 11
_SUBSETS_PER_SLICE = 1 << 20
_TOO_FEW_TO_TIME = 14
"""A search on up to so many nodes is never refused for its time."""


@kernel
def _weigh_subsets(
    weights: Weights,
    child: int,
    required: Indices,
    optional: Indices,
    table: Floats,
    start: int,
    stop: int,
) -> None:
    """For each subset of the optional parents in a slice, weigh it with each lower one added."""
    members, added = np.concatenate((required, optional)), np.empty(len(optional))
    table[0] = weigh(weights, child, required)
    for subset in range(start, min(stop, len(table)), 2):
        count, lowest = len(required), len(optional)
        for bit in range(len(optional) - 1, 0, -1):
            if (subset >> bit) & 1:
                members[count], lowest = optional[bit], bit
                count += 1
        weigh_additions(weights, child, members[:count], optional[:lowest], added)
        for bit in range(lowest):
            table[subset | 1 << bit] = added[bit]


def weigh_families(problem: Problem, deadline: Deadline, child: int) -> Floats | None:
    """The weight of every family of a child, or None if time runs out.

    Bit k of a position stands for its k-th optional parent.
    """
    weights, (required, optional) = problem.weights, problem.choices(child)
    table = np.empty(1 << len(optional))
    step = 2 * max(_FAMILIES_PER_SLICE // (2 * problem.score.cost), 1)
    for start in range(0, len(table), step):
        if deadline.run().out_of_time():
            return None
        _weigh_subsets(weights, child, required, optional, table, start, start + step)
    return table


@kernel
def _keep_useful(
    table: Floats, required: Indices, optional: Indices, tolerance: float
) -> tuple[Integers, Floats]:
    """The families that beat all their subsets, with a bit for each parent, and their weights."""
    masks, values = [], []
    for subset in range(len(table)):
        best = -math.inf
        for bit in range(len(optional)):
            best = max(best, table[subset ^ 1 << bit] if (subset >> bit) & 1 else -math.inf)
        if table[subset] <= best + tolerance:
            table[subset] = best
            continue
        mask = 0
        for parent in required:
            mask |= 1 << parent
        for bit, parent in enumerate(optional):
            mask |= (subset >> bit & 1) << parent
        masks.append(mask)
        values.append(table[subset])
    return np.array(masks), np.array(values)


def _useful_families(
    problem: Problem, deadline: Deadline, child: int
) -> tuple[Integers, Floats] | None:
    """As `_keep_useful`, with the best first; None if time runs out."""
    if (table := weigh_families(problem, deadline, child)) is None:
        return None
    masks, values = _keep_useful(table, *problem.choices(child), problem.tolerance)
    order = np.argsort(-np.rint(values / problem.tolerance), kind="stable")
    return masks[order], values[order]


@lean_kernel
def _without_own_bit(mask: int, node: int) -> int:
    return mask & ((1 << node) - 1) | mask >> (node + 1) << node


@lean_kernel
def _index_choices(masks: Integers, node: int, choices: Indices) -> None:
    """For each set of other nodes, the first family within it; one past the last if none is."""
    for subset in range(len(choices)):
        choices[subset] = len(masks)
    for k in range(len(masks)):
        choices[_without_own_bit(masks[k], node)] = k
    half = 1
    while half < len(choices):
        for start in range(0, len(choices), 2 * half):
            for low in range(np.uint64(start), np.uint64(start + half)):
                high = low + np.uint64(half)
                choices[high] = min(choices[high], choices[low])
        half *= 2


@lean_kernel
def _best_sinks(
    choices: Indices,
    values: Floats,
    totals: Floats,
    sinks: NDArray[np.int8],
    start: int,
    stop: int,
    tolerance: float,
) -> None:
    """The best DAG on a set of nodes is a sink's best family, plus the best DAG on the rest."""
    for subset in range(start, stop):
        best = -math.inf
        for node in range(len(choices)):
            if (subset >> node) & 1:
                family = choices[node, _without_own_bit(subset, node)]
                total = totals[subset ^ 1 << node] + values[node, family]
                if total > best + tolerance:
                    best, sinks[subset] = total, node
        totals[subset] = best


def _assemble(problem: Problem, families: list[tuple[Integers, Floats]], run: Run) -> Edges | None:
    size = problem.size
    choices = np.empty((size, 1 << size - 1), dtype=np.int32)
    values = np.full((size, 1 + max(len(masks) for masks, _ in families)), -np.inf)
    for node, (masks, own) in enumerate(families):
        values[node, : len(own)] = own
        _index_choices(masks, node, choices[node])
        if run.out_of_time():
            return None
    totals, sinks = np.zeros(1 << size), np.zeros(1 << size, dtype=np.int8)
    for start in range(1, len(totals), _SUBSETS_PER_SLICE):
        stop = min(start + _SUBSETS_PER_SLICE, len(totals))
        _best_sinks(choices, values, totals, sinks, start, stop, problem.tolerance)
        run.report("Ordering the nodes", stop, len(totals))
        if run.out_of_time():
            return None
    parents, left = [0] * size, len(totals) - 1
    while left:
        sink = int(sinks[left])
        parents[sink] = families[sink][0][choices[sink, _without_own_bit(left, sink)]]
        left ^= 1 << sink
    return edges_of_masks(parents)


def _refuse_if_slow(problem: Problem) -> None:
    """Time a few families of the commonest size, less the cost of a call, and scale up."""

    def seconds_for(child: int, parents: list[int]) -> float:
        score, labels = problem.score, problem.labels
        return timeit(partial(score.local, labels[child], labels[parents]), number=1)

    count, seconds = 0, 0.0
    for child in range(problem.size):
        required, optional = problem.choices(child)
        room = problem.prior.max_parents - len(required)
        families = sum(math.comb(len(optional), k) for k in range(room + 1))
        typical = min(room, len(optional) // 2)
        trials = [[*required, *np.roll(optional, k)[:typical]] for k in range(5)]
        whole = min(seconds_for(child, parents) for parents in trials)
        call = min(seconds_for(child, []) for _ in trials)
        count, seconds = count + families, seconds + families * max(whole - call, 0)
    if seconds > MOST_HOURS * 3600:
        raise InputError(
            f"Exact search would score {count:,} families, in about {seconds / 3600:,.0f} hours of "
            f"one core, and its limit is {MOST_HOURS:.0f}. Use method 'order', lower max_parents, "
            "or set a time_limit to try anyway."
        )


@dataclass(frozen=True, kw_only=True)
class Exact(Method):
    """The best DAG for certain. If time runs out, it gives that of a search over orders."""

    name = "exact"
    is_exact = True

    def for_size(self, nodes: int) -> Method:
        if nodes > MOST_NODES:
            digits = math.log10(2 * nodes + 9) + nodes * math.log10(2) - 9
            memory = f"{10**digits:,.0f}" if digits < 7 else f"10^{digits:.0f}"
            raise InputError(
                f"Exact search takes at most {MOST_NODES} nodes, and these data have {nodes:,}: it "
                f"would need about {memory} GB of memory. Use method 'order'."
            )
        size = (2 * nodes + 9) * 2**nodes
        require_memory(size, f"Exact search on {nodes} nodes", "Use method 'order'.")
        return self

    def find(self, problem: Problem, run: Run) -> tuple[Edges, bool]:
        fallback = problem.required
        if run.deadline < math.inf:
            fallback, _ = OrderSearch(restarts=0).find(problem, replace(run, checkpoint=None))
        elif problem.size > _TOO_FEW_TO_TIME:
            _refuse_if_slow(problem)
        families = [] if run.out_of_time() else self._score_families(problem, run)
        best = _assemble(problem, families, run) if len(families) == problem.size else None
        return (fallback, False) if best is None else (best, True)

    def _score_families(self, problem: Problem, run: Run) -> list[tuple[Integers, Floats]]:
        checkpoint = Checkpoint(run, "search", problem.score, problem.prior, self)
        saved = checkpoint.load() or {}
        task = partial(_useful_families, problem, Deadline(run))
        for found in run.map(task, range(len(saved) // 2, problem.size)):
            if found is None:
                break
            child = len(saved) // 2
            saved[f"masks{child}"], saved[f"values{child}"] = found
            run.report("Scoring families", child + 1, problem.size)
            if checkpoint.due():
                checkpoint.save(saved)
        checkpoint.save(saved)
        return [(saved[f"masks{k}"], saved[f"values{k}"]) for k in range(len(saved) // 2)]
