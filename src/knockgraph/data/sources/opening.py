"""An input as a source. A DataFrame or a matrix is read where it is, and text is put aside."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph.data.sources.features import with_features
from knockgraph.data.sources.source import Request, Source, check_size, distinct_names
from knockgraph.data.storage import FrameColumns, Scratch, Stacked, store_of
from knockgraph.data.words import MOST_WORDS, Words
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.tables.blocks import Stream
from knockgraph.io.tables.cells import Decimal, as_text, clean, find_decimal
from knockgraph.io.tables.headings import names_genes, names_identifier, names_labels
from knockgraph.io.tables.reading import frame_headings


def matrix_source(matrix: Annotated, request: Request) -> Source:
    name, var = matrix.name, matrix.var
    check_size(name, *matrix.shape)
    if (len(matrix.obs), len(var)) != matrix.shape or not len(var):
        raise InputError(f"{name} is damaged: obs and var do not fit the matrix. Write it again.")
    obs = {as_text(column): cells for column, cells in matrix.obs.items()}
    row_names = as_text(matrix.obs.index.name) or "index"
    obs.setdefault(row_names, matrix.obs.index.to_series())

    def words(column: str) -> Words | None:
        may_be_labels = request.targets is None and (names_labels(column) or column == "gene")
        if request.asks_for(column) or may_be_labels or (request.row_names and column == row_names):
            return Words.of(obs[column])
        return None if request.ignores(column) or column == row_names else Words.if_few(obs[column])

    source = Source(
        name=name,
        store=store_of(matrix),
        text={column: words(column) for column in obs},
        place=lambda row: f"{name}, row {row + 1}",
        notes=matrix.notes,
        scale=matrix.scale,
        row_names=row_names,
        layers=matrix.layers,
    )
    details = {
        as_text(key): Words.of(cells).cells()
        for key, cells in var.items()
        if cells.dtype.kind == "O" or "entrez" in as_text(key).casefold()
    }
    return with_features(source, [clean(as_text(gene)) for gene in var.index.tolist()], details)


def frame_source(name: str, frame: pd.DataFrame, request: Request) -> Source:
    check_size(name, *frame.shape)
    headings, index = frame_headings(frame)
    is_named = index or any(map(names_genes, headings)) or isinstance(frame.index, pd.RangeIndex)
    if request.genes_in_rows and not is_named:  # genes named by numbers
        headings, index = ["", *headings], [frame.index.to_series()]
    headings[: len(index)] = [heading or "index" for heading in headings[: len(index)]]
    names, repeated = distinct_names(headings)
    # The shallow copy keeps columns that the user adds or drops later from shifting ours.
    frame = frame.infer_objects() if _has_boxed_numbers(frame) else frame.copy(deep=False)
    text: dict[str, Words | None] = dict(zip(names, map(Words.of, index), strict=False))
    numeric: dict[str, int] = {}
    for position, dtype in enumerate(frame.dtypes):
        k = position + len(index)
        if dtype.kind in "iuf" and not request.is_text(names[k], k):
            numeric[names[k]] = position
        elif request.looks_at(names[k], k):
            text[names[k]] = Words.of(frame.iloc[:, position])
        else:
            is_ignored = request.ignores(names[k])
            text[names[k]] = None if is_ignored else Words.if_few(frame.iloc[:, position])
    return Source(
        name=name,
        columns=names,
        numeric=list(numeric),
        store=FrameColumns(frame, list(numeric.values())),
        text=text,
        place=lambda row: f"{name}, row {row + 1}",
        decimal=request.decimal or _decimal(text.values()),
        repeated=repeated,
        row_names=_row_names(text),
    )


def _has_boxed_numbers(frame: pd.DataFrame) -> bool:
    """Whether many columns hold numbers as Python objects, as they do after a transposition."""
    boxed, half = (frame.dtypes == np.dtype(object)).to_numpy(), frame.shape[1] / 2
    first = frame.iloc[0].to_numpy()[boxed] if boxed.sum() > half else ()
    return sum(isinstance(cell, float | int) for cell in first) > half


def _row_names(text: dict[str, Words | None]) -> str | None:
    """The column headed as identifiers that has most different values."""
    sizes = {name: len(own.values) for name, own in text.items() if own and names_identifier(name)}
    return max(sizes, key=sizes.__getitem__, default=None)


def _decimal(columns: Iterable[Words | None]) -> Decimal | None:
    return find_decimal((value for words in columns if words for value in words.values[:100]), None)


def stream_source(stream: Stream, request: Request) -> Source:
    name, unit, headings = stream.name, stream.unit, stream.columns
    names, repeated = distinct_names(headings)
    others = sorted(set(range(len(names))) - set(stream.numeric))
    kept: dict[int, list[Words]] = {
        k: [] for k in others if request.looks_at(names[k], k) or not request.ignores(names[k])
    }
    limited: dict[int, set[str]] = {k: set() for k in kept if not request.keeps_whole(names[k], k)}
    scratch, parts, lines, rows = Scratch(), [], [], 0
    for block in islice(stream.blocks, 1 if request.first_rows else None):
        check_size(name, rows := rows + len(block.lines), len(names))
        parts.append(scratch.keep(block.numbers))
        lines.append(block.lines)
        for k in list(kept):
            kept[k].append(words := Words.of(block.text[k]))
            # Measurements may come as text.
            if k in limited and not (request.looks_at(names[k], k) and _decimal([words])):
                limited[k].update(words.values)
                if len(limited[k]) > MOST_WORDS:
                    del kept[k], limited[k]
    check_size(name, rows, len(names))
    line_of_row = np.concatenate(lines)
    text = {names[k]: Words.join(kept[k]) if k in kept else None for k in others}
    for k in others:
        if not headings[k] and (found := text[names[k]]) and found.values == [""]:
            del text[names[k]]
    return Source(
        name=name,
        columns=[column for k, column in enumerate(names) if headings[k] or column in text],
        numeric=[names[k] for k in stream.numeric],
        store=Stacked(parts),
        text=text,
        place=lambda row: f"{name}, {unit} {line_of_row[row]}",
        decimal=request.decimal or stream.decimal or _decimal(text.values()),
        notes=tuple(stream.notes),
        repeated=repeated,
        row_names=_row_names(text),
        samples=stream.samples,
    )
