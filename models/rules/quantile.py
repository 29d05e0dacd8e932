"""The quantile loss: smoothed while most of the rules are found, and then exact."""

from dataclasses import dataclass, replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.families import Derivatives, Pinball, SmoothedPinball
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.objectives import EXACT, Objective, Restricted, l1_penalty
from linfit.models.rules.pool import Pool
from linfit.models.solvers.quantile.solver import QuantileSolver
from linfit.models.solvers.rows import Rows
from linfit.models.solvers.solution import require_optimum

_LEAST_WIDTH = 1e-3
# A share of the width, since the smoothed optimum is only a guide.
_LEAST_PRECISION = 0.05


def _coarse(y: FloatArray) -> FloatArray:
    """The leading 29 bits (Veltkamp's splitting), which do not depend on the target's units.

    This loss often has many optima, and the last bits would decide among them, and so which rules are found.
    """
    scaled = y * (2.0**24 + 1)
    return scaled - (scaled - y)


@dataclass(frozen=True)
class _Rounded(SmoothedPinball):
    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        return super().derivatives(_coarse(y), score)


@dataclass(frozen=True)
class QuantileObjective(Objective):
    """mean(pinball) / scale + penalty, as a linear program.

    The scale is half the standard deviation of the slope. Half its mean size, as for the other losses, is the same
    at the median, but at an outer quantile it would let a single row pay for a rule.
    """

    family: Pinball

    @classmethod
    def of(cls, family: Pinball) -> "QuantileObjective":
        return cls(family, (family.quantile * (1 - family.quantile)) ** 0.5 / 2)

    def constant(self, data: BinnedData) -> float:
        return self.family.best_constant(_coarse(data.y), data.weights)

    def stand_in(self) -> Objective:
        return _Smoothed(self.family, self.scale)

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        return self._solve(pool, pool.columns.rows.transformed(lambda block: replace(block, y=_coarse(block.y))), costs)

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        return self._solve(pool, pool.columns.rows, 0 * costs)

    def _solve(self, pool: Pool, rows: Rows, costs: FloatArray) -> Restricted:
        data, quantile, penalty = pool.data, self.family.quantile, l1_penalty(costs * self.scale)
        # From cold, because a start that passes through most of the rows puts the interior point on its boundary.
        solution, duals = QuantileSolver(rows, penalty).solve_with_duals(quantile)
        require_optimum(solution.gap)
        coef, gradient = solution.coef, -duals / self.scale
        scores = pool.columns.scores(coef)
        objective = float(data.shares @ self.losses(data.y, scores) + costs @ np.abs(coef))
        # The exact loss has no curvature to judge terms by when a table is trimmed.
        curvatures = self._rounded(pool, scores).derivatives(data.y, scores)[2]
        hessian = pool.columns.gram(curvatures * data.shares / self.scale, gradient).gram
        return Restricted(pool.with_coef(coef), objective, gradient, hessian, exact=True)

    def _rounded(self, pool: Pool, scores: FloatArray) -> _Rounded:
        """Over half as many rows as lie beyond the quantile, and enough of them to pin down every term."""
        quantile, distances = self.family.quantile, np.abs(_coarse(pool.data.y) - scores)
        count = int(min(quantile, 1 - quantile) * len(distances) / 2)
        rank = min(max(count, 2 * int(np.count_nonzero(pool.coef))), len(distances) // 2)
        return _Rounded(quantile, max(float(np.partition(distances, rank)[rank]), _LEAST_WIDTH))


@dataclass(frozen=True)
class _Smoothed(QuantileObjective):
    def stand_in(self) -> Objective:
        return self

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        return self.solve(pool, 0 * costs)

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        rounded = self._rounded(pool, pool.scores())
        smooth = Objective(rounded, self.scale, max(self.precision, _LEAST_PRECISION) * rounded.width, is_guide=True)
        return smooth.solve(pool, costs, steps)
