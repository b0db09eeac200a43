"""Any input, opened as a labelled table or matrix."""

import os
from collections.abc import Collection
from pathlib import Path
from types import GeneratorType
from typing import Any, NamedTuple

import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph.io.folders import find_matrices, find_tables
from knockgraph.io.formats import file_format
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.matrices.cell_ranger import read_h5
from knockgraph.io.matrices.h5ad import is_anndata, read_anndata
from knockgraph.io.matrices.hdf5 import open_hdf5
from knockgraph.io.matrices.market import read_mtx
from knockgraph.io.matrices.mudata import is_mudata, read_mudata
from knockgraph.io.tables.blocks import IsText, Stream, grid_stream
from knockgraph.io.tables.cells import Decimal
from knockgraph.io.tables.gct import read_gct
from knockgraph.io.tables.geo import geo_grid, geo_samples
from knockgraph.io.tables.layout import open_grid
from knockgraph.io.tables.parquet import parquet_stream
from knockgraph.io.text import existing_file

_ONLY_FOR = {
    "layer": (("AnnData", "MuData", "h5ad", "h5mu"), "AnnData and MuData"),
    "sheet": (("excel",), "Excel workbooks"),
    "decimal": (("DataFrame", "text", "geo", "gct", "excel", "parquet"), "tables"),
}


class Input(NamedTuple):
    """A file or an object, what messages call it, and its format."""

    item: Any
    name: str
    form: str

    @property
    def path(self) -> Path | None:
        return existing_file(self.item).absolute() if is_path(self.item) else None

    @property
    def is_anndata(self) -> bool:
        return self.form in ("AnnData", "h5ad")


def is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def as_list(given: object) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple | map | GeneratorType) else [given]
    if not items:
        raise InputError("The list of files is empty. If it came from a pattern, none matched.")
    return items


def inputs_of(given: object, *, tables: bool = False) -> list[Input]:
    """One input or a list. A folder stands for its matrices or, if so asked, its ``tables``."""
    items = [file for item in as_list(given) for file in _files(item, tables)]
    inputs = [_identify(item, k if len(items) > 1 else None) for k, item in enumerate(items, 1)]
    seen: set[Path] = set()
    for path in filter(None, (each.path for each in inputs)):
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, so its rows would count twice.")
        seen.add(path.resolve())
    return inputs


def _files(item: Any, tables: bool) -> list[Any]:
    if not (is_path(item) and os.path.isdir(folder := Path(item).expanduser())):  # noqa: PTH112
        return [item]
    if found := find_matrices(folder) or (find_tables(folder) if tables else []):
        return found
    if tables:
        raise InputError(f"{item} is a folder with no table in it.")
    raise InputError(
        f"{item} is a folder, and holds no filtered matrix of Cell Ranger's or Parse's (matrix.mtx "
        "or filtered_feature_bc_matrix.h5). Give the path of a file, or of several."
    )


def _identify(item: Any, number: int | None) -> Input:
    if is_path(item):
        form = file_format(item)
        return Input(item, str(item), _hdf5_format(item) if form == "hdf5" else form)
    if isinstance(item, pd.DataFrame):
        form = "DataFrame"
    elif is_mudata(item) or is_anndata(item):
        form = "MuData" if is_mudata(item) else "AnnData"
    else:
        raise InputError(
            "The data must be a path, a list of paths, a DataFrame, an AnnData or a MuData, but "
            f"are of type {type(item).__name__}. Put an array in a DataFrame, with the genes as "
            "column names."
        )
    return Input(item, f"{form} {number}" if number else f"The {form}", form)


def _hdf5_format(path: Any) -> str:
    with open_hdf5(path) as file:
        if "mod" in file:
            return "h5mu"
        has_barcodes = any(f"{key}/barcodes" in file and f"{key}/indptr" in file for key in file)
        return "h5" if has_barcodes and "obs" not in file else "h5ad"


def open_input(
    given: Input,
    is_text: IsText,
    expect: Collection[str] = (),
    *,
    layer: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> Annotated | Stream | pd.DataFrame:
    """The input as it was saved. ``expect`` holds headings that help to find a table's header."""
    item, name, form = given
    for option, value in (("layer", layer), ("sheet", sheet), ("decimal", decimal)):
        if value is not None and form not in _ONLY_FOR[option][0]:
            raise InputError(f"{name}: the {option} option is only for {_ONLY_FOR[option][1]}.")
    match form:
        case "DataFrame":
            return item
        case "AnnData" | "h5ad" | "MuData" | "h5mu":
            with open_hdf5(item) as opened:
                return (read_anndata if given.is_anndata else read_mudata)(name, opened, layer)
        case "h5":
            return read_h5(item)
        case "mtx":
            return read_mtx(item)
        case "parquet":
            return parquet_stream(item, is_text)
        case "geo":
            samples = geo_samples(item).drop_duplicates("sample").set_index("sample")
            grid = geo_grid(item)
        case "gct":
            grid, samples = read_gct(item)
        case _:
            return grid_stream(open_grid(item, sheet, expect), is_text, decimal)
    details = len(grid.columns) - len(samples) if form == "gct" else 1
    stream = grid_stream(grid, lambda heading, k: k < details or is_text(heading, k), decimal)
    return stream._replace(samples=samples)
