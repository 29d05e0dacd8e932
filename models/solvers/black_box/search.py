"""Single runs of SciPy in well-scaled variables, and the probes of the loss that choose those."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linfit.models.errors import SolverError
from linfit.models.solvers.arrays import BoolArray, FloatArray, ranked
from linfit.models.solvers.conditioning import condition, robust_least_squares
from linfit.models.solvers.rows import Rows
from linfit.models.solvers.scipy_start import run_scipy
from linfit.models.solvers.solution import Penalty
from linfit.models.solvers.triangular import inverse_of_lower, ridged_cholesky

_NEARLY_PERFECT = 1e-6
_AT_BOUND = 1e-10
_FULL_PRECISION = 1e-15


@dataclass(frozen=True)
class BlackBox:
    value: Callable[[FloatArray], float]
    gradient: Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class Run:
    coef: FloatArray
    value: float
    iterations: int = 0


def size_of(value: float, baseline: float) -> float:
    """A large change in a loss that stands at `value`, and at `baseline` for the constant model."""
    return max(abs(value), _NEARLY_PERFECT * (baseline - value)) or 1.0


class Search:
    def __init__(self, rows: Rows, loss: BlackBox, penalty: Penalty) -> None:
        self._loss, self._penalty = loss, penalty
        self.conditioned = conditioned = condition(rows, penalty, 5000 + 100 * rows.width)
        self._gram = conditioned.gram / len(conditioned.sample)
        self._restore = conditioned.change.restore(np.eye(rows.width))
        self._random = np.random.default_rng(0)
        self._reach = 1.0  # how far the predictions must move for the loss to change by about half its size
        self._curvature = 0.0  # of the loss in each prediction, where `near_least_squares` has measured it

    def at(self, coef: FloatArray) -> Run:
        return Run(coef, self._loss.value(coef) + self._penalty.value(coef))

    def near_least_squares(self, zero: Run) -> tuple[Run, float] | None:
        """That start and the constant model's loss, if the loss is low and curved there, as most are."""
        sample, needed = self.conditioned.sample, self.conditioned.needed
        # Coefficients with a corner cannot be decorrelated, so their runs are never brisk.
        if self._penalty.l1.any() or self._penalty.nonnegative.any():
            return None
        plane = robust_least_squares(self.conditioned, 0.5)
        spread = ranked(np.abs(sample.y - sample.X.times(plane)), 0.5)
        start = self.at(self._restore @ plane)
        constant = self.at(ranked(sample.y, 0.5) * (np.arange(len(plane)) == 0)) if sample.X.intercept else zero
        if not (start.value < (baseline := min(zero.value, constant.value)) and spread):
            return None
        probe = 0.2 * spread * self._direction(needed)
        ends = self._loss.value(start.coef + probe) + self._loss.value(start.coef - probe)
        bend = ends - 2 * (start.value - self._penalty.value(start.coef))
        if not 1e-4 < bend / size_of(start.value, baseline) < 1:
            return None
        self._curvature = bend / (0.2 * spread) ** 2
        return start, baseline

    def run(
        self, start: Run, size: float, method: str, used: BoolArray, jump: float = 0.0, precision: float | None = None
    ) -> Run:
        """One run of SciPy over the `used` columns, from `jump` away. `size` is a large change in the loss.

        With a `precision`, it trusts the curvature that was measured at least squares, over all the needed columns.
        """
        penalty = self._penalty
        if precision:
            self._reach = (size / self._curvature) ** 0.5
            basis, columns, signs = self._trusted_variables
        else:
            self._measure_reach(start.coef, self._direction(used), size)
            basis, columns, signs = self._variables(used, size / self._reach**2)
        basis = basis * size**0.5
        # An L1 term is smooth in a coefficient's positive and negative parts, and a bound gives the exact zero.
        bounded = np.arange(basis.shape[1]) >= basis.shape[1] - len(columns)
        units, first = np.abs(basis[columns, bounded]), np.zeros(len(bounded))
        first[bounded] = np.maximum(signs * start.coef[columns], 0.0) / units
        origin, costs = start.coef - basis @ first, penalty.l1[columns] * units
        origin[columns] = 0.0
        has_l2 = penalty.l2.any()

        def objective(point: FloatArray) -> tuple[float, FloatArray]:
            coef = origin + basis @ point
            value, slopes = self._loss.value(coef), self._loss.gradient(coef)
            if has_l2:
                value, slopes = value + 0.5 * float(penalty.l2 @ coef**2), slopes + penalty.l2 * coef
            slopes = slopes @ basis
            if len(costs):
                value += costs @ point[bounded]
                slopes[bounded] += costs
            # The coefficients' squares count too, since `at` takes them even where there is no penalty.
            if not math.isfinite(value + slopes.sum() + coef @ coef):
                # A wall that the line search can back away from.
                return 1e6, point - first
            return (value - start.value) / size, slopes / size

        moved = first + jump * self._random.standard_normal(len(first)) / np.sqrt(len(first))
        moved[bounded] = np.abs(moved[bounded])
        result = run_scipy(objective, moved, bounded, method, precision or _FULL_PRECISION)
        point = np.where(bounded & (result.point < _AT_BOUND), 0.0, result.point)
        return replace(self.at(origin + basis @ point), iterations=result.iterations)

    def require_true_gradient(self, near: Run, size: float) -> None:
        """With a wrong gradient, runs can agree on the wrong point."""
        for _ in range(3):
            direction = self._reach * self._direction(self.conditioned.needed)
            coef = near.coef + 0.3 * direction
            low, high = (self._loss.value(coef + h * direction) for h in (-1e-3, 1e-3))
            measured, claimed = (high - low) / 2e-3, self._loss.gradient(coef) @ direction
            # One agreement is enough, because a corner or a wall can spoil a difference.
            if not abs(measured - claimed) > 0.01 * abs(measured) + 1e-7 * size:
                return
        raise SolverError(
            f"The gradient does not match the loss: along one line it gives a slope of {claimed:.4g}, "
            f"where the loss changes by {measured:.4g}. Correct the gradient function."
        )

    def _direction(self, used: BoolArray) -> FloatArray:
        """A random change of the coefficients that moves the predictions by 1."""
        shares = self._random.uniform(-1.0, 1.0, len(used))
        change = (shares + 0.5 * np.sign(shares)) * used / self.conditioned.scale
        return self._restore @ change / (np.sqrt(abs(change @ self._gram @ change)) or 1.0)

    def _measure_reach(self, coef: FloatArray, direction: FloatArray, size: float) -> None:
        """Find how far the predictions must move for the loss to change by half of `size`, to a factor of 3."""
        value = self._loss.value(coef)

        def is_far() -> bool:
            changes = [self._loss.value(coef + side * self._reach * direction) - value for side in (-1, 1)]
            return not np.abs(changes).max() < size / 2

        before, was_far = self._reach, is_far()
        for _ in range(80):
            self._reach *= 1 / 3 if was_far else 3
            if is_far() != was_far:
                return
        self._reach = before

    @cached_property
    def _trusted_variables(self) -> tuple[FloatArray, np.ndarray, FloatArray]:
        return self._variables(self.conditioned.needed, self._curvature)

    def _variables(self, used: BoolArray, curvature: float) -> tuple[FloatArray, np.ndarray, FloatArray]:
        """A basis in which the Hessian is near the identity, if the loss has this `curvature` in each prediction.

        Its last vectors each move one coefficient that has a corner at zero: the `columns`, towards the `signs`.
        """
        penalty = self._penalty
        hessian = curvature * self._gram + np.diag(penalty.l2)
        unit = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        hessian *= unit * unit[:, None]
        kinked = used & ((penalty.l1 > 0) | penalty.nonnegative)
        free, two_sided = np.flatnonzero(used & ~kinked), np.flatnonzero(kinked & ~penalty.nonnegative)
        columns = np.concatenate([np.flatnonzero(kinked), two_sided])
        signs = np.where(np.arange(len(columns)) < kinked.sum(), 1.0, -1.0)
        whitener = inverse_of_lower(ridged_cholesky(hessian[free][:, free]))
        shared = whitener @ hessian[free][:, columns]
        lengths = signs / np.sqrt(np.maximum(1 - (shared**2).sum(axis=0), 1e-6))
        basis = np.zeros((len(used), len(free) + len(columns)))
        basis[free] = np.hstack([whitener.T, -(whitener.T @ shared) * lengths])
        basis[columns, len(free) + np.arange(len(columns))] = lengths
        return self._restore @ (basis * unit[:, None]), columns, signs
