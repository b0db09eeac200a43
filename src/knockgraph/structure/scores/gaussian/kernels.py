"""The compiled part of BGe and Gaussian BIC.

A regression of the child on its parents is scored from one matrix: the scatter of the untargeted
rows, of one group of targeted rows, or of both, plus a multiple of the outer product of the shift
between their means. A family's score is that of the untargeted rows plus, for each group, the log
of an average over the ways in which it may have acted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knockgraph._runtime.compiled import lean_kernel, vector_kernel
from knockgraph.structure.numerics import Floats, Indices, Records, log_add, wide
from knockgraph.structure.scores.dispatch import register
from knockgraph.structure.scores.groups import HARD, NONE, OWN, SHIFTED
from knockgraph.structure.scores.score import MOST_PARENTS

RIDGE = 0.5
"""BGe's t: the prior precision of a slope, and the prior sum of squares of the noise."""

SHIFT_VARIANCE = 9.0
"""The prior variance of a perturbation's shift, in units of the noise variance."""

STRENGTHS = (0.5, 2.0, 8.0, 32.0)
"""The values of w over which a soft intervention on a continuous variable is averaged."""

BATCH = 127
"""Candidates scored at once, so that the working rows stay in the processor's cache."""

COLUMNS = MOST_PARENTS + 1 + BATCH

# Rows of the scratch blocks, after those of the parents and the child.
SQUARES, SHIFT, VALUE = MOST_PARENTS + 1, MOST_PARENTS + 2, MOST_PARENTS + 3
# The first blocks; one per group of the child follows.
WORK, UNTARGETED, FIRST_GROUP = 0, 1, 2

NODE = np.dtype(
    [
        ("floor", "f8"),  # a sum of squares below this is rounding error
        ("rows", "f8"),  # those that leave it alone
        ("price", "f8"),  # BIC's for a parameter
        ("is_modelled", "i8"),  # 0 if there is nothing to explain
        ("mean", "i8"),  # a row of `means`: that of the untargeted rows
        ("first_group", "i8"),
        ("last_group", "i8"),
    ]
)
GROUP = np.dtype([(name, "i8") for name in ("offset", "rows", "first_way", "last_way", "sign")])
"""``sign`` is that of the stated direction, or 0."""

WAY = np.dtype([("way", "i8"), ("push", "f8"), ("log_prior", "f8")])


class Regressions(NamedTuple):
    """The state of a Gaussian score, which is BIC if the ``ridge`` is 0.

    ``evidence[group, way]`` keeps the last family's value for each way of each of its groups.
    """

    scatter: Floats
    means: Floats
    store: Floats
    nodes: Records
    groups: Records
    ways: Records
    ridge: float
    columns: Indices
    blocks: Floats
    values: Floats
    evidence: Floats


class _Fit(NamedTuple):
    """Under BGe, the rows divide the prior variance of the intercepts by ``volume``."""

    rows: float
    intercepts: int
    volume: float
    push: float


@lean_kernel
def _gather(matrix: Floats, width: int, at: Indices, k: int, out: Floats) -> None:
    """Copy the family's rows, and the diagonal, from a flattened square matrix."""
    for i in range(k + 1):
        row = at[i] * width
        for j in range(i, len(at)):
            out[i, j] = matrix[row + at[j]]
    for j in range(k + 1, len(at)):
        out[SQUARES, j] = matrix[at[j] * (width + 1)]


@vector_kernel
def dot(store: Floats, a: int, b: int, length: int) -> float:
    """Of the two runs of a flat array that start at ``a`` and ``b``."""
    total = 0.0
    for row in range(length):
        total += store[np.uint64(a + row)] * store[np.uint64(b + row)]
    return total


@lean_kernel
def _multiply(store: Floats, start: int, rows: int, at: Indices, k: int, out: Floats) -> None:
    """What ``_gather`` gives, for a group that is stored as columns."""
    for j in range(len(at)):
        column = start + at[j] * rows
        for i in range(min(j, k) + 1):
            out[i, j] = dot(store, start + at[i] * rows, column, rows)
        if j > k:
            out[SQUARES, j] = dot(store, column, column, rows)


@lean_kernel
def _mix(
    out: Floats, a: float, first: Floats, b: float, second: Floats, weight: float, k: int, n: int
) -> None:
    """Set ``out`` to a · first + b · second + weight · the outer product of its own shift row."""
    for i in range(k + 1):
        lean = weight * out[SHIFT, i]
        for j in range(n):
            out[i, j] = a * first[i, j] + b * second[i, j] + lean * out[SHIFT, j]
    for j in range(n):
        out[SQUARES, j] = (
            a * first[SQUARES, j] + b * second[SQUARES, j] + weight * out[SHIFT, j] ** 2
        )


@lean_kernel
def load(state: Regressions, child: int, k: int, n: int) -> None:
    """Fill the blocks of the child's groups, and take them from that of the untargeted rows."""
    node, at, width = state.nodes[child], state.columns[:n], len(state.nodes)
    rest = state.blocks[UNTARGETED]
    _gather(state.scatter, width, at, k, rest)
    for index in range(node.first_group, node.last_group):
        group, own = state.groups[index], state.blocks[FIRST_GROUP + index - node.first_group]
        if group.rows >= width:
            _gather(state.store[group.offset :], width, at, k, own)
        else:
            _multiply(state.store, group.offset, group.rows, at, k, own)
        for j in range(n):
            rest[SHIFT, j] = state.means[index, at[j]]
            own[SHIFT, j] = rest[SHIFT, j] - state.means[node.mean, at[j]]
        _mix(rest, 1.0, rest, -1.0, own, -1.0 * group.rows, k, n)
    for j in range(n):
        rest[SHIFT, j] = state.means[node.mean, at[j]]
    _mix(rest, 1.0, rest, 0.0, rest, -node.rows, k, n)


@lean_kernel
def _regress(
    work: Floats, nodes: Records, at: Indices, k: int, ridge: float, fit: _Fit, out: Floats
) -> None:
    """Regress column k on those before it, with each later one added in turn. Uses up ``work``.

    Each score goes to that later column of ``out``, or to column k if there is none.
    """
    n, size, child = len(at), k + (len(at) > k + 1), nodes[at[k]]
    child_ridge, power = ridge / (fit.push + 1), fit.rows / 2
    if ridge:
        shape = (size + 3) / 2
        constant = math.lgamma(shape + power) - math.lgamma(shape) + shape * math.log(child_ridge)
        constant += (
            size * math.log(RIDGE) - fit.rows * math.log(math.pi) - math.log(fit.volume)
        ) / 2
        power += shape
    elif 2 * size + fit.intercepts < fit.rows:
        constant = -power * (math.log(2 * math.pi / fit.rows) + 1)
        constant -= child.price * (size + fit.intercepts + 1)
    else:
        constant = -math.inf
    for i in range(k):
        pivot = max(work[i, i] + ridge, nodes[at[i]].floor)
        if ridge:
            constant -= math.log(pivot) / 2
        inverse = 1.0 / pivot
        for row in range(i + 1, k + 1):
            factor = work[i, row] * inverse
            for j in range(np.uint64(row), np.uint64(n)):
                work[row, j] -= factor * work[i, j]
        for j in range(np.uint64(k + 1), np.uint64(n)):
            work[SQUARES, j] -= work[i, j] * work[i, j] * inverse
    squares, floor = work[k, k] + child_ridge, child.floor
    if size == k:
        out[k] = constant - power * math.log(max(squares, floor))
    for j in range(k + 1, n):
        pivot = max(work[SQUARES, j] + ridge, nodes[at[j]].floor)
        out[j] = constant - power * math.log(max(squares - work[k, j] * work[k, j] / pivot, floor))
        if ridge:
            out[j] -= math.log(pivot) / 2


@lean_kernel
def _score_way(state: Regressions, group: Any, way: Any, own: Floats, k: int, n: int) -> None:
    """Put in the work block's value row what a group adds to the score, if it acted in this way."""
    work, rest, at, ridge = state.blocks[WORK], state.blocks[UNTARGETED], state.columns, state.ridge
    pooled, untargeted = way.way < OWN, state.nodes[at[k]].rows
    for j in range(n):
        work[SHIFT, j] = own[SHIFT, j]
    # A push moves the prior mean towards the group's own, unless that lies the wrong way.
    if group.sign * own[SHIFT, k] >= 0:
        work[SHIFT, k] *= math.exp(-way.push)
    # The shift is measured from a mean that rests on so many rows, counting BGe's prior as one.
    base = untargeted * pooled + (ridge > 0)
    variance = 1 / group.rows + 1 / base + SHIFT_VARIANCE * (way.way != NONE and not way.push)
    _mix(
        work, 1.0 * pooled, rest, 1.0, own, 1 / variance if ridge or way.way == NONE else 0.0, k, n
    )
    rows, volume = untargeted * pooled + group.rows, variance * base * group.rows
    fit, value = _Fit(rows, 1 + (way.way == SHIFTED), volume, way.push), work[VALUE]
    if way.way == HARD:
        work[0, 0] = work[k, k]
        _regress(work, state.nodes, at[k : k + 1], wide(0), ridge, fit, value)
        for j in range(k, n):
            value[j] = value[0]
    else:
        _regress(work, state.nodes, at[:n], k, ridge, fit, value)
    for j in range(k + (n > k + 1), n):
        # A pooled fit covers the untargeted rows too, which are counted once.
        value[j] += way.log_prior - (rest[VALUE, j] if pooled and rest[VALUE, j] > -math.inf else 0)


@lean_kernel
def _add_groups(state: Regressions, node: Any, k: int, n: int) -> None:
    blocks, scored = state.blocks, range(k + (n > k + 1), n)
    for j in scored:
        blocks[UNTARGETED, VALUE, j] = state.values[j]
    for number in range(node.last_group - node.first_group):
        group, own = state.groups[node.first_group + number], blocks[FIRST_GROUP + number]
        for j in scored:
            own[VALUE, j] = -math.inf if group.last_way > group.first_way else 0.0
        for way in state.ways[group.first_way : group.last_way]:
            _score_way(state, group, way, own, k, n)
            state.evidence[number, way.way] = blocks[WORK, VALUE, n - 1]
            for j in scored:
                own[VALUE, j] = log_add(own[VALUE, j], blocks[WORK, VALUE, j])
        for j in scored:
            state.values[j] += own[VALUE, j]


@lean_kernel
def _score(state: Regressions, child: int, k: int, n: int) -> None:
    """Score the first ``n`` of ``columns`` into ``values``."""
    node, at, work = state.nodes[child], state.columns[:n], state.blocks[WORK]
    if not node.is_modelled:
        for j in range(n):
            state.values[j] = 0.0
        return
    if node.last_group > node.first_group:
        load(state, child, k, n)
        _mix(work, 1.0, state.blocks[UNTARGETED], 0.0, state.blocks[UNTARGETED], 0.0, k, n)
    else:
        _gather(state.scatter, len(state.nodes), at, k, work)
    _regress(
        work, state.nodes, at, k, state.ridge, _Fit(node.rows, 1, node.rows + 1, 0.0), state.values
    )
    if node.last_group > node.first_group:
        _add_groups(state, node, k, n)


@lean_kernel
def _name_family(columns: Indices, child: int, parents: Indices) -> None:
    for i in range(len(parents)):
        columns[i] = parents[i]
    columns[len(parents)] = child


@lean_kernel
def _family(state: Regressions, child: int, parents: Indices) -> float:
    k = len(parents)
    if k > MOST_PARENTS:
        return -math.inf
    _name_family(state.columns, child, parents)
    _score(state, child, k, k + 1)
    return state.values[k]


@lean_kernel
def _additions(
    state: Regressions, child: int, parents: Indices, candidates: Indices, out: Floats
) -> None:
    k = len(parents)
    _name_family(state.columns, child, parents)
    for start in range(0, len(candidates), BATCH):
        count = min(BATCH, len(candidates) - start)
        for j in range(count):
            state.columns[k + 1 + j] = candidates[start + j]
        _score(state, child, k, k + 1 + count)
        for j in range(count):
            out[start + j] = state.values[k + 1 + j]


register(Regressions, _family, _additions)
