"""Tables small enough to hold: designs, sample sheets, edge lists, and priors."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph._runtime.files import FilePath
from knockgraph.io.formats import file_format
from knockgraph.io.tables.cells import (
    Decimal,
    as_text,
    clean,
    find_decimal,
    heading,
    to_number,
    why_not_number,
)
from knockgraph.io.tables.geo import geo_samples
from knockgraph.io.tables.layout import Grid, open_grid
from knockgraph.io.tables.parquet import open_parquet

TableSource: TypeAlias = FilePath | pd.DataFrame

MAX_CELLS = 50_000_000
MAX_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, each of which can be had as text or as numbers.

    A column is asked for by its position or its name. ``columns`` are exactly as written, so one
    may be empty (R's row names, a DataFrame's index) or repeated.
    """

    name: str
    columns: tuple[str, ...]
    cells: tuple[Iterable[object], ...]
    lines: Sequence[int]
    unit: str = "row"
    header_line: int = 0
    decimal: Decimal | None = "."
    notes: tuple[str, ...] = ()

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        """Where a row is, to start a message with: "design.csv, line 14"."""
        return f"{self.name}, {self.unit} {self.lines[row]}"

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that is there, in any case or spacing."""
        return next(filter(None, (find_column(name, self.columns) for name in names)), None)

    def require(self, *names: str) -> str:
        """As ``find``, but there must be one."""
        return self.find(*names) or require_column(self.name, names[0], self.columns)

    def text(self, column: str | int) -> list[str]:
        """A column's cells, trimmed. Only an empty cell is empty: "NA" may be a gene."""
        return [clean(as_text(cell)) for cell in self.cells[self._position(column)]]

    def numbers(self, column: str | int) -> NDArray[np.float64]:
        """A column's finite numbers, with NaN where one is missing."""
        position = self._position(column)
        cells = self.cells[position]
        if isinstance(cells, pd.Series) and cells.dtype.kind in "iuf":
            values = np.array(cells, dtype=np.float64)
        else:
            parsed = (to_number(cell, self.decimal) for cell in self.text(position))
            values = np.array([np.inf if value is None else value for value in parsed], float)
        for row in np.flatnonzero(np.isinf(values))[:1]:
            why = why_not_number(self.text(position)[row])
            raise InputError(f"{self.place(row)}, column {self.columns[position]!r}: {why}.")
        return values

    def headless(self) -> "Table":
        """With the header of a file as its first row of data."""
        if not self.header_line:
            return self
        cells = tuple([top, *self.text(k)] for k, top in enumerate(self.columns))
        return replace(self, cells=cells, lines=[self.header_line, *self.lines])

    def _position(self, column: str | int) -> int:
        if not isinstance(column, str):
            return column
        name = require_column(self.name, column, self.columns)
        if self.columns.count(name) > 1:
            raise InputError(f"{self.name} has several columns named {name!r}. Keep one of them.")
        return self.columns.index(name)


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column of that name or, failing that, the only one that differs in case or spacing."""
    if name in columns:
        return name
    wanted = heading(name)
    alike = {column for column in columns if heading(column) == wanted}
    return alike.pop() if len(alike) == 1 else None


def require_column(table: str, name: str, columns: Collection[str]) -> str:
    """As ``find_column``, but there must be one."""
    found = find_column(name, columns)
    if found is None:
        raise InputError(
            f"{table} has no column {name!r}.{did_you_mean(name, columns)} "
            f"Its columns are {listing(filter(None, columns), 12)}."
        )
    return found


def read_table(
    source: TableSource,
    *,
    expect: Collection[str] = (),
    sheet: str | None = None,
    name: str = "The DataFrame",
) -> Table:
    """Read a table as people save one.

    Parameters
    ----------
    source
        A DataFrame, or a file: delimited text (plain or gzipped), Excel or Parquet. Of a GEO
        series matrix, the description of the samples.
    expect
        Headings that the table may have. They help to find its header, and its sheet.
    sheet
        The sheet of a workbook.
    name
        What messages call a DataFrame.
    """
    if isinstance(source, pd.DataFrame):
        return _frame_table(name, source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A table is a path or a DataFrame, but got {type(source).__name__}.")
    form = file_format(source)
    if form in ("hdf5", "mtx"):
        raise InputError(f"{source} holds a matrix. Give this table as CSV, Excel or Parquet.")
    if form == "geo":
        return _frame_table(str(source), geo_samples(source))
    if form == "parquet":
        with open_parquet(source) as file:
            _check_size(str(source), file.metadata.num_rows, file.metadata.num_columns)
            return _frame_table(str(source), file.read().to_pandas())
    return grid_table(open_grid(source, sheet, expect))


def _check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} is past the limits for this kind of table: {MAX_ROWS:,} rows and "
            f"{MAX_CELLS:,} cells. Keep only the rows and columns that are needed."
        )


def frame_headings(frame: pd.DataFrame) -> tuple[list[str], list[pd.Series]]:
    """All headings, and the levels of the index that come first: those with a name, or text."""
    if frame.columns.nlevels > 1:
        raise InputError("The DataFrame has several levels of column names. Keep one of them.")
    headings = [clean(as_text(name)) for name in frame.columns]
    index = [
        pd.Series(level)
        for level in map(frame.index.get_level_values, range(frame.index.nlevels))
        if (as_text(level.name) not in headings if level.name else not is_numeric_dtype(level))
    ]
    return [*(as_text(level.name) for level in index), *headings], index


def _frame_table(name: str, frame: pd.DataFrame) -> Table:
    headings, index = frame_headings(frame)
    top = frame.head(100).select_dtypes(exclude="number").to_numpy(object).flat
    decimal = find_decimal((cell for cell in top if isinstance(cell, str)), None)
    cells = (*index, *(column for _, column in frame.items()))
    return Table(name, tuple(headings), cells, range(1, len(frame) + 1), decimal=decimal)


def grid_table(grid: Grid) -> Table:
    """All of a grid, but for columns with neither a heading nor content."""
    lines, rows = [], []
    for line, cells in grid.rows():
        lines.append(line)
        rows.append(cells)
        _check_size(grid.name, len(rows), len(grid.columns))
    columns = zip(grid.columns, *rows, strict=True)
    kept = [column for column in columns if any(map(str.strip, column))]
    return Table(
        name=grid.name,
        columns=tuple(column[0] for column in kept),
        cells=tuple(column[1:] for column in kept),
        lines=lines,
        unit=grid.unit,
        header_line=grid.header_line,
        decimal=find_decimal(chain.from_iterable(rows), grid.separator),
        notes=tuple(grid.notes),
    )
