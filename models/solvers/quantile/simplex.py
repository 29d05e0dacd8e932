"""The simplex method, for a plain quantile on few rows and columns."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray, ranked
from linfit.models.solvers.quantile.problem import (
    QuantileProblem,
    rounded,
)
from linfit.models.solvers.quantile.screening import (
    Candidate,
    uniforms,
)
from linfit.models.solvers.rows import Block, weights_of
from linfit.models.solvers.solution import TOLERANCE

# Of a large residual. It parts tied rows, so that no pivot is idle.
_JITTER = 1e-10
# Pivots grow with the columns, and the interior point's steps hardly do.
_MAX_WIDTH = 24
_MAX_ROUNDS = _MAX_NEWTON_STEPS = 6
# Close enough: a Newton step moves the near rows by this share of their band, on average.
_SETTLED = 0.15
_MAX_PIVOTS_PER_COLUMN = 8
_SLACK = 1 + 1e-10  # of a dual value's bound, for rounding
# A held row whose dual value is this near a slope could leave the plane at no cost.
_CLEAR_OF_SLOPES = 1 - 1e-7


@dataclass(frozen=True)
class Vertex:
    coef: FloatArray
    duals: FloatArray  # of every row
    is_unique: bool
    pivots: int


def best_vertex(block: Block, needed: BoolArray, start: FloatArray, quantile: float) -> Vertex | None:
    """The `needed` columns must be independent, and the others get 0. None if the optimum was not reached.

    Each round pivots among the rows nearest to the plane, with the others kept on their sides. The optimum is proved
    once every row has a dual value within its bounds.
    """
    X, targets, start = block.X.to_array().T[needed].T, block.y, start[needed]
    # max(q·r, (q − 1)·r) = ½|r| + (q − ½)·r, and the second part adds up to a term that is linear in the coefficients.
    weights, tilts = 0.5 * weights_of(block), (quantile - 0.5) * weights_of(block)
    linear = tilts @ X
    rows, width = X.shape
    size = 100 + int(0.7 * (rows * width) ** 0.5)
    size = size if 2 * size < rows else rows
    # At first no row is held, and the columns themselves are the directions to move in.
    held, directions, pivots = np.full(width, -1), np.eye(width), 0
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        residuals = targets - X @ (start if size == rows else _warm_start(X, targets, weights, linear, start, size))
        jitter = _JITTER * ranked(np.abs(residuals), 0.9) * uniforms(rows)
        residuals += jitter
        duals = np.copysign(weights, residuals)
        for _ in range(_MAX_ROUNDS):
            near = np.arange(rows) if size == rows else _nearest(residuals, size)
            duals[near] = 0.0
            if (count := _pivot(X, residuals, weights, duals @ X + linear, held, directions, near)) is None:
                if size == rows:
                    break
                size = min(4 * size, rows)
                continue
            pivots += count
            face = X[held]
            coef, moved = np.linalg.solve(face, np.array([targets[held], jitter[held]]).T).T
            residuals = targets - X @ coef
            residuals += jitter - X @ moved
            duals = np.copysign(weights, residuals)
            duals[held] = 0.0
            duals[held] = np.linalg.solve(face.T, -(duals @ X + linear))
            if (largest_dual := (np.abs(duals[held]) / weights[held]).max()) <= _SLACK:
                whole = np.zeros(len(needed))
                whole[needed] = coef
                return Vertex(whole, tilts + duals, bool(largest_dual < _CLEAR_OF_SLOPES), pivots)
            directions = np.linalg.inv(face)
    return None


def _nearest(residuals: FloatArray, size: int) -> IntArray:
    """The farthest of them comes last."""
    return np.abs(residuals).argpartition(size - 1)[:size]


def _warm_start(
    X: FloatArray, targets: FloatArray, weights: FloatArray, linear: FloatArray, coef: FloatArray, size: int
) -> FloatArray:
    """Newton steps, with the corner of each near row rounded off. They more than halve the time of pivoting."""
    for step in range(_MAX_NEWTON_STEPS):
        residuals = targets - X @ coef
        near = _nearest(residuals, size if step else 2 * size)
        band, columns = abs(residuals[near[-1]]), X.T.take(near, axis=1)
        curvature = columns * weights[near] @ columns.T
        try:
            change = np.linalg.solve(curvature, (weights * residuals.clip(-band, band)) @ X + band * linear)
        except np.linalg.LinAlgError:
            # No near row bears on some column. Pivoting widens its reach until one does.
            break
        coef = coef + change
        if np.abs(change @ columns).mean() <= _SETTLED * band:
            break
    return coef


def _pivot(
    X: FloatArray,
    residuals: FloatArray,
    weights: FloatArray,
    far_slope: FloatArray,
    held: IntArray,
    directions: FloatArray,
    near: IntArray,
) -> int | None:
    """Trade `held` rows, in place, for `near` ones while that gains. Returns how often, or None if it was cut short.

    Each column of `directions` frees one of the held rows.
    """
    # Its rows are the directions and then the residuals. Its columns are the near rows and then the sum of the far.
    tableau = np.zeros((len(held) + 1, len(near) + 1))
    tableau[:-1, :-1], tableau[:-1, -1] = directions.T @ X.T.take(near, axis=1), far_slope @ directions
    tableau[-1, :-1] = residuals[near]
    rates, far_costs, residuals = tableau[:-1, :-1], tableau[:-1, -1], tableau[-1, :-1]
    weights, loose, bounds = weights[near], weights[near], np.zeros(len(held))
    places = np.full(len(held), -1)  # of the held rows among the near ones
    if held[0] >= 0:
        places = (near == held[:, None]).argmax(axis=1)
        bounds, loose[places] = weights[places] * _SLACK, 0.0
    for count in range(_MAX_PIVOTS_PER_COLUMN * len(held)):
        reduced_costs = rates @ np.copysign(loose, residuals) + far_costs
        excess = np.abs(reduced_costs) - bounds
        j = (excess / np.sqrt(np.vecdot(rates, rates))).argmax()
        if excess[j] <= 0:
            if places.min() < 0:
                break
            held[:] = near[places]
            return count
        # Along the steepest edge, pass as many rows as it takes to turn the slope. Each is met at −1 / reciprocals.
        edge = rates[j]
        reciprocals = (edge if reduced_costs[j] < 0 else -edge) / residuals
        order = reciprocals.argsort()
        passed = (np.abs(edge) * loose).take(order).cumsum().searchsorted(excess[j] / 2)
        if passed == len(near) or not reciprocals[k := order[passed]] < 0:
            break
        if (leaving := places[j]) >= 0:
            loose[leaving] = weights[leaving]
        loose[k], places[j], bounds[j] = 0.0, k, weights[k] * _SLACK
        pivot = tableau[j] / edge[k]
        tableau -= tableau[:, k, None] * pivot
        tableau[j] = pivot
    return None


def unique_optimum(problem: QuantileProblem, block: Block, origin: FloatArray) -> Candidate | None:
    """By the simplex method, which on few rows and columns makes far fewer NumPy calls than an interior point.

    None leaves the rows to the interior point, which ends inside a range of optima and not at its edge.
    """
    needed = problem.data.needed
    if not problem.is_plain or len(needed) > _MAX_WIDTH or not needed.any():
        return None
    found = best_vertex(block, needed, origin, problem.loss.quantile)
    if found is None or not found.is_unique:
        return None
    rounding = problem.rounding(found.coef)
    coef, duals = rounded(found.coef, 0.2 * rounding / problem.data.scale), found.duals
    residuals = block.y - block.X.times(coef)
    objective, gap = (
        problem.objective(block, coef, residuals),
        problem.reduce(block, coef, residuals).gap(duals, rounding),
    )
    if not problem.relative_gap(gap, objective) <= TOLERANCE:
        return None
    return Candidate(coef, objective, gap, None, np.arange(len(block)), duals, found.pivots)
