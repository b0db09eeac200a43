"""Batches, contexts and covariates: what differs between rows besides their perturbations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.columns.roles import Roles
from knockgraph.data.columns.states import MAX_STATES
from knockgraph.data.dataset import Dataset, noted, rows_of
from knockgraph.data.groupings import Marks, connected, is_nested
from knockgraph.data.moments import Floats, mean_by, sum_by
from knockgraph.data.preparation.groups import group_of_rows
from knockgraph.data.sources.source import Source
from knockgraph.data.storage import Beside, Sliced
from knockgraph.data.words import Words, combined, spelt_alike
from knockgraph.io.tables.cells import is_missing, mostly_numeric

MAX_BATCHES = 1000


def with_covariates(
    data: Dataset,
    source: Source,
    roles: Roles,
    contexts: Sequence[Words],
    times: dict[str, Words],
    named: dict[str, Words],
    found: dict[str, Words],
) -> Dataset:
    """Numeric covariates as they are; others, and batches ``named`` or ``found``, as indicators.

    Each of the ``contexts``, and of the ``times`` or doses, has its own baseline.
    """
    for name, words in found.items():
        _check_batches(name, words, MAX_BATCHES)
    others = [name for name in roles.covariates if name not in (*roles.batch, *roles.context)]
    terms = [_covariate(source, name) for name in dict.fromkeys(others)]
    notes: list[str] = []
    if not data.continuous.any():
        data, named, times = _with_roots(data, times | named | _with_an_effect(data, found)), {}, {}
    else:
        asked, known = [*named, *others], [*contexts, *times.values(), *named.values()]
        usable, nested, notes = _recognised_batches(data, found, known)
        terms, named = terms + nested, named | usable
        if asked:
            notes.append(f"Adjusted for these batches and covariates: {listing(asked)}.")
    batches, stratum = list(named.values()), combined(list(times.values()))
    indicators = [_indicators(words) for words in (*contexts, stratum, *batches) if words]
    matrix = np.hstack([np.empty((source.n_rows, 0), np.float32), *terms, *indicators])
    batch, context = combined(batches), combined(contexts)
    if context and data.is_control.any():
        controlled = set(context.codes[data.is_control].tolist())
        if lacking := [name for k, name in enumerate(context.values) if k not in controlled]:
            notes.append(f"Contexts with no controls to compare with: {listing(lacking)}.")
    return noted(
        data,
        *notes,
        covariates=matrix if matrix.size else None,
        n_batch_terms=sum(columns.shape[1] for columns in indicators),
        batches=tuple(batch.values) if batch else (),
        batch_of_row=batch.codes if batch else None,
        contexts=tuple(context.values) if context else (),
        context_of_row=context.codes if context else None,
        stratum_of_row=stratum.codes if stratum else None,
    )


def _check_batches(name: str, words: Words, most: int, where: str = "") -> None:
    if len(words.values) > most:
        raise InputError(
            f"{name!r} holds {len(words.values):,} batches, and{where} there can be {most:,}. "
            "Merge some, or name the column in the ignore option."
        )


def _with_an_effect(data: Dataset, batches: dict[str, Words]) -> dict[str, Words]:
    """The batches among which some variable's states differ within conditions, by Pearson's χ²."""
    if not batches:
        return {}
    groups = group_of_rows(data, pool_controls=True)
    least = dict.fromkeys(batches, 1.0)
    for column in data.values.T:
        seen = ~np.isnan(column)
        marks = (column[seen, None] == np.unique(column[seen])) * 1.0
        group = np.unique(groups[seen], return_inverse=True)[1]
        usual = mean_by(group, marks)[group]
        for name, words in batches.items():
            found, expected = (sum_by(words.codes[seen], each)[1] for each in (marks, usual))
            misfit = ((found - expected) ** 2 / np.maximum(expected, 1)).sum()
            freedom = max((len(found) - 1) * (marks.shape[1] - 1), 1)
            least[name] = min(least[name], special.chdtrc(freedom, misfit))
    return {name: batches[name] for name in batches if least[name] < 0.05 / len(data.variables)}


def _with_roots(data: Dataset, batches: dict[str, Words]) -> Dataset:
    """Nothing can be subtracted from states, so each batch becomes a node without parents."""
    if not batches:
        return data
    for name, words in batches.items():
        _check_batches(name, words, MAX_STATES, " beside discrete variables")
    codes = np.column_stack([words.codes for words in batches.values()])
    note = (
        f"Batches cannot be subtracted from states, so these are nodes without parents: "
        f"{listing(batches)}. To leave such a column unused, name it in the ignore option."
    )
    states = *data.states, *(tuple(words.values) for words in batches.values())
    rows, roots = rows_of(Beside([data.rows.store, Sliced(codes)])), tuple(batches)
    data = replace(data, variables=data.variables + roots, states=states, rows=rows)
    return noted(data, note, assays=None, roots=roots)


def _recognised_batches(
    data: Dataset, found: dict[str, Words], known: Sequence[Words]
) -> tuple[dict[str, Words], list[Floats], list[str]]:
    """Those of the columns ``found`` that can be adjusted for; other terms; and notes.

    Batches that no condition connects cannot be compared without removing perturbations' effects.
    Such a column gives terms for the comparisons that are left, and is not returned as batches.
    """
    if not found:
        return {}, [], []
    groups = group_of_rows(data, pool_controls=True)
    used: dict[str, Words] = {}
    batches, terms, confounded = {}, [], []
    for name, words in sorted(found.items(), key=lambda item: -len(item[1].values)):
        if any(is_nested(finer.codes, words.codes) for finer in (*known, *used.values())):
            continue
        count, part_of = connected(groups, words.codes)
        if count < len(words.values):
            used[name] = words
        if count == 1:
            batches[name] = words
        else:
            confounded.append(name)
            later = np.setdiff1d(np.arange(len(part_of)), np.unique(part_of, return_index=True)[1])
            marks, part = (words.codes[:, None] == later) * 1.0, part_of[words.codes]
            terms.append(marks - mean_by(part, marks)[part])
    notes = []
    if used:
        notes.append(
            f"Taken as batches, and adjusted for: {listing(used)}. To leave such a column unused, "
            "name it in the ignore option."
        )
    if confounded:
        notes.append(
            f"Some batches of {listing(confounded)} share no condition, so their differences "
            "cannot be told from the perturbations'. Controls in every batch would cure that."
        )
    return batches, terms, notes


def read_levels(source: Source, name: str, most: int = MAX_BATCHES) -> Words:
    """A column of categories that the user names."""
    words = spelt_alike(source.words(name))
    _check_present(source, name, words.each(is_missing))
    levels = len(words.values)
    if levels > most or (levels == source.n_rows > 1 and most == MAX_BATCHES):
        raise InputError(
            f"{source.name}: {name!r} has {levels:,} different values in {source.n_rows:,} rows. "
            f"Batches and contexts must repeat, and there can be {MAX_BATCHES:,}. If it is a "
            "measured quantity, name it in the covariates option."
        )
    return words


def _covariate(source: Source, name: str) -> Floats:
    words = source.words(name)
    if words.declared or not mostly_numeric(words.counts):
        return _indicators(read_levels(source, name)).astype(np.float64)
    values = source.numbers(name)
    _check_present(source, name, ~np.isfinite(values))
    return values[:, None]


def _check_present(source: Source, name: str, missing: Marks) -> None:
    if missing.any():
        raise InputError(
            f"{source.place(int(missing.argmax()))}, column {name!r}: there is no value to adjust "
            "for. Fill it in, or remove the row."
        )


def _indicators(levels: Words) -> Marks:
    """A column for each level but the first."""
    return levels.codes[:, None] == np.arange(1, len(levels.values))
