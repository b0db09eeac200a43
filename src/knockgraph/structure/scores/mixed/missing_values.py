"""Missing values in discrete and mixed data, drawn from their distribution given their row.

Scoring each family on its complete rows would compare parent sets on different data, and treating
"missing" as a state would let a grandparent stand in for a missing parent. So they are filled
first, by stochastic structural EM (Friedman 1997): a working network is learned from the filled
table, the values are drawn again from it by Gibbs sampling, and so on.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset, MemoryRows
from knockgraph.graph.dag import Matrix
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.discrete.kernels import Rule
from knockgraph.structure.scores.discrete.tables import (
    TableScore,
    is_continuous,
    node_levels,
    node_values,
)
from knockgraph.structure.scores.dispatch import score_additions
from knockgraph.structure.scores.gaussian.kernels import RIDGE
from knockgraph.structure.scores.missing_values import filled_note, may_stop_filling
from knockgraph.structure.scores.mixed.regressions import MixedScore, standardise

ROUNDS = 4
SWEEPS = 4


def impute(data: Dataset, run: Run) -> Dataset:
    """The data with every missing value filled, soundly if values are missing at random."""
    is_missing = np.isnan(data.values)
    if not is_missing.any():
        return data
    table = _Table(data, np.random.default_rng(run.seeds("gaps", 1)[0]))
    for done in range(ROUNDS):
        run.report("Filling missing values", done, ROUNDS)
        has_edge = table.learn_network()
        for _ in range(SWEEPS):
            table.sweep(has_edge)
        if may_stop_filling(run):
            break
    run.report("Filling missing values", ROUNDS, ROUNDS)
    return replace(table.filled(), notes=(*data.notes, filled_note(data, is_missing)))


class _Table:
    """The nodes' values while their missing values are drawn; continuous ones are standardised."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        self.data, self.rng = data, rng
        self.levels = np.array(node_levels(data))
        self.continuous = is_continuous(data)
        raw = node_values(data)
        self.is_missing = np.isnan(raw)
        standard, self.centre, self.unit = standardise(raw)
        self.values = np.asfortranarray(np.where(self.continuous, standard, raw))
        # Draws are handed out by the values themselves, so the table's order cannot change them.
        known = np.nan_to_num(standard)
        self.nodes = np.argsort((known.sum(axis=1) @ known + (known**3).sum(axis=0)).round(6))
        rows = np.lexsort([data.condition_of_row, *raw.T[self.nodes]])
        self.missing = {
            k: rows[self.is_missing[rows, k]] for k in self.nodes if self.is_missing[:, k].any()
        }
        for node, missing in self.missing.items():
            seen = np.sort(self.values[~self.is_missing[:, node], node])
            self.values[missing, node] = rng.choice(seen, len(missing)) if len(seen) else 0

    def filled(self) -> Dataset:
        drawn = np.where(self.continuous, self.values * self.unit + self.centre, self.values)
        size = len(self.data.variables)
        rows = MemoryRows(np.where(self.is_missing[:, :size], drawn[:, :size], self.data.values))
        return replace(self.data, rows=rows)

    def learn_network(self) -> Matrix:
        """Add the best edge until none helps. Wrong directions cost edges, but little fit."""
        filled, kind = self.filled(), MixedScore if self.continuous.any() else TableScore
        score = kind("BIC", filled, filled, Rule(0.0, 0.0, 1.0, np.zeros(0)))
        state, size = score.new_state(), len(self.nodes)
        has_edge, reaches = np.zeros((size, size), dtype=bool), np.eye(size, dtype=bool)
        gain = np.zeros((size, size))
        rank = np.argsort(self.nodes)
        stale = list(range(size))
        while True:
            for child in stale:
                parents = np.flatnonzero(has_edge[:, child]).astype(np.int32)
                open_ = np.flatnonzero(score.allowed[:, child] & ~has_edge[:, child])
                scores = np.empty(len(open_))
                score_additions(state, child, parents, open_.astype(np.int32), scores)
                gain[:, child] = 0
                # Equivalent edges tie but for rounding, which must not decide between them.
                gain[open_, child] = scores - score.local(child, parents) - 1e-6 * rank[open_]
            gain[reaches.T] = 0
            parent, child = divmod(int(gain.argmax()), size)
            if gain[parent, child] <= 0:
                return has_edge
            has_edge[parent, child] = True
            reaches[reaches[:, parent]] |= reaches[child]
            stale = [child]

    def sweep(self, has_edge: Matrix) -> None:
        """Fit the families, and draw every missing value once given its Markov blanket."""
        families = {
            child: _Conditional(self, child, np.flatnonzero(has_edge[:, child]))
            for child in range(len(self.data.variables))
        }
        for node, missing in self.missing.items():
            blanket = [families[k] for k in (node, *np.flatnonzero(has_edge[node]))]
            trials = (-1, 0, 1) if self.continuous[node] else range(self.levels[node])
            log_density = np.empty((len(trials), len(missing)))
            for k, value in enumerate(trials):
                self.values[missing, node] = value
                log_density[k] = sum(family.log_density(missing) for family in blanket)
            if self.continuous[node]:
                # The log density is a parabola, which three points fix.
                below, middle, above = log_density
                precision = 2 * middle - below - above
                drawn = self.rng.normal((above - below) / 2 / precision, precision**-0.5)
            else:
                drawn = (log_density + self.rng.gumbel(size=log_density.shape)).argmax(axis=0)
            self.values[missing, node] = drawn


class _Conditional:
    """One variable given its parents, apart for each condition that targets it."""

    def __init__(self, table: _Table, child: int, parents: NDArray[np.intp]) -> None:
        self.values, self.child = table.values, child
        self.discrete = parents[~table.continuous[parents]]
        self.linear = parents[table.continuous[parents]]
        targeted = table.data.targeted[:, child]
        self.regime = (np.cumsum(targeted) * targeted)[table.data.condition_of_row]
        self.shape = (targeted.sum() + 1, *table.levels[self.discrete])
        self.is_table = not table.continuous[child]
        seen = np.flatnonzero(~table.is_missing[:, child])
        lines, states = int(np.prod(self.shape)), table.levels[child]
        if self.is_table:
            cell = self._line(seen) * states + self.values[seen, child].astype(np.intp)
            counts = np.bincount(cell, minlength=lines * states).reshape(lines, states)
            smooth = counts + 1 / counts.size
            self.log_table = np.log(smooth / smooth.sum(axis=1, keepdims=True))
            return
        columns = np.column_stack([self._design(seen), self.values[seen, child]])
        grams = np.tile(RIDGE * np.eye(columns.shape[1]), (lines, 1, 1))
        np.add.at(grams, self._line(seen), columns[:, :, None] * columns[:, None, :])
        self.weights = np.linalg.solve(grams[:, :-1, :-1], grams[:, :-1, -1:])[..., 0]
        squares = grams[:, -1, -1] - np.vecdot(self.weights, grams[:, :-1, -1])
        self.variance = squares / grams[:, 0, 0]

    def _line(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        codes = self.values[np.ix_(rows, self.discrete)].astype(np.intp)
        return np.ravel_multi_index((self.regime[rows], *codes.T), self.shape)

    def _design(self, rows: NDArray[np.intp]) -> Floats:
        return np.column_stack([np.ones(len(rows)), self.values[np.ix_(rows, self.linear)]])

    def log_density(self, rows: NDArray[np.intp]) -> Floats:
        """Up to a constant, at the table's present values."""
        line, value = self._line(rows), self.values[rows, self.child]
        if self.is_table:
            return self.log_table[line, value.astype(np.intp)]
        residual = value - np.vecdot(self._design(rows), self.weights[line])
        return -(residual**2 / self.variance[line] + np.log(self.variance[line])) / 2
