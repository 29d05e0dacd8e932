"""The search for the loss that jumps. It is not convex, so the result is the best found, with no bound."""

from dataclasses import replace
from functools import partial

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.conditioning import Conditioned, condition
from linfit.models.solvers.dead_zone.exploration import SAME_SCORE, explore
from linfit.models.solvers.dead_zone.starts import ConvexStarts, orthonormal_basis
from linfit.models.solvers.dead_zone.zone import SLACK, Landscape, Zone
from linfit.models.solvers.rows import Block, Rows, evenly, weights_of
from linfit.models.solvers.solution import Penalty, Solution

# The weight of least squares in the score, relative to the loss.
_TIE_BREAK = 1e-11
# Enough rows to tell the shape of the loss's curvature.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 500, 30


def search_dead_zone(block: Block, zone: Zone, most: int, seed: int) -> Solution:
    """At most `most` moves. The result is no worse than any of the convex starts."""
    # BLAS rounds differently for each memory order, and in a search a last digit can change the path.
    block = replace(block, X=replace(block.X, dense=np.asfortranarray(block.X.dense)))
    width = block.X.width
    conditioned = condition(Rows.in_memory(block), Penalty.none(width), _SAMPLE_ROWS + _SAMPLE_ROWS_PER_COLUMN * width)
    changed, land = conditioned.change.block(block), _landscape(block, zone)
    judged = partial(_judged, land, conditioned)
    convex = ConvexStarts(changed, conditioned)
    squares = judged(convex.least_squares)
    if not squares.objective or not conditioned.needed.any():
        return squares
    # Where many targets are zero, no convex fit comes near the plane that holds them all.
    others = [*convex.others(zone), np.zeros(width)]
    solutions = [squares, *map(judged, others)]
    losses = np.array([solution.objective for solution in solutions])
    starts = np.array([convex.least_squares, *others])[losses.argsort(kind="stable")]
    pull = _TIE_BREAK * losses[losses > 0].min() / (land.residuals(squares.coef) ** 2 @ land.pulls)
    tilted = replace(_with_margins(land, squares.coef), X=changed.X, pulls=land.pulls * pull)
    # Lines through dependent rows overflow, and are dropped for their scores.
    with np.errstate(all="ignore"):
        basis = _basis(_landscape(conditioned.sample, zone), starts[0], conditioned.needed)
        found = judged(*explore(tilted, basis, starts, most, seed))
    return found if found.objective <= losses.min() * (1 + SAME_SCORE) else solutions[losses.argmin()]


def _judged(land: Landscape, conditioned: Conditioned, coef: FloatArray, moves: int = 1) -> Solution:
    """Back in the original columns, whose rounding decides which rows on an edge are inside."""
    coef = conditioned.change.restore(coef)
    return Solution(coef, float(land.loss(land.residuals(coef))), None, max(moves, 1), conditioned.unused(coef))


def _landscape(block: Block, zone: Zone) -> Landscape:
    weights, half_widths = weights_of(block), zone.half_widths(block.y)
    shares = weights / weights.sum()
    return Landscape(block.X, block.y, zone.power, half_widths, half_widths, shares * zone.costs(block.y), shares)


def _with_margins(land: Landscape, coef: FloatArray) -> Landscape:
    """Narrow the zones where the rounding of a prediction could exceed their slack, and keep edges inside them."""
    sample = land.X.take(evenly(np.arange(len(land)), 1000))
    sizes = np.abs(land.y) + sample.absolute().times(np.abs(coef)).mean()
    rounding = np.minimum(1e-13 * land.half_widths + 2e-15 * sizes, land.half_widths / 4)
    half_widths = np.minimum(land.half_widths, land.half_widths * SLACK - 2 * rounding)
    return replace(land, half_widths=half_widths, edges=half_widths - rounding)


def _basis(land: Landscape, coef: FloatArray, needed: BoolArray) -> FloatArray:
    """Directions that are orthogonal under the loss's rough curvature at `coef`, and move rows by a half-width."""
    sizes = np.abs(land.residuals(coef))
    widths = land.half_widths if land.half_widths.all() else np.full(len(land), 1e-6 * sizes.mean())
    weights = land.costs * widths**land.power * land.curvatures(sizes / widths)
    return orthonormal_basis(land.X.gram(weights / weights.sum() / widths**2), needed)
