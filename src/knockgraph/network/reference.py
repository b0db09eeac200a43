"""Which learned edges a reference network already has."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, product

import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.graph.graph import Graph
from knockgraph.graph.reading import GraphSource, read_graph
from knockgraph.io.identifiers import match_genes
from knockgraph.network.result import Learned

MARKS = ("known", "opposite", "new")


def compare_with(network: Learned, reference: GraphSource) -> pd.DataFrame:
    """The reported edges, with a column ``reference``: "known", "opposite" in sign, or "new".

    The reference is any graph, such as CollecTRI or OmniPath, and plays no part in learning.
    """
    marks = mark_known(network.reported, read_reference(reference, network.nodes))
    return network.reported.assign(reference=marks)


def read_reference(source: GraphSource, genes: Sequence[str]) -> Graph:
    """Refuse a reference that has none of a screen's genes, in which every edge would be new."""
    graph = read_graph(source)
    if not _our_names(graph, genes):
        raise InputError(
            f"The reference has none of the data's genes: it has {listing(graph.nodes, 3)}, and "
            f"the data {listing(genes, 3)}. Check that it names genes, and of the same organism."
        )
    return graph


def mark_known(edges: pd.DataFrame, reference: GraphSource) -> pd.Series:
    """For each row of an edge table: "known", "opposite" in sign, or "new".

    A reference edge without a sign agrees with either sign. An edge whose direction is unknown,
    in the table or in the reference, agrees with either direction.

    >>> edges = pd.DataFrame({"source": "A", "target": ["B", "C", "D"], "effect": [1, 1, -1]})
    >>> mark_known(edges, [("A", "B", 1), ("A", "C", -1), ("D", "A", -1)]).tolist()
    ['known', 'opposite', 'new']
    """
    graph = read_graph(reference)
    genes = sorted({*edges["source"], *edges["target"]})
    ours = _our_names(graph, genes)
    signs: dict[tuple[str, str], set[int]] = defaultdict(set)
    for edge in graph.edges:
        if edge.source in ours and edge.target in ours and not edge.common_cause:
            for pair in product(ours[edge.source], ours[edge.target]):
                for ends in [pair] if edge.directed else [pair, pair[::-1]]:
                    signs[ends] |= {edge.sign} if edge.signed else {-1, 1}

    def mark(source: str, target: str, effect: float, undirected: bool) -> str:
        stated = signs.get((source, target), set())
        if undirected:
            stated = stated | signs.get((target, source), set())
        if not stated:
            return "new"
        return "opposite" if all(sign * effect < 0 for sign in stated) else "known"

    undirected = edges.get("direction", pd.Series("", edges.index)) == "unknown"
    marks = map(mark, edges["source"], edges["target"], edges["effect"], undirected)
    return pd.Series(list(marks), edges.index, dtype=object, name="reference")


def _our_names(graph: Graph, genes: Sequence[str]) -> dict[str, set[str]]:
    """The genes that each node of the reference stands for.

    OmniPath joins the members of a complex by underscores, and an edge holds for each of them.
    """
    names = {node: [node, *graph.aliases.get(node, ())] for node in graph.nodes}
    parts = {node: "_".join(own).split("_") for node, own in names.items()}
    found = match_genes(chain(*names.values(), *parts.values()), genes).found
    ours = {
        node: {found[name] for name in names[node] if name in found}
        or {found[part] for part in parts[node] if part in found}
        for node in graph.nodes
    }
    return {node: own for node, own in ours.items() if own}
