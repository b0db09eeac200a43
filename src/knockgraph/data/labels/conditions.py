"""From each row's label to its condition."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.data.columns.recognition import Columns
from knockgraph.data.controls import is_blank, is_control
from knockgraph.data.dataset import Condition, Guides, Target, target_names, told_apart
from knockgraph.data.labels.column import LabelOptions, Labels, find_unassigned
from knockgraph.data.labels.design import Planned, design_headings, planned_conditions
from knockgraph.data.labels.guide_targets import assign_targets
from knockgraph.data.labels.names import Names, with_drugs
from knockgraph.data.labels.notes import cause_notes, guide_notes, size_notes, spelling_notes
from knockgraph.data.labels.splitting import JOINS, LISTS, PLUS, Splitter, apply_pattern
from knockgraph.data.sources.source import Source
from knockgraph.data.words import Words
from knockgraph.io.identifiers import GeneIds
from knockgraph.io.tables.cells import heading, label_key, without_point

MAX_TARGETS = 200_000


class Labelling(NamedTuple):
    """What was done to each row."""

    conditions: tuple[Condition, ...]
    condition_of_row: NDArray[np.int32]
    notes: Sequence[str]
    guides: Guides | None = None


def observations(source: Source, unused: str | None, options: LabelOptions) -> Labelling:
    """One condition for all rows. ``unused`` is a column that seems to hold labels."""
    for name in ("controls", "pattern", "column_numbers"):
        if getattr(options, name):
            raise InputError(f"{name} applies to labels. Name their column in the targets option.")
    note = "No conditions were given, so all rows are taken as observations."
    if unused is not None:
        note += f" {unused!r} seems to name perturbations: to use them, pass targets={unused!r}."
    return Labelling((Condition("all"),), np.zeros(source.n_rows, dtype=np.int32), (note,))


def targets_written(labels: Labels, options: LabelOptions) -> set[str]:
    """The names by which the labels or the design call their targets, roughly."""
    cells = options.planned.values() or labels.words.counts
    parts = {part for cell in cells for part in LISTS.split(cell)}
    return parts | {word for part in parts for word in re.split(r"[_/:\s]", part)}


def find_conditions(
    source: Source, columns: Columns, labels: Labels, options: LabelOptions
) -> Labelling:
    """Labels that differ only in spelling, or in the order of their targets, make one condition."""
    words, names, design = labels.words, Names(columns.headings, columns.repeated), options.design
    _check_size(source, words.counts)
    written = list(words.counts)
    if design:
        written = [label for label in written if label_key(label) not in options.planned]
        written += design.text(design_headings(design, options.column)[1])
    aliases = {
        name: (heading, *source.aliases.get(heading, ()))
        for name, heading in columns.headings.items()
        if name != heading or heading in source.aliases
    }
    notes = [*labels.notes, *names.match(written, aliases, options.gene_ids)]
    reader = _LabelReader(words.counts, names, options, of_guides=options.column is None)
    of_label = reader.conditions()
    if design:
        notes += reader.check_planned(design.name, lambda n: source.place(words.first_row(n)))
    elif all(condition.targets for condition in of_label.values()):
        for label in filter(is_control, of_label):
            raise InputError(
                f"{source.name}: the label {label!r} is a word for a control, and also a gene. "
                "Name it in the controls option, or give it its target in a design table."
            )
    conditions = sorted({id(c): c for c in of_label.values()}.values(), key=lambda c: c.label)
    position = {id(condition): k for k, condition in enumerate(conditions)}
    lookup = [position[id(of_label[value])] if value in of_label else 0 for value in words.values]
    condition_of_row = np.array(lookup, dtype=np.int32)[words.codes]
    causes = sorted(target_names(conditions) - set(names.variables))
    if design is None and len(causes) == len(conditions) == source.n_rows > 2:
        raise InputError(
            f"{source.name}: every row has a label of its own, such as {causes[0]!r}, and none is "
            "a variable or a control. Give a design table or a pattern, or another column."
        )
    guides = None
    if labels.calls is not None:
        guides = assign_targets(labels.calls, labels.written, names, conditions, condition_of_row)
        notes += guide_notes(guides, labels.calls.origin)
    notes += spelling_notes(of_label, words, respelt=options.column is not None)
    notes += cause_notes(causes, names)
    conditions, decided = with_drugs(conditions, names.variables, guides.targets if guides else ())
    notes += [*decided, *size_notes(conditions, np.bincount(condition_of_row).tolist())]
    return Labelling(told_apart(conditions), condition_of_row, notes, guides)


def conditions_of(
    labels: Sequence[str],
    genes: Sequence[str],
    *,
    aliases: Mapping[str, Sequence[str]] | None = None,
    gene_ids: GeneIds | None = None,
    controls: Sequence[str] = (),
    pattern: str | None = None,
) -> tuple[list[Condition | None], list[str]]:
    """What each label means, or None where it says that no guide was called; and notes."""
    words, names, notes = Words.of(labels).map(without_point), Names(genes), []
    options = LabelOptions(controls=tuple(controls))
    if pattern is not None:
        words, note = apply_pattern(words, pattern, names)
        notes.append(note)
    notes += names.match(words.counts, aliases, gene_ids)
    unknown = find_unassigned(words.counts, names, options)
    found = _LabelReader(words.counts, names, options, of_guides=False).conditions()
    found = {label: condition for label, condition in found.items() if label not in unknown}
    marked, decided = with_drugs(list(found.values()), genes)
    return list(map(dict(zip(found, marked, strict=True)).get, words.cells())), notes + decided


def _check_size(source: Source, labels: Collection[str]) -> None:
    parts = (part for label in labels for part in JOINS.split(label))
    if len(labels) > MAX_TARGETS and (count := len(set(parts))) > MAX_TARGETS:
        raise InputError(
            f"{source.name} has {count:,} different labels, past the limit of {MAX_TARGETS:,}. Is "
            "that the column of perturbations?"
        )


def _all_targets(conditions: Sequence[Condition]) -> tuple[Target, ...]:
    targets = {target.name: target for condition in conditions for target in condition.targets}
    return tuple(targets[name] for name in sorted(targets))


class _LabelReader:
    """Labels that mean the same get the same object. Those ``of_guides`` are joined by + alone."""

    def __init__(
        self, counts: dict[str, int], names: Names, options: LabelOptions, of_guides: bool
    ) -> None:
        self._labels = sorted(counts, key=lambda label: (-counts[label], label))
        self._counts, self._names, self._kind = counts, names, options.kind
        self._key = cache(label_key)
        self._spelling = {self._key(label): label for label in reversed(self._labels)}
        controls = options.named_controls(counts)
        self._controls = set(map(label_key, controls))
        self._only_named = bool(controls)
        if {"wt1", "wt2"} <= self._spelling.keys():  # replicates, and not the gene
            self._controls.add("wt1")
        self._merged: dict[object, Condition] = {}
        self._unplanned: dict[str, str] = {}
        self._design = Planned((), ())
        if options.design:
            self._design = planned_conditions(options.design, names, options.kind, options.column)
        self._alike: dict[str, list[Condition]] = {}
        for condition in self._design.conditions:
            self._alike.setdefault(label_key(condition.label), []).append(condition)
        self._of_guides = of_guides
        splitter = None if of_guides else Splitter(counts, self._is_known, names.variables)
        self._parts = splitter.parts if splitter else PLUS.split
        self._meaning = cache(self._read_part)
        parts = {part for label in counts for part in self._parts(label)}
        self._seen = {*self._spelling, *map(self._key, parts)}
        for control in controls:
            if label_key(control) not in self._seen:
                raise InputError(
                    f"controls names {control!r}, but no row has that label."
                    f"{did_you_mean(control, counts)} The labels are {listing(sorted(counts))}."
                )

    def conditions(self) -> dict[str, Condition]:
        """The commonest labels come first, and so decide how a condition is spelt."""
        return {label: self._condition(label) for label in self._labels}

    def _condition(self, label: str) -> Condition:
        if not self._of_guides and (planned := self._planned(label)) is not None:
            return self._merged.setdefault(planned, planned)
        parts = self._parts(label)
        for part in parts if self._alike else ():
            if self._planned(part) is None:
                self._unplanned.setdefault(part, label)
        found = [meaning for meaning in map(self._meaning, parts) if meaning.targets]
        if not found and self._only_named and not self._is_named_control(label, parts):
            found = [Condition(label, (Target(label, self._kind),))]
        if not found:
            # Controls that differ only in a guide's number are one condition.
            key = "" if is_blank(label) else re.sub(r"\d", "", heading(parts[0])) or label
            spelt = parts[0] if self._of_guides else self._spelling[self._key(label)]
            return self._merged.setdefault(key, Condition(spelt if key else "unlabelled"))
        if (targets := _all_targets(found)) not in self._merged:
            spelt = "+".join(dict.fromkeys(meaning.label for meaning in found))
            self._merged[targets] = Condition(spelt, targets)
        return self._merged[targets]

    def check_planned(self, design: str, place: Callable[[str], str]) -> Iterator[str]:
        """A label that the design lacks must be a control, or name measured targets."""
        measured = set(self._names.variables)
        unknown = [n for n in self._unplanned if target_names([self._meaning(n)]) - measured]
        unused = [c.label for c in self._design.conditions if label_key(c.label) not in self._seen]
        if unknown:
            rest = f" It also lacks {listing(unknown[1:])}." if unknown[1:] else ""
            raise InputError(
                f"{place(self._unplanned[unknown[0]])}: the condition "
                f"{unknown[0]!r} is not in {design}.{did_you_mean(unknown[0], unused)}{rest} "
                "Add a row for each condition, with an empty target for a control."
            )
        yield from self._design.notes
        if self._unplanned:
            yield f"Not in {design}, so taken at their word: {listing(self._unplanned)}."
        if unused:
            yield f"In {design}, but not in the data: {listing(unused)}."

    def _is_named_control(self, label: str, parts: list[str]) -> bool:
        keys = set(map(self._key, (label, *parts)))
        return bool(keys & self._controls or keys & self._alike.keys())

    def _is_known(self, name: str) -> bool:
        key = self._key(name)
        return key in self._controls or key in self._alike or self._names.is_known(name)

    def _planned(self, label: str) -> Condition | None:
        """The design's condition of that label, with the targets of its other spellings too."""
        alike = self._alike.get(self._key(label), [])
        if any(c.targets for c in alike) and self._key(label) in self._controls - {"wt1"}:
            raise InputError(f"controls names {label!r}, but the design gives it a target.")
        if len(alike) < 2:
            return alike[0] if alike else None
        if all(condition.label in self._counts for condition in alike):
            return next((condition for condition in alike if condition.label == label), None)
        return Condition(alike[0].label, _all_targets(alike))

    def _read_part(self, part: str) -> Condition:
        """One name in a label, as the data spell it, with its targets."""
        if (planned := self._planned(part)) is not None:
            named = "+".join(target.name for target in planned.targets)
            return Condition(named if self._of_guides else planned.label, planned.targets)
        if self._key(part) in self._controls or self._names.is_nothing(part):
            return Condition(part)
        spelt = self._names.spelling(part) or self._spelling.setdefault(self._key(part), part)
        if self._names.is_other(part, spelt):
            spelt = part
        names = self._names.columns(spelt) or [spelt]
        return Condition(spelt, tuple(Target(name, self._kind) for name in names))
