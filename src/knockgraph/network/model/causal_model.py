"""Draws of graphs with their parameters: all that a prediction needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, did_you_mean
from knockgraph._runtime.running import Run
from knockgraph.network.model.families import Units, parents_of, slopes_of, state_values
from knockgraph.network.model.scale import Scale
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import Family
from knockgraph.structure.screen.graphs import DRAWN_EDGE, drawn_edges

MOST_GRAPHS, _DRAWS = 200, 2000


class Intervention(NamedTuple):
    """What is done to one node.

    A continuous variable keeps the share ``keep`` of its response to its parents, and moves by
    ``shift``; if that is uncertain, ``shifts`` are draws of it. A discrete variable or an
    unmeasured cause behaves as before with probability ``keep``, and is otherwise in ``state``.
    """

    keep: float
    shift: float = 0.0
    state: int = 0
    shifts: Floats | None = None

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return np.full(shape, self.shift) if self.shifts is None else rng.choice(self.shifts, shape)


class DagResponses(NamedTuple):
    """Changes in each variable's mean from ``control``, in the units of the fitted model.

    ``expected`` has a row per graph. ``draws`` vary the graph, its parameters and the shifts.
    """

    control: Floats
    expected: Floats
    draws: Floats


@dataclass(frozen=True, eq=False, repr=False)
class CausalModel:
    """What each variable would do under any intervention, with the uncertainty of that.

    It is a `FamilyModel` or, for the default on a screen, a `ScreenModel`.

    Attributes
    ----------
    variables, states
        The measured variables, and the states of each discrete one (None if continuous).
    causes
        Perturbed things that were not measured. They follow the variables in ``nodes``.
    scale
        The variables' levels in the controls, and the way back to the user's units.
    seed
        Of every draw that a query makes, so that the same question gets the same answer.
    """

    variables: tuple[str, ...]
    states: tuple[tuple[str, ...] | None, ...]
    causes: tuple[str, ...]
    scale: Scale
    seed: int

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return self.variables + self.causes

    def new_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def position(self, name: object, argument: str) -> int:
        """Where a name that a user gave as ``argument`` stands in ``nodes``."""
        if str(name) not in self.nodes:
            raise InputError(
                f"{argument} names {name!r}, which is not in the network."
                f"{did_you_mean(name, self.nodes)}"
            )
        return self.nodes.index(str(name))


@dataclass(frozen=True, eq=False, repr=False)
class FamilyModel(CausalModel):
    """DAGs in which each variable has a distribution given its parents.

    Attributes
    ----------
    families, choice
        Draws from the posterior: graph g gives variable v the family ``families[choice[g, v]]``.
    reported
        Each variable's family in the reported graph.
    signs
        What each cause counts as when it is perturbed: -1 for a gene that is knocked down, and
        otherwise 1. In the families it is always 1.
    """

    families: tuple[Family, ...]
    choice: NDArray[np.int32]
    reported: tuple[Family, ...]
    signs: tuple[int, ...]

    def sign(self, node: int) -> int:
        """What turns a family's slope on this node into an effect of it."""
        return 1 if node < len(self.variables) else self.signs[node - len(self.variables)]

    @cached_property
    def units(self) -> Units:
        """The number that each state stands for, and each node's mean in the controls."""
        values = (*map(state_values, self.states), *[np.arange(2.0)] * len(self.causes))
        return Units(values, np.pad(self.scale.control, (0, len(self.causes))))

    @cached_property
    def graphs(self) -> WeightedGraphs:
        """The graphs with mean slopes. A path meets each family once, so it has its mean effect."""
        return self._weighted(1, None)

    @cached_property
    def varied(self) -> WeightedGraphs:
        """The graphs, each repeated with draws of its slopes."""
        repeats = -(-_DRAWS // len(self.choice))
        return self._weighted(repeats, self.new_rng().spawn(1)[0])

    @cached_property
    def _parents(self) -> tuple[tuple[int, ...], ...]:
        return tuple(map(parents_of, self.families))

    def _weighted(self, repeats: int, rng: np.random.Generator | None) -> WeightedGraphs:
        """Each graph so many times, with draws of its slopes; without ``rng``, with their means."""
        parts = [np.empty(0, DRAWN_EDGE)]
        for child, choices in enumerate(self.choice.T):
            for family in filter(self._parents.__getitem__, np.unique(choices)):
                fitted = slopes_of(self.families[family], child, self.units)
                users = np.flatnonzero(np.repeat(choices == family, repeats))
                slopes = fitted.draw(len(users), rng) if rng else np.tile(fitted.mean, len(users))
                draws, sources = users.repeat(len(fitted.mean)), np.tile(fitted.parents, len(users))
                parts.append(drawn_edges(draws, sources, child, slopes.ravel()))
        return WeightedGraphs(np.concatenate(parts), len(self.choice) * repeats, len(self.nodes))

    def upstream(self, graph: int, nodes: Sequence[int]) -> dict[int, Family]:
        """The families of these nodes and their ancestors in one graph, parents first.

        Unmeasured causes have no family, and are left out.
        """
        choice = self.choice[graph].tolist()
        found: dict[int, Family] = {}
        pending = [node for node in nodes if node < len(choice)]
        while pending:
            family = choice[pending[-1]]
            waiting = [p for p in self._parents[family] if p < len(choice) and p not in found]
            if waiting:
                pending += waiting
            else:
                found[pending.pop()] = self.families[family]
        return found

    def downstream(self, nodes: Iterable[int]) -> set[int]:
        """The variables that these nodes are, or reach in some graph."""
        start = set(nodes)
        variables = range(self.choice.shape[1])
        reached: set[int] = set()
        for graph, choice in enumerate(self.choice.tolist()):
            moved = set(start)
            for node in self.upstream(graph, variables):
                if not moved.isdisjoint(self._parents[choice[node]]):
                    moved.add(node)
            reached |= moved
        return reached.intersection(variables)


def fit_ensemble(
    fit: Callable[..., Family], samples: Sequence[NDArray[np.int32]], variables: int, run: Run
) -> tuple[tuple[Family, ...], NDArray[np.int32]]:
    """The ``families`` and ``choice`` of graphs spread evenly through the samples.

    ``fit`` is called once for each distinct family, with the child and its parents in rising order.
    """
    count = min(len(samples), MOST_GRAPHS)
    number: dict[tuple[int, tuple[int, ...]], int] = {}
    choice = np.empty((count, variables), dtype=np.int32)
    for graph in range(count):
        parents: list[list[int]] = [[] for _ in range(variables)]
        for parent, child in sorted(samples[graph * len(samples) // count].tolist()):
            parents[child].append(parent)
        keys = enumerate(map(tuple, parents))
        choice[graph] = [number.setdefault(key, len(number)) for key in keys]
    families = []
    for done, key in enumerate(number, start=1):
        families.append(fit(*key))
        if done % 100 == 0 or done == len(number):
            run.report("Fitting effects", done, len(number))
    return tuple(families), choice
