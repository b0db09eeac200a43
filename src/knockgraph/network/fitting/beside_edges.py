"""What a fit shows beside its edges: programs, associations, and regulators in doubt."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.network.evidence.tables import table_of
from knockgraph.network.fitting.edges import SURE
from knockgraph.structure.dag_model.building import Screen
from knockgraph.structure.default_model import Fit
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.screen.observed import Flags

Columns = dict[str, type]
PROGRAM_COLUMNS: Columns = {"program": int, "role": str, "name": str, "weight": float, "z": float}
ASSOCIATION_COLUMNS: Columns = {
    "a": str,
    "b": str,
    "correlation": float,
    "partial_correlation": float,
    "perturbed": int,
}
ALTERNATIVE_COLUMNS = {"group": int, "source": str, "target": str, "probability": float}

_FEWEST_IN_PROGRAM = 3
_LEAST_SHARE = 0.1


def program_table(screen: Screen, fit: Fit) -> pd.DataFrame:
    """A row for each gene of a program, and for each perturbation that sets it off.

    A gene's weight is its change when the program is as active as it ever is. A perturbation's is
    its share of that activity.
    """
    if fit.programs is None:
        return table_of([], PROGRAM_COLUMNS)
    observed, labels = screen.observed, screen.effects.change.index
    rows: list[tuple[int, str, str, float, float]] = []
    for loading, active in zip(fit.programs.loading.T, fit.programs.activity, strict=True):
        peak = active[np.abs(active).argmax()]
        weight, active = loading * peak, active / peak
        loading = (weight / observed.unit).astype(np.float32)
        parts = (
            ("gene", observed.nodes, weight, loading * np.sqrt(observed.precision @ active**2)),
            ("perturbation", labels, active, active * np.sqrt(loading**2 @ observed.precision)),
        )
        clear = [np.flatnonzero(np.abs(z) > -special.ndtri(0.025 / len(z))) for *_, z in parts]
        if min(map(len, clear)) >= _FEWEST_IN_PROGRAM:
            number = rows[-1][0] + 1 if rows else 1
            for (role, names, size, z), members in zip(parts, clear, strict=True):
                order = members[np.argsort(-np.abs(z[members]), kind="stable")]
                rows += [(number, role, names[k], size[k], z[k]) for k in order]
    return table_of(rows, PROGRAM_COLUMNS)


def association_table(screen: Screen, probability: np.ndarray) -> pd.DataFrame:
    """The pairs that depend on each other given all their neighbours, where no edge says why.

    A shared child is a reason too. ``perturbed`` counts the ends that have a working experiment.
    """
    covariation, observed = screen.covariation, screen.observed
    if covariation is None:
        return table_of([], ASSOCIATION_COLUMNS)
    first, second, partial = covariation.pairs
    node = pd.Index(observed.nodes).get_indexer(covariation.genes)
    a, b, likely = node[first], node[second], sparse.csr_array(probability[node] > 0.5)
    explained = probability[a, b] + probability[b, a] > 0.5
    explained |= (likely[first] * likely[second]).sum(axis=1) > 0
    names = np.sort(np.array(observed.nodes, dtype=object)[np.array([a, b])], axis=0)
    perturbed = observed.tested[a].astype(int) + observed.tested[b]
    columns = *names, covariation.correlation[first, second], partial, perturbed
    table = pd.DataFrame(dict(zip(ASSOCIATION_COLUMNS, columns, strict=True)))[~explained]
    table = table.sort_values("partial_correlation", key=abs, ascending=False, ignore_index=True)
    return table.astype(ASSOCIATION_COLUMNS)


def alternative_table(posterior: Posterior, nodes: Sequence[str]) -> pd.DataFrame:
    """Groups of edges into one gene, of which the draws nearly always hold one but seldom two."""
    probability, ends = posterior.probabilities, np.concatenate(posterior.samples)
    draw = np.repeat(np.arange(len(posterior.samples)), list(map(len, posterior.samples)))
    chance = probability[ends[:, 0], ends[:, 1]]
    doubtful = np.flatnonzero((chance >= _LEAST_SHARE) & (chance < SURE))
    doubtful = doubtful[np.argsort(ends[doubtful, 1], kind="stable")]
    rows: list[tuple[int, str, str, float]] = []
    for own in np.split(doubtful, np.flatnonzero(np.diff(ends[doubtful, 1])) + 1):
        if len(own) < SURE * len(posterior.samples):
            continue
        (sources, place), target = np.unique(ends[own, 0], return_inverse=True), ends[own[0], 1]
        present = np.zeros((len(sources), len(posterior.samples)), bool)
        present[place, draw[own]] = True
        for group in _exclusive_groups(present):
            number = rows[-1][0] + 1 if rows else 1
            rows += [
                (number, nodes[s], nodes[target], probability[s, target]) for s in sources[group]
            ]
    return table_of(rows, ALTERNATIVE_COLUMNS)


def _exclusive_groups(present: Flags) -> Iterator[list[int]]:
    """Of the rows of [edge, draw], the likeliest first."""
    left, draws = np.argsort(-present.sum(axis=1), kind="stable").tolist(), present.shape[1]
    bits = [int.from_bytes(row.tobytes()) for row in np.packbits(present, axis=1)]
    while left:
        group = [left.pop(0)]
        covered = bits[group[0]]
        for edge in left:
            by_chance = covered.bit_count() * bits[edge].bit_count() / draws
            if (covered & bits[edge]).bit_count() < by_chance / 2:
                group.append(edge)
                covered |= bits[edge]
        if len(group) > 1 and covered.bit_count() / draws >= SURE:
            left = [edge for edge in left if edge not in group]
            yield group
