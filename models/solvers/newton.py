"""Proximal Newton for mean(loss) + penalty under a few linear constraints, with a pass over the rows for each step.

Each step minimises the loss's quadratic model exactly, with the penalty and constraints as they are. What that model
says is left to gain (the Newton decrement) is the certificate.
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.families import Family
from linfit.models.solvers.qp import Constraints, QuadraticSolution, minimize_quadratic, pivoted_step
from linfit.models.solvers.rows import Block, Gram, Matrix, Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty

MAX_ITERATIONS = 500
# Below this many cells, a pass costs little more than the calls around it.
CHEAP_CELLS = 300_000
# The gap to aim for where passes are costly, and where they are cheap. Coefficients get half as many digits.
_COSTLY_GOAL, _CHEAP_GOAL = 1e-11, 1e-16
_NOISE = 1e-14  # of an objective, relative to it
_MAX_VIOLATION = 1e-10  # of the step's own KKT conditions, beyond which it certifies nothing
# A column whose rows are all past doubt has no curvature left. It keeps the first share of the most curved column's,
# and is scaled as if it had the second, or it would drown the other columns in a constraint.
_LEAST_CURVATURE, _LEAST_SCALE = 1e-15, 1e-3
_KEPT_CURVATURE = 0.4
_LENGTHS = np.array([0.5, 0.2, 0.05, 0.01, 0.001])


@dataclass(frozen=True)
class Point:
    """Coefficients, and what a pass found there."""

    coef: FloatArray
    objective: float
    gradient: FloatArray  # of the mean loss
    hessian: Gram  # of the mean loss, at `anchor`
    anchor: FloatArray
    shift: float = 0.0  # the furthest that a row's prediction has moved since `anchor`
    root: FloatArray | None = None  # R with hessian = RᵀR

    @cached_property
    def terms_squared(self) -> float:
        """The size of the terms that predictions add up, in the objective's units."""
        return float(self.hessian.diagonal @ self.coef**2)


@dataclass(frozen=True)
class Step:
    coef: FloatArray  # where it ends
    gain: float  # as the model predicts it
    multipliers: FloatArray
    exact: bool


@dataclass(frozen=True)
class Outcome:
    point: Point
    step: Step  # the one that would come next
    gap: float
    iterations: int


def _has_levelled_off(gap: float, previous_gap: float) -> bool:
    """Whether a gap that is small enough has slowed down, or met the noise of rounding."""
    return _COSTLY_GOAL >= gap > previous_gap / 10 or TOLERANCE / 10 >= gap >= previous_gap


@dataclass(frozen=True)
class Newton:
    rows: Rows
    loss: Family
    penalty: Penalty
    baseline: float  # the constant model's objective, roughly
    metric: FloatArray  # roughly the Hessian's diagonal at the constant model
    needed: BoolArray  # the other columns stay at zero
    sample: Matrix  # some of the rows
    by_qr: bool = False  # slower, but with twice the digits for columns that nearly repeat each other

    @property
    def is_cheap(self) -> bool:
        return self.rows.count * self.rows.width <= CHEAP_CELLS

    def minimize(
        self,
        point: Point,
        constraints: Constraints,
        max_iterations: int = MAX_ITERATIONS,
        goal: float | None = None,
    ) -> Outcome:
        """Iterate from `point`, which need not meet the constraints, until the gap is at `goal` or stops falling."""
        goal = goal or (_CHEAP_GOAL if self.is_cheap else _COSTLY_GOAL)
        damping, previous_gap, iterations = 0.0, np.inf, 0
        feasible = not len(constraints.matrix) or constraints.hold_at(point.coef)
        while True:
            step = self.step(point, constraints)
            gap = self._gap(point, step) if feasible else np.inf
            if gap <= goal or _has_levelled_off(gap, previous_gap) or iterations == max_iterations:
                return Outcome(point, step, gap, iterations)
            taken = self.step(point, constraints, damping) if damping else step
            trial = self.evaluate(taken.coef, point if self._may_keep_hessian(point, step, gap, previous_gap) else None)
            iterations, previous_gap = iterations + 1, gap
            if not feasible or trial.objective <= point.objective - 0.01 * taken.gain + self._noise(point):
                point, feasible, damping = trial, True, damping / 30 if damping > 1e-9 else 0.0
            elif length := self._line_search(point, taken):
                point = self.evaluate(point.coef + length * (taken.coef - point.coef))
            elif damping < 1e9:
                # Where the curvature has all but vanished, the model runs off along a few columns.
                damping = max(1e-3, 100 * damping)
            else:
                return Outcome(point, step, gap, iterations)

    def evaluate(self, coef: FloatArray, earlier: Point | None = None) -> Point:
        """One pass. Given an `earlier` point it keeps that Hessian, which saves most of the arithmetic."""
        loss, by_qr, move = self.loss, self.by_qr, None if earlier is None else coef - earlier.anchor
        shift = 0.0 if earlier is None else earlier.shift
        measures_shift = shift < np.inf and loss.curvature_kept(np.inf) < loss.curvature_kept(0.0)

        def sums(block: Block) -> tuple[Any, ...]:
            X, weights = block.X, block.weights
            values, slopes, curvatures = loss.derivatives(block.y, X.times(coef))
            if weights is not None:
                slopes, curvatures = slopes * weights, curvatures * weights
            return (
                len(block) if weights is None else weights.sum(),
                values.sum() if weights is None else weights @ values,
                X.transposed_times(slopes),
                X.gram_parts(curvatures) if move is None else 0.0,
                [np.linalg.qr(X.to_array() * np.sqrt(curvatures)[:, None], "r")] if move is None and by_qr else [],
                [X.largest_product(move)] if move is not None and measures_shift else [],
            )

        total, value, gradient, hessian, roots, shifts = self.rows.sum(sums)
        objective = float(value / total) + self.penalty.value(coef)
        if earlier is None:
            root = np.linalg.qr(np.vstack(roots), "r") / np.sqrt(total) if by_qr else None
            return Point(coef, objective, gradient / total, hessian / total, coef, root=root)
        return replace(
            earlier, coef=coef, objective=objective, gradient=gradient / total, shift=max(shifts, default=shift)
        )

    def step(self, point: Point, constraints: Constraints, damping: float = 0.0) -> Step:
        shares, penalty = point.hessian.diagonal / self.metric, self.penalty
        lift = (damping + np.maximum(_LEAST_CURVATURE * shares.max() - shares, 0.0)) * self.metric
        found = self._minimum(point, lift, constraints)
        coef = found.coef
        move = coef - point.coef
        # Summed from differences, because the gain ends far below the objective's own rounding.
        bend = lift * move + (point.hessian.dot(move) if point.root is None else point.root @ move @ point.root)
        slopes = point.gradient + 0.5 * (bend + penalty.l2 * (coef + point.coef))
        gain = -(slopes @ move + penalty.l1 @ (np.abs(coef) - np.abs(point.coef)))
        return Step(coef, abs(float(gain)), found.multipliers, found.violation <= _MAX_VIOLATION)

    def _minimum(self, point: Point, lift: FloatArray, constraints: Constraints) -> QuadraticSolution:
        """Of the quadratic model, with `lift` added to the Hessian's diagonal."""
        penalty, used = self.penalty, slice(None) if self.needed.all() else self.needed
        lifted = point.hessian.plus_diagonal(lift)
        is_plain = not (self.by_qr or len(constraints.matrix))
        if is_plain and (found := pivoted_step(lifted, point.gradient, penalty, point.coef, self.needed)):
            return found
        root = None if point.root is None else np.vstack([point.root, np.diag(np.sqrt(lift))])
        least_scale = _LEAST_SCALE * (point.hessian.diagonal / self.metric).max() * self.metric[used]
        found = minimize_quadratic(
            lifted.to_array()[used][:, used],
            -point.gradient[used],
            Penalty(penalty.l1[used], penalty.l2[used], penalty.nonnegative[used]),
            point.coef[used],
            Constraints(constraints.matrix[:, used], constraints.lower, constraints.upper),
            least_scale if len(constraints.matrix) else 0.0,
            from_start=True,
            root=None if root is None else root[:, used],
        )
        coef = np.zeros_like(point.coef)
        coef[used] = found.coef
        return QuadraticSolution(coef, found.multipliers, found.violation)

    def _scale(self, point: Point) -> float:
        """What gaps are relative to. The last term is for targets so even that rounding outweighs their spread."""
        rounding = 1e-21 * point.terms_squared
        return max(point.objective, self.loss.nearly_perfect * self.baseline, rounding, sys.float_info.min)

    def _noise(self, point: Point) -> float:
        """How far rounding in the predictions and the sums can move the objective."""
        return _NOISE * (point.objective + (point.objective * point.terms_squared) ** 0.5)

    def _gap(self, point: Point, step: Step) -> float:
        # A Hessian k times as large predicts at least 1/k of the gain. And no objective is below zero.
        kept = self.loss.curvature_kept(point.shift)
        bound = step.gain / kept if step.exact and step.gain < kept * point.objective else point.objective
        return bound / self._scale(point)

    def _may_keep_hessian(self, point: Point, step: Step, gap: float, previous_gap: float) -> bool:
        """Near the optimum, and for as long as each step still gains two digits."""
        is_near = step.gain < (1e-8 if self.is_cheap else 3e-3) * self._scale(point) and gap < previous_gap / 100
        if not is_near:
            return False
        # A rare level can still be far off when the gain in all is small.
        shift = self.sample.largest_product(step.coef - point.anchor)
        return self.loss.curvature_kept(max(shift, 1e-9)) > _KEPT_CURVATURE * self.loss.curvature_kept(0.0)

    def _line_search(self, point: Point, step: Step) -> float:
        """The best of several shares of a step that went too far, all tried in one pass; 0 if none gains."""
        loss, coef, move = self.loss, point.coef, step.coef - point.coef

        def sums(block: Block) -> tuple[Any, ...]:
            weights = weights_of(block)
            start, change = block.X.times(coef), block.X.times(move)
            values = [weights @ loss.derivatives(block.y, start + length * change)[0] for length in _LENGTHS]
            return weights.sum(), np.array(values)

        total, values = self.rows.sum(sums)
        objectives = values / total + [self.penalty.value(coef + length * move) for length in _LENGTHS]
        return float(_LENGTHS[objectives.argmin()]) if objectives.min() < point.objective else 0.0
