"""The probability that an edge differs between one context and the others.

In each context a gene is regressed on the same parents, over those parents' own experiments. A
stronger knock-down, another direction or a difference further upstream changes the parents, and so
leaves the slopes alone. Whatever the linear model gets wrong in all contexts alike cancels.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy import special

from knockgraph.network.evidence.tables import Evidence
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.screen.constants import DEVIATION, RESPONSE

_ODDS = 2.0 ** np.arange(-12, -1)
"""The grid of prior odds that an edge differs. The posterior averages over them, and over zero."""

_FEWEST_TO_RESCALE, _MOST_RESCALED = 3, 3.0
_VAGUE = 100.0
"""The prior variance of a slope in the regressions, as a multiple of the mean square of all."""


def difference_columns(contexts: Iterable[str]) -> dict[str, type]:
    effects = {f"effect_{name}": float for name in contexts}
    return {"source": str, "target": str, "probability": float, **effects}


def difference_table(shared: Learned, contexts: Mapping[str, Learned]) -> pd.DataFrame:
    """The edges that more probably differ than not, with their effect in each context."""
    nodes, genes = pd.Index(shared.nodes), len(shared.variables)
    edges = pd.concat([each.reported for each in (shared, *contexts.values())])
    source, target = (nodes.get_indexer(edges[end]) for end in ("source", "target"))
    sd = shared.evidence.control_sd
    unit = np.append(np.where(sd > 0, sd, 1), np.ones(len(nodes) - genes))
    slab = float(
        (np.sum((edges["effect"] * unit[source] / unit[target]) ** 2) + 1) / (len(edges) + 1)
    )
    target, source = np.unique(np.array([target, source])[:, target < genes], axis=1)
    fits = [_slopes(own.evidence, source, target, unit, slab) for own in contexts.values()]
    slope, variance = np.moveaxis(np.array(fits), 1, 0)
    effects = slope * unit[target] / unit[source]
    for cause in np.unique(source[source >= genes]):
        _allow_for_dose(slope, variance, np.flatnonzero(source == cause))

    # The shared fit can serve as the prior, as the contexts' mean is independent of their contrast.
    chance = shared.posterior.probabilities[source, target] + len(source) / len(nodes) ** 2
    probability = np.zeros(len(source))
    # Two contexts make one comparison, and more make one each.
    compared = len(contexts) - (len(contexts) <= 2)
    for k in range(compared):
        precision = 1 / np.delete(variance, k, axis=0)
        rest = (precision * np.delete(slope, k, axis=0)).sum(axis=0) / precision.sum(axis=0)
        noise = variance[k] + 1 / precision.sum(axis=0)
        log_factor = (
            (slope[k] - rest) ** 2 / noise * slab / (slab + noise) - np.log1p(slab / noise)
        ) / 2
        probability = np.maximum(probability, _posterior(log_factor, chance, compared))
    columns = difference_columns(contexts)
    table = pd.DataFrame(
        dict(zip(columns, (nodes[source], nodes[target], probability, *effects), strict=True))
    )
    table = table[probability > 0.5].astype(columns)
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def _slopes(
    evidence: Evidence, source: Integers, target: Integers, unit: Floats, slab: float
) -> Floats:
    """Each edge's standardised slope and its variance, as two rows. ``target`` is sorted."""
    found = np.zeros((2, len(source)))
    doses, padding = evidence.doses.tocsc(), [(0, 0), (0, len(unit) - len(evidence.control_sd))]
    change, se = (np.pad(table, padding) / unit for table in evidence.effects.recentred())
    for edges in np.split(np.arange(len(target)), np.flatnonzero(np.diff(target)) + 1):
        if not len(edges):
            continue
        parents, child = source[edges], target[edges[0]]
        own = doses[:, [*parents, child]].toarray()
        rows = np.flatnonzero(own[:, :-1].any(axis=1) & (own[:, -1] == 0) & (se[:, child] > 0))
        level, error = (np.nan_to_num(table[np.ix_(rows, parents)]) for table in (change, se))
        level = np.where(own[rows, :-1], own[rows, :-1] / unit[parents], level)
        noise = se[rows, child] ** 2 + (DEVIATION * change[rows, child]) ** 2
        slope = np.zeros(len(parents))
        for _ in range(2):
            weighted = level.T / (noise + error**2 @ slope**2)
            covariance = np.linalg.inv(weighted @ level + np.eye(len(parents)) / (_VAGUE * slab))
            slope = covariance @ weighted @ change[rows, child]
        # The slope of a parent that was not perturbed in this context is left at its prior.
        tried = own[rows, :-1].any(axis=0)
        found[:, edges] = slope * tried, np.where(tried, covariance.diagonal(), _VAGUE * slab)
    return found


def _allow_for_dose(slope: Floats, variance: Floats, edges: Integers) -> None:
    """One context may have moved an unmeasured source further, which scales all its edges."""
    clear = edges[(slope[:, edges] ** 2 > RESPONSE**2 * variance[:, edges]).all(axis=0)]
    if len(clear) >= _FEWEST_TO_RESCALE:
        ratio = np.median(slope[:, clear] / slope[0, clear], axis=1, keepdims=True)
        ratio = np.copysign(np.abs(ratio).clip(1 / _MOST_RESCALED, _MOST_RESCALED), ratio)
        slope[:, edges] /= ratio
        variance[:, edges] /= ratio**2


def _posterior(log_factor: Floats, chance: Floats, comparisons: int) -> Floats:
    """The prior probability that nothing differs in any of the ``comparisons`` is a half."""
    log_odds = np.log(np.outer(_ODDS, chance))
    evidence = (np.logaddexp(0, log_odds + log_factor) - np.logaddexp(0, log_odds)).sum(axis=1)
    belief = special.softmax([np.log(len(_ODDS) * (2 * comparisons - 1)), *evidence])[1:]
    return (belief @ special.expit(log_odds + log_factor)).clip(0, 1)
