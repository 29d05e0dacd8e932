"""A wide Gaussian on several features, by matrix products.

About a common centre and in units of √sigma, −d² = 2·point·row − |row|² − |point|², so a tile of exponents is one
product, and the weighted sums are another. Every product has the same shape however many points are asked for,
so BLAS adds in the same order for each.
"""

import math

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.smoothing.direct import COLLINEAR, invert_covariances
from linfit.models.solvers.smoothing.sample import ALLOWED_ERROR, ROUNDING, Points, Sample, fit_in_blocks

_TILE_POINTS = 32
_TILE_ROWS = 1024
_BLOCK_POINTS = 4 * _TILE_POINTS
# The exponential is several times slower where it underflows.
_LEAST_EXPONENT = -600.0
_LEAST_TOTAL = math.exp(_LEAST_EXPONENT / 2)
_PROBE_ROWS = 64
# When fewer pairs of rows than this share are within reach, it is quicker to pick them out.
_MIN_SHARE = 0.1


def product_fits(sample: Sample, points: Points) -> FloatArray:
    """NaN where this method does not apply, or its error may be too large."""
    kernel = sample.kernel
    if kernel.has_radius or not kernel.sigma:
        return np.full(len(points), np.nan)
    units = sample.number_scales[:, None] / math.sqrt(kernel.sigma)
    probe = sample.points.numbers[:, :: -(-len(sample) // _PROBE_ROWS)]
    if (
        np.mean(
            (((probe[:, None] - probe[:, :, None]) * units[:, None]) ** 2).sum(axis=0) <= sample.reach / kernel.sigma
        )
        < _MIN_SHARE
    ):
        return np.full(len(points), np.nan)
    centre = np.median(probe, axis=1, keepdims=True)
    rows = (sample.points.numbers - centre) * units
    factors = np.vstack([2 * rows, -(rows * rows).sum(axis=0), -np.ones(len(sample))])

    def fit(block: IntArray) -> FloatArray:
        padded = points.take(np.resize(block, len(block) + -len(block) % _TILE_POINTS))
        at = ((padded.numbers - centre) * units).T.copy()
        return _fits(sample, at, _weighted_sums(sample, factors, at, padded.codes))[: len(block)]

    return fit_in_blocks(fit, np.arange(len(points)), 1, _BLOCK_POINTS)


def _weighted_sums(sample: Sample, factors: FloatArray, at: FloatArray, codes: IntArray) -> FloatArray:
    """Points × summands."""
    left = np.column_stack([at, np.ones(len(at)), np.vecdot(at, at)])
    costs = sample.label_costs / sample.kernel.sigma
    sums = np.zeros(())
    for start in range(0, len(sample), _TILE_ROWS):
        rows = slice(start, start + _TILE_ROWS)
        right, summands = factors[:, rows], _summands(sample, factors[:-2, rows] / 2, rows)
        lowest = -2 * (left[:, -1].max() - right[-2].min()) - costs.sum()
        parts = []
        for first in range(0, len(at), _TILE_POINTS):
            tile = slice(first, first + _TILE_POINTS)
            exponents = left[tile] @ right
            for column, code, cost in zip(sample.points.codes, codes, costs, strict=True):
                exponents -= (column[rows] != code[tile, None]) * cost
            if lowest < _LEAST_EXPONENT:
                np.maximum(exponents, _LEAST_EXPONENT, out=exponents)
            parts.append(np.exp(exponents, out=exponents) @ summands.T)
        sums = sums + np.concatenate(parts)
    return sums


def _summands(sample: Sample, x: FloatArray, rows: slice) -> FloatArray:
    """Summands × rows: the weight times 1 and y, and for a plane times x and the upper triangle of x·(x, y)."""
    weights, targets = sample.weights[rows], sample.targets[rows]
    parts = [weights, weights * targets]
    if sample.kernel.degree:
        weighted, both = weights * x, np.vstack([x, targets])
        parts += [weighted, *(weighted[j] * both[j:] for j in range(len(x)))]
    return np.vstack(parts)


def _fits(sample: Sample, at: FloatArray, sums: FloatArray) -> FloatArray:
    width, totals = at.shape[1], sums[:, 0]
    means = sums / totals[:, None]
    fits = means[:, 1]
    # An exponent's error is in proportion to |point|² + |row|², and the rows that matter have a d² near `depth`.
    depth = np.log(sample.weights.sum() / totals)
    error = np.finfo(float).eps * math.sqrt(width + 2) * (3 * np.vecdot(at, at) + 2 * depth) + ROUNDING
    if sample.kernel.degree and width:
        centre = means[:, 2 : 2 + width]
        j, k = np.triu_indices(width, m=width + 1)
        covariance = np.empty((len(at), width, width + 1))
        covariance[:, j, k] = means[:, 2 + width :] - centre[:, j] * np.column_stack([centre, fits])[:, k]
        covariance[:, k[k < width], j[k < width]] = covariance[:, j[k < width], k[k < width]]
        least = sample.least_variances(np.full(len(at), np.inf)) / sample.kernel.sigma
        inverse, weakest = invert_covariances(covariance[:, :, :-1], 2 * least)
        fits = fits + np.vecdot(inverse(covariance[:, :, -1]), at - centre)
        variances = np.diagonal(covariance, axis1=1, axis2=2)
        cancellation = ROUNDING * (1 + centre**2 / variances).max(axis=1) / weakest
        leverage = 1 + np.sqrt(((at - centre) ** 2 / variances).sum(axis=1) / weakest)
        error = np.where(weakest > COLLINEAR, (error + cancellation) * leverage, np.inf)
    return np.where((error <= ALLOWED_ERROR) & (totals > _LEAST_TOTAL) & np.isfinite(fits), fits, np.nan)
