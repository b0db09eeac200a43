"""What is read off a fit: each edge's support, the programs, and the associations."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.acyclic.correlation import Covariation
from knockgraph.structure.screen.graphs import entries
from knockgraph.structure.screen.means.shortlist import Estimate
from knockgraph.structure.screen.observed import Flags, Observed
from knockgraph.structure.screen.own_experiments import BORNE_OUT, own_scores

_BLOCK = 2000
_FEWEST_IN_PROGRAM = 3

PROGRAM_COLUMNS = {"program": int, "role": str, "name": str, "weight": float, "z": float}
ASSOCIATION_COLUMNS = {
    "a": str,
    "b": str,
    "correlation": float,
    "partial_correlation": float,
    "perturbed": int,
}


def moved_together(
    observed: Observed, level: Singles, sources: Integers, targets: Integers, weight: Floats
) -> Floats:
    """The z-score of each target's changes following its source's ``level``, with the edge's sign.

    Conditions that hit the target do not count. An unmeasured target has no score.
    """
    scores = np.zeros(len(sources))
    hit = sparse.csr_array((np.ones(len(observed.hit_node)), observed.hits), shape=level.shape)
    for start in range(0, len(sources), _BLOCK):
        block = slice(start, start + _BLOCK)
        dose, child = level[sources[block]], targets[block]
        weighted = dose * observed.precision[child] * (hit[child].toarray() == 0)
        information = (weighted * dose).sum(axis=1) + observed.control_variance[
            child
        ] * weighted.sum(axis=1) ** 2
        scores[block] = (weighted * observed.change[child]).sum(axis=1) / np.sqrt(
            information + 1e-30
        )
    return scores * np.sign(weight)


def halves_support(
    halves: list[Observed],
    level: Singles,
    edges: tuple[Integers, Integers],
    weight: Floats,
    own: Flags,
) -> Integers:
    """In how many of two halves each edge shows: in its ``own`` experiment, or else in any."""
    count = np.zeros(len(weight), dtype=np.int64)
    for half in halves:
        direct = own_scores(half, *edges)[0] * np.sign(weight)
        count += np.where(own, direct, moved_together(half, level, *edges, weight)) > BORNE_OUT
    return count


def program_table(observed: Observed, estimate: Estimate, labels: pd.Index) -> pd.DataFrame:
    """A row for each gene of a program, and for each perturbation that sets it off.

    A gene's weight is its change when the program is as active as it ever is. A perturbation's is
    its share of that activity. The programs are the principal components of what they add together.
    """
    left, upper = np.linalg.qr(estimate.loading.astype(float))
    turn, values, activity = np.linalg.svd(upper @ estimate.activity, full_matrices=False)
    precision = observed.precision * estimate.reliability[:, None].astype(np.float32)
    pull = estimate.signal(observed)
    pull -= estimate.level
    pull *= precision
    rows: list[tuple[int, str, str, float, float]] = []
    number = 0
    for loading, active in zip((left @ turn * values).T, activity, strict=True):
        peak = active[np.abs(active).argmax()]
        loading, active = loading * peak, active / peak
        of_genes = _measured_score(loading, active, precision, pull)
        of_conditions = _measured_score(active, loading, precision.T, pull.T)
        parts = (
            ("gene", observed.nodes, loading * observed.unit, of_genes),
            ("perturbation", labels, active, of_conditions),
        )
        clear = [np.flatnonzero(np.abs(z) > -special.ndtri(0.025 / len(z))) for *_, z in parts]
        if min(map(len, clear)) < _FEWEST_IN_PROGRAM:
            continue
        number += 1
        for (role, names, weight, z), members in zip(parts, clear, strict=True):
            for k in members[np.argsort(-np.abs(z[members]), kind="stable")]:
                rows.append((number, role, names[k], weight[k], z[k]))
    return pd.DataFrame(rows, columns=list(PROGRAM_COLUMNS)).astype(PROGRAM_COLUMNS)


def _measured_score(drawn: Floats, other: Floats, precision: Singles, pull: Singles) -> Floats:
    """The z-score of one factor of a program, given the ``other``, without the draw's own noise."""
    root = np.sqrt(precision @ (other**2).astype(np.float32))
    return drawn * root + pull @ other.astype(np.float32) / np.maximum(root, 1e-9)


def association_table(
    covariation: Covariation | None, observed: Observed, probability: sparse.csr_array
) -> pd.DataFrame:
    """The pairs that depend on each other given all their neighbours, where no edge says why.

    A shared child is a reason too. ``perturbed`` counts the ends that have a working experiment.
    """
    if covariation is None:
        return pd.DataFrame(columns=list(ASSOCIATION_COLUMNS)).astype(ASSOCIATION_COLUMNS)
    first, second, partial = covariation.pairs
    node = pd.Index(observed.nodes).get_indexer(covariation.genes)
    a, b, likely = node[first], node[second], (probability > 0.5).astype(float)
    explained = entries(probability, a, b) + entries(probability, b, a) > 0.5
    explained |= (likely[a] * likely[b]).sum(axis=1) > 0
    names = np.sort(np.array(observed.nodes, dtype=object)[np.array([a, b])], axis=0)
    perturbed = observed.tested[a].astype(int) + observed.tested[b]
    columns = *names, covariation.correlation[first, second], partial, perturbed
    table = pd.DataFrame(dict(zip(ASSOCIATION_COLUMNS, columns, strict=True)))[~explained]
    table = table.sort_values("partial_correlation", key=abs, ascending=False, ignore_index=True)
    return table.astype(ASSOCIATION_COLUMNS)
