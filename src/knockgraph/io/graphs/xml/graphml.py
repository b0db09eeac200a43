"""GraphML, as networkx, igraph, Cytoscape and yEd write it."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from knockgraph._runtime.errors import InputError
from knockgraph.io.graphs.attributes import Rows, drawn, understood
from knockgraph.io.graphs.building import Line, drawn_graph
from knockgraph.io.graphs.edge_list import EdgeList
from knockgraph.io.graphs.names import escape

if TYPE_CHECKING:
    import networkx as nx

_YED = {"none": "", "t_shape": "|"}
_LABELS = ("name", "shared name", "label")


def read_graphml(root: Element) -> EdgeList:
    """The graph in a GraphML document. Nested graphs are flattened."""
    if len(graphs := root.findall("graph")) != 1:
        raise InputError(f"The file holds {len(graphs)} graphs. Save one to a file.")
    if root.find(".//hyperedge") is not None:
        raise InputError("The file has hyperedges. Save each as edges between pairs of nodes.")
    key_names, defaults = {}, {}
    for key in root.iter("key"):
        name = key_names[key.get("id", "")] = key.get("attr.name") or key.get("id", "")
        if key.get("for", "all") in ("edge", "all") and (default := key.findtext("default")):
            defaults[name] = default
    defaults = understood(defaults)

    lines: list[Line] = []
    for graph in root.iter("graph"):
        by_default = "false" if graph.get("edgedefault") == "undirected" else "true"
        for edge in graph.findall("edge"):
            if not edge.get("source") or not edge.get("target"):
                raise InputError(f"The edge {edge.attrib} lacks a source or a target.")
            data = _data(edge, key_names)
            tail, head = "", ">" if edge.get("directed", by_default) in ("true", "1") else ""
            # yEd calls every graph directed, and shows what is meant by the shapes at the ends.
            if (shapes := edge.find("data/*/Arrows")) is not None:
                tail, head = (
                    _YED.get(shapes.get(end, "none"), ">") for end in ("source", "target")
                )
            label = data.get("label") or edge.findtext("data//EdgeLabel", "").strip()
            attributes = drawn(defaults | understood(data), tail, head, label)
            lines.append((edge.attrib["source"], edge.attrib["target"], attributes))

    # A node that holds a graph is only a frame around others, unless an edge ends at it.
    ends = dict.fromkeys((end for line in lines for end in line[:2]), "")
    labels = {
        node.get("id", ""): _label(node, key_names)
        for node in root.iter("node")
        if node.find("graph") is None or node.get("id") in ends
    }
    return drawn_graph(labels | {end: "" for end in ends if end not in labels}, lines)


def _data(element: Element, key_names: Mapping[str, str]) -> dict[str, str]:
    values = ((data.get("key", ""), data.text or "") for data in element.findall("data"))
    return {key_names.get(key, key).lower(): text.strip() for key, text in values}


def _label(node: Element, key_names: Mapping[str, str]) -> str:
    data = _data(node, key_names)
    drawn = node.findtext("data//NodeLabel", "").strip()
    return next((data[name] for name in _LABELS if data.get(name)), drawn)


def networkx_graph(
    graph: EdgeList, attributes: Rows, text: Callable[[str], str], of_nodes: Rows | None = None
) -> "nx.DiGraph":
    """The graph in networkx, with every name and word passed through ``text``."""
    import networkx as nx

    def values(row: Mapping[str, object]) -> dict[str, object]:
        return {key: text(v) if isinstance(v, str) else v for key, v in row.items()}

    parallel = len({(edge.source, edge.target) for edge in graph.edges}) < len(graph.edges)
    network = nx.MultiDiGraph() if parallel else nx.DiGraph()
    for name, row in zip(graph.nodes, of_nodes or [{}] * len(graph.nodes), strict=True):
        network.add_nodes_from([(text(name), values(row))])
    for edge, row in zip(graph.edges, attributes, strict=True):
        network.add_edges_from([(text(edge.source), text(edge.target), values(row))])
    return network


def graphml_lines(graph: EdgeList, attributes: Rows, of_nodes: Rows | None = None) -> Iterator[str]:
    import networkx as nx

    yield '<?xml version="1.0" encoding="UTF-8"?>'
    network = networkx_graph(graph, attributes, escape, of_nodes)
    for line in nx.generate_graphml(network, named_key_ids=True):
        # networkx writes Python's spelling, which XML Schema does not allow.
        yield line.replace(">True<", ">true<").replace(">False<", ">false<")
