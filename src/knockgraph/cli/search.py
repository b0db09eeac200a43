"""``knockgraph search``."""

from pathlib import Path

import knockgraph as kg
from knockgraph._runtime.files import check_file
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import write_table
from knockgraph.cli.common.model import USUAL_MODEL, USUAL_TESTS, IndependenceOptions, ModelOptions
from knockgraph.cli.common.options import Data, Out, given
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions
from knockgraph.cli.common.running import USUAL_RUN, RunOptions

HEADER = "source,target,direction"
MOST_SHOWN = 30


def search(
    *data: Data,
    out: Out[Path | None] = None,
    reading: ReadOptions = USUAL_READING,
    model: ModelOptions = USUAL_MODEL,
    testing: IndependenceOptions = USUAL_TESTS,
    running: RunOptions = USUAL_RUN,
) -> None:
    """Find the single best graph, without probabilities.

    Parameters
    ----------
    data
        A table with a row per sample and a column per gene, or one such file per condition.
    out
        A CSV file for the edges, each with what fixes its direction.
    """
    inputs = [*reading.inputs(data), *model.inputs()]
    if out is not None:
        check_file(out, inputs=inputs, signature=HEADER)
    options = model.as_keywords() | given(testing)
    with running.started() as how:
        result = kg.search(reading.read(list(data)), **options, **how)
        log_score = result.log_score
    edges = result.edges.assign(direction=result.directions)
    write_table(out, edges, *inputs)
    say(*result.notes)
    verdict = "No graph scores higher." if result.proven_optimal else "It is the best one found."
    if result.stopped_by == "time limit":
        verdict = "The time limit ended the search, so it is the best one so far."
    say(
        f"The method {result.method} gave a graph of {len(result.nodes):,} nodes and "
        f"{len(edges):,} edges, with a log score of {log_score:.2f}. {verdict}"
    )
    if len(edges):
        say("")
        marks = ["--" if why == "unknown" else "->" for why in result.directions]
        lines = edges.assign(edge=edges["source"] + " " + marks + " " + edges["target"])
        show_table(lines[["edge", "direction"]], most=None if out is None else MOST_SHOWN)
    if out is not None:
        say(f"\nWrote {out}.")
