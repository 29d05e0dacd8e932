"""Quantile regression, solved exactly: mean(max(q·r, (q − 1)·r)) + penalty.

Few rows are solved all at once. For many, a sample gives a first plane, Newton steps bring it close, and the rows
near it are solved with the others held on their sides (after Portnoy and Koenker 1997).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.linalg import System
from linfit.models.solvers.quantile.interior import Method, PrimalDual, feasible_duals, interior_point, methods_for
from linfit.models.solvers.quantile.problem import (
    FEASIBILITY_MARGIN,
    PinballSlopes,
    QuantileProblem,
    ReducedProblem,
    rounded,
)
from linfit.models.solvers.quantile.screening import (
    Candidate,
    Gathered,
    Leverage,
    Plane,
    Screening,
    first_screening,
    gather_limit,
    has_ties,
    is_no_worse,
    jittered,
    joined,
    newton,
    pick,
    sample_plane,
    sampled_step,
    screen_past_ties,
)
from linfit.models.solvers.quantile.simplex import unique_optimum
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

_MAX_WARM_SIMPLEX_ROWS = 20_000  # from a given start, the simplex method is quicker than screening up to here
_MAX_ATTEMPTS = 10
_MAX_ROUNDS, _MAX_ONE_SIDED_ROUNDS = 6, 40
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
        self._offset = _target_offset(data.sample.y) if rows.intercept else 0.0
        if offset := self._offset:

            def lowered(block: Block) -> Block:
                return replace(block, y=block.y - offset)

            data = replace(data, rows=data.rows.transformed(lowered), sample=lowered(data.sample))
        self._data = data
        total = float(rows.count)
        if data.sample.weights is not None:
            (total,) = rows.sum(lambda block: (float(weights_of(block).sum()),))
        self._total = total
        self._penalty = Penalty(penalty.l1 * total, penalty.l2 * total, penalty.nonnegative)
        self._leverage = Leverage(None, 1.0) if self._is_small else Leverage.of(data, total / rows.count)

    def solve(self, quantile: float, start: FloatArray | None = None) -> Solution:
        problem = QuantileProblem(self._data, PinballSlopes(quantile), self._penalty, self._total)
        return self._solution(problem, self._search(problem, start))

    def solve_with_duals(self, quantile: float, start: FloatArray | None = None) -> tuple[Solution, FloatArray]:
        """Also each row's dual value, from (q − 1)·share to q·share of the total weight. They must fit in memory."""
        problem = QuantileProblem(self._data, PinballSlopes(quantile), self._penalty, self._total)
        best = self._search(problem, start)
        duals = np.zeros(problem.data.rows.count)
        if plane := best.plane:
            sides = problem.data.rows.map(lambda block: problem.loss.gradients(plane.residuals(block), block.weights))
            duals = np.concatenate(list(sides))
        duals[best.solved] = best.duals
        return self._solution(problem, best), duals / self._total

    def _search(self, problem: QuantileProblem, start: FloatArray | None) -> Candidate:
        if (exact := _exact_constant(problem)) is not None:
            return exact
        origin = problem.first_guess() if start is None else self._entered(start)
        rows, sample = problem.data.rows, problem.data.sample
        if self._is_small:
            return unique_optimum(problem, sample, origin) or solve_whole(problem, sample, origin)
        is_warm = start is not None and problem.is_plain and rows.count <= _MAX_WARM_SIMPLEX_ROWS
        if is_warm and (found := unique_optimum(problem, rows.sample(rows.count), origin)):
            return found
        if start is None or problem.loss.is_one_sided:
            plane = sample_plane(problem, origin)
        else:
            plane = jittered(problem, Plane(origin)) if has_ties(problem, Plane(origin)) else Plane(origin)
        return _solve_large(problem, plane, self._leverage, self._size)

    def _entered(self, start: FloatArray) -> FloatArray:
        coef = self._data.change.enter(start)
        coef[0] -= self._offset
        return np.where(self._penalty.nonnegative, np.maximum(coef, 0.0), coef) * self._data.needed

    def _solution(self, problem: QuantileProblem, best: Candidate) -> Solution:
        gap = problem.relative_gap(best.gap, best.objective)
        coef = problem.data.change.restore(best.coef)
        if problem.data.rows.intercept:
            coef[0] += self._offset
            size = np.abs(coef[:1]) + abs(self._offset) + np.abs(coef[0] - self._offset - best.coef[0])
            coef[:1] = rounded(coef[:1], 4e-16 * size)
        # At a quantile of 0 or 1, a plane on the allowed side of every row has no loss.
        objective = problem.penalty.value(best.coef) if problem.loss.is_one_sided else best.objective
        return Solution(coef, objective / self._total, gap, best.iterations, problem.data.unused(coef))


def _target_offset(targets: FloatArray) -> float:
    """A value to measure the targets from, if they lie so far from zero that residuals would lose digits."""
    offset = targets[len(targets) // 2]
    return float(offset) if abs(offset) > 100 * np.abs(targets - offset).mean() else 0.0


def _exact_constant(problem: QuantileProblem) -> Candidate | None:
    """The constant model, if it leaves no residual. Dual values of zero then certify it."""
    coef = problem.constant_model

    def misses(block: Block) -> tuple[int]:
        return (int(np.count_nonzero(block.y != coef[0])),)

    if misses(problem.data.sample)[0] or problem.data.rows.sum(misses)[0]:
        return None
    return Candidate(coef, 0.0, 0.0, None, np.empty(0, np.intp), np.empty(0), 1)


def _solve_large(problem: QuantileProblem, plane: Plane, leverage: Leverage, size: int) -> Candidate:
    """Each attempt that fails takes a sturdier step from the best plane so far, and gathers more rows."""
    rows = problem.data.rows
    most = max(2 * size, _MAX_GATHERED_CELLS // (problem.data.sample.X.dense.shape[1] + 8))
    # Enough for the hard cases, in which few of the rows near the plane say where it should go.
    ample = max(size, 500 + 30 * rows.width)
    if problem.loss.is_one_sided:
        return finish(problem, first_screening(problem, plane, leverage, ample), ample)
    # The number of rows that a sampling error takes across the plane goes with √(q·(1 − q)).
    q = problem.loss.quantile
    size = ample if plane.jitter else int(size * max(2 * (q * (1 - q)) ** 0.5, 0.6))
    best = None
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        found, settled = newton(problem, plane, leverage, size)
        if settled or attempt > 1:
            near = settled or found
            if attempt > 1 and has_ties(problem, near.plane):
                near, _ = screen_past_ties(problem, near.plane, leverage.distance, size)
            candidate = finish(problem, near, size)
            if problem.relative_gap(candidate.gap, candidate.objective) <= TOLERANCE:
                return candidate
        best = found if best is None or is_no_worse(found, best) else best
        size = min(max(3 * size // 2, ample), most)
        if rows.count <= min(4 * size, most):
            break
        plane = sampled_step(problem, jittered(problem, best.plane), leverage, size, attempt)
    assert best is not None
    return solve_whole(problem, rows.sample(rows.count), best.plane.coef) if rows.count <= most else candidate


def solve_whole(problem: QuantileProblem, block: Block, origin: FloatArray) -> Candidate:
    """For rows that are few enough to solve all at once."""
    block = replace(block, X=block.X.compact())
    best = None
    for method in methods_for(block.X):
        start = origin if best is None or not np.isfinite(best.gap) else best.coef
        coef, gap, answer = _solve_rows(problem, block, start, method)
        objective = problem.objective(block, coef, block.y - block.X.times(coef))
        if best is None or (gap, objective) < (best.gap, best.objective):
            duals = answer.duals[: len(block)]
            best = Candidate(coef, objective, gap, None, np.arange(len(block)), duals, answer.iterations)
        if problem.relative_gap(best.gap, best.objective) <= TOLERANCE:
            break
    assert best is not None
    return best


def finish(problem: QuantileProblem, found: Screening, size: int) -> Candidate:
    """Solve for the near rows with the rest held on their sides. Add those that cross, until none or too many do."""
    plane, solved, origin, loss = found.plane, found.near, found.plane.coef, problem.loss
    if not len(solved.block):
        return Candidate(origin, found.objective, np.inf, plane, solved.positions, np.empty(0), 0)
    spread = problem.spread(origin, plane.jitter)
    # Tied rows have no residuals to show the interior point how far it may have to go.
    radius, least_residual, iterations = 1e3 * spread, spread if plane.jitter else 0.0, 0
    methods = methods_for(solved.block.X)
    method = next(methods)
    for _ in range(_MAX_ONE_SIDED_ROUNDS if loss.is_one_sided else _MAX_ROUNDS):
        block = replace(solved.block, X=solved.block.X.compact())
        linear = found.gradient - block.X.transposed_times(loss.gradients(solved.residuals, block.weights))
        coef, gap, answer = _solve_rows(problem, block, origin, method, linear, (radius, least_residual))
        objective, excess, wrong = _check(problem, plane, coef, solved, size)
        iterations += answer.iterations
        candidate = Candidate(
            coef, objective, gap + excess, plane, solved.positions, answer.duals[: len(block)], iterations
        )
        if not len(wrong.block):
            if problem.relative_gap(candidate.gap, objective) <= TOLERANCE:
                return candidate
            # Rows that crossed but were not gathered are beyond any method's reach.
            if problem.relative_gap(excess, objective) > TOLERANCE or (slower := next(methods, None)) is None:
                break
            method, radius = slower, 1e3 * radius
        elif len(wrong.block) > size and not loss.is_one_sided:
            break
        solved = joined([solved, wrong], [0])
    return candidate


def _solve_rows(
    problem: QuantileProblem,
    block: Block,
    origin: FloatArray,
    method: Method,
    linear: FloatArray | None = None,
    box: tuple[float, float] | None = None,
) -> tuple[FloatArray, float, PrimalDual]:
    """The coefficients, and these rows' part of the gap, which is worked out afresh from those coefficients.

    `box` holds the arguments of `ReducedProblem.box_constrained`.
    """
    reduced = problem.reduce(block, origin, block.y - block.X.times(origin), linear)
    answer = method(reduced if box is None else reduced.box_constrained(*box), problem.rounding(origin))
    count = len(reduced.residuals)

    def certified(coef: FloatArray) -> tuple[float, float, FloatArray]:
        """The gap, one small enough to need no more work, and the dual values."""
        final = problem.reduce(block, coef, block.y - block.X.times(coef), linear)
        duals, rounding = answer.duals[:count], problem.rounding(coef)
        gap, goal = (
            final.gap(duals, rounding),
            0.3 * TOLERANCE * problem.objective(block, coef, final.residuals[: len(block)]),
        )
        # A repair costs QR factors, so it comes with the methods that have paid for those.
        if gap > goal > 0 and method is not interior_point:
            repaired = feasible_duals(final, duals, goal / 3)
            if (repaired_gap := final.gap(repaired, rounding)) < gap:
                return repaired_gap, goal, repaired
        return gap, goal, duals

    raw = origin + answer.step
    coef = _onto_face(problem, block, raw, reduced, answer.on_plane[:count])
    gap, goal, duals = certified(coef)
    # A penalty too light for the path to feel leaves its rows undecided, and then the face is not the optimum's.
    if gap > goal:
        raw = np.where(problem.penalty.nonnegative, np.maximum(raw, 0.0), raw)
        raw_gap, _, raw_duals = certified(raw)
        if raw_gap < 0.1 * gap:
            coef, gap, duals = raw, raw_gap, raw_duals
    return coef, gap, replace(answer, duals=duals)


def _onto_face(
    problem: QuantileProblem, block: Block, coef: FloatArray, reduced: ReducedProblem, on_plane: BoolArray
) -> FloatArray:
    """Remove the rounding errors that the path gathered, so that zeros are exact and round numbers round."""
    movable = reduced.movable.copy()
    movable[reduced.axes[on_plane[len(block) :]]] = False
    coef = coef * movable
    face = block.take(np.flatnonzero(on_plane[: len(block)]))
    residuals = face.y - face.X.times(coef)
    # The ridge keeps noise out of the directions that the face leaves free.
    coef += System(face.X.gram_parts(), movable, ridge=1e-12).solve(face.X.transposed_times(residuals))
    coef = rounded(coef, 0.2 * problem.rounding(coef) / reduced.scale)
    coef = np.where(problem.penalty.nonnegative, np.maximum(coef, 0.0), coef)
    if problem.loss.is_one_sided and problem.data.rows.intercept:
        side = 1 - 2 * problem.loss.quantile
        if (depth := -(side * (block.y - block.X.times(coef))).min()) > problem.rounding(coef):
            coef[0] -= side * depth
    return coef


def _check(
    problem: QuantileProblem, plane: Plane, coef: FloatArray, solved: Gathered, size: int
) -> tuple[float, float, Gathered]:
    """The objective at `coef`; what the rows outside `solved` add to the gap; and those of them that changed side."""
    loss, rows = problem.loss, problem.data.rows
    negligible = (
        FEASIBILITY_MARGIN * problem.rounding(coef) if loss.is_one_sided else problem.rounding(coef) + 2 * plane.jitter
    )
    share = size / rows.count if loss.is_one_sided else gather_limit(rows, size)

    def visit(block: Block) -> tuple[Any, ...]:
        before, after = plane.residuals(block), block.y - block.X.times(coef)
        value = loss.values(after, block.weights).sum()
        crossed = np.flatnonzero(loss.crosses(before, after))
        depths = np.abs(after[crossed])
        costs = loss.crossing_cost * depths * (1.0 if block.weights is None else block.weights[crossed])
        gathered, most = np.flatnonzero(depths > negligible), 64 + min(size, int(share * len(block)))
        if len(gathered) > most:
            gathered = gathered[np.argpartition(-depths[gathered], most)[:most]]
        return (
            value,
            np.delete(costs, gathered).sum(),
            pick(block, crossed[gathered], before),
            costs[gathered],
            len(block),
        )

    values, left_out, parts, costs, lengths = zip(*rows.map(visit), strict=True)
    crossed = joined(parts, lengths)
    is_new = ~np.isin(crossed.positions, solved.positions, assume_unique=True)
    excess = sum(left_out) + np.concatenate(costs)[is_new].sum()
    if loss.is_one_sided and is_new.any():
        excess = np.inf
    return sum(values) + problem.penalty.value(coef), excess, crossed.take(np.flatnonzero(is_new))
