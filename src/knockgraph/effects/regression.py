"""Weighted least squares of every gene on the units and the nuisance terms, from sums alone."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from knockgraph.effects.significance import Array, median, row_chunks
from knockgraph.effects.sums import Sums

_RIDGE = 1e-6
_UNSEEN = 1e-2
"""A direction with less information than this, in rows, was not observed."""
_UNITS_PER_CONFOUNDER = 3
_MOST_IMPUTATIONS = 200


@dataclass(frozen=True, eq=False)
class Means:
    """What was seen of some units. Matrices are units × genes unless said otherwise.

    Attributes
    ----------
    observed, expected
        The mean of the unit's rows, and what it would have been without the unit.
    squares
        Their mean square.
    complete
        The share of the rows that have a value. One column, if all do.
    rows
        How many there are.
    leverage
        The variance of ``observed - expected`` that is the unit's own, where one row has 1.
    counting
        Units × assays. The same for counting noise, where a row of average depth has 1.
    baseline
        Units × terms. The covariance that is due to the baseline is ``baseline @ baseline.T``.
    """

    observed: Array
    expected: Array
    squares: Array
    complete: Array
    rows: Array
    leverage: Array
    counting: Array
    baseline: Array

    def __getitem__(self, units: Any) -> "Means":
        return Means(*(getattr(self, field.name)[units] for field in fields(self)))

    def of_genes(self, genes: Array) -> "Means":
        by_gene = ["observed", "expected", "squares"] + ["complete"] * (self.complete.shape[1] > 1)
        return replace(self, **{name: getattr(self, name)[:, genes] for name in by_gene})


class _NormalEquations:
    """Solves for units first, which costs nothing for those that share no row with another."""

    def __init__(self, units: sparse.csr_array, nuisance: sparse.csr_array, weight: Array) -> None:
        weighted = units.T.multiply(weight).tocsr()
        gram = (weighted @ units).tocsr()
        self.overlapping = np.flatnonzero(np.diff(gram.indptr) > 1)
        self.variance = 1 / gram.diagonal()
        block = gram[self.overlapping][:, self.overlapping].toarray()
        block[np.diag_indices_from(block)] += _RIDGE
        self.inverse = linalg.inv(block, overwrite_a=True) if len(block) else block
        self.variance[self.overlapping] = self.inverse.diagonal()
        self.cross = (weighted @ nuisance).toarray()
        self.coupling = self._units_alone(self.cross)
        left = (nuisance.T.multiply(weight) @ nuisance).toarray() - self.cross.T @ self.coupling
        information, directions = np.linalg.eigh(left)
        # The first batch has no term, so its information is diluted over all the other terms.
        seen = information > min(_UNSEEN / len(left) + 2 * _RIDGE * len(block), _UNSEEN)
        self.root = directions[:, seen] / np.sqrt(information[seen])
        self.unseen = directions[:, ~seen]
        # What cannot be told from the units is fitted across them: they are taken to average 0.
        self.confounding = self.coupling @ self.unseen
        self.across = np.linalg.pinv(np.round(self.confounding, 5), 1e-4)

    def _units_alone(self, sums: Array) -> Array:
        solved = sums * self.variance[:, None].astype(sums.dtype)
        solved[self.overlapping] = self.inverse @ sums[self.overlapping]
        return solved

    def solve(self, of_units: Array, of_nuisance: Array) -> tuple[Array, Array]:
        effects = self._units_alone(of_units)
        dtype = effects.dtype
        terms = self.root @ (self.root.T @ (of_nuisance - self.cross.T.astype(dtype) @ effects))
        terms += self.unseen @ (
            self.across.astype(dtype) @ effects - self.across @ self.coupling @ terms
        )
        for units in row_chunks(effects.shape):
            effects[units] -= self.coupling[units].astype(dtype) @ terms.astype(dtype)
        return effects, terms

    def error_of_fit(self, units: sparse.csr_array, terms: Array) -> Array:
        """For rows of a design, vectors as long as the standard errors of their fits."""
        overlapping = units[:, self.overlapping]
        of_units = units.power(2) @ self.variance - overlapping.power(2) @ self.inverse.diagonal()
        of_units += overlapping.multiply(overlapping @ self.inverse).sum(axis=1)
        of_terms = (terms - units @ self.coupling) @ self.root
        return np.column_stack([of_terms, np.sqrt(np.maximum(of_units, 0))])

    def identified(self) -> Array:
        """Not the units that always come together, nor those alone in a batch without controls."""
        own_share = np.einsum("uk,ku->u", self.confounding, self.across)
        alone = own_share > (1 / _UNITS_PER_CONFOUNDER + 1e-3)
        if np.allclose(self.confounding, self.confounding[:1], atol=1e-4):
            alone = own_share > 0.99
        return (self.variance < 1 / _UNSEEN) & ~alone


class Regression:
    """The fit of some rows, whose variances are in proportion to ``spread``.

    The ``sums`` have the units and then the nuisance terms, and are used up. Units that are not
    ``fitted`` stay outside the regression, and the ``control`` units are among those.

    Attributes
    ----------
    means, identified
        What was seen of each unit, and whether its own effect can be told.
    residual, fitted_square, mean, level
        For each gene, weighted means over the rows: of the squared residual, the squared fit, the
        value and the baseline.
    inverse_depth
        The same of 1 / depth, for each assay.
    terms
        The coefficients of the nuisance terms.
    """

    def __init__(
        self,
        carried: sparse.csr_array,
        nuisance: sparse.csr_array,
        sums: Sums,
        weight: Array,
        fitted: Array | bool = True,
        control: Array | bool = True,
        spread: Array | float = 1,
    ) -> None:
        units = carried.shape[1]
        self.carried, self.nuisance, self.weight = carried, nuisance, weight
        self.fitted, self.control = np.full(units, fitted), np.full(units, control)
        self._inside = inside = np.flatnonzero(self.fitted)
        equations = _NormalEquations(carried[:, inside], nuisance, weight)
        rows, absent = carried.sum(axis=0), np.zeros(sums.sums.shape[1])
        complete = np.ones((units, 1), sums.sums.dtype)
        if sums.missing.nnz:
            complete = complete - (carried.T @ sums.missing).toarray() / rows[:, None]
            complete = complete.astype(sums.sums.dtype)
            absent = sums.missing.sum(axis=0) - (complete[inside] == 0).sum(axis=0)
            self._impute(equations, sums, complete)
        of_units, of_terms = sums.sums[inside], sums.sums[units:]
        effects, self.terms = equations.solve(of_units, of_terms)
        explained = np.einsum("ug,ug->g", effects, of_units, dtype=float)
        explained += np.einsum("tg,tg->g", self.terms, of_terms)
        del of_units
        noisy, total = weight * spread, weight.sum()
        self.freedom = np.maximum(len(weight) - len(inside) - equations.root.shape[1] - absent, 0)
        left = np.maximum(sums.squares[units] - explained, 0)
        self.residual = left / np.maximum(self.freedom, 1) / noisy.mean()
        self.fitted_square, self.mean = explained / total, of_terms[0] / total
        self.level = (weight @ nuisance) @ self.terms / total
        self.inverse_depth = weight @ (1 / sums.depth) / noisy.sum()
        self.identified = np.ones(units, bool)
        self.identified[inside] = equations.identified()
        self.means = self._means(equations, sums, effects, complete, noisy)

    def _means(
        self, equations: _NormalEquations, sums: Sums, effects: Array, complete: Array, noisy: Array
    ) -> Means:
        carried, weight, inside = self.carried, self.weight, self._inside
        total, outside, dtype = carried.T @ weight, np.flatnonzero(~self.fitted), effects.dtype
        observed, squares = sums.sums[: len(total)], sums.squares[: len(total)]
        observed /= total[:, None].astype(dtype)
        squares /= total[:, None].astype(dtype)
        averaging = (carried.T.multiply(weight).tocsr() / total[:, None]).tocsr()
        usual_terms = (averaging[outside] @ self.nuisance).toarray()
        # A control guide's baseline includes the other guides in its rows, unlike a combination's.
        company = (averaging[outside] @ carried[:, inside]).multiply(self.control[outside, None])
        expected = np.empty_like(observed)
        expected[outside] = usual_terms @ self.terms + company.astype(dtype) @ effects
        baseline = np.zeros((len(total), equations.root.shape[1] + 1))
        baseline[inside, :-1] = equations.coupling @ equations.root
        baseline[outside] = equations.error_of_fit(company.tocsr(), usual_terms)
        variance = 1 / total
        variance[inside] = equations.variance
        if not self.control.any() and not len(equations.overlapping):
            centre = median(np.where(complete[inside] > 0, effects, np.nan), axis=0)
            effects -= centre
            self.level += centre
            # A median of n values has π/2 times the variance of their mean.
            baseline[:, -1] = np.sqrt(np.pi / 2 * np.median(variance) / len(total))
        for units in row_chunks(effects.shape):
            expected[inside[units]] = observed[inside[units]] - effects[units]
        baseline *= np.sqrt(weight @ noisy / weight.sum())
        rows, leverage = carried.sum(axis=0), variance * (averaging @ noisy)
        counting = variance[:, None] * (averaging @ (weight[:, None] / sums.depth))
        return Means(observed, expected, squares, complete, rows, leverage, counting, baseline)

    def _impute(self, equations: _NormalEquations, sums: Sums, complete: Array) -> None:
        """Add the fitted values of the missing entries to the sums.

        Repeated, this gives each gene the least-squares fit of its own rows (Healy and Westmacott
        1956), while all genes share one set of normal equations.
        """
        carried, weight, inside, units = self.carried, self.weight, self._inside, len(complete)
        row, gene = sums.missing.nonzero()
        genes, column = np.unique(gene, return_inverse=True)
        seen = sums.sums[:, genes].astype(float)
        design = sparse.hstack([carried, self.nuisance], format="csr")[row].tocoo()
        entries = design.data, (design.row, design.col * np.int64(len(genes)) + column[design.row])
        reads = sparse.csr_array(entries, shape=(len(row), seen.size))
        shares = (carried.T @ weight)[:, None] * complete[:, genes]
        coefficients = np.zeros_like(seen)
        np.divide(seen[:units], shares, out=coefficients[:units], where=shares > 0)
        filled = reads @ coefficients.ravel() / np.maximum(np.diff(carried.indptr)[row], 1)
        coefficients[:] = 0
        tolerance = 1e-6 * np.sqrt(sums.squares[units, gene] / weight.sum())
        for _ in range(_MOST_IMPUTATIONS):
            whole = seen + (reads.T @ (weight[row] * filled)).reshape(seen.shape)
            solution = equations.solve(whole[inside], whole[units:])
            coefficients[inside], coefficients[units:] = solution
            previous, filled = filled, reads @ coefficients.ravel()
            if (np.abs(filled - previous) <= tolerance).all():
                break
        sums.sums[:, genes] = whole
        sums.squares[:, genes] += (reads.T @ (weight[row] * previous**2)).reshape(seen.shape)
