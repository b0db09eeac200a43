"""The posterior given the means: a pilot, and then independent runs until they agree.

Graphs that explain a screen equally well can lie far apart. So a chain is not run on and on, but
started afresh, and a probability is the mean over runs: where they disagree it is not extreme.

Nor does a large table say whether its broad responses pass through the network or beside it. So
half of the runs see it whole, and half without them. Their false edges are seldom the same.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from knockgraph._runtime.checkpoints import Checkpoint
from knockgraph._runtime.running import Run, one_blas_thread
from knockgraph.structure.numerics import Records
from knockgraph.structure.posterior.result import SAMPLES, Convergence
from knockgraph.structure.screen.graphs import Graphs
from knockgraph.structure.screen.means.chain import Chain
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.means.pilot import View, cool, pilot
from knockgraph.structure.screen.means.shortlist import Estimate
from knockgraph.structure.screen.means.widespread import without_widespread
from knockgraph.structure.screen.observed import Observed

_RARE = 0.05
"""Below this an edge's conditional chances are averaged, so that rare edges can be ranked."""

_TWO_VIEWS_FROM = 250_000
"""A smaller table has too few conditions to show its edges once its broad responses are gone."""

_MOMENTS = "probability", "weight", "weight_square"
_MEANS = np.dtype([("source", "i4"), ("target", "i4"), *((name, "f8") for name in _MOMENTS)])
_STAGE = "Sampling networks"


@dataclass(frozen=True)
class Budget:
    """Each of ``chains`` makes runs of ``run_sweeps``, up to ``max_sweeps`` in all.

    With ``two_views``, every other chain sees the table without its widespread responses.
    """

    chains: int
    run_sweeps: int
    max_sweeps: int
    tolerance: float
    draws: int = SAMPLES
    two_views: bool = False


def default_budget(observed: Observed) -> Budget:
    """A larger table gets fewer and shorter runs."""
    scale = math.log10(max(observed.change.size, 1))
    run_sweeps = round(np.interp(scale, [6, 7, 8], [70, 56, 32]))
    rounds = round(np.interp(scale, [4.5, 6], [4, 1]))
    large = observed.change.size >= _TWO_VIEWS_FROM
    return Budget(4, run_sweeps, rounds * run_sweeps, 0.13, two_views=large)


class _Result(NamedTuple):
    """One run's ``means``, as rows of `_MEANS`, and its draws."""

    means: Records
    drawn: Records
    hurried: bool = False


def _run_chain(
    views: Sequence[View], task: tuple[int, np.random.SeedSequence, int, int, float]
) -> _Result:
    """Half of the sweeps cool the chain, and half are counted; likewise the seconds allowed."""
    view, seed, sweeps, draws, seconds = task
    clock = Run(deadline=time.monotonic() + seconds)
    chain = Chain(*views[view], np.random.default_rng(seed))
    hot, cold = clock.for_share(0.4), clock.for_share(0.5)
    cool(chain, sweeps * 2 // 5, hot)
    hurried = hot.out_of_time()
    cool(chain, sweeps // 10, cold, heat=0)
    hurried |= cold.out_of_time()
    chain.expected[:] = 0
    sums, steps = np.zeros((3, *chain.expected.shape)), max(sweeps // 2, 1)
    graphs: list[Records] = []
    for step in range(1, steps + 1):
        chain.step(adaptation=1 / (1 + step))
        weight = chain.weights()
        sums += weight != 0, weight, weight**2
        stop = step < steps and clock.out_of_time()
        while len(graphs) < (draws if stop else step * draws // steps):
            graphs.append(chain.edges(len(graphs)))
        if stop:
            break
    sums /= step
    expected = np.minimum(chain.expected / (step * chain.sweeps_per_step), _RARE)
    sums[0] = np.where(sums[0] > _RARE, sums[0], expected)
    child, place = np.nonzero(sums[0])
    means = np.empty(len(child), _MEANS)
    means["source"], means["target"] = chain.wiring.candidates[child, place] % len(sums[0]), child
    for name, values in zip(_MOMENTS, sums, strict=True):
        means[name] = values[child, place]
    return _Result(means, np.concatenate(graphs), hurried or stop)


def sample_means(
    tables: Sequence[Observed], knowledge: Knowledge, budget: Budget, run: Run
) -> tuple[Estimate, Graphs, Convergence]:
    """The pilot's estimate of the levels and programs, the graphs, and how far the runs agree."""
    observed = tables[0]
    checkpoint = Checkpoint(run, "screen", observed, knowledge, budget)
    results = _from_arrays(checkpoint.load() or {})
    sweeps, early = min(budget.run_sweeps, budget.max_sweeps), run.for_share(1 / 3)
    estimate, views = pilot(tables, knowledge, sweeps, early)
    # Saved runs belong to the candidates of a pilot that was not cut short.
    hurried = early.out_of_time()
    results = [] if hurried else results
    task, size = partial(_run_chain, views), len(observed.nodes)
    draws, trace = math.ceil(budget.draws / budget.chains), []
    stopped_by: Literal["agreement", "budget", "time limit"] = "budget"
    for rounds in range(1, budget.max_sweeps // sweeps + 1):
        if len(results) < rounds * budget.chains:
            seconds = 0.8 * (run.deadline - time.monotonic()) / -(-budget.chains // run.threads)
            seeds = run.seeds(f"runs {rounds}", budget.chains)
            run.report(_STAGE, len(results), budget.max_sweeps // sweeps * budget.chains)
            tasks = [(k % len(views), seed, sweeps, draws, seconds) for k, seed in enumerate(seeds)]
            for result in run.map(task, tasks):
                results.append(result)
                hurried |= result.hurried
                run.report(_STAGE, len(results), budget.max_sweeps // sweeps * budget.chains)
            if run.checkpoint and not hurried:
                checkpoint.save(_to_arrays(results))
        trace.append((rounds * sweeps, _disagreement(results[: rounds * budget.chains], size)))
        if hurried or trace[-1][1] <= budget.tolerance:
            stopped_by = "time limit" if hurried else "agreement"
            break
    run.report(_STAGE, 1, 1)
    convergence = Convergence(budget.chains, *trace[-1], budget.tolerance, stopped_by, tuple(trace))
    return estimate, _combine(results, size, draws, budget.draws), convergence


def choose_tables(observed: Observed, budget: Budget, run: Run) -> list[Observed]:
    """What the chains see, in turns: the table itself, and perhaps a second view of it."""
    if not budget.two_views or run.out_of_time():
        return [observed]
    run.report("Finding shared responses", 0, 1)
    with one_blas_thread:
        rest = without_widespread(observed, np.random.default_rng(run.seeds("widespread", 1)[0]))
    return [observed] if rest is None else [observed, rest]


def _matrix(result: _Result, moment: str, size: int) -> sparse.csr_array:
    ends = result.means["source"], result.means["target"]
    return sparse.csr_array((result.means[moment], ends), shape=(size, size))


def _disagreement(results: list[_Result], size: int) -> float:
    """The largest standard error of any edge's probability."""
    each, count = [_matrix(result, "probability", size) for result in results], len(results)
    total, squares = reduce(add, each), reduce(add, (own * own for own in each))
    return math.sqrt(max((squares - total * total / count).max(), 0) / (count * (count - 1)))


def _combine(results: list[_Result], size: int, each: int, most: int) -> Graphs:
    """Every run has ``each`` draws, and at ``most`` so many are kept in all."""
    probability, weight, square = (
        reduce(add, (_matrix(result, moment, size) for result in results)) / len(results)
        for moment in _MOMENTS
    )
    np.minimum(probability.data, 1, out=probability.data)
    kept = max(min(most // len(results), each), 1)
    parts = []
    for number, result in enumerate(results):
        # Draws that are spread through the run.
        order = result.drawn["draw"] * kept
        drawn = result.drawn[order % each < kept]
        drawn["draw"] = drawn["draw"] * kept // each + number * kept
        parts.append(drawn)
    return Graphs(probability, weight, square, np.concatenate(parts), kept * len(results))


def _to_arrays(results: list[_Result]) -> dict[str, Any]:
    means = {f"means {k}": result.means for k, result in enumerate(results)}
    return means | {f"drawn {k}": result.drawn for k, result in enumerate(results)}


def _from_arrays(saved: dict[str, Any]) -> list[_Result]:
    return [_Result(saved[f"means {k}"], saved[f"drawn {k}"]) for k in range(len(saved) // 2)]
