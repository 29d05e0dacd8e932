"""SciPy's optimisers: as a start for an exact solver, and for a loss of which only values and gradients are known.

SciPy's methods stop short on unscaled problems and report success. So each run gets variables and an objective of
unit size, and an answer counts only once a second run, started some way off, ends at the same value.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, ranked
from linfit.models.base.errors import SolverError
from linfit.models.solvers.conditioning import condition, robust_least_squares
from linfit.models.solvers.linalg import inverse_of_lower, ridged_cholesky
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

# From coefficients to the objective and its gradient.
Objective = Callable[[FloatArray], tuple[float, FloatArray]]
# From targets and predictions to each row's loss, and its slope in the prediction.
RowLoss = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def _settings(method: str, precision: float) -> dict[str, float]:
    """SciPy's own tolerances are absolute and loose. These suit an objective and variables of about unit size."""
    if method == "TNC":
        return {"ftol": precision, "xtol": 1e-15, "gtol": 1e-12, "maxfun": 5000}
    return {"ftol": precision, "maxiter": 1000} | ({"gtol": 1e-12, "maxls": 50} if method == "L-BFGS-B" else {})


def _run_scipy(
    objective: Objective, start: FloatArray, nonnegative: BoolArray, method: str, precision: float | None = None
) -> tuple[FloatArray, int]:
    """The best point that SciPy visits, which is never worse than `start`, and its number of iterations."""
    from scipy.optimize import Bounds, minimize

    lowest = np.where(nonnegative, 0.0, -np.inf)
    best_value, best_point = np.inf, start

    def watched(point: FloatArray) -> tuple[float, FloatArray]:
        nonlocal best_value, best_point
        point = np.maximum(point, lowest)
        value, gradient = objective(point)
        if value < best_value:
            best_value, best_point = value, point
        return value, gradient

    bounds = Bounds(lowest, np.inf) if nonnegative.any() else None
    options = None if precision is None else _settings(method, precision)
    # A line search may try points where the loss overflows, or step a rounding error past a bound.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = minimize(watched, start, jac=True, method=method, bounds=bounds, options=options)
    return best_point, int(result.get("nit", 0))


def scipy_start(rows: Rows, loss: RowLoss, penalty: Penalty, method: str) -> FloatArray:
    """SciPy's answer to mean(loss) + penalty, for an exact solver to finish from."""

    def objective(coef: FloatArray) -> tuple[float, FloatArray]:
        def sums(block: Block) -> tuple[float, float, FloatArray]:
            weights = weights_of(block)
            values, slopes = loss(block.y, block.X.times(coef))
            return weights.sum(), float(weights @ values), block.X.transposed_times(weights * slopes)

        total, value, gradient = rows.sum(sums)
        return value / total + penalty.value(coef), gradient / total + penalty.l1 * np.sign(coef) + penalty.l2 * coef

    return _run_scipy(objective, np.zeros(rows.width), penalty.nonnegative, method)[0]


_NEARLY_PERFECT = 1e-6
_AT_BOUND = 1e-10
_FULL_PRECISION = 1e-15
_MAX_RUNS = 12
# SLSQP keeps a whole Hessian, and so gets past the corners of losses at which the other methods halt.
_RUNS_BEFORE_SLSQP = 3
_UNBOUNDED = -1e100
# The changes in the loss at which the first two runs from least squares stop.
_QUICK_PRECISIONS = (1e-12, 1e-10)
# In a longer run, a small change in the loss says little about what is left. Past the second, TNC and L-BFGS-B creep.
_SHORT_ITERATIONS, _CREEPING_ITERATIONS = 20, 200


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


class ScipySearch:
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
        # Coefficients with a corner cannot be decorrelated, so their runs are never short.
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

        With a `precision`, it trusts the curvature that was measured at least squares.
        """
        penalty = self._penalty
        if precision:
            self._reach = (size / self._curvature) ** 0.5
            basis, columns, signs = self._variables(used, self._curvature)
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
                # A high value that the line search can back away from.
                return 1e6, point - first
            return (value - start.value) / size, slopes / size

        moved = first + jump * self._random.standard_normal(len(first)) / np.sqrt(len(first))
        moved[bounded] = np.abs(moved[bounded])
        point, iterations = _run_scipy(objective, moved, bounded, method, precision or _FULL_PRECISION)
        point = np.where(bounded & (point < _AT_BOUND), 0.0, point)
        return replace(self.at(origin + basis @ point), iterations=iterations)

    def require_true_gradient(self, near: Run, size: float) -> None:
        """With a wrong gradient, runs can agree on the wrong point."""
        for _ in range(3):
            direction = self._reach * self._direction(self.conditioned.needed)
            coef = near.coef + 0.3 * direction
            low, high = (self._loss.value(coef + h * direction) for h in (-1e-3, 1e-3))
            measured, claimed = (high - low) / 2e-3, self._loss.gradient(coef) @ direction
            # One agreement is enough, because a corner or an overflow can spoil a difference.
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


def minimize_black_box(rows: Rows, loss: BlackBox, penalty: Penalty, method: str) -> Solution:
    """Minimise loss + penalty. `rows` are those that the loss is about, and serve to choose variables and a start."""
    with np.errstate(all="ignore"):
        search = ScipySearch(rows, loss, penalty)
        best = search.at(np.zeros(rows.width))
        if not np.isfinite(best.value):
            raise SolverError("The loss is not finite when every coefficient is 0, which is where the search starts.")
        if near := search.near_least_squares(best):
            return _until_runs_agree(search, *near, method, is_near=True)
        for _ in range(2 * rows.intercept):
            best = search.run(best, abs(best.value) or 1.0, method, np.arange(rows.width) == 0)
        return _until_runs_agree(search, best, best.value, method, is_near=False)


def _until_runs_agree(search: ScipySearch, best: Run, baseline: float, method: str, is_near: bool) -> Solution:
    needed, iterations = search.conditioned.needed, 0
    for count in range(_MAX_RUNS):
        size = size_of(best.value, baseline)
        method = method if count < _RUNS_BEFORE_SLSQP else "SLSQP"
        if is_near and count < 2 and iterations <= _SHORT_ITERATIONS:
            found = search.run(best, size, method, needed, 0.01 * count, _QUICK_PRECISIONS[count])
        else:
            found = search.run(best, size, method, needed, 0.1 * 0.5**count if count else 0.0)
        iterations += found.iterations
        difference = abs(found.value - best.value) / size
        best = min(best, found, key=lambda run: run.value)
        if best.value < _UNBOUNDED:
            raise SolverError("SciPy did not converge: the loss falls without end. Check its signs.")
        if count and difference <= TOLERANCE and (method == "SLSQP" or found.iterations <= _CREEPING_ITERATIONS):
            search.require_true_gradient(best, size)
            return Solution(best.coef, best.value, None, max(1, iterations), search.conditioned.unused(best.coef))
    search.require_true_gradient(best, size)
    raise SolverError(
        f"SciPy did not converge: after {_MAX_RUNS} runs, its answers still differ by {difference:.1e} of the loss. "
        "Check that the loss has a minimum, and round off its corners if it has any."
    )
