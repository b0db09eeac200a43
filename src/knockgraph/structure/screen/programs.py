"""Programs: responses that many perturbations share, and that no perturbed gene passes on."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockgraph._runtime.compiled import inner, kernel, vector_kernel
from knockgraph.effects.svd import truncated_svd
from knockgraph.structure.numerics import Floats, Singles
from knockgraph.structure.screen.constants import (
    ABOVE_NOISE,
    PROGRAM_TARGETS,
    RESPONSE,
    SLIGHT_ACTIVITY,
)
from knockgraph.structure.screen.observed import Flags, Observed, blocks
from knockgraph.structure.screen.parents import product
from knockgraph.structure.screen.state import Levels

MOST_PROGRAMS = 40
_ROWS_PER_PROGRAM = 5
_SMALL_SIDE = 100
_BLOCK = 128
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


@kernel
def _draw_loadings(
    programs: Programs, residual: Singles, weight: Singles, prior: Floats, noise: Singles
) -> None:
    """Redraw each in turn, and keep the ``residual`` up to date. With no noise, take the mode."""
    for node in range(len(residual)):
        for k in range(len(programs.activity)):
            activity = programs.activity[k]
            precision = product(activity, activity, weight[node]) + prior[k]
            pull = product(activity, residual[node], weight[node])
            step = (pull - prior[k] * programs.loading[node, k]) / precision
            step += noise[node, k] / math.sqrt(precision)
            programs.loading[node, k] += step
            add_multiple(residual[node], -step, activity)


@kernel
def _draw_activities(
    programs: Programs, residual: Singles, weight: Singles, prior: Singles, noise: Singles
) -> None:
    """The same for the activities, in blocks of conditions that stay in the processor's cache."""
    for start in range(0, residual.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        for k in range(len(programs.activity)):
            activity, precision = programs.activity[k, block], prior[k, block].copy()
            step = np.zeros_like(precision)
            for node in range(len(residual)):
                loading, left, own = (
                    programs.loading[node, k],
                    residual[node, block],
                    weight[node, block],
                )
                for c in range(len(step)):
                    step[c] += loading * own[c] * left[c]
                    precision[c] += loading * loading * own[c]
            for c in range(len(step)):
                step[c] = (step[c] - prior[k, start + c] * activity[c]) / precision[c]
                step[c] += noise[k, start + c] / math.sqrt(precision[c])
                activity[c] += step[c]
            for node in range(len(residual)):
                add_multiple(residual[node, block], -programs.loading[node, k], step)


def draw_programs(
    levels: Levels, weight: Singles, measured: Flags, rng: np.random.Generator
) -> None:
    """Redraw the programs' activities, the spread of their loadings, and the loadings."""
    loading, activity = programs = Programs(levels.loading, levels.activity)
    prior = rng.gamma((_TAIL + 1) / 2, 2 / (1 + activity**2)).astype(np.float32)
    noise = rng.standard_normal(activity.shape, np.float32)
    _draw_activities(programs, levels.residual, weight, prior, noise)
    squares = (loading[measured] ** 2).sum(axis=0) + 1e-6
    levels.loading_precision[:] = rng.chisquare(measured.sum() + 1, len(activity)) / squares
    noise = rng.standard_normal(loading.shape, np.float32)
    _draw_loadings(programs, levels.residual, weight, levels.loading_precision, noise)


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
    (loading, activity), flat = programs, np.ones(len(programs.activity))
    weight = np.empty_like(precision)
    for _ in range(4):
        for rows in blocks(weight):
            outlying = precision[rows] * (residual[rows] / np.float32(RESPONSE)) ** 2
            weight[rows] = precision[rows] / (1 + outlying)
        _draw_loadings(programs, residual, weight, flat, np.zeros_like(loading))
        _draw_activities(
            programs, residual, weight, np.ones_like(activity), np.zeros_like(activity)
        )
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
