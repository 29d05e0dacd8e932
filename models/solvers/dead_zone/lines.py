"""Exact line searches. Along a line the score is a quadratic between the steps where a row meets an edge."""

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape

# Rows whose residual changes this much more slowly than the fastest's are taken to stand still.
_STILL = 1e-11
# Ordering by slightly wider zones finds the single steps at which one row enters as another leaves.
_ORDERING_SLACK = (1 + SLACK) / 2


def best_steps(land: Landscape, residuals: FloatArray, rates: FloatArray, limit: float = np.inf) -> FloatArray:
    """For each of lines × rows, the step |s| ≤ limit at which the score of residuals − s·rates is least."""
    speeds = np.abs(rates)
    zones = land.half_widths * _ORDERING_SLACK
    beyond = np.abs(residuals) - zones
    crosses = speeds > _STILL * speeds.max(axis=1, keepdims=True)
    if limit < np.inf:
        crosses &= np.abs(beyond) <= limit * speeds
    # Before its first crossing, a row is outside on the side that its rate points to.
    sides = np.where(crosses, np.sign(rates), np.sign(residuals) * (beyond > 0))
    pieces = _row_polynomials(land, residuals, rates, sides)
    first = np.zeros((3, len(rates), 1))
    first[: len(pieces), :, 0] = [piece.sum(axis=1) for piece in pieces]
    first[1:, :, 0] += [-2 * np.vecdot(rates, residuals * land.pulls), np.vecdot(rates, rates * land.pulls)]

    rows = np.flatnonzero(crosses.any(axis=0))
    crosses, residuals, rates, speeds = (part.take(rows, axis=1) for part in (crosses, residuals, rates, speeds))
    centres = np.where(crosses, residuals / rates, np.inf)
    reach = np.where(crosses, 1 / speeds, 0.0)
    order = np.hstack([centres - zones[rows] * reach, centres + zones[rows] * reach]).argsort(axis=1)
    order += np.arange(len(order))[:, None] * order.shape[1]
    steps = np.hstack([centres - land.edges[rows] * reach, centres + land.edges[rows] * reach]).take(order)

    # Entering takes a row's polynomial away. Leaving puts it back, negated if the power is odd.
    polynomials = np.zeros((3, len(order), order.shape[1] + 1))
    for polynomial, piece in zip(polynomials, pieces, strict=False):
        piece = piece.take(rows, axis=1) * crosses
        np.cumsum(np.hstack([-piece, (-1) ** land.power * piece]).take(order), axis=1, out=polynomial[:, 1:])
    polynomials += first
    return _lowest(polynomials, steps, limit)


def _row_polynomials(land: Landscape, residuals: FloatArray, rates: FloatArray, sides: FloatArray) -> list[FloatArray]:
    """The coefficients of 1, s and s² in each row's loss, as far as its power has them. Side 0 is inside."""
    if land.power == 1:
        signed = land.costs * sides
        return [signed * residuals, -signed * rates]
    costs = land.costs * np.abs(sides)
    if land.power == 0:
        return [costs]
    return [costs * residuals * residuals, -2 * costs * residuals * rates, costs * rates * rates]


def _lowest(polynomials: FloatArray, breaks: FloatArray, limit: float) -> FloatArray:
    """The best step of each line, from its quadratic before, between and after the breaks."""
    constant, linear, square = polynomials
    bound = np.full((len(breaks), 1), limit)
    lower, upper = np.hstack([-bound, np.maximum(breaks, -limit)]), np.hstack([np.minimum(breaks, limit), bound])
    # Sums that should cancel can leave a square slightly below zero.
    steps = np.minimum(np.maximum(-linear / (2 * np.maximum(square, np.finfo(float).tiny)), lower), upper)
    values = constant + steps * (linear + steps * square)
    values[(lower > limit) | (upper < -limit) | ~np.isfinite(values)] = np.inf
    return np.nan_to_num(steps[np.arange(len(steps)), values.argmin(axis=1)], posinf=0.0, neginf=0.0)
