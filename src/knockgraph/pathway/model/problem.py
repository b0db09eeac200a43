"""One response on one pathway, as numbers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from knockgraph.pathway.model.families import Family
from knockgraph.pathway.model.matrices import Array, Index
from knockgraph.pathway.model.priors import Pathway


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping of the samples. Without a column, each sample is a level of its own."""

    column: str | None
    levels: tuple[str, ...]
    codes: Index

    def take(self, rows: Index) -> "Factor":
        return replace(self, codes=self.codes[rows])

    @cached_property
    def members(self) -> sparse.csr_array:
        """The indicator matrix, with levels in rows: multiplying by it sums within levels."""
        n = len(self.codes)
        return sparse.csr_array((np.ones(n), (self.codes, np.arange(n))), (len(self.levels), n))


@dataclass(frozen=True, eq=False)
class Problem:
    """``fixed`` holds the intercept and the covariates; ``expression`` may have missing values.

    The fields that have defaults say how the samples depend on each other.

    Attributes
    ----------
    subject
        The unit that cross-validation keeps together.
    correlation
        "ar1" or "compound_symmetry", of the residuals within a subject.
    intercepts
        The factors with a random intercept.
    group
        The factor whose levels each have gene effects of their own.
    """

    pathway: Pathway
    expression: Array
    family: Family
    y: Array
    fixed: Array
    fixed_names: tuple[str, ...]
    subject: Factor | None = None
    correlation: str | None = None
    time: Array | None = None
    intercepts: tuple[Factor, ...] = ()
    group: Factor | None = None

    @property
    def independent(self) -> bool:
        """Whether no sample tells of another, but through the fixed effects and the genes."""
        named = any(factor.column for factor in self.intercepts)
        return not (self.subject or self.group or named)

    def take(self, rows: Index) -> "Problem":
        """Some of the samples, which are then standardised by themselves."""
        return replace(
            self,
            expression=self.expression[rows],
            y=self.y[rows],
            fixed=self.fixed[rows],
            subject=self.subject and self.subject.take(rows),
            time=None if self.time is None else self.time[rows],
            intercepts=tuple(factor.take(rows) for factor in self.intercepts),
            group=self.group and self.group.take(rows),
        )

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        return scaling(self.expression)

    @cached_property
    def genes(self) -> Array:
        return standardise(self.expression, *self.scaling)

    def eta(self, coefficients: Array) -> Array:
        """The samples' linear predictor, without the random intercepts and the groups' effects."""
        return linear_predictor(coefficients, self.fixed, self.genes, self.pathway.edges)


def scaling(expression: Array) -> tuple[Array, Array]:
    """Each gene's mean and standard deviation. In a fold, one may have too few values."""
    seen = np.isfinite(expression)
    count = seen.sum(axis=0)
    centred = np.where(seen, expression, 0)
    mean = centred.sum(axis=0) / np.maximum(count, 1)
    centred -= mean
    centred[~seen] = 0
    squares = np.einsum("ij,ij->j", centred, centred)
    sd = np.sqrt(squares / np.maximum(count - 1, 1))
    return mean, np.where(sd > 1e-14 * np.abs(mean), sd, np.inf)


def standardise(expression: Array, mean: Array, sd: Array) -> Array:
    """Centred and scaled genes, with a missing value at the gene's mean."""
    genes = expression - mean
    genes /= sd
    genes[np.isnan(genes)] = 0
    return genes


def products(genes: Array, edges: Index) -> Array:
    """The interaction along each edge."""
    return genes[:, edges[:, 0]] * genes[:, edges[:, 1]]


def linear_predictor(coefficients: Array, fixed: Array, genes: Array, edges: Index) -> Array:
    """Coefficients always run over the fixed effects, then the genes, then the edges."""
    alpha, beta, delta = np.split(coefficients, np.cumsum([fixed.shape[1], genes.shape[1]]))
    return fixed @ alpha + genes @ beta + products(genes, edges[delta != 0]) @ delta[delta != 0]
