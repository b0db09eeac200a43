"""Responses that many perturbations share, outside the network."""

import numpy as np
from scipy import linalg

from knockgraph.structure.numerics import Floats, Singles
from knockgraph.structure.screen.means.hubs import MANY_CONDITIONS, Hubs, tolerance
from knockgraph.structure.screen.means.state import Levels
from knockgraph.structure.screen.means.sweep import JOINT_PROGRAMS
from knockgraph.structure.screen.observed import RESPONSE, Observed

MOST_PROGRAMS = 10
_CONDITIONS_PER_PROGRAM = 5
_CONDITION_SHARE = 1 / 3
"""A program must still be found without any condition that holds more of it than this. What two
conditions share is a common target of theirs."""

_GENE_SHARE = 0.5

_ABOVE_NOISE = 1.2
"""Times the largest singular value of pure noise, √genes + √conditions (Bai and Yin 1988)."""

_TAIL = 3.0
"""The degrees of freedom of the t distribution of a program's activity over conditions."""


def first_programs(
    observed: Observed, hubs: Hubs, rng: np.random.Generator
) -> tuple[Singles, Singles]:
    """Activities [program, condition] and loadings [node, program] for the chains to start from.

    Scores are clipped, so that the few large responses which the network explains make none.
    """
    change = hubs.rest
    scores = np.clip(change * hubs.root, -RESPONSE, RESPONSE)
    scores[observed.hits] = 0
    genes = int(observed.measured.sum())
    activity = components(scores, genes, MOST_PROGRAMS, rng)
    scores[:, (activity**2).sum(axis=0) > _CONDITION_SHARE] = 0
    activity = components(scores, genes, MOST_PROGRAMS, rng)
    activity = activity[(activity**2).max(axis=1, initial=0) < _CONDITION_SHARE]
    activity *= np.float32(np.sqrt(activity.shape[1]))
    del scores

    weight = observed.precision
    for _ in range(5):
        weight = weight.copy()
        weight[observed.hits] = 0
        loading = _regress(weight, change, activity.T)
        activity = _regress(weight.T, change.T, loading).T
        misfit = observed.precision * (change - loading @ activity) ** 2
        weight = observed.precision / (1 + misfit / RESPONSE**2)
    size = np.sqrt((activity**2).mean(axis=1)) + 1e-9
    return activity / size[:, None], loading * size


def without_hubs(
    observed: Observed, dose: Floats, activity: Singles, loading: Singles
) -> tuple[Singles, Singles]:
    """The programs, less any blend of them that is nothing but one perturbed gene's level.

    A gene that follows a program is far from it in its own experiment, and a hub is not.
    """
    hits = np.flatnonzero(observed.alone & observed.worked)
    genes, conditions = observed.hit_node[hits], observed.hit_condition[hits]
    moved = np.count_nonzero(
        observed.change[genes] ** 2 * observed.precision[genes] > RESPONSE**2, 1
    )
    while len(activity) and len(hits):
        basis = np.linalg.qr(activity.T)[0]
        blends = observed.change[genes] @ basis
        unseen = dose[hits] - observed.change[genes, conditions]
        blends += (unseen[:, None] * basis[conditions]).astype(np.float32)
        # The share of its own dose that the other conditions predict.
        leverage = (basis[conditions] ** 2).sum(axis=1)
        fitted = (blends * basis[conditions]).sum(axis=1) / dose[hits]
        fitted = np.where(leverage < 0.8, (fitted - leverage) / np.maximum(1 - leverage, 0.2), 1)
        # A gene that many conditions move is in a program too, which must not go out with it.
        fitted *= tolerance(moved) * (fitted < tolerance(moved)) * (moved < MANY_CONDITIONS)
        if fitted.max() < 1:
            break
        others = linalg.null_space(blends[None, fitted.argmax()]).astype(np.float32)
        kept = basis @ others
        size = np.float32(np.sqrt(len(kept)))
        activity, loading = np.ascontiguousarray(kept.T) * size, loading @ (activity @ kept) / size
    return activity, loading


def components(scores: Singles, genes: int, most: int, rng: np.random.Generator) -> Singles:
    """The right singular vectors that stand above the bulk, and are not one gene's."""
    conditions = scores.shape[1]
    most = min(most, min(genes, conditions) // _CONDITIONS_PER_PROGRAM)
    basis = rng.standard_normal((conditions, most + min(most, MOST_PROGRAMS) + 1), dtype=np.float32)
    for _ in range(4):
        basis = np.linalg.qr(scores.T @ (scores @ basis))[0]
    loadings, values, rotation = np.linalg.svd(scores @ basis, full_matrices=False)
    left = np.einsum("jc,jc->j", scores, scores).sum(dtype=float) - values[:most] @ values[:most]
    noise = np.sqrt(max(left / max((genes - most) * (conditions - most), 1), 1))
    edge = noise * (np.sqrt(genes) + np.sqrt(conditions))
    broad = (loadings[:, :most] ** 2).max(axis=0, initial=0) < _GENE_SHARE
    return (rotation @ basis.T)[:most][broad & (values[:most] > _ABOVE_NOISE * edge)]


def _grams(weight: Singles, regressors: Singles) -> Singles:
    """The regressors' products under each row of weights."""
    count = regressors.shape[1]
    pairs = (regressors[:, :, None] * regressors[:, None, :]).reshape(len(regressors), count**2)
    return (weight @ pairs).reshape(len(weight), count, count)


def _regress(weight: Singles, values: Singles, regressors: Singles) -> Singles:
    gram = _grams(weight, regressors).astype(float) + np.eye(regressors.shape[1])
    pull = (weight * values) @ regressors
    return np.linalg.solve(gram, pull[:, :, None])[:, :, 0].astype(np.float32)


def draw_programs(observed: Observed, levels: Levels, rng: np.random.Generator) -> None:
    """Redraw the programs' activities, the spread of their loadings, and the loadings."""
    if len(levels.activity) == 1:
        return
    activity, loading = levels.activity[1:], levels.loading[:, 1:].astype(np.float32)
    reliability = levels.reliability[:, None].astype(np.float32)
    gram = _grams(observed.precision.T, loading * np.sqrt(reliability))
    pull = ((loading * reliability).T @ (observed.precision * levels.residual)).T
    prior = rng.gamma((_TAIL + 1) / 2, 2 / (1 + activity.T**2))
    drawn = _draw_normal(gram, pull, activity.T, prior, rng).T
    levels.residual[:] -= loading @ (drawn - activity)
    activity[:] = drawn
    squares = (loading[observed.measured] ** 2).sum(axis=0) + 1e-6
    levels.loading_variance[:, 1:] = squares / rng.chisquare(
        observed.measured.sum() + 1, len(drawn)
    )
    # A sweep redraws only a few of each gene's loadings.
    if len(levels.activity) > JOINT_PROGRAMS and rng.random() < 1 / 3:
        gram = _grams(observed.precision, activity.T) * reliability[:, :, None]
        pull = (observed.precision * levels.residual) @ activity.T * reliability
        levels.loading[:, 1:] = drawn = _draw_normal(
            gram, pull, loading, 1 / levels.loading_variance[:, 1:], rng
        )
        levels.residual[:] -= (drawn - loading) @ activity


def _draw_normal(
    gram: Singles, pull: Singles, now: Singles, prior: Floats, rng: np.random.Generator
) -> Singles:
    """Each row's coefficients, from the ``pull`` of the residuals that they leave ``now``."""
    precision, diagonal = gram.astype(float), np.arange(gram.shape[1])
    linear = pull[:, :, None] + precision @ now[:, :, None]
    # The factor keeps a matrix positive definite that was summed in single precision.
    precision[:, diagonal, diagonal] = precision[:, diagonal, diagonal] * (1 + 1e-5) + prior
    linear += np.linalg.cholesky(precision) @ rng.standard_normal(linear.shape)
    return np.linalg.solve(precision, linear)[:, :, 0].astype(np.float32)
