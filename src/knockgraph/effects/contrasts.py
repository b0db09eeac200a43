"""Comparisons between rows: a combination with its singles, and one context with another."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph.effects.significance import FDR, Array, q_values


def departures(effects: Any) -> tuple[Array, Array, Array]:
    """The combinations whose singles were tried; their change less the singles' sum; its error."""
    conditions, contexts = effects.conditions, list(effects.rows["context"])
    se = effects.se.to_numpy()
    singles: dict[tuple[str, object], int] = {}
    for row, (condition, context) in enumerate(zip(conditions, contexts, strict=True)):
        if len(condition.targets) == 1:
            singles.setdefault((context, condition.targets[0]), row)
    members = {
        row: [singles.get((contexts[row], target), -1) for target in condition.targets]
        for row, condition in enumerate(conditions)
        if len(condition.targets) > 1
    }
    members = {row: parts for row, parts in members.items() if min(parts) >= 0}
    signs = sparse.lil_array((len(members), len(conditions)), dtype=se.dtype)
    for k, (row, parts) in enumerate(members.items()):
        signs[k, row], signs[k, parts] = 1, -1
    signs = signs.tocsr()
    used = np.unique(signs.indices)
    shared = effects.control_se.loc[[contexts[row] for row in members]].to_numpy() ** 2
    terms = np.diff(signs.indptr)[:, None]
    # Every term has the same control mean in it, and all but (terms - 2) of those cancel.
    variance = abs(signs[:, used]) @ se[used] ** 2 + ((terms - 2) ** 2 - terms) * shared
    return np.array(list(members), np.intp), signs @ effects.change.to_numpy(), np.sqrt(variance)


def interaction_table(effects: Any) -> pd.DataFrame:
    """A row per combination: whether it departs from the sum, in how many genes, and most where."""
    departure, se = effects.departures.change.to_numpy(), effects.departures.se.to_numpy()
    change = effects.change.loc[effects.departures.change.index]
    q = q_values(departure, se)
    top = np.nan_to_num(np.abs(departure / se)).argmax(axis=1)
    at_top = np.arange(len(top)), top
    return pd.DataFrame(
        {
            "perturbation": change.index,
            "q_value": np.fmin.reduce(q, axis=1),
            "departing": (q <= FDR).sum(axis=1),
            "gene": change.columns[top],
            "change": change.to_numpy()[at_top],
            "sum_of_singles": (change.to_numpy() - departure)[at_top],
            "se": se[at_top],
        }
    )


def context_table(effects: Any) -> pd.DataFrame:
    """The effects that differ between two contexts, at a false discovery rate of 5%."""
    conditions, contexts = effects.conditions, list(effects.rows["context"])
    rows_of = defaultdict(list)
    for row, condition in enumerate(conditions):
        rows_of[condition.label].append(row)
    pairs = [pair for rows in rows_of.values() for pair in combinations(rows, 2)]
    first, second = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    values, se = effects.change.to_numpy(), effects.se.to_numpy()
    difference, error = values[first] - values[second], np.hypot(se[first], se[second])
    q = q_values(difference, error)
    pair, gene = np.nonzero(q <= FDR)
    table = pd.DataFrame(
        {
            "perturbation": [conditions[row].label for row in first[pair]],
            "gene": effects.change.columns[gene],
            "context": [contexts[row] for row in first[pair]],
            "other_context": [contexts[row] for row in second[pair]],
            "change": values[first[pair], gene],
            "other_change": values[second[pair], gene],
            "se": error[pair, gene],
            "q_value": q[pair, gene],
        }
    )
    return table.sort_values("q_value", kind="stable", ignore_index=True)
