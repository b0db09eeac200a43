"""Cell Ranger's feature-barcode matrices: three files in a folder, or one .h5 file."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath
from knockgraph.io.folders import is_raw
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.matrices.features import GENES, GUIDES
from knockgraph.io.matrices.hdf5 import compressed_rows, open_hdf5
from knockgraph.io.tables.cells import as_text, is_missing
from knockgraph.io.tables.reading import read_table
from knockgraph.io.text import existing_file

MOST_CELLS_IF_RAW = 100_000


def read_h5(path: FilePath) -> Annotated:
    """A matrix in HDF5. Its columns are cells, so its CSC arrays are those of our rows."""
    with open_hdf5(path) as file:
        groups = [file[key] for key in file if "indptr" in file[key]]
        if len(groups) != 1:
            raise InputError(f"{path} holds {len(groups)} genomes. Keep the cells of one.")
        group = groups[0]
        if "features" in group:
            keys = ("id", "name", "feature_type", "target_gene_id", "target_gene_name")
            lists = {key: group["features"][key] for key in keys if key in group["features"]}
        else:  # before version 3
            lists = {"id": group["genes"], "name": group["gene_names"]}
        var = pd.DataFrame({key: list(map(as_text, cells[:])) for key, cells in lists.items()})
        values = compressed_rows(group, *group["shape"][:][::-1])
        barcodes = list(map(as_text, group["barcodes"][:]))
        matrix = with_run_details(existing_file(path), values, barcodes, var)
        return matrix._replace(read_once=bool(group["data"].compression))


def with_run_details(path: Path, values: Any, barcodes: list[str], var: pd.DataFrame) -> Annotated:
    """A matrix, with its lanes and what the run left beside it."""
    output = path.absolute() if path.suffix == ".h5" else path.absolute().parent
    if len(barcodes) > MOST_CELLS_IF_RAW and is_raw(output):
        raise InputError(
            f"{path} is a raw matrix, whose {len(barcodes):,} barcodes are mostly empty droplets. "
            "Give the filtered one."
        )
    var = var.assign(name=var.get("name", var["id"]), feature_type=var.get("feature_type", GENES))
    # Guides may share a name, and are called by their ids.
    var.index = pd.Index(np.where(var.feature_type == GUIDES, var["id"], var["name"]))
    obs = pd.DataFrame(index=pd.Index(barcodes, name="barcode"))
    wells = pd.Series([barcode.rpartition("-")[2] for barcode in barcodes], obs.index, object)
    if all(map(str.isdecimal, wells)) and 1 < wells.nunique() < len(wells) / 2:
        obs["lane"] = wells.to_numpy()  # as cellranger aggr numbers them
    matrix = Annotated(str(path), values, obs, var, scale="counts")
    is_in_place = re.match(r"(sample|filtered|raw)_", output.name)
    return _with_guides(matrix, output.parent / "crispr_analysis") if is_in_place else matrix


def _with_guides(matrix: Annotated, folder: Path) -> Annotated:
    """With what Cell Ranger left beside the matrix: each guide's target, and each cell's calls."""
    places = folder / "feature_reference.csv", folder.with_name("feature_reference.csv")
    if file := next(filter(Path.is_file, places), None):
        reference = read_table(file, expect=["id"])
        for column in filter(reference.find, ("target_gene_id", "target_gene_name")):
            targets = dict(zip(reference.text("id"), reference.text(column), strict=True))
            matrix.var[column] = [targets.get(feature, "") for feature in matrix.var["id"]]
    file = folder / "protospacer_calls_per_cell.csv"
    calls = read_table(file) if file.is_file() else None
    if not (calls and calls.find("cell_barcode") and calls.find("feature_call")):
        return matrix
    called = dict(zip(calls.text("cell_barcode"), calls.text("feature_call"), strict=True))
    cells = (called.get(barcode, "") for barcode in matrix.obs.index)
    matrix.obs["feature_call"] = ["" if is_missing(c) or c == "None" else c for c in cells]
    return matrix._replace(notes=(f"{file}: its calls are the column 'feature_call'.",))
