"""The one place that runs `scipy.optimize.minimize`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.solution import Penalty

# From coefficients to the objective and its gradient.
Objective = Callable[[FloatArray], tuple[float, FloatArray]]
# From targets and predictions to each row's loss, and its slope in the prediction.
RowLoss = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True)
class ScipyResult:
    point: FloatArray
    iterations: int


def _settings(method: str, precision: float) -> dict[str, float]:
    """SciPy's own tolerances are absolute and loose. These suit an objective and variables of about unit size."""
    if method == "TNC":
        return {"ftol": precision, "xtol": 1e-15, "gtol": 1e-12, "maxfun": 5000}
    return {"ftol": precision, "maxiter": 1000} | ({"gtol": 1e-12, "maxls": 50} if method == "L-BFGS-B" else {})


def run_scipy(
    objective: Objective, start: FloatArray, nonnegative: BoolArray, method: str, precision: float | None = None
) -> ScipyResult:
    """The best point that SciPy visits, which is never worse than `start`. It may be far from the optimum."""
    from scipy.optimize import Bounds, minimize

    lowest = np.where(nonnegative, 0.0, -np.inf)
    best_value, best_point = np.inf, start

    # SciPy's own sharing of one call between value and gradient (jac=True) costs as much as a small loss does.
    @lru_cache(maxsize=1)
    def watched(packed: bytes) -> tuple[float, FloatArray]:
        nonlocal best_value, best_point
        point = np.maximum(np.frombuffer(packed), lowest)
        value, gradient = objective(point)
        if value < best_value:
            best_value, best_point = value, point
        return value, gradient

    bounds = Bounds(lowest, np.inf) if nonnegative.any() else None
    # A line search may try points where the loss overflows, or step a rounding error past a bound.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        options = None if precision is None else _settings(method, precision)
        result = minimize(
            lambda point: watched(point.tobytes())[0],
            start,
            jac=lambda point: watched(point.tobytes())[1],
            method=method,
            bounds=bounds,
            options=options,
        )
    return ScipyResult(best_point, int(result.get("nit", 0)))


def scipy_start(rows: Rows, loss: RowLoss, penalty: Penalty, method: str) -> FloatArray:
    """SciPy's answer to mean(loss) + penalty, for an exact solver to finish from."""

    def objective(coef: FloatArray) -> tuple[float, FloatArray]:
        def sums(block: Block) -> tuple[float, float, FloatArray]:
            weights = weights_of(block)
            values, slopes = loss(block.y, block.X.times(coef))
            return weights.sum(), float(weights @ values), block.X.transposed_times(weights * slopes)

        total, value, gradient = rows.sum(sums)
        return value / total + penalty.value(coef), gradient / total + penalty.l1 * np.sign(coef) + penalty.l2 * coef

    return run_scipy(objective, np.zeros(rows.width), penalty.nonnegative, method).point
