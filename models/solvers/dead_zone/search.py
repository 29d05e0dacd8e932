"""The search for the loss that jumps. It is not convex, so the result is the best found, with no bound."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.conditioning import Conditioned, condition
from linfit.models.solvers.dead_zone.descent import Descent, Point, anneal
from linfit.models.solvers.dead_zone.zone import SLACK, ConvexStarts, Zone, ZoneLoss, orthonormal_basis
from linfit.models.solvers.rows import Block, Rows, evenly, weights_of
from linfit.models.solvers.solution import Penalty, Solution

_USUAL_MOVES = 2000
# The larger the share of the loss that the jumps make up, the more a longer search gains. This is for all of it.
_JUMPS_FACTOR = 3
# Up to these many residuals at once, a NumPy call costs little more than it does for one.
_START_CELLS, _LINE_CELLS = 3000, 2400
_MAX_STARTS, _MAX_LINES, _MIN_LINES = 24, 48, 4
_STEPS = 26
_FULL_EFFORT_ROWS = 100
_FULL_EFFORT_WIDTH = 21
_LEAST_SEARCHES = 9
_MAX_SWAP_WIDTH = 50
# A move that gains less than this share of the jumps' part of the loss is the last. A linear loss would need one more
# for each row that it takes to an edge. A quadratic one needs few, so it is left early only when they are costly.
_LEAST_GAIN = 2.5e-4
_CHEAP_MOVE_ROWS = 20_000
# The weight of least squares in the score, relative to the loss.
_TIE_BREAK = 1e-11
# Enough rows to tell the shape of the loss's curvature.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 500, 30
_SAME_SCORE = 1e-12
# Planes through random rows are tried on a sample of this size, if the rank is low enough for some to miss outliers.
_ELEMENTAL_ROWS = 200
_MAX_ELEMENTAL_RANK = 12
_ELEMENTAL_PLANES = 256
_SETTLED_LINES = 8


@dataclass(frozen=True)
class Effort:
    starts: int  # annealed side by side
    steps: int  # of annealing
    searches: int  # of lines, in all
    lines: int  # in each round of swaps; 0 for no swaps
    patience: int  # the rounds in a row that may gain nothing
    least_gain: float  # the share of the score that a move must gain for settling to go on

    @classmethod
    def of(cls, most: int, rows: int, width: int, power: int, jump_share: float) -> "Effort":
        """Steps and searches add up to no more than `most`, and there are fewer searches as each grows costlier."""
        factor = max(most / _USUAL_MOVES, 1.0) * max(_JUMPS_FACTOR * jump_share, 1.0)
        steps = min(int(_STEPS * factor), most // 2)
        share = (_FULL_EFFORT_ROWS / rows) ** 0.7 * min(1.0, _FULL_EFFORT_WIDTH / width) ** 2
        lines = min(int(factor**2 * _LINE_CELLS / rows), _MAX_LINES)
        return cls(
            starts=min(max(int(factor * _START_CELLS / rows), 1), _MAX_STARTS),
            steps=steps,
            searches=min(most - steps, max(_LEAST_SEARCHES, int(most * share))),
            lines=lines if lines >= _MIN_LINES and width <= _MAX_SWAP_WIDTH else 0,
            patience=int(2 * factor),
            least_gain=_LEAST_GAIN * jump_share if factor < 1.5 and (power == 1 or rows > _CHEAP_MOVE_ROWS) else 0.0,
        )


def search_dead_zone(block: Block, zone: Zone, most: int, seed: int) -> Solution:
    """At most `most` moves. The result is no worse than any of the convex starts."""
    # BLAS rounds differently for each memory order, and in a search a last digit can change the path.
    block = replace(block, X=replace(block.X, dense=np.asfortranarray(block.X.dense)))
    width = block.X.width
    conditioned = condition(Rows.in_memory(block), Penalty.none(width), _SAMPLE_ROWS + _SAMPLE_ROWS_PER_COLUMN * width)
    changed, loss = conditioned.change.block(block), _zone_loss(block, zone)
    evaluated = partial(_evaluated, loss, conditioned)
    convex = ConvexStarts(changed, conditioned)
    squares = evaluated(convex.least_squares)
    if not squares.objective or not conditioned.needed.any():
        return squares
    # Where many targets are zero, no convex fit comes near the plane that holds them all.
    others = [*convex.others(zone), np.zeros(width)]
    solutions = [squares, *map(evaluated, others)]
    losses = np.array([solution.objective for solution in solutions])
    starts = np.array([convex.least_squares, *others])[losses.argsort(kind="stable")]
    tie_weight = _TIE_BREAK * losses[losses > 0].min() / (loss.residuals(squares.coef) ** 2 @ loss.tie_weights)
    tie_broken = replace(_with_margins(loss, squares.coef), X=changed.X, tie_weights=loss.tie_weights * tie_weight)
    # Lines through dependent rows overflow, and are dropped for their scores.
    with np.errstate(all="ignore"):
        basis = _basis(_zone_loss(conditioned.sample, zone), starts[0], conditioned.needed)
        found = evaluated(*explore(tie_broken, basis, starts, most, seed))
    return found if found.objective <= losses.min() * (1 + _SAME_SCORE) else solutions[losses.argmin()]


def _evaluated(loss: ZoneLoss, conditioned: Conditioned, coef: FloatArray, moves: int = 1) -> Solution:
    """Back in the original columns, whose rounding decides which rows on an edge are inside."""
    coef = conditioned.change.restore(coef)
    return Solution(coef, float(loss.value(loss.residuals(coef))), None, max(moves, 1), conditioned.unused(coef))


def _zone_loss(block: Block, zone: Zone) -> ZoneLoss:
    weights, half_widths = weights_of(block), zone.half_widths(block.y)
    shares = weights / weights.sum()
    return ZoneLoss(block.X, block.y, zone.power, half_widths, half_widths, shares * zone.costs(block.y), shares)


def _with_margins(loss: ZoneLoss, coef: FloatArray) -> ZoneLoss:
    """Narrow the zones where the rounding of a prediction could exceed their slack, and keep edges inside them."""
    sample = loss.X.take(evenly(np.arange(len(loss)), 1000))
    sizes = np.abs(loss.y) + sample.absolute().times(np.abs(coef)).mean()
    rounding = np.minimum(1e-13 * loss.half_widths + 2e-15 * sizes, loss.half_widths / 4)
    half_widths = np.minimum(loss.half_widths, loss.half_widths * SLACK - 2 * rounding)
    return replace(loss, half_widths=half_widths, edges=half_widths - rounding)


def _basis(loss: ZoneLoss, coef: FloatArray, needed: BoolArray) -> FloatArray:
    """Directions that are orthogonal under the loss's rough curvature at `coef`, and move rows by a half-width."""
    sizes = np.abs(loss.residuals(coef))
    widths = loss.half_widths if loss.half_widths.all() else np.full(len(loss), 1e-6 * sizes.mean())
    weights = loss.costs * widths**loss.power * loss.curvatures(sizes / widths)
    return orthonormal_basis(loss.X.gram(weights / weights.sum() / widths**2), needed)


def explore(loss: ZoneLoss, basis: FloatArray, starts: FloatArray, most: int, seed: int) -> tuple[FloatArray, int]:
    """The best coefficients found from the rows of `starts`, best first, and the number of moves made."""
    held = basis.shape[1] - 1
    if len(loss) <= _FULL_EFFORT_ROWS and math.comb(len(loss), held) * 2**held <= most:
        descent = Descent(loss, basis, most)
        return _enumerate(descent, starts).coef, most - descent.searches
    effort = Effort.of(most, len(loss), basis.shape[1], loss.power, loss.jump_share(loss.residuals(starts[0])))
    rng = np.random.default_rng(seed)
    descent, steps = Descent(loss, basis, effort.searches), effort.steps if loss.half_widths.all() else 0
    chosen = starts[: effort.starts]
    if descent.rank <= _MAX_ELEMENTAL_RANK and (len(chosen) < effort.starts or not loss.power):
        chosen = np.vstack([chosen, _elemental_fits(loss, basis, max(effort.starts - len(chosen), 2), rng)])
    ends = loss.ranked(np.vstack([chosen[:1], anneal(loss, basis, chosen, steps) if steps else chosen[1:]]))
    best = _swap_edges(descent, ends, effort, rng) if effort.lines else descent.point(ends[0])
    best = descent.settle(_towards_most_inside(descent, best, starts), effort.least_gain)
    return best.coef, steps + effort.searches - descent.searches


def _enumerate(descent: Descent, starts: FloatArray) -> Point:
    """Search every line that holds rank − 1 rows on an edge."""
    loss, held = descent.loss, descent.rank - 1
    subsets = np.array(list(combinations(range(len(loss)), held)), dtype=np.intp)
    sides = np.array(list(product((-1.0, 1.0), repeat=held)))
    rows, sides = subsets.repeat(len(sides), axis=0), np.tile(sides, (len(subsets), 1))
    found, scores = descent.along_edges(descent.point(starts[0]), rows, sides)
    distinct = found[np.diff(scores, prepend=-np.inf) > 1e-9 * scores]
    ends = loss.ranked(np.vstack([starts, distinct[:_SETTLED_LINES]]))
    # Only a quadratic loss can have its minimum off these lines.
    settled = [descent.settle(descent.point(coef)) for coef in (ends if loss.power == 2 else ends[:1])]
    return min(settled, key=lambda point: point.score)


def _elemental_fits(loss: ZoneLoss, basis: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """The best planes through random rows, which outliers cannot drag as they do the convex fits."""
    sample = loss if len(loss) <= _ELEMENTAL_ROWS else loss.take(rng.choice(len(loss), _ELEMENTAL_ROWS, replace=False))
    rows = rng.integers(len(sample), size=(2 * count if loss.power else _ELEMENTAL_PLANES, basis.shape[1]))
    equations = sample.X.times(basis)[rows]
    sound = np.linalg.slogdet(equations).sign != 0
    coefs = np.linalg.solve(equations[sound], sample.y[rows[sound], None])[..., 0] @ basis.T
    if loss.power:
        return sample.ranked(coefs)[:count]
    # A rough plane has few rows inside its zone even when it is near most of them.
    return coefs[(np.log(np.abs(sample.residuals(coefs)) + sample.half_widths) @ sample.costs).argsort()[:count]]


def _swap_edges(descent: Descent, ends: FloatArray, effort: Effort, rng: np.random.Generator) -> Point:
    """Search lines held by the rows nearest to an edge: at each end, then at random near the best while that gains."""
    loss, best, held = descent.loss, descent.point(ends[0]), descent.rank - 1
    residuals = loss.residuals(ends[: effort.lines])
    rows = _by_edge_distance(loss, residuals)[:, :held]
    sides, idle = np.sign(np.take_along_axis(residuals, rows, axis=1)), -1
    while descent.searches > 0 and idle < effort.patience:
        found, scores = descent.along_edges(best, rows, sides)
        idle += 1
        if len(found) and scores[0] < best.score:
            idle *= math.isclose(scores[0], best.score, rel_tol=_SAME_SCORE)
            best = descent.point(found[0])
        nearest = _by_edge_distance(loss, best.residuals)[: 8 * descent.rank + 8]
        # Each line draws with its own temperature, so some swap a single row and others most.
        temperature = rng.random((effort.lines, 1)) ** 2 * len(nearest) + descent.rank
        ranks = np.arange(len(nearest)) + temperature * rng.exponential(size=(effort.lines, len(nearest)))
        rows = nearest[ranks.argsort(axis=1)[:, :held]]
        sides = np.sign(best.residuals[rows])
    return best


def _towards_most_inside(descent: Descent, best: Point, starts: FloatArray) -> Point:
    """A start with more rows inside may have a mass of tied ones, and the optimum then lies on the way to it."""
    loss = descent.loss
    inside = (np.abs(loss.residuals(np.vstack([best.coef, starts]))) <= loss.half_widths * SLACK) @ loss.tie_weights
    if not inside.argmax() or descent.searches <= 0:
        return best
    return descent.search(best, starts[inside.argmax() - 1] - best.coef)


def _by_edge_distance(loss: ZoneLoss, residuals: FloatArray) -> IntArray:
    """Rows that are on an edge keep their own order, and not that of their rounding errors."""
    return np.abs(np.abs(residuals) / loss.half_widths - 1).round(7).argsort(kind="stable")
