"""Suggestions for a sum over DAGs, from its sampled graphs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.network.design.questions import (
    WORTH_SHOWING,
    Graphs,
    Pair,
    Suggestion,
    open_questions,
)
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import Family, LinearFamily, TableFamily

_USUAL_SHIFT = 2.0
"""How far a perturbation moves its target, in standard deviations of the controls."""

_USUAL_ROWS, _LEAST_NOISE = 100, 0.1
_GOLDEN = (5**0.5 - 1) / 2
_REPEAT_WEIGHT = 0.5
"""Repeating a perturbation is expected to add this share of what a first one would."""


def dag_suggestions(
    network: Learned, feasible: list[int], rows: int | None
) -> Iterator[Suggestion]:
    """The gain is the expected fall in the edges' entropies (Tong and Koller 2001)."""
    targeted, chance = network.experiments.targeted, network.posterior.probabilities
    repeat = targeted[targeted.sum(axis=1) == 1].any(axis=0)
    weight = np.where(repeat, _REPEAT_WEIGHT, 1.0)
    uncertainty = chance.sum(axis=1) - np.einsum("ij,ij->i", chance, chance)
    # For each target that is left, its gain on each question, given the targets chosen so far.
    gains: dict[int, dict] = {target: {} for target in feasible if target < len(network.variables)}

    def worth(target: int) -> tuple[float, bool, float]:
        return weight[target] * sum(gains[target].values()), not repeat[target], uncertainty[target]

    changed = dict.fromkeys(open_questions(*_edges(network, rows)), 0.0)
    while gains:
        for question in changed:
            for target in question.outcomes.keys() & gains.keys():
                gains[target][question] = question.gain(target)
        best = max(gains, key=worth)
        gain, changed = float(worth(best)[0]), gains.pop(best)
        for question in changed:
            question.plan(best)
        count = sum(bits >= WORTH_SHOWING for bits in changed.values())
        reason = "A repeat: " if repeat[best] else "Not yet perturbed alone: "
        reason += f"tests {count or 'no'} uncertain edge{'s' * (count > 1)}."
        questions = {question.words(network.nodes): bits for question, bits in changed.items()}
        yield network.nodes[best], gain, bool(repeat[best]), questions, reason


def _edges(
    network: Learned, rows: int | None
) -> tuple[dict[Pair, Graphs], dict[Pair, Graphs], int]:
    """The graphs that have each edge, those in which an experiment would show it, and a count.

    A response of z standard errors shows with probability 1 − exp(−z²/8), which is one less the
    overlap (Bhattacharyya's) of the outcomes with and without it. Each graph has its own draw.
    """
    model, experiments = network.model, network.experiments
    past = zip(experiments.conditions, experiments.rows_per_condition, strict=True)
    rows = rows or int(np.median([n for each, n in past if each.targets and n] or _USUAL_ROWS))
    shifts = np.abs(network.evidence.perturbations["change_in_sd"].to_numpy(dtype=float))
    shift = max(_USUAL_SHIFT, np.median([*shifts[np.isfinite(shifts)], _USUAL_SHIFT]))
    uniform = (0.5 + _GOLDEN * np.arange(model.graphs.count)) % 1
    needed = -8 * np.log1p(-uniform) / (rows * shift**2)
    spread = np.append(network.evidence.control_sd, np.ones(len(model.causes)))
    present: dict[Pair, Graphs] = defaultdict(int)
    visible: dict[Pair, Graphs] = defaultdict(int)
    for edge, graphs, signal in _strengths(model, spread):
        present[edge] |= _as_bits(graphs)
        visible[edge] |= _as_bits(graphs & (signal > needed))
    return present, visible, len(needed)


def _as_bits(members: NDArray[np.bool_]) -> Graphs:
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


def _strengths(
    model: FamilyModel | ScreenModel, spread: Floats
) -> Iterator[tuple[Pair, NDArray[np.bool_], float]]:
    """An edge, some graphs that have it, and its signal in them."""
    if isinstance(model, ScreenModel):
        drawn = pd.DataFrame(model.graphs.edges)
        for (a, b), own in drawn.groupby(["source", "target"]):
            weight = np.bincount(own["draw"], own["weight"], model.graphs.count)
            slope = weight[weight != 0].mean() * spread[a] / (spread[b] or np.inf)
            yield (int(a), int(b)), weight != 0, slope**2 / max(1 - slope**2, _LEAST_NOISE)
        return
    for child, choice in enumerate(model.choice.T):
        for family in np.unique(choice):
            for parent, signal in _signals(model.families[family], spread).items():
                yield (parent, child), choice == family, signal


def _signals(family: Family, spread: Floats) -> dict[int, float]:
    """For each parent, the variance that it causes in the child over the child's own noise."""
    if isinstance(family, LinearFamily):
        caused = (family.slopes * spread[list(family.parents)]) ** 2
        return dict(zip(family.parents, caused / family.noise_variance, strict=True))
    if isinstance(family, TableFamily):
        return {parent: _table_signal(family, k) for k, parent in enumerate(family.parents)}
    noise = np.average([each.noise_variance for each in family.regressions], weights=family.counts)
    shared = family.pooled.noise_variance / noise - 1
    return dict.fromkeys(family.discrete_parents, shared) | _signals(family.pooled, spread)


def _table_signal(family: TableFamily, position: int) -> float:
    """exp(2I) − 1 for the conditional mutual information I: the same ratio, for Gaussian data."""
    others = np.delete(family.configurations, position, axis=1)
    group = np.unique(others, axis=0, return_inverse=True)[1].ravel()
    merged = np.zeros_like(family.counts)
    np.add.at(merged, group, family.counts)
    gained = _log_likelihood(family.counts) - _log_likelihood(merged)
    return float(np.expm1(2 * gained / max(family.counts.sum(), 1.0)))


def _log_likelihood(counts: Floats) -> float:
    row, state = np.nonzero(counts)
    return float(counts[row, state] @ np.log(counts[row, state] / counts.sum(axis=1)[row]))
