"""The default score for continuous data."""

from collections.abc import Sequence

import numpy as np

from knockgraph.data.dataset import Dataset
from knockgraph.data.moments import Floats
from knockgraph.running import Run
from knockgraph.scores.base import MOST_PARENTS, Score
from knockgraph.scores.families import LinearFamily
from knockgraph.scores.gaps import complete
from knockgraph.scores.screen import Screen, examine_screen
from knockgraph.scores.two_level_kernels import PRIOR_CONDITIONS, RIDGE, TwoLevelState
from knockgraph.scores.two_level_statistics import (
    between_statistics,
    condition_weights,
    refutations,
    within_statistics,
)


class TwoLevel(Score):
    """The evidence of shifts between conditions, plus that of covariation within them.

    The two come from disjoint parts of the data, the condition means and the rows about them,
    and the data decide how far each is trusted. docs/screens.md gives the model.
    """

    name = "two-level"

    def __init__(self, data: Dataset, run: Run) -> None:
        filled = complete(data, run)
        self.screen = screen = examine_screen(filled, run)
        self.nodes = data.nodes
        self.notes = (*filled.notes[len(data.notes) :], *_describe(screen))
        usable = np.append(screen.varies, np.ones(len(data.causes), dtype=bool))
        self.allowed = np.outer(usable, usable) & ~np.eye(len(usable), dtype=bool)
        self.allowed[:, len(data.variables) :] = False
        self._weights = condition_weights(data, screen)
        self._targeted = data.targeted
        self._statistics = {
            **within_statistics(data, screen),
            **between_statistics(data, screen),
            "refuted": refutations(data, screen),
        }

    def new_state(self) -> TwoLevelState:
        room = MOST_PARENTS + 3
        return TwoLevelState(
            **self._statistics,
            factor=np.zeros((4, room, room)),
            solved=np.zeros((4, room)),
            residual=np.zeros((4, room)),
            log_det=np.zeros((4, room)),
            members=np.zeros((2, room), dtype=np.int32),
        )

    def fit(self, child: int, parents: Sequence[int]) -> LinearFamily:
        """Both levels' slopes, each weighted by its precision."""
        screen, members = self.screen, np.array(parents, dtype=np.intp)
        measured = members < len(screen.sd)
        precision, pull = self._from_shifts(child, members)
        covarying = np.flatnonzero(self._statistics["refuted"][child, members] == 0)
        within_precision, within_slopes = self._from_covariation(child, members[covarying])
        precision[np.ix_(covarying, covarying)] += within_precision
        pull[covarying] += within_precision @ within_slopes
        covariance = np.linalg.inv(precision)
        slopes = covariance @ pull

        genes = members[measured]
        residual = np.append(1, -slopes[measured])
        family = np.append(child, genes)
        noise = residual @ screen.covariance[np.ix_(family, family)] @ residual
        units = np.empty(len(members))
        units[measured] = screen.sd[child] / screen.sd[genes]
        units[~measured] = screen.sd[child] * screen.activity[:, members[~measured]].max(axis=0)
        slopes *= units
        return LinearFamily(
            parents=tuple(members.tolist()),
            intercept=float(screen.baseline[child] - slopes[measured] @ screen.baseline[genes]),
            slopes=slopes,
            covariance=covariance * np.outer(units, units),
            noise_variance=float(noise * screen.sd[child] ** 2),
        )

    def _from_shifts(self, child: int, parents: np.ndarray) -> tuple[Floats, Floats]:
        """The slopes' precision, prior included, and that times their mean."""
        weight, shift = self._weights[:, child], self.screen.responses.shift[:, child]
        regressors = self.screen.activity[:, parents]
        total = weight.sum() + 1
        regressors = regressors - weight @ regressors / total
        shift = shift - weight @ shift / total
        gram, cross = regressors.T @ (regressors * weight[:, None]), (weight * shift) @ regressors
        prior = np.eye(len(parents))
        left = weight @ shift**2 - cross @ np.linalg.solve(gram + prior, cross)
        scale = (left + PRIOR_CONDITIONS) / (np.count_nonzero(weight) + PRIOR_CONDITIONS)
        return gram / scale + prior, cross / scale

    def _from_covariation(self, child: int, parents: np.ndarray) -> tuple[Floats, Floats]:
        """The slopes' precision and mean, corrected for measurement noise."""
        screen, covariation = self.screen, self.screen.covariation
        rows = max(covariation.effective_rows, 1)
        scatter = covariation.covariance[np.ix_(parents, parents)] * rows
        cross = covariation.covariance[child, parents] * rows
        squares = covariation.covariance[child, child] * rows
        split = self._statistics["split_of"][child]
        if split >= 0:
            part = self._statistics["targeted"][split]
            scatter, cross = scatter - part[np.ix_(parents, parents)], cross - part[child, parents]
            squares -= part[child, child]
            rows *= 1 - self._share_targeted(child)
        else:
            # The rows that target the child are left out, taking the parents to vary as elsewhere.
            for condition in np.flatnonzero(
                self._targeted[:, child] & (self._share_targeted(child) < 0.5)
            ):
                products = screen.scatter.with_target[condition, child]
                own = products[parents] / screen.sd[parents] / screen.sd[child]
                share = (screen.summary.counts[condition, 0] - 1) / max(covariation.rows, 1)
                cross = cross - (
                    own / max(covariation.rows, 1) - share * screen.covariance[child, parents]
                ) * rows / (1 - share)
        inverse = np.linalg.inv(scatter + RIDGE * np.eye(len(parents)))
        slopes = inverse @ cross
        noise = (squares - slopes @ cross + RIDGE) / (rows + 1)
        slopes /= screen.reliability
        # The correction is one figure for all genes, and fits each only so well.
        doubt = ((1 - screen.reliability) / 2 * slopes) ** 2
        return np.linalg.inv(inverse * noise / screen.reliability**2 + np.diag(doubt)), slopes

    def _share_targeted(self, child: int) -> float:
        freedom = self.screen.summary.counts[:, 0] - 1
        return float(freedom @ self._targeted[:, child] / max(freedom.sum(), 1))


def _describe(screen: Screen) -> list[str]:
    """What the data said about their own nuisances."""
    covariation, notes = screen.covariation, []
    if covariation.factors:
        plural = "s" * (covariation.factors > 1)
        notes.append(
            f"Found {covariation.factors} hidden state{plural} behind the covariation of many genes, and allowed for that."
        )
    if covariation.effective_rows < covariation.rows / 2:
        notes.append(
            f"Covariation within conditions shows signs of measurement noise or hidden causes, so "
            f"its {covariation.rows:,.0f} rows count as {covariation.effective_rows:,.0f} exact ones."
        )
    if screen.offset_variance > np.median(screen.responses.variance) / 2:
        notes.append(
            f"Conditions shift genes at random by about {screen.offset_variance**0.5:.2g} SD, as "
            "batches or side effects do, so smaller shifts are not taken as responses."
        )
    return notes
