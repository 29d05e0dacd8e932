"""Several features, or labels: measure the distance to every row, and sum directly over those near enough."""

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.smoothing.direct import Neighbours, gaussian_weights, local_fits, tricube_weights
from linfit.models.solvers.smoothing.products import product_fits
from linfit.models.solvers.smoothing.sample import ROUNDING, Points, Sample, between, fit_in_blocks

_BLOCK_DISTANCES = 2**16
# Squared distances within this ratio may be in the wrong order.
_SLACK = 1 + 1e-12
# Once the least d² is this many sigmas (or with sigma 0, variances), differences of d² have lost too many digits.
_FAR = 1e3


def space_fits(sample: Sample, points: Points) -> FloatArray:
    """NaN where a point has too few neighbours."""
    fits = product_fits(sample, points)
    rest = np.flatnonzero(np.isnan(fits))
    fits[rest] = fit_in_blocks(
        lambda block: _direct_fits(sample, points.take(block)), rest, len(sample), _BLOCK_DISTANCES
    )
    return fits


def _direct_fits(sample: Sample, points: Points) -> FloatArray:
    kernel = sample.kernel
    squares = _squared_distances(sample, points)
    radius = _span_radii(sample, squares)
    if not sample.weights.all():
        squares[:, sample.weights == 0] = np.inf
    least = squares.min(axis=1)
    limit = radius**2 if kernel.tricube else np.minimum(radius**2, least + sample.reach)
    near = squares <= (np.maximum(limit, least) * _SLACK)[:, None]
    pairs = np.flatnonzero(near)
    counts = np.diff(np.searchsorted(pairs, np.arange(len(points) + 1) * len(sample)))
    neighbours = Neighbours(pairs - np.repeat(np.arange(len(points)) * len(sample), counts), counts)
    squares = squares.take(pairs)
    if kernel.tricube:
        closeness = tricube_weights(neighbours, np.sqrt(squares), radius)
    else:
        closeness = gaussian_weights(_excess(sample, points, neighbours, squares, least), kernel.sigma)
        if kernel.span:
            closeness *= np.sqrt(squares) <= neighbours.spread(radius)
    return local_fits(sample, points, neighbours, closeness, radius)


def _squared_distances(sample: Sample, points: Points) -> FloatArray:
    """Points × rows. Subtracting before scaling keeps equal distances equal."""
    squares = np.zeros((len(points), len(sample)))
    step = np.empty_like(squares)
    for column, at, scale in zip(sample.points.numbers, points.numbers, sample.number_scales, strict=True):
        np.subtract(column, at[:, None], out=step)
        if scale != 1:
            step *= scale
        squares += np.square(step, out=step)
    for codes, code, cost in zip(sample.points.codes, points.codes, sample.label_costs, strict=True):
        squares += np.multiply(codes != code[:, None], cost, out=step)
    return squares


def _span_radii(sample: Sample, squares: FloatArray) -> FloatArray:
    if not (sample.kernel.span or sample.kernel.tricube):
        return np.full(len(squares), np.inf)
    count, share = sample.kernel.rank(len(sample))
    split = np.partition(squares, count - 1, axis=1)
    radius = np.sqrt(split[:, count - 1])
    return between(radius, np.sqrt(split[:, count:].min(axis=1)), share) if share else radius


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
    labels = (others.codes != point.codes).astype(float) - (base.codes != point.codes)
    parts = np.vstack([numbers, labels]) * sample.scales[:, None] ** 2
    excess = parts.sum(axis=0)
    # What is left when the parts cancel is rounding, and must not break a tie.
    return np.where(np.abs(excess) > ROUNDING * np.abs(parts).sum(axis=0), excess, 0.0)
