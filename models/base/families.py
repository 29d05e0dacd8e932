"""Convex losses with a continuous slope, for Newton's method. None is ever negative."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from linfit.models.base.arrays import FloatArray

# Past these log-odds the logistic loss is a straight line to rounding, and the products of exp stay in range.
_SURE = 100.0


class Loss(Protocol):
    # A fit whose objective is under this share of the constant model's counts as nearly perfect.
    nearly_perfect: ClassVar[float]

    def derivatives(self, y: FloatArray, prediction: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each row's loss, and its first and second derivatives in the prediction, as new arrays."""
        ...

    def constant(self, mean: float) -> float:
        """A good constant prediction for targets with this mean."""
        ...

    def curvature_kept(self, shift: float) -> float:
        """The share of a row's curvature that the certificate may count on, once its prediction has moved this far."""
        ...

    def in_cvxpy(self, cp: Any, y: FloatArray, prediction: Any, unit: float) -> Any:
        """Each row's loss over `unit`, as an expression of the module `cp`."""
        ...


@dataclass(frozen=True)
class Imbalanced:
    """½·s·(y − prediction)², where s is `factor` for an overestimate and 1 otherwise."""

    factor: float = 1.0
    nearly_perfect: ClassVar[float] = 1e-10

    def derivatives(self, y: FloatArray, prediction: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        excess = prediction - y
        curvatures = np.array([1.0, self.factor]).take((excess > 0).astype(np.intp))
        slopes = curvatures * excess
        excess *= slopes
        excess *= 0.5
        return excess, slopes, curvatures

    def constant(self, mean: float) -> float:
        return mean

    def curvature_kept(self, shift: float) -> float:
        # This holds at any distance, which makes the certificate a strict bound.
        return min(self.factor, 1 / self.factor)

    def in_cvxpy(self, cp: Any, y: FloatArray, prediction: Any, unit: float) -> Any:
        excess = (prediction - y) / np.sqrt(2 * unit)
        return self.factor * cp.square(cp.pos(excess)) + cp.square(cp.neg(excess))


@dataclass(frozen=True)
class Logistic:
    """The log loss of targets that are 0 or 1. The prediction is the log-odds of 1."""

    # Separated classes approach a loss of 0 only as the coefficients grow without end.
    nearly_perfect: ClassVar[float] = 1e-2

    def derivatives(self, y: FloatArray, prediction: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        sign = 1.0 - 2.0 * y
        against = sign * prediction  # the log-odds of the wrong class
        odds = np.exp(np.minimum(np.maximum(against, -_SURE), _SURE))
        values = np.maximum(np.log1p(odds), against)
        right = 1.0 / (1.0 + odds)
        odds *= right
        sign *= odds
        right *= odds
        return values, sign, right

    def constant(self, mean: float) -> float:
        share = min(max(mean, 1e-6), 1 - 1e-6)
        return float(np.log(share / (1 - share)))

    def curvature_kept(self, shift: float) -> float:
        # The third derivative is never larger than the second.
        return float(np.exp(-shift))

    def in_cvxpy(self, cp: Any, y: FloatArray, prediction: Any, unit: float) -> Any:
        return cp.logistic(cp.multiply(1 - 2 * y, prediction)) / unit
