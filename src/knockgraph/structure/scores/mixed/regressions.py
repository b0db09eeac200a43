"""The conditional Gaussian score of complete data, under any of the rules."""

from collections.abc import Sequence

import numpy as np

from knockgraph.data.dataset import Dataset
from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.scores.discrete.kernels import Counts, Rule
from knockgraph.structure.scores.discrete.tables import TableScore, configurations, is_continuous
from knockgraph.structure.scores.families import Family, LinearFamily, MixedFamily
from knockgraph.structure.scores.gaussian.kernels import RIDGE, STRENGTHS
from knockgraph.structure.scores.groups import Group
from knockgraph.structure.scores.mixed.kernels import Regressions, Strata
from knockgraph.structure.scores.score import MOST_PARENTS

MOST_PRODUCTS = 2**25
"""Sums of products are kept per stratum up to this many, 256 MB; beyond, rows are read again."""


def standardise(values: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns with mean 0 and variance 1, or all 0 if constant; their centres; their units."""
    origin = np.nan_to_num(np.fmin.reduce(values))  # so that a constant comes out as exactly 0
    seen = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    mean = np.nansum(values - origin, axis=0) / seen
    centred = values - origin - mean
    unit = np.sqrt(np.nansum(centred**2, axis=0) / np.maximum(seen - 1, 1))
    unit[unit == 0] = 1
    return centred / unit, origin + mean, unit


class MixedScore(TableScore):
    """Discrete variables have tables, and only discrete parents; the others have regressions."""

    def __init__(self, name: str, given: Dataset, data: Dataset, rule: Rule) -> None:
        super().__init__(name, given, data, rule)
        continuous = np.flatnonzero(is_continuous(data))
        self._column = np.zeros(len(self.nodes), dtype=np.int64)
        self._column[continuous] = 1 + np.arange(len(continuous))
        with_ones = np.column_stack([np.ones(data.n_rows), data.values[:, continuous]])
        standard, self._centre, self._unit = standardise(with_ones)
        standard[:, 0] = 1
        self._strata = self._stratify(standard)
        self._towards = np.array([self._aim(group, standard) for group in self._groups], float)

    @property
    def cost(self) -> int:
        return super().cost + len(self._condition_of_stratum) // 100

    def _stratify(self, standard: Floats) -> Strata:
        codes, width = self._columns.codes, standard.shape[1]
        keys = np.vstack([self._condition_of_row, codes[: len(self.nodes)][self._column == 0]])
        _, first, stratum = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        if len(first) * width**2 > MOST_PRODUCTS:
            self._condition_of_stratum = self._condition_of_row
            return Strata(codes, np.zeros((0, 0, 0)), standard.T.copy())
        self._condition_of_stratum = self._condition_of_row[first]
        ends = np.cumsum(np.bincount(stratum.ravel()))[:-1]
        parts = np.split(standard[np.argsort(stratum.ravel(), kind="stable")], ends)
        products = np.stack([part.T @ part for part in parts], axis=-1)
        return Strata(codes[:, first].copy(), products, np.zeros((0, 0)))

    def _aim(self, group: Group, standard: Floats) -> float:
        """A soft group leads to its rows' own mean, unless that lies the wrong way."""
        values, group_of = standard[:, self._column[group.child]], self._group_of[group.child]
        number = group_of[self._condition_of_row]
        usual = values[number == 0].mean() if (number == 0).any() else 0.0
        own = values[number == group_of[group.conditions[0]]].mean()
        return max(own, usual) if group.direction == "up" else min(own, usual)

    def _state_around(self, counts: Counts) -> Regressions:
        rule, size = self._rule, MOST_PARENTS + 3
        strengths = rule.pushes if len(rule.pushes) == 1 else np.array(STRENGTHS)
        log_units = self._rows * np.log(self._unit[self._column[: len(self._rows)]])
        return Regressions(
            counts=counts,
            strata=self._strata,
            column=self._column,
            constant=-log_units * (rule.penalty > 0),
            strengths=np.zeros(1) if rule.penalty else strengths,
            towards=self._towards,
            lists=np.zeros((3, size), dtype=np.int32),
            grams=np.zeros((np.diff(self._first_soft).max() + 1, size, size)),
            matrix=np.zeros((size + 1, size + 1)),
            marginals=np.zeros((len(self._soft_groups), 1 if rule.penalty else len(strengths))),
        )

    def fit(self, child: int, parents: Sequence[int]) -> Family:
        """Regressions on the rows in which nothing targets the child, in the data's units."""
        if not self._column[child]:
            return super().fit(child, parents)
        linear = tuple(int(k) for k in parents if self._column[k])
        discrete = tuple(int(k) for k in parents if not self._column[k])
        columns = np.array([0, *self._column[[*linear, child]]])
        alone = self._group_of[child, self._condition_of_stratum] == 0
        if self._strata.products.size:
            products = self._strata.products[np.ix_(columns, columns, alone)].T
        else:
            values = self._strata.values[np.ix_(columns, alone)].T
            products = values[:, :, None] * values[:, None, :]
        pooled = self._regression(linear, columns, products.sum(axis=0))
        if not discrete:
            return pooled
        seen, line = configurations(self._strata.codes[np.ix_(discrete, alone)])
        grams = np.zeros((len(seen), len(columns), len(columns)))
        np.add.at(grams, line, products)
        regressions = tuple(self._regression(linear, columns, gram) for gram in grams)
        return MixedFamily(discrete, seen, grams[:, 0, 0].copy(), regressions, pooled)

    def _regression(
        self, parents: tuple[int, ...], columns: Integers, gram: Floats
    ) -> LinearFamily:
        posterior = gram + np.diag([1.0, *[RIDGE] * (len(columns) - 1)])
        inverse = np.linalg.inv(posterior[:-1, :-1])
        weights = inverse @ posterior[:-1, -1]
        squares = posterior[-1, -1] - weights @ posterior[:-1, -1]
        noise = squares / (gram[0, 0] + len(parents) + 1)
        centre, unit = self._centre[columns[1:]], self._unit[columns[1:]]
        ratio = unit[-1] / unit[:-1]
        slopes = weights[1:] * ratio
        return LinearFamily(
            parents=parents,
            intercept=float(centre[-1] + weights[0] * unit[-1] - slopes @ centre[:-1]),
            slopes=slopes,
            covariance=noise * inverse[1:, 1:] * np.outer(ratio, ratio),
            noise_variance=float(noise * unit[-1] ** 2),
        )
