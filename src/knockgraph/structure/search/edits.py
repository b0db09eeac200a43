"""A DAG that kernels edit one edge at a time: what an edit gains, and whether it closes a cycle."""

import math
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Indices, Integers, Masks, wide
from knockgraph.structure.scores.score import MOST_PARENTS
from knockgraph.structure.search.objective import Weights, weigh, weigh_additions
from knockgraph.structure.search.result import Edges

NOBODY = wide(-1)


class Dag(NamedTuple):
    """A node's parents are ``parents[node, :degree[node]]``; the rest is scratch space.

    ``sources[node]`` is valid if ``visited[node]`` is the last entry of ``visited``.
    """

    parents: Indices
    degree: Indices
    sources: Masks
    visited: Integers
    nodes: Indices


def new_dag(size: int, edges: Edges) -> Dag:
    parents = np.zeros((size, MOST_PARENTS), np.int32)
    degree = np.bincount(edges[:, 1], minlength=size).astype(np.int32)
    by_child = np.argsort(edges[:, 1], kind="stable")
    parents[np.arange(MOST_PARENTS) < degree[:, None]] = edges[by_child, 0]
    sources, nodes = np.zeros((2, size + 1), np.int32)
    return Dag(parents, degree, sources, np.zeros(size + 1, np.int64), nodes)


def edges_of(parents: Indices, degree: Indices) -> Edges:
    children = np.repeat(np.arange(len(degree), dtype=np.int32), degree)
    return np.column_stack([parents[np.arange(MOST_PARENTS) < degree[:, None]], children])


@lean_kernel
def has_parent(dag: Dag, child: int, parent: int) -> bool:
    found = False
    for k in range(dag.degree[child]):
        found |= dag.parents[child, k] == parent
    return found


@lean_kernel
def edit(dag: Dag, child: int, dropped: int, added: int) -> None:
    """Drop one parent and add another. Either may be ``NOBODY``."""
    for k in range(dag.degree[child]):
        if dag.parents[child, k] == dropped:
            dag.degree[child] -= 1
            dag.parents[child, k] = dag.parents[child, dag.degree[child]]
            break
    if added != NOBODY:
        dag.parents[child, dag.degree[child]] = added
        dag.degree[child] += 1


@lean_kernel
def gain_of_edit(weights: Weights, dag: Dag, child: int, dropped: int, added: int) -> float:
    """What `edit` would add to the weight, cycles or not."""
    present, count = dag.parents[child, : dag.degree[child]], 0
    for parent in present:
        dag.nodes[count] = parent
        count += parent != dropped
    dag.nodes[count] = added
    edited = weigh(weights, child, dag.nodes[: count + (added != NOBODY)])
    return edited - weigh(weights, child, present)


@lean_kernel
def gains_of_flips(weights: Weights, dag: Dag, child: int, gains: Floats) -> float:
    """Set what adding each node as a parent gains, or dropping it if it is one; give the weight."""
    present = dag.parents[child, : dag.degree[child]]
    for node in range(len(gains)):
        dag.nodes[node] = node
    for parent in present:
        dag.nodes[parent] = child  # which is never allowed, and so is not scored
    weigh_additions(weights, child, present, dag.nodes[: len(gains)], gains)
    weight = weigh(weights, child, present)
    for node in range(len(gains)):
        gains[node] = gains[node] - weight if weight > -math.inf else -math.inf
    for parent in present:
        gains[parent] = gain_of_edit(weights, dag, child, wide(parent), NOBODY)
    return weight


@lean_kernel
def forget_sources(dag: Dag) -> None:
    dag.visited[-1] += 1


@lean_kernel
def mark_source(dag: Dag, node: int, mask: int) -> None:
    dag.visited[node], dag.sources[node] = dag.visited[-1], mask


@lean_kernel
def sources_above(dag: Dag, node: int) -> int:
    """The masks of the sources with a path to ``node`` that passes no other source, combined."""
    valid, stack, depth = dag.visited[-1], dag.nodes, 0
    stack[0] = node
    while dag.visited[node] != valid:
        top, found, complete = stack[depth], 0, True
        for k in range(dag.degree[top]):
            parent = dag.parents[top, k]
            if dag.visited[parent] != valid:
                depth += 1
                stack[depth], complete = parent, False
                break
            found |= dag.sources[parent]
        if complete:
            dag.visited[top], dag.sources[top] = valid, found
            depth -= 1
    return wide(dag.sources[node])


@lean_kernel
def trace_from(dag: Dag, node: int) -> None:
    """Make ``node`` the only source, so that `sources_above` tells what descends from it."""
    forget_sources(dag)
    mark_source(dag, node, wide(1))


@lean_kernel
def descends(dag: Dag, node: int, ancestor: int) -> bool:
    trace_from(dag, ancestor)
    return sources_above(dag, node) != 0
