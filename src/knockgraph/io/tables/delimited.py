"""Text cut into cells, at whichever separator the file uses."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError

Record = tuple[int, list[str]]
"""The number of the line on which a row starts, and its cells."""

# In order of preference: a file with semicolons often has decimal commas too.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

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
    lines: list[str], separator: str, is_number: list[bool], decimal: str | None
) -> tuple[NDArray[np.float64], NDArray[Any]] | None:
    """The numbers and the text of lines that are one full row each, or None if they are not.

    NumPy does this about six times as fast as a loop over cells, and rounds as Python does.
    """
    runs = [(float if kind else object, len(list(run))) for kind, run in groupby(is_number)]
    row = np.dtype([(str(k), kind, (size,)) for k, (kind, size) in enumerate(runs)])
    text = [k for k, kind in enumerate(is_number) if not kind]
    words: NDArray[Any] = np.empty((len(lines), 0), object)

    def load(lines: Iterable[str], **options: Any) -> NDArray[Any]:
        delimiter = separator.strip(" ") or None
        return np.loadtxt(lines, delimiter=delimiter, comments=None, quotechar='"', **options)

    def gathered(table: NDArray[Any], kind: type) -> NDArray[Any]:
        parts = [table[str(k)] for k, run in enumerate(runs) if run[0] is kind]
        return np.hstack(parts) if parts else words

    try:
        try:
            if decimal == ",":
                raise ValueError
            table = load(lines, dtype=row, ndmin=1)
            words = gathered(table, object)
        except ValueError:
            table = load(_respelt(lines, separator, decimal), dtype=row, ndmin=1)
            words = gathered(table, object)
            if text and (decimal == "," or "nan" in "".join(words.ravel().tolist())):
                words = load(lines, dtype=object, usecols=text, ndmin=2)
    except ValueError:
        return None
    joined = "".join(words.ravel().tolist())
    if len(table) != len(lines) or '"' in joined or "\n" in joined:
        return None
    return gathered(table, float), words


def _respelt(lines: list[str], separator: str, decimal: str | None) -> list[str]:
    """With decimal points, and nan for the usual missing values. This spoils any text."""
    lines = [line.replace("NA", "nan") if "N" in line else line for line in lines]
    content = "".join(["\n", *lines, "\n"]).encode(errors="replace")
    if decimal == ",":
        content = content.translate(bytes.maketrans(b".,", b"?."))
    if separator != " ":
        codes = np.frombuffer(content, np.uint8)
        ends = (codes == ord(separator)) | (codes == ord("\n"))
        empty = np.flatnonzero(ends[:-1] & ends[1:])
        empty = empty[(codes[empty] != ord("\n")) | (codes[empty + 1] != ord("\n"))]
        cuts = pairwise([0, *(empty + 1).tolist(), len(content)])
        content = b"nan".join([content[start:stop] for start, stop in cuts])
    return content.decode().split("\n")
