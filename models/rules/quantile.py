"""The quantile loss: smoothed while most of the rules are found, and then exact."""

from dataclasses import dataclass, replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.rules.binning import Cases
from linfit.models.rules.objectives import EXACT, Objective, Restricted, l1_penalty
from linfit.models.rules.pool import Pool
from linfit.models.solvers.quantile.solver import QuantileSolver
from linfit.models.solvers.quantile.task import pinball
from linfit.models.solvers.rows import Rows
from linfit.models.solvers.solution import require_optimum

_LEAST_WIDTH = 1e-3
# Far from the corner the true curvature vanishes, and Newton's steps overshoot. So this share is added of the
# curvature that would never overshoot, that of iteratively reweighted least squares.
_STEADYING = 0.1
# A share of the width, since the smoothed optimum is only a guide.
_LEAST_PRECISION = 0.05


def _coarse(y: FloatArray) -> FloatArray:
    """The leading 29 bits (Veltkamp's splitting), which do not depend on the target's units.

    This loss often has many optima, and the last bits would decide among them, and so which rules are found.
    """
    scaled = y * (2.0**24 + 1)
    return scaled - (scaled - y)


@dataclass(frozen=True)
class _Rounded:
    """The pinball loss with its corner rounded off: √(r² + width²) − width stands for |r|."""

    quantile: float
    width: float = 1.0

    def derivatives(self, y: FloatArray, prediction: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        residuals = _coarse(y) - prediction
        squares = residuals * residuals + self.width**2
        lengths, tilts = np.sqrt(squares), np.abs(self.quantile - (residuals < 0))
        reweighted = tilts / lengths
        return (
            tilts * (lengths - self.width),
            -residuals * reweighted,
            (self.width**2 / squares + _STEADYING) * reweighted,
        )


@dataclass(frozen=True)
class Pinball(Objective):
    """mean(pinball) / scale + penalty, as a linear program.

    The scale is half the standard deviation of the slope. Half its mean size, as for the other losses, is the same
    at the median, but at an outer quantile it would let a single row pay for a rule.
    """

    loss: _Rounded

    @classmethod
    def at(cls, quantile: float) -> "Pinball":
        return cls(_Rounded(quantile), (quantile * (1 - quantile)) ** 0.5 / 2)

    def constant(self, cases: Cases) -> float:
        return weighted_quantile(_coarse(cases.y), cases.weights, self.loss.quantile)

    def losses(self, y: FloatArray, scores: FloatArray) -> FloatArray:
        return pinball(y - scores, self.loss.quantile) / self.scale

    def stand_in(self) -> Objective:
        return _SmoothedPinball(self.loss, self.scale)

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        return self._solve(pool, pool.columns.rows.transformed(lambda block: replace(block, y=_coarse(block.y))), costs)

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        return self._solve(pool, pool.columns.rows, 0 * costs)

    def _solve(self, pool: Pool, rows: Rows, costs: FloatArray) -> Restricted:
        cases, quantile, penalty = pool.cases, self.loss.quantile, l1_penalty(costs * self.scale)
        # From cold, because a start that passes through most of the cases puts the interior point on its boundary.
        solution, duals = QuantileSolver(rows, penalty).solve_with_duals(quantile)
        require_optimum(solution.gap)
        coef, gradient = solution.coef, -duals / self.scale
        scores = pool.columns.scores(coef)
        objective = float(cases.shares @ self.losses(cases.y, scores) + costs @ np.abs(coef))
        # The exact loss has no curvature to judge terms by when a table is trimmed.
        curvatures = self._rounded(pool, scores).derivatives(cases.y, scores)[2]
        hessian = pool.columns.gram(curvatures * cases.shares / self.scale, gradient).gram
        return Restricted(pool.with_coef(coef), objective, gradient, hessian, exact=True)

    def _rounded(self, pool: Pool, scores: FloatArray) -> _Rounded:
        """Over half as many cases as lie beyond the quantile, and enough of them to pin down every term."""
        quantile, distances = self.loss.quantile, np.abs(_coarse(pool.cases.y) - scores)
        count = int(min(quantile, 1 - quantile) * len(distances) / 2)
        rank = min(max(count, 2 * int(np.count_nonzero(pool.coef))), len(distances) // 2)
        return _Rounded(quantile, max(float(np.partition(distances, rank)[rank]), _LEAST_WIDTH))


@dataclass(frozen=True)
class _SmoothedPinball(Pinball):
    def stand_in(self) -> Objective:
        return self

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        return self.solve(pool, 0 * costs)

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        rounded = self._rounded(pool, pool.scores())
        smooth = Objective(rounded, self.scale, max(self.precision, _LEAST_PRECISION) * rounded.width, is_guide=True)
        return smooth.solve(pool, costs, steps)


def weighted_quantile(values: FloatArray, weights: FloatArray, level: float) -> float:
    # The margin keeps a level that falls exactly between two rows from following the rounding of the weights' sum.
    return float(np.quantile(values, level * (1 - 1e-10), weights=weights, method="inverted_cdf"))


def robustly_standardized(values: FloatArray, weights: FloatArray) -> tuple[float, FloatArray, float]:
    """As `standardized`, but by medians, since this loss lets outliers be as wild as they like."""
    median = weighted_quantile(values, weights, 0.5)
    centred = values - median
    apart = centred != 0
    size = weighted_quantile(np.abs(centred[apart]), weights[apart], 0.5) if apart.any() else 1.0
    return median, centred / size, size
