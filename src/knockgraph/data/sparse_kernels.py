"""Compiled passes over sparse rows. They are apart so that a dense table need not load Numba."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import inner, lean_kernel

Array = NDArray[Any]


def csr_arrays(block: Any) -> tuple[Array, Array, Array]:
    """Row ends, columns and values, in few types so that each kernel is compiled seldom."""
    values = block.data.astype(np.result_type(block.data.dtype, np.float32), copy=False)
    return block.indptr.astype(np.int64), block.indices.astype(np.int32, copy=False), values


@lean_kernel
@inner
def _add_value(seen: Any, value: float, times: int) -> None:
    seen.nonzeros += times
    seen.total += times * value
    seen.squares += times * value * value
    seen.whole &= value == np.floor(value)
    seen.low = min(seen.low, value)
    if value >= seen.high:
        seen.at_high = seen.at_high + times if value == seen.high else times
        seen.high = value


@lean_kernel
def add_to_profile(
    ends: Array,
    columns: Array,
    values: Array,
    weights: Array,
    profile: Any,
    tally: Array,
    fingerprints: Array,
) -> None:
    """Add the entries of CSR rows to their columns' records in a profile.

    Small counts, which most entries are, only go into ``tally[column, count]``, which is quicker.
    """
    for row, weight in enumerate(weights):
        for k in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            column, value = np.uint64(columns[k]), values[k]
            if 0 <= value < tally.shape[1] and value == np.int32(value):
                tally[column, np.uint32(np.int32(value))] += 1
            elif math.isnan(value):
                profile[column].present -= 1
                continue
            else:
                _add_value(profile[column], np.float64(value), 1)
            fingerprints[column] += value * weight


@lean_kernel
def add_tally(profile: Any, tally: Any) -> None:
    """Add the small counts to the records too, once all rows have been tallied."""
    for column, value in np.ndindex(tally.shape):
        if value and tally[column, value]:
            _add_value(profile[column], float(value), tally[column, value])


@lean_kernel
def weighted_totals(ends: Array, columns: Array, values: Array, weights: Any, totals: Any) -> None:
    """``totals = rows @ weights``, without the copy in double precision that SciPy would make."""
    for row, assay in np.ndindex(totals.shape):
        total = 0.0
        for k in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            total += values[k] * weights[np.uint64(columns[k]), assay]
        totals[row, assay] = total


@lean_kernel
def add_rows(
    ends: Array,
    genes: Array,
    values: Array,
    design_ends: Array,
    columns: Array,
    weights: Array,
    sums: Array,
    squares: Array,
) -> None:
    """Add each CSR row, and its squares, to the ``columns`` that a CSR design gives it."""
    for row in range(len(ends) - 1):
        for entry in range(design_ends[row], design_ends[row + 1]):
            column, weight = columns[entry], weights[entry]
            for k in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
                gene, weighted = np.uint64(genes[k]), weight * values[k]
                sums[column, gene] += weighted
                squares[column, gene] += weighted * values[k]
