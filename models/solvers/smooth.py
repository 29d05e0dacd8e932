"""Smooth convex fits: condition the columns, start from a sample, run Newton's method, and fall back on cvxpy."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.families import Family, Imbalanced
from linfit.models.solvers.conditioning import Conditioned, condition
from linfit.models.solvers.linalg import REGULAR_PIVOT, System, is_regular
from linfit.models.solvers.newton import CHEAP_CELLS, MAX_ITERATIONS, Newton, Outcome, Point
from linfit.models.solvers.qp import Constraints, minimize_quadratic
from linfit.models.solvers.rows import Block, Matrix, Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

_MIN_SAMPLE, _MAX_SAMPLE = 1000, 100_000
_SAMPLE_ROWS_PER_COLUMN = 30
_MAX_CVXPY_CELLS = 300_000
_BORROWING_ROWS_PER_COLUMN = 100
_PRIOR_ROWS = 0.5
_MAX_GRAM_ITERATIONS, _FINISHING_ITERATIONS = 50, 20
# Terms this much larger, squared, than what they add up to show that their columns nearly repeat each other.
_CANCELLING = 1e7


def _nearly_repeat(conditioned: Conditioned) -> bool:
    """Whether columns are too alike for a Gram matrix. Conditioning has to leave penalised columns as they are."""
    kept = np.ones(conditioned.rows.width, dtype=bool)
    kept[list(conditioned.redundant)] = False
    # With the levels first the test is far quicker, but stricter.
    quick = System(conditioned.products, kept)
    return not (quick.has_pivots_above(REGULAR_PIVOT) or is_regular(conditioned.gram[kept][:, kept]))


class SmoothProblem:
    """mean(loss) + penalty, ready to be solved under one set of constraints after another.

    Constraints are on the coefficients of the conditioned columns.
    """

    def __init__(self, rows: Rows, loss: Family, penalty: Penalty) -> None:
        per_column = _BORROWING_ROWS_PER_COLUMN if rows.count > 600 * rows.width else _SAMPLE_ROWS_PER_COLUMN
        size = max(_MIN_SAMPLE, per_column * rows.width, min(rows.count // 32, _MAX_SAMPLE))
        self._starts_from_sample = 4 * size <= rows.count and rows.count * rows.width > CHEAP_CELLS
        self.conditioned = conditioned = condition(rows, penalty, size * self._starts_from_sample)
        sample = conditioned.sample
        weights = weights_of(sample) / weights_of(sample).sum()
        self._constant = np.zeros(rows.width)
        self._constant[: rows.intercept] = loss.constant(float(weights @ sample.y))
        values, slopes, curvatures = loss.derivatives(sample.y, np.full(len(sample), self._constant[0]))
        metric = (weights @ curvatures or 1.0) * conditioned.scale**2
        # What the columns would take off the sample's objective if they had nothing to do with the target.
        self._gain_from_noise = 0.5 * rows.width * (weights**2 @ slopes**2) / (weights @ curvatures or 1.0)
        baseline, by_qr = float(weights @ values), _nearly_repeat(conditioned)
        self._newton = Newton(conditioned.rows, loss, penalty, baseline, metric, conditioned.needed, sample.X, by_qr)
        self._last: Outcome | None = None

    def solve(
        self,
        constraints: Constraints | None = None,
        start: FloatArray | None = None,
        max_iterations: int | None = None,
    ) -> Solution:
        """Begin at `start` if it is given, or else at the last solution. Both are in the original columns.

        A fit that uses up `max_iterations` ends there, whatever its gap.
        """
        constraints = constraints or Constraints.none(len(self._constant))
        self._last = self._minimize(self._first_point(constraints, start), constraints, max_iterations)
        coef = self.conditioned.change.restore(self._last.point.coef)
        iterations = max(1, self._last.iterations)
        return Solution(coef, self._last.point.objective, self._last.gap, iterations, self.conditioned.unused(coef))

    @property
    def next_shift(self) -> float:
        """The furthest that one more step would move a sampled row's prediction.

        At a minimum that is next to nothing. It stays near 1 where a logistic loss has no minimum.
        """
        assert self._last is not None
        return float(np.abs(self.conditioned.sample.X.times(self._last.step.coef - self._last.point.coef)).max())

    def _minimize(self, point: Point, constraints: Constraints, limit: int | None) -> Outcome:
        """On Gram matrices, then by QR if they prove too coarse, then from cvxpy's answer."""
        steps = limit or MAX_ITERATIONS
        if self._newton.by_qr:
            outcome = self._newton.minimize(point, constraints, steps)
        else:
            outcome = self._newton.minimize(point, constraints, min(steps, _MAX_GRAM_ITERATIONS))
            if outcome.iterations < steps and not self._gram_sufficed(outcome):
                self._newton = replace(self._newton, by_qr=True)
                outcome = self._resume(outcome, outcome.point.coef, constraints, steps - outcome.iterations)
        if outcome.gap <= TOLERANCE or outcome.iterations == limit:
            return outcome
        start = minimize_with_cvxpy(self._newton, constraints)
        return outcome if start is None else self._resume(outcome, start, constraints, _FINISHING_ITERATIONS)

    def _gram_sufficed(self, outcome: Outcome) -> bool:
        terms = (outcome.point.hessian.diagonal * outcome.point.coef**2)[self._newton.rows.intercept :].sum()
        return outcome.gap <= TOLERANCE / 10 and terms <= _CANCELLING * self._newton.baseline

    def _resume(self, before: Outcome, start: FloatArray, constraints: Constraints, steps: int) -> Outcome:
        outcome = self._newton.minimize(self._newton.evaluate(start), constraints, steps)
        return replace(outcome, iterations=before.iterations + outcome.iterations)

    def _first_point(self, constraints: Constraints, start: FloatArray | None) -> Point:
        newton, conditioned = self._newton, self.conditioned
        if start is not None:
            return newton.evaluate(conditioned.change.enter(start) * conditioned.needed)
        if self._last is not None:
            return self._last.point
        if not self._starts_from_sample:
            return newton.evaluate(self._constant)
        return self._from_sample(constraints)

    def _from_sample(self, constraints: Constraints) -> Point:
        """The sample's own fit, and if it is large a step by its Hessian, since a pass for the gradient is cheap."""
        newton, sample = self._newton, self.conditioned.sample
        # A rare column could run off to separate the sample, so each gets a ridge worth a fraction of one of its rows.
        nonzero = replace(sample.X, dense=1.0 * (sample.X.dense != 0)).transposed_times(np.ones(len(sample)))
        ridge = _PRIOR_ROWS * newton.metric / np.maximum(nonzero, 1)
        ridge[: sample.X.intercept] = 0.0
        rough = replace(
            newton, rows=Rows.in_memory(sample), penalty=replace(newton.penalty, l2=newton.penalty.l2 + ridge)
        )
        # Past the sample's own noise there is nothing to learn.
        first = rough.evaluate(self._constant)
        found = rough.minimize(first, constraints, 30, sample.X.width / len(sample))
        gain = first.objective - found.point.objective + found.step.gain
        if gain < 3 * self._gain_from_noise and not len(constraints.matrix):
            # A weak signal, as in claims: the sample's fit is no nearer to the optimum than the constant model.
            return newton.evaluate(self._constant)
        if len(sample) < 0.9 * _BORROWING_ROWS_PER_COLUMN * sample.X.width:
            return newton.evaluate(found.step.coef)
        # The sample's Hessian certifies nothing, as if the scores had moved without limit.
        lent = replace(found.point, hessian=found.point.hessian.plus_diagonal(ridge), shift=np.inf)
        borrowed = newton.evaluate(found.step.coef, lent)
        point = newton.evaluate(newton.step(borrowed, constraints).coef)
        return point if point.objective <= borrowed.objective else newton.evaluate(borrowed.coef)


def minimize_with_cvxpy(problem: Newton, constraints: Constraints) -> FloatArray | None:
    """None if the problem is too large, or cvxpy finds nothing."""
    rows, loss, penalty = problem.rows, problem.loss, problem.penalty
    if rows.count * rows.width > _MAX_CVXPY_CELLS:
        return None
    import cvxpy as cp

    block = rows.sample(rows.count)
    weights = weights_of(block)
    # In units that make the variables and the objective about 1.
    size = problem.baseline or 1.0
    unit, variables = problem.needed * np.sqrt(size / problem.metric), cp.Variable(rows.width)
    coef, prediction = cp.multiply(unit, variables), (block.X.to_array() * unit) @ variables
    values = loss.in_cvxpy(cp, block.y, prediction, size)
    cost = (penalty.l1 * unit) @ cp.abs(variables) + (0.5 * penalty.l2 * unit**2) @ cp.square(variables)
    limits = [cp.multiply(penalty.nonnegative, variables) >= 0]
    for sign, bounds in ((1, constraints.upper), (-1, constraints.lower)):
        if (finite := np.isfinite(bounds)).any():
            limits.append(sign * (constraints.matrix[finite] @ coef - bounds[finite]) <= 0)
    with suppress(cp.SolverError, ValueError), warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(weights / weights.sum() @ values + cost / size), limits).solve(solver=cp.CLARABEL)
    if variables.value is None:
        return None
    return np.maximum(unit * variables.value, np.where(penalty.nonnegative, 0.0, -np.inf))


_GRAM_ROUNDING = 1e-14


def solve_simplex_least_squares(rows: Rows, nonnegative: bool) -> Solution:
    """Minimise Σv·r² with Σw = 1. The rows are dense and have no intercept.

    With Σw = 1 the residual is (y − X)·w, so one pass for the Gram matrix of the columns' errors usually settles it.
    """

    def sums(block: Block) -> tuple[Any, ...]:
        total = len(block) if block.weights is None else block.weights.sum()
        return total, Matrix(block.X.dense - block.y[:, None]).gram(block.weights)

    total, gram = rows.sum(sums)
    width, errors = rows.width, np.sqrt(gram.diagonal())
    penalty = replace(Penalty.none(width), nonnegative=np.full(width, nonnegative))
    best_alone = 1.0 * (np.arange(width) == errors.argmin())
    adds_up = Constraints(np.ones((1, width)), np.ones(1), np.ones(1))
    found = minimize_quadratic(gram, np.zeros(width), penalty, best_alone, adds_up)
    objective = float(found.coef @ gram @ found.coef)
    doubt = (_GRAM_ROUNDING + 2 * found.violation) * (errors @ np.abs(found.coef)) ** 2
    if doubt < 0.01 * TOLERANCE * objective and is_regular(gram):
        return Solution(found.coef, objective, float(doubt / objective))
    solution = _from_differences(rows, penalty, anchor=int(found.coef.argmax()))
    return replace(solution, objective=float(2 * total * solution.objective))


def _from_differences(rows: Rows, penalty: Penalty, anchor: int) -> Solution:
    """For a fit so good, or columns so alike, that the Gram matrix lacks the digits.

    Measured from the `anchor` column, which takes whatever weight is left, it is plain least squares.
    """

    def differences(block: Block) -> Block:
        origin = block.X.dense[:, anchor]
        return Block(Matrix(block.X.dense - origin[:, None]), block.y - origin, block.weights)

    leaves_some = Constraints(np.ones((1, rows.width)), np.full(1, -np.inf), np.ones(1))
    problem = SmoothProblem(rows.transformed(differences), Imbalanced(), penalty)
    solution = problem.solve(leaves_some if penalty.nonnegative.any() else None)
    coef = solution.coef.copy()
    coef[anchor] = max(1 - coef.sum(), 0.0 if penalty.nonnegative.any() else -np.inf)
    return replace(solution, coef=coef, redundant=tuple(j for j in solution.redundant if j != anchor))
