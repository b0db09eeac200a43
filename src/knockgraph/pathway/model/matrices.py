"""A pathway's graph as sparse matrices of signed weights, ``directed[parent, child]``."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from knockgraph.graph.graph import Edge

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]
Sparse: TypeAlias = sparse.csr_array


def merge_common_causes(edges: Sequence[Edge]) -> list[Edge]:
    """One edge per pair of nodes. A directed edge outranks an undirected one.

    Opposite edges become a common cause, which has their mean weight and inhibits if both do.
    """
    by_pair: dict[frozenset[str], list[Edge]] = {}
    for edge in edges:
        by_pair.setdefault(frozenset((edge.source, edge.target)), []).append(edge)
    return [same[0] if len(same) == 1 else _merged(same) for same in by_pair.values()]


def _merged(edges: list[Edge]) -> Edge:
    edges = [edge for edge in edges if edge.directed] or edges
    if edges[0].directed and len({edge.source for edge in edges}) == 1:
        return edges[0]
    weight, sign = fmean(edge.weight for edge in edges), max(edge.sign for edge in edges)
    return replace(edges[0], weight=weight, sign=sign, directed=False, common_cause=True)


def weight_matrices(nodes: Sequence[str], edges: Sequence[Edge]) -> tuple[Sparse, Sparse]:
    """The directed edges, and the symmetric common causes."""
    position = {name: k for k, name in enumerate(nodes)}

    def matrix(some: list[Edge]) -> Sparse:
        ends = [position[edge.source] for edge in some], [position[edge.target] for edge in some]
        weights = [edge.sign * edge.weight for edge in some]
        return Sparse((weights, ends), shape=(len(nodes), len(nodes)), dtype=float)

    undirected = matrix([edge for edge in edges if not edge.directed])
    return matrix([edge for edge in edges if edge.directed]), undirected + undirected.T


def moral_weights(directed: Sparse, undirected: Sparse) -> Sparse:
    """The undirected graph in which the parents of each child are married.

    A marriage weighs the mean, over the shared children, of the signed geometric mean of the two
    edges. Nodes that are adjacent already keep their own edge.
    """
    weights = directed + directed.T + undirected
    present, roots = abs(directed.sign()), directed.sign() * abs(directed).sqrt()
    shared = present @ present.T
    shared.data = 1 / shared.data
    marriages = (roots @ roots.T) * shared
    taken = abs(weights.sign()) + sparse.eye_array(weights.shape[0])
    return weights + (marriages - marriages * taken)


def normalised(weights: Sparse | Array) -> Sparse | Array:
    """D^-½ S D^-½."""
    degrees = abs(weights).sum(axis=1)
    scale = np.where(degrees > 0, degrees, 1) ** -0.5
    return weights * scale[:, None] * scale


LAPLACIANS = {
    "normalised": lambda weights: Sparse(sparse.eye_array(weights.shape[0]) - normalised(weights)),
    "combinatorial": lambda weights: Sparse(sparse.diags_array(abs(weights).sum(axis=1)) - weights),
}


def split_spectrum(laplacian: Array) -> tuple[Array, Array]:
    """An orthonormal basis of the null space, and R such that RR' is the pseudo-inverse."""
    values, vectors = np.linalg.eigh(laplacian)
    positive = values > 1e-9 * values.max()
    return vectors[:, ~positive], vectors[:, positive] / np.sqrt(values[positive])


def upstream(directed: Sparse | Mask, node: int) -> Mask:
    """The node, and all from which edges lead to it. There may be cycles."""
    found = breadth_first_order(Sparse(directed.T != 0), node, return_predecessors=False)
    return np.isin(np.arange(directed.shape[0]), found)
