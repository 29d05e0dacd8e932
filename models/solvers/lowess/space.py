"""Several features, or levels: measure the distances to the rows, and sum directly over those near enough.

A shortlist that holds every row that counts gives the same sum, to the bit, as all the rows do.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.threads import thread_count
from linfit.models.solvers.lowess.direct import (
    ALLOWED_ERROR,
    COLLINEAR,
    ROUNDING,
    Neighbours,
    Points,
    Sample,
    between,
    fit_in_blocks,
    gaussian_weights,
    invert_covariances,
    local_fits,
    tricube_weights,
)
from linfit.models.solvers.rows import evenly

# Fewer distances than this take less time than importing SciPy and building a tree.
_MIN_DISTANCES = 10**8
# A row on a shortlist costs as much as this many distances.
_COST = 40
_GROWTH = 3
# In more dimensions a tree visits nearly every row.
_MAX_TREE_NUMBERS = 10
# Distances by matrix product are found for these many pairs at a time.
_PRODUCT_PAIRS = 2**21
_BLOCK_DISTANCES = 2**16
# Shortlists of a length are used only if they suffice for a good share of this many points.
_TRIAL_POINTS = 24
# Squared distances within this ratio may be in the wrong order.
_SLACK = 1 + 1e-12
# Once the least d² is this many sigmas (or with sigma 0, variances), differences of d² have lost too many digits.
_FAR = 1e3


def space_fits(sample: Sample, points: Points) -> FloatArray:
    """NaN where a point has too few neighbours."""
    fits = product_fits(sample, points)
    if not np.isnan(fits).any():
        return fits

    def fit_rest(fit: Callable[[Points], FloatArray], rows_each: int, most: int = len(points)) -> FloatArray:
        rest = evenly(np.flatnonzero(np.isnan(fits)), most)
        fits[rest] = fit_in_blocks(lambda block: fit(points.take(block)), rest, rows_each, _BLOCK_DISTANCES)
        return fits[rest]

    if sizes := shortlist_sizes(sample, int(np.isnan(fits).sum())):
        search = NeighbourSearch(sample)
        for size in sizes:
            fit = partial(_shortlist_fits, search, size)
            if np.isfinite(fit_rest(fit, size, _TRIAL_POINTS)).sum() > _TRIAL_POINTS / 3:
                fit_rest(fit, size)
    fit_rest(partial(_direct_fits, sample), len(sample))
    return fits


def shortlist_sizes(sample: Sample, points: int) -> list[int]:
    """The lengths that are worth a try, shortest first."""
    numbers = len(sample.points.numbers)
    if numbers <= _MAX_TREE_NUMBERS and (not numbers or points * len(sample) < _MIN_DISTANCES):
        return []
    size, sizes = 8 + (sample.kernel.rank(len(sample))[0] if sample.kernel.has_radius else 0), []
    while size * _COST <= len(sample):
        sizes.append(size)
        size *= _GROWTH
    return sizes


class NeighbourSearch:
    """Finds near rows by the numbers alone, since levels can only add to a distance."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        rows = self._coordinates(sample.points)
        if rows.shape[1] <= _MAX_TREE_NUMBERS:
            from scipy.spatial import KDTree

            self._nearest = KDTree(rows, balanced_tree=False).query
        else:
            self._nearest = _Products(rows).nearest

    def _coordinates(self, points: Points) -> FloatArray:
        origin = self.sample.points.numbers[:, len(self.sample) // 2]
        return (points.numbers.T - origin) * self.sample.number_scales

    def shortlists(self, points: Points, size: int) -> tuple[IntArray, FloatArray]:
        """Points × rows in rising order, and for each point a distance that every other row exceeds."""
        at = self._coordinates(points)
        distances, rows = self._nearest(at, size)
        rounding = ROUNDING * (np.abs(at).sum(axis=1) + at.shape[1] * distances[:, -1])
        return np.sort(rows, axis=1), np.nextafter(distances[:, -1] - rounding, -np.inf)


class _Products:
    """Lower bounds on the distances, from d² = |row|² − 2·point·row + |point|² less its largest rounding error."""

    def __init__(self, rows: FloatArray) -> None:
        self._rows, self._kept = rows, 1 - ROUNDING * rows.shape[1]
        self._squares = self._kept * np.einsum("ij,ij->i", rows, rows)

    def nearest(self, at: FloatArray, size: int) -> tuple[FloatArray, IntArray]:
        """Points × `size`: the least bounds, with the largest of them last, and their rows."""
        pieces = np.array_split(at, min(1 + len(at) * len(self._rows) // _PRODUCT_PAIRS, len(at)))
        squares, rows = map(np.concatenate, zip(*(self._least(piece, size) for piece in pieces), strict=True))
        return np.sqrt(np.maximum(squares + self._kept * np.vecdot(at, at)[:, None], 0.0)), rows

    def _least(self, at: FloatArray, size: int) -> tuple[FloatArray, IntArray]:
        squares = (-2 * at) @ self._rows.T
        squares += self._squares
        rows = np.array([each.argpartition(size - 1)[:size].copy() for each in squares])
        return np.take_along_axis(squares, rows, axis=1), rows


def _shortlist_fits(search: NeighbourSearch, size: int, points: Points) -> FloatArray:
    return _direct_fits(search.sample, points, *search.shortlists(points, size))


def _direct_fits(
    sample: Sample, points: Points, shortlists: IntArray | None = None, beyond: FloatArray | float = np.inf
) -> FloatArray:
    """Over all rows, or each point's shortlist: NaN then, if a row at distance `beyond` could have counted."""
    kernel, rows = sample.kernel, slice(None) if shortlists is None else shortlists
    squares = _squared_distances(sample, points, rows)
    radius, farthest_used = _span_radii(sample, squares)
    if not sample.weights.all():
        np.copyto(squares, np.inf, where=sample.weights[rows] == 0)
    least = squares.min(axis=1)
    limit = radius**2 if kernel.tricube else np.minimum(radius**2, least + sample.reach)
    limit = np.maximum(limit, least) * _SLACK
    pairs = np.flatnonzero(squares <= limit[:, None])
    firsts = np.arange(len(points) + 1) * squares.shape[1]
    counts = np.diff(np.searchsorted(pairs, firsts))
    neighbours = Neighbours(
        pairs - firsts[:-1].repeat(counts) if shortlists is None else shortlists.take(pairs), counts
    )
    squares = squares.take(pairs)
    if kernel.tricube:
        closeness = tricube_weights(neighbours, np.sqrt(squares), radius)
    else:
        closeness = gaussian_weights(_excess(sample, points, neighbours, squares, least), kernel.sigma)
        if kernel.span:
            closeness *= np.sqrt(squares) <= neighbours.spread(radius)
    is_complete = np.maximum(np.sqrt(limit), farthest_used) <= beyond
    return np.where(is_complete, local_fits(sample, points, neighbours, closeness, radius), np.nan)


def _squared_distances(sample: Sample, points: Points, rows: IntArray | slice) -> FloatArray:
    """Points × rows. Subtracting before scaling keeps equal distances equal."""
    squares = np.zeros((len(points), sample.targets[rows].shape[-1]))
    step = np.empty_like(squares)
    for column, at, scale in zip(sample.points.numbers, points.numbers, sample.number_scales, strict=True):
        np.subtract(column[rows], at[:, None], out=step)
        if scale != 1:
            step *= scale
        squares += np.square(step, out=step)
    for codes, code, cost in zip(sample.points.codes, points.codes, sample.mismatch_costs, strict=True):
        squares += np.multiply(codes[rows] != code[:, None], cost, out=step)
    return squares


def _span_radii(sample: Sample, squares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each point's radius, and the larger of the two distances that it lies between."""
    if not sample.kernel.has_radius:
        return np.full(len(squares), np.inf), np.zeros(len(squares))
    count, share = sample.kernel.rank(len(sample))
    split = np.partition(squares, count - 1, axis=1)
    low = np.sqrt(split[:, count - 1])
    high = np.sqrt(split[:, count:].min(axis=1)) if share else low
    return between(low, high, share), high


def _excess(
    sample: Sample, points: Points, neighbours: Neighbours, squares: FloatArray, least: FloatArray
) -> FloatArray:
    """Each neighbour's d² less the nearest's."""
    excess = squares - neighbours.spread(least)
    far = least > _FAR * (sample.kernel.sigma or sample.variances.sum())
    for point in np.flatnonzero(far & (neighbours.counts > 1)):
        own = slice(neighbours.starts[point], neighbours.starts[point] + neighbours.counts[point])
        rows = neighbours.rows[own]
        # Rounding can hide which row is the nearest. The first round finds it.
        for _ in range(2):
            excess[own] = _excess_over(sample, points.take([point]), rows, rows[excess[own].argmin()])
        excess[own] -= excess[own].min()
    return excess


def _excess_over(sample: Sample, point: Points, rows: IntArray, nearest: int) -> FloatArray:
    """A difference of squares, factored so that it stays exact far from the data."""
    others, base = sample.points.take(rows), sample.points.take([nearest])
    numbers = (others.numbers - base.numbers) * ((others.numbers - point.numbers) + (base.numbers - point.numbers))
    levels = (others.codes != point.codes).astype(float) - (base.codes != point.codes)
    parts = np.vstack([numbers, levels]) * sample.scales[:, None] ** 2
    excess = parts.sum(axis=0)
    # What is left when the parts cancel is rounding, and must not break a tie.
    return np.where(np.abs(excess) > ROUNDING * np.abs(parts).sum(axis=0), excess, 0.0)


_TILE_POINTS = 32
_TILE_ROWS = 1024
_BLOCK_POINTS = 8 * _TILE_POINTS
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
    """A wide Gaussian on several features, by matrix products. NaN where that does not apply, or may err too much.

    About a common centre and in units of √sigma, −d² = 2·point·row − |row|² − |point|², so a tile of exponents is one
    product, and the weighted sums are another. Every product has the same shape however many points are asked for,
    so BLAS adds in the same order for each.
    """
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
        return _fits_from_sums(sample, at, _weighted_sums(sample, exponents, at, padded.codes))[: len(block)]

    # Each thread gets equally many whole tiles, which shows where there are few.
    blocks = thread_count() * math.ceil(len(points) / _BLOCK_POINTS / thread_count())
    size = _TILE_POINTS * math.ceil(len(points) / _TILE_POINTS / max(blocks, 1))
    return fit_in_blocks(fit, np.arange(len(points)), 1, size)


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


def _fits_from_sums(sample: Sample, at: FloatArray, sums: FloatArray) -> FloatArray:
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
