"""Running a local search and its restarts in slices, with progress, deadline and checkpoints."""

import time
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.checkpoints import Checkpoint
from knockgraph._runtime.options import whole
from knockgraph._runtime.running import Run
from knockgraph.structure.search.problem import FAMILIES_PER_STEP, Method, Problem
from knockgraph.structure.search.result import Edges

Arrays = dict[str, NDArray[Any]]

SLICE_SECONDS = 0.25
REMOTE_SLICE_SECONDS = 5.0
"""Longer, because a walk that travels to a worker leaves its scratch space behind."""

ENOUGH_AT_BEST = 8
"""By default, restarts end once so many walks have reached the best score."""


@dataclass
class Walk:
    """Walk 0 is the first search, and the others are its restarts.

    All that it has found lies in ``arrays``. Its ``scratch`` may be dropped at any time without
    changing its course. The share ``done`` is 1 only at the end.
    """

    number: int
    arrays: Arrays = field(default_factory=dict)
    done: float = 0.0
    scratch: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "scratch": None}


class _Progress:
    """The walks under way; the scores of those that have ended, and the best of their DAGs."""

    def __init__(self, problem: Problem, saved: Arrays) -> None:
        self.scores = list(saved.get("scores", ()))
        self.score, self.edges = saved.get("score", -np.inf), saved.get("edges", problem.required)
        self.walks = []
        for number, done in enumerate(saved.get("done", ()), len(self.scores)):
            prefix = f"{number}."
            own = {k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)}
            self.walks.append(Walk(number, own, done))

    def as_arrays(self) -> dict[str, Any]:
        arrays = {f"{w.number}.{k}": v for w in self.walks for k, v in w.arrays.items()}
        ended = {"scores": self.scores, "score": self.score, "edges": self.edges}
        return {**ended, "done": [walk.done for walk in self.walks], **arrays}

    def retire_first(self, search: "LocalSearch", problem: Problem) -> None:
        """Walks retire in the order of their numbers, so ties never depend on their speed."""
        score, edges = search.best(problem, self.walks.pop(0).arrays)
        if not self.scores or score > self.score + problem.tolerance:
            self.score, self.edges = score, edges
        self.scores.append(score)


@dataclass(frozen=True, kw_only=True)
class LocalSearch(Method):
    """A local search, followed by ``restarts`` more from random starts; the best is kept.

    Small graphs cost little to search again, so by default there are up to four per node as far as
    15 nodes, falling to none at 20. ``fewest_restarts`` is a floor under that, not an option.
    """

    fewest_restarts: int = field(default=0, kw_only=False)
    restarts: int | None = None

    def __post_init__(self) -> None:
        if self.restarts is not None:
            whole("restarts", self.restarts)

    @abstractmethod
    def begin(self, problem: Problem, walk: Walk) -> None:
        """Fill the arrays of a new walk."""

    @abstractmethod
    def step(self, problem: Problem, walk: Walk, work: int) -> float:
        """Visit up to ``work`` nodes, which must not change the path; give the share done."""

    @abstractmethod
    def best(self, problem: Problem, arrays: Arrays) -> tuple[float, Edges]:
        """A walk's best DAG so far, after its score."""

    def _walks_wanted(self, problem: Problem, scores: list[float]) -> int:
        if self.restarts is not None:
            return 1 + self.restarts
        usual = 1 + min(4 * problem.size, 12 * (20 - problem.size))
        least = max(scores, default=0.0) - problem.tolerance
        if sum(score >= least for score in scores) >= ENOUGH_AT_BEST:
            usual = len(scores)
        return max(usual, 1 + self.fewest_restarts)

    def _advance(self, problem: Problem, seconds: float, walk: Walk) -> Walk:
        until = time.monotonic() + seconds
        if not walk.arrays:
            self.begin(problem, walk)
        work = max(FAMILIES_PER_STEP // (problem.size * problem.score.cost), 1)
        while walk.done < 1 and time.monotonic() < until:
            walk.done = self.step(problem, walk, work)
        return walk

    def find(self, problem: Problem, run: Run) -> tuple[Edges, bool]:
        if run.out_of_time():
            return problem.required, False
        checkpoint = Checkpoint(run, "search", problem.score, problem.prior, self)
        progress = _Progress(problem, checkpoint.load() or {})
        walks, scores = progress.walks, progress.scores
        count = self._walks_wanted(problem, scores)
        remote = run.executor is not None and count > 1
        at_once = max(run.threads, 16) if remote else run.threads
        while len(scores) < count and not run.out_of_time():
            walks += map(Walk, range(len(scores) + len(walks), min(len(scores) + at_once, count)))
            seconds = REMOTE_SLICE_SECONDS if remote else SLICE_SECONDS
            task = partial(self._advance, problem, min(seconds, run.deadline - time.monotonic()))
            walks[:] = run.map(task, list(walks)) if len(walks) > 1 else [task(walks[0])]
            while walks and walks[0].done == 1:
                progress.retire_first(self, problem)
                count = self._walks_wanted(problem, scores)
                del walks[count - len(scores) :]
            run.report("Searching", len(scores) + sum(walk.done for walk in walks), count)
            if checkpoint.due():
                checkpoint.save(progress.as_arrays())
        checkpoint.save(progress.as_arrays())
        finished = len(scores) == count
        while walks:
            progress.retire_first(self, problem)
        return progress.edges, finished
