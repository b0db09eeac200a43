"""Edge tables, with or without a header, as people type them and as databases export them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.io.graphs import vocabulary
from knockgraph.io.graphs.adjacency import as_bnlearn_means, is_matrix, matrix_graph
from knockgraph.io.graphs.attributes import DIRECTIONS, Rows, amount, flag, make_edges
from knockgraph.io.graphs.building import listed_graph, refuse_unread_signs
from knockgraph.io.graphs.edge_list import Edge, EdgeList, check_edge_count
from knockgraph.io.graphs.vocabulary import BLANK, ENDS, folded, marks_of, number, roles, sign_of
from knockgraph.io.tables.cells import (
    as_text,
    looks_numeric,
    mostly_numeric,
    to_number,
    why_not_number,
)
from knockgraph.io.tables.reading import Table, read_table
from knockgraph.io.tables.writing import csv_text

# Headings that mark the header's row. None of them is a gene, as TF and SRC are.
HEADINGS = ("source", "target", "from", "parent", "regulator")

Columns = dict[str, list[str]]
"""The cells of each attribute that a table gives."""

_HEADING_LIKE = re.compile(
    r"source|target|from|parent|child|regulat|gene|node|protein|name|col(umn)?\d|^to$|^v[12]$"
)


def end_columns(columns: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of the sources and the targets, and then of other names for them."""
    headings = [folded(column[:50]) for column in columns]
    order = sorted(range(len(headings)), key=lambda k: ("id" in headings[k], len(headings[k])))
    for patterns in ENDS:
        sources, targets = ([k for k in order if end.fullmatch(headings[k])] for end in patterns)
        if sources and targets:
            return list(zip(sources, targets, strict=False))
    return []


def frame_graph(frame: pd.DataFrame, nodes: Iterable[str] = ()) -> EdgeList:
    """The graph in a DataFrame, after any ``nodes`` that are known otherwise."""
    if frame.index.equals(frame.columns) and not isinstance(frame.index, pd.RangeIndex):
        frame = frame.rename(index=as_text).rename_axis(index=None)
    empty = frame.shape == (0, 0)
    graph = EdgeList((), ()) if empty else table_graph(read_table(frame, name="The edge table"))
    return replace(graph, nodes=tuple(dict.fromkeys((*nodes, *graph.nodes))))


def table_graph(table: Table) -> EdgeList:
    """The graph in a table."""
    if is_matrix(table):
        return matrix_graph(table)
    ends = end_columns(table.columns)
    # "gene1,gene2" is no header if those genes come again.
    if not ends or _recurs(table, ends[0]):
        table = _with_header(table)
        ends = [(0, table.columns.index("target"))]
    taken = {k for pair in ends for k in pair}
    others = {name: k for k, name in enumerate(table.columns) if k not in taken}
    notes = list(table.notes)
    columns = _attributes(table, others, notes)
    pairs = list(zip(*map(table.text, ends[0]), strict=True))
    edges, probabilities = _rows(table, pairs, columns)

    headings = {folded(table.columns[k]) for k in ends[0]}
    if headings == {"from", "to"} and not columns:
        edges = as_bnlearn_means(edges, notes)
    elif columns.keys().isdisjoint(("direction", "directed")):
        numbered = any(map(ENDS[-1][0].fullmatch, headings))
        edges = _settle_direction(edges, set(map(folded, others)), numbered, notes)
    if lone := [source for source, target in pairs if source and not target]:
        notes.append(f"Rows without a target give a node but no edge: {listing(lone)}.")
    nodes = dict.fromkeys(name for pair in pairs for name in pair if name)
    words, aliases = columns.get("interaction", ()), _aliases(table, ends)
    return listed_graph(edges, nodes, words, notes, probabilities=probabilities, aliases=aliases)


def _rows(
    table: Table, pairs: list[tuple[str, ...]], columns: Columns
) -> tuple[list[Edge], dict[tuple[str, str], float]]:
    """The edges, and the probability of every row that has one."""
    edges, probabilities = [], {}
    check_edge_count(table.n_rows)
    for row, ((source, target), *cells) in enumerate(zip(pairs, *columns.values(), strict=True)):
        attributes = dict(zip(columns, cells, strict=True))
        try:
            if target and not source:
                raise InputError(f"the edge to {target!r} has no source. Fill it in.")
            if target and flag(attributes, "in_network", True):
                edges += make_edges(source, target, attributes)
            if target and (probability := amount(attributes, "probability")) is not None:
                probabilities[source, target] = probability
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
    if columns.keys().isdisjoint(("sign", "is_inhibition")):
        refuse_unread_signs(table.name, edges, columns.get("interaction", ()))
    return edges, probabilities


def _attributes(table: Table, others: dict[str, int], notes: list[str]) -> Columns:
    """The cells of the columns that describe the edges. ``others`` are all but the two ends."""
    named = roles(others)
    columns = {
        role: list(map("; ".join, zip(*(table.text(others[name]) for name in names), strict=True)))
        for role, names in named.items()
    }
    directions = columns.get("direction", ())
    if table.find("strength") and any(0 < (number(cell) or 0) < 1 for cell in directions):
        return _bootstrap(table, notes)
    for name in (*named.get("sign", ()), *named.get("interaction", ())):
        if set(table.text(others[name])) == {"1", "2"}:
            raise InputError(
                f"{table.name}: {name!r} holds the codes 1 and 2, which tools use in different "
                "ways. Write 1 for activation and -1 for inhibition."
            )
    if "in_network" not in columns:  # our own tables have further reasons for a direction
        for row, cell in enumerate(directions):
            if not (cell.casefold() in DIRECTIONS or marks_of(cell) or _are_signs([cell])):
                raise InputError(
                    f"{table.place(row)}: the direction is {cell!r}. Write ->, <-, -|, |-, or - "
                    "for none."
                )
    if "weight" in columns:
        _settle_weights(table, columns, notes)
    words = {*columns.get("sign", ()), *columns.get("interaction", ()), *directions}
    has_signs = any(map(sign_of, words)) or "-" in "".join(columns.get("weight", ()))
    if not has_signs and columns.keys().isdisjoint(("is_inhibition", "in_network")):
        known = {name for names in named.values() for name in names}
        for name, k in others.items():
            if name not in known and _holds_signs(table, k):
                notes.append(f"The signs are taken from the column {name!r}.")
                return columns | {"sign": table.text(k)}
    return columns


def _holds_signs(table: Table, position: int) -> bool:
    """Whether a column with an unknown heading has only signs, and a negative one among them."""
    name, cells = table.columns[position], set(table.text(position))
    signs = {sign_of(cell) for cell in cells - {"-"}}  # without a "+", this may be a blank
    if "strand" in folded(name) or not (-1 in signs or {"+", "-"} <= cells):
        return False
    if not _are_signs(cells) and mostly_numeric(cells) and 1 in signs:
        raise InputError(
            f"{table.name}: {name!r} has positive and negative numbers. If they are the "
            "edges' signs, name the column sign or weight. If not, delete it."
        )
    return _are_signs(cells)


def _bootstrap(table: Table, notes: list[str]) -> Columns:
    """bnlearn's boot.strength: how often a pair is joined, and then how often in this direction."""
    joined, this_way = table.numbers("strength"), table.numbers("direction")
    columns = {
        "probability": joined * this_way,
        "adjacency": joined,
        "directed": this_way != 0.5,
        "in_network": (joined > 0.5) & (this_way >= 0.5),
    }
    notes.append(
        "Read as bnlearn's bootstrap: a pair of strength above 0.5 has its commoner direction."
    )
    return {role: list(map(str, values)) for role, values in columns.items()}


def _settle_direction(
    edges: list[Edge], headings: set[str], numbered: bool, notes: list[str]
) -> list[Edge]:
    """The edges of a table without a column for the direction. ``numbered`` is as gene1, gene2."""
    pairs = {(edge.source, edge.target, edge.sign) for edge in edges if edge.source != edge.target}
    mirrored = bool(pairs) and all((b, a, sign) in pairs for a, b, sign in pairs)
    acting = any(edge.signed for edge in edges) and not headings & {"weight", "score"}
    correlated = bool(headings & {"correlation", "cor", "corr", "rho"})
    if headings & vocabulary.SYMMETRIC or (numbered and (correlated or (mirrored and not acting))):
        notes.append("This is a table of associations, so its edges have no direction.")
        return [replace(edge, directed=False) for edge in edges]
    if numbered and not acting:
        notes.append(
            "The headings name no source, so each edge is taken from the first node to the second."
        )
    return edges


def _aliases(table: Table, ends: list[tuple[int, int]]) -> dict[str, tuple[str, ...]]:
    """A database names its nodes in one way, and gives symbols or ids in further columns."""
    aliases: dict[str, dict[str, None]] = defaultdict(dict)
    for pair in ends[1:]:
        for own, other in zip(ends[0], pair, strict=True):
            for node, alias in zip(table.text(own), table.text(other), strict=True):
                aliases[node][alias] = None
    return {node: tuple(filter(None, others)) for node, others in aliases.items()}


def _settle_weights(table: Table, columns: Columns, notes: list[str]) -> None:
    """Tell weights from signs, and respell the numbers with decimal points."""
    weights = [to_number(cell, table.decimal) for cell in columns["weight"]]
    stated = {weight for weight in weights if weight is None or not np.isnan(weight)}
    for row, (cell, weight) in enumerate(zip(columns["weight"], weights, strict=True)):
        if weight is None and looks_numeric(cell):
            raise InputError(f"{table.place(row)}: {why_not_number(cell)}.")
    if None not in stated:
        columns["weight"] = list(map(as_text, weights))
    if table.find("strength") and len(stated) > 1 and all(w and w < 0 for w in stated):
        raise InputError(
            f"{table.name}: every strength is negative, as bnlearn's changes of score are. Delete "
            "the column or, if the edges do inhibit, name it weight."
        )
    if stated <= {-1, 0, 1}:
        note = "The weights are signs: -1 inhibits, 1 activates, and 0 is an edge without a sign."
        notes += [note] if stated - {1} else []
        return
    if "" in columns["weight"]:
        notes.append("An edge without a weight has the weight 1.")
    if 0 in stated and "in_network" not in columns:
        columns["in_network"] = [str(weight != 0) for weight in weights]
        notes.append(f"Left out the {weights.count(0)} rows whose weight is 0.")


def _recurs(table: Table, positions: Sequence[int]) -> bool:
    """Whether a cell of the first row comes again as a name, which no heading would."""
    first = {table.columns[k] for k in positions}
    return (
        bool(table.header_line)
        and not any(folded(name) in HEADINGS for name in first)
        and any(not first.isdisjoint(table.text(k)) for k in positions)
    )


def _are_signs(cells: Iterable[str]) -> bool:
    return all(
        sign_of(c) is not None and number(c) in (None, -1, 0, 1)
        for c in set(cells)
        if c.casefold() not in BLANK
    )


def _with_header(table: Table) -> Table:
    """A table whose first row is an edge, with headings for its columns."""
    table = table.headless()
    cells = [table.text(k) for k in range(len(table.columns))]
    headings = _headings_for(cells)
    ends = [k for k, heading in enumerate(headings) if heading in ("source", "target")]
    if table.header_line:
        like_header = any(_HEADING_LIKE.search(folded(table.columns[k])) for k in ends)
        described = [k for k, name in enumerate(table.columns) if roles([name])]
        has_header = (like_header and not _recurs(table, ends)) or any(
            table.columns[k] not in cells[k][1:] for k in described
        )
    else:
        has_header = not all(column.isdecimal() for column in table.columns)
    if has_header or not headings:
        raise InputError(
            f"{table.name} has no columns named source and target; it starts with "
            f"{listing(table.columns)}. Add that header. An adjacency matrix needs the same "
            "names across its top and down its first column, and SIF needs the ending .sif."
        )
    note = f"{table.name} has no header, so its columns are taken as {', '.join(headings)}."
    return replace(table, columns=headings, notes=(*table.notes, note))


def _headings_for(cells: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """What columns without a header hold; nothing if that is unclear."""
    if len(cells) < 3:
        return ("source", "target") if len(cells) == 2 else ()
    if len(cells) > 3:  # TRRUST's fourth column lists papers
        first = _headings_for(cells[:3])
        return first + ("unused",) * (len(cells) - 3) if first[2:] == ("interaction",) else ()
    if not _are_signs(cells[2]) and _are_signs(cells[1]):
        return "source", "interaction", "target"
    # The DREAM challenges list absent edges too, with a 0.
    if set(map(to_number, cells[2])) == {0, 1}:
        return "source", "target", "in_network"
    if all(map(looks_numeric, filter(None, cells[2]))):
        return "source", "target", "weight"
    return ("source", "target", "interaction") if _are_signs(cells[2]) else ()


def csv_lines(graph: EdgeList, attributes: Rows) -> Iterator[str]:
    rows = [
        {"source": edge.source, "target": edge.target} | row
        for edge, row in zip(graph.edges, attributes, strict=True)
    ]
    rows += ({"source": node} for node in graph.isolated())
    table = pd.DataFrame(rows, columns=None if graph.edges else ["source", "target"], dtype=object)
    yield csv_text(table).removesuffix("\n")
