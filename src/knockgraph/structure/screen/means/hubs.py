"""The hubs that a screen shows before any sampling, so that no program takes their place.

A hub passes on to each gene what its own experiment shows. So holding it still is a step of
Gaussian elimination, with that experiment as the pivot. A gene that merely follows a program fails
as a pivot: its own experiment does not do what its movements elsewhere seem to.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.means.shortlist import DEVIATION
from knockgraph.structure.screen.observed import RESPONSE, Observed

_MOST_HUBS = 60
_FEWEST_CHILDREN, _MOST_FEEDING = 3, 6
_CLEAR, _EXPLAINED = 5.0, 0.25
"""The least z-score of what a hub explains, and its least share of its pattern's squares."""

MANY_CONDITIONS = 20
"""What so many conditions share is no hub's to start with: among all the genes that set off a broad
response and also follow it, some pass as pivots by chance."""

_LEAST_TOLERANCE, _FEW_CONDITIONS = 1.25, 6


class Outline(NamedTuple):
    """What every chain starts from.

    Attributes
    ----------
    graph
        Each hub's effect on the genes that it clearly moves, and that of the targets which move it
        most; and each unmeasured gene's. It has no cycle.
    dose
        For each hit, the dose that squares a hub's own experiment with the others.
    latent
        [node, condition]: the levels of unmeasured genes, as their children show them.
    """

    graph: sparse.csr_array
    dose: Floats
    latent: sparse.coo_array


class Hubs(NamedTuple):
    """``rest`` has the changes if the hubs were held still, and ``root`` their precision's root."""

    outline: Outline
    rest: Singles
    root: Singles


class _Table(NamedTuple):
    """[node, condition]. ``weight`` is the precision, and ``pull`` that times the change."""

    change: Singles
    root: Singles
    weight: Singles
    pull: Singles


class _Pivot(NamedTuple):
    """``gain`` is the sum of squares that it explains.

    Each condition that ``moved`` it shows a ``share`` of what its own experiment does.
    """

    gain: float
    moved: Integers
    share: Singles
    followed: float


def tolerance(moved: Any) -> Any:
    """The factor by which a hub that so many conditions move may miss its own experiment.

    It is 2 for a few, as after Cas9 the own reading is rough. The more, the likelier a program.
    """
    return np.maximum(2 ** (_FEW_CONDITIONS / np.maximum(moved, _FEW_CONDITIONS)), _LEAST_TOLERANCE)


def find_hubs(observed: Observed, reliability: float) -> Hubs:
    root = np.sqrt(observed.precision * np.float32(reliability))
    change = observed.change.copy()
    # A target's own change says nothing of what was passed on to it.
    root[observed.hits] = 0
    excess = np.maximum((change * root) ** 2 - 4, 0)
    genes, conditions = observed.hits
    usable = observed.alone & observed.worked & (observed.precision[observed.hits] > 0)
    promise = usable * excess.sum(axis=1)[genes] * excess.sum(axis=0)[conditions]
    del excess
    hits = np.argsort(-promise)[: min(_MOST_HUBS, np.count_nonzero(promise))].tolist()
    table = _Table(change, root, root**2, root**2 * change)
    # Of several genes that pass on one response, the one that explains most of it goes first.
    pivots = {hit: _try_pivot(table, genes[hit], conditions[hit]) for hit in hits}
    hits.sort(key=lambda hit: -pivot.gain if (pivot := pivots[hit]) else 0)

    graph, dose = sparse.lil_array((len(change),) * 2), observed.dose.astype(float)
    feeding = []
    for hit in hits:
        gene, own = genes[hit], conditions[hit]
        if not (pivot := _try_pivot(table, gene, own)):
            continue
        _, moved, share, followed = pivot
        dose[hit] /= followed
        clear = np.abs(change[:, own]) * root[:, own] > RESPONSE
        # An edge back to an earlier hub could make a loop that does not settle.
        clear[[gene, *np.unique(graph.nonzero()[0])]] = False
        graph[gene, clear] = change[clear, own] / dose[hit]
        strongest = moved[
            np.argsort(-np.abs(change[gene, moved]) * root[gene, moved])[:_MOST_FEEDING]
        ]
        strongest = strongest[np.abs(change[gene, strongest]) * root[gene, strongest] > RESPONSE]
        for other in np.flatnonzero(
            np.isin(conditions, strongest) & observed.alone & observed.worked
        ):
            feeding.append((genes[other], gene, change[gene, conditions[other]] / dose[other]))
        passed = np.outer(change[:, own], share)
        change[:, moved] -= passed
        # The pivot's own noise is passed on too, and the hub's edges may deviate.
        noise = np.outer(1 / np.where(root[:, own] > 0, root[:, own], np.inf), share) ** 2
        root[:, moved] /= np.sqrt(1 + root[:, moved] ** 2 * (noise + (DEVIATION * passed) ** 2))
        table.weight[:, moved] = weight = root[:, moved] ** 2
        table.pull[:, moved] = weight * change[:, moved]
    taken = np.union1d(*graph.nonzero())
    for source, hub, slope in feeding:
        if source not in taken and source != hub:
            graph[source, hub] = slope
    # An unmeasured gene is known only by its own experiment. Unless that moves a hub, which it
    # would then displace, it gives the gene's children.
    levels = sparse.lil_array(change.shape, dtype=np.float32)
    latent = observed.regulated & ~observed.measured
    latent[[source for source, _, _ in feeding]] = False
    for hit in np.flatnonzero(observed.alone & latent[genes]):
        clear = np.abs(change[:, conditions[hit]]) * root[:, conditions[hit]] > RESPONSE
        graph[genes[hit], clear] = slopes = change[clear, conditions[hit]] / dose[hit]
        information = slopes**2 @ root[clear] ** 2 + 1e-9
        seen = slopes @ (root[clear] ** 2 * change[clear]) / information
        levels[genes[hit]] = seen * (seen**2 * information > RESPONSE**2)
    graph.resize((2 * len(change), len(change)))
    return Hubs(Outline(sparse.csr_array(graph), dose, levels.tocoo()), change, root)


def _try_pivot(table: _Table, gene: int, own: int) -> _Pivot | None:
    change, root = table.change, table.root
    scores = np.abs(change[gene]) * root[gene]
    children = np.count_nonzero(np.abs(change[:, own]) * root[:, own] > RESPONSE)
    widely_moved = np.count_nonzero(scores > _CLEAR) > MANY_CONDITIONS
    if children < _FEWEST_CHILDREN or widely_moved or not change[gene, own]:
        return None
    pattern = change[:, own].copy()
    pattern[gene] = 0
    pull, information = pattern @ table.pull, pattern**2 @ table.weight
    shown = pull**2 / (information + 1e-9)
    shown[own] = 0
    # Among thousands of conditions, those that move the gene by chance would drown the others.
    beyond_chance = scores > -special.ndtri(0.25 / len(scores))
    moved = np.flatnonzero((scores > 2) & (beyond_chance | (shown > RESPONSE**2)))
    share = change[gene, moved] / change[gene, own]
    products = float(share @ pull[moved])
    followed = products / (float(share**2 @ information[moved]) + 1e-9)
    allowed = tolerance(np.count_nonzero(scores[moved] > RESPONSE) + 1)
    # Its pattern must show where the gene moves, and not all over the screen.
    least = max(_CLEAR**2, _EXPLAINED * shown[shown > RESPONSE**2].sum())
    if not 1 / allowed < followed < allowed or products * followed < least:
        return None
    share = np.append(share * followed, np.float32(1))
    return _Pivot(products * followed, np.append(moved, own), share, followed)
