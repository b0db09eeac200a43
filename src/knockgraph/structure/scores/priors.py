"""The prior over DAGs, and all that a user knows about the graph beforehand."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, choose, did_you_mean, listing, placed
from knockgraph._runtime.options import whole
from knockgraph.graph.dag import Matrix, edge_pairs, find_cycle
from knockgraph.graph.graph import Edge, Graph
from knockgraph.graph.reading import read_graph
from knockgraph.io.tables.reading import read_table
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.score import MOST_PARENTS

PRIORS: dict[str, Callable[[int], float]] = {
    "sparse": lambda nodes: -math.log(nodes),
    "uniform": lambda nodes: 0.0,
}
"""The log odds of one edge, given the number of nodes."""


class Prior(NamedTuple):
    """A DAG's log prior is, up to a constant, the sum of ``log_odds`` over its edges.

    Attributes
    ----------
    log_odds
        ``log_odds[parent, child]``: -inf for an edge that is ruled out, 0 for a required one.
    required
        ``required[parent, child]``, free of cycles.
    max_parents
        The most parents that any node may have.
    """

    log_odds: Floats
    required: NDArray[np.bool_]
    max_parents: int

    @property
    def optional(self) -> Matrix:
        """The edges that are neither required nor ruled out."""
        return np.isfinite(self.log_odds) & ~self.required


def make_prior(
    nodes: Sequence[str],
    allowed: Matrix,
    prior: str = "sparse",
    acyclic: bool = True,
    *,
    required: Any = (),
    forbidden: Any = (),
    tiers: Any = None,
    max_parents: int | None = None,
    edge_prior: Any = None,
    edge_probability: float | None = None,
) -> Prior:
    """Combine a structure prior with prior knowledge.

    ``nodes`` and ``allowed`` are those of the score. If the model is ``acyclic``, a required edge
    rules out every way back. The keyword-only parameters are users' options: see docs/search.md.
    """
    log_odds = np.where(allowed, choose("The prior", prior, PRIORS)(len(nodes)), -np.inf)
    must = _matrix("required", required, nodes)
    obstacles = {"it is also forbidden": _matrix("forbidden", forbidden, nodes)}
    if tiers is not None:
        tier = _tier_of_nodes(tiers, nodes)
        obstacles["it points to an earlier tier"] = tier[:, None] > tier
    if edge_prior is not None:
        chance = _probabilities(edge_prior, edge_probability, nodes)
        unsure = allowed & (chance > 0) & (chance < 1)
        log_odds[unsure] = np.log(chance[unsure] / (1 - chance[unsure]))
        must |= chance == 1
        obstacles["its prior probability is 0"] = chance == 0
    elif edge_probability is not None:
        raise InputError("edge_probability applies to the edges of edge_prior, which is not given.")

    limit = MOST_PARENTS if max_parents is None else whole("max_parents", max_parents)
    limit = min(limit, MOST_PARENTS, len(nodes) - 1)
    for ruled_out in obstacles.values():
        log_odds[ruled_out] = -np.inf
    if must.any():
        # Even a model with feedback has no edge from a gene to itself.
        _refuse_cycle(np.diag(must.diagonal()), nodes)
        meaningless = (
            "the data cannot fit it: an end is constant or a copy, the two are never seen "
            "together, or the child is unmeasured or always forced"
        )
        _check_required(must, {**obstacles, meaningless: ~allowed}, limit, nodes)
        if acyclic:
            _refuse_cycle(must, nodes)
            log_odds[must.T] = -np.inf
        log_odds[must] = 0.0
    return Prior(np.ascontiguousarray(log_odds), must, limit)


def known_directions(prior: Prior) -> Matrix:
    """``known[parent, child]``: an edge between the two can only be in this direction."""
    possible = np.isfinite(prior.log_odds)
    return prior.required | (possible & ~possible.T)


def fixed_by_knowledge(prior: Prior, allowed: Matrix) -> Matrix:
    """`known_directions`, less the edges that the model's own form cannot reverse."""
    return prior.required | (known_directions(prior) & allowed.T)


def _matrix(option: str, source: Any, nodes: Sequence[str]) -> Matrix:
    if source is None or (isinstance(source, tuple | list | set) and not source):
        return np.zeros((len(nodes), len(nodes)), dtype=bool)
    with placed(option):
        graph = read_graph(source).matched_to(nodes)
        if option == "required" and (loose := [e for e in graph.edges if not e.directed]):
            raise InputError(f"{' '.join(loose[0].key)} has no direction. Write it as A -> B.")
        return graph.has_edge(nodes)


def _refuse_cycle(must: Matrix, nodes: Sequence[str]) -> None:
    if cycle := find_cycle(must):
        route = " -> ".join(nodes[node] for node in [*cycle, cycle[0]])
        raise InputError(f"The required edges form the cycle {route}. Leave one of them out.")


def _check_required(
    must: Matrix, obstacles: Mapping[str, Matrix], limit: int, nodes: Sequence[str]
) -> None:
    for reason, ruled_out in obstacles.items():
        for parent, child in edge_pairs(must & ruled_out):
            raise InputError(
                f"The edge {nodes[parent]} -> {nodes[child]} is required, but {reason}. "
                "Leave it out of the required edges."
            )
    counts = must.sum(axis=0)
    if counts.max() > limit:
        raise InputError(
            f"{nodes[counts.argmax()]!r} has {counts.max()} required parents, but max_parents is "
            f"{limit}. Require fewer, or raise it (up to {MOST_PARENTS})."
        )


def _probabilities(source: Any, default: float | None, nodes: Sequence[str]) -> Floats:
    """``chance[parent, child]``; NaN for an edge that is not listed."""
    usual = 0.75 if default is None else _probability("edge_probability", default)
    if isinstance(source, Mapping) and all(isinstance(k, tuple) and len(k) == 2 for k in source):
        graph = Graph.from_edges(
            Edge(str(a), str(b), probability=chance) for (a, b), chance in source.items()
        )
    else:
        graph = read_graph(source).matched_to(nodes)
    position = {name: k for k, name in enumerate(nodes)}
    chance = np.full((len(nodes), len(nodes)), np.nan)
    listed: dict[tuple[str, str], Any] = {}
    for edge in sorted(graph.edges, key=lambda edge: edge.directed):
        if edge.directed:
            listed[edge.source, edge.target] = (
                usual if edge.probability is None else edge.probability
            )
        elif not edge.common_cause:
            half = (usual if edge.probability is None else edge.probability) / 2
            listed[edge.source, edge.target] = listed[edge.target, edge.source] = half
    for (a, b), value in {**listed, **graph.probabilities}.items():
        value = _probability(f"In edge_prior, the probability of {a} -> {b}", value)
        if a != b and a in position and b in position:
            chance[position[a], position[b]] = value
    if graph.nodes and np.isnan(chance).all():
        raise InputError(
            f"No edge of edge_prior joins two variables of the data. It names "
            f"{listing(graph.nodes, 3)}, and the data have {listing(nodes, 3)}."
        )
    return chance


def _probability(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{what} is {value!r}, but must be a number from 0 to 1.")
    return float(value)


def _tier_of_nodes(tiers: Any, nodes: Sequence[str]) -> Floats:
    """NaN, which is neither earlier nor later than anything, for a node in no tier."""
    position = {name: k for k, name in enumerate(nodes)}
    tier_of = np.full(len(nodes), np.nan)
    for name, tier in _named_tiers(tiers):
        if name not in position:
            raise InputError(
                f"tiers: {name!r} is not a variable of the data.{did_you_mean(name, position)}"
            )
        if not isinstance(tier, numbers.Real) or math.isnan(tier):
            raise InputError(f"tiers: the tier of {name!r} is {tier!r}, but must be a number.")
        if abs(tier_of[position[name]] - float(tier)) > 0:
            raise InputError(f"tiers: {name!r} is in two tiers. Keep it in one.")
        tier_of[position[name]] = tier
    return tier_of


def _named_tiers(tiers: Any) -> list[tuple[str, Any]]:
    if isinstance(tiers, str | os.PathLike | pd.DataFrame):
        return _read_tiers(tiers)
    if isinstance(tiers, Mapping | pd.Series):
        return [(str(name), tier) for name, tier in tiers.items()]
    if not isinstance(tiers, Sequence):
        raise InputError(f"tiers is {tiers!r}, but must be like [['A', 'B'], ['C']].")
    lists = [[t] if isinstance(t, str) or not isinstance(t, Iterable) else t for t in tiers]
    return [(str(name), tier) for tier, names in enumerate(lists) for name in names]


def _read_tiers(source: Any) -> list[tuple[str, Any]]:
    table = read_table(source, expect=("gene", "variable", "tier"), name="tiers")
    tier = table.require("tier")
    others = [k for k, column in enumerate(table.columns) if column != tier]
    if not others:
        raise InputError(f"{table.name} needs a column of names, 'gene', beside {tier!r}.")
    names = table.text(table.find("gene", "variable", "node", "name") or others[-1])
    pairs = zip(names, table.numbers(tier).tolist(), strict=True)
    return [(name, tier) for name, tier in pairs if not math.isnan(tier)]
