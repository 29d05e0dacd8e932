"""Shortlists of the rows nearest to each point, for kernels too narrow to need the rest.

A shortlist that holds every row that counts gives the same sum, to the bit, as all the rows do.
"""

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.smoothing.sample import ROUNDING, Points, Sample

# Fewer distances than this take less time than importing SciPy and building a tree.
_MIN_DISTANCES = 10**8
# A row on a shortlist costs as much as this many distances.
_COST = 40
_GROWTH = 3
# In more dimensions a tree visits nearly every row.
_MAX_TREE_NUMBERS = 10
# Distances by matrix product are found for these many pairs at a time.
_PRODUCT_PAIRS = 2**21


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


class Shortlister:
    """Finds near rows by the numbers alone, since labels can only add to a distance."""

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
