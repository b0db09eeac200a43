"""What every score offers, and all that a search or a sampler may ask of one."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from knockgraph.structure.scores.dispatch import State, family_score
from knockgraph.structure.scores.families import Family

MOST_PARENTS = 64
"""Scratch space holds families up to this size, and no prior allows a larger one."""

T = TypeVar("T")

_thread = threading.local()


def of_this_thread(owner: object, make: Callable[[], T]) -> T:
    """The scratch space that this thread has for ``owner``, which is freed with either."""
    if not hasattr(_thread, "spaces"):
        _thread.spaces = WeakKeyDictionary()
    if owner not in _thread.spaces:
        _thread.spaces[owner] = make()
    return _thread.spaces[owner]


@dataclass(frozen=True, eq=False, repr=False)
class Score(ABC):
    """A decomposable log marginal likelihood. It holds statistics, not data, and it pickles.

    A subclass works out its statistics, and then sets these attributes once, through ``__init__``.

    Attributes
    ----------
    name
        What the summary calls it.
    nodes
        The data set's nodes: its variables, then the unmeasured causes, whose families score 0.
    allowed
        ``allowed[parent, child]``: False on the diagonal, into unmeasured causes, for constant
        variables, and wherever else the model has no meaning.
    notes
        Sentences for the user on what was assumed or left out.
    """

    name: str
    nodes: tuple[str, ...]
    allowed: NDArray[np.bool_]
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        self.allowed.flags.writeable = False

    @abstractmethod
    def new_state(self) -> State:
        """The statistics, shared, with scratch space of its own."""

    @abstractmethod
    def fit(self, child: int, parents: Sequence[int]) -> Family:
        """The posterior of a measured variable's parameters given these parents."""

    def perturbation_evidence(
        self, child: int, parents: Sequence[int]
    ) -> dict[int, dict[str, float]]:
        """For each condition that targets ``child``, how probable each way of acting on it is.

        The ways are "none", "shifted", "own" and "hard". Conditions whose kind the user stated
        may be absent.
        """
        return {}

    @property
    def cost(self) -> int:
        """About how many times as long as usual a family takes, so that slices of work shrink."""
        return 1

    @property
    def state(self) -> State:
        """This thread's state. What it remembers of earlier families changes no value."""
        return of_this_thread(self, self.new_state)

    def local(self, child: int, parents: Sequence[int] | NDArray[np.integer]) -> float:
        """One family's score."""
        return float(family_score(self.state, int(child), np.array(parents, dtype=np.int32)))

    def total(self, has_edge: NDArray[np.bool_]) -> float:
        """The score of the DAG ``has_edge[parent, child]``."""
        return sum(self.local(k, column.nonzero()[0]) for k, column in enumerate(has_edge.T))

    def fingerprint(self) -> tuple[object, ...]:
        """For a checkpoint: a few families of each node, which other data or options would move."""
        values = []
        for child in range(len(self.nodes)):
            parents = np.flatnonzero(self.allowed[:, child])
            parents = np.roll(parents, -np.searchsorted(parents, child))
            values += [self.local(child, parents[:count]) for count in range(3)]
        return self.name, self.nodes, self.allowed, np.array(values)
