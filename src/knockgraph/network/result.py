"""The parts of a learned network. Each question is a function of these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.effects.table import Effects
from knockgraph.graph.graph import Edge, Graph
from knockgraph.network.evidence.experiments import Experiments
from knockgraph.network.evidence.tables import Evidence, table_of
from knockgraph.network.fitting.beside_edges import (
    ASSOCIATION_COLUMNS,
    PROGRAM_COLUMNS,
    alternative_table,
)
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.responses.combinations import ScreenResponses
from knockgraph.structure.posterior.result import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """A causal network with its uncertainty, its parameters and the evidence for it.

    Attributes
    ----------
    model
        Draws of graphs with their parameters, which predictions are made from.
    experiments
        What was done, to how many rows, and what came of it.
    edges
        A row for each edge of the reported graph and each other edge of probability 0.01 or
        more, with the columns:

        - ``source``, ``target``, ``probability``;
        - ``effect``: the change in the target per unit of the source, other parents held fixed;
        - ``in_network``: whether the row is part of the reported graph;
        - ``direction``: "experiment", "collider", "propagated", "knowledge" or "unknown";
        - ``adjacency``: the probability of an edge in either direction;
        - ``effect_lower``, ``effect_upper``: the 90% interval of the effect;
        - ``feedback``: whether the reverse edge is in the network too. In a sum over DAGs, whether
          each of the two responds to the other's perturbation;
        - ``support``: "experiment", "indirect", "covariation" or "knowledge";
        - ``replicated``: true if other guides or another route confirm it, false if one half of the
          data does not show it, and otherwise missing;
        - ``neighbour``: whether the two lie side by side, so that one reagent may have hit both.
    posterior
        The probabilities as an array, sampled graphs, and how they were obtained.
    known
        ``known[parent, child]``: prior knowledge rules the reverse edge out.
    validation
        A row per experiment that a second fit had to predict: ``condition``, ``fold``, the errors
        ``network``, ``no_change`` and ``mean_response`` in control SDs, and that fit's ``sure``
        edges which the hidden data have ``borne_out``.
    settings, versions
        The model, method, score, prior, seed and options; the versions of the software.
    notes, warnings
        Sentences on how the data were understood, and on what should lower trust in the result.
    programs, associations
        Responses that many perturbations share; pairs that covary, where no experiment says why.
    trust
        How far covariation within conditions predicts the experiments, 0 to 1; None if untested.
    off_target_rate
        In the screen model, the share of single reagents' responses that seem to be off-target.
    contexts
        The network of each context, if there are several. This one is then what they share.
    differences
        With contexts, a row for each edge that differs between them: ``source``, ``target``, the
        ``probability`` that it does, and its expected effect in each, as ``effect_NAME``.
    """

    model: FamilyModel | ScreenModel
    experiments: Experiments
    edges: pd.DataFrame
    posterior: Posterior
    known: sparse.csr_array
    validation: pd.DataFrame | None
    settings: dict[str, Any]
    versions: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    programs: pd.DataFrame = field(default_factory=lambda: table_of([], PROGRAM_COLUMNS))
    associations: pd.DataFrame = field(default_factory=lambda: table_of([], ASSOCIATION_COLUMNS))
    trust: float | None = None
    contexts: Mapping[str, Self] = field(default_factory=dict)
    differences: pd.DataFrame | None = None
    off_target_rate: float | None = None

    def __repr__(self) -> str:
        return f"Network({len(self.nodes):,} nodes, {len(self.reported):,} edges)"

    @property
    def variables(self) -> tuple[str, ...]:
        """The measured variables."""
        return self.model.variables

    @property
    def states(self) -> tuple[tuple[str, ...] | None, ...]:
        """The states of each discrete variable; None for a continuous one."""
        return self.model.states

    @property
    def causes(self) -> tuple[str, ...]:
        """Perturbed things that were not measured."""
        return self.model.causes

    @property
    def nodes(self) -> tuple[str, ...]:
        """The variables, then the unmeasured causes."""
        return self.model.nodes

    @property
    def evidence(self) -> Evidence:
        """What each perturbation did to its target and to every other variable."""
        return self.experiments.evidence

    @property
    def effects(self) -> Effects | None:
        """The table that the evidence is a view of; None if nothing was perturbed."""
        return self.evidence.effects if self.evidence.conditions else None

    @cached_property
    def alternatives(self) -> pd.DataFrame:
        """Where a gene surely has one of several regulators, and the data cannot tell which.

        A row per edge: its ``group``, ``source``, ``target`` and ``probability``.
        """
        return alternative_table(self.posterior, self.nodes)

    def in_context(self, context: str | None) -> Self:
        """The network of one context; for None, this one. A day may be given as a number."""
        if context is None:
            return self
        if not self.contexts:
            raise InputError(
                f"context is {context!r}, but this network has none. Name their column when "
                "reading the data (context=, or --context), and learn from experiments with the "
                "default score."
            )
        for spelling in (str(context), str(context).removesuffix(".0")):
            if spelling in self.contexts:
                return self.contexts[spelling]
        raise InputError(
            f"There is no context {context!r}.{did_you_mean(context, self.contexts)} "
            f"The contexts are {listing(self.contexts, 12)}."
        )

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """The probability of each edge, sources in rows. After a bootstrap, its frequency."""
        return pd.DataFrame(
            self.posterior.probabilities,
            index=pd.Index(self.nodes, name="source"),
            columns=pd.Index(self.nodes, name="target"),
            copy=False,
        )

    @property
    def reported(self) -> pd.DataFrame:
        """The rows of ``edges`` that make up the reported graph."""
        return self.edges[self.edges["in_network"]]

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row per node.

        Its ``role`` is "regulator", "intermediate", "target", "adjacent" (only by edges of unknown
        direction) or "unconnected". The rest are ``measured``, ``perturbed``, ``knockdown`` in
        percent, ``verdict``, ``responders``, ``out_degree``, ``in_degree``, ``program`` or 0.
        """
        names, reported = pd.Index(self.nodes, name="gene"), self.reported
        checks, programs = self.evidence.perturbations, self.programs
        directed = reported[reported["direction"] != "unknown"]
        out_degree = directed["source"].value_counts().reindex(names, fill_value=0)
        in_degree = directed["target"].value_counts().reindex(names, fill_value=0)
        roles = {
            "intermediate": (out_degree > 0) & (in_degree > 0),
            "regulator": out_degree > 0,
            "target": in_degree > 0,
            "adjacent": names.isin(reported[["source", "target"]].to_numpy().ravel()),
        }
        # Of a gene's several perturbations, the one that moved most genes counts.
        alone = ~checks["condition"].duplicated(keep=False)
        own = checks.assign(alone=alone).sort_values(["alone", "responders"], kind="stable")
        own = own.drop_duplicates("target", keep="last").set_index("target")
        members = programs[programs["role"] == "gene"].sort_values("z", key=abs)
        columns = {
            "role": np.select(list(roles.values()), list(roles), "unconnected"),
            "measured": names.isin(self.variables),
            "perturbed": names.isin(own.index),
            "knockdown": own.reindex(names, columns=["knockdown"])["knockdown"].astype(float),
            "verdict": own["verdict"].reindex(names, fill_value=""),
            "responders": own["responders"].reindex(names, fill_value=0),
            "out_degree": out_degree,
            "in_degree": in_degree,
            "program": members.groupby("name")["program"].last().reindex(names, fill_value=0),
        }
        return pd.DataFrame(columns, index=names)

    @property
    def graph(self) -> Graph:
        """The reported graph. An edge's weight is the size of its effect."""
        directed = self.reported["direction"] != "unknown"
        table = self.reported.assign(directed=directed, chance=chances(self.reported))
        return Graph(self.nodes, graph_edges(table))

    @cached_property
    def screen_responses(self) -> ScreenResponses:
        """What the predictions of a default model have in common, worked out once."""
        if not isinstance(self.model, ScreenModel):
            raise InputError("This needs the default model, learned from continuous experiments.")
        return ScreenResponses(self.model, self.experiments)


def chances(reported: pd.DataFrame) -> pd.Series:
    """Each edge's probability. One of unknown direction is true if either way holds."""
    return reported["adjacency"].where(reported["direction"] == "unknown", reported["probability"])


def graph_edges(table: pd.DataFrame) -> tuple[Edge, ...]:
    """From rows of ``edges`` that also have the columns ``directed`` and ``chance``."""
    return tuple(
        Edge(
            row.source,
            row.target,
            weight=abs(row.effect),
            sign=-1 if row.effect < 0 else 1,
            directed=row.directed,
            probability=row.chance,
            fixed_by="" if row.direction == "unknown" else row.direction,
        )
        for row in table.itertuples()
    )
