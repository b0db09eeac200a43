"""What is known about the graph after seeing the data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Convergence:
    """How far independent chains agree.

    ``disagreement`` is the diagnostic that ``tolerance`` bounds; ``trace`` has it after each
    round, as (steps per chain, disagreement).
    """

    chains: int
    steps: int
    disagreement: float
    tolerance: float
    stopped_by: Literal["agreement", "budget", "time limit"]
    trace: tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class Posterior:
    """``probabilities[parent, child]``, and equally weighted DAGs as (parent, child) rows."""

    method: Literal["exact", "mcmc", "bootstrap"]
    probabilities: NDArray[np.float64]
    samples: tuple[NDArray[np.int32], ...]
    convergence: Convergence | None = None
    notes: tuple[str, ...] = ()
