"""The posterior over graphs, from the means and, as far as it is trusted, from covariation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from knockgraph._runtime.running import Run
from knockgraph.structure.numerics import Floats
from knockgraph.structure.posterior.inference import infer
from knockgraph.structure.posterior.result import Convergence, Posterior
from knockgraph.structure.scores.priors import Prior, make_prior
from knockgraph.structure.screen.acyclic.assembly import TwoKinds, weighted_draws
from knockgraph.structure.screen.acyclic.correlation import Covariation
from knockgraph.structure.screen.acyclic.trust import Trust
from knockgraph.structure.screen.graphs import Graphs
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.means.sampler import Budget, choose_tables, sample_means
from knockgraph.structure.screen.means.shortlist import Estimate
from knockgraph.structure.screen.observed import Flags, Observed
from knockgraph.structure.screen.own_experiments import own_evidence
from knockgraph.structure.search.methods import best_dag
from knockgraph.structure.search.problem import Method

LEAST_TRUST = 0.5
"""Below this, covariation could make no edge probable, and gives only hints."""

_QUICK_DRAWS = 40


@dataclass(frozen=True)
class Plan:
    """How hard to work: on the means, and on the acyclic score with a search and ``inference``."""

    budget: Budget
    method: Method
    inference: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Inference:
    """``graphs`` is in the model's units. ``acyclic`` is there if covariation had a part in it.

    ``own_evidence`` is in the order of ``graphs.probability.nonzero()``.
    """

    graphs: Graphs
    own_evidence: Floats
    estimate: Estimate
    convergence: Convergence
    covariation: Covariation | None = None
    trust: Trust | None = None
    acyclic: Posterior | None = None


def infer_graphs(
    observed: Observed, covariation: Covariation | None, knowledge: Knowledge, plan: Plan, run: Run
) -> Inference:
    tables = choose_tables(observed, plan.budget, run)
    estimate, graphs, convergence = sample_means(tables, knowledge, plan.budget, run)
    if covariation is None:
        return Inference(graphs, own_evidence(tables, graphs), estimate, convergence)
    both = TwoKinds(observed, estimate, graphs.probability > 0.5, covariation)
    if both.trust.share < LEAST_TRUST:
        evidence = own_evidence(tables, graphs)
        return Inference(graphs, evidence, estimate, convergence, covariation, both.trust)
    score = both.score(trusted=True)
    prior = _without_cycles(knowledge, observed.nodes, score.allowed & ~both.trust.refuted)
    method = plan.method.for_size(len(observed.nodes))
    start = best_dag(score, prior, method, run.for_share(0.5)).has_edge
    acyclic = infer(score, prior, start, run, **plan.inference)
    rng = np.random.default_rng(run.seeds("weights", 1)[0])
    draws = weighted_draws(score, acyclic.samples, observed.sd, rng)
    covarying = Graphs.of_draws(acyclic.probabilities.clip(0, 1), draws, len(acyclic.samples))
    own = both.by_experiment | (knowledge.required & ~prior.required)
    mixed = graphs.mixed_with(covarying, both.trust.share, own)
    evidence = own_evidence(tables, mixed)
    return Inference(mixed, evidence, estimate, convergence, covariation, both.trust, acyclic)


def _without_cycles(knowledge: Knowledge, nodes: tuple[str, ...], allowed: Flags) -> Prior:
    """The user's prior, less what a DAG cannot hold. The means keep any such required edge."""
    prior = knowledge.prior or make_prior(nodes, allowed)
    component = sparse.csgraph.connected_components(prior.required, connection="strong")[1]
    required = prior.required & allowed & (component[:, None] != component)
    possible = allowed & ~required.T & (required | ~prior.required)
    return prior._replace(log_odds=np.where(possible, prior.log_odds, -np.inf), required=required)


def quicker(plan: Plan) -> Plan:
    """One round of short runs, for a refit whose answer only checks another's."""
    sweeps = min(plan.budget.run_sweeps * 3 // 5, plan.budget.max_sweeps)
    budget = replace(plan.budget, run_sweeps=sweeps, max_sweeps=sweeps, draws=_QUICK_DRAWS)
    return Plan(budget, plan.method, {"max_sweeps": 64})
