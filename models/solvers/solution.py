"""What a solver is told about the coefficients, and what it returns."""

from dataclasses import dataclass

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.errors import SolverError

# The largest certified relative gap that counts as the optimum.
TOLERANCE = 1e-8


@dataclass(frozen=True)
class Penalty:
    """Σ l1·|w| + ½ Σ l2·w², with w ≥ 0 where `nonnegative`. One entry per column, the intercept included."""

    l1: FloatArray
    l2: FloatArray
    nonnegative: BoolArray

    @classmethod
    def none(cls, width: int) -> "Penalty":
        return cls(np.zeros(width), np.zeros(width), np.zeros(width, dtype=bool))

    def value(self, coef: FloatArray) -> float:
        return float(self.l1 @ np.abs(coef) + 0.5 * self.l2 @ coef**2)


@dataclass(frozen=True)
class Solution:
    coef: FloatArray  # one per column of the matrix, in its units
    objective: float
    # A bound on (objective − optimum) / objective; relative to the constant model's objective when the fit
    # is nearly perfect. None when the method offers no bound.
    gap: float | None
    iterations: int = 1
    redundant: tuple[int, ...] = ()  # columns that are constant, or combinations of earlier ones


def require_optimum(gap: float | None) -> None:
    if gap is not None and not gap <= TOLERANCE:
        raise SolverError(
            f"The solver stopped at a relative gap of {gap:.1e}, above its tolerance of {TOLERANCE:.0e}. "
            "Look for nearly identical columns or extreme values, or add a small penalty."
        )
