"""A smooth convex fit from start to finish: condition the columns, start from a sample, and finish by Newton."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.families import Family
from linfit.models.solvers.conditioning import Conditioned, condition
from linfit.models.solvers.linalg import REGULAR_PIVOT, System, is_regular
from linfit.models.solvers.newton import MAX_ITERATIONS, Newton, Outcome, Point
from linfit.models.solvers.qp import Constraints
from linfit.models.solvers.rows import Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

_MIN_SAMPLE, _MAX_SAMPLE = 1000, 100_000
_SAMPLE_ROWS_PER_COLUMN = 30
_MAX_CVXPY_CELLS = 300_000
_PRIOR_ROWS = 0.5
_MAX_GRAM_ITERATIONS, _FINISHING_ITERATIONS = 50, 20
# Terms this much larger, squared, than what they add up to show that their columns nearly repeat each other.
_CANCELLING = 1e7


def _nearly_repeat(conditioned: Conditioned) -> bool:
    """Whether columns are too alike for a Gram matrix. Conditioning has to leave penalised columns as they are."""
    gram, kept = conditioned.gram, np.ones(len(conditioned.gram), dtype=bool)
    kept[list(conditioned.redundant)] = False
    # With the levels first the test is far quicker, but stricter.
    quick = System(gram[:, : conditioned.sample.X.head], gram.diagonal(), kept)
    return not (quick.has_pivots_above(REGULAR_PIVOT) or is_regular(gram[kept][:, kept]))


class SmoothProblem:
    """mean(loss) + penalty, ready to be solved under one set of constraints after another.

    Constraints are on the coefficients of the conditioned columns.
    """

    def __init__(self, rows: Rows, loss: Family, penalty: Penalty) -> None:
        size = max(_MIN_SAMPLE, _SAMPLE_ROWS_PER_COLUMN * rows.width, min(rows.count // 32, _MAX_SAMPLE))
        self._starts_from_sample = 4 * size <= rows.count
        self.conditioned = conditioned = condition(rows, penalty, size * self._starts_from_sample)
        sample = conditioned.sample
        weights = weights_of(sample) / weights_of(sample).sum()
        self._constant = np.zeros(rows.width)
        self._constant[: rows.intercept] = loss.constant(float(weights @ sample.y))
        values, _, curvatures = loss.derivatives(sample.y, np.full(len(sample), self._constant[0]))
        metric = (weights @ curvatures or 1.0) * conditioned.scale**2
        baseline, by_qr = float(weights @ values), _nearly_repeat(conditioned)
        self._newton = Newton(
            conditioned.rows, loss, penalty, baseline, metric, conditioned.needed, sample.X.head, by_qr
        )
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
        terms = (outcome.point.hessian.diagonal() * outcome.point.coef**2)[self._newton.rows.intercept :].sum()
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
        sample = conditioned.sample
        # A rare column could run off to separate the sample, so each gets a ridge worth a fraction of one of its rows.
        nonzero = replace(sample.X, dense=1.0 * (sample.X.dense != 0)).transposed_times(np.ones(len(sample)))
        ridge = _PRIOR_ROWS * newton.metric / np.maximum(nonzero, 1)
        ridge[: sample.X.intercept] = 0.0
        rough = replace(
            newton, rows=Rows.in_memory(sample), penalty=replace(newton.penalty, l2=newton.penalty.l2 + ridge)
        )
        # Past the sample's own noise there is nothing to learn.
        noise = sample.X.width / len(sample)
        return newton.evaluate(rough.minimize(rough.evaluate(self._constant), constraints, 30, noise).step.coef)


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
