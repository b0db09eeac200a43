"""The core form to which every variant reduces: y = Xα + Cθ + ε, with θ ~ N(0, τ · prior).

Designs whose fixed effects have no estimate are refused here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linprog

from knockgraph._runtime.errors import InputError, listing
from knockgraph.pathway.model.matrices import Array, Mask, split_spectrum
from knockgraph.pathway.model.priors import EffectPrior, Pathway
from knockgraph.pathway.model.problem import Problem, products


@dataclass(frozen=True, eq=False)
class ModelMatrices:
    """The response, X and C.

    Attributes
    ----------
    fixed, names
        X, of full rank, and what to call its columns.
    terms
        C: the standardised genes and then, if they are random, the interactions.
    placement
        What each fixed effect adds to the coefficients (covariates, genes, edges).
    first_gene
        The position of the first gene among the coefficients.
    """

    y: Array
    fixed: Array
    names: tuple[str, ...]
    terms: Array
    placement: Array
    first_gene: int

    def transformed(self, transform: Callable[[Array], Array]) -> "ModelMatrices":
        y = transform(self.y[:, None])[:, 0]
        return replace(self, y=y, fixed=transform(self.fixed), terms=transform(self.terms))


def build_design(
    problem: Problem,
    *,
    random_edges: bool = False,
    fixed_edges: bool = False,
    fixed_genes: dict[str, Array] | None = None,
) -> ModelMatrices:
    """X holds the covariates, the interactions if fixed, and the named sums of genes."""
    genes, edges, gene_names = problem.genes, problem.pathway.edges, problem.pathway.genes
    k, p = problem.fixed.shape[1], len(gene_names)
    sums = np.reshape(list((fixed_genes or {}).values()), (-1, p)).T
    held = edges if fixed_edges else edges[:0]
    fixed = np.hstack([problem.fixed, products(genes, held), genes @ sums])
    names = [*problem.fixed_names, *(f"{gene_names[i]}:{gene_names[j]}" for i, j in held)]
    names += fixed_genes or ()
    placement = np.zeros((k + p + len(edges), fixed.shape[1]))
    rows = np.r_[:k, k + p : k + p + len(held)]
    placement[rows, np.arange(len(rows))] = 1
    placement[k : k + p, len(rows) :] = sums
    kept = independent_columns(fixed)
    terms = np.hstack([genes, products(genes, edges)]) if random_edges else genes
    return ModelMatrices(
        problem.y, fixed[:, kept], tuple(names[j] for j in kept), terms, placement[:, kept], k
    )


def single_genes(pathway: Pathway, chosen: Mask) -> dict[str, Array]:
    """Genes as ``fixed_genes``, each being a sum of itself alone."""
    return {pathway.genes[j]: np.eye(1, len(chosen), j)[0] for j in np.flatnonzero(chosen).tolist()}


def literal_form(problem: Problem) -> tuple[ModelMatrices, EffectPrior]:
    """The paper's model: interactions, founders, parents and the null space of L are fixed."""
    pathway = problem.pathway
    null, root = (part[pathway.measured] for part in split_spectrum(pathway.laplacian.toarray()))
    sums = single_genes(pathway, pathway.parents | pathway.founders)
    for number, vector in enumerate(null.T, 1):
        if np.abs(vector).max() > 1e-9:
            sums[f"(null space {number})"] = vector
    design = build_design(problem, fixed_edges=True, fixed_genes=sums)
    return design, EffectPrior(np.zeros(len(root)), root @ root.T)


def independent_columns(fixed: Array) -> list[int]:
    """The columns that are no combination of earlier ones. The first is the intercept."""
    basis = np.empty((len(fixed), min(fixed.shape)), order="F")
    basis[:, 0] = len(fixed) ** -0.5
    kept = [0]
    for j in range(1, fixed.shape[1]):
        rest = centred = fixed[:, j] - fixed[:, j].mean()
        for _ in range(2):  # once leaves rounding errors that build up
            rest = rest - basis[:, : len(kept)] @ (rest @ basis[:, : len(kept)])
        if np.linalg.norm(rest) > 1e-7 * np.linalg.norm(centred):
            basis[:, len(kept)] = rest / np.linalg.norm(rest)
            kept.append(j)
    return kept


def check_design(problem: Problem, design: ModelMatrices, model: str) -> None:
    """Refuse fixed effects that leave nothing to estimate."""
    n, k = design.fixed.shape
    if model == "literal" and n - k < 2:
        raise InputError(
            "The literal model has a fixed effect for each edge, founder and parent, and those "
            f"use up the {n} samples. Use the default model, which shrinks them."
        )
    if model != "literal" and n - k < 3:
        raise InputError(f"The covariates use up the {n} samples. Use fewer, or merge levels.")
    if problem.family.name != "gaussian":
        return refuse_separation(problem, design)
    basis, centred = np.linalg.qr(design.fixed)[0], design.y - design.y.mean()
    if np.linalg.norm(centred - basis @ (centred @ basis)) < 1e-9 * np.linalg.norm(centred):
        raise InputError(
            f"The response is an exact combination of {listing(design.names[1:])}, so nothing "
            "is left for the pathway to explain. Leave out what it was computed from."
        )


def refuse_separation(problem: Problem, design: ModelMatrices) -> None:
    """Refuse fixed effects that have no finite estimate, and name as few columns as will do."""
    others = design.fixed[:, 1:]
    columns = np.column_stack([design.fixed[:, 0], (others - others.mean(0)) / others.std(0)])
    if not others.size or not (used := _separating(columns, problem)).any():
        return
    used[0] = True
    for j in np.flatnonzero(used)[:0:-1][:30]:
        used[j] = False
        used[j] = not _separating(columns[:, used], problem).any()
    names = [design.names[j] for j in np.flatnonzero(used)[1:]]
    way_out = "Use the default model, which shrinks the genes and interactions."
    if set(names) <= set(problem.fixed_names):
        way_out = "Leave that covariate out, merge its rare levels, or make it a random intercept."
    raise InputError(
        f"The outcome is separated by {listing(names)}: for some samples the fixed effects "
        f"predict it without error, so they have no finite estimate. {way_out}"
    )


def _separating(columns: Array, problem: Problem) -> Mask:
    """The columns of a direction in which the likelihood rises for ever, if there is one."""
    if problem.family.name == "binomial":
        free, held = (2 * problem.y - 1)[:, None] * columns, columns[:0]
    else:
        free, held = -columns[problem.y == 0], columns[problem.y > 0]
    found = linprog(
        -free.sum(axis=0), -free, np.zeros(len(free)), held, np.zeros(len(held)), bounds=(-1, 1)
    )
    if not found.success or -found.fun < 1e-6:
        return np.zeros(columns.shape[1], dtype=bool)
    return np.abs(found.x) > 1e-9
