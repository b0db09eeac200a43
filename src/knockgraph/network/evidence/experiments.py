"""The experiments that a network was learned from, without their rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockgraph.data.dataset import Condition, Dataset, Target
from knockgraph.graph.dag import Matrix
from knockgraph.network.evidence.tables import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Experiments:
    """What was done, to how many rows, and what came of it.

    A row with several guides can count in several conditions, so there may be fewer ``rows`` in
    all. Counts are 0 where a table of effects does not give them. The ``batches`` are nodes
    that only say how the rows were grouped.
    """

    nodes: tuple[str, ...]
    conditions: tuple[Condition, ...]
    rows_per_condition: tuple[int, ...]
    rows: int
    evidence: Evidence
    batches: tuple[str, ...] = ()

    @cached_property
    def drugs(self) -> frozenset[str]:
        """The unmeasured targets that are no genes, and for which the design gives no direction."""
        targets = (target for condition in self.conditions for target in condition.targets)
        return frozenset(t.name for t in targets if t.is_drug and t.direction is None)

    @property
    def feedback(self) -> tuple[tuple[str, str], ...]:
        """The pairs of genes that each respond to the other's perturbation."""
        return tuple(zip(self.evidence.feedback["a"], self.evidence.feedback["b"], strict=True))

    @cached_property
    def targeted(self) -> Matrix:
        """``targeted[condition, node]``, leaving out perturbations that failed."""
        return self.working()

    def worked(self) -> Iterator[tuple[int, Target]]:
        """Each target whose perturbation did not fail, with the position of its condition."""
        table = self.evidence.perturbations
        failed = table[table["verdict"] == "failed"]
        left_out = set(zip(failed["condition"], failed["target"], strict=True))
        for row, condition in enumerate(self.conditions):
            for target in condition.targets:
                if (condition.label, target.name) not in left_out:
                    yield row, target

    def working(self, kind: str | None = None) -> Matrix:
        """``[condition, node]``: the targets that `worked`, of one kind or of any."""
        position = {name: index for index, name in enumerate(self.nodes)}
        working = np.zeros((len(self.conditions), len(self.nodes)), dtype=bool)
        for row, target in self.worked():
            working[row, position[target.name]] |= kind in (None, target.kind)
        return working


def experiments_of(nodes: tuple[str, ...], evidence: Evidence, data: Dataset | None) -> Experiments:
    """With a condition for each row of the effects, and one for the controls."""
    effects = evidence.effects
    labelled = zip(evidence.conditions, effects.conditions, strict=True)
    conditions = [Condition(label, condition.targets) for label, condition in labelled]
    rows = effects.rows["cells"].fillna(0).astype(int).tolist()
    controls = 0 if data is None else int(data.is_control.sum())
    if controls or data is None:
        conditions, rows = [Condition(""), *conditions], [controls, *rows]
    total = sum(rows) if data is None else data.n_rows
    return Experiments(nodes, tuple(conditions), tuple(rows), total, evidence)
