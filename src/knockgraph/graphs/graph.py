"""A graph as users give it and get it: named nodes and labelled edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Edge:
    """An arrow or, if not ``directed``, a link of unknown direction or from a common cause."""

    source: str
    target: str
    weight: float = 1.0
    sign: int = 1
    directed: bool = True
    probability: float | None = None


@dataclass(frozen=True)
class Graph:
    """Nodes, isolated ones included, and edges. It may have cycles and self-loops.

    ``notes`` say how a file was understood.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    notes: tuple[str, ...] = ()

    def has_edge(self, nodes: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """``has_edge[parent, child]`` over ``nodes``. An undirected edge is set both ways."""
        position = {name: k for k, name in enumerate(self.nodes if nodes is None else nodes)}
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

    def table(self) -> pd.DataFrame:
        """A row per edge."""
        return pd.DataFrame(map(vars, self.edges), columns=list(Edge.__dataclass_fields__))
