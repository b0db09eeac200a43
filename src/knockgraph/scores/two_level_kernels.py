"""The default score's family score, grown one parent at a time."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph.compiled import lean_kernel
from knockgraph.scores.dispatch import Indices, register

Floats = NDArray[np.float64]

BETWEEN, ALL_ROWS, FREE_ROWS, TARGETED_ROWS = range(4)
"""The regressions that a family needs. The last two split the rows within conditions."""

RIDGE = 0.5
"""BGe's t for standardised data."""

PRIOR_CONDITIONS = 10.0
"""The weight, in conditions, of the belief that a gene's shifts are as noisy as estimated."""


class TwoLevelState(NamedTuple):
    """Nodes index every axis but where noted; between conditions, one more index is the intercept."""

    within: Floats  # tempered scatter over all rows
    targeted: Floats  # [split]: the part of it from the rows that target one gene
    split_of: Indices  # -1 for a gene whose rows are not split
    rows: Floats  # [split + 1, regression]; entry 0 serves genes with no split
    constants: Floats  # [split + 1, regression, parents]
    log_ways: (
        Floats  # [split, (shifted, own, hard)]: prior, and for hard the forced values' marginal
    )
    refuted: NDArray[np.float32]  # [child, parent]: if above 0, covariation is ignored at this cost
    shifts: Floats  # [node, condition]: the regressors between conditions
    gram: Floats
    cross: Floats  # [child, regressor]
    squares: Floats
    conditions: Floats
    correction_start: Indices  # each child's conditions that weigh less than in ``gram``
    correction_condition: Indices
    correction_weight: Floats
    factor: Floats  # scratch [regression, k, k]: Cholesky rows
    solved: Floats  # scratch [regression, k]
    residual: Floats  # scratch [regression, k]: what is left of the child after k regressors
    log_det: Floats  # scratch [regression, k]
    members: Indices  # scratch [level, k]


@lean_kernel
def _append(state: TwoLevelState, which: int, k: int, cross: float) -> None:
    """Turn row k of a factor from products with the earlier regressors into a Cholesky row."""
    factor, solved = state.factor[which], state.solved[which]
    pivot = factor[k, k]
    for i in range(k):
        value = factor[k, i]
        for m in range(i):
            value -= factor[k, m] * factor[i, m]
        value *= factor[i, i]
        factor[k, i] = value
        pivot -= value * value
        cross -= value * solved[i]
    pivot = max(pivot, 1e-12)
    factor[k, k] = 1 / math.sqrt(pivot)
    solved[k] = cross * factor[k, k]
    state.residual[which, k + 1] = max(state.residual[which, k] - solved[k] ** 2, 1e-12)
    state.log_det[which, k + 1] = state.log_det[which, k] + math.log(pivot)


@lean_kernel
def _add_between(state: TwoLevelState, child: int, k: int, node: int) -> None:
    members, row = state.members[0], state.factor[BETWEEN, k]
    members[k] = node
    for i in range(k + 1):
        row[i] = state.gram[members[i], node]
    for entry in range(state.correction_start[child], state.correction_start[child + 1]):
        condition = state.correction_condition[entry]
        weighted = state.correction_weight[entry] * state.shifts[node, condition]
        if weighted != 0:
            for i in range(k + 1):
                row[i] -= weighted * state.shifts[members[i], condition]
    _append(state, BETWEEN, k, state.cross[child, node])


@lean_kernel
def _add_within(state: TwoLevelState, child: int, k: int, node: int) -> None:
    members, factor, split = state.members[1], state.factor, state.split_of[child]
    members[k] = node
    for i in range(k + 1):
        ridge = RIDGE if i == k else 0.0
        factor[ALL_ROWS, k, i] = state.within[members[i], node] + ridge
        if split >= 0:
            part = state.targeted[split, members[i], node]
            factor[FREE_ROWS, k, i] = factor[ALL_ROWS, k, i] - part
            factor[TARGETED_ROWS, k, i] = part + ridge
    _append(state, ALL_ROWS, k, state.within[child, node])
    if split >= 0:
        part = state.targeted[split, child, node]
        _append(state, FREE_ROWS, k, state.within[child, node] - part)
        _append(state, TARGETED_ROWS, k, part)


@lean_kernel
def _bge(state: TwoLevelState, split: int, which: int, k: int) -> float:
    power = (state.rows[split + 1, which] + k + 3) / 2
    return (
        state.constants[split + 1, which, k]
        - state.log_det[which, k] / 2
        - power * math.log(state.residual[which, k])
    )


@lean_kernel
def _ways_of_acting(state: TwoLevelState, split: int, k: int) -> tuple[float, float, float]:
    """The log weights of "shifted", "own" and "hard", for the family that was last built."""
    free, prior = _bge(state, split, FREE_ROWS, k), state.log_ways[split]
    return (
        prior[0] + _bge(state, split, ALL_ROWS, k),
        prior[1] + free + _bge(state, split, TARGETED_ROWS, k),
        prior[2] + free,
    )


@lean_kernel
def _value(state: TwoLevelState, child: int, parents: int, covarying: int) -> float:
    power = (state.conditions[child] + PRIOR_CONDITIONS) / 2
    between = -(state.log_det[BETWEEN, parents + 1] - state.log_det[BETWEEN, 1]) / 2
    between -= power * math.log(state.residual[BETWEEN, parents + 1] / (2 * power))
    split = state.split_of[child]
    if split < 0:
        return between + _bge(state, split, ALL_ROWS, covarying)
    shifted, own, hard = _ways_of_acting(state, split, covarying)
    top = max(shifted, own, hard)
    spread = math.exp(shifted - top) + math.exp(own - top) + math.exp(hard - top)
    return between + top + math.log(spread)


@lean_kernel
def _build(state: TwoLevelState, child: int, parents: Indices) -> tuple[int, float]:
    """Fill the scratch space. Returns how many parents covary, and the cost of the others."""
    state.residual[BETWEEN, 0] = state.squares[child] + PRIOR_CONDITIONS
    state.residual[ALL_ROWS, 0] = state.within[child, child] + RIDGE
    if state.split_of[child] >= 0:
        part = state.targeted[state.split_of[child], child, child]
        state.residual[FREE_ROWS, 0] = state.residual[ALL_ROWS, 0] - part
        state.residual[TARGETED_ROWS, 0] = part + RIDGE
    covarying, cost = np.int64(0), 0.0
    for k in range(len(parents) + 1):
        node = np.int64(parents[k - 1]) if k else len(state.gram) - 1
        _add_between(state, child, k, node)
        if k and state.refuted[child, node] > 0:
            cost += state.refuted[child, node]
        elif k:
            _add_within(state, child, covarying, node)
            covarying += 1
    return covarying, cost


@lean_kernel
def _family(state: TwoLevelState, child: int, parents: Indices) -> float:
    child = np.int64(child)
    if child >= len(state.squares):
        return 0.0
    covarying, cost = _build(state, child, parents)
    return _value(state, child, len(parents), covarying) - cost


@lean_kernel
def _additions(
    state: TwoLevelState, child: int, parents: Indices, candidates: Indices, out: Floats
) -> None:
    child = np.int64(child)
    if child >= len(state.squares):
        out[: len(candidates)] = 0.0
        return
    covarying, cost = _build(state, child, parents)
    size = len(parents) + 1
    for slot in range(len(candidates)):
        node = np.int64(candidates[slot])
        _add_between(state, child, size, node)
        refuted = state.refuted[child, node]
        if refuted == 0:
            _add_within(state, child, covarying, node)
        out[slot] = _value(state, child, size, covarying + (refuted == 0)) - cost - refuted


register(TwoLevelState, _family, _additions)
