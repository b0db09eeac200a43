"""Which pairs are adjacent: those that no set of other nodes makes independent."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.running import Run
from knockgraph.graph.dag import Matrix
from knockgraph.structure.constraint.independence import (
    IndependenceTest,
    Nodes,
    count_subsets,
    subsets,
)
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.priors import Prior

LONGEST_SECONDS = 300
"""Tests that would take longer are refused. A time limit lets PC try all the same."""

MOST_NEIGHBOURS_IF_UNFINISHED = 20
"""A skeleton that the time limit cuts short may be nearly complete, and too slow to orient."""


@dataclass(frozen=True, eq=False)
class SearchPlan:
    """The test of independence, its level, and the sets that it may condition on.

    The first ``variables`` nodes are measured. With ``every_set``, as in SGS, sets are drawn from
    all the nodes; otherwise from the neighbours of one of the pair.
    """

    test: IndependenceTest
    alpha: float
    variables: int
    depth: int
    every_set: bool

    def pool(self, adjacent: Matrix, variable: int) -> Nodes:
        """The nodes on which a variable's tests may condition."""
        if self.every_set:
            return np.delete(np.arange(len(adjacent)), variable)
        return adjacent[variable].nonzero()[0]


def refuse_if_slow(tests: int, seconds_each: float, what: str, way_out: str) -> None:
    """Raise, with the estimate, if these tests would take too long."""
    if tests <= LONGEST_SECONDS / seconds_each:
        return
    log_hours = math.log10(tests) + math.log10(seconds_each / 3600)
    wait = f"{10**log_hours:,.1f}" if log_hours < 6 else f"10^{log_hours:.0f}"
    raise InputError(
        f"{what} would need up to 10^{math.log10(tests):.0f} tests, which take about {wait} hours. "
        f"{way_out}"
    )


def find_skeleton(plan: SearchPlan, prior: Prior, run: Run) -> tuple[Matrix, Floats]:
    """Remove edges given sets of growing size; give those left, and each pair's largest log p.

    Neighbours are fixed for the length of each round (Colombo and Maathuis 2014), so the order of
    the nodes cannot change the result.
    """
    possible = np.isfinite(prior.log_odds)
    adjacent, required = possible | possible.T, prior.required | prior.required.T
    threshold = _thresholds(prior, plan.alpha)
    largest = np.full(adjacent.shape, -np.inf)
    edges = -1
    for size in range(plan.depth + 1):
        pools = [plan.pool(adjacent, x) for x in range(plan.variables)]
        busy = [x for x, pool in enumerate(pools) if len(pool) > size]
        if not busy:
            break
        stalled, edges = edges == adjacent.sum(), adjacent.sum()
        if not plan.every_set and math.isinf(run.deadline):
            _refuse_rounds(plan, Counter(len(pools[x]) for x in busy), size, stalled)
        for done, x in enumerate(busy):
            run.report(f"Testing given {size} variables", done, len(busy))
            for sets in subsets(pools[x], size, size):
                if run.out_of_time():
                    largest = np.maximum(largest, largest.T)
                    return _strongest_edges(adjacent, largest) | required, largest
                others = (adjacent[x] > required[x]).nonzero()[0]
                if not len(others):
                    break
                log_p = np.fmax.reduce(plan.test.log_p(x, others, sets), axis=0)
                largest[x][others] = np.fmax(log_p, largest[x][others])
                separated = others[log_p > threshold[x][others]]
                adjacent[x][separated] = adjacent[:, x][separated] = False
    return adjacent, np.maximum(largest, largest.T)


def _strongest_edges(adjacent: Matrix, log_p: Floats) -> Matrix:
    """The edges that are among the most significant at both ends; untested ones come last."""
    kept = adjacent.copy()
    for x in np.flatnonzero(adjacent.sum(axis=1) > MOST_NEIGHBOURS_IF_UNFINISHED):
        neighbours = adjacent[x].nonzero()[0]
        weakness = np.nan_to_num(log_p[x, neighbours], neginf=1.0)
        ranked = np.argpartition(weakness, MOST_NEIGHBOURS_IF_UNFINISHED)
        kept[x, neighbours[ranked[MOST_NEIGHBOURS_IF_UNFINISHED:]]] = False
    return kept & kept.T


def _refuse_rounds(plan: SearchPlan, pools: Counter[int], size: int, stalled: bool) -> None:
    """Refuse if the next round is too slow; or all the rest, once slow rounds remove no edge."""

    def tests(largest: int) -> int:
        return sum(n * pool * count_subsets(pool, size, largest) for pool, n in pools.items())

    seconds = plan.test.seconds * (1 + size / 2)
    hopeless = stalled and tests(size) > LONGEST_SECONDS / 100 / seconds
    refuse_if_slow(
        tests(plan.depth if hopeless else size),
        seconds,
        f"With up to {max(pools):,} neighbours a node, conditioning on {size} or more",
        f"Give a depth below {size} or a time limit, or use the method 'auto'.",
    )


def _thresholds(prior: Prior, alpha: float) -> Floats:
    """ln α for each pair. The odds α / (1 − α) are multiplied by the edge's relative prior odds."""
    free, log_odds = prior.optional, math.log((1 - alpha) / alpha)
    odds = prior.log_odds[free]
    if not len(odds) or odds.min() == odds.max():
        return np.broadcast_to(-np.logaddexp(0, log_odds), free.shape)
    usual = np.median(odds)
    extra = np.where(free, prior.log_odds - usual, np.nan)
    # Where only one direction has a prior of its own, high or low, the pair takes that one.
    extra = np.nan_to_num(np.where(extra == 0, np.nan_to_num(extra.T), extra), nan=-np.inf)
    return -np.logaddexp(0, log_odds - np.maximum(extra, extra.T))
