"""Known networks: two named ones, random ones, and those in files."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph._runtime.options import positive, whole
from knockgraph.graph.classes import member_of
from knockgraph.graph.dag import topological_order
from knockgraph.graph.graph import Edge, Graph
from knockgraph.graph.reading import GraphSource, read_graph
from knockgraph.io.graphs.bif import DiscreteNetwork
from knockgraph.io.graphs.edge_list import EdgeList, cycle_in
from knockgraph.io.graphs.formats import read_bif, suffix_of
from knockgraph.io.graphs.linear_tables import LinearNetwork, csv_pair, read_linear
from knockgraph.simulation.equilibrium import feedback_groups

MAX_GENES = 20_000
MAX_DEGREE = 50
MAX_STATES = 6
MAX_DISCRETE_PARENTS = 4
MAX_LOOP_GAIN = 0.7
PILOT_ROWS = 1_000
"""Unperturbed rows that are drawn only to measure each gene's mean and spread."""

KnownNetwork = LinearNetwork | DiscreteNetwork

EXAMPLE_TARGETS = ("NF1", "KRAS", "PIK3CA", "PTEN", "AKT1", "RAF1", "MAPK1", "MYC")


def not_negative(name: str, value: float) -> float:
    return 0.0 if value == 0 else positive(name, value)


def parents_first(listed: EdgeList) -> Iterator[str]:
    graph = read_graph(listed)
    graph.refuse_cycle("A discrete network cannot have one.")
    return (graph.nodes[k] for k in topological_order(graph.has_edge()))


def example(_: Generator) -> LinearNetwork:
    """A cascade after growth factor signalling, in log2 units. The numbers are invented."""
    effects: dict[str, dict[str, float]] = {
        "EGF": {},
        "EGFR": {"EGF": 0.8},
        "NF1": {},
        "KRAS": {"EGFR": 0.7, "NF1": -0.6},
        "PIK3CA": {"EGFR": 0.7},
        "PTEN": {},
        "AKT1": {"PIK3CA": 0.8, "PTEN": -0.7},
        "RAF1": {"KRAS": 0.8, "AKT1": -0.4},
        "MAPK1": {"RAF1": 0.9},
        "MYC": {"MAPK1": 0.7},
        "FOXO3": {"AKT1": -0.7},
        "CCND1": {"MYC": 0.7, "FOXO3": -0.5},
    }
    mean = 8.0
    intercepts = {gene: mean * (1 - sum(own.values())) for gene, own in effects.items()}
    return LinearNetwork(intercepts, dict.fromkeys(effects, 0.4), effects)


def sprinkler(_: Generator) -> DiscreteNetwork:
    """Pearl's five variables, with probabilities of our own."""
    families = {
        "season": (("summer", "winter"), (), 0.5),
        "rain": (("no", "yes"), ("season",), [0.2, 0.7]),
        "sprinkler": (("off", "on"), ("season",), [0.7, 0.2]),
        "wet": (("no", "yes"), ("rain", "sprinkler"), [[0.05, 0.85], [0.9, 0.98]]),
        "slippery": (("no", "yes"), ("wet",), [0.05, 0.8]),
    }
    second = {name: np.array(family[2]) for name, family in families.items()}
    return DiscreteNetwork(
        states={name: family[0] for name, family in families.items()},
        parents={name: family[1] for name, family in families.items()},
        tables={name: np.stack([1 - p, p], axis=-1) for name, p in second.items()},
    )


def _random_parents(rng: Generator, genes: int, degree: float) -> dict[str, list[str]]:
    """A DAG in which every pair is equally likely to be joined, and names hide the order."""
    genes, degree = whole("genes", genes, least=2), not_negative("degree", degree)
    if genes > MAX_GENES or degree > MAX_DEGREE:
        raise InputError(f"The limits are {MAX_GENES:,} genes and a degree of {MAX_DEGREE}.")
    order = rng.permutation(genes)
    parents: dict[str, list[str]] = {f"G{k + 1}": [] for k in range(genes)}
    for place, gene in enumerate(order):
        count = rng.binomial(place, min(1, degree / (genes - 1)))
        parents[f"G{gene + 1}"] = [f"G{k + 1}" for k in rng.choice(order[:place], count, False)]
    return parents


def random_linear(
    rng: Generator, *, genes: int = 20, degree: float = 2.0, feedback: int = 0
) -> LinearNetwork:
    parents = _random_parents(rng, genes, degree)
    if whole("feedback", feedback):
        _close_loops(parents, feedback, rng)
    pairs = ((parent, gene) for gene in parents for parent in parents[gene])
    edges = (Edge(*pair, sign=int(rng.choice([-1, 1]))) for pair in pairs)
    return _with_random_effects(Graph(tuple(parents), tuple(edges)), rng)


def _close_loops(parents: dict[str, list[str]], count: int, rng: Generator) -> None:
    """Add ``count`` edges, each from a gene back to its parent or its grandparent."""
    ancestors = {g: {*own, *(a for p in own for a in parents[p])} for g, own in parents.items()}
    pairs = [(gene, ancestor) for gene in parents for ancestor in sorted(ancestors[gene])]
    if count > len(pairs):
        raise InputError(f"feedback is {count}, but this network has room for {len(pairs)} loops.")
    for k in rng.choice(len(pairs), count, replace=False):
        parents[pairs[k][1]].append(pairs[k][0])


def _with_feedback(graph: Graph, rng: Generator) -> LinearNetwork:
    """Random effects, kept so weak within each loop that every intervention has a steady state."""
    effects: dict[str, dict[str, float]] = {gene: {} for gene in graph.nodes}
    for edge in graph.edges:
        effects[edge.target][edge.source] = edge.sign * rng.uniform(0.5, 1)
    group_of = {gene: k for k, group in enumerate(feedback_groups(effects)) for gene in group}
    spread = dict(zip(graph.nodes, np.exp(rng.uniform(-1, 1, len(effects))), strict=True))
    for gene, own in effects.items():
        in_loop = [p for p in own if gene in group_of and group_of.get(p) == group_of[gene]]
        damping = min(1, MAX_LOOP_GAIN / sum(abs(own[p]) for p in in_loop)) if in_loop else 1
        for parent in own:
            weakened = damping if parent in in_loop else 1 / np.sqrt(len(own))
            own[parent] *= weakened * spread[gene] / spread[parent]
    return LinearNetwork(dict.fromkeys(graph.nodes, 0.0), spread, effects)


def _with_random_effects(graph: Graph, rng: Generator) -> LinearNetwork:
    """Every gene gets a random spread, so that variances do not give the causal order away."""
    if cycle_in((edge.source, edge.target) for edge in graph.edges):
        return _with_feedback(graph, rng)
    into: dict[str, list[Edge]] = {gene: [] for gene in graph.nodes}
    for edge in graph.edges:
        into[edge.target].append(edge)
    spread = dict(zip(graph.nodes, np.exp(rng.uniform(-1, 1, len(into))), strict=True))
    pilot: dict[str, np.ndarray] = {}
    noise_sds, effects = {}, {}
    for gene in parents_first(graph):
        slopes = {edge.source: edge.sign * rng.uniform(0.5, 1) for edge in into[gene]}
        level = rng.standard_normal(PILOT_ROWS) + sum(w * pilot[p] for p, w in slopes.items())
        pilot[gene], noise_sds[gene] = level / level.std(), spread[gene] / level.std()
        effects[gene] = {p: w * noise_sds[gene] / spread[p] for p, w in slopes.items()}
    return LinearNetwork(dict.fromkeys(graph.nodes, 0.0), noise_sds, effects)


def random_discrete(
    rng: Generator, *, genes: int = 20, degree: float = 2.0, states: int = 3
) -> DiscreteNetwork:
    """Each parent tilts its child towards the high or the low states."""
    if whole("states", states, least=2) > MAX_STATES:
        raise InputError(f"states is {states}, and the limit is {MAX_STATES}.")
    drawn = _random_parents(rng, genes, degree)
    parents = {gene: tuple(own[:MAX_DISCRETE_PARENTS]) for gene, own in drawn.items()}
    levels = np.linspace(-1, 1, states)
    tables = {}
    for gene, own in parents.items():
        tilt = np.array(rng.uniform(-0.3, 0.3))
        for _ in own:
            tilt = np.add.outer(tilt, rng.choice([-1, 1]) * rng.uniform(0.6, 1.2) * levels)
        odds = np.exp(np.multiply.outer(tilt, levels))
        tables[gene] = odds / odds.sum(axis=-1, keepdims=True)
    names = tuple(str(state + 1) for state in range(states))
    return DiscreteNetwork(dict.fromkeys(parents, names), parents, tables)


NAMED: dict[str, Callable[..., KnownNetwork]] = {
    "example": example,
    "sprinkler": sprinkler,
    "random": random_linear,
    "random-discrete": random_discrete,
}


def given_network(source: GraphSource, rng: Generator) -> KnownNetwork:
    """A network with its own parameters, or any other graph with random ones of its signs."""
    if isinstance(source, LinearNetwork | DiscreteNetwork):
        return source
    if isinstance(source, str | os.PathLike):
        if re.fullmatch("[A-Za-z_-]+", str(source)) and not Path(source).exists():
            raise InputError(
                f"The network {source!r} is neither a file nor one of {listing(NAMED)}."
                f"{did_you_mean(source, NAMED)}"
            )
        if suffix_of(source) == ".bif":
            return read_bif(source)
        if pair := csv_pair(source):
            return read_linear(*pair)
    graph = read_graph(source)
    if not 0 < len(graph.nodes) <= MAX_GENES:
        raise InputError(f"The graph has {len(graph.nodes):,} nodes, not 1 to {MAX_GENES:,}.")
    if cycle_in((edge.source, edge.target) for edge in graph.edges if edge.directed):
        for edge in (edge for edge in graph.edges if not edge.directed):
            raise InputError(f"Beside feedback, {' '.join(edge.key)} needs a direction.")
        return _with_feedback(graph, rng)
    dag, position = member_of(graph), {gene: k for k, gene in enumerate(graph.nodes)}
    edges = (
        e if dag[position[e.source], position[e.target]] else Edge(e.target, e.source, sign=e.sign)
        for e in graph.edges
    )
    directed = tuple(replace(edge, directed=True) for edge in edges)
    return _with_random_effects(Graph(graph.nodes, directed), rng)
