"""Which perturbations act alike.

A perturbation's profile is its z-scores, each weighted by how much of it is likely to be real.
Two profiles are compared by their cosine, with lengths from which the noise is left out. Groups
come from average linkage, and a member stays only if resampling the genes seldom moves it.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from knockgraph._runtime.running import one_blas_thread
from knockgraph.effects.shrinkage import kept_shares
from knockgraph.effects.significance import FDR, Array, row_chunks

ALIKE = 0.4
"""The least mean similarity at which two clusters are joined."""
STILL_ALIKE = 0.3
"""A member of a group stays in a resample if it is this like the others, and nearest to them."""
STABLE = 0.75
"""The least share of resamples in which a member stays. One gene is in 63% of them, so it cannot
hold a group together."""
RESAMPLES = 100

_LARGE_Z = 8.0
"""Beyond this, z-scores count by their logarithm, so that no one gene decides."""
_NOISE_ENERGY = 10.0
"""Added to each squared length: a profile as short as one z-score of 3 is like nothing."""
_FEW_RESPONDERS = 6
_SLIGHTLY_ALIKE = 0.08
_SAMPLED_ROWS = 300


def responses(effects: Any) -> Array:
    """Which genes each perturbation clearly changed, beside its own targets."""
    called = effects.q_value.to_numpy() <= FDR
    called[effects.own_entries] = False
    return called


def call_counts(effects: Any) -> Array:
    return responses(effects).sum(axis=1)


@one_blas_thread
def similarity_table(effects: Any) -> pd.DataFrame:
    """Perturbations × perturbations, from -1 to 1."""
    labels = effects.change.index
    return pd.DataFrame(_cosines(*_profiles(_specific(effects)[0])), labels, labels, copy=False)


@one_blas_thread
def group_table(effects: Any) -> pd.DataFrame:
    """A row per perturbation. Groups are numbered from 1, the largest first."""
    values, rows = _specific(effects)
    group, stability = np.full((2, len(values)), np.nan)
    if len(rows) > 1:
        draws = np.random.default_rng(0).poisson(size=(values.shape[1], RESAMPLES))
        draws = draws.astype(np.float32)
        values, lengths = _profiles(values, draws)
        if len(rows) < len(values):
            values, lengths = values[rows], lengths[rows]
        clusters, stays = _clusters(values, lengths, draws)
        stable = [members[stays[members] >= STABLE] for members in clusters]
        stable.sort(key=lambda members: (-len(members), -stays[members].sum()))
        for number, members in enumerate(stable, start=1):
            if len(members) > 1:
                group[rows[members]], stability[rows[members]] = number, stays[members]
    columns = {"group": pd.array(group, dtype="Int64"), "stability": stability}
    return pd.DataFrame({"perturbation": effects.change.index} | columns)


def nearest_partners(similarity: pd.DataFrame, most: int) -> pd.DataFrame:
    """For each perturbation, the ``most`` others that are most like it or most opposite."""
    values, most = similarity.to_numpy(), min(most, len(similarity) - 1)
    partners = np.empty((len(values), most), np.intp)
    for row, own in enumerate(values):
        size = np.abs(own)
        size[row] = -1
        best = np.argpartition(-size, most)[:most]
        partners[row] = best[np.argsort(-own[best], kind="stable")]
    return pd.DataFrame(
        {
            "perturbation": similarity.index.repeat(most),
            "other": similarity.index[partners.ravel()],
            "similarity": np.take_along_axis(values, partners, axis=1).ravel(),
        }
    )


def _profiles(z: Array, draws: Array | None = None) -> tuple[Array, Array]:
    """The weighted z-scores, in the place of ``z``; and columns of the profiles' lengths.

    The first column counts each gene once, and the others as often as the ``draws`` say.
    A change's posterior mean is k z. With the weight √k, two profiles of the same true response
    have a product near the sum of (k z)². The length takes the weight k^1.5, between that and the
    noisy k z², which errs towards calling weak responses unlike.
    """
    times = np.ones((z.shape[1], 1), z.dtype)
    times = times if draws is None else np.hstack([times, draws])
    squares = np.full((len(z), times.shape[1]), _NOISE_ENERGY, z.dtype)
    for rows, kept in kept_shares(z) if z.size else ():
        z[rows] = _LARGE_Z * np.arcsinh(np.nan_to_num(z[rows]) / _LARGE_Z) * np.sqrt(kept)
        squares[rows] += (np.sqrt(kept) * z[rows] ** 2) @ times
    return z, np.sqrt(squares)


def _cosines(values: Array, lengths: Array) -> Array:
    cosines = values @ values.T
    for rows in row_chunks(cosines.shape):
        cosines[rows] /= np.outer(lengths[rows, 0], lengths[:, 0])
    np.fill_diagonal(cosines, 1)
    return np.clip(cosines, -1, 1, out=cosines)


def _specific(effects: Any) -> tuple[Array, Array]:
    """The z-scores without the targets' own and what most rows share; and the rows that respond."""
    responders = np.flatnonzero(call_counts(effects))
    # The error of the controls' mean would make all rows a little alike.
    z = np.divide(*effects.recentred(), dtype=np.float32)
    z[effects.own_entries] = np.nan
    _damp_common_direction(z, responders)
    return z, responders


def _damp_common_direction(z: Array, responders: Array) -> None:
    """Scale down the responders' common direction, until the median pair is only slightly alike.

    A few responders may all be alike because they are one pathway, the more so if many other
    perturbations did nothing. So this acts in full only from twice as many as a pathway may have.
    """
    largest_pathway = _FEW_RESPONDERS + min((len(z) - len(responders)) / 2, 20)
    if len(responders) <= largest_pathway:
        return
    sample = z[responders[:: len(responders) // _SAMPLED_ROWS + 1]]
    typical = np.median(squareform(_cosines(*_profiles(sample.copy())), checks=False))
    if typical <= _SLIGHTLY_ALIKE:
        return
    # A similarity s is a ratio s : 1 - s of shared to specific variance.
    left = np.sqrt(_SLIGHTLY_ALIKE / (1 - _SLIGHTLY_ALIKE) * (1 - typical) / typical)
    removed = (1 - left) * min(len(responders) / largest_pathway - 1, 1)
    sample = np.nan_to_num(sample)
    sample /= np.linalg.norm(sample, axis=1, keepdims=True)
    direction = (sample @ sample.mean(axis=0)) @ sample
    direction /= np.linalg.norm(direction)
    for row in z:
        row -= removed * (np.nan_to_num(row) @ direction) * direction


def _clusters(values: Array, lengths: Array, draws: Array) -> tuple[list[Array], Array]:
    """The clusters of two or more rows, and the share of resamples in which each row stays."""
    similarity = squareform(_cosines(values, lengths), checks=False)
    tree = hierarchy.linkage(np.subtract(1, similarity, dtype=float), "average")
    similarity = squareform(similarity)  # square again, now that the clustering's copies are freed
    label = hierarchy.fcluster(tree, 1 - ALIKE, "distance")
    clusters = [np.flatnonzero(label == k) for k in np.flatnonzero(np.bincount(label) > 1)]
    if not clusters:
        return [], np.zeros(len(values))
    to_cluster = np.column_stack([similarity[members].mean(axis=0) for members in clusters])
    for number, members in enumerate(clusters):
        to_cluster[members, number] = -np.inf
    rival = to_cluster.argmax(axis=1)

    length = lengths[:, 1:]
    to_own, to_rival = np.zeros((2, len(values), RESAMPLES))
    for number, members in enumerate(clusters):
        own = values[members]
        centre = own.T @ (1 / length[members])
        centre *= draws
        to_others = own @ centre - own**2 @ draws / length[members]
        to_own[members] = to_others / length[members] / (len(members) - 1)
        outsiders = np.setdiff1d(np.flatnonzero(rival == number), members)
        to_rival[outsiders] = values[outsiders] @ centre / length[outsiders] / len(members)
    return clusters, (to_own >= np.maximum(to_rival, STILL_ALIKE)).mean(axis=1)
