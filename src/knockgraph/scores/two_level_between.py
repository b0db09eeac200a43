"""The default score's statistics between conditions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph.data.dataset import Dataset
from knockgraph.data.moments import Floats
from knockgraph.scores.screen import SURE, Screen, clean_hits

MOST_LISTED = 32

DIRECT_EFFECT = 0.3
"""The chance that a perturbation moves its target's child by more or less than a slope implies."""

SIDE_EFFECTS = 0.01
"""How many other genes it is expected to move, by routes outside the network."""

DECISIVE = 5.0
"""The log Bayes factor at which an experiment overrules covariation."""

CLEAR_HIT = 6.0
"""Standard errors by which a target must move for its children's silence to be telling."""


def regressor_scale(screen: Screen) -> Floats:
    """What turns a node's activity into a regressor with the same slopes as within conditions."""
    scale = np.full(screen.activity.shape[1], 1 / screen.typical_reliability)
    scale[: len(screen.sd)] = 1 / (screen.reliability * screen.cleared_sd)
    return scale


def between_statistics(data: Dataset, screen: Screen) -> dict[str, Any]:
    """A weighted regression of each gene's shifts on its parents' activities.

    A child's statistics are those that all share, corrected for a short list of conditions: those
    that target it, which do not count, and its largest responses, which count by relative error.
    """
    responses, targeted = screen.responses, data.targeted[:, : len(data.variables)]
    shift, variance = responses.shift, responses.variance[:, None]
    size = np.where(targeted | (responses.probability < 0.5), 0, shift**2 / variance)
    cut = np.sort(size, axis=0)[-MOST_LISTED - 1] if len(size) > MOST_LISTED else 0
    listed = targeted | (size > cut)
    weight = ~targeted / (variance + listed * (screen.nonlinearity * shift) ** 2)
    side = _chance_of_side_effect(data, screen, size) / np.sqrt(variance + shift**2)
    direct = side + DIRECT_EFFECT / np.sqrt(variance + shift**2)
    columns = np.broadcast_arrays(1 / variance - weight, weight, shift, variance, side, direct)
    child, condition = np.nonzero(listed.T)
    regressors = np.column_stack([screen.activity * regressor_scale(screen), np.ones(len(shift))])
    aimed = np.column_stack([data.targeted, np.zeros(len(shift), dtype=bool)])
    return {
        "activity": np.ascontiguousarray(regressors.T),
        "aimed": np.ascontiguousarray(aimed.T),
        "gram": regressors.T @ (regressors / variance),
        "gain": screen.cleared_sd,
        "cross": (weight * shift * screen.cleared_sd).T @ regressors,
        "squares": (weight * shift**2).sum(axis=0),
        "conditions": np.maximum((~listed).sum(axis=0) - 1.0, 0),
        "listed_start": np.searchsorted(child, np.arange(shift.shape[1] + 1)).astype(np.int32),
        "listed_condition": condition.astype(np.int32),
        "listed": np.column_stack([column[condition, child] for column in columns]),
        "nonlinearity": screen.nonlinearity,
    }


def _indiscriminate(screen: Screen) -> NDArray[np.bool_]:
    """Conditions that move most genes, in a screen whose conditions have effects of their own."""
    moves_most = screen.responses.probability.sum(axis=1) > screen.varies.sum() / 2
    return moves_most & (screen.offset_variance > 0)


def _chance_of_side_effect(data: Dataset, screen: Screen, size: Floats) -> Floats:
    """[condition, gene]: that a response of this size needs no route through the network."""
    # Side effects are mostly small; their tail is that of a t with three degrees of freedom.
    chance = SIDE_EFFECTS / len(data.nodes) * (1 + size / 25) ** -1.5
    chance[_indiscriminate(screen)] = 1
    # A DAG holds half of a loop. It must explain the larger response, and is excused the smaller.
    single = np.flatnonzero(data.targeted.sum(axis=1) == 1)
    single = single[data.targeted[single, : size.shape[1]].any(axis=1)]
    targets = data.targeted[single].argmax(axis=1)
    responses = screen.responses
    moved = np.abs(responses.shift[single]) * (responses.probability[single] > SURE)
    furthest = np.zeros((size.shape[1],) * 2)
    np.maximum.at(furthest, targets, moved * ~_indiscriminate(screen)[single, None])
    forth, back = furthest[targets], furthest.T[targets]
    in_loop = (moved > 0) & (forth > 0) & (back > 0)
    in_loop_chance = np.where(forth > back, chance[single] ** 2, DIRECT_EFFECT)
    chance[single] = np.where(in_loop, in_loop_chance, chance[single])
    return chance


def experiment_statistics(data: Dataset, screen: Screen) -> dict[str, Any]:
    """What each parent's own perturbation says of each arrow from it."""
    size, genes = len(data.nodes), len(data.variables)
    responded = np.zeros((genes, size))
    for condition, node in np.argwhere(data.targeted):
        responded[:, node] = np.maximum(responded[:, node], screen.responses.probability[condition])
    against = _promises_broken(data, screen)
    refuted = (responded[:, :genes] < 0.5) & (against > DECISIVE)
    covaries = np.zeros((genes, size + 1), dtype=bool)
    covaries[:, :genes] = ~refuted
    cost = np.zeros(covaries.shape, dtype=np.float32)
    cost[:, :size] = _silence(data, screen, responded)
    cost[:, :genes] += against * refuted
    return {"covaries": covaries, "cost": cost}


def _promises_broken(data: Dataset, screen: Screen) -> Floats:
    """[child, parent]: the log Bayes factor for no response, against what covariation promised.

    Where it is decisive, the covariation has another source: a hidden cause, or the reverse arrow.
    """
    responses, covariance = screen.responses, screen.covariation.covariance
    against = np.zeros_like(covariance)
    for condition, gene in clean_hits(data, responses):
        shift, variance = responses.shift[condition], responses.variance[condition]
        promised = covariance[gene] / screen.cleared_sd[gene] ** 2 * shift[gene]
        spread = variance + (screen.nonlinearity * promised) ** 2
        spread += shift[gene] ** 2 / max(screen.covariation.rows, 1)
        against[:, gene] += ((shift - promised) ** 2 / spread - shift**2 / variance) / 2
    return against


def _silence(data: Dataset, screen: Screen, responded: Floats) -> Floats:
    """[child, parent]: minus the log of an empirical prior on the arrows of a perturbed parent.

    It is in proportion to the chance that the child responded, and to how many genes did. Without
    it, any gene that responds along with the child could stand in for their common regulator.
    """
    responses, genes = screen.responses, len(data.variables)
    any_response = (responses.probability > SURE).any(axis=1) & (data.targeted.sum(axis=1) == 1)
    hard = {t.name for c in data.conditions for t in c.targets if t.kind == "hard"}
    tried = np.isin(data.nodes, [*hard, *data.causes]) | data.targeted[any_response].any(axis=0)
    tried[:genes] |= (data.targeted[:, :genes] & (responses.probability > SURE)).any(axis=0)
    tried &= ~data.targeted[_indiscriminate(screen)].any(axis=0) & ~data.targeted.all(axis=0)
    if not tried.any():
        return np.zeros_like(responded)
    reach = (responded * ~np.eye(*responded.shape, dtype=bool)).sum(axis=0) + 0.5
    cost = -np.log(np.maximum(responded, 1e-9) * reach / reach[tried].mean()) * tried
    # Where the two covary, a weak perturbation must not be what decides the direction.
    own = responses.shift**2 / responses.variance[:, None] * data.targeted[:, :genes]
    power = np.minimum(own.max(axis=0) / CLEAR_HIT**2, 1)
    for gene, near in enumerate(screen.covariation.neighbours):
        cost[gene, near] *= power[near]
    return cost
