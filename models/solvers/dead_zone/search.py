"""The search for the loss that jumps. It is not convex, so the result is the best found, with no bound."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.dead_zone.convex import convex_starts
from linfit.models.solvers.dead_zone.descent import Descent, Point
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape, Zone
from linfit.models.solvers.rows import Block, Rows, evenly, weights_of
from linfit.models.solvers.solution import Penalty, Solution
from linfit.models.solvers.triangular import inverse_of_lower, ridged_cholesky

# The weight of least squares in the score, relative to the loss.
_TIE_BREAK = 1e-11
_SAME_SCORE = 1e-12
_FULL_EFFORT_ROWS = 100
_FULL_EFFORT_WIDTH = 21
_LEAST_SEARCHES = 9
# Lines through random rows are tried on a sample of this size, if the rank is low enough for some to miss the outliers.
_SCOUT_ROWS = 200
_MAX_SCOUT_RANK = 12
_MAX_EDGE_RANK = 50
_LINES_PER_ROUND = 48
_PATIENCE = 4
_MAX_STARTS = 5


def search_dead_zone(block: Block, zone: Zone, most: int, seed: int) -> Solution:
    """At most `most` line searches. The result is no worse than any of the convex starts."""
    # BLAS rounds differently for each memory order, and in a search a last digit can change the path.
    block = replace(block, X=replace(block.X, dense=np.ascontiguousarray(block.X.dense)))
    starts, land = convex_starts(Rows.in_memory(block), zone), _landscape(block, zone)

    def judged(solution: Solution) -> Solution:
        return replace(solution, objective=float(land.loss(land.residuals(solution.coef))), gap=None)

    starts = [judged(replace(start, iterations=1)) for start in starts]
    best_start = min(starts, key=lambda start: start.objective)
    if not starts[0].objective or len(starts[0].redundant) == block.X.width:
        return best_start
    found = judged(_improve(land, starts, most, np.random.default_rng(seed)))
    return found if found.objective <= best_start.objective * (1 + _SAME_SCORE) else best_start


def _landscape(block: Block, zone: Zone) -> Landscape:
    weights, half_widths = weights_of(block), zone.half_widths(block.y)
    shares = weights / weights.sum()
    return Landscape(block.X, block.y, zone.power, half_widths, half_widths, shares * zone.costs(block.y), shares)


def _improve(land: Landscape, starts: list[Solution], most: int, rng: np.random.Generator) -> Solution:
    """Search in conditioned columns, with least squares (the first start) weighed just enough to break ties."""
    block = Block(land.X, land.y)
    conditioned = condition(Rows.in_memory(block), Penalty.none(land.X.width))
    squares = land.residuals(starts[0].coef) ** 2 @ land.pulls
    pull = _TIE_BREAK * min(start.objective for start in starts if start.objective) / squares
    land = replace(_with_margins(land, starts[0].coef), X=conditioned.change.matrix(land.X), pulls=land.pulls * pull)

    allowed = _allowance(most, len(land), land.X.width)
    coefs = [conditioned.change.enter(start.coef) for start in sorted(starts, key=lambda start: start.objective)]
    descent = Descent(land, _basis(land, coefs[0], conditioned.needed), allowed)
    # Lines through dependent rows overflow, and are dropped for their scores.
    with np.errstate(all="ignore"):
        best = _explore(descent, [descent.point(coef) for coef in coefs], rng)
    coef = conditioned.change.restore(best.coef)
    return Solution(coef, best.score, None, max(1, allowed - descent.searches), conditioned.unused(coef))


def _allowance(most: int, rows: int, width: int) -> int:
    """The number of line searches, which falls as each grows dearer."""
    share = (_FULL_EFFORT_ROWS / rows) ** 0.7 * min(1.0, _FULL_EFFORT_WIDTH / width) ** 2
    return min(most, max(_LEAST_SEARCHES, int(most * share)))


def _with_margins(land: Landscape, coef: FloatArray) -> Landscape:
    """Narrow the zones where the rounding of a prediction could exceed their slack, and keep edges inside them."""
    sample = land.X.take(evenly(np.arange(len(land)), 1000))
    sizes = np.abs(land.y) + replace(sample, dense=np.abs(sample.dense)).times(np.abs(coef)).mean()
    rounding = np.minimum(1e-13 * land.half_widths + 2e-15 * sizes, land.half_widths / 4)
    half_widths = np.minimum(land.half_widths, land.half_widths * SLACK - 2 * rounding)
    return replace(land, half_widths=half_widths, edges=half_widths - rounding)


def _basis(land: Landscape, coef: FloatArray, needed: BoolArray) -> FloatArray:
    """Directions that are orthonormal under the loss's rough curvature at `coef`."""
    sizes = np.maximum(np.abs(land.residuals(coef)), land.half_widths)
    sizes = np.maximum(sizes, 1e-6 * sizes.mean()) / sizes.mean()
    gram = land.X.gram(land.costs * sizes ** (land.power - 2.0))[np.ix_(needed, needed)]
    scale = np.sqrt(gram.diagonal())
    basis = np.zeros((len(needed), len(gram)))
    basis[needed] = inverse_of_lower(ridged_cholesky(gram / scale / scale[:, None])).T / scale[:, None]
    return basis


def _best(points: Iterable[Point]) -> Point:
    return min(points, key=lambda point: point.score)


def _explore(descent: Descent, starts: list[Point], rng: np.random.Generator) -> Point:
    rows, held = len(descent.land), descent.rank - 1
    if rows <= _FULL_EFFORT_ROWS and math.comb(rows, held) * 2**held <= descent.searches:
        starts += _every_edge_line(descent, _best(starts))
        return _best(descent.settle(start) for start in sorted(starts, key=lambda point: point.score))
    if descent.rank <= _MAX_SCOUT_RANK:
        starts += _scout(descent, _best(starts), rng)
    starts.sort(key=lambda point: point.score)
    spare, ends = descent.searches * 2 // 3, [descent.follow_trend(starts[0])]
    ends += [descent.follow_trend(start) for start in starts[1:_MAX_STARTS] if descent.searches > spare]
    best = descent.settle(_best(ends))
    return _swap_edges(descent, best, rng) if descent.rank <= _MAX_EDGE_RANK else best


def _every_edge_line(descent: Descent, origin: Point) -> list[Point]:
    held = descent.rank - 1
    subsets = np.array(list(combinations(range(len(descent.land)), held)), dtype=np.intp)
    sides = np.array(list(product((-1.0, 1.0), repeat=held)))
    return descent.along_edges(origin, subsets.repeat(len(sides), axis=0), np.tile(sides, (len(subsets), 1)))


def _scout(descent: Descent, origin: Point, rng: np.random.Generator) -> list[Point]:
    """Starts from lines through random rows, which outliers cannot drag as they do the convex fits."""
    sample = descent.land.take(rng.choice(len(descent.land), min(_SCOUT_ROWS, len(descent.land)), replace=False))
    lines = min(descent.searches // 4, 2 ** (descent.rank + 3))
    descent.searches -= lines
    scout = Descent(sample, descent.basis, lines)
    rows = rng.random((lines, len(sample))).argsort(axis=1)[:, : descent.rank - 1]
    found = scout.along_edges(scout.point(origin.coef), rows, rng.choice([-1.0, 1.0], rows.shape))
    return [descent.point(point.coef) for point in found]


def _swap_edges(descent: Descent, best: Point, rng: np.random.Generator) -> Point:
    """Search lines held by random sets of the rows nearest to an edge, for as long as that gains."""
    land, idle = descent.land, 0
    while descent.searches > 0 and idle < _PATIENCE * max(1, 2 * _FULL_EFFORT_ROWS / len(land)):
        # Rows that are on an edge keep their own order, and not that of their rounding errors.
        distances = np.abs(np.abs(best.residuals) / land.half_widths - 1).round(7)
        nearest = np.argsort(distances, kind="stable")[: 8 * descent.rank + 8]
        # Each line draws with its own daring, so some swap a single row and others most.
        daring = rng.uniform(0, 1, (_LINES_PER_ROUND, 1)) ** 2 * len(nearest) + descent.rank
        ranks = np.arange(len(nearest)) + daring * rng.exponential(size=(_LINES_PER_ROUND, len(nearest)))
        rows = nearest[ranks.argsort(axis=1)[:, : descent.rank - 1]]
        found = descent.along_edges(best, rows, np.sign(best.residuals[rows]))
        moved = _best([best, *(descent.settle(point) for point in found[:1] if not _is_same(point, best))])
        best, idle = moved, idle + 1 if _is_same(moved, best) else 0
    return best


def _is_same(first: Point, second: Point) -> bool:
    return math.isclose(first.score, second.score, rel_tol=_SAME_SCORE)
