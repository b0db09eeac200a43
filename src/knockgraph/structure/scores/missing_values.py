"""Missing continuous values, drawn from their distribution given the rest of their row."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import listing
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset, MemoryRows
from knockgraph.data.moments import sum_by
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.neighbours import stepwise

SWEEPS = 12
FEWEST_ROWS_FOR_OWN_MEAN = 5


def complete(data: Dataset, run: Run) -> Dataset:
    """Fill values that are missing at random, by stochastic EM with chained regressions.

    Each is drawn from a regression on its variable's few neighbours, with an intercept per
    condition. A draw, unlike a mean, keeps the variance; and a sparse regression, unlike a full
    one, does not copy chance correlations into the draws. So filling invents no dependence.
    """
    if not any(np.isnan(block).any() for block in data.rows.blocks()):
        return data
    is_missing = np.isnan(data.values)
    seen = np.maximum((~is_missing).sum(axis=0), 1)
    centre = np.nansum(data.values, axis=0) / seen
    values = np.where(is_missing, 0, data.values - centre)
    values[:, np.fmax.reduce(data.values) == np.fmin.reduce(data.values)] = 0
    spread = np.sqrt((values**2).sum(axis=0) / seen)
    values /= np.where(spread > 0, spread, 1)

    sizes = np.bincount(data.condition_of_row)
    own_mean = np.where(sizes >= FEWEST_ROWS_FOR_OWN_MEAN, np.arange(len(sizes)), -1)
    groups = np.unique(own_mean[data.condition_of_row], return_inverse=True)[1]
    # Draws are handed out by the values themselves, so the table's order cannot change them.
    row_order = np.argsort((values**2).sum(axis=1), kind="stable")
    column_order = np.argsort((values**4).sum(axis=0), kind="stable")
    rng = np.random.default_rng(run.seeds("gaps", 1)[0])
    # Between variables that are seldom seen together, the scatter only reflects our own draws.
    present = (~is_missing).astype(np.float32)
    strangers = present.T @ present < np.minimum.outer(seen, seen) / 10
    for _ in range(SWEEPS):
        centred = values - (sum_by(groups, values)[1] / np.bincount(groups)[:, None])[groups]
        scatter = centred.T @ centred
        for column in column_order[(is_missing.any(axis=0) & (spread > 0))[column_order]]:
            missing = row_order[is_missing[row_order, column]]
            neighbours = stepwise(
                scatter, column, seen[column] - groups.max() - 1, barred=strangers[column]
            )
            among = scatter[np.ix_(neighbours, neighbours)]
            expected = values[:, neighbours] @ np.linalg.solve(among, scatter[neighbours, column])
            residuals = values[:, column] - expected
            mean, deviation = _by_group(residuals, groups, ~is_missing[:, column])
            noise = deviation[groups[missing]] * rng.standard_normal(len(missing))
            values[missing, column] = expected[missing] + mean[groups[missing]] + noise
        if may_stop_filling(run):
            break

    filled = np.where(is_missing, values * spread + centre, data.values)
    return replace(
        data, rows=MemoryRows(filled), notes=(*data.notes, filled_note(data, is_missing))
    )


def may_stop_filling(run: Run) -> bool:
    """At the time limit, unless there is a checkpoint, which only the same values can resume."""
    return run.checkpoint is None and run.out_of_time()


def filled_note(data: Dataset, is_missing: NDArray[np.bool_]) -> str:
    """The sentence that tells the user which missing values were filled."""
    affected = [data.variables[k] for k in np.flatnonzero(is_missing.any(axis=0))]
    return (
        f"{is_missing.sum():,} missing values, in {listing(affected)}, were drawn from their "
        "distribution given the rest of their row. No row was dropped."
    )


def _by_group(
    residuals: Floats, groups: NDArray[np.intp], seen: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Each group's mean and SD of the seen residuals; a small group leans on the others."""
    counts = np.bincount(groups, seen)
    means = np.bincount(groups, residuals * seen) / np.maximum(counts, 1)
    means[counts == 0] = np.median(means[counts > 0])
    squares = np.bincount(groups, (residuals - means[groups]) ** 2 * seen)
    freedom = np.maximum(counts - 1, 0)
    pooled = squares.sum() / max(freedom.sum(), 1)
    return means, np.sqrt((squares + 2 * pooled) / (freedom + 2))
