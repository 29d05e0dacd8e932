"""Moves that lower the score from where it is. Each chooses lines, and searches them exactly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape
from linfit.models.solvers.qp import Constraints, minimize_quadratic
from linfit.models.solvers.rows import evenly
from linfit.models.solvers.solution import Penalty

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


_WHOLE_LINE_ROWS = 4000
_REACH = 8  # of a search near its start: about this many rows for each column cross an edge
_BATCH_CELLS = 2**14
_ON_EDGE = 1e-7
_HOLDING_ROUNDS = 4
_NOISE = 2e-15  # of a score, relative to it


@dataclass(frozen=True)
class Point:
    coef: FloatArray
    residuals: FloatArray
    score: float


class Descent:
    """Moves on one landscape, which stop once `searches` lines have been searched."""

    def __init__(self, land: Landscape, basis: FloatArray, searches: int) -> None:
        self.land, self.searches = land, searches
        self.basis = basis  # columns × rank
        self.rank = basis.shape[1]

    def point(self, coef: FloatArray) -> Point:
        residuals = self.land.residuals(coef)
        return Point(coef, residuals, float(self.land.score(residuals)))

    def settle(self, point: Point, least_gain: float = 0.0) -> Point:
        """Descend with the rows on an edge held inside, to a local minimum or until a move gains too small a share."""
        for _ in range(20 + 5 * self.rank):
            if self.searches <= 0:
                break
            before, point = point, self.search(point, self._feasible_direction(point))
            if point.score >= before.score * (1 - least_gain):
                break
        return point

    def search(self, point: Point, direction: FloatArray) -> Point:
        """The best point along a line."""
        land, best = self.land, point
        self.searches -= 1
        rates = land.X.times(direction)
        for step in self._steps(point.residuals, rates):
            residuals = point.residuals - step * rates
            if (score := float(land.score(residuals))) < best.score * (1 - _NOISE):
                best = Point(point.coef + step * direction, residuals, score)
        return best

    def along_edges(self, point: Point, rows: IntArray, sides: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The best point and score of each line that holds rank − 1 `rows` on the edges `sides`, best first.

        Unless the power is 2, some such line passes through the global optimum.
        """
        land, rows, sides = self.land, rows[: max(self.searches, 0)], sides[: max(self.searches, 0)]
        self.searches -= len(rows)
        equations = np.empty((len(rows), self.rank, self.rank))
        equations[:, :-1] = land.X.take(rows.ravel()).times(self.basis).reshape(*rows.shape, self.rank)
        # Any further equation in general position picks one point of the line, and one direction along it.
        equations[:, -1] = np.sqrt(np.arange(2.5, self.rank + 2))
        values = np.zeros((len(rows), self.rank, 2))
        values[:, :-1, 0], values[:, -1, 1] = point.residuals[rows] - sides * land.edges[rows], 1.0
        sound = np.linalg.slogdet(equations).sign != 0
        starts, directions = np.linalg.solve(equations[sound], values[sound]).transpose(2, 0, 1) @ self.basis.T
        starts += point.coef
        scores = np.empty(len(starts))
        size = max(1, _BATCH_CELLS // len(land))
        for first in range(0, len(starts), size):
            batch = slice(first, first + size)
            residuals, rates = land.residuals(starts[batch]), np.ascontiguousarray(land.X.times(directions[batch].T).T)
            starts[batch] += best_steps(land, residuals, rates)[:, None] * directions[batch]
            scores[batch] = land.score(land.residuals(starts[batch]))
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        return starts[order], scores[order]

    def _steps(self, residuals: FloatArray, rates: FloatArray) -> list[float]:
        """The best step along the whole line; or on many rows, a sample's, and the best of those near the start."""
        land = self.land
        if len(land) <= _WHOLE_LINE_ROWS:
            return [best_steps(land, residuals[None], rates[None])[0]]
        some = self._sample_rows
        limit = _REACH * self.rank / np.abs(rates / land.half_widths).sum()
        return [
            best_steps(self._sample, residuals[None, some], rates[None, some])[0],
            best_steps(land, residuals[None], rates[None], limit)[0],
        ]

    @cached_property
    def _sample_rows(self) -> IntArray:
        return evenly(np.arange(len(self.land)), _WHOLE_LINE_ROWS)

    @cached_property
    def _sample(self) -> Landscape:
        return self.land.take(self._sample_rows)

    def _urges(self, residuals: FloatArray) -> FloatArray:
        """The score's slope in each residual, between the jumps."""
        land = self.land
        urges = 2 * land.pulls * residuals
        if land.power:
            slopes = np.sign(residuals) if land.power == 1 else 2 * residuals
            urges += land.costs * slopes * (np.abs(residuals) > land.half_widths * SLACK)
        return urges

    def _feasible_direction(self, point: Point) -> FloatArray:
        """Downhill, without taking any row on an edge outside."""
        land, sizes = self.land, np.abs(point.residuals)
        outside = sizes > land.half_widths * SLACK
        on_edge = np.flatnonzero(~outside & (sizes >= land.edges * (1 - _ON_EDGE)))
        urge = land.X.transposed_times(self._urges(point.residuals)) @ self.basis
        if land.power < 2 and not len(on_edge):
            return self.basis @ urge
        hessian = np.eye(self.rank)
        if land.power == 2:
            hessian = self.basis.T @ land.X.gram(land.costs * outside + land.pulls) @ self.basis
        X, sides, most = land.X.take(on_edge), np.sign(point.residuals[on_edge]), 50 + 4 * self.rank
        # Ties can put thousands of rows on an edge. A few are held, and then more of those that would leave.
        held = evenly(np.arange(len(on_edge)), most)
        for _ in range(_HOLDING_ROUNDS):
            normals = X.take(held).times(self.basis) * sides[held, None]
            inwards = Constraints(normals, np.zeros(len(held)), np.full(len(held), np.inf))
            direction = self.basis @ minimize_quadratic(hessian, urge, Penalty.none(self.rank), None, inwards).coef
            if len(held) == len(on_edge):
                break
            rates = X.times(direction) * sides
            if not len(leaving := np.flatnonzero(rates < -1e-9 * np.abs(rates).max())):
                break
            held = np.union1d(held, evenly(leaving, most))
        return direction
