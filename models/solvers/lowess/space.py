"""Several features, or levels: measure the distances to the rows, and sum directly over those near enough.

A shortlist that holds every row that counts gives the same sum, to the bit, as all the rows do.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.solvers.lowess.direct import (
    ROUNDING,
    Neighbours,
    Points,
    Sample,
    between,
    fit_in_blocks,
    gaussian_weights,
    local_fits,
    tricube_weights,
)
from linfit.models.solvers.lowess.products import product_fits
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
