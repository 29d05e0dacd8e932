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
_MAX_NUMBERS = 10


def shortlist_sizes(sample: Sample, points: int) -> list[int]:
    """The lengths that are worth a try, shortest first."""
    if not 0 < len(sample.points.numbers) <= _MAX_NUMBERS or points * len(sample) < _MIN_DISTANCES:
        return []
    size, sizes = 8 + (sample.kernel.rank(len(sample))[0] if sample.kernel.has_radius else 0), []
    while size * _COST <= len(sample):
        sizes.append(size)
        size *= _GROWTH
    return sizes


class Tree:
    """A k-d tree over the numbers. Labels can only add to its distances."""

    def __init__(self, sample: Sample) -> None:
        from scipy.spatial import KDTree

        self.sample = sample
        self._tree = KDTree(self._coordinates(sample.points), balanced_tree=False)

    def _coordinates(self, points: Points) -> FloatArray:
        origin = self.sample.points.numbers[:, len(self.sample) // 2]
        return (points.numbers.T - origin) * self.sample.number_scales

    def shortlists(self, points: Points, size: int) -> tuple[IntArray, FloatArray]:
        """Points × rows in rising order, and for each point a distance that every other row exceeds."""
        at = self._coordinates(points)
        distances, rows = self._tree.query(at, size)
        rounding = ROUNDING * (np.abs(at).sum(axis=1) + at.shape[1] * distances[:, -1])
        return np.sort(rows, axis=1), np.nextafter(distances[:, -1] - rounding, -np.inf)
