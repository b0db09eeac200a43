"""The default model for continuous data and counts, from a screen to its posterior.

    y = (u + e)(I − G)⁻¹ + programs + noise

docs/screens.md explains each term and gives the constants.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.options import Options
from knockgraph._runtime.running import Run
from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.posterior.inference import check_inference
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.scores.priors import fixed_by_knowledge, make_prior
from knockgraph.structure.screen import findings
from knockgraph.structure.screen.graphs import Graphs, entries
from knockgraph.structure.screen.held_out import Fold, default_folds, finished, hold_out
from knockgraph.structure.screen.inference import Inference, Plan, infer_graphs
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.means.sampler import default_budget
from knockgraph.structure.screen.observed import RESPONSE, Observed, observe
from knockgraph.structure.screen.own_experiments import moved_by_own_experiment
from knockgraph.structure.screen.screen import Screen, trust_note
from knockgraph.structure.search.methods import choose_method
from knockgraph.structure.search.problem import Method

LEAST_LISTED = 0.01
_SINGLE_PRECISION_FROM = 3000


@dataclass(frozen=True)
class ScreenOptions:
    """The options of `learn`: of `make_prior`, of the search, and of `check_inference`."""

    prior: str = "sparse"
    knowledge: Mapping[str, Any] = field(default_factory=dict)
    method: Method = field(default_factory=lambda: choose_method("auto", Options({})))
    inference: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ScreenFit:
    """All weights and levels are in the units of the effects.

    An unmeasured gene counts −1 when it is knocked down, and a drug +1.

    Attributes
    ----------
    nodes
        The genes, and then the unmeasured targets.
    posterior, graphs
        The same draws, as lists of edges and with their weights. They may have cycles.
    edges
        A row per edge of probability 0.01 or more: ``source`` and ``target`` as positions,
        ``probability``, the ``effect`` and ``effect_sd`` if it is there, ``support``, and the
        number of ``halves`` that show it (-1 if the data cannot be split).
    known
        The edges whose reverse is ruled out by knowledge, or that are required.
    doses
        [node, row of the effects]: how far each row moved its own targets.
    shared
        (loading [node, program], activity [program, row]), whose product the programs add.
    programs, associations
        Tables for the user.
    trust
        In covariation; None if there is none, or no experiment to test it.
    indirect_trust
        In edges that their source's own experiment does not show.
    folds
        Quick fits without some experiments.
    """

    nodes: tuple[str, ...]
    posterior: Posterior
    graphs: Graphs
    edges: pd.DataFrame
    known: sparse.csr_array
    doses: sparse.csr_array
    shared: tuple[Floats, Floats]
    programs: pd.DataFrame
    associations: pd.DataFrame
    trust: float | None
    indirect_trust: float
    folds: tuple[Fold, ...]
    notes: tuple[str, ...]


def fit_screen(
    screen: Screen, options: ScreenOptions, run: Run, hide: Sequence[Sequence[int]] | None = None
) -> ScreenFit:
    """For one context. ``hide`` has groups of genes whose experiments make the ``folds``."""
    observed = screen.observed
    whole_table = screen.covariation and len(screen.covariation.genes) == observed.genes
    covariation = screen.covariation if whole_table else None
    knowledge, known = knowledge_of(observed, options)
    plan = _plan(observed, options)

    _require_memory(observed, plan, run)
    found = infer_graphs(observed, covariation, knowledge, plan, run.for_share(0.7))
    folds, kept = hold_out(
        observed, covariation, knowledge, default_folds(observed, run), plan, run
    )
    if hide is not None:
        groups = [np.array(genes, dtype=np.int64) for genes in hide]
        folds, _ = hold_out(
            observed, covariation, knowledge, groups, plan, replace(run, checkpoint=None)
        )
    graphs = finished(found, observed, knowledge, kept, run)

    trust = found.trust
    said = trust_note(trust.share, trust.tests, found.acyclic is not None) if trust else ()
    doses = observed.dose * observed.unit[observed.hit_node]
    return ScreenFit(
        nodes=observed.nodes,
        posterior=_posterior(graphs, found),
        graphs=graphs.in_units(observed.unit),
        edges=_edge_table(screen, graphs, found, knowledge),
        known=known,
        doses=sparse.csr_array((doses, observed.hits), shape=observed.change.shape),
        shared=(
            found.estimate.loading * observed.unit[:, None],
            found.estimate.activity.astype(float),
        ),
        programs=findings.program_table(observed, found.estimate, screen.effects.change.index),
        associations=findings.association_table(screen.covariation, observed, graphs.probability),
        trust=trust.share if trust and trust.tests else None,
        indirect_trust=kept,
        folds=tuple(replace(fold, graphs=fold.graphs.in_units(observed.unit)) for fold in folds),
        notes=(*said, *_notes(observed, found)),
    )


def knowledge_of(observed: Observed, options: ScreenOptions) -> tuple[Knowledge, sparse.csr_array]:
    size = len(observed.nodes)
    stated = [
        v
        for v in options.knowledge.values()
        if v is not None and not (isinstance(v, tuple | list) and not v)
    ]
    if options.prior == "sparse" and not stated:
        return Knowledge(size), sparse.csr_array((size, size), dtype=bool)
    allowed = np.outer(observed.measured | observed.tested, observed.regulated)
    np.fill_diagonal(allowed, False)
    prior = make_prior(observed.nodes, allowed, options.prior, False, **options.knowledge)
    return Knowledge(size, prior), sparse.csr_array(fixed_by_knowledge(prior, allowed))


def _require_memory(observed: Observed, plan: Plan, run: Run) -> None:
    nodes, conditions = observed.change.shape
    per_entry = 28 + 28 * plan.budget.two_views + 12 * min(run.threads, plan.budget.chains)
    needed = nodes * conditions * per_entry + 5 * nodes**2
    what = f"A network of {nodes:,} nodes from {conditions:,} perturbations"
    require_memory(needed, what, "Use fewer threads, or keep fewer genes with the genes option.")


def _plan(observed: Observed, options: ScreenOptions) -> Plan:
    check_inference(make_prior(["any"], np.zeros((1, 1), dtype=bool)), **options.inference)
    given = {k: v for k, v in options.inference.items() if k != "posterior" and v is not None}
    return Plan(replace(default_budget(observed), **given), options.method, options.inference)


def _posterior(graphs: Graphs, found: Inference) -> Posterior:
    large = graphs.probability.shape[0] > _SINGLE_PRECISION_FROM
    probabilities = graphs.probability.astype(np.float32 if large else np.float64).toarray()
    samples = tuple(np.column_stack([e["source"], e["target"]]) for e in graphs.each_drawn)
    convergence, notes = found.convergence, found.acyclic.notes if found.acyclic else ()
    if convergence.stopped_by != "agreement":
        option = "max_sweeps" if convergence.stopped_by == "budget" else "time_limit"
        notes += (
            f"The {convergence.stopped_by} ended the runs before they agreed on every edge: the "
            f"largest standard error of a probability is {convergence.disagreement:.2f}. An edge "
            f"that only some runs hold gets that share as its probability. Raise {option}.",
        )
    return Posterior(
        "mcmc", probabilities.clip(0, 1, out=probabilities), samples, convergence, notes
    )


def _edge_table(
    screen: Screen, graphs: Graphs, found: Inference, knowledge: Knowledge
) -> pd.DataFrame:
    observed, level = screen.observed, found.estimate.level
    edges: tuple[Integers, Integers] = (graphs.probability >= LEAST_LISTED).nonzero()
    moments = graphs.probability, graphs.weight, graphs.weight_square
    probability, weight, square = (entries(matrix, *edges) for matrix in moments)
    stated = knowledge.named[edges] if knowledge.prior else np.zeros(len(weight), bool)
    weight = weight / probability
    own = moved_by_own_experiment(observed, *edges, weight)
    together = findings.moved_together(observed, level, *edges, weight) > RESPONSE
    covaries = found.covariation is not None and (edges[0] < observed.genes) & (
        edges[1] < observed.genes
    )
    covaries &= (found.acyclic is not None) | ~observed.tested[edges[0]]
    rest = np.where(covaries, "covariation", "indirect")
    halves = [
        observe(half, screen.inert, observed.nodes[observed.genes :])
        for half in screen.effects.halves or ()
    ]
    units = observed.unit[edges[1]] / observed.unit[edges[0]]
    return pd.DataFrame(
        {
            "source": edges[0],
            "target": edges[1],
            "probability": probability.clip(0, 1),
            "effect": weight * units,
            "effect_sd": np.sqrt(np.maximum(square / probability - weight**2, 0)) * units,
            "support": np.select(
                [own, together, stated],
                ["experiment", "indirect", "knowledge"],
                rest,
            ),
            "halves": findings.halves_support(halves, level, edges, weight, own) if halves else -1,
        }
    )


def _notes(observed: Observed, found: Inference) -> list[str]:
    notes = []
    reliability = (
        float(np.median(found.estimate.reliability[observed.measured]))
        if observed.measured.any()
        else 1
    )
    if reliability < 0.8:
        notes.append(
            "Conditions shift genes at random by more than the errors say, so those were widened "
            f"about {reliability**-0.5:.1f}-fold."
        )
    return notes
