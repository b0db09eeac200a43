"""Search over orders of the nodes, by reinsertion and iterated local search.

Reinsertion with warm-started families follows FLOP (Wienöbst, Henckel and Weichwald 2025), with
two changes. Each node chooses its parents from a shortlist, which grows until no other node would
improve its family. And a kick, the random change that leaves a local optimum, disturbs only a few
nodes, so each kick is repaired and then kept or undone on its own.
"""

from dataclasses import dataclass

import numpy as np

from knockgraph._runtime.compiled import kernel
from knockgraph._runtime.options import whole
from knockgraph.structure.numerics import Indices, Singles
from knockgraph.structure.search.order.families import (
    FAMILY,
    FORBIDDEN,
    LIST,
    NODE,
    SHORTLIST,
    UNLISTED,
    Ordering,
    start_lists,
)
from knockgraph.structure.search.order.moves import DRAWS_PER_CHANGE, KICK, REFIT, REINSERT, advance
from knockgraph.structure.search.problem import Problem, allowed_order, strongest
from knockgraph.structure.search.result import Edges
from knockgraph.structure.search.walks import Arrays, LocalSearch, Walk

FIRST_CANDIDATES = 6
RESTART_CANDIDATES = 16
"""A restart shortlists more, useful or not, to see what the first search may have overlooked."""

KICKS_PER_NODE = 4
FEWEST_KICKS = 100
LONGEST_KICK = 4
IDLE_GAIN_PER_EDGE = 1e-3
"""A large graph can always be polished a little. A round that gains less counts as idle."""


@kernel
def _chained_order(gains: Singles) -> Indices:
    """A first order, built by appending the node that gains most from one placed before it."""
    order, pull = np.empty(len(gains), np.int32), np.zeros(len(gains), np.float32)
    for position in range(len(gains)):
        best = order[position] = pull.argmax()
        pull[best] = -1
        for node in range(len(gains)):
            if pull[node] >= 0:
                pull[node] = max(pull[node], gains[node, best])
    return order


def _ordering(problem: Problem, walk: Walk) -> Ordering:
    size = problem.size
    if walk.scratch is None:
        cache = np.zeros(1 << max(12, (256 * size).bit_length()), FAMILY)
        walk.scratch = cache, np.zeros(2 * SHORTLIST + size, np.int32), np.zeros(SHORTLIST + size)
    kept = (walk.arrays[name] for name in ("order", "nodes", "lists", "bits"))
    return Ordering._make(
        (*kept, *walk.scratch, problem.weights, problem.prior.max_parents, problem.tolerance)
    )


@dataclass(frozen=True, kw_only=True)
class OrderSearch(LocalSearch):
    """Passes over the nodes until nothing changes, then a round of kicks, and so on.

    It ends after ``patience`` rounds in a row that bring no improvement.
    """

    name = "order"
    patience: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("patience", self.patience)

    def begin(self, problem: Problem, walk: Walk) -> None:
        size, gains, number = problem.size, problem.gains, walk.number
        order = problem.random(number).permutation(size) if number else _chained_order(gains)
        order, nodes, lists = (
            allowed_order(problem, order),
            np.zeros(size, NODE),
            np.zeros(size, LIST),
        )
        nodes["position"][order] = np.arange(size)
        bits = np.full((size, size, 2), UNLISTED, dtype=np.int8)
        bits[..., 0][gains == -np.inf] = FORBIDDEN
        walk.arrays = {
            "order": order,
            "nodes": nodes,
            "lists": lists,
            "bits": bits,
            "draws": np.zeros((0, 0)),
            "place": np.array([REFIT, 0]),
            "rounds": np.zeros(2, np.int64),  # in all, and the idle ones at their end
            "score": np.array([-np.inf]),  # before this round
        }
        best, gain = strongest(gains, RESTART_CANDIDATES if number else FIRST_CANDIDATES)
        likely = gain > (-np.inf if number else 0)
        children = likely.nonzero()[1].copy()
        start_lists(_ordering(problem, walk), problem.required, children, best[likely])
        nodes["value"], lists["scanned"] = -np.inf, ~nodes["parents"]

    def step(self, problem: Problem, walk: Walk, work: int) -> float:
        at, arrays = _ordering(problem, walk), walk.arrays
        rounds = int(arrays["rounds"][0])
        last, repair, share = self._plan(rounds)
        saved = np.empty_like(at.nodes)
        ended = advance(at, saved, arrays["place"], arrays["draws"], last, repair, work)
        return 1.0 if ended and not self._next_round(problem, walk) else share

    def _plan(self, rounds: int) -> tuple[int, bool, float]:
        """This round's last task, whether it repairs its kicks, and a guess at the share done."""
        return REINSERT, True, rounds / (rounds + 2)

    def _next_round(self, problem: Problem, walk: Walk) -> bool:
        """Prepare another round, if there is to be one."""
        nodes, rounds, before = (walk.arrays[name] for name in ("nodes", "rounds", "score"))
        score = nodes["value"].sum()
        edges = int(np.bitwise_count(nodes["parents"].view(np.uint64)).sum())
        improved = score > before[0] + problem.tolerance + IDLE_GAIN_PER_EDGE * edges
        before[0], rounds[1] = score, 0 if improved else rounds[1] + 1
        if rounds[1] >= self.patience:
            return False
        # While short kicks fail, fewer and longer ones are tried.
        length = min(1 + int(rounds[1]), LONGEST_KICK)
        draw_kicks(problem, walk, max(KICKS_PER_NODE * len(nodes), FEWEST_KICKS) // length, length)
        return True

    def best(self, problem: Problem, arrays: Arrays) -> tuple[float, Edges]:
        nodes = arrays["nodes"]
        child, bit = np.nonzero((nodes["parents"][:, None] >> np.arange(SHORTLIST)) & 1)
        edges = np.column_stack([arrays["lists"]["candidates"][child, bit], child])
        return nodes["value"].sum(), edges.astype(np.int32)


def draw_kicks(problem: Problem, walk: Walk, count: int, length: int, heat: float = 0) -> None:
    """Start a round of ``count`` kicks of ``length`` changes, which accept losses as if so hot."""
    arrays = walk.arrays
    arrays["rounds"][0] += 1
    arrays["place"][:] = KICK, 0
    random = problem.random(walk.number, arrays["rounds"][0])
    draws = arrays["draws"] = random.random((count, 2 + DRAWS_PER_CHANGE * length))
    draws[:, -1] = heat * np.log1p(-draws[:, -1])
