"""Input as it was found, before anything is decided about it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph.data.moments import Floats
from knockgraph.data.storage import Beside, Sliced, Store, columns_of, select
from knockgraph.data.words import Words
from knockgraph.io.identifiers import GeneIds
from knockgraph.io.tables import headings
from knockgraph.io.tables.cells import Decimal, heading, mostly_numeric, not_a_number, to_number
from knockgraph.io.tables.headings import names_annotation, names_genes

FILE_COLUMN = "file"
LANE_AND_NAME = "file and name"

MAX_ROWS = 200_000_000
MAX_VARIABLES = 500_000
MAX_VALUES = 10**12


@dataclass(frozen=True)
class Request:
    """What a reader must know beforehand, to read its input once and keep only what is needed.

    ``row_names`` asks for the column that names the rows, and ``notices`` for any other text that
    may prove useful, by its heading. ``first_rows`` stops a file after its first block.
    ``genes`` and the ``expected`` columns show which way round a table lies.
    """

    targets: str | None = None
    wanted: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    sample_headings: tuple[str, ...] | None = None
    genes_in_rows: bool | None = None
    layer: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    row_names: bool = False
    first_rows: bool = False
    genes: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    gene_ids: GeneIds | None = None
    notices: Callable[[str], bool] = lambda heading: False

    @property
    def has_samples(self) -> bool:
        return self.sample_headings is not None

    @cached_property
    def _wanted(self) -> set[str]:
        names = [*self.wanted, *(self.sample_headings or ()), self.targets or ""]
        return {heading(part) for name in names for part in (name, *name.split(","))} - {""}

    @cached_property
    def _ignored(self) -> set[str]:
        return {part.strip() for name in self.ignore for part in (name, *name.split(","))}

    def wants(self, name: str) -> bool:
        """Whether the user named this column."""
        return heading(name) in self._wanted

    def asks_for(self, name: str) -> bool:
        return self.wants(name) or self.notices(name) or self.has_samples

    def ignores(self, name: str) -> bool:
        return name in self._ignored

    def _lists_genes(self, name: str, position: int) -> bool:
        if self.genes_in_rows is False or self.genes:
            return False
        return names_genes(name) or (position == 0 and bool(self.genes_in_rows))

    def is_text(self, name: str, position: int) -> bool:
        """Whether a column is taken as text, whatever it holds."""
        is_named = self.wants(name) or self.ignores(name)
        return is_named or names_annotation(name) or self._lists_genes(name, position)

    def keeps_whole(self, name: str, position: int) -> bool:
        """Whether a column is kept however many values it has: it may name rows, or genes."""
        names_rows = self.row_names and (position == 0 or headings.names_identifier(name))
        return self.asks_for(name) or names_rows or self._lists_genes(name, position)

    def looks_at(self, name: str, position: int) -> bool:
        """Whether a column of text may be variables or labels, and not just describe the rows."""
        may_be_labels = self.targets is None and (position == 0 or headings.names_labels(name))
        is_spare = self.ignores(name) or (names_annotation(name) and not may_be_labels)
        return self.keeps_whole(name, position) or not is_spare


@dataclass(frozen=True, eq=False)
class Source:
    """Columns of numbers in a store, and columns of text beside it.

    Attributes
    ----------
    text
        The other columns, and annotations such as ``obs``. None stands for one that was not kept.
    place
        Where a row is, for messages.
    columns, numeric
        The columns that might be variables, in their order; and the names of the store's columns.
    repeated
        For each name that several columns had, the names that they have now.
    symbols
        Other names for ``numeric``, where the input has both identifiers and gene symbols.
    aliases
        The other names that the input gives a column, such as its Ensembl id.
    assays
        Each numeric column's assay, such as "Antibody Capture". Empty if nothing tells them.
    guide_targets
        The target of each column that is a guide, as the input writes it.
    scale
        What the input says that its values are: "counts", "log", "log2" or "log10".
    row_names
        The column of text that names the rows. Names may recur in different lanes.
    all_genes
        Whether ``columns`` come from a list of genes, so that their names need no judging.
    by_file
        Whether there is a column of text that says which file each row came from.
    layers
        The names of an AnnData's other matrices.
    samples
        Of a format that has genes in rows, what it says of each column that is a sample.
    """

    name: str
    store: Store
    text: dict[str, Words | None]
    place: Callable[[int], str]
    columns: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    decimal: Decimal | None = "."
    notes: tuple[str, ...] = ()
    repeated: dict[str, list[str]] = field(default_factory=dict)
    symbols: list[str] | None = None
    aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    assays: dict[str, str] = field(default_factory=dict)
    guide_targets: dict[str, str] = field(default_factory=dict)
    scale: str | None = None
    row_names: str | None = None
    all_genes: bool = False
    by_file: bool = False
    layers: tuple[str, ...] = ()
    samples: pd.DataFrame | None = None

    @property
    def n_rows(self) -> int:
        return self.store.shape[0]

    @cached_property
    def position(self) -> dict[str, int]:
        """The place in the store of each numeric column."""
        return {name: k for k, name in enumerate(self.numeric)}

    def was_dropped(self, name: str) -> bool:
        """Whether this is a column of text that was not kept."""
        return name in self.text and self.text[name] is None

    def words(self, name: str) -> Words:
        """Any column as text."""
        if (words := self.text.get(name)) is not None:
            return words
        if name not in self.position:
            raise InputError(f"{self.name}: the column {name!r} does not describe the samples.")
        return Words.of(columns_of(self.store, [self.position[name]])[0])

    def numbers(self, name: str, way_out: str = "") -> Floats:
        """Any column as numbers."""
        if name in self.position and not self.text.get(name):
            return columns_of(self.store, [self.position[name]])[0].astype(np.float64)
        words = self.words(name)
        parsed = {value: to_number(value, self.decimal) for value in words.counts}
        for cell in (cell for cell, number in parsed.items() if number is None):
            raise not_a_number(self.place(words.first_row(cell)), name, cell, way_out)
        return np.array([parsed.get(value, np.nan) for value in words.values], float)[words.codes]

    def numbers_of(self, names: Sequence[str]) -> Floats:
        """Any columns as numbers, one to a row, from one pass over the store."""
        return columns_of(self.store_of(names), range(len(names))).astype(np.float64, copy=False)

    def measured(self, skipped: Collection[str]) -> tuple[list[str], Store]:
        """All other columns that hold numbers, in the store or as text, and their values."""
        names = [
            name
            for name in self.columns
            if name not in skipped
            if name in self.position or ((own := self.text[name]) and mostly_numeric(own.counts))
        ]
        return names, self.store_of(names)

    def store_of(self, names: Sequence[str], way_out: str = "") -> Store:
        """Any columns as numbers. ``way_out`` ends the error about a cell that is none."""
        in_text = {n: self.numbers(n, way_out) for n in names if n not in self.position}
        position = self.position | {name: k for k, name in enumerate(in_text, len(self.numeric))}
        store = self.store
        if in_text:
            store = Beside([store, Sliced(np.column_stack(list(in_text.values())))])
        return select(store, [position[name] for name in names])


def comma_separated(names: Iterable[str], is_whole: Callable[[str], object]) -> list[str]:
    """A name such as "age, sex" stands for several, unless it ``is_whole``."""
    return [
        part.strip() for name in names for part in ([name] if is_whole(name) else name.split(","))
    ]


def check_size(name: str, rows: int, columns: int) -> None:
    if not rows:
        raise InputError(f"{name} has no rows of data.")
    if rows > MAX_ROWS or rows * columns > MAX_VALUES:
        raise InputError(
            f"{name} has {rows:,} rows of {columns:,} columns, past the limits of {MAX_ROWS:,} "
            f"rows and {MAX_VALUES:.0e} values. Give a part of it."
        )


def distinct_names(
    names: Sequence[str], unnamed: str = "column"
) -> tuple[list[str], dict[str, list[str]]]:
    """A name of its own for each column, and the new names of those that were repeated.

    >>> distinct_names(["", "TNF", "TNF"])
    (['column 1', 'TNF#1', 'TNF#2'], {'TNF': ['TNF#1', 'TNF#2']})
    """
    filled = [name or f"{unnamed} {k}" for k, name in enumerate(names, 1)]
    counts = Counter(filled)
    repeated: dict[str, list[str]] = {name: [] for name, count in counts.items() if count > 1}
    for k, name in enumerate(filled):
        if name in repeated:
            filled[k] = f"{name}#{len(repeated[name]) + 1}"
            while filled[k] in counts:
                filled[k] += "#"
            counts[filled[k]] = 1
            repeated[name].append(filled[k])
    return filled, repeated
