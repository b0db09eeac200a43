"""knockgraph graph: questions about a graph, which need no data."""

from decimal import Decimal
from pathlib import Path
from typing import Literal

from cyclopts import App

import knockgraph as kg
from knockgraph._runtime.files import write_atomically
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.experiments import NO_EXPERIMENTS, ExperimentOptions
from knockgraph.cli.common.files import as_csv
from knockgraph.cli.common.options import Out, Words

graph = App(
    name="graph",
    help='Ask about a graph, given as a file or as text such as "A -> B <- C".',
    help_format="plaintext",
)


@graph.command(sort_key=0)
def show(source: str, /) -> None:
    """Show how a graph is understood."""
    found = kg.read_graph(source)
    say(f"{len(found.nodes):,} nodes and {len(found.edges):,} edges.", *found.notes)
    table = found.table()
    table = table.assign(sign=table["sign"].astype("Int64").where(table["signed"]))
    table = table[["source", "target", "sign", "weight"]]
    show_table(table.assign(kind=[edge.key[1] for edge in found.edges]), most=20)


@graph.command(sort_key=1)
def separated(source: str, x: str, y: str, /, *, given: Words = ()) -> None:
    """Say whether two genes are d-separated and, if not, by which path.

    Parameters
    ----------
    given
        The genes whose values are known.
    """
    path = kg.open_path(source, x, y, given)
    condition = f" given {', '.join(given)}" if given else ""
    if path is None:
        say(f"{x} and {y} are d-separated{condition}: every path is blocked.")
        return
    say(f"{x} and {y} are not d-separated{condition}. An open path: {path}")
    for node in path.colliders:
        known = "it" if node in given else "a descendant"
        say(f"The collider {node} is open because {known} is given.")


@graph.command(sort_key=2)
def directions(source: str, /, *, experiments: ExperimentOptions = NO_EXPERIMENTS) -> None:
    """Show which directions of a DAG the experiments can establish, and why."""
    dag = kg.read_graph(source)
    show_table(kg.equivalence_class(dag, **experiments.as_keywords(dag)))


@graph.command(sort_key=3)
def equivalent(
    first: str, second: str, /, *, experiments: ExperimentOptions = NO_EXPERIMENTS
) -> None:
    """Say whether the experiments could tell two DAGs apart."""
    one, other = kg.read_graph(first), kg.read_graph(second)
    if kg.equivalent(one, other, **experiments.as_keywords(one, other)):
        say("Equivalent: no amount of such data tells them apart.")
    else:
        say("Not equivalent: enough such data would tell them apart.")


@graph.command(sort_key=4)
def count(source: str, /, *, experiments: ExperimentOptions = NO_EXPERIMENTS) -> None:
    """Count the DAGs in a DAG's class, or that a learned network leaves open."""
    dag = kg.read_graph(source)
    # Python refuses to print a whole number of several thousand digits, unless it is a Decimal.
    say(str(Decimal(kg.count_dags(dag, **experiments.as_keywords(dag)))))


@graph.command(sort_key=5)
def sample(
    source: str,
    /,
    *,
    count: int = 1,
    seed: int = 0,
    experiments: ExperimentOptions = NO_EXPERIMENTS,
) -> None:
    """Draw DAGs uniformly from the class, and print their edges as CSV.

    Parameters
    ----------
    count
        How many to draw.
    seed
        The same seed gives the same draws.
    """
    import pandas as pd

    given = kg.read_graph(source)
    dags = kg.sample_dags(given, count, seed=seed, **experiments.as_keywords(given))
    rows = [(k, edge.source, edge.target) for k, dag in enumerate(dags, 1) for edge in dag.edges]
    say(as_csv(pd.DataFrame(rows, columns=["draw", "source", "target"])).removesuffix("\n"))


@graph.command(sort_key=6)
def convert(
    source: str,
    /,
    *,
    to: Literal["csv", "graphml", "sif", "dot", "dagitty", "modelstring"],
    out: Out[Path | None] = None,
) -> None:
    """Write a graph in another format.

    Parameters
    ----------
    to
        The format.
    out
        A new file to write. Without it, the text is printed.
    """
    from knockgraph.graph.writing import graph_text

    text = graph_text(kg.read_graph(source), to)
    if out is None:
        say(text.removesuffix("\n"))
    else:
        write_atomically(out, text)
