"""Tables of any size, parsed a block of rows at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, tee
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, listing
from knockgraph.io.tables.cells import (
    Decimal,
    find_decimal,
    is_missing,
    looks_numeric,
    mostly_numeric,
    not_a_number,
    to_number,
)
from knockgraph.io.tables.delimited import Record, plain_rows, records
from knockgraph.io.tables.layout import Grid, take_rows

BLOCK_CELLS = 2_000_000

_FIRST_ROWS, _SAMPLE_ROWS = 100, 2000
_SAMPLE_CELLS = 100_000
_FEW_VALUES = 32

IsText = Callable[[str, int], bool]
"""Whether the column with this heading and position is text, whatever it holds."""


class Block(NamedTuple):
    """Some rows: where each is, the numeric columns, and the cells of the others by position."""

    lines: NDArray[np.int64]
    numbers: NDArray[Any]
    text: dict[int, Any]


class Stream(NamedTuple):
    """A header, and blocks that can be read once. ``notes`` are complete only after that.

    Where the format has genes in rows, ``samples`` has a row for each column that is a sample.
    """

    name: str
    columns: list[str]
    numeric: list[int]
    blocks: Iterator[Block]
    unit: str = "row"
    decimal: Decimal | None = None
    notes: Sequence[str] = ()
    samples: pd.DataFrame | None = None


def grid_stream(grid: Grid, is_text: IsText, decimal: Decimal | None) -> Stream:
    """The rows of a text file or a workbook. The first ones decide which columns hold numbers."""
    rows = grid.rows(complete=True)
    sample = take_rows(rows, _FIRST_ROWS, _SAMPLE_CELLS)
    if not sample:
        raise InputError(f"{grid.name} has no rows of data.")
    _check_header(grid, is_text)
    free = [k for k, name in enumerate(grid.columns) if name and not is_text(name, k)]
    by_column = _different_cells(sample)
    wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(grid.columns) + 1)
    # Fractions or counts in every column settle the types. Anything else needs more rows.
    if len(sample) < wanted and not (
        all(len(by_column[k]) > _FEW_VALUES and find_decimal(by_column[k][:5], None) for k in free)
        or _holds_counts(grid, sample[0], free, wanted)
    ):
        sample += islice(rows, wanted - len(sample))
        by_column = _different_cells(sample)
    different = dict.fromkeys(chain.from_iterable(by_column[k] for k in free))
    if (decimal := decimal or find_decimal(different, None)) is None and grid.separator:
        decimal = find_decimal(different, grid.separator)
        for k in free if grid.separator != "," else ():
            _check_thousands(grid, sample, k, by_column[k], decimal or ".")
    numeric = [k for k in free if _holds_numbers(by_column[k], decimal)]
    if decimal == ",":
        grid.notes.append(f"{grid.name}: numbers have decimal commas.")
    if grid.lines is None:
        blocks = _by_cell(grid, chain(sample, rows), numeric, decimal)
    else:
        grid.records = iter(())  # or every further line would be kept for them
        blocks = _by_line(grid, grid.lines, sample[0][0], numeric, decimal)
    return Stream(grid.name, grid.columns, numeric, blocks, grid.unit, decimal, grid.notes)


def _different_cells(rows: list[Record]) -> list[list[str]]:
    return [list(dict.fromkeys(cells)) for cells in zip(*(row for _, row in rows), strict=True)]


def _holds_counts(grid: Grid, top: Record, columns: list[int], rows: int) -> bool:
    """Whether these columns hold only whole numbers, in so many rows from the ``top`` one on."""
    first, cells = top
    if grid.lines is None or not all(cells[k].isdecimal() for k in columns):
        return False
    grid.lines, ahead = tee(grid.lines)
    block = _at_once(grid, list(islice(ahead, first - 1, first - 1 + rows)), first, columns, None)
    return block is not None and not (np.floor(block.numbers) < block.numbers).any()


def _by_line(
    grid: Grid, lines: Iterator[str], first: int, numeric: list[int], decimal: Decimal | None
) -> Iterator[Block]:
    """Many lines at once, from line ``first`` and for as long as each is a plain row."""
    lines = islice(lines, first - 1, None)
    while chunk := list(islice(lines, max(8, BLOCK_CELLS // 4 // len(grid.columns)))):
        if (block := _at_once(grid, chunk, first, numeric, decimal)) is None:
            grid.records = records(grid.name, chain(chunk, lines), grid.separator or ",", first)
            yield from _by_cell(grid, grid.rows(complete=True), numeric, decimal)
            return
        yield block
        first += len(chunk)


def _at_once(
    grid: Grid, lines: list[str], first: int, numeric: list[int], decimal: Decimal | None
) -> Block | None:
    """These lines as a block, if each is a plain row."""
    if not numeric or decimal == grid.separator or grid.may_skip(lines):
        return None
    is_number = np.zeros(len(grid.columns), bool)
    is_number[numeric] = True
    found = plain_rows(lines, grid.separator or ",", is_number.tolist(), decimal)
    if found is None or _has_empty_row(*found):
        return None
    text = dict(zip(np.flatnonzero(~is_number).tolist(), found[1].T, strict=True))
    return Block(np.arange(first, first + len(lines)), _narrowed(found[0]), text)


def _narrowed(numbers: NDArray[np.float64]) -> NDArray[Any]:
    """In single precision if that holds them exactly, as it does counts."""
    with np.errstate(over="ignore"):
        for rows in (numbers[:1], numbers):
            if not ((small := rows.astype(np.float32)) == rows).all():
                return numbers
    return small


def _has_empty_row(numbers: NDArray[np.float64], text: NDArray[Any]) -> bool:
    """Whether a row has no number and at most one cell of text, as a footnote has."""
    rows = np.flatnonzero(np.isnan(numbers[:, 0]))
    rows = rows[np.isnan(numbers[rows]).all(axis=1)]
    words = ([cell for cell in map(str.strip, cells) if cell] for cells in text[rows])
    return any(
        not own or (len(own) == 1 and (" " in own[0] or not own[0][0].isalnum())) for own in words
    )


def _by_cell(
    grid: Grid, rows: Iterator[Record], numeric: list[int], decimal: Decimal | None
) -> Iterator[Block]:
    text = set(range(len(grid.columns))) - set(numeric)
    while block := take_rows(rows, BLOCK_CELLS, BLOCK_CELLS // 8):
        numbers = [to_number(cells[k], decimal) for _, cells in block for k in numeric]
        if None in numbers:
            row, column = divmod(numbers.index(None), len(numeric))
            (line, cells), k = block[row], numeric[column]
            place = f"{grid.name}, {grid.unit} {line}"
            way_out = " If the column is no measurement, name it in the ignore option."
            raise not_a_number(place, grid.columns[k], cells[k], way_out)
        yield Block(
            np.array([line for line, _ in block]),
            np.array(numbers, dtype=np.float64).reshape(len(block), len(numeric)),
            {k: [cells[k] for _, cells in block] for k in text},
        )


def _holds_numbers(different: Sequence[str], decimal: Decimal | None) -> bool:
    """Among many different numbers a word is a typo. Among a few, it may be a state."""
    if all(map(str.isdecimal, different)):
        return True
    if len(different) > _FEW_VALUES:
        return mostly_numeric(different[:: len(different) // 16])
    if any(to_number(cell, decimal) is None for cell in different):
        return False
    return any(map(looks_numeric, different)) or all(map(is_missing, different))


def _check_thousands(grid: Grid, sample: list[Record], k: int, cells: list[str], mark: str) -> None:
    """Where no number proves the decimal mark, 1.234 beside 950 is likelier 1234."""
    marked = [cell for cell in cells if mark in cell and re.fullmatch(r"\s*\d+.\d{3}\s*", cell)]
    if marked and any(re.fullmatch(r"\s*[1-9]\d\d\s*", cell) for cell in cells):
        line = next(line for line, row in sample if row[k] == marked[0])
        raise InputError(
            f"{grid.name}, line {line}, column {grid.columns[k]!r}: beside whole numbers, the mark "
            f"in {marked[0]!r} may set off thousands. "
            "Give the decimal mark with the decimal option."
        )


def _check_header(grid: Grid, is_text: IsText) -> None:
    """Refuse a header of measurements. Whole numbers that differ may be gene identifiers."""
    numbers = [name for name in grid.columns if looks_numeric(name)]
    measured = not all(map(str.isdigit, numbers)) or 2 * len(set(numbers)) <= len(numbers)
    named = any(is_text(name, 1) for name in grid.columns)
    if len(numbers) >= max(2, len(grid.columns) - 1) and measured and not named:
        raise InputError(
            f"{grid.name}, {grid.unit} {grid.header_line} holds {listing(grid.columns, 3)} where "
            "the header should be. Add a first row that names the columns."
        )
