"""Moves that lower the score from where it is. Each chooses lines, and searches them exactly."""

from dataclasses import dataclass

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.dead_zone.lines import best_steps
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape
from linfit.models.solvers.quadratic import Constraints, minimize_quadratic
from linfit.models.solvers.rows import evenly
from linfit.models.solvers.solution import Penalty

# Up to this many rows, a line is searched over its whole length.
_WHOLE_LINE_ROWS = 4000
_BATCH_CELLS = 2**14
_ON_EDGE = 1e-7
_NOISE = 2e-15  # of a score, relative to it
_KEPT = 8  # of the best points that a batch of lines gives


@dataclass(frozen=True)
class Point:
    coef: FloatArray
    residuals: FloatArray
    score: float


class Descent:
    """Moves on one landscape, which stop once `searches` lines have been searched."""

    def __init__(self, land: Landscape, basis: FloatArray, searches: int) -> None:
        self.land, self.searches = land, searches
        # Columns × rank: directions whose effects on the predictions are uncorrelated and of one size.
        self.basis = basis
        self.rank = basis.shape[1]

    def point(self, coef: FloatArray) -> Point:
        residuals = self.land.residuals(coef)
        return Point(coef, residuals, float(self.land.score(residuals)))

    def follow_trend(self, point: Point) -> Point:
        """Follow the slope of the loss with its jumps smeared over a band, which narrows as the moves shrink."""
        land = self.land
        if not land.half_widths.all():
            return point
        some = evenly(np.arange(len(land)), 1000)
        band = max(float(np.median(np.abs(point.residuals[some]) / land.half_widths[some])), 1.0)
        jumps = land.costs * land.half_widths ** (land.power - 1.0)
        narrowest = band * self.rank / len(land)
        while self.searches > 0 and band > narrowest:
            sizes = np.abs(point.residuals) / land.half_widths
            # A triangle on the near edge, less the part of the far edge's that reaches across.
            smeared = np.maximum(band - np.abs(sizes - 1), 0.0)
            if band > 1:
                smeared -= np.maximum(band - 1 - sizes, 0.0)
            urges = self._urges(point.residuals) + np.copysign(jumps * smeared, point.residuals) / band**2
            direction = self.basis @ (land.X.transposed_times(urges) @ self.basis)
            point, distance = self._search(point, direction, band / 8)
            if distance < band / 16:
                band /= 2.5
        return point

    def settle(self, point: Point) -> Point:
        """Descend with the rows on an edge held inside the zone, down to a local minimum."""
        for _ in range(20 + 5 * self.rank):
            if self.searches <= 0:
                break
            moved, _ = self._search(point, self._feasible_direction(point), 8 * self.rank / len(self.land))
            if moved is point:
                break
            point = moved
        return point

    def along_edges(self, point: Point, rows: IntArray, sides: FloatArray) -> list[Point]:
        """The best point of each line that holds rank − 1 `rows` on the edges `sides`, best first.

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
            starts[batch] += best_steps(land, np.ascontiguousarray(residuals), rates)[:, None] * directions[batch]
            scores[batch] = land.score(land.residuals(starts[batch]))
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        distinct = order[np.diff(scores[order], prepend=-np.inf) > 1e-9 * scores[order]]
        return [self.point(starts[line]) for line in distinct[:_KEPT]]

    def _urges(self, residuals: FloatArray) -> FloatArray:
        """The score's slope in each residual, between the jumps."""
        land = self.land
        urges = 2 * land.pulls * residuals
        if land.power:
            slopes = np.sign(residuals) if land.power == 1 else 2 * residuals
            urges += land.costs * slopes * (np.abs(residuals) > land.half_widths * SLACK)
        return urges

    def _feasible_direction(self, point: Point) -> FloatArray:
        land, sizes = self.land, np.abs(point.residuals)
        outside = sizes > land.half_widths * SLACK
        held = evenly(np.flatnonzero(~outside & (sizes >= land.edges * (1 - _ON_EDGE))), 50 + 4 * self.rank)
        normals = land.X.take(held).times(self.basis) * np.sign(point.residuals[held])[:, None]
        hessian = np.eye(self.rank)
        if land.power == 2:
            hessian = self.basis.T @ land.X.gram(land.costs * outside + land.pulls) @ self.basis
        urge = land.X.transposed_times(self._urges(point.residuals)) @ self.basis
        inwards = Constraints(normals, np.zeros(len(held)), np.full(len(held), np.inf))
        return self.basis @ minimize_quadratic(hessian, urge, Penalty.none(self.rank), None, inwards).coef

    def _search(self, point: Point, direction: FloatArray, reach: float) -> tuple[Point, float]:
        """The best point along a line, and how far it is. Distances are typical moves, in half-widths of the zone."""
        land = self.land
        self.searches -= 1
        rates = land.X.times(direction)
        speed = np.abs(rates / land.half_widths).mean()
        if not 0 < speed < np.inf:
            return point, 0.0
        limit = reach / speed if len(land) > _WHOLE_LINE_ROWS else np.inf
        step = best_steps(land, point.residuals[None], rates[None], limit)[0]
        residuals = point.residuals - step * rates
        moved = Point(point.coef + step * direction, residuals, float(land.score(residuals)))
        return (moved, abs(step) * speed) if moved.score < point.score * (1 - _NOISE) else (point, 0.0)
