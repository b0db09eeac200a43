"""Text cut into cells, at whichever separator the file uses."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, compress, cycle, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError
from knockgraph.io.tables.cells import Decimal, to_numbers

Record = tuple[int, list[str]]
"""The number of the line on which a row starts, and its cells."""

Rows = tuple[NDArray[np.float64], list[Any]]
"""The numbers of some rows, and their cells in each column of text."""

# In order of preference: a file with semicolons often has decimal commas too.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

_FEW_COLUMNS = 16
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 2**20
_DECLARED = re.compile(r'"?sep=([\t;,| ])"?', re.IGNORECASE)
_END = "\0"  # no line holds this, so a row that ends with it has run on from an open quote


def split_lines(name: str, lines: Iterable[str]) -> tuple[str, Iterator[Record]]:
    """The separator, and the rows."""
    rest = iter(lines)
    sample, size = [], 0
    for line in islice(rest, _SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) > 10:
            break
    if sample and (declared := _DECLARED.fullmatch(sample[0].rstrip("\n"))):
        separator, sample[0] = declared[1], "\n"
    else:
        filled = [line for line in sample if line.strip()]
        agreement = {candidate: _agreement(filled, candidate) for candidate in SEPARATORS}
        separator = max(agreement, key=agreement.__getitem__) if any(agreement.values()) else ","
    return separator, records(name, chain(sample, rest), separator)


def _reader(lines: Iterable[str], separator: str) -> "csv.Reader":  # type: ignore[name-defined]
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _agreement(lines: list[str], separator: str) -> int:
    """How many lines the separator cuts into the same number of cells."""
    if not any(separator in line for line in lines):
        return 0
    if separator == " ":  # titles, comments and "a, b" hold spaces that separate nothing
        lines = [line for line in lines if not re.search(r"^#|[,;]( |$)", line)]
    try:
        widths = Counter(map(len, _reader(lines, separator)))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def records(name: str, lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Record]:
    """The rows in lines that are numbered from ``first``."""
    reader = _reader(chain(lines, [_END]), separator)
    line = first
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            yield line, cells
            line = reader.line_num + first
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a cell is longer than {csv.field_size_limit():,} characters. "
            'Look for a quotation mark (") that is never closed.'
        ) from error
    raise InputError(f'{name}, line {line}: a quotation mark (") is never closed. Close it.')


def plain_rows(
    lines: list[str], separator: str, is_number: list[bool], decimal: Decimal | None
) -> Rows | None:
    """The rows of lines that are one full row each, or None if they are not."""
    if len(is_number) <= _FEW_COLUMNS or separator == " " or '"' in "".join(lines):
        return _rows_by_numpy(lines, separator, is_number, decimal)
    if set(map(str.count, lines, repeat(separator))) != {len(is_number) - 1}:
        return None
    # The numbers after the last column of text are left joined, as one cell.
    cuts = 0 if all(is_number) else len(is_number) - is_number[::-1].index(False)
    kinds, bare = is_number[: cuts + 1], map(str.rstrip, lines, repeat("\n"))
    cells = list(chain.from_iterable(map(str.split, bare, repeat(separator), repeat(cuts))))
    joined = separator.join(compress(cells, cycle(kinds)))
    numbers = to_numbers(joined, separator, decimal, (len(lines), sum(is_number)))
    text = [cells[k :: len(kinds)] for k, kind in enumerate(kinds) if not kind]
    return None if numbers is None else (numbers, text)


def _rows_by_numpy(
    lines: list[str], separator: str, is_number: list[bool], decimal: Decimal | None
) -> Rows | None:
    """The same for lines with quotation marks, runs of spaces or few columns."""
    delimiter, mask = separator.strip(" ") or None, np.array(is_number)
    load: Any = partial(np.loadtxt, lines, comments=None, delimiter=delimiter, quotechar='"')
    numbers = None
    if len(mask) <= _FEW_COLUMNS and decimal != ",":  # here NumPy's numbers are quicker
        with suppress(ValueError):
            table = load(dtype=[("", float if kind else object) for kind in mask], ndmin=1)
            columns = [table[name] for name in table.dtype.names]
            numbers = np.column_stack(list(compress(columns, mask)))
            text = list(compress(columns, ~mask))
    if numbers is None:
        with suppress(ValueError, IndexError):  # rows of another width
            table = load(dtype=object, ndmin=2)
            text, cells = list(table.T[~mask]), table[:, mask]
            numbers = to_numbers("\t".join(cells.ravel().tolist()), "\t", decimal, cells.shape)
    if numbers is None or len(numbers) != len(lines):
        return None
    # A quotation that follows a space, or runs over the end of a line, needs the csv module.
    words = "".join("".join(column.tolist()) for column in text)
    return None if '"' in words or "\n" in words else (numbers, text)
