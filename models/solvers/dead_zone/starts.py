"""The convex fits from which the search starts, and which its result is never worse than."""

from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, ranked
from linfit.models.base.threads import thread_map
from linfit.models.solvers.conditioning import Conditioned
from linfit.models.solvers.dead_zone.zone import Zone, edge_rows, least_squared_excess
from linfit.models.solvers.linalg import inverse_of_lower, ridged_cholesky
from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.quantile.problem import PinballSlopes, QuantileProblem
from linfit.models.solvers.quantile.screening import Plane, screen
from linfit.models.solvers.quantile.solver import finish, solve_quantile
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.solution import TOLERANCE, Penalty

# From this width on, and with so many rows for each column, ADMM and the near rows take half the general solver's time.
_MIN_WIDE_WIDTH = 100
_WIDE_ROWS_PER_COLUMN = (4, 50)
_ROUGH_STEPS = 32
_RELAXATION = 1.7
_SHRINKAGE = 0.3  # of a residual in each rough step, as a share of the median residual
_NEAR_ROWS_PER_COLUMN = 2.4


def orthonormal_basis(gram: FloatArray, needed: BoolArray) -> FloatArray:
    """Columns × rank: combinations of the needed columns that are orthonormal under `gram`."""
    gram = gram[needed][:, needed]
    scale = np.sqrt(gram.diagonal())
    basis = np.zeros((len(needed), len(gram)))
    basis[needed] = inverse_of_lower(ridged_cholesky(gram / scale / scale[:, None])).T / scale[:, None]
    return basis


def _is_wide(X: Matrix) -> bool:
    """Whether time goes by the Gram matrices, which the near rows alone make cheaper."""
    fewest, most = _WIDE_ROWS_PER_COLUMN
    return X.head >= max(_MIN_WIDE_WIDTH, X.width / 2) and fewest <= len(X) / X.width <= most


class ConvexStarts:
    """`block` holds all the rows of `conditioned`, in its columns."""

    def __init__(self, block: Block, conditioned: Conditioned) -> None:
        gram = conditioned.gram
        if block.weights is not None or len(conditioned.sample) != len(block):
            (gram,) = Rows.in_memory(block).sum(lambda part: (part.X.gram(part.weights),))
        self._basis = orthonormal_basis(gram, conditioned.needed)
        self._is_wide = _is_wide(block.X)
        if self._is_wide and block.X.levels:
            # On so few rows, BLAS is quicker on the indicators than counting is on the codes.
            block = replace(block, X=Matrix(block.X.to_array()))
        self._block, self._conditioned, self._weights = block, conditioned, weights_of(block)
        self._rows = Rows.in_memory(block)
        coef = self._projected(block.y)
        # A second step wins back the digits that a Gram matrix loses.
        self.least_squares: FloatArray = coef + self._projected(block.y - block.X.times(coef))

    def others(self, zone: Zone) -> list[FloatArray]:
        """Least absolute deviations, and the continuous fit (the linear one, for a constant cost).

        The first ignores `relative`, so then the continuous fit with no zone is a start as well.
        """
        thresholds = [0.0, zone.threshold] if zone.relative else [zone.threshold]
        zones = [Zone(0.0, False, 1), *(Zone(threshold, zone.relative, zone.power or 1) for threshold in thresholds)]
        if self._block.X.head >= _MIN_WIDE_WIDTH:
            # Each spends most of its time on one thread.
            return list(thread_map(lambda each: self._least_excess(each, self.least_squares), zones))
        starts = [self.least_squares]
        for each in zones:
            starts.append(self._least_excess(each, starts[-1]))
        return starts[1:]

    def _projected(self, values: FloatArray) -> FloatArray:
        return self._basis @ (self._block.X.transposed_times(self._weights * values) @ self._basis)

    def _least_excess(self, zone: Zone, start: FloatArray) -> FloatArray:
        if zone.power == 2:
            return least_squared_excess(self._rows, zone, self.least_squares).coef
        rows = edge_rows(self._rows, zone) if zone.threshold or zone.relative else self._rows
        found = None
        if self._is_wide and not zone.relative:
            found = self._by_near_rows(rows, self._rough(zone.threshold))
        return solve_quantile(rows, 0.5, Penalty.none(rows.width), start).coef if found is None else found

    def _rough(self, threshold: float) -> FloatArray:
        """Near the least linear excess, by ADMM, whose every step is a least-squares fit with the same matrix."""
        X, y, coef = self._block.X, self._block.y, self.least_squares
        # Each row's residual plus its scaled dual value.
        state = y - X.times(coef)
        limit = _SHRINKAGE * ranked(np.abs(state), 0.5)
        for _ in range(_ROUGH_STEPS):
            duals = np.copysign((np.abs(state) - threshold).clip(0.0, limit), state)
            coef = self._projected(y - state + 2 * duals)
            state += _RELAXATION * (y - X.times(coef) - state + duals)
        return coef

    def _by_near_rows(self, rows: Rows, rough: FloatArray) -> FloatArray | None:
        """The quantile solver's exact finish. None if `rough` was too far off for it."""
        problem = QuantileProblem(
            replace(self._conditioned, rows=rows), PinballSlopes(0.5), Penalty.none(rows.width), self._weights.sum()
        )
        size = int(_NEAR_ROWS_PER_COLUMN * rows.width)
        best = finish(problem, screen(problem, Plane(rough), lambda _, residuals: np.abs(residuals), size), size)
        return best.coef if problem.relative_gap(best.gap, best.objective) <= TOLERANCE else None
