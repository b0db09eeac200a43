"""What a search returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.graph.dag import Matrix

Edges = NDArray[np.int32]
"""A graph as (parent, child) rows."""


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult:
    """The best DAG that a search found.

    Attributes
    ----------
    nodes, has_edge
        The graph as ``has_edge[parent, child]``.
    log_prior
        The sum of the log prior odds of its edges.
    method
        The search that ran.
    stopped_by
        "finished" or "time limit".
    proven_optimal
        Whether no DAG that the prior allows scores higher.
    notes
        How the data were understood, and what was assumed.
    """

    nodes: tuple[str, ...]
    has_edge: Matrix
    _marginal: float | Callable[[], float]
    log_prior: float
    method: str
    stopped_by: Literal["finished", "time limit"]
    proven_optimal: bool = False
    _directions: Callable[[], tuple[str, ...]] = tuple
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return (
            f"SearchResult({len(self.nodes):,} nodes, {self.has_edge.sum():,} edges, "
            f"log_score={self.log_score:.3f}, method={self.method!r}, {self.stopped_by})"
        )

    @cached_property
    def log_marginal(self) -> float:
        """What `score` gives for this graph. PC and SGS need no score, so theirs waits till now."""
        return self._marginal() if callable(self._marginal) else self._marginal

    @cached_property
    def directions(self) -> tuple[str, ...]:
        """For each row of ``edges``, what fixes its direction if every perturbation worked.

        That is "experiment", "collider", "propagated", "knowledge" or "unknown".
        """
        return self._directions()

    @property
    def log_score(self) -> float:
        """What the search maximises: ``log_marginal`` plus ``log_prior``."""
        return self.log_marginal + self.log_prior

    @property
    def edges(self) -> pd.DataFrame:
        """A row per edge: source and target."""
        names = np.array(self.nodes, dtype=object)
        parents, children = np.nonzero(self.has_edge)
        return pd.DataFrame({"source": names[parents], "target": names[children]}, dtype=str)
