"""d-separation, with an open path as the explanation."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from knockgraph.errors import InputError, did_you_mean, listing
from knockgraph.graphs.classes import member_of
from knockgraph.graphs.graph import Graph
from knockgraph.graphs.reading import GraphSource, read_graph

Names = str | Iterable[str]
Steps = dict[str, list[tuple[str, str]]]
"""For each node, its (arrow, neighbour) pairs, with the arrow written from the node outwards."""


@dataclass(frozen=True)
class OpenPath:
    """A path along which dependence can flow. ``arrows[k]`` lies after ``nodes[k]``."""

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]

    def __str__(self) -> str:
        steps = zip(self.arrows, self.nodes[1:], strict=True)
        return self.nodes[0] + "".join(f" {arrow} {node}" for arrow, node in steps)

    @property
    def colliders(self) -> tuple[str, ...]:
        """The nodes that are open only because they, or descendants of theirs, are given."""
        around = zip(self.arrows, self.nodes[1:], self.arrows[1:], strict=False)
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
    steps = _steps(graph)
    opens_collider = _with_ancestors(known, steps)

    # Whether a path may go on from a node depends only on whether it arrived by an arrowhead.
    came_from: dict[tuple[str, bool], tuple[tuple[str, bool], str] | None]
    came_from = dict.fromkeys((node, False) for node in sorted(starts))
    queue = deque(came_from)
    while queue:
        node, by_head = here = queue.popleft()
        if node in goals:
            nodes, arrows = [node], []
            while step := came_from[here]:
                here, arrow = step
                nodes.append(here[0])
                arrows.append(arrow)
            return OpenPath(tuple(nodes[::-1]), tuple(arrows[::-1]))
        for arrow, neighbour in steps[node]:
            passes = node in opens_collider if by_head and arrow[0] == "<" else node not in known
            if passes and (there := (neighbour, arrow[-1] == ">")) not in came_from:
                came_from[there] = (here, arrow)
                queue.append(there)
    return None


def _nodes(names: Names, graph: Graph) -> set[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    chosen = set(map(str, names)) if several else {str(names)}
    for name in sorted(chosen.difference(graph.nodes)):
        raise InputError(f"{name!r} is not a node of the graph.{did_you_mean(name, graph.nodes)}")
    return chosen


def _steps(graph: Graph) -> Steps:
    graph.refuse_cycle("d-separation applies only to a graph without cycles.")
    edges = graph.edges
    if any(edge.key[1] == "--" for edge in edges):
        edges = Graph.from_matrix(member_of(graph), graph.nodes).edges
    steps: Steps = defaultdict(list)
    for edge in edges:
        steps[edge.source].append(("<->" if edge.common_cause else "->", edge.target))
        steps[edge.target].append(("<->" if edge.common_cause else "<-", edge.source))
    return steps


def _with_ancestors(nodes: set[str], steps: Steps) -> set[str]:
    found, pending = set(nodes), list(nodes)
    while pending:
        parents = {other for arrow, other in steps[pending.pop()] if arrow == "<-"} - found
        found |= parents
        pending += parents
    return found
