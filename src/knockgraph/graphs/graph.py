"""A graph as users give it and get it: named nodes and labelled edges."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.errors import InputError, did_you_mean, listing
from knockgraph.graphs.dag import arrows, cycle_among
from knockgraph.graphs.limits import MAX_MATRIX_NODES, check_edge_count


@dataclass(frozen=True)
class Edge:
    """An arrow or, if not ``directed``, a link of unknown direction or from a common cause.

    ``fixed_by`` says what settles the direction of a learned arrow.
    """

    source: str
    target: str
    weight: float = 1.0
    sign: int = 1
    directed: bool = True
    probability: float | None = None
    common_cause: bool = False
    fixed_by: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        """The same for edges that make the same claim, such as (A, --, B) and (B, --, A)."""
        if self.directed:
            return self.source, "->", self.target
        first, second = sorted((self.source, self.target))
        return first, "<->" if self.common_cause else "--", second


@dataclass(frozen=True, repr=False)
class Graph:
    """Nodes, isolated ones included, and edges. It may have cycles and self-loops.

    Attributes
    ----------
    notes
        How a file was understood.
    aliases
        Other names that the file gives a node, such as the symbol of an Entrez id.
    probabilities
        Of each arrow (source, target) that a table lists, whether in its network or not.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    notes: tuple[str, ...] = ()
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    probabilities: Mapping[tuple[str, str], float] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return f"Graph({len(self.nodes):,} nodes, {len(self.edges):,} edges)"

    @classmethod
    def from_edges(
        cls, edges: Iterable[Edge], nodes: Iterable[str] = (), notes: Iterable[str] = ()
    ) -> "Graph":
        """The graph of these edges, each kept once, and of any further nodes."""
        names, notes = dict.fromkeys(nodes), list(notes)
        kept: dict[tuple[str, str, str], Edge] = {}
        disputed: dict[tuple[str, str, str], None] = {}
        for count, edge in enumerate(edges, 1):
            check_edge_count(count)
            names[edge.source] = names[edge.target] = None
            first = kept.setdefault(edge.key, edge)
            if (first.sign, first.weight) != (edge.sign, edge.weight):
                disputed[edge.key] = None
                # The choice must not depend on the order of the rows.
                kept[edge.key] = max(first, edge, key=lambda one: (one.weight, one.sign))
        if disputed:
            notes.append(
                "Edges given twice with different signs or weights keep the greater weight, and "
                f"then the positive sign: {listing(map(' '.join, disputed), 3)}."
            )
        return cls(tuple(names), tuple(kept.values()), tuple(notes))

    @classmethod
    def from_matrix(cls, pattern: NDArray[np.bool_], nodes: Sequence[str]) -> "Graph":
        """The inverse of `has_edge`: an edge that is set both ways is undirected."""
        edges = (
            Edge(nodes[a], nodes[b], directed=not pattern[b, a])
            for a, b in arrows(pattern)
            if a < b or not pattern[b, a]
        )
        return cls(tuple(nodes), tuple(edges))

    def has_edge(self, nodes: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """``has_edge[parent, child]`` over ``nodes``. An undirected edge is set both ways."""
        position = {name: k for k, name in enumerate(self.nodes if nodes is None else nodes)}
        if len(position) > MAX_MATRIX_NODES:
            raise InputError(
                f"The graph has {len(position):,} nodes, and the limit here is "
                f"{MAX_MATRIX_NODES:,}. Use the part that concerns your genes."
            )
        matrix = np.zeros((len(position), len(position)), dtype=bool)
        for edge in self.edges:
            for name in (edge.source, edge.target):
                if name not in position:
                    raise InputError(
                        f"The edge {edge.source} -> {edge.target} names {name!r}, which is not "
                        f"a variable of the data.{did_you_mean(name, position)}"
                    )
            matrix[position[edge.source], position[edge.target]] = True
            if not edge.directed:
                matrix[position[edge.target], position[edge.source]] = True
        return matrix

    def refuse_cycle(self, why: str) -> None:
        """Raise an error that names a cycle of arrows, if there is one, and ends with ``why``."""
        position = {name: k for k, name in enumerate(self.nodes)}
        pairs = [(position[e.source], position[e.target]) for e in self.edges if e.directed]
        if cycle := cycle_among(len(self.nodes), pairs):
            route = " -> ".join(self.nodes[node] for node in [*cycle, cycle[0]])
            raise InputError(f"The graph has the cycle {route}. {why}")

    def table(self) -> pd.DataFrame:
        """A row per edge."""
        return pd.DataFrame(map(vars, self.edges), columns=list(Edge.__dataclass_fields__))

    def matched_to(self, names: Iterable[str]) -> "Graph":
        """This graph, with each node that is among ``names`` only by an alias renamed to it."""
        wanted = set(names)
        free = wanted - set(self.nodes)
        found = {
            node: match
            for node, others in self.aliases.items()
            if node not in wanted and (match := next((a for a in others if a in free), None))
        }
        claims = Counter(found.values())
        new = {node: alias for node, alias in found.items() if claims[alias] == 1}
        if not new:
            return self
        examples = listing((f"{node} = {alias}" for node, alias in new.items()), 3)
        return replace(
            self,
            nodes=tuple(new.get(node, node) for node in self.nodes),
            edges=_renamed(self.edges, new),
            notes=(*self.notes, f"Nodes matched by another name that the file gives: {examples}."),
            aliases={node: others for node, others in self.aliases.items() if node not in new},
        )


def _renamed(edges: Iterable[Edge], new: Mapping[str, str]) -> tuple[Edge, ...]:
    return tuple(
        replace(e, source=new.get(e.source, e.source), target=new.get(e.target, e.target))
        for e in edges
    )
