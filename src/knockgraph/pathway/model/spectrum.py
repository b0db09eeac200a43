"""The one decomposition of a fit, from the samples' side or the terms', whichever is smaller."""

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from knockgraph.pathway.model.design import ModelMatrices
from knockgraph.pathway.model.matrices import Array, Index
from knockgraph.pathway.model.priors import EffectPrior

MOST_REMEMBERED = 1_000_000
"""A decomposition with no more numbers than this is kept, for the tests to use again."""

MOST_LEFT_OUT = 5_000
"""The number of samples that are each left out in turn, to judge the predictions."""


class Projection:
    """A design with X projected out of C, and the products that all cells share.

    Maximum likelihood needs C as it is, which ``project=False`` gives.
    """

    def __init__(self, design: ModelMatrices, project: bool = True) -> None:
        self.design = design
        self.basis, triangle = np.linalg.qr(design.fixed)
        self.n, k = self.basis.shape
        self.freedom = self.n - k
        self.log_det = 2 * float(np.log(np.abs(np.diag(triangle))).sum())
        self.fixed_loadings = solve_triangular(triangle, design.placement.T, trans="T").T
        self.overlap = self.basis.T @ design.terms * project
        self.terms = np.dot(-self.overlap.T, self.basis.T).T
        self.terms += design.terms
        self.left_out = np.sort(np.random.default_rng(0).permutation(self.n)[:MOST_LEFT_OUT])
        self._products: dict[tuple[int, int, bool], Array] = {}
        self._smoothed: list[tuple[Array, Array, Array]] = []
        self._spectra: dict[EffectPrior, Spectrum] = {}

    def width(self, prior: EffectPrior) -> int:
        """The number of columns of C that a prior uses."""
        return self.terms.shape[1] if prior.edge_variance else len(prior.own)

    def spectrum(self, prior: EffectPrior) -> "Spectrum":
        spectrum = self._spectra.get(prior) or Spectrum(self, prior)
        if spectrum.vectors.size <= MOST_REMEMBERED:
            self._spectra[prior] = spectrum
        return spectrum

    def smoothed(self, kernel: Array) -> tuple[Array, Array]:
        """KZ' and ZKZ', for the genes Z."""
        for known, half, whole in self._smoothed:
            if known is kernel:
                return half, whole
        genes = self.terms[:, : len(kernel)]
        half = kernel @ genes.T
        whole = genes @ half
        self._smoothed.append((kernel, half, whole))
        return half, whole

    def residuals(self, responses: Array) -> Array:
        return responses - self.basis @ (self.basis.T @ responses)

    def product(self, start: int, stop: int, of_samples: bool = False) -> Array:
        """C'C, or CC', for a range of the columns."""
        key = start, stop, of_samples
        if key not in self._products:
            part = self.terms[:, start:stop]
            self._products[key] = part @ part.T if of_samples else part.T @ part
        return self._products[key]

    def coefficients(self, theta: Array) -> Array:
        """What columns of θ do to the coefficients, X taking back its part of Cθ."""
        change = np.dot(-self.fixed_loadings, self.overlap[:, : len(theta)] @ theta)
        change[self.design.first_gene :][: len(theta)] += theta
        return change

    def unseen(self, prior: EffectPrior, loadings: Array) -> Array:
        """Each coefficient's prior variance, at τ = 1, beyond that of the given ``loadings``."""
        width, p, fixed = self.width(prior), len(prior.own), self.fixed_loadings
        own = slice(self.design.first_gene, self.design.first_gene + width)
        across = prior.times(self.overlap[:, :width].T)
        total = (fixed @ (self.overlap[:, :width] @ across) * fixed).sum(axis=1)
        total[own] += np.append(prior.gene_variances(), [prior.edge_variance] * (width - p))
        unseen = total - np.einsum("ij,ij->i", loadings, loadings)
        unseen[own] -= 2 * (fixed[own] * across).sum(axis=1)
        return np.where(unseen > 1e-12 * total, unseen, 0.0)

    def from_regression(self, effects: Array) -> Array:
        """The coefficients, given effects of √n times the basis and then of the projected genes."""
        fixed, genes = np.split(effects, [self.basis.shape[1]])
        return np.sqrt(self.n) * self.fixed_loadings @ fixed + self.coefficients(genes)


class Spectrum:
    """With RR' the prior, CR = U diag(√d) V'.

    ``values`` are the d that are not zero, and ``scale`` is the variance of the random part, per
    degree of freedom, at τ = 1.
    """

    def __init__(self, projection: Projection, prior: EffectPrior) -> None:
        self.prior = prior
        p, self.width = len(prior.own), projection.width(prior)
        self.terms, self.wide = projection.terms[:, : self.width], self.width > projection.n
        if self.wide:
            square = (self.terms[:, :p] * prior.own) @ self.terms[:, :p].T
            square += prior.edge_variance * projection.product(p, self.width, of_samples=True)
            if prior.smooth is not None:
                square += prior.weight * projection.smoothed(prior.smooth)[1]
        else:
            root = prior.gene_root()
            half = _times_root(projection.product(0, self.width), root, prior)
            square = _times_root(half.T, root, prior)
        values, vectors = np.linalg.eigh(square)
        rounding = 1e-16 * projection.n * prior.gene_variances().sum()
        kept = values > max(1e-10 * values.max(initial=0), rounding)
        self.values, self.vectors = values[kept], vectors[:, kept]
        if not self.wide:  # U is then C times these
            self.vectors = _times_root(self.vectors.T, root.T, prior).T / np.sqrt(self.values)
        self.scale = float(self.values.sum()) / projection.freedom or 1.0

    def basis(self, rows: Index | slice) -> Array:
        """Rows of U."""
        return self.vectors[rows] if self.wide else self.terms[rows] @ self.vectors

    def directions(self, projection: Projection) -> Array:
        """RV: the uncorrelated parts of θ that the data can see."""
        if not self.wide:
            return self.vectors * np.sqrt(self.values)
        smooth = self.prior.smooth
        smoothed = None if smooth is None else projection.smoothed(smooth)[0]
        return self.prior.times(self.terms.T, smoothed) @ (self.vectors / np.sqrt(self.values))


def _times_root(matrix: Array, root: Array, prior: EffectPrior) -> Array:
    genes, edges = matrix[:, : len(root)], matrix[:, len(root) :]
    return np.hstack([genes @ root, np.sqrt(prior.edge_variance) * edges])


def whitened_terms(projection: Projection, prior: EffectPrior) -> tuple[Array, Array]:
    """Columns whose effects are independent with variance τ, and what each does to θ."""
    width = projection.width(prior)
    if width > projection.n:
        spectrum = projection.spectrum(prior)
        return spectrum.vectors * np.sqrt(spectrum.values), spectrum.directions(projection)
    root = prior.gene_root()
    edges = np.sqrt(prior.edge_variance) * np.eye(width - len(root))
    return _times_root(projection.terms[:, :width], root, prior), block_diag(root, edges)
