"""Telling hubs from programs, so that no program takes a hub's place.

A hub's own experiment does what its movements elsewhere seem to do, and that of a gene which merely
follows a program does not. There are two ways to use this, and each has its own mistakes: to hold
the hubs still before looking for programs, or to take them out of the programs afterwards. Runs
start from either in turn, so an edge that rests on one of them alone is not sure.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from knockgraph.structure.numerics import Integers, Singles
from knockgraph.structure.screen.constants import (
    BLEND_TOLERANCE,
    CLEAR,
    DEVIATION,
    HUB_TOLERANCE,
    RESPONSE,
)
from knockgraph.structure.screen.observed import Observed
from knockgraph.structure.screen.programs import Programs

_MOST_HUBS = 60
_FEWEST_CHILDREN = 3
_EXPLAINED = 0.25
"""The least share of its pattern's squares that a hub's own movements must explain."""


class _Pivot(NamedTuple):
    """The squares that it explains. Each condition that ``moved`` it has its own ``share``."""

    gain: float
    moved: Integers
    share: Singles


def find_hubs(
    observed: Observed, precision: Singles, rng: np.random.Generator
) -> tuple[sparse.csr_array, Singles]:
    """Their effects as [child, source], and the changes with the hubs held still.

    Holding a hub still is a step of Gaussian elimination, with its experiment as the pivot, and
    lowers the ``precision`` in place. Of several genes that pass on one response, one that explains
    much of it goes first.
    """
    change, (genes, conditions) = observed.change.copy(), observed.hits
    excess = np.maximum(change**2 * precision - 4, 0)
    usable = observed.alone & observed.worked & observed.measured[genes]
    promise = usable * excess.sum(axis=1)[genes] * excess.sum(axis=0)[conditions]
    del excess
    hits = np.argsort(-promise)[: min(_MOST_HUBS, np.count_nonzero(promise))].tolist()

    def pivot_on(hit: int) -> _Pivot | None:
        return _try_pivot(change, precision, genes[hit], conditions[hit], observed.dose[hit])

    gains = {hit: pivot.gain if (pivot := pivot_on(hit)) else 0 for hit in hits}
    graph, hubs = sparse.lil_array((len(change),) * 2, dtype=np.float32), []
    for hit in sorted(hits, key=lambda hit: -gains[hit] * rng.lognormal(0, 0.3)):
        if genes[hit] in hubs or not (pivot := pivot_on(hit)):
            continue
        hubs.append(genes[hit])
        pattern, known = change[:, conditions[hit]], precision[:, conditions[hit]]
        clear = pattern**2 * known > RESPONSE**2
        # An edge back to an earlier hub could make a loop that does not settle.
        clear[hubs] = False
        graph[genes[hit], clear] = pattern[clear] / observed.dose[hit]
        # The pivot's own noise is passed on too, and the hub's edges may deviate.
        noise = np.where(known > 0, 1 / np.maximum(known, 1e-30), 0) + (DEVIATION * pattern) ** 2
        change[:, pivot.moved] -= np.outer(pattern, pivot.share)
        precision[:, pivot.moved] /= 1 + precision[:, pivot.moved] * np.outer(noise, pivot.share**2)
    return sparse.csr_array(graph.T), change


def _try_pivot(
    change: Singles, precision: Singles, gene: int, own: int, dose: float
) -> _Pivot | None:
    children = np.flatnonzero(change[:, own] ** 2 * precision[:, own] > RESPONSE**2)
    if len(children) < _FEWEST_CHILDREN:
        return None
    pattern, weight = change[children, own], precision[children]
    pull, information = pattern @ (weight * change[children]), pattern**2 @ weight
    shown, scores = pull**2 / (information + 1e-9), np.abs(change[gene]) * np.sqrt(precision[gene])
    shown[own] = 0
    # Among thousands of conditions, those that move the gene by chance would drown the others.
    beyond_chance = scores > -special.ndtri(0.25 / len(scores))
    moved = np.flatnonzero((scores > 2) & (beyond_chance | (shown > RESPONSE**2)))
    share = change[gene, moved] / np.float32(dose)
    products = float(share @ pull[moved])
    followed = products / (float(share**2 @ information[moved]) + 1e-9)
    # Its pattern must show where the gene moves, and not all over the screen.
    least = max(CLEAR**2, _EXPLAINED * shown[shown > RESPONSE**2].sum())
    if not 1 / HUB_TOLERANCE < followed < HUB_TOLERANCE or products * followed < least:
        return None
    return _Pivot(
        products * followed, np.append(moved, own), np.append(share * followed, np.float32(1))
    )


def without_hubs(observed: Observed, programs: Programs) -> Programs:
    """The programs, less any blend of them that is nothing but one perturbed gene's level."""
    (loading, activity), hits = programs, np.flatnonzero(observed.alone & observed.worked)
    genes, conditions = observed.hit_node[hits], observed.hit_condition[hits]
    change, dose = observed.change[genes], observed.dose[hits]
    change[np.arange(len(hits)), conditions] = dose
    while len(activity) and len(hits):
        basis = np.linalg.qr(activity.T)[0]
        blends = change @ basis
        # The share of its own dose that the other conditions predict.
        leverage = (basis[conditions] ** 2).sum(axis=1)
        fitted = (blends * basis[conditions]).sum(axis=1) / dose
        fitted = np.where(leverage < 0.8, (fitted - leverage) / np.maximum(1 - leverage, 0.2), 1)
        fitted *= BLEND_TOLERANCE * (fitted < BLEND_TOLERANCE)
        if fitted.max() < 1:
            break
        kept = basis @ linalg.null_space(blends[None, fitted.argmax()]).astype(np.float32)
        size = np.float32(np.sqrt(len(kept)))
        activity, loading = np.ascontiguousarray(kept.T) * size, loading @ (activity @ kept) / size
    return Programs(loading, activity)
