"""The G² test of independence between discrete variables."""

import math

import numpy as np
from scipy import special

from knockgraph._runtime.compiled import kernel
from knockgraph.data.dataset import Dataset
from knockgraph.structure.constraint.independence import IndependenceTest, Nodes, log_tail
from knockgraph.structure.numerics import Floats, Indices, Integers
from knockgraph.structure.scores.discrete.counts import (
    Cells,
    Columns,
    count,
    new_cells,
    new_table,
    pack,
    split,
)
from knockgraph.structure.scores.discrete.tables import node_codes, node_levels


class GSquared(IndependenceTest):
    """The likelihood-ratio test, in which each condition that targets either end is a stratum.

    Degrees of freedom count only the states that occur in a stratum, and the statistic has
    Williams's correction for small counts.
    """

    def __init__(self, data: Dataset) -> None:
        labels = data.condition_of_row
        columns, levels = list(node_codes(data)), node_levels(data)
        columns += [labels == condition for condition in range(len(data.conditions))]
        levels += [2] * len(data.conditions)
        self._regime = np.full(len(columns), -1, dtype=np.intp)
        for node, targeted in enumerate(data.targeted.T[: len(data.variables)]):
            if targeted.any():
                self._regime[node] = len(columns)
                columns.append((np.cumsum(targeted) * targeted)[labels])
                levels.append(targeted.sum() + 1)
        self._columns = pack(columns, levels, data.n_rows)
        self._cells = new_cells(self._columns, max(levels))
        self._table = new_table(self._columns, max(levels))
        self._n_log_n = special.xlogy(*[np.arange(data.n_rows + 1.0)] * 2)
        self.seconds = 2e-6 + 2e-9 * data.n_rows

    def log_p(self, variable: int, others: Nodes, sets: Nodes) -> Floats:
        space = self._columns, self._cells, self._table, self._n_log_n
        statistic, freedom = _statistics(*space, self._regime, int(variable), others, sets)
        p = np.where(freedom == 0, 1, special.chdtrc(freedom.clip(1), statistic))
        return log_tail(p, statistic)


@kernel
def _stratum(counts: Integers, n_log_n: Floats) -> tuple[float, int]:
    """G² and its degrees of freedom for a two-way table that ends with its margins."""
    rows, columns = counts.shape[0] - 1, counts.shape[1] - 1
    size = counts[rows, columns]
    half, used_rows, used_columns, by_row, by_column = n_log_n[size], 0, 0, -1.0, -1.0
    for i in range(rows):
        if counts[i, columns]:
            half -= n_log_n[counts[i, columns]]
            used_rows += 1
            by_row += size / counts[i, columns]
            for j in range(columns):
                half += n_log_n[counts[i, j]]
    for j in range(columns):
        if counts[rows, j]:
            half -= n_log_n[counts[rows, j]]
            used_columns += 1
            by_column += size / counts[rows, j]
    if used_rows < 2 or used_columns < 2:
        return 0.0, 0
    freedom = (used_rows - 1) * (used_columns - 1)
    return 2 * max(half, 0.0) / (1 + by_row * by_column / (6 * size * freedom)), freedom


@kernel
def _statistic(
    table: Indices, strata: int, line_of: Indices, levels: int, width: int, n_log_n: Floats
) -> tuple[float, float]:
    """Sum over the strata of a table from ``count``; ``line_of`` is empty if it has every line."""
    total, freedom, counts = 0.0, 0.0, np.empty((levels + 1, width + 1), dtype=np.int64)
    for stratum in range(strata):
        counts[:] = 0
        for level in range(levels):
            line = line_of[stratum * levels + level] if len(line_of) else stratum * levels + level
            for state in range(width if line >= 0 else 0):
                n = counts[level, state] = table[line * width + state]
                counts[level, width] += n
                counts[levels, state] += n
                counts[levels, width] += n
        part, degrees = _stratum(counts, n_log_n)
        total, freedom = total + part, freedom + degrees
    return total, freedom


@kernel
def _statistics(
    columns: Columns,
    cells: Cells,
    table: Indices,
    n_log_n: Floats,
    regime: Nodes,
    x: int,
    others: Nodes,
    sets: Nodes,
) -> tuple[Floats, Floats]:
    statistic = np.zeros((len(sets), len(others)))
    freedom = np.zeros((len(sets), len(others)))
    given = np.empty(sets.shape[1] + 2, dtype=np.int32)
    for k in range(len(sets)):
        split_for, occupied = -2, (0, 0)
        for other in range(len(others)):
            y, size, in_set = others[other], 0, False
            for position in range(len(given)):
                column = regime[x if position else y] if position < 2 else sets[k, position - 2]
                in_set |= column == y
                if column >= 0:
                    given[size] = column
                    size += 1
            if in_set:
                statistic[k, other] = freedom[k, other] = math.nan
                continue
            if regime[y] != split_for:
                split_for, occupied = regime[y], split(columns, cells, given[:size], x)
            lines = count(columns, cells, occupied, y, x, table)
            strata, levels, width = occupied[0], columns.levels[y], columns.levels[x]
            line_of = cells.lookup if lines < strata * levels else cells.lookup[:0]
            statistic[k, other], freedom[k, other] = _statistic(
                table, strata, line_of, levels, width, n_log_n
            )
    return statistic, freedom
