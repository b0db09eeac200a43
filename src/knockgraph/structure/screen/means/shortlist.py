"""What the fit so far says of where to look: the responses, and each gene's candidate parents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from knockgraph.structure.numerics import Floats, Indices, Singles
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.means.parents import ABSENT
from knockgraph.structure.screen.means.state import Evidence
from knockgraph.structure.screen.observed import RESPONSE, Flags, Observed

DEVIATION = 0.15
"""The share of its size by which a response is expected to miss the linear model."""

SIDE_EFFECTS = 0.05
"""How many genes a perturbation is expected to move by routes outside the network."""

CANDIDATES = 64
_DOSE_SPACING = 3
"""Edges that act only in their source's own experiment get every third place."""

_LISTED = 64
"""A gene's strongest responses, which must be explained: the bits of one word."""

_MOST_LEVELS = 200
"""Of the average gene, in the regressions that rank candidates."""

_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rough fit: ``level`` is x, and the programs are ``loading @ activity``.

    ``graph`` has a row for each of `Wiring`'s sources.
    """

    level: Singles
    activity: Singles
    loading: Singles
    reliability: Floats
    graph: sparse.csr_array

    def signal(self, observed: Observed) -> Singles:
        """The changes, less the programs."""
        signal = self.loading @ self.activity
        return np.subtract(observed.change, signal, out=signal)

    def inputs(self, observed: Observed) -> Singles:
        """What each node's parents predict."""
        size, graph = len(self.level), self.graph.astype(np.float32)
        inputs = graph[:size].T @ self.level
        direct = (graph[size:].T @ observed.doses).tocoo()
        inputs[direct.row, direct.col] += direct.data
        return inputs


class Shortlist(NamedTuple):
    """``candidates[child]`` in order of promise, and the evidence that goes with them."""

    candidates: Indices
    evidence: Evidence


def make_shortlist(observed: Observed, estimate: Estimate, knowledge: Knowledge) -> Shortlist:
    signal, inputs = estimate.signal(observed), estimate.inputs(observed)
    precision = observed.precision * estimate.reliability[:, None].astype(np.float32)
    # An unmeasured gene is seen through its children.
    latent = np.flatnonzero(~observed.measured)
    children = estimate.graph[latent].astype(np.float32)
    pooled = children.power(2) @ precision
    signal[latent] = children @ (precision * signal) / np.maximum(pooled, 1e-9)
    precision[latent] = pooled

    slack = np.zeros_like(signal)
    responded, moved, active = np.zeros((3, *signal.shape), dtype=bool)
    for block in _blocks(len(signal)):
        fitted = estimate.level[block] ** 2 * precision[block]
        responded[block] = signal[block] ** 2 * precision[block] > RESPONSE**2
        moved[block] = responded[block] | (fitted > RESPONSE**2)
        active[block] = moved[block] | (fitted > 1)
        # A response may exceed what the parents predict, or fall short of it.
        seen = np.where(observed.measured[block, None], signal[block], estimate.level[block]) ** 2
        predicted = inputs[block] ** 2
        slack[block] = np.maximum(
            seen * responded[block], predicted * (predicted * precision[block] > 4)
        )
    hits = observed.hits
    moved[hits] |= observed.worked | (signal[hits] ** 2 * precision[hits] > 4)
    responded[hits] = responded[latent] = False

    active &= _affordable(active)
    active[hits] |= moved[hits]
    rows, columns = active.nonzero()
    levels = sparse.csr_array((estimate.level[active], (rows, columns)), shape=signal.shape)
    fit = _Fit(signal, inputs, precision, slack, levels, moved)
    candidates = _candidates(observed, estimate.graph, knowledge, fit)
    explains, rewards = _rewards(observed, candidates, responded, fit)
    evidence = Evidence(
        precision=observed.precision,
        slack=slack,
        hit_start=np.searchsorted(observed.hit_node, np.arange(len(observed.nodes) + 1)),
        hit_condition=observed.hit_condition,
        hit_shift=observed.hit_shift,
        hit_dose=observed.dose * observed.worked,
        log_odds=knowledge.of(candidates),
        explains=explains,
        rewards=rewards,
    )
    return Shortlist(candidates, evidence)


class _Fit(NamedTuple):
    """[node, condition]. ``levels`` leaves out those that are within the noise."""

    signal: Singles
    inputs: Singles
    precision: Singles
    slack: Singles
    levels: sparse.csr_array
    moved: Flags


def _affordable(active: Flags) -> Flags:
    """The conditions by which to rank candidates, if all would cost the cube of the genes.

    Those that move many genes repeat each other, so they are the ones to be sampled.
    """
    counts = np.count_nonzero(active, axis=0)
    order = np.argsort(counts * np.random.default_rng(0).random(len(counts)))
    kept = np.zeros(len(counts), dtype=bool)
    kept[order] = np.cumsum(counts[order]) <= _MOST_LEVELS * len(active)
    return kept


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


def _candidates(
    observed: Observed, graph: sparse.csr_array, knowledge: Knowledge, fit: _Fit
) -> Indices:
    """The present parents and those that knowledge names, then the best of four rankings.

    They regress the child's changes, or what its parents leave of them, on the source's level in
    its own experiment or in all. A gene that nothing moves is nobody's candidate.
    """
    size, nodes = len(observed.nodes), np.arange(len(observed.nodes))
    own = (
        sparse.csr_array((fit.moved[observed.hits], observed.hits), shape=fit.signal.shape)
        * fit.levels
    )
    width = min(CANDIDATES + knowledge.most_named, 2 * size)
    candidates = np.full((size, width), ABSENT, np.int32)
    parents, still = sparse.csr_array(graph.T), ~fit.moved.any(axis=1)
    shares, places = (1.0, _distinct_share(fit.levels)), np.arange(min(width, size))
    for block in _blocks(size):
        barred, named = knowledge.for_children(block)
        barred = (
            barred
            | (still & ~named)
            | ~observed.regulated[block, None]
            | (nodes == nodes[block, None])
        )
        weight = fit.precision[block] / (1 + DEVIATION**2 * fit.precision[block] * fit.slack[block])
        weight[observed.doses[block].nonzero()] = 0
        weight = np.ascontiguousarray(weight.T)
        responses = weight * fit.signal[block].T, weight * (fit.signal[block] - fit.inputs[block]).T
        rank, dose_rank = np.full((2, *barred.shape), 2 * size)
        for x in (own, fit.levels):
            information = x.power(2) @ weight + 1e-9
            for response, share in zip(responses, shares, strict=True):
                score = ((x @ response) ** 2 / information).T / (1.0 if x is own else share)
                score[barred] = 0
                top = np.arange(len(score))[:, None], _smallest(-score, len(places))
                place = np.where(score[top] > 0, places, 2 * size)
                rank[top] = np.minimum(rank[top], place)
                if x is own:
                    dose_rank[top] = np.minimum(dose_rank[top], _DOSE_SPACING * place + 1)
        rank = np.hstack([np.where(named, -2, rank), dose_rank])
        rank[parents[block].nonzero()] = -1
        barred = np.hstack([barred, barred | named | ~(observed.tested & observed.measured)])
        best = _smallest(
            np.where(barred, 2 * size + 1, rank) * 2 * size + np.arange(2 * size), width
        )
        candidates[block] = np.where(np.take_along_axis(barred, best, axis=1), ABSENT, best)
    return candidates


def _distinct_share(doses: sparse.csr_array) -> Floats:
    """The share of each node's movement that the ten leading patterns do not hold.

    Only that share can tell it from the other genes of a tightly coupled core.
    """
    basis = np.random.default_rng(0).standard_normal((doses.shape[1], 10), dtype=np.float32)
    for _ in range(3):
        basis = np.linalg.qr(doses.T @ (doses @ basis))[0]
    common = ((doses @ basis) ** 2).sum(axis=1) / (doses.power(2).sum(axis=1) + 1e-9)
    return np.maximum(1 - common, 0.05)


def _smallest(values: NDArray[np.number], count: int) -> NDArray[np.intp]:
    """The positions of each row's smallest values, in rising order."""
    chosen = np.argpartition(values, count - 1, axis=1)[:, :count]
    order = np.argsort(np.take_along_axis(values, chosen, axis=1), axis=1, kind="stable")
    return np.take_along_axis(chosen, order, axis=1)


def _rewards(
    observed: Observed, candidates: Indices, responded: Flags, fit: _Fit
) -> tuple[NDArray[np.uint64], Floats]:
    """Which of a gene's responses each candidate could explain, and what that is worth.

    A response may deviate from what the parents predict only where a parent moved. Elsewhere it is
    noise or a side effect. The reward is the difference in log likelihood.
    """
    explains = np.zeros(candidates.shape, np.uint64)
    rewards = np.zeros((len(candidates), _LISTED))
    hit = np.zeros_like(responded)
    hit[observed.hits] = observed.worked
    log_side_effect = np.log(SIDE_EFFECTS / len(candidates))
    for gene in np.flatnonzero(responded.any(axis=1)):
        listed = np.flatnonzero(responded[gene])
        square = fit.signal[gene, listed] ** 2 * fit.precision[gene, listed]
        strongest = np.argsort(-square)[:_LISTED]
        listed, square = listed[strongest], square[strongest]
        alone = np.logaddexp(-square / 2, log_side_effect - (1 + np.log(square)) / 2)
        widening = 1 + DEVIATION**2 * square
        deviating = -(square / widening + np.log(widening)) / 2
        rewards[gene, : len(listed)] = np.maximum(deviating - alone, 0)
        bits = np.uint64(1) << np.arange(len(listed), dtype=np.uint64)
        by_dose, sources = np.divmod(candidates[gene], len(candidates))
        entries = np.ix_(sources, listed)
        explains[gene] = np.where(by_dose[:, None], hit[entries], fit.moved[entries]) @ bits
    return explains, rewards
