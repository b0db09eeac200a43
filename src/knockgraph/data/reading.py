"""Reading measurements, and what was done to each row."""

from collections.abc import Collection
from typing import Any

import numpy as np

from knockgraph.data.dataset import Condition, Dataset, Kind, MemoryRows, Target
from knockgraph.tables.reading import TableSource, read_table

CONTROLS = {"", "control", "ctrl", "nt", "non-targeting", "wt", "wildtype", "mock", "none"}


def read(
    source: Any,
    targets: str | None = None,
    design: TableSource | None = None,
    kind: Kind = "auto",
    ignore: Collection[str] = (),
    discrete: bool | Collection[str] | None = None,
) -> Dataset:
    """Read a table with a row per sample and a column per variable."""
    table = read_table(source[0] if isinstance(source, list | tuple) else source)
    skipped = {"", targets, *ignore, *(("target", "condition") if targets is None else ())}
    names = [name for name in table.columns if name not in skipped]
    columns, states = [], []
    for name in names:
        numeric = table.is_numeric(name)
        values = table.numbers(name) if numeric else np.array(table.text(name))
        levels = np.unique(values)
        few = not numeric or (len(levels) <= 10 and (levels == np.round(levels)).all())
        chosen = discrete if isinstance(discrete, bool) else name in (discrete or ())
        if few if discrete is None else chosen:
            states.append(tuple(f"{level:g}" if numeric else str(level) for level in levels))
            columns.append(np.searchsorted(levels, values))
        else:
            states.append(None)
            columns.append(values)
    labels, codes = np.unique(
        table.text(targets) if targets else ["all"] * table.n_rows, return_inverse=True
    )
    planned: dict[str, list[Target]] = {} if targets else {"all": []}
    if design is not None:
        plan = read_table(design)
        fields = [
            plan.text(name) if plan.find(name) else [""] * plan.n_rows
            for name in ("condition", "target", "kind", "direction")
        ]
        for label, target, how, direction in zip(*fields, strict=True):
            planned.setdefault(label, []).extend(
                Target(name, how or kind, direction or None) for name in target.split("+") if name
            )
    for label in map(str, labels):
        parts = [] if label.casefold() in CONTROLS else label.split("+")
        planned.setdefault(label, [Target(name, kind) for name in parts])
    return Dataset(
        variables=tuple(names),
        states=tuple(states),
        rows=MemoryRows(np.ascontiguousarray(np.array(columns, dtype=float).T)),
        conditions=tuple(Condition(str(label), tuple(planned[label])) for label in labels),
        condition_of_row=codes.astype(np.int32),
    )


def as_dataset(data: Any) -> Dataset:
    """A Dataset as it is, and anything else as ``read`` understands it."""
    return data if isinstance(data, Dataset) else read(data)
