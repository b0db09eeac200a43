"""Each gene's candidate regulators, chosen afresh by every run from its fit so far."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockgraph.structure.numerics import Floats, Indices, Integers, Singles
from knockgraph.structure.screen.constants import CANDIDATES
from knockgraph.structure.screen.graphs import LEAST_LISTED
from knockgraph.structure.screen.knowledge import Knowledge
from knockgraph.structure.screen.observed import Observed, blocks
from knockgraph.structure.screen.state import ABSENT

_MOST_LEVELS = 100
"""Of the average source, in the regressions that rank candidates."""

_ALTERNATIVES = CANDIDATES // 4
"""So many places go to sources that could replace a parent, and not only join it."""

_SMALL_TABLE_SLACK = 20
_PARENT, _NAMED = 1e29, 1e30
"""Log odds that assure an edge of its place."""


class Fit(NamedTuple):
    """A run so far. The matrices are [node, condition], and the graphs [child, source].

    Attributes
    ----------
    signal, weight, level
        The changes less the programs, their precision, and the true changes.
    by_level, by_dose
        The edges of each kind.
    log_odds, weight_variance
        The prior of each node's next edge.
    """

    signal: Singles
    weight: Singles
    level: Singles
    by_level: sparse.csr_array
    by_dose: sparse.csr_array
    log_odds: Floats
    weight_variance: float

    def inputs(self, observed: Observed, children: slice) -> Singles:
        """What their parents give them."""
        inputs = self.by_level[children] @ self.level
        direct = (self.by_dose[children] @ observed.doses).tocoo()
        inputs[direct.row, direct.col] += direct.data
        return inputs


def choose_candidates(
    observed: Observed, knowledge: Knowledge, fit: Fit, first: bool, rng: np.random.Generator
) -> Indices:
    """[child, place]: the edges that knowledge names, the parents, and then the most probable.

    A source's odds come from regressing what the child's parents leave on the source's level, in
    all conditions or in its own. At ``first`` little is explained, and any gene that responds with
    the child would pass for its cause. So the source's own experiment must move it.
    """
    size, sources = len(observed.nodes), np.flatnonzero(knowledge.sources(observed))
    width = min(CANDIDATES + knowledge.most_named, len(sources))
    candidates = np.full((size, max(width, 1)), ABSENT, np.int32)
    if not width:
        return candidates
    own = observed.doses[sources].astype(np.float32)
    everywhere = _moved_elsewhere(observed, fit, rng)[sources] + own
    own_squares, all_squares = own.power(2), everywhere.power(2)
    parents = sparse.csr_array(abs(fit.by_level) + abs(fit.by_dose))[:, sources]
    prior, variance = fit.log_odds[sources, None].astype(np.float32), fit.weight_variance
    # A small table leaves out no edge. A large one keeps those that the data favour, if they could
    # be listed.
    slack = float(np.interp(observed.magnitude, [5, 6], [_SMALL_TABLE_SLACK, 0]))
    least = (np.maximum(prior + 1, math.log(LEAST_LISTED)) - slack).astype(np.float32)

    def log_odds(pull: Singles, information: Singles) -> Singles:
        spread = 1 + variance * information
        return prior + (variance * pull**2 / spread - np.log(spread)) / 2

    for block in blocks(fit.signal):
        weight = fit.weight[block].copy()
        weight[observed.doses[block].nonzero()] = 0
        signal = weight * fit.signal[block]
        left = signal - weight * fit.inputs(observed, block)
        signal, left, weight = (np.ascontiguousarray(x.T) for x in (signal, left, weight))
        in_own, in_all = own_squares @ weight, all_squares @ weight
        allowed, named = knowledge.for_children(observed, sources, block)

        supported = allowed & ((own @ signal) ** 2 > 4 * in_own)
        alone = log_odds(everywhere @ signal, in_all)
        odds = np.where(supported, alone, -np.inf)
        if not first:
            source, child, _ = _likeliest(odds, least, _ALTERNATIVES)
            odds = np.maximum(log_odds(own @ left, in_own), log_odds(everywhere @ left, in_all))
            odds[source, child] = np.maximum(odds[source, child], alone[source, child])
        odds[parents[block].nonzero()[::-1]] = _PARENT
        odds[named] = _NAMED
        odds[~allowed] = -np.inf
        source, child, place = _likeliest(odds, least, width)
        candidates[block][child, place] = sources[source]
    return candidates


def _moved_elsewhere(observed: Observed, fit: Fit, rng: np.random.Generator) -> sparse.csr_array:
    """The levels that stand out from the noise, outside each node's own experiments.

    All of them could cost the cube of the genes. Conditions that move many genes repeat each
    other, so those are sampled.
    """
    moved, most = np.empty(fit.level.shape, bool), _MOST_LEVELS * observed.tested.sum()
    for block in blocks(fit.level):
        moved[block] = fit.level[block] ** 2 * fit.weight[block] > 4
    moved[~observed.tested] = moved[observed.doses.nonzero()] = False
    counts = moved.sum(axis=0, dtype=np.int32)
    order = np.argsort(counts * rng.random(len(counts)))
    moved &= np.isin(np.arange(len(counts)), order[counts[order].cumsum() <= most])
    entries = np.divmod(np.flatnonzero(moved), len(counts))
    return sparse.csr_array((fit.level[entries], entries), fit.level.shape)


def _likeliest(odds: Singles, least: Singles, count: int) -> tuple[Integers, Integers, Integers]:
    """The rows, columns and ranks of so many of each column's largest values above ``least``."""
    source, child = np.divmod(np.flatnonzero(odds > least), odds.shape[1])
    order = np.lexsort((-odds[source, child], child))
    source, child = source[order], child[order]
    rank = np.arange(len(child)) - np.searchsorted(child, child)
    return source[rank < count], child[rank < count], rank[rank < count]
