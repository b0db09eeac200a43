"""Tables and AnnData with a row per perturbation and a column per gene, or the other way round."""

from dataclasses import replace

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.columns.recognition import WIDEST_TYPED_HEADER
from knockgraph.data.controls import is_control
from knockgraph.data.sources.source import Request, Source
from knockgraph.data.words import Words
from knockgraph.effects.layouts.comparisons import named_genes, names_comparison
from knockgraph.effects.layouts.roles import (
    described,
    label_columns,
    replogle_targets,
    role_columns,
)
from knockgraph.io.identifiers import known_genes
from knockgraph.io.opening import Input
from knockgraph.io.tables.headings import names_annotation, names_genes


def genes_beside_changes(given: Input, request: Request, source: Source, name: str) -> str | None:
    """The judge of which way round a table of changes lies."""
    headings = source.numeric
    if "label" in role_columns(source, request) or not (listed := source.text.get(name)):
        return None
    rows = listed.values
    if request.expected:  # errors lie whichever way gives them the genes of the changes
        down, across = (len({*request.expected} & {*names}) for names in (rows, headings))
        if down != across or not names_genes(name):
            return name if down > across else None
    if given.form == "DataFrame" and label_columns([str(given.item.columns.name)]):
        return name
    # A column headed "gene" may list the perturbed ones, which are seldom the more numerous.
    if names_genes(name) and len(rows) > len(headings):
        return name
    in_header, in_rows = (np.mean([*map(names_comparison, n[:1000]), 0]) for n in (headings, rows))
    if max(in_header, in_rows) >= 0.5 or any(is_control(row) or "+" in row for row in rows[:100]):
        return name if in_header >= 0.5 > in_rows else None
    is_tall = len(rows) >= max(len(headings) + 5, 1.2 * len(headings))
    if not (is_tall or (names_genes(name) and len(rows) == len(headings))):
        return None
    # The perturbed genes are mostly among the measured ones, and not the other way round.
    are_targets = 2 * len(named_genes(headings, rows)) > len(headings)
    if len(rows) >= max(200, 10 * len(headings)) and are_targets:
        return name
    if are_targets or (len(rows) > 5 * len(headings) and 2 * len(known_genes(rows)) > len(rows)):
        raise InputError(
            f"{source.name} has {len(rows):,} rows, such as {rows[0]!r}, and {len(headings):,} "
            "columns, and either could be the perturbations. If the rows are the measured genes, "
            "set the genes_in_rows option. If they are the perturbations, head their column "
            "'perturbation'."
        )
    return None


def wide_table(source: Source, request: Request, statistic: str, layer: str) -> Source:
    """A row per perturbation and a column per gene."""
    columns = role_columns(source, request)
    label = columns.setdefault("label", source.row_names or next(iter(source.text), ""))
    if not label:
        raise InputError(
            f"{source.name} does not name its rows. Put the perturbations in its first column or "
            "its index, or name their column in the targets option."
        )
    about = {role: source.words(name) for role, name in columns.items()}
    if targets := replogle_targets(about["label"].cells()):
        about |= {"label": Words.of(targets), "guide": about["label"]}
    elif source.all_genes and source.row_names and source.row_names != label:
        about.setdefault("guide", source.words(source.row_names))
    taken = set(columns.values())
    genes, store = source.measured(taken | set(filter(names_annotation, source.text)))
    notes = source.notes
    if not source.all_genes:
        if (twice := source.repeated.keys() - {label}) and len(genes) <= WIDEST_TYPED_HEADER:
            raise InputError(f"{source.name} has several columns named {listing(twice)}. Keep one.")
        if others := [name for name in source.text if name not in {*taken, *genes}]:
            notes += (f"{source.name}: not taken as genes: {listing(others)}.",)
    table = replace(source, columns=genes, numeric=genes, store=store, notes=notes)
    return described(table, **about, column=label, statistic=statistic, heading=layer)
