"""The posterior mean of the true changes.

In units of its standard error, a table is z = L + S + noise. L is of low rank: the responses that
perturbations share. S is sparse: each entry comes from a mixture of normals about zero (Stephens
2017), whose weights are learned for each row and for each gene.
"""

from collections.abc import Iterator

import numpy as np

from knockgraph.effects.significance import FEWEST_CONTROL_ROWS, Array, median, row_chunks
from knockgraph.effects.svd import truncated_svd

_PRIOR_VARIANCES = np.array([0, 1, 4, 16, 64, 1024], dtype=np.float32)
_USUAL_WEIGHTS = np.array([0.8, 0.04, 0.04, 0.04, 0.04, 0.04], dtype=np.float32)
_BIN_WIDTH, _BINS = 0.125, 96
_PRIOR_ENTRIES = 10.0
"""How many entries of its own a row or gene needs to outweigh the table's mixture."""
_LARGEST_Z = _BIN_WIDTH * _BINS
_HIGHEST_RANK = 12
_MISFIT = 0.5
_ROWS_FOR_MEDIAN = 300


def _likelihoods() -> Array:
    """[component, bin of |z|], up to a factor per bin."""
    z = (np.arange(_BINS) + 0.5) * _BIN_WIDTH
    total = 1.0 + _PRIOR_VARIANCES[:, None]
    density = np.exp(-(z**2) / (2 * total)) / np.sqrt(total)
    return (density / density.max(axis=0)).astype(np.float32)


def _mixture_weights(histograms: Array, prior: Array, steps: int) -> Array:
    """For each histogram of |z| the components' weights, by EM, drawn towards ``prior``."""
    likelihood = _likelihoods()
    counts = histograms.astype(np.float32)
    weights = np.broadcast_to(prior, (len(counts), len(likelihood)))
    for _ in range(steps):
        weights = weights * ((counts / (weights @ likelihood)) @ likelihood.T)
        weights += _PRIOR_ENTRIES * prior
        weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _bins(z: Array) -> Array:
    """The bin of each |z|; one past the last for NaN."""
    return np.fmin(np.minimum(np.abs(z) / _BIN_WIDTH, _BINS - 1), _BINS).astype(np.uint8)


def _histograms(bins: Array) -> Array:
    """One for each row."""
    counts = np.zeros((len(bins), _BINS + 1))
    for rows in row_chunks(bins.shape):
        cells = bins[rows] + (_BINS + 1) * np.arange(len(counts[rows]))[:, None]
        found = np.bincount(cells.ravel("K"), minlength=counts[rows].size)
        counts[rows] = found.reshape(-1, _BINS + 1)
    return counts[:, :_BINS]


def kept_shares(z: Array) -> Iterator[tuple[slice, Array]]:
    """For ranges of rows, each posterior mean as a share of its z-score, under the sparse prior."""
    return _kept_shares(np.vstack([_bins(z[rows]) for rows in row_chunks(z.shape)]))


def _kept_shares(bins: Array) -> Iterator[tuple[slice, Array]]:
    of_row = _histograms(bins)
    overall = _mixture_weights(of_row.sum(axis=0)[None], _USUAL_WEIGHTS, 100)[0]
    by_row = _mixture_weights(of_row, overall, 15)
    by_gene = (_mixture_weights(_histograms(bins.T), overall, 15) / overall).T.copy()
    shares = _PRIOR_VARIANCES / (1 + _PRIOR_VARIANCES)
    shares[-1] = 1
    for rows in row_chunks(bins.shape):
        position = bins[rows].astype(np.intp)
        total, kept = np.zeros((2, *position.shape), np.float32)
        for k, likelihood in enumerate(_likelihoods()):
            weight = likelihood.take(position, mode="clip")
            weight *= by_row[rows, k, None]
            weight *= by_gene[k]
            total += weight
            weight *= shares[k]
            kept += weight
        yield rows, kept / total


def _kept_by_column(z: Array) -> Array:
    return np.vstack([z.T[:0], *(kept for _, kept in _kept_shares(_bins(z.T)))]).T


class _SharedResponses:
    """The low-rank part. It predicts each entry from the other rows and the other genes."""

    def __init__(self, z: Array, null_z: Array) -> None:
        rows, genes = z.shape
        rank = min(_HIGHEST_RANK, min(rows, genes) // 4)
        loadings = truncated_svd(z, rank, np.random.default_rng(0))[2].T
        scores = z @ loadings
        energy = (scores**2).sum(axis=0)
        above = energy > (rows**0.5 + genes**0.5) ** 2
        loadings, scores, energy = loadings[:, above], scores[:, above], energy[above]
        # Noise that is correlated between genes makes components too, and shows in the controls.
        noise = np.ones_like(energy)
        if len(null_z) >= FEWEST_CONTROL_ROWS:
            noise = np.maximum(((np.nan_to_num(null_z) @ loadings) ** 2).mean(axis=0), 1)
        of_row = _kept_by_column(scores / np.sqrt(noise))
        of_gene = _kept_by_column(loadings * np.sqrt(energy))
        # Gavish and Donoho's (2017) shrinkage of the singular values.
        of_row *= np.sqrt(np.maximum((energy - rows - genes) ** 2 - 4 * rows * genes, 0)) / energy
        self.scores, self.loadings = of_row * scores, (of_gene * loadings).T
        self._row_leverage = np.hstack([of_row, of_row * scores**2 / energy])
        self._gene_leverage = np.hstack([of_gene * loadings**2, of_gene]).T

    def predict(self, rows: slice, z: Array) -> Array:
        """For some rows of the ``z`` that was fitted, less each entry's own contribution."""
        leverage = np.minimum(self._row_leverage[rows] @ self._gene_leverage, 1)
        return self.scores[rows] @ self.loadings - leverage * z


def control_error(change: Array, se: Array, control_se: Array) -> tuple[Array, Array]:
    """For each gene in one context, the error of the controls' mean and the variance it explains.

    That error shifts a gene in every row alike, and so shows in its median. A median that is far
    beyond it is rather a response to most perturbations.
    """
    some = slice(None, None, len(change) // _ROWS_FOR_MEDIAN + 1)
    shared, typical = np.nan_to_num(control_se) ** 2, median(change[some], axis=0)
    seen = np.maximum(np.isfinite(change[some]).sum(axis=0), 1)
    total = shared + np.pi / 2 * np.maximum(median(se[some], axis=0) ** 2 - shared, 0) / seen
    # A priori one gene in ten responds to most perturbations, by five such errors.
    odds = np.exp(np.minimum(typical**2 / total * (1 - 1 / 5**2) / 2, 50)) / 5 / 9
    share = np.nan_to_num(shared / total / (1 + odds)).astype(change.dtype)
    removed = np.minimum(share * shared, 0.9 * np.fmin.reduce(se) ** 2).astype(change.dtype)
    return share * np.nan_to_num(typical), removed


def shrink(change: Array, se: Array, own: tuple[Array, Array], null_z: Array) -> Array:
    """The posterior means. The entries ``own``, of the targets themselves, are left as they are.

    ``null_z`` has rows of z-scores in which nothing happened, and may be empty.
    """
    if not change.size:
        return change.copy()
    shared = np.empty(change.shape, np.float32)
    for rows in row_chunks(change.shape):
        shared[rows] = np.clip(change[rows] / se[rows], -_LARGEST_Z, _LARGEST_Z)
        np.nan_to_num(shared[rows], copy=False)
    shared[own] = 0
    responses = _SharedResponses(shared, null_z.astype(np.float32))
    bins = np.empty(change.shape, np.uint8)
    for rows in row_chunks(change.shape):
        shared[rows] = responses.predict(rows, shared[rows])
        bins[rows] = _bins(change[rows] / se[rows] - shared[rows])
    bins[own] = _BINS
    shrunken = shared.astype(change.dtype, copy=False)
    for rows, kept in _kept_shares(bins):
        # A large shared response is not expected to fit exactly, so the data decide there.
        misfit = (_MISFIT * shared[rows]) ** 2
        kept += (1 - kept) * misfit / (1 + misfit)
        shrunken[rows] = kept * change[rows] + (1 - kept) * shared[rows] * se[rows]
    shrunken[own] = change[own]
    return shrunken
