"""The convex fits from which the search starts, and which its result is never worse than."""

from dataclasses import replace

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.dead_zone.convex import edge_rows, least_squared_excess
from linfit.models.solvers.dead_zone.simplex import least_deviations
from linfit.models.solvers.dead_zone.zone import Zone
from linfit.models.solvers.pinball.solver import solve_quantile
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.solution import Penalty
from linfit.models.solvers.system import System

# Beyond these, the general solver is the quicker.
_MAX_SIMPLEX_ROWS, _MAX_SIMPLEX_WIDTH = 20_000, 36


def least_squares(block: Block, needed: BoolArray) -> FloatArray:
    """For conditioned columns. The second step wins back the digits that a Gram matrix loses."""
    system = System(*Rows.in_memory(block).sum(lambda part: part.X.gram_parts(part.weights)), needed)
    weights = weights_of(block)
    coef = system.solve(block.X.transposed_times(weights * block.y))
    return coef + system.solve(block.X.transposed_times(weights * (block.y - block.X.times(coef))))


def convex_starts(block: Block, needed: BoolArray, zone: Zone, squares: FloatArray) -> list[FloatArray]:
    """Least absolute deviations, and the continuous fit (the linear one, for a constant cost).

    The first ignores `relative`, so then the continuous fit with no zone is a start as well.
    """
    rows = Rows.in_memory(block)
    starts = [_median_fit(rows, needed, squares)]
    for threshold in [0.0, zone.threshold] if zone.relative else [zone.threshold]:
        convex = replace(zone, threshold=threshold, power=zone.power or 1)
        if zone.power == 2:
            starts.append(least_squared_excess(rows, convex, squares).coef)
        else:
            starts.append(_median_fit(edge_rows(rows, convex), needed, starts[-1]))
    return starts


def _median_fit(rows: Rows, needed: BoolArray, start: FloatArray) -> FloatArray:
    if rows.count <= _MAX_SIMPLEX_ROWS and rows.width <= _MAX_SIMPLEX_WIDTH:
        block, coef = rows.gather(lambda _: slice(None)), np.zeros(rows.width)
        X = block.X.to_array().T[needed].T
        if (found := least_deviations(X, block.y, weights_of(block), start[needed])) is not None:
            coef[needed] = found
            return coef
    return solve_quantile(rows, 0.5, Penalty.none(rows.width), start).coef
