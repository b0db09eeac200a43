"""Programs: responses that many perturbations share, and that no perturbed gene passes on."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockgraph._runtime.compiled import inner, vector_kernel
from knockgraph.effects.svd import truncated_svd
from knockgraph.structure.numerics import Floats, Singles
from knockgraph.structure.screen.constants import (
    ABOVE_NOISE,
    PROGRAM_TARGETS,
    RESPONSE,
    SLIGHT_ACTIVITY,
)
from knockgraph.structure.screen.observed import Flags, Observed, blocks
from knockgraph.structure.screen.state import Levels

MOST_PROGRAMS = 40
_ROWS_PER_PROGRAM = 5
_SMALL_SIDE = 100
_BLOCK = 16
_TAIL = 3.0
"""The degrees of freedom of the t distribution of a program's activity over conditions."""

_CONDITION_SHARE = 1 / 3
"""A program must still be found without any condition that holds more of it than this."""


class Programs(NamedTuple):
    """``loading[node, program] @ activity[program, condition]`` is what they add."""

    loading: Singles
    activity: Singles


@vector_kernel
@inner
def add_multiple(total: Singles, factor: float, values: Singles) -> None:
    single = np.float32(factor)
    for c in range(len(total)):
        total[c] += single * values[c]


@vector_kernel
def _draw_slopes(
    slopes: Singles,
    regressors: Singles,
    residual: Singles,
    weight: Singles,
    prior: Singles,
    noise: Singles,
) -> None:
    """Redraw each row's ``slopes`` in turn, keeping its ``residual``. No noise gives the mode."""
    for row in range(len(residual)):
        left, own = residual[row], weight[row]
        for k in range(len(regressors)):
            regressor, precision, pull = regressors[k], prior[row, k], np.float32(0)
            for c in range(len(left)):
                precision += own[c] * regressor[c] * regressor[c]
                pull += own[c] * regressor[c] * left[c]
            step = (pull - prior[row, k] * slopes[row, k]) / precision
            step += noise[row, k] / math.sqrt(precision)
            slopes[row, k] += step
            add_multiple(left, -step, regressor)


@vector_kernel
def _transpose(matrix: Singles, start: int, block: Singles, back: bool) -> None:
    """Copy the columns from ``start`` into the rows of ``block``, or ``back`` from there."""
    for row in range(len(matrix)):
        for k in range(len(block)):
            if back:
                matrix[row, start + k] = block[k, row]
            else:
                block[k, row] = matrix[row, start + k]


def _draw_activities(
    programs: Programs, residual: Singles, weight: Singles, prior: Singles, noise: Singles
) -> None:
    """``prior`` and ``noise`` are [condition, program]."""
    loading, activity = (np.array(part.T, order="C") for part in programs)
    scratch = np.empty((2, _BLOCK, len(residual)), np.float32)
    for start in range(0, len(activity), _BLOCK):
        block = slice(start, start + _BLOCK)
        left, own = (part[: len(activity[block])] for part in scratch)
        _transpose(residual, start, left, False)
        _transpose(weight, start, own, False)
        _draw_slopes(activity[block], loading, left, own, prior[block], noise[block])
        _transpose(residual, start, left, True)
    programs.activity[:] = activity.T


def draw_programs(
    levels: Levels, weight: Singles, measured: Flags, rng: np.random.Generator
) -> None:
    """Redraw the programs' activities, the spread of their loadings, and the loadings."""
    loading, activity = programs = Programs(levels.loading, levels.activity)
    prior = rng.gamma((_TAIL + 1) / 2, 2 / (1 + activity.T**2)).astype(np.float32, order="C")
    noise = rng.standard_normal(prior.shape, np.float32)
    _draw_activities(programs, levels.residual, weight, prior, noise)
    squares = (loading[measured] ** 2).sum(axis=0) + 1e-6
    levels.loading_precision[:] = rng.chisquare(measured.sum() + 1, len(activity)) / squares
    prior = np.full(loading.shape, levels.loading_precision, np.float32)
    noise = rng.standard_normal(loading.shape, np.float32)
    _draw_slopes(loading, activity, levels.residual, weight, prior, noise)


def first_programs(
    observed: Observed, change: Singles, precision: Singles, rng: np.random.Generator
) -> Programs:
    """Principal components that many targets set off, for a run to start from.

    Scores are clipped, so that the few large responses which the network explains make none.
    The ``precision`` must be zero where a gene is the target.
    """
    genes = int(observed.measured.sum())
    scores = np.sqrt(precision)
    scores *= change
    np.clip(scores, -RESPONSE, RESPONSE, out=scores)
    activity = _components(scores, genes, rng)
    if (dominant := (activity**2).sum(axis=0) > _CONDITION_SHARE).any():
        scores[:, dominant] = 0
        activity = _components(scores, genes, rng)
    del scores
    activity = varimax(activity.T).T @ activity * np.float32(math.sqrt(activity.shape[1]))
    loading = np.zeros((len(precision), len(activity)), np.float32)
    programs = Programs(loading, np.ascontiguousarray(activity))
    if not len(activity):
        return programs
    loading, activity = _refit(programs, change.copy(), precision)
    wide = _targets_behind(observed, activity, precision.T @ loading**2) >= PROGRAM_TARGETS
    return Programs(np.ascontiguousarray(loading[:, wide]), activity[wide])


def _refit(programs: Programs, residual: Singles, precision: Singles) -> Programs:
    """Alternating regressions, with Cauchy weights so that an edge does not bend them."""
    (loading, activity), weight = programs, np.empty_like(precision)
    by_node, by_condition = (np.ones((n, len(activity)), np.float32) for n in weight.shape)
    for _ in range(4):
        for rows in blocks(weight):
            outlying = precision[rows] * (residual[rows] / np.float32(RESPONSE)) ** 2
            weight[rows] = precision[rows] / (1 + outlying)
        _draw_slopes(loading, activity, residual, weight, by_node, 0 * by_node)
        _draw_activities(programs, residual, weight, by_condition, 0 * by_condition)
    size = np.sqrt((activity**2).mean(axis=1)) + 1e-9
    return Programs(loading * size, activity / size[:, None])


def _targets_behind(observed: Observed, activity: Singles, information: Singles) -> Floats:
    """For each program, the number of distinct targets that clearly set it off."""
    size = np.abs(activity)
    clear = (size * np.sqrt(information.T) > RESPONSE) & (
        size > SLIGHT_ACTIVITY * size.max(axis=1)[:, None]
    )
    # A condition with several targets is one observation, so it counts for its last target alone.
    target = np.zeros(size.shape[1], int)
    target[observed.hit_condition] = observed.hit_node
    by_target = sparse.csr_array((np.ones(len(target)), (np.arange(len(target)), target)))
    return np.count_nonzero(clear @ by_target, axis=1)


def _components(scores: Singles, genes: int, rng: np.random.Generator) -> Singles:
    """The right singular vectors above noise (Bai and Yin 1988) that are not one gene's."""
    conditions = scores.shape[1]
    most = min(MOST_PROGRAMS, min(genes, conditions) // _ROWS_PER_PROGRAM)
    loading, values, activity = truncated_svd(scores, most, rng, rounds=6, spare=10)
    squares = values.astype(float) ** 2
    left = np.einsum("jc,jc->j", scores, scores).sum(dtype=float) - squares.sum()
    noise = max(left / max((genes - most) * (conditions - most), 1), 1)
    # The largest singular value of noise strays less as the table grows (Johnstone 2001).
    margin = 1 + (ABOVE_NOISE - 1) * min(1, _SMALL_SIDE / max(min(genes, conditions), 1)) ** (2 / 3)
    edge = margin**2 * noise * (np.sqrt(genes) + np.sqrt(conditions)) ** 2
    broad = (loading**2).max(axis=0, initial=0) < 1 / 2
    return activity[broad & (squares > edge)]


def varimax(vectors: Singles) -> Singles:
    """The rotation that gives these orthonormal columns the fewest large entries (Kaiser 1958)."""
    rotation = np.eye(vectors.shape[1], dtype=np.float32)
    for _ in range(30 * (len(rotation) > 1)):
        turned = vectors @ rotation
        left, _, right = np.linalg.svd(vectors.T @ (turned * (turned**2 - 1 / len(vectors))))
        rotation = left @ right
    return rotation


def mean_programs(runs: list[Programs]) -> Programs:
    """The mean of what the runs' programs add, as the usual number of programs."""
    count = int(np.median([len(run.activity) for run in runs]) + 0.5)
    loading = np.hstack([run.loading for run in runs]) / np.float32(len(runs))
    basis, upper = np.linalg.qr(np.vstack([run.activity for run in runs]).T)
    loading = loading @ upper.T
    leading = np.linalg.eigh(loading.T @ loading)[1][:, ::-1][:, :count]
    leading = leading @ varimax(basis @ leading)
    return Programs(loading @ leading, (basis @ leading).T)
