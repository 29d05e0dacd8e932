"""Finding each point's neighbours among sorted values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.lowess.direct import Kernel, Sample, between


@dataclass(frozen=True)
class Windows:
    """For each point `at`, the rows start:stop that have weight."""

    at: FloatArray
    radius: FloatArray  # of the span
    start: IntArray
    stop: IntArray

    @property
    def sizes(self) -> IntArray:
        return self.stop - self.start

    def take(self, which: Any) -> "Windows":
        return Windows(self.at[which], self.radius[which], self.start[which], self.stop[which])


def span_radii(x: FloatArray, at: FloatArray, kernel: Kernel) -> FloatArray:
    if not kernel.has_radius:
        return np.full(len(at), np.inf)
    count, share = kernel.rank(len(x))
    radius = _kth_distances(x, at, count)
    return between(radius, _kth_distances(x, at, count + 1), share) if share else radius


def _kth_distances(x: FloatArray, at: FloatArray, k: int) -> FloatArray:
    # Slide a window of k rows rightwards until the row it would gain is no nearer than the one it would lose.
    lost, gained = x[: len(x) - k], x[k:]
    guess = np.searchsorted(lost / 2 + gained / 2, at)
    start = _first_row(lambda row, i: gained[row] - at[i] >= at[i] - lost[row], guess, len(lost))
    return np.maximum(at - x[start], x[start + k - 1] - at)


def find_windows(sample: Sample, at: FloatArray, radius: FloatArray) -> Windows:
    x, kernel = sample.points.numbers[0], sample.kernel
    if kernel.tricube:
        limit = np.nextafter(radius, 0.0)
    else:
        gap = x[nearest_rows(x, at)] - at
        limit = np.minimum(radius, np.maximum(np.sqrt(gap * gap + sample.reach), np.abs(gap)))
    start = _first_row(lambda row, i: at[i] - x[row] <= limit[i], np.searchsorted(x, at - limit), len(x))
    stop = _first_row(lambda row, i: x[row] - at[i] > limit[i], np.searchsorted(x, at + limit, "right"), len(x))
    return Windows(at, radius, start, stop)


def nearest_rows(x: FloatArray, at: FloatArray) -> IntArray:
    after = np.searchsorted(x, at)
    left, right = np.maximum(after - 1, 0), np.minimum(after, len(x) - 1)
    return np.where(at - x[left] <= x[right] - at, left, right)


def _first_row(holds: Callable[[IntArray, Any], BoolArray], guess: IntArray, rows: int) -> IntArray:
    """For each point i, the first row from which `holds(row, i)` is true; `rows` if there is none.

    The guess comes from positions, but ties are decided by distances, which round differently.
    """
    if not rows:
        return guess
    every = slice(None)
    too_early = (guess < rows) & ~holds(np.minimum(guess, rows - 1), every)
    too_late = (guess > 0) & holds(np.maximum(guess - 1, 0), every)
    low = np.where(too_late, 0, guess + too_early)
    high = np.where(too_early, rows, guess - too_late)
    unsettled = np.flatnonzero(low < high)
    while len(unsettled):
        middle = (low[unsettled] + high[unsettled]) // 2
        found = holds(middle, unsettled)
        high[unsettled[found]] = middle[found]
        low[unsettled[~found]] = middle[~found] + 1
        unsettled = unsettled[low[unsettled] < high[unsettled]]
    return low
