"""The table of edges: each one's probability, effect, support and reason for its direction."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.effects.table import Effects
from knockgraph.graph.dag import Matrix
from knockgraph.graph.equivalence import explain_directions
from knockgraph.network.evidence.experiments import Experiments
from knockgraph.network.model.families import Floats
from knockgraph.structure.default_model import Fit
from knockgraph.structure.screen.constants import BORNE_OUT, CLEAR, RESPONSE
from knockgraph.structure.screen.graphs import entries
from knockgraph.structure.screen.observed import Flags, Observed, blocks, observe
from knockgraph.structure.screen.programs import Programs

DIRECTIONS = ("experiment", "collider", "propagated", "knowledge", "unknown")
SUPPORTS = ("experiment", "indirect", "covariation", "knowledge", "unrecorded")
SURE = 0.9
"""The probability from which an edge counts as sure."""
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
    "neighbour": bool,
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


def is_reported(fit: Fit) -> Flags:
    """For each listed edge."""
    ends = fit.listed["source"], fit.listed["target"]
    return fit.posterior.probabilities[ends] > 0.5 if fit.reported is None else fit.reported[ends]


def edge_table(
    fit: Fit, experiments: Experiments, observed: Observed | None, covaried: bool
) -> pd.DataFrame:
    """``covaried`` says whether the covariation within conditions counted as evidence."""
    ends = source, target = fit.listed["source"], fit.listed["target"]
    nodes, effect = np.array(experiments.nodes, dtype=object), fit.listed["effect"]
    probability, reverse = (
        fit.posterior.probabilities[e].astype(float) for e in (ends, ends[::-1])
    )
    in_network, margin = is_reported(fit), special.ndtri(0.95) * fit.listed["error"]
    table = {"source": nodes[source], "target": nodes[target], "probability": probability}
    table |= {"effect": effect, "effect_lower": effect - margin, "effect_upper": effect + margin}
    if fit.reported is None:
        assert observed is not None
        tested = observed.tested[source] & (entries(fit.known, *ends) == 0)
        table["direction"] = np.select(
            [~in_network, tested], ["unknown", "experiment"], "knowledge"
        )
        table["adjacency"] = probability + reverse - probability * reverse
        table["feedback"] = in_network & (reverse > 0.5)
    else:
        feedback = np.zeros_like(fit.reported)
        a, b = (pd.Index(nodes).get_indexer(experiments.evidence.feedback[end]) for end in "ab")
        feedback[a, b] = feedback[b, a] = True
        targets = experiments.targeted, experiments.working("hard")
        causes = len(nodes) - len(experiments.evidence.control_sd)
        graph = fit.reported, fit.posterior.probabilities, feedback, fit.known.toarray()
        reasons = directions(*graph, targets, causes)
        table["direction"] = [reasons.get(pair, "unknown") for pair in zip(*ends, strict=True)]
        table["adjacency"], table["feedback"] = (probability + reverse).clip(max=1), feedback[ends]
    own = np.zeros(len(effect), bool)
    table |= {"in_network": in_network, "replicated": pd.NA, "neighbour": own}
    if observed is not None and len(effect):
        own = observed.own_scores(*ends) * np.sign(effect) > RESPONSE
        table["replicated"] = _replicated(fit, observed, experiments.evidence.effects, own)
        table["neighbour"] = entries(observed.neighbours, *ends) > 0
    kinds = {"experiment": own, "knowledge": entries(fit.named, *ends) > 0}
    rest = "covariation" if covaried else "indirect"
    table["support"] = np.select(list(kinds.values()), list(kinds), rest)
    edges = pd.DataFrame(table)[list(COLUMNS)].astype(COLUMNS)
    keys = edges[["in_network", "adjacency", "probability", "source", "target"]].round(9)
    order = keys.sort_values(list(keys), ascending=[False, False, False, True, True]).index
    return edges.loc[order].reset_index(drop=True)


def _replicated(fit: Fit, observed: Observed, effects: Effects, own: Flags) -> Any:
    """Whether an independent reagent or route confirms what the source's ``own`` experiment shows.

    Halves of one reagent's rows share its off-target effects, so they can only refute an edge.
    """
    ends, sign = (fit.listed["source"], fit.listed["target"]), np.sign(fit.listed["effect"])
    halves = [
        observe(half, causes=observed.nodes[observed.genes :]) for half in effects.halves or ()
    ]
    scores = np.reshape([half.own_scores(*ends) * sign for half in halves], (-1, len(sign)))
    by_reagent = (scores > BORNE_OUT).all(axis=0) & (observed.reagents[ends[0]] > 1)
    by_reagent &= bool(halves) and effects.split_by == "guide"

    routes = _moved_by_others(observed, fit.programs)
    confirmed = own & (by_reagent | (observed.slope_scores(routes, *ends) * sign > RESPONSE))
    refuted = own & (scores <= BORNE_OUT).any(axis=0)
    return pd.arrays.BooleanArray(confirmed, ~(confirmed | refuted))


def _moved_by_others(observed: Observed, programs: Programs | None) -> sparse.csr_array:
    """The targets' clear changes outside their own experiments, unless programs explain half."""
    parts = []
    for rows in blocks(observed.change):
        change = observed.change[rows]
        moved = (change**2 * observed.precision[rows] > CLEAR**2) & observed.tested[rows, None]
        moved[observed.aimed[rows].nonzero()] = False
        if programs is not None:
            shared = programs.loading[rows] @ programs.activity
            moved &= np.abs(shared) < np.abs(change) * observed.unit[rows, None] / 2
        parts.append(sparse.csr_array(change * moved))
    return sparse.vstack(parts, format="csr")
