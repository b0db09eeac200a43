"""Cytoscape's simple interaction format."""

import csv
from collections.abc import Iterator

from knockgraph._runtime.errors import InputError
from knockgraph.io.graphs.attributes import Rows, interaction_of, make_edges, understood
from knockgraph.io.graphs.building import listed_graph, refuse_unread_signs
from knockgraph.io.graphs.edge_list import Edge, EdgeList, check_edge_count
from knockgraph.io.graphs.edge_table import end_columns
from knockgraph.io.graphs.names import escape, unescape


def parse_sif(text: str) -> EdgeList:
    """Read lines of a source, a kind of interaction and any number of targets, or of one node."""
    nodes: dict[str, None] = {}
    kinds: dict[str, None] = {}
    edges: list[Edge] = []
    for line, fields in _split(text):
        if len(fields) == 2:
            raise InputError(
                f"line {line}: {' '.join(fields)[:80]!r} has two fields, but an edge in SIF has "
                "three: source, interaction, target. Name a plain list of pairs .tsv or .csv."
            )
        if not edges and end_columns(fields[:3]) == [(0, 2)] and understood({fields[1]: ""}):
            nodes.clear()  # Whatever is above a header is a title.
            continue
        source, *targets = map(unescape, fields[:1] + fields[2:])
        check_edge_count(len(edges) + len(targets))
        nodes.update(dict.fromkeys((source, *targets)))
        kinds.update(dict.fromkeys(fields[1:2]))
        for target in targets:
            edges += make_edges(source, target, {"interaction": fields[1]})
    if not nodes:
        raise InputError("The file is empty.")
    # SIF allows any word, so unknown ones are suspect only in a file that has signs.
    if any(edge.signed for edge in edges):
        refuse_unread_signs("The file", edges, kinds)
    return listed_graph(edges, nodes, kinds)


def _split(text: str) -> Iterator[tuple[int, list[str]]]:
    lines = [
        (number, line.strip())
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.startswith("#")
    ]
    # Names may hold spaces only in a file with tabs. A spreadsheet saves with ; or , instead.
    tabs = any("\t" in line for _, line in lines)
    saved_with = (m for m in ";," if 2 * sum(line.count(m) > 1 for _, line in lines) > len(lines))
    separator = "\t" if tabs else next(saved_with, " ")
    kinds = {kind for _, line in lines for kind in line.split("\t")[1:2]}
    for number, line in lines:
        # A line that was added by hand to a file with tabs may have spaces.
        typed = "\t" not in line and not kinds.isdisjoint(line.split()[1:-1][:1])
        try:
            cells = next(
                csv.reader([line], delimiter=" " if typed else separator, skipinitialspace=True)
            )
        except csv.Error as error:
            raise InputError(f"line {number}: {error}.") from None
        if fields := [cell.strip() for cell in cells if cell.strip()]:
            yield number, fields


def sif_lines(graph: EdgeList, _: Rows) -> Iterator[str]:
    # A line without a tab must not look like an edge that is written with other separators.
    separators = (
        " (?=activates|inhibits|regulates|undirected|common-cause)" if graph.edges else "[ ,;]"
    )
    unsafe = f'^["#]|{separators}'
    for edge in graph.edges:
        source, target = escape(edge.source, unsafe), escape(edge.target, unsafe)
        yield f"{source}\t{interaction_of(edge)}\t{target}"
    yield from (escape(node, unsafe) for node in graph.isolated())
