"""The table of scores, and how one is chosen and built for a data set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from knockgraph._runtime.errors import InputError, choose, listing
from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.options import Options
from knockgraph._runtime.running import Run, one_blas_thread, start_run
from knockgraph.data.dataset import Dataset
from knockgraph.data.preparation.prepare import prepare
from knockgraph.data.reading import as_dataset
from knockgraph.graph.classes import member_of
from knockgraph.graph.dag import Matrix, edge_pairs
from knockgraph.graph.graph import Graph
from knockgraph.graph.reading import read_graph
from knockgraph.structure.dag_model.building import offset_score
from knockgraph.structure.scores.gaussian.named import BGe, GaussianBIC
from knockgraph.structure.scores.mixed.named import bdeu, bic, cg, k2
from knockgraph.structure.scores.score import MOST_PARENTS, Score
from knockgraph.structure.scores.testable import require_kind

MOST_NODES = 12_000
_BYTES_PER_PAIR = 370

SCORES: dict[str, dict[str, Callable[..., Score]]] = {
    "auto": {"continuous": offset_score, "discrete": bdeu, "mixed": cg},
    "bdeu": {"discrete": bdeu},
    "k2": {"discrete": k2},
    "bge": {"continuous": BGe},
    "bic": {"continuous": GaussianBIC, "discrete": bic, "mixed": bic},
    "cg": {"continuous": cg, "discrete": cg, "mixed": cg},
}
"""For each name, what makes the score for each kind of data. Its options are keyword-only."""


@dataclass(frozen=True)
class ScoreBuilder:
    """A score with its options chosen: build it on a data set, or on resamples of one."""

    name: str
    make: Callable[..., Score] = field(repr=False)  # its address must not reach a checkpoint
    options: Mapping[str, Any]
    preparation: Mapping[str, Any] | None

    def prepare(self, data: Dataset, run: Run) -> Dataset:
        """The values that the score sees. A named score takes them as they are."""
        if self.preparation is not None:
            data = prepare(data, run, **self.preparation)
        if (size := len(data.nodes)) > MOST_NODES:
            raise InputError(
                f"A network of {len(data.variables):,} genes and {len(data.causes):,} unmeasured "
                f"targets would need about {size**2 * _BYTES_PER_PAIR / 1e9:,.0f} GB; the limit is "
                f"{MOST_NODES:,} nodes. Keep fewer: the default score does so itself, or with the "
                "genes option. Check also that the targets column holds conditions, not row names."
            )
        require_memory(size**2 * _BYTES_PER_PAIR, f"A network of {size:,} nodes", "Keep fewer.")
        return data

    def build(self, prepared: Dataset, run: Run) -> Score:
        return self.make(prepared, run, **self.options)


def score_builder(data: Dataset, name: str, options: Options) -> ScoreBuilder:
    """Choose the score for this kind of data and take its options, without reading any rows."""
    makers = choose("The score", name, SCORES)
    kind = "continuous" if data.continuous.all() else "mixed" if None in data.states else "discrete"
    if kind not in makers:
        (wanted,) = makers
        change = (
            "discretise them"
            if wanted == "discrete"
            else "read them as continuous (discrete=False)"
        )
        suitable = listing(other for other, table in SCORES.items() if kind in table)
        way_out = f"Either {change}, or use one of the scores {suitable}."
        require_kind(data, wanted, f"The score {name!r}", way_out)
    preparation = options.take(prepare) if name == "auto" else None
    return ScoreBuilder(name, makers[kind], options.take(makers[kind]), preparation)


@one_blas_thread
def score(data: Any, edges: Any, score: str = "auto", **options: Any) -> float:
    """The log marginal likelihood of a graph, without a structure prior.

    Parameters
    ----------
    data
        The result of `read`, or anything that it takes.
    edges
        Pairs, a DataFrame with the columns source and target, or a graph file. Undirected edges
        are given directions that make no new collider.
    score
        "auto", "bdeu", "k2", "bge", "bic" or "cg". A named score uses the values as given.
    **options
        Those of the score, such as ``ess``, ``push``, ``penalty`` and ``standardise``.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"A": [0.1, 1.2, 1.9, 3.2, 4.1], "B": [0.3, 0.9, 2.2, 2.8, 4.3]})
    >>> score(table, [("A", "B")], "bge") > score(table, [], "bge")
    True
    """
    given = Options(options)
    dataset = as_dataset(data)
    builder = score_builder(dataset, score, given)
    given.refuse_rest(f"the score {score!r} on these data")
    graph = read_graph(edges)
    run = start_run()
    dataset = builder.prepare(dataset, run)
    has_edge = dag_over(graph, dataset)
    return builder.build(dataset, run).total(has_edge)


def dag_over(graph: Graph, data: Dataset) -> Matrix:
    """A user's graph as a DAG over the data's nodes that can be scored."""
    nodes, graph = data.nodes, graph.matched_to(data.nodes)
    has_edge = Graph.from_matrix(member_of(graph), graph.nodes).has_edge(nodes)
    for parent, child in edge_pairs(has_edge):
        if child >= len(data.variables):
            raise InputError(
                f"The edge {nodes[parent]} -> {nodes[child]} points at something unmeasured, "
                "which can have no parents. Leave it out."
            )
    parents = has_edge.sum(axis=0)
    if parents.max() > MOST_PARENTS:
        raise InputError(
            f"{nodes[parents.argmax()]!r} has {parents.max()} parents, and the limit is "
            f"{MOST_PARENTS}. Leave out the least certain."
        )
    return has_edge
