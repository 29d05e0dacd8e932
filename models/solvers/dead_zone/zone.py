"""The dead-zone loss, and its convex form, which charges only for the excess over the threshold.

The convex fits are also where the search starts, and its result is never worse than they are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, ranked
from linfit.models.base.families import Family, Imbalanced
from linfit.models.base.threads import thread_map
from linfit.models.solvers.conditioning import Conditioned
from linfit.models.solvers.linalg import inverse_of_lower, ridged_cholesky
from linfit.models.solvers.quantile.problem import PinballSlopes, QuantileProblem
from linfit.models.solvers.quantile.screening import Plane, screen
from linfit.models.solvers.quantile.solver import finish, solve_quantile
from linfit.models.solvers.rows import Block, Matrix, Rows, weights_of
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

# An error counts as inside the zone up to this multiple of the threshold, since optima lie on its very edge.
SLACK = 1 + 1e-9
# A linear excess below this share of the threshold is a nearly perfect fit, and its gap is relative to that share.
_NEARLY_PERFECT = 1e-3


@dataclass(frozen=True)
class Zone:
    """An error e costs e to the `power` above the threshold, and nothing otherwise."""

    threshold: float
    relative: bool  # e is |residual / y|, and not |residual|
    power: int

    def half_widths(self, y: FloatArray) -> FloatArray:
        """The largest free residual of each row."""
        return self.threshold * np.abs(y) if self.relative else np.full(len(y), self.threshold)

    def costs(self, y: FloatArray) -> FloatArray:
        """What turns each row's |residual| to the `power` into its e to the `power`."""
        return np.abs(y) ** -float(self.power) if self.relative else np.ones(len(y))


@dataclass(frozen=True)
class ZoneLoss:
    """Σ cost·|r|^power over the rows with |r| > half_width. Its score adds Σ tie_weight·r², which only breaks ties."""

    X: Matrix
    y: FloatArray
    power: int
    half_widths: FloatArray
    edges: FloatArray  # where a search puts a row's |r|: just far enough inside that rounding leaves it there
    costs: FloatArray
    tie_weights: FloatArray

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def jumps(self) -> FloatArray:
        """What each row costs just outside its zone."""
        return self.costs * self.half_widths**self.power

    @cached_property
    def jumps_per_width(self) -> FloatArray:
        return self.jumps / self.half_widths

    def take(self, rows: Any) -> "ZoneLoss":
        parts = (self.half_widths, self.edges, self.costs, self.tie_weights)
        return ZoneLoss(self.X.take(rows), self.y[rows], self.power, *(part[rows] for part in parts))

    def residuals(self, coef: FloatArray) -> FloatArray:
        """One row of residuals for each row of `coef`, if it has rows."""
        return np.subtract(self.y, self.X.times(coef.T).T, order="C")

    def curvatures(self, sizes: FloatArray) -> FloatArray:
        """Roughly how the loss of each row curves, per unit of cost, at residuals of `sizes` half-widths."""
        return max(self.power, 1) * np.maximum(sizes, 1.0) ** (self.power - 2.0)

    def value(self, residuals: FloatArray) -> FloatArray:
        sizes = np.abs(residuals)
        outside = sizes > self.half_widths * SLACK
        return (sizes**self.power * outside if self.power else outside) @ self.costs

    def jump_share(self, residuals: FloatArray) -> float:
        """The share of the loss that would remain if every row outside were just outside; 1 if there is no loss."""
        loss = self.value(residuals)
        return float((np.abs(residuals) > self.half_widths * SLACK) @ self.jumps / loss) if loss else 1.0

    def score(self, residuals: FloatArray) -> FloatArray:
        return self.value(residuals) + (residuals * residuals) @ self.tie_weights

    def ranked(self, coefs: FloatArray) -> FloatArray:
        """The rows of `coefs`, best score first."""
        return coefs[self.score(self.residuals(coefs)).argsort(kind="stable")]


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


@dataclass(frozen=True)
class SquaredExcess(Family):
    """max(e − threshold, 0)², for the error e of a dead zone."""

    zone: Zone

    def derivatives(self, y: FloatArray, prediction: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        errors, half_widths, costs = prediction - y, self.zone.half_widths(y), self.zone.costs(y)
        excess = errors - np.clip(errors, -half_widths, half_widths)
        return costs * excess * excess, 2 * costs * excess, 2 * costs * (np.abs(errors) >= half_widths)

    def curvature_kept(self, shift: float) -> float:
        # The least move can take a row into the zone, where it has none.
        return 0.0 if shift else 1.0

    def in_cvxpy(self, cp: Any, y: FloatArray, prediction: Any, unit: float) -> Any:
        scales = np.sqrt(self.zone.costs(y) / unit)
        errors = cp.abs(cp.multiply(scales, prediction - y))
        return cp.square(cp.pos(errors - scales * self.zone.half_widths(y)))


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
