"""A learned network: what ``learn`` returns and ``load`` restores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.data.dataset import Condition, Transform
from knockgraph.graphs.graph import Edge, Graph
from knockgraph.posterior.result import Posterior
from knockgraph.scores.families import Family

if TYPE_CHECKING:
    from knockgraph.network.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Equally probable graphs with their fitted parameters, which predictions average over.

    Graph ``g`` gives variable ``v`` the family ``families[choice[g, v]]``.
    """

    families: tuple[Family, ...]
    choice: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Scale:
    """Where each variable lies.

    ``lowest`` and ``highest`` are over all rows, after ``transform``. ``control_level`` is the
    mean of the control rows before it, in the user's own units.
    """

    transform: Transform
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    control_level: NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A causal network with its uncertainty, its parameters and the evidence for it.

    Attributes
    ----------
    variables, states
        The measured variables, and the states of each discrete one (None if continuous).
    causes
        Perturbed things that were not measured. They follow the variables in ``nodes``.
    conditions, rows_per_condition
        What was done in the experiment, and to how many rows.
    edges
        A row for each arrow of the reported graph and each other arrow of probability 0.01 or
        more, with the columns:

        - ``source``, ``target``, ``probability``;
        - ``effect``: the change in the target per unit of the source, other parents held fixed;
        - ``in_network``: whether the row is part of the reported graph;
        - ``direction``: "experiment", "collider", "propagated", "knowledge" or "unknown";
        - ``adjacency``: the probability of an arrow in either direction;
        - ``effect_lower``, ``effect_upper``: the 90% interval of the effect;
        - ``feedback``: whether each of the two responds to the other's perturbation.
    posterior
        The probabilities as an array, sampled graphs, and how they were obtained.
    known
        ``known[parent, child]``: prior knowledge rules the reverse arrow out.
    families
        Each variable's fitted distribution given its parents in the reported graph.
    ensemble, scale
        What predictions are made from.
    evidence
        What each perturbation did to its target and to every other variable.
    validation
        With ``validate=``, a row per held-out perturbation: ``condition``, ``fold``, and the
        errors ``network``, ``no_change`` and ``mean_response``, in control standard deviations.
    settings, versions
        The method, score, prior, seed and options; the versions of the software.
    notes, warnings
        Sentences on how the data were understood, and on what should lower trust in the result.
    """

    variables: tuple[str, ...]
    states: tuple[tuple[str, ...] | None, ...]
    causes: tuple[str, ...]
    conditions: tuple[Condition, ...]
    rows_per_condition: tuple[int, ...]
    edges: pd.DataFrame
    posterior: Posterior
    known: NDArray[np.bool_]
    families: tuple[Family, ...]
    ensemble: Ensemble
    scale: Scale
    evidence: Evidence
    validation: pd.DataFrame | None
    settings: dict[str, Any]
    versions: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Network({len(self.nodes):,} nodes, {self.edges['in_network'].sum():,} edges)"

    @property
    def nodes(self) -> tuple[str, ...]:
        """The variables, then the unmeasured causes."""
        return self.variables + self.causes

    @property
    def probabilities(self) -> pd.DataFrame:
        """The probability of each arrow, sources in rows. After a bootstrap, its frequency."""
        return pd.DataFrame(
            self.posterior.probabilities,
            index=pd.Index(self.nodes, name="source"),
            columns=pd.Index(self.nodes, name="target"),
            copy=True,
        )

    @cached_property
    def graph(self) -> Graph:
        """The reported graph. An edge's weight is the size of its effect."""
        edges = (
            Edge(
                row.source,
                row.target,
                weight=abs(row.effect),
                sign=int(np.sign(row.effect)),
                directed=row.direction != "unknown",
                probability=row.adjacency if row.direction == "unknown" else row.probability,
            )
            for row in self.edges[self.edges["in_network"]].itertuples()
        )
        return Graph(self.nodes, tuple(edges))

    @cached_property
    def targeted(self) -> NDArray[np.bool_]:
        """``targeted[condition, node]``, leaving out perturbations that failed."""
        position = {name: index for index, name in enumerate(self.nodes)}
        targeted = np.zeros((len(self.conditions), len(position)), dtype=bool)
        for row, condition in zip(targeted, self.conditions, strict=True):
            row[[position[target.name] for target in condition.targets]] = True
        return targeted
