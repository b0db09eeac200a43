"""The measured changes that the panel shows: read from the effects, never from the model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from knockgraph.effects.significance import FDR, Z95
from knockgraph.effects.table import Effects
from knockgraph.graph.drawing.looks import Record, rounded

MOST_LISTED = 30_000
"""Of the called changes, shared among the experiments. Each lists at least `FEWEST_LISTED`."""

FEWEST_LISTED = 10
MOST_EXPERIMENTS = 12
MOST_MOVERS = 5
MOST_TOGETHER = 3

Change = list[Any]
"""The row of the experiment, the gene's name, its change, and the ends of its 95% interval."""


class Observations:
    """The rows of some effects as experiments, which the page numbers from ``first``.

    ``rows`` has the experiments that target each node, the simplest first. ``called`` marks the
    significant changes, other than those of the targets themselves.
    """

    def __init__(self, effects: Effects, first: int = 0) -> None:
        self.effects, self.first, self.genes = effects, first, list(effects.genes)
        self.change, self.se = effects.change.to_numpy(), effects.se.to_numpy()
        self.column = {name: k for k, name in enumerate(self.genes)}
        self.targets = [{target.name for target in c.targets} for c in effects.conditions]
        self.rows = defaultdict(list)
        for row in sorted(range(len(self.targets)), key=lambda k: len(self.targets[k])):
            for name in self.targets[row]:
                self.rows[name].append(row)
        self.called = effects.q_value.to_numpy() <= FDR
        self.called[effects.own_entries] = False

    def experiments(self, suffix: str) -> Iterator[Record]:
        """For each one: how many other genes it moved, and the clearest of them."""
        labels, sizes = self.effects.change.index, self.effects.rows["cells"].fillna(0)
        most = max(MOST_LISTED // max(len(labels), 1), FEWEST_LISTED)
        for row, (label, size) in enumerate(zip(labels, sizes, strict=True)):
            moved = self._clearest(row, np.flatnonzero(self.called[row]), most)
            yield {"label": label + suffix, "rows": int(size), **moved}

    def by_node(self, contexts: Sequence["Observations"]) -> dict[str, Record]:
        """The experiments that moved a node, those that targeted it, and its own change there."""
        found: dict[str, Record] = defaultdict(dict)
        for name, gene in self.column.items():
            if len(rows := np.flatnonzero(self.called[:, gene])):
                found[name]["movers"] = self._clearest(rows, gene, MOST_MOVERS)
        for name in self.rows:
            tried = [[own.first + k for k in own.rows.get(name, ())] for own in (self, *contexts)]
            listed = [number for some in tried for number in some[:MOST_EXPERIMENTS]]
            found[name]["tried"] = {"count": sum(map(len, tried)), "rows": listed}
            found[name]["own"] = self.of(name, under=name)
        return found

    def of(self, gene: str, *, under: str) -> list[Change]:
        """Where ``under`` is a target. An experiment that targets both tells nothing here."""
        if (column := self.column.get(gene)) is None:
            return []
        rows = [k for k in self.rows.get(under, ()) if gene == under or gene not in self.targets[k]]
        measured = (row for row in rows[:MOST_EXPERIMENTS] if np.isfinite(self.change[row, column]))
        return [self._change(row, column) for row in measured]

    def of_both(self, source: str, target: str, sign: float) -> list[list[Change]]:
        """Both ends, under the other experiments that moved them most clearly with this sign."""
        if source not in self.column or target not in self.column:
            return []
        a, b = self.column[source], self.column[target]
        rows = np.flatnonzero(self.called[:, a])
        agreement = np.sign(sign * self.change[rows, a]) * self.change[rows, b] / self.se[rows, b]
        best = rows[np.argsort(-agreement)[: np.count_nonzero(agreement > Z95)]].tolist()
        others = islice((row for row in best if target not in self.targets[row]), MOST_TOGETHER)
        return [[self._change(row, a), self._change(row, b)] for row in others]

    def _clearest(self, rows: Any, genes: Any, most: int) -> Record:
        """Of some entries in one row or one column: their number, and the clearest changes."""
        clarity = np.abs(self.change[rows, genes].astype(float) / self.se[rows, genes])
        best = np.argsort(-clarity, kind="stable")[:most]
        rows, genes = (places[best].tolist() for places in np.broadcast_arrays(rows, genes))
        return {"count": len(clarity), "changes": list(map(self._change, rows, genes))}

    def _change(self, row: int, gene: int) -> Change:
        change, margin = self.change.item(row, gene), Z95 * self.se.item(row, gene)
        ends = rounded(change - margin), rounded(change + margin)
        return [self.first + row, self.genes[gene], rounded(change), *ends]
