"""Figures of a network: which part is drawn, and in what colours."""

from collections.abc import Mapping
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.files import FilePath
from knockgraph._runtime.options import one_or_many, whole
from knockgraph.graph.drawing import figures
from knockgraph.graph.drawing.diagram import Diagram
from knockgraph.graph.drawing.engine import drawn_nodes
from knockgraph.graph.drawing.looks import CATEGORY_COLOURS
from knockgraph.graph.drawing.svg import graph_svg
from knockgraph.graph.graph import Graph
from knockgraph.io.tables.cells import fold, to_number
from knockgraph.io.tables.reading import Table, TableSource, read_table
from knockgraph.network.findings import model_of, summary
from knockgraph.network.queries.interventions import Genes
from knockgraph.network.result import Learned, graph_edges
from knockgraph.network.views.edges import REPORTED, Supports, shown_edges

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_REGULATORS = 8

Colours: TypeAlias = Mapping[str, Any] | pd.Series | TableSource


def diagram_of(network: Learned) -> Diagram:
    """What figures and the report draw."""
    perturbed = frozenset(target.name for _, target in network.experiments.worked())
    # The screen model has both edges of a loop, and each is drawn with its own sign.
    loops = () if model_of(network) == "screen" else network.experiments.feedback
    nodes = Diagram(Graph(network.nodes, ()), frozenset(network.causes), perturbed, loops)
    return with_edges(nodes, shown_edges(network.edges))


def notebook_svg(network: Learned) -> str:
    return graph_svg(diagram_of(network))


def notebook_html(network: Learned) -> str:
    """How far to believe it, its drawing, and the genes with most targets."""
    lines = [*summary(network).splitlines(), *(f"Warning: {text}" for text in network.warnings)]
    hubs = network.genes.query("out_degree > 0").nlargest(MOST_REGULATORS, "out_degree")
    hubs = hubs[["out_degree", "in_degree", "knockdown", "verdict", "responders"]].reset_index()
    table = hubs.to_html(index=False, float_format="%.0f", na_rep="") if len(hubs) else ""
    return f"<p>{'<br>'.join(map(escape, lines))}</p>{notebook_svg(network)}{table}"


def with_edges(diagram: Diagram, shown: pd.DataFrame) -> Diagram:
    """The diagram's nodes, with these rows of `shown_edges` for its edges."""
    edges = graph_edges(shown)
    ends = [(edge.source, edge.target) for edge in edges]
    return replace(
        diagram,
        graph=Graph(diagram.graph.nodes, edges),
        # With no experiment, all edges rest on the same, and dashes would tell nothing.
        support=dict(zip(ends, shown["support"], strict=True)) if diagram.perturbed else {},
        unreported=frozenset(ends[k] for k in np.flatnonzero(~shown["in_network"])),
    )


def plot(
    network: Learned,
    path: FilePath | None = None,
    *,
    threshold: float = REPORTED,
    support: Supports = None,
    replicated: bool = False,
    genes: Genes | None = None,
    neighbours: int = 0,
    around: str | None = None,
    colours: Colours | None = None,
    colour_by: str | None = None,
    size: str | float | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw the network with a legend, and save it as .svg, .png or .pdf.

    Parameters
    ----------
    threshold, support, replicated
        The edges: their least probability, their kinds of support, and whether they must
        be replicated. The defaults give the reported network.
    genes, neighbours, around
        Only these genes, and all within so many edges; or one gene's neighbourhood.
    colours, colour_by
        Numbers or words by gene, as a Series, a dict, a DataFrame or a file; and its column.
    size
        The width: "column" (89 mm), "page" (183 mm) or millimetres.
    """
    supports = None if support is None else one_or_many(support)
    shown = shown_edges(network.edges, threshold, supports, replicated)
    limits = [f"probability ≥ {threshold:g}"] * (threshold != REPORTED)
    limits += [f"support from {' or '.join(supports)}"] if supports else []
    limits += ["replication"] * bool(replicated)
    diagram = with_edges(diagram_of(network), shown).seen(limits=limits)
    steps = whole("neighbours", neighbours)
    if genes is not None:
        if around is not None or not (names := [str(name) for name in one_or_many(genes)]):
            raise InputError("Give some genes, or one gene to draw around, but not both.")
        diagram = diagram.around(names, steps)
    elif steps:
        raise InputError("neighbours counts steps from the genes that are named. Give genes too.")
    elif around is not None:
        diagram = diagram.around([around], further=True)
    elif limits and shown.empty:
        raise InputError("No edge passes these choices. Lower the threshold, or name genes.")
    return figures.draw_graph(coloured(diagram, colours, colour_by), path, size=size, ax=ax)


def coloured(diagram: Diagram, colours: Colours | None, column: str | None) -> Diagram:
    """With each node filled by its number or its word in a table."""
    if colours is None:
        if column is not None:
            raise InputError("colour_by names a column of the colours table. Give colours too.")
        return diagram
    if isinstance(colours, Mapping | pd.Series):
        series = pd.Series(colours)
        colours = series.to_frame("value" if series.name is None else str(series.name))
    if isinstance(colours, pd.DataFrame) and not isinstance(colours.index, pd.RangeIndex):
        colours = colours.reset_index(allow_duplicates=True)
    expected = ["gene"] if column is None else ["gene", column]
    table = read_table(colours, name="The table of colours", expect=expected)
    key, rows = _rows_of(drawn_nodes(diagram), table)
    others = [name for k, name in enumerate(table.columns) if k != key]
    numeric = [name for name in others if _holds_numbers(table, name, rows)]
    if column is None and len(numeric or others) != 1:
        raise InputError(
            f"{table.name} needs one column beside the genes, or colour_by to choose among "
            f"{listing(others, 12) or 'several'}."
        )
    title = (numeric or others)[0] if column is None else table.require(column)
    if _holds_numbers(table, title, rows):
        values = table.numbers(title)
        effects = {name: float(values[row]) for name, row in rows.items()}
        return replace(diagram, effects=effects, colour_title=title.replace("_", " "))
    text = table.text(title)
    words = {name: text[row] for name, row in rows.items() if text[row]}
    if not 0 < len(kinds := set(words.values())) <= len(CATEGORY_COLOURS):
        raise InputError(
            f"{title!r} has {len(kinds):,} different words for the genes in the figure. Colours "
            f"need numbers, or from 1 to {len(CATEGORY_COLOURS)} words."
        )
    return replace(diagram, categories=words)


def _holds_numbers(table: Table, column: str, rows: dict[str, int]) -> bool:
    """Whether most of the genes' cells do, so that a mistyped number is not taken for a word."""
    text = table.text(column)
    numbers = [to_number(text[row], table.decimal) for row in rows.values()]
    return sum(x is not None and not np.isnan(x) for x in numbers) > numbers.count(None)


def _rows_of(nodes: tuple[str, ...], table: Table) -> tuple[int, dict[str, int]]:
    """The column that names most of the nodes, and the row of each. Letter case may differ."""
    spelt = {fold(name): name for name in nodes} | {name: name for name in nodes}
    found = [
        pd.Series([spelt.get(cell) or spelt.get(fold(cell)) for cell in table.text(k)]).dropna()
        for k in range(len(table.columns))
    ]
    key = max(range(len(found)), key=lambda k: found[k].nunique(), default=None)
    if key is None or found[key].empty:
        raise InputError(f"{table.name} names none of the genes to draw: {listing(nodes, 3)}.")
    for row, name in found[key][found[key].duplicated()].items():
        raise InputError(f"{table.place(row)}: {name!r} is there twice. Keep one row per gene.")
    return key, {name: row for row, name in found[key].items()}
