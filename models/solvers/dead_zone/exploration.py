"""The course of a search: enumerate if the problem is tiny, and otherwise anneal, swap rows on the edge, and settle."""

import math
from itertools import combinations, product

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.dead_zone.annealing import anneal
from linfit.models.solvers.dead_zone.descent import Descent, Point
from linfit.models.solvers.dead_zone.effort import FULL_EFFORT_ROWS, Effort
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape

SAME_SCORE = 1e-12
# Planes through random rows are tried on a sample of this size, if the rank is low enough for some to miss outliers.
_SCOUT_ROWS = 200
_MAX_SCOUT_RANK = 12
_SCOUT_PLANES = 256
_SETTLED_LINES = 8


def explore(land: Landscape, basis: FloatArray, starts: FloatArray, most: int, seed: int) -> tuple[FloatArray, int]:
    """The best coefficients found from the rows of `starts`, best first, and the number of moves made."""
    held = basis.shape[1] - 1
    if len(land) <= FULL_EFFORT_ROWS and math.comb(len(land), held) * 2**held <= most:
        descent = Descent(land, basis, most)
        return _enumerate(descent, starts).coef, most - descent.searches
    effort = Effort.of(most, len(land), basis.shape[1], land.power, land.jump_share(land.residuals(starts[0])))
    rng = np.random.default_rng(seed)
    descent, steps = Descent(land, basis, effort.searches), effort.steps if land.half_widths.all() else 0
    chosen = starts[: effort.starts]
    if descent.rank <= _MAX_SCOUT_RANK and (len(chosen) < effort.starts or not land.power):
        chosen = np.vstack([chosen, _scout(land, basis, max(effort.starts - len(chosen), 2), rng)])
    ends = land.ranked(np.vstack([chosen[:1], anneal(land, basis, chosen, steps) if steps else chosen[1:]]))
    best = _swap_edges(descent, ends, effort, rng) if effort.lines else descent.point(ends[0])
    best = descent.settle(_towards_fullest(descent, best, starts), effort.least_gain)
    return best.coef, steps + effort.searches - descent.searches


def _enumerate(descent: Descent, starts: FloatArray) -> Point:
    """Search every line that holds rank − 1 rows on an edge."""
    land, held = descent.land, descent.rank - 1
    subsets = np.array(list(combinations(range(len(land)), held)), dtype=np.intp)
    sides = np.array(list(product((-1.0, 1.0), repeat=held)))
    rows, sides = subsets.repeat(len(sides), axis=0), np.tile(sides, (len(subsets), 1))
    found, scores = descent.along_edges(descent.point(starts[0]), rows, sides)
    distinct = found[np.diff(scores, prepend=-np.inf) > 1e-9 * scores]
    ends = land.ranked(np.vstack([starts, distinct[:_SETTLED_LINES]]))
    # Only a quadratic loss can have its minimum off these lines.
    settled = [descent.settle(descent.point(coef)) for coef in (ends if land.power == 2 else ends[:1])]
    return min(settled, key=lambda point: point.score)


def _scout(land: Landscape, basis: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """The best planes through random rows, which outliers cannot drag as they do the convex fits."""
    sample = land if len(land) <= _SCOUT_ROWS else land.take(rng.choice(len(land), _SCOUT_ROWS, replace=False))
    rows = rng.integers(len(sample), size=(2 * count if land.power else _SCOUT_PLANES, basis.shape[1]))
    equations = sample.X.times(basis)[rows]
    sound = np.linalg.slogdet(equations).sign != 0
    coefs = np.linalg.solve(equations[sound], sample.y[rows[sound], None])[..., 0] @ basis.T
    if land.power:
        return sample.ranked(coefs)[:count]
    # A rough plane has few rows inside its zone even when it is near most of them.
    return coefs[(np.log(np.abs(sample.residuals(coefs)) + sample.half_widths) @ sample.costs).argsort()[:count]]


def _swap_edges(descent: Descent, ends: FloatArray, effort: Effort, rng: np.random.Generator) -> Point:
    """Search lines held by the rows nearest to an edge: at each end, then at random near the best while that gains."""
    land, best, held = descent.land, descent.point(ends[0]), descent.rank - 1
    residuals = land.residuals(ends[: effort.lines])
    rows = _by_edge_distance(land, residuals)[:, :held]
    sides, idle = np.sign(np.take_along_axis(residuals, rows, axis=1)), -1
    while descent.searches > 0 and idle < effort.patience:
        found, scores = descent.along_edges(best, rows, sides)
        idle += 1
        if len(found) and scores[0] < best.score:
            idle *= math.isclose(scores[0], best.score, rel_tol=SAME_SCORE)
            best = descent.point(found[0])
        nearest = _by_edge_distance(land, best.residuals)[: 8 * descent.rank + 8]
        # Each line draws with its own daring, so some swap a single row and others most.
        daring = rng.random((effort.lines, 1)) ** 2 * len(nearest) + descent.rank
        ranks = np.arange(len(nearest)) + daring * rng.exponential(size=(effort.lines, len(nearest)))
        rows = nearest[ranks.argsort(axis=1)[:, :held]]
        sides = np.sign(best.residuals[rows])
    return best


def _towards_fullest(descent: Descent, best: Point, starts: FloatArray) -> Point:
    """A start with more rows inside may have a mass of tied ones, and the optimum then lies on the way to it."""
    land = descent.land
    inside = (np.abs(land.residuals(np.vstack([best.coef, starts]))) <= land.half_widths * SLACK) @ land.pulls
    if not inside.argmax() or descent.searches <= 0:
        return best
    return descent.search(best, starts[inside.argmax() - 1] - best.coef)


def _by_edge_distance(land: Landscape, residuals: FloatArray) -> IntArray:
    """Rows that are on an edge keep their own order, and not that of their rounding errors."""
    return np.abs(np.abs(residuals) / land.half_widths - 1).round(7).argsort(kind="stable")
