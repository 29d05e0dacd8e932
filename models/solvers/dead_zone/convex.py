"""The continuous fit, which charges only for the excess over the threshold, and so is convex."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.dead_zone.zone import Zone
from linfit.models.solvers.losses import Imbalanced, SquaredExcess
from linfit.models.solvers.pinball.solver import solve_quantile
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import Penalty, Solution

# A linear excess below this share of the threshold is a nearly perfect fit, and its gap is relative to that share.
_NEARLY_PERFECT = 1e-3


def continuous_fit(rows: Rows, zone: Zone) -> Solution:
    squares = SmoothProblem(rows, Imbalanced(), Penalty.none(rows.width)).solve()
    if not _mean_excess(rows, zone, squares.coef):
        return replace(squares, objective=0.0, gap=0.0)
    return least_squared_excess(rows, zone, squares.coef) if zone.power == 2 else _least_excess(rows, zone)


def least_squared_excess(rows: Rows, zone: Zone, start: FloatArray) -> Solution:
    return SmoothProblem(rows, SquaredExcess(zone), Penalty.none(rows.width)).solve(start=start)


def _least_excess(rows: Rows, zone: Zone) -> Solution:
    found = solve_quantile(edge_rows(rows, zone), 0.5, Penalty.none(rows.width))
    excess = _mean_excess(rows, zone, found.coef)
    bound = min((found.gap or 0.0) * (excess + zone.threshold), excess)
    return replace(found, objective=excess, gap=bound / max(excess, _NEARLY_PERFECT * zone.threshold) if bound else 0.0)


def edge_rows(rows: Rows, zone: Zone) -> Rows:
    """Each row twice, with its target moved to either edge of its zone.

    max(|r| − h, 0) = ½|r − h| + ½|r + h| − h, so their median fit has the least linear excess.
    """

    def over_blocks(function: Callable[[Block], Any]) -> Iterator[Any]:
        def at_both(block: Block) -> list[Any]:
            weights = weights_of(block) * zone.costs(block.y) if zone.relative else block.weights
            half_widths = zone.half_widths(block.y)
            return [function(Block(block.X, y, weights)) for y in (block.y - half_widths, block.y + half_widths)]

        return (result for results in rows.map(at_both) for result in results)

    return replace(rows, count=2 * rows.count, map=over_blocks)


def _mean_excess(rows: Rows, zone: Zone, coef: FloatArray) -> float:
    """The mean of max(e − threshold, 0)."""
    linear = replace(zone, power=1)

    def sums(block: Block) -> tuple[Any, ...]:
        excess = np.maximum(np.abs(block.y - block.X.times(coef)) - zone.half_widths(block.y), 0.0)
        return weights_of(block).sum(), weights_of(block) @ (excess * linear.costs(block.y))

    total, excess = rows.sum(sums)
    return float(excess / total)
