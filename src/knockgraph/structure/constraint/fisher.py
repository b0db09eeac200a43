"""Fisher's z test of a partial correlation, on the rows that target neither variable."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from knockgraph._runtime.compiled import kernel
from knockgraph.data.dataset import Dataset
from knockgraph.data.moments import sum_by
from knockgraph.structure.constraint.independence import (
    NOTHING,
    IndependenceTest,
    Nodes,
    log_tail,
    sidak,
)
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.discrete.tables import node_levels, node_values
from knockgraph.structure.scores.gaussian.kernels import dot
from knockgraph.structure.scores.mixed.regressions import standardise

FEWEST_ROWS_FOR_OWN_MEAN = 10
FEWEST_UNTARGETED_ROWS = 30

EXPLAINED = 1e-10
"""Per row, the residual sum of squares below which a standardised column is fully explained."""


class Targeting(NamedTuple):
    """The rows to leave out of a pair's sums: those of the conditions that target either.

    Column j's conditions are ``conditions[first[j]:first[j + 1]]``. Condition c has the rows
    ``starts[c]`` to ``starts[c + 1]`` of the flat ``values[column, row]``, and ``freedom[c]``
    degrees of freedom. They all stay in if fewer than ``fewest`` degrees would be left.
    """

    values: Floats
    first: Nodes
    conditions: Nodes
    starts: Nodes
    freedom: Floats
    fewest: float


@kernel
def _eliminate(matrix: Floats, size: int, floor: float) -> int:
    """Regress the last two columns of a lower triangle on the others, and give their rank."""
    rank = 0
    for j in range(size - 2):
        if matrix[j, j] > floor:
            rank += 1
            for i in range(j + 1, size):
                ratio = matrix[i, j] / matrix[j, j]
                for k in range(j + 1, i + 1):
                    matrix[i, k] -= ratio * matrix[k, j]
    return rank


@kernel
def _left_out(targeting: Targeting, x: int, y: int, freedom: float, out: Nodes) -> int:
    count = 0
    for column in (x, y):
        for k in range(targeting.first[column], targeting.first[column + 1]):
            condition, new = targeting.conditions[k], True
            for earlier in range(count):
                new &= out[earlier] != condition
            if new:
                out[count] = condition
                freedom -= targeting.freedom[condition]
                count += 1
    return count if freedom >= targeting.fewest else 0


@kernel
def residual_products(
    scatter: Floats, freedom: float, targeting: Targeting, x: int, others: Nodes, sets: Nodes
) -> Floats:
    """The residuals' xx, xy and yy, and their degrees of freedom, each as ``[set, other]``.

    A negative column is skipped in a set. The degrees are NaN where y is in the set.
    """
    out = np.zeros((4, len(sets), len(others)))
    matrix = np.zeros((sets.shape[1] + 2, sets.shape[1] + 2))
    columns = np.empty(sets.shape[1] + 2, dtype=np.intp)
    conditions = np.empty(len(targeting.freedom), dtype=np.intp)
    values, starts, n_rows = targeting.values, targeting.starts, targeting.starts[-1]
    for other in range(len(others)):
        y = others[other]
        n_left_out = _left_out(targeting, x, y, freedom, conditions)
        for given in range(len(sets)):
            size, left = 2, freedom
            for k in range(sets.shape[1]):
                if sets[given, k] == y:
                    left = np.nan
                elif sets[given, k] >= 0:
                    columns[size - 2] = sets[given, k]
                    size += 1
            columns[size - 2], columns[size - 1] = x, y
            for i in range(size):
                for j in range(i + 1):
                    matrix[i, j] = scatter[columns[i], columns[j]]
            for k in range(n_left_out):
                start, stop = starts[conditions[k]], starts[conditions[k] + 1]
                left -= targeting.freedom[conditions[k]]
                for i in range(size):
                    for j in range(i + 1):
                        a, b = columns[i] * n_rows + start, columns[j] * n_rows + start
                        matrix[i, j] -= dot(values, a, b, stop - start)
            out[3, given, other] = left - _eliminate(matrix, size, EXPLAINED * freedom)
            out[0, given, other] = matrix[size - 2, size - 2]
            out[1, given, other] = matrix[size - 1, size - 2]
            out[2, given, other] = matrix[size - 1, size - 1]
    return out


@kernel
def fisher_log_p(products: Floats, floor: float) -> Floats:
    """Test the correlations of ``residual_products``.

    A column that the set explains down to ``floor``, or too few rows, cannot show dependence.
    """
    log_p = np.zeros((products.shape[1], products.shape[2]))
    for given in range(products.shape[1]):
        for other in range(products.shape[2]):
            xx, yy = products[0, given, other], products[2, given, other]
            freedom = products[3, given, other]
            if math.isnan(freedom):
                log_p[given, other] = math.nan
            elif xx > floor and yy > floor and freedom > 2:
                r = min(abs(products[1, given, other]) / math.sqrt(xx * yy), 1 - 1e-15)
                x = math.log((1 + r) / (1 - r)) * math.sqrt((freedom - 2) / 8)
                # Far out, the tail would underflow, and its asymptote is as good.
                tail = math.log(math.erfc(x)) if x < 25 else -x * x - math.log(x * math.pi**0.5)
                log_p[given, other] = tail
    return log_p


def centre_by_condition(
    values: Floats, condition_of_row: NDArray[np.int32]
) -> tuple[Floats, Nodes]:
    """Subtract each large condition's mean, and one mean from all the small ones together.

    Also gives each condition's stratum, which is 0 for the small ones.
    """
    large = np.bincount(condition_of_row) >= FEWEST_ROWS_FOR_OWN_MEAN
    stratum = np.where(large, np.cumsum(large), 0)
    position = np.unique(stratum, return_inverse=True)[1][condition_of_row]
    means = sum_by(position, values)[1] / np.bincount(position)[:, None]
    return values - means[position], stratum


class FisherZ(IndependenceTest):
    """Two variables are compared within conditions, in the rows that target neither.

    A variable is compared with a condition by the mean and the variance of its residuals. A
    discrete variable enters as indicators, and the best of their tests is corrected for number.
    """

    def __init__(self, data: Dataset) -> None:
        self._data = data
        order = np.argsort(data.condition_of_row, kind="stable")
        self._labels = data.condition_of_row[order]
        self._standard, self._columns = _indicators(data, order)
        self._widths = (self._columns >= 0).sum(axis=1)
        centred, stratum = centre_by_condition(self._standard, self._labels)
        # Small conditions share an intercept, which must be fitted anew when some are left out.
        self._intercept = np.array([centred.shape[1]] if (stratum == 0).any() else [], np.intp)
        values = np.vstack([centred.T, stratum[self._labels] == 0])
        sizes = np.bincount(self._labels)
        self._scatter = values @ values.T
        self._freedom = float(data.n_rows - stratum.max())

        owner = np.nonzero(self._columns >= 0)[0]
        targeted = data.targeted[:, owner] & (owner < len(data.variables))
        self._targeting = Targeting(
            values=values.ravel(),
            first=np.cumsum([0, *targeted.sum(axis=0)]),
            conditions=np.nonzero(targeted.T)[1].copy(),
            starts=np.cumsum([0, *sizes]),
            freedom=(sizes - (stratum > 0)).astype(float),
            fewest=min(FEWEST_UNTARGETED_ROWS, self._freedom / 4),
        )
        left_out = 2 * (sizes @ targeted).mean()
        self.seconds = (2e-7 + 3e-9 * left_out) * float(self._widths[:-1].mean()) ** 3

    def log_p(self, variable: int, others: Nodes, sets: Nodes) -> Floats:
        if self._columns.shape[1] == 1:
            return self._of_column(variable, variable, others, sets)
        given = self._columns[sets].reshape(len(sets), -1)
        own = self._columns[variable, : self._widths[variable]]
        log_p = np.min([self._of_column(variable, x, others, given) for x in own], axis=0)
        return sidak(log_p, len(own))

    def _of_column(self, variable: int, x: int, others: Nodes, given: Nodes) -> Floats:
        measured = others < len(self._data.variables)
        if measured.all():
            return self._with_variables(x, others, given)
        log_p = np.empty((len(given), len(others)))
        log_p[:, measured] = self._with_variables(x, others[measured], given)
        for k in np.flatnonzero(~measured):
            log_p[:, k] = self._with_context(variable, x, others[k], given)
            if others[k] < len(self._data.nodes):
                log_p[(given == self._columns[others[k], 0]).any(axis=1), k] = np.nan
        return log_p

    def _with_variables(self, x: int, others: Nodes, given: Nodes) -> Floats:
        if len(self._intercept):
            given = np.hstack([given, np.tile(self._intercept, (len(given), 1))])
        columns = others if self._columns.shape[1] == 1 else self._columns[others]
        products = residual_products(
            self._scatter, self._freedom, self._targeting, x, columns[columns >= 0], given
        )
        log_p = fisher_log_p(products, EXPLAINED * self._freedom)
        if log_p.shape[1] == len(others):
            return log_p
        widths = self._widths[others]
        return sidak(np.minimum.reduceat(log_p, np.cumsum(widths) - widths, axis=1), widths)

    @cached_property
    def _with_ones(self) -> tuple[Floats, Floats]:
        """The values across conditions, with a last row of ones, and their sums of products."""
        values = np.vstack([self._standard.T, np.ones(len(self._standard))]).copy(order="C")
        return values, values @ values.T

    def _with_context(self, variable: int, x: int, context: int, given: Nodes) -> Floats:
        targeted, nodes = self._data.targeted, len(self._data.nodes)
        aside = targeted[:, variable]
        inside = (
            targeted[:, context] if context < nodes else np.arange(len(aside)) == context - nodes
        )
        values, total = self._with_ones
        # The columns that matter, renumbered: the set's members, x, and the intercept.
        columns = np.append(np.setdiff1d(given, NOTHING), [x, len(values) - 1])
        local = np.where(given < 0, NOTHING, columns[:-2].searchsorted(given))
        local = np.column_stack([local, np.full(len(given), len(columns) - 1)])
        values = values[columns]
        here, skipped = (values[:, rows[self._labels]] for rows in (inside & ~aside, aside))
        both, inner = total[np.ix_(columns, columns)] - skipped @ skipped.T, here @ here.T
        kurtosis = _kurtosis(values, both - inner, ~(inside | aside)[self._labels])
        return _invariance_test(inner, both, local, kurtosis)


def _indicators(data: Dataset, order: Nodes) -> tuple[Floats, Nodes]:
    """Standardised columns, and a padded row of them for each node, then one for NOTHING."""
    values = node_values(data)[order]
    widths = np.maximum(np.array(node_levels(data)) - 1, 1)
    if widths.max() > 1:
        parts = [
            column[:, None] if width == 1 else column[:, None] == np.arange(1, width + 1)
            for column, width in zip(values.T, widths, strict=True)
        ]
        values = np.hstack(parts, dtype=float)
    columns = np.full((len(widths) + 1, widths.max()), NOTHING, dtype=np.intp)
    columns[:-1][np.arange(widths.max()) < widths[:, None]] = np.arange(widths.sum())
    return standardise(values)[0], columns


def _kurtosis(values: Floats, scatter: Floats, rows: NDArray[np.bool_]) -> float:
    """The kurtosis of the response's residuals given all other columns; at least 3."""
    weights = np.linalg.inv(scatter + 1e-6 * np.eye(len(scatter)))[-2]
    squares = (weights / weights[-2] @ values)[rows] ** 2
    return max(3.0, len(squares) * (squares @ squares) / max(squares.sum() ** 2, 1e-100))


def _invariance_test(here: Floats, both: Floats, sets: Nodes, kurtosis: float) -> Floats:
    """Whether a regression's residuals have the same mean and variance in some rows as in the rest.

    The sums of products, of those rows and of all, end with the response and the intercept.
    """
    size, rows = len(both), both[-1, -1]
    floor = EXPLAINED * rows
    none = np.zeros(size + 2, dtype=np.intp)
    keep_all = Targeting(np.zeros(0), none, none, none, np.zeros(0), 0.0)

    def regress(scatter: Floats, n_rows: float, other: int) -> Floats:
        others = np.array([other], dtype=np.intp)
        return residual_products(scatter, float(round(n_rows)), keep_all, size - 2, others, sets)

    with_indicator = np.empty((size + 1, size + 1))
    with_indicator[:size, :size] = both
    with_indicator[size] = with_indicator[:, size] = np.append(here[-1], here[-1, -1])
    mean = fisher_log_p(regress(with_indicator, rows, size), floor)[:, 0]

    inside, outside = (regress(s, s[-1, -1], size - 2)[..., 0] for s in (here, both - here))
    usable = (inside[3] >= 2) & (outside[3] >= 2)
    a, b = inside[3].clip(1), outside[3].clip(1)
    ratio = (inside[0] / a).clip(EXPLAINED) / (outside[0] / b).clip(EXPLAINED)
    # Heavy tails make a variance less certain, as if it had fewer degrees of freedom.
    a, b = 2 * a / (kurtosis - 1), 2 * b / (kurtosis - 1)
    p = 2 * np.minimum(special.fdtr(a, b, ratio), special.fdtrc(a, b, ratio))
    variance = log_tail(p.clip(max=1), a * np.abs(np.log(ratio)))
    return np.where(usable, sidak(np.minimum(mean, variance), 2), mean)
