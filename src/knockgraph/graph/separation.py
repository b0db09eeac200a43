"""d-separation, with an open path as the explanation."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph._runtime.options import one_or_many
from knockgraph.graph.classes import member_of
from knockgraph.graph.graph import Graph
from knockgraph.graph.reading import GraphSource, read_graph

Names = str | Iterable[str]
Arrival = tuple[str, bool]
"""A node, and whether a path reached it by an arrowhead: all that decides where it may go on."""


@dataclass(frozen=True)
class OpenPath:
    """A path that lets dependence flow. ``marks[k]``, such as "->", lies after ``nodes[k]``."""

    nodes: tuple[str, ...]
    marks: tuple[str, ...]

    def __str__(self) -> str:
        steps = zip(self.marks, self.nodes[1:], strict=True)
        return self.nodes[0] + "".join(f" {mark} {node}" for mark, node in steps)

    @property
    def colliders(self) -> tuple[str, ...]:
        """The nodes that are open only because they, or descendants of theirs, are given."""
        around = zip(self.marks, self.nodes[1:], self.marks[1:], strict=False)
        return tuple(node for into, node, out in around if into[-1] == ">" and out[0] == "<")


def d_separated(graph: GraphSource, x: Names, y: Names, given: Names = ()) -> bool:
    """Whether the graph implies that x and y are independent once ``given`` is known.

    >>> collider = [("A", "C"), ("B", "C")]
    >>> d_separated(collider, "A", "B"), d_separated(collider, "A", "B", given="C")
    (True, False)
    """
    return open_path(graph, x, y, given) is None


def open_path(graph: GraphSource, x: Names, y: Names, given: Names = ()) -> OpenPath | None:
    """A shortest path between x and y that ``given`` leaves open, or None if it blocks them all.

    Time is linear in the size of a DAG. Common causes (``<->``) are allowed, and so are edges of
    unknown direction: all DAGs of a class give the same verdict, and the path is from one of them.

    Parameters
    ----------
    x, y, given
        Each a node or several nodes.

    Examples
    --------
    >>> print(open_path([("A", "C"), ("B", "C"), ("C", "D")], "A", "B", given="D"))
    A -> C <- B
    """
    graph = read_graph(graph)
    starts, goals, known = (_nodes(names, graph) for names in (x, y, given))
    if not starts or not goals:
        raise InputError("Name at least one node on each side.")
    if shared := starts & goals | (starts | goals) & known:
        raise InputError(f"{listing(sorted(shared))} can be in only one of x, y and given.")
    return Paths(graph).shortest(starts, goals, known)


class Paths:
    """The open paths of one graph, for callers with many questions. Names are not checked."""

    def __init__(self, graph: Graph) -> None:
        graph.refuse_cycle("d-separation applies only to a graph without cycles.")
        edges = graph.edges
        if any(edge.key[1] == "--" for edge in edges):
            edges = Graph.from_matrix(member_of(graph), graph.nodes).edges
        # Each mark is written from the node outwards.
        self._steps: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for edge in edges:
            self._steps[edge.source].append(("<->" if edge.common_cause else "->", edge.target))
            self._steps[edge.target].append(("<->" if edge.common_cause else "<-", edge.source))

    def connected(self, x: str, given: Set[str]) -> set[str]:
        """The nodes, other than x and ``given``, that an open path reaches from x."""
        return {node for node, _ in self._explore({x}, given) if node != x and node not in given}

    def shortest(self, starts: Set[str], goals: Set[str], given: Set[str]) -> OpenPath | None:
        came_from = self._explore(starts, given)
        here = next((arrival for arrival in came_from if arrival[0] in goals), None)
        if here is None:
            return None
        nodes, marks = [here[0]], []
        while step := came_from[here]:
            here, mark = step
            nodes.append(here[0])
            marks.append(mark)
        return OpenPath(tuple(nodes[::-1]), tuple(marks[::-1]))

    def _explore(
        self, starts: Set[str], given: Set[str]
    ) -> dict[Arrival, tuple[Arrival, str] | None]:
        """Every arrival by an open path, nearest first, with the step that led to it."""
        opens_collider = self._with_ancestors(given)
        queue = [(node, False) for node in sorted(starts)]
        came_from: dict[Arrival, tuple[Arrival, str] | None] = dict.fromkeys(queue)
        for here in queue:
            node, by_head = here
            for mark, neighbour in self._steps[node]:
                collides = by_head and mark[0] == "<"
                passes = node in opens_collider if collides else node not in given
                if passes and (there := (neighbour, mark[-1] == ">")) not in came_from:
                    came_from[there] = (here, mark)
                    queue.append(there)
        return came_from

    def _with_ancestors(self, nodes: Set[str]) -> set[str]:
        found, pending = set(nodes), list(nodes)
        while pending:
            parents = {other for mark, other in self._steps[pending.pop()] if mark == "<-"} - found
            found |= parents
            pending += parents
        return found


def _nodes(names: Names, graph: Graph) -> set[str]:
    chosen = set(map(str, one_or_many(names)))
    for name in sorted(chosen.difference(graph.nodes)):
        raise InputError(f"{name!r} is not a node of the graph.{did_you_mean(name, graph.nodes)}")
    return chosen
