"""A smooth convex fit from start to finish: condition the columns, start from a sample, and finish by Newton."""

from dataclasses import replace

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.constraints import Constraints
from linfit.models.solvers.losses import Loss
from linfit.models.solvers.newton import MAX_ITERATIONS, Newton, Outcome, Point
from linfit.models.solvers.rows import Rows
from linfit.models.solvers.solution import Penalty, Solution

_MIN_SAMPLE, _MAX_SAMPLE = 1000, 100_000
_SAMPLE_ROWS_PER_COLUMN = 30
_PRIOR_ROWS = 0.5


class SmoothProblem:
    """mean(loss) + penalty, ready to be solved under one set of constraints after another.

    Constraints are on the coefficients of the conditioned columns.
    """

    def __init__(self, rows: Rows, loss: Loss, penalty: Penalty) -> None:
        size = max(_MIN_SAMPLE, _SAMPLE_ROWS_PER_COLUMN * rows.width, min(rows.count // 32, _MAX_SAMPLE))
        self._starts_from_sample = 4 * size <= rows.count
        self.conditioned = conditioned = condition(rows, penalty, size * self._starts_from_sample)
        sample = conditioned.sample
        weights = np.full(len(sample), 1 / len(sample)) if sample.weights is None else sample.weights
        weights = weights / weights.sum()
        self._constant = np.zeros(rows.width)
        self._constant[: rows.intercept] = loss.constant(float(weights @ sample.y))
        values, _, curvatures = loss.derivatives(sample.y, np.full(len(sample), self._constant[0]))
        metric = (weights @ curvatures or 1.0) * conditioned.scale**2
        self._newton = Newton(conditioned.rows, loss, penalty, float(weights @ values), metric, conditioned.needed)
        self._last: Outcome | None = None

    def solve(
        self,
        constraints: Constraints | None = None,
        start: FloatArray | None = None,
        max_iterations: int = MAX_ITERATIONS,
    ) -> Solution:
        """Begin at `start` if it is given, or else at the last solution. Both are in the original columns."""
        constraints = constraints or Constraints.none(len(self._constant))
        self._last = self._newton.minimize(self._first_point(constraints, start), constraints, max_iterations)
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
