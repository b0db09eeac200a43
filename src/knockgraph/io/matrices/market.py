"""Matrix Market files, whose genes and cells are listed beside them by Cell Ranger or by Parse."""

import gzip
import re
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from knockgraph._runtime.errors import InputError, refusing
from knockgraph._runtime.files import FilePath
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.matrices.cell_ranger import with_run_details
from knockgraph.io.matrices.features import assay_named
from knockgraph.io.tables.delimited import split_lines
from knockgraph.io.tables.reading import read_table
from knockgraph.io.text import check_gzip, existing_file, read_lines

MAX_ENTRIES = 1_000_000_000

_ENDINGS = (".tsv.gz", ".tsv", ".txt.gz", ".txt", ".csv.gz", ".csv")


def read_mtx(path: FilePath) -> Annotated:
    file = existing_file(path)
    if (cells := _beside(file, "cell_metadata")) and not _beside(file, "barcodes"):
        return _read_parse(file, cells)
    features, barcodes = _rows(file, "features", "genes"), _rows(file, "barcodes")
    values = _values(file, len(barcodes), len(features), cells_in_rows=False)
    columns = list(zip(*features, strict=False))[:3]
    if len(columns) == 3 and all(map(assay_named, set(columns[0]))):
        raise InputError(f"List the features beside {path} as id, name and type, in that order.")
    var = pd.DataFrame(dict(zip(("id", "name", "feature_type"), columns, strict=False)))
    return with_run_details(file, values, [cells[0] for cells in barcodes], var)


def _read_parse(file: Path, cells: Path) -> Annotated:
    """Parse Biosciences has a row per cell, and lists with headings."""
    genes = _required(file, "all_genes", "genes", "all_guides")
    obs, var = (
        pd.DataFrame({name: table.text(name) for name in table.columns if name}, dtype=object)
        for table in map(read_table, (cells, genes))
    )
    values = _values(file, len(obs), len(var), cells_in_rows=True)
    obs.index = pd.Index(obs.pop("bc_wells" if "bc_wells" in obs else obs.columns[0]))
    for name in obs.columns[obs.columns.str.endswith("_count")]:
        obs[name] = pd.to_numeric(obs[name], errors="coerce").astype(float)
    names = var.get("gene_name", var.iloc[:, 0])
    var.index = pd.Index(names.where(names != "", var.iloc[:, 0]))
    return Annotated(str(file), values, obs, var, scale="counts")


def _values(file: Path, cells: int, features: int, cells_in_rows: bool) -> Any:
    from scipy.io import mminfo, mmread

    check_gzip(file)
    errors = ValueError, OverflowError, gzip.BadGzipFile
    with refusing(f"{file} is a damaged Matrix Market file", "", *errors):
        rows, columns, entries = mminfo(file)[:3]
        shape = (cells, features) if cells_in_rows else (features, cells)
        if (rows, columns) != shape or entries > MAX_ENTRIES:
            raise InputError(
                f"{file} has {rows:,} rows, {columns:,} columns and {entries:,} entries, but "
                f"{features:,} features and {cells:,} barcodes are listed beside it. "
                f"Keep the three files of one run together, with no header in the lists. The limit "
                f"is {MAX_ENTRIES:,} entries."
            )
        values = mmread(file) if cells_in_rows else mmread(file).T
    return values.tocsr() if hasattr(values, "tocsr") else values


def _beside(matrix: Path, *names: str) -> Path | None:
    """The list that has the matrix's own prefix, as GEO gives to the files of each sample."""
    prefixes = (
        re.sub(rf"({stem})?\.mtx(\.gz)?$", "", matrix.name)
        for stem in ("matrix", "count_matrix|DGE")
    )
    paths = (matrix.with_name("".join(parts)) for parts in product(prefixes, names, _ENDINGS))
    return next(filter(Path.is_file, paths), None)


def _required(matrix: Path, *names: str) -> Path:
    if (path := _beside(matrix, *names)) is None:
        raise InputError(
            f"{matrix} is a Matrix Market file, which names no genes or cells, and there is no "
            f"{names[0]}.tsv or {names[0]}.csv beside it, plain or gzipped, with the same prefix."
        )
    return path


def _rows(matrix: Path, *names: str) -> list[list[str]]:
    path = _required(matrix, *names)
    rows = (list(map(str.strip, cells)) for _, cells in split_lines(str(path), read_lines(path))[1])
    return [cells for cells in rows if any(cells)]
