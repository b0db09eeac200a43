"""Each variable's neighbours: the few others that make the rest irrelevant to it."""

import numpy as np
from numpy.typing import NDArray

from knockgraph.structure.numerics import Floats

MOST_NEIGHBOURS = 25


def stepwise(
    covariance: Floats, response: int, rows: float, barred: NDArray[np.bool_] | None = None
) -> list[int]:
    """Forward selection of regressors by the extended BIC."""
    size = len(covariance)
    chosen: list[int] = []
    limit = min(MOST_NEIGHBOURS, size - 1, int(rows) // 3)
    basis = np.empty((limit, size))
    variance, cross = covariance.diagonal().copy(), covariance[response].copy()
    floor = 1e-8 * variance
    enough = -np.expm1(-np.log(max(rows, 2) * size**2) / max(rows, 1))
    for step in range(limit):
        usable = variance > floor
        if not usable[response]:
            break
        usable[response] = False
        if barred is not None:
            usable[barred] = False
        explained = np.where(usable, cross**2 / np.where(usable, variance, 1), 0)
        best = int(explained.argmax())
        if explained[best] <= enough * variance[response]:
            break
        basis[step] = (covariance[best] - basis[:step, best] @ basis[:step]) / variance[best] ** 0.5
        variance -= basis[step] ** 2
        cross -= basis[step] * basis[step, response]
        chosen.append(best)
    return chosen


def partial_correlations(covariance: Floats, response: int, regressors: list[int]) -> Floats:
    """Of the response with each regressor, given the others."""
    members = [response, *regressors]
    block = covariance[np.ix_(members, members)]
    precision = np.linalg.inv(block + 1e-9 * np.diag(block.diagonal()))
    return -precision[0, 1:] / np.sqrt(precision[0, 0] * precision.diagonal()[1:])
