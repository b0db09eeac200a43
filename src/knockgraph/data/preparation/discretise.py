"""Cutting continuous variables into ordered levels."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from knockgraph._runtime.errors import InputError, choose, listing
from knockgraph._runtime.options import whole
from knockgraph._runtime.running import Run
from knockgraph.data.columns.states import MAX_STATES
from knockgraph.data.dataset import Dataset, MemoryRows, noted
from knockgraph.data.moments import Floats
from knockgraph.data.preparation.prepare import prepare

MAX_HARTEMINK_VARIABLES = 400

Levels = NDArray[np.int8]
"""``codes[variable, row]``: a level, or -1 for a missing value."""

_START_LEVELS = 20
_WORDS = {2: ("low", "high"), 3: ("low", "medium", "high")}


def discretise(data: Dataset, method: str = "quantile", levels: int = 3) -> Dataset:
    """Cut each continuous variable into ordered levels.

    Counts are first divided by depth, batches are subtracted, and a whole transcriptome is cut
    down to the targets and the genes that respond most, as for the default score. Equal values
    always share a level, so a gene that is mostly zero may get fewer levels.

    Parameters
    ----------
    data
        From `knockgraph.read`.
    method
        "quantile" makes levels of about equal size. "hartemink" starts from 20 such levels, and
        merges neighbours so as to keep as much as it can of each variable's mutual information
        with the others. Its cost grows with the square of the variables.
    levels
        The number of levels.
    """
    cut = choose("The way to discretise", method, METHODS)
    if not 2 <= whole("levels", levels) <= MAX_STATES:
        raise InputError(f"levels is {levels}, but must be from 2 to {MAX_STATES}.")
    if not isinstance(data, Dataset):
        raise InputError("discretise takes a Dataset. Call kg.read on the table first.")
    if None not in data.states:
        raise InputError("All variables are discrete already, so there is nothing to discretise.")
    data = prepare(data, Run())
    continuous = data.continuous
    codes = cut(data.values, continuous, levels)
    sizes = codes.max(axis=1) + 1
    states = tuple(
        given or _WORDS.get(size) or tuple(map(str, range(1, size + 1)))
        for given, size in zip(data.states, sizes.tolist(), strict=True)
    )
    note = f"Continuous variables were cut into {levels} levels by the {method} method."
    if fewer := [data.variables[k] for k in np.flatnonzero(continuous & (sizes < levels))]:
        note += f" Ties leave fewer in {listing(fewer)}."
    rows = MemoryRows(np.ascontiguousarray(np.where(codes < 0, np.nan, codes).T))
    return noted(data, note, states=states, rows=rows, transform="none", scale=None)


def _quantile_levels(values: Floats, levels: int) -> Levels:
    """Each cut is the step between values that comes nearest to an even share of what is left."""
    present = ~np.isnan(values)
    different, counts = np.unique(values[present], return_counts=True)
    below = np.cumsum(counts)
    cuts: list[int] = []
    for left in range(min(levels, len(different)), 1, -1):
        first = cuts[-1] + 1 if cuts else 0
        done = below[first - 1] if cuts else 0
        room = below[first : len(different) - left + 1]
        cuts.append(first + int(np.abs(room - done - (below[-1] - done) / left).argmin()))
    return np.where(present, np.searchsorted(different[cuts], values), -1).astype(np.int8)


def by_quantiles(values: Floats, continuous: NDArray[np.bool_], levels: int) -> Levels:
    codes = [
        _quantile_levels(column, levels) if is_continuous else np.nan_to_num(column, nan=-1)
        for column, is_continuous in zip(values.T, continuous, strict=True)
    ]
    return np.array(codes, dtype=np.int8)


def by_hartemink(values: Floats, continuous: NDArray[np.bool_], levels: int) -> Levels:
    """All variables merge a pair at once in each round, so that their order does not matter."""
    if not 2 <= len(continuous) <= MAX_HARTEMINK_VARIABLES:
        raise InputError(
            f"Hartemink's method takes from 2 to {MAX_HARTEMINK_VARIABLES} variables, and there "
            f"are {len(continuous):,}. Use the quantile method."
        )
    # With few rows, many small levels would merge by noise alone.
    start = max(levels, min(max(_START_LEVELS, levels + 4), MAX_STATES, len(values) // 10))
    codes = by_quantiles(values, continuous, start)
    sizes = codes.max(axis=1).astype(int) + 1
    owner = np.repeat(np.arange(len(sizes)), sizes)
    joint = _joint_counts(codes, sizes)
    joint[owner[:, None] == owner] = 0
    merged = np.arange(len(owner))
    while (crowded := continuous & (np.bincount(owner) > levels)).any():
        firsts = np.searchsorted(owner, np.arange(len(sizes)))
        keeps_own = np.ones(len(owner), dtype=bool)
        for variable in np.flatnonzero(crowded):
            rows = joint[owner == variable]
            apart = _entropy(rows, firsts)
            loss = _entropy(rows[:-1] + rows[1:], firsts) - (apart[:-1] + apart[1:])
            keeps_own[firsts[variable] + 1 + loss.round(7).argmin()] = False
        kept = np.flatnonzero(keeps_own)
        joint = np.add.reduceat(np.add.reduceat(joint, kept, axis=0), kept, axis=1)
        owner, merged = owner[kept], (np.cumsum(keeps_own) - 1)[merged]
    for row, new in zip(codes, np.split(merged, np.cumsum(sizes)[:-1]), strict=True):
        row[:] = np.where(row < 0, -1, (new - new[0])[row])
    return codes


def _joint_counts(codes: Levels, sizes: NDArray[np.int_]) -> Floats:
    """The number of rows in each pair of levels, of all variables with all."""
    variables, rows = np.nonzero(codes >= 0)
    level = (np.cumsum(sizes) - sizes)[variables] + codes[variables, rows]
    marks = sparse.csr_array((np.ones(len(rows)), (level, rows)), (sizes.sum(), codes.shape[1]))
    return (marks @ marks.T).toarray()


def _entropy(counts: Floats, firsts: NDArray[np.intp]) -> Floats:
    """For each level, its rows times the entropy of every other variable within it, summed."""
    totals = np.add.reduceat(counts, firsts, axis=1)
    return special.xlogy(totals, totals).sum(axis=1) - special.xlogy(counts, counts).sum(axis=1)


METHODS = {"quantile": by_quantiles, "hartemink": by_hartemink}
