"""knockgraph simulate"""

import os
import shlex
from pathlib import Path
from typing import Literal

from knockgraph.cli.common.console import say
from knockgraph.cli.common.files import ROUNDED, Folder, as_csv
from knockgraph.cli.common.options import Out, Switch, Words, given, option_group

FILES = ("data.csv", "design.csv", "truth.csv")


@option_group()
class ScreenOptions:
    """What is drawn."""

    rows: int = 500
    """The number of unperturbed rows."""
    per_target: int | None = None
    """The number of rows in each perturbed condition; 100 by default."""
    targets: Words = ()
    """all, none, or the conditions, each a gene or A+B. By default all genes of a random network,
    eight of the example, and none of any other."""
    design: Path | None = None
    """Instead of targets, a design table, which can mix kinds and directions."""
    kind: Literal["hard", "soft"] | None = None
    """soft (the default) leaves a target's parents acting; hard cuts them off."""
    direction: Literal["down", "up"] | None = None
    """Which way targets are shifted; down by default."""
    strength: float | None = None
    """The shift, in SDs of a continuous target or as the odds that a discrete one is forced; 3 by
    default."""
    genes: int | None = None
    """The size of a random network; 20 by default."""
    degree: float | None = None
    """Its mean number of neighbours; 2 by default."""
    states: int | None = None
    """The states of each gene of a random discrete network; 3 by default."""
    hidden: float | None = None
    """The size of latent factors that act on all genes, relative to a gene's own noise."""
    counts: Switch = False
    """Write single-cell-like counts instead of exact levels."""
    feedback: int | None = None
    """How many edges close a loop in the random network; none by default."""
    pooled: Switch = False
    """Write the raw counts of a pooled CRISPRi screen, with each cell's guide and batch."""
    guides: int | None = None
    """Its guides for each target; 4 by default."""
    batches: int | None = None
    """Its batches; 3 by default."""
    bystanders: int | None = None
    """Its further genes, which nothing regulates; 100 by default."""
    seed: int = 0
    """The same seed gives the same files."""


def simulate(
    network: str,
    /,
    *,
    out: Out[Path],
    drawing: ScreenOptions = ScreenOptions(),  # noqa: B008
) -> None:
    """Draw data from a known network, and write data.csv, design.csv and truth.csv.

    Parameters
    ----------
    network
        example, sprinkler, random, random-discrete, a BIF file, NAME_edges.csv beside
        NAME_nodes.csv, or a file with any other graph.
    out
        The folder to write to.
    """
    from knockgraph.io.graphs.linear_tables import csv_pair
    from knockgraph.simulation import screen as screens

    files = (csv_pair(network) or [network]) if os.path.isfile(network) else []  # noqa: PTH113
    folder = Folder(out, [*files, drawing.design], FILES)
    options = given(drawing)
    if len(drawing.targets) == 1:
        options["targets"] = drawing.targets[0]
    screen = screens.simulate(network, **options)
    tables = zip(FILES, (screen.table, screen.design, screen.truth), strict=True)
    folder.write({name: as_csv(table, ROUNDED) for name, table in tables})
    say(
        f"Drew {len(screen.table):,} rows from a network of {len(screen.graph.nodes):,} genes and "
        f"{len(screen.graph.edges):,} edges, and wrote {', '.join(FILES)} in {out}."
    )
    data, plan, result = (str(out / name) for name in (*FILES[:2], "learned"))
    learn = ["learn", data, "--targets", screens.LABELS, "--design", plan]
    learn += ["--guides", screens.GUIDE, "--batch", screens.BATCH] * drawing.pooled + ["-o", result]
    say(f"To learn it back: knockgraph {shlex.join(learn)}")
