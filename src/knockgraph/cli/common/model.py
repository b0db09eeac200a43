"""The options that choose the search, the score and the prior."""

import os
from pathlib import Path
from typing import Any

import knockgraph as kg
from knockgraph.cli.common.options import Repeated, Switch, given, option_group


@option_group("Model")
class ModelOptions:
    """How the graph is learned."""

    method: str | None = None
    """auto (the default), exhaustive, exact, hill-climb, anneal, order, pc or sgs."""
    score: str | None = None
    """auto (the default), bdeu, k2, bge, bic or cg. A named score uses the values as given."""
    prior: str | None = None
    """sparse (the default), or uniform over DAGs."""
    required: Repeated[str] = ()
    """An edge that must be there, as 'A->B', or a graph file of them. May be repeated."""
    forbidden: Repeated[str] = ()
    """An edge that must not be there, as 'A->B', or a graph file of them. May be repeated."""
    tiers: Path | None = None
    """A table with the columns gene and tier. No edge points to an earlier tier."""
    max_parents: int | None = None
    """The most parents that a gene may have."""
    edge_prior: Path | None = None
    """A pathway file whose edges are likely. It may have a column named probability."""
    edge_probability: float | None = None
    """The prior probability of those edges that have none of their own; 0.75 by default."""
    genes: str | None = None
    """For the score auto: all, how many responsive genes to keep beside the targets, or names
    separated by commas."""
    transform: str | None = None
    """For the score auto: none, to leave counts and skewed intensities as they are."""
    ess: float | None = None
    """For bdeu: the equivalent sample size of the prior."""
    push: float | None = None
    """The strength of every soft intervention. By default it is averaged over."""
    penalty: float | None = None
    """For bic: a multiple of half the log of the number of rows, per parameter."""
    standardise: Switch = False
    """For bge and bic: give each variable a variance of 1 first."""
    restarts: int | None = None
    """For order, anneal and hill-climb: further searches from random starts."""
    patience: int | None = None
    """For order: how many fruitless rounds of kicks end the search."""
    tabu: int | None = None
    """For hill-climb: the length of the tabu list."""
    sweeps: int | None = None
    """For anneal: proposals per gene."""
    temperature: float | None = None
    """For anneal: the first temperature."""

    def as_keywords(self) -> dict[str, Any]:
        """The keywords of `search` or `learn` that were given."""
        keywords = given(self)
        for name in keywords.keys() & {"required", "forbidden"}:
            graphs = list(map(kg.read_graph, keywords[name]))
            edges = (edge for graph in graphs for edge in graph.edges)
            keywords[name] = graphs[0] if len(graphs) == 1 else kg.Graph.from_edges(edges)
        if self.genes is not None and self.genes != "all":
            names = [name.strip() for name in self.genes.split(",")]
            keywords["genes"] = int(self.genes) if self.genes.isdecimal() else names
        return keywords

    def inputs(self) -> list[Path | str | None]:
        """The files that these options name."""
        graphs = filter(os.path.isfile, self.required + self.forbidden)
        return [self.tiers, self.edge_prior, *graphs]


@option_group()
class IndependenceOptions:
    """How the methods pc and sgs test."""

    alpha: float | None = None
    """For pc and sgs: the level of each test."""
    test: str | None = None
    """For pc and sgs: the test of independence."""
    depth: int | None = None
    """For pc and sgs: the most variables to condition on."""


USUAL_MODEL, USUAL_TESTS = ModelOptions(), IndependenceOptions()
