"""``knockgraph nearest``."""

from pathlib import Path
from typing import Literal

from knockgraph._runtime.errors import InputError
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import open_network, write_table
from knockgraph.cli.common.lists import assignments
from knockgraph.cli.common.options import (
    ContextOrMean,
    Count,
    SavedNetwork,
    Switch,
    TableOut,
    Words,
)
from knockgraph.cli.common.targets import ALL_TARGETS, TargetOptions


def nearest(
    network: SavedNetwork,
    *,
    want: Words = (),
    signature: Path | None = None,
    reverse: Switch = False,
    by: Literal["auto", "distance", "direction"] = "auto",
    pairs: bool = True,
    count: Count = 10,
    feasible: TargetOptions = ALL_TARGETS,
    context: ContextOrMean = None,
    out: TableOut = None,
) -> None:
    """Rank the perturbations and pairs that come nearest to a wanted change.

    Parameters
    ----------
    want
        GENE=-1 in the units of the effects, or GENE=up, GENE=down or GENE=same. Takes several.
    signature
        Instead, a file: genes with their changes, the results of a differential test, or a GMT.
    reverse
        Look for the opposite change, as to undo a disease's signature.
    by
        By distance the size of the change must match too. auto uses it where amounts are given.
    pairs
        Whether to rank pairs of perturbations too.
    count
        How many to list.
    """
    if bool(want) == (signature is not None):
        raise InputError("Give either --want, as in --want MYC=down, or --signature FILE.")
    for text in want:
        if not all(map(str.strip, text.rpartition("="))):
            raise InputError(f"--want {text} has no change. Write it as MYC=-1 or MYC=down.")
    loaded, file = open_network(network, context)
    wanted = signature or assignments(want, loaded.nodes)
    targets = feasible.among(loaded.nodes)
    table = loaded.nearest(wanted, count, reverse=reverse, by=by, pairs=pairs, targets=targets)
    write_table(out, table, file, signature, feasible.targets_file)
    say(*table.attrs["notes"])
    say("Similarity is at most 1. Doing nothing is at distance 1, and a perfect match at 0.\n")
    show_table(table.dropna(axis="columns", how="all").round(3))
    if out is not None:
        say(f"Wrote {out}.")
