"""The part that each column plays: as the user says, or as is plain from the table."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.options import one_or_many
from knockgraph.data.controls import is_control
from knockgraph.data.sources.source import FILE_COLUMN, Source, comma_separated
from knockgraph.data.words import Words
from knockgraph.io.tables.cells import as_text, clean, to_number
from knockgraph.io.tables.headings import names_labels
from knockgraph.io.tables.reading import find_column, require_column

OneOrMany = str | Iterable[str]


def listed(names: object) -> tuple[str, ...]:
    """One name or many, as text."""
    return () if names is None else tuple(clean(as_text(name)) for name in one_or_many(names))


@dataclass(frozen=True)
class Roles:
    """Columns by what they are for.

    ``discrete`` is as in ``read``. ``spare_labels`` seem to hold labels, but are not ``targets``.
    """

    targets: str | None
    discrete: bool | tuple[str, ...] | None
    ignore: tuple[str, ...]
    keep: tuple[str, ...]
    batch: tuple[str, ...]
    context: tuple[str, ...]
    covariates: tuple[str, ...]
    subject: tuple[str, ...]
    dose: tuple[str, ...]
    time: tuple[str, ...]
    phenotypes: tuple[str, ...]
    guides: str | None = None
    spare_labels: tuple[str, ...] = ()

    @classmethod
    def given(cls, targets: object, discrete: Any, *lists: OneOrMany | None) -> "Roles":
        """From the options of ``read``. The ``lists`` are the fields from ``ignore`` on."""
        if targets is not None and not np.isscalar(targets):
            raise InputError("targets must be the name of one column. Add the labels to the table.")
        if discrete is not None:
            discrete = bool(discrete) if isinstance(discrete, bool | np.bool_) else listed(discrete)
        named: list[Any] = list(map(listed, lists))
        return cls(next(iter(listed(targets)), None), discrete, *named)

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that are variables whatever they look like."""
        return self.keep + (self.discrete if isinstance(self.discrete, tuple) else ())

    @property
    def others(self) -> set[str]:
        """The columns that are not."""
        named = *listed(self.targets), *listed(self.guides), *self.ignore
        return {*named, *self.design, *self.phenotypes}

    @property
    def design(self) -> tuple[str, ...]:
        """The columns that say how the experiment was laid out."""
        return self.batch + self.context + self.covariates + self.subject + self.dose + self.time

    def found_in(self, source: Source) -> "Roles":
        """With every name as the source spells it."""
        known = dict.fromkeys([*source.text, *source.columns, *source.repeated])

        def find(names: tuple[str, ...]) -> tuple[str, ...]:
            parts = comma_separated(names, lambda name: find_column(name, known))
            found = (require_column(source.name, name, known) for name in parts)
            return tuple(copy for name in found for copy in source.repeated.get(name, [name]))

        targets = self.targets and require_column(source.name, self.targets, known)
        if targets in source.repeated:
            raise InputError(f"{source.name} has several columns named {targets!r}. Keep one.")
        lists: dict[str, Any] = {
            role: find(names) for role, names in vars(self).items() if isinstance(names, tuple)
        }
        roles = replace(self, targets=targets or None, **lists)
        roles._check_one_each()
        return roles

    def _check_one_each(self) -> None:
        adjusted = self.batch + self.context + self.covariates + self.subject
        by_role = {
            "targets": listed(self.targets),
            "batch, context, covariates or subject": adjusted,
            "dose": self.dose,
            "time": self.time,
            "phenotypes": self.phenotypes,
        }
        kept = "keep or discrete", self.variables
        pairs = [*combinations([*by_role.items(), kept], 2), (("ignore", self.ignore), kept)]
        for (role, names), (other_role, other_names) in pairs:
            if both := set(names) & set(other_names):
                raise InputError(
                    f"{listing(sorted(both))} is named in {role}, and in {other_role}. "
                    "Name it in one of them."
                )


def settle_labels(source: Source, roles: Roles, planned: str | None, by_guides: bool) -> Roles:
    """Settle the column of labels, and list the others that look like one.

    It needs no naming where there is a design, whose heading for it is ``planned``, or a file per
    condition. Otherwise, and if the design lists guides, labels may come ``by_guides``.
    """
    taken = {*roles.others, *roles.variables}
    free, column = [name for name in _label_columns(source) if name not in taken], roles.targets
    if column is None and planned is not None:
        column = find_column(planned, source.text) or (free[0] if free and not by_guides else None)
    if by_guides and column in (None, roles.guides):
        return replace(roles, targets=None, spare_labels=tuple(free))
    if column is None and not free and source.by_file and FILE_COLUMN not in roles.others:
        column = FILE_COLUMN
    if planned is not None and (column is None or source.was_dropped(column)):
        raise InputError(
            f"There is a design, but no column of {source.name} is known to hold its conditions. "
            "Name that column in the targets option."
        )
    return replace(roles, targets=column, spare_labels=tuple(n for n in free if n != column))


def _label_columns(source: Source) -> list[str]:
    """The columns that seem to say what was perturbed, the likeliest first."""
    known = set(source.columns)
    text = {n: w for n, w in source.text.items() if not (source.by_file and n == FILE_COLUMN)}
    by_values = [name for name, words in text.items() if words and _holds_labels(words, known)]
    if len(by_values) > max(2, len(source.columns) // 4):  # states, such as WT and mutant
        by_values = []
    headed = () if source.all_genes else filter(names_labels, source.numeric)
    numbered = [name for name in headed if source.words(name).are_digits]
    by_name = sorted(filter(names_labels, text), key=lambda name: "guide" in name.casefold())
    return list(dict.fromkeys([*by_name, *numbered, *by_values]))


def worth_asking(source: Source, roles: Roles) -> str | None:
    """The first spare column of labels that would divide the rows into conditions."""
    for name in roles.spare_labels:
        if source.was_dropped(name):
            return name
        words = source.words(name)
        recur = len(words.counts) < source.n_rows
        if len(words.counts) > 1 and (recur or _holds_labels(words, set(source.columns))):
            return name
    return None


def _holds_labels(words: Words, variables: Collection[str]) -> bool:
    """Whether values name variables or controls."""
    values = [value for value in list(words.counts)[:1000] if to_number(value) is None]
    if any(map(is_control, values)):
        return True
    # One letter may be a state and a variable's name by chance, unless blanks or + show labels.
    shortest = 1 if "" in words.counts or any("+" in value for value in values) else 2
    firsts = {value.replace("+", "_").partition("_")[0] for value in values}
    return sum(name in variables for name in firsts if len(name) >= shortest) >= 2
