"""The coefficients with which the default model predicts.

The evidence says which prior describes these samples, and so is right for effects and intervals.
For prediction it overfits: ridge is one cell in 24, so a chance preference for any other outweighs
it, and products of genes fit the samples in hand but predict new ones badly. Predictions
therefore blend ridge, the average of the additive cells and the average of all, by how well each
predicts samples that are left out (stacking: Yao, Vehtari, Simpson and Gelman 2018).
"""

from itertools import product

import numpy as np
from scipy.special import softmax

from knockgraph.io.saved_fit import Cell
from knockgraph.pathway.model.families import Family
from knockgraph.pathway.model.gaussian import GaussianModel
from knockgraph.pathway.model.generalised import GeneralisedModel
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.mixed import Average, Predictor, log_prior, mix_cells

RIDGE = Cell(0.0, 0.0, 0.0)
RIDGE_LOGITS = np.arange(-6.0, 9)
"""Ridge's shares of the variance. Classes that barely overlap are best predicted near the top."""

CAUTION = 3.0
"""The log odds, 20 to 1, against each step: from ridge to the graph, and on to interactions."""

BLENDS = np.array([w for w in product(range(11), repeat=3) if sum(w) == 10]) / 10


def stack(model: GaussianModel | GeneralisedModel, cells: dict[Cell, Average]) -> Predictor:
    """Priors that the user chose without ridge are just averaged."""
    whole = mix_cells(cells.values())
    if RIDGE not in cells:
        return Predictor(whole.mean, whole.held_out)
    family, y = model.problem.family, model.projection.design.y[model.projection.left_out]
    path = model.path(model.problem.pathway.prior(RIDGE), RIDGE_LOGITS)
    ridge = _weighted(family, y, *path, log_prior(RIDGE_LOGITS))
    additive = mix_cells([average for cell, average in cells.items() if not cell.e])
    means = BLENDS @ [ridge.mean, additive.mean, whole.mean]
    held_out = BLENDS @ [ridge.held_out, additive.held_out, whole.held_out]
    return _weighted(family, y, means, held_out, -CAUTION * (BLENDS @ [0, 1, 2]))


def _weighted(family: Family, y: Array, means: Array, held_out: Array, prior: Array) -> Predictor:
    """Weigh candidates by the quasi-likelihood of their held-out loss, whose scale is unknown.

    A sample's own loss has no say in the weights with which it is predicted.
    """
    losses = family.loss(y, held_out) + 1e-300
    total = losses.sum(axis=1)
    weights = softmax(prior - len(y) / 2 * np.log(total))
    others = np.maximum(total[:, None] - losses, 1e-12 * total[:, None])
    without = softmax(prior[:, None] - (len(y) - 1) / 2 * np.log(others), axis=0)
    return Predictor(weights @ means, (without * held_out).sum(axis=0))
