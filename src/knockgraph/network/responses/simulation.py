"""Effects by simulation, for networks that are mixed or too wide to sum over."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph.network.model.causal_model import DagResponses, FamilyModel, Intervention
from knockgraph.network.model.families import Slopes, Units, draw_rows, parents_of
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import Family, LinearFamily, MixedFamily, TableFamily

SIMULATIONS = 200
CELLS = 4000


class SimulatedNode(NamedTuple):
    """A node in every simulated cell (a state, or a mean given the states), and its mean."""

    cells: NDArray[np.floating | np.integer]
    mean: float


class Simulation:
    """One graph, one draw of its parameters, and cells whose noise is the same in every scenario.

    So a difference between two scenarios is the intervention's doing, and zero where it has none.
    """

    def __init__(
        self, families: Mapping[int, Family], units: Units, rng: np.random.Generator
    ) -> None:
        self.families, self._units, self._rng = families, units, rng
        self._tables: dict[int, Floats] = {}
        self._noise: dict[int, Floats] = {}
        for node, family in families.items():
            self._tables[node] = self._draw_parameters(family)
            if isinstance(family, TableFamily):
                self._noise[node] = (rng.permutation(CELLS) + rng.random()) / CELLS
        causes = {p for family in families.values() for p in parents_of(family)} - families.keys()
        self.control = dict.fromkeys(causes, SimulatedNode(np.zeros(CELLS, dtype=np.intp), 0.0))
        for node in families:
            self.control[node] = self.column(node, self.control)

    def _draw_parameters(self, family: Family) -> Floats:
        """A row per configuration that was seen, and a last for the rest.

        A row is probabilities, or the mean at the parents' control levels followed by slopes.
        """
        if isinstance(family, TableFamily):
            counts = np.pad(family.counts, [(0, 1), (0, 0)]) + family.prior_count
            return draw_rows(counts, 1, self._rng)[1]
        if isinstance(family, LinearFamily):
            return np.array([self._draw_regression(family, math.inf)])
        fits = zip((*family.regressions, family.pooled), (*family.counts, math.inf), strict=True)
        return np.array([self._draw_regression(fit, rows) for fit, rows in fits])

    def _draw_regression(self, fit: LinearFamily, rows: float) -> Floats:
        level = fit.intercept + fit.slopes @ self._units.control[list(fit.parents)]
        level += self._rng.standard_normal() * math.sqrt(fit.noise_variance / max(rows, 1))
        slopes = Slopes(fit.parents, fit.slopes, fit.covariance).draw(1, self._rng)
        return np.append(level, slopes)

    def column(
        self, node: int, columns: Mapping[int, SimulatedNode], done: Intervention | None = None
    ) -> SimulatedNode:
        """A variable given its parents' columns."""
        family, table = self.families[node], self._tables[node]
        if isinstance(family, TableFamily):
            if done is not None:
                forced = np.arange(table.shape[1]) == done.state
                table = done.keep * table + (1 - done.keep) * forced
            rows = self._rows(family.parents, family.configurations, columns)
            states = np.zeros(CELLS, dtype=np.intp)
            for bound in table.cumsum(axis=1).T[:-1]:
                states += self._noise[node] >= bound[rows]
            return SimulatedNode(states, (table @ self._units.values[node])[rows].mean())
        rows = np.zeros(CELLS, dtype=np.intp)
        if isinstance(family, MixedFamily):
            rows = self._rows(family.discrete_parents, family.configurations, columns)
            family = family.pooled
        cells = table[rows, 0]
        for slope, parent in zip(table.T[1:], family.parents, strict=True):
            cells += slope[rows] * (columns[parent].cells - self._units.control[parent])
        if done is not None:
            centre = self._units.control[node]
            cells = centre + done.keep * (cells - centre) + done.draw((), self._rng)
        return SimulatedNode(cells, cells.mean())

    def _rows(
        self, parents: Sequence[int], seen: NDArray[np.int32], columns: Mapping[int, SimulatedNode]
    ) -> NDArray[np.intp]:
        """For each cell, which of the seen configurations its parents are in, or else the last."""
        # Renumbering after each parent keeps the codes small, however many parents there are.
        of_seen, of_cell, count = np.zeros(len(seen), np.intp), np.zeros(CELLS, np.intp), 1
        for parent, states in zip(parents, seen.T, strict=True):
            size = len(self._units.values[parent])
            codes, of_seen = np.unique(of_seen * size + states, return_inverse=True)
            renumber = np.full((count + 1) * size, len(codes))
            count = len(codes)
            renumber[codes] = np.arange(count)
            of_cell = renumber[of_cell * size + columns[parent].cells]
        row = np.full(count + 1, len(seen))
        row[of_seen] = np.arange(len(seen))
        return row[of_cell]

    def under(self, interventions: Mapping[int, Intervention]) -> dict[int, SimulatedNode]:
        """Every column, with those that the interventions reach computed again."""
        columns, changed = dict(self.control), set(interventions)
        for cause in interventions.keys() - self.families.keys():
            columns[cause] = SimulatedNode(
                np.full(CELLS, interventions[cause].state), interventions[cause].state
            )
        for node, family in self.families.items():
            if node in interventions or not changed.isdisjoint(parents_of(family)):
                columns[node] = self.column(node, columns, interventions.get(node))
                changed.add(node)
        return columns


def simulations(
    model: FamilyModel, nodes: Sequence[int], rng: np.random.Generator
) -> Iterator[Simulation]:
    """Of these nodes and their ancestors, with the same number from each graph."""
    for graph in range(len(model.choice)):
        families = model.upstream(graph, nodes)
        for _ in range(math.ceil(SIMULATIONS / len(model.choice))):
            yield Simulation(families, model.units, rng)


def respond_by_simulation(
    model: FamilyModel, interventions: Mapping[int, Intervention], rng: np.random.Generator
) -> DagResponses:
    reached = sorted(model.downstream(interventions))
    control = model.scale.control.copy()
    before, after = [], []
    for simulation in simulations(model, reached, rng):
        changed = simulation.under(interventions)
        before.append([simulation.control[node].mean for node in reached])
        after.append([changed[node].mean for node in reached])
    control[reached] = np.mean(before, axis=0)
    draws = np.zeros((len(before), len(control)))
    draws[:, reached] = np.subtract(after, before)
    return DagResponses(control, draws, draws)
