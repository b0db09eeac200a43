"""What the chains have seen over some rounds, and the probabilities that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph.posterior.chain import Arrows
from knockgraph.posterior.subset_sums import Floats
from knockgraph.posterior.sweeps import LegResult


@dataclass
class Tally:
    """Matrices are ``[child, parent]``; ``counts`` has one per chain, from ``sweeps`` each."""

    sweeps: int
    counts: NDArray[np.int32]
    surveys: NDArray[np.int64]
    faint: Floats
    samples: list[Arrows]

    @classmethod
    def empty(cls, chains: int, size: int) -> "Tally":
        counts = np.zeros((chains, size, size), np.int32)
        return cls(0, counts, np.zeros(size, np.int64), np.zeros((size, size)), [])

    def record(self, sweeps: int, legs: list[LegResult]) -> None:
        self.sweeps += sweeps
        for counts, leg in zip(self.counts, legs, strict=True):
            counts.flat[leg.positions] += leg.counts
            self.surveys[leg.surveyed] += leg.surveys
            self.faint[leg.surveyed] += leg.faint
            self.samples += leg.samples

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def probabilities(self, unsurveyed: Floats) -> Floats:
        """The estimate. Children not yet surveyed take their faint part from ``unsurveyed``."""
        surveys = self.surveys[:, None]
        faint = np.where(surveys > 0, self.faint / np.maximum(surveys, 1), unsurveyed)
        return one_way(self.counts.mean(axis=0) / self.sweeps + faint)

    def errors(self) -> tuple[NDArray[np.intp], Floats]:
        """The flat positions of the counted arrows, and their standard errors between chains."""
        by_chain = self.counts.reshape(len(self.counts), -1)
        positions = np.flatnonzero(by_chain.any(axis=0))
        spread = by_chain[:, positions].std(axis=0, ddof=1) / self.sweeps
        return positions, spread / np.sqrt(len(by_chain))

    def to_arrays(self, name: str) -> dict[str, Any]:
        fields = {**vars(self), "samples": pack(self.samples)}
        return {f"{name}_{field}": value for field, value in fields.items()}

    @classmethod
    def from_arrays(cls, name: str, saved: dict[str, NDArray[Any]]) -> "Tally":
        arrays = [saved[f"{name}_{field}"] for field in ("counts", "surveys", "faint")]
        return cls(int(saved[f"{name}_sweeps"]), *arrays, unpack(saved[f"{name}_samples"]))


def one_way(chances: Floats) -> Floats:
    """Scale down any pair of opposite arrows whose estimates add up to more than 1."""
    return chances / np.maximum(chances + chances.T, 1.0)


def pack(dags: list[Arrows]) -> Arrows:
    """Many DAGs in one array, each ended by a row of -1."""
    end = np.full((1, 2), -1, np.int32)
    return np.concatenate([end[:0], *(part for dag in dags for part in (dag, end))])


def unpack(packed: Arrows) -> list[Arrows]:
    return [dag[:-1] for dag in np.split(packed, np.flatnonzero(packed[:, 0] < 0) + 1)[:-1]]
