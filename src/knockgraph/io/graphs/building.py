"""From the edges that a file states to its graph, with notes on what is doubtful in it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from knockgraph._runtime.errors import InputError, listing, placed
from knockgraph.io.graphs.attributes import Attributes, make_edges
from knockgraph.io.graphs.edge_list import Edge, EdgeList
from knockgraph.io.graphs.names import unescape
from knockgraph.io.graphs.vocabulary import sign_of
from knockgraph.io.tables.cells import fold

Line = tuple[str, str, Attributes]
"""The ids at the two ends of a drawn line, and what is said about it."""

_SERIAL_ID = re.compile(r"(?:n|v|node)?[0-9]+(?:::n[0-9]+)*")


def listed_graph(
    edges: Sequence[Edge],
    nodes: Collection[str],
    words: Iterable[str],
    notes: Iterable[str] = (),
    **fields: Any,
) -> EdgeList:
    """The graph of a table or a pathway, whose edges are described in these ``words``.

    That two nodes interact is left out where another edge says which of them acts.
    """
    acting = {frozenset((edge.source, edge.target)) for edge in edges if edge.directed}
    kept = (
        edge
        for edge in edges
        if edge.signed or edge.key[1] != "--" or frozenset((edge.source, edge.target)) not in acting
    )
    spellings = defaultdict(list)
    for node in nodes:
        spellings[fold(node)].append(node)
    if alike := [" / ".join(group) for group in spellings.values() if len(group) > 1]:
        notes = [*notes, f"These names differ only in letter case or spacing: {listing(alike)}."]
    return _noting_unsigned(EdgeList.from_edges(kept, nodes, notes, **fields), words)


def drawn_graph(labels: Mapping[str, str], lines: Sequence[Line]) -> EdgeList:
    """The graph of a drawing whose nodes have these ids and labels (blank for none).

    Labels name the nodes where the ids are only serial numbers, and are aliases otherwise.
    """
    serial = any(labels.values()) and all(map(_SERIAL_ID.fullmatch, labels))
    name = {node: unescape(label if serial and label else node) for node, label in labels.items()}
    if "" in name.values():
        raise InputError("A node has an empty name.")
    edges = []
    for source, target, attributes in lines:
        with placed(f"edge {name[source]!r} -> {name[target]!r}"):
            edges += make_edges(name[source], name[target], attributes)
    notes = ["Nodes are named by their labels, as their ids are serial numbers."] * serial
    aliases = {name[node]: (label,) for node, label in labels.items() if label and not serial}
    graph = EdgeList.from_edges(edges, name.values(), notes, aliases=aliases)
    words = [attributes.get("interaction", "") for _, _, attributes in lines]
    # In a drawing that has bars and no words, a plain arrowhead activates.
    if not any(words) and any(edge.sign < 0 for edge in graph.edges):
        signed = (replace(edge, signed=True) if edge.directed else edge for edge in graph.edges)
        graph = replace(graph, edges=tuple(signed))
    return _noting_unsigned(graph, words)


def _noting_unsigned(graph: EdgeList, words: Iterable[str]) -> EdgeList:
    """With a note on the directed edges without a sign, if the file has words or signs for any."""
    unsigned = [word for word in dict.fromkeys(words) if word.strip("; ") and not sign_of(word)]
    count = sum(edge.directed and not edge.signed for edge in graph.edges)
    if not count or not (unsigned or any(edge.signed for edge in graph.edges)):
        return graph
    examples = f" Words without a sign: {listing(unsigned)}." if unsigned else ""
    return graph.noting(
        f"No sign is stated for {count:,} of the {len(graph.edges):,} edges. Their `signed` is "
        f"false, and where a sign is needed they count as positive.{examples}"
    )


def refuse_unread_signs(table: str, edges: Sequence[Edge], words: Iterable[str]) -> None:
    """Raise if every edge would be positive, while unknown words set some apart from others."""
    kinds = [word for word in dict.fromkeys(words) if word.strip("; ")]
    unknown = [word for word in kinds if sign_of(word) is None]
    if unknown and len(kinds) > 1 and all(edge.sign > 0 for edge in edges):
        raise InputError(
            f"{table} marks edges as {listing(unknown)}, which may or may not be signs. Write "
            "activates, inhibits or unknown instead, or leave these words out."
        )
