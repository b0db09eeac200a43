"""Responses level off, so that two perturbations together do less than their sum."""

import numpy as np

from knockgraph.structure.numerics import Floats
from knockgraph.structure.screen.constants import DEVIATION, RESPONSE

_MOST_OF_CEILING = 0.9


def saturated_sum(parts: Floats, weights: Floats, ceiling: Floats) -> Floats:
    """A weighted sum of rows that were each seen through ``ceiling * tanh(x / ceiling)``.

    >>> saturated_sum(np.array([[1.0, 1], [1, 0]]), np.ones(2), np.full(2, 2.0)).round(2).tolist()
    [1.6, 1.0]
    """
    if np.isinf(ceiling).all():
        return weights @ parts
    ceiling = np.maximum(ceiling, np.abs(parts).max(axis=0) / _MOST_OF_CEILING)
    return ceiling * np.tanh(weights @ np.arctanh(parts / ceiling))


def level_off(change: Floats, knee: Floats, top: Floats) -> Floats:
    """Unchanged up to ``knee``, and then bent smoothly towards ``top``.

    >>> level_off(np.array([-9.0, 1, 2, 9]), np.ones(4), np.full(4, 3.0)).round(2).tolist()
    [-9.0, 1.0, 1.92, 3.0]
    """
    room = top - knee
    return np.minimum(change, knee + room * np.tanh(np.maximum(change - knee, 0) / room))


def fit_ceiling(inflow: Floats, seen: Floats, variance: Floats) -> float:
    """The change at which genes stop following their parents; infinite if none shows.

    What was ``seen`` is regressed on ``c * tanh(inflow / c)``, for a grid of c.
    """
    clear = (inflow**2 > RESPONSE**2 * variance) & np.isfinite(seen)
    if not clear.any():
        return np.inf
    x, y = inflow[clear], seen[clear]
    weight = 1 / (variance[clear] + (DEVIATION * x) ** 2)

    def misfit(curve: Floats) -> float:
        return float(-((weight * curve @ y) ** 2) / (weight @ curve**2))

    grid = np.abs(x).max() * np.geomspace(0.5, 4, 10)
    gains = np.array([misfit(x) - misfit(c * np.tanh(x / c)) for c in grid])
    return float(grid[gains.argmax()]) if gains.max() > RESPONSE**2 else np.inf
