"""What the results mean: gene sets, groups of perturbations, trends and phenotypes."""

from collections import defaultdict

import numpy as np
import pandas as pd

from knockgraph.effects.significance import FDR, Z95
from knockgraph.effects.table import Effects

MOST_SETS = 3

Sets = dict[str, dict[str, list[str]]]
"""For each kind of `enrich` and each name: its best gene sets, in words."""


def best_sets(labels: pd.DataFrame) -> Sets:
    """``labels`` are the significant rows of `enrich`."""
    sets: Sets = defaultdict(lambda: defaultdict(list))
    for row in labels.groupby(["kind", "name"]).head(MOST_SETS).itertuples():
        way = f" ({row.direction})" if row.direction else ""
        sets[row.kind][row.name].append(f"{row.gene_set}{way}")
    return sets


def group_table(effects: Effects | None, sets: Sets) -> pd.DataFrame:
    """A row per group: its members, the least stability, and the sets of targets and responses."""
    rows = []
    for number, members in () if effects is None else effects.groups.groupby("group"):
        names = list(members["perturbation"])
        found = pd.Series([text for name in names for text in sets["perturbation"].get(name, ())])
        commonest = list(found.value_counts().index[:MOST_SETS])
        targets = sets["group"].get(str(number), [])
        rows.append((number, names, members["stability"].min(), targets, commonest))
    return pd.DataFrame(rows, columns=["number", "members", "stability", "targets", "responses"])


def called(table: pd.DataFrame, size: str) -> pd.DataFrame:
    """The significant rows, the clearest first, with their intervals."""
    if table.empty:
        return table
    table = table[table["q_value"] <= FDR]
    order = np.argsort(-(table[size] / table["se"]).abs().to_numpy(), kind="stable")
    return with_interval(table, size).iloc[order]


def with_interval(table: pd.DataFrame, size: str = "change") -> pd.DataFrame:
    """With ``lower`` and ``upper``: the 95% interval of a column, from the table's ``se``."""
    margin = Z95 * table["se"]
    return table.assign(lower=table[size] - margin, upper=table[size] + margin)
