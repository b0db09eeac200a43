"""Several chains over DAGs, run in rounds until they agree or their budget ends.

Whenever the number of rounds has doubled, the proposals are rebuilt and the oldest rounds are
forgotten, so an estimate never rests on the first quarter of a run.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from knockgraph._runtime.checkpoints import Checkpoint
from knockgraph._runtime.running import Run
from knockgraph.structure.posterior.mcmc.proposals import Menus, Proposals, make_proposals
from knockgraph.structure.posterior.mcmc.sweeps import (
    SURVEYS_PER_SWEEP,
    Segment,
    Tally,
    run_segment,
    standard_errors,
    survey_dag,
)
from knockgraph.structure.posterior.result import (
    SAMPLES,
    Convergence,
    Edges,
    Posterior,
    StoppedBy,
    pack_graphs,
    unpack_graphs,
)
from knockgraph.structure.search.problem import Deadline, Problem, batches
from knockgraph.structure.search.walks import Arrays

_FEWEST_ROUNDS = 8
_SWEEPS_PER_ROUND = 40
_VISITS_PER_ROUND = (4_000, 50_000)
"""Enough to outweigh a round's overhead, and few enough for Ctrl-C to act promptly."""

_FLATTEST = 0.02
_UNSETTLED = 0.05
_STAGE = "Sampling networks"


@dataclass(frozen=True)
class Budget:
    """How many chains to run, for how many sweeps each at most, and when they agree."""

    chains: int
    max_sweeps: int
    tolerance: float


def sample_posterior(problem: Problem, start: Edges, run: Run, budget: Budget) -> Posterior:
    """Estimate the posterior by MCMC from the DAG ``start``."""
    checkpoint = Checkpoint(run, "chains", problem.score, problem.prior, budget)
    saved = checkpoint.load()
    run.report(_STAGE, 0, budget.max_sweeps)
    sampler = _Sampler(problem, start[np.lexsort(start.T[::-1])], run, budget)
    # A search that was itself cut short and resumed can hand over a better start.
    if saved is not None and np.array_equal(saved["start"], sampler.fingerprint):
        sampler.restore(saved)
    try:
        while (stopped_by := sampler.reason_to_stop()) is None:
            sampler.run_round()
            if checkpoint.due():
                checkpoint.save(sampler.to_arrays())
            run.report(_STAGE, sampler.steps, budget.max_sweeps)
    finally:
        if run.checkpoint is not None and sampler.rounds and sampler.between_rounds:
            checkpoint.save(sampler.to_arrays())
    run.report(_STAGE, budget.max_sweeps, budget.max_sweeps)
    return sampler.posterior(stopped_by)


class _Sampler:
    """``newer`` tallies the rounds since their number last doubled, and ``older`` those before."""

    def __init__(self, problem: Problem, start: Edges, run: Run, budget: Budget) -> None:
        self.problem, self.run, self.budget, size = problem, run, budget, problem.size
        self.fingerprint = np.append(problem.labels, start)
        self.at_start = np.zeros((size, size))
        self.at_start.T[tuple(start.T)] = 1  # for children that the time limit leaves unsurveyed
        surveys = run.map(partial(survey_dag, problem, start), batches(problem.score))
        for children, chances in zip(batches(problem.score), surveys, strict=True):
            self.at_start[children] = chances
            if run.out_of_time():
                break
        least, most = (visits // size for visits in _VISITS_PER_ROUND)
        usual = min(max(_SWEEPS_PER_ROUND, least), most)
        self.round_sweeps = max(min(usual, budget.max_sweeps // (2 * _FEWEST_ROUNDS)), 1)
        self.standing = [start] * budget.chains
        self.older, self.newer = (Tally.empty(budget.chains, size) for _ in range(2))
        self.samples: list[Edges] = []
        self.n_older_samples = 0
        self.disagreements: list[float] = []
        self.proposals: Proposals | None = None
        self.menus: Menus = {}
        self.between_rounds = True

    @property
    def rounds(self) -> int:
        return len(self.disagreements)

    @property
    def steps(self) -> int:
        return self.rounds * self.round_sweeps

    def reason_to_stop(self) -> StoppedBy | None:
        if self.rounds >= _FEWEST_ROUNDS and self.disagreements[-1] <= self.budget.tolerance:
            return "agreement"
        if self.steps >= self.budget.max_sweeps:
            return "budget"
        return "time limit" if self.run.out_of_time() else None

    def run_round(self) -> None:
        """A round that the time limit interrupts changes nothing."""
        problem, run, doubled = self.problem, self.run, self.rounds.bit_count() == 1
        older = self.newer if doubled else self.older
        if doubled or self.proposals is None:
            seen = older.prospects(self.at_start), standard_errors(older)
            self.proposals = make_proposals(problem, *seen, self.menus, run)
        if self.proposals is None:
            return
        segments = self._segments()
        task = partial(run_segment, problem, self.proposals, Deadline(run))
        results = list(filter(None, run.map(task, segments)))
        if len(results) < len(segments):
            return
        self.between_rounds = False
        if doubled:
            self.older, self.newer = older, Tally.empty(self.budget.chains, problem.size)
            del self.samples[: self.n_older_samples]
            self.n_older_samples = len(self.samples)
        self.newer.record(segments[0].sweeps, results)
        self.samples += [dag for result in results for dag in result.samples]
        self.standing = [result.samples[-1] for result in results]
        self.disagreements.append(float(standard_errors(self.older, self.newer).max()))
        self.between_rounds = True

    def _segments(self) -> list[Segment]:
        """In the first round every other chain is scattered, so that agreement means something."""
        chains, segments = self.budget.chains, []
        warm_up = 0 if self.rounds else self.round_sweeps * 3 // 4
        samples = math.ceil(2 * SAMPLES / (max(self.rounds, _FEWEST_ROUNDS) * chains))
        for chain, seed in enumerate(self.run.seeds(f"round {self.rounds}", chains)):
            powers = np.geomspace(_FLATTEST if chain % 2 else 1.0, 1.0, warm_up)
            surveyed = self.steps * SURVEYS_PER_SWEEP + chain * self.problem.size // chains
            sweeps = self.round_sweeps - warm_up
            segments.append(Segment(self.standing[chain], seed, powers, sweeps, samples, surveyed))
        return segments

    def to_arrays(self) -> dict[str, Any]:
        return {
            "start": self.fingerprint,
            "standing": pack_graphs(self.standing),
            "samples": pack_graphs(self.samples),
            "n_older_samples": self.n_older_samples,
            "disagreements": self.disagreements,
            **{f"older {name}": value for name, value in self.older._asdict().items()},
            **{f"newer {name}": value for name, value in self.newer._asdict().items()},
        }

    def restore(self, saved: Arrays) -> None:
        self.standing, self.samples = (unpack_graphs(saved[k]) for k in ("standing", "samples"))
        self.n_older_samples = int(saved["n_older_samples"])
        self.disagreements = saved["disagreements"].tolist()
        self.older = Tally._make(saved[f"older {name}"] for name in Tally._fields)
        self.newer = Tally._make(saved[f"newer {name}"] for name in Tally._fields)

    def posterior(self, stopped_by: StoppedBy) -> Posterior:
        tally = self.older.plus(self.newer) if self.rounds else self.newer
        labels, place = self.problem.labels, np.argsort(self.problem.labels)
        probabilities = tally.probabilities(self.at_start).T[place].take(place, axis=1)
        dags = self.samples or self.standing[:1]
        kept = np.linspace(0, len(dags) - 1, min(SAMPLES, len(dags))).round().astype(int)
        labelled = (labels[dags[k]] for k in kept)
        convergence = Convergence(
            chains=self.budget.chains,
            steps=self.steps,
            # With nothing sampled, a probability's standard error is the largest that it can be.
            disagreement=self.disagreements[-1] if self.rounds else 0.5,
            tolerance=self.budget.tolerance,
            stopped_by=stopped_by,
            trace=tuple((k * self.round_sweeps, d) for k, d in enumerate(self.disagreements, 1)),
        )
        samples = tuple(edges[np.lexsort(edges.T[::-1])] for edges in labelled)
        notes = () if stopped_by == "agreement" else (self._warning(tally, stopped_by),)
        return Posterior("mcmc", probabilities, samples, convergence, notes)

    def _warning(self, tally: Tally, stopped_by: str) -> str:
        if tally.sweeps == 0:
            return (
                "The time limit came before any sampling. Each probability takes the rest of the "
                "best network as given, so it overstates certainty. Raise time_limit."
            )
        errors = standard_errors(tally)
        way_out = f"Raise {'max_sweeps' if stopped_by == 'budget' else 'time_limit'} to run longer."
        if errors.max() <= self.budget.tolerance:
            return f"The {stopped_by} ended the chains too early to tell if they agree. {way_out}"
        worst = self.problem.labels[list(divmod(errors.argmax(), self.problem.size))]
        child, parent = (self.problem.score.nodes[label] for label in worst)
        return (
            f"The {stopped_by} ended the chains before they agreed: the probability of "
            f"{parent} -> {child} has a standard error of "
            f"{errors.max():.3f}, and {(errors > _UNSETTLED).sum()} have one above {_UNSETTLED}. "
            f"{way_out}"
        )
