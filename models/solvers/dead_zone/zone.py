"""The dead-zone loss, and a set of rows with what it makes of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.matrix import Matrix

# An error counts as inside the zone up to this multiple of the threshold, since optima lie on its very edge.
SLACK = 1 + 1e-9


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
class Landscape:
    """Σ cost·|r|^power over the rows with |r| > half_width. Its score adds Σ pull·r², which only breaks ties."""

    X: Matrix
    y: FloatArray
    power: int
    half_widths: FloatArray
    edges: FloatArray  # where a search puts a row's |r|: just far enough inside that rounding leaves it there
    costs: FloatArray
    pulls: FloatArray

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def jumps(self) -> FloatArray:
        """What each row costs just outside its zone."""
        return self.costs * self.half_widths**self.power

    @cached_property
    def jumps_per_width(self) -> FloatArray:
        return self.jumps / self.half_widths

    def take(self, rows: Any) -> "Landscape":
        parts = (self.half_widths, self.edges, self.costs, self.pulls)
        return Landscape(self.X.take(rows), self.y[rows], self.power, *(part[rows] for part in parts))

    def residuals(self, coef: FloatArray) -> FloatArray:
        """One row of residuals for each row of `coef`, if it has rows."""
        return np.subtract(self.y, self.X.times(coef.T).T, order="C")

    def curvatures(self, sizes: FloatArray) -> FloatArray:
        """Roughly how the loss of each row curves, per unit of cost, at residuals of `sizes` half-widths."""
        return max(self.power, 1) * np.maximum(sizes, 1.0) ** (self.power - 2.0)

    def loss(self, residuals: FloatArray) -> FloatArray:
        sizes = np.abs(residuals)
        outside = sizes > self.half_widths * SLACK
        return (sizes**self.power * outside if self.power else outside) @ self.costs

    def jump_share(self, residuals: FloatArray) -> float:
        """The share of the loss that would remain if every row outside were just outside; 1 if there is no loss."""
        loss = self.loss(residuals)
        return float((np.abs(residuals) > self.half_widths * SLACK) @ self.jumps / loss) if loss else 1.0

    def score(self, residuals: FloatArray) -> FloatArray:
        return self.loss(residuals) + (residuals * residuals) @ self.pulls

    def ranked(self, coefs: FloatArray) -> FloatArray:
        """The rows of `coefs`, best score first."""
        return coefs[self.score(self.residuals(coefs)).argsort(kind="stable")]
