"""Axes for the charts. Positions are percentages, so a chart fits any width with no script."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """A linear scale from one round number to another, in whole multiples of ``step``."""

    title: str
    step: float
    first: int
    last: int

    @classmethod
    def covering(cls, title: str, *values: ArrayLike, zero: bool = True) -> "Axis":
        """The axis that holds every finite value and, unless told otherwise, zero.

        >>> [label for _, label in Axis.covering("x", [-0.3, 1.2, np.nan]).ticks()]
        ['−0.5', '0', '0.5', '1', '1.5']
        """
        pooled = np.concatenate([np.asarray(part, dtype=float).ravel() for part in values])
        finite = [*pooled[np.isfinite(pooled)].tolist(), *[0.0] * zero] or [0.0]
        low, high = min(finite), max(finite)
        least = (high - low or abs(high) or 1.0) / (MOST_STEPS - 1)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= least)
        first = math.floor(low / step)
        return cls(title, step, first, max(math.ceil(high / step), first + 1))

    def at(self, value: float, *, upwards: bool = False) -> str:
        """A value's place, from the left or, on a vertical axis, from the top."""
        share = min(max((value / self.step - self.first) / (self.last - self.first), 0), 1)
        return f"{100 * (1 - share if upwards else share):.1f}%"

    def ticks(self) -> Iterable[tuple[float, str]]:
        """Each tick's value and label."""
        values = [k * self.step for k in range(self.first, self.last + 1)]
        return [(value, f"{value:,.10g}".replace("-", "−")) for value in values]
