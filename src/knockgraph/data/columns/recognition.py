"""Which columns are variables."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.columns.profile import Numbers, Profile, profile
from knockgraph.data.columns.roles import Roles
from knockgraph.data.columns.settings import find_settings, is_setting
from knockgraph.data.columns.states import (
    MOST_LEVELS,
    find_levels,
    find_words,
    is_minority,
    is_ranked,
    with_flags_as_digits,
)
from knockgraph.data.sources.source import MAX_VARIABLES, Source, distinct_names
from knockgraph.data.storage import held_if_small
from knockgraph.data.words import Words
from knockgraph.io.matrices.features import GUIDES, TAGS
from knockgraph.io.tables import headings
from knockgraph.io.tables.cells import fold

LARGEST_VALUE = 1e100
WIDEST_TYPED_HEADER = 1000
_DESIGN = ("settings", "batches", "annotations", "identifiers")
_TAGS = "guides or sample tags"
_WAY_OUT = (
    " If the column holds states, or is no variable, name it in the discrete or ignore option."
)


@dataclass(frozen=True, eq=False)
class Columns:
    """The variables, before it is known which are discrete.

    ``headings`` gives each one's heading in the source, in their order. Each is among ``numbers``
    or ``worded``. The ``spare`` columns are no variables, and may be part of the design.
    """

    headings: dict[str, str]
    numbers: Numbers
    worded: dict[str, Words]
    repeated: dict[str, list[str]]
    spare: list[str]
    notes: tuple[str, ...]


def choose_columns(
    source: Source, roles: Roles, labels: Words | None, targets: Collection[str]
) -> Columns:
    """All columns but those with another role, and those that are plainly no variables.

    ``labels`` say what was done to each row, and name the ``targets``.
    """
    forced, others = set(roles.variables), roles.others
    listed = [n for n in dict.fromkeys([*source.columns, *roles.variables]) if n not in others]
    left_out = _by_heading(source, [n for n in listed if n not in forced], roles, bool(labels))
    listed = [name for name in listed if name not in left_out]
    _check_shape(source, listed)

    if roles.discrete is False:
        source = with_flags_as_digits(source, listed)
    worded = find_words(source, listed, roles.discrete)
    numeric = [name for name in listed if name not in worded]
    store = held_if_small(source.store_of(numeric, _WAY_OUT))
    numbers = Numbers(numeric, store, profile(store))
    _check_finite(source, numbers)
    left_out |= _by_content(source, numbers, forced)
    if labels and roles.discrete is not True and not source.all_genes:
        units = [labels, *map(source.words, (*roles.subject, *_headed_as_units(source)))]
        found = find_settings(numbers, worded, [words.codes for words in units])
        left_out |= {n: "settings" for n in found if n not in forced and n not in targets}
    numbers = numbers.only(np.array([name not in left_out for name in numeric], bool))
    left_out = _stray_words(worded, numbers.profile, roles) | left_out

    kept = [name for name in listed if name not in left_out]
    if not kept:
        raise InputError(
            f"{source.name} has no variables among its columns ({listing(source.columns)}). "
            "Give a row per sample and a column of numbers per gene."
        )
    names, repeated, notes = _variable_names(source, kept, targets)
    name_of = dict(zip(kept, names, strict=True))
    renamed = [name_of[heading] for heading in numbers.names]
    spare = [*source.text, *(name for name, reason in left_out.items() if reason in _DESIGN)]
    return Columns(
        headings=dict(zip(names, kept, strict=True)),
        numbers=numbers if names == kept else replace(numbers, names=renamed),
        worded={name_of[heading]: worded[heading] for heading in worded if heading in name_of},
        repeated=repeated,
        spare=[name for name in spare if name not in name_of and name not in others],
        notes=(*notes, *_left_out_notes(left_out)),
    )


def _by_heading(source: Source, names: list[str], roles: Roles, labelled: bool) -> dict[str, str]:
    if source.all_genes:
        tags = [name for name in names if source.assays.get(name) in (GUIDES, TAGS)]
        tallies = dict.fromkeys(filter(headings.names_tally, names), "unassigned reads")
        return tallies | dict.fromkeys(tags, _TAGS)
    written = {copy: name for name, copies in source.repeated.items() for copy in copies}
    left_out = {}
    for name in names:
        heading = written.get(name, name)
        if name in roles.spare_labels:
            left_out[name] = "labels"
        elif labelled and is_setting(heading, source.text.get(name)):
            left_out[name] = "settings"
        elif headings.names_batch(heading):
            left_out[name] = "batches"
        elif headings.names_annotation(heading):
            left_out[name] = "identifiers" if headings.names_identifier(heading) else "annotations"
        elif source.was_dropped(name):
            left_out[name] = "identifiers"
    return left_out


def _check_shape(source: Source, candidates: list[str]) -> None:
    if len(candidates) > MAX_VARIABLES:
        raise InputError(
            f"{source.name} has {len(candidates):,} variables, past the limit of "
            f"{MAX_VARIABLES:,}. If these are cells, set the genes_in_rows option."
        )
    # In a list of probes a gene may recur. In a header that someone typed, that is a typo.
    if source.all_genes or len(candidates) > WIDEST_TYPED_HEADER:
        return
    for name, copies in source.repeated.items():
        if len(set(copies) & set(candidates)) > 1:
            numbers = [str(source.columns.index(copy) + 1) for copy in copies]
            raise InputError(
                f"{source.name}: the name {name!r} is duplicated, in columns "
                f"{', '.join(numbers)}. Rename one, or leave one out by naming {copies[-1]!r} in "
                "the ignore option."
            )


def _check_finite(source: Source, numbers: Numbers) -> None:
    for k in np.flatnonzero(np.maximum(-numbers.profile.low, numbers.profile.high) > LARGEST_VALUE):
        values = source.numbers(numbers.names[k])
        row = int(np.argmax(np.abs(values) > LARGEST_VALUE))
        cause = " It may be the log of zero: use log(1 + x)." if values[row] == -np.inf else ""
        raise InputError(
            f"{source.place(row)}, column {numbers.names[k]!r}: {values[row]} is no usable "
            f"measurement.{cause} Correct it, or leave the cell empty if it is missing."
        )


def _by_content(source: Source, numbers: Numbers, forced: Collection[str]) -> dict[str, str]:
    rows, seen = source.n_rows, numbers.profile
    # Only consecutive numbers, in any order, have this range, mean and variance.
    counting = seen.whole & (seen.present == rows) & (seen.high - seen.low == rows - 1)
    counting &= np.isclose(seen.average - seen.low, (rows - 1) / 2, rtol=1e-9)
    counting &= np.isclose(seen.variance, (rows**2 - 1) / 12, rtol=1e-4)
    counting &= rows >= 8 and not source.all_genes
    return {
        numbers.names[k]: "row numbers" if counting[k] else "empty"
        for k in np.flatnonzero(counting | (seen.present == 0))
        if not (counting[k] and numbers.names[k] in forced)
    }


def _headed_as_units(source: Source) -> list[str]:
    tests = headings.names_individual, headings.names_replicate, headings.names_batch
    return [name for name, words in source.text.items() if words and any(t(name) for t in tests)]


def _stray_words(worded: dict[str, Words], seen: Profile, roles: Roles) -> dict[str, str]:
    """Text that names rows, or that is a remark beside a table of measurements."""
    left_out = {}
    for name, words in worded.items():
        different, rows = len(words.counts), len(words.codes)
        unranked = not words.declared and not all(map(is_ranked, filter(None, words.counts)))
        hardly_repeats = 2 * different > rows and different >= min(rows, 3)
        if different > MOST_LEVELS or (unranked and hardly_repeats):
            left_out[name] = "identifiers"
    states = [name for name in worded if name not in left_out]
    measured = 0 if roles.discrete is True or not states else int((~find_levels(seen, 0)).sum())
    for name in states:
        is_constant = len(worded[name].counts) == 1 and len(states) <= measured
        if is_constant or is_minority(len(states), len(states) + measured):
            left_out[name] = "text beside measurements"
    return {name: why for name, why in left_out.items() if name not in roles.variables}


def _variable_names(
    source: Source, kept: list[str], targets: Collection[str]
) -> tuple[list[str], dict[str, list[str]], list[str]]:
    """The names of the columns ``kept``, the copies of those that recur, and notes.

    Genes go by their symbols, not their identifiers, if that is what the ``targets`` use.
    """
    present = set(kept)
    copies = {name: present.intersection(own) for name, own in source.repeated.items()}
    sole = {own.pop(): name for name, own in copies.items() if len(own) == 1}
    names = [sole.get(name, name) for name in kept]
    if source.symbols and (used := set(map(fold, targets))):
        symbol_of = dict(zip(source.numeric, source.symbols, strict=True))
        symbols = [symbol_of.get(name) or name for name in names]
        if len(used & set(map(fold, symbols))) > len(used & set(map(fold, names))):
            names, repeated = distinct_names(symbols)
            note = f"Genes are named by their symbols, as the labels are: {listing(names, 3)}."
            return names, repeated, [note]
    return names, source.repeated, []


def _left_out_notes(left_out: dict[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    if empty := by_reason.pop("empty", None):
        yield f"Left out, as they hold no values: {listing(empty, 20)}."
    if by_reason:
        groups = [
            f"{listing(names, 3 if reason == _TAGS else 12)} ({reason})"
            for reason, names in by_reason.items()
        ]
        note = f"Not taken as variables: {'; '.join(groups)}."
        if by_reason.keys() & {"annotations", "settings", "text beside measurements"}:
            note += " The keep option learns such a column; batch or covariates adjusts for it."
        yield note
