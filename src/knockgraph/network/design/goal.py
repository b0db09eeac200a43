"""A wanted change in a network's genes, and how near a response comes to it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, choose, did_you_mean, listing
from knockgraph._runtime.wording import count
from knockgraph.data.dataset import LOG_BASES
from knockgraph.io.identifiers import match_genes
from knockgraph.io.signature import read_signature
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats, Integers

_BASES: dict[Any, float] = LOG_BASES
_SLIGHT = 0.5
"""A response whose length is below this, in units, gets a low similarity whatever its angle."""


class Goal(NamedTuple):
    """The ``wanted`` change of some ``genes``, divided by each one's ``unit`` if it is ``sized``.

    A response y is judged by two sums over those genes: ``along``, of y times the wanted change,
    and ``square``, of y² plus its variance. So an uncertain prediction is held to be further off.
    """

    genes: Integers
    unit: Floats
    wanted: Floats
    sized: bool
    by: str
    notes: tuple[str, ...]

    def sums(self, change: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """``along`` and ``square``, for responses whose last axis is `genes`."""
        change = change / self.unit
        return change @ self.wanted, (change**2 + variance / self.unit**2).sum(axis=-1)

    def share(self, along: Floats) -> Floats:
        return along / (self.wanted @ self.wanted)

    def distance(self, along: Floats, square: Floats) -> Floats:
        """The expected miss, where that of no change at all is 1."""
        return np.sqrt(np.maximum(1 + self.share(square - 2 * along), 0))

    def similarity(self, along: Floats, square: Floats) -> Floats:
        """The cosine of the angle between the two, lessened for a slight response."""
        return along / np.sqrt((square + _SLIGHT**2) * (self.wanted @ self.wanted))

    def figures(self, along: Floats, square: Floats) -> tuple[Any, Floats, Any]:
        """The distance, similarity and share. A goal of directions alone has only a similarity."""
        sized = self.distance(along, square), self.share(along)
        distance, share = sized if self.sized else (np.nan, np.nan)
        return distance, self.similarity(along, square), share

    def loss(self, along: Floats, square: Floats) -> Floats:
        """The share of the wanted change's sum of squares that is left. Ranking is by this."""
        if self.by == "distance":
            return self.distance(along, square) ** 2
        similarity = self.similarity(along, square)
        return 1 - similarity * np.abs(similarity)


def make_goal(network: Learned, source: Any, by: str, reverse: bool) -> Goal:
    """In the units of the effects; for a sum over DAGs, in those of its predictions."""
    model, genes = network.model, network.variables
    if isinstance(model, ScreenModel):
        unit, scale = model.unit, model.effects.scale
    else:
        unit = model.scale.own_change(model.scale.control, network.evidence.control_sd)
        is_log = model.scale.transform == "none" and model.scale.log_base
        unit, scale = np.where(unit > 0, unit, 1), model.scale.values if is_log else "linear"
    choose("by", by, dict.fromkeys(["auto", "distance", "direction"]))
    signature = read_signature(source)
    matches = match_genes(signature.change.index, genes)
    absent = [name for name in signature.change.index if name not in matches.found]
    # A few names that were typed must all be right. A signature has many that a panel lacks.
    if absent and (isinstance(source, Mapping) or not matches.found):
        raise InputError(
            f"The network does not measure {listing(absent)}."
            f"{did_you_mean(absent[0], genes) or f' Its genes are {listing(genes)}.'}"
        )
    notes = [*signature.notes, *matches.notes]
    if absent:
        notes.append(
            f"Left out {len(absent):,} that the network does not measure: {listing(absent)}."
        )
    change = signature.change.drop(absent).rename(matches.found).groupby(level=0).mean()
    if not change.any():
        raise InputError("No gene is to change. Give some a number other than 0, or up or down.")

    chosen = pd.Index(genes).get_indexer(change.index)
    wanted = change.to_numpy() * (-1 if reverse else 1)
    comparable = signature.unit == "stated" or (signature.unit != "none" and scale != "linear")
    if by == "distance" and not comparable:
        raise InputError(
            "A distance needs amounts in the network's units, which these are not. Rank by "
            "direction instead."
        )
    if signature.unit in _BASES and scale in _BASES:
        wanted = wanted * math.log(_BASES[signature.unit], _BASES[scale])
    by = by if by != "auto" else "distance" if comparable else "direction"
    notes.append(f"Ranked by {by}, over {count(len(chosen), 'gene')}.")
    wanted = wanted / unit[chosen] if comparable else wanted
    return Goal(chosen, unit[chosen], wanted, comparable, by, tuple(notes))
