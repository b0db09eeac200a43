"""The default models of a screen: weighted graphs, with the effects that they were learned from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from knockgraph.effects.shrinkage import control_error
from knockgraph.effects.significance import row_chunks
from knockgraph.effects.table import Effects
from knockgraph.network.model.causal_model import CausalModel
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.structure.default_model import Model
from knockgraph.structure.numerics import Floats
from knockgraph.structure.screen.constants import RESPONSE

_LARGE_FOLD = 100


class MeanResponse(NamedTuple):
    """Each gene's mean response to perturbations of others, and the variance of that mean.

    ``spread`` is the variance of the responses about it, less noise.
    """

    mean: Floats
    error: Floats
    spread: Floats

    def shrunken_in(self, unit: Floats) -> Floats:
        """The posterior means, under a normal prior whose variance all genes estimate together."""
        squares, error = (self.mean / unit) ** 2, self.error / unit**2
        variance = float(np.median(squares))
        for _ in range(10):
            weight = 1 / (variance + error + 1e-12) ** 2
            variance = max(float(np.average(squares - error, weights=weight)), 0)
        # An outlier gets a prior variance of its own, so that it is hardly shrunk.
        own = np.maximum(variance, squares - RESPONSE**2 * error)
        return self.mean * own / (own + error + 1e-300)


def usual_response(effects: Effects, rows: NDArray[np.bool_]) -> MeanResponse:
    """Each gene's mean response over these rows, leaving out those that target it."""
    change, se = effects.change.to_numpy(), effects.se.to_numpy()
    count, total, squares, noise = np.zeros((4, change.shape[1]))
    own_row, own_gene = effects.own_entries
    for chunk in row_chunks(change.shape):
        counted = np.isfinite(change[chunk]) & rows[chunk, None]
        inside = (own_row >= chunk.start) & (own_row < chunk.stop)
        counted[own_row[inside] - chunk.start, own_gene[inside]] = False
        count += counted.sum(axis=0)
        total += change[chunk].sum(axis=0, where=counted)
        squares += (change[chunk] ** 2).sum(axis=0, where=counted)
        noise += (se[chunk] ** 2).sum(axis=0, where=counted)
    mean, squares, noise = np.array([total, squares, noise]) / count.clip(1)
    # A gene that never moved still might, so its spread is at least a tenth of its noise.
    spread = np.maximum(squares - mean**2 - noise, noise / 10)
    shared = np.nan_to_num(effects.control_se.iloc[0].to_numpy(float)) ** 2
    return MeanResponse(mean, (noise + spread) / count.clip(1) + shared, spread)


@dataclass(frozen=True, eq=False, repr=False)
class ScreenModel(CausalModel):
    """All changes are in the units of ``effects``.

    Attributes
    ----------
    kind
        In the "screen" model only perturbed genes have edges; in the "dag" model all may.
    graphs
        Draws from the posterior.
    doses
        [row of the effects, node]: how far each row moved its targets, where it clearly acted.
    unit
        For each node, what its changes are divided by to be comparable with the others'.
    ceiling
        In those units, the change at which responses level off; infinite if none was seen.
    """

    kind: Model
    graphs: WeightedGraphs
    effects: Effects
    doses: sparse.csr_array
    unit: Floats
    ceiling: float

    @cached_property
    def largest(self) -> float:
        """The largest change in the screen, in units."""
        change = self.effects.change.to_numpy()
        sizes = np.fmax(np.fmax.reduce(change), -np.fmin.reduce(change))
        return float(np.nanmax(sizes / self.unit[: len(sizes)], initial=1e-9))

    @cached_property
    def control_error(self) -> Floats:
        """For each gene, the sampling error of the controls' mean, which all its changes share."""
        change, se = self.effects.change.to_numpy(), self.effects.se.to_numpy()
        shared = self.effects.control_se.iloc[0].to_numpy()
        return control_error(change, se, shared)[0] if shared.any() else np.zeros(len(shared))

    @cached_property
    def floor(self) -> Floats:
        """The largest possible fall of each node."""
        floor = self.scale.floor - self.scale.control
        return np.append(floor, np.full(len(self.causes), -np.inf))

    @cached_property
    def rise_limits(self) -> tuple[Floats, Floats]:
        """For fitted logarithms: where each gene's rise starts to level off, and where it ends.

        A straight line in logarithms, followed far, passes any level that a cell can hold.
        """
        scale, seen = self.scale, np.fmax.reduce(self.effects.change.to_numpy(), initial=0)
        usual = np.log(_LARGE_FOLD) / np.log(scale.log_base or np.e)
        top = np.max([scale.highest - scale.control, 1.5 * seen], axis=0).clip(usual)
        return np.maximum(top / 2, seen), top

    @cached_property
    def usual_dose(self) -> float:
        """The median change of a measured target, in units; failing those, of any."""
        doses = self.doses.tocoo()
        sizes, measured = doses.data / self.unit[doses.col], doses.col < len(self.variables)
        sizes = sizes[measured] if measured.any() else sizes
        return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else -1.0

    @cached_property
    def usual(self) -> MeanResponse:
        """The shrunken mean response to single perturbations in the screen's usual direction."""
        single = np.array([len(c.targets) == 1 for c in self.effects.conditions])
        rows = single & (self.doses.sum(axis=1) * self.usual_dose >= 0)
        usual = usual_response(self.effects, rows if rows.any() else ~rows)
        return usual._replace(mean=usual.shrunken_in(self.unit[: len(self.variables)]))

    def dosed(self, row: int) -> dict[int, float]:
        """How far a row of the effects moved its targets."""
        return row_of(self.doses, row)

    def respond(self, held: Mapping[int, float], graphs: WeightedGraphs | None = None) -> Floats:
        """[draw, node]: the changes when some nodes are held at these changes."""
        size = max([self.largest, *(abs(dose) / self.unit[node] for node, dose in held.items())])
        return (graphs or self.graphs).propagate(held, None, self.floor, size * self.unit)


def row_of(matrix: sparse.csr_array, row: int) -> dict[int, float]:
    span = slice(*matrix.indptr[row : row + 2])
    return dict(zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True))
