"""A pathway's graph as matrices of signed weights, ``arrows[parent, child]``."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from knockgraph.errors import InputError
from knockgraph.graphs.graph import Edge, Graph

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]

MAX_GENES = 5_000


def check_edges(graph: Graph) -> None:
    """Refuse self-loops and repeated edges, which have no meaning in the model."""
    if len(graph.nodes) > MAX_GENES + 1:
        raise InputError(
            f"The pathway has {len(graph.nodes):,} nodes, and the limit is {MAX_GENES:,}. "
            "Give one pathway, and not a whole interaction database."
        )
    pairs = Counter(
        (edge.source, edge.target) if edge.directed else tuple(sorted((edge.source, edge.target)))
        for edge in graph.edges
    )
    for (source, target), count in pairs.items():
        if source == target:
            raise InputError(
                f"The pathway has the self-loop {source} -> {target}, which the model cannot "
                "express. Remove that edge."
            )
        if count > 1:
            raise InputError(f"The pathway has the edge {source} -> {target} twice. Keep one.")


def merge_common_causes(edges: Sequence[Edge]) -> list[Edge]:
    """One edge per pair of nodes: opposite arrows become one undirected edge.

    It has their mean weight, and inhibits only if they all do.
    """
    by_pair: dict[frozenset[str], list[Edge]] = {}
    for edge in edges:
        by_pair.setdefault(frozenset((edge.source, edge.target)), []).append(edge)
    merged = []
    for first, *others in by_pair.values():
        if others:
            weight = float(np.mean([edge.weight for edge in (first, *others)]))
            sign = max(edge.sign for edge in (first, *others))
            first = Edge(first.source, first.target, weight, sign, False, common_cause=True)
        merged.append(first)
    return merged


def weight_matrices(nodes: Sequence[str], edges: Sequence[Edge]) -> tuple[Array, Array]:
    """The arrows, and the symmetric common causes. An unknown sign counts as positive."""
    position = {name: k for k, name in enumerate(nodes)}
    arrows, links = np.zeros((2, len(nodes), len(nodes)))
    for edge in edges:
        matrix = arrows if edge.directed else links
        matrix[position[edge.source], position[edge.target]] = (edge.sign or 1) * edge.weight
    return arrows, links + links.T


def moral_weights(arrows: Array, links: Array) -> Array:
    """The undirected graph in which the parents of each child are married.

    A marriage weighs the mean, over the shared children, of the signed geometric mean of the two
    arrows. Nodes that are adjacent already keep their own edge.
    """
    weights = arrows + arrows.T + links
    shared = arrows[:, np.count_nonzero(arrows, axis=0) > 1]
    present, roots = np.abs(np.sign(shared)), np.sign(shared) * np.sqrt(np.abs(shared))
    marriages = roots @ roots.T / np.maximum(present @ present.T, 1)
    np.fill_diagonal(marriages, 0)
    return np.where(weights != 0, weights, marriages)


def normalised_laplacian(weights: Array) -> Array:
    degrees = np.abs(weights).sum(axis=1)
    scale = np.where(degrees > 0, degrees, 1) ** -0.5
    return np.eye(len(weights)) - scale[:, None] * weights * scale


def combinatorial_laplacian(weights: Array) -> Array:
    return np.diag(np.abs(weights).sum(axis=1)) - weights


LAPLACIANS = {"normalised": normalised_laplacian, "combinatorial": combinatorial_laplacian}


def split_spectrum(laplacian: Array) -> tuple[Array, Array]:
    """An orthonormal basis of the null space, and R such that RR' is the pseudo-inverse."""
    values, vectors = np.linalg.eigh(laplacian)
    positive = values > 1e-9 * values.max()
    return vectors[:, ~positive], vectors[:, positive] / np.sqrt(values[positive])


def upstream(has_edge: Mask, node: int) -> Mask:
    """The node, and all from which arrows lead to it. There may be cycles."""
    reached = np.arange(len(has_edge)) == node
    frontier = reached.copy()
    while frontier.any():
        frontier = has_edge[:, frontier].any(axis=1) & ~reached
        reached |= frontier
    return reached
