"""``knockgraph power``."""

from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.options import Data, Repeated, Several
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions


def power(
    *data: Data,
    change: Several[float] = (-1.0, -0.5),
    cells: Several[int] = (),
    guides_per_target: Several[int] = (),
    replicates: Several[int] = (),
    genes: Repeated[str] = (),
    reading: ReadOptions = USUAL_READING,
) -> None:
    """Say, from a pilot screen, what share of changes an experiment of a given size would find.

    Parameters
    ----------
    data
        The pilot's cells or samples, or the effects.h5ad that was made from them.
    change
        The sizes of change to look for, in log2 for counts. A fall is negative.
    cells
        Cells or samples per target, over all its guides and replicates. By default, from a quarter
        of the pilot's number to four times it.
    guides_per_target
        By default, as in the pilot.
    replicates
        Donors, animals or wells per target. By default, as in the pilot.
    genes
        The genes that matter, with commas between. By default, all.
    """
    pilot = reading.effects(data)
    names = [part.strip() for name in genes for part in name.split(",")]
    table = pilot.power(change, cells, guides_per_target, replicates, genes=names)
    say(f"The share of changes found at a false discovery rate of 5% ({pilot.unit}):\n")
    show_table(table)
