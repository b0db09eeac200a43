"""Long tables, which have a row for each gene in each sample or comparison."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph.data.groupings import Codes, crossed
from knockgraph.data.moments import Floats
from knockgraph.data.sources.features import with_features
from knockgraph.data.sources.source import Request, Source
from knockgraph.data.storage import Sliced
from knockgraph.data.words import Words
from knockgraph.io.tables.cells import fold, heading, mostly_numeric
from knockgraph.io.tables.headings import names_cycles, names_genes, names_identifier, names_values

MAX_ENTRIES = 1_000_000_000
VALUES = "column of values"
"""The column of a pivoted table that says which column of the long one each row came from."""

_MOST_COLUMNS = 40
# The headings that qPCR machines give the gene that was assayed.
_ASSAYS = ("targetname", "target", "detector", "detectorname", "assay", "assayname", "primer")


def groups_of(columns: Sequence[Words], size: int) -> tuple[Codes, Codes]:
    """For each row the number of its combination of values, and the first row of each."""
    group = pd.factorize(crossed(np.zeros(size, int), *(words.codes for words in columns)))[0]
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


def pivot(
    source: Source,
    keys: Sequence[str],
    genes: Sequence[str],
    values: Mapping[str, Floats],
    rows: Codes,
    *,
    twice: str | None,
    absent: float = np.nan,
    also: str | None = None,
) -> Source:
    """Some ``rows`` of a long table, with a row for each of ``values`` in each group of ``keys``.

    Of the columns ``genes``, the one that tells them apart best names them. A gene with different
    values in one group is an error, which ends in ``twice``; without that, they are averaged.
    The column ``also`` is kept as it is in each group's first row.
    """
    words = {name: source.words(name).take(rows) for name in (*keys, *genes)}
    best = max(genes, key=lambda name: ("" not in words[name].counts, len(words[name].counts)))
    if "" in words[best].counts:
        raise InputError(
            f"{source.place(rows[words[best].first_row('')])}: the column {best!r} is empty. Fill "
            "it in, or remove the row."
        )
    row, firsts = groups_of([words[name] for name in keys], len(rows))
    words[best] = _respelt(words[best], row)
    column, gene_rows = groups_of([words[best]], len(rows))
    shape = len(values), len(firsts), len(gene_rows)
    if shape[1] * shape[2] > MAX_ENTRIES:
        raise InputError(
            f"{source.name} has {shape[1]:,} samples or perturbations and {shape[2]:,} genes, past "
            f"the limit of {MAX_ENTRIES:,} pairs. Give a part of it."
        )
    matrices, entry = np.full((shape[0], shape[1] * shape[2]), absent), row * shape[2] + column
    for matrix, given in zip(matrices, values.values(), strict=True):
        own = given[rows]
        matrix[entry] = own if twice else pd.Series(own).groupby(entry).transform("mean")
        differs = (matrix[entry] != own) & ~(np.isnan(matrix[entry]) & np.isnan(own))
        for k in np.flatnonzero(differs)[:1] if twice else ():
            gene = words[best].cell(k)
            raise InputError(f"{source.place(rows[k])}: {gene!r} has another, different {twice}")
    tiled = np.tile(firsts, len(values))
    text: dict[str, Words | None] = {name: words[name].take(tiled) for name in keys}
    text[VALUES] = Words(list(values), np.repeat(np.arange(shape[0], dtype=np.int32), shape[1]))
    if also:
        text[also] = source.words(also).take(rows[tiled])
    wide = Source(
        name=source.name,
        store=Sliced(matrices.reshape(-1, shape[2])),
        text=text,
        place=lambda k: source.place(rows[tiled[k]]),
        decimal=source.decimal,
        notes=(*source.notes, f"Genes are named by the column {best!r}."),
    )
    details = {name: words[name].take(gene_rows).cells() for name in genes}
    return with_features(wide, details.pop(best), details)


def _respelt(names: Words, group: Codes | None = None) -> Words:
    """With the usual spelling of each, unless two occur in one group, as the genes dl and Dl do."""
    spellings = defaultdict(list)
    for name in sorted(names.counts, key=names.counts.__getitem__, reverse=True):
        spellings[fold(name).rstrip(".")].append(name)
    usual: dict[str, str] = {}
    for first, *others in spellings.values():
        for name in others:
            is_typo = 3 * names.counts[name] <= names.counts[first]
            if group is not None and is_typo:
                ours, theirs = (group[names.codes == names.values.index(n)] for n in (name, first))
                is_typo = not np.isin(ours, theirs).any()
            usual[name] = first if is_typo else name
    return names.map(lambda name: usual.get(name, name)) if usual else names


def may_be_long(headings: Collection[str]) -> bool:
    return len(headings) <= _MOST_COLUMNS and bool(_gene_headings(headings))


def _gene_headings(headings: Collection[str]) -> list[str]:
    """The headings that may be those of a long table's genes, if another is that of its values."""
    if not any(map(names_values, headings)):
        return []
    listed = [name for name in headings if names_genes(name) or heading(name) == "variable"]
    is_qpcr = any(map(names_cycles, headings))
    return listed or [name for name in headings if is_qpcr and heading(name) in _ASSAYS]


def widened(source: Source, request: Request) -> Source | None:
    """A long table of samples with a row per sample, or None for any other table."""
    if source.all_genes or request.genes_in_rows is not None or not may_be_long(source.columns):
        return None
    kept = [n for n in source.columns if not (request.ignores(n) or source.was_dropped(n))]
    genes = [n for n in _gene_headings(kept) if n in source.text and not request.wants(n)]
    measured = [name for name in kept if names_values(name) and not request.wants(name)]
    if not (genes and measured) or len(source.words(genes[0]).counts) == source.n_rows:
        return None
    if mostly_numeric(source.words(genes[0]).values[:100]) and heading(genes[0]) == "protein":
        return None
    value = min(measured, key=lambda name: not heading(name).startswith("count"))
    rest = [name for name in kept if name not in (*genes, *measured)]
    respelt = {name: _respelt(source.words(name)) for name in rest if name in source.text}
    source = replace(source, text=source.text | respelt)
    others = {name: source.words(name) for name in rest}
    keys = _sample_columns(source, source.words(genes[0]), others)
    if len(others.keys() & source.position.keys() - set(keys)) > 3 and not names_cycles(value):
        return None  # a column per gene, beside one that names the perturbed ones
    numbers = source.numbers(value)
    # A sparse matrix in this form lists no zeros.
    is_sparse = "count" in heading(value) and (numbers >= 1).all() and (numbers % 1 == 0).all()
    has_names = any(map(names_identifier, keys))
    twice = (
        "value in the same sample. Add a column 'sample' that gives each sample a name of its own. "
        "Pivot the table yourself, if its rows are to be paired by their order."
    )
    wide = pivot(
        source,
        keys,
        genes,
        {value: numbers},
        np.arange(source.n_rows),
        absent=0 if is_sparse else np.nan,
        twice=None if names_cycles(value) and has_names else twice,
    )
    spare = dict.fromkeys(name for name in source.columns if name not in wide.position)
    note = f"{source.name} has a row per sample and gene, and its values are {value!r}."
    return replace(
        wide,
        text=spare | {name: wide.text[name] for name in keys},
        row_names=next(filter(names_identifier, keys), None),
        scale="ct" if names_cycles(value) else None,
        notes=(*wide.notes, note),
    )


def _sample_columns(source: Source, genes: Words, columns: dict[str, Words]) -> list[str]:
    """Those that describe the samples, and not the genes, the wells or single values.

    Each is tried in turn, and kept if most groups that it makes still hold most of their genes.
    """
    keys = list[str]()

    def groups(*words: Words) -> int:
        return len(groups_of([*(columns[key] for key in keys), *words], source.n_rows)[1])

    for name in sorted(columns, key=lambda name: not names_identifier(name)):
        before = groups(genes) / groups()
        after = groups(columns[name], genes) / groups(columns[name])
        is_named = any(map(names_identifier, keys))
        if is_named and 0.9 * before <= after < before and groups(genes) == source.n_rows:
            raise InputError(
                f"{source.name}: the column {name!r} has different values within one "
                f"{keys[0]!r}. Correct it, or name it in the ignore option."
            )
        if after >= 0.9 * before or (after > 1 and not is_named and names_identifier(name)):
            keys.append(name)
    return keys
