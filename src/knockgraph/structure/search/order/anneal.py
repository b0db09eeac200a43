"""Simulated annealing over orders of the nodes.

Annealing over single edges freezes early, since reversing one often costs several others. Here
a proposal reorders a few nodes, and each family that it touches is refitted before it is judged.
"""

from dataclasses import dataclass, field

import numpy as np

from knockgraph._runtime.options import positive, whole
from knockgraph.structure.search.order.moves import REFIT, REINSERT
from knockgraph.structure.search.order.reinsertion import OrderSearch, draw_kicks
from knockgraph.structure.search.problem import Problem
from knockgraph.structure.search.result import Edges
from knockgraph.structure.search.walks import Arrays, Walk

STAGES = 30
LAST_TEMPERATURE = 0.3


@dataclass(frozen=True, kw_only=True)
class Annealing(OrderSearch):
    """Reach a local optimum, anneal from there in stages, and finish as `OrderSearch` does.

    ``sweeps`` counts the proposals per node over the whole cooling. The first ``temperature`` is in
    units of the log score, and by default lets the walk lose an edge of typical gain.
    """

    name = "anneal"
    patience: int = field(default=1, init=False)
    sweeps: int = 300
    temperature: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("sweeps", self.sweeps, least=1)
        if self.temperature is not None:
            positive("temperature", self.temperature)

    def _plan(self, rounds: int) -> tuple[int, bool, float]:
        last = REFIT if 0 < rounds < STAGES else REINSERT
        return last, rounds > STAGES, rounds / (max(rounds, STAGES) + 2)

    def _next_round(self, problem: Problem, walk: Walk) -> bool:
        arrays, stage = walk.arrays, walk.arrays["rounds"][0]
        record, edges = self.best(problem, arrays)
        arrays.update(record=np.array(record), kept=edges)
        if stage >= STAGES:
            return super()._next_round(problem, walk)
        if stage == 0:
            gains = problem.gains.T[tuple(edges.T)]
            typical = np.median(gains[gains > 0]) if (gains > 0).any() else 1.0
            first = self.temperature or max(float(typical) / 4, 5.0)
            arrays["temperatures"] = np.geomspace(first, LAST_TEMPERATURE, STAGES)
        count = problem.size * self.sweeps // STAGES + 1
        draw_kicks(problem, walk, count, 1, arrays["temperatures"][stage])
        return True

    def best(self, problem: Problem, arrays: Arrays) -> tuple[float, Edges]:
        score, edges = super().best(problem, arrays)
        if "record" in arrays and score <= arrays["record"] + problem.tolerance:
            return float(arrays["record"]), arrays["kept"]
        return score, edges
