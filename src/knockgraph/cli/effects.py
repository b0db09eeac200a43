"""``knockgraph effects``."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import knockgraph as kg
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import ROUNDED, Folder, as_csv
from knockgraph.cli.common.meaning import FILES, Meaning, read_sets
from knockgraph.cli.common.options import Data, Errors, GeneSets, Out, Scheduler, Threads
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions
from knockgraph.cli.common.running import RunOptions

MATRICES = ("change", "se", "q_value", "shrunken")
TABLES = (
    "perturbations",
    "guides",
    "calibration",
    "interactions",
    "context_differences",
    "trends",
    "phenotypes",
    "shared_response",
)
ANNDATA = "effects.h5ad"
MOST_SHOWN = 30


def effects(
    *data: Data,
    out: Out[Path],
    se: Errors = None,
    gene_sets: GeneSets = None,
    library: Path | None = None,
    reading: ReadOptions = USUAL_READING,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Estimate what each perturbation did to each gene.

    Parameters
    ----------
    data
        A table with a row per cell or sample, or one such file per condition. Or the results of
        another tool, to bring them into the same form.
    out
        The folder for change.csv, se.csv, q_value.csv, shrunken.csv and further tables.
    library
        A table of guides or targets and their reads in the library, to compare cell numbers with.
    """
    names = [f"{name}.csv" for name in (*MATRICES, "perturbations")]
    folder = Folder(out, [*reading.inputs(data), se, gene_sets, library], [*names, *FILES])
    sets = read_sets(gene_sets)
    with RunOptions(threads=threads, scheduler=scheduler).started() as how:
        found = reading.effects(data, se, **how)
        how["progress"]("Finding groups and gene sets", 0, 1)
        meaning = Meaning.of(found, sets)
        how["progress"]("Writing the results", 0, 1)
        folder.write(effect_files(found, library) | meaning.files())
    say(*found.notes, f"\n{found.summary()}\n")
    table = found.perturbations.sort_values("responders", ascending=False, kind="stable")
    columns = ["perturbation", "target", "cells", "change", "knockdown", "responders", "verdict"]
    columns += ["mix"] * bool("mix" in table and any(table["mix"]))
    shown = table[columns].dropna(axis="columns", how="all")
    show_table(shown.rename(columns={"knockdown": "knock-down %"}), most=MOST_SHOWN)
    meaning.show()
    folder.say_written()


def effect_files(found: "kg.Effects", library: Path | None = None) -> dict[str, str | bytes]:
    """The matrices and tables of the effects, by file name."""
    import pandas as pd

    labels = pd.DataFrame({"perturbation": [condition.label for condition in found.conditions]})
    if len(found.contexts) > 1:
        labels["context"] = found.rows["context"].to_numpy()
    tables = {
        name: pd.concat([labels, getattr(found, name).reset_index(drop=True)], axis="columns")
        for name in MATRICES
    }
    others = {name: getattr(found, name) for name in TABLES}
    if library is not None or len(found.guides):
        others["cell_numbers"] = found.cell_numbers(library)
    for name, table in others.items():
        if len(table) or (name == "context_differences" and len(found.contexts) > 1):
            unused = ["context"] * (len(found.contexts) == 1 and "context" in table)
            tables[name] = table.drop(columns=unused)
    # With these columns, read_effects can tell from the CSV files alone what each row perturbs.
    targets = pd.DataFrame(
        vars(target) | {"series": condition.series, "drug": target.is_drug or None}
        for condition in found.conditions
        for target in condition.targets
    )
    table = tables["perturbations"].join(targets[["kind", "direction"]]).assign(scale=found.scale)
    targets["subjects"] = table["perturbation"].map(found.rows.get("subjects", {}))
    optional = targets[["subjects", "series", "dose", "time", "drug"]]
    tables["perturbations"] = table.join(optional.dropna(axis="columns", how="all"))
    contents: dict[str, str | bytes] = {f"{n}.csv": as_csv(t, ROUNDED) for n, t in tables.items()}
    if find_spec("anndata"):
        with tempfile.TemporaryDirectory() as folder:
            found.to_anndata().write_h5ad(Path(folder, ANNDATA))
            contents[ANNDATA] = Path(folder, ANNDATA).read_bytes()
    return contents
