"""The restricted problem, over the rules found so far: for a smooth loss, for a quantile, and under a fairness bound.

Every loss is divided by a scale of its own, so that the penalty is just Σ cost·|coefficient|.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import Feature
from linfit.models.base.families import LOGISTIC, SQUARED, Derivatives, Family, Logistic, Pinball, SmoothedPinball
from linfit.models.fairness import Contrasts
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.pool import Pool
from linfit.models.solvers.qp import Constraints, minimize_quadratic, pivoted_lasso
from linfit.models.solvers.quantile.solver import QuantileSolver
from linfit.models.solvers.rows import Block, Matrix, Rows
from linfit.models.solvers.solution import Penalty, require_optimum

ROUGH, EXACT = 1, 200  # Newton steps: one is enough to find more rules
_ROUNDING = 1e-14
_STATIONARY = 1e-12
# A Hessian serves again for as long as its curvature along each step is within this factor of the true one.
_MAX_MISFIT = 2.5
_MIN_REUSED_CELLS = 2**16
# Unpenalised scores that have not settled after this many steps are on their way to infinity.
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


def costs_under_separation(costs: FloatArray, intercept: int) -> FloatArray:
    return np.maximum(costs * _PENALTY_UNDER_SEPARATION, 1e-7 * (np.arange(len(costs)) != intercept))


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

    def constant(self, data: BinnedData) -> float:
        """Where the intercept starts."""
        return self.family.best_constant(data.y, data.weights)

    def losses(self, y: FloatArray, scores: FloatArray) -> FloatArray:
        return self.family.losses(y, scores) / self.scale

    def stand_in(self) -> "Objective":
        """A near and quicker objective, to find most of the rules by and to cross-validate with."""
        return self

    def refit(self, pool: Pool, costs: FloatArray) -> Restricted:
        """Solve with no penalty in place of `costs`. Where the loss then has no minimum, a little of it stays."""
        sides = self.family.sides(pool.data.y)
        if all(side.all() for side in sides):
            return self.solve(pool, 0 * costs)
        # A rule that misses one side is the usual cause, and is quicker to see than to run into.
        if pool.columns.sums(np.array(sides, dtype=float))[:, pool.intercept :].all():
            solution = self.solve(pool, 0 * costs, _STEPS_TO_SETTLE)
            if solution.exact:
                return solution
        return replace(self.solve(pool, costs_under_separation(costs, pool.intercept)), separated=True)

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
        rough, is_large = steps == ROUGH, columns.count * len(y) > _MIN_REUSED_CELLS
        # With an earlier Hessian a step gains fewer digits.
        may_reuse = rough or self.is_guide
        earlier = None if earlier and earlier.is_rough and not rough else earlier
        values, slopes, curvatures = self.family.derivatives(y, scores)
        objective = shares.dot(values) + costs.dot(np.abs(coef))
        for _ in range(steps):
            slopes *= shares
            weights, known = (earlier.weights, earlier.gram) if earlier and may_reuse else (curvatures * shares, None)
            products = columns.gram(weights, slopes, known, rough)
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
            earlier = products if is_large and _bend_alike(weights, curvatures * shares, shift) else None
            if settled:
                break
        # A rough step is damped, which matters unless there was nowhere to go.
        exact = settled and (not rough or (np.abs(move).max() <= _STATIONARY and not products.is_rough))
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


def smooth_objective(family: Family, rows: BinnedData) -> Objective:
    """For a regression. The scale is half the mean size of the loss's slope at the best constant."""
    if family == SQUARED:
        return LeastSquares()
    slopes = family.derivatives(rows.y, np.full(len(rows), family.best_constant(rows.y, rows.weights)))[1]
    # Where the curvature jumps, a short step need not be the last.
    precision = Objective.precision if family.curvature_kept(0.0) == 1 else 1e-8
    return Objective(family, float(rows.shares @ np.abs(slopes)) / 2 or 1.0, precision)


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


_LOGIT_LIMIT = 7.0


@dataclass(frozen=True)
class PenalizedLogit(Logistic):
    """The log loss, plus a penalty on log-odds far from zero on either side.

    Rules can meet a covariance bound by making sure rows surer still, which changes no decision. With the penalty,
    tightening the bound has to move the rows near the boundary, and so the ratio.
    """

    def derivatives(self, y: FloatArray, score: FloatArray) -> Derivatives:
        values, slopes, curvatures = super().derivatives(y, score)
        for side in (0.0, 1.0):
            extra = super().derivatives(np.full(score.shape, side), score + (2 * side - 1) * _LOGIT_LIMIT)
            values, slopes, curvatures = values + extra[0], slopes + extra[1], curvatures + extra[2]
        return values, slopes, curvatures


@dataclass(frozen=True, kw_only=True)
class FairLogLoss(Objective):
    """The data's `sensitive` holds the sensitive columns, then each row's class."""

    family: Family = LOGISTIC
    features: tuple[Feature, ...]
    counted: tuple[int, ...] | None  # the classes whose rows the covariance is over; None for all
    threshold: float | None
    free: FloatArray | None = None  # the covariances without a bound, which a negative threshold needs
    _learned: WeakKeyDictionary[BinnedData, tuple[Contrasts, FloatArray]] = field(default_factory=WeakKeyDictionary)

    def _contrasts(self, data: BinnedData) -> tuple[Contrasts, FloatArray]:
        """With their weights, constraints × rows."""
        if data not in self._learned:
            block = _by_class(Block(Matrix(np.empty((len(data), 0))), data.y, data.weights, data.sensitive.T))
            contrasts = Contrasts.learn(Rows.in_memory(block), self.features, self.counted)
            self._learned[data] = contrasts, contrasts.weights(block)
        return self._learned[data]

    def covariances(self, pool: Pool) -> FloatArray:
        """Constraints × terms."""
        contrasts, _ = self._contrasts(pool.data)
        return contrasts.covariances(pool.columns.rows.transformed(_by_class), np.ones(len(pool.coef)))

    def solve(self, pool: Pool, costs: FloatArray, steps: int = EXACT) -> Restricted:
        if self.threshold is None:
            return super().solve(pool, costs, steps)
        contrasts, weights = self._contrasts(pool.data)
        covariances = self.covariances(pool)
        constraints = contrasts.constraints(covariances, self.threshold, self.free)
        if not constraints.hold_at(pool.coef):
            start, constraints = _start_inside(pool.coef, constraints)
            pool = pool.with_coef(start)

        def within_bound(hessian: FloatArray, slopes: FloatArray, start: FloatArray) -> tuple[FloatArray, FloatArray]:
            found = minimize_quadratic(hessian, hessian @ start - slopes, l1_penalty(costs), start, constraints)
            return found.coef, found.multipliers @ weights

        return self._newton(pool, costs, steps, within_bound)


def _by_class(block: Block) -> Block:
    assert block.sensitive is not None
    return replace(block, y=block.sensitive[:, -1], sensitive=block.sensitive[:, :-1])


def _start_inside(coef: FloatArray, constraints: Constraints) -> tuple[FloatArray, Constraints]:
    """Coefficients near `coef` that meet the constraints, since Newton's steps from inside stay inside."""
    matrix, held = constraints.matrix, constraints.lower == constraints.upper
    if not held.any():
        return coef * (constraints.upper.min() / np.abs(matrix @ coef).max()), constraints
    start = coef - np.linalg.lstsq(matrix[held], constraints.excess(coef)[held], rcond=1e-12)[0]
    if not constraints.upper[held].any():
        return start, constraints
    # Past zero, a short table may not reach the covariances asked for, and is held to the nearest that it can.
    lower, upper = (np.where(held, matrix @ start, bound) for bound in (constraints.lower, constraints.upper))
    return start, Constraints(matrix, lower, upper)
