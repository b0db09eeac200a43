"""Compiled passes over sparse rows. They are apart so that a dense table need not load Numba."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import lean_kernel


@lean_kernel
def add_to_profile(
    ends: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], weights: Any, profile: Any
) -> None:
    """Add the entries of CSR rows, but for zeros, to their columns' records in a profile."""
    for row, weight in enumerate(weights):
        for k in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            seen, value = profile[np.uint64(columns[k])], np.float64(values[k])
            if math.isnan(value):
                seen.present -= 1
            elif value != 0:
                seen.nonzeros += 1
                seen.total += value
                seen.squares += value * value
                seen.fingerprint += value * weight
                if value != np.floor(value):
                    seen.whole = False
                if value < seen.low:
                    seen.low = value
                if value >= seen.high:
                    seen.at_high = seen.at_high + 1 if value == seen.high else 1
                    seen.high = value


@lean_kernel
def add_rows(
    ends: NDArray[Any],
    genes: NDArray[Any],
    values: NDArray[Any],
    design_ends: NDArray[Any],
    columns: NDArray[Any],
    weights: NDArray[Any],
    sums: NDArray[Any],
    squares: NDArray[Any],
) -> None:
    """Add each CSR row, and its squares, to the ``columns`` that a CSR design gives it."""
    for row in range(len(ends) - 1):
        for entry in range(design_ends[row], design_ends[row + 1]):
            column, weight = columns[entry], weights[entry]
            for k in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
                gene, weighted = np.uint64(genes[k]), weight * values[k]
                sums[column, gene] += weighted
                squares[column, gene] += weighted * values[k]
