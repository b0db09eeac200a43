"""Directing a skeleton's edges: by knowledge, experiments, colliders and Meek's rules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from knockgraph._runtime.compiled import lean_kernel
from knockgraph._runtime.running import Run
from knockgraph.graph.dag import Matrix, edge_pairs, find_cycle
from knockgraph.graph.meek import Pair, apply_meek_rules
from knockgraph.structure.constraint.independence import Nodes, subsets
from knockgraph.structure.constraint.skeleton import SearchPlan
from knockgraph.structure.numerics import Floats

Triple = tuple[int, int, int]

SMALL_SETS = 3


@dataclass(frozen=True, order=True)
class Orientation:
    """Edges that stand or fall together, with the log ratio of p-values in their favour."""

    strength: float
    edges: tuple[Pair, ...]


@lean_kernel
def _keep_best(best: Floats, log_p: Floats, sets: Nodes, middles: Nodes) -> None:
    for given in range(len(sets)):
        for middle in range(len(middles)):
            holds = 0
            for k in range(sets.shape[1]):
                holds |= sets[given, k] == middles[middle]
            for other in range(log_p.shape[1]):
                if log_p[given, other] > best[holds, middle, other]:
                    best[holds, middle, other] = log_p[given, other]


def _best_sets(
    plan: SearchPlan, adjacent: Matrix, x: int, others: Nodes, middles: Nodes, run: Run
) -> Floats:
    """The largest log p of x with each other, as ``[holds the middle?, middle, other]``."""
    best = np.full((2, len(middles), len(others)), -np.inf)
    for sets in subsets(plan.pool(adjacent, x), 0, plan.depth):
        if run.out_of_time():
            return np.full_like(best, -np.inf)
        _keep_best(best, plan.test.log_p(x, others, sets), sets, middles)
    return best


def experiments(
    plan: SearchPlan, adjacent: Matrix, targeted: Matrix, run: Run
) -> tuple[list[Orientation], Matrix]:
    """What the conditions say of the edges at their targets, and the pairs that they confound.

    If a condition targets x and not its neighbour y, then y is invariant to it only given x when
    x → y, and only without x when y → x. A perturbation that failed passes both ways, and says
    nothing. If neither end moves the other, the edge comes from a hidden common cause.
    """
    threshold = math.log(plan.alpha)
    size = plan.variables if targeted.any() else 0
    orientations = []
    causes, spares = np.zeros((2, *adjacent.shape), dtype=bool)
    for y in range(size):
        run.report("Testing the perturbations", y, size)
        neighbours = np.flatnonzero(adjacent[y, :size])
        conditions = np.flatnonzero(targeted[:, neighbours].any(axis=1) & ~targeted[:, y])
        if not len(conditions):
            continue
        without, given = _best_sets(plan, adjacent, y, len(adjacent) + conditions, neighbours, run)
        clear = targeted[np.ix_(conditions, neighbours)].T & np.isfinite(without + given)
        clear &= (without > threshold) != (given > threshold)
        for k, condition in np.argwhere(clear).tolist():
            x, margin = int(neighbours[k]), given[k, condition] - without[k, condition]
            (causes if margin > 0 else spares)[x, y] = True
            orientations.append(Orientation(abs(margin), ((x, y) if margin > 0 else (y, x),)))
    return orientations, spares & spares.T & ~causes & ~causes.T


def colliders(plan: SearchPlan, adjacent: Matrix, run: Run) -> list[Orientation]:
    """The triples x → m ← y.

    SGS asks that some set separates x from y, and that none of those holds m. PC, which sees
    fewer sets, asks that the one with the largest p-value does not hold m. Either way the pair is
    tested, so one that is apart only because it is forbidden makes no false collider.
    """
    threshold = math.log(plan.alpha)
    best: dict[Triple, tuple[float, float]] = {}
    unseparated = ~adjacent & ~np.eye(len(adjacent), dtype=bool)
    # Large sets are many at a hub, so they are tried only for pairs that no small set separates.
    for depth in sorted({plan.depth if plan.every_set else SMALL_SETS, plan.depth}):
        limited = replace(plan, depth=min(depth, plan.depth))
        for triple, apart, through in _triples(limited, adjacent, unseparated, run):
            before = best.get(triple, (-math.inf, -math.inf))
            best[triple] = max(apart, before[0]), max(through, before[1])
        for (a, _, b), log_p in best.items():
            unseparated[a, b] = unseparated[b, a] = max(log_p) <= threshold
    return [
        Orientation(apart - through, ((a, middle), (b, middle)))
        for (a, middle, b), (apart, through) in best.items()
        if apart > threshold and through < (threshold if plan.every_set else apart)
    ]


def _triples(
    plan: SearchPlan, adjacent: Matrix, pairs: Matrix, run: Run
) -> Iterator[tuple[Triple, float, float]]:
    """Each path of two edges between one of the pairs, with the best log p without and with m."""
    for x in range(plan.variables):
        if run.out_of_time():
            return
        run.report("Testing for colliders", x, plan.variables)
        middles = adjacent[x, : plan.variables].nonzero()[0]
        beyond = adjacent[middles] & pairs[x]
        others = beyond.any(axis=0).nonzero()[0]
        if not len(others):
            continue
        without, given = _best_sets(plan, adjacent, x, others, middles, run)
        m, k = beyond[:, others].nonzero()
        columns = (middles[m], others[k], without[m, k], given[m, k])
        for middle, y, apart, through in zip(*(c.tolist() for c in columns), strict=True):
            yield (min(x, y), middle, max(x, y)), apart, through


def orient(adjacent: Matrix, possible: Matrix, orientations: list[Orientation]) -> Matrix:
    """The pattern, in which an orientation yields to knowledge and to those before it."""
    pattern = adjacent & possible
    children: list[set[int]] = [set() for _ in pattern]
    for parent, child in edge_pairs(pattern & ~pattern.T):
        children[parent].add(child)
    for orientation in orientations:
        if all(pattern[a, b] and not _reaches(children, b, a) for a, b in orientation.edges):
            for parent, child in orientation.edges:
                pattern[child, parent] = False
                children[parent].add(child)
    closed = apply_meek_rules(pattern)
    # From noisy tests the rules can close a cycle. Its propagated edges are then left open.
    while cycle := find_cycle(closed & ~closed.T):
        steps = list(zip(cycle, [*cycle[1:], cycle[0]], strict=True))
        if not any(pattern[b, a] for a, b in steps):
            break
        for a, b in steps:
            closed[b, a] = pattern[b, a]
    return closed


def _reaches(children: list[set[int]], start: int, goal: int) -> bool:
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        new = children[pending.pop()] - seen
        seen |= new
        pending += new
    return goal in seen
