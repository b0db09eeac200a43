"""Adjacency matrices, and the tools that write an undirected edge as an edge each way."""

from dataclasses import replace

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph.io.graphs.attributes import make_edges, mixed_graph_line
from knockgraph.io.graphs.edge_list import Edge, EdgeList, check_edge_count, cycle_in
from knockgraph.io.tables.cells import fold, mostly_numeric
from knockgraph.io.tables.reading import Table

# In causal-learn, entry [a, b] is the mark at a's end of the edge between a and b.
_ENDPOINTS = {(-1, 1): "->", (1, -1): "<-", (-1, -1): "--", (1, 1): "<->"}


def is_matrix(table: Table) -> bool:
    names = table.columns[1:]
    return (
        len(names) == table.n_rows > 1
        and all(names)
        and not table.columns[0].isdecimal()
        and sorted(map(fold, names)) == sorted(map(fold, table.text(0)))
        and all(mostly_numeric(table.text(k)) for k in range(1, len(table.columns)))
    )


def matrix_graph(table: Table) -> EdgeList:
    """The graph in a square table whose first column repeats its headings."""
    nodes = table.text(0)
    column = {name: k for k, name in enumerate(table.columns)}
    alike = {fold(name): k for name, k in column.items()}
    weights = np.nan_to_num(
        [table.numbers(column.get(node) or alike[fold(node)]) for node in nodes]
    ).T
    check_edge_count(int(np.count_nonzero(weights)))
    values = set(np.unique(weights)) - {0}
    mirrored = np.array_equal(weights != 0, weights.T != 0) and not weights.diagonal().any()
    symmetric = np.array_equal(weights, weights.T)
    if mirrored and not symmetric and values <= {-1, 1, 2, 3} and values - {-1, 1}:
        raise InputError(
            f"{table.name} looks like the matrix of a PAG, whose numbers are marks and not "
            "weights. Give its edges without circles as a table of source and target."
        )
    edges: list[Edge] = []
    if mirrored and -1 in values and values <= {-1, 1} and not (symmetric and 1 in values):
        how = "causal-learn's, with -1 for the tail of an edge and 1 for its head"
        for a, b in np.argwhere(np.triu(weights)):
            line = _ENDPOINTS[weights[a, b], weights[b, a]]
            edges += make_edges(nodes[a], nodes[b], mixed_graph_line(line))
    else:
        how = "symmetric, and so undirected" if symmetric else "read with sources in rows"
        for a, b in np.argwhere(np.triu(weights, 1) if symmetric else weights):
            size, sign = abs(float(weights[a, b])), 1 if weights[a, b] > 0 else -1
            edges.append(Edge(nodes[a], nodes[b], size, sign, not symmetric, signed=values != {1}))
    notes = [*table.notes, f"{table.name} is an adjacency matrix, {how}."]
    if values == {1} and not symmetric:
        edges = as_bnlearn_means(edges, notes)
    return EdgeList.from_edges(edges, nodes, notes)


def as_bnlearn_means(edges: list[Edge], notes: list[str]) -> list[Edge]:
    """Pairs listed both ways as undirected, with a note, unless the rest shows feedback."""
    pairs = {(edge.source, edge.target) for edge in edges}
    both = {(a, b) for a, b in pairs if a != b and (b, a) in pairs}
    if not both or cycle_in(pairs - both):
        return edges
    notes.append(
        "Pairs listed both ways have no direction, as in bnlearn: "
        f"{listing(sorted(f'{a} -- {b}' for a, b in both if a < b), 3)}. If they are feedback, "
        "give a table with the headings source and target."
    )
    return [replace(e, directed=(e.source, e.target) not in both) for e in edges]
