"""Which DAGs the data cannot tell apart, and what fixes each direction that they share."""

import heapq

import numpy as np

from knockgraph.graph.dag import Matrix, edge_pairs
from knockgraph.graph.meek import Pair, Pattern


def _told_by_experiment(
    pairs: list[Pair], targeted: Matrix | None, hard: Matrix | None
) -> list[bool]:
    """For each edge, whether some condition tells its two directions apart.

    That takes a condition which targets one end alone. A hard intervention shows the direction by
    itself, as the edge either survives or is cut (Hauser and Bühlmann 2012). A soft one shows only
    as a change, so another condition must leave both ends alone.
    """
    if not pairs or targeted is None:
        return [False] * len(pairs)
    ends = np.array(pairs).T
    a, b = np.packbits(targeted.T.copy(), axis=1)[ends]  # a bit per condition
    every = np.packbits(np.ones(len(targeted), dtype=bool))
    told = (a != b).any(axis=1) & ((a | b) != every).any(axis=1)
    if hard is not None:
        hard_a, hard_b = np.packbits(hard.T.copy(), axis=1)[ends]
        told |= (hard_a & ~b | hard_b & ~a).any(axis=1)
    return told.tolist()


def explain_directions(
    has_edge: Matrix,
    targeted: Matrix | None,
    known: Matrix | None = None,
    *,
    hard: Matrix | None = None,
    causes: int = 0,
) -> dict[Pair, str]:
    """Say what fixes the direction of each edge of a DAG.

    Parameters
    ----------
    has_edge
        The DAG.
    targeted
        ``targeted[condition, node]``, with a blank row for the controls if there are any.
    known
        ``known[parent, child]`` marks the directions that prior knowledge fixes.
    hard
        Marks the entries of ``targeted`` that are known to be hard. It matters only where every
        condition targets an end of the edge, so never when there are controls.
    causes
        How many of the last nodes are unmeasured causes. Their edges are fixed by experiment.

    Returns
    -------
    dict
        For each (parent, child) the first that holds of "knowledge" (which overrules the data),
        "experiment", "collider", "propagated" (by Meek's rules) and "unknown".
    """
    pairs = edge_pairs(has_edge)
    told = _told_by_experiment(pairs, targeted, hard)
    dag = Pattern(pairs, ())
    reasons = dict.fromkeys(pairs, "unknown")
    for (parent, child), by_experiment in zip(pairs, told, strict=True):
        if parent >= len(has_edge) - causes:
            reasons[parent, child] = "experiment"
        elif known is not None and known[parent, child]:
            reasons[parent, child] = "knowledge"
        elif by_experiment:
            reasons[parent, child] = "experiment"
        elif len(dag.parents[child] - dag.parents[parent] - dag.children[parent]) > 1:
            reasons[parent, child] = "collider"

    if still_open := {pair for pair in pairs if reasons[pair] == "unknown"}:
        pattern = Pattern(reasons.keys() - still_open, still_open)
        reasons.update(dict.fromkeys(pattern.propagate(), "propagated"))
    return reasons


def pattern_of(
    has_edge: Matrix,
    targeted: Matrix | None = None,
    known: Matrix | None = None,
    *,
    hard: Matrix | None = None,
    causes: int = 0,
) -> Matrix:
    """A DAG's equivalence class, with each edge of unknown direction set both ways.

    The parameters are those of `explain_directions`.
    """
    pattern = np.array(has_edge, dtype=bool)
    reasons = explain_directions(pattern, targeted, known, hard=hard, causes=causes)
    for (parent, child), reason in reasons.items():
        pattern[child, parent] = reason == "unknown"
    return pattern


def extend_to_dag(pattern: Matrix) -> Matrix:
    """A DAG with the pattern's edges and directions, and no new collider (Dor and Tarsi 1992).

    Noisy tests can give a pattern that has no such DAG. It still gets one with the same edges,
    which adds colliders where it must, and reverses an edge only to break a directed cycle.
    """
    rest = Pattern.from_matrix(pattern)

    def cost_as_sink(node: int) -> tuple[int, bool]:
        """The edges that it would reverse as the last node, and whether it would add a collider."""
        if rest.children[node]:
            return len(rest.children[node]), True
        around = rest.neighbours[node] | rest.parents[node]
        return 0, any(
            a != b and not rest.adjacent(a, b) for a in rest.neighbours[node] for b in around
        )

    dag = np.zeros(pattern.shape, dtype=bool)
    costs = {node: cost_as_sink(node) for node in range(len(pattern))}
    queue = sorted((cost, -node) for node, cost in costs.items())
    while queue:
        cost, negated = heapq.heappop(queue)
        if costs.get(sink := -negated) != cost:
            continue
        del costs[sink]
        around = rest.neighbours[sink] | rest.parents[sink] | rest.children[sink]
        for node in around - {sink}:
            dag[node, sink] = True
            for around_of in (rest.neighbours, rest.parents, rest.children):
                around_of[node].discard(sink)
            if any(costs[node]):  # Removing others cannot give a valid sink a cost.
                costs[node] = cost_as_sink(node)
                heapq.heappush(queue, (costs[node], -node))
    return dag
