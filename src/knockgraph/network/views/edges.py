"""The edges that are shown at a threshold, each with the one probability that it is shown with."""

from collections.abc import Iterable

import pandas as pd

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.options import one_or_many, positive
from knockgraph.network.fitting.edges import ODDS_TO_ORIENT, SUPPORTS

REPORTED = 0.5
"""The threshold that gives the reported network."""

Supports = str | Iterable[str] | None


def shown_edges(
    edges: pd.DataFrame,
    threshold: float = REPORTED,
    support: Supports = None,
    replicated: bool = False,
) -> pd.DataFrame:
    """The reported rows of ``edges`` and then, below `REPORTED`, the likelier edge of other pairs.

    Two columns are added: ``directed``, and ``chance``, the probability that it is shown with.
    That is of both directions together if the direction is unknown, or if the edge is reported
    only thanks to their sum.
    """
    if positive("threshold", threshold) > 1:
        raise InputError(f"threshold is {threshold!r}, but must be a probability, such as 0.9.")
    reported = edges["in_network"]
    reverse = edges["adjacency"] - edges["probability"]
    leads = edges["probability"] >= ODDS_TO_ORIENT * reverse
    directed = (edges["direction"] != "unknown") | (~reported & leads)
    alone = directed & (~reported | (edges["probability"] >= REPORTED))
    chance = edges["probability"].where(alone, edges["adjacency"])
    table = edges.assign(directed=directed, chance=chance)
    shown = table[reported & ((chance >= threshold) | (threshold <= REPORTED))]
    if threshold < REPORTED:
        rest = table.sort_values(["in_network", "probability"], ascending=False)
        rest = rest[(rest["chance"] >= threshold) | rest["in_network"]]
        pairs = pd.Series(map(frozenset, rest[["source", "target"]].to_numpy()), rest.index, object)
        shown = pd.concat([shown, rest[~pairs.duplicated() & ~rest["in_network"]]])
    if support is not None:
        kinds = [choose("support", k, {s: s for s in SUPPORTS}) for k in one_or_many(support)]
        shown = shown[shown["support"].isin(kinds)]
    if replicated:
        if len(edges) and edges["replicated"].isna().all():
            raise InputError("No edge had an independent test. Leave replicated out.")
        shown = shown[shown["replicated"].fillna(False).astype(bool)]
    return shown
