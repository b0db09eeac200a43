"""The rows of an Excel sheet."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from knockgraph._runtime.errors import InputError, did_you_mean, listing, refusing
from knockgraph._runtime.files import FilePath
from knockgraph.io.tables.cells import as_text, fold, heading
from knockgraph.io.tables.delimited import Record
from knockgraph.io.text import check_expansion, existing_file

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_SHEET_CELLS = 50_000_000

_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError
_CELL_WITH_CONTENT = re.compile(rb"""\sr=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]{0,200}(?<!/)>""")


def excel_rows(
    path: FilePath, sheet: str | None, expect: Collection[str]
) -> tuple[str, Iterator[Record]]:
    """The name and the rows of the sheet asked for, or of the one that holds the table."""
    chosen = _holding_table(path, _sheets(path, sheet), expect)
    rows = chosen.to_python(skip_empty_area=False)
    # A label that is merged down over its replicates belongs to each of them.
    for (top, left), (bottom, right) in chosen.merged_cell_ranges or ():
        if left == right < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return chosen.name, enumerate(map(_as_texts, rows), 1)


def _as_texts(row: list[Any]) -> list[str]:
    """As `as_text` of each cell, but quicker for numbers, which are nearly all of them."""
    return [repr(cell).removesuffix(".0") if type(cell) is float else as_text(cell) for cell in row]


def sheet_tops(path: FilePath) -> dict[str, list[str]]:
    """The cells in the first rows of each sheet."""
    return {sheet.name: _top(sheet) for sheet in _sheets(path, None) if sheet.height}


def _top(sheet: Any) -> list[str]:
    return [as_text(cell) for row in sheet.to_python(nrows=30) for cell in row]


def _sheets(path: FilePath, sheet: str | None) -> list[Any]:
    from python_calamine import CalamineWorkbook

    file = existing_file(path)
    if zipfile.is_zipfile(file):
        with refusing(f"{path} is a damaged workbook", "Save it again.", *_ZIP_ERRORS):
            _check_size(path)
    # A panic in calamine is not an Exception.
    fault = f"{path} cannot be read as an Excel workbook"
    with refusing(fault, "Save it as .xlsx or CSV.", BaseException), file.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names if sheet is None else [_named(path, sheet, book.sheet_names)]
        return [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]


def _named(path: FilePath, sheet: str, names: list[str]) -> str:
    for name in names:
        if fold(name) == fold(str(sheet)):
            return name
    raise InputError(
        f"{path} has no sheet {sheet!r}.{did_you_mean(sheet, names)} It has {listing(names)}."
    )


def _holding_table(path: FilePath, sheets: list[Any], expect: Collection[str]) -> Any:
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise InputError(f"{path} is empty.")
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    wanted = set(map(heading, expect))
    found = [len(wanted & set(map(heading, _top(sheet)))) for sheet in tables]
    tables = [sheet for sheet, count in zip(tables, found, strict=True) if count == max(found)]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {listing(sheet.name for sheet in tables)}. "
            "Choose one with the sheet option, or save it as a file of its own."
        )
    return tables[0]


def _check_size(path: FilePath) -> None:
    """Refuse what calamine would run out of memory on: it holds each sheet's whole rectangle."""
    with zipfile.ZipFile(existing_file(path)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(
                f"{path} is a zip archive, but no .xlsx workbook. "
                "Unpack it, or save the table as .xlsx or CSV."
            )
        unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(path, existing_file(path).stat().st_size, unpacked)
        areas = (_area(archive, member) for member in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES or sum(areas) > MAX_SHEET_CELLS:
            raise InputError(
                f"{path} is past the limits for a workbook: {MAX_SHEET_CELLS:,} cells from A1 "
                f"to the last filled one, and {MAX_UNPACKED_BYTES // 2**30} GB unpacked. "
                "Delete stray cells far from the table, or save it as CSV."
            )


def _area(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    rows, columns, tail = 0, 0, b""
    with archive.open(member) as stream:
        while piece := stream.read(2**20):
            places = _CELL_WITH_CONTENT.findall(tail + piece)
            rows = max([rows, *map(int, {row for _, row in places})])
            columns = max([columns, *map(_column_number, {column for column, _ in places})])
            tail = piece[-256:]
    return rows * columns


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
