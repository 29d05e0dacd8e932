"""A wide Gaussian on several features, by matrix products.

About a common centre and in units of √sigma, −d² = 2·point·row − |row|² − |point|², so a tile of exponents is one
product, and the weighted sums are another. Every product has the same shape however many points are asked for,
so BLAS adds in the same order for each.
"""

import math

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.solvers.lowess.direct import (
    ALLOWED_ERROR,
    COLLINEAR,
    ROUNDING,
    Points,
    Sample,
    fit_in_blocks,
    invert_covariances,
)

_TILE_POINTS = 32
_TILE_ROWS = 1024
_BLOCK_POINTS = 4 * _TILE_POINTS
# Beside a total weight this large, the rows whose weights underflow cannot matter.
_LEAST_TOTAL = math.exp(-300)
# Exponents are in base 2, whose power is quicker than `np.exp` wherever that is not vectorised.
_LOG2_E = math.log2(math.e)
_PROBE_ROWS = 32
# When fewer pairs of rows than this share are within reach, it is quicker to pick them out.
_MIN_SHARE = 0.15
# Up to this many levels of a column are quicker to compare inside the product, each as a column of 0 and 1.
_MAX_LEVELS = 32


def product_fits(sample: Sample, points: Points) -> FloatArray:
    """NaN where this method does not apply, or its error may be too large."""
    kernel = sample.kernel
    if kernel.has_radius or not kernel.sigma:
        return np.full(len(points), np.nan)
    units = sample.number_scales[:, None] / math.sqrt(kernel.sigma)
    probe = sample.points.numbers[:, :: -(-len(sample) // _PROBE_ROWS)]
    centre = np.sort(probe, axis=1)[:, probe.shape[1] // 2, None]
    if not _is_wide((probe - centre) * units, sample.reach / kernel.sigma):
        return np.full(len(points), np.nan)
    exponents = _Exponents(sample, centre, units)

    def fit(block: IntArray) -> FloatArray:
        padded = points.take(block.take(np.arange(len(block) + -len(block) % _TILE_POINTS), mode="wrap"))
        at = ((padded.numbers - centre) * units).T.copy()
        return _fits(sample, at, _weighted_sums(sample, exponents, at, padded.codes))[: len(block)]

    return fit_in_blocks(fit, np.arange(len(points)), 1, _BLOCK_POINTS)


def _is_wide(probe: FloatArray, reach: float) -> bool:
    """Whether a good share of the other rows count for a row, judging by a few of them."""
    products = probe.T @ probe
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    squares.flat[:: len(squares) + 1] = np.inf
    limits = np.minimum(squares.min(axis=1, keepdims=True) + reach, -math.log(_LEAST_TOTAL))
    return int(np.count_nonzero(squares <= limits)) >= _MIN_SHARE * (squares.size - len(squares))


class _Exponents:
    """The factors whose product is a tile of exponents."""

    def __init__(self, sample: Sample, centre: FloatArray, units: FloatArray) -> None:
        self._codes, self._costs = sample.points.codes, sample.mismatch_costs / sample.kernel.sigma
        counts = self._codes.max(axis=1, initial=0) + 1
        self._compared = np.flatnonzero(counts > _MAX_LEVELS)
        counts[self._compared] = 0
        # The column and the code of each level that is compared inside the product.
        self._columns, self._levels = np.nonzero(np.arange(_MAX_LEVELS) < counts[:, None])
        self._all_differ = self._costs[counts > 0].sum()
        self._factors = np.empty((len(centre) + 2, len(sample)))
        self.numbers = np.subtract(sample.points.numbers, centre, out=self._factors[:-2])
        self.numbers *= units
        self._factors[-2], self._factors[-1] = np.einsum("ij,ij->j", self.numbers, self.numbers), 1.0

    def of_points(self, at: FloatArray, codes: IntArray) -> FloatArray:
        own = -np.vecdot(at, at) - self._all_differ
        matches = (self._levels == codes[self._columns].T) * self._costs[self._columns]
        return _LOG2_E * np.column_stack([2 * at, np.full(len(at), -1.0), own, matches])

    def of_rows(self, rows: slice) -> FloatArray:
        if not len(self._columns):
            return self._factors[:, rows]
        return np.vstack([self._factors[:, rows], self._codes[self._columns, rows] == self._levels[:, None]])

    def add_wide_categoricals(self, powers: FloatArray, codes: IntArray, rows: slice) -> None:
        for column in self._compared:
            powers -= (self._codes[column, rows] != codes[column, :, None]) * (_LOG2_E * self._costs[column])


def _weighted_sums(sample: Sample, exponents: _Exponents, at: FloatArray, codes: IntArray) -> FloatArray:
    """Points × summands."""
    left, sums = exponents.of_points(at, codes), np.zeros(())
    for start in range(0, len(sample), _TILE_ROWS):
        rows = slice(start, start + _TILE_ROWS)
        right, summands = exponents.of_rows(rows), _summands(sample, exponents.numbers[:, rows], rows)
        parts = []
        for first in range(0, len(at), _TILE_POINTS):
            tile = slice(first, first + _TILE_POINTS)
            powers = left[tile] @ right
            exponents.add_wide_categoricals(powers, codes[:, tile], rows)
            weights = np.exp2(powers, out=powers)
            # BLAS is slow on a product with only two columns.
            parts.append(weights @ summands.T if sample.kernel.degree else np.vecdot(weights[:, None], summands))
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
    sizes = 3 * np.vecdot(at, at) + 2 * depth + sample.mismatch_costs.sum() / sample.kernel.sigma + 1
    error = np.finfo(float).eps * math.sqrt(width + 2) * sizes + ROUNDING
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
