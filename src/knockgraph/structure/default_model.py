"""The default for continuous data with experiments: the screen model or the DAG model.

docs/screens.md explains both, and how one is chosen.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.data.preparation.gene_choice import Genes
from knockgraph.data.preparation.prepare import prepare
from knockgraph.effects.estimation import estimate
from knockgraph.effects.table import Effects
from knockgraph.graph.dag import Matrix
from knockgraph.structure.dag_model.building import LEAST_TRUST, Screen, screen_score
from knockgraph.structure.dag_model.covariation import (
    FEWEST_DEGREES,
    Covariation,
    measure_covariation,
    rows_to_correlate,
)
from knockgraph.structure.dag_model.draws import listed_edges, weighted_draws
from knockgraph.structure.learning import LearningOptions, reported_graph, sum_over_dags
from knockgraph.structure.numerics import Records
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.scores.priors import fixed_by_knowledge, make_prior
from knockgraph.structure.screen.constants import CLEAR
from knockgraph.structure.screen.graphs import DRAWN_EDGE
from knockgraph.structure.screen.knowledge import Knowledge
from knockgraph.structure.screen.noise import widening_notes
from knockgraph.structure.screen.observed import Observed
from knockgraph.structure.screen.programs import Programs
from knockgraph.structure.screen.sampler import default_budget, sample_screen

Model = Literal["screen", "dag"]

MOST_CORRELATED = 500
"""Of more genes, only the most responsive are correlated, unless a DAG is asked for."""

_MOST_IN_A_DAG = 2000
_ROWS_PER_VARIABLE = 2
_SLIGHT = 0.15
"""A correlation that the typical pair of a sparse network stays under."""

_SINGLE_PRECISION_FROM = 3000
_QUICK_SWEEPS, _QUICK_DRAWS = 64, 32


@dataclass(frozen=True, eq=False)
class Fit:
    """A posterior over graphs, with weights in the units of the effects.

    An unmeasured gene counts −1 when it is knocked down, and a drug +1.

    Attributes
    ----------
    listed, drawn
        The edges of the table; and those of the posterior's samples, with weights.
    known, named
        The edges whose reverse knowledge rules out; those that it requires or gives a probability.
    reported
        The one DAG that stands for a sum over DAGs. None for the screen model.
    programs, off_target_rate
        What the screen model finds beside the edges.
    """

    posterior: Posterior
    listed: Records
    known: sparse.csr_array
    named: sparse.csr_array
    reported: Matrix | None
    notes: tuple[str, ...]
    drawn: Records = field(default_factory=lambda: np.empty(0, DRAWN_EDGE))
    programs: Programs | None = None
    off_target_rate: float | None = None


def prepare_screen(
    data: Dataset, model: str, run: Run, *, genes: Genes = None, transform: str = "auto"
) -> tuple[Screen, tuple[str, ...]]:
    """With notes on what was done. The options are `prepare`'s, but all genes are kept."""
    values = data
    if genes is not None or data.scale != "counts" or transform != "auto":
        # Batches and subjects are left to the effects, which allow for them in their errors.
        bare = replace(data, covariates=None, subjects=(), subject_of_row=None)
        prepared = prepare(bare, run, genes="all" if genes is None else genes, transform=transform)
        kept = {name: getattr(data, name) for name in ("covariates", "subjects", "subject_of_row")}
        values = replace(prepared, **kept)
    if transform == "auto" and (data.scale == "counts" or values.transform == "none"):
        effects = estimate(data, run)
        if values.variables != data.variables:
            effects = effects.select(values.variables)
    else:
        effects = estimate(values, run, recount=False)
    effects = with_phenotypes(effects)
    most = _MOST_IN_A_DAG if model == "dag" else MOST_CORRELATED
    responsive = _most_responsive(values.with_phenotypes(), effects, most)
    covariation = covariation_of(responsive, transform, run)
    notes = (*values.notes, *effects.notes, *(covariation.notes if covariation else ()))
    return Screen(effects, covariation, data.inert), tuple(dict.fromkeys(notes))


def covariation_of(data: Dataset, transform: str, run: Run) -> Covariation | None:
    """None if the conditions have too few rows."""
    part = rows_to_correlate(data)
    if part is None or part.n_rows - len(part.conditions) < FEWEST_DEGREES:
        return None
    return measure_covariation(prepare(part, run, genes="all", transform=transform), run)


def with_phenotypes(effects: Effects) -> Effects:
    """Phenotypes become further columns, so that they can be leaves, and keep their own table."""
    if set(effects.phenotype_columns) <= set(effects.genes):
        return effects
    return replace(effects.with_phenotypes(), phenotypes=effects.phenotypes)


def _most_responsive(data: Dataset, effects: Effects, most: int) -> Dataset:
    if len(data.variables) <= most:
        return data
    strongest = (effects.change.abs() / effects.se).max().fillna(0).to_numpy()
    chosen = np.sort(np.argsort(-strongest, kind="stable")[:most])
    return data.select([data.variables[k] for k in chosen])


def choose_model(screen: Screen, chosen: LearningOptions) -> tuple[Model, str]:
    """The DAG model if its assumptions hold, and otherwise the screen model; and why."""
    if chosen.model != "auto":
        if chosen.model == "dag" and len(screen.effects.genes) > _MOST_IN_A_DAG:
            raise InputError(
                f"The DAG model takes at most {_MOST_IN_A_DAG:,} genes. Keep fewer with the genes "
                "option, or use model='screen'."
            )
        model: Model = "dag" if chosen.model == "dag" else "screen"
        return model, f"The {model.replace('dag', 'DAG')} model was fitted, as asked."
    if objection := _against_a_dag(screen, chosen):
        return "screen", f"The screen model was fitted, because {objection}."
    assert screen.trust is not None
    why = "the experiments bear out" if screen.trust.tests else "no experiment contradicts"
    return "dag", (
        f"The DAG model was fitted, because {why} what the covariation within conditions "
        "predicts, and none shows strong feedback."
    )


def _against_a_dag(screen: Screen, chosen: LearningOptions) -> str:
    covariation, effects = screen.covariation, screen.effects
    if len(effects.contexts) > 1:
        return "there are several contexts to compare"
    if covariation is None:
        return "the data hold too few replicates to show how genes vary together"
    if screen.trust is None or covariation.rows < _ROWS_PER_VARIABLE * len(effects.genes):
        return "the genes are too many for their covariation to show edges"
    if screen.trust.share < LEAST_TRUST:
        if screen.trust.tests:
            return "the experiments do not bear out what the covariation within conditions predicts"
        return "the values are too noisy for their covariation to show edges"
    if not screen.trust.tests and covariation.background**2 > _SLIGHT**2 + 2 / covariation.rows:
        return "most pairs covary, as under a hidden cause, and no experiment tests what that means"
    observed, (change, variance, *_) = screen.observed, screen.means
    genes, conditions = (part[observed.alone & observed.worked] for part in observed.hits)
    moved = (change**2 > CLEAR**2 * variance)[genes][:, conditions] & (genes[:, None] != genes)
    if len(loops := np.argwhere(moved & moved.T)):
        a, b = (observed.nodes[genes[k]] for k in loops[0])
        return f"the experiments show feedback, as between {a} and {b}"
    try:
        measured = np.arange(len(observed.nodes)) < observed.genes
        chosen.make_prior(observed.nodes, measured & ~np.eye(len(measured), dtype=bool))
    except InputError:
        return "no graph without cycles can hold the required edges"
    return ""


def fit_model(
    screen: Screen,
    model: Model,
    chosen: LearningOptions,
    ties: np.ndarray,
    run: Run,
    quick: bool = False,
) -> Fit:
    """A ``quick`` fit only checks another. Of two tied genes, the lower in ``ties`` leads."""
    if model == "screen":
        return _fit_screen(screen.observed, chosen, run, quick)
    if quick:
        chosen = replace(chosen, inference={"max_sweeps": _QUICK_SWEEPS})
    score, size = screen_score(screen), len(screen.observed.nodes)
    prior = chosen.make_prior(score.nodes, score.allowed)
    posterior = sum_over_dags(score, prior, chosen.sized_for(size), run)
    reported = reported_graph(posterior.probabilities, prior, np.pad(ties, (0, size - len(ties))))
    rng = np.random.default_rng(run.seeds("weights", 1)[0])

    def regress(child: int, parents: tuple[int, ...]) -> dict[int, tuple[float, float]]:
        family = score.fit(child, parents)
        moments = zip(family.slopes, family.covariance.diagonal(), strict=True)
        return dict(zip(parents, moments, strict=True))

    return Fit(
        posterior=posterior,
        listed=listed_edges(regress, posterior.probabilities, reported),
        drawn=weighted_draws(score, posterior, rng),
        known=sparse.csr_array(fixed_by_knowledge(prior, score.allowed)),
        named=sparse.csr_array(Knowledge(size, prior).named),
        reported=reported,
        notes=score.notes + widening_notes(screen.means.reliability),
    )


def _fit_screen(observed: Observed, chosen: LearningOptions, run: Run, quick: bool) -> Fit:
    (size, conditions), budget = observed.change.shape, default_budget(observed)
    knowledge, known = _knowledge(observed, chosen)
    given = {k: v for k, v in chosen.inference.items() if k != "posterior" and v is not None}
    budget = replace(budget, **given)
    if quick:
        sweeps = max(min(budget.run_sweeps, budget.max_sweeps) // 2, 1)
        chains = default_budget(observed).chains // 4
        budget = replace(budget, chains=chains, max_sweeps=sweeps, draws=_QUICK_DRAWS)
    require_memory(
        size * conditions * (16 + 16 * min(run.threads, budget.chains)) + 5 * size**2,
        f"A network of {size:,} nodes from {conditions:,} perturbations",
        "Use fewer threads, or keep fewer genes with the genes option.",
    )
    graphs, (loading, activity), reliability, rate, convergence = sample_screen(
        observed, knowledge, budget, run
    )
    warnings = []
    if convergence.stopped_by != "agreement":
        option = "max_sweeps" if convergence.stopped_by == "budget" else "time_limit"
        warnings.append(
            f"The {convergence.stopped_by} ended the runs before they agreed: a reported edge's "
            f"probability has a typical standard error of {convergence.disagreement:.2f}. An edge "
            f"that only some runs hold gets that share as its probability. Raise {option}."
        )
    kind = np.float32 if size > _SINGLE_PRECISION_FROM else np.float64
    dense = graphs.probability.astype(kind).toarray()
    return Fit(
        posterior=Posterior("mcmc", dense, graphs.samples(), convergence, tuple(warnings)),
        listed=graphs.listed(observed.unit),
        drawn=graphs.drawn_in(observed.unit),
        known=known,
        named=known if knowledge.prior is None else sparse.csr_array(knowledge.named),
        reported=None,
        programs=Programs(loading * observed.unit[:, None].astype(np.float32), activity)
        if len(activity)
        else None,
        off_target_rate=rate,
        notes=widening_notes(reliability),
    )


def _knowledge(observed: Observed, chosen: LearningOptions) -> tuple[Knowledge, sparse.csr_array]:
    """With the edges whose reverse it rules out."""
    size = len(observed.nodes)
    empty = (
        v is None or (isinstance(v, tuple | list) and not v) for v in chosen.knowledge.values()
    )
    if chosen.prior == "sparse" and all(empty):
        return Knowledge(size), sparse.csr_array((size, size), dtype=bool)
    allowed = np.outer(observed.measured | observed.tested, observed.regulated)
    np.fill_diagonal(allowed, False)
    prior = make_prior(observed.nodes, allowed, chosen.prior, False, **chosen.knowledge)
    return Knowledge(size, prior), sparse.csr_array(fixed_by_knowledge(prior, allowed))
