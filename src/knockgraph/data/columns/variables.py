"""The variables as a data set: their types, their scale, and the notes that tell the user so."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from knockgraph._runtime.errors import listing
from knockgraph._runtime.wording import series
from knockgraph.data.columns.profile import Numbers
from knockgraph.data.columns.recognition import Columns
from knockgraph.data.columns.redundancy import with_redundant
from knockgraph.data.columns.roles import Roles
from knockgraph.data.columns.shares import with_shares
from knockgraph.data.columns.states import (
    code_levels,
    code_words,
    find_levels,
    is_minority,
    is_stated,
)
from knockgraph.data.dataset import Condition, Dataset, rows_of
from knockgraph.data.sources.source import Source
from knockgraph.data.storage import Beside, Sliced, select
from knockgraph.io.matrices.features import GENES
from knockgraph.io.tables.headings import gene_behind_date


def make_dataset(
    source: Source, columns: Columns, roles: Roles, conditions: tuple[Condition, ...], labels: Any
) -> tuple[Dataset, Numbers]:
    """The data with each variable discrete or continuous, and the variables that share a scale."""
    names, numbers, seen = list(columns.headings), columns.numbers, columns.numbers.profile
    if roles.discrete is None:
        is_levels = find_levels(seen, len(columns.worded))
    else:
        stated = (is_stated(columns.headings[name], roles.discrete) for name in numbers.names)
        is_levels = np.fromiter(stated, bool)
    coded = dict(code_levels(source, numbers.only(is_levels)))
    missing = dict(zip(numbers.names, source.n_rows - seen.present, strict=True))
    is_constant = dict(zip(numbers.names, seen.low == seen.high, strict=True))
    for name, words in columns.worded.items():
        coded[name] = code_words(source, name, words, roles.discrete)
        missing[name] = np.isnan(codes := coded[name].codes).sum()
        is_constant[name] = np.fmin.reduce(codes) == np.fmax.reduce(codes)
    states = {name: coded[name].states for name in names if name in coded}

    continuous = numbers.only(~is_levels)
    store, scaled = continuous.store, _on_one_scale(continuous, set(roles.keep))
    if coded:
        store = Beside([store, Sliced(np.array([column.codes for column in coded.values()]).T)])
        position = {name: k for k, name in enumerate([*continuous.names, *coded])}
        store = select(store, [position[name] for name in names])

    notes = [*source.notes, *columns.notes, *_name_notes(names, columns.repeated)]
    notes.append(_type_note(states, len(names)))
    if constant := list(filter(is_constant.get, names)):
        notes.append(f"Constant, and so left isolated: {listing(constant, 20)}.")
    if incomplete := list(filter(missing.get, names)):
        notes.append(f"Missing values ({sum(missing.values()):,.0f}) are in {listing(incomplete)}.")
    if off_scale := sorted(set(continuous.names) - set(scaled.names)):
        notes.append(f"On a scale of their own, and so used as they are: {listing(off_scale)}.")
    assays = (source.assays.get(heading, GENES) for heading in columns.headings.values())
    data = Dataset(
        variables=tuple(names),
        states=tuple(map(states.get, names)),
        rows=rows_of(store),
        conditions=conditions,
        condition_of_row=labels,
        notes=tuple(notes),
        inert=tuple(sorted(constant)),
        assays=tuple(assays) if source.assays else None,
        off_scale=tuple(off_scale),
    )
    return with_redundant(with_shares(data, scaled), continuous), scaled


def _on_one_scale(numbers: Numbers, kept: Collection[str]) -> Numbers:
    """Without the columns of another kind: those ``kept``, or a few among counts."""
    apart = np.array([name in kept for name in numbers.names], bool)
    apart &= 2 * apart.sum() < len(apart)
    counted = numbers.profile.whole & (numbers.profile.low >= 0)
    if is_minority(np.sum(~counted), len(apart)) and numbers.profile.high[counted].max() > 2:
        apart |= ~counted
    return numbers.only(~apart)


def _name_notes(names: Sequence[str], repeated: dict[str, list[str]]) -> Iterator[str]:
    kept = set(names)
    if recurring := [name for name, copies in repeated.items() if kept & set(copies)]:
        yield (
            f"Repeated names ({len(recurring):,}) were kept apart, numbered as in "
            f"{repeated[recurring[0]][0]!r}: {listing(recurring)}."
        )
    serial = is_minority(sum(map(str.isdigit, names)), len(names))
    if pairs := [f"{n!r} ({gene}?)" for n in names if (gene := gene_behind_date(n, serial=serial))]:
        yield (
            f"These look like gene names that Excel turned into dates: {series(pairs, 30)}. "
            "They were kept as they are, so they match no label or graph that has the true name."
        )


def _type_note(states: Mapping[str, Sequence[str]], variables: int) -> str:
    if not states:
        return "All variables are continuous."
    example = max(states, key=lambda name: len(states[name]) > 1)
    order = f"{example!r} has the states {' < '.join(states[example])}"
    if len(states) == variables:
        return f"All variables are discrete; {order}."
    return f"Discrete: {listing(states, 12)}; {order}. The other variables are continuous."
