"""Two calibrated tests: whether a pathway matters, and whether its wiring does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from knockgraph._runtime.running import Run
from knockgraph.io.saved_fit import Cell, Significance, TestName
from knockgraph.pathway.inference.averaging import Model
from knockgraph.pathway.inference.penalties import covariates_alone
from knockgraph.pathway.inputs.options import GRID, FitOptions
from knockgraph.pathway.model.design import ModelMatrices, build_design, single_genes
from knockgraph.pathway.model.families import Counted, Gaussian
from knockgraph.pathway.model.gaussian import GaussianModel, Profile, ReducedResponses
from knockgraph.pathway.model.matrices import Array, Sparse
from knockgraph.pathway.model.mixed import log_sum_exp
from knockgraph.pathway.model.priors import NO_PATHWAY, EffectPrior
from knockgraph.pathway.model.problem import Problem
from knockgraph.pathway.model.spectrum import Projection

RESAMPLES = 999
BATCH = 250
SCORE_CELL = Cell(0.9, 0.5, 0)
WIRED = (0.5, 0.9, 0.99)
MIN_FREEDOM = 5
SWAPS_PER_EDGE = 10


def run_tests(model: Model, options: FitOptions, run: Run) -> tuple[Significance, ...]:
    resamples = options.resamples or RESAMPLES
    is_default = options.model == "average" and options.e is None
    run.report("Testing", 0, 1)
    related = pathway_test(model.problem, resamples, run, model if is_default else None)
    return related, wiring_test(model.problem, resamples, options.rewirings, run)


def pathway_test(
    problem: Problem, resamples: int, run: Run, fitted: Model | None = None
) -> Significance:
    """Whether the genes explain anything beyond the covariates, by permuting whitened residuals.

    A Gaussian response's statistic is the default model's log Bayes factor, for which the
    decompositions of the ``fitted`` default model serve if the samples are independent. That of a
    binary or count response is the score statistic of one cell.
    """
    pathway, counted = problem.pathway, isinstance(problem.family, Counted)
    if isinstance(fitted, GaussianModel) and problem.independent:
        projection = fitted.projection
    else:
        projection = null_model(problem, build_design(problem, random_edges=not counted)).projection
    residuals = projection.residuals(projection.design.y)
    rng = np.random.default_rng(run.seeds("pathway test", 1)[0])

    def permuted(count: int) -> Array:
        return rng.permuted(np.tile(residuals, (count, 1)), axis=1).T

    responses = _responses(projection, permuted, resamples)
    if counted:
        score = Profile(responses, pathway.prior(SCORE_CELL))
        statistics = np.square(score.z) @ score.spectrum.values
        statistics /= np.maximum(responses.squares, 1e-300)
    else:
        statistics = _evidence(responses, list(map(pathway.prior, pathway.cells(GRID))), run)
        statistics -= Profile(responses, NO_PATHWAY).reml(np.zeros(1))[:, 0]
    return _result("pathway", "Is it related to the response?", statistics)


def null_model(problem: Problem, design: ModelMatrices) -> GaussianModel:
    """The linear model without genes. A binary or count response is replaced by residuals."""
    if isinstance(problem.family, Counted):
        fitted = problem.family.mean(problem.fixed @ covariates_alone(problem))
        design = replace(design, y=design.y - fitted)
    # Groups' own gene effects are part of what is tested, so the null has none.
    return _linear_model(replace(problem, group=None), design, NO_PATHWAY)


def wiring_test(problem: Problem, resamples: int, rewirings: int, run: Run) -> Significance:
    """Whether the graph's prior beats ridge, or rewired graphs, by simulating from fitted ridge.

    The response's parents and the sum of the other genes are fixed effects, since any graph with
    those would beat ridge. Binary and count responses are tested by their linear approximation.
    """
    pathway = problem.pathway
    question = f"Does its wiring beat {'rewired graphs' if rewirings else 'ridge'}?"
    untestable, others = Significance("wiring", question, None, None, 0), ~pathway.parents
    if others.sum() < 3 or len(problem.y) - pathway.parents.sum() < MIN_FREEDOM:
        return untestable
    sums = single_genes(pathway, pathway.parents) | {"(the other genes)": others.astype(float)}
    design = build_design(problem, fixed_genes=sums)
    if problem.family.name == "poisson":
        design = replace(design, y=np.log1p(design.y))
    if len(design.y) - design.fixed.shape[1] < MIN_FREEDOM:
        return untestable
    ridge = pathway.prior(Cell(0, 0, 0))
    model = _linear_model(problem, design, ridge)
    projection, fitted = model.projection, model.maximum(ridge)
    rng = np.random.default_rng(run.seeds("wiring test", 1)[0])
    rewired = [Sparse(rewire(pathway.wiring.toarray(), rng)) for _ in range(rewirings)]
    if rewired and not any((wiring != pathway.wiring).nnz for wiring in rewired):
        return untestable

    def simulated(count: int) -> Array:
        effects = np.sqrt(fitted.tau / fitted.sigma2) * rng.standard_normal((len(others), count))
        return projection.terms @ effects + rng.standard_normal((projection.n, count))

    responses = _responses(projection, simulated, resamples)
    wired = [pathway.prior(Cell(rho, 0, 0)) for rho in WIRED]
    rivals = [pathway.rewired(wiring, rho) for wiring in rewired for rho in WIRED]
    statistics = _evidence(responses, wired, run) - _evidence(responses, rivals or [ridge], run)
    return _result("wiring", question, statistics)


def rewire(wiring: Array, rng: np.random.Generator) -> Array:
    """Swap the ends of pairs of edges: degrees stay, and each edge keeps its weight and sign."""
    wiring = wiring.copy()
    ends = np.argwhere(np.triu(wiring)).tolist()
    attempts = SWAPS_PER_EDGE * len(ends)
    picks = rng.integers([max(len(ends), 1)] * 2 + [2], size=(attempts, 3))
    for first, second, flip in picks.tolist():
        (a, b), (c, d) = ends[first], ends[second][:: 1 - 2 * flip]
        if len({a, b, c, d}) == 4 and not wiring[a, d] and not wiring[c, b]:
            wiring[a, d] = wiring[d, a] = wiring[a, b]
            wiring[c, b] = wiring[b, c] = wiring[c, d]
            wiring[a, b] = wiring[b, a] = wiring[c, d] = wiring[d, c] = 0
            ends[first], ends[second] = [a, d], [c, b]
    return wiring


def _linear_model(problem: Problem, design: ModelMatrices, prior: EffectPrior) -> GaussianModel:
    """A Gaussian fit, whatever the family. Its residual variance absorbs any overdispersion."""
    named = tuple(factor for factor in problem.intercepts if factor.column)
    return GaussianModel.fit(replace(problem, family=Gaussian(), intercepts=named), design, prior)


def _responses(
    projection: Projection, draw: Callable[[int], Array], resamples: int
) -> ReducedResponses:
    """The observed response first, and then the resampled ones."""
    sizes = (min(BATCH, resamples - done) for done in range(0, resamples, BATCH))
    return ReducedResponses(projection, chain([projection.design.y[:, None]], map(draw, sizes)))


def _evidence(responses: ReducedResponses, priors: Sequence[EffectPrior], run: Run) -> Array:
    """Each response's log evidence, averaged over some priors."""
    each = list(run.map(partial(_evidence_under, responses), priors))
    return log_sum_exp(np.column_stack(each)) - np.log(len(priors))


def _evidence_under(responses: ReducedResponses, prior: EffectPrior) -> Array:
    return Profile(responses, prior).log_evidence()


def _result(test: TestName, question: str, statistics: Array) -> Significance:
    observed = float(statistics[0])
    as_large = ~(statistics < observed - 1e-9 * max(abs(observed), 1))
    return Significance(test, question, observed, float(as_large.mean()), len(statistics) - 1)
