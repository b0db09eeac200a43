"""The table of edges: each one's probability, effect and reason for its direction."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.graph.dag import Matrix
from knockgraph.graph.equivalence import explain_directions
from knockgraph.network.evidence.experiments import Experiments
from knockgraph.network.fitting.structure import Structure
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.model.ensemble import Fit
from knockgraph.network.model.families import Floats, slopes_of
from knockgraph.structure.screen.observed import Observed
from knockgraph.structure.screen.own_experiments import moved_by_own_experiment

DIRECTIONS = ("experiment", "collider", "propagated", "knowledge", "unknown")
SUPPORTS = ("experiment", "indirect", "covariation", "knowledge", "unrecorded")
LEAST_LISTED = 0.01
ODDS_TO_ORIENT = 3
"""An edge is shown as oriented only if it is this many times as probable as its reverse."""

COLUMNS: dict[str, Any] = {
    "source": str,
    "target": str,
    "probability": float,
    "effect": float,
    "in_network": bool,
    "direction": str,
    "adjacency": float,
    "effect_lower": float,
    "effect_upper": float,
    "feedback": bool,
    "support": str,
    "replicated": "boolean",
}


def directions(
    has_edge: Matrix,
    probabilities: Floats,
    feedback: Matrix,
    known: Matrix,
    targets: tuple[Matrix, Matrix],
    causes: int,
) -> dict[tuple[int, int], str]:
    """What fixes each reported edge. The graph's class must, and the probabilities must agree."""
    targeted, hard = targets
    reasons = explain_directions(has_edge, targeted, known, hard=hard, causes=causes)
    uncertain = (feedback | (probabilities < ODDS_TO_ORIENT * probabilities.T)) & ~known
    return {edge: "unknown" if uncertain[edge] else reason for edge, reason in reasons.items()}


def reported_slopes(model: FamilyModel) -> sparse.csr_array:
    """The reported graph's direct effects, with discrete variables counted in levels."""
    step = [np.ptp(v) / (len(v) - 1) if len(v) > 1 else 1 for v in model.units.values]
    graph = sparse.lil_array((len(model.nodes),) * 2)
    for child, family in enumerate(model.reported):
        slopes = slopes_of(family, child, model.units)
        for parent, slope in zip(slopes.parents, slopes.mean, strict=True):
            graph[parent, child] = slope * model.sign(parent) * step[parent] / step[child]
    return graph.tocsr()


def edge_table(
    structure: Structure,
    model: FamilyModel,
    experiments: Experiments,
    observed: Observed | None,
    fit: Fit,
) -> pd.DataFrame:
    """The edges of a sum over DAGs. Each is fitted beside the child's other reported parents."""
    has_edge, probabilities = structure.reported, structure.posterior.probabilities
    feedback, nodes = np.zeros_like(has_edge), pd.Index(model.nodes, dtype=object)
    a, b = (nodes.get_indexer(experiments.evidence.feedback[end]) for end in "ab")
    feedback[a, b] = feedback[b, a] = True
    targets, known = (experiments.targeted, experiments.working("hard")), structure.known
    reasons = directions(has_edge, probabilities, feedback, known, targets, len(model.causes))
    listed = source, target = np.nonzero((probabilities >= LEAST_LISTED) | has_edge)
    pairs = list(zip(source.tolist(), target.tolist(), strict=True))
    parents_of = [set(np.flatnonzero(column).tolist()) for column in has_edge.T]
    effect, variance = np.zeros((2, len(pairs)))
    for k, (parent, child) in enumerate(pairs):
        family = fit(child, tuple(sorted(parents_of[child] | {parent})))
        slopes = slopes_of(family, child, model.units)
        place = slopes.parents.index(parent)
        effect[k] = slopes.mean[place] * model.sign(parent)
        variance[k] = max(slopes.covariance[place, place], 0)
    margin = special.ndtri(0.95) * np.sqrt(variance)
    own = observed is not None and moved_by_own_experiment(observed, source, target, effect)
    required = structure.required[listed]
    table = {
        "source": nodes[source],
        "target": nodes[target],
        "probability": probabilities[listed],
        "effect": effect,
        "in_network": has_edge[listed],
        "direction": [reasons.get(pair, "unknown") for pair in pairs],
        "adjacency": (probabilities[listed] + probabilities[target, source]).clip(max=1),
        "effect_lower": effect - margin,
        "effect_upper": effect + margin,
        "feedback": feedback[listed],
        "support": np.where(own, "experiment", np.where(required, "knowledge", "covariation")),
        "replicated": pd.NA,
    }
    return in_order(pd.DataFrame(table))


def in_order(edges: pd.DataFrame) -> pd.DataFrame:
    """The reported edges first, and the likeliest first among those."""
    edges = edges[list(COLUMNS)].astype(COLUMNS)
    keys = edges[["in_network", "adjacency", "probability", "source", "target"]].round(9)
    order = keys.sort_values(list(keys), ascending=[False, False, False, True, True]).index
    return edges.loc[order].reset_index(drop=True)
