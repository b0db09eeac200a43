"""The models that need no sampling: one prior, or the average over many."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from knockgraph._runtime.running import Run
from knockgraph.io.saved_fit import Cell
from knockgraph.pathway.inference.stacking import stack
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.model.design import ModelMatrices, build_design, literal_form
from knockgraph.pathway.model.gaussian import GaussianModel
from knockgraph.pathway.model.generalised import GeneralisedModel
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.mixed import Average, Maximum, Predictor, mix_cells
from knockgraph.pathway.model.priors import EffectPrior
from knockgraph.pathway.model.problem import Problem

Model = GaussianModel | GeneralisedModel

Z_95 = 1.96

REFERENCE = Cell(0.9, 0.5, 0.3)
"""The cell in which the averaged model estimates the dependence among samples."""


class PathwayEstimate(NamedTuple):
    """``table`` has each coefficient's effect, se and interval. ``findings`` go into the fit."""

    table: Array
    predictor: Predictor
    sigma2: float
    findings: dict[str, Any]
    warnings: list[str]


def core_form(problem: Problem, options: FitOptions) -> tuple[ModelMatrices, EffectPrior]:
    """The design, and the prior under which the dependence among samples is estimated."""
    if options.model == "literal":
        return literal_form(problem)
    cells = problem.pathway.cells(options.grid)
    cell, interacting = cells[0], any(cell.e for cell in cells)
    if options.model == "average":
        cell = Cell(REFERENCE.rho, REFERENCE.a, REFERENCE.e * interacting)
    elif options.model == "bayes":
        cell = Cell(min(cell.rho, 0.99), 0, 0)
    return build_design(problem, random_edges=interacting), problem.pathway.prior(cell)


def fit_model(
    problem: Problem, design: ModelMatrices, prior: EffectPrior, method: str | None = None
) -> Model:
    if problem.family.name == "gaussian":
        return GaussianModel.fit(problem, design, prior, method or "REML")
    return GeneralisedModel.fit(problem, design, prior)


def solve(model: Model, options: FitOptions, run: Run) -> PathwayEstimate:
    """The average over the cells beside the best one's maximum, or the one prior's maximum."""
    pathway = model.problem.pathway
    weights: dict[Cell, float] = {}
    moments: Average | Maximum
    if options.model == "average":
        averages = average_cells(model, options, run)
        moments = average = mix_cells(averages.values())
        shares = softmax([each.log_evidence for each in averages.values()])
        weights = dict(zip(averages, shares.tolist(), strict=True))
        cell = max(weights, key=weights.__getitem__)
        maximum, predictor = model.maximum(pathway.prior(cell)), stack(model, averages)
    else:
        cell, [average] = pathway.cells(options.grid)[0], model.averages([model.prior])
        moments = maximum = model.maximum(model.prior)
        predictor = Predictor(maximum.mean, average.held_out)
    converged = model.converged and moments.converged and maximum.converged
    findings: dict[str, Any] = {
        "loglik": maximum.loglik,
        "log_evidence": average.log_evidence,
        "cell_weights": tuple(weights.items()),
        "tau": maximum.tau,
        "share": moments.share,
        "on_boundary": maximum.on_boundary,
        "converged": converged,
    }
    if options.model != "literal":
        findings["cell"] = cell
        findings["log_bayes_factor"] = average.log_evidence - model.null().log_evidence
    mean, se = moments.mean, np.sqrt(moments.variance)
    table = np.column_stack([mean, se, mean - Z_95 * se, mean + Z_95 * se])
    warnings = list(_warnings(moments, converged))
    return PathwayEstimate(table, predictor, maximum.sigma2, findings, warnings)


def average_cells(model: Model, options: FitOptions, run: Run) -> dict[Cell, Average]:
    """Under each cell, the average over the share. Those of one ρ share a kernel, and a task."""
    cells = model.problem.pathway.cells(options.grid)
    by_rho = [[cell for cell in cells if cell.rho == rho] for rho in options.grid["rho"]]
    found: dict[Cell, Average] = {}
    for some in run.map(partial(_averages, model), by_rho):
        found |= some
        run.report("Averaging over priors", len(found), len(cells))
    return {cell: found[cell] for cell in cells}


def _averages(model: Model, cells: list[Cell]) -> dict[Cell, Average]:
    return dict(zip(cells, model.averages(map(model.problem.pathway.prior, cells)), strict=True))


def _warnings(moments: Average | Maximum, converged: bool) -> Iterator[str]:
    if isinstance(moments, Average):
        if moments.at_top > 0.1:
            yield (
                "The genes can fit these samples almost without error, so it is the prior that "
                "limits the size of the effects. Trust their signs more than their sizes."
            )
    elif not moments.tau:
        yield (
            "Boundary fit: the pathway's variance is estimated as zero, so this is the ordinary "
            "regression on the fixed effects. Its intervals leave out the uncertainty of that "
            "variance; those of the default model do not."
        )
    elif moments.on_boundary:
        yield (
            "Boundary fit: the pathway's variance is at the top of its range, because the genes "
            "fit the response almost exactly. The default model is safer."
        )
    if not converged:
        yield "The fit failed to converge, so its numbers may be wrong."
