"""Quantile regression, solved exactly: mean(max(q·r, (q − 1)·r)) + penalty.

Few rows are solved all at once. For many, a sample gives a first plane, Newton steps bring it close, and the rows
near it are solved with the others held on their sides (after Portnoy and Koenker 1997).
"""

from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.quantile import warm_start as approach
from linfit.models.solvers.quantile.finish import Candidate, finish, rounded, solve_whole
from linfit.models.solvers.quantile.screening import Leverage, Plane, survey_past_ties
from linfit.models.solvers.quantile.simplex import only_optimum
from linfit.models.solvers.quantile.task import Pinball, Task
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

_MAX_ATTEMPTS = 10
_MAX_GATHERED_CELLS = 2**24


def solve_quantile(rows: Rows, quantile: float, penalty: Penalty, start: FloatArray | None = None) -> Solution:
    return QuantileSolver(rows, penalty).solve(quantile, start)


class QuantileSolver:
    """Holds the work that every quantile of the same rows shares."""

    def __init__(self, rows: Rows, penalty: Penalty) -> None:
        self._is_small = rows.count <= 2000 + 20 * rows.width
        # A sample of √(rows·columns) leaves about as many rows unsure of their side after a few Newton steps.
        balance = (rows.count * rows.width) ** 0.5
        self._size = int(0.8 * balance) + 4 * rows.width
        data = condition(rows, penalty, rows.count if self._is_small else int(1.2 * balance) + 4 * rows.width)
        self._level = _far_level(data.sample.y) if rows.intercept else 0.0
        if level := self._level:

            def lowered(block: Block) -> Block:
                return replace(block, y=block.y - level)

            data = replace(data, rows=data.rows.transformed(lowered), sample=lowered(data.sample))
        self._data = data
        total = float(rows.count)
        if data.sample.weights is not None:
            (total,) = rows.sum(lambda block: (float(weights_of(block).sum()),))
        self._total = total
        self._penalty = Penalty(penalty.l1 * total, penalty.l2 * total, penalty.nonnegative)
        self._leverage = Leverage(None, 1.0) if self._is_small else Leverage.of(data, total / rows.count)

    def solve(self, quantile: float, start: FloatArray | None = None) -> Solution:
        task = Task(self._data, Pinball(quantile), self._penalty, self._total)
        return self._solution(task, self._search(task, start))

    def solve_with_duals(self, quantile: float, start: FloatArray | None = None) -> tuple[Solution, FloatArray]:
        """Also each row's dual value, from (q − 1)·share to q·share of the total weight. They must fit in memory."""
        task = Task(self._data, Pinball(quantile), self._penalty, self._total)
        best = self._search(task, start)
        duals = np.zeros(task.data.rows.count)
        if plane := best.plane:
            sides = task.data.rows.map(lambda block: task.loss.gradients(plane.residuals(block), block.weights))
            duals = np.concatenate(list(sides))
        duals[best.solved] = best.duals
        return self._solution(task, best), duals / self._total

    def _search(self, task: Task, start: FloatArray | None) -> Candidate:
        if (perfect := _perfect(task)) is not None:
            return perfect
        origin = task.first_guess() if start is None else self._entered(start)
        if self._is_small:
            return only_optimum(task, task.data.sample, origin) or solve_whole(task, task.data.sample, origin)
        if start is None or task.loss.is_one_sided:
            plane = approach.sample_plane(task, origin)
        else:
            plane = approach.jittered(task, Plane(origin)) if approach.has_ties(task, Plane(origin)) else Plane(origin)
        return _solve_large(task, plane, self._leverage, self._size)

    def _entered(self, start: FloatArray) -> FloatArray:
        coef = self._data.change.enter(start)
        coef[0] -= self._level
        return np.where(self._penalty.nonnegative, np.maximum(coef, 0.0), coef) * self._data.needed

    def _solution(self, task: Task, best: Candidate) -> Solution:
        gap = task.relative_gap(best.gap, best.objective)
        coef = task.data.change.restore(best.coef)
        if task.data.rows.intercept:
            coef[0] += self._level
            size = np.abs(coef[:1]) + abs(self._level) + np.abs(coef[0] - self._level - best.coef[0])
            coef[:1] = rounded(coef[:1], 4e-16 * size)
        # At a quantile of 0 or 1, a plane on the allowed side of every row has no loss.
        objective = task.penalty.value(best.coef) if task.loss.is_one_sided else best.objective
        return Solution(coef, objective / self._total, gap, best.iterations, task.data.unused(coef))


def _far_level(targets: FloatArray) -> float:
    """A value to measure the targets from, if they lie so far from zero that residuals would lose digits."""
    level = targets[len(targets) // 2]
    return float(level) if abs(level) > 100 * np.abs(targets - level).mean() else 0.0


def _perfect(task: Task) -> Candidate | None:
    """The constant model, if it leaves no residual. Dual values of zero then certify it."""
    coef = task.constant_model

    def misses(block: Block) -> tuple[int]:
        return (int(np.count_nonzero(block.y != coef[0])),)

    if misses(task.data.sample)[0] or task.data.rows.sum(misses)[0]:
        return None
    return Candidate(coef, 0.0, 0.0, None, np.empty(0, np.intp), np.empty(0), 1)


def _solve_large(task: Task, plane: Plane, leverage: Leverage, size: int) -> Candidate:
    """Each attempt that fails takes a sturdier step from the best plane so far, and gathers more rows."""
    rows = task.data.rows
    most = max(2 * size, _MAX_GATHERED_CELLS // (task.data.sample.X.dense.shape[1] + 8))
    # Enough for the hard cases, in which few of the rows near the plane say where it should go.
    ample = max(size, 500 + 30 * rows.width)
    if task.loss.is_one_sided:
        return finish(task, approach.first_survey(task, plane, leverage, ample), ample)
    # The number of rows that a sampling error takes across the plane goes with √(q·(1 − q)).
    q = task.loss.quantile
    size = ample if plane.jitter else int(size * max(2 * (q * (1 - q)) ** 0.5, 0.6))
    best = None
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        found, settled = approach.newton(task, plane, leverage, size)
        if settled or attempt > 1:
            near = settled or found
            if attempt > 1 and approach.has_ties(task, near.plane):
                near, _ = survey_past_ties(task, near.plane, leverage.distance, size)
            candidate = finish(task, near, size)
            if task.relative_gap(candidate.gap, candidate.objective) <= TOLERANCE:
                return candidate
        best = found if best is None or approach.is_no_worse(found, best) else best
        size = min(max(3 * size // 2, ample), most)
        if rows.count <= min(4 * size, most):
            break
        plane = approach.sampled_step(task, approach.jittered(task, best.plane), leverage, size, attempt)
    assert best is not None
    return solve_whole(task, rows.sample(rows.count), best.plane.coef) if rows.count <= most else candidate
