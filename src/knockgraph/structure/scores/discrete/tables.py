"""The score of the discrete variables of complete data, with rows split by what was done."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.dataset import Dataset, Direction, Target
from knockgraph.structure.numerics import Floats, Indices, Integers
from knockgraph.structure.scores.discrete.counts import new_cells, new_table, pack
from knockgraph.structure.scores.discrete.kernels import SLOT, Counts, Rule, new_terms
from knockgraph.structure.scores.dispatch import State, family_score
from knockgraph.structure.scores.families import Family, TableFamily
from knockgraph.structure.scores.groups import HARD, OWN, WAYS, Group, group_conditions
from knockgraph.structure.scores.score import Score
from knockgraph.structure.scores.testable import allowed_edges, untestable_pairs

MOST_STATES = 256

DROPPED = -1
"""The group of rows in which the node was forced."""

MOST_SEPARATE = 32
"""So many conditions of unstated kind are weighed one by one for a node; smaller ones together."""


def group_rows(data: Dataset) -> tuple[list[Group], Indices]:
    """The groups that are not hard, of complete data, and ``group_of[variable, condition]``.

    That is 0 where the variable was left alone, k for its k-th group, or DROPPED. A direction that
    the design does not give is the one in which the target moved.
    """
    rose = cache(partial(_rose, data))

    def direction_of(child: int, condition: int, target: Target) -> Direction:
        return target.direction or ("up" if rose(child)[condition] else "down")

    groups = [g for g in group_conditions(data, MOST_SEPARATE, direction_of) if g.kind != "hard"]
    group_of = np.where(data.targeted.T[: len(data.variables)], DROPPED, 0).astype(np.int32)
    for child, own in groupby(groups, lambda group: group.child):
        for number, group in enumerate(own, start=1):
            group_of[child, list(group.conditions)] = number
    return groups, group_of


def _rose(data: Dataset, node: int) -> NDArray[np.bool_]:
    """Whether each condition's mean lies above that of the rows that leave the node alone."""
    sums = np.bincount(data.condition_of_row, data.values[:, node], len(data.conditions))
    sizes = np.bincount(data.condition_of_row, minlength=len(data.conditions))
    alone = ~data.targeted[:, node]
    if alone.any():
        return sums * sizes[alone].sum() > sums[alone].sum() * sizes
    return sums > sizes * (data.values[:, node].min() + data.values[:, node].max()) / 2


def is_continuous(data: Dataset) -> NDArray[np.bool_]:
    """For each node. An unmeasured cause is discrete."""
    return np.append(data.continuous, np.zeros(len(data.causes), dtype=bool))


def node_values(data: Dataset) -> Floats:
    """A column per node: the variables, then 0 or 1 for each unmeasured cause."""
    causes = data.targeted[:, len(data.variables) :][data.condition_of_row]
    return np.hstack([data.values, causes])


def node_codes(data: Dataset) -> NDArray[np.uint16]:
    """``codes[node, row]`` for complete data, with 0 for a continuous variable."""
    codes = np.zeros((len(data.nodes), data.n_rows), dtype=np.uint16)
    size = len(data.variables)
    discrete = slice(size) if all(data.states) else np.flatnonzero(~data.continuous)
    codes[discrete] = data.values.T[discrete]
    codes[size:] = data.targeted.T[size:, data.condition_of_row]
    return codes


def node_levels(data: Dataset) -> list[int]:
    """Each node's number of states, counting a continuous variable as one."""
    for name, states in zip(data.variables, data.states, strict=True):
        if states and len(states) > MOST_STATES:
            raise InputError(
                f"The discrete variable {name!r} has {len(states):,} states, and the limit is "
                f"{MOST_STATES}. Read it as continuous, discretise it, or ignore it."
            )
    return [len(states) if states else 1 for states in data.states] + [2] * len(data.causes)


def configurations(codes: NDArray[np.uint16]) -> tuple[Indices, NDArray[np.intp]]:
    """The distinct rows of ``codes[variable, row]`` in order, and each row's place among them.

    This is many times quicker than ``np.unique`` along an axis.
    """
    line = np.zeros(codes.shape[1], dtype=np.intp)
    for column in codes:
        pair = line * (int(column.max(initial=0)) + 1) + column
        line = (np.cumsum(np.bincount(pair) > 0) - 1)[pair]
    seen = np.empty((line.max(initial=-1) + 1, len(codes)), dtype=np.int32)
    seen[line] = codes.T
    return seen, line


class TableScore(Score):
    """Families of discrete variables. A continuous one is held as a constant, and is no parent."""

    def __init__(self, name: str, given: Dataset, data: Dataset, rule: Rule) -> None:
        """``data`` are the ``given`` ones, with batches subtracted and missing values filled."""
        self._rule = rule
        self._groups, self._group_of = group_rows(data)
        self._condition_of_row, levels = data.condition_of_row, node_levels(data)
        children = [group.child for group in self._groups]
        self._first_soft = np.searchsorted(children, np.arange(len(data.variables) + 1))
        soft = [
            ((levels[g.child] - 1) * (g.direction == "up"), g.kind == "auto") for g in self._groups
        ]
        self._soft_groups = np.array(soft, dtype=np.int64).reshape(-1, 2)
        self._pack(node_codes(data), levels)

        allowed, notes = allowed_edges(data), list(data.notes[len(given.notes) :])
        if data is not given:
            allowed &= allowed_edges(given)
            notes += untestable_pairs(given)[1]
        if forced := [data.nodes[k] for k, rows in enumerate(self._rows) if not rows]:
            notes.append(
                f"Forced in every row, so their parents cannot be learned: {listing(forced)}."
            )
        continuous = is_continuous(data)
        allowed[np.ix_(continuous, ~continuous)] = False
        if None in data.states and any(data.states):
            notes.append(
                "The model lets no continuous variable be a parent of a discrete one, so the "
                "direction of an edge between the two types is assumed, not learned."
            )
        super().__init__(name, data.nodes, allowed, tuple(notes))

    @property
    def cost(self) -> int:
        return max(len(self._condition_of_row) // 5000, 1)

    def _pack(self, codes: NDArray[np.uint16], levels: list[int]) -> None:
        """Pack the nodes and, for each that is ever targeted, its state within its group."""
        columns, widths = list(codes), list(levels)
        self._outcome, measured = np.arange(len(levels)), len(self._group_of)
        self._outcome[measured:] = -1
        self._rows = np.full(measured, len(self._condition_of_row))
        for node in np.flatnonzero(self._group_of.any(axis=1)).tolist():
            group = self._group_of[node, self._condition_of_row]
            self._rows[node], self._outcome[node] = np.count_nonzero(group != DROPPED), len(columns)
            widths.append(width := levels[node] * (int(group.max(initial=0)) + 1))
            columns.append(np.where(group == DROPPED, width, group * levels[node] + codes[node]))
        self._columns = pack(columns, widths, len(self._condition_of_row))

    def _new_counts(self, soft_groups: Integers) -> Counts:
        most_levels = int(self._columns.levels[: len(self.nodes)].max())
        return Counts(
            columns=self._columns,
            outcome=self._outcome,
            first_soft=self._first_soft,
            soft_groups=soft_groups,
            log_rows=np.log(self._rows.clip(1)),
            rule=self._rule,
            cells=new_cells(self._columns, most_levels),
            table=new_table(self._columns, most_levels),
            terms=new_terms(),
            # The exact methods meet every subset of a few nodes, so those need room too.
            sets=np.zeros(1 << min(len(self.nodes) + 6, 17 + (len(self.nodes) > 90)), SLOT),
            ways=np.zeros((len(soft_groups), len(WAYS))),
            constant=np.array([len(self._columns.levels) - 1], dtype=np.int32),
            result=np.zeros(1),
        )

    @cached_property
    def _hard(self) -> Floats:
        """Each soft group's log marginal if it was hard: that of a soft one with no parents."""
        counts = self._new_counts(self._soft_groups * np.array([1, 0], dtype=np.int64))
        state = self._state_around(counts)
        for child in np.flatnonzero(np.diff(self._first_soft)).tolist():
            family_score(state, child, np.zeros(0, dtype=np.int32))
        return counts.ways[:, OWN]

    def _state_around(self, counts: Counts) -> State:
        return counts

    def new_state(self) -> State:
        counts = self._new_counts(self._soft_groups)
        if self._groups:
            counts.ways[:, HARD] = self._hard
        return self._state_around(counts)

    def fit(self, child: int, parents: Sequence[int]) -> Family:
        """Counts from the rows in which nothing targets the child."""
        alone = self._group_of[child, self._condition_of_row] == 0
        codes, levels = self._columns.codes, self._columns.levels
        seen, line = configurations(codes[list(parents)].compress(alone, axis=1))
        cell, states = line * levels[child] + codes[child][alone], levels[child]
        counts = np.bincount(cell, minlength=len(seen) * states).reshape(-1, states).astype(float)
        cells = np.prod(levels[[child, *parents]], dtype=float)
        # BIC has no prior, but a prediction needs one for the configurations that were not seen.
        ess = 1.0 if self._rule.penalty else self._rule.ess
        prior_count = float(self._rule.flat + ess / cells)
        return TableFamily(tuple(map(int, parents)), seen, counts, prior_count)

    def perturbation_evidence(
        self, child: int, parents: Sequence[int]
    ) -> dict[int, dict[str, float]]:
        self.local(child, parents)  # leaves each way's value in the state
        state: State = self.state
        ways = (state if isinstance(state, Counts) else state.counts).ways
        weights = np.exp(ways - np.logaddexp.reduce(ways, axis=1, keepdims=True))
        return {
            condition: dict(zip(WAYS, weights[k].tolist(), strict=True))
            for k in range(self._first_soft[child], self._first_soft[child + 1])
            if self._groups[k].kind == "auto"
            for condition in self._groups[k].conditions
        }
