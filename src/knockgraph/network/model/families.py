"""What is read off a fitted family of any kind: a slope per parent, or a table of probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import Family, LinearFamily, MixedFamily, TableFamily

# Keeps a row without any count uniform, under a score that has no prior.
_LEAST_COUNT = 1e-12


class Units(NamedTuple):
    """For each node: the number that each state stands for, and its mean in the controls.

    A continuous variable has no states. An unmeasured cause is 0 or 1, and 0 in the controls.
    """

    values: tuple[Floats, ...]
    control: Floats


class Slopes(NamedTuple):
    """The change in a child's mean per unit of each parent, with the others held fixed."""

    parents: tuple[int, ...]
    mean: Floats
    covariance: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """``count`` rows of plausible slopes."""
        # Factoring the correlations keeps parents in very different units apart.
        scale = np.sqrt(np.diag(self.covariance))
        safe = np.where(scale > 0, scale, 1)
        spread, axes = np.linalg.eigh(self.covariance / np.outer(safe, safe))
        noise = rng.standard_normal((count, len(scale))) * np.sqrt(np.maximum(spread, 0))
        return self.mean + noise @ axes.T * scale


def state_values(states: Sequence[str] | None) -> Floats:
    """The states themselves if they are rising numbers, and otherwise their positions.

    >>> state_values(["1", "2", "5"]).tolist(), state_values(["low", "high"]).tolist()
    ([1.0, 2.0, 5.0], [0.0, 1.0])
    """
    if states is None:
        return np.empty(0)
    numbers = np.asarray(pd.to_numeric(list(states), errors="coerce"), dtype=float)
    if np.isfinite(numbers).all() and (np.diff(numbers) > 0).all():
        return numbers
    return np.arange(len(states), dtype=float)


def parents_of(family: Family) -> tuple[int, ...]:
    if isinstance(family, MixedFamily):
        return family.discrete_parents + family.pooled.parents
    return family.parents


def slopes_of(family: Family, child: int, units: Units) -> Slopes:
    """A regression's own slopes; for a table or a mixture, those of the nearest regression."""
    if isinstance(family, LinearFamily):
        return Slopes(family.parents, family.slopes, family.covariance)
    if isinstance(family, TableFamily):
        return _table_slopes(family, child, units)
    return _mixed_slopes(family, units)


def _table_slopes(family: TableFamily, child: int, units: Units) -> Slopes:
    rows, values = family.counts.sum(axis=1), units.values[child]
    means = family.counts @ values / np.where(rows > 0, rows, 1)
    squares = np.sum(family.counts * (values - means[:, None]) ** 2)
    # Without the extra row, a child that never varies given its parents would seem certain.
    variance = (squares + values.var()) / (max(rows.sum() - len(rows), 0) + 1)
    return _across_configurations(
        family.parents, family.configurations, rows, means, variance, units
    )


def _mixed_slopes(family: MixedFamily, units: Units) -> Slopes:
    if not family.counts.any():
        size = len(parents_of(family))
        return Slopes(parents_of(family), np.zeros(size), np.zeros((size, size)))
    share = family.counts / family.counts.sum()
    slopes = np.array([fit.slopes for fit in family.regressions])
    means = np.array([fit.intercept for fit in family.regressions])
    means += slopes @ units.control[list(family.pooled.parents)]
    variance = share @ [fit.noise_variance for fit in family.regressions]
    steps = _across_configurations(
        family.discrete_parents, family.configurations, family.counts, means, variance, units
    )
    covariance = np.pad(steps.covariance, (0, slopes.shape[1]))
    covariance[len(steps.mean) :, len(steps.mean) :] = np.tensordot(
        share**2, [fit.covariance for fit in family.regressions], axes=1
    )
    return Slopes(parents_of(family), np.append(steps.mean, share @ slopes), covariance)


def _across_configurations(
    parents: tuple[int, ...],
    configurations: NDArray[np.int32],
    rows: Floats,
    means: Floats,
    variance: float,
    units: Units,
) -> Slopes:
    """Regress each configuration's mean on the parents' values, weighted by its rows."""
    design = np.zeros((len(rows), len(parents)))
    for column, parent in enumerate(parents):
        design[:, column] = units.values[parent][configurations[:, column]]
    design -= rows @ design / max(rows.sum(), 1)
    inverse = np.linalg.pinv(design.T * rows @ design, hermitian=True)
    return Slopes(parents, inverse @ (design.T @ (rows * means)), variance * inverse)


def mean_rows(counts: Floats) -> Floats:
    """The mean of the Dirichlet distribution along the last axis."""
    counts = np.maximum(counts, _LEAST_COUNT)
    return counts / counts.sum(axis=-1, keepdims=True)


def draw_rows(counts: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """The mean of the Dirichlet distribution along the last axis, then ``draws`` draws of it."""
    counts = np.maximum(counts, _LEAST_COUNT)
    shape = (draws, *counts.shape)
    # Gamma(a) = Gamma(a + 1) U^(1/a), in logarithms because tiny counts underflow.
    logs = np.log(rng.standard_gamma(counts + 1, shape)) - rng.standard_exponential(shape) / counts
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.concatenate([mean_rows(counts)[None], weights / weights.sum(axis=-1, keepdims=True)])


def dense_counts(family: TableFamily, units: Units) -> Floats:
    """Prior and observed counts, with an axis for each parent and then one for the child."""
    shape = (*(len(units.values[parent]) for parent in family.parents), family.counts.shape[1])
    counts = np.full(shape, family.prior_count, dtype=float)
    seen = family.counts if family.parents else family.counts.sum(axis=0)
    counts[tuple(family.configurations.T)] += seen
    return counts
