"""The exact finish: solve for the rows near the plane with the rest held on their sides, then check the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.linalg import System
from linfit.models.solvers.quantile.fallbacks import Method, methods_for
from linfit.models.solvers.quantile.interior import Answer
from linfit.models.solvers.quantile.reduced import FORGIVEN, Hinges
from linfit.models.solvers.quantile.screening import Picked, Plane, Survey, allowance, joined, pick
from linfit.models.solvers.quantile.task import Task
from linfit.models.solvers.rows import Block
from linfit.models.solvers.solution import TOLERANCE

_MAX_ROUNDS = 6
_MAX_ONE_SIDED_ROUNDS = 40


@dataclass(frozen=True)
class Candidate:
    """Coefficients with their certificate: a dual value for every row."""

    coef: FloatArray
    objective: float
    gap: float  # in the objective's units
    plane: Plane | None  # the dual value of a row outside `solved` is the slope on its side of this, or else zero
    solved: IntArray
    duals: FloatArray  # of `solved`
    iterations: int


def solve_whole(task: Task, block: Block, origin: FloatArray) -> Candidate:
    """For rows that are few enough to solve all at once."""
    block = replace(block, X=block.X.compact())
    best = None
    for method in methods_for(block.X):
        start = origin if best is None or not np.isfinite(best.gap) else best.coef
        coef, gap, answer = _solve_rows(task, block, start, method)
        objective = task.objective(block, coef, block.y - block.X.times(coef))
        if best is None or (gap, objective) < (best.gap, best.objective):
            duals = answer.duals[: len(block)]
            best = Candidate(coef, objective, gap, None, np.arange(len(block)), duals, answer.iterations)
        if task.relative_gap(best.gap, best.objective) <= TOLERANCE:
            break
    assert best is not None
    return best


def finish(task: Task, found: Survey, size: int) -> Candidate:
    """Adds the rows found on the wrong side and solves again, until there are none or too many."""
    plane, solved, origin, loss = found.plane, found.near, found.plane.coef, task.loss
    if not len(solved.block):
        return Candidate(origin, found.objective, np.inf, plane, solved.positions, np.empty(0), 0)
    spread = task.spread(origin, plane.jitter)
    # Tied rows have no residuals to show the interior point how far it may have to go.
    radius, least_residual, iterations = 1e3 * spread, spread if plane.jitter else 0.0, 0
    methods = methods_for(solved.block.X)
    method = next(methods)
    for _ in range(_MAX_ONE_SIDED_ROUNDS if loss.is_one_sided else _MAX_ROUNDS):
        block = replace(solved.block, X=solved.block.X.compact())
        linear = found.gradient - block.X.transposed_times(loss.gradients(solved.residuals, block.weights))
        coef, gap, answer = _solve_rows(task, block, origin, method, linear, (radius, least_residual))
        objective, excess, wrong = _check(task, plane, coef, solved, size)
        iterations += answer.iterations
        candidate = Candidate(
            coef, objective, gap + excess, plane, solved.positions, answer.duals[: len(block)], iterations
        )
        if not len(wrong.block):
            if task.relative_gap(candidate.gap, objective) <= TOLERANCE:
                return candidate
            # Rows that crossed without being sent for are beyond any method's reach.
            if task.relative_gap(excess, objective) > TOLERANCE or (slower := next(methods, None)) is None:
                break
            method, radius = slower, 1e3 * radius
        elif len(wrong.block) > size and not loss.is_one_sided:
            break
        solved = joined([solved, wrong], [0])
    return candidate


def _solve_rows(
    task: Task,
    block: Block,
    origin: FloatArray,
    method: Method,
    linear: FloatArray | None = None,
    walls: tuple[float, float] | None = None,
) -> tuple[FloatArray, float, Answer]:
    """The coefficients, and these rows' part of the gap, which is worked out afresh from those coefficients.

    `walls` are the arguments of `Hinges.walled`.
    """
    problem = task.hinges(block, origin, block.y - block.X.times(origin), linear)
    answer = method(problem if walls is None else problem.walled(*walls), task.rounding(origin))
    count = len(problem.residuals)

    def gap_at(coef: FloatArray) -> float:
        final = task.hinges(block, coef, block.y - block.X.times(coef), linear)
        return final.gap(answer.duals[:count], task.rounding(coef))

    raw = origin + answer.step
    coef = _onto_face(task, block, raw, problem, answer.on_plane[:count])
    gap = gap_at(coef)
    # A penalty too light for the path to feel leaves its rows undecided, and then the face is not the optimum's.
    if gap > TOLERANCE * task.objective(block, origin, problem.residuals[: len(block)]):
        raw = np.where(task.penalty.nonnegative, np.maximum(raw, 0.0), raw)
        if (raw_gap := gap_at(raw)) < 1e-3 * gap:
            return raw, raw_gap, answer
    return coef, gap, answer


def _onto_face(task: Task, block: Block, coef: FloatArray, problem: Hinges, on_plane: BoolArray) -> FloatArray:
    """Remove the rounding errors that the path gathered, so that zeros are exact and round numbers round."""
    movable = problem.movable.copy()
    movable[problem.axes[on_plane[len(block) :]]] = False
    coef = coef * movable
    face = block.take(np.flatnonzero(on_plane[: len(block)]))
    residuals = face.y - face.X.times(coef)
    # The ridge keeps noise out of the directions that the face leaves free.
    coef += System(*face.X.gram_parts(), movable, ridge=1e-12).solve(face.X.transposed_times(residuals))
    coef = rounded(coef, 0.2 * task.rounding(coef) / problem.scale)
    coef = np.where(task.penalty.nonnegative, np.maximum(coef, 0.0), coef)
    if task.loss.is_one_sided and task.data.rows.intercept:
        side = 1 - 2 * task.loss.quantile
        if (depth := -(side * (block.y - block.X.times(coef))).min()) > task.rounding(coef):
            coef[0] -= side * depth
    return coef


def rounded(values: FloatArray, errors: FloatArray) -> FloatArray:
    """Each value, or a number within its error that is at least three digits shorter than the error allows."""
    places = np.clip(-np.ceil(np.log10(np.maximum(errors, 1e-300))) - 3, -22, 22)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    short = np.rint(values * up / down) * down / up
    return np.where(np.abs(short - values) <= errors, short, values)


def _check(task: Task, plane: Plane, coef: FloatArray, solved: Picked, size: int) -> tuple[float, float, Picked]:
    """The objective at `coef`; what the rows outside `solved` add to the gap; and those of them that changed side."""
    loss, rows = task.loss, task.data.rows
    negligible = FORGIVEN * task.rounding(coef) if loss.is_one_sided else task.rounding(coef) + 2 * plane.jitter
    share = size / rows.count if loss.is_one_sided else allowance(rows, size)

    def visit(block: Block) -> tuple[Any, ...]:
        before, after = plane.residuals(block), block.y - block.X.times(coef)
        value = loss.values(after, block.weights).sum()
        crossed = np.flatnonzero(loss.crosses(before, after))
        depths = np.abs(after[crossed])
        costs = loss.crossing_cost * depths * (1.0 if block.weights is None else block.weights[crossed])
        sent, most = np.flatnonzero(depths > negligible), 64 + min(size, int(share * len(block)))
        if len(sent) > most:
            sent = sent[np.argpartition(-depths[sent], most)[:most]]
        return value, np.delete(costs, sent).sum(), pick(block, crossed[sent], before), costs[sent], len(block)

    values, unsent, parts, costs, lengths = zip(*rows.map(visit), strict=True)
    crossed = joined(parts, lengths)
    is_new = ~np.isin(crossed.positions, solved.positions, assume_unique=True)
    excess = sum(unsent) + np.concatenate(costs)[is_new].sum()
    if loss.is_one_sided and is_new.any():
        excess = np.inf
    return sum(values) + task.penalty.value(coef), excess, crossed.take(np.flatnonzero(is_new))
