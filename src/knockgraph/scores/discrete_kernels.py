"""The family score of a discrete variable, from its contingency table.

The outcome of the table is the child's state within each group of rows: first those in which it
was left alone, then one group per push.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph.compiled import lean_kernel
from knockgraph.scores.discrete_counts import Cells, Columns, count, split
from knockgraph.scores.dispatch import Indices, register

WAYS = ("none", "shifted", "own", "hard")
NONE, SHIFTED, OWN, HARD = range(4)

SHIFT_ODDS = (0.15, 0.4, 1.0, 2.5, 6.0)
"""The odds that a shifting perturbation sends a row to its target state."""

_NO_PRIOR = -1.0  # in place of a pseudo-count, asks for the maximised likelihood


class Rule(NamedTuple):
    """A cell's pseudo-count is ``flat + ess / cells``. A ``penalty`` above 0 means BIC instead."""

    ess: float
    flat: float
    penalty: float
    pushes: NDArray[np.float64]


class Counts(NamedTuple):
    """The state of a discrete score.

    Child k's pushes are lines ``first_push[k]`` to ``first_push[k + 1]`` of ``pushed``, which
    holds the target state and whether the kind is auto.
    """

    columns: Columns
    outcome: NDArray[np.int64]  # each node's outcome column; -1 for an unmeasured cause
    first_push: NDArray[np.int64]
    pushed: NDArray[np.int64]
    log_rows: NDArray[np.float64]  # of the rows in which each node was not forced
    rule: Rule
    cells: Cells
    table: NDArray[np.int32]
    terms: NDArray[np.float64]  # remembered values of _term, as (pseudo-count, value)
    ways: NDArray[np.float64]  # the last family's log marginal per push and way
    constant: Indices  # the constant column alone
    result: NDArray[np.float64]


def new_terms(n_rows: int) -> NDArray[np.float64]:
    """An empty memory with more slots than any count, so a slot and pseudo-count fix the count."""
    return np.zeros((1 << max(15, n_rows.bit_length()), 2))


@lean_kernel
def log_add(a: float, b: float) -> float:
    """ln(e^a + e^b), of which one may be zero."""
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@lean_kernel
def _log_rising(alpha: float, n: int) -> float:
    """ln Γ(alpha + n) − ln Γ(alpha)."""
    if alpha < 1e4:
        return math.lgamma(alpha + n) - math.lgamma(alpha)
    # The two log-gammas would cancel, so subtract their Stirling series term by term.
    end = alpha + n
    return (alpha - 0.5) * math.log1p(n / alpha) + n * (math.log(end) - 1 - 1 / (12 * alpha * end))


@lean_kernel
def _term(terms: NDArray[np.float64], alpha: float, n: int) -> float:
    """A cell's or a line's term: a log marginal is the sum over cells less that over lines."""
    start = (np.float64(alpha).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    slot = (start + np.uint64(n)) & np.uint64(len(terms) - 1)
    if terms[slot, 0] != alpha:
        terms[slot, 0] = alpha
        terms[slot, 1] = _log_rising(alpha, n) if alpha > 0 else n * math.log(max(n, 1))
    return terms[slot, 1]


@lean_kernel
def _marginal(
    counts: NDArray[np.int32], width: int, states: int, alpha: float, terms: NDArray[np.float64]
) -> float:
    """The log marginal of the first ``states`` entries of each line of a flat table."""
    total = 0.0
    for start in range(0, len(counts), width):
        size = 0
        for entry in range(start, start + states):
            size += counts[entry]
            total += _term(terms, alpha, counts[entry])
        total -= _term(terms, alpha * states, size)
    return total


@lean_kernel
def _pushed(
    counts: NDArray[np.int32],
    width: int,
    states: int,
    alpha: float,
    target: int,
    pushes: NDArray[np.float64],
    terms: NDArray[np.float64],
) -> float:
    """What adding w to the target state's pseudo-count adds to ``_marginal``, averaged over w."""
    average = -math.inf
    for push in pushes:
        gain = 0.0
        for start in range(0, len(counts), width):
            size = 0
            for entry in range(start, start + states):
                size += counts[entry]
            hits = counts[start + target]
            gain += _term(terms, alpha + push, hits) - _term(terms, alpha, hits)
            gain -= _term(terms, alpha * states + push, size) - _term(terms, alpha * states, size)
        average = log_add(average, gain)
    return average - math.log(len(pushes))


@lean_kernel
def _unchanged(
    table: NDArray[np.int32],
    width: int,
    states: int,
    alpha: float,
    offset: int,
    terms: NDArray[np.float64],
) -> float:
    """The log marginal of a group's rows given those left alone, if their mechanism is shared."""
    total = 0.0
    for start in range(0, len(table), width):
        before = after = 0
        for entry in range(start, start + states):
            both = table[entry] + table[entry + offset]
            total += _term(terms, alpha, both) - _term(terms, alpha, table[entry])
            before += table[entry]
            after += both
        total -= _term(terms, alpha * states, after) - _term(terms, alpha * states, before)
    return total


@lean_kernel
def _shifted(
    table: NDArray[np.int32], width: int, states: int, alpha: float, offset: int, target: int
) -> float:
    """What is added to ``_unchanged`` if a share of every line is sent to the target state."""
    average = -math.inf
    for odds in SHIFT_ODDS:
        gain = 0.0
        for start in range(0, len(table), width):
            known, size = alpha * states, 0
            for entry in range(start, start + states):
                known += table[entry]
                size += table[entry + offset]
            if size:
                on_target, hits = alpha + table[start + target], table[start + offset + target]
                gain += _log_rising(on_target + odds * known, hits) - _log_rising(on_target, hits)
                gain -= _log_rising(known + odds * known, size) - _log_rising(known, size)
        average = log_add(average, gain)
    return average - math.log(len(SHIFT_ODDS))


@lean_kernel
def average_ways(ways: NDArray[np.float64]) -> float:
    """The log of the mean marginal over the ways of one push."""
    return log_add(log_add(ways[NONE], ways[SHIFTED]), log_add(ways[OWN], ways[HARD])) - math.log(4)


@lean_kernel
def _perturbed(
    state: Counts, child: int, table: NDArray[np.int32], alpha: float, price: float
) -> float:
    """The part of the score that comes from the pushed rows; ``price`` is BIC's per table."""
    terms, first = state.terms, state.first_push[child]
    states, width = state.columns.levels[child], state.columns.levels[state.outcome[child]]
    total = 0.0
    for push in range(first, state.first_push[child + 1]):
        offset = (push - first + 1) * states
        target, counts, ways = state.pushed[push, 0], table[offset:], state.ways[push]
        ways[OWN] = _marginal(counts, width, states, alpha, terms) - price
        if state.pushed[push, 1]:
            ways[NONE] = _unchanged(table, width, states, alpha, offset, terms)
            # BIC has no prior to push, so it borrows Jeffreys's, which it approximates.
            gain = _shifted(table, width, states, alpha if alpha > 0 else 0.5, offset, target)
            ways[SHIFTED] = ways[NONE] + gain
            total += average_ways(ways)
            continue
        if alpha > 0:
            ways[OWN] += _pushed(counts, width, states, alpha, target, state.rule.pushes, terms)
        total += ways[OWN]
    return total


@lean_kernel
def table_additions(
    state: Counts, child: int, parents: Indices, candidates: Indices, out: NDArray[np.float64]
) -> None:
    """The family score with each candidate added in turn; the constant column adds nothing."""
    columns, rule, outcome = state.columns, state.rule, state.outcome[child]
    if outcome < 0:
        for k in range(len(candidates)):
            out[k] = 0.0
        return
    states, width = columns.levels[child], columns.levels[outcome]
    configurations = 1.0
    for parent in parents:
        configurations *= columns.levels[parent]
    occupied = split(columns, state.cells, parents, outcome)
    for k in range(len(candidates)):
        candidate = np.int64(candidates[k])
        lines = count(columns, state.cells, occupied, candidate, outcome, state.table)
        table = state.table[: lines * width]
        possible = configurations * columns.levels[candidate]
        alpha = _NO_PRIOR if rule.penalty else rule.flat + rule.ess / (possible * states)
        price = rule.penalty * possible * (states - 1) * state.log_rows[child] / 2
        out[k] = _marginal(table, width, states, alpha, state.terms) - price
        if width > states:
            out[k] += _perturbed(state, child, table, alpha, price)


@lean_kernel
def table_family(state: Counts, child: int, parents: Indices) -> float:
    """One family's score."""
    last = parents[-1:] if len(parents) else state.constant
    table_additions(state, child, parents[:-1], last, state.result)
    return state.result[0]


register(Counts, table_family, table_additions)
