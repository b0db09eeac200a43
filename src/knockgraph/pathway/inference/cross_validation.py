"""How well a fit predicts new samples: the variance explained, and the loss beside rivals."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.running import Run
from knockgraph.io.saved_fit import HeldOut
from knockgraph.pathway.inference.averaging import Model, average_cells, core_form, fit_model
from knockgraph.pathway.inference.bayes import sample_posterior
from knockgraph.pathway.inference.penalties import (
    Regression,
    covariates_alone,
    held_out_losses,
    lasso_path,
)
from knockgraph.pathway.inference.stacking import stack
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.model.dependence import Dependence, RandomParts
from knockgraph.pathway.model.design import build_design, check_design
from knockgraph.pathway.model.matrices import Array, Index
from knockgraph.pathway.model.priors import NO_PATHWAY
from knockgraph.pathway.model.problem import Problem, linear_predictor, standardise
from knockgraph.pathway.model.spectrum import Projection

TUNING_FOLDS = 5
METHODS = ("pathway", "ridge", "lasso", "no genes")
RIDGE_ODDS = np.geomspace(1e-3, 1e3, 19)
"""The genes' total prior variance, as a multiple of the noise."""

LASSO_PENALTIES = np.geomspace(1, 0.01, 19)


def units(problem: Problem) -> Index:
    """Each sample's independent unit, numbered from 0: its subject, or else itself."""
    if problem.subject:
        return np.unique(problem.subject.codes, return_inverse=True)[1]
    return np.arange(len(problem.y))


def assign_folds(problem: Problem, folds: int, seed: np.random.SeedSequence) -> Index:
    """Each sample's fold. Subjects stay whole, and a binary response's classes are spread."""
    unit = units(problem)
    order = np.random.default_rng(seed).permutation(unit.max() + 1)
    if problem.family.name == "binomial":
        rate = np.bincount(unit, problem.y) / np.bincount(unit)
        order = order[np.argsort(rate[order], kind="stable")]
    return (np.argsort(order) % folds)[unit]


def mean_and_error(values: Array, unit: Index) -> tuple[float, float]:
    """The standard error allows for the values of one unit being alike."""
    totals = np.bincount(unit, values - values.mean())
    error = np.sqrt(totals @ totals * len(totals) / max(len(totals) - 1, 1)) / len(values)
    return float(values.mean()), float(error)


def check_folds(problem: Problem, folds: int) -> None:
    if problem.family.name == "binomial" and min(problem.y.sum(), (1 - problem.y).sum()) < 3:
        raise InputError("Cross-validation needs at least three samples of each outcome.")
    count, smallest = units(problem).max() + 1, len(problem.y) * (folds - 1) // folds
    if folds > count or smallest < problem.fixed.shape[1] + 2 * TUNING_FOLDS:
        unit = "subjects" if problem.subject else "samples"
        raise InputError(
            f"{count} {unit} are too few to cross-validate in {folds} folds. Each fold must have "
            f"one, and must leave {2 * TUNING_FOLDS} samples more than there are fixed effects."
        )


def cross_validate(
    problem: Problem, folds: int, options: FitOptions, run: Run
) -> tuple[HeldOut, ...]:
    """Everything is estimated anew in each fold: the scaling, the variances and the penalties."""
    fold, unit = assign_folds(problem, folds, *run.seeds("folds", 1)), units(problem)
    etas = np.empty((len(METHODS), len(fold)))
    task = partial(_beside_rivals, problem, options, fold, run.seed)
    for number, of_fold in enumerate(run.map(task, range(folds))):
        etas[:, fold == number] = of_fold
        run.report("Cross-validating", number + 1, folds)
    losses = problem.family.loss(problem.y, etas)
    return tuple(
        HeldOut(method, *mean_and_error(loss, unit), *mean_and_error(loss - losses[0], unit))
        for method, loss in zip(METHODS, losses, strict=True)
    )


def _beside_rivals(
    problem: Problem, options: FitOptions, fold: Index, seed: int, number: int
) -> Array:
    """A fold's linear predictors, by each of the `METHODS`. Covariates are never penalised."""
    train, test = (problem.take(np.flatnonzero(rows)) for rows in (fold != number, fold == number))
    model, run = fit_model(train, *core_form(train, options), options.method), Run(seed=seed)
    projection = Projection(build_design(train))
    regression = Regression.of(projection, train.family)
    inner = assign_folds(train, TUNING_FOLDS, run.seeds("tuning", number + 1)[-1])

    def tuned(path: Callable[[Regression, Array], Array], ladder: Array) -> Array:
        losses = held_out_losses(regression, inner, lambda part: path(part, ladder))
        return path(regression, ladder[: losses.mean(axis=1).argmin() + 1])[-1]

    ridge = tuned(Regression.ridge_path, RIDGE_ODDS * train.family.noise / regression.p)
    lasso = tuned(lasso_path, LASSO_PENALTIES * regression.largest_penalty())
    rivals = map(projection.from_regression, (ridge, lasso, regression.without_genes()))
    genes = standardise(test.expression, *train.scaling)
    etas = [linear_predictor(each, test.fixed, genes, train.pathway.edges) for each in rivals]
    return np.array([_predicted(model, test, options, run), *etas])


def _predicted(model: Model, test: Problem, options: FitOptions, run: Run) -> Array:
    """The linear predictor of new samples, whose random intercepts are unknown."""
    if options.model == "average":
        mean = stack(model, average_cells(model, options, run)).mean
    elif options.model == "bayes":
        mean = sample_posterior(model, options, run).predictor.mean
    else:
        mean = model.maximum(model.prior).mean
    genes = standardise(test.expression, *model.problem.scaling)
    eta = linear_predictor(mean, test.fixed, genes, test.pathway.edges)
    if test.group:
        eta += (genes * model.predict_parts(mean)[-1][test.group.codes]).sum(axis=1)
    return eta + model.mean_shift


def variance_explained(
    model: Model, held_out: Array, options: FitOptions, run: Run
) -> float | None:
    """The share of the covariates' squared error on new samples that the genes remove.

    Independent samples were ``held_out`` one by one, which cost no further fit. Others are left
    out by subject, in folds that keep the dependence as it is.
    """
    problem = model.problem
    if problem.independent:
        alone = model
        if problem.intercepts or options.model == "literal":
            # Without the genes, overdispersion is larger, and the literal model's X is smaller.
            alone = fit_model(problem, build_design(problem), NO_PATHWAY)
        y, ours = problem.y[model.projection.left_out], held_out + model.mean_shift
        null = alone.null().held_out + alone.mean_shift
    else:
        folds = min(TUNING_FOLDS, int(units(problem).max()) + 1)
        fold = assign_folds(problem, folds, *run.seeds("folds", 1))
        try:
            found = list(run.map(partial(_with_and_without, model, options, fold), range(folds)))
        except InputError:
            return None
        y, ours, null = np.hstack(found)
    with_genes, without = (np.square(y - problem.family.mean(eta)).sum() for eta in (ours, null))
    return float(1 - with_genes / without)


def _with_and_without(whole: Model, options: FitOptions, fold: Index, number: int) -> Array:
    """A fold's responses, and their linear predictors with the genes and without."""
    problem, options = whole.problem, copy(options)
    train, test = (problem.take(np.flatnonzero(rows)) for rows in (fold != number, fold == number))
    design, prior = core_form(train, options)
    check_design(train, design, options.model)
    dependence = Dependence(RandomParts(train, prior), whole.dependence.parameters)
    model = type(whole)(train, design, prior, dependence)
    # Sampling in every fold would cost too much, and the best fit of the same prior is near.
    options.model = "proper" if options.model == "bayes" else options.model
    null = test.fixed @ covariates_alone(train)
    return np.array([test.y, _predicted(model, test, options, Run()), null])
