"""Columns that the experimenter set, and did not measure."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import special

from knockgraph.data.columns.amounts import UNITS, have_units
from knockgraph.data.columns.profile import Numbers
from knockgraph.data.columns.states import MOST_LEVELS, is_minority
from knockgraph.data.groupings import Codes, Marks
from knockgraph.data.moments import Floats
from knockgraph.data.subsets import sampled_rows
from knockgraph.data.words import Words
from knockgraph.io.tables.headings import names_dose, names_individual, names_time

_MOST_SETTINGS = 12
_JUDGED_ROWS = 500
_MISSED_COUNTS = 12
"""A column is no count if a Poisson count would fall outside its range in more rows than this."""


def is_setting(heading: str, words: Words | None) -> bool:
    """Whether a column's heading or units show it to hold times, doses or subjects."""
    if names_time(heading) or names_dose(heading) or names_individual(heading):
        return True
    if words is None or len(words.values) > MOST_LEVELS:
        return False
    return any(have_units(words, axis) for axis in UNITS)


def find_settings(numbers: Numbers, worded: dict[str, Words], units: Sequence[Codes]) -> list[str]:
    """The columns that are constant within some ``units``, come in runs, or step between levels.

    That marks a column only in a table of measurements, where it is the exception.
    """
    if len(numbers.names) <= len(worded):
        return []
    sampled = sampled_rows(numbers.store.shape)
    sample = np.column_stack([numbers.sample, *(words.codes[sampled] for words in worded.values())])
    rows = np.random.default_rng(0).permutation(len(sample))[:_JUDGED_ROWS]
    ordered = np.sort(sample[rows], axis=0)
    levels = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    if np.median(levels) <= 3 and np.mean(sample == 0) < 0.7:  # states, and not sparse counts
        return []
    counted = np.mean((ordered == np.rint(ordered)).all(axis=0)) > 0.5
    found, stepped = np.zeros((2, sample.shape[1]), bool)
    for column in np.flatnonzero((levels > 1) & (levels <= _MOST_SETTINGS)):
        stepped[column] = _is_stepped(ordered[:, column], counted)
    changes = np.count_nonzero(sample[1:] != sample[:-1], axis=0)
    for column in np.flatnonzero((levels > 1) & (10 * changes < len(sample))):
        found[column] = _comes_in_runs(sample[:, column], changes[column])
    for groups in units:
        found |= _constant_within(sample, groups[sampled])
    found |= stepped & is_minority(int(stepped.sum()), len(found))
    return list(compress([*numbers.names, *worded], found))


def _is_stepped(values: Floats, among_counts: bool) -> bool:
    levels, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    if sizes.min() < max(3, sizes.mean() / 5):
        return False
    if not among_counts or (levels % 1).any() or np.diff(levels).mean() > 3:
        return True
    mean = np.average(levels, weights=sizes)
    inside = np.exp(special.xlogy(levels, mean) - mean - special.gammaln(levels + 1)).sum()
    next_level = sizes[-1] * mean / (levels[-1] + 1)
    return bool(max(sizes.sum() * (1 - inside), next_level) > _MISSED_COUNTS)


def _comes_in_runs(values: Floats, changes: int) -> bool:
    """Whether each value fills a stretch of rows, as when samples were put one below another."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return bool(len(values) * (1 - shares @ shares) > 10 * max(changes, 3))


def _constant_within(sample: Floats, groups: Codes) -> Marks:
    order = np.argsort(groups, kind="stable")
    same = np.flatnonzero(np.diff(groups[order]) == 0)
    found = np.ones(sample.shape[1], bool)
    for pairs in (same[:40:10], same[:_JUDGED_ROWS:10], same):  # a few pairs rule out most columns
        first, second = (sample[np.ix_(order[k], found)] for k in (pairs, pairs + 1))
        found[found] = (first == second).all(axis=0)
    for column in np.flatnonzero(found):
        shares = np.unique(sample[:, column], return_counts=True)[1] / len(sample)
        found[column] = (shares @ shares) ** len(same) < 0.01 / len(found)
    return found
