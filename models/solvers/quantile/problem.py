"""One quantile's problem, the reduced problem in some of its rows, and the duality gap of any answer."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray, ranked
from linfit.models.solvers.conditioning import Conditioned, robust_least_squares
from linfit.models.solvers.rows import Block, Gram, Matrix, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty

# A dual equation holds if it is off by less than this share of its column's norm times that of the duals.
_DUAL_TOLERANCE = 1e-13
# A row may be on a forbidden side by this many times a typical residual's rounding error.
FEASIBILITY_MARGIN = 30.0


@dataclass(frozen=True)
class ReducedProblem:
    """Some of the rows, held in memory. With r = residuals − A·step, minimise

        Σ max(lower·r, upper·r) − linear·step + ½ Σ l2·step².

    Its dual has one value per row, between that row's slopes. An infinite slope forbids that side. A is the data's
    rows followed by rows of the identity, which is how L1 penalties and bounds become rows too.
    """

    X: Matrix
    axes: IntArray  # the column that each row of the identity picks
    residuals: FloatArray
    lower: FloatArray
    upper: FloatArray
    smaller_slopes: FloatArray  # the size of each data row's less steep slope
    linear: FloatArray
    l2: FloatArray
    movable: BoolArray  # the other columns are combinations of these, and take no step
    farthest: FloatArray  # a bound on each column's step to the optimum, or infinity
    least_loss: float = 0.0  # per row: the scale to start from, when the residuals are far smaller than the step may be

    @classmethod
    def around(
        cls,
        origin: FloatArray,
        X: Matrix,
        residuals: FloatArray,
        slopes: tuple[FloatArray, FloatArray],
        penalty: Penalty,
        movable: BoolArray,
        linear: FloatArray | float = 0.0,
        ceiling: float = np.inf,
    ) -> "ReducedProblem":
        """The problem in steps from the coefficients `origin`, at which the rows have these residuals.

        `ceiling` is any objective that has been reached: no L1 term of the optimum can exceed it.
        """
        largest = np.divide(ceiling, penalty.l1, out=np.full(len(origin), np.inf), where=penalty.l1 > 0)
        axes = np.flatnonzero(((penalty.l1 > 0) | penalty.nonnegative) & movable)
        return cls(
            X.compact(),
            axes,
            np.concatenate([residuals, -origin[axes]]),
            np.concatenate([slopes[0], -penalty.l1[axes]]),
            np.concatenate([slopes[1], np.where(penalty.nonnegative, np.inf, penalty.l1)[axes]]),
            np.minimum(-slopes[0], slopes[1]),
            linear - penalty.l2 * origin,
            penalty.l2,
            movable,
            largest + np.abs(origin),
        )

    def box_constrained(self, radius: float, least_residual: float = 0.0) -> "ReducedProblem":
        """With each column's step limited to changing a typical prediction by `radius`, so that a minimum exists.

        The interior point starts as if a typical residual were at least `least_residual`.
        """
        columns = np.flatnonzero(self.movable)
        reach, zero, bound = radius / self.scale[columns], np.zeros(len(columns)), np.full(len(columns), np.inf)
        return replace(
            self,
            axes=np.concatenate([self.axes, columns, columns]),
            residuals=np.concatenate([self.residuals, reach, -reach]),
            lower=np.concatenate([self.lower, -bound, zero]),
            upper=np.concatenate([self.upper, zero, bound]),
            least_loss=least_residual * float(self.smaller_slopes.mean()),
        )

    def keeping(self, kept: BoolArray, duals: FloatArray) -> "ReducedProblem":
        """The problem in the `kept` rows, with the others held at `duals`."""
        rows = len(self.X)
        linear = self.linear + self.transposed_times(np.where(kept, 0.0, duals))
        per_row = (self.residuals[kept], self.lower[kept], self.upper[kept], self.smaller_slopes[kept[:rows]])
        X = self.X if kept[:rows].all() else self.X.take(np.flatnonzero(kept[:rows]))
        return ReducedProblem(X, self.axes[kept[rows:]], *per_row, linear, self.l2, self.movable, self.farthest)

    @cached_property
    def scale(self) -> FloatArray:
        """Each column's root mean square, or 1 for a column of zeros."""
        squares = self.X.squares() / max(len(self.X), 1)
        return np.sqrt(np.where(squares > 0, squares, 1.0))

    @cached_property
    def has_l2(self) -> bool:
        return bool(self.l2.any())

    def to_array(self) -> FloatArray:
        return np.vstack([self.X.to_array(), np.eye(self.X.width)[self.axes]])

    def times(self, step: FloatArray) -> FloatArray:
        product = self.X.times(step)
        return np.concatenate([product, step[self.axes]]) if len(self.axes) else product

    def transposed_times(self, values: FloatArray) -> FloatArray:
        product = self.X.transposed_times(values[: len(self.X)])
        return product + self._by_axis(values) if len(self.axes) else product

    def curvature(self, weights: FloatArray) -> Gram:
        """Aᵀ·diag(weights)·A + diag(l2)."""
        gram = self.X.gram_parts(weights[: len(self.X)])
        return gram.plus_diagonal(self.l2 + self._by_axis(weights)) if len(self.axes) or self.has_l2 else gram

    def _by_axis(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.axes, values[len(self.X) :], self.X.width).astype(float, copy=False)

    def dual_residual(self, step: FloatArray, duals: FloatArray) -> FloatArray:
        """How far each column's dual equation is from holding: zero at the optimum."""
        dual_residual = self.transposed_times(duals) + self.linear
        return dual_residual - self.l2 * step if self.has_l2 else dual_residual

    def dual_tolerance(self, duals: FloatArray) -> FloatArray:
        """How far rounding can leave each dual equation from holding."""
        rows = len(self.X)
        # By norms and not term by term, since a large column's rounding reaches the rare columns that add up to it.
        sizes = (np.linalg.norm(duals[:rows]) * rows**0.5 + self.smaller_slopes.mean()) * self.scale
        return _DUAL_TOLERANCE * (sizes + np.abs(self.linear) + self._by_axis(np.abs(duals)))

    def infeasibility_cost(self, step: FloatArray, duals: FloatArray) -> float:
        """What the dual equations add to the gap: infinity if one with no penalty fails by more than rounding."""
        dual_residual = self.dual_residual(step, duals)
        failed = ~(np.abs(dual_residual) <= self.dual_tolerance(duals)) & self.movable
        if not failed.any():
            return 0.0
        errors, l2 = np.abs(dual_residual[failed]), self.l2[failed]
        by_l2 = np.divide(errors**2, 2 * l2, out=np.full(len(l2), np.inf), where=l2 > 0)
        return float(np.minimum(by_l2, errors * (self.farthest + np.abs(step))[failed]).sum())

    def slackness(self, residuals: FloatArray, duals: FloatArray, rounding: float) -> FloatArray:
        """What each row adds to the gap. A residual within `rounding` of a forbidden side counts as on the plane."""
        slopes = np.where(residuals > 0, self.upper, self.lower)
        if (forbidden := np.isinf(slopes)).any():
            within_margin = forbidden & (np.abs(residuals) <= FEASIBILITY_MARGIN * rounding / self.row_scale)
            slopes[within_margin] = -np.where(residuals > 0, self.lower, self.upper)[within_margin]
        return np.abs((slopes - duals) * residuals)

    @cached_property
    def row_scale(self) -> FloatArray:
        """What turns each row's residual into the target's units."""
        return np.concatenate([np.ones(len(self.X)), self.scale[self.axes]])

    def gap(self, duals: FloatArray, rounding: float) -> float:
        """The objective at a step of zero, less the dual objective at `duals`: a bound on the distance from optimal."""
        duals = duals.copy()
        # Where there is no L2 penalty to share it, a row of the identity takes up its column's dual residual.
        dual_residual = self.dual_residual(np.zeros(self.X.width), duals) * (self.l2 == 0)
        duals[len(self.X) :] -= dual_residual[self.axes]
        duals = np.clip(duals, self.lower, self.upper)
        slackness = self.slackness(self.residuals, duals, rounding).sum()
        return float(slackness) + self.infeasibility_cost(np.zeros(self.X.width), duals)


# A fit is nearly perfect when its objective is below this share of the constant model's.
_NEARLY_PERFECT = 1e-4
# A row counts as tied to the plane within this many times the jitter.
TIED = 1e4


@dataclass(frozen=True)
class PinballSlopes:
    """The pinball loss as its dual sees it: a slope on either side. For q of 0 or 1, |r| with one side forbidden."""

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
class QuantileProblem:
    """Minimise Σ weight·loss + penalty, on conditioned rows."""

    data: Conditioned
    loss: PinballSlopes
    penalty: Penalty  # already multiplied by the total weight
    total_weight: float

    def reduce(
        self, block: Block, origin: FloatArray, residuals: FloatArray, linear: FloatArray | None = None
    ) -> ReducedProblem:
        """The problem in the rows of `block`; `linear` is Xᵀ·duals over the other rows, if there are any."""
        parts = (origin, block.X, residuals, self.loss.slopes(block), self.penalty, self.data.needed)
        if linear is not None:
            return ReducedProblem.around(*parts, linear=linear)
        if self.loss.is_one_sided or not self.penalty.l1.any():
            return ReducedProblem.around(*parts)
        return ReducedProblem.around(*parts, ceiling=self.objective(block, origin, residuals))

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


def rounded(values: FloatArray, errors: FloatArray) -> FloatArray:
    """Each value, or a number within its error that is at least three digits shorter than the error allows."""
    places = np.clip(-np.ceil(np.log10(np.maximum(errors, 1e-300))) - 3, -22, 22)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    short = np.rint(values * up / down) * down / up
    return np.where(np.abs(short - values) <= errors, short, values)
