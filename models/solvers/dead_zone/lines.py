"""Exact line searches. Along a line the score is a quadratic between the steps where a row meets an edge."""

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape

# Rows whose residual changes this much more slowly than the fastest's are taken to stand still.
_STILL = 1e-11
# Ordering by slightly wider zones finds the single steps at which one row enters as another leaves.
_ORDERING_SLACK = (1 + SLACK) / 2
_TINY = np.finfo(float).tiny


def best_steps(land: Landscape, residuals: FloatArray, rates: FloatArray, limit: float = np.inf) -> FloatArray:
    """For each of lines × rows, the step |s| ≤ limit at which the score of residuals − s·rates is least."""
    speeds, zones, edges = np.abs(rates), land.half_widths * _ORDERING_SLACK, land.edges
    beyond = np.abs(residuals) - zones
    crosses = speeds > _STILL * speeds.max(axis=1, keepdims=True)
    if limit < np.inf:
        crosses &= np.abs(beyond) <= limit * speeds
    # Before its first crossing, a row is outside on the side that its rate points to.
    sides = np.where(crosses, np.sign(rates), np.sign(residuals) * (beyond > 0))
    pieces = _row_polynomials(land, residuals, rates, sides)
    pulled = rates * land.pulls
    polynomials = [
        np.zeros((len(rates), 1)),
        -2 * np.vecdot(pulled, residuals)[:, None],
        np.vecdot(pulled, rates)[:, None],
    ]
    for degree, piece in enumerate(pieces):
        polynomials[degree] += piece.sum(axis=1, keepdims=True)
    if limit < np.inf:
        rows = np.flatnonzero(crosses.any(axis=0))
        crosses, residuals, rates, zones, edges, *pieces = (
            part.take(rows, axis=-1) for part in (crosses, residuals, rates, zones, edges, *pieces)
        )

    inverses = 1 / np.where(crosses, rates, np.inf)
    centres, reach = np.where(crosses, residuals * inverses, np.inf), np.abs(inverses)
    order = _either_side(centres, zones * reach).argsort(axis=1)
    order += np.arange(len(order))[:, None] * order.shape[1]
    # Entering takes a row's polynomial away. Leaving puts it back, negated if the power is odd.
    for degree, piece in enumerate(pieces):
        entering = -piece * crosses
        changes = np.concatenate([entering, entering if land.power == 1 else -entering], axis=1).take(order)
        polynomials[degree] = np.concatenate([polynomials[degree], changes], axis=1).cumsum(axis=1)
    return _lowest(polynomials, _either_side(centres, edges * reach).take(order), limit)


def _either_side(centres: FloatArray, distances: FloatArray) -> FloatArray:
    return np.concatenate([centres - distances, centres + distances], axis=1)


def _row_polynomials(land: Landscape, residuals: FloatArray, rates: FloatArray, sides: FloatArray) -> list[FloatArray]:
    """The coefficients of 1, s and s² in each row's loss, as far as its power has them. Side 0 is inside."""
    if land.power == 1:
        signed = land.costs * sides
        return [signed * residuals, -signed * rates]
    costs = land.costs * np.abs(sides)
    if land.power == 0:
        return [costs]
    return [costs * residuals * residuals, -2 * costs * residuals * rates, costs * rates * rates]


def _lowest(polynomials: list[FloatArray], breaks: FloatArray, limit: float) -> FloatArray:
    """The best step of each line, from its quadratic before, between and after the breaks."""
    constant, linear, square = polynomials
    bound = np.full((len(breaks), 1), limit)
    ends = np.concatenate([-bound, breaks, bound], axis=1)
    # Sums that should cancel can leave a square slightly below zero.
    steps = np.minimum(np.maximum(linear * (-0.5 / np.maximum(square, _TINY)), ends[:, :-1]), ends[:, 1:])
    if limit < np.inf:
        steps = steps.clip(-limit, limit)
    values = constant + steps * (linear + steps * square)
    if limit < np.inf:
        values[(ends[:, :-1] > limit) | (ends[:, 1:] < -limit)] = np.inf
    values[~np.isfinite(values)] = np.inf
    best = steps[np.arange(len(steps)), values.argmin(axis=1)]
    return np.where(np.isfinite(best), best, 0.0)
