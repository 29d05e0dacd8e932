"""One numeric feature. The rows are sorted, so each point's neighbours are a window of them."""

from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.solvers.lowess.direct import (
    BLOCK_PAIRS,
    Neighbours,
    Points,
    Sample,
    fit_in_blocks,
    gaussian_weights,
    local_fits,
    tricube_weights,
)
from linfit.models.solvers.lowess.series import series_fits
from linfit.models.solvers.lowess.windows import Windows, find_windows, nearest_rows, span_radii

# Narrower windows are quicker to sum directly.
_MIN_SERIES_ROWS = 80
_MIN_SERIES_POINTS = 2**11


def line_fits(sample: Sample, points: Points) -> FloatArray:
    """NaN where a point has too few neighbours."""
    at, places = np.unique(points.numbers[0], return_inverse=True)
    radius = span_radii(sample.points.numbers[0], at, sample.kernel)
    sample = _weighed_rows(sample)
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


def _weighed_rows(sample: Sample) -> Sample:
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
