"""A large screen without the responses that many of its perturbations share.

Such a screen shows dozens of them, and a core of genes that settles only by saturating looks like
dozens more. Whatever the sampler's few programs leave of them, it mends with false edges.
"""

from dataclasses import replace

import numpy as np

from knockgraph.structure.numerics import Floats, Singles
from knockgraph.structure.screen.means.chain import first_reliability
from knockgraph.structure.screen.means.hubs import MANY_CONDITIONS
from knockgraph.structure.screen.means.programs import components
from knockgraph.structure.screen.means.shortlist import DEVIATION
from knockgraph.structure.screen.observed import Observed

MOST_WIDESPREAD = 150
_OUTLYING = 3.5
"""The z-score from which what the components leave of a change is taken for an edge's doing."""

_WIDE_SHARE = 0.2
"""A response with less than this outside a few conditions, or genes, may be a hub's doing."""

_ROUNDS, _ROTATIONS = 3, 30


def without_widespread(observed: Observed, rng: np.random.Generator) -> Observed | None:
    """The changes less those responses, which may deviate as any does; None if there are none."""
    activity, loading = _find_widespread(observed, rng)
    if not len(activity):
        return None
    fitted = loading @ activity
    change = observed.change - fitted
    change[observed.precision == 0] = 0
    fitted *= np.float32(DEVIATION / 2)
    precision = observed.precision / (1 + observed.precision * np.square(fitted, out=fitted))
    return replace(observed, change=change, precision=precision)


def _find_widespread(observed: Observed, rng: np.random.Generator) -> tuple[Singles, Singles]:
    """Principal components, in rounds that leave out the single responses which they do not fit."""
    root = np.sqrt(observed.precision)
    by_gene, by_condition = _typical_scale(root)
    # A less precise value counts for less, by taking the fit's in part.
    share = root / by_gene[:, None]
    share /= by_condition
    np.minimum(share, 1, out=share)
    share[observed.hits] = 0
    fitted = np.zeros_like(share)
    for turn in range(_ROUNDS):
        scores: Singles = np.subtract(observed.change, fitted)
        if turn:
            noise = first_reliability(replace(observed, change=scores)) ** -0.5
            scores[np.abs(scores) * root > _OUTLYING * noise] = 0
        scores *= share
        scores += fitted
        scores *= by_gene[:, None]
        scores *= by_condition
        activity = components(scores, int(observed.measured.sum()), MOST_WIDESPREAD, rng)
        loading: Singles = scores @ activity.T
        np.matmul(loading / by_gene[:, None], activity / by_condition, out=fitted)
    # Components of like size come mixed, and a hub's response must be told from the rest.
    rotation = _varimax(activity.T)
    activity, loading = rotation.T @ activity, loading @ rotation
    wide = np.minimum(_beyond_few(activity), _beyond_few(loading.T)) > _WIDE_SHARE
    # The rotation gave all that happened in a narrow component's conditions to that component.
    activity = np.linalg.pinv(loading[:, wide]) @ scores
    return activity / by_condition, loading[:, wide] / by_gene[:, None]


def _typical_scale(root: Singles) -> tuple[Singles, Singles]:
    """A factor for each gene and for each condition, whose product is about the ``root``."""
    seen = root > 0
    by_gene = root.sum(axis=1) / np.maximum(seen.sum(axis=1, dtype=np.float32), 1)
    by_condition = root.sum(axis=0) / np.maximum(np.einsum("j,jc->c", by_gene, seen), 1e-30)
    return np.where(by_gene > 0, by_gene, 1), np.where(by_condition > 0, by_condition, 1)


def _varimax(vectors: Singles) -> Singles:
    """The rotation that gives these orthonormal columns the fewest large entries."""
    rotation = np.eye(vectors.shape[1], dtype=np.float32)
    for _ in range(_ROTATIONS):
        turned = vectors @ rotation
        left, _, right = np.linalg.svd(vectors.T @ (turned * (turned**2 - 1 / len(vectors))))
        rotation = left @ right
    return rotation


def _beyond_few(rows: Singles) -> Floats:
    """The share of each row's squares that lies outside its MANY_CONDITIONS largest entries."""
    squares = np.sort(rows.astype(float) ** 2, axis=1)
    return squares[:, :-MANY_CONDITIONS].sum(axis=1) / squares.sum(axis=1)
