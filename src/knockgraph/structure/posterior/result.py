"""What is known about the graph after seeing the data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from knockgraph.structure.numerics import Floats
from knockgraph.structure.search.result import Edges as Edges

StoppedBy = Literal["agreement", "budget", "time limit"]

SAMPLES = 200
"""How many DAGs a posterior keeps, for predictions that average over graphs."""


@dataclass(frozen=True)
class Convergence:
    """How far the chains agree.

    ``disagreement`` is the largest standard error of any edge's probability, judged from its
    spread between chains; they agree when it is within ``tolerance``. ``steps`` counts each
    chain's sweeps over all nodes. ``trace`` has (steps, disagreement) after each round.
    """

    chains: int
    steps: int
    disagreement: float
    tolerance: float
    stopped_by: StoppedBy
    trace: tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class Posterior:
    """``probabilities[parent, child]``, and equally weighted DAGs. No array can be edited."""

    method: Literal["exact", "mcmc", "bootstrap"]
    probabilities: Floats
    samples: tuple[Edges, ...]
    convergence: Convergence | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.probabilities.flags.writeable = False
        for edges in self.samples:
            edges.flags.writeable = False


def pack_graphs(dags: list[Edges]) -> Edges:
    """Many DAGs in one array, each ended by a row of -1."""
    end = np.full((1, 2), -1, np.int32)
    return np.concatenate([end[:0], *(part for dag in dags for part in (dag, end))])


def unpack_graphs(packed: Edges) -> list[Edges]:
    return [dag[:-1] for dag in np.split(packed, np.flatnonzero(packed[:, 0] < 0) + 1)[:-1]]
