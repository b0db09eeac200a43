"""Each row's depth: the factor by which all the counts of an assay are multiplied in that row.

1. A total, with each gene weighted by its precision, so that abundant genes do not dominate it.
2. A total falls when a perturbation lowers many genes. So each condition's totals are moved to
   the level that most genes agree on.
3. A total contains the noise of its genes, and dividing by it makes them covary negatively. In a
   small panel that would pass for regulation, so the estimate is damped until the typical pair of
   genes is uncorrelated.

Shares of a total have been divided already, and are put right by the same three steps.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import sparse
from scipy.sparse import linalg

from knockgraph.data.dataset import Dataset
from knockgraph.data.groupings import Codes, Marks, crossed
from knockgraph.data.moments import Floats, centred_within, column_means, typical_correlation
from knockgraph.data.preparation.groups import group_of_rows, groups_of_conditions, is_combinatorial
from knockgraph.data.storage import Matrix, Store, dense, entries, with_values
from knockgraph.data.subsets import sample_of, sampled_rows

FEWEST_GENES = 8
"""Depth is estimated from at least so many genes, since what fewer share may be regulation. Half as
many do for a named assay, and for observations in which most pairs of genes covary alike."""

DEEP = 8
"""With a typical count this high, the logarithm of a single count is a fair measurement."""

SHALLOWEST = 0.02
"""No row is divided by a smaller depth, where the average one is 1."""

_LARGEST_PANEL = 300
_COMPARED_GENES = 500
_PAIRED_GENES = 60
_PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False)
class Depth:
    """The weighted totals of step 1, which need no other row.

    Attributes
    ----------
    weights
        ``weights[variable, assay]``.
    means, dispersion
        Each variable's mean, and its squared coefficient of variation beyond counting noise.
    measured
        For each assay, whether it has a depth.
    """

    weights: Floats
    means: Floats
    dispersion: Floats
    assay_of_variable: Codes
    measured: Marks

    def of(self, block: Matrix) -> Floats:
        """``depth[row, assay]``: about 1 on average, 0 for an empty row, 1 if not measured."""
        if sparse.issparse(block):
            from knockgraph.data.sparse_kernels import csr_arrays, weighted_totals

            totals = np.empty((block.shape[0], len(self.measured)))
            weighted_totals(*csr_arrays(block), self.weights, totals)
        else:
            totals = block @ self.weights
        if np.isnan(totals).any():
            values = entries(block)
            unseen = with_values(block, np.isnan(values)) @ (self.weights * self.means[:, None])
            seen = with_values(block, np.nan_to_num(values)) @ self.weights
            totals = seen / np.maximum(1 - unseen, 1e-9)
        return np.where(self.measured, totals, 1)

    def best_genes(self, assay: int, most: int) -> Codes:
        """Those that say most about depth."""
        information = self.weights[:, assay] * self.means
        best = np.argsort(-information, kind="stable")[:most]
        return np.sort(best[information[best] > 0])


def fit_depth(data: Dataset) -> Depth:
    """From a sample of the rows. Counts have a depth per assay, and shares one per total."""
    total_of = {name: k for k, names in enumerate(data.shares) for name in names}
    assays = data.assays or ("",) * len(data.variables)
    is_counted = data.on_scale & (data.scale == "counts")
    keys = [
        total_of.get(name, assay if counted else None)
        for name, assay, counted in zip(data.variables, assays, is_counted, strict=True)
    ]
    position = {key: k for k, key in enumerate(dict.fromkeys(keys))}
    assay_of_variable = np.array([position[key] for key in keys], dtype=np.intp)
    fewest = FEWEST_GENES // 2 if len(set(assays)) > 1 or _covary_alike(data) else FEWEST_GENES
    is_share = np.array([isinstance(key, int) for key in position])
    has_depth = (np.bincount(assay_of_variable) >= fewest) & [key is not None for key in position]
    measured = (has_depth | is_share) & (data.transform == "none")
    if not measured.any():
        nothing = np.zeros((len(keys), len(position)))
        return Depth(nothing, nothing[:, 0], nothing[:, 0], assay_of_variable, measured)
    strata = _strata(data)[sampled_rows(data.rows.shape)]
    sample = sample_of(data.rows.store)
    return _fit(sample, strata, assay_of_variable, measured, data.scale == "counts")


def depth_of(store: Store) -> Depth:
    """For counts of one assay, with no conditions."""
    sample, one_assay = sample_of(store), np.zeros(store.shape[1], dtype=np.intp)
    measured = np.array([store.shape[1] >= FEWEST_GENES])
    return _fit(sample, np.zeros(len(sample), dtype=np.intp), one_assay, measured, True)


def size_factors(data: Dataset, depth: Depth | None = None) -> Floats:
    """``factors[row, assay]``, positive and 1 on average, in one pass over the rows."""
    depth = depth or fit_depth(data)
    factors = np.ones((data.n_rows, len(depth.measured)))
    if not depth.measured.any():
        return factors
    groups = _Composition(data)
    most = int(np.clip(4_000_000 // groups.member.shape[1], 100, _COMPARED_GENES))
    genes = {int(k): depth.best_genes(int(k), most) for k in np.flatnonzero(depth.measured)}
    sums = {assay: np.zeros((groups.member.shape[1], len(genes[assay]))) for assay in genes}
    for rows, block in data.stored_blocks():
        factors[rows] = depth.of(block)
        member = groups.member[rows]
        present = np.unique(member.indices)
        for assay, columns in genes.items():
            values = dense(block[:, columns])
            if np.isnan(values.sum()):
                expected = np.outer(factors[rows, assay], depth.means[columns])
                values = np.where(np.isnan(values), expected, values)
            sums[assay][present] += member[:, present].T @ values
    for assay, columns in genes.items():
        totals = factors[:, assay]
        offsets = groups.offsets(sums[assay], totals, depth.dispersion[columns])
        logs = np.log(np.maximum(totals, totals[totals > 0].min() / 2)) + offsets
        if (depth.assay_of_variable == assay).sum() <= _LARGEST_PANEL:
            logs = _decorrelated(data, logs, depth.best_genes(assay, _PAIRED_GENES))
        factors[:, assay] = np.exp(logs) / np.exp(logs).mean()
    return factors


def typical(log_ratios: Floats, variances: Floats) -> Floats:
    """For each row, the value that most of its entries agree on; 0 if it has under three.

    It is the mode near the median, by Welsch's redescending weights, so that a third of the genes
    may move one way without taking it along. NaN marks an entry to skip.
    """
    usable = np.isfinite(log_ratios + variances)
    sizes = usable.sum(axis=1, keepdims=True)

    def quantile(values: Floats, share: float) -> Floats:
        ranked = np.sort(np.where(usable, values, np.inf), axis=1)
        ranks = np.hstack([np.floor(share * (sizes - 1)), np.ceil(share * (sizes - 1))]).astype(int)
        found = np.take_along_axis(ranked, ranks, axis=1).mean(axis=1, keepdims=True)
        return np.where(sizes > 2, found, 0)

    if not usable.any():
        return np.zeros(len(log_ratios))
    ratios, precision = np.where(usable, log_ratios, 0), np.where(usable, 1 / variances, 0)
    centre = quantile(ratios, 0.5)
    for _ in range(3):
        # Errors may prove too small: a third of a normal sample lies within 0.43 of them. As for
        # any density estimate, the window narrows with the fifth root of the entries.
        spread = np.maximum(1, quantile((ratios - centre) ** 2 * precision, 1 / 3) / 0.43**2)
        width = spread * (2 * np.maximum(sizes, 1) ** -0.2) ** 2
        decay = precision * (-0.5 / width).astype(precision.dtype)
        for _ in range(4):
            weights = np.exp((away := ratios - centre) ** 2 * decay) * precision
            total = np.maximum(weights.sum(axis=1), np.finfo(weights.dtype).tiny)
            centre += (np.einsum("rg,rg->r", weights, away) / total)[:, None]
    return np.where(sizes > 2, centre, 0)[:, 0]


def _covary_alike(data: Dataset) -> bool:
    """Depth gives all unrelated pairs the same relative covariance, as regulation hardly would.

    This is asked only of observations: in an experiment the perturbations show what is regulation.
    """
    is_few = FEWEST_GENES // 2 <= data.on_scale.sum() < FEWEST_GENES
    if not is_few or data.scale != "counts" or len({c.targets for c in data.conditions}) > 1:
        return False
    sample = sample_of(data.rows.store)[:, data.on_scale]
    sample = sample[~np.isnan(sample).any(axis=1)]
    if len(sample) < 2 or not sample.any(axis=0).all():
        return False
    relative = sample / sample.mean(axis=0) - 1
    first, second = np.triu_indices(relative.shape[1], 1)
    products = relative[:, first] * relative[:, second]
    errors = (products - products.mean(axis=1, keepdims=True)).std(axis=0) / np.sqrt(len(sample))
    covariances = products.mean(axis=0)
    return bool(np.mean(np.abs(covariances - np.median(covariances)) < 2 * errors) > 0.5)


def _strata(data: Dataset) -> Codes:
    """A number shared by the rows that differ only in depth and noise."""
    return crossed(group_of_rows(data), data.context_of_row, data.batch_of_row)


def _fit(sample: Floats, strata: Codes, assays: Codes, measured: Marks, counted: bool) -> Depth:
    means = column_means(sample)
    dispersion, weights = np.zeros(len(means)), np.zeros((len(means), len(measured)))
    for assay in np.flatnonzero(measured):
        own = assays == assay
        best = np.argsort(np.where(own, -means, 0), kind="stable")[: 4 * _COMPARED_GENES]
        best = best[own[best] & (means[best] > 0)]
        if len(best) < 3:
            continue
        found = _dispersion(sample.take(best, axis=1) / means[best], strata, counted / means[best])
        dispersion[own] = np.median(found)
        dispersion[best] = found
        # A gene's estimate of depth is count / mean, and its variance 1 / mean + dispersion.
        noise = counted + dispersion[own] * means[own]
        weights[own, assay] = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
        weights[:, assay] /= weights[:, assay] @ means
    return Depth(weights, means, dispersion, assays, weights.sum(axis=0) > 0)


def _dispersion(relative: Floats, strata: Codes, counting: Floats) -> Floats:
    """Of genes that have been divided by their means, and whose ``counting`` variance is known."""
    size = relative.shape[1]
    relative[np.isnan(relative)] = 1
    rough = relative @ (1 / (1 + counting)) / np.sum(1 / (1 + counting))
    kept = rough > 0
    divided = relative[kept] / rough[kept, None]
    if not counting.any():  # shares, whose logarithms follow the formula below exactly
        divided = np.log(divided + 0.01)
        divided -= divided.mean(axis=1, keepdims=True)
    residuals, freedom = centred_within(divided, strata[kept])
    squares = np.einsum("r,rg,rg->g", rough[kept] / rough[kept].mean(), residuals, residuals)
    variance = squares / max(freedom, 1)
    # Dividing by the rough depth has mixed a part of every gene's variance into each.
    variance = (variance - variance.mean() / (size - 1)) * size / (size - 2)
    found = np.maximum(variance - counting, 0)
    usual = max(float(np.median(found)), 1e-4)
    return (freedom * found + _PRIOR_ROWS * usual) / (freedom + _PRIOR_ROWS)


class _Composition:
    """Step 2: each condition's totals, corrected for its composition against its own controls."""

    def __init__(self, data: Dataset) -> None:
        member = groups_of_conditions(data)[data.condition_of_row].tocoo()
        context = np.zeros(data.n_rows, int) if data.context_of_row is None else data.context_of_row
        keys, group = np.unique(
            context[member.row].astype(np.int64) * member.shape[1] + member.col, return_inverse=True
        )
        self.member = sparse.csr_array((member.data, (member.row, group)))
        self._context, self._sizes = keys // member.shape[1], np.bincount(group)
        self._counted = data.scale == "counts"
        # With many guides per cell, a target's cells differ from all cells by that target alone.
        self._is_control = (self.member.T @ data.is_control > 0) & (not is_combinatorial(data))

    def offsets(self, sums: Floats, totals: Floats, dispersion: Floats) -> Floats:
        """What to add to each row's log total. ``sums[group, gene]``."""
        exposure, shift = self.member.T @ totals, np.zeros(len(sums))
        for context in np.unique(self._context):
            own = self._context == context
            base = own & self._is_control if self._is_control[own].any() else own
            expected = np.outer(exposure[own], sums[base].sum(axis=0))
            expected /= max(exposure[base].sum(), 1e-300)
            with np.errstate(divide="ignore", invalid="ignore"):
                noise = self._counted / expected + dispersion / self._sizes[own, None]
                shared = self._counted / sums[base].sum(axis=0)
                shared += dispersion / self._sizes[base].sum()
                ratios = np.log(np.maximum(sums[own], self._counted / 2) / expected)
                ratios += (np.log1p(noise) - np.log1p(shared)) / 2  # the bias of a logarithm
                ratios[expected < 5 * self._counted] = np.nan
                shift[own] = typical(ratios, np.log1p(noise + shared))
        # A row in several groups gets the sum of their parts, found by least squares.
        overlap = sparse.diags(1 / self._sizes) @ (self.member.T @ self.member)
        return self.member @ linalg.lsqr(overlap, shift, damp=0.02, iter_lim=100)[0]


def _decorrelated(data: Dataset, logs: Floats, genes: Codes) -> Floats:
    """Step 3: damp the log depths until the typical pair of genes is uncorrelated."""
    rows, strata = sampled_rows(data.rows.shape), _strata(data)
    values = sample_of(data.rows.store)[:, genes]
    start = 1 if data.scale == "counts" else np.nanmean(values, axis=0) / 100
    if any(data.variables[genes[0]] in names for names in data.shares):
        # The total is lost, so it is drawn; by rank, so that the rows' order does not matter.
        shared = np.empty(data.n_rows)
        shared[np.argsort(logs, kind="stable")] = np.random.default_rng(0).normal(size=data.n_rows)
        shared *= np.nanstd(np.log(values + start), axis=0).max()
    else:
        shared = _depth_noise(data, logs, strata)

    def correlation(left: float) -> float:
        divided = values / np.exp(logs[rows] - left * shared[rows])[:, None]
        return typical_correlation(np.log(divided + start), strata[rows])

    if correlation(0) >= 0:
        return logs
    # SciPy loads its slow module of optimisers only once it is named.
    left = 1 if correlation(1) <= 0 else scipy.optimize.brentq(correlation, 0, 1, xtol=0.005)
    return logs - left * shared


def _depth_noise(data: Dataset, logs: Floats, strata: Codes) -> Floats:
    """Log depths without the differences between groups of rows that are beyond chance."""
    residuals, freedom = centred_within(logs[:, None], strata)
    spread = np.sqrt((residuals**2).sum() / max(freedom, 1))
    logs = logs - np.median(logs)
    for labels in (data.context_of_row, data.batch_of_row, data.condition_of_row):
        if labels is not None:
            sizes = np.bincount(labels)
            means = np.bincount(labels, logs) / sizes
            logs = logs - np.where(np.abs(means) * np.sqrt(sizes) > 3 * spread, means, 0)[labels]
    return logs
