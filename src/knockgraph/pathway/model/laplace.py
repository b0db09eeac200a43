"""The mode of a penalised likelihood, and Laplace's integral around it."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular
from scipy.special import gammaln

from knockgraph.pathway.model.families import Counted, Family
from knockgraph.pathway.model.matrices import Array, Index
from knockgraph.pathway.model.problem import Factor

MAX_STEPS, MAX_TILTS = 200, 50
LEAST_VARIANCE = 1e-14
WIDE = 1e6
"""The prior variance of a fixed effect's contribution to the linear predictor."""


class Curvature:
    """Minus the Hessian of the log posterior.

    ``information`` is the columns' once the levels are integrated out, and ``factor`` its Cholesky
    factor once their prior ``precision`` is added. Each level has a variance given the columns'
    effects, and slopes on them.
    """

    def __init__(
        self, information: Array, precision: Array, variances: Array, slopes: Array
    ) -> None:
        self.information, self.level_variances, self.level_slopes = information, variances, slopes
        whole = information.copy()
        whole.flat[:: len(whole) + 1] += precision[: len(whole)]
        upper, failed = lapack.dpotrf(whole.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The curvature is not positive definite.")
        self.factor, self._inverse = upper.T, None

    def solve(self, gradient: Array) -> Array:
        of_columns, of_levels = gradient[: len(self.factor)], gradient[len(self.factor) :]
        step = of_columns - of_levels @ self.level_slopes
        if len(step):
            step = blas.dtrsv(self.factor.T, blas.dtrsv(self.factor.T, step, trans=1))
        return np.concatenate([step, self.level_variances * of_levels - self.level_slopes @ step])

    def variances(self, rows: Array) -> Array:
        """The posterior variance of each row's product with the columns' effects."""
        if self._inverse is None:
            self._inverse = lapack.dtrtri(self.factor.T)[0]
        spread = blas.dtrmm(1.0, self._inverse, rows.T, trans_a=True)
        return np.einsum("ij,ij->j", spread, spread)


@dataclass(frozen=True, eq=False)
class Mode:
    """An effect for each column and then each level of the absorbed factor, and the curvature."""

    effects: Array
    eta: Array
    curvature: Curvature
    tilt: Array | float
    converged: bool


@dataclass(frozen=True, eq=False)
class Penalised:
    """η = offset + columns·effects + an intercept per level, with independent normal priors.

    ``variances`` run over the columns and then the levels. The last ``n_fixed`` columns are the
    fixed effects, whose wide prior only keeps the mode finite.
    """

    family: Family
    y: Array
    columns: Array
    variances: Array
    n_fixed: int
    absorbed: Factor | None = None
    offset: Array | float = 0.0

    def eta(self, effects: Array) -> Array:
        width = self.columns.shape[1]
        levels = effects[width:][self.absorbed.codes] if self.absorbed else 0
        return self.offset + self.columns @ effects[:width] + levels

    @property
    def precision(self) -> Array:
        return 1 / np.maximum(self.variances, LEAST_VARIANCE)

    def near(self, eta: Array) -> Mode:
        """A start for `mode`: the weighted least squares fit around another model's predictor."""
        mean = self.family.mean(eta)
        weights = self.family.variance(mean)
        curvature = self._curvature(weights, self.precision)
        effects = curvature.solve(self._sums(weights * eta + self.y - mean))
        return Mode(effects, self.eta(effects), curvature, 0.0, False)

    def mode(self, start: Array | Mode, tilt: Array | float = 0, tolerance: float = 1e-14) -> Mode:
        """Newton's method with step halving, on the log posterior less ``tilt`` · effects.

        The curvature costs most, so an old one serves for as long as the steps shrink quickly.
        It is always computed afresh at the mode.
        """
        precision, curvature = self.precision, None
        if isinstance(start, Mode):
            old, start = start.curvature, start.effects
            curvature = Curvature(old.information, precision, old.level_variances, old.level_slopes)

        def height(effects: Array, eta: Array) -> float:
            penalty = effects @ (0.5 * precision * effects + tilt)
            return float(self.family.loglik(self.y, eta).sum() - penalty)

        effects, eta, last = start, self.eta(start), np.inf
        level = height(effects, eta)
        for _ in range(MAX_STEPS):
            mean = self.family.mean(eta)
            gradient = self._sums(self.y - mean) - precision * effects - tilt
            step = curvature.solve(gradient) if curvature else 0 * gradient
            if curvature is None or not tolerance / 10 < step @ gradient < last / 8:
                curvature = self._curvature(self.family.variance(mean), precision)
                step = curvature.solve(gradient)
                if step @ gradient < tolerance:
                    return Mode(effects, eta, curvature, tilt, True)
            change, floor = self.eta(effects + step) - eta, level - 1e-12 * abs(level)
            size, last = 1.0, float(step @ gradient)
            while not (level := height(effects + size * step, eta + size * change)) >= floor:
                if (size := size / 2) < 1e-12:
                    break
            effects, eta = effects + size * step, eta + size * change
        weights = self.family.variance(self.family.mean(eta))
        return Mode(effects, eta, self._curvature(weights, precision), tilt, False)

    def _sums(self, values: Array) -> Array:
        levels = self.absorbed.members @ values if self.absorbed else []
        return np.concatenate([values @ self.columns, levels])

    def _curvature(self, weights: Array, precision: Array) -> Curvature:
        width = self.columns.shape[1]
        columns, variances, slopes = self.columns, np.zeros(0), np.zeros((0, width))
        if self.absorbed:
            members = self.absorbed.members
            variances = 1 / (members @ weights + precision[width:])
            slopes = variances[:, None] * (members @ (weights[:, None] * columns))
            columns = columns - slopes[self.absorbed.codes]
        scaled = np.sqrt(weights)[:, None] * columns
        information = scaled.T @ scaled
        if self.absorbed:
            information += slopes.T @ (precision[width:, None] * slopes)
        return Curvature(information, precision, variances, slopes)

    def log_integral(self, mode: Mode, over_fixed: bool) -> float:
        """Laplace's approximation, over the random effects or over the flat fixed ones too."""
        width = self.columns.shape[1]
        random = np.r_[: width - self.n_fixed, width : len(self.variances)]
        variances = np.maximum(self.variances[random], LEAST_VARIANCE)
        pivots = np.diag(mode.curvature.factor)[: width if over_fixed else width - self.n_fixed]
        deviance = (mode.effects[random] ** 2 / variances + np.log(variances)).sum()
        deviance += 2 * np.log(pivots).sum() - np.log(mode.curvature.level_variances).sum()
        deviance -= over_fixed * self.n_fixed * np.log(2 * np.pi)
        deviance += 2 * gammaln(self.y + 1).sum()
        return float(self.family.loglik(self.y, mode.eta).sum() - deviance / 2)

    def leave_one_out(self, mode: Mode, rows: Index) -> tuple[Array, Array]:
        """Each sample's predictor from the others, and what its absence adds to their evidence.

        Both are exact for the normal approximation at the mode.
        """
        columns, variances = self._given_levels(mode)
        variances = variances[rows] + mode.curvature.variances(columns[rows])
        y, eta = self.y[rows], mode.eta[rows]
        mean = self.family.mean(eta)
        kept = np.maximum(1 - self.family.variance(mean) * variances, 1e-12)
        # Nothing predicts the only sample of a covariate's level.
        shift = np.where(kept > 1e-5, variances / kept * (y - mean), 0)
        return eta - shift, (shift * (y - mean) - np.log(kept)) / 2 - self.family.loglik(y, eta)

    def _given_levels(self, mode: Mode) -> tuple[Array, Array]:
        """The columns less what the levels take up of them, and each sample's level's variance."""
        if not self.absorbed:
            return self.columns, np.zeros(len(self.y))
        codes, curvature = self.absorbed.codes, mode.curvature
        return self.columns - curvature.level_slopes[codes], curvature.level_variances[codes]

    def best_fixed_effects(self, start: Array | Mode) -> Mode:
        """The mode at the fixed effects that maximise the integral over the random ones.

        The determinant in that integral depends on them. Its gradient tilts the joint mode, so
        we alternate between the two until the tilt settles.
        """
        tilt = np.zeros(len(self.variances)) + (start.tilt if isinstance(start, Mode) else 0)
        mode = self.mode(start, tilt, tolerance=1e-4)
        width = self.columns.shape[1]
        fixed = slice(width - self.n_fixed, width)
        size, previous = 1.0, None
        for _ in range(MAX_TILTS):
            change = self._determinant_gradient(mode) - tilt[fixed]
            shift = solve_triangular(mode.curvature.factor[fixed, fixed], change, lower=True)
            if previous is not None:
                # A secant step, since near separation whole steps overshoot and oscillate.
                progress = previous @ (previous - shift) / (previous @ previous)
                size = min(size / progress, 1.0) if progress > 0 else size
            tilt[fixed] += size * change
            mode, previous = self.mode(mode, tilt), shift
            if shift @ shift < 1e-8:
                return mode
        return replace(mode, converged=False)

    def _determinant_gradient(self, mode: Mode) -> Array:
        r, family = self.columns.shape[1] - self.n_fixed, cast(Counted, self.family)
        columns, spread = self._given_levels(mode)
        whitened = solve_triangular(mode.curvature.factor[:r, :r], columns[:, :r].T, lower=True).T
        spread = spread + np.square(whitened).sum(axis=1)
        moved = columns[:, r:] - whitened @ mode.curvature.factor[r:, :r].T
        return 0.5 * (spread * family.third_cumulant(family.mean(mode.eta))) @ moved
