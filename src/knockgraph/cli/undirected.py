"""knockgraph undirected"""

from pathlib import Path
from typing import Literal

import knockgraph as kg
from knockgraph.cli.common.console import progress_bar, say, show_table
from knockgraph.cli.common.files import Folder, as_csv
from knockgraph.cli.common.model import ModelOptions
from knockgraph.cli.common.options import Data, Out
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions

FILES = ("edges.csv", "network.graphml")


def undirected(
    *data: Data,
    out: Out[Path | None] = None,
    fdr: float = 0.05,
    shrinkage: float | None = None,
    genes: str | None = None,
    transform: Literal["auto", "none"] = "auto",
    seed: int = 0,
    reading: ReadOptions = USUAL_READING,
) -> None:
    """Fit an undirected Gaussian graphical model.

    Parameters
    ----------
    data
        The table, or one per condition.
    out
        A folder for edges.csv and network.graphml.
    fdr
        The expected share of false edges among those reported.
    shrinkage
        How far to shrink correlations, from 0 to below 1. By default it is estimated if there are
        fewer than two rows per gene, and 0 otherwise.
    genes
        all, how many responsive genes to keep beside the targets, or names separated by commas.
    transform
        none, to leave counts and skewed intensities as they are.
    seed
        The same seed gives the same answer.
    """
    from knockgraph.graph.writing import graph_text

    folder = Folder(out, reading.inputs(data), FILES)
    options = ModelOptions(genes=genes, transform=transform).as_keywords()
    with progress_bar() as progress:
        dataset = reading.read(list(data))
        model = kg.graphical_model(dataset, fdr, shrinkage, seed, progress=progress, **options)
    if out is not None:
        texts = as_csv(model.edges), graph_text(model.graph, "graphml", model.edges)
        folder.write(dict(zip(FILES, texts, strict=True)))
    say(*model.notes, model.summary())
    if len(model.edges):
        say("")
        show_table(model.edges.drop(columns="directed"), most=20)
    folder.say_written()
