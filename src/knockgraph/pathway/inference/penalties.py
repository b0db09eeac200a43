"""Penalised regression on the genes: ridge, the lasso, and the group lasso over whole paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knockgraph.graph.dag import topological_order
from knockgraph.pathway.model.design import build_design
from knockgraph.pathway.model.families import Family
from knockgraph.pathway.model.laplace import WIDE, Penalised
from knockgraph.pathway.model.matrices import Array, Index
from knockgraph.pathway.model.priors import Pathway
from knockgraph.pathway.model.problem import Problem
from knockgraph.pathway.model.spectrum import Projection

Path = tuple[int, ...]
"""Positions among a pathway's nodes, from a founder to a parent of the response."""

MAX_ITERATIONS = 50_000
ROUGH = 1e-3
"""The tolerance that is enough to compare penalties."""


@dataclass(frozen=True, eq=False)
class Regression:
    """The smooth loss −ℓ/n + β'Pβ/2, over k unpenalised effects and then the genes' β."""

    family: Family
    y: Array
    columns: Array
    k: int
    precision: Array | None = None

    @classmethod
    def of(cls, projection: Projection, family: Family) -> "Regression":
        columns = np.hstack([np.sqrt(projection.n) * projection.basis, projection.terms])
        return cls(family, projection.design.y, columns, projection.basis.shape[1])

    @property
    def p(self) -> int:
        return self.columns.shape[1] - self.k

    def gradient(self, effects: Array) -> Array:
        gradient = (self.family.mean(self.columns @ effects) - self.y) @ self.columns / len(self.y)
        if self.precision is not None:
            gradient[self.k :] += self.precision @ effects[self.k :]
        return gradient

    def ridge_path(self, variances: Sequence[float] | Array) -> Array:
        """A row of effects for each prior variance of the genes."""
        fixed, genes = np.split(self.columns, [self.k], axis=1)
        wide = self.p > len(self.y)
        rotation = np.linalg.svd(genes, full_matrices=False)[2] if wide else np.eye(self.p)
        columns = np.hstack([genes @ rotation.T, fixed])
        effects = np.append(np.zeros(len(rotation)), self.family.start(self.y) * fixed.mean(axis=0))
        path, tolerance = [], 1e-10 * (self.y.var() or 1)  # a Gaussian loss has the units of y²
        for variance in variances:
            prior = np.repeat([variance, WIDE], [len(rotation), self.k])
            penalised = Penalised(self.family, self.y, columns, prior, self.k)
            effects = penalised.mode(effects, tolerance=tolerance).effects
            path.append(np.append(effects[-self.k :], effects[: -self.k] @ rotation))
        return np.array(path)

    def without_genes(self) -> Array:
        """The effects at which a path of penalties starts."""
        alone = replace(self, columns=self.columns[:, : self.k])
        return np.append(alone.ridge_path([1.0])[0], np.zeros(self.p))

    def largest_penalty(self) -> float:
        """The lasso's penalty at which the first gene enters. No path enters sooner."""
        return float(np.abs(self.gradient(self.without_genes())[self.k :]).max()) or 1.0


def covariates_alone(problem: Problem) -> Array:
    """The fixed effects of the generalised linear model that has no genes and no random parts."""
    design = build_design(problem)
    projection = Projection(replace(design, terms=design.terms[:, :0]))
    effects = Regression.of(projection, problem.family).without_genes()
    return projection.from_regression(effects)[: problem.fixed.shape[1]]


class GroupLasso:
    """Overlapping groups of genes. Each has a copy of its genes' effects, and β is their sum."""

    def __init__(self, regression: Regression, members: Sequence[Sequence[int]]) -> None:
        self.regression, k = regression, regression.k
        self.sizes = np.array([1] * k + [len(group) for group in members])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.columns = np.array([*range(k), *(k + gene for group in members for gene in group)])
        self.weights = np.where(np.arange(len(self.sizes)) < k, 0.0, np.sqrt(self.sizes))

    def effects(self, copies: Array) -> Array:
        return np.bincount(self.columns, copies, self.regression.columns.shape[1]).astype(float)

    def _gradient(self, copies: Array) -> Array:
        return self.regression.gradient(self.effects(copies))[self.columns]

    def _shrink(self, copies: Array, threshold: float) -> Array:
        norms = np.sqrt(np.add.reduceat(copies * copies, self.starts))
        kept = 1 - threshold * self.weights / np.maximum(norms, 1e-150)
        return copies * np.maximum(kept, 0).repeat(self.sizes)

    def minimise(self, penalty: float, copies: Array, tolerance: float) -> Array:
        """FISTA with restarts, until no gradient step exceeds ``tolerance`` times the penalty."""
        ahead, momentum, step = copies, 1.0, 1.0
        for _ in range(MAX_ITERATIONS):
            gradient = self._gradient(ahead)
            step *= 1.1
            while True:
                moved = self._shrink(ahead - step * gradient, step * penalty)
                change = moved - ahead
                if np.abs(change).max() <= tolerance * penalty * step:
                    return moved
                if step * (change @ (self._gradient(moved) - gradient)) <= change @ change:
                    break
                step /= 2
            if change @ (moved - copies) < 0:
                momentum = 1.0
            previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            ahead, copies = moved + (previous - 1) / momentum * (moved - copies), moved
        return copies


def lasso_path(regression: Regression, penalties: Array, tolerance: float = ROUGH) -> Array:
    """A row of effects for each penalty, from the largest down."""
    singles = GroupLasso(regression, [[gene] for gene in range(regression.p)])
    path = [regression.without_genes()]
    for penalty in penalties:
        path.append(singles.minimise(penalty, path[-1], tolerance))
    return np.array(path[1:])


class PathLasso:
    """The group lasso over all paths from a founder to the response, which it never lists.

    A path belongs in the model if its genes' squared gradients exceed the squared penalty on
    average. The best such paths come from dynamic programming, and join an active set.
    """

    def __init__(self, regression: Regression, pathway: Pathway) -> None:
        self.regression, self.pathway = regression, pathway
        has_edge = pathway.directed.toarray() != 0
        self._order = topological_order(has_edge)[:-1]
        self._parents = [np.flatnonzero(column).tolist() for column in has_edge.T]
        self._gene_at = {int(node): gene for gene, node in enumerate(pathway.measured)}
        self.effects = regression.without_genes()
        self.active: dict[Path, Array] = {}

    def genes_on(self, path: Path) -> list[int]:
        return [self._gene_at[node] for node in path if node in self._gene_at]

    def solve(self, penalty: float, tolerance: float = ROUGH) -> Array:
        """The effects at a penalty, starting from those at the last one."""
        while True:
            self._solve_active(penalty, tolerance)
            scores = np.zeros(len(self._order))
            gradient = self.regression.gradient(self.effects)[self.regression.k :]
            scores[self.pathway.measured] = (gradient / penalty) ** 2 - 1
            best = self._best_paths(scores)
            new = [path for score, path in best if score > tolerance and path not in self.active]
            if not new:
                self.active = {path: part for path, part in self.active.items() if part.any()}
                return self.effects
            self.active |= {path: np.zeros(len(self.genes_on(path))) for path in new}

    def _solve_active(self, penalty: float, tolerance: float) -> None:
        k = self.regression.k
        groups = GroupLasso(self.regression, [self.genes_on(path) for path in self.active])
        copies = np.concatenate([self.effects[:k], *self.active.values()])
        copies = groups.minimise(penalty, copies, tolerance)
        self.effects = groups.effects(copies)
        self.active = dict(zip(self.active, np.split(copies, groups.starts[k:])[1:], strict=True))

    def _best_paths(self, scores: Array) -> list[tuple[float, Path]]:
        """The path of highest total score through each parent of the response."""
        best: dict[int, tuple[float, Path]] = {}
        for node in self._order:
            total, path = max((best[parent] for parent in self._parents[node]), default=(0.0, ()))
            best[node] = total + scores[node], (*path, node)
        return [best[parent] for parent in self._parents[-1]]


def held_out_losses(
    regression: Regression, fold: Index, path: Callable[[Regression], Array]
) -> Array:
    """Each sample's loss, in columns, at each row of effects that ``path`` fits without it."""
    etas = []
    for test in np.unique(fold)[:, None] == fold:
        train = replace(regression, y=regression.y[~test], columns=regression.columns[~test])
        etas.append(path(train) @ regression.columns[test].T)
    place = np.argsort(np.argsort(fold, kind="stable"))
    return regression.family.loss(regression.y, np.hstack(etas)[:, place])
