"""``estimate_effects``: from the rows of a screen to its table of effects."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.running import Progress, Run, one_blas_thread, start_run
from knockgraph.data.dataset import Dataset, noted
from knockgraph.data.experiment.levels import with_raising_guides
from knockgraph.data.preparation.recounting import as_counts
from knockgraph.effects.design import Design, lay_out
from knockgraph.effects.joining import joined
from knockgraph.effects.noise import Noise
from knockgraph.effects.screen import ContextEffects, ScreenSums, Weights
from knockgraph.effects.shared_response import without_shared_response
from knockgraph.effects.significance import Array, median
from knockgraph.effects.sums import HALF_COUNT, Measure
from knockgraph.effects.table import MOST_NULL_ROWS, Effects, row_labels
from knockgraph.effects.verdicts import guide_table

_CLEAR_Z = 4
_OPPOSED = 4
"""Guides act in both directions only if neither change is this many times the opposite one."""


def estimate_effects(
    data: Dataset,
    *,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Effects:
    """Estimate what each perturbation did to each gene, in one pass over the data.

    Guides are pooled into their target, batches and covariates are adjusted for, and each context
    is compared with its own controls. The answer is the same with any threads or workers.

    Parameters
    ----------
    data
        From ``read``.
    threads
        By default, one for each core.
    executor
        A ``concurrent.futures.Executor`` or a Dask ``Client``, for the pass over the data.
    progress
        Called with the stage, the work done and the work in all.
    """
    if not isinstance(data, Dataset):
        raise InputError(
            f"estimate_effects takes the result of read(), not a {type(data).__name__}. Try "
            "estimate_effects(read(source, targets=...))."
        )
    return estimate(data, start_run(threads=threads, executor=executor, progress=progress))


@one_blas_thread
def estimate(data: Dataset, run: Run, recount: bool = True) -> Effects:
    """``estimate_effects``, as one stage of a longer run. It may ``recount`` normalised counts."""
    genes, others = _by_kind(data)
    genes, design = as_counts(genes) if recount else genes, lay_out(data)
    effects, weights = _estimate(genes, design, run, {})
    if raising := _raising_guides(effects):
        note = (
            "Some guides raise the target that their siblings lower, so each direction has its own "
            f"row: {listing(raising)} raise. A design's direction column settles this."
        )
        return estimate(noted(with_raising_guides(data, raising), note), run, recount)
    effects = without_shared_response(effects)
    if others is None:
        return effects
    phenotypes = [] if data.phenotypes is None else list(data.phenotypes.columns)
    return joined(effects, _estimate(others, design, run, weights)[0], data.variables, phenotypes)


def _by_kind(data: Dataset) -> tuple[Dataset, Dataset | None]:
    """The variables of the main scale; and any others, with the phenotypes, as plain values."""
    is_mixed = data.off_scale or (data.scale == "counts" and data.on_scale.any())
    names = list(compress(data.variables, data.on_scale)) if is_mixed else list(data.variables)
    whole, main = data.with_phenotypes(), set(names)
    if not (rest := [name for name in whole.variables if name not in main]):
        return data, None
    others = replace(whole.select(rest), scale=None, assays=None, shares=(), tie=None)
    return data if len(names) == len(data.variables) else data.select(names), others


def _estimate(data: Dataset, design: Design, run: Run, weights: Weights) -> tuple[Effects, Weights]:
    """The effects on variables of one kind, and the weights that the guides had."""
    screen = ScreenSums(data, design, run, weights)
    if not (found := {name: part for name in screen.contexts if (part := screen.estimate(name))}):
        raise InputError(
            "No perturbation can be compared with anything: every row has the same targets, or "
            "each perturbation has a batch or context to itself. Add controls, or leave out the "
            "batch."
        )
    whole = _table(data, screen, found)
    if data.guides is not None:
        whole = replace(whole, guides=_guides(whole, found))
    if design.split_by is not None:
        halves = partial(_halves, whole, screen, {name: p.noise for name, p in found.items()})
        whole = replace(whole, split_by=design.split_by, make_halves=halves)
    return whole, {name: part.units["weight"] for name, part in found.items()}


def _raising_guides(effects: Effects) -> list[str]:
    """Those that raise their target, where siblings lower it as clearly, and no design decides."""
    guides = effects.guides
    if not len(guides):
        return []
    unstated = [condition.targets[0].direction is None for condition in effects.conditions]
    guides = guides[guides["perturbation"].isin(effects.change.index[unstated])]
    clear = guides["change"].where(guides["change"].abs() > _CLEAR_Z * guides["se"])
    by_target = clear.groupby(guides["perturbation"])
    rise, fall = by_target.transform("max"), -by_target.transform("min")
    opposed = np.minimum(rise, fall) > np.maximum(rise, fall) / _OPPOSED
    raising = guides["guide"][opposed & (guides["change"] > 0)]
    return sorted({part for name in raising for part in (name, *name.split("+"))})


def _table(data: Dataset, screen: ScreenSums, found: dict[str, ContextEffects]) -> Effects:
    measure, noises = screen.measure, [part.noise for part in found.values()]
    level = np.array([noise.level for noise in noises]) + measure.origin
    if measure.kind == "logs":
        level = np.maximum(np.exp(level) - HALF_COUNT, 0)
    wells = screen.wells
    variances = np.array([wells.variance if wells else noise.variance for noise in noises])
    shares = median(np.array([noise.offset for noise in noises]) / variances, axis=1)
    counts = measure.kind != "values"
    scale = "log2" if counts else data.scale if data.transform == "none" else "log"
    posed = [p.calibration.assign(context=name) for name, p in found.items() if len(p.calibration)]
    null_z = np.vstack([part.null_z for part in found.values()])
    notes = [_how_counted(measure)] * counts + [note for p in found.values() for note in p.notes]
    return Effects(
        **_rows(screen, found, several=len(found) > 1),
        level=pd.DataFrame(level, list(found), screen.genes),
        sd=_in_users_units(screen, [np.sqrt(variances)], list(found)),
        null_z=pd.DataFrame(null_z[:: len(null_z) // MOST_NULL_ROWS + 1], columns=screen.genes),
        scale=scale,
        counts=counts,
        pseudocount=float(not counts and measure.has_zeros and scale not in (None, "linear")),
        offset_sd=float(np.sqrt(np.nan_to_num(shares).mean())),
        subject_sd=wells.offset_share**0.5 if wells else 0.0,
        calibration=pd.concat(posed, ignore_index=True) if posed else pd.DataFrame(),
        notes=(*data.notes, *screen.design.notes, *notes),
    )


def _rows(screen: ScreenSums, found: dict[str, ContextEffects], several: bool) -> dict[str, Any]:
    """The fields of ``Effects`` that a half has of its own."""
    parts = found.values()
    conditions = tuple(condition for part in parts for condition in part.conditions)
    rows = pd.concat(part.rows for part in parts)
    index = row_labels(conditions, rows["context"], several)
    return {
        "change": _in_users_units(screen, [part.change for part in parts], index),
        "se": _in_users_units(screen, [part.se for part in parts], index),
        "conditions": conditions,
        "rows": rows.set_axis(index),
        "control_se": _in_users_units(screen, [part.control_se for part in parts], list(found)),
    }


def _in_users_units(screen: ScreenSums, blocks: list[Array], index: Sequence[str]) -> pd.DataFrame:
    """Counts are handled in natural logs, and reported in log2."""
    values = np.vstack(blocks)
    if screen.measure.kind != "values":
        values /= math.log(2)
    return pd.DataFrame(values, index, screen.genes, copy=False)


def _guides(effects: Effects, found: dict[str, ContextEffects]) -> pd.DataFrame:
    first = np.cumsum([0, *(len(part.conditions) for part in found.values())])
    units = pd.concat(
        part.units.assign(row=part.units["row"] + first[k]) for k, part in enumerate(found.values())
    )
    if effects.counts:
        units[["change", "se"]] /= math.log(2)
    return guide_table(effects, units[units["guide"] != ""])


def _how_counted(measure: Measure) -> str:
    how = f"compared as {measure.kind}"
    if measure.depth.measured.any():
        return f"For the effects, counts were divided by depth and {how}."
    return f"For the effects, counts were {how}. There are too few genes to estimate depth."


@one_blas_thread
def _halves(whole: Effects, screen: ScreenSums, noises: dict[str, Noise]) -> list[Effects]:
    """Each half has its own means and guide weights, and the variances of the whole."""
    halves = []
    for half in (0, 1):
        tried = {name: screen.estimate(name, (half,), noise) for name, noise in noises.items()}
        if not (found := {name: part for name, part in tried.items() if part}):
            return []
        own = _rows(screen, found, several=len(noises) > 1)
        own |= {name: own[name].reindex(whole.change.index) for name in ("change", "se", "rows")}
        rows = own["rows"].fillna({"cells": 0, "guides": 0, "subjects": 0})
        own |= {"rows": rows.assign(context=whole.rows["context"]), "conditions": whole.conditions}
        own["control_se"] = own["control_se"].reindex(whole.level.index, fill_value=0)
        halves.append(replace(whole, guides=pd.DataFrame(), calibration=pd.DataFrame(), **own))
    return halves
