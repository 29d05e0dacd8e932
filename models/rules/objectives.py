"""The smooth losses that rules can be fitted under, each with the solver of its restricted problem.

Every loss is divided by a scale of its own, so that the penalty is just Σ cost·|coefficient|.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.families import LOGISTIC, SQUARED, Family
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.pool import Pool
from linfit.models.solvers.qp import minimize_quadratic, pivoted_lasso
from linfit.models.solvers.solution import Penalty

ROUGH, EXACT = 1, 200  # Newton steps: one is enough to find more rules
_ROUNDING = 1e-14
_STATIONARY = 1e-12
# A Hessian serves again for as long as its curvature along each step is within this factor of the true one.
_MAX_MISFIT = 2.5
# Unpenalised log-odds that have not settled after this many steps are on their way to infinity.
_STEPS_TO_SETTLE = 14
_PENALTY_UNDER_SEPARATION = 0.01

# From a Hessian, a gradient and the coefficients that they were taken at, to the penalised minimum of that
# quadratic model and what any constraints then add to each row's slope.
ModelMinimizer = Callable[[FloatArray, FloatArray, FloatArray], tuple[FloatArray, FloatArray | float]]


@dataclass(frozen=True)
class Restricted:
    """The best coefficients for one pool of terms."""

    pool: Pool
    objective: float
    gradient: FloatArray  # in each row's score: the dual values that new rules are priced by
    hessian: FloatArray  # in the coefficients, roughly
    exact: bool
    separated: bool = False  # some of the penalty had to stay, to keep the coefficients finite


def l1_penalty(costs: FloatArray) -> Penalty:
    return Penalty(costs, np.zeros(len(costs)), np.zeros(len(costs), dtype=bool))


@dataclass(frozen=True)
class Objective:
    """mean(loss) / scale + penalty, for a loss with a continuous slope."""

    family: Family
    scale: float = 1.0
    # Newton's method doubles its digits, so a step that moves no score further than this ends at the optimum.
    precision: float = 5e-4
    is_guide: bool = False  # whether its optimum is only searched or scored by, and never saved
    averages_target: ClassVar[bool] = False  # whether rows that differ only in their target can be merged

    def constant(self, data: BinnedData) -> float:
        """Where the intercept starts."""
        return self.family.best_constant(data.y, data.weights)

    def losses(self, y: FloatArray, scores: FloatArray) -> FloatArray:
        return self.family.losses(y, scores) / self.scale

    def stand_in(self) -> "Objective":
        """A near and quicker objective, to find most of the rules by and to cross-validate with."""
        return self

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        """Solve with no penalty, in place of `costs`."""
        return self.solve(pool, 0 * costs)

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        """Start from the pool's coefficients."""

        def minimize_model(hessian: FloatArray, slopes: FloatArray, start: FloatArray) -> tuple[FloatArray, float]:
            return _lasso_step(hessian, slopes, costs, start, steps == ROUGH), 0.0

        return self._newton(pool, costs, steps, minimize_model)

    def _newton(self, pool: Pool, costs: FloatArray, steps: int, minimize_model: ModelMinimizer) -> Restricted:
        """Proximal Newton.

        `solvers.newton` fits fixed columns to rows that may be on disk, and certifies the result. This loop serves
        columns that change after every step: it keeps the scores in memory, so that a line search needs no pass,
        extends the last Hessian to new columns, and gives each row's slope to price rules by.
        """
        columns, y, shares = pool.columns, pool.data.y, pool.data.shares / self.scale
        coef, scores, earlier = pool.coef, pool.scores(), pool.products
        may_reuse = steps == ROUGH or self.is_guide  # an earlier Hessian, with which a step gains fewer digits
        values, slopes, curvatures = self.family.derivatives(y, scores)
        objective = shares.dot(values) + costs.dot(np.abs(coef))
        for _ in range(steps):
            slopes *= shares
            weights, known = (earlier.weights, earlier.gram) if earlier and may_reuse else (curvatures * shares, None)
            products = columns.gram(weights, slopes, known)
            aim, pull = minimize_model(products.gram, products.sums, coef)
            shift = columns.scores(move := aim - coef)
            # The model's own slopes at its minimum, by which no term of the pool seems to gain.
            gradient = slopes + weights * shift + pull
            settled = np.abs(shift).max() <= self.precision
            while True:
                values, slopes, curvatures = self.family.derivatives(y, moved := scores + shift)
                reached = shares.dot(values) + costs.dot(np.abs(aim))
                if settled or not reached > objective * (1 + _ROUNDING):
                    break
                aim, shift = (aim + coef) / 2, shift / 2
            coef, scores, objective = aim, moved, reached
            earlier = products if not columns.is_kept and _bend_alike(weights, curvatures * shares, shift) else None
            if settled:
                break
        # A rough step is damped, which matters unless there was nowhere to go.
        exact = settled and (steps > ROUGH or np.abs(move).max() <= _STATIONARY)
        return Restricted(pool.with_coef(coef, earlier, scores), float(objective), gradient, products.gram, exact)


def _bend_alike(assumed: FloatArray, actual: FloatArray, shift: FloatArray) -> bool:
    """Whether two sets of curvatures roughly agree along a step."""
    squares = shift * shift
    low, high = sorted([float(assumed @ squares), float(actual @ squares)])
    return high <= _MAX_MISFIT * low


def _lasso_step(
    hessian: FloatArray, slopes: FloatArray, costs: FloatArray, start: FloatArray, rough: bool
) -> FloatArray:
    coef = pivoted_lasso(hessian, slopes, costs, start, rough)
    if coef is None:
        return minimize_quadratic(hessian, hessian @ start - slopes, l1_penalty(costs), start).coef
    return coef


@dataclass(frozen=True)
class LeastSquares(Objective):
    """mean(r²). Its Hessian never changes, so a round computes the new terms' products alone."""

    family: Family = SQUARED
    scale: float = 0.5
    averages_target: ClassVar[bool] = True

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        products = pool.columns.mean_products(pool.products)
        hessian, linear = products.gram / self.scale, products.sums / self.scale
        coef = _lasso_step(hessian, hessian @ pool.coef - linear, costs, pool.coef, steps == ROUGH)
        pool = pool.with_coef(coef, products)
        excess = pool.scores() - pool.data.y
        weighted = pool.data.shares * excess
        objective = float(weighted.dot(excess) + costs.dot(np.abs(coef)))
        return Restricted(pool, objective, weighted / self.scale, hessian, steps > ROUGH)

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        """The second solve takes out the first one's damping, so that round numbers come out round."""
        return super().refit(super().refit(pool, costs).pool, costs)


@dataclass(frozen=True)
class LogLoss(Objective):
    family: Family = LOGISTIC

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        """Where the terms separate the classes there is no minimum without a penalty, so a little of it stays."""
        data = pool.data
        # A rule whose rows are all of one class is the usual cause, and is quicker to see than to run into.
        by_class = pool.columns.sums(np.array([data.y, 1 - data.y]))
        if by_class[:, pool.intercept :].all():
            solution = self.solve(pool, 0 * costs, _STEPS_TO_SETTLE)
            if solution.exact:
                return solution
        least = np.where(np.arange(len(costs)) == pool.intercept, 0.0, 1e-7)
        return replace(self.solve(pool, np.maximum(costs * _PENALTY_UNDER_SEPARATION, least)), separated=True)


def smooth_objective(family: Family, rows: BinnedData) -> Objective:
    """For a regression. The scale is half the mean size of the loss's slope at the best constant."""
    if family == SQUARED:
        return LeastSquares()
    slopes = family.derivatives(rows.y, np.full(len(rows), family.best_constant(rows.y, rows.weights)))[1]
    # Where the curvature jumps, a short step need not be the last.
    precision = Objective.precision if family.curvature_kept(0.0) == 1 else 1e-8
    return Objective(family, float(rows.shares @ np.abs(slopes)) / 2 or 1.0, precision)
