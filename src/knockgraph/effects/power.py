"""How large an experiment must be, from the terms of a pilot's errors."""

from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import one_or_many, positive, whole
from knockgraph.effects.significance import FDR, Array
from knockgraph.effects.similarity import responses

_LN2 = np.log(2)
_RESPONDING_ROWS = 50


class Pilot:
    """The terms of a screen's errors, and the called changes of its strongest rows."""

    def __init__(self, effects: Any) -> None:
        cells = effects.rows["cells"]
        if not (cells > 0).any():
            raise InputError(
                "These effects do not say how many cells are behind them. Plan from the pilot's "
                "cells or samples."
            )
        from_errors = effects.se.mul(cells**0.5, axis="index").median()
        self.effects, self.sd = effects, effects.sd.mean().fillna(from_errors).to_numpy()
        self.control_se = effects.control_se.mean().to_numpy()
        usual = effects.rows.reindex(columns=["cells", "guides", "subjects"]).median()
        self.size = tuple(map(round, usual.fillna(1).clip(lower=1)))
        """A typical target's cells, guides and replicates."""
        called = responses(effects)
        self.calls = calls = called.sum(axis=1)
        rows = np.argsort(-calls, kind="stable")[: min(np.count_nonzero(calls), _RESPONDING_ROWS)]
        self.responses = np.where(called[rows], effects.change.to_numpy()[rows], 0)

    def z(self, change: Array | float, cells: float, guides: int, replicates: int) -> Array:
        """The expected z-score. The controls grow with the experiment."""
        sampling = self.sd**2
        if self.effects.counts:
            # A fall is counted less surely than a rise, as in the estimate's own errors.
            counting = np.minimum(1 / (self.effects.level.mean().to_numpy() * _LN2**2), sampling)
            logs = np.where(np.abs(change) < 0.01, 0.01, change) * _LN2
            deviance = 2 * (np.exp(logs) * (logs - 1) + 1)
            sampling = sampling + counting * (logs**2 / deviance - 1)
        planned = self._share(cells, guides, replicates)
        controls = self.control_se**2 * planned / self._share(*self.size)
        variance = self.sd**2 * planned + (sampling - self.sd**2) / cells + controls
        return np.abs(change) / np.sqrt(variance)

    def _share(self, cells: float, guides: int, replicates: int) -> float:
        """The variance of a target's mean, where that of one cell is 1."""
        effects = self.effects
        return 1 / cells + effects.offset_sd**2 / guides + effects.subject_sd**2 / replicates

    def thresholds(self, cells: float, guides: int, replicates: int) -> tuple[Array, Array]:
        """The z-score that each responding row would need at 5% FDR, and its share of the changes.

        Benjamini and Hochberg's threshold is where it equals 5% of the share that it lets through.
        """
        least = FDR / len(self.calls) / len(self.sd)
        if not len(self.responses):
            return -special.ndtri(np.array([least / 2])), np.ones(1)
        z = np.nan_to_num(self.z(self.responses, cells, guides, replicates))
        level = FDR * np.mean(self.calls > 0)
        p = np.full(len(z), level)
        for _ in range(10):
            p = np.maximum(level * _found(z, -special.ndtri(p / 2)[:, None]).mean(axis=1), least)
        changes = np.count_nonzero(self.responses, axis=1)
        return -special.ndtri(p / 2), changes / changes.sum()


def _found(z: Array, threshold: Array) -> Array:
    return special.ndtr(z - threshold) + special.ndtr(-z - threshold)


@np.errstate(divide="ignore", invalid="ignore")
def plan(
    effects: Any, genes: Array, change: Any, cells: Any, guides: Any, replicates: Any
) -> pd.DataFrame:
    """``Effects.power``: a row for each combination of the settings."""
    pilot = Pilot(effects)
    around = sorted({max(round(pilot.size[0] * factor), 1) for factor in (0.25, 0.5, 1, 2, 4)})
    changes = one_or_many(change)
    for each in changes:
        positive("The size of a change", abs(each) if isinstance(each, Real) else each)
    sizes = product(
        [whole("cells", n, least=1) for n in one_or_many(cells) or around],
        [whole("guides", n, least=1) for n in one_or_many(guides) or [pilot.size[1]]],
        [whole("replicates", n, 1) for n in one_or_many(replicates) or [pilot.size[2]]],
    )
    rows = []
    for size in sizes:
        thresholds, weights = pilot.thresholds(*size)
        for each in changes:
            z = np.nan_to_num(pilot.z(each, *size)[genes])
            rows.append((each, *size, weights @ _found(z, thresholds[:, None]).mean(axis=1)))
    table = pd.DataFrame(rows, columns=["change", "cells", "guides", "replicates", "power"])
    return table.sort_values("change", kind="stable", ignore_index=True)
