"""Pathways as users give them: graphs or sets of genes, in a list, a folder, a table or a GMT."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.options import one_or_many
from knockgraph.graph.graph import Graph
from knockgraph.graph.reading import GraphSource, read_graph
from knockgraph.io.gmt import read_gmt
from knockgraph.io.graphs.edge_table import HEADINGS, table_graph
from knockgraph.io.graphs.formats import suffix_of
from knockgraph.io.identifiers import match_genes
from knockgraph.io.tables.cells import as_text
from knockgraph.io.tables.reading import Table, read_table
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.model.matrices import Index

MAX_GENES, MAX_EDGES = 5_000, 20_000
TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")
EXPORTED = (".xml", ".kgml", ".gpml", ".graphml", ".sif", ".dot", ".gv")


def read_pathway(source: GraphSource) -> Graph:
    """Read a graph. In a list a self-loop is a typo, but pathway databases export them freely."""
    graph = read_graph(source)
    if not graph.nodes:
        raise InputError("The pathway has no edges. Give at least one, such as ('TP53', 'Y').")
    if len(graph.nodes) > MAX_GENES + 1 or len(graph.edges) > MAX_EDGES:
        raise InputError(
            f"The pathway has {len(graph.nodes):,} nodes and {len(graph.edges):,} edges, and the "
            f"limits are {MAX_GENES:,} and {MAX_EDGES:,}. Give one pathway, not a whole database."
        )
    # A learned edge weighs as much as it is likely.
    edges = [
        e if e.probability is None else replace(e, weight=e.weight * e.probability)
        for e in graph.edges
    ]
    notes = graph.notes
    if loops := [edge.source for edge in edges if edge.weight and edge.source == edge.target]:
        if not (isinstance(source, str | os.PathLike) and suffix_of(source) in EXPORTED):
            raise InputError(
                f"The pathway has the self-loop {loops[0]} -> {loops[0]}, which the model cannot "
                "express. Remove each edge from a gene to itself."
            )
        notes += (f"Self-loops mean nothing to the model, and were left out: {listing(loops)}.",)
    kept = tuple(edge for edge in edges if edge.weight and edge.source != edge.target)
    return replace(graph, edges=kept, notes=notes)


def response_node(graph: Graph, response: str) -> str | None:
    """The node that is named like the response, or else Y."""
    alike = [name for name in graph.nodes if name.casefold() == response.casefold()]
    return next((name for name in (response, *alike, "Y") if name in graph.nodes), None)


def read_one_pathway(source: GraphSource, options: FitOptions) -> Graph:
    """As `read_pathway`, but also of a set of genes; a table of several is not merged into one."""
    named = dict(_named(source, 1))
    if len(named) != 1:
        raise InputError(
            f"The graph holds {len(named)} pathways ({listing(named)}). "
            "Give one of them, or use rank_pathways."
        )
    return read_pathway(*sets_as_graphs(named, options).values())


def sets_as_graphs(named: dict[str, Any], options: FitOptions) -> dict[str, GraphSource]:
    """Each set of genes becomes a graph, with the edges that the background has among them."""
    sets = {}
    for name, given in named.items():
        is_list = isinstance(given, list | tuple | Set | pd.Series | pd.Index | np.ndarray)
        if is_list and len(given) and all(isinstance(gene, str | Integral) for gene in given):
            names = dict.fromkeys(map(as_text, given))
            genes = [gene for gene in names if gene not in ("", options.response)]
            # Results must not depend on the order that a Python set happens to take.
            sets[name] = sorted(genes) if isinstance(given, Set) else genes
    if options.background is None:
        return named | {name: Graph(tuple(genes), ()) for name, genes in sets.items()}
    if not sets:
        raise InputError("The background supplies the edges of sets of genes, and there are none.")
    background = read_graph(options.background)
    wanted = chain(*sets.values())
    found = match_genes(wanted, background.nodes, background.aliases, options.gene_ids).found
    if not found:
        raise InputError(
            f"The background network has none of the sets' genes: it has "
            f"{listing(background.nodes, 3)}. Give both the same kind of identifier."
        )
    leaving = defaultdict(list)
    for edge in background.edges:
        if edge.source != edge.target:
            leaving[edge.source].append(edge)

    def graph_of(genes: list[str]) -> Graph:
        own = {found[gene]: gene for gene in genes if gene in found}
        among = (edge for node in own for edge in leaving[node] if edge.target in own)
        edges = tuple(replace(e, source=own[e.source], target=own[e.target]) for e in among)
        return Graph(tuple(genes), edges, (f"The background network gave {len(edges):,} edges.",))

    return named | {name: graph_of(genes) for name, genes in sets.items()}


def name_pathways(graphs: Any) -> dict[str, GraphSource]:
    """Each pathway in a mapping, a list, a folder or a table, by name."""
    if isinstance(graphs, Mapping):
        named = [(str(name), source) for name, source in graphs.items()]
    else:
        sources = [graphs] if isinstance(graphs, pd.DataFrame) else one_or_many(graphs)
        named = [pair for k, source in enumerate(sources, 1) for pair in _named(source, k)]
    if not named:
        raise InputError("There are no pathways. Give graph files, or a folder that holds some.")
    [(name, count)] = Counter(name for name, _ in named).most_common(1)
    if count > 1:
        raise InputError(f"Two pathways are named {name!r}. Rename one of them.")
    return dict(named)


def _named(source: Any, number: int) -> list[tuple[str, GraphSource]]:
    is_path = isinstance(source, str | os.PathLike) and os.path.exists(source)  # noqa: PTH110
    if is_path and Path(source).is_dir():
        files = sorted(file for file in Path(source).iterdir() if not file.name.startswith("."))
        return [pair for file in files if file.is_file() for pair in _named(file, number)]
    if is_path and suffix_of(source) == ".gmt":
        return list(read_gmt(source).items())
    if isinstance(source, pd.DataFrame) or (is_path and suffix_of(source) in TABLES):
        table = read_table(source, expect=HEADINGS, name="The edge table")
        if column := table.find("pathway"):
            names = pd.Series(table.text(column))
            if (names == "").any():
                place = table.place(int((names == "").argmax()))
                raise InputError(f"{place}: the edge has no pathway. Fill in {column!r}.")
            groups = names.groupby(names, sort=False).indices
            columns = list(map(pd.Series, table.cells))
            return [(name, _graph_in(table, columns, rows)) for name, rows in groups.items()]
    name = Path(Path(source).name.removesuffix(".gz")).stem if is_path else f"pathway {number}"
    return [(name, source)]


def _graph_in(table: Table, columns: list[pd.Series], rows: Index) -> GraphSource:
    cells = tuple(column.iloc[rows] for column in columns)
    return table_graph(replace(table, cells=cells, lines=[table.lines[row] for row in rows]))
