"""Selection that keeps a pathway connected, of edges or of whole paths; and the plain lasso."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import asdict

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.running import Run
from knockgraph.io.saved_fit import Cell, Coefficients, Deletion, FitRecord, Selection
from knockgraph.pathway.inference.averaging import Model
from knockgraph.pathway.inference.cross_validation import (
    TUNING_FOLDS,
    assign_folds,
    mean_and_error,
    units,
)
from knockgraph.pathway.inference.penalties import (
    PathLasso,
    Regression,
    held_out_losses,
    lasso_path,
)
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.model.design import build_design, literal_form, refuse_separation
from knockgraph.pathway.model.matrices import Array, upstream
from knockgraph.pathway.model.priors import EffectPrior, Pathway
from knockgraph.pathway.model.problem import Problem

THOROUGH = 30
"""With at most this many candidates, every one is tried again after each deletion."""

PENALTIES = np.geomspace(1, 0.01, 17)
"""The penalties to try, as fractions of the largest."""

EXACT = 1e-8


def check_selection(problem: Problem, method: str) -> None:
    """Refuse, before any work, a method that this problem does not allow."""
    pathway, n = problem.pathway, len(problem.y)
    if method == "paths" and (route := " -> ".join(pathway.cycle())):
        raise InputError(
            f"Selection by paths needs a pathway without cycles, and this one has {route}. "
            "Remove an edge of each cycle, or select by gbic."
        )
    if method == "bic" and 2 * (problem.fixed.shape[1] + len(pathway.edges)) > n:
        raise InputError(
            f"BIC takes each interaction as a fixed effect, and {len(pathway.edges)} edges "
            f"are too many for {n} samples. Select by gbic."
        )
    if method == "bic" and problem.family.name != "gaussian":
        refuse_separation(problem, build_design(problem, fixed_edges=True))


def select(model: Model, fit: FitRecord, options: FitOptions, run: Run) -> Selection:
    """Select under the best cell with interactions for GBIC, and otherwise the best without."""
    method = options.select or "gbic"
    suitable = {cell: w for cell, w in fit.cell_weights if (cell.e > 0) == (method == "gbic")}
    cell = max(suitable, key=lambda cell: suitable[cell], default=fit.cell)
    if cell and method != "gbic":
        cell = Cell(cell.rho, cell.a, 0.0)
    if cell and method in ("lasso", "paths"):
        coefficients, how = _penalise(model, cell, method, options.penalty, run)
    else:
        coefficients, how = _delete_edges(model, cell, method, run)
    return Selection(**asdict(coefficients), method=method, **how)


def _refit(
    whole: Model, cell: Cell | None, method: str, pathway: Pathway
) -> tuple[Model, EffectPrior]:
    """The model and the prior of a reduced pathway. Without a cell, they are the literal ones."""
    problem = replace(whole.problem, pathway=pathway)
    if cell is None:
        design, prior = literal_form(problem)
    else:
        design = build_design(problem, fixed_edges=method == "bic", random_edges=cell.e > 0)
        per_edge = whole.problem.pathway.prior(cell).edge_variance
        prior = replace(pathway.prior(cell), edge_variance=per_edge)
    return replace(whole, design=design, method="ML" if method == "bic" else "REML"), prior


def _criterion(model: Model, prior: EffectPrior) -> float:
    """GBIC; or for a fit by ML, BIC without its term for the variances, which is constant."""
    if model.method == "REML":
        return -2 * model.averages([prior])[0].log_evidence
    n, k = model.design.fixed.shape
    return -2 * model.loglik(prior) + k * float(np.log(n))


def _delete_edges(
    model: Model, cell: Cell | None, method: str, run: Run
) -> tuple[Coefficients, dict[str, Any]]:
    """Delete the edge that lowers the criterion most, until none does.

    In a large pathway, an edge keeps its last known change until that is the best, and every edge
    is tried afresh before stopping.
    """
    refit, pathway = partial(_refit, model, cell, method), model.problem.pathway
    current, response = _criterion(*refit(pathway)), len(pathway.nodes) - 1
    changes = {edge: 0.0 for edge in pathway.pairs if edge[1] != response}
    stale, total, deleted = set(changes), len(changes), []
    while changes:
        best = min(changes, key=changes.__getitem__)
        falls = changes[best] < -1e-8
        if stale and (not falls or best in stale or len(changes) <= THOROUGH):
            again = [best] if falls and len(changes) > THOROUGH else sorted(stale)
            values = run.map(partial(_after_deleting, refit, pathway), again)
            changes |= {edge: value - current for edge, value in zip(again, values, strict=True)}
            changes = {edge: change for edge, change in changes.items() if change < np.inf}
            stale.difference_update(again)
        elif falls:
            change = changes.pop(best)
            deleted.append(Deletion(pathway.nodes[best[0]], pathway.nodes[best[1]], change))
            pathway, current, stale = pathway.without(*best), current + change, set(changes)
            run.report("Deleting edges", total - len(changes), total)
        else:
            break
    model, prior = refit(pathway)
    fitted = model.maximum(prior) if method == "bic" else model.averages([prior])[0]
    return pathway.named(fitted.mean), {"deleted": tuple(deleted)}


def _after_deleting(refit: Callable, pathway: Pathway, edge: tuple[int, int]) -> float:
    """The criterion, which is infinite if some gene would no longer reach the response."""
    reduced = pathway.without(*edge)
    before, after = (upstream(each.directed, len(each.nodes) - 1) for each in (pathway, reduced))
    connected = (after == before).all() and reduced.directed[[edge[0]]].nnz
    return _criterion(*refit(reduced)) if connected else np.inf


def _penalise(
    model: Model, cell: Cell, method: str, penalty: float | None, run: Run
) -> tuple[Coefficients, dict[str, Any]]:
    """Add a penalty to the mixed model's own, at its fitted variance."""
    problem, pathway = model.problem, model.problem.pathway
    model, prior = replace(model, design=build_design(problem), method="REML"), pathway.prior(cell)
    fitted, regression = model.maximum(prior), Regression.of(model.projection, problem.family)
    if not fitted.tau:
        return pathway.named(model.projection.from_regression(regression.without_genes())), {}
    ratio = fitted.sigma2 / (len(problem.y) * fitted.tau)
    regression = replace(regression, precision=ratio * np.linalg.inv(prior.gene_covariance()))
    ladder = regression.largest_penalty() * PENALTIES

    def along_ladder(part: Regression) -> Array:
        if method == "lasso":
            return lasso_path(part, ladder)
        return np.array(list(map(PathLasso(part, pathway).solve, ladder)))

    if penalty is None:  # the largest whose loss is within a standard error of the least
        fold = assign_folds(problem, TUNING_FOLDS, *run.seeds("penalty", 1))
        losses = held_out_losses(regression, fold, along_ladder)
        excess = losses - losses[losses.mean(axis=1).argmin()]
        mean, error = np.transpose([mean_and_error(row, units(problem)) for row in excess])
        penalty = float(ladder[mean <= error][0])
    how: dict[str, Any] = {"penalty": penalty}
    if method == "lasso":
        [effects] = lasso_path(regression, np.array([penalty]), EXACT)
    else:
        solver = PathLasso(regression, pathway)
        for larger in ladder[ladder > penalty]:
            solver.solve(larger)
        effects = solver.solve(penalty, EXACT)
        by_size = sorted(solver.active, key=lambda path: -np.linalg.norm(solver.active[path]))
        how["paths"] = tuple(tuple(pathway.nodes[node] for node in path) for path in by_size)
    return pathway.named(model.projection.from_regression(effects)), how
