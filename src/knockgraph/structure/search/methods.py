"""The table of searches, and the best DAG by any of them."""

from dataclasses import dataclass, replace

from knockgraph._runtime.errors import choose
from knockgraph._runtime.options import Options
from knockgraph._runtime.running import Run
from knockgraph.structure.scores.priors import Prior
from knockgraph.structure.scores.score import Score
from knockgraph.structure.search.exact import Exact
from knockgraph.structure.search.exhaustive import Exhaustive
from knockgraph.structure.search.hill_climb import HillClimbing
from knockgraph.structure.search.order.anneal import Annealing
from knockgraph.structure.search.order.reinsertion import OrderSearch
from knockgraph.structure.search.problem import Method, pose
from knockgraph.structure.search.result import SearchResult
from knockgraph.structure.search.walks import LocalSearch

MOST_NODES_FOR_AUTO_EXACT = 12


@dataclass(frozen=True, kw_only=True)
class Automatic(OrderSearch):
    """Exact search where that is quick, and otherwise search over orders with these options."""

    def for_size(self, nodes: int) -> Method:
        return Exact() if nodes <= MOST_NODES_FOR_AUTO_EXACT else self


METHODS: dict[str, type[Method]] = {
    "auto": Automatic,
    "exhaustive": Exhaustive,
    "exact": Exact,
    "hill-climb": HillClimbing,
    "anneal": Annealing,
    "order": OrderSearch,
}


def choose_method(name: str, options: Options, fewest_restarts: int = 2) -> Method:
    """A search with its options taken and checked. ``for_size`` then checks its limit.

    The default suits a search that starts the chains of a sampler: it is a small part of the work,
    and the chains may never leave a poor peak.
    """
    kind = choose("The method", name, METHODS)
    method = kind(**options.take(kind))
    if isinstance(method, LocalSearch) and method.fewest_restarts < fewest_restarts:
        return replace(method, fewest_restarts=fewest_restarts)
    return method


def best_dag(score: Score, prior: Prior, method: Method, run: Run) -> SearchResult:
    """The best DAG under a score and a prior, as far as the method can find it."""
    chosen, problem = method.for_size(len(score.nodes)), pose(score, prior, run)
    edges, finished = chosen.find(problem, run)
    has_edge = problem.as_matrix(edges)
    return SearchResult(
        nodes=score.nodes,
        has_edge=has_edge,
        _marginal=score.total(has_edge),
        log_prior=float(prior.log_odds[has_edge].sum()),
        method=chosen.name,
        stopped_by="finished" if finished else "time limit",
        proven_optimal=chosen.is_exact and finished,
    )
