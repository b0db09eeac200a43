"""Which format a graph file or text is in."""

import os
import re
from pathlib import Path

from knockgraph._runtime.errors import InputError, placed
from knockgraph._runtime.files import FilePath
from knockgraph.io import network_json
from knockgraph.io.formats import file_format
from knockgraph.io.graphs import bif, dot, tetrad
from knockgraph.io.graphs.edge_list import EdgeList
from knockgraph.io.graphs.edge_table import HEADINGS, frame_graph, table_graph
from knockgraph.io.graphs.model_string import MODEL_STRING, parse_model_string
from knockgraph.io.graphs.sif import parse_sif
from knockgraph.io.graphs.xml.elements import parse_xml
from knockgraph.io.graphs.xml.gpml import read_gpml
from knockgraph.io.graphs.xml.graphml import read_graphml
from knockgraph.io.graphs.xml.kgml import read_kgml
from knockgraph.io.tables.reading import read_table
from knockgraph.io.text import read_text

_XML = re.compile(r"\s*+<(?:\?xml|!|graphml|pathway)", re.IGNORECASE)
_GML = re.compile(r"(?:[^\n]*+\n){0,5}?\s*+graph\s*+\[")
_XML_READERS = {"graphml": read_graphml, "pathway": read_kgml, "Pathway": read_gpml}
_USABLE = "an edge table, GraphML, SIF, DOT, KGML or GPML"


def read_edge_list(source: FilePath) -> EdgeList:
    """The graph in a file, in the folder of a saved network, or in the text itself."""
    # Unlike pathlib, os.path does not raise for text that is too long to be a path.
    if isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110
        with placed("The graph given as text"):
            if dot.OPENING.match(source):
                return dot.parse_dot(source)
            if MODEL_STRING.fullmatch(source):
                return parse_model_string(source)
            if re.search("->|<-| -- ", source):
                return dot.parse_dot(f"dag {{ {source}\n}}")
    path = network_json.network_file(source) if os.path.isdir(source) else source  # noqa: PTH112
    if file_format(path) == "text":
        if not (text := read_text(path)) or text.isspace():
            raise InputError(f"{path} is empty.")
        with placed(path):
            if graph := parse_text(text, suffix_of(path)):
                return graph
    return table_graph(read_table(path, expect=HEADINGS))


def read_bif(path: FilePath) -> bif.DiscreteNetwork:
    """Read a BIF file with its states and tables."""
    text = read_text(path)
    with placed(path):
        return bif.parse_bif(text)


def suffix_of(path: FilePath) -> str:
    """A file's suffix in lower case, before any ``.gz``."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def parse_text(text: str, suffix: str) -> EdgeList | None:
    """The graph in a text, going by its start or its file's suffix; None for a table."""
    if _XML.match(text) or suffix in (".xml", ".graphml", ".kgml", ".gpml"):
        if (root := parse_xml(text)).tag not in _XML_READERS:
            raise InputError(f"XML of the kind <{root.tag}> is not read. Save it as {_USABLE}.")
        return _XML_READERS[root.tag](root)
    if dot.OPENING.match(text) or suffix in (".dot", ".gv", ".dagitty"):
        return dot.parse_dot(text)
    if bif.OPENING.match(text) or suffix == ".bif":
        return bif.parse_bif(text).graph
    if tetrad.NODES.search(text):
        return tetrad.parse_tetrad(text)
    if suffix == ".sif":
        return parse_sif(text)
    if MODEL_STRING.fullmatch(text):
        return parse_model_string(text)
    if _GML.match(text):
        raise InputError(f"GML is not read. Save the graph as {_USABLE}.")
    if suffix == ".json" or re.match(r'\s*+\{\s*+"', text):
        nodes, frame = network_json.parse_edges(text)
        return frame_graph(frame, nodes)
    return None
