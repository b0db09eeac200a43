"""Tables of effects in any layout, brought into a matrix for each statistic.

Each input becomes a source with a column per gene, and a row per perturbation and statistic.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.sources.arranging import open_source
from knockgraph.data.sources.orienting import orient
from knockgraph.data.sources.source import Request, Source
from knockgraph.data.sources.stacking import stack
from knockgraph.data.storage import placed_pieces
from knockgraph.effects.layouts.comparisons import file_label
from knockgraph.effects.layouts.long import comparisons_in, long_table
from knockgraph.effects.layouts.roles import KEYS
from knockgraph.effects.layouts.statistics import check_range
from knockgraph.effects.layouts.wide import genes_beside_changes, wide_table
from knockgraph.effects.significance import Array
from knockgraph.io.matrices.h5ad import contents
from knockgraph.io.opening import Input
from knockgraph.io.tables import dialects
from knockgraph.io.tables.cells import heading
from knockgraph.io.tables.excel import sheet_tops

_MOST_IN_DOUBLE_PRECISION = 50_000_000


@dataclass(frozen=True, eq=False)
class Reported:
    """Perturbations by genes, with NaN for what is absent.

    ``rows`` has the label, context and guide ("" if there is none), the cells, the column that
    gave the label, and under each statistic its heading, if the row has that statistic.
    """

    name: str
    rows: pd.DataFrame
    genes: list[str]
    given: dict[str, Array]
    aliases: dict[str, tuple[str, ...]]
    notes: tuple[str, ...]

    @property
    def is_lowered(self) -> bool:
        """Whether the labels' heading says that the targets were lowered."""
        return bool(self.rows.column.str.fullmatch(r"(?i)k[od]|knock(ed)?[ _-]?(out|down)").all())


def read_tables(changes: list[Input], errors: list[Input], request: Request) -> Reported:
    """``errors`` are matched to the changes by name, and never by position."""
    table = _read(changes, request)
    if request.targets is None and request.genes_in_rows is None:
        _check_which_are_perturbed(table)
    if not errors:
        return table
    if table.given.keys() - dialects.CHANGES:
        raise InputError(f"{table.name} has errors of its own. Leave out the se option.")
    request = replace(request, layer=None, expected=tuple(table.genes))
    named = [e if e.path else e._replace(name="The table of errors") for e in errors]
    se = _read(named, request)
    rows = se.rows.index.get_indexer(table.rows.index)
    genes = pd.Index(se.genes).get_indexer(table.genes)
    if absent := [*table.rows.label[rows < 0], *np.array(table.genes)[genes < 0]]:
        raise InputError(
            f"{se.name} lacks {listing(absent)}, which {table.name} has. Give the errors the same "
            "rows and columns as the changes."
        )
    values = se.given[dialects.change_in(se.given) or ""]
    if not (se.genes == table.genes and se.rows.index.equals(table.rows.index)):
        values = values[np.ix_(rows, genes)]
    labels = table.rows.label.tolist()
    check_range(
        "se", values, lambda i, j: f"{se.name}, row {labels[i]!r}, column {table.genes[j]!r}"
    )
    return replace(table, rows=table.rows.assign(se=se.name), given=table.given | {"se": values})


def _check_which_are_perturbed(table: Reported) -> None:
    """A column "target" may also list the genes that respond, as it does beside one of factors."""
    labels, column = set(table.rows.label), table.rows.column.iloc[0]
    is_tall = len(labels) >= 5 * len(table.genes) + 20 and labels.issuperset(table.genes)
    if is_tall and re.fullmatch(r"target(gene)?(name)?|index", heading(column)):
        raise InputError(
            f"{table.name} would have {len(labels):,} perturbations in {column!r}, and only "
            f"{len(table.genes):,} genes, all among them, so the two seem to be swapped. Name "
            "the column of perturbations in the targets option, or set genes_in_rows."
        )


def _read(inputs: list[Input], request: Request) -> Reported:
    parts = [part for each in inputs for part in _parts(each, request, len(inputs) == 1)]
    source = stack(parts, request, gaps=True)
    name = source.name if len(inputs) > 1 else parts[0].name
    about = pd.DataFrame({name: source.words(name).cells() for name in source.text}, dtype=object)
    # Controls may share a name.
    about["copy"] = about.groupby([*KEYS, "statistic"]).cumcount()
    row, keys = pd.MultiIndex.from_frame(about[[*KEYS, "copy"]]).factorize()
    firsts = np.unique(row, return_index=True)[1]
    rows = (
        about.iloc[firsts][[*KEYS, "column"]]
        .set_axis(keys)
        .assign(cells=source.numbers("cells")[firsts])
    )
    shape = len(rows), len(source.numeric)
    # A genome-wide table is held in single precision, to halve its size.
    dtype = np.float32 if shape[0] * shape[1] > _MOST_IN_DOUBLE_PRECISION else np.float64
    given, statistics = {}, about.statistic.to_numpy()
    for statistic, own in about.groupby("statistic", sort=False).indices.items():
        given[statistic] = np.full(shape, np.nan, dtype)
        rows[statistic] = pd.Series(about.heading.to_numpy()[own], keys[row[own]]).reindex(keys)
    for span, piece in placed_pieces(source.store):
        values = piece.toarray() if sparse.issparse(piece) else piece
        for statistic in set(statistics[span]):
            own = statistics[span] == statistic
            given[statistic][row[span][own]] = values if own.all() else values[own]
    return Reported(name, rows, source.numeric, given, source.aliases, source.notes)


def sheets_of_tests(given: Input) -> list[str]:
    tops = sheet_tops(given.item) if given.form == "excel" else {}
    return [sheet for sheet, top in tops.items() if dialects.find_statistics(top)]


def _parts(given: Input, request: Request, is_alone: bool) -> Iterator[Source]:
    if given.is_anndata:
        found = dialects.find_layers(contents(given.item)[0])
        if request.layer not in (None, found.get(dialects.change_in(found) or "")):
            found = {}  # the tests are those of another layer
        for statistic, layer in (found or {"change": request.layer or "X"}).items():
            table = open_source(given, replace(request, layer=layer))
            yield wide_table(table, request, statistic, layer if found else "")
        return
    label = file_label(path) if (path := given.path) else None
    sheets: Sequence[str | None] = [request.sheet] if request.sheet else sheets_of_tests(given)
    for sheet in sheets or [None]:
        table = open_source(given, replace(request, sheet=sheet))
        if comparisons := {} if table.all_genes else comparisons_in(table):
            is_own = len(sheets) > 1 or (request.sheet and is_alone)
            yield long_table(table, request, comparisons, sheet if is_own else label)
            continue
        judge = partial(genes_beside_changes, given, request)
        table = orient(table, replace(request, sample_headings=()), judge)
        yield wide_table(table, request, "change", "")
