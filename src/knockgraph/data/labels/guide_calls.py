"""The guides in each row: from a column, from a list of calls, or from counts."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.data.columns.roles import Roles
from knockgraph.data.columns.states import find_words, with_flags_as_digits
from knockgraph.data.controls import is_blank, is_control, is_uncalled
from knockgraph.data.groupings import Codes, membership, one_hot
from knockgraph.data.labels.guide_mixture import call_guides
from knockgraph.data.labels.splitting import LISTS, cover, without_brackets
from knockgraph.data.sources.arranging import arrange
from knockgraph.data.sources.source import FILE_COLUMN, Request, Source
from knockgraph.data.storage import pieces
from knockgraph.data.words import Words
from knockgraph.io.matrices.features import GUIDES
from knockgraph.io.tables.cells import as_text, fold
from knockgraph.io.tables.headings import names_annotation, names_batch, names_guides, names_umis
from knockgraph.io.tables.reading import find_column

_GEM_GROUP = re.compile(r"(?<=[ACGT]{8})-\d+$")
_BAR = re.compile(r"\s*\|\s*")
_COUNTED = "were called from their counts in "


class Calls(NamedTuple):
    """``carried[row, guide]``, where it came from, and the targets in a feature ``reference``."""

    names: list[str]
    carried: sparse.csr_array
    reference: dict[str, str]
    origin: str


def guide_features(source: Source) -> list[str]:
    return [name for name, assay in source.assays.items() if assay == GUIDES]


def guide_column(source: Source, roles: Roles, guides: Any) -> str | None:
    """The column that ``guides`` names; by default, one so headed whose guides recur."""
    if isinstance(guides, str):
        column = find_column(guides, [*source.text, *source.columns])
        if column is None and not Path(guides).expanduser().exists():
            raise InputError(
                f"guides is {guides!r}, which is neither a column of {source.name} nor a file."
                f"{did_you_mean(guides, source.text)}"
            )
        return column
    for name, words in source.text.items() if guides is None else ():
        if words and names_guides(name) and name not in {*roles.others, *roles.variables}:
            sizes = [size for value, size in words.counts.items() if not is_blank(value)]
            if len(sizes) > 1 and (max(sizes) > 1 or any(map(LISTS.search, words.counts))):
                return name
    return None


def calls_in_column(source: Source, column: str) -> Calls:
    names, carried = _split(source.words(column), {*guide_features(source), *source.guide_targets})
    return Calls(names, carried, source.guide_targets, f"are in {column!r}")


def calls_in_matrix(source: Source, columns: list[str]) -> Calls:
    carried = call_guides(_counts(source, columns))
    return Calls(columns, carried, source.guide_targets, _COUNTED + source.name)


def calls_in_files(source: Source, given: Any, guides: Any) -> Calls:
    """Calls or counts that are joined to the data by the cells' names; a file per lane, or one."""
    files = list(guides) if isinstance(guides, list | tuple) else [guides]
    cells = _cell_columns(source, given)
    lanes = source.text.get(FILE_COLUMN) or source.text.get("lane")
    parts = []
    for k, file in enumerate(files):
        rows = np.arange(source.n_rows)
        if lanes and len(lanes.counts) == len(files) > 1 and isinstance(given, list | tuple):
            rows = np.flatnonzero(lanes.codes == pd.unique(lanes.codes)[k])
        parts.append(_joined(source, cells, rows, file))
    names = Words.of([name for part in parts for name in part.names])
    merged = sparse.hstack([part.carried for part in parts]) @ one_hot(names.codes)
    reference = source.guide_targets | dict(chain(*(part.reference.items() for part in parts)))
    origin = parts[0].origin + (f", and {len(parts) - 1} more" if parts[1:] else "")
    return Calls(names.values, sparse.csr_array(merged > 0), reference, origin)


def _split(words: Words, known: Collection[str] = ()) -> tuple[list[str], sparse.csr_array]:
    """Guides are joined as targets are. An underscore joins those that also occur alone."""
    words = words.map(without_brackets)
    # Cell Ranger joins guides by |, and allows + within a guide's id.
    by_bar = any("|" in value or ("+" in value and value in known) for value in words.counts)
    split = _BAR.split if by_bar else LISTS.split
    listed = [split(value) if value in words.counts else [] for value in words.values]
    seen = sorted({name for names in listed for name in names})
    real = {name for name in seen if not (is_blank(name) or is_uncalled(name))}
    usual = {fold(name): name for name in reversed(seen)}
    within = {}
    for name in real:
        parts = cover(name, "_+|[/: ]", real.__contains__)
        parts = parts if real.issuperset(parts) and not is_control(name) else [name]
        within[name] = [usual[fold(part)] for part in parts]
    guides = sorted(set().union(*within.values()))
    carried = membership(listed, seen) @ membership([within.get(name, ()) for name in seen], guides)
    return guides, sparse.csr_array(carried > 0).sorted_indices()[words.codes]


def _counts(source: Source, columns: list[str]) -> sparse.csr_array:
    blocks = map(sparse.csr_array, pieces(source.store_of(columns)))
    counts = sparse.csr_array(sparse.vstack(list(blocks), format="csr"))
    if ((counts.data < 0) | (counts.data > 2**53)).any():
        raise InputError(f"{source.name} has negative or infinite values among the guide counts.")
    return counts


def _cell_columns(source: Source, given: Any) -> dict[str, list[str]]:
    """The columns that may name the cells. Numbers are names only as a DataFrame's index."""
    columns = {
        name: words.cells()
        for name, words in source.text.items()
        if words and not (names_guides(name) or names_umis(name) or names_batch(name))
        if name == source.row_names or 10 * len(words.counts) > source.n_rows
    }
    if isinstance(given, pd.DataFrame) and not columns and len(given) == source.n_rows:
        columns["the index"] = list(map(as_text, given.index))
    return columns


def _joined(source: Source, cells: dict[str, list[str]], rows: Codes, file: Any) -> Calls:
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "shape"):
        raise InputError("guides must be a column's name, a path, a DataFrame or an AnnData.")
    if isinstance(file, np.ndarray) or sparse.issparse(file):
        raise InputError(
            "guides is an array, which names neither cells nor guides. Put it in a DataFrame with "
            "the data's index, and a column per guide."
        )
    known = {name for names in cells.values() for name in names}
    listed, calls = _read_calls(file, known)
    name, row_in_file = _match_cells(cells, rows, listed)
    if not (row_in_file >= 0).any():
        example = f"cells such as {cells[name][rows[0]]!r}" if cells else "no names for its cells"
        raise InputError(
            f"The guides {calls.origin} for cells such as {listed[0]!r}, but {source.name} has "
            f"{example}. Rows are never joined by position: give both the same names."
        )
    found = row_in_file[row_in_file >= 0]
    if len(np.unique(found)) < len(found):
        twice = listed[np.bincount(found).argmax()]
        raise InputError(
            f"{source.name} has several cells named {twice!r}, so their guides cannot be told "
            "apart. Give a file of guides for each lane, in the lanes' order."
        )
    codes = np.full(source.n_rows, -1)
    codes[rows] = row_in_file
    origin = f"{calls.origin} ({len(found):,} of whose {len(listed):,} cells are in the data)"
    carried = one_hot(codes, len(listed)) @ calls.carried.astype(float)
    return calls._replace(carried=carried, origin=origin)


def _match_cells(cells: dict[str, list[str]], rows: Codes, listed: list[str]) -> tuple[str, Codes]:
    """The column that shares most names with ``listed``, and each row's position there or -1."""
    best = next(iter(cells), ""), np.full(len(rows), -1, dtype=np.intp)
    for spell in (str, lambda name: _GEM_GROUP.sub("", name)):  # Seurat drops a barcode's "-1"
        index = pd.Index(map(spell, listed))
        if index.is_unique and (best[1] < 0).all():
            for name, own in cells.items():
                found = index.get_indexer(pd.Index([spell(own[row]) for row in rows]))
                best = max(best, (name, found), key=lambda pair: (pair[1] >= 0).sum())
    return best


def _read_calls(file: Any, known: set[str]) -> tuple[list[str], Calls]:
    """The cells that a file names, each once, and their guides."""
    table = arrange(file, Request(row_names=True, genes_in_rows=False, notices=_describes_calls))
    table = replace(table, name=re.sub("^The ", "the guides' ", table.name))
    text = [name for name, words in table.text.items() if words and not names_annotation(name)]
    table = with_flags_as_digits(table, text)
    columns, worded = _cell_columns(table, file), find_words(table, text, discrete=False)
    numeric = [*table.numeric, *(name for name in text if name not in worded)]
    features = (name for name in numeric if table.all_genes or not names_annotation(name))
    counted = guide_features(table) or list(features)
    column = next((name for name in table.text if names_guides(name) and table.text[name]), None)
    if 2 * len(known.intersection(counted)) > len(counted) and (column or columns):
        names = table.words(column).cells() if column else next(iter(columns.values()))
        carried = call_guides(_counts(table, counted).T)  # the cells are the columns
        return counted, Calls(names, carried, {}, _COUNTED + table.name)
    if not columns or not (column or counted):
        raise InputError(
            f"guides: {table.name} has the columns {listing(table.columns)}. Give it a column "
            "'cell' and a column 'guide', or a column 'cell' and one of counts for each guide."
        )
    cells = Words.of(max(columns.values(), key=lambda names: len(known.intersection(names))))
    if column is None or table.all_genes:
        if len(cells.values) < table.n_rows:
            raise InputError(f"guides: {table.name} has several rows of counts for one cell.")
        return cells.cells(), calls_in_matrix(table, counted)
    return cells.values, _long_list(table, column, cells)


def _describes_calls(heading: str) -> bool:
    return names_guides(heading) or names_umis(heading)


def _long_list(table: Source, column: str, cells: Words) -> Calls:
    """Rows of a cell and its guides. Where many have a single UMI, they are counts, not calls."""
    names, carried = _split(table.words(column))
    by_cell = one_hot(cells.codes).T
    umis = next(filter(names_umis, table.columns), None)
    if umis and np.diff(carried.indptr).max() == 1:
        counts = np.nan_to_num(table.numbers(umis))
        if np.mean(counts <= 1) > 0.1:
            counted = sparse.csr_array(by_cell @ carried.multiply(counts[:, None]))
            return Calls(names, call_guides(counted), {}, _COUNTED + table.name)
    return Calls(names, sparse.csr_array(by_cell @ carried > 0), {}, f"are listed in {table.name}")
