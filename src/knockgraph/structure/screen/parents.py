"""Drawing one gene's parents and weights from a regression with a spike-and-slab prior.

Candidate i has two regressors, 2i and 2i + 1, one for each kind of edge, and at most one of them
is in use. Each candidate is redrawn given the others, with the weights summed out. Some programs
come after the candidates, and are always in use, so that edges and loadings compete.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import inner, kernel, lean_kernel, vector_kernel
from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.state import ABSENT, LOG_SHARE, MEAN, OWN, PARTS, VARIANCE

PRESENT, WEIGHT, SQUARE, BY_KIND = range(4)
"""The columns of an edge's moments. From BY_KIND on, there is a chance for each kind and sign."""

MOMENTS = BY_KIND + 4

JOINT_PROGRAMS = 3
"""How many loadings a visit redraws along with the parents."""

_NEGLIGIBLE = 18.0
"""Choices this many nats below the best count as impossible."""


class Regression(NamedTuple):
    """A log likelihood of ``linear·β − β'·gram·β / 2``.

    Attributes
    ----------
    design, row, weight
        Regressor a is ``design[row[a]]``, and each condition has a ``weight``.
    conditions, span
        A regressor of the kind OWN is zero outside ``conditions[span[i, 0]:span[i, 1]]``.
    gram, linear, filled
        A candidate's row of ``gram`` is worked out only once it is needed. The diagonal and the
        programs' entries, with their priors, are always there.
    part, log_odds, slab
        Each regressor's part of the weights' prior or ABSENT, its prior odds, and that prior.
    slopes, moments
        The results: the drawn weights, and each candidate's expectations given the others.
    weighted, members, factor, precision, pull, chances, totals
        Scratch space.
    """

    design: Singles
    row: Integers
    weight: Singles
    conditions: Integers
    span: Integers
    gram: Floats
    linear: Floats
    filled: NDArray[np.bool_]
    part: Integers
    log_odds: Floats
    slab: Floats
    slopes: Floats
    moments: Floats
    weighted: Singles
    members: Integers
    factor: Floats
    precision: Floats
    pull: Floats
    chances: Floats
    totals: Floats


def new_regression(design: Singles, conditions: Integers, width: int) -> Regression:
    """For so many candidates."""
    room = 2 * width + JOINT_PROGRAMS
    linear, log_odds, slopes, precision, pull = np.zeros((5, room))
    row, part, members = np.zeros((3, room), np.int64)
    return Regression(
        design=design,
        row=row,
        weight=np.zeros(design.shape[1], np.float32),
        conditions=conditions,
        span=np.zeros((width, 2), np.int64),
        gram=np.zeros((room, room)),
        linear=linear,
        filled=np.zeros(room, bool),
        part=part,
        log_odds=log_odds,
        slab=np.zeros((3, PARTS)),
        slopes=slopes,
        moments=np.zeros((width, MOMENTS)),
        weighted=np.zeros(design.shape[1], np.float32),
        members=members,
        factor=np.zeros((room, room + 1)),
        precision=precision,
        pull=pull,
        chances=np.zeros((2, PARTS)),
        totals=np.zeros(width),
    )


@vector_kernel
@inner
def product(first: Singles, second: Singles) -> float:
    """A sum of products."""
    total = np.float32(0)
    for c in range(len(first)):
        total += first[c] * second[c]
    return float(total)


@vector_kernel
@inner
def multiply(first: Singles, second: Singles, out: Singles) -> None:
    for c in range(len(out)):
        out[c] = first[c] * second[c]


@lean_kernel
@inner
def product_with(regression: Regression, a: int, values: Singles) -> float:
    """Of regressor a."""
    regressor = regression.design[regression.row[a]]
    if a % 2 != OWN:
        return product(regressor, values)
    total = 0.0
    for hit in range(regression.span[a // 2, 0], regression.span[a // 2, 1]):
        c = regression.conditions[hit]
        total += regressor[c] * values[c]
    return total


@vector_kernel
@inner
def _condition(regression: Regression, count: int, size: int) -> int:
    """Integrate out the parents' weights and the loadings, by a partial Cholesky factorisation.

    Leaves each other regressor's ``precision`` and ``pull`` given them, and returns the number of
    parents. Column ``size`` of the factor holds the solved response.
    """
    gram, factor, slab = regression.gram, regression.factor, regression.slab
    precision, pull, weighted, used = regression.precision, regression.pull, regression.weighted, 0
    for a in range(size):
        precision[a], pull[a] = gram[a, a], regression.linear[a]
    for a in range(size):
        pivot, own_pull = max(precision[a], 1e-6 * gram[a, a]), pull[a]
        if a < 2 * count:
            part = regression.part[a]
            if part == ABSENT:
                continue
            pivot += 1 / slab[VARIANCE, part]
            own_pull += slab[MEAN, part] / slab[VARIANCE, part]
            if not regression.filled[a]:
                multiply(regression.design[regression.row[a]], regression.weight, weighted)
                for b in range(2 * count):
                    gram[a, b] = product_with(regression, b, weighted)
                regression.filled[a] = True
        root = math.sqrt(pivot)
        solved, row = own_pull / root, factor[used]
        for b in range(size):
            row[b] = gram[a, b] / root
        for earlier in range(used):
            above, share = factor[earlier], factor[earlier, a] / root
            for b in range(size):
                row[b] -= share * above[b]
        for b in range(size):
            precision[b] -= row[b] * row[b]
            pull[b] -= row[b] * solved
        factor[used, a], factor[used, size], regression.members[used] = root, solved, a
        used += 1
    return used - (size - 2 * count)


@vector_kernel
@inner
def _weigh(regression: Regression, candidate: int) -> float:
    """The log odds of a candidate's edge. ``chances[kind, part]`` gets how it would be."""
    chances, slab, best = regression.chances, regression.slab, -1e300
    for kind in range(2):
        a = 2 * candidate + kind
        h, g, odds = max(regression.precision[a], 0.0), regression.pull[a], regression.log_odds[a]
        for k in range(PARTS):
            mean, variance = slab[MEAN, k], slab[VARIANCE, k]
            fit = (variance * g * g + 2 * mean * g - mean * mean * h) / (2 + 2 * h * variance)
            chances[kind, k] = odds + slab[LOG_SHARE, k] + fit
        for k in range(PARTS):
            best = max(best, chances[kind, k])
    total = 0.0
    for kind in range(2):
        h = max(regression.precision[2 * candidate + kind], 0.0)
        for k in range(PARTS):
            chance = _exp(chances[kind, k] - best) / math.sqrt(1 + h * slab[VARIANCE, k])
            chances[kind, k] = chance
            total += chance
    for kind in range(2):
        for k in range(PARTS):
            chances[kind, k] *= 1 / total
    return best + math.log(total)


@vector_kernel
@inner
def _exp(x: float) -> float:
    """To five digits, for x ≤ 0. Unlike `math.exp`, it compiles to vector instructions."""
    small = max(x, -_NEGLIGIBLE) / 256
    power = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(8):
        power *= power
    return power if x > -_NEGLIGIBLE else 0.0


@lean_kernel
@inner
def _take(regression: Regression, candidate: int, luck: float) -> None:
    """Make the candidate that was last weighed a parent, by a uniform number."""
    chosen = part = 0
    for kind in range(2):
        for k in range(PARTS):
            if luck >= 0 and regression.chances[kind, k] > 0:
                chosen, part = kind, k
            luck -= regression.chances[kind, k]
    regression.part[2 * candidate + chosen] = part


@vector_kernel
@inner
def _record(regression: Regression, candidate: int, present: float) -> None:
    """The expectations of the candidate that was last weighed."""
    moments, slab = regression.moments[candidate], regression.slab
    moments[PRESENT], weight, square = present, 0.0, 0.0
    for kind in range(2):
        a = 2 * candidate + kind
        h, g, either, positive = max(regression.precision[a], 0.0), regression.pull[a], 0.0, 0.0
        for k in range(PARTS):
            chance, shrinkage = regression.chances[kind, k], 1 / (1 + h * slab[VARIANCE, k])
            mean = (g * slab[VARIANCE, k] + slab[MEAN, k]) * shrinkage
            weight += chance * mean
            square += chance * (mean * mean + slab[VARIANCE, k] * shrinkage)
            either += chance
            positive += chance if mean > 0 else 0.0
        moments[BY_KIND + 2 * kind] = present * (either - positive)
        moments[BY_KIND + 2 * kind + 1] = present * positive
    moments[WEIGHT], moments[SQUARE] = present * weight, present * square


@lean_kernel
@inner
def is_parent(regression: Regression, candidate: int) -> bool:
    return max(regression.part[2 * candidate], regression.part[2 * candidate + 1]) != ABSENT


@lean_kernel
@inner
def _exchange(regression: Regression, count: int, size: int, luck: tuple[float, ...]) -> None:
    """Let one parent give its place to any candidate, by three uniform numbers."""
    parents = _condition(regression, count, size)
    if parents == 0 or parents == count:
        return
    regression.part[regression.members[int(luck[0] * parents)]] = ABSENT
    _condition(regression, count, size)
    totals, best, total, chosen = regression.totals, -np.inf, 0.0, 0
    for i in range(count):
        totals[i] = -np.inf if is_parent(regression, i) else _weigh(regression, i)
        best = max(best, totals[i])
    for i in range(count):
        totals[i] = math.exp(totals[i] - best)
        total += totals[i]
    left = luck[1] * total
    for i in range(count):
        if left >= 0 and totals[i] > 0:
            chosen = i
        left -= totals[i]
    _weigh(regression, chosen)
    _take(regression, chosen, luck[2])


@kernel
@inner
def _redraw(
    regression: Regression, count: int, size: int, most: int, kept: int, rng: np.random.Generator
) -> None:
    """Each candidate in turn but the ``kept`` one; with none kept, an exchange too.

    The steps come in one order or its reverse, so the move is reversible and can be a proposal.
    """
    part, backwards = regression.part, rng.random() < 0.5
    parents, stale = 0, True
    for step in range(count + 1):
        i = count - step if backwards else step
        if i == count and kept == ABSENT:
            _exchange(regression, count, size, (rng.random(), rng.random(), rng.random()))
            stale = True
        if i in (count, kept):
            continue
        if stale or is_parent(regression, i):
            part[2 * i] = part[2 * i + 1] = ABSENT
            parents = _condition(regression, count, size)
        present = (parents < most) / (1 + math.exp(min(-_weigh(regression, i), 700.0)))
        _record(regression, i, present)
        luck = rng.random()
        stale = luck < present
        if stale:
            _take(regression, i, luck / present)


@lean_kernel
@inner
def _log_posterior(regression: Regression, count: int, size: int) -> float:
    total = 0.0
    for k in range(_condition(regression, count, size) + size - 2 * count):
        a = regression.members[k]
        total += regression.factor[k, size] ** 2 / 2 - math.log(regression.factor[k, a])
        if a < 2 * count:
            share, mean, variance = regression.slab[:, regression.part[a]]
            total += regression.log_odds[a] + share - (mean**2 / variance + math.log(variance)) / 2
    return total


@kernel
@inner
def switch_kind(
    regression: Regression, count: int, size: int, most: int, rng: np.random.Generator
) -> None:
    """Try one parent as the other kind of edge, with the rest redrawn to suit it.

    Single steps cannot do this where a second edge cancels the first, as in a feed-forward loop.
    Its chance of acceptance leaves out that of the proposal, so it is for the warm-up alone.
    """
    part, parents = regression.part, _condition(regression, count, size)
    a = regression.members[int(rng.random() * parents)]
    if parents == 0 or regression.log_odds[a ^ 1] <= -1e300:
        return
    before, old = _log_posterior(regression, count, size), part.copy()
    part[a ^ 1], part[a] = part[a], ABSENT
    for _ in range(2):
        _redraw(regression, count, size, most, a // 2, rng)
    if _log_posterior(regression, count, size) - before < math.log(rng.random() + 1e-300):
        for b in range(2 * count):
            part[b] = old[b]


@kernel
@inner
def draw_parents(
    regression: Regression, count: int, size: int, most: int, rng: np.random.Generator
) -> None:
    """Redraw ``part`` and ``slopes``: so many candidates and regressors, at ``most`` parents."""
    _redraw(regression, count, size, most, ABSENT, rng)
    factor, members, slopes = regression.factor, regression.members, regression.slopes
    used = _condition(regression, count, size) + size - 2 * count
    for a in range(size):
        slopes[a] = 0.0
    for k in range(used - 1, -1, -1):
        value = factor[k, size] + rng.standard_normal()
        for later in range(k + 1, used):
            value -= factor[k, members[later]] * slopes[members[later]]
        slopes[members[k]] = value / factor[k, members[k]]
