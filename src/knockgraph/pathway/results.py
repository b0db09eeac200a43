"""From estimates to the records of a fit, with the warnings that they call for."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import scipy
from scipy.special import ndtri

from knockgraph import __version__
from knockgraph._runtime.errors import listing
from knockgraph._runtime.running import Run
from knockgraph.io.saved_fit import (
    EdgeEffect,
    Effect,
    GeneEffect,
    Groups,
    Intercepts,
    Sample,
    Settings,
)
from knockgraph.pathway.fit import PathwayFit
from knockgraph.pathway.inference.averaging import Model, PathwayEstimate
from knockgraph.pathway.inputs.matching import Matched
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.model.families import Counted
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.problem import Problem

_NORMAL_QUANTILES = ndtri((np.arange(64) + 0.5) / 64)
_ROLES = np.array(["", "founder", "parent", "founder, parent"])


def record_fit(
    matched: Matched, model: Model, estimate: PathwayEstimate, options: FitOptions, run: Run
) -> PathwayFit:
    """Give names to the estimates, and add the other random effects and the residuals."""
    problem, pathway, names = model.problem, model.problem.pathway, model.problem.pathway.genes
    gaussian, mean = problem.family.name == "gaussian", estimate.predictor.mean
    k = len(problem.fixed_names)
    fixed, genes, edges = np.split(estimate.table, [k, k + len(names)])
    roles = _ROLES[pathway.founders + 2 * pathway.parents].tolist()
    gene_rows = zip(genes.tolist(), names, roles, *np.array(problem.scaling).tolist(), strict=True)
    edge_rows = zip(edges.tolist(), np.array(names, object)[pathway.edges], strict=True)
    intercepts, groups, eta = _random_parts(model, mean, estimate.sigma2)
    extra = sum(part.variance for part in intercepts if part.column is None)
    fitted = problem.family.mean(eta + extra / 2)
    residuals = _residuals(problem, eta, estimate.sigma2 if gaussian else extra, run)
    of_samples = problem.y.tolist(), fitted.tolist(), residuals.tolist()
    method = model.method if gaussian else "Laplace ML"
    warnings = (*matched.fields["warnings"], *_warnings(model, fitted), *estimate.warnings)
    fields: dict[str, Any] = matched.fields | estimate.findings | {"warnings": warnings}
    return PathwayFit(
        **fields,
        family=problem.family.name,
        settings=Settings(
            options.model,
            "MCMC" if options.model == "bayes" else method,
            options.laplacian,
            options.residual or "independent",
            options.subject,
            options.time,
            run.seed,
            options.folds,
            {"knockgraph": __version__, "numpy": np.__version__, "scipy": scipy.__version__},
        ),
        fixed_effects=tuple(Effect(*row) for row in fixed.tolist()),
        gene_effects=tuple(GeneEffect(*row, *rest) for row, *rest in gene_rows),
        edge_effects=tuple(EdgeEffect(*row, *ends) for row, ends in edge_rows if row[1] > 0),
        intercepts=tuple(intercepts),
        groups=groups,
        samples=tuple(map(Sample, matched.samples, *of_samples)),
        n_samples=len(eta),
        predictor=pathway.named(mean) if options.model == "average" else None,
        sigma2=estimate.sigma2 if gaussian else None,
        phi=model.dependence.phi,
    )


def _random_parts(
    model: Model, coefficients: Array, sigma2: float
) -> tuple[list[Intercepts], Groups | None, Array]:
    """The other random effects, and the linear predictor with all but the overdispersion."""
    problem, factors = model.problem, model.dependence.parts.factors
    intercepts, groups, eta = [], None, problem.eta(coefficients)
    variances = (sigma2 * model.dependence.variances).tolist()
    parts = model.predict_parts(coefficients)
    for factor, variance, values in zip(factors, variances, parts, strict=True):
        if factor.column is None:
            intercepts.append(Intercepts(None, variance, {}))
        elif factor is problem.group:
            deviations = dict(zip(factor.levels, map(tuple, values.tolist()), strict=True))
            groups = Groups(factor.column, variance, deviations)
            eta += (problem.genes * values[factor.codes]).sum(axis=1)
        else:
            by_level = dict(zip(factor.levels, values.tolist(), strict=True))
            intercepts.append(Intercepts(factor.column, variance, by_level))
            eta += values[factor.codes]
    return intercepts, groups, eta


def _residuals(problem: Problem, eta: Array, variance: float, run: Run) -> Array:
    """``variance`` is the residual one, or the overdispersion.

    A whole-numbered response gets randomised quantile residuals (Dunn and Smyth 1996).
    """
    family, y = problem.family, problem.y
    if not isinstance(family, Counted):
        return (y - eta) / np.sqrt(variance)
    intercepts = np.sqrt(variance) * _NORMAL_QUANTILES if variance else np.zeros(1)
    means = family.mean(eta + intercepts[:, None])
    below, upto = (family.at_most(value, means).mean(axis=0) for value in (y - 1, y))
    share = np.random.default_rng(run.seeds("residuals", 1)[0]).random(len(y))
    return ndtri(np.clip(below + share * (upto - below), 1e-15, 1 - 1e-15))


def _warnings(model: Model, fitted: Array) -> Iterator[str]:
    problem, factors = model.problem, model.dependence.parts.factors
    n, k = model.design.fixed.shape
    if 4 * k > n:
        yield f"{k} fixed effects are many for {n} samples, so the estimates are noisy."
    if redundant := [name for name in problem.fixed_names if name not in model.design.names]:
        yield f"Dropped, being determined by the terms before: {listing(redundant)}."
    if alone := list(compress(problem.fixed_names, np.count_nonzero(problem.fixed, axis=0) == 1)):
        yield f"Only one sample has {listing(alone)}, so it adds nothing. Check the spelling."
    if problem.family.name == "binomial":
        ones, zeros = problem.genes[problem.y == 1], problem.genes[problem.y == 0]
        apart = (ones.min(axis=0) > zeros.max(axis=0)) | (ones.max(axis=0) < zeros.min(axis=0))
        if apart.any():
            yield (
                f"The outcome is separated by {listing(compress(problem.pathway.genes, apart))}: "
                "the two classes do not overlap there. Only the prior keeps the effects finite."
            )
    for factor in compress(factors, model.dependence.variances == 0):
        if name := factor.column:
            yield f"Boundary fit: the variance between the levels of {name!r} is estimated as zero."
    if problem.family.name == "poisson" and all(factor.column for factor in factors):
        dispersion = np.mean((problem.y - fitted) ** 2 / np.maximum(fitted, 1e-9))
        if dispersion > 1.5:
            yield (
                f"The counts vary {dispersion:.1f} times as much as Poisson counts would, so the "
                "intervals are too narrow. The default model allows for that."
            )
