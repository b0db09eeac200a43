"""`search`: from a table to its best DAG, by a score or by tests of independence."""

from dataclasses import replace
from functools import partial
from typing import Any

from knockgraph._runtime.options import Options
from knockgraph._runtime.running import Run, one_blas_thread, start_run
from knockgraph.data.dataset import Dataset
from knockgraph.data.reading import as_dataset
from knockgraph.graph.dag import Matrix, edge_pairs
from knockgraph.graph.equivalence import explain_directions
from knockgraph.structure.catalogue import ScoreBuilder
from knockgraph.structure.constraint.pc import constraint_pattern
from knockgraph.structure.learning import LearningOptions, choose_options
from knockgraph.structure.scores.priors import fixed_by_knowledge
from knockgraph.structure.scores.testable import allowed_edges
from knockgraph.structure.search.methods import best_dag
from knockgraph.structure.search.result import SearchResult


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
        or "order". "pc" and "sgs" use independence tests, and give one DAG of the class they find.
    score
        "auto", "bdeu", "k2", "bge", "bic" or "cg". A named score uses the values as given.
    prior
        "sparse", where each edge divides the prior by the number of nodes, or "uniform".
    seed, threads
        The same seed gives the same graph, with any number of threads.
    **options
        - Prior knowledge: ``required``, ``forbidden``, ``tiers``, ``max_parents``, ``edge_prior``.
        - The method's: ``restarts``, ``patience``, ``tabu``, ``sweeps``, ``temperature``; for
          tests ``alpha``, ``test``, ``depth``.
        - The score's: ``ess``, ``push``, ``penalty``, ``standardise``, ``genes``, ``transform``.
        - How to run: ``time_limit``, ``checkpoint``, ``progress``, ``executor``.

    Returns
    -------
    SearchResult
        With ``edges`` (source, target) and ``log_score``. Of several DAGs that score alike it
        holds one, and ``directions`` tells which directions they share.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"A": [0.1, 1.2, 1.9, 3.2, 4.1], "B": [0.3, 0.9, 2.2, 2.8, 4.3]})
    >>> search(table, score="bge", forbidden=[("B", "A")]).edges.to_numpy().tolist()
    [['A', 'B']]
    """
    given = Options(options)
    run = start_run(seed, threads, **given.take(start_run))
    dataset = as_dataset(data)
    chosen = choose_options(dataset, method, score, prior, given, best_only=True)
    given.refuse_rest(f"the method {method!r} with the score {score!r} on these data")
    with one_blas_thread:
        dataset = chosen.builder.prepare(dataset, run)
        if isinstance(chosen.method, str):
            return _by_tests(dataset, chosen.method, chosen, run)
        sized = chosen.method.for_size(len(dataset.nodes))
        built = chosen.builder.build(dataset, run)
        odds = chosen.make_prior(built.nodes, built.allowed)
        result = best_dag(built, odds, sized, run)
    known = fixed_by_knowledge(odds, built.allowed)
    reasons = partial(_reasons, result.has_edge, dataset.targeted, known, len(dataset.causes))
    notes = tuple(dict.fromkeys((*dataset.notes, *built.notes)))
    return replace(result, _directions=reasons, notes=notes)


def _by_tests(data: Dataset, method: str, chosen: LearningOptions, run: Run) -> SearchResult:
    allowed = allowed_edges(data)
    prior = chosen.make_prior(data.nodes, allowed)
    found = constraint_pattern(data, method, prior, run, **chosen.tests)
    known = fixed_by_knowledge(prior, allowed)
    reasons = _reasons(found.has_edge, data.targeted, known, len(data.causes))
    directions = [
        "unknown" if found.pattern[child, parent] else why.replace("unknown", "propagated")
        for (parent, child), why in zip(edge_pairs(found.has_edge), reasons, strict=True)
    ]
    return SearchResult(
        nodes=data.nodes,
        has_edge=found.has_edge,
        _marginal=partial(_log_marginal, chosen.builder, data, run.seed, found.has_edge),
        log_prior=float(prior.log_odds[found.has_edge].sum()),
        method=method,
        stopped_by="finished" if found.finished else "time limit",
        _directions=partial(tuple, directions),
        notes=(*data.notes, *found.notes),
    )


def _log_marginal(builder: ScoreBuilder, data: Dataset, seed: int, has_edge: Matrix) -> float:
    return builder.build(data, Run(seed)).total(has_edge)


def _reasons(has_edge: Matrix, targeted: Matrix, known: Matrix, causes: int) -> tuple[str, ...]:
    reasons = explain_directions(has_edge, targeted, known, causes=causes)
    return tuple(reasons[edge] for edge in edge_pairs(has_edge))
