"""A graph from whatever form the user has it in."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, placed
from knockgraph.graph.graph import Graph
from knockgraph.io.graphs.attributes import make_edges, understood
from knockgraph.io.graphs.edge_list import Edge, EdgeList
from knockgraph.io.graphs.edge_table import frame_graph
from knockgraph.io.graphs.formats import read_edge_list
from knockgraph.io.tables.cells import as_text

GraphSource: TypeAlias = Any
"""Any of the forms that `read_graph` lists."""


def read_graph(source: GraphSource) -> Graph:
    """Read a graph. Its ``notes`` say how it was understood.

    Parameters
    ----------
    source
        One of

        - (source, target) pairs, each optionally followed by a weight or a sign;
        - a DataFrame of edges, or an adjacency matrix with sources in rows;
        - a learned network, a search result, a simulation, a networkx graph or a `Graph`;
        - a file, plain or gzipped: an edge table, SIF, GraphML, KGML, GPML, DOT, dagitty, BIF,
          Tetrad's text, bnlearn's model string, or network.json or its folder;
        - the graph itself as text: edges as below, DOT, dagitty or a model string.

    Examples
    --------
    >>> read_graph("A -> B <- C, B -> D")
    Graph(4 nodes, 3 edges)
    """
    return source if isinstance(source, Graph) else Graph(**vars(_edge_list(source)))


def _edge_list(source: GraphSource) -> EdgeList:
    if isinstance(source, EdgeList):
        return source
    if isinstance(source, str | os.PathLike):
        return read_edge_list(source)
    if isinstance(source, pd.DataFrame):
        return frame_graph(source)
    if isinstance(getattr(source, "edges", None), pd.DataFrame):
        return frame_graph(source.edges, getattr(source, "nodes", ()))
    if isinstance(getattr(source, "graph", None), EdgeList):
        return source.graph
    if hasattr(source, "is_multigraph"):
        line = {} if source.is_directed() else {"drawn": "--"}
        edges = (e for item in source.edges(data=True) for e in _listed_edges(item, line))
        return EdgeList.from_edges(edges, map(as_text, source.nodes))
    is_matrix = isinstance(source, np.ndarray) and source.shape[:1] * 2 == source.shape
    if is_matrix and source.dtype.kind in "biuf":
        raise InputError("An adjacency matrix needs names. Give it as a DataFrame, or as pairs.")
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(
            f"A graph is a list of (source, target) pairs, a DataFrame or a file, but got "
            f"{type(source).__name__}."
        )
    return EdgeList.from_edges(edge for item in source for edge in _listed_edges(item, {}))


def _listed_edges(item: Any, line: dict[str, str]) -> list[Edge]:
    if isinstance(item, Edge):
        return [item]
    parts = list(item) if isinstance(item, tuple | list | np.ndarray | pd.Series) else []
    if len(parts) == 2 and all(type(name) is str and name for name in parts):
        return make_edges(parts[0], parts[1], line)
    if len(parts) not in (2, 3) or not (as_text(parts[0]) and as_text(parts[1])):
        raise InputError(
            f"{item!r:.80} is not an edge. Give a list of pairs, such as [('A', 'B'), ('B', 'C')]."
        )
    source, target, extra = as_text(parts[0]), as_text(parts[1]), parts[2] if parts[2:] else {}
    if not isinstance(extra, Mapping):
        extra = {"weight" if not isinstance(extra, str) else "sign": extra}
    with placed(f"The edge {source!r} -> {target!r}"):
        return make_edges(source, target, understood(extra) | line)
