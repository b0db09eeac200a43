"""Where the variables lie, and the way between the fitted scale and the user's own units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, choose
from knockgraph.data.dataset import LOG_BASES, Dataset
from knockgraph.effects.table import Effects
from knockgraph.network.model.families import state_values
from knockgraph.structure.numerics import Floats

Transform = Literal["none", "log", "log1p", "log2"]

NEAR_ZERO = 0.01
_BASES: dict[str, float | None] = {"counts": None, "linear": None}
_BASES.update(LOG_BASES.items())


@dataclass(frozen=True, eq=False)
class Scale:
    """Where each variable lies, and the way back to the user's own units.

    ``lowest`` and ``highest`` are over all rows, and ``control`` is the mean of the control rows,
    all after ``transform``. ``own_control`` is that mean before it. A discrete variable is
    counted in the numbers that its states stand for, and is never transformed.

    ``values`` says what the user's values were: the data's ``scale``, or "unknown". They are
    ``from_zero`` if they came down to zero and no lower, before batches were subtracted. As
    logarithms, such values are those of 1 + x. The ``phenotypes`` have units of their own.
    """

    transform: Transform
    continuous: NDArray[np.bool_]
    lowest: Floats
    highest: Floats
    control: Floats
    own_control: Floats
    values: str = "unknown"
    from_zero: bool = False
    phenotypes: tuple[int, ...] = ()

    @cached_property
    def on_scale(self) -> NDArray[np.bool_]:
        return self.continuous & ~np.isin(np.arange(len(self.control)), self.phenotypes)

    def to_own(self, means: Floats) -> Floats:
        """Means after the transform, a column per variable, as means in the user's units.

        Undoing a logarithm gives a geometric mean, which is raised to an ordinary one by the
        ratio that holds in the controls.
        """
        return np.where(self.on_scale, _undo(self.transform, means) * self._ratio, means)

    def from_own(self, variable: int, mean: float) -> float:
        """The inverse of `to_own` for one continuous variable."""
        if self.transform == "none" or variable in self.phenotypes:
            return float(mean)
        geometric = mean / self._ratio[variable]
        return float({"log": np.log, "log1p": np.log1p, "log2": np.log2}[self.transform](geometric))

    def own_change(self, control: Floats, changes: Floats) -> Floats:
        """Changes from ``control`` after the transform, as changes in the user's units."""
        if self.transform == "none":
            return changes
        return self.to_own(control + changes) - self.to_own(control)

    def centred_on(self, baseline: Floats) -> "Scale":
        """With the control means that observed changes start from, for continuous variables.

        Where controls are few, those draw on the other conditions too.
        """
        control = np.where(self.continuous & np.isfinite(baseline), baseline, self.control)
        return replace(self, control=control, own_control=self.to_own(control))

    @property
    def log_base(self) -> float | None:
        """The base, if the fitted values are known to be logarithms."""
        return (
            _BASES.get(self.values)
            if self.transform == "none"
            else _BASES.get(self.transform, math.e)
        )

    def stated_as(self, values: str) -> "Scale":
        """With the user's word for what the values were."""
        if choose("The scale", values, _BASES) and self.transform != "none":
            raise InputError(
                f"scale is {values!r}, but learn took logarithms of these values. Read the data "
                f"with scale={values!r}, and learn again."
            )
        return replace(self, values=values)

    @property
    def floor(self) -> Floats:
        """Zero for a variable that comes down to it and is never negative; otherwise -inf."""
        bounded = (self.lowest >= 0) & (self.lowest <= NEAR_ZERO * self.highest) | self.from_zero
        bounded = (bounded & (self.transform == "none")) | (self.transform == "log1p")
        return np.where(bounded & self.on_scale, np.minimum(self.control, 0), -np.inf)

    @property
    def place_in_range(self) -> Floats:
        """Where each control mean lies in its range: a tie-break that ignores names and units."""
        span = self.highest - self.lowest
        return (self.control - self.lowest) / np.where(span > 0, span, 1)

    @cached_property
    def _ratio(self) -> Floats:
        geometric = _undo(self.transform, self.control)
        usable = (geometric > 0) & (self.own_control > 0) & (self.transform != "none")
        return np.divide(self.own_control, geometric, out=np.ones_like(geometric), where=usable)


def _undo(transform: Transform, values: Floats) -> Floats:
    if transform == "none":
        return values
    if transform == "log1p":
        return np.expm1(np.maximum(values, 0))
    return np.exp(values) if transform == "log" else np.exp2(values)


def measure_scale(data: Dataset, given: Dataset) -> Scale:
    """One pass over the prepared rows. With no controls, all rows count as controls."""
    continuous = np.array([states is None for states in data.states])
    values = {int(k): state_values(data.states[k]) for k in np.flatnonzero(~continuous)}
    is_control = ~np.array([bool(c.targets) for c in data.conditions])[data.condition_of_row]
    is_control |= not is_control.any()
    lowest, highest = np.full((2, len(continuous)), np.nan)
    counts, sums, own_sums = np.zeros((3, len(continuous)))
    for rows, block in data.labelled_blocks():
        if values:
            block = block.copy()
            for column, numbers in values.items():
                block[:, column] = np.interp(block[:, column], range(len(numbers)), numbers)
        lowest = np.fmin(lowest, np.fmin.reduce(block))
        highest = np.fmax(highest, np.fmax.reduce(block))
        controls = block[is_control[rows]]
        counts += np.sum(~np.isnan(controls), axis=0)
        sums += np.nansum(controls, axis=0)
        own_sums += np.nansum(_undo(data.transform, controls), axis=0)
    lowest, highest = np.nan_to_num([lowest, highest])
    control = np.divide(sums, counts, out=(lowest + highest) / 2, where=counts > 0)
    own_control = np.where(data.on_scale, own_sums / counts.clip(1), control)
    # Subtracting batches blurs the zeros, which any block of the given rows still shows.
    first = next(given.rows.blocks())[:, given.continuous]
    from_zero = 0 in (np.nanmin(first, initial=np.inf), lowest[continuous].min(initial=np.inf))
    levels = lowest, highest, control, own_control
    phenotypes = tuple(np.flatnonzero(np.isin(data.variables, data.off_scale)).tolist())
    return Scale(
        data.transform, continuous, *levels, data.scale or "unknown", from_zero, phenotypes
    )


def scale_of_effects(effects: Effects, data: Dataset | None) -> Scale:
    """Between the effects' units and those of the ``data``, if the effects were made from any."""
    level, change = effects.level.iloc[0].to_numpy(float), effects.change.to_numpy()
    continuous, known = np.ones(len(level), dtype=bool), np.isfinite(level)
    apart = np.isin(effects.genes, [*effects.phenotype_columns, *(data.off_scale if data else ())])
    control = np.nan_to_num(np.where(effects.counts & ~apart, np.log2(level.clip(1e-9)), level))
    lowest = control + np.fmin.reduce(change, initial=0) - ~known
    highest = control + np.fmax.reduce(change, initial=0)
    own_control, values, from_zero = control, effects.scale, bool(effects.pseudocount)
    transform: Transform = "none"
    if data is not None and effects.counts:
        transform, own_control, values = "log2", np.nan_to_num(level), "counts"
    elif data is not None:
        if effects.scale == "log" and data.log_base is None:
            transform = "log1p" if effects.pseudocount else "log"
        rows = data.with_phenotypes()
        rows = (rows.sample() if transform == "none" else rows).select(effects.genes)
        given = measure_scale(rows, rows)
        ends = np.array([given.lowest, given.highest])
        if transform != "none":
            ends = np.where(apart, ends, np.log(np.maximum(ends + effects.pseudocount, 1e-300)))
            own_control = given.control
        # The extreme rows, unless only a sample was read and a condition's mean lies beyond it.
        whole = rows.n_rows == data.n_rows
        lowest = ends[0] if whole else np.minimum(lowest, ends[0])
        highest = ends[1] if whole else np.maximum(highest, ends[1])
        values, from_zero = data.scale, given.from_zero
    levels = lowest, highest, control, own_control
    phenotypes = tuple(np.flatnonzero(apart).tolist())
    return Scale(transform, continuous, *levels, values or "unknown", from_zero, phenotypes)
