"""How many cells each target has: few, if it is needed for growth."""

from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.effects.significance import (
    MAD_EFFICIENCY,
    MAD_TO_SD,
    adjust_rows,
    as_normal,
    p_values,
)
from knockgraph.io.tables.cells import is_missing, label_key, mostly_numeric
from knockgraph.io.tables.reading import TableSource, read_table

_FEWEST_TARGETS = 4
_COUNT = r"\d+|[1-9]\d{0,2}([.,]\d{3})+"
"""Reads are whole, so in a column of such cells 1.200 is 1200. Only their ratios are used."""


def _read_library(source: TableSource) -> pd.Series:
    """The amount of each guide or target, from a column of names and the last one of numbers."""
    table = read_table(source, name="The library")
    cells = [table.text(k) for k in range(len(table.columns))]
    numeric = [k for k, column in enumerate(cells) if mostly_numeric(column)]
    named = [k for k in range(len(cells)) if k not in numeric]
    if not (numeric and named):
        raise InputError(f"{table.name} needs a column of guides or targets, and one of reads.")
    reads = pd.Series(cells[numeric[-1]], dtype=object)
    if reads[~reads.map(is_missing)].str.fullmatch(_COUNT).all():
        amounts = pd.to_numeric(reads.str.replace(r"\D", "", regex=True), errors="coerce")
    else:
        amounts = pd.Series(table.numbers(numeric[-1]))
    return pd.concat([amounts.groupby(list(map(label_key, cells[k]))).sum() for k in named])


def cell_number_table(effects: Any, library: TableSource | None) -> pd.DataFrame:
    """Each row's cells, against what its guides or its share of the library would give.

    The error is that of counting, and what the typical row's departure shows beyond it.
    """
    singles = effects.take([len(condition.targets) == 1 for condition in effects.conditions])
    rows, guides = singles.rows, singles.guides
    cells, share = rows["cells"].astype(float), pd.Series(1.0, rows.index)
    if len(guides):
        by_row = guides.groupby("perturbation")
        cells, share = (own.reindex(rows.index) for own in (by_row["cells"].sum(), by_row.size()))
    if library is not None:
        share = _share_of_library(singles, _read_library(library))
    table = pd.DataFrame({"context": rows["context"], "cells": cells, "share": share})
    table = table[(table["share"] > 0) & table["cells"].notna()]
    parts = [
        _compared(part) for _, part in table.groupby("context") if len(part) >= _FEWEST_TARGETS
    ]
    if not parts:
        return pd.DataFrame()
    table = pd.concat(parts).rename_axis("perturbation").reset_index()
    z = (table["change"] / table["se"]).to_numpy()
    return table.assign(q_value=adjust_rows(p_values(z)[None])[0])


def _share_of_library(singles: Any, library: pd.Series) -> pd.Series:
    """By target where the library names it, so that guides without any cell count too."""
    labels, guides = singles.rows.index, singles.guides
    targets = [condition.targets[0].name for condition in singles.conditions]
    amounts = library[~library.index.duplicated()]
    share = pd.Series(list(map(label_key, targets)), labels).map(amounts)
    if len(guides):
        of_guides = guides["guide"].map(label_key).map(amounts).groupby(guides["perturbation"])
        share = share.fillna(of_guides.sum().reindex(labels))
    if not (share > 0).any():
        raise InputError(
            f"The library names {listing(library.index, 3)}, and none is a guide or target of the "
            f"screen, such as {listing(targets, 3)}."
        )
    return share


def _compared(table: pd.DataFrame) -> pd.DataFrame:
    cells, share = table["cells"].to_numpy(), table["share"].to_numpy()
    expected = share * np.median(cells / share)
    change = np.log((cells + 0.5) / (expected + 0.5))
    counting = 1 / (np.fmin(cells, expected) + 0.5)
    beyond = max((MAD_TO_SD * np.median(np.abs(change))) ** 2 - np.median(counting), 0)
    freedom = np.full(len(cells), max(MAD_EFFICIENCY * (len(cells) - 1), 1))
    se = as_normal(change, np.sqrt(counting + beyond), freedom)
    columns = {"expected": expected, "change": change / np.log(2), "se": se / np.log(2)}
    return table.drop(columns="share").astype({"cells": int}).assign(**columns)
