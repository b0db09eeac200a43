"""Expression and phenotype as one table of samples, joined by name."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.dataset import Dataset
from knockgraph.data.sources.arranging import arrange
from knockgraph.data.sources.joining import match_rows, naming_columns
from knockgraph.data.sources.source import Request, Source
from knockgraph.effects.table import Effects
from knockgraph.io.identifiers import GeneIds
from knockgraph.io.tables.cells import fold
from knockgraph.io.tables.reading import require_column
from knockgraph.pathway.inputs.columns import Column
from knockgraph.pathway.model.matrices import Array, Index

Data: TypeAlias = Any
"""A table in any form that `read` takes, an `Effects`, or a list of them to join."""

EFFECTS_NOTE = "Each perturbation is a sample, whose values are the changes that it made."


@dataclass(frozen=True, eq=False)
class Samples:
    """Tables side by side: sample k is row ``rows[source][k]`` of each."""

    rows: dict[Source, Index]
    names: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return " with ".join(source.name for source in self.rows)

    @cached_property
    def columns(self) -> dict[str, list[Source]]:
        """The tables that have each column."""
        holders = defaultdict(list)
        for source in self.rows:
            kept = (name for name, words in source.text.items() if words)
            for name in dict.fromkeys([*kept, *source.numeric, *source.repeated]):
                holders[name].append(source)
        return dict(holders)

    @cached_property
    def aliases(self) -> dict[str, tuple[str, ...]]:
        return {name: others for source in self.rows for name, others in source.aliases.items()}

    def column(self, name: str) -> Column:
        """The column of that name, or of that name in another case."""
        name = require_column(self.name, name, self.columns)
        first, *others = (Column(source, name, self.rows[source]) for source in self.columns[name])
        if name in first.source.repeated:
            raise InputError(f"{first.source.name} has several columns named {name!r}. Keep one.")
        for other in others:
            if list(map(fold, other.labels())) != list(map(fold, first.labels())):
                raise InputError(
                    f"{first.source.name} and {other.source.name} both have a column {name!r}, "
                    "and they differ. Keep it in one of them."
                )
        return first

    def numbers(self, names: Sequence[str]) -> Array:
        """A column for each name, from one pass over each table."""
        columns, matrix = list(map(self.column, names)), np.empty((len(names), len(self.names)))
        for source, rows in self.rows.items():
            if own := [k for k, column in enumerate(columns) if column.source is source]:
                matrix[own] = source.numbers_of([columns[k].name for k in own])[:, rows]
        return matrix.T

    def take(self, samples: Index, *notes: str) -> "Samples":
        rows = {source: rows[samples] for source, rows in self.rows.items()}
        return Samples(rows, tuple(self.names[k] for k in samples), self.notes + notes)


def read_samples(
    data: Data,
    genes: Collection[str],
    columns: Collection[str],
    sheet: str | None = None,
    gene_ids: GeneIds | None = None,
) -> Samples:
    """Read one table, or join several by sample name. Any of them may have its genes in rows.

    ``genes`` and the other ``columns`` that will be asked for show which way a table lies.
    """
    inputs = list(data) if isinstance(data, list | tuple) else [data]
    if not inputs:
        raise InputError("There are no data. Give a file, a DataFrame, or a list of them.")
    request = Request(
        sample_headings=(), genes=tuple(genes), expected=tuple(columns), gene_ids=gene_ids
    )
    first = _opened(inputs[0], replace(request, sheet=sheet))
    rows = np.arange(first.n_rows)
    named = (Column(first, name, rows) for name in naming_columns(first))
    cells = (column.text() for column in named if not column.is_numeric())
    names = next((own for own in cells if len(set(own)) == len(own)), map(str, rows + 1))
    samples = Samples({first: rows}, tuple(names), first.notes)
    for item in inputs[1:]:
        samples = _join(samples, _opened(item, request), genes)
    return samples


def _opened(item: Any, request: Request) -> Source:
    """A screen is an `Effects`, the folder that holds one, or a `Dataset` with phenotypes."""
    from knockgraph.effects.estimation import estimate_effects
    from knockgraph.effects.reading import read_effects

    if isinstance(item, Dataset) and item.phenotypes is not None:
        item = estimate_effects(item)
    elif isinstance(item, str | os.PathLike) and Path(item, "change.csv").is_file():
        item = read_effects(item)
    if isinstance(item, Effects):
        # The shrunken effects of one perturbation borrow from all others, held-out ones included.
        table = _with_phenotypes(item, request.expected).change.rename_axis(index="perturbation")
        source = arrange(table, replace(request, genes_in_rows=False))
        return replace(source, name="The table of effects", scale="log2", notes=(EFFECTS_NOTE,))
    source = arrange(item.to_frame() if isinstance(item, pd.Series) else item, request)
    if not isinstance(item, str | Path):
        return source
    # Saved fits get shared, so notes name the file without its folders.
    whole, short = str(item), Path(item).name
    notes = tuple(note.replace(whole, short) for note in source.notes)
    return replace(source, name=source.name.replace(whole, short), notes=notes)


def _with_phenotypes(effects: Effects, columns: Collection[str]) -> Effects:
    """With those that ``columns`` names. The others are left out, or they would count as genes."""
    if not effects.phenotype_columns:
        return effects
    wanted = set(map(fold, columns))
    for name, levels in effects.phenotypes.groupby("phenotype")["level"].unique().items():
        if fold(name) in wanted and all(levels):
            raise InputError(
                f"The phenotype {name!r} has a share for each of its levels. Name one of them: "
                f"{listing(f'{name}: {level}' for level in levels)}."
            )
    named = [name for name in effects.phenotype_columns if fold(name) in wanted]
    # A network's effects have their phenotypes among the columns already.
    genes = effects.change.columns.difference(effects.phenotype_columns, sort=False)
    return effects.select(genes).with_phenotypes().select([*genes, *named])


def _join(samples: Samples, source: Source, genes: Collection[str]) -> Samples:
    first = next(iter(samples.rows))
    match = match_rows(first, source, genes)
    for table, column in ((first, match.ours), (source, match.theirs)):
        words = table.words(column)
        for name in (name for name, rows in words.counts.items() if name and rows > 1):
            raise InputError(
                f"{table.place(words.first_row(name))}: the sample {name!r} is there twice, so the "
                "tables cannot be joined by name. Give each sample a name of its own."
            )
    found = match.rows[samples.rows[first]]
    names = Column(first, match.ours, samples.rows[first]).text()
    notes = [*source.notes, f"{source.name} was joined by the sample names in {match.theirs!r}."]
    if absent := [name for name, row in zip(names, found, strict=True) if row < 0]:
        notes.append(f"Left out, being absent from {source.name}: samples {listing(absent)}.")
    if spare := Column(source, match.theirs, np.setdiff1d(range(source.n_rows), found)).text():
        notes.append(f"Left out, being absent from {first.name}: samples {listing(spare)}.")
    joined = Samples(samples.rows | {source: found}, tuple(names), samples.notes)
    return joined.take(np.flatnonzero(found >= 0), *notes)
