"""Tables side by side, matched by the names of their rows and never by position."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.data.sources.source import LANE_AND_NAME, Request, Source, distinct_names
from knockgraph.data.storage import Sliced
from knockgraph.data.words import Words
from knockgraph.io.tables.cells import as_text, fold, heading, mostly_numeric, to_number
from knockgraph.io.tables.headings import names_identifier, sample_of_alignment
from knockgraph.io.tables.reading import TableSource, find_column, read_table, require_column

_HEADINGS = ("sample", "sample id", "sample name", "cell", "barcode")
_LEADING_COLUMNS = 4
"""Numbers that name a table's rows are sought among its first few columns."""


class Match(NamedTuple):
    """The columns of two tables that hold the same names, and each row's partner there or -1."""

    ours: str
    theirs: str
    rows: NDArray[np.intp]


def sample_key(name: str) -> str:
    """What the spellings of a sample's name share, R's among them.

    >>> sample_key("1h (IFN+) #2") == sample_key("X1h..IFN....2")
    True
    """
    return re.sub(r"[\W_]", "", re.sub(r"^X(?=[\W\d_])", "", sample_of_alignment(name)).casefold())


def naming_columns(source: Source, also: Collection[str] = ()) -> list[str]:
    """What could name the rows: leading columns, text, and columns headed like ``also``."""
    leading = [] if source.all_genes else source.columns[:_LEADING_COLUMNS]
    alike = (find_column(name, source.columns) for name in also)
    names = dict.fromkeys(filter(None, [source.row_names, *leading, *source.text, *alike]))

    def are_positions(name: str) -> bool:
        values = source.words(name).values
        is_unnamed = name in ("column 1", "index", "Unnamed: 0")
        return is_unnamed and set(values) <= set(map(str, range(len(values) + 1)))

    return [name for name in names if not (source.was_dropped(name) or are_positions(name))]


def match_rows(source: Source, other: Source, genes: Collection[str] = ()) -> Match:
    """Join by the two columns that have most names in common. ``genes`` are no such columns."""
    ours = [name for name in naming_columns(source) if name not in genes]
    theirs = _identifying(other, ours)
    words = cache(source.words)
    keys = cache(lambda name: set(map(sample_key, words(name).counts)) - {""})

    def agreement(pair: tuple[str, str]) -> tuple[int, bool, bool]:
        """Numbers count only under one heading, or as the rows' own labels."""
        own, is_alike = pair[0], heading(pair[0]) == heading(pair[1])
        is_numeric = mostly_numeric(words(own).values[:100])
        if is_numeric and not (is_alike or own == ours[0] or names_identifier(own)):
            return 0, False, False
        return len(keys(own) & theirs[pair[1]]), not is_numeric, is_alike

    pair = max(product(ours, theirs), key=agreement, default=None)
    if pair is None or not agreement(pair)[0]:
        raise InputError(
            f"{other.name} shares no sample names with {source.name}, and rows are never joined "
            "by position. Give both a column 'sample' with the same names or, if the samples are "
            "the columns, set the genes_in_rows option."
        )
    names = words(pair[0])
    row_of = _partners(names.counts, other.words(pair[1]).cells())
    return Match(*pair, names.each(lambda name: row_of.get(name, -1)))


def _identifying(source: Source, also: Collection[str] = ()) -> dict[str, set[str]]:
    """The names in each column that has another in most rows."""
    counts = {name: source.words(name).counts for name in naming_columns(source, also)}
    return {
        name: set(map(sample_key, own))
        for name, own in counts.items()
        if 2 * len(own) > source.n_rows
    }


def _partners(names: Collection[str], listed: list[str]) -> dict[str, int]:
    """Each name's row in the list. A looser spelling serves where it leaves no doubt."""
    free = {name: row for row, name in reversed(list(enumerate(listed))) if name}
    found: dict[str, int] = {}
    spellings: tuple[Callable[[str], str], ...] = (str, fold, sample_key)
    for spell in spellings:
        alike: dict[str, list[str]] = {}
        for name in free if len(found) < len(names) else ():
            alike.setdefault(spell(name), []).append(name)
        matches = {name: alike.get(spell(name), []) for name in names if name not in found}
        found |= {name: free[match[0]] for name, match in matches.items() if len(match) == 1}
        free = {name: row for name, row in free.items() if name not in found}
    return found


def open_samples(given: TableSource, targets: str | None) -> Source:
    """A sample sheet, all as text. Numbers are in a form that no decimal mark can change."""
    expect = [*_HEADINGS, *filter(None, [targets])]
    table = read_table(given, expect=expect, name="The sample sheet")
    if not table.n_rows:
        raise InputError(f"{table.name} has no rows. Give it a row for each sample.")
    names, repeated = distinct_names(table.columns)

    def words(k: int) -> Words:
        own = Words.of(table.text(k))
        numbers = {cell: to_number(cell, ",") for cell in own.values if table.decimal == ","}
        has_commas = numbers and None not in numbers.values() and names[k] != targets
        is_name = not k or names_identifier(names[k])
        return own.map(lambda cell: as_text(numbers[cell])) if has_commas and not is_name else own

    text: dict[str, Words | None] = {name: words(k) for k, name in enumerate(names)}
    store = Sliced(np.empty((table.n_rows, 0)))
    return Source(table.name, store, text, table.place, names, notes=table.notes, repeated=repeated)


def sample_names(sheet: Source | None) -> set[str]:
    """Everything in the sheet that could name a sample, without case or separators."""
    return set() if sheet is None else set().union(*_identifying(sheet).values())


def join_samples(source: Source, sheet: Source, request: Request) -> Source:
    """The source with the sheet's columns as annotations of its rows."""
    for name in filter(request.wants, sheet.repeated):
        raise InputError(f"{sheet.name} has several columns named {name!r}. Keep one of them.")
    if request.targets and not find_column(request.targets, [*source.text, *source.columns]):
        require_column(sheet.name, request.targets, sheet.columns)
    match = match_rows(source, sheet)
    _check_match(source, sheet, match)
    text = dict(source.text)
    for column in sheet.columns:
        if column not in source.position and not re.fullmatch(r"column \d+", column):
            words, own = sheet.words(column).take(match.rows), text.get(column)
            if own and request.wants(column) and column != match.theirs:
                _check_agreement(column, source, own, sheet.name, words)
            text[column] = own or (source.words(match.ours) if column == match.theirs else words)
    note = f"{sheet.name}: joined by {match.theirs!r} to the data's {match.ours!r}."
    if spare := sheet.n_rows - len(np.unique(match.rows)):
        note += f" {spare:,} of its rows are not in the data."
    return replace(source, text=text, notes=(*source.notes, *sheet.notes, note))


def _check_match(source: Source, sheet: Source, match: Match) -> None:
    """Each sample must have one row in the sheet, or several that say the same."""
    names, listed = source.words(match.ours), sheet.words(match.theirs)
    if match.ours == source.row_names and LANE_AND_NAME in source.text and source.scale == "counts":
        for barcode in (barcode for barcode, rows in names.counts.items() if rows > 1):
            raise InputError(
                f"{source.name}: the barcode {barcode!r} is in several lanes. In {sheet.name}, "
                f"name each cell by both, as in {source.words(LANE_AND_NAME).values[0]!r}."
            )
    for row in np.flatnonzero(match.rows < 0)[:1].tolist():
        name, unused = names.cell(row), set(listed.values[:5000]) - set(names.counts)
        raise InputError(
            f"{source.place(row)}: the sample {name!r} is not in {sheet.name}."
            f"{did_you_mean(name, unused)} Add a row for it there."
        )
    codes, firsts = np.unique(listed.codes, return_index=True)
    first = firsts[np.searchsorted(codes, listed.codes)]
    details = np.array([sheet.words(n).codes for n in naming_columns(sheet)])
    differs = (details != details[:, first]).any(axis=0)
    for row in np.flatnonzero(differs & np.isin(first, match.rows))[:1].tolist():
        raise InputError(
            f"{sheet.place(row)}: the sample {listed.cell(row)!r} is also on "
            f"{sheet.place(first[row]).rpartition(', ')[2]}, with other details. Keep one of them."
        )


def _check_agreement(column: str, source: Source, ours: Words, other: str, theirs: Words) -> None:
    """A column that two tables have must be the same in both."""
    for row in np.flatnonzero(ours.each(fold) != theirs.each(fold))[:1]:
        raise InputError(
            f"{source.place(row)}: {column!r} is {listing([ours.cell(row)])}, but "
            f"{other} says {theirs.cell(row)!r}. Keep that column in one place."
        )
