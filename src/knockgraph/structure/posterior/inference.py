"""Choosing between the exact sum and MCMC."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.options import positive, whole
from knockgraph._runtime.running import Run
from knockgraph.graph.dag import Matrix
from knockgraph.structure.posterior.exact import Workload, exact_posterior, workload
from knockgraph.structure.posterior.mcmc.sampler import Budget, sample_posterior
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.scores.priors import Prior
from knockgraph.structure.scores.score import Score
from knockgraph.structure.search.problem import Method, edges_among, pose

_LARGEST_EXACT = {
    "auto": Workload(nodes=14, families=2**18),
    "exact": Workload(nodes=20, families=2**24),
    "mcmc": Workload(nodes=0, families=0),
}
_TERMS_PER_SECOND = 1e8
_FAMILIES_PER_SECOND = 2e5


def infer(
    score: Score, prior: Prior, start: Matrix | Method, run: Run, **options: Any
) -> Posterior:
    """The posterior over DAGs under ``prior``, with the options of `check_inference`.

    The chains begin at ``start``: a good DAG that the prior allows, or a search for one.
    """
    exact, budget = check_inference(prior, **options)
    problem = pose(score, prior, run)
    edges, finished = problem.required, True
    if not isinstance(start, Method):
        edges = edges_among(start, problem.labels)
    elif not exact or run.deadline < math.inf:  # an exact sum needs a start only if it is cut short
        edges, finished = start.find(problem, run.for_share(0.5))
    if exact and (posterior := exact_posterior(problem, run)):
        return posterior
    posterior = sample_posterior(
        problem, edges, replace(run, checkpoint=None) if exact else run, budget
    )
    warning = "The time limit ended the search for a good graph to start the chains from."
    return posterior if finished else replace(posterior, notes=(warning, *posterior.notes))


def check_inference(
    prior: Prior,
    *,
    posterior: str = "auto",
    chains: int | None = None,
    max_sweeps: int | None = None,
    tolerance: float | None = None,
) -> tuple[bool, Budget]:
    """Whether the sum is exact, and the budget of the chains. Bad options are refused at once.

    With "auto" it is exact for a small network, unless an option of MCMC is given.
    """
    limit, work = choose("posterior", posterior, _LARGEST_EXACT), workload(prior)
    small = work.nodes <= limit.nodes and work.families <= limit.families
    options = {"chains": chains, "max_sweeps": max_sweeps, "tolerance": tolerance}
    given = [name for name, value in options.items() if value is not None]
    if posterior == "exact":
        if given:
            raise InputError(f"The option {given[0]!r} applies to MCMC, but posterior is 'exact'.")
        if not small:
            raise InputError(_too_large(work, limit))
        require_memory(_bytes(work), "The exact sum", "Use posterior='mcmc'.")
    # Small networks can afford more sweeps. The worst of more edges gets a wider tolerance.
    nodes = len(prior.required)
    sweeps = round(1280 * (100 / min(max(nodes, 12), 100)) ** 1.5)
    error = float(np.interp(math.log(nodes), np.log([12, 50, 1000]), [0.006, 0.025, 0.05]))
    budget = Budget(
        4 if chains is None else whole("chains", chains, least=2),
        sweeps if max_sweeps is None else whole("max_sweeps", max_sweeps, least=1),
        round(error, 3) if tolerance is None else positive("tolerance", tolerance),
    )
    nothing_to_choose = work.families == work.nodes <= _LARGEST_EXACT["auto"].nodes
    return nothing_to_choose or (small and not given), budget


def _too_large(work: Workload, limit: Workload) -> str:
    log_seconds = max(
        math.log10(2 * 3**work.nodes) - math.log10(_TERMS_PER_SECOND),
        math.log10(work.families) - math.log10(_FAMILIES_PER_SECOND),
    )
    log_gigabytes = math.log10(_bytes(work)) - 9
    return (
        f"Exact probabilities for {work.nodes} variables would take about {_rough(log_seconds)} "
        f"seconds and {_rough(log_gigabytes)} GB. The limit is {limit.nodes} variables and "
        f"{limit.families:,} sets of parents. Use posterior='mcmc'."
    )


def _bytes(work: Workload) -> int:
    return 12 * work.families + 16 * work.nodes * 2**work.nodes


def _rough(log10: float) -> str:
    return f"{float(f'{10**log10:.1g}'):,g}" if log10 < 5 else f"10^{round(log10)}"
