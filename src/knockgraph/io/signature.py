"""A signature: genes, each with a change or only a direction."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.io.directions import CHANGES
from knockgraph.io.gmt import read_gmt
from knockgraph.io.tables.cells import heading, is_missing, looks_numeric, mostly_numeric
from knockgraph.io.tables.dialects import change_in, find_statistics, fold_to_log2, headings_of
from knockgraph.io.tables.reading import Table, read_table

_SIGN = {word: 1.0 if way == "up" else -1.0 for word, way in CHANGES.items()}
_SIGN |= {"same": 0.0, "unchanged": 0.0}
_GENES = "gene", "genes", "symbol", "gene symbol", "gene name", "gene id", "names", "variable"
_AMOUNTS = "change", "wanted", "effect", "value"
_PATTERNS = "direction", "sign", "regulation", "score", "scores", "weight", "z", "t", "stat"


class Signature(NamedTuple):
    """``unit`` is "log2", "log", "stated" if the file does not say, or "none" for a pattern."""

    change: pd.Series
    unit: str
    notes: tuple[str, ...] = ()


def read_signature(source: Any) -> Signature:
    """From a mapping, a Series, a DataFrame or a file. Genes without a value are left out.

    >>> read_signature({"MYC": "Down", "TP53": "up"}).change.to_dict()
    {'MYC': -1.0, 'TP53': 1.0}
    """
    if isinstance(source, Mapping | pd.Series):
        pairs = [(str(gene), value) for gene, value in source.items()]
        source = pd.DataFrame(pairs, columns=["gene", "change"])
    elif not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise InputError(
            "The wanted change is a mapping such as {'MYC': -1} or {'MYC': 'down'}, a Series, a "
            f"DataFrame or a file, but got {type(source).__name__}."
        )
    elif not isinstance(source, pd.DataFrame) and ".gmt" in Path(str(source).lower()).suffixes:
        return _from_sets(str(source), read_gmt(source))
    expect = *_GENES, *headings_of("log2"), *_AMOUNTS, "direction"
    table = read_table(source, expect=expect, name="The wanted change")
    if len(table.columns) <= 2 and all(heading(name) in _SIGN for name in table.columns):
        return _from_sets(table.name, {name: table.text(name) for name in table.columns})
    return _from_table(_with_header(table))


def _from_sets(name: str, sets: Mapping[str, list[str]]) -> Signature:
    """Lists whose names end in their direction, as MSigDB's do in _UP and _DN."""
    signs = [_SIGN.get(heading(key)) or _SIGN.get(heading(key.split("_")[-1])) for key in sets]
    if None in signs or len(set(signs)) < len(signs):
        raise InputError(
            f"{name} has the sets {listing(sets)}. Keep one whose name ends in _UP, one that ends "
            "in _DN, or both."
        )
    pairs = [(g, sign) for sign, genes in zip(signs, sets.values(), strict=True) for g in genes]
    return _signature(name, [gene for gene, _ in pairs], [sign for _, sign in pairs], "none")


def _with_header(table: Table) -> Table:
    """Two columns may come without headings, as in GSEA's .rnk."""
    last = table.columns[-1]
    if len(table.columns) != 2 or not table.columns[0] or table.header_line == 0:
        return table
    if table.find(*_GENES) or not (looks_numeric(last) or heading(last) in _SIGN):
        return table
    return replace(table.headless(), columns=("gene", "change"))


def _from_table(table: Table) -> Signature:
    genes = table.find(*_GENES)
    if genes is None:
        texts = (k for k in range(len(table.columns)) if not mostly_numeric(table.text(k)[:100]))
        genes = table.columns[next(texts, 0)]
    column, unit = _value_column(table, [name for name in table.columns if name != genes])
    cells = table.text(column)
    if any(heading(cell) in _SIGN for cell in cells):
        for row, cell in enumerate(cells):
            if heading(cell) not in _SIGN and not is_missing(cell):
                raise InputError(
                    f"{table.place(row)}: {cell[:60]!r} is not up, down or same. Give one of those "
                    "for every gene, or a number for every gene."
                )
        values, unit = np.array([_SIGN.get(heading(cell), np.nan) for cell in cells]), "none"
    elif unit == "fold":
        values, unit = _from_folds(table, column), "log2"
    elif unit == "ct":
        values, unit = -table.numbers(column), "log2"
    else:
        values = table.numbers(column)
    return _signature(table.name, table.text(genes), values, unit)


def _value_column(table: Table, others: list[str]) -> tuple[str, str]:
    statistics = find_statistics(others)
    if kind := change_in(statistics):
        return statistics[kind], "stated" if kind == "change" else kind
    for names, unit in ((["fold change", "fc"], "fold"), (_AMOUNTS, "stated"), (_PATTERNS, "none")):
        if column := table.find(*names):
            return column, unit
    if len(others) != 1:
        raise InputError(
            f"{table.name} has the columns {listing(table.columns, 12)}. Give a column of genes, "
            "and one headed 'change' with a number, or up or down, for each."
        )
    return others[0], "stated"


def _from_folds(table: Table, column: str) -> np.ndarray:
    logs = fold_to_log2(folds := table.numbers(column))
    if logs is None or np.isinf(logs).any():
        row = int(np.argmax(np.abs(folds) < 1 if logs is None else folds == 0))
        raise InputError(
            f"{table.place(row)}: {folds[row]:g} is no fold change among these. If they are "
            f"logarithms, rename {column!r} to 'log2FC'."
        )
    return logs


def _signature(name: str, genes: list[str], values: Any, unit: str) -> Signature:
    rows = pd.DataFrame({"gene": pd.Series(genes, dtype=object), "change": values}).dropna()
    rows = rows[rows["gene"] != ""].drop_duplicates()
    repeats = rows["gene"].duplicated(keep=False)
    repeated = listing(rows["gene"][repeats].unique())
    if repeats.sum() > len(rows) / 2:
        raise InputError(f"{name} has several values for {repeated}. Keep one comparison.")
    notes = [f"Left out, as they have several values: {repeated}."] * bool(repeats.any())
    return Signature(rows[~repeats].set_index("gene")["change"].astype(float), unit, tuple(notes))
