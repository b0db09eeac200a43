"""The posterior: independent runs, until they agree.

Graphs that explain a screen equally well can lie far apart. So a chain is not run on and on, but
started afresh, with programs and candidates of its own. A probability is the mean over the runs,
so where they disagree it is not extreme.
"""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from knockgraph._runtime.checkpoints import Checkpoint
from knockgraph._runtime.running import Run
from knockgraph.structure.numerics import Records, Singles
from knockgraph.structure.posterior.result import SAMPLES, Convergence
from knockgraph.structure.screen.chain import Chain
from knockgraph.structure.screen.constants import DEVIATION
from knockgraph.structure.screen.graphs import Graphs, entries
from knockgraph.structure.screen.knowledge import Knowledge
from knockgraph.structure.screen.observed import Observed
from knockgraph.structure.screen.parents import BY_KIND, PRESENT, SQUARE, WEIGHT
from knockgraph.structure.screen.programs import Programs, mean_programs

_WARM_UP = ((1.0, 0.4), (1.0, 0.4), (0.2, 1.0), (0.04, 1.0), (0.0, 1.0))
"""After each refit, for a tenth of the sweeps: the looseness, and a share of the usual deviation.

Loose levels follow the data, whatever the graph says. So a parent can be changed before its
descendants have been fitted to a wrong one.
"""

_MOST_LOOSE = 100
"""More conditions share the looseness of so many, or their noise would drown the levels."""

_RAREST = 1e-5
_MOMENTS = "probability", "weight", "weight_square"
_MEANS = np.dtype([("source", "i4"), ("target", "i4"), *((name, "f8") for name in _MOMENTS)])
_STAGE = "Sampling networks"


@dataclass(frozen=True)
class Budget:
    """Each of ``chains`` makes runs of ``run_sweeps``, up to ``max_sweeps`` in all."""

    chains: int
    run_sweeps: int
    max_sweeps: int
    tolerance: float
    draws: int


def default_budget(observed: Observed) -> Budget:
    """A larger table gets fewer and shorter runs."""
    scale = observed.magnitude
    chains = 16 if scale < 5.2 else 8 if scale < 6.3 else 4
    sweeps = round(np.interp(scale, [5, 6, 6.5], [60, 40, 20]))
    draws = round(np.interp(scale, [5, 6.5], [SAMPLES, 48]))
    return Budget(chains, sweeps, sweeps * (2 if scale < 6.3 else 1), 0.1, draws)


class _Result(NamedTuple):
    """One run's ``means``, as rows of `_MEANS`, and its draws. The rest are as in `Sampled`."""

    means: Records
    drawn: Records
    loading: Singles
    activity: Singles
    reliability: Any
    off_target_rate: Any
    hurried: Any


class Sampled(NamedTuple):
    """In the model's units. ``reliability`` is the typical multiple of the stated precision."""

    graphs: Graphs
    programs: Programs
    reliability: float
    off_target_rate: float
    convergence: Convergence


def _run_chain(
    observed: Observed,
    knowledge: Knowledge,
    task: tuple[int, np.random.SeedSequence, int, int, float],
) -> _Result:
    """Half of the sweeps warm the chain up, and half are counted; likewise the seconds allowed."""
    number, seed, sweeps, draws, seconds = task
    clock = Run(deadline=time.monotonic() + seconds)
    warm_up = clock.for_share(0.5)
    chain = Chain(observed, knowledge, number % 2 == 0, np.random.default_rng(seed))
    share_of_looseness = min(1, _MOST_LOOSE / max(observed.change.shape[1], 1))
    for stage, (looseness, share) in enumerate(_WARM_UP):
        if stage and warm_up.out_of_time():
            break
        chain.refit(share * DEVIATION, looseness * share_of_looseness)
        for _ in range(max(sweeps // 10, 1)):
            chain.step()
            if warm_up.out_of_time():
                break
    hurried = warm_up.out_of_time()
    chain.sums[:] = 0
    graphs: list[Records] = []
    steps = max(sweeps // 2, 1)
    for step in range(1, steps + 1):
        chain.step(adaptation=1 / (1 + step))
        stop = step < steps and clock.out_of_time()
        while len(graphs) < (draws if stop else step * draws // steps):
            graphs.append(chain.edges(len(graphs)))
        if stop:
            break
    child, place = np.nonzero(chain.sums[:, :, PRESENT] > _RAREST * step * chain.sweeps_per_step)
    moments = chain.sums[child, place] / (step * chain.sweeps_per_step)
    chance = chain.off_target_chance(child, place).reshape(-1, 4)
    off_target = (moments[:, BY_KIND:] * chance).sum(axis=1)
    present, size = moments[:, PRESENT], len(observed.nodes)
    unconfounded = chain.unconfounded(child, place, present)
    real = (1 - off_target / present) * unconfounded
    means = np.empty(len(child), _MEANS)
    ends = means["source"], means["target"] = chain.wiring.candidates[child, place], child
    drawn, confounded = (
        np.concatenate(graphs),
        sparse.csr_array((1 - unconfounded, ends), (size, size)),
    )
    drawn = drawn[
        chain.rng.random(len(drawn)) >= entries(confounded, drawn["source"], drawn["target"])
    ]
    for name, column in zip(_MOMENTS, (PRESENT, WEIGHT, SQUARE), strict=True):
        means[name] = moments[:, column] * real
    learned = (
        *chain.programs(),
        np.median(chain.by_gene) * np.median(chain.by_condition),
        chain.off_targets.rate,
    )
    return _Result(means, drawn, *learned, hurried or stop)


def sample_screen(observed: Observed, knowledge: Knowledge, budget: Budget, run: Run) -> Sampled:
    """Rounds of runs, each saved in the checkpoint."""
    checkpoint = Checkpoint(run, "screen", observed, knowledge, budget)
    saved, fields = checkpoint.load() or {}, _Result._fields
    results = [
        _Result(*(saved[f"{name} {k}"] for name in fields))
        for k in range(len(saved) // len(fields))
    ]
    sweeps, size = min(budget.run_sweeps, budget.max_sweeps), len(observed.nodes)
    rounds, draws = budget.max_sweeps // sweeps, math.ceil(budget.draws / budget.chains)
    task, trace = partial(_run_chain, observed, knowledge), []
    stopped_by: Literal["agreement", "budget", "time limit"] = "budget"
    for turn in range(1, rounds + 1):
        if len(results) < turn * budget.chains:
            seconds = 0.8 * (run.deadline - time.monotonic()) / -(-budget.chains // run.threads)
            seeds = run.seeds(f"runs {turn}", budget.chains)
            run.report(_STAGE, len(results), rounds * budget.chains)
            tasks = [(number, seed, sweeps, draws, seconds) for number, seed in enumerate(seeds)]
            for result in run.map(task, tasks):
                results.append(result)
                run.report(_STAGE, len(results), rounds * budget.chains)
                if len(results) > 1 and run.out_of_time():
                    break
        hurried = len(results) < turn * budget.chains or any(each.hurried for each in results)
        if not hurried:
            arrays = (zip(fields, each, strict=True) for each in results)
            checkpoint.save({f"{n} {k}": v for k, each in enumerate(arrays) for n, v in each})
        trace.append((turn * sweeps, _disagreement(results[: turn * budget.chains], size)))
        if hurried or trace[-1][1] <= budget.tolerance:
            stopped_by = "time limit" if hurried else "agreement"
            break
    run.report(_STAGE, 1, 1)
    return Sampled(
        _combine(results, size, draws, budget.draws),
        mean_programs([Programs(each.loading, each.activity) for each in results]),
        float(np.mean([each.reliability for each in results])),
        float(np.mean([each.off_target_rate for each in results])),
        Convergence(budget.chains, *trace[-1], budget.tolerance, stopped_by, tuple(trace)),
    )


def _mean(results: list[_Result], moment: str, size: int, power: int = 1) -> sparse.csr_array:
    means = np.concatenate([result.means for result in results])
    values, ends = means[moment] ** power / len(results), (means["source"], means["target"])
    return sparse.csr_array((values, ends), shape=(size, size))


def _disagreement(results: list[_Result], size: int) -> float:
    """The root mean square of the probable edges' standard errors."""
    if len(results) == 1:
        return math.inf
    mean, square = (_mean(results, "probability", size, power) for power in (1, 2))
    edges = (mean > 0.5).nonzero()
    variance = (entries(square, *edges) - entries(mean, *edges) ** 2).clip(0) / (len(results) - 1)
    return math.sqrt(variance.mean()) if len(variance) else 0.0


def _combine(results: list[_Result], size: int, each: int, most: int) -> Graphs:
    """Every run has ``each`` draws, and at ``most`` so many are kept in all."""
    probability, weight, square = (_mean(results, moment, size) for moment in _MOMENTS)
    np.minimum(probability.data, 1, out=probability.data)
    kept = max(min(most // len(results), each), 1)
    parts = []
    for number, result in enumerate(results):
        # Draws that are spread through the run.
        drawn = result.drawn[result.drawn["draw"] * kept % each < kept]
        drawn["draw"] = drawn["draw"] * kept // each + number * kept
        parts.append(drawn)
    return Graphs(probability, weight, square, np.concatenate(parts), kept * len(results))
