"""Draws of weighted graphs, and the one way in which a change is passed through them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from knockgraph._runtime.compiled import kernel
from knockgraph.structure.numerics import Floats, Integers, Records
from knockgraph.structure.screen.graphs import drawn_edges, entries

_UNDAMPED_VISITS = 10
_TOLERANCE_PER_NODE = 1e-7
"""A step below this share of a node's limit, times the number of nodes, is not passed on."""
_LOOSENING = 1.25
"""What each step multiplies a node's tolerance by, so that even an oscillating loop ends."""


@dataclass(frozen=True, eq=False, repr=False)
class WeightedGraphs:
    """``count`` equally probable graphs on ``size`` nodes. ``edges`` are rows of `DRAWN_EDGE`."""

    edges: Records
    count: int
    size: int

    @classmethod
    def single(cls, level: sparse.csr_array, own: sparse.csr_array) -> "WeightedGraphs":
        """From the two kinds of weight, as [source, target]."""
        kinds = enumerate((level.tocoo(), own.tocoo()))
        parts = [drawn_edges(0, each.row, each.col, each.data, kind) for kind, each in kinds]
        return cls(np.concatenate(parts), 1, level.shape[0])

    def propagate(
        self,
        shifts: Mapping[int, float | Floats],
        keep: Mapping[int, float] | None = None,
        floor: Floats | None = None,
        limit: Floats | None = None,
    ) -> Floats:
        """[draw, node]: every change, when some nodes are moved by one shift or by one per draw.

        Those nodes ``keep`` a share of their parents' pull, by default none. No other falls below
        its ``floor``. A node follows its parents linearly up to its ``limit``, and levels off at
        twice that, so that any loop settles. Graphs without cycles need none, and are then exact.
        """
        level, kept = np.zeros((self.count, self.size)), np.ones(self.size)
        start, nodes = np.empty((self.count, len(shifts))), np.array(list(shifts), dtype=np.int64)
        for column, (node, shift) in enumerate(shifts.items()):
            start[:, column], kept[node] = shift, (keep or {}).get(node, 0)
        floor = np.full(self.size, -np.inf) if floor is None else floor
        limit = np.full(self.size, np.inf) if limit is None else limit
        _settle(*self._by_source, nodes, start, kept, floor, limit, level)
        return level

    @cached_property
    def _by_source(self) -> tuple[Integers, Records]:
        key = self.edges["draw"].astype(np.int64) * self.size + self.edges["source"]
        order = np.lexsort((self.edges["own"], self.edges["target"], key))
        first = np.append(0, np.bincount(key, minlength=self.count * self.size).cumsum())
        return first, self.edges[order]

    def some(self, count: int) -> "WeightedGraphs":
        """At most ``count`` of the draws, evenly spaced."""
        count = min(count, self.count)
        edges = self.edges[self.edges["draw"] * count % self.count < count]
        edges["draw"] = edges["draw"] * count // self.count
        return WeightedGraphs(edges, count, self.size)

    def mean(self, own: bool, of: np.ufunc = np.positive) -> sparse.csr_array:
        """[source, target]: the mean weight of one kind, or the mean ``of`` it."""
        edges = self.edges[self.edges["own"] == own]
        ends = edges["source"], edges["target"]
        return sparse.csr_array((of(edges["weight"]) / self.count, ends), (self.size,) * 2)

    def own_share(self, source: Integers, target: Integers) -> Floats:
        """How much of each edge's weight acts only in its source's own experiment."""
        level, own = (entries(self.mean(kind, np.abs), source, target) for kind in (False, True))
        return own / np.maximum(level + own, 1e-300)

    def weights(self, source: int, target: int, own: bool) -> Floats:
        """One edge in each draw: what it passes on, and with ``own`` its whole weight."""
        edges = self.edges[(self.edges["source"] == source) & (self.edges["target"] == target)]
        weight = edges["weight"] * (own | ~edges["own"])
        return np.bincount(edges["draw"], weight, self.count).astype(float)


@kernel
def _settle(
    first: Integers,
    edges: NDArray[np.void],
    nodes: Integers,
    start: Floats,
    keep: Floats,
    floor: Floats,
    limit: Floats,
    levels: Floats,
) -> None:
    """Pass each change on to the children, from a queue, so only what is reached costs time."""
    size = len(keep)
    shift, queue, waiting = np.zeros(size), np.empty(size, np.int64), np.zeros(size, np.bool_)
    for draw, level in enumerate(levels):
        inflow, visits = np.zeros(size), np.zeros(size, np.int64)
        head, count = 0, len(nodes)
        for k, node in enumerate(nodes):
            queue[k], shift[node], waiting[node] = node, start[draw, k], True
        while count:
            node = queue[head]
            head, count, waiting[node] = (head + 1) % size, count - 1, False
            pull, most = inflow[node], limit[node]
            if abs(pull) > most:
                pull = np.sign(pull) * most * (1 + np.tanh(abs(pull) / most - 1))
            step = max(shift[node] + keep[node] * pull, min(floor[node], shift[node])) - level[node]
            dose = shift[node] if visits[node] == 0 else 0.0
            if most < np.inf and not dose:
                if abs(step) <= _TOLERANCE_PER_NODE * size * most * _LOOSENING ** visits[node]:
                    continue
                # A negative loop overshoots, and would swing for ever on whole steps.
                if visits[node] >= _UNDAMPED_VISITS:
                    step /= 2
                    queue[(head + count) % size], waiting[node] = node, True
                    count += 1
            visits[node] += 1
            level[node] += step
            for edge in edges[first[draw * size + node] : first[draw * size + node + 1]]:
                passed = edge.weight * (dose if edge.own else step)
                inflow[edge.target] += passed
                if passed and not waiting[edge.target]:
                    queue[(head + count) % size], waiting[edge.target] = edge.target, True
                    count += 1
