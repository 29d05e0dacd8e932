"""The dead-zone loss, and its convex form, which charges only for the excess over the threshold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.families import Family, Imbalanced
from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.quantile.solver import solve_quantile
from linfit.models.solvers.rows import Block, Rows, weights_of
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import Penalty, Solution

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
    nearly_perfect: ClassVar[float] = 1e-10

    def derivatives(self, y: FloatArray, prediction: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        errors, half_widths, costs = prediction - y, self.zone.half_widths(y), self.zone.costs(y)
        excess = errors - np.clip(errors, -half_widths, half_widths)
        return costs * excess * excess, 2 * costs * excess, 2 * costs * (np.abs(errors) >= half_widths)

    def constant(self, mean: float) -> float:
        return mean

    def curvature_kept(self, shift: float) -> float:
        # The least move can take a row into the zone, where it has none.
        return 0.0 if shift else 1.0

    def in_cvxpy(self, cp: Any, y: FloatArray, prediction: Any, unit: float) -> Any:
        scales = np.sqrt(self.zone.costs(y) / unit)
        errors = cp.abs(cp.multiply(scales, prediction - y))
        return cp.square(cp.pos(errors - scales * self.zone.half_widths(y)))
