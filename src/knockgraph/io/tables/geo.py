"""GEO's series matrix: lines that describe the samples, and then a table with genes in rows."""

import csv
import re
from collections.abc import Iterator

import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath
from knockgraph.io.tables.layout import Grid, text_grid
from knockgraph.io.text import read_lines

_MARK = re.compile(r'\s*"?!(\w+)"?\s*?([\t,;|]|$)')
_FIELD = re.compile(r"sample_(geo_accession|title|source_name|characteristics)(?:_ch1|(_ch\d))?")


def _mark(line: str) -> tuple[str, str]:
    """The keyword of a line that starts with "!", and the separator after it."""
    return (found[1].casefold(), found[2] or "\t") if (found := _MARK.match(line)) else ("", "")


def geo_samples(path: FilePath) -> pd.DataFrame:
    """A row per sample: its accession as "sample", its title and source, and its characteristics.

    GEO leaves no gap where a sample lacks a characteristic, so one line can hold different ones.
    """
    samples: list[dict[str, str]] = []
    for line in read_lines(path):
        mark, separator = _mark(line)
        if mark == "series_matrix_table_begin":
            break
        if not (field := _FIELD.fullmatch(mark)):
            continue
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))[1:]
        samples += [{} for _ in cells[len(samples) :]]
        for sample, cell in zip(samples, cells, strict=False):
            for key, value in _fields(field[1], cell.strip()):
                key += field[2] or ""
                sample[key] = f"{sample[key]}+{value}" if sample.get(key, value) != value else value
    frame = pd.DataFrame(list(filter(None, samples))).fillna("")
    if "sample" not in frame:
        raise InputError(f"{path} has no line !Sample_geo_accession. Download it from GEO again.")
    return frame[["sample", *frame.columns.drop("sample")]]


def _fields(field: str, cell: str) -> Iterator[tuple[str, str]]:
    if field != "characteristics":
        yield from [("sample" if field == "geo_accession" else field, cell)] if cell else []
        return
    parts = [part for part in cell.split(";") if part.strip()]
    for part in parts if all(": " in part for part in parts) else [cell]:
        key, colon, value = map(str.strip, part.partition(":"))
        if key.casefold() in ("sample", "title"):
            key = f"{key} ({field})"
        yield (key, value) if colon else (field, key)


def geo_grid(path: FilePath) -> Grid:
    """The values, with a column per accession."""
    return text_grid(str(path), _table_lines(path))


def _table_lines(path: FilePath) -> Iterator[str]:
    """The file with all but its table made blank, so that lines keep their numbers."""
    inside, filled = False, 0
    for line in read_lines(path):
        mark, _ = _mark(line)
        if mark == "series_matrix_table_end":
            break
        if inside and not mark:
            filled += bool(line.strip())
        yield line if inside and not mark else "\n"
        inside = inside or mark == "series_matrix_table_begin"
    else:
        if inside:
            raise InputError(f"{path} ends inside its table, so it was cut short. Copy it again.")
    if filled < 2:
        raise InputError(
            f"{path} describes samples but holds no values, as is usual for sequencing. Read the "
            "series' supplementary table of counts, and give this file in the samples option."
        )
