"""A graph as users give it and get it: named nodes and labelled edges."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.graph.dag import cycle_among, edge_pairs
from knockgraph.io.graphs.edge_list import Edge, EdgeList
from knockgraph.io.identifiers import match_genes
from knockgraph.io.tables.cells import fold

MAX_MATRIX_NODES = 40_000


class Graph(EdgeList):
    """``nodes``, isolated ones included, and ``edges``. ``notes`` say how a file was understood."""

    @classmethod
    def from_matrix(cls, pattern: NDArray[np.bool_], nodes: Sequence[str]) -> "Graph":
        """The inverse of `has_edge`: an edge that is set both ways is undirected."""
        edges = (
            Edge(nodes[a], nodes[b], directed=not pattern[b, a], signed=False)
            for a, b in edge_pairs(pattern)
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
        """Raise an error that names a directed cycle, if there is one, and ends with ``why``."""
        position = {name: k for k, name in enumerate(self.nodes)}
        pairs = [(position[e.source], position[e.target]) for e in self.edges if e.directed]
        if cycle := cycle_among(len(self.nodes), pairs):
            route = " -> ".join(self.nodes[node] for node in [*cycle, cycle[0]])
            raise InputError(f"The graph has the cycle {route}. {why}")

    def table(self) -> pd.DataFrame:
        """A row per edge."""
        return pd.DataFrame(map(vars, self.edges), columns=list(Edge.__dataclass_fields__))

    def matched_to(self, names: Iterable[str]) -> "Graph":
        """This graph with its nodes spelt as in ``names``: by letter case, alias or gene id."""
        wanted = set(names)
        strangers = [node for node in self.nodes if node not in wanted]
        if not strangers:
            return self
        new = dict(match_genes(strangers, sorted(wanted)).found)
        for node in strangers:
            aliases = [alias for alias in self.aliases.get(node, ()) if alias in wanted]
            if aliases and fold(new.get(node, "")) != fold(node):
                new[node] = aliases[0]
        # Two spellings of a name are one gene. Two genes with the same alias are not.
        claims = Counter(new.get(node, node) for node in self.nodes)
        new = {
            old: name for old, name in new.items() if claims[name] == 1 or fold(old) == fold(name)
        }
        examples = listing((f"{node} = {name}" for node, name in new.items()), 3)
        note = f"Nodes matched up to letter case, or by their other name: {examples}."
        return self.renamed(new).noting(note) if new else self

    def renamed(self, new: Mapping[str, str]) -> "Graph":
        """This graph with some nodes under new names. Nodes that get the same name become one."""
        name = {node: new.get(node, node) for node in self.nodes}
        # An edge between two names of one gene is no self-loop.
        edges = (e for e in self.edges if name[e.source] != name[e.target] or e.source == e.target)
        return Graph.from_edges(
            (replace(e, source=name[e.source], target=name[e.target]) for e in edges),
            name.values(),
            self.notes,
            aliases={name.get(node, node): others for node, others in self.aliases.items()},
            probabilities={(name[a], name[b]): p for (a, b), p in self.probabilities.items()},
            title=self.title,
        )
