"""The best DAG by scoring every one."""

import math
from dataclasses import dataclass

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.running import Run
from knockgraph.structure.search.exact import MOST_NODES as MOST_NODES_FOR_EXACT
from knockgraph.structure.search.objective import weigh
from knockgraph.structure.search.problem import Method, Problem, edges_of_masks
from knockgraph.structure.search.result import Edges

MOST_NODES = 5


def log10_dags(nodes: int) -> float:
    """About how many DAGs there are: n! 2^(n choose 2) / (0.5744 · 1.4881ⁿ) (Robinson 1973)."""
    log = math.lgamma(nodes + 1) + math.comb(nodes, 2) * math.log(2)
    return (log - math.log(0.5744) - nodes * math.log(1.4881)) / math.log(10)


@dataclass(frozen=True, kw_only=True)
class Exhaustive(Method):
    """Every choice of parents for every node, less those that make a cycle."""

    name = "exhaustive"
    is_exact = True

    def for_size(self, nodes: int) -> Method:
        if nodes > MOST_NODES:
            digits = log10_dags(nodes)
            instead = (
                "'exact', which finds the same DAG" if nodes <= MOST_NODES_FOR_EXACT else "'order'"
            )
            raise InputError(
                f"Exhaustive search takes at most {MOST_NODES} nodes, and these data have "
                f"{nodes:,}: about 10^{digits:.0f} DAGs, or 10^{digits - 6:.0f} seconds at a "
                f"million a second. Use method {instead}."
            )
        return self

    def find(self, problem: Problem, run: Run) -> tuple[Edges, bool]:
        nodes, weights = np.arange(problem.size, dtype=np.int32), problem.weights
        masks = [np.flatnonzero(~np.arange(1 << problem.size) >> node & 1) for node in nodes]
        values = [
            [weigh(weights, child, nodes[mask >> nodes & 1 == 1]) for mask in own]
            for child, own in enumerate(masks)
        ]
        totals = sum(np.ix_(*values), np.zeros(()))
        placed = np.zeros(totals.shape, dtype=np.uint8)
        for _ in nodes:
            for node, parents in enumerate(np.ix_(*np.array(masks, np.uint8))):
                placed |= (parents & ~placed == 0).astype(np.uint8) << node
        totals[placed != 2**problem.size - 1] = -np.inf
        best = np.argwhere(totals >= totals.max() - problem.tolerance)[0]
        return edges_of_masks([own[k] for own, k in zip(masks, best, strict=True)]), True
