"""From the columns beside the measurements to the design of the experiment."""

from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.columns.amounts import Amounts, Axis, find_amounts, read_amounts
from knockgraph.data.columns.roles import Roles
from knockgraph.data.columns.states import MOST_LEVELS, order_states
from knockgraph.data.dataset import Dataset, noted
from knockgraph.data.experiment import levels
from knockgraph.data.experiment.adjusting import read_levels, with_covariates
from knockgraph.data.experiment.anova import Anova
from knockgraph.data.experiment.baseline import with_matching_controls
from knockgraph.data.experiment.judging import ColumnJudge
from knockgraph.data.groupings import is_nested
from knockgraph.data.sources.source import FILE_COLUMN, Source
from knockgraph.data.words import Words, combined, spelt_alike
from knockgraph.io.tables import headings
from knockgraph.io.tables.cells import is_missing, mostly_numeric
from knockgraph.io.tables.headings import names_batch, names_individual

_MOST_CATEGORIES = 200


def with_design(
    data: Dataset, source: Source, roles: Roles, spare: Iterable[str], controls_are_stated: bool
) -> Dataset:
    """Use the columns that the user names, and judge the ``spare`` ones by what they do."""
    columns = _grouping_columns(source, spare)
    donors = tuple(filter(names_individual, roles.covariates))
    roles = replace(roles, batch=roles.batch + donors)
    is_experiment = not data.is_control.all()
    data, amounts = _with_levels(data, source, roles, columns if is_experiment else {})
    columns = {n: words for n, words in columns.items() if n not in {a.column for a in amounts}}
    named = {name: read_levels(source, name) for name in roles.batch}
    found = {
        name: words
        for name, words in columns.items()
        if not named and (names_batch(name) or (source.by_file and name == FILE_COLUMN))
    }
    contexts = [read_levels(source, name) for name in roles.context]
    subject = combined([read_levels(source, name, most=source.n_rows) for name in roles.subject])

    anova, states = Anova(data), list[str]()
    if data.continuous.any() and not controls_are_stated:
        known = [*contexts, *(levels.baselines(data, amounts) | named | found).values()]
        data = with_matching_controls(data, anova, [words.codes for words in known])
    times, subject_name = levels.baselines(data, amounts), ", ".join(roles.subject)
    if data.continuous.any() and is_experiment and (columns or named or subject):
        judge = ColumnJudge(data, anova, [words.codes for words in (*contexts, *times.values())])
        # Times that the user pools as batches are no replicates: a response grows between them.
        units = {n: w for n, w in named.items() if not find_amounts(source, {n: w}, "time")}
        units |= columns
        if subject is None and (chosen := judge.choose_subject(units, named | found)):
            subject_name, subject = chosen, units[chosen]
        if subject is not None:
            data = _with_subject(data, subject_name, subject, judge.guides_share_wells(subject))
            if judge.is_crossed(subject) and subject_name not in named:
                found[subject_name] = subject
        others = {n: w for n, w in columns.items() if n not in found and n != subject_name}
        batches, states = judge.judge(others, [w.codes for w in (named | found).values()], subject)
        found |= {name: columns[name] for name in batches}
        if subject is not None:
            named, found = (_adjustable(subject, each, judge) for each in (named, found))
    elif subject is not None:
        data = _with_subject(data, subject_name, subject, drop_guides=False)
    if states := [name for name in states if len(columns[name].values) <= _MOST_CATEGORIES]:
        note = f"Taken as cell states, and so tested and not adjusted for: {listing(states)}."
        data = noted(data, note)
    data = replace(data, phenotypes=_read_phenotypes(source, [*roles.phenotypes, *states]))
    if written := source.text.get(levels.AS_WRITTEN):
        data = levels.with_written_labels(data, written)
    return with_covariates(data, source, roles, contexts, times, named, found)


def _grouping_columns(source: Source, names: Iterable[str]) -> dict[str, Words]:
    """The columns that divide the rows into groups. A small table's donors may occur just once."""
    columns = {name: source.words(name) for name in names if not source.was_dropped(name)}
    return {
        name: spelt_alike(words)
        for name, words in columns.items()
        if 1 < len(words.counts) <= source.n_rows * (0.8 if names_individual(name) else 0.5)
        if not (headings.names_guides(name) or _is_measured(name, words))
    }


def _is_measured(name: str, words: Words) -> bool:
    """Whether a column holds a quantity, such as a cell's reads, and not the names of groups."""
    grouping = names_batch, names_individual, headings.names_replicate, headings.names_cell_state
    tests = *grouping, headings.names_identifier, headings.names_dose, headings.names_time
    if words.declared or any(test(name) for test in tests):
        return False
    is_varied = len(words.counts) > MOST_LEVELS or headings.names_annotation(name)
    return is_varied and mostly_numeric(words.counts)


def _with_levels(
    data: Dataset, source: Source, roles: Roles, columns: dict[str, Words]
) -> tuple[Dataset, list[Amounts]]:
    data, amounts = levels.with_direction_column(data, columns), []
    for axis in get_args(Axis):
        stated = getattr(roles, axis)
        if len(stated) > 1:
            raise InputError(f"{axis} takes one column, not {listing(stated)}.")
        unasked = columns if data.continuous.any() else {}
        if column := stated[0] if stated else find_amounts(source, unasked, axis):
            amounts.append(read_amounts(source, column, axis))
            data = levels.with_amounts(data, amounts[-1], axis)
    return data, amounts


def _with_subject(data: Dataset, name: str, subject: Words, drop_guides: bool) -> Dataset:
    note = (
        f"The independent units are the {len(subject.values):,} levels of {name!r}, so errors come "
        "from how they differ, and not from single rows. The subject option names another column."
    )
    if drop_guides:
        note += " A target's guides share those units, so they are pooled as they are."
        data = replace(data, guides=None)
    return noted(data, note, subjects=tuple(subject.values), subject_of_row=subject.codes)


def _adjustable(subject: Words, batches: dict[str, Words], judge: ColumnJudge) -> dict[str, Words]:
    """Without nested subjects: their differences are the error, and must not be subtracted."""
    return {
        name: words
        for name, words in batches.items()
        if judge.is_crossed(words) or not is_nested(words.codes, subject.codes)
    }


def _read_phenotypes(source: Source, names: Iterable[str]) -> pd.DataFrame | None:
    """A column per score, and per level of a category. A score's level is empty."""
    columns = {}
    for name in dict.fromkeys(names):
        words = source.words(name)
        are_numbered = headings.names_cell_state(name) and words.are_digits
        if mostly_numeric(words.counts) and not (words.declared or are_numbered):
            values = source.numbers(name)
            columns[name, ""] = np.where(np.isfinite(values), values, np.nan)
            continue
        words = spelt_alike(words)
        if len(words.values) > _MOST_CATEGORIES:
            raise InputError(
                f"{source.name}: the phenotype {name!r} has {len(words.values):,} categories, and "
                f"there can be {_MOST_CATEGORIES}. Merge some."
            )
        unknown = words.each(is_missing)
        for level in order_states(value for value in words.values if not is_missing(value)):
            is_level = words.codes == words.values.index(level)
            columns[name, level] = np.where(unknown, np.nan, is_level).astype(np.float32)
    return pd.DataFrame(columns) if columns else None
