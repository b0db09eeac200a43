"""How many of a screen's responses come from the reagent, and not from its target.

A hairpin or guide that hits a second gene mostly moves it the way that it moves its target, and in
its own experiment alone. A real edge may have either sign, and most act again when something else
moves the source. So an excess of responses that go its way and do not recur is off-target.
Targets with several reagents, which have next to none, show what real edges are like.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.confounding import log_ratio_of_acting
from knockgraph.structure.screen.constants import (
    CLEAR,
    OFF_TARGET_DOUBT,
    OWN_EDGES,
    SAME_WAY,
)
from knockgraph.structure.screen.observed import Observed
from knockgraph.structure.screen.state import LEVEL, OWN

_SHARES = (np.arange(40) + 0.5) / 40
_RATES = np.append(0.0, _SHARES[1::2])
_OFF_TARGET, _PASSING, _POSITIVE = (grid.ravel() for grid in np.meshgrid(_RATES, _SHARES, _SHARES))
"""The share of responses that are off-target; of edges, those that pass on a level; and of edges,
those with a positive weight."""

_DISPERSION = 0.25
"""The shape of the distribution of off-target effects over reagents: a few have most of them."""

_PER_TARGET, _MOST_RESPONSES = 10, 1000
"""One target's responses are alike, so only some of each count."""


class OffTargets(NamedTuple):
    """What was learned of them.

    Attributes
    ----------
    rate
        The share of one reagent's responses that are off-target.
    own_share
        For each node, the share of its responses that show in its own experiment alone.
    chance
        [node, kind of edge, whether its weight is positive]: that such an edge is off-target.
    """

    rate: float
    own_share: Floats
    chance: Floats


def learn_off_targets(
    observed: Observed, signal: Singles, weight: Singles, rng: np.random.Generator
) -> OffTargets:
    """From the changes less the programs, and their precision."""
    hit, gene, responses = _some_responses(observed, signal, weight, rng)
    source, condition = observed.hit_node[hit], observed.hit_condition[hit]
    slope = signal[gene, condition] / observed.dose[hit]
    recurs = _recurrence(observed, signal, weight, source, gene, slope).round()
    kinds, counts = np.unique(
        [recurs, slope > 0, observed.one_reagent[source]], return_counts=True, axis=1
    )
    recurs, positive, off = (
        special.expit(kinds[0, :, None]),
        kinds[1, :, None],
        kinds[2, :, None] * _OFF_TARGET,
    )
    real = (1 - off) * np.where(positive, _POSITIVE, 1 - _POSITIVE)
    likelihood = real * (_PASSING * recurs + (1 - _PASSING) * (1 - recurs))
    likelihood += off * np.where(positive, SAME_WAY, 1 - SAME_WAY) * (1 - recurs)
    usual = stats.beta.pdf(_PASSING, 1 / OWN_EDGES - 1, 1)
    prior = ((1 - OWN_EDGES) * usual + OWN_EDGES) * _prior_of_rate(observed, responses)
    posterior = special.softmax(np.log(prior) + counts @ np.log(likelihood))

    rate, passed = posterior @ _OFF_TARGET, posterior @ _PASSING
    off = np.outer([1 - SAME_WAY, SAME_WAY], _OFF_TARGET)
    real = np.array([1 - _POSITIVE, _POSITIVE]) * (1 - _OFF_TARGET)
    chance = np.zeros((len(observed.nodes), 2, 2))
    chance[observed.measured, OWN] = off / (off + real * (1 - _PASSING)) @ posterior
    # Of an unmeasured target the two kinds cannot be told apart, so it has only the first.
    chance[~observed.measured, LEVEL] = off / (off + real) @ posterior
    own_share = 1 - passed * (1 - rate * observed.one_reagent)
    return OffTargets(
        rate=float(rate),
        own_share=own_share * (observed.measured & observed.tested),
        chance=chance * observed.one_reagent[:, None, None],
    )


def _some_responses(
    observed: Observed, signal: Singles, weight: Singles, rng: np.random.Generator
) -> tuple[Integers, Integers, float]:
    """The largest responses to some single targets, as hits and genes; and how many each has."""
    hits = rng.permutation(np.flatnonzero(observed.alone & observed.worked))
    hits = hits[np.sort(np.unique(observed.hit_node[hits], return_index=True)[1])]
    found: list[tuple[int, int]] = []
    counts = []
    for hit in hits:
        condition = observed.hit_condition[hit]
        clear = signal[:, condition] ** 2 * weight[:, condition] > CLEAR**2
        clear[observed.hit_node[hit]] = False
        genes = np.flatnonzero(clear & observed.measured)
        genes = genes[np.argsort(-np.abs(signal[genes, condition]))]
        found += [(hit, gene) for gene in genes[:_PER_TARGET]]
        counts.append(len(genes))
        if len(found) >= _MOST_RESPONSES:
            break
    hit, gene = np.array(found, dtype=np.int64).reshape(-1, 2).T
    return hit, gene, sum(counts) / max(len(counts), 1)


def _recurrence(
    observed: Observed,
    signal: Singles,
    weight: Singles,
    source: Integers,
    gene: Integers,
    slope: Floats,
) -> Floats:
    """The log likelihood ratio for each gene following its source, when others move that."""
    moved = signal[source] ** 2 * weight[source] > CLEAR**2
    moved &= observed.measured[source, None] & (weight[gene] > 0)
    moved[observed.doses[source].nonzero()] = moved[observed.doses[gene].nonzero()] = False
    edge, condition = moved.nonzero()
    seen, noise = signal[gene[edge], condition], 1 / weight[gene[edge], condition]
    ratio = log_ratio_of_acting(seen, noise, slope[edge] * signal[source[edge], condition])
    return np.bincount(edge, ratio, len(source)).clip(-CLEAR, CLEAR)


def _prior_of_rate(observed: Observed, responses: float) -> Floats:
    """Off-target effects are rare in most screens, unless the control reagents have them too."""
    doubt = OFF_TARGET_DOUBT["one reagent" if (observed.reagents == 1).any() else "unknown"]
    prior = np.where(_RATES == 0, 1 - doubt, doubt / (len(_RATES) - 1))
    seen, expected = observed.control_responses[:, None], _RATES * responses
    expected += observed.genes * special.ndtr(-CLEAR) + 0.01
    alike = stats.nbinom.logpmf(seen, _DISPERSION, _DISPERSION / (_DISPERSION + expected)).sum(
        axis=0
    )
    # Some kinds of control, such as an empty vector, have no off-target effects to show.
    prior *= special.softmax(alike) if seen.any() else 1 + np.exp(alike)
    return prior[np.searchsorted(_RATES, _OFF_TARGET)] + 1e-300
