"""The groups of rows that a variable's family scores apart, because they target it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knockgraph.data.dataset import Dataset, Direction, Kind, Target

WAYS = ("none", "shifted", "own", "hard")
"""How a perturbation of unstated kind may have acted."""

NONE, SHIFTED, OWN, HARD = range(4)


class Group(NamedTuple):
    """Conditions, of ``size`` rows in all, that act on ``child`` in one way."""

    child: int
    kind: Kind
    direction: Direction | None
    conditions: tuple[int, ...]
    size: int


def group_conditions(
    data: Dataset, most_separate: int, direction_of: Callable[[int, int, Target], Direction | None]
) -> list[Group]:
    """The groups, sorted by child. ``direction_of`` is given a child, a condition and its target.

    Conditions are pooled by kind and direction, but a child's ``most_separate`` largest ones of
    unstated kind each stand alone.
    """
    sizes = np.bincount(data.condition_of_row, minlength=len(data.conditions)).tolist()
    position = {name: k for k, name in enumerate(data.variables)}
    members: dict[tuple, list[int]] = defaultdict(list)
    unstated: Counter[int] = Counter()
    for condition in sorted(range(len(sizes)), key=lambda k: -sizes[k]):
        for target in data.conditions[condition].targets:
            if (child := position.get(target.name)) is None:
                continue
            kind = "auto" if target.kind == "activity" else target.kind
            unstated[child] += kind == "auto"
            alone = kind == "auto" and unstated[child] <= most_separate
            direction = None if kind == "hard" else direction_of(child, condition, target)
            members[child, kind, direction, condition if alone else None].append(condition)
    groups = [
        Group(child, kind, direction, tuple(conditions), sum(sizes[k] for k in conditions))
        for (child, kind, direction, _), conditions in members.items()
    ]
    return sorted(groups, key=lambda group: group.child)
