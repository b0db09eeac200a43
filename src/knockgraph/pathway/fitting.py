"""Fitting a response on a pathway, from users' input to the finished fit."""

from typing import Any

from msgspec.structs import replace

from knockgraph._runtime.running import Run, one_blas_thread
from knockgraph.graph.reading import GraphSource
from knockgraph.pathway.fit import PathwayFit
from knockgraph.pathway.inference.averaging import core_form, fit_model, solve
from knockgraph.pathway.inference.bayes import sample_posterior
from knockgraph.pathway.inference.competitive import Competitors
from knockgraph.pathway.inference.cross_validation import (
    check_folds,
    cross_validate,
    variance_explained,
)
from knockgraph.pathway.inference.selection import check_selection, select
from knockgraph.pathway.inference.significance import run_tests
from knockgraph.pathway.inputs.matching import Matched, match_pathway
from knockgraph.pathway.inputs.options import FitOptions, read_options
from knockgraph.pathway.inputs.pathways import read_one_pathway
from knockgraph.pathway.inputs.samples import Data
from knockgraph.pathway.inputs.study import Study
from knockgraph.pathway.model.design import check_design
from knockgraph.pathway.results import record_fit


@one_blas_thread
def fit_pathway(
    data: Data,
    graph: GraphSource,
    response: str = "y",
    covariates: Any = (),
    family: str = "auto",
    model: str = "average",
    *,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> PathwayFit:
    """Fit a phenotype on a known pathway by Heisterkamp's mixed model.

    The genes' effects are random, and genes that are joined in the pathway have similar effects:
    their prior precision comes from the Laplacian of its moral graph.

    Parameters
    ----------
    data
        A file or a DataFrame with a row per sample, or a list of them to join by sample name,
        such as expression and phenotype. Genes in rows are recognised. An `Effects` gives a
        sample per perturbation.
    graph
        Anything that `read_graph` takes, or a list of genes. The response's node is the one named
        like it, or Y; with neither, the pathway's end genes point at the response.
    response
        The column of the outcome.
    covariates
        Columns to adjust for. Text is categorical.
    family
        "gaussian", "binomial" or "poisson". By default, two values are binomial, and whole
        numbers that reach down to 0 or 1 are counts.
    model
        "average" over 24 priors and the variance; "proper", with one prior; the paper's
        "literal" model; or full "bayes", with uncertain edge weights.
    seed, threads
        The seed of resampling and of folds, and the number of threads.

    Other Parameters
    ----------------
    rho, a, e
        The proper model's reliance on the wiring (0.9), share for the response's parents (0) and
        share for interactions (0). The averaged model takes lists, and full Bayes takes rho.
    method
        "REML" or, for one Gaussian model, "ML".
    laplacian
        "normalised" or "combinatorial".
    event
        The value of a binary response that counts as 1.
    categorical
        Covariates whose numbers are labels.
    ignore
        Genes to take as unmeasured.
    sheet
        The sheet of the first table, if it is a workbook.
    scale
        "counts", "linear", "log" or "log2": what the genes' values are, if they do not show it.
        Counts are divided by their depth, and they and skewed linear values are log-transformed.
    gene_ids
        A table of identifiers and symbols, for genes that are neither human nor mouse.
    background
        A network that supplies the edges of a set of genes.
    subject, time, residual
        Repeated measures. A subject gets a "random_intercept" or, with a time, "ar1" residuals,
        unless ``residual`` is another of these, "compound_symmetry" or "independent".
    random
        Further columns with a random intercept, such as a batch. They may be crossed.
    group
        A column whose groups each have their own intercept and their own gene effects.
    overdispersion
        Whether each count has a random intercept, as it has by default in the averaged model.
    tests, resamples, rewirings
        Whether to test that the pathway is related to the response, that its wiring helps, and
        that it stands out from other genes; with how many resamples (999); and against how many
        rewired graphs, instead of against ridge.
    folds
        Cross-validate in this many folds, beside ridge and the lasso.
    select, penalty
        Select edges by "gbic" or "bic", genes by the "lasso", or whole "paths" by the group
        lasso. The penalty of the last two is by default chosen by cross-validation.
    chains, draws
        For full Bayes: 4 chains of 1,000 draws.
    executor, progress
        As for `learn`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> table = pd.DataFrame({"A": a, "B": b, "y": a + b + noise})
    >>> fit_pathway(table, [("A", "B"), ("B", "Y")]).genes["lower"].gt(0.5).all().item()
    True
    """
    given = {"response": response, "covariates": covariates, "family": family, "model": model}
    options, run = read_options(seed, threads, **given, **settings)
    graph = read_one_pathway(graph, options)
    study = Study(data, [graph], options)
    matched = match_pathway(study, graph)
    fit = fit_matched(matched, options, run)
    if not options.tests:
        return fit
    return with_competitive_test(fit, Competitors(matched.problem, *study.with_other_genes()))


def fit_matched(matched: Matched, options: FitOptions, run: Run) -> PathwayFit:
    """Refuse what cannot be done, fit the model, and add whatever else was asked for."""
    problem = matched.problem
    design, prior = core_form(problem, options)
    check_design(problem, design, options.model)
    if options.select:
        check_selection(problem, options.select)
    if options.folds:
        check_folds(problem, options.folds)
    model = fit_model(problem, design, prior, options.method)
    estimate = (sample_posterior if options.model == "bayes" else solve)(model, options, run)
    fit = record_fit(matched, model, estimate, options, run)
    return replace(
        fit,
        variance_explained=variance_explained(model, estimate.predictor.held_out, options, run),
        selection=select(model, fit, options, run) if options.select else None,
        significance=run_tests(model, options, run) if options.tests else (),
        held_out=cross_validate(problem, options.folds, options, run) if options.folds else (),
    )


def with_competitive_test(fit: PathwayFit, competitors: Competitors) -> PathwayFit:
    test = competitors.test([gene.gene for gene in fit.gene_effects])
    return replace(fit, significance=(*fit.significance, test))
