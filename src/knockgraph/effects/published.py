"""Effects from a table of changes that another tool estimated, with or without their errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.dataset import Condition, Target
from knockgraph.effects.significance import (
    FEWEST_CONTROL_ROWS,
    Array,
    as_normal,
    moderate,
    row_chunks,
)
from knockgraph.effects.spread import error_factors, noise_without_errors
from knockgraph.effects.table import MOST_NULL_ROWS, Effects, own_entries, row_labels

Entries = tuple[Array, Array]


def effects_from_table(
    change: pd.DataFrame,
    se: pd.DataFrame | None = None,
    *,
    conditions: Sequence[Condition] | None = None,
    contexts: Sequence[str] | None = None,
    cells: Sequence[float] | None = None,
    scale: str | None = None,
    notes: Sequence[str] = (),
) -> Effects:
    """Effects from changes, with perturbations in rows.

    Parameters
    ----------
    se
        In the same order. By default they come from the control rows, or else from the spread of
        the table.
    conditions, contexts, cells
        One for each row. By default a row's label names its targets, joined by ``+``. Rows
        without targets are controls, and are left out of the result.
    """
    if conditions is None:
        labels = map(str, change.index)
        conditions = [Condition(name, tuple(map(Target, name.split("+")))) for name in labels]
    context = np.array([""] * len(change) if contexts is None else list(map(str, contexts)), object)
    size = np.full(len(change), np.nan) if cells is None else np.asarray(cells, dtype=float)
    genes = pd.Index(list(map(str, change.columns)), object)
    treated = np.array([bool(condition.targets) for condition in conditions], dtype=bool)
    kept = tuple(condition for condition in conditions if condition.targets)
    names = list(dict.fromkeys(context[treated]))
    index = row_labels(kept, context[treated], several=len(names) > 1)
    if not len(index) or not len(genes):
        raise InputError("An effect table needs at least one perturbation and one gene.")
    for what, given in (("perturbation", index), ("gene", genes)):
        if given.has_duplicates:
            repeated = listing(given[given.duplicated()].unique())
            raise InputError(f"Each {what} may occur once, but these repeat: {repeated}.")

    dtype = np.float32 if set(change.dtypes) == {np.dtype(np.float32)} else np.float64
    values = change.to_numpy(dtype)
    if se is None:
        errors = np.full(values.shape, np.nan, dtype)
        own = own_entries(conditions, genes)
        sources = {_fill_errors(errors, values, context == c, treated, size, own) for c in names}
        notes = *notes, f"No errors were given, so they come from {' and '.join(sorted(sources))}."
    else:
        errors = se.to_numpy(dtype)
    null = np.flatnonzero(~treated)[:MOST_NULL_ROWS]
    null_z = np.divide(*_usable(values[null], errors[null]))
    values, errors = _usable(*(m if treated.all() else m[treated] for m in (values, errors)))
    unknown = pd.DataFrame(np.nan, names, genes)
    columns = {"context": context[treated], "cells": size[treated]}
    return Effects(
        change=pd.DataFrame(values, index, genes, copy=False),
        se=pd.DataFrame(errors, index, genes, copy=False),
        conditions=kept,
        rows=pd.DataFrame(columns | {"guides": np.nan, "escaped": np.nan}, index),
        level=unknown,
        sd=unknown,
        control_se=unknown.fillna(0.0),
        null_z=pd.DataFrame(null_z, columns=genes),
        scale=scale,
        notes=tuple(notes),
    )


def _usable(change: Array, se: Array) -> tuple[Array, Array]:
    """Both matrices, missing wherever either is of no use. They are copied only if need be."""
    useless = ~(np.isfinite(change) & np.isfinite(se) & (se > 0))
    change, se = (
        m if np.isnan(m[useless]).all() else np.where(useless, np.nan, m) for m in (change, se)
    )
    return change, se


def _fill_errors(
    errors: Array, change: Array, chosen: Array, treated: Array, cells: Array, own: Entries
) -> str:
    """Estimate the errors of the ``chosen`` rows, and say from what."""
    known = cells > 0
    scale = np.where(known, cells, np.median(cells[known]) if known.any() else 1) ** -0.5
    controlled = (chosen & ~treated).sum() >= FEWEST_CONTROL_ROWS
    rows = np.flatnonzero(chosen & ~treated if controlled else chosen)
    noise, inside = change[rows], np.isin(own[0], rows)
    noise[np.searchsorted(rows, own[0][inside]), own[1][inside]] = np.nan
    noise[np.isinf(noise)] = np.nan
    noise /= scale[rows, None].astype(change.dtype)
    if controlled:
        freedom = (np.abs(noise) > 0).sum(axis=0)
        variance, freedom = moderate(np.nansum(noise**2, axis=0) / np.maximum(freedom, 1), freedom)
        sd = np.sqrt(np.where(variance > 0, variance, np.nan))
    else:
        factors, sd, freedom = noise_without_errors(noise)
        scale[rows] *= factors
    rows = np.flatnonzero(chosen)
    for chunk in row_chunks((len(rows), len(sd))):
        part = rows[chunk]
        errors[part] = as_normal(change[part], np.outer(scale[part], sd), np.maximum(freedom, 1))
    return "the control rows" if controlled else "the spread of the table, by row and by gene"


def checked(effects: Effects) -> Effects:
    """With errors of the size that the z-scores' own spread shows."""
    z = effects.change.to_numpy() / effects.se.to_numpy()
    own, z[effects.own_entries] = z[effects.own_entries], np.nan
    whole, rows, genes = error_factors(z, own)
    notes = []
    if whole != 1:
        notes.append(
            f"Where nothing happened, the z-scores have an SD of {whole:.2g} and not 1, so all "
            "errors were multiplied by that."
        )
    for what, names, factors in (("rows", effects.se.index, rows), ("genes", effects.genes, genes)):
        if wide := [name for name, factor in zip(names, factors, strict=True) if factor > 1]:
            notes.append(
                f"Some {what} ({len(wide):,}) are noisier than their errors say, which were "
                f"widened by up to {factors.max():.1f} times: {listing(wide)}."
            )
    if not notes:
        return effects
    np.multiply(effects.se.to_numpy(), (whole * rows)[:, None], out=z)
    z *= genes
    se = pd.DataFrame(z, effects.se.index, effects.se.columns, copy=False)
    null_z = effects.null_z / (whole * genes)
    return replace(effects, se=se, null_z=null_z, notes=(*effects.notes, *notes))
