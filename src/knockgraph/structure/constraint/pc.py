"""PC and SGS: an equivalence class from tests of independence."""

from dataclasses import dataclass

import numpy as np

from knockgraph._runtime.errors import choose, listing
from knockgraph._runtime.options import whole
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.graph.dag import Matrix, edge_pairs, find_cycle
from knockgraph.graph.equivalence import extend_to_dag
from knockgraph.graph.reading import GraphSource
from knockgraph.structure.constraint.catalogue import make_test
from knockgraph.structure.constraint.independence import count_subsets, level
from knockgraph.structure.constraint.orientation import colliders, experiments, orient
from knockgraph.structure.constraint.skeleton import SearchPlan, find_skeleton, refuse_if_slow
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.priors import Prior

METHODS = {"pc": "PC", "sgs": "SGS"}

_QUICKEST_TEST = 2e-7


@dataclass(frozen=True, eq=False)
class ConstraintResult:
    """``pattern`` has an undirected edge set both ways; ``has_edge`` is one of its DAGs."""

    pattern: Matrix
    has_edge: Matrix
    notes: tuple[str, ...]
    finished: bool


def constraint_pattern(
    data: Dataset,
    method: str,
    prior: Prior,
    run: Run,
    *,
    alpha: float = 0.01,
    test: str = "auto",
    truth: GraphSource | None = None,
    depth: int | None = None,
) -> ConstraintResult:
    """The interventional equivalence class that tests of independence point to.

    The ``method`` "sgs" conditions on every set of up to ``depth`` other nodes, and "pc" only on
    sets of neighbours. Each ``test`` has the level ``alpha``. The oracle answers from ``truth``.
    """
    every_set = choose("The method", method, METHODS) == "SGS"
    size = len(data.nodes)
    alpha, depth = level("alpha", alpha), size if depth is None else whole("depth", depth)
    if every_set:
        _refuse_large_sgs(size, depth, _QUICKEST_TEST)
    tester, notes = make_test(data, test, run, truth)
    if every_set:
        _refuse_large_sgs(size, depth, tester.seconds)
    plan = SearchPlan(tester, alpha, len(data.variables), depth, every_set)

    joined, log_p = find_skeleton(plan, prior, run)
    orientations, confounded = experiments(plan, joined, data.targeted, run)
    confounded &= ~(prior.required | prior.required.T)
    adjacent = joined & ~confounded
    orientations.sort(reverse=True)
    orientations += sorted(colliders(plan, adjacent, run), reverse=True)
    pattern = orient(adjacent, np.isfinite(prior.log_odds), orientations)
    has_edge = _choose_dag(pattern, joined, log_p, prior)

    if pairs := [
        f"{data.nodes[a]} with {data.nodes[b]}" for a, b in edge_pairs(np.triu(confounded))
    ]:
        notes += (
            "These pairs vary together, but perturbing either leaves the other alone, so they "
            f"share a hidden cause and get no edge: {listing(pairs)}.",
        )
    finished = not run.out_of_time()
    if not finished:
        notes += (
            "The time limit ended the tests, so some edges may be false, missing or undirected.",
        )
    return ConstraintResult(pattern, has_edge, notes, finished)


def _refuse_large_sgs(size: int, depth: int, seconds: float) -> None:
    tests = size * (size - 1) * count_subsets(size - 1, 0, depth)
    way_out = "Use the method 'pc', which finds the same graph from far fewer tests."
    refuse_if_slow(
        tests, seconds * (1 + min(size / 2, depth) / 2), f"SGS on {size:,} variables", way_out
    )


def _choose_dag(pattern: Matrix, joined: Matrix, log_p: Floats, prior: Prior) -> Matrix:
    """A DAG of the pattern, from which the weakest edges are cut until it obeys the prior."""
    weakness = np.where(prior.required, -np.inf, np.nan_to_num(log_p))
    # Free choices follow the evidence, not the order of the columns.
    evidence = np.where(np.isfinite(log_p) & joined, log_p, 0)
    order = np.argsort(evidence.sum(axis=1), kind="stable")
    while True:
        has_edge = np.zeros_like(pattern)
        has_edge[np.ix_(order, order)] = extend_to_dag(pattern[np.ix_(order, order)])
        at_fault = has_edge & (has_edge.sum(axis=0) > prior.max_parents)
        if cycle := find_cycle(pattern & ~pattern.T):
            at_fault[cycle, np.roll(cycle, -1)] = True
        at_fault &= ~prior.required
        if not at_fault.any():
            return has_edge
        a, b = divmod(int(np.where(at_fault, weakness, -np.inf).argmax()), len(pattern))
        pattern[a, b] = pattern[b, a] = False
