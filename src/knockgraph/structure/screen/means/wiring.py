"""One chain's weighted graph, and how a change of one gene spreads through it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import inner, lean_kernel
from knockgraph.structure.screen.means.parents import ABSENT

STRONGEST_LOOP = 0.9
"""The most of a gene's own change that may come back to it, so that the network settles."""

_VISITS_PER_NODE = 200


class Wiring(NamedTuple):
    """Matrices are [child, candidate], and an edge's number is its flat position in them.

    Attributes
    ----------
    candidates
        The sources that may be each child's parents, padded with ABSENT. Of n nodes, source i is
        node i's level, and source n + i its dose: an edge that acts only when i itself is hit.
    component, weight
        The edge's part of the slab, or ABSENT; and its entry of G.
    first_edge, next_edge
        The edges out of each source, as a linked list.
    out_degree
        The length of that list.
    """

    candidates: NDArray[np.int32]
    component: NDArray[np.int8]
    weight: NDArray[np.float64]
    first_edge: NDArray[np.int32]
    next_edge: NDArray[np.int32]
    out_degree: NDArray[np.int32]


def make_wiring(
    candidates: NDArray[np.int32], component: NDArray[np.int8], weight: NDArray[np.float64]
) -> Wiring:
    size = len(candidates)
    edges = np.flatnonzero(component != ABSENT)
    sources = candidates.ravel()[edges]
    order = np.argsort(sources, kind="stable")
    edges, sources = edges[order], sources[order]
    first_edge, next_edge = np.full(2 * size, ABSENT), np.full(candidates.size, ABSENT)
    follows = sources[1:] == sources[:-1]
    next_edge[edges[:-1][follows]] = edges[1:][follows]
    heads, first = np.unique(sources, return_index=True)
    first_edge[heads] = edges[first]
    lists = (first_edge, next_edge, np.bincount(sources, minlength=2 * size))
    return Wiring(candidates, component, weight, *(part.astype(np.int32) for part in lists))


@lean_kernel
@inner
def detach(wiring: Wiring, child: int) -> None:
    """Take the child's edges out of their sources' lists, while its parents are redrawn."""
    width = wiring.candidates.shape[1]
    for a in range(width):
        if wiring.component[child, a] != ABSENT:
            source, edge = wiring.candidates[child, a], child * width + a
            wiring.out_degree[source] -= 1
            before = wiring.first_edge[source]
            if before == edge:
                wiring.first_edge[source] = wiring.next_edge[edge]
                continue
            while wiring.next_edge[before] != edge:
                before = wiring.next_edge[before]
            wiring.next_edge[before] = wiring.next_edge[edge]


@lean_kernel
@inner
def attach(wiring: Wiring, child: int) -> None:
    width = wiring.candidates.shape[1]
    for a in range(width):
        if wiring.component[child, a] != ABSENT:
            source, edge = wiring.candidates[child, a], child * width + a
            wiring.out_degree[source] += 1
            wiring.next_edge[edge] = wiring.first_edge[source]
            wiring.first_edge[source] = edge


@lean_kernel
@inner
def spread(
    wiring: Wiring,
    gene: int,
    smallest: float,
    total: NDArray[np.float64],
    pending: NDArray[np.float64],
    queue: NDArray[np.int32],
) -> bool:
    """Set ``total`` to each node's change when the detached gene rises by 1.

    Changes under ``smallest`` are not passed on. False if the rest of the graph does not settle.
    """
    size, width = wiring.candidates.shape
    # A node waits in the queue at most once; ``queue[size:]`` marks those that do.
    for node in range(size):
        total[node], pending[node], queue[size + node] = 0.0, 0.0, 0
    pending[gene], queue[0] = 1.0, gene
    head, tail = 0, 1
    while head < tail:
        if head > _VISITS_PER_NODE * size:
            return False
        node = queue[head % size]
        head += 1
        change, pending[node], queue[size + node] = pending[node], 0.0, 0
        total[node] += change
        if abs(change) > 1e6:
            return False
        edge = wiring.first_edge[node]
        while edge != ABSENT:
            child, a = edge // width, edge % width
            pending[child] += change * wiring.weight[child, a]
            if abs(pending[child]) > smallest and not queue[size + child]:
                queue[tail % size], queue[size + child] = child, 1
                tail += 1
            edge = wiring.next_edge[edge]
    return True
