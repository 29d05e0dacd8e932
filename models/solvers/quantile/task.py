"""One quantile's problem, and what a sample says about the sizes of things in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, ranked
from linfit.models.solvers.conditioning import Conditioned, robust_least_squares
from linfit.models.solvers.quantile.reduced import Hinges
from linfit.models.solvers.rows import Block, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty

# A fit is nearly perfect when its objective is below this share of the constant model's.
_NEARLY_PERFECT = 1e-4
# A row counts as tied to the plane within this many times the jitter.
TIED = 1e4


def pinball(residuals: FloatArray, quantile: float) -> FloatArray:
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)


@dataclass(frozen=True)
class Pinball:
    """max(q·r, (q − 1)·r); or, for q of 0 or 1, |r| with one side forbidden."""

    quantile: float

    @property
    def is_one_sided(self) -> bool:
        return self.quantile in (0, 1)

    def slopes(self, block: Block) -> tuple[FloatArray, FloatArray]:
        """Each row's lower and upper slope."""
        q = self.quantile
        lower, upper = (-np.inf, 1.0) if q == 0 else (-1.0, np.inf) if q == 1 else (q - 1, q)
        weights = weights_of(block)
        return lower * weights, upper * weights

    def gradients(self, residuals: FloatArray, weights: FloatArray | None) -> FloatArray:
        """Each row's slope on the side where it lies, or on the side allowed."""
        q = self.quantile
        if self.is_one_sided:
            slopes = np.full(len(residuals), 1.0 - 2 * q)
        else:
            slopes = np.copysign(1.0, residuals)
            slopes.clip(q - 1, q, out=slopes)
        return slopes if weights is None else slopes * weights

    def crosses(self, before: FloatArray, after: FloatArray) -> BoolArray:
        """Where the residuals `after` are off the side that `gradients` gives the residuals `before`."""
        return np.signbit(after) != (self.quantile == 1 if self.is_one_sided else np.signbit(before))

    @property
    def crossing_cost(self) -> float:
        """How much the slope changes from one side to the other."""
        return 2.0 if self.is_one_sided else 1.0

    def values(self, residuals: FloatArray, weights: FloatArray | None) -> FloatArray:
        return np.abs(self.gradients(residuals, weights) * residuals)


@dataclass(frozen=True)
class Task:
    """Minimise Σ weight·loss + penalty, on conditioned rows."""

    data: Conditioned
    loss: Pinball
    penalty: Penalty  # already multiplied by the total weight
    total_weight: float

    def hinges(
        self, block: Block, origin: FloatArray, residuals: FloatArray, linear: FloatArray | None = None
    ) -> Hinges:
        """The problem in the rows of `block`; `linear` is Xᵀ·duals over the other rows, if there are any."""
        problem = (origin, block.X, residuals, self.loss.slopes(block), self.penalty, self.data.needed)
        if linear is not None:
            return Hinges.around(*problem, linear=linear)
        if self.loss.is_one_sided or not self.penalty.l1.any():
            return Hinges.around(*problem)
        return Hinges.around(*problem, ceiling=self.objective(block, origin, residuals))

    def objective(self, block: Block, coef: FloatArray, residuals: FloatArray) -> float:
        return float(self.loss.values(residuals, block.weights).sum()) + self.penalty.value(coef)

    @cached_property
    def constant_model(self) -> FloatArray:
        """The sample's quantile as the intercept, if there is one."""
        coef, targets = np.zeros(self.data.rows.width), self.data.sample.y
        if self.data.rows.intercept:
            coef[0] = ranked(targets, self.loss.quantile)
        return coef

    @cached_property
    def is_plain(self) -> bool:
        """With no penalty, bound or forbidden side."""
        penalty = self.penalty
        return not (self.loss.is_one_sided or penalty.l1.any() or penalty.l2.any() or penalty.nonnegative.any())

    def first_guess(self) -> FloatArray:
        return robust_least_squares(self.data, self.loss.quantile) if self.is_plain else self.constant_model

    @cached_property
    def _constant_objective(self) -> float:
        level, loss = self.constant_model[0], self.loss
        return self.data.rows.sum(lambda block: (float(loss.values(block.y - level, block.weights).sum()),))[0]

    def relative_gap(self, gap: float, objective: float) -> float:
        """As a share of the objective, or of the constant model's when the fit is nearly perfect."""
        if not self.loss.is_one_sided:
            # No objective is negative, so each is a bound on its own gap.
            gap = min(gap, objective)
        if gap == 0:
            return 0.0
        if gap > 1e-3 * TOLERANCE * objective and objective < _NEARLY_PERFECT * self._constant_objective:
            return float(gap / self._constant_objective)
        return float(gap / objective) if objective else np.inf

    def rounding(self, coef: FloatArray) -> float:
        """A generous bound on the rounding error in a typical residual near zero."""
        return 1e-14 * max(float(np.abs(coef) @ self.data.scale), self._typical_target)

    @cached_property
    def _typical_target(self) -> float:
        """The median size of the targets that are not zero."""
        sizes = np.abs(self.data.sample.y)
        sizes = sizes[sizes > 0]
        return ranked(sizes, 0.5) if len(sizes) else 0.0

    def spread(self, coef: FloatArray, jitter: float = 0.0) -> float:
        """The sample's mean absolute residual, with outliers cut down. It is never zero."""
        sample = self.data.sample
        sizes = np.abs(sample.y - sample.X.times(coef))
        rounding = self.rounding(coef)
        # Tied rows are off the plane by rounding or by steps of the jitter's size. They must not set the cap.
        real = sizes[sizes > rounding + TIED * jitter]
        cap = 100 * ranked(real, 0.5) if len(real) else np.inf
        return max(float(np.minimum(sizes, cap).mean()), rounding) or 1.0
