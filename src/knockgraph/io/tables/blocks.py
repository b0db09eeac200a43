"""Tables of any size, parsed a block of rows at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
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
    to_numbers,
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
    first = sample[0][0]
    lines = islice(grid.lines or (), first - 1, None)
    chunk = _next_lines(grid, lines)

    if guess := _guessed(grid, sample, chunk, free, decimal):
        block, numeric, decimal = guess
        parsed, first, chunk = [block], first + len(chunk), []
    else:
        # Many different fractions in every column settle the types. Anything else needs more rows.
        columns = (_different(sample, k) for k in free)
        if not all(len(own) > _FEW_VALUES and find_decimal(own[:5], None) for own in columns):
            sample += islice(rows, max(_sample_rows(grid) - len(sample), 0))
        (numeric, decimal), parsed = _types(grid, sample, free, decimal), []

    if decimal == ",":
        grid.notes.append(f"{grid.name}: numbers have decimal commas.")
    if grid.lines is None:
        rest = _by_cell(grid, chain(sample, rows), numeric, decimal)
    else:
        grid.records = iter(())  # or every further line would be kept for them
        rest = _by_line(grid, chain(chunk, lines), first, numeric, decimal)
    blocks = chain(parsed, rest)
    return Stream(grid.name, grid.columns, numeric, blocks, grid.unit, decimal, grid.notes)


def _guessed(
    grid: Grid, sample: list[Record], lines: list[str], free: list[int], decimal: Decimal | None
) -> tuple[Block, list[int], Decimal | None] | None:
    """The first block, its numeric columns and their decimal mark, going by its first row.

    Most files bear that guess out, and need no look at each cell of a larger sample. The others
    give None.
    """
    first, top = sample[0]
    numeric = [k for k in free if to_number(top[k]) is not None or looks_numeric(top[k])]
    different = dict.fromkeys([row[k] for _, row in sample for k in numeric])
    decimal = decimal or find_decimal(islice(different, _FIRST_ROWS), None)
    if decimal is None and "." in "".join(different):  # it may set off thousands
        return None
    block = _at_once(grid, lines, first, numeric, decimal)
    rows = _sample_rows(grid)
    if block is None or np.isnan(block.numbers[:rows]).all(axis=0).any():
        return None
    if decimal is None and (np.floor(block.numbers) < block.numbers).any():
        return None
    words = {cell for k in free if k in block.text for cell in block.text[k][:rows]}
    return None if any(map(looks_numeric, words)) else (block, numeric, decimal)


def _different(sample: list[Record], column: int) -> list[str]:
    return list(dict.fromkeys([row[column] for _, row in sample]))


def _sample_rows(grid: Grid) -> int:
    return min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(grid.columns) + 1)


def _types(
    grid: Grid, sample: list[Record], free: list[int], decimal: Decimal | None
) -> tuple[list[int], Decimal | None]:
    """Which of the ``free`` columns hold numbers, and their decimal mark."""
    by_column = {k: _different(sample, k) for k in free}
    different = dict.fromkeys(chain.from_iterable(by_column.values()))
    if (decimal := decimal or find_decimal(different, None)) is None and grid.separator:
        decimal = find_decimal(different, grid.separator)
        for k in free if grid.separator != "," else ():
            _check_thousands(grid, sample, k, by_column[k], decimal or ".")
    return [k for k in free if _holds_numbers(by_column[k], decimal)], decimal


def _next_lines(grid: Grid, lines: Iterator[str]) -> list[str]:
    return list(islice(lines, max(8, BLOCK_CELLS // 4 // len(grid.columns))))


def _by_line(
    grid: Grid, lines: Iterator[str], first: int, numeric: list[int], decimal: Decimal | None
) -> Iterator[Block]:
    """Many lines at once, for as long as each is a plain row. They are numbered from ``first``."""
    while chunk := _next_lines(grid, lines):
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
    if not (lines and numeric) or decimal == grid.separator or grid.may_skip(lines):
        return None
    is_number = np.zeros(len(grid.columns), bool)
    is_number[numeric] = True
    found = plain_rows(lines, grid.separator or ",", is_number.tolist(), decimal)
    if found is None or _has_empty_row(*found):
        return None
    text = dict(zip(np.flatnonzero(~is_number).tolist(), found[1], strict=True))
    return Block(np.arange(first, first + len(lines)), _narrowed(found[0]), text)


def _narrowed(numbers: NDArray[np.float64]) -> NDArray[Any]:
    """In single precision if that holds them exactly, as it does counts."""
    with np.errstate(over="ignore"):
        for rows in (numbers[:1], numbers):
            if not ((small := rows.astype(np.float32)) == rows).all():
                return numbers
    return small


def _has_empty_row(numbers: NDArray[np.float64], text: list[Any]) -> bool:
    """Whether a row has no number, and is blank, a rule or a footnote."""
    rows = np.flatnonzero(np.isnan(numbers[:, 0]))
    rows = rows[np.isnan(numbers[rows]).all(axis=1)]
    words = ([cell for column in text if (cell := column[row].strip())] for row in rows)
    return any(
        not any(cell[0].isalnum() for cell in own) or (len(own) == 1 and " " in own[0])
        for own in words
    )


def _by_cell(
    grid: Grid, rows: Iterator[Record], numeric: list[int], decimal: Decimal | None
) -> Iterator[Block]:
    text = set(range(len(grid.columns))) - set(numeric)
    while block := take_rows(rows, BLOCK_CELLS, BLOCK_CELLS // 8):
        cells = [row[k] for _, row in block for k in numeric]
        numbers = to_numbers("\0".join(cells), "\0", decimal, (len(block), len(numeric)))
        if numbers is None:
            wrong = [to_number(cell, decimal) for cell in cells].index(None)
            (line, _), k = block[wrong // len(numeric)], numeric[wrong % len(numeric)]
            place = f"{grid.name}, {grid.unit} {line}"
            way_out = " If the column is no measurement, name it in the ignore option."
            raise not_a_number(place, grid.columns[k], cells[wrong], way_out)
        lines = np.array([line for line, _ in block])
        yield Block(lines, numbers, {k: [row[k] for _, row in block] for k in text})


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
