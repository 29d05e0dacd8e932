"""The inputs of a smoother, and the direct sum: weigh each point's neighbours, and fit a mean or a plane."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.threads import thread_map

# A quick method keeps a value only if its estimated error is below this share of the target's range.
ALLOWED_ERROR = 2e-10
# The relative error assumed of a long sum.
ROUNDING = 4e-15
# A column gets no slope where its local variance is under this share of what it could be.
_FLAT = 1e-12
# Pairs of a point and a row to handle at once, so that temporaries stay in cache.
BLOCK_PAIRS = 2**15
# A row whose tricube weight is below this is at the radius, but for rounding.
_NEGLIGIBLE_WEIGHT = 1e-12
# Directions of a local correlation matrix that are this much weaker than the strongest get no slope.
COLLINEAR = 1e-11


@dataclass(frozen=True)
class Points:
    """Columns × points."""

    numbers: FloatArray
    codes: IntArray  # of levels, which only match or differ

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

    A squared distance adds (scale·difference)² for each number and scale² for each level that differs.
    A row of weight zero counts towards the span, and for nothing else.
    """

    kernel: Kernel
    points: Points
    scales: FloatArray  # the numbers', then the categorical columns'
    targets: FloatArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def number_scales(self) -> FloatArray:
        return self.scales[: len(self.points.numbers)]

    @property
    def mismatch_costs(self) -> FloatArray:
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


@dataclass(frozen=True)
class Neighbours:
    """The rows that each point uses, one point after another. Every point has at least one."""

    rows: IntArray
    counts: IntArray

    @cached_property
    def starts(self) -> IntArray:
        return np.cumsum(self.counts) - self.counts

    def sums(self, values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, self.starts)

    def spread(self, per_point: np.ndarray) -> np.ndarray:
        return np.repeat(per_point, self.counts)


def gaussian_weights(excess: FloatArray, sigma: float) -> FloatArray:
    """From each row's d² less the nearest row's."""
    return np.exp(np.maximum(excess, 0.0) / -sigma) if sigma else (excess <= 0).astype(float)


def tricube_weights(neighbours: Neighbours, distances: FloatArray, radius: FloatArray) -> FloatArray:
    """NaN for a point with fewer than two rows inside its radius."""
    ratios = distances / neighbours.spread(np.where(radius > 0, radius, 1.0))
    remainder = np.maximum(1.0 - ratios * ratios * ratios, 0.0)
    weights = remainder * remainder * remainder
    too_few = neighbours.sums((weights > _NEGLIGIBLE_WEIGHT).astype(float)) < 2
    if too_few.any():
        weights[neighbours.spread(too_few)] = np.nan
    return weights


def local_fits(
    sample: Sample, points: Points, neighbours: Neighbours, closeness: FloatArray, radius: FloatArray
) -> FloatArray:
    """Each point's weighted mean, or the value there of its weighted least-squares plane."""
    weights = closeness * sample.weights.take(neighbours.rows)
    totals = neighbours.sums(weights)
    targets = sample.targets.take(neighbours.rows)
    means = neighbours.sums(weights * targets) / totals
    if not sample.kernel.degree or not len(points.numbers):
        return means
    shares = weights / neighbours.spread(totals)
    deviations, offsets = _centred(sample, points, neighbours, shares)
    residuals = targets - neighbours.spread(means)
    return means + np.vecdot(
        _slopes(neighbours, shares, deviations, residuals, sample.least_variances(radius)), offsets
    )


def _centred(
    sample: Sample, points: Points, neighbours: Neighbours, shares: FloatArray
) -> tuple[list[FloatArray], FloatArray]:
    """The neighbours' scaled columns, and points × numbers, both measured from the local weighted mean."""
    deviations, offsets = [], np.empty(points.numbers.T.shape)
    for j, (column, scale) in enumerate(zip(sample.points.numbers, sample.number_scales, strict=True)):
        # Measuring from a neighbour keeps the digits that a large common level would take.
        origin = column[neighbours.rows[neighbours.starts]]
        values = column.take(neighbours.rows) - neighbours.spread(origin)
        centre = neighbours.sums(shares * values)
        deviations.append((values - neighbours.spread(centre)) * scale)
        offsets[:, j] = (points.numbers[j] - origin - centre) * scale
    return deviations, offsets


def _slopes(
    neighbours: Neighbours, shares: FloatArray, deviations: list[FloatArray], residuals: FloatArray, least: FloatArray
) -> FloatArray:
    count, width = least.shape
    weighted = [shares * deviation for deviation in deviations]
    covariance = np.empty((count, width, width))
    for j, k in combinations_with_replacement(range(width), 2):
        covariance[:, j, k] = covariance[:, k, j] = neighbours.sums(weighted[j] * deviations[k])
    inverse, _ = invert_covariances(covariance, least)
    slopes = inverse(np.column_stack([neighbours.sums(column * residuals) for column in weighted]))
    if width > 1:
        # Covariances square the condition number. Fitting the residuals again wins back the digits lost.
        for slope, deviation in zip(slopes.T, deviations, strict=True):
            residuals = residuals - neighbours.spread(slope) * deviation
        slopes += inverse(np.column_stack([neighbours.sums(column * residuals) for column in weighted]))
    return slopes


def invert_covariances(
    covariance: FloatArray, least: FloatArray
) -> tuple[Callable[[FloatArray], FloatArray], FloatArray]:
    """Each point's pseudo-inverse, as a function of points × numbers, and its least eigenvalue of correlation."""
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    units = np.where(variances > least, 1 / np.sqrt(variances), 0.0)
    if units.shape[1] == 1:
        return lambda vectors: vectors * units * units, np.sign(units[:, 0])
    strengths, directions = np.linalg.eigh(np.nan_to_num(covariance * units[:, None] * units[:, :, None]))
    gains = np.where(strengths > COLLINEAR * strengths[:, -1:], 1 / strengths, 0.0)
    directions *= units[:, :, None]

    def inverse(vectors: FloatArray) -> FloatArray:
        return np.vecdot(directions, (gains * np.vecdot(directions.mT, vectors[:, None]))[:, None])

    return inverse, strengths[:, 0]
