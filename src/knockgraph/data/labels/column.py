"""Each row's label and guides, as the input gives them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.wording import series
from knockgraph.data.columns.roles import Roles, settle_labels
from knockgraph.data.controls import is_blank, is_control, is_uncalled
from knockgraph.data.dataset import Kind
from knockgraph.data.labels import guide_calls, guide_targets
from knockgraph.data.labels.design import design_headings
from knockgraph.data.labels.guide_calls import Calls
from knockgraph.data.labels.names import Names
from knockgraph.data.labels.splitting import apply_pattern, without_brackets
from knockgraph.data.sources.source import FILE_COLUMN, Source, comma_separated
from knockgraph.data.subsets import TakenRows
from knockgraph.data.words import Words
from knockgraph.io.identifiers import GeneIds
from knockgraph.io.tables.cells import label_key, without_point
from knockgraph.io.tables.reading import Table


@dataclass(frozen=True)
class LabelOptions:
    """The options of ``read`` that say what the labels in ``column``, or the guides, mean."""

    column: str | None = None
    design: Table | None = None
    kind: Kind = "auto"
    controls: tuple[str, ...] = ()
    pattern: str | None = None
    column_numbers: bool | None = None
    gene_ids: GeneIds | None = None

    @property
    def planned_heading(self) -> str | None:
        """What the design calls the column of labels."""
        return design_headings(self.design, self.column)[0] if self.design else None

    @cached_property
    def planned(self) -> dict[str, str]:
        """The design's cell of targets for each label, by its `label_key`."""
        if self.design is None:
            return {}
        labels, targets = map(self.design.text, design_headings(self.design, self.column))
        return dict(zip(map(label_key, labels), targets, strict=True))

    @property
    def has_named_controls(self) -> bool:
        """Whether the user has said which labels are the controls, in the option or the design."""
        cells = self.planned.values()
        return bool(self.controls) or any(is_blank(cell) or is_control(cell) for cell in cells)

    def named_controls(self, labels: Iterable[str]) -> list[str]:
        known = set(map(label_key, labels)) if self.controls else set()
        return comma_separated(self.controls, lambda name: label_key(name) in known)


class Labels(NamedTuple):
    """Each row's label and guides, and the target ``written`` in each guide's name or reference."""

    words: Words
    notes: tuple[str, ...]
    calls: Calls | None = None
    written: Sequence[str] = ()


def find_guides(
    source: Source, roles: Roles, options: LabelOptions, given: Any, guides: Any
) -> tuple[Roles, Calls | None]:
    """The guides that the user names or that are plainly there, and the column of labels."""
    calls, column = None, guide_calls.guide_column(source, roles, guides)
    features = [name for name in guide_calls.guide_features(source) if name not in roles.ignore]
    if column is not None:
        calls = guide_calls.calls_in_column(source, column)
    elif guides is None and features:
        calls = guide_calls.calls_in_matrix(source, features)
    elif guides is not None and guides is not False:
        calls = guide_calls.calls_in_files(source, given, guides)
    if guides is not None and calls is not None and not calls.carried.nnz:
        raise InputError(f"The guides {calls.origin}, but no row of {source.name} has one.")

    planned = options.planned_heading
    if calls is not None and calls.carried.nnz:
        guided = settle_labels(source, replace(roles, guides=column), planned, by_guides=True)
        # Unasked, guides give the labels only where no other column could.
        if guides is not None or guided.targets or not guided.spare_labels:
            return guided, calls
    roles = settle_labels(source, roles, planned, by_guides=False)
    if roles.targets and options.pattern and guides is None:
        calls = guide_calls.calls_in_column(source, roles.targets)
    return roles, calls if roles.targets else None


def read_labels(
    source: Source, calls: Calls | None, options: LabelOptions
) -> tuple[Source, Labels]:
    """The rows that are assigned to a perturbation or a control, and their labels."""
    names = _possible_variables(source)
    if options.column is not None:
        labels = _from_column(source, options.column, calls, names, options)
    else:
        assert calls is not None
        labels = _from_guides(calls, names, options)
    unknown = find_unassigned(labels.words.counts, names, options)
    if not unknown:
        return source, labels
    rows = np.flatnonzero(labels.words.each(lambda label: label not in unknown))
    if not len(rows):
        raise InputError(f"{source.name}: no row has a guide. The labels are {listing(unknown)}.")
    note = (
        f"Left out {source.n_rows - len(rows):,} rows with no guide or label ({listing(unknown)}). "
        "If they are controls, name that label in the controls option."
    )
    kept = replace(
        source,
        store=TakenRows(source.store, rows),
        text={name: words and words.take(rows) for name, words in source.text.items()},
        place=lambda row: source.place(int(rows[row])),
    )
    calls = labels.calls and labels.calls._replace(carried=labels.calls.carried[rows])
    return kept, Labels(labels.words.take(rows), (*labels.notes, note), calls, labels.written)


def _from_column(
    source: Source, column: str, calls: Calls | None, names: Names, options: LabelOptions
) -> Labels:
    """With guides and column numbers put as the names of targets."""
    labels = source.words(column).map(without_brackets)
    is_file = source.by_file and column == FILE_COLUMN
    notes = ["Each file is a condition." if is_file else f"The conditions are in {column!r}."]
    numbered = options.column_numbers
    if numbered is None and column == "INT" and options.design is None:
        written = filter(None, labels.counts)
        numbered = all(without_point(n).isdecimal() and n not in source.position for n in written)
    if options.pattern is not None:
        labels, note = apply_pattern(labels, options.pattern, names)
        notes.append(note)
    labels = labels.map(without_point)
    if numbered:
        counted = [name for name in source.columns if name not in (column, "column 1", "index")]
        labels, note = _by_column_number(labels, counted, source)
        notes.append(note)
    if calls is None:
        return Labels(labels, tuple(notes))
    calls = guide_targets.numbered_within_targets(calls, labels)
    return Labels(labels, tuple(notes), calls, _written_targets(calls, names))


def find_unassigned(labels: Collection[str], names: Names, options: LabelOptions) -> list[str]:
    """The labels that say that no guide was called. Blanks do where controls have a name."""
    planned, controls = options.planned, set(map(label_key, options.named_controls(labels)))
    empty = [
        label
        for label in labels
        if (is_blank(label) or is_uncalled(label)) and names.is_nothing(label)
        if label_key(label) not in planned and label_key(label) not in controls
    ]
    others = (label for label in labels if label not in empty)
    if empty and (controls or any(names.is_nothing(planned.get(label_key(n), n)) for n in others)):
        return empty
    return list(filter(is_uncalled, empty))


def _possible_variables(source: Source) -> Names:
    """Before the variables are chosen: every name that one could have."""
    guides = set(guide_calls.guide_features(source))
    symbols = zip(source.numeric, source.symbols or (), strict=False)
    own = [*source.columns, *(symbol for name, symbol in symbols if name not in guides)]
    return Names(name for name in own if name and name not in guides)


def _written_targets(calls: Calls, names: Names) -> list[str]:
    stems = guide_targets.targets_in_names(calls.names, names)
    return [calls.reference.get(n) or stem for n, stem in zip(calls.names, stems, strict=True)]


def _from_guides(calls: Calls, names: Names, options: LabelOptions) -> Labels:
    """A guide that the design or the controls option lists is its own label."""
    written, notes = _written_targets(calls, names), []
    if options.pattern is not None:
        cut, note = apply_pattern(Words.of(calls.names), options.pattern, names)
        choices = zip(calls.names, cut.cells(), written, strict=True)
        written, notes = [old if new == guide else new for guide, new, old in choices], [note]
    listed = {*options.planned, *map(label_key, options.named_controls(calls.names))}
    pairs = list(zip(calls.names, written, strict=True))
    written = [guide if label_key(guide) in listed else target for guide, target in pairs]
    guide, target = next((pair for pair in pairs if not names.is_nothing(pair[1])), pairs[0])
    how = "the feature reference" if guide in calls.reference else "their names"
    if label_key(guide) not in listed:
        notes.append(f"The guides' targets are from {how}: {guide!r} targets {target!r}.")
    return Labels(guide_targets.labels_of_rows(calls, written), tuple(notes), calls, written)


def _by_column_number(labels: Words, columns: Sequence[str], source: Source) -> tuple[Words, str]:
    """Labels that count the columns from 1, with 0 for no perturbation."""
    named = {"0": "control", "": "", **{str(k): name for k, name in enumerate(columns, 1)}}
    for label in sorted(labels.counts.keys() - named.keys()):
        raise InputError(
            f"{source.place(labels.first_row(label))}: {label!r} is not the number of a column "
            f"(1 to {len(columns)}), or 0 for none."
        )
    pairs = [f"{label} is {named[label]!r}" for label in named if label in labels.counts]
    note = f"The labels are column numbers: {series(pairs, 12)}."
    return labels.map(lambda label: named.get(label, label)), note
