"""A sum of hinges held in memory, and the duality gap of any answer to it.

With r = residuals − A·step, the problem is to minimise

    Σ max(lower·r, upper·r) − linear·step + ½ Σ l2·step².

Its dual has one value per row, between that row's slopes. An infinite slope forbids that side. A is the data's
rows followed by rows of the identity, which is how L1 penalties and bounds become hinges too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.solution import Penalty

# A dual equation holds if it is off by less than this share of its column's norm times that of the duals.
_BALANCE = 1e-13
# A row may be on a forbidden side by this many times a typical residual's rounding error.
FORGIVEN = 30.0


@dataclass(frozen=True)
class Hinges:
    X: Matrix
    axes: IntArray  # the column that each row of the identity picks
    residuals: FloatArray
    lower: FloatArray
    upper: FloatArray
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
    ) -> "Hinges":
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
            linear - penalty.l2 * origin,
            penalty.l2,
            movable,
            largest + np.abs(origin),
        )

    def walled(self, radius: float, least_residual: float = 0.0) -> "Hinges":
        """With each column's step limited to changing a typical prediction by `radius`, so that a minimum exists.

        The interior point starts as if a typical residual were at least `least_residual`.
        """
        columns = np.flatnonzero(self.movable)
        reach, zero, wall = radius / self.scale[columns], np.zeros(len(columns)), np.full(len(columns), np.inf)
        return replace(
            self,
            axes=np.concatenate([self.axes, columns, columns]),
            residuals=np.concatenate([self.residuals, reach, -reach]),
            lower=np.concatenate([self.lower, -wall, zero]),
            upper=np.concatenate([self.upper, zero, wall]),
            least_loss=least_residual * float(self.gentler.mean()),
        )

    def keeping(self, kept: BoolArray, duals: FloatArray) -> "Hinges":
        """The problem in the `kept` rows, with the others held at `duals`."""
        rows = len(self.X)
        linear = self.linear + self.transposed_times(np.where(kept, 0.0, duals))
        per_row = (self.residuals[kept], self.lower[kept], self.upper[kept])
        X = self.X if kept[:rows].all() else self.X.take(np.flatnonzero(kept[:rows]))
        return Hinges(X, self.axes[kept[rows:]], *per_row, linear, self.l2, self.movable, self.farthest)

    @cached_property
    def scale(self) -> FloatArray:
        """Each column's root mean square, or 1 for a column of zeros."""
        squares = self.X.squares() / max(len(self.X), 1)
        return np.sqrt(np.where(squares > 0, squares, 1.0))

    @cached_property
    def gentler(self) -> FloatArray:
        """The size of each data row's gentler slope."""
        return np.minimum(-self.lower[: len(self.X)], self.upper[: len(self.X)])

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

    def curvature(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Aᵀ·diag(weights)·A + diag(l2), as `System` takes it."""
        left, diagonal = self.X.gram_parts(weights[: len(self.X)])
        return left, diagonal + self.l2 + self._by_axis(weights) if len(self.axes) or self.has_l2 else diagonal

    def _by_axis(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.axes, values[len(self.X) :], self.X.width).astype(float, copy=False)

    def imbalance(self, step: FloatArray, duals: FloatArray) -> FloatArray:
        """The dual equations, one per column. They are zero at the optimum."""
        imbalance = self.transposed_times(duals) + self.linear
        return imbalance - self.l2 * step if self.has_l2 else imbalance

    def imbalance_cost(self, step: FloatArray, duals: FloatArray) -> float:
        """What the dual equations add to the gap: infinity if one with no penalty fails by more than rounding."""
        rows = len(self.X)
        # By norms and not term by term, since a large column's rounding reaches the rare columns that add up to it.
        sizes = (np.linalg.norm(duals[:rows]) * rows**0.5 + self.gentler.mean()) * self.scale
        sizes += np.abs(self.linear) + self._by_axis(np.abs(duals))
        imbalance = self.imbalance(step, duals)
        failed = ~(np.abs(imbalance) <= _BALANCE * sizes) & self.movable
        if not failed.any():
            return 0.0
        errors, l2 = np.abs(imbalance[failed]), self.l2[failed]
        by_l2 = np.divide(errors**2, 2 * l2, out=np.full(len(l2), np.inf), where=l2 > 0)
        return float(np.minimum(by_l2, errors * (self.farthest + np.abs(step))[failed]).sum())

    def slackness(self, residuals: FloatArray, duals: FloatArray, rounding: float) -> FloatArray:
        """What each row adds to the gap. A residual within `rounding` of a forbidden side counts as on the plane."""
        slopes = np.where(residuals > 0, self.upper, self.lower)
        if (forbidden := np.isinf(slopes)).any():
            forgiven = forbidden & (np.abs(residuals) <= FORGIVEN * rounding / self.row_scale)
            slopes[forgiven] = -np.where(residuals > 0, self.lower, self.upper)[forgiven]
        return np.abs((slopes - duals) * residuals)

    @cached_property
    def row_scale(self) -> FloatArray:
        """What turns each row's residual into the target's units."""
        return np.concatenate([np.ones(len(self.X)), self.scale[self.axes]])

    def gap(self, duals: FloatArray, rounding: float) -> float:
        """The objective at a step of zero, less the dual objective at `duals`: a bound on the distance from optimal."""
        duals = duals.copy()
        # Where there is no L2 penalty to share it, a row of the identity takes up its column's imbalance.
        imbalance = self.imbalance(np.zeros(self.X.width), duals) * (self.l2 == 0)
        duals[len(self.X) :] -= imbalance[self.axes]
        duals = np.clip(duals, self.lower, self.upper)
        slackness = self.slackness(self.residuals, duals, rounding).sum()
        return float(slackness) + self.imbalance_cost(np.zeros(self.X.width), duals)
