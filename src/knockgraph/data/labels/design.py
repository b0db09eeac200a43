"""A design table: the targets of each condition, and how they are perturbed."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.data.dataset import Condition, Direction, Kind, Scale, Target
from knockgraph.data.labels.names import Names
from knockgraph.data.labels.splitting import JOINS, LISTS
from knockgraph.io.directions import ACTIONS, CHANGES
from knockgraph.io.tables.cells import fold, heading, is_missing
from knockgraph.io.tables.headings import names_guides
from knockgraph.io.tables.reading import Table, TableSource, read_table

_CONDITION = ("condition", "conditions", "label", "perturbation", "guide", "treatment")
_TARGET = ("target", "targets", "target gene", "gene")
_OPTIONAL = ("kind", "direction", "scale")
_DIRECTIONS = {**CHANGES, **ACTIONS, "-1": "down", **dict.fromkeys(("+", "+1", "1"), "up")}


class Planned(NamedTuple):
    """The conditions of a design table, in its order."""

    conditions: tuple[Condition, ...]
    notes: tuple[str, ...]


def open_design(source: TableSource, column: str | None = None) -> Table:
    """A design as a table. ``column`` is what the data call the conditions."""
    expect = [*filter(None, [column]), *_CONDITION, *_TARGET, *_OPTIONAL]
    return read_table(source, expect=expect, name="The design")


def design_headings(table: Table, column: str | None = None) -> tuple[str, str]:
    """The design's columns of conditions and of targets."""
    target = table.require(*_TARGET)
    listed = "condition", column or "condition", *_CONDITION, *filter(names_guides, table.columns)
    candidates = map(table.find, listed)
    condition = next((name for name in candidates if name not in (None, target)), None)
    if condition is None and table.columns[0] == "":
        return "", target
    # With a target column alone, each target is its own condition.
    if condition is None and not set(map(heading, table.columns)) - {"target", *_OPTIONAL}:
        return target, target
    return condition or table.require("condition"), target


def read_design(source: TableSource, variables: Iterable[str], kind: Kind = "auto") -> Planned:
    """Read a table of condition, target and, optionally, kind and direction.

    A condition with several targets has a row for each, or lists them in one cell.
    """
    return planned_conditions(open_design(source), Names(variables), kind, None)


def planned_conditions(table: Table, names: Names, kind: Kind, column: str | None) -> Planned:
    headings = design_headings(table, column)
    if not table.n_rows:
        raise InputError(f"{table.name} has no rows. Give it a row for each condition.")
    notes = _unused_columns(table, headings)
    kinds = _choices(table, "kind", get_args(Kind), dict.fromkeys(ACTIONS, "activity"))
    directions = _choices(table, "direction", get_args(Direction), _DIRECTIONS)
    if table.find("kind"):
        implied = (ACTIONS.get(fold(cell)) for cell in table.text("kind"))
        directions = [stated or way for stated, way in zip(directions, implied, strict=True)]
    unmeasured: dict[str, str] = {}
    planned: dict[str, dict[str, Target]] = {}
    for row, (label, cell) in enumerate(zip(*map(table.text, headings), strict=True)):
        named = _design_targets(cell, names, unmeasured)
        if not label and named:
            raise InputError(
                f"{table.place(row)}: the target {cell!r} has no condition. Fill that cell in."
            )
        targets = planned.setdefault(label, {})
        for name in named:
            target = Target(name, kinds[row] or kind, directions[row])
            if targets.setdefault(name, target) != target:
                raise InputError(
                    f"{table.place(row)}: {label!r} already targets {name!r} with another kind or "
                    "direction. Keep one of the two rows."
                )
    conditions = (
        Condition(label, tuple(targets[name] for name in sorted(targets)))
        for label, targets in planned.items()
    )
    return Planned(tuple(conditions), (*table.notes, *notes))


def design_scale(table: Table) -> Scale | None:
    """What a design's optional column ``scale`` says that the data are."""
    found = set(_choices(table, "scale", get_args(Scale), {})) - {None}
    if len(found) > 1:
        raise InputError(f"{table.name} gives several scales. One holds for all of the data.")
    return next(iter(found), None)


def _design_targets(cell: str, names: Names, unmeasured: dict[str, str]) -> list[str]:
    """A design lists targets, measured or not. A comma before a digit is within a drug's name."""
    parts = LISTS.split(cell)
    if names.spelling(cell):
        parts = [cell]
    elif not all(map(names.is_known, parts)):
        parts = JOINS.split(cell)
        parts = parts if all(parts) else [cell]
        parts = [name.strip() for part in parts for name in re.split(r",(?!\d)", part)]
    return [
        name
        for part in parts
        if not names.is_nothing(part)
        for name in names.columns(part) or [unmeasured.setdefault(fold(part), part)]
    ]


def _unused_columns(table: Table, used: Collection[str]) -> list[str]:
    optional = {name: table.find(name) for name in _OPTIONAL}
    spare = [name for name in table.columns if name and name not in (*used, *optional.values())]
    absent = [name for name in ("kind", "direction") if optional[name] is None]
    for name in spare:
        for meant in difflib.get_close_matches(heading(name), absent, n=1, cutoff=0.75):
            raise InputError(f"{table.name} has a column {name!r}. Did you mean {meant!r}?")
    return [f"{table.name}: did not use {listing(spare)}."] if spare else []


def _choices(table: Table, name: str, usual: Sequence[str], others: Mapping[str, str]) -> list[Any]:
    """An optional column, each cell as one of the ``usual`` words, which ``others`` mean too."""
    if not table.find(name):
        return [None] * table.n_rows
    cells, meanings = table.text(name), {word: word for word in usual} | dict(others)
    for row, cell in enumerate(cells):
        if fold(cell) not in meanings and not is_missing(cell) and fold(cell) not in ("none", "-"):
            raise InputError(
                f"{table.place(row)}: the {name} is {cell!r}, but must be empty or one of "
                f"{listing(usual)}.{did_you_mean(cell, usual)}"
            )
    return [meanings.get(fold(cell)) for cell in cells]
