"""One numeric feature. The rows are sorted, so each point's neighbours are a window of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.lowess.direct import (
    BLOCK_PAIRS,
    Kernel,
    Neighbours,
    Points,
    Sample,
    between,
    fit_in_blocks,
    gaussian_weights,
    local_fits,
    nearest_rows,
    tricube_weights,
)
from linfit.models.solvers.lowess.series import Windows, series_fits

# Narrower windows are quicker to sum directly.
_MIN_SERIES_ROWS = 80
_MIN_SERIES_POINTS = 2**11


def line_fits(sample: Sample, points: Points) -> FloatArray:
    """NaN where a point has too few neighbours."""
    at, places = np.unique(points.numbers[0], return_inverse=True)
    radius = span_radii(sample.points.numbers[0], at, sample.kernel)
    sample = _rows_with_weight(sample)
    windows = find_windows(sample, at, radius)
    fits = np.full(len(at), np.nan)

    wide = np.flatnonzero(windows.sizes >= _MIN_SERIES_ROWS)
    # Each block of points may sum over all the rows, so more rows call for larger blocks.
    size = max(_MIN_SERIES_POINTS, len(sample) // 16)
    fits[wide] = fit_in_blocks(lambda block: series_fits(sample, windows.take(block)), wide, 1, size)
    rest = np.flatnonzero(np.isnan(fits) & (windows.sizes > 0))
    sizes = windows.sizes[rest]
    fits[rest] = fit_in_blocks(lambda block: _direct_fits(sample, windows.take(block)), rest, sizes, BLOCK_PAIRS)
    return fits[places]


def _rows_with_weight(sample: Sample) -> Sample:
    """The rows that have weight, with the column's scale moved into sigma."""
    kept = slice(None) if sample.weights.all() else np.flatnonzero(sample.weights)
    kernel = replace(sample.kernel, sigma=sample.kernel.sigma / sample.scales[0] ** 2)
    return Sample(kernel, sample.points.take(kept), np.ones(1), sample.targets[kept], sample.weights[kept])


def _direct_fits(sample: Sample, windows: Windows) -> FloatArray:
    x, sizes = sample.points.numbers[0], windows.sizes
    neighbours = Neighbours(np.arange(sizes.sum()) + np.repeat(windows.stop - np.cumsum(sizes), sizes), sizes)
    values = x.take(neighbours.rows)
    offsets = values - neighbours.spread(windows.at)
    if sample.kernel.tricube:
        closeness = tricube_weights(neighbours, np.abs(offsets), windows.radius)
    else:
        nearest = x[nearest_rows(x, windows.at)]
        # A difference of squares, factored so that it stays exact far from the data.
        excess = (values - neighbours.spread(nearest)) * (offsets + neighbours.spread(nearest - windows.at))
        closeness = gaussian_weights(excess, sample.kernel.sigma)
    points = Points(windows.at[None], np.empty((0, len(sizes)), dtype=np.int32))
    return local_fits(sample, points, neighbours, closeness, windows.radius)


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
        offset = x[nearest_rows(x, at)] - at
        limit = np.minimum(radius, np.maximum(np.sqrt(offset * offset + sample.reach), np.abs(offset)))
    start = _first_row(lambda row, i: at[i] - x[row] <= limit[i], np.searchsorted(x, at - limit), len(x))
    stop = _first_row(lambda row, i: x[row] - at[i] > limit[i], np.searchsorted(x, at + limit, "right"), len(x))
    return Windows(at, radius, start, stop)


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
