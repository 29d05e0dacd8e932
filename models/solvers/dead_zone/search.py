"""The search for the loss that jumps. It is not convex, so the result is the best found, with no bound."""

from dataclasses import replace

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.dead_zone.convex import convex_starts
from linfit.models.solvers.dead_zone.exploration import SAME_SCORE, explore
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape, Zone
from linfit.models.solvers.rows import Block, Rows, evenly, weights_of
from linfit.models.solvers.solution import Penalty, Solution
from linfit.models.solvers.triangular import inverse_of_lower, ridged_cholesky

# The weight of least squares in the score, relative to the loss.
_TIE_BREAK = 1e-11


def search_dead_zone(block: Block, zone: Zone, most: int, seed: int) -> Solution:
    """At most `most` line searches. The result is no worse than any of the convex starts."""
    # BLAS rounds differently for each memory order, and in a search a last digit can change the path.
    block = replace(block, X=replace(block.X, dense=np.asfortranarray(block.X.dense)))
    starts, land = convex_starts(Rows.in_memory(block), zone), _landscape(block, zone)

    def judged(solution: Solution) -> Solution:
        return replace(solution, objective=float(land.loss(land.residuals(solution.coef))), gap=None)

    if not zone.power:
        # Where many targets are zero, no convex fit comes near the plane that holds them all.
        starts.append(replace(starts[0], coef=np.zeros(block.X.width)))
    starts = [judged(replace(start, iterations=1)) for start in starts]
    best_start = min(starts, key=lambda start: start.objective)
    if not starts[0].objective or len(starts[0].redundant) == block.X.width:
        return best_start
    found = judged(_improve(land, starts, most, seed))
    return found if found.objective <= best_start.objective * (1 + SAME_SCORE) else best_start


def _landscape(block: Block, zone: Zone) -> Landscape:
    weights, half_widths = weights_of(block), zone.half_widths(block.y)
    shares = weights / weights.sum()
    return Landscape(block.X, block.y, zone.power, half_widths, half_widths, shares * zone.costs(block.y), shares)


def _improve(land: Landscape, starts: list[Solution], most: int, seed: int) -> Solution:
    """Search in conditioned columns, with least squares (the first start) weighed just enough to break ties."""
    block = Block(land.X, land.y)
    conditioned = condition(Rows.in_memory(block), Penalty.none(land.X.width))
    squares = land.residuals(starts[0].coef) ** 2 @ land.pulls
    pull = _TIE_BREAK * min(start.objective for start in starts if start.objective) / squares
    land = replace(_with_margins(land, starts[0].coef), X=conditioned.change.matrix(land.X), pulls=land.pulls * pull)

    coefs = [conditioned.change.enter(start.coef) for start in sorted(starts, key=lambda start: start.objective)]
    # Lines through dependent rows overflow, and are dropped for their scores.
    with np.errstate(all="ignore"):
        best, moves = explore(land, _basis(land, coefs[0], conditioned.needed), np.array(coefs), most, seed)
    coef = conditioned.change.restore(best.coef)
    return Solution(coef, best.score, None, max(1, moves), conditioned.unused(coef))


def _with_margins(land: Landscape, coef: FloatArray) -> Landscape:
    """Narrow the zones where the rounding of a prediction could exceed their slack, and keep edges inside them."""
    sample = land.X.take(evenly(np.arange(len(land)), 1000))
    sizes = np.abs(land.y) + replace(sample, dense=np.abs(sample.dense)).times(np.abs(coef)).mean()
    rounding = np.minimum(1e-13 * land.half_widths + 2e-15 * sizes, land.half_widths / 4)
    half_widths = np.minimum(land.half_widths, land.half_widths * SLACK - 2 * rounding)
    return replace(land, half_widths=half_widths, edges=half_widths - rounding)


def _basis(land: Landscape, coef: FloatArray, needed: BoolArray) -> FloatArray:
    """Directions that are orthogonal under the loss's rough curvature at `coef`, and move rows by a half-width."""
    sizes = np.abs(land.residuals(coef))
    widths = land.half_widths if land.half_widths.all() else np.full(len(land), 1e-6 * sizes.mean())
    weights = land.costs * widths**land.power * land.curvatures(sizes / widths)
    gram = land.X.gram(weights / weights.sum() / widths**2)[np.ix_(needed, needed)]
    scale = np.sqrt(gram.diagonal())
    basis = np.zeros((len(needed), len(gram)))
    basis[needed] = inverse_of_lower(ridged_cholesky(gram / scale / scale[:, None])).T / scale[:, None]
    return basis
