"""The table of searches, and the way in to all of them."""

from dataclasses import dataclass, replace
from typing import Any

from knockgraph.data.reading import as_dataset
from knockgraph.errors import InputError, choose
from knockgraph.options import Options
from knockgraph.running import Run, start_run
from knockgraph.scores.base import Score
from knockgraph.scores.catalogue import score_builder
from knockgraph.scores.prior_state import Prior
from knockgraph.scores.priors import PRIORS, make_prior
from knockgraph.searches.anneal import Annealing
from knockgraph.searches.exact import Exact
from knockgraph.searches.exhaustive import Exhaustive
from knockgraph.searches.hill_climb import HillClimbing
from knockgraph.searches.order import OrderSearch
from knockgraph.searches.problem import Method, SearchResult, pose

MOST_NODES_FOR_AUTO_EXACT = 12


@dataclass(frozen=True, kw_only=True)
class Automatic(OrderSearch):
    """Exact search where that is quick, and otherwise search over orders with these options."""

    def for_size(self, nodes: int) -> Method:
        return Exact() if nodes <= MOST_NODES_FOR_AUTO_EXACT else self


METHODS: dict[str, type[Method]] = {
    "auto": Automatic,
    **{kind.name: kind for kind in (Exhaustive, Exact, HillClimbing, Annealing, OrderSearch)},
}


def choose_method(name: str, options: Options) -> Method:
    """A search with its options taken and checked. ``for_size`` then checks its limit."""
    if name in ("pc", "sgs"):
        raise InputError(f"The method {name!r} uses tests and no score. It belongs to `learn`.")
    kind = choose("The method", name, METHODS)
    return kind(**options.take(kind))


def best_dag(
    score: Score, prior: Prior, method: str | Method, run: Run, **method_options: Any
) -> SearchResult:
    """The best DAG under a score and a prior, as far as the method can find it."""
    options = Options(method_options)
    chosen = method if isinstance(method, Method) else choose_method(method, options)
    options.refuse_rest(f"the method {chosen.name!r}")
    chosen = chosen.for_size(len(score.nodes))
    has_edge, stopped_by = chosen.find(pose(score, prior, run), run)
    log_marginal = score.total(has_edge)
    return SearchResult(
        nodes=score.nodes,
        has_edge=has_edge.copy(),
        log_score=log_marginal + float(prior.log_odds[has_edge].sum()),
        log_marginal=log_marginal,
        method=chosen.name,
        stopped_by=stopped_by,
        proven_optimal=chosen.is_exact and stopped_by == "finished",
    )


def search(
    data: Any,
    method: str = "auto",
    score: str = "auto",
    prior: str = "sparse",
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> SearchResult:
    """Find the single best DAG, without probabilities.

    Parameters
    ----------
    data
        The result of `read`, or anything that it takes.
    method
        "auto" (exact up to 12 nodes, then order), "exhaustive", "exact", "hill-climb", "anneal"
        or "order".
    score
        "auto", "bdeu", "k2", "bge", "bic" or "cg". A named score uses the values as given.
    prior
        "sparse", where each arrow divides the prior by the number of nodes, or "uniform".
    seed, threads
        The same seed gives the same graph, with any number of threads.
    **options
        Prior knowledge (``required``, ``forbidden``, ``tiers``, ``max_parents``, ``edge_prior``),
        the method's options (``restarts``, ``patience``, ``tabu``, ``sweeps``, ``temperature``),
        the score's (``ess``, ``push``, ``penalty``, ``standardise``), and how to run
        (``time_limit``, ``checkpoint``, ``progress``, ``executor``).

    Returns
    -------
    SearchResult
        With ``edges`` (source, target) and ``log_score``. Of several DAGs that score alike it
        holds one; `equivalence_class` tells which directions they share.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"A": [0.1, 1.2, 1.9, 3.2, 4.1], "B": [0.3, 0.9, 2.2, 2.8, 4.3]})
    >>> search(table, score="bge", forbidden=[("B", "A")]).edges.to_numpy().tolist()
    [['A', 'B']]
    """
    given = Options(options)
    run = start_run(seed, threads, **given.take(start_run))
    chosen = choose_method(method, given)
    choose("The prior", prior, PRIORS)
    knowledge = given.take(make_prior)
    dataset = as_dataset(data)
    builder = score_builder(dataset, score, given)
    given.refuse_rest(f"the method {method!r} with the score {score!r} on these data")
    dataset = builder.prepare(dataset, run)
    chosen = chosen.for_size(len(dataset.nodes))
    built = builder.build(dataset, run)
    result = best_dag(
        built, make_prior(built.nodes, built.allowed, prior, **knowledge), chosen, run
    )
    return replace(result, notes=(*dataset.notes, *built.notes))
