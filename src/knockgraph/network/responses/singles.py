"""One perturbation in a screen: what was seen if it was tried, and else what the network says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockgraph.data.dataset import Target
from knockgraph.network.evidence.experiments import Experiments
from knockgraph.network.model.saturation import saturated_sum
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.structure.numerics import Floats
from knockgraph.structure.screen.constants import CLEAR, DEVIATION

SIGNS = {"knockout": -1, "knockdown": -1, "overexpress": 1, "give": 0}
_DRAWS = 32
_LEAST_KEPT = 0.1
"""However far an estimate is shrunk, it keeps this share of its variance."""


def variance_kept(shrunken: Floats, raw: Floats) -> Floats:
    """Shrinking an estimate by a factor shrinks its variance by about as much."""
    return np.clip(shrunken / np.where(raw, raw, np.inf), _LEAST_KEPT, 1)


class Response(NamedTuple):
    """For each node: the expected ``change``, its variance, and the chance that it is ``reached``.

    ``dose`` is how far a single target was moved, and ``doses`` are draws of that if it is
    uncertain. The target still follows its parents by the share ``keep``.
    """

    change: Floats
    variance: Floats
    reached: Floats
    basis: str
    dose: float = 0.0
    keep: float = 1.0
    doses: Floats | None = None


@dataclass(frozen=True, eq=False)
class SingleResponses:
    model: ScreenModel
    experiments: Experiments

    @cached_property
    def rows_of(self) -> dict[frozenset[int], list[int]]:
        """The rows that perturb each set of nodes, less those in which nothing happened."""
        position = {name: k for k, name in enumerate(self.model.nodes)}
        checks, effects = self.experiments.evidence.perturbations, self.model.effects
        idle = checks["verdict"].isin(["failed", "unclear"]).groupby(checks["condition"])
        left_out = set(idle.all().loc[lambda nothing: nothing].index)
        rows: dict[frozenset[int], list[int]] = {}
        for row, label in enumerate(effects.change.index):
            if label not in left_out:
                nodes = frozenset(position[t.name] for t in effects.conditions[row].targets)
                rows.setdefault(nodes, []).append(row)
        return rows

    def alone(self, node: int) -> list[int]:
        """The rows that perturb this node and no other."""
        return self.rows_of.get(frozenset([node]), [])

    def tried(self, actions: dict[int, str]) -> list[int]:
        """The rows that did just this: of the stated kind if any, at the highest dose and time."""
        names = {self.model.nodes[node]: node for node in actions}

        def rank(row: int) -> tuple[float, ...]:
            targets = self.model.effects.conditions[row].targets
            nodes = [names[target.name] for target in targets]
            pairs = zip(nodes, targets, strict=True)
            likeness = min(self._likeness(row, node, t, actions[node]) for node, t in pairs)
            levels = (sum(getattr(t, key) or 0 for t in targets) for key in ("dose", "time"))
            return likeness, *levels

        ranks = {row: rank(row) for row in self.rows_of.get(frozenset(actions), ())}
        return [row for row in ranks if ranks[row][0] and ranks[row] == max(ranks.values())]

    def _likeness(self, row: int, node: int, target: Target, action: str) -> int:
        """0 if the row did something else to the node, 2 if it did just this, and otherwise 1."""
        if target.name in self.experiments.drugs or action == "give":
            return 1
        # Where the target did not clearly move, the design or the other targets say which way.
        stated = {"down": -1, "up": 1, None: self.model.usual_dose}[target.direction]
        if self.model.dosed(row).get(node, stated) * SIGNS[action] < 0:
            return 0
        wanted = "hard" if action == "knockout" else "soft"
        if node < len(self.model.variables) and (wanted, target.kind) == ("hard", "soft"):
            return 0
        return 1 + (target.kind == wanted)

    def nearest(self, node: int, dose: float | None = None) -> list[int]:
        """The node's own experiment whose dose is closest, or else largest, if there is one."""
        doses = {row: self.model.dosed(row).get(node, 0) for row in self.alone(node)}
        misses = {
            k: -abs(own) if dose is None else abs(own - dose) for k, own in doses.items() if own
        }
        return sorted(misses, key=misses.__getitem__)[:1]

    @cached_property
    def _some_graphs(self) -> WeightedGraphs:
        return self.model.graphs.some(_DRAWS)

    def seen(self, rows: Sequence[int]) -> Response:
        """The shrunken effects. The network fills in what is missing."""
        model, effects = self.model, self.model.effects
        padding = [(0, 0), (0, len(model.causes))]
        shrunken, raw, se = (
            np.pad(table.to_numpy()[rows].astype(float), padding, constant_values=np.nan)
            for table in (effects.shrunken, effects.change, effects.se)
        )
        measured = np.isfinite(raw).sum(axis=0)
        change, raw, se = (np.nansum(x, axis=0) / measured.clip(1) for x in (shrunken, raw, se))
        noise, doses = se**2 / measured.clip(1), model.doses[list(rows)].mean(axis=0)
        held = {node: doses[node] for node in np.flatnonzero(doses).tolist()}
        drawn = model.respond(held, self._some_graphs)
        network, reached = drawn.mean(axis=0), np.mean(drawn != 0, axis=0)
        kept = np.maximum(variance_kept(change, raw), reached)
        variance = np.where(measured, noise * kept, drawn.var(axis=0) + (DEVIATION * network) ** 2)
        reached = np.maximum(reached, (measured > 0) & (raw**2 > CLEAR**2 * noise))
        change = np.where(measured, change, network)
        keep = float(effects.conditions[rows[0]].targets[0].kind != "hard")
        return Response(change, variance, reached, "tried", float(doses.sum()), keep)

    def at_dose(self, seen: Response, node: int, dose: float, dose_variance: float) -> Response:
        """What was seen, at another dose or in the other direction."""
        model, ratio = self.model, dose / seen.dose
        change = saturated_sum(seen.change[None], np.array([ratio]), model.ceiling * model.unit)
        # The error of extrapolation is zero at no dose and at the tried one, and grows from both.
        bend = DEVIATION * (min(abs(ratio - 1), abs(ratio)) + 2 * max(-ratio, 0))
        relative = bend**2 + dose_variance / seen.dose**2
        variance = ratio**2 * seen.variance + relative * seen.change**2
        change = np.maximum(change, model.floor)
        change[node], variance[node] = dose, dose_variance
        return Response(change, variance, seen.reached, "another dose", dose)

    def untried(self, node: int, dose: float, dose_variance: float) -> Response:
        """What its edges pass on; and where a screen cannot show those, the mean response."""
        model, padding = self.model, (0, len(self.model.causes))
        drawn = model.respond({node: dose})
        network = drawn.mean(axis=0)
        variance = drawn.var(axis=0) + (DEVIATION**2 + dose_variance / (dose**2 or 1)) * network**2
        strength = float(np.clip(dose / model.unit[node] / model.usual_dose, -1, 1))
        mean, error, spread = (np.pad(part, padding) for part in model.usual)
        if model.kind == "screen":
            network = network + max(strength, 0) * mean
            variance += strength**2 * (error + spread)
        change = np.maximum(network, model.floor)
        change[node], variance[node] = dose, dose_variance
        return Response(change, variance, np.mean(drawn != 0, axis=0), "untried", dose)
