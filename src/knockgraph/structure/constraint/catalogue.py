"""Choosing the test of independence for a data set, or an oracle in its place."""

import numpy as np

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.data.preparation.prepare import adjust
from knockgraph.graph.classes import member_of
from knockgraph.graph.graph import Graph
from knockgraph.graph.reading import GraphSource, read_graph
from knockgraph.graph.separation import Paths
from knockgraph.structure.constraint.fisher import FisherZ
from knockgraph.structure.constraint.g_squared import GSquared
from knockgraph.structure.constraint.independence import IndependenceTest, Nodes
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.missing_values import complete
from knockgraph.structure.scores.mixed.missing_values import impute
from knockgraph.structure.scores.testable import require_kind, untestable_pairs

TESTS_OF_DATA = ("auto", "fisher-z", "g2")


_DEPENDENT = -1000.0


def ready_to_test(data: Dataset, run: Run) -> Dataset:
    """The data with batches subtracted and missing values filled; their notes say so."""
    return (impute if any(data.states) else complete)(adjust(data, run), run)


def make_test(
    data: Dataset, name: str, run: Run, truth: GraphSource | None = None
) -> tuple[IndependenceTest, tuple[str, ...]]:
    """A test on these data, and notes on what was done to them for it."""
    choose("The test", name, dict.fromkeys([*TESTS_OF_DATA, "oracle"]))
    if name == "oracle" and truth is not None:
        return Oracle(data, truth), ()
    if name == "oracle" or truth is not None:
        raise InputError("The test 'oracle' and the option truth, its graph, go together.")
    if name == "g2":
        require_kind(
            data, "discrete", "The test 'g2'", "Discretise them, or use the test 'fisher-z'."
        )
    ready = ready_to_test(data, run)
    notes = (*ready.notes[len(data.notes) :], *untestable_pairs(data)[1])
    return (FisherZ if None in data.states or name == "fisher-z" else GSquared)(ready), notes


class Oracle(IndependenceTest):
    """d-separation in the true DAG, with a root per condition that points at its targets.

    It ignores the values, and so shows what a design can identify.
    """

    seconds = 1e-5

    def __init__(self, data: Dataset, truth: GraphSource) -> None:
        graph = read_graph(truth).matched_to(data.nodes)
        dag, size = Graph.from_matrix(member_of(graph), graph.nodes), len(data.nodes)
        has_edge = np.zeros((size + len(data.conditions),) * 2, dtype=bool)
        has_edge[:size, :size] = dag.has_edge(data.nodes)
        has_edge[size:, :size] = data.targeted
        self._conditions = {str(k) for k in range(size, len(has_edge))}
        self._paths = Paths(Graph.from_matrix(has_edge, [str(k) for k in range(len(has_edge))]))

    def log_p(self, variable: int, others: Nodes, sets: Nodes) -> Floats:
        log_p = np.full((len(sets), len(others)), np.nan)
        for out, members in zip(log_p, sets.astype(str).tolist(), strict=True):
            given = self._conditions.union(members)
            usual = self._paths.connected(str(variable), given)
            for k, other in enumerate(map(str, others.tolist())):
                if other in self._conditions:
                    reached = self._paths.connected(str(variable), given - {other})
                    out[k] = _DEPENDENT * (other in reached)
                elif other not in given:
                    out[k] = _DEPENDENT * (other in usual)
        return log_p
