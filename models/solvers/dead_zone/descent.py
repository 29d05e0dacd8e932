"""Two ways to lower the score: annealing, which smooths the jumps, and descent by exact line searches.

Annealing follows the slope of the loss with its jumps smoothed over a band, from many starts at once, as the band
narrows. Its residuals, bands and moves are measured in half-widths of the zone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray, ranked
from linfit.models.solvers.dead_zone.zone import SLACK, ZoneLoss
from linfit.models.solvers.qp import Constraints, minimize_quadratic
from linfit.models.solvers.rows import evenly
from linfit.models.solvers.solution import Penalty

# The first band spans the noise in a convex fit, and the last holds less than a row for each coefficient.
_FIRST_BAND, _LAST_BAND = 1.3, 0.05
_LONGEST_MOVE = 0.35  # as a share of the band
_MOMENTUM = 0.5
# The basis overstates the curvature of the loss up to about this many times.
_STEP_GAIN = 4.0
_BAND_REACH = 6.0  # in bands: the furthest that the remaining steps move a row
_FEW_ROWS = 1000
_PRUNING_STEPS = 3


def anneal(loss: ZoneLoss, basis: FloatArray, coefs: FloatArray, steps: int) -> FloatArray:
    """Where each row of `coefs` ends. The first, which should be the best, sets the bands."""
    sizes = np.abs(loss.residuals(coefs[0])) / loss.half_widths
    gain = _STEP_GAIN / (loss.jumps @ loss.curvatures(sizes))
    noise, share = max(ranked(sizes, 0.5), 1.0), basis.shape[1] / len(loss)
    first, last = _FIRST_BAND * noise * share**0.2, _LAST_BAND * noise * share
    slope, moves = _Slope(loss, basis), np.zeros((len(coefs), basis.shape[1]))
    for step, band in enumerate(first * (last / first) ** np.linspace(0, 1, steps)):
        downhill = slope.at(coefs, moves, band, prune=step % _PRUNING_STEPS == _PRUNING_STEPS - 1)
        overshoots = np.sqrt(np.vecdot(downhill, downhill)) * (gain / (_LONGEST_MOVE * band))
        moves = _MOMENTUM * moves + downhill * (gain / np.maximum(overshoots, 1.0))[:, None]
        coefs = coefs + moves @ basis.T
    return coefs


class _Slope:
    """Downhill along the basis. Rows too far from an edge to reach it are set aside, as one sum for each start."""

    def __init__(self, loss: ZoneLoss, basis: FloatArray) -> None:
        self._loss, self._basis = loss, basis
        self._far_downhill: FloatArray | float = 0.0
        self._far_curvature = 0.0  # taken to be the same in every direction of the basis

    def at(self, coefs: FloatArray, last_moves: FloatArray, band: float, prune: bool) -> FloatArray:
        loss = self._loss
        if self._far_curvature:
            self._far_downhill -= self._far_curvature * last_moves
        residuals = loss.residuals(coefs)
        residuals /= loss.half_widths
        slopes = _smoothed_slopes(residuals, band, loss.power)
        slopes *= loss.jumps_per_width
        downhill = self._summed(slopes) + self._far_downhill
        if prune and len(loss) > _FEW_ROWS:
            beyond = np.abs(residuals) - 1
            near = np.flatnonzero((np.abs(beyond) < _BAND_REACH * band).any(axis=0))
            if len(near) < len(loss) / 3:
                if loss.power == 2:
                    self._far_curvature += 2 * np.delete(loss.jumps * (beyond[0] > 0), near).sum()
                self._loss = loss.take(near)
                self._far_downhill = downhill - self._summed(slopes[:, near])
        return downhill

    def _summed(self, slopes: FloatArray) -> FloatArray:
        return self._loss.X.transposed_times(slopes.T).T @ self._basis


def _smoothed_slopes(residuals: FloatArray, band: float, power: int) -> FloatArray:
    sizes = np.abs(residuals)
    slopes = _slopes_past_edge(sizes, band, power)
    if band > 1:
        # The far edge's band reaches across the middle.
        slopes -= _slopes_past_edge(-sizes, band, power)
    return np.copysign(slopes, residuals, out=slopes)


def _slopes_past_edge(residuals: FloatArray, band: float, power: int) -> FloatArray:
    """Across the band around 1, the jump is a parabola of area 1, and the slope beyond it sets in evenly."""
    depths = (residuals - (1 - band)).clip(0.0, 2 * band)
    slopes = depths * (-0.75 / band**3)
    slopes += 1.5 / band**2 + (residuals / band if power == 2 else power / (2 * band))
    slopes *= depths
    return slopes


# Rows whose residual changes this much more slowly than the fastest's are taken to stand still.
_STILL = 1e-11
# Ordering by slightly wider zones finds the single steps at which one row enters as another leaves.
_ORDERING_SLACK = (1 + SLACK) / 2
_TINY = np.finfo(float).tiny
_WHOLE_LINE_ROWS = 4000
_REACH = 8  # of a search near its start: about this many rows for each column cross an edge
_BATCH_CELLS = 2**14
_ON_EDGE = 1e-7
_HOLDING_ROUNDS = 4
_NOISE = 2e-15  # of a score, relative to it


def best_steps(loss: ZoneLoss, residuals: FloatArray, rates: FloatArray, limit: float = np.inf) -> FloatArray:
    """For each of lines × rows, the step |s| ≤ limit at which the score of residuals − s·rates is least."""
    speeds, zones, edges = np.abs(rates), loss.half_widths * _ORDERING_SLACK, loss.edges
    beyond = np.abs(residuals) - zones
    crosses = speeds > _STILL * speeds.max(axis=1, keepdims=True)
    if limit < np.inf:
        crosses &= np.abs(beyond) <= limit * speeds
    # Before its first crossing, a row is outside on the side that its rate points to.
    sides = np.where(crosses, np.sign(rates), np.sign(residuals) * (beyond > 0))
    pieces = _row_polynomials(loss, residuals, rates, sides)
    weighted = rates * loss.tie_weights
    polynomials = [
        np.zeros((len(rates), 1)),
        -2 * np.vecdot(weighted, residuals)[:, None],
        np.vecdot(weighted, rates)[:, None],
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
        changes = np.concatenate([entering, entering if loss.power == 1 else -entering], axis=1).take(order)
        polynomials[degree] = np.concatenate([polynomials[degree], changes], axis=1).cumsum(axis=1)
    return _lowest(polynomials, _either_side(centres, edges * reach).take(order), limit)


def _either_side(centres: FloatArray, distances: FloatArray) -> FloatArray:
    return np.concatenate([centres - distances, centres + distances], axis=1)


def _row_polynomials(loss: ZoneLoss, residuals: FloatArray, rates: FloatArray, sides: FloatArray) -> list[FloatArray]:
    """The coefficients of 1, s and s² in each row's loss, as far as its power has them. Side 0 is inside."""
    if loss.power == 1:
        signed = loss.costs * sides
        return [signed * residuals, -signed * rates]
    costs = loss.costs * np.abs(sides)
    if loss.power == 0:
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


@dataclass(frozen=True)
class Point:
    coef: FloatArray
    residuals: FloatArray
    score: float


class Descent:
    """Moves on one landscape, which stop once `searches` lines have been searched."""

    def __init__(self, loss: ZoneLoss, basis: FloatArray, searches: int) -> None:
        self.loss, self.searches = loss, searches
        self.basis = basis  # columns × rank
        self.rank = basis.shape[1]

    def point(self, coef: FloatArray) -> Point:
        residuals = self.loss.residuals(coef)
        return Point(coef, residuals, float(self.loss.score(residuals)))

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
        loss, best = self.loss, point
        self.searches -= 1
        rates = loss.X.times(direction)
        for step in self._steps(point.residuals, rates):
            residuals = point.residuals - step * rates
            if (score := float(loss.score(residuals))) < best.score * (1 - _NOISE):
                best = Point(point.coef + step * direction, residuals, score)
        return best

    def along_edges(self, point: Point, rows: IntArray, sides: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The best point and score of each line that holds rank − 1 `rows` on the edges `sides`, best first.

        Unless the power is 2, some such line passes through the global optimum.
        """
        loss, rows, sides = self.loss, rows[: max(self.searches, 0)], sides[: max(self.searches, 0)]
        self.searches -= len(rows)
        equations = np.empty((len(rows), self.rank, self.rank))
        equations[:, :-1] = loss.X.take(rows.ravel()).times(self.basis).reshape(*rows.shape, self.rank)
        # Any further equation in general position picks one point of the line, and one direction along it.
        equations[:, -1] = np.sqrt(np.arange(2.5, self.rank + 2))
        values = np.zeros((len(rows), self.rank, 2))
        values[:, :-1, 0], values[:, -1, 1] = point.residuals[rows] - sides * loss.edges[rows], 1.0
        sound = np.linalg.slogdet(equations).sign != 0
        starts, directions = np.linalg.solve(equations[sound], values[sound]).transpose(2, 0, 1) @ self.basis.T
        starts += point.coef
        scores = np.empty(len(starts))
        size = max(1, _BATCH_CELLS // len(loss))
        for first in range(0, len(starts), size):
            batch = slice(first, first + size)
            residuals, rates = loss.residuals(starts[batch]), np.ascontiguousarray(loss.X.times(directions[batch].T).T)
            starts[batch] += best_steps(loss, residuals, rates)[:, None] * directions[batch]
            scores[batch] = loss.score(loss.residuals(starts[batch]))
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        return starts[order], scores[order]

    def _steps(self, residuals: FloatArray, rates: FloatArray) -> list[float]:
        """The best step along the whole line; or on many rows, a sample's, and the best of those near the start."""
        loss = self.loss
        if len(loss) <= _WHOLE_LINE_ROWS:
            return [best_steps(loss, residuals[None], rates[None])[0]]
        some = self._sample_rows
        limit = _REACH * self.rank / np.abs(rates / loss.half_widths).sum()
        return [
            best_steps(self._sample, residuals[None, some], rates[None, some])[0],
            best_steps(loss, residuals[None], rates[None], limit)[0],
        ]

    @cached_property
    def _sample_rows(self) -> IntArray:
        return evenly(np.arange(len(self.loss)), _WHOLE_LINE_ROWS)

    @cached_property
    def _sample(self) -> ZoneLoss:
        return self.loss.take(self._sample_rows)

    def _slopes(self, residuals: FloatArray) -> FloatArray:
        """The score's slope in each residual, between the jumps."""
        loss = self.loss
        downhill = 2 * loss.tie_weights * residuals
        if loss.power:
            slopes = np.sign(residuals) if loss.power == 1 else 2 * residuals
            downhill += loss.costs * slopes * (np.abs(residuals) > loss.half_widths * SLACK)
        return downhill

    def _feasible_direction(self, point: Point) -> FloatArray:
        """Downhill, without taking any row on an edge outside."""
        loss, sizes = self.loss, np.abs(point.residuals)
        outside = sizes > loss.half_widths * SLACK
        on_edge = np.flatnonzero(~outside & (sizes >= loss.edges * (1 - _ON_EDGE)))
        downhill = loss.X.transposed_times(self._slopes(point.residuals)) @ self.basis
        if loss.power < 2 and not len(on_edge):
            return self.basis @ downhill
        hessian = np.eye(self.rank)
        if loss.power == 2:
            hessian = self.basis.T @ loss.X.gram(loss.costs * outside + loss.tie_weights) @ self.basis
        X, sides, most = loss.X.take(on_edge), np.sign(point.residuals[on_edge]), 50 + 4 * self.rank
        # Ties can put thousands of rows on an edge. A few are held, and then more of those that would leave.
        held = evenly(np.arange(len(on_edge)), most)
        for _ in range(_HOLDING_ROUNDS):
            normals = X.take(held).times(self.basis) * sides[held, None]
            inwards = Constraints(normals, np.zeros(len(held)), np.full(len(held), np.inf))
            direction = self.basis @ minimize_quadratic(hessian, downhill, Penalty.none(self.rank), None, inwards).coef
            if len(held) == len(on_edge):
                break
            rates = X.times(direction) * sides
            if not len(leaving := np.flatnonzero(rates < -1e-9 * np.abs(rates).max())):
                break
            held = np.union1d(held, evenly(leaving, most))
        return direction
