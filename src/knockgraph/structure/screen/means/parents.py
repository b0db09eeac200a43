"""Drawing one gene's parents and weights from a regression with a spike-and-slab prior.

The parents sit in a fixed number of slots, each of which is redrawn given the others, with all
weights integrated out. So adding, dropping and exchanging a parent are one move.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import inner, kernel, lean_kernel, vector_kernel
from knockgraph.structure.numerics import Floats, Integers, Singles

ABSENT = -1
REQUIRED = 1e6
"""Log odds that no evidence outweighs."""

_NEGLIGIBLE = 18.0
"""Choices this many nats below the best are not worked out."""


class Regression(NamedTuple):
    """A log likelihood of ``linear·β − β'·gram·β / 2``, over candidates and then fixed regressors.

    The arrays have room for more regressors than are in use.

    Attributes
    ----------
    design, weight
        The regressors in rows, and the weight of each condition between two candidates.
    gram, linear
        The fixed regressors' priors are in ``gram``. A candidate's row is filled in only once it
        is needed, which ``filled`` marks; its diagonal entry is always there.
    component, log_odds
        Each candidate's part of the slab or ABSENT, and the odds of its being a parent.
    slab
        Rows of (log share, mean, variance): the components of a weight's prior.
    explains, rewards
        Each candidate's bit set of the responses that it could explain, and the log likelihood
        that is gained once any parent does.
    slopes, expected
        The results: the drawn weights, and each candidate's conditional chance of being a parent.
    members, factor, precision, pull, chances, held
        Scratch space. ``held`` has a place per slot.
    """

    design: Singles
    weight: Singles
    gram: Floats
    linear: Floats
    filled: NDArray[np.bool_]
    component: Integers
    log_odds: Floats
    slab: Floats
    explains: NDArray[np.uint64]
    rewards: Floats
    slopes: Floats
    expected: Floats
    members: Integers
    factor: Floats
    precision: Floats
    pull: Floats
    chances: Floats
    held: Integers


def new_regression(room: int, conditions: int, parts: int, slots: int) -> Regression:
    """For so many regressors, conditions, parts of the slab, and parents."""
    linear, log_odds, slopes, expected, precision, pull = np.zeros((6, room))
    component, members = np.zeros((2, room), np.int64)
    return Regression(
        design=np.zeros((room, conditions), np.float32),
        weight=np.zeros(conditions, np.float32),
        gram=np.zeros((room, room)),
        linear=linear,
        filled=np.zeros(room, bool),
        component=component,
        log_odds=log_odds,
        slab=np.zeros((parts, 3)),
        explains=np.zeros(room, np.uint64),
        rewards=np.zeros(64),
        slopes=slopes,
        expected=expected,
        members=members,
        factor=np.zeros((room, room + 1)),
        precision=precision,
        pull=pull,
        chances=np.zeros((room, parts)),
        held=np.zeros(slots, np.int64),
    )


@vector_kernel
@inner
def product(first: Singles, second: Singles, weight: Singles) -> float:
    """A weighted sum of products."""
    total = np.float32(0)
    for c in range(len(first)):
        total += first[c] * second[c] * weight[c]
    return float(total)


@lean_kernel
@inner
def _condition(regression: Regression, candidates: int, size: int) -> int:
    """Integrate out the parents and the fixed regressors, by a partial Cholesky factorisation.

    Leaves each other regressor's ``precision`` and ``pull`` given them, and returns their number.
    Column ``size`` of the factor holds the solved response.
    """
    gram, factor, design = regression.gram, regression.factor, regression.design
    precision, pull, count = regression.precision, regression.pull, 0
    for a in range(size):
        precision[a], pull[a] = gram[a, a], regression.linear[a]
    for a in range(size):
        pivot, own_pull = precision[a], pull[a]
        if a < candidates:
            part = regression.component[a]
            if part == ABSENT:
                continue
            pivot += 1 / regression.slab[part, 2]
            own_pull += regression.slab[part, 1] / regression.slab[part, 2]
            for b in range(0 if regression.filled[a] else candidates):
                gram[a, b] = product(design[a], design[b], regression.weight)
            regression.filled[a] = True
        root = math.sqrt(max(pivot, 1e-6 * gram[a, a] + 1e-12))
        solved = own_pull / root
        for b in range(size):
            value = gram[a, b]
            for earlier in range(count):
                value -= factor[earlier, a] * factor[earlier, b]
            factor[count, b] = value = value / root
            precision[b] -= value * value
            pull[b] -= value * solved
        factor[count, a], factor[count, size], regression.members[count] = root, solved, a
        count += 1
    return count


@vector_kernel
@inner
def _weigh_choices(regression: Regression, candidates: int) -> float:
    """Fill ``chances[candidate, component]`` for one slot, and return that of leaving it empty."""
    chances, slab = regression.chances, regression.slab
    explained, free = np.uint64(0), len(regression.held)
    for a in range(candidates):
        if regression.component[a] != ABSENT:
            explained |= regression.explains[a]
            free -= 1
    # A set of parents can be spread over the slots in many ways, and must not count more for it.
    base, best = -math.log(free), 0.0
    for a in range(candidates):
        odds = base + regression.log_odds[a] if regression.component[a] == ABSENT else -1e300
        fresh, bit = regression.explains[a] & ~explained, 0
        while fresh:
            odds += regression.rewards[bit] if fresh & np.uint64(1) else 0.0
            fresh, bit = fresh >> np.uint64(1), bit + 1
        h, g = max(regression.precision[a], 0.0), regression.pull[a]
        for k in range(len(slab)):
            mean, variance = slab[k, 1], slab[k, 2]
            fit = (variance * g * g + 2 * mean * g - mean * mean * h) / (2 + 2 * h * variance)
            chances[a, k] = odds + slab[k, 0] + fit
            best = max(best, chances[a, k])
    total = empty = math.exp(-best)
    for a in range(candidates):
        for k in range(len(slab)):
            below, chances[a, k] = chances[a, k] - best, 0.0
            if below > -_NEGLIGIBLE:
                spread = 1 + max(regression.precision[a], 0.0) * slab[k, 2]
                chances[a, k] = math.exp(below) / math.sqrt(spread)
                total += chances[a, k]
    for a in range(candidates):
        for k in range(len(slab)):
            chances[a, k] /= total
    return empty / total


@kernel
@inner
def draw_parents(
    regression: Regression, candidates: int, size: int, rng: np.random.Generator
) -> None:
    """Redraw ``component`` and ``slopes``, for ``size`` regressors that start with the candidates.

    The parents are put in random slots, so the move is reversible and can serve as a proposal.
    """
    component, chances, held = regression.component, regression.chances, regression.held
    slots, parts = len(held), chances.shape[1]
    for slot in range(slots):
        held[slot] = ABSENT
    for a in range(candidates):
        regression.expected[a] = 0.0
        while component[a] != ABSENT:
            slot = int(rng.random() * slots)
            if held[slot] == ABSENT:
                held[slot] = a
                break

    slot = 0
    while slot < slots:
        if held[slot] != ABSENT:
            component[held[slot]] = ABSENT
        _condition(regression, candidates, size)
        empty, repeats, left = _weigh_choices(regression, candidates), 0, 0.0
        # The same chances serve the following empty slots, until one of them is filled.
        while left <= 0 and slot < slots and (repeats == 0 or held[slot] == ABSENT):
            left, repeats, slot = rng.random() - empty, repeats + 1, slot + 1
        for a in range(candidates):
            for k in range(parts):
                regression.expected[a] += repeats * chances[a, k]
                if 0 < left <= chances[a, k]:
                    component[a] = k
                left -= chances[a, k]

    factor, members, slopes = regression.factor, regression.members, regression.slopes
    count = _condition(regression, candidates, size)
    for a in range(size):
        slopes[a] = 0.0
    for k in range(count - 1, -1, -1):
        value = factor[k, size] + rng.standard_normal()
        for later in range(k + 1, count):
            value -= factor[k, members[later]] * slopes[members[later]]
        slopes[members[k]] = value / factor[k, members[k]]
