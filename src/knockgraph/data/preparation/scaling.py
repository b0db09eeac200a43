"""The scale on which effects are about linear."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from knockgraph.data import storage
from knockgraph.data.columns.profile import profile
from knockgraph.data.columns.scale import is_skewed
from knockgraph.data.dataset import Dataset, Tie, Transform, noted, transformed
from knockgraph.data.groupings import Codes
from knockgraph.data.moments import Floats
from knockgraph.data.preparation.depth import fit_depth, size_factors
from knockgraph.data.storage import Matrix, by_column, dense
from knockgraph.data.subsets import sample_of

_SHARES_NOTE = "Shares were multiplied by an estimate of their total, so that it does not tie them."
_DEPTH_NOTE = "The values are raw counts, so they were normalised for depth and put as log(1 + x)."
_NO_DEPTH_NOTE = (
    "The values are counts, so they were replaced by log(1 + x). There are too few genes to "
    "estimate each row's depth."
)


def choose_scaling(data: Dataset) -> Callable[[Dataset], Dataset]:
    """A function that divides any of these variables by depth, and takes logarithms if need be."""
    if tie := data.tie:  # logarithms of shares are put right as the shares themselves would be
        shares = (tuple(compress(data.variables, data.on_scale)),)
        data = replace(transformed(data, partial(_unlogged, tie)), scale="linear", shares=shares)
    transform, depth = "none" if tie else _transform(data), fit_depth(data)
    if not tie and transform == "none" and not depth.measured.any():
        return lambda part: part
    notes = [_SHARES_NOTE] if data.shares else []
    if data.scale == "counts":
        notes.append(_DEPTH_NOTE if depth.measured.any() else _NO_DEPTH_NOTE)
    elif transform != "none":
        formula = "log(x)" if transform == "log" else "log(1 + x)"
        notes.append(f"The values are skewed intensities, so they were replaced by {formula}.")
    factors = size_factors(data, depth)
    assay_of = dict(zip(data.variables, depth.assay_of_variable.tolist(), strict=True))

    def scaled(part: Dataset) -> Dataset:
        assays = np.array([assay_of[name] for name in part.variables])
        change = partial(_rescale, tie or transform, factors, assays, part.on_scale)
        return noted(transformed(part, change), *notes, transform=transform, shares=(), tie=None)

    return scaled


def _rescale(
    how: Tie | Transform,
    factors: Floats,
    assays: Codes,
    on_scale: NDArray[np.bool_],
    rows: slice,
    block: Matrix,
) -> Matrix:
    """Zeros stay zero, so a sparse block stays sparse, unless it is a small tied panel."""
    if isinstance(how, Tie):
        shares = _unlogged(how, rows, block) / factors[rows][:, assays]
        return np.where(on_scale, np.log(shares + how.pseudocount) / how.rate, dense(block))
    assay = by_column(block, assays) if factors.shape[1] > 1 else 0
    values = storage.entries(block) / factors[rows][storage.row_of_entries(block), assay]
    if how != "none":
        log = np.log if how == "log" else np.log1p
        log(values, out=values, where=True if on_scale.all() else by_column(block, on_scale))
    return storage.with_values(block, values)


def _unlogged(tie: Tie, rows: slice, block: Matrix) -> Floats:
    return np.exp(tie.rate * dense(block)) - tie.pseudocount


def _transform(data: Dataset) -> Transform:
    if data.scale == "counts":
        return "log1p"
    if data.log_base is not None:
        return "none"
    store = storage.select(data.rows.store, np.flatnonzero(data.on_scale))
    sample = sample_of(store)
    if (sample < 0).any() or not is_skewed(sample, has_zeros=False):
        return "none"
    lowest = profile(store).low.min()
    if lowest == 0 and is_skewed(sample, has_zeros=True):
        return "log1p"
    return "log" if lowest > 0 else "none"
