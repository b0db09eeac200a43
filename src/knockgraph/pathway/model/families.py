"""The distributions of a response, each with its canonical link.

``noise`` is the variance, on the linear scale, against which the pathway's is a share. ``loglik``
is each sample's, less log y!, and ``loss`` each sample's in cross-validation. ``start`` is the
linear predictor that fits the mean. A response in whole numbers also has ``third_cumulant``, the
derivative of its variance in the linear predictor, and the distribution function ``at_most``.
"""

from typing import Final

import numpy as np
from scipy.special import expit, pdtr, xlogy

from knockgraph.pathway.model.matrices import Array


class Gaussian:
    name: Final = "gaussian"
    link, loss_name, noise = "identity", "squared error", 1.0

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def loglik(self, y: Array, eta: Array) -> Array:
        return -0.5 * self.loss(y, eta)

    def loss(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2

    def start(self, y: Array) -> float:
        return float(y.mean())


class Binomial:
    name: Final = "binomial"
    link, loss_name, noise = "logit", "log loss", np.pi**2 / 3

    def mean(self, eta: Array) -> Array:
        return expit(eta)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def third_cumulant(self, mean: Array) -> Array:
        return mean * (1 - mean) * (1 - 2 * mean)

    def loglik(self, y: Array, eta: Array) -> Array:
        return y * eta - np.maximum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))

    def loss(self, y: Array, eta: Array) -> Array:
        return -self.loglik(y, eta)

    def start(self, y: Array) -> float:
        return float(np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5)))

    def at_most(self, y: Array, mean: Array) -> Array:
        return np.where(y < 0, 0.0, np.where(y < 1, 1 - mean, 1.0))


class Poisson:
    name: Final = "poisson"
    link, loss_name, noise = "log", "Poisson deviance", 1.0

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 300))  # a trial step may overshoot far

    def variance(self, mean: Array) -> Array:
        return mean

    third_cumulant = variance

    def loglik(self, y: Array, eta: Array) -> Array:
        return y * eta - self.mean(eta)

    def loss(self, y: Array, eta: Array) -> Array:
        return 2 * (xlogy(y, y) - y * eta - y + self.mean(eta))

    def start(self, y: Array) -> float:
        return float(np.log((y.sum() + 0.5) / len(y)))

    def at_most(self, y: Array, mean: Array) -> Array:
        return np.where(y < 0, 0.0, pdtr(np.maximum(y, 0), mean))


Counted = Binomial | Poisson
Family = Gaussian | Counted
FAMILIES: dict[str, Family] = {each.name: each for each in (Gaussian(), Binomial(), Poisson())}
