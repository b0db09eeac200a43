"""Input of any form, opened and brought into one shape: a row per sample, a column per gene."""

from dataclasses import replace
from functools import partial

import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.sources.features import with_assays_by_name
from knockgraph.data.sources.joining import join_samples, open_samples, sample_names
from knockgraph.data.sources.opening import frame_source, matrix_source, stream_source
from knockgraph.data.sources.orienting import genes_beside_samples, names_samples, orient
from knockgraph.data.sources.pivoting import may_be_long, widened
from knockgraph.data.sources.source import Request, Source
from knockgraph.data.sources.stacking import stack, with_files
from knockgraph.io.folders import file_labels
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.opening import Input, inputs_of, open_input
from knockgraph.io.tables.cells import as_text
from knockgraph.io.tables.dialects import find_comparisons, find_layers, find_statistics
from knockgraph.io.tables.headings import names_genes
from knockgraph.io.tables.reading import TableSource


def arrange(given: object, request: Request, samples: TableSource | None = None) -> Source:
    """One input or a list of them: each pivoted or turned, all stacked, and joined to the sheet."""
    sheet = None if samples is None else open_samples(samples, request.targets)
    if sheet is not None:
        request = replace(request, sample_headings=tuple(sheet.columns[:1]))
    inputs, parts = inputs_of(given), []
    judge = partial(genes_beside_samples, request, sample_names(sheet))
    for each in inputs:
        table = open_source(each, request)
        if tests := statistics_of(table, request):
            raise InputError(
                f"{each.name} holds the results of tests ({listing(tests.values())}), and no "
                "samples. Read it as effects: with kg.read_effects, or on the command line without "
                "--targets."
            )
        parts.append(with_assays_by_name(widened(table, request) or orient(table, request, judge)))
    source = stack(parts, request)
    if 1 < len(parts) == len(paths := [path for each in inputs if (path := each.path)]):
        source = with_files(source, parts, file_labels(paths), request)
    return source if sheet is None else join_samples(source, sheet, request)


def open_source(given: Input, request: Request) -> Source:
    """One input as it was saved: a table's rows stay its rows, whatever they are."""
    expect = [request.targets] if request.targets and not request.has_samples else []
    options = {"layer": request.layer, "sheet": request.sheet, "decimal": request.decimal}
    opened = open_input(given, request.is_text, expect, **options)  # type: ignore[arg-type]
    if isinstance(opened, Annotated):
        return matrix_source(opened, request)
    is_frame, headings = isinstance(opened, pd.DataFrame), list(map(as_text, opened.columns))
    is_described = not is_frame and opened.samples is not None
    if is_described or may_be_long(headings) or names_samples(headings, share=0):
        # Any column of such a table may name its genes or samples, however many there are.
        request = replace(request, notices=lambda _: True)
    return frame_source(given.name, opened, request) if is_frame else stream_source(opened, request)


def statistics_of(table: Source, request: Request) -> dict[str, str]:
    """The columns or layers that show a table to be one of tests.

    A fold change alone may be a phenotype.
    """
    if table.all_genes:
        return {} if request.layer else find_layers(table.layers)
    free = [name for name in table.columns if not (request.ignores(name) or request.wants(name))]
    lists_genes = len(table.numeric) <= 2 and any(map(names_genes, free))
    groups = [find_statistics(free), *find_comparisons(free).values()]
    return next((found for found in groups if len(found) > 1 or (found and lists_genes)), {})
