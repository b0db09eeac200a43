"""A pathway, and the prior covariance that it gives to the effects of its genes and edges."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from knockgraph.graph.dag import cycle_among
from knockgraph.graph.graph import Graph
from knockgraph.io.saved_fit import Cell, Coefficients
from knockgraph.pathway.model.matrices import (
    LAPLACIANS,
    Array,
    Index,
    Mask,
    Sparse,
    moral_weights,
    upstream,
    weight_matrices,
)

FEWEST_SPARSE = 500
"""Below this many genes, a dense inverse is the quicker whatever the graph."""


@dataclass(frozen=True, eq=False)
class EffectPrior:
    """The covariance of θ at τ = 1, which is block-diagonal.

    The genes have diag(``own``) + ``weight`` · ``smooth``, and each edge has ``edge_variance``.
    Priors that differ only in their shares have the same ``smooth``, and so can share its products.
    """

    own: Array
    smooth: Array | None = None
    weight: float = 1.0
    edge_variance: float = 0.0

    def gene_variances(self) -> Array:
        return self.own + (0 if self.smooth is None else self.weight * np.diag(self.smooth))

    def gene_covariance(self) -> Array:
        return np.diag(self.own) + (0 if self.smooth is None else self.weight * self.smooth)

    def gene_root(self) -> Array:
        """R of full column rank, such that RR' is the genes' covariance."""
        if self.smooth is None:
            return np.diag(np.sqrt(self.own))[:, self.own > 0]
        tolerance = 1e-11 * self.gene_variances().max()
        factor, order, rank, _ = lapack.dpstrf(self.gene_covariance(), tolerance, lower=True)
        return np.tril(factor)[np.argsort(order), :rank]

    def times(self, matrix: Array, smoothed: Array | None = None) -> Array:
        """The covariance times a matrix. ``smoothed`` is ``smooth`` times it, if that is known."""
        genes, edges = matrix[: len(self.own)], matrix[len(self.own) :]
        product = self.own[:, None] * genes
        if self.smooth is not None:
            product += self.weight * (self.smooth @ genes if smoothed is None else smoothed)
        return np.vstack([product, self.edge_variance * edges])


NO_PATHWAY = EffectPrior(np.zeros(0))


@dataclass(frozen=True, eq=False)
class Pathway:
    """Genes that all lead to the response, which is the last node of both matrices.

    ``parents`` and ``founders`` are fields so that they stay as they were when edges are deleted.
    Like ``edges``, they refer to the measured genes only. ``kind`` is that of the Laplacian.
    """

    nodes: tuple[str, ...]
    directed: Sparse
    undirected: Sparse
    measured: Index
    parents: Mask
    founders: Mask
    kind: str
    _kernels: dict[float, Array] = field(default_factory=dict, init=False)
    _priors: dict[Cell, EffectPrior] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, graph: Graph, measured: Collection[str], kind: str) -> "Pathway":
        """From a graph whose last node is the response."""
        directed, undirected = weight_matrices(graph.nodes, graph.edges)
        seen = np.array([name in measured for name in graph.nodes[:-1]])
        parents = directed[:-1, [-1]].toarray()[:, 0] != 0
        if not parents[seen].any():
            # What unmeasured parents do shows in the nearest measured genes upstream of them.
            parents = upstream(directed * ~np.append(seen, False), len(seen))[:-1]
            parents |= not parents[seen].any()
        founders = abs(directed).sum(axis=0)[:-1] == 0
        places = np.flatnonzero(seen)
        return cls(graph.nodes, directed, undirected, places, parents[seen], founders[seen], kind)

    @cached_property
    def genes(self) -> list[str]:
        """The names of the measured genes."""
        return [self.nodes[k] for k in self.measured]

    @cached_property
    def edges(self) -> Index:
        """A row of (source, target) for each directed edge between measured genes."""
        among = self.directed[self.measured][:, self.measured].sorted_indices()
        return np.column_stack(among.nonzero()).astype(np.intp)

    @cached_property
    def wiring(self) -> Sparse:
        """The moral graph of all genes, measured or not."""
        return moral_weights(self.directed, self.undirected)[:-1, :-1]

    @cached_property
    def laplacian(self) -> Sparse:
        return LAPLACIANS[self.kind](self.wiring)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Every directed edge, as positions in ``nodes``."""
        return sorted(zip(*(ends.tolist() for ends in self.directed.nonzero()), strict=True))

    def cycle(self) -> list[str]:
        """The nodes of one cycle, with the first again at the end; none if there is no cycle."""
        cycle = cycle_among(len(self.nodes), self.pairs)
        return [self.nodes[node] for node in cycle + cycle[:1]]

    def cells(self, grid: Mapping[str, Sequence[float]]) -> list[Cell]:
        """Each combination of the values of rho, a and e. Without edges, e is 0."""
        interacting = grid["e"] if len(self.edges) else [0.0]
        return [Cell(rho, a, e) for e in interacting for a in grid["a"] for rho in grid["rho"]]

    def prior(self, cell: Cell) -> EffectPrior:
        """The prior of the proper model. It is made once, so that its decompositions are too."""
        if cell not in self._priors:
            rho, a, e = cell.rho, cell.a, cell.e
            own = a * self.parents / self.parents.mean() + (1 - a) * (rho == 0)
            if rho and rho not in self._kernels:
                self._kernels[rho] = smoothing_kernel(self.laplacian, rho, self.measured)
            per_edge = e * len(self.genes) / max(len(self.edges), 1)
            smooth = self._kernels.get(rho)
            self._priors[cell] = EffectPrior((1 - e) * own, smooth, (1 - e) * (1 - a), per_edge)
        return self._priors[cell]

    def rewired(self, wiring: Sparse, rho: float) -> EffectPrior:
        """The smooth prior on another moral graph of the same genes."""
        kernel = smoothing_kernel(LAPLACIANS[self.kind](wiring), rho, self.measured)
        return EffectPrior(np.zeros(len(kernel)), kernel)

    def without(self, source: int, target: int) -> "Pathway":
        """The pathway less one edge, between positions in ``nodes``."""
        directed = self.directed.copy()
        directed[source, target] = 0
        directed.eliminate_zeros()
        return replace(self, directed=directed)

    def named(self, coefficients: Array) -> Coefficients:
        """Coefficients as a saved fit holds them: of the edges, only those with an effect."""
        p, m = len(self.genes), len(self.edges)
        k = len(coefficients) - p - m
        fixed, genes, edges = (part.tolist() for part in np.split(coefficients, [k, k + p]))
        pairs = zip(self.edges.tolist(), edges, strict=True)
        kept = tuple((self.genes[i], self.genes[j], effect) for (i, j), effect in pairs if effect)
        return Coefficients(tuple(fixed), tuple(genes), kept)


def smoothing_kernel(laplacian: Sparse, rho: float, measured: Index) -> Array:
    """K(ρ) = ((1 − ρ)I + ρL)⁻¹ among the measured genes, with a mean diagonal of 1."""
    size = laplacian.shape[0]
    precision = Sparse((1 - rho) * sparse.eye_array(size) + rho * laplacian)
    if size >= FEWEST_SPARSE and _envelope(precision) < size**2 / 50:
        solver = splu(precision.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        kernel = np.empty((len(measured), len(measured)))
        for rows in np.array_split(np.arange(len(measured)), len(measured) // 64 + 1):
            units = np.equal.outer(measured[rows], np.arange(size)).astype(float)
            kernel[rows] = solver.solve(units.T)[measured].T
    else:
        factor = lapack.dpotrf(precision.toarray(order="F"), overwrite_a=True)[0]
        kernel = lapack.dpotri(factor, overwrite_c=True)[0]
        kernel += np.triu(kernel, 1).T
        kernel = kernel if len(measured) == size else kernel[np.ix_(measured, measured)]
    kernel /= np.diag(kernel).mean()
    kernel[np.abs(kernel) < 1e-30] = 0  # subnormal numbers slow every product
    return kernel


def _envelope(matrix: Sparse) -> int:
    """A bound on the number of entries in the Cholesky factor, in a good order."""
    place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    return int((place - np.minimum.reduceat(place[matrix.indices], matrix.indptr[:-1])).sum())
