"""Where donors, animals or clones were replicated, their means take the place of the rows.

A *well* is the rows that share a subject, a condition and its guides. The variance of its mean is
σ² / rows + τ², of which τ² does not fall with more cells. The wells are then compared as bulk
samples are, so the errors and their degrees of freedom come from how the wells differ.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.data.groupings import is_nested, of_groups, one_hot
from knockgraph.data.moments import sum_by
from knockgraph.effects.design import Design
from knockgraph.effects.noise import Noise, fit_noise
from knockgraph.effects.regression import Regression
from knockgraph.effects.significance import Array, median
from knockgraph.effects.sums import Measure, Sums, compact, sum_rows

_CONSTANT = 1e-5
_PRIOR_COUNTS = 5
_MANY_UNITS, _RESPONSE = 8, 2.0
_GENES_FOR_OFFSET = 500


class Wells:
    """The wells' means, with what differs among each well's own rows adjusted for.

    Attributes
    ----------
    design
        With a row per well.
    depth, weight
        Each well's total depth in each assay, and its precision.
    variance
        For each gene, of one row within a well.
    offset_share
        τ² / σ² for the typical gene.
    """

    def __init__(self, data: Dataset, design: Design, measure: Measure, run: Run) -> None:
        """Make the one pass over the rows."""
        well, nuisance = design.well, design.nuisance
        assert well is not None
        member, cells = one_hot(well), np.bincount(well)
        first = of_groups(well, np.arange(len(well)))
        terms = (member.T @ nuisance).toarray() / cells[:, None]
        scatter = (nuisance.T @ nuisance).toarray() - terms.T @ (terms * cells[:, None])
        varies = scatter.diagonal() > _CONSTANT
        inside = nuisance[:, np.append(0, np.flatnonzero(varies))]
        sums = sum_rows(data.rows.store, measure, sparse.hstack([member, inside], "csr"), run)
        fit = Regression(member, inside, sums, measure.weights(sums.depth))
        self.variance = variance = fit_noise(fit, measure, (first[:0], first[:0])).variance
        self.means = means = (fit.means.observed - fit.means.expected + fit.level).astype(float)
        missing = np.broadcast_to(fit.means.complete == 0, means.shape)
        means[missing] = 0
        self.missing, self.depth = sparse.csr_array(missing), 1 / fit.means.counting

        # The terms that do not vary within a well are left to be fitted across the wells.
        within, directions = np.linalg.eigh(scatter[varies][:, varies])
        terms = np.hstack([terms[:, ~varies], terms[:, varies] @ directions[:, within < _CONSTANT]])
        by_row = {name: getattr(design, name)[first] for name in ("carried", "context", "half")}
        self.design = replace(design, nuisance=sparse.csr_array(terms), cells=cells, **by_row)
        if measure.kind == "rates":
            np.maximum(means, 0, out=means)
            variance = variance * fit.mean**2
            subject, batch = data.subject_of_row, data.batch_of_row
            if subject is not None and batch is not None and is_nested(batch, subject):
                exposure = self.depth[:, measure.depth.assay_of_variable] * ~missing
                means /= _subject_factors(means, exposure, subject[first], self.design.context)
        spread = _spread(self.design, means, np.where(missing.any(axis=0), 0, variance))
        self.offset_share = max(spread - float(fit.means.leverage.mean()), 0.0)
        precision = 1 / (fit.means.leverage + self.offset_share)
        self.weight = precision / precision.mean()

    def summed(self, design: sparse.csr_array) -> Sums:
        """What ``sum_rows`` would give, were the wells the rows."""
        gather = design.T.multiply(self.weight).tocsr()
        return Sums(gather @ self.means, gather @ self.means**2, self.depth, self.missing)

    def leave_out_responses(self, fit: Regression, rows: Array, noise: Noise) -> None:
        """Give a fit the residual variance of those wells in which the gene does not respond.

        A real response may differ in size between donors, which says nothing of how wells differ
        where nothing happened. It takes many conditions to tell the two apart.
        """
        carried = fit.carried
        if fit.fitted.sum() < _MANY_UNITS or carried.nnz > len(rows) or not fit.freedom.any():
            return
        weight, seen = fit.weight, ~self.missing[rows].toarray()
        left = (self.means[rows] - fit.nuisance @ fit.terms) * seen
        totals = np.maximum(carried.T @ (seen * weight[:, None]), 1e-9)
        left -= carried @ (carried.T @ (left * weight[:, None]) / totals)
        squares = carried.T @ (left**2 * seen * weight[:, None])
        freedom = np.maximum(carried.T @ seen - 1, 0)
        change, variance = noise.of_units(fit.means)
        change -= median(change, axis=0)
        quiet = ~(change**2 > _RESPONSE**2 * variance)
        share = (freedom * quiet).sum(axis=0) / np.maximum(freedom.sum(axis=0), 1)
        kept = (squares * quiet).sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-300)
        fit.residual = np.where(share > 0.5, fit.residual * kept / share, fit.residual)
        fit.freedom = np.where(share > 0.5, fit.freedom * share, fit.freedom)


def _subject_factors(rates: Array, exposure: Array, subject: Array, context: Array) -> Array:
    """A donor multiplies a gene's rate in all of its wells, while the regression can only add."""
    factors = np.ones_like(rates)
    for own in (context == k for k in np.unique(context)):
        group = np.unique(subject[own], return_inverse=True)[1]
        counts, seen = (sum_by(group, each[own])[1] for each in (rates * exposure, exposure))
        expected = seen * counts.sum(axis=0) / np.maximum(seen.sum(axis=0), 1e-9)
        factors[own] = ((counts + _PRIOR_COUNTS) / (expected + _PRIOR_COUNTS))[group]
    return factors


def _spread(design: Design, means: Array, variance: Array) -> float:
    """The typical gene's variance of wells about their conditions, where one row has 1."""
    genes = np.flatnonzero(variance > 0)
    genes = genes[np.argsort(-means[:, genes].mean(axis=0), kind="stable")[:_GENES_FOR_OFFSET]]
    squares, freedom = np.zeros(len(genes)), 0
    for rows in (np.flatnonzero(design.context == k) for k in np.unique(design.context)):
        _, fitted = compact(design.carried[rows][:, design.units["fitted"].to_numpy()])
        if not fitted.shape[1] or not len(genes):
            continue
        columns, values = sparse.hstack([fitted, design.nuisance[rows]]).T, means[rows][:, genes]
        nothing, ones = sparse.csr_array(values.shape), np.ones(len(rows))
        sums = Sums(columns @ values, columns @ values**2, ones[:, None], nothing)
        fit = Regression(fitted, design.nuisance[rows], sums, ones)
        squares, freedom = squares + fit.residual * fit.freedom, freedom + fit.freedom[0]
    if not freedom:
        return 0.0
    return float(np.median(squares / variance[genes]) / special.chdtri(freedom, 0.5))
