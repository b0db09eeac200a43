"""knockgraph check-graph"""

from pathlib import Path
from typing import Literal

import knockgraph as kg
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import Folder, as_csv
from knockgraph.cli.common.model import USUAL_MODEL, ModelOptions
from knockgraph.cli.common.options import Data, Out
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions
from knockgraph.cli.common.running import USUAL_RUN, RunOptions

FILES = ("independences.csv", "learned_edges.csv")


def check_graph(
    *data: Data,
    graph: str,
    fdr: float = 0.05,
    out: Out[Path | None] = None,
    test: Literal["auto", "fisher-z", "g2"] = "auto",
    reading: ReadOptions = USUAL_READING,
    model: ModelOptions = USUAL_MODEL,
    running: RunOptions = USUAL_RUN,
) -> None:
    """Test a graph of your own against the data.

    Parameters
    ----------
    data
        The table, or one per condition.
    graph
        Any graph file, or edges such as 'A -> B <- C'.
    fdr
        The false discovery rate at which an implied independence fails.
    out
        A folder for independences.csv, with every test, and learned_edges.csv.
    test
        By default g2 if every variable is discrete, else fisher-z.
    """
    inputs = [*reading.inputs(data), *model.inputs(), None if "->" in graph else graph]
    folder = Folder(out, inputs, FILES)
    with running.started() as how:
        options = model.as_keywords() | how
        result = kg.check_graph(reading.read(list(data)), graph, fdr=fdr, test=test, **options)
    tables = result.independences, result.learned.edges
    folder.write(dict(zip(FILES, map(as_csv, tables), strict=True)))
    say(*result.notes, result.summary())
    if len(result.failed):
        say("")
        show_table(result.failed.drop(columns="fails"), most=20)
    folder.say_written()
