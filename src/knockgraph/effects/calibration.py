"""Control guides are tested as if they were targets, to widen the errors and to check them."""

import numpy as np
import pandas as pd

from knockgraph.effects.design import CONTROL
from knockgraph.effects.noise import Noise, with_offsets
from knockgraph.effects.pooling import pool
from knockgraph.effects.regression import Means
from knockgraph.effects.significance import FDR, Array, p_values, q_values

_MOST_PAIRS = 50
_NO_RESPONSE_Z = 1.0
_FEWEST_POSING = 3


def calibrate(
    means: Means, perturbation: Array, names: Array, noise: Noise, widen: bool, unrelated: bool
) -> tuple[Noise, Array, pd.DataFrame]:
    """The noise with its offsets; each control guide's z-scores; and a row per posing target.

    A control is part of the baseline that it is compared with, which brings the two closer. Its
    distance is scaled up to undo that. Control subjects do not ``widen`` the errors, which already
    come from how they differ. The variables may be ``unrelated`` in kind, as phenotypes are.
    """
    control = perturbation == CONTROL
    controls, names = means[control], names[control]
    among_siblings = _sibling_differences(means, perturbation, noise)
    if len(names) < 2:
        nothing = np.zeros((0, len(noise.level)))
        return with_offsets(noise, *among_siblings, unrelated), nothing, pd.DataFrame()
    change, variance = noise.of_units(noise.recentred(controls))
    change /= _distance(controls, np.arange(len(names)))
    changes, variances = among_siblings
    if widen:
        changes, variances = np.vstack([change, changes]), np.vstack([variance, variances])
    widened = with_offsets(noise, changes, variances, unrelated)
    null_z = change / np.sqrt(variance + widened.offset)

    group_size = round(np.unique(perturbation[~control], return_counts=True)[1].mean())
    groups = max(len(names) // group_size, min(len(names), _FEWEST_POSING))
    target = np.arange(len(names)) * groups // len(names)
    apart = _distance(controls, target)
    posing = pd.DataFrame({"row": target, "gene": -1})
    # The noise has no baseline yet: for these, ``apart`` allows for it.
    before, after = pool(controls, posing, noise), pool(controls, posing, widened)
    z = after.change / after.se / apart
    tests = np.maximum(np.isfinite(z).sum(axis=1), 1)
    table = {
        "guides": pd.Series(names).groupby(target).agg("+".join),
        "cells": np.bincount(target, controls.rows).astype(int),
        "tests": tests,
        "spread_before": np.sqrt(np.nansum((before.change / before.se / apart) ** 2, 1) / tests),
        "spread": np.sqrt(np.nansum(z**2, axis=1) / tests),
        "below_0.01": (p_values(z) < 0.01).sum(axis=1) / tests,
        "calls": (q_values(z, np.ones_like(z)) <= FDR).sum(axis=1),
    }
    return widened, null_z, pd.DataFrame(table)


def _distance(controls: Means, group: Array) -> Array:
    """For groups of controls, the SD of their residual as a share of that of an outsider's."""
    precision = 1 / controls.leverage
    weighted = controls.baseline * precision[:, None]
    in_common = pd.DataFrame(weighted[:, :-1]).groupby(group).sum().to_numpy()
    fitted = (in_common**2).sum(axis=1) + np.bincount(group, weighted[:, -1] ** 2)
    return np.sqrt(np.maximum(1 - fitted / np.bincount(group, precision), 0.1))[:, None]


def _sibling_differences(means: Means, perturbation: Array, noise: Noise) -> tuple[Array, Array]:
    """More samples of how guides differ for no reason, each with its sampling variance.

    They are differences between two guides of a target, in genes where their mean shows nothing.
    """
    second = np.flatnonzero((np.diff(perturbation) == 0) & (perturbation[1:] != CONTROL)) + 1
    rank = second - np.searchsorted(perturbation, perturbation[second])
    second = second[rank % 2 == 1]
    second = second[np.argsort(-means.rows[second], kind="stable")[:_MOST_PAIRS]]
    (a, of_a), (b, of_b) = (noise.of_units(noise.recentred(means[k])) for k in (second - 1, second))
    z = (a / of_a + b / of_b) / np.sqrt(1 / of_a + 1 / of_b)
    return np.where(np.abs(z) < _NO_RESPONSE_Z, (a - b) / 2**0.5, np.nan), (of_a + of_b) / 2
