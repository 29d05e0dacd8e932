"""Linear constraints on coefficients, and a quadratic problem under them with its answer."""

from dataclasses import dataclass

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray

# How far outside its bounds a row may be, relative to the terms that it sums.
FEASIBLE = 1e-12


@dataclass(frozen=True)
class Constraints:
    """lower ≤ matrix·w ≤ upper. Equal bounds make an equality. Rows may be combinations of each other."""

    matrix: FloatArray
    lower: FloatArray
    upper: FloatArray

    @classmethod
    def none(cls, width: int) -> "Constraints":
        return cls(np.empty((0, width)), np.empty(0), np.empty(0))

    @classmethod
    def within(cls, matrix: FloatArray, bound: float) -> "Constraints":
        """|matrix·w| ≤ bound."""
        return cls(matrix, np.full(len(matrix), -bound), np.full(len(matrix), bound))

    def point_inside(self) -> FloatArray:
        """The shortest coefficients that put each row at its admissible value nearest to zero."""
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        return np.linalg.lstsq(self.matrix[bounded], np.clip(0.0, self.lower, self.upper)[bounded])[0]

    def excess(self, coef: FloatArray) -> FloatArray:
        """How far each row is above its upper bound (positive) or below its lower one (negative)."""
        values = self.matrix @ coef
        return values - np.clip(values, self.lower, self.upper)

    def sides_reached(self, coef: FloatArray) -> FloatArray:
        """For rows of unit length: +1 where one is at or above its upper bound, -1 likewise for its lower, else 0."""
        values, margin = self.matrix @ coef, FEASIBLE * np.abs(coef).sum()
        return np.where(values >= self.upper - margin, 1.0, -1.0 * (values <= self.lower + margin))

    def hold_at(self, coef: FloatArray) -> bool:
        """Whether every row is within its bounds, but for rounding."""
        return bool((np.abs(self.excess(coef)) <= FEASIBLE * (np.abs(self.matrix) @ np.abs(coef))).all())


@dataclass(frozen=True)
class Quadratic:
    """½·dᵀHd − linear·d + Σ l1·|w| within the constraints, where d = w − origin.

    It is scaled: H's diagonal is at most 1, and each constraint has unit length.
    """

    hessian: FloatArray
    linear: FloatArray
    origin: FloatArray
    l1: FloatArray
    nonnegative: BoolArray
    constraints: Constraints
    root: FloatArray | None = None  # R with H = RᵀR, which has twice the digits of H

    def size(self, coef: FloatArray) -> float:
        """That of the terms that a gradient entry sums, by which its rounding is judged."""
        return float(np.abs(coef).sum() + np.abs(self.linear).max(initial=0.0))


@dataclass(frozen=True)
class QuadraticSolution:
    coef: FloatArray
    # One per constraint, positive at an upper bound: H·w − linear + matrixᵀ·multipliers + ∂penalty holds 0.
    multipliers: FloatArray
    violation: float  # of the KKT conditions, relative to the size of the gradient's terms
