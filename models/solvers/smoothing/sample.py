"""What every way of smoothing is given: the kernel, the training rows and the points to fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.threads import thread_map

# A quick method keeps a value only if its estimated error is below this share of the target's range.
ALLOWED_ERROR = 2e-10
# The relative error assumed of a long sum.
ROUNDING = 4e-15
# A column gets no slope where its local variance is under this share of what it could be.
_FLAT = 1e-12


@dataclass(frozen=True)
class Points:
    """Columns × points."""

    numbers: FloatArray
    codes: IntArray  # labels, which only match or differ

    def __len__(self) -> int:
        return self.numbers.shape[1]

    @property
    def is_line(self) -> bool:
        return len(self.numbers) == 1 and not len(self.codes)

    def take(self, which: Any) -> "Points":
        return Points(self.numbers[:, which], self.codes[:, which])


@dataclass(frozen=True)
class Kernel:
    tricube: bool  # otherwise Gaussian
    sigma: float
    span: float | None
    degree: int

    @property
    def has_radius(self) -> bool:
        return self.tricube or bool(self.span)

    def rank(self, rows: int) -> tuple[int, float]:
        """The radius of a neighbourhood is the k-th smallest distance, plus a share of the step to the next."""
        if self.tricube:
            return min(max(int((self.span or 1.0) * rows + 1e-10), 2), rows), 0.0
        share, below = math.modf((rows - 1) * (self.span or 1.0))
        return int(below) + 1, share


def between(low: FloatArray, high: FloatArray, share: float) -> FloatArray:
    """Interpolate with the rounding of `np.quantile`, which decides whether a near tie is inside the span."""
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


@dataclass(frozen=True)
class Sample:
    """Training rows, in rising order if they are on a line, and the kernel to smooth them with.

    A squared distance adds (scale·difference)² for each number and scale² for each label that differs.
    A row of weight zero counts towards the span, and for nothing else.
    """

    kernel: Kernel
    points: Points
    scales: FloatArray  # the numbers', then the labels'
    targets: FloatArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def number_scales(self) -> FloatArray:
        return self.scales[: len(self.points.numbers)]

    @property
    def label_costs(self) -> FloatArray:
        return self.scales[len(self.points.numbers) :] ** 2

    @cached_property
    def reach(self) -> float:
        """How far d² may exceed the nearest row's before all further rows together cannot matter."""
        imbalance = math.log(self.weights.sum()) - math.log(self.weights[self.weights > 0].min())
        # A slope can rest on rows whose weight is as small as _FLAT.
        return self.kernel.sigma * (imbalance + (58.0 if self.kernel.degree else 26.0))

    @cached_property
    def variances(self) -> FloatArray:
        return self.points.numbers.var(axis=1) * self.number_scales**2

    def least_variances(self, radius: FloatArray) -> FloatArray:
        """Points × numbers: the local variance above which a scaled column gets a slope."""
        bandwidth = radius**2 if self.kernel.tricube else np.minimum(radius**2, self.kernel.sigma)
        return _FLAT * np.minimum(bandwidth[:, None], self.variances)


def fit_in_blocks(
    fit: Callable[[IntArray], FloatArray], which: IntArray, costs: IntArray | int, budget: int
) -> FloatArray:
    """`fit` of the points `which`, on threads, in runs whose costs add up to about `budget`."""

    def quiet_fit(block: IntArray) -> FloatArray:
        # An overflow or a 0/0 marks a point as one for the next method to fit.
        with np.errstate(all="ignore"):
            return fit(block)

    if not len(which):
        return np.empty(0)
    spent = costs * np.arange(len(which)) if isinstance(costs, int) else np.cumsum(costs) - costs
    blocks = np.split(which, np.flatnonzero(np.diff(spent // budget)) + 1) if spent[-1] >= budget else [which]
    return np.concatenate(list(thread_map(quiet_fit, blocks)))
