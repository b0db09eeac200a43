"""The family score of a continuous variable whose parents may be of either type.

It is a sum of regressions, one per configuration of the discrete parents. Each is read off the
Cholesky factor of the sums of products of an intercept, the continuous parents and the child.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Indices, Integers, log_add, wide
from knockgraph.structure.scores.discrete.counts import label
from knockgraph.structure.scores.discrete.kernels import (
    Counts,
    average_ways,
    table_additions,
    table_family,
)
from knockgraph.structure.scores.dispatch import register
from knockgraph.structure.scores.gaussian.kernels import RIDGE, SHIFT_VARIANCE
from knockgraph.structure.scores.groups import NONE, OWN, SHIFTED

_ROUNDING = 1e-10  # per row, the sum of squares of standardised values that is not told from zero
_LOG_2PI = math.log(2 * math.pi)


class Strata(NamedTuple):
    """Sets of rows that agree on their condition and on every discrete variable.

    Either ``products[i, j, stratum]`` holds their sums of products or, if that would be too large,
    each row is a stratum and ``values[i, row]`` is used. Column 0 is the intercept.
    """

    codes: NDArray[np.uint16]
    products: Floats
    values: Floats


class Regressions(NamedTuple):
    """The state of a conditional Gaussian score."""

    counts: Counts
    strata: Strata
    column: Integers  # each node's column in the strata; 0 if it is discrete
    constant: Floats  # added to each node's score, for its units
    strengths: Floats  # the values of w that a soft perturbation is averaged over
    towards: Floats  # where each soft group leads
    lists: Indices  # a family's discrete parents, its columns, and it with one more
    grams: Floats  # one configuration's sums of products, per group of rows
    matrix: Floats
    marginals: Floats  # the log marginal per soft group and strength


@lean_kernel
def _fit(matrix: Floats, size: int, bic: bool, child_ridge: float) -> float:
    """The log marginal, or the maximised log likelihood, of one regression.

    The lower triangle of ``matrix`` is used up. Its columns are a shift's indicator, which may be
    all zero, the intercept, the parents and the child.
    """
    rows, child, squares = matrix[1, 1], size - 1, matrix[size - 1, size - 1]
    log_volume, rank = 0.0, 0
    for j in range(child):
        ridge = 0.0 if bic else 1 / SHIFT_VARIANCE if j == 0 else 1.0 if j == 1 else RIDGE
        pivot = matrix[j, j] + ridge
        if bic and pivot <= _ROUNDING * rows:
            continue
        rank += 1
        log_volume += 0.0 if bic else math.log(pivot / ridge)
        for i in range(j + 1, size):
            for other in range(j + 1, i + 1):
                matrix[i, other] -= matrix[i, j] * matrix[other, j] / pivot
    residual = max(matrix[child, child], _ROUNDING * rows)
    if not bic:
        shape = size / 2
        total = math.lgamma(shape + rows / 2) - math.lgamma(shape) + shape * math.log(child_ridge)
        total -= (shape + rows / 2) * math.log(child_ridge + residual)
        return total - (log_volume + rows * math.log(math.pi)) / 2
    if rows <= rank:
        # A perfect fit would be infinitely likely, so these rows get a standard normal instead.
        return -(rows * _LOG_2PI + squares) / 2
    return -rows * (_LOG_2PI + math.log(residual / rows) + 1) / 2


@lean_kernel
def _pooled(grams: Floats, group: int, size: int, way: int, bic: bool, matrix: Floats) -> float:
    """One regression for the untargeted rows and a group, which may have its own intercept."""
    shifted = way == SHIFTED
    matrix[0, 0] = grams[group, 0, 0] * shifted
    for i in range(size):
        matrix[i + 1, 0] = grams[group, i, 0] * shifted
        for j in range(i + 1):
            matrix[i + 1, j + 1] = grams[0, i, j] + (grams[group, i, j] if group else 0.0)
    return _fit(matrix, size + 1, bic, RIDGE)


@lean_kernel
def _own(gram: Floats, size: int, mean: float, strength: float, bic: bool, matrix: Floats) -> float:
    """A regression for one group, whose prior has the intercept ``mean`` and less noise."""
    matrix[0, 0] = 0.0
    for i in range(size):
        matrix[i + 1, 0] = 0.0
        for j in range(i + 1):
            matrix[i + 1, j + 1] = gram[i, j] - (mean * gram[j, 0] if i == size - 1 else 0.0)
    matrix[size, size] -= mean * matrix[size, 1]
    return _fit(matrix, size + 1, bic, RIDGE / (strength + 1))


@lean_kernel
def _gather(
    strata: Strata,
    group_of: NDArray[np.uint16],
    first: int,
    following: Indices,
    columns: Indices,
    grams: Floats,
) -> None:
    """Sum the products of a chain of strata into their groups, leaving out the forced rows."""
    for group in range(len(grams)):
        for i in range(len(columns)):
            for j in range(i + 1):
                grams[group, i, j] = 0.0
    stratum, summed = first, len(strata.products) > 0
    while stratum >= 0:
        group = group_of[stratum]
        for i in range(len(columns) if group < len(grams) else 0):
            for j in range(i + 1):
                a, b = columns[i], columns[j]
                grams[group, i, j] += (
                    strata.products[a, b, stratum]
                    if summed
                    else strata.values[a, stratum] * strata.values[b, stratum]
                )
        stratum = following[stratum]


@lean_kernel
def _add_configuration(state: Regressions, first_soft: int, grams: Floats, size: int) -> float:
    """Add one configuration to the ways of each soft group, and return its untargeted part."""
    bic, matrix, ways = state.counts.rule.penalty > 0, state.matrix, state.counts.ways
    untargeted = _pooled(grams, wide(0), size, wide(NONE), bic, matrix)
    for group in range(1, len(grams)):
        soft, gram = first_soft + group - 1, grams[group]
        if gram[0, 0] == 0:
            continue
        for way in range(NONE, OWN):
            ways[soft, way] += _pooled(grams, group, size, way, bic, matrix) - untargeted
        if state.counts.soft_groups[soft, 1]:
            ways[soft, OWN] += _own(gram, size, state.towards[soft], 0.0, bic, matrix)
            continue
        for k, strength in enumerate(state.strengths):
            mean = -math.expm1(-strength) * state.towards[soft]
            state.marginals[soft, k] += _own(gram, size, mean, strength, bic, matrix)
    return untargeted


@lean_kernel
def _average(state: Regressions, soft: int, size: int, price: float) -> float:
    """A soft group's part of the score; ``price`` is BIC's for a parameter per configuration."""
    ways = state.counts.ways[soft]
    ways[SHIFTED] -= price
    if state.counts.soft_groups[soft, 1]:
        ways[OWN] -= price * size
        return average_ways(ways)
    own = -math.inf
    for marginal in state.marginals[soft]:
        own = log_add(own, marginal)
    ways[OWN] = own - math.log(len(state.strengths)) - price * size
    if len(state.counts.rule.pushes) == 1:  # the user fixed w
        return ways[OWN]
    return log_add(ways[OWN], ways[SHIFTED]) - math.log(2)


@lean_kernel
def _regressions(state: Regressions, child: int, parents: Indices) -> float:
    counts, lists = state.counts, state.lists
    levels, cells = counts.columns.levels, counts.cells
    n_discrete, size, possible = 0, 2, 1.0
    for parent in parents:
        if state.column[parent]:
            lists[1, size - 1] = state.column[parent]
            size += 1
        else:
            lists[0, n_discrete] = parent
            n_discrete += 1
            possible *= levels[parent]
    lists[1, 0], lists[1, size - 1] = 0, state.column[child]

    configurations = label(state.strata.codes, levels, lists[0, :n_discrete], cells)
    first, following = cells.lookup, cells.labels[1]
    for configuration in range(configurations):
        first[configuration] = -1
    for stratum in range(state.strata.codes.shape[1]):
        following[stratum] = first[cells.labels[0, stratum]]
        first[cells.labels[0, stratum]] = stratum

    groups = range(counts.first_soft[child], counts.first_soft[child + 1])
    for soft in groups:
        counts.ways[soft, NONE] = counts.ways[soft, SHIFTED] = counts.ways[soft, OWN] = 0.0
        for k in range(len(state.strengths)):
            state.marginals[soft, k] = 0.0
    group_of, grams = state.strata.codes[counts.outcome[child]], state.grams[: len(groups) + 1]
    price = counts.rule.penalty * possible * counts.log_rows[child] / 2
    total = state.constant[child] - price * size
    for configuration in range(configurations):
        start = wide(first[configuration])
        _gather(state.strata, group_of, start, following, lists[1, :size], grams)
        total += _add_configuration(state, counts.first_soft[child], grams, size)
    for soft in groups:
        total += _average(state, soft, size, price)
    return total


@lean_kernel
def _family(state: Regressions, child: int, parents: Indices) -> float:
    if not state.column[child]:
        return table_family(state.counts, child, parents)
    if len(parents) + 2 > state.lists.shape[1]:
        return -math.inf
    return _regressions(state, child, parents)


@lean_kernel
def _additions(
    state: Regressions, child: int, parents: Indices, candidates: Indices, out: Floats
) -> None:
    if not state.column[child]:
        table_additions(state.counts, child, parents, candidates, out)
        return
    family = state.lists[2, : len(parents) + 1]
    for k, parent in enumerate(parents):
        family[k] = parent
    for k, candidate in enumerate(candidates):
        family[-1] = candidate
        out[k] = _family(state, child, family)


register(Regressions, _family, _additions)
