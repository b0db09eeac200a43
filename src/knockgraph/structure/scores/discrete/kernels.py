"""The family score of a discrete variable, from its contingency table.

The outcome of the table is the child's state within each group of rows: first those in which it
was left alone, then each soft group.
"""

import math
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Indices, Integers, Records, log_add, wide
from knockgraph.structure.scores.discrete.counts import Cells, Columns, count, split
from knockgraph.structure.scores.dispatch import register
from knockgraph.structure.scores.groups import HARD, NONE, OWN, SHIFTED

NO_PRIOR = -1.0
"""In place of a pseudo-count, asks for the terms of the maximised likelihood."""

_ZERO, _ONE = wide(0), wide(1)

SHIFT_ODDS = (0.15, 0.4, 1.0, 2.5, 6.0)
"""The odds that a shifting perturbation sends a row to its target state."""

SLOT = np.dtype([("key", np.uint64), ("value", np.float64)])
"""An entry in a cache of values for sets of nodes. A new set replaces what held its slot."""

_LINES, _COUNTS = 509, 2048
_ALPHA, _LOG_GAMMA = _LINES, _LINES + 1
_GRAIN = 2.0**32
_HALF_LOG_2PI = math.log(2 * math.pi) / 2


class Rule(NamedTuple):
    """A cell's pseudo-count is ``flat + ess / cells``. A ``penalty`` above 0 means BIC instead."""

    ess: float
    flat: float
    penalty: float
    pushes: Floats


class Counts(NamedTuple):
    """The state of a discrete score.

    Child k's soft groups are lines ``first_soft[k]`` to ``first_soft[k + 1]`` of ``soft_groups``,
    which holds the target state and whether the kind is auto.
    """

    columns: Columns
    outcome: Integers  # each node's outcome column; -1 for an unmeasured cause
    first_soft: Integers
    soft_groups: Integers
    log_rows: Floats  # of the rows in which each node was not forced
    rule: Rule
    cells: Cells
    table: Indices
    terms: Floats
    sets: Records
    ways: Floats  # the last family's log marginal per soft group and way
    constant: Indices  # the constant column alone
    result: Floats


def new_terms() -> Floats:
    """Lines of the terms of small counts; then the pseudo-count of each line, and its ln Γ."""
    terms = np.empty((_LINES + 2, _COUNTS))
    terms[_ALPHA] = 0
    return terms


@lean_kernel
def scramble(number: np.uint64) -> np.uint64:
    """The output function of SplitMix64. A set's key is the sum of its scrambled members."""
    bits = (number + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@lean_kernel
def _log_gamma(x: float) -> float:
    """By Stirling's series where that is exact to rounding, as it is several times quicker."""
    if x < 24:
        return math.lgamma(x)
    y = 1 / x
    series = y * (1 / 12 - y * y * (1 / 360 - y * y / 1260))
    return (x - 0.5) * math.log(x) - x + _HALF_LOG_2PI + series


@lean_kernel
def log_rising(alpha: float, n: int) -> float:
    """ln Γ(alpha + n) − ln Γ(alpha)."""
    if alpha < 1e4:
        return _log_gamma(alpha + n) - _log_gamma(alpha) if n else 0.0
    # The two would cancel, so subtract their series term by term.
    end = alpha + n
    return (alpha - 0.5) * math.log1p(n / alpha) + n * (math.log(end) - 1 - 1 / (12 * alpha * end))


@lean_kernel
def sum_terms(
    counts: Indices, stride: int, span: int, extra: int, alpha: float, terms: Floats
) -> float:
    """Σ ln Γ(alpha + n) − ln Γ(alpha), or Σ n ln n, over a flat table.

    Each n is the sum of ``span`` entries, one such run every ``stride``, and of the run ``extra``
    further on unless that is 0. Terms are rounded so that adding them is exact: neither the order
    of the cells nor that of the parents changes the sum, and equivalent DAGs tie exactly.
    """
    line = scramble(np.float64(alpha).view(np.uint64)) % np.uint64(_LINES)
    known = terms[line]
    if terms[_ALPHA, line] != alpha:
        for n in range(_COUNTS):
            known[n] = math.nan
        terms[_ALPHA, line], terms[_LOG_GAMMA, line] = alpha, _log_gamma(abs(alpha))
    total, start = 0.0, 0
    while start < len(counts):
        n = 0
        for entry in range(start, start + span):
            n += counts[np.uint64(entry)]
            if extra:
                n += counts[entry + extra]
        start += stride
        term = known[np.uint64(n)] if n < _COUNTS else math.nan
        if math.isnan(term):
            if alpha < 0:
                term = n * math.log(max(n, 1))
            elif alpha < 1e4:
                term = _log_gamma(alpha + n) - terms[_LOG_GAMMA, line]
            else:
                term = log_rising(alpha, n)
            term = np.rint(term * _GRAIN) / _GRAIN
            if n < _COUNTS:
                known[n] = term
        total += term
    return total


@lean_kernel
def _marginal(
    counts: Indices, width: int, states: int, extra: int, alpha: float, terms: Floats
) -> float:
    """The log marginal of the first group of a table, pooled with the one ``extra`` further on."""
    total = -sum_terms(counts, width, states, extra, alpha * states, terms)
    for state in range(states):
        total += sum_terms(counts[state:], width, _ONE, extra, alpha, terms)
    return total


@lean_kernel
def _push_gain(
    counts: Indices,
    width: int,
    states: int,
    alpha: float,
    target: int,
    pushes: Floats,
    terms: Floats,
) -> float:
    """What adding w to the target state's pseudo-count adds to ``_marginal``, averaged over w."""
    average, unpushed = -math.inf, 0.0
    for k in range(-1, len(pushes)):
        push = pushes[k] if k >= 0 else 0.0
        part = sum_terms(counts[target:], width, _ONE, _ZERO, alpha + push, terms)
        part -= sum_terms(counts, width, states, _ZERO, alpha * states + push, terms)
        if k < 0:
            unpushed = part
        else:
            average = log_add(average, part - unpushed)
    return average - math.log(len(pushes))


@lean_kernel
def _shifted(
    table: Indices, width: int, states: int, alpha: float, offset: int, target: int
) -> float:
    """What a group gains over no effect if a share of every line is sent to the target state."""
    average, unshifted = -math.inf, 0.0
    for odds in (0.0, *SHIFT_ODDS):
        part = 0.0
        for start in range(0, len(table), width):
            known, size = alpha * states, 0
            for entry in range(start, start + states):
                known += table[entry]
                size += table[entry + offset]
            on_target = alpha + table[start + target] + odds * known
            part += log_rising(on_target, wide(table[start + offset + target]))
            part -= log_rising(known + odds * known, size)
        if odds:
            average = log_add(average, part - unshifted)
        else:
            unshifted = part
    return average - math.log(len(SHIFT_ODDS))


@lean_kernel
def average_ways(ways: Floats) -> float:
    """The log of the mean marginal over the ways of one soft group."""
    return log_add(log_add(ways[NONE], ways[SHIFTED]), log_add(ways[OWN], ways[HARD])) - math.log(4)


@lean_kernel
def _perturbed(state: Counts, child: int, table: Indices, alpha: float, price: float) -> float:
    """The score of a child that has soft rows; ``price`` is BIC's for one table."""
    terms, first = state.terms, state.first_soft[child]
    states, width = state.columns.levels[child], state.columns.levels[state.outcome[child]]
    alone = _marginal(table, width, states, _ZERO, alpha, terms)
    total = alone - price
    for soft in range(first, state.first_soft[child + 1]):
        offset = (soft - first + 1) * states
        target, counts, ways = state.soft_groups[soft, 0], table[offset:], state.ways[soft]
        ways[OWN] = _marginal(counts, width, states, _ZERO, alpha, terms) - price
        if state.soft_groups[soft, 1]:
            ways[NONE] = _marginal(table, width, states, offset, alpha, terms) - alone
            # BIC has no pseudo-counts, so it borrows Jeffreys's, which it approximates.
            gain = _shifted(table, width, states, alpha if alpha > 0 else 0.5, offset, target)
            ways[SHIFTED] = ways[NONE] + gain
            total += average_ways(ways)
            continue
        if alpha > 0:
            ways[OWN] += _push_gain(counts, width, states, alpha, target, state.rule.pushes, terms)
        total += ways[OWN]
    return total


@lean_kernel
def table_additions(
    state: Counts, child: int, parents: Indices, candidates: Indices, out: Floats
) -> None:
    """The family score with each candidate added in turn; the constant column adds nothing.

    For a child that nothing targets, BDeu and BIC are a sum over the cells of the family less the
    same sum over those of its parents. Other families share these sets, so the sums are kept.
    """
    columns, rule, outcome, sets = state.columns, state.rule, state.outcome[child], state.sets
    states, width = columns.levels[child], columns.levels[outcome]
    configurations, base, occupied = 1.0, np.uint64(0), (0, 0)
    for parent in parents:
        configurations *= columns.levels[parent]
        base += scramble(np.uint64(parent))
    shared, slots = outcome == child and not rule.flat, np.uint64(len(sets) - 1)
    for k in range(len(candidates)):
        if outcome < 0:
            out[k] = 0.0
            continue
        candidate = wide(candidates[k])
        possible = configurations * columns.levels[candidate]
        price = rule.penalty * possible * (states - 1) * state.log_rows[child] / 2
        lines_key = base + scramble(np.uint64(candidate))
        cells_key = lines_key + scramble(np.uint64(child))
        lines, cells = sets[lines_key & slots], sets[cells_key & slots]
        if shared and lines.key == lines_key and cells.key == cells_key:
            out[k] = cells.value - lines.value - price
            continue
        if occupied[0] == 0:
            occupied = split(columns, state.cells, parents, outcome)
        size = count(columns, state.cells, occupied, candidate, outcome, state.table) * width
        table = state.table[:size]
        alpha = NO_PRIOR if rule.penalty else rule.flat + rule.ess / (possible * states)
        if width > states:
            out[k] = _perturbed(state, child, table, alpha, price)
            continue
        line_alpha = NO_PRIOR if rule.penalty else rule.flat * states + rule.ess / possible
        over_lines, over_cells = lines.value, cells.value
        if not shared or lines.key != lines_key:
            over_lines = sum_terms(table, width, width, _ZERO, line_alpha, state.terms)
        if not shared or cells.key != cells_key:
            over_cells = sum_terms(table, _ONE, _ONE, _ZERO, alpha, state.terms)
        out[k] = over_cells - over_lines - price
        if shared:
            lines.key, lines.value = lines_key, over_lines
            cells.key, cells.value = cells_key, over_cells


@lean_kernel
def table_family(state: Counts, child: int, parents: Indices) -> float:
    """One family's score."""
    last = parents[-1:] if len(parents) else state.constant
    table_additions(state, child, parents[:-1], last, state.result)
    return state.result[0]


register(Counts, table_family, table_additions)
