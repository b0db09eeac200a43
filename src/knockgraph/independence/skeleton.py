"""Which pairs are adjacent: those that no set of other nodes makes independent."""

import math
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knockgraph.errors import InputError
from knockgraph.independence.base import Floats, IndependenceTest, Nodes, count_subsets, subsets
from knockgraph.running import Run
from knockgraph.scores.prior_state import Prior

Matrix = NDArray[np.bool_]

LONGEST_SECONDS = 600
"""A stage that would take longer is refused, unless a time limit allows it."""


@dataclass(frozen=True, eq=False)
class Questions:
    """What may be asked: of which test, at what level, and given which sets.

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
        return np.flatnonzero(adjacent[variable])


@dataclass(frozen=True, eq=False)
class Skeleton:
    """``log_p`` is each pair's largest, so a lower one marks a stronger edge."""

    adjacent: Matrix
    log_p: Floats
    finished: bool


def refuse_if_slow(tests: int, seconds_each: float, what: str, way_out: str, run: Run) -> None:
    """Raise, with the estimate, if these tests would take too long."""
    allowed = run.deadline - time.monotonic() if math.isfinite(run.deadline) else 0
    if tests <= max(LONGEST_SECONDS, allowed) / seconds_each:
        return
    log_hours = math.log10(tests) + math.log10(seconds_each / 3600)
    if log_hours < 3:
        wait = f"{10**log_hours:.2g} hours" if log_hours < 2 else f"{10**log_hours:.0f} hours"
    else:
        wait = f"10^{log_hours:.0f} hours"
    raise InputError(
        f"{what} would need up to 10^{math.log10(tests):.0f} tests, which take about {wait}. "
        f"{way_out}"
    )


def find_skeleton(questions: Questions, prior: Prior, run: Run) -> Skeleton:
    """Remove edges given sets of growing size.

    Neighbours are fixed for the length of each round (Colombo and Maathuis 2014), so the order of
    the nodes cannot change the result.
    """
    possible = np.isfinite(prior.log_odds)
    adjacent, required = possible | possible.T, prior.required | prior.required.T
    threshold = _thresholds(prior, questions.alpha)
    largest = np.full(adjacent.shape, -np.inf)
    for size in range(questions.depth + 1):
        pools = [questions.pool(adjacent, x) for x in range(questions.variables)]
        busy = [x for x, pool in enumerate(pools) if len(pool) > size]
        if not busy:
            break
        refuse_if_slow(
            sum(count_subsets(len(pools[x]), size, size) * int(adjacent[x].sum()) for x in busy),
            questions.test.seconds,
            f"The graph is still dense, so conditioning on {size} variables",
            f"Give a depth below {size}, a smaller alpha or a time limit, or use the method 'auto'.",
            run,
        )
        for done, x in enumerate(busy):
            run.report(f"Testing given {size} variables", done, len(busy))
            for sets in subsets(pools[x], size, size):
                if run.out_of_time():
                    return Skeleton(adjacent, largest, finished=False)
                others = np.flatnonzero(adjacent[x] & ~required[x])
                if not len(others):
                    break
                log_p = np.fmax.reduce(questions.test.log_p(x, others, sets), axis=0)
                largest[x, others] = largest[others, x] = np.fmax(log_p, largest[x, others])
                separated = others[log_p > threshold[x, others]]
                adjacent[x, separated] = adjacent[separated, x] = False
    return Skeleton(adjacent, largest, finished=True)


def _thresholds(prior: Prior, alpha: float) -> Floats:
    """ln α for each pair. An edge that is more probable than most has its odds of α raised so."""
    free = np.isfinite(prior.log_odds) & ~prior.required
    usual = np.median(prior.log_odds[free]) if free.any() else 0.0
    extra = np.where(free, prior.log_odds - usual, np.nan)
    # A listed arrow speaks for its pair, whether it is more or less probable than its reverse.
    extra = np.nan_to_num(np.where(extra == 0, np.nan_to_num(extra.T), extra), nan=-np.inf)
    return -np.logaddexp(0, math.log((1 - alpha) / alpha) - np.maximum(extra, extra.T))
