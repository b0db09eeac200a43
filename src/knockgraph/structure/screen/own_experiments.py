"""What a source's own experiments say of an edge."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.screen.graphs import Graphs, entries
from knockgraph.structure.screen.observed import RESPONSE, Flags, Observed

BORNE_OUT = 2.0
"""The z-score, with the promised sign, at which an experiment bears an edge out."""


def own_scores(observed: Observed, sources: Integers, targets: Integers) -> tuple[Floats, Floats]:
    """For each edge: the z-score of its slope in its source's own experiments, and the error."""
    hits = np.flatnonzero(observed.alone & observed.worked)
    first, last = (
        np.searchsorted(observed.hit_node[hits], sources, side) for side in ("left", "right")
    )
    products, information = np.zeros((2, len(sources)))
    for offset in range(int((last - first).max(initial=0))):
        edges = np.flatnonzero(first + offset < last)
        hit = hits[first[edges] + offset]
        entries = targets[edges], observed.hit_condition[hit]
        precision = observed.precision[entries]
        weight = precision / (1 + precision * observed.control_variance[targets[edges]])
        products[edges] += weight * observed.dose[hit] * observed.change[entries]
        information[edges] += weight * observed.dose[hit] ** 2
    error = np.divide(
        1, np.sqrt(information), out=np.full(len(sources), np.inf), where=information > 0
    )
    return np.where(information > 0, products, 0) / np.sqrt(information + 1e-300), error


def moved_by_own_experiment(
    observed: Observed, sources: Integers, targets: Integers, weight: Floats
) -> Flags:
    """Whether the source's own perturbation moved the target, the way that the edge says."""
    return own_scores(observed, sources, targets)[0] * np.sign(weight) > RESPONSE


def own_evidence(tables: Sequence[Observed], graphs: Graphs) -> Floats:
    """For each possible edge, the log Bayes factor of its being real and not a stand-in's.

    It is the mean over the ``tables``, as a widespread response can cancel a direct effect.
    """
    edges: tuple[Integers, Integers] = graphs.probability.nonzero()
    weight = entries(graphs.weight, *edges) / entries(graphs.probability, *edges)
    factors = []
    for table in tables:
        score, error = own_scores(table, *edges)
        factors.append(score * weight / error - (weight / error) ** 2 / 2)
    return np.asarray(special.logsumexp(factors, axis=0)) - np.log(len(tables))
