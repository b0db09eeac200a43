"""The DAG model's score, from the effects and the covariation within conditions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.effects.estimation import estimate
from knockgraph.effects.table import Effects
from knockgraph.structure.dag_model.covariation import (
    FEWEST_DEGREES,
    Covariation,
    measure_covariation,
    rows_to_correlate,
)
from knockgraph.structure.dag_model.means import Means, standardised_means
from knockgraph.structure.dag_model.score import OffsetScore
from knockgraph.structure.dag_model.trust import Trust, learn_trust
from knockgraph.structure.screen.observed import Observed, observe

LEAST_TRUST = 0.5

MOST_ROWS = 1000
"""No real data follow a straight line so well that more rows would count. A partial correlation of
0.1, which slight curvature or noise leaves between two siblings, would then pass for an edge."""

UNTESTED = (
    "No experiment tests what covariation predicts, so trust in it could not be learned, and it is "
    "taken at face value. A hidden common cause would pass for an edge."
)


@dataclass(frozen=True, eq=False)
class Screen:
    """The effects of one context, and the covariation within its conditions if that was measured.

    The ``inert`` genes get no edges, and the ``causes`` are nodes even if no row names them.
    """

    effects: Effects
    covariation: Covariation | None = None
    inert: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()

    @cached_property
    def observed(self) -> Observed:
        return observe(self.effects, self.inert, self.causes)

    @cached_property
    def means(self) -> Means:
        return standardised_means(self.effects, self.observed)

    @cached_property
    def trust(self) -> Trust | None:
        """None unless covariation was measured between all the genes."""
        if self.covariation is None or self.covariation.genes != self.effects.genes:
            return None
        return learn_trust(self.covariation, self.observed, self.means)

    def free_memory(self) -> None:
        """Forget the copies of the effects that the models work on, until they are needed again."""
        for name in ("observed", "means"):
            vars(self).pop(name, None)


def has_experiments(data: Dataset) -> bool:
    """Whether any two rows differ in what they target."""
    return len({frozenset(t.name for t in c.targets) for c in data.conditions}) > 1


def offset_score(data: Dataset, run: Run) -> OffsetScore:
    """For prepared values. An unmeasured target goes from 0 to 1 when it is hit."""
    covariation = measure_covariation(rows_to_correlate(data) or data, run)
    if not has_experiments(data):
        return _observational_score(data, covariation)
    usable = covariation if covariation.rows >= FEWEST_DEGREES else None
    screen = Screen(estimate(data, run, recount=False), usable, data.inert, data.causes)
    return screen_score(screen, covariation.notes, signed=False)


def screen_score(screen: Screen, notes: tuple[str, ...] = (), signed: bool = True) -> OffsetScore:
    """In the units of the effects, in which an unmeasured gene falls to −1 if it is ``signed``."""
    observed, means, trust = screen.observed, screen.means, screen.trust
    size, genes = len(observed.nodes), observed.genes
    correlation, within = np.zeros((size, size)), 0.0
    allowed = ~np.eye(size, dtype=bool)
    if trust is not None and screen.covariation is not None:
        allowed[:genes, :genes] &= ~screen.covariation.apart
        allowed &= ~trust.refuted
        notes += (_trust_note(trust),)
        if trust.share >= LEAST_TRUST:
            correlation[:genes, :genes] = screen.covariation.correlation
            within = min(screen.covariation.rows, MOST_ROWS)
    varies = observed.measured | (correlation.diagonal() > 0)
    allowed &= np.outer(varies | observed.tested, varies & (np.arange(size) < genes))
    aimed = np.zeros(means.change.shape, bool)
    aimed[observed.hits] = True
    if not signed:
        sd = means.sd.copy()
        sd[observed.hit_node[(observed.hit_node >= genes) & (observed.dose < 0)]] *= -1
        means = means._replace(sd=sd)
    centre = np.pad(screen.effects.level.iloc[0].fillna(0).to_numpy(float), (0, size - genes))
    return OffsetScore(observed.nodes, allowed, correlation, within, means, aimed, centre, notes)


def _trust_note(trust: Trust) -> str:
    used = trust.share >= LEAST_TRUST
    if not trust.tests:
        noisy = "The values are too noisy to take their covariation at face value."
        return UNTESTED if used else noisy
    return (
        f"Trust in covariation within conditions is {trust.share:.2f}, from {trust.tests:,} "
        f"comparisons with the experiments, so it {'is evidence' if used else 'is not used'}."
    )


def _observational_score(data: Dataset, covariation: Covariation) -> OffsetScore:
    extra = 0, len(data.causes)
    correlation = np.pad(covariation.correlation, extra)
    varies = correlation.diagonal() > 0
    allowed = np.outer(varies, varies) & ~np.pad(covariation.apart, extra)
    np.fill_diagonal(allowed, False)
    nothing = np.zeros((len(varies), 0))
    means = Means(
        nothing, nothing, nothing, np.zeros(0), np.where(varies, np.pad(covariation.sd, extra), 1)
    )
    rows, centre = _rows_at_face_value(covariation), np.pad(covariation.centre, extra)
    notes = (*covariation.notes, UNTESTED)
    return OffsetScore(data.nodes, allowed, correlation, rows, means, nothing > 0, centre, notes)


def _rows_at_face_value(covariation: Covariation) -> float:
    """In noisy cells most pairs share only hidden states, and must not pass for edges.

    The rows count as so many that the typical pair's correlation would be chance.
    """
    return min(covariation.rows, 1 / max(covariation.noisy * covariation.background**2, 1e-12))
