"""``knockgraph enrich``."""

from pathlib import Path

import knockgraph as kg
from knockgraph.cli.common.console import progress_bar
from knockgraph.cli.common.files import Folder, open_network
from knockgraph.cli.common.meaning import FILES, Meaning, read_sets
from knockgraph.cli.common.options import Data, Errors, Out
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions

SETS_PER_NAME, MOST_SHOWN = 3, 60


def enrich(
    *data: Data,
    out: Out[Path | None] = None,
    gene_sets: Path | None = None,
    fdr: float = 0.05,
    se: Errors = None,
    reading: ReadOptions = USUAL_READING,
) -> None:
    """Find the gene sets that stand out, and the perturbations that act alike.

    Parameters
    ----------
    data
        The folder that learn or effects wrote, or anything that effects reads.
    out
        The folder for gene_sets.csv, groups.csv and similarity.csv. Without it, the best are shown.
    gene_sets
        A GMT file. By default, Gene Ontology for human or mouse.
    fdr
        Write the sets with at most this q-value; 1 writes every test.
    """
    from knockgraph.network.enrichment import effects_of

    folder = Folder(out, [*reading.inputs(data), se, gene_sets], FILES)
    sets = read_sets(gene_sets)
    saved = len(data) == 1 and (data[0].suffix == ".json" or (data[0] / "network.json").is_file())
    with progress_bar() as progress:
        results = open_network(data[0], None)[0] if saved else reading.effects(data, se)
        progress("Finding groups and gene sets", 0, 1)
        meaning = Meaning(effects_of(results), kg.enrich(results, sets, fdr=fdr))
        if out is not None:
            folder.write(meaning.files())
    meaning.show(SETS_PER_NAME, MOST_SHOWN)
    folder.say_written()
