"""The least Σ weight·|target − X·coef| by the simplex method.

With few rows and columns, time goes by the number of NumPy calls, and this makes far fewer than the general solver.
"""

from contextlib import suppress

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray, ranked
from linfit.models.solvers.pinball.survey import uniforms

# Of a large residual. It parts tied rows, so that no pivot is idle.
_JITTER = 1e-10
_MAX_NEWTON_STEPS = 6
# Close enough: a Newton step moves the near rows by this share of their band, on average.
_SETTLED = 0.15
_MAX_ROUNDS = 6
_MAX_PIVOTS_PER_COLUMN = 8
_SLACK = 1 + 1e-10  # of a dual value's bound, for rounding


def least_deviations(X: FloatArray, targets: FloatArray, weights: FloatArray, start: FloatArray) -> FloatArray | None:
    """For independent columns. None if the optimum was not reached.

    Each round pivots among the rows nearest to the plane, with the others kept on their sides. One that finds no
    pivot has a dual value within its bounds for every row, which proves the optimum.
    """
    rows, width = X.shape
    size = 100 + int(0.7 * (rows * width) ** 0.5)
    size = size if 2 * size < rows else rows
    jitter = uniforms(rows)
    # The rows on the plane. At first there are none, and the columns themselves are the directions to move in.
    held = np.full(width, -1)
    directions: FloatArray = np.eye(width)
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        coef, moved = start if size == rows else _approach(X, targets, weights, start, size), jitter
        for _ in range(_MAX_ROUNDS):
            residuals = targets - X @ coef
            residuals += _JITTER * ranked(np.abs(residuals), 0.9) * moved
            before, held = held, _pivot(X, residuals, weights, held, directions, _nearest(residuals, size))
            if held.min() < 0 or not np.isfinite(residuals).all():
                break
            if (held == before).all():
                return coef
            coef, directions = np.linalg.solve(X[held], targets[held]), np.linalg.inv(X[held])
            moved = jitter - X @ (directions @ jitter[held])
    return None


def _nearest(residuals: FloatArray, size: int) -> IntArray:
    """The farthest of them comes last."""
    return np.abs(residuals).argpartition(size - 1)[:size]


def _approach(X: FloatArray, targets: FloatArray, weights: FloatArray, coef: FloatArray, size: int) -> FloatArray:
    """Newton steps, with the corner of each near row rounded off."""
    for step in range(_MAX_NEWTON_STEPS):
        residuals = targets - X @ coef
        near = _nearest(residuals, size if step else 2 * size)
        band, columns = abs(residuals[near[-1]]), X.T.take(near, axis=1)
        curvature = columns * weights[near] @ columns.T
        change = np.linalg.solve(curvature, (weights * residuals.clip(-band, band)) @ X)
        coef = coef + change
        if np.abs(change @ columns).mean() <= _SETTLED * band:
            break
    return coef


def _pivot(
    X: FloatArray, residuals: FloatArray, weights: FloatArray, held: IntArray, directions: FloatArray, near: IntArray
) -> IntArray:
    """Trade `held` rows for `near` ones while that gains. Each column of `directions` frees one of the held rows."""
    held, loose = held.copy(), weights.copy()
    bounds = np.where(held < 0, 0.0, weights[held] * _SLACK)
    loose[held[held >= 0]] = 0.0
    far_slopes = np.copysign(loose, residuals)
    far_slopes[near] = 0.0
    # Its rows are the directions and then the residuals. Its columns are the near rows and then the sum of the far.
    tableau = np.zeros((len(held) + 1, len(near) + 1))
    tableau[:-1, :-1], tableau[:-1, -1] = directions.T @ X.T.take(near, axis=1), far_slopes @ X @ directions
    tableau[-1, :-1] = residuals[near]
    rates, far_urges, residuals = tableau[:-1, :-1], tableau[:-1, -1], tableau[-1, :-1]
    weights, loose = weights[near], loose[near]
    for _ in range(_MAX_PIVOTS_PER_COLUMN * len(held)):
        urges = rates @ np.copysign(loose, residuals) + far_urges
        excess = np.abs(urges) - bounds
        j = (excess / np.sqrt(np.vecdot(rates, rates))).argmax()
        if excess[j] <= 0:
            break
        # Along the steepest edge, pass as many rows as it takes to turn the slope. Each is met at −1 / lateness.
        lateness = (rates[j] if urges[j] < 0 else -rates[j]) / residuals
        order = lateness.argsort()
        place = (np.abs(rates[j]) * loose).take(order).cumsum().searchsorted(excess[j] / 2)
        if place == len(near) or not lateness[k := order[place]] < 0:
            return np.full(len(held), -1)
        leaving = near == held[j]
        loose[leaving], loose[k], held[j], bounds[j] = weights[leaving], 0.0, near[k], weights[k] * _SLACK
        pivot = tableau[j] / rates[j, k]
        tableau -= tableau[:, k, None] * pivot
        tableau[j] = pivot
    return held
