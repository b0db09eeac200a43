"""The score of the discrete variables of complete data, under any of the rules."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from knockgraph.data.dataset import Dataset
from knockgraph.errors import InputError
from knockgraph.options import positive
from knockgraph.scores.base import Score
from knockgraph.scores.discrete_counts import MOST_LEVELS, new_cells, new_table, pack
from knockgraph.scores.discrete_groups import DROPPED, Groups, group_rows
from knockgraph.scores.discrete_kernels import WAYS, Counts, Rule, new_terms
from knockgraph.scores.families import Family, TableFamily

MOST_STATES = 256

PUSHES = (0.0, 1.0, 4.0, 16.0, 64.0, 256.0)
"""The pseudo-counts w over which a soft perturbation is averaged."""


def dirichlet_rule(ess: float = 0.0, flat: float = 0.0, push: float | None = None) -> Rule:
    """The rule of a Bayesian score."""
    pushes = PUSHES if push is None else (positive("push", push),)
    return Rule(ess, flat, 0.0, np.array(pushes))


def bic_rule(penalty: float) -> Rule:
    """The rule of BIC."""
    return Rule(0.0, 0.0, positive("penalty", penalty), np.zeros(0))


def node_values(data: Dataset) -> NDArray[np.float64]:
    """A column per node: the variables, then 0 or 1 for each unmeasured cause."""
    causes = data.targeted[:, len(data.variables) :][data.condition_of_row]
    return np.hstack([data.values, causes])


def node_levels(data: Dataset) -> list[int]:
    """Each node's number of states, counting a continuous variable as one."""
    for name, states in zip(data.variables, data.states, strict=True):
        if states and len(states) > MOST_STATES:
            raise InputError(
                f"The discrete variable {name!r} has {len(states):,} states, and the limit is "
                f"{MOST_STATES}. Read it as continuous, discretise it, or ignore it."
            )
    return [len(states) if states else 1 for states in data.states] + [2] * len(data.causes)


class TableScore(Score):
    """Families of discrete variables. A continuous one is held as a constant, and scores 0."""

    def __init__(self, data: Dataset, rule: Rule) -> None:
        self.nodes, self.rule = data.nodes, rule
        self.groups = group_rows(data)
        self.condition_of_row = data.condition_of_row
        levels = node_levels(data)
        values = node_values(data)
        self.varies = (values != values[0]).any(axis=0)
        self.allowed = np.outer(self.varies, self.varies)
        self.allowed[:, len(data.variables) :] = False
        np.fill_diagonal(self.allowed, False)

        columns = list(np.where(np.array(levels) > 1, values, 0).T.astype(np.uint16))
        self._outcome = np.full(len(self.nodes), -1, dtype=np.int64)
        self._log_rows = np.zeros(len(self.nodes))
        for node, groups in enumerate(self.groups):
            group = groups.of_condition[data.condition_of_row]
            self._log_rows[node] = np.log(max(np.count_nonzero(group != DROPPED), 1))
            self._outcome[node] = len(columns) if group.any() else node
            if group.any():
                width = self._width(node, groups, levels[node])
                columns.append(np.where(group < 0, width, group * levels[node] + columns[node]))
                levels.append(width)
        self.columns = pack(columns, levels, data.n_rows)
        self._first_push = np.cumsum([0, *(len(groups.pushes) for groups in self.groups)])
        pushed = [
            (levels[node] - 1 if push.up else 0, push.auto)
            for node, groups in enumerate(self.groups)
            for push in groups.pushes
        ]
        self._pushed = np.array(pushed, dtype=np.int64).reshape(-1, 2)

    def _width(self, node: int, groups: Groups, states: int) -> int:
        width = states * (len(groups.pushes) + 1)
        if width > MOST_LEVELS:
            raise InputError(
                f"{self.nodes[node]!r} is perturbed in {len(groups.pushes):,} conditions, too many "
                "to weigh one by one. Merge them, or give their kind in the design."
            )
        return width

    def new_state(self) -> Counts:
        most_levels = int(self.columns.levels[: len(self.nodes)].max())
        return Counts(
            columns=self.columns,
            outcome=self._outcome,
            first_push=self._first_push,
            pushed=self._pushed,
            log_rows=self._log_rows,
            rule=self.rule,
            cells=new_cells(self.columns, most_levels),
            table=new_table(self.columns, most_levels),
            terms=new_terms(len(self.condition_of_row)),
            ways=np.zeros((len(self._pushed), len(WAYS))),
            constant=np.array([len(self.columns.levels) - 1], dtype=np.int32),
            result=np.zeros(1),
        )

    def fit(self, child: int, parents: Sequence[int]) -> Family:
        """Counts from the rows in which nothing targets the child."""
        alone = self.groups[child].of_condition[self.condition_of_row] == 0
        codes, levels = self.columns.codes, self.columns.levels
        seen, line = np.unique(codes[list(parents)].T[alone], axis=0, return_inverse=True)
        counts = np.zeros((len(seen), levels[child]))
        np.add.at(counts, (line.ravel(), codes[child, alone]), 1)
        cells = np.prod(levels[[child, *parents]], dtype=float)
        # BIC has no prior, but a prediction needs one for the configurations that were not seen.
        ess = 1.0 if self.rule.penalty else self.rule.ess
        prior_count = float(self.rule.flat + ess / cells)
        return TableFamily(tuple(map(int, parents)), seen.astype(np.int32), counts, prior_count)

    def perturbation_evidence(
        self, child: int, parents: Sequence[int]
    ) -> dict[int, dict[str, float]]:
        self.local(child, parents)
        return weigh_ways(self.groups[child], self._state.ways[self._first_push[child] :])


def weigh_ways(groups: Groups, ways: NDArray[np.float64]) -> dict[int, dict[str, float]]:
    """Turn each auto push's log marginals into the probabilities of its ways."""
    weights = np.exp(ways - np.logaddexp.reduce(ways, axis=1, keepdims=True))
    return {
        push.conditions[0]: dict(zip(WAYS, weights[k].tolist(), strict=True))
        for k, push in enumerate(groups.pushes)
        if push.auto
    }
