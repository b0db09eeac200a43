"""How a response changes with dose or time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockgraph.effects.significance import FDR, Array, q_values

COLUMNS = ["perturbation", "context", "along", "at", "gene", "slope", "se", "q_value", "first"]


class Course(NamedTuple):
    """The rows of one treatment, by rising level ``along`` dose or time; the other is ``at``."""

    perturbation: str
    context: str
    along: str
    at: float | None
    levels: Array
    rows: Array


def find_series(effects: Any) -> Iterator[Course]:
    """Those with two levels or more."""
    found, contexts = defaultdict(list), effects.rows["context"]
    for row, (condition, context) in enumerate(zip(effects.conditions, contexts, strict=True)):
        first = condition.targets[0]
        ways = ("dose", first.dose, first.time), ("time", first.time, first.dose)
        for along, level, other in ways:
            if condition.series is not None and level is not None:
                found[condition.series, context, along, other].append((level, row))
    for key, members in found.items():
        levels, rows = map(np.array, zip(*sorted(members), strict=True))
        if levels[0] < levels[-1]:
            yield Course(*key, levels, rows)


@np.errstate(divide="ignore", invalid="ignore")
def trend_table(effects: Any) -> pd.DataFrame:
    """Each gene's weighted slope, per tenfold dose or per unit of time."""
    if not (series := list(find_series(effects))):
        return pd.DataFrame(columns=COLUMNS)
    values, se, q = (table.to_numpy() for table in (effects.change, effects.se, effects.q_value))
    slope, error, first = np.empty((3, len(series), values.shape[1]))
    for k, each in enumerate(series):
        variance, x = se[each.rows] ** 2, each.levels[:, None]
        if each.along == "dose":  # Doses share their controls, whose error moves them all alike.
            shared = effects.control_se.loc[each.context].to_numpy() ** 2
            variance, x = np.maximum(variance - shared, variance / 10), np.log10(x)
        weight = np.nan_to_num(1 / variance)
        x = x - (weight * x).sum(axis=0) / weight.sum(axis=0)
        information = np.where((weight > 0).sum(axis=0) > 1, (weight * x**2).sum(axis=0), np.nan)
        slope[k] = np.nansum(weight * x * values[each.rows], axis=0) / information
        error[k] = information**-0.5
        called = q[each.rows] <= FDR
        first[k] = np.where(called.any(axis=0), each.levels[called.argmax(axis=0)], np.nan)
    about = pd.DataFrame([each[:4] for each in series], columns=COLUMNS[:4]).astype({"at": float})
    table = about.loc[about.index.repeat(values.shape[1])].reset_index(drop=True)
    return table.assign(
        gene=np.tile(effects.change.columns, len(series)),
        slope=slope.ravel(),
        se=error.ravel(),
        q_value=q_values(slope, error).ravel(),
        first=first.ravel(),
    )
