"""The distribution that the chains sample, with the nodes in an order set by the data alone."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from knockgraph.compiled import kernel, lean_kernel
from knockgraph.posterior.subset_sums import Floats
from knockgraph.running import Run
from knockgraph.scores.base import MOST_PARENTS, Score
from knockgraph.scores.dispatch import Indices, State, family_score, score_additions
from knockgraph.scores.prior_state import Prior

T = TypeVar("T")

_CHILDREN_PER_TASK = 8


class Target(NamedTuple):
    """The prior as ``[child, parent]``, renumbered: node k here is the score's ``labels[k]``.

    Random numbers are spent on nodes in this order, so permuting the columns of the data does not
    change a chain's path.
    """

    labels: Indices
    log_odds: Floats
    required: NDArray[np.bool_]
    max_parents: int


def make_target(score: Score, prior: Prior, run: Run) -> tuple[Target, Floats]:
    """The target, and in its order ``affinity[child, parent]``: the gain from that parent alone."""
    given = _renumbered(prior, np.arange(len(score.nodes)))
    affinity = np.vstack(list(run.map(partial(_lone_gains, score, given), in_parts(range(len(score.nodes))))))
    # Single precision hides the rounding that depends on the order or units of the columns.
    strength = np.log1p(np.abs(np.where(np.isfinite(affinity), affinity, 0.0)))
    order = np.lexsort((score.nodes, (strength.sum(0) + strength.sum(1)).astype(np.float32)))
    return _renumbered(prior, order), affinity[np.ix_(order, order)]


def in_parts(children: Sequence[T]) -> list[Sequence[T]]:
    """Work on each of many children, split into tasks."""
    starts = range(0, len(children), _CHILDREN_PER_TASK)
    return [children[start : start + _CHILDREN_PER_TASK] for start in starts]


def _renumbered(prior: Prior, order: NDArray[np.intp]) -> Target:
    square = np.ix_(order, order)
    return Target(
        order.astype(np.int32),
        np.ascontiguousarray(prior.log_odds.T[square]),
        np.ascontiguousarray(prior.required.T[square]),
        min(prior.max_parents, MOST_PARENTS),
    )


def _lone_gains(score: Score, target: Target, children: Sequence[int]) -> Floats:
    state, gains = score.new_state(), np.empty((len(children), len(target.labels)))
    for child, row in zip(children, gains, strict=True):
        weigh_additions(state, target, child, np.empty(0, dtype=np.int32), row)
    return gains


@lean_kernel
def weigh(state: State, target: Target, child: int, parents: Indices, scratch: Indices) -> float:
    """A family's log score and prior. The caller sees to it that no required parent is missing."""
    if len(parents) > target.max_parents:
        return -math.inf
    log_prior = 0.0
    for k in range(len(parents)):
        scratch[k] = target.labels[parents[k]]
        log_prior += target.log_odds[child, parents[k]]
    if log_prior == -math.inf:
        return log_prior
    return log_prior + family_score(state, np.int64(target.labels[child]), scratch[: len(parents)])


@kernel
def weigh_additions(
    state: State, target: Target, child: int, parents: Indices, gains: Floats
) -> None:
    """Set ``gains`` to what each further parent adds to the log weight, cycles or not."""
    size, label = len(gains), np.int64(target.labels[child])
    labels, others = np.empty(len(parents), np.int32), np.empty(size, np.int32)
    for node in range(size):
        gains[node] = target.log_odds[child, node] if len(parents) < target.max_parents else -np.inf
    for k in range(len(parents)):
        labels[k], gains[parents[k]] = target.labels[parents[k]], -np.inf
    count = 0
    for node in range(size):
        if gains[node] > -np.inf:
            others[count] = target.labels[node]
            count += 1
    if count == 0:
        return
    scores = np.empty(count)
    score_additions(state, label, labels, others[:count], scores)
    present, count = family_score(state, label, labels), 0
    for node in range(size):
        if gains[node] > -np.inf:
            gains[node] += scores[count] - present
            count += 1
