"""The likelihood of the DAG model, as a sum of family scores.

A variable is regressed on its parents, over the rows within conditions and over the conditions'
means. The means of the conditions that target it do not count.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockgraph.structure.dag_model.kernels import LISTED, OffsetState
from knockgraph.structure.dag_model.means import Means
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import LinearFamily
from knockgraph.structure.scores.score import MOST_PARENTS, Score
from knockgraph.structure.screen.constants import DEVIATION, RESPONSE
from knockgraph.structure.screen.observed import Flags

_SLOPE_PRECISION = 2.0
"""Of the prior on a standardised slope."""

DIRECT_EFFECT = 0.3
"""The chance that a perturbation moves its target's child by more or less than the slope says."""

SIDE_EFFECTS = 0.01
"""How many other variables it is expected to move, by routes outside the network."""

_SPREAD = 2.0
"""The typical size of either, in SDs."""

_MOST_LISTED = 32
_SLIGHT = 1e-6
"""Beside rows, a listed mean is judged at their slopes, with this share of its weight in them."""


class Weights(NamedTuple):
    """A family in the units of the effects.

    The ``slopes`` pass on the parents' levels, and their covariance is ``root @ root.T``. A parent
    has a further effect in its ``own`` experiments.
    """

    slopes: Floats
    root: Floats
    own: Floats
    noise_variance: float


class OffsetScore(Score):
    """The ``correlation`` within conditions counts as ``within`` rows."""

    def __init__(
        self,
        nodes: tuple[str, ...],
        allowed: Flags,
        correlation: Floats,
        within: float,
        means: Means,
        aimed: Flags,
        centre: Floats,
        notes: tuple[str, ...],
    ) -> None:
        seen, scatter = np.isfinite(means.variance) & ~aimed, correlation * within
        masked = np.ma.masked_array(means.variance, ~seen)
        typical = np.ma.median(masked, axis=0).filled(1.0) if seen.size else np.ones(0)
        scores = np.where(seen, means.change**2 / means.variance, 0)
        clear = scores > RESPONSE**2
        listed = np.ones_like(seen)
        if len(typical) > _MOST_LISTED:
            listed = ~seen | clear & (scores > np.sort(scores, axis=1)[:, -_MOST_LISTED - 1, None])
        weight = seen / (typical + listed * clear * (DEVIATION * means.change) ** 2)
        weight[listed] *= _SLIGHT if within else 1
        # Without rows to share a slope with, a parent's noise would only flatten it.
        level = means.change if within else np.where(aimed, means.dose, means.change * clear)

        child, condition = entries = listed.nonzero()
        table, variance = np.zeros(len(child), LISTED), np.where(seen, means.variance, 1)[entries]
        table["condition"], table["change"] = condition, means.change[entries]
        table["weight"] = weight[entries]
        table["lost_weight"] = 1 / typical[condition] - weight[entries]
        table["sampling"] = np.minimum(means.sampling[condition], variance) * (within > 0)
        table["offset"] = variance - table["sampling"]
        self._sd, self._dose, self._centre = means.sd, means.dose, centre
        self._unmeasured = ~seen.any(axis=1) & (correlation.diagonal() == 0)
        self._statistics = (
            # With more genes than rows, a steep slope is usually chance.
            _SLOPE_PRECISION * (1 + len(nodes) / max(within + len(typical), 1)),
            scatter + (level / typical) @ level.T,
            scatter + (weight * means.change) @ level.T,
            scatter.diagonal() + (weight * means.change**2).sum(axis=1),
            within * (scatter.diagonal() > 0) + (~listed).sum(axis=1, dtype=float),
            np.ascontiguousarray(level),
            np.ascontiguousarray(means.dose != 0),
            np.searchsorted(child, np.arange(len(nodes) + 1)).astype(np.int32),
            table,
            DEVIATION,
            SIDE_EFFECTS / len(nodes),
            DIRECT_EFFECT,
            _SPREAD**2,
        )
        super().__init__("offsets", nodes, allowed, notes)

    def new_state(self) -> OffsetState:
        room, longest = MOST_PARENTS + 2, np.diff(self._statistics[7]).max()
        scratch = np.zeros((room, room)), *(np.zeros(size) for size in (room,) * 4 + (longest,))
        return OffsetState._make((*self._statistics, *scratch, np.zeros(room, dtype=np.int32)))

    def weights(self, child: int, parents: Sequence[int]) -> Weights:
        state, size, members = self.state, len(parents), list(parents)
        self.local(child, parents)
        factor = np.tril(state.factor[:size, :size])
        np.fill_diagonal(factor, 1 / factor.diagonal())
        listed = state.listed[slice(*state.listed_start[child : child + 2])]
        rows = state.rows[child] + np.count_nonzero(listed["weight"])
        noise = state.residual[size] / (rows + state.ridge)
        entries = np.ix_(members, listed["condition"])
        doses = self._dose[entries] * (listed["weight"] > 0)
        # A target passes on its dose, of which its measured level may show little.
        unseen = state.slopes[:size] @ ((state.level[entries] - doses) * (doses != 0))
        departure = (state.departure[: len(listed)] + unseen) / (doses != 0).sum(axis=0).clip(1)
        own = doses @ departure / ((doses**2).sum(axis=1) + 1e-300)
        units = self._sd[child] / self._sd[members]
        root = np.linalg.inv(factor).T * np.sqrt(noise) * units[:, None]
        slopes, own = state.slopes[:size] * units, own * units
        # An unmeasured parent has no level, so its slope is just what its experiments show.
        information = doses**2 @ (1 / (listed["sampling"] + listed["offset"]))
        for k in np.flatnonzero(self._unmeasured[members] & (information > 0)):
            root[k], slopes[k], own[k] = 0, slopes[k] + own[k], 0
            root[k, k] = units[k] / np.sqrt(information[k])
        return Weights(slopes, root, own, noise * self._sd[child] ** 2)

    def fit(self, child: int, parents: Sequence[int]) -> LinearFamily:
        """With the slopes that the parents' own experiments show."""
        passed, root, own, noise = self.weights(child, parents)
        slopes = passed + own
        return LinearFamily(
            parents=tuple(parents),
            intercept=float(self._centre[child] - slopes @ self._centre[list(parents)]),
            slopes=slopes,
            covariance=root @ root.T + np.diag((2 * DEVIATION * own) ** 2),
            noise_variance=float(noise),
        )
