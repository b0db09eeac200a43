"""Finding the table in a file: its header among titles, its rows among blanks and totals."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, tee

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.files import FilePath
from knockgraph.io.formats import file_format
from knockgraph.io.tables.cells import clean, heading, is_missing, looks_numeric
from knockgraph.io.tables.delimited import SEPARATORS, Record, split_lines
from knockgraph.io.tables.excel import excel_rows
from knockgraph.io.text import read_lines

MAX_COLUMNS = 2_000_000

_TOP_ROWS = 100
_TOP_CELLS = 200_000
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)
_NO_DATA = re.compile(rf"\0(#[ #]|\s*\0|[\s,;|]*({_SUMMARY.pattern})\s*[\s,;|])", re.IGNORECASE)
_FRACTION = re.compile(r"\s*-?\d+[.,]\d+\s*")
_UNIT = re.compile(r"-|units?:?|\(\D+\)|\[\D+\]", re.IGNORECASE)
_EMPTY_OR_RULE = re.compile(r"[-=_:\s]*|```\w*")


@dataclass
class Grid:
    """A header, and the ``records`` below it, which can be read once. ``notes`` grow meanwhile.

    ``header`` is the row of ``columns`` as it was written. Of a text file, ``lines`` gives every
    line once more.
    """

    name: str
    columns: list[str]
    header: list[str]
    header_line: int
    records: Iterator[Record]
    separator: str | None
    notes: list[str]
    lines: Iterator[str] | None = None

    @property
    def unit(self) -> str:
        """What the numbers of the rows count."""
        return "line" if self.separator else "row"

    def rows(self, *, complete: bool = False) -> Iterator[Record]:
        """The rows of data, each as wide as the header, without the totals at the foot.

        If the rows must be ``complete``, a short one is an error, and footnotes are left out too.
        """
        width = len(self.columns)
        needed = max((k for k, name in enumerate(self.columns, 1) if name and complete), default=0)
        foot: list[Record] = []
        for line, cells in self.records:
            is_comment = cells and _is_remark(cells) and len(_filled(cells)) < max(2, width // 2)
            if is_comment or cells == self.header or _is_blank(cells):
                continue
            if _is_summary(cells) or (needed > 2 and _is_footnote(cells)):
                foot.append((line, cells))
                continue
            if foot:  # these were not at the foot after all
                yield from (self._fitted(*record, needed) for record in foot)
                foot.clear()
            yield (line, cells) if len(cells) == width else self._fitted(line, cells, needed)
        totals = [(line, cells) for line, cells in foot if _is_summary(cells)]
        notes = [f"skipped line {n}, the {_filled(row)[0]!r} row at the foot." for n, row in totals]
        if len(totals) > 3:  # so many are the rows of a condition by that name
            yield from (self._fitted(*record, needed) for record in totals)
            notes = []
        if footnotes := [cells[0] for _, cells in foot if not _is_summary(cells)]:
            notes.append(f"skipped {listing(footnotes)} at the foot, where there are no values.")
        self.notes[:] = dict.fromkeys([*self.notes, *(f"{self.name}: {note}" for note in notes)])

    def _fitted(self, line: int, cells: list[str], needed: int) -> Record:
        """A row with empty cells added to its end or taken from it, to fit the header."""
        width = len(self.columns)
        if extra := _filled(cells[width:]):
            raise InputError(
                f"{self.name}, line {line}: {len(cells)} cells under {width} headings, with "
                f"{extra[0][:60]!r} left over. Add the missing heading, or put quotation "
                "marks around a cell that holds the separator."
            )
        if len(cells) < needed:
            raise InputError(
                f"{self.name}, line {line}: only {len(cells)} of the {needed} cells. "
                "If the file was cut short, copy it again; if values are missing, write NA."
            )
        return line, cells[:width] + [""] * (width - len(cells))

    def may_skip(self, lines: list[str]) -> bool:
        """Whether one of these lines starts as a blank, a remark, a total or the header does."""
        header = (self.separator or "").join(self.header)[:20]
        # No line holds a zero byte, so one can mark each line's start for a single search.
        starts = "\0".join(["", *[line[:60] for line in lines], "."]).replace('"', "")
        return f"\0{header}" in starts or _NO_DATA.search(starts) is not None


def open_grid(path: FilePath, sheet: str | None = None, expect: Collection[str] = ()) -> Grid:
    """The table in a text file or a workbook. ``expect`` holds headings that it may have."""
    if file_format(path) == "excel":
        sheet, found = excel_rows(path, sheet, expect)
        return _find_table(f"{path}, sheet {sheet!r}", found, None, expect)
    return text_grid(str(path), read_lines(path), expect)


def text_grid(name: str, lines: Iterable[str], expect: Collection[str] = ()) -> Grid:
    """The table in lines of text."""
    lines, again = tee(lines)
    separator, found = split_lines(name, lines)
    return replace(_find_table(name, found, separator, expect), lines=again)


def _find_table(
    name: str, records: Iterator[Record], separator: str | None, expect: Collection[str]
) -> Grid:
    top = take_rows((row for row in records if not _is_blank(row[1])), _TOP_ROWS, _TOP_CELLS)
    if not top:
        raise InputError(f"{name} is empty.")
    if max(len(cells) for _, cells in top) > MAX_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
    start = _header_position([cells for _, cells in top], expect)
    line, header = top[start]
    notes = (
        [f"{name}: separated by {SEPARATORS[separator]}."] if separator not in (None, ",") else []
    )
    if start:
        notes.append(f"{name}: the header is on line {line}; what is above it was skipped.")
    columns = [clean(cell) for cell in header]
    if len(columns) > 1:
        columns[0] = columns[0].removeprefix("# ")
    below = top[start + 1 :]
    if below and all(map(_UNIT.fullmatch, _filled(below[0][1]))):
        notes.append(f"{name}: skipped line {below.pop(0)[0]}, which gives units.")
    if _lacks_corner(columns, [cells for _, cells in below]):
        columns.insert(0, "")
    return Grid(name, columns, header, line, chain(below, records), separator, notes)


def take_rows(records: Iterator[Record], most_rows: int, most_cells: int) -> list[Record]:
    """The next rows, fewer of them if they are wide."""
    taken, size = [], 0
    for record in records:
        taken.append(record)
        size += len(record[1])
        if len(taken) >= most_rows or (size > most_cells and len(taken) > 10):
            break
    return taken


def _is_blank(cells: list[str]) -> bool:
    return all(map(_EMPTY_OR_RULE.fullmatch, cells))


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def _is_remark(cells: list[str]) -> bool:
    """A comment line, as opposed to a row that starts with "#N/A" or sample "#1"."""
    return cells[0].startswith("#") and (cells[0][1:2] in " #" or len(cells) == 1)


def _header_position(rows: list[list[str]], expect: Collection[str]) -> int:
    """The first row that fills most columns: one with an expected heading, or else no caption."""
    # Over row names and a single column, the empty corner is half of the header.
    sizes = [len(_filled(cells)) + (len(cells) == 2 and not cells[0]) for cells in rows]
    plain = [k for k, cells in enumerate(rows) if not _is_remark(cells)] or [0]
    usual = sorted(sizes[k] for k in plain)[len(plain) * 3 // 4]
    wide = [k for k, size in enumerate(sizes) if size > usual / 2]
    wanted = set(map(heading, expect))
    for k in wide if wanted else ():
        if sizes[k] > 2 and any(map(_FRACTION.fullmatch, rows[k])):
            break  # the measurements have begun
        if sizes[k] > 1 and any(heading(cell) in wanted for cell in rows[k]):
            return k
    if len(rows[0]) == 1 and heading(rows[0][0]) in wanted and usual == 2:
        return 0
    for k in wide:
        following = _filled(rows[k + 1]) if k + 1 < len(rows) else []
        header_follows = bool(following) and not any(map(looks_numeric, following[1:]))
        is_caption = sizes[k] == 2 and (len(following) > 2 or rows[k][0].rstrip().endswith(":"))
        if not (header_follows and (is_caption or _is_remark(rows[k]))):
            return k
    return 0


def _lacks_corner(columns: list[str], rows: list[list[str]]) -> bool:
    """Whether each row has one cell more than the header, as when R writes row names."""
    return (
        bool(rows)
        and all(len(cells) == len(columns) + 1 for cells in rows)
        and any(cells[-1].strip() for cells in rows)
        and len({cells[0] for cells in rows}) == len(rows)
    )


def _is_footnote(cells: list[str]) -> bool:
    return " " in cells[0].strip() and not any(map(str.strip, cells[1:]))


def _is_summary(cells: list[str]) -> bool:
    first = next(filter(str.strip, cells), "")
    return _SUMMARY.fullmatch(first.strip()) is not None and all(
        looks_numeric(cell) or is_missing(cell) for cell in _filled(cells)[1:]
    )
