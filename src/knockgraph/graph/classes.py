"""Equivalence classes of graphs with named nodes, under named experiments."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, choose, did_you_mean
from knockgraph._runtime.options import is_many, whole
from knockgraph.graph.counting import orientations
from knockgraph.graph.dag import Matrix
from knockgraph.graph.equivalence import explain_directions, extend_to_dag, pattern_of
from knockgraph.graph.graph import Graph
from knockgraph.graph.meek import apply_meek_rules
from knockgraph.graph.reading import GraphSource, read_graph

Targets = str | Iterable[str | Collection[str]]
"""A condition for each item: a node, "A+B" for two at once, or a collection of nodes."""


def targets_of(label: str | Collection[str], nodes: Collection[str]) -> list[str]:
    """The nodes that one condition targets."""
    if not is_many(label):
        text = str(label)
        label = [text] if text in nodes else [part.strip() for part in text.split("+")]
    names = [str(name) for name in label]
    for name in names:
        if name not in nodes:
            raise InputError(
                f"The target {name!r} is not a node of the graph.{did_you_mean(name, nodes)}"
            )
    return names


def experiments(
    nodes: Sequence[str], targets: Targets, controls: bool, kind: str
) -> tuple[Matrix, Matrix | None]:
    """``targeted`` and ``hard``, as `explain_directions` takes them."""
    position = {name: k for k, name in enumerate(nodes)}
    labels = [targets] if isinstance(targets, str) else list(targets)
    targeted = np.zeros((len(labels) + bool(controls), len(nodes)), dtype=bool)
    for row, label in zip(targeted, labels, strict=False):
        row[[position[name] for name in targets_of(label, position)]] = True
    return targeted, choose("kind", kind, {"hard": targeted, "soft": None})


def member_of(graph: Graph) -> Matrix:
    """A DAG itself, or one of the DAGs that a graph with undirected edges stands for."""
    try:
        return _extension(graph)
    except InputError:
        # A learned network also leaves open the directions that are uncertain, but lists a DAG.
        learned = any(edge.fixed_by or edge.probability is not None for edge in graph.edges)
        if not learned:
            raise
    edges = tuple(replace(edge, directed=not edge.common_cause) for edge in graph.edges)
    return _extension(replace(graph, edges=edges))


def _extension(graph: Graph) -> Matrix:
    """A DAG with the graph's edges and directions, and no new collider."""
    graph.refuse_cycle("Remove one of these edges: this needs a graph without cycles.")
    for edge in graph.edges:
        if edge.common_cause:
            raise InputError(
                f"{' '.join(edge.key)} stands for a common cause. Add that cause as a node."
            )
    pattern = graph.has_edge()
    dag = extend_to_dag(pattern)
    if len(graph.edges) > np.count_nonzero(dag):
        raise InputError("The graph joins a node to itself, or a pair twice. Keep one edge a pair.")
    for (parent, child), reason in explain_directions(dag, None).items():
        if reason == "collider" and pattern[child, parent]:
            raise InputError(
                "No DAG fits this graph as a class: its undirected edges cannot be directed "
                f"without a cycle or a new collider, as at {graph.nodes[child]!r}. Direct them."
            )
    return dag


def _is_class(graph: Graph) -> bool:
    """Whether the graph already says which directions are known, as a learned network does."""
    return any(edge.fixed_by or not edge.directed for edge in graph.edges)


def _pattern(graph: Graph, targeted: Matrix, hard: Matrix | None) -> Matrix:
    dag = _extension(graph)
    if _is_class(graph):
        return apply_meek_rules(graph.has_edge())
    return pattern_of(dag, targeted, hard=hard)


def _one_class(graph: Graph, targets: Targets, controls: bool, kind: str) -> Matrix:
    targeted, hard = experiments(graph.nodes, targets, controls, kind)
    if targeted.any() and _is_class(graph):
        raise InputError(
            "The graph already says which directions are known. Leave out the targets, or give a "
            "DAG with only sources and targets."
        )
    return _pattern(graph, targeted, hard)


def equivalence_class(
    graph: GraphSource, targets: Targets = (), *, controls: bool = True, kind: str = "soft"
) -> pd.DataFrame:
    """Which directions of a DAG unlimited data could establish, and why.

    Parameters
    ----------
    graph
        A DAG, as anything that `read_graph` takes.
    targets
        The experiments, one to an item: a node, "A+B" for two at once, or a collection of nodes.
    controls
        Whether there are also unperturbed samples.
    kind
        "soft" or "hard". With controls, both establish the same directions.

    Returns
    -------
    DataFrame
        source, target and direction: "experiment", "collider", "propagated" or "unknown".

    Examples
    --------
    >>> equivalence_class([("A", "B"), ("B", "C"), ("C", "D")], targets=["B"])
      source target   direction
    0      A      B  experiment
    1      B      C  experiment
    2      C      D  propagated
    """
    graph = read_graph(graph)
    for edge in graph.edges:
        if edge.key[1] == "--":
            raise InputError(f"This needs a DAG, but {' '.join(edge.key)} has no direction.")
    targeted, hard = experiments(graph.nodes, targets, controls, kind)
    reasons = explain_directions(member_of(graph), targeted, hard=hard)
    rows = [(graph.nodes[a], graph.nodes[b], reason) for (a, b), reason in reasons.items()]
    return pd.DataFrame(rows, columns=["source", "target", "direction"])


def equivalent(
    first: GraphSource,
    second: GraphSource,
    targets: Targets = (),
    *,
    controls: bool = True,
    kind: str = "soft",
) -> bool:
    """Whether no amount of data from these experiments could tell two DAGs apart.

    Without targets this is Markov equivalence. The options are those of `equivalence_class`. A
    graph that already says which directions are known is taken as the class that it describes.

    >>> equivalent([("A", "B")], [("B", "A")]), equivalent([("A", "B")], [("B", "A")], ["A"])
    (True, False)
    """
    graphs = read_graph(first), read_graph(second)
    nodes = tuple(dict.fromkeys(graphs[0].nodes + graphs[1].nodes))
    targeted, hard = experiments(nodes, targets, controls, kind)
    one, other = (_pattern(replace(graph, nodes=nodes), targeted, hard) for graph in graphs)
    return np.array_equal(one, other)


def count_dags(
    graph: GraphSource, targets: Targets = (), *, controls: bool = True, kind: str = "soft"
) -> int:
    """The exact number of DAGs in a DAG's class, or that a learned network leaves open.

    The options are those of `equivalence_class`.

    >>> count_dags([("A", "B"), ("B", "C")])
    3
    """
    return orientations(_one_class(read_graph(graph), targets, controls, kind)).count


def sample_dags(
    graph: GraphSource,
    count: int = 1,
    targets: Targets = (),
    *,
    controls: bool = True,
    kind: str = "soft",
    seed: int = 0,
) -> list[Graph]:
    """Independent, uniform draws from the DAGs that `count_dags` counts."""
    count, random = whole("count", count, least=1), Random(whole("seed", seed))
    graph = read_graph(graph)
    members = orientations(_one_class(graph, targets, controls, kind))
    return [Graph.from_matrix(members.draw(random), graph.nodes) for _ in range(count)]
