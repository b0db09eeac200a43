"""The competitive test of direction: whether a set's scores lie above or below the other genes'.

It takes many rows of scores and many sets at once. Each pair is judged against two nulls, and the
less significant result counts:

- sets of the same size drawn from all genes, which holds however heavy the scores' tails;
- normal scores whose mean varies more because the set's genes are correlated, as in CAMERA
  (Wu and Smyth 2012).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockgraph.effects.significance import MAD_TO_SD, Array, median

_LARGEST_SCORE = 8.0
"""In units of a row's typical score. One gene with a far larger one should not decide a set."""
_LEVELS = np.linspace(-1, 1, 257)
_TILTS = np.sinh(np.linspace(-6, 6, 160))
_TILTED = np.exp(np.outer(_LEVELS, _TILTS))


class SetShifts(NamedTuple):
    """Each is [row, set]. ``genes`` counts the set's genes that have a score.

    ``shift`` is their mean less that of the others, scaled to the variance of one independent
    score. ``spread`` is the variance of the others, or the 1 that noise gives them if that is more.
    ``among_drawn`` is the normal quantile of the set's mean among those of random sets of its size.
    """

    genes: Array
    shift: Array
    spread: Array
    among_drawn: Array

    def z_scores(self, excess: Array | float, freedom: Array | float = 1e12) -> Array:
        """Standard normal under the null, with the sign of the shift.

        Correlation adds ``excess`` to the variance of ``shift``. ``freedom`` is that of the sum.
        """
        correlated = normal_quantile(self.shift**2 / (self.spread + excess), freedom)
        sign = np.sign(self.shift)
        return sign * np.clip(sign * self.among_drawn, 0, correlated)


def normal_quantile(t_squared: Array, freedom: Array | float) -> Array:
    """The |z| with the tail of Student's t, to within 1% from five degrees of freedom."""
    return np.sqrt((freedom - 0.5) * np.log1p(t_squared / freedom))


def clipped(scores: Array) -> Array:
    """Rows of z-scores as the test counts them."""
    limit = _LARGEST_SCORE * np.fmax(MAD_TO_SD * median(np.abs(scores), axis=1), 1)[:, None]
    return np.clip(scores, -limit, limit)


def set_shifts(scores: Array, members: sparse.csr_array) -> SetShifts:
    """From z-scores in ``[row, gene]``, where NaN is a gene left out, and ``[set, gene]``."""
    present = ~np.isnan(scores)
    scores = np.where(present, clipped(scores), 0).astype(float, copy=False)
    count = present.sum(axis=1, keepdims=True)
    scores -= present * (scores.sum(axis=1, keepdims=True) / np.maximum(count, 1))

    genes = np.diff(members.indptr) - (sparse.csr_array(~present) @ members.T).toarray()
    others = count - genes
    sums, squares = ((members @ part.T).T for part in (scores, scores**2))
    spread = (scores**2).sum(axis=1, keepdims=True) - squares - sums**2 / others
    among_drawn = [
        _quantile_among_drawn(row[kept], total / size, size)
        for row, kept, total, size in zip(scores, present, sums, genes, strict=True)
    ]
    shift, spread = sums * np.sqrt(count / (genes * others)), np.fmax(spread / (others - 1), 1)
    return SetShifts(genes, shift, spread, np.reshape(among_drawn, genes.shape))


def _quantile_among_drawn(population: Array, means: Array, sizes: Array) -> Array:
    """By the saddlepoint approximation r* = w + log(u / w) / w (Barndorff-Nielsen 1986).

    The population has mean zero. Both terms depend on a set's size only through its root, so
    they are worked out once, for one draw, on a grid of means.
    """
    unit = np.abs(population).max(initial=0)
    if not unit:
        return np.zeros(len(means))
    places = np.rint((population / unit + 1) * (len(_LEVELS) // 2)).astype(np.intp)
    masses = np.bincount(places, minlength=len(_LEVELS)) / len(population)
    total, first, second = (masses * _LEVELS ** np.arange(3)[:, None]) @ _TILTED
    mean = first / total
    variance = np.maximum(second / total - mean**2, 0)
    w = np.sign(_TILTS) * np.sqrt(2 * np.maximum(_TILTS * mean - np.log(total), 1e-300))
    # Near the population's extreme u falls to zero, where the approximation no longer holds.
    correction = np.log(np.maximum(_TILTS * np.sqrt(variance) / w, 0.3)) / w
    grid = np.maximum.accumulate(mean - masses @ _LEVELS) * unit
    root = np.sqrt(sizes)
    return root * np.interp(means, grid, w) + np.interp(means, grid, correction) / root
