"""Gene sets against perturbations' responses, and against lists of genes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.effects.significance import FDR, Array, moderate, p_values, q_values
from knockgraph.effects.similarity import call_counts
from knockgraph.effects.table import Effects
from knockgraph.pathway.gene_sets import GeneSets, overlap_heavily
from knockgraph.pathway.inference.set_shifts import clipped, set_shifts

COLUMNS: dict[str, type] = {
    **dict.fromkeys(["kind", "name", "gene_set"], object),
    "genes": int,
    "direction": object,
    **dict.fromkeys(["p_value", "q_value"], float),
    **dict.fromkeys(["leading_genes", "similar_sets"], object),
}
FEWEST_GENES = 5
USUAL_CORRELATION = 0.01
"""Between two genes of a set, unless the screen shows more. It is limma's default for CAMERA."""

_QUIET_CALLS = 0.001
"""A perturbation that changed at most this share of the genes serves as a sample of the noise."""
_FEWEST_QUIET_ROWS, _MOST_QUIET_ROWS = 3, 200
_LEAST_FREEDOM = 5
_LARGE_SHARE, _CONVINCING_Z = 1 / 3, 3.0
"""A set is collapsed into a stronger one if it owes it this share, and falls below z without it."""
_ROWS_AT_ONCE = 128
_MOST_NAMED = 5


class _Tests(NamedTuple):
    """Each is [name, set]. ``shift`` has the direction and the size of what was tested."""

    genes: Array
    shift: Array
    p: Array
    q: Array


class ResponseTests:
    """Sets of a table's genes, with what the table shows of the correlation within each.

    Correlation shows in rows where nothing happened: control guides, and perturbations that changed
    next to no gene. There, the variance of a set's shift is its variance inflation factor.
    """

    def __init__(self, effects: Effects, sets: GeneSets) -> None:
        self.names, self.sets = list(effects.change.index), sets
        self._z = effects.change.to_numpy() / effects.se.to_numpy()
        self._z[effects.own_entries] = np.nan
        quiet = np.flatnonzero(call_counts(effects) <= _QUIET_CALLS * len(effects.genes))
        quiet = quiet[:: len(quiet) // _MOST_QUIET_ROWS + 1]
        self._place_among_quiet = {row: place for place, row in enumerate(quiet.tolist())}
        nulls = np.vstack([self._z[quiet], effects.null_z.to_numpy()[:_MOST_QUIET_ROWS]])
        shifts = set_shifts(nulls, sets.members)
        self._seen = np.isfinite(squares := shifts.shift**2 / shifts.spread)
        self._squares = np.where(self._seen, squares, 0)
        self._totals = self._squares.sum(axis=0), self._seen.sum(axis=0)
        self.inflation, self._freedom = self._estimate_inflation(*self._totals)

    def of_perturbations(self, fdr: float) -> pd.DataFrame:
        """Whether each set's genes rose or fell more than the other genes."""
        z = np.empty((len(self._z), len(self.sets.names)))
        genes, shift = np.empty(z.shape, np.int32), np.empty(z.shape, np.float32)
        for start in range(0, len(z), _ROWS_AT_ONCE):
            rows = range(start, min(start + _ROWS_AT_ONCE, len(z)))
            shifts = set_shifts(self._z[rows], self.sets.members)
            inflation, freedom = map(np.array, zip(*map(self._inflation_for, rows), strict=True))
            # Correlation inflates the noise, and not the real changes that widen the spread.
            noise_share = inflation / (shifts.spread + inflation - 1)
            z[rows] = shifts.z_scores(inflation - 1, freedom / noise_share**2)
            genes[rows], shift[rows] = shifts.genes, shifts.shift
        z[genes < FEWEST_GENES - 1] = np.nan  # The target itself may be the fifth.
        tests = _Tests(genes, shift, p_values(z), q_values(z, np.ones(1)))
        return _table("perturbation", self.names, self._z, self.sets, tests, fdr)

    def _inflation_for(self, row: int) -> tuple[Array, Array]:
        """A quiet row is no sample of the noise for its own tests."""
        if (place := self._place_among_quiet.get(row)) is None:
            return self.inflation, self._freedom
        total, count = self._totals
        return self._estimate_inflation(total - self._squares[place], count - self._seen[place])

    def _estimate_inflation(self, total: Array, count: Array) -> tuple[Array, Array]:
        """Each set's factor and its degrees of freedom. A low one borrows from sets of its size."""
        usual = 1 + USUAL_CORRELATION * (self.sets.sizes - 1)
        count = np.where(count >= _FEWEST_QUIET_ROWS, count, 0).astype(float)
        own = np.where(count > 0, total / count, 0)
        moderated, freedom = moderate(own, count, self.sets.sizes)
        freedom = np.where(count > 0, np.maximum(freedom, _LEAST_FREEDOM), 1e9)
        return np.max([usual, own, moderated], axis=0), freedom


def list_tests(
    kind: str,
    lists: Mapping[str, pd.Series],
    sets: GeneSets,
    fdr: float,
    inflation: Array | float = 1.0,
) -> pd.DataFrame:
    """Whether each list holds more of a set's genes than chance would put there.

    A list is a Series of weights by gene, and its positive and negative genes are tested apart.
    For scores of 0 and 1, the null of drawn sets is the hypergeometric distribution.
    """
    weights = np.zeros((len(lists), len(sets.genes)), np.float32)
    for row, own in zip(weights, lists.values(), strict=True):
        positions = sets.genes.get_indexer(own.index)
        row[positions[positions >= 0]] = own.to_numpy()[positions >= 0]
    (p_up, up), (p_down, down) = (
        _overlap_tests(arm, sets, inflation) for arm in (weights > 0, weights < 0)
    )
    arms = 1 + (weights > 0).any(axis=1, keepdims=True) * (weights < 0).any(axis=1, keepdims=True)
    p, falls = np.minimum(arms * np.minimum(p_up, p_down), 1), p_down < p_up
    z = np.where(falls, 1, -1) * special.ndtri(np.maximum(p, 1e-300) / 2)
    tests = _Tests(np.where(falls, down, up), z, p, q_values(z, np.ones(1)))
    table = _table(kind, list(lists), weights, sets, tests, fdr)
    return table.assign(direction=table["direction"].where(table["genes"] > 0, ""))


def _overlap_tests(listed: Array, sets: GeneSets, inflation: Array | float) -> tuple[Array, Array]:
    """[list, set]: the p-values, and how many genes the two share."""
    from scipy import stats  # slow to import, and most runs do not get here

    shared = (sparse.csr_array(listed) @ sets.members.T).tocoo()
    total, length, size = len(sets.genes), listed.sum(axis=1)[shared.row], sets.sizes[shared.col]
    expected = length * size / total
    variance = expected * (1 - length / total) * (total - size) / (total - 1)
    variance *= np.broadcast_to(inflation, sets.sizes.shape)[shared.col]
    correlated = special.ndtr((expected - shared.data) / np.sqrt(np.maximum(variance, 1e-300)))
    # Few of the cases differ, and each is slow.
    cases, case = np.unique((shared.data * (total + 1) + length) * (total + 1) + size, False, True)
    count, length, size = np.unravel_index(cases.astype(np.int64), (total + 1,) * 3)
    p = np.ones(shared.shape)
    drawn = stats.hypergeom.sf(count - 1, total, length, size)[case]
    p[shared.row, shared.col] = np.maximum(drawn, correlated)
    return p, shared.toarray().astype(np.int32)


def _table(
    kind: str, names: Sequence[str], scores: Array, sets: GeneSets, tests: _Tests, fdr: float
) -> pd.DataFrame:
    """The tests with q ≤ ``fdr``, each name's best first. ``scores`` is [name, gene]."""
    shown, details = tests.q <= fdr, {}
    gene_names = sets.genes.to_numpy(object)
    for row in np.flatnonzero((tests.q <= FDR).any(axis=1)):
        for sign in (1, -1):
            strength, score = sign * tests.shift[row], sign * np.nan_to_num(scores[row])
            called = np.flatnonzero((tests.q[row] <= FDR) & (strength > 0))
            ranked = called[np.argsort(-strength[called], kind="stable")]
            for leader, similar in _collapse(ranked, tests.p[row, ranked], score, sets):
                shown[row, similar] = False
                members = sets.genes_of(leader)
                best = members[np.argsort(-score[members], kind="stable")[:_MOST_NAMED]]
                leading = ", ".join(gene_names[best[score[best] > 0]])
                details[row, leader] = leading, "; ".join(sets.names[similar[:_MOST_NAMED]])

    rows = np.repeat(np.arange(len(names)), shown.sum(axis=1))
    numbers = np.concatenate([rows[:0], *map(_best_first, shown, tests.p)])
    genes, shift, p, q = (values[rows, numbers] for values in tests)
    texts = np.full((2, len(rows)), "", dtype=object)
    for k in np.flatnonzero(q <= FDR):
        texts[:, k] = details[rows[k], numbers[k]]
    kinds = np.full(len(rows), kind, dtype=object)
    direction = np.array(["up", "down"], dtype=object)[(shift < 0).astype(int)]
    labels = kinds, np.array(names, dtype=object)[rows], sets.names[numbers]
    columns = *labels, genes.astype(int), direction, p, q, *texts
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), copy=False)


def _best_first(shown: Array, p: Array) -> Array:
    numbers = np.flatnonzero(shown)
    return numbers[np.argsort(p[numbers], kind="stable")]


def _collapse(ranked: Array, p: Array, score: Array, sets: GeneSets) -> Iterator[tuple[int, Array]]:
    """Each set that no stronger one stands for, with the weaker ones that it stands for.

    Those overlap it heavily, or would not stand out without its genes. ``score`` is each gene's
    score in the direction of the shifts.
    """
    if not len(ranked):
        return
    members, sizes, z = sets.members[ranked], sets.sizes[ranked], -special.ndtri(p / 2)
    holds = members.T.tocsr()
    score = clipped(score[None])[0]
    score -= np.median(score)
    total, left = members @ score, np.ones(len(ranked), bool)
    for place, leader in enumerate(ranked.tolist()):
        if left[place]:
            left[place], genes = False, sets.genes_of(leader)
            shared = holds[genes]
            counts = np.bincount(shared.indices, minlength=len(ranked))
            alike = overlap_heavily(counts, sizes, len(genes))
            owed = score[genes] @ shared / total
            alike |= (owed >= _LARGE_SHARE) & ((1 - owed) * z < _CONVINCING_Z)
            yield leader, ranked[alike & left]
            left &= ~alike
