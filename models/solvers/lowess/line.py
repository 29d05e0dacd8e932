"""One numeric feature. The rows are sorted, so each point's neighbours are a window of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.lowess.direct import (
    ALLOWED_ERROR,
    BLOCK_PAIRS,
    ROUNDING,
    Kernel,
    Neighbours,
    Points,
    Sample,
    between,
    fit_in_blocks,
    gaussian_weights,
    local_fits,
    tricube_weights,
)

# Narrower windows are quicker to sum directly.
_MIN_SERIES_ROWS = 80
_MIN_SERIES_POINTS = 2**11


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


def nearest_rows(x: FloatArray, at: FloatArray) -> IntArray:
    after = np.searchsorted(x, at)
    left, right = np.maximum(after - 1, 0), np.minimum(after, len(x) - 1)
    return np.where(at - x[left] <= x[right] - at, left, right)


_TAYLOR_TERMS = 26  # even, so that the sums that bound the remainder are of positive terms
_TRICUBE_TERMS = 10
_PIECE_ROWS = 64
_BATCH_ROWS = 2**14


@dataclass(frozen=True)
class _Cells:
    """Each point's cell."""

    width: FloatArray
    centre: FloatArray
    anchor: IntArray


def series_fits(sample: Sample, windows: Windows) -> FloatArray:
    """Wide windows on one feature, from running sums of powers. NaN where the error may be too large.

    Points are grouped into cells no wider than their kernel. Let u be a row's offset, in cell widths, from the row
    nearest the cell's centre (its anchor). For every point of the cell the kernel is then a polynomial in u: exactly
    for the tricube, and for the Gaussian a Taylor series times a factor that the whole cell shares. So a point needs
    only the sums of weight·uᵏ over its window, and those are differences of running sums.

    A point's cell depends on that point alone, and the sums run outwards from the anchor, so no other affects it.
    """
    x = sample.points.numbers[0]
    cells = _find_cells(sample, windows)
    position = (windows.at - x[cells.anchor]) / cells.width
    expand = _tricube_sums if sample.kernel.tricube else _gaussian_sums
    sums, errors = expand(sample, windows, cells)
    total = sums[0][0]
    fits, error = sums[0][1] / total, errors[0] / np.abs(total)
    if sample.kernel.degree:
        centre = sums[1][0] / total
        variance = sums[2][0] / total - centre * centre
        fits += (position - centre) * (sums[1][1] / total - centre * fits) / variance
        variance_error = 2 * (errors[1] / np.abs(total) + centre * centre * error)
        error = (error + variance_error / variance) * (1 + np.abs(position - centre) / np.sqrt(variance))
        error[variance * cells.width**2 <= 2 * sample.least_variances(windows.radius)[:, 0]] = np.inf
    return np.where((error <= ALLOWED_ERROR) & np.isfinite(fits), fits, np.nan)


def _find_cells(sample: Sample, windows: Windows) -> _Cells:
    x, at = sample.points.numbers[0], windows.at
    widest = np.maximum(at - x[windows.start], x[windows.stop - 1] - at)
    if not sample.kernel.tricube:
        widest = np.minimum(widest, math.sqrt(sample.kernel.sigma))
    # Powers of two let neighbouring points agree on a width. A width of zero ends in NaN.
    width = np.ldexp(0.5 * (widest > 0), np.frexp(widest)[1])
    centre = (np.floor(at / width) + 0.5) * width
    return _Cells(width, centre, nearest_rows(x, centre))


def _tricube_sums(sample: Sample, windows: Windows, cells: _Cells) -> tuple[list[FloatArray], list[FloatArray]]:
    """Σ kernel·weight·uʲ·(1, y) for j = 0 to 2·degree, and the errors of the even ones.

    With s = (x − point)/radius = a·u + b, the kernel is 1 + 3s⁶ ± (3s³ + s⁹), with + on the point's left.
    """
    x, orders = sample.points.numbers[0], 2 * sample.kernel.degree + 1
    ends = np.stack([windows.start, np.searchsorted(x, windows.at), windows.stop])
    start, middle, stop = moments = _running_moments(sample, cells, ends, _TRICUBE_TERMS + orders - 1)
    a = _powers(cells.width / windows.radius, _TRICUBE_TERMS)
    b = _powers((x[cells.anchor] - windows.at) / windows.radius, _TRICUBE_TERMS)

    def polynomial(factors: dict[int, int]) -> FloatArray:
        coef = np.zeros_like(a)
        for power, factor in factors.items():
            binomials = np.array([factor * math.comb(power, k) for k in range(power + 1)], dtype=float)
            coef[: power + 1] += binomials[:, None] * b[power::-1]
        return coef * a

    even, odd = polynomial({0: 1, 6: 3}), polynomial({3: 3, 9: 1})
    both, left_less_right = stop - start, 2 * middle - start - stop
    sums: list[FloatArray] = [_dot(even, both[j:]) + _dot(odd, left_less_right[j:]) for j in range(orders)]
    sizes = np.abs(moments[:, :, 0])
    sizes, bound = sizes[0] + 2 * sizes[1] + sizes[2], np.abs(even) + np.abs(odd)
    return sums, [ROUNDING * _dot(bound, sizes[j:]) for j in range(0, orders, 2)]


def _gaussian_sums(sample: Sample, windows: Windows, cells: _Cells) -> tuple[list[FloatArray], list[FloatArray]]:
    """The same sums for a kernel that is the cell's own times exp(rate·u)."""
    x, orders = sample.points.numbers[0], 2 * sample.kernel.degree + 1
    start, stop = _running_moments(sample, cells, np.stack([windows.start, windows.stop]), _TAYLOR_TERMS + orders)
    rate = 2 * cells.width * (windows.at - cells.centre) / sample.kernel.sigma
    coef = _powers(rate, _TAYLOR_TERMS + 1) / np.array([[float(math.factorial(k))] for k in range(_TAYLOR_TERMS + 1)])
    inside, sizes = stop - start, np.abs(stop[:, 0]) + np.abs(start[:, 0])
    sums = [_dot(coef[:-1], inside[j:]) for j in range(orders)]
    # Lagrange's remainder is at most the next term times exp(rate·u) at the window's end.
    farthest = (np.where(rate > 0, x[windows.stop - 1], x[windows.start]) - x[cells.anchor]) / cells.width
    bound = ROUNDING * np.abs(coef)
    bound[-1] = coef[-1] * np.exp(np.maximum(rate * farthest, 0.0))
    return sums, [_dot(bound, sizes[j:]) for j in range(0, orders, 2)]


def _powers(values: FloatArray, count: int) -> FloatArray:
    powers = np.ones((count, len(values)))
    for k in range(1, count):
        np.multiply(powers[k - 1], values, out=powers[k])
    return powers


def _dot(coef: FloatArray, moments: FloatArray) -> FloatArray:
    """Σ coef[k]·moments[k]. NumPy's own sums change their order when there is a single point."""
    total = coef[0] * moments[0]
    for k in range(1, len(coef)):
        total += coef[k] * moments[k]
    return total


def _running_moments(sample: Sample, cells: _Cells, ends: IntArray, count: int) -> FloatArray:
    """Ends × powers × (1, y) × points: the sums from the anchor to each end, negative for an end before it."""
    lengths = np.where(np.isfinite(cells.centre), ends - cells.anchor, 0).ravel()
    asked = np.flatnonzero(lengths)
    # A run is one side of one cell's anchor. Its sums serve all the ends on that side.
    _, members, cell = np.unique(cells.centre + 1j * cells.width, return_index=True, return_inverse=True)
    runs = 2 * np.tile(cell, len(ends))[asked] + (lengths[asked] > 0)
    reaches = np.zeros(2 * len(members), dtype=np.intp)
    np.maximum.at(reaches, runs, np.abs(lengths[asked]))

    moments = np.zeros((count, len(lengths)), dtype=complex)
    waiting = np.argsort(-reaches)[: np.count_nonzero(reaches)]
    while len(waiting):
        # Short runs go together, padded to the longest.
        padded = -(-reaches[waiting[0]] // _PIECE_ROWS) * _PIECE_ROWS
        batch, waiting = np.split(waiting, [max(1, _BATCH_ROWS // padded)])
        slots = np.full(len(reaches), -1)
        slots[batch] = np.arange(len(batch))
        own = np.flatnonzero(slots[runs] >= 0)
        terms, u = _run_terms(sample, cells, members[batch // 2], batch % 2 == 1, padded)
        moments[:, asked[own]] = _sums_of_powers(
            terms, u, slots[runs[own]] * padded + np.abs(lengths[asked[own]]) - 1, count
        )
    return np.ascontiguousarray(moments.view(float).reshape(count, *ends.shape, 2).transpose(1, 0, 3, 2))


def _run_terms(
    sample: Sample, cells: _Cells, points: IntArray, rightwards: BoolArray, length: int
) -> tuple[np.ndarray, FloatArray]:
    """Runs × rows, outwards from the anchors of the points' cells: ±weight·(1, y), and u.

    The pair is held as a complex number, so that one addition advances both sums.
    """
    anchor, centre, width = cells.anchor[points, None], cells.centre[points, None], cells.width[points, None]
    steps = np.arange(length, dtype=np.intp)
    rows = np.where(rightwards[:, None], anchor + steps, anchor - 1 - steps)
    x, targets, weights = (
        part.take(rows, mode="clip") for part in (sample.points.numbers[0], sample.targets, sample.weights)
    )
    origin = sample.points.numbers[0, anchor]
    weights[~rightwards] *= -1
    if not sample.kernel.tricube:
        weights *= gaussian_weights((x - origin) * ((x - centre) + (origin - centre)), sample.kernel.sigma)
    return np.stack([weights, weights * targets], axis=2).view(complex)[:, :, 0], (x - origin) / width


def _sums_of_powers(terms: np.ndarray, u: FloatArray, lasts: IntArray, count: int) -> np.ndarray:
    """Powers × lasts: Σ term·uᵏ from the start of a run to each of the flat positions `lasts`.

    Adding whole pieces first is quicker than one running sum, and rounds less.
    """
    runs, pieces, factors = len(terms), terms.reshape(-1, _PIECE_ROWS), u.repeat(2).reshape(-1, 2 * _PIECE_ROWS)
    piece, place = np.divmod(lasts, _PIECE_ROWS)
    is_entered = np.bincount(piece, minlength=len(pieces)) > 0
    entered, inner = np.flatnonzero(is_entered), (np.cumsum(is_entered)[piece] - 1) * _PIECE_ROWS + place
    before = np.zeros((runs, len(pieces) // runs), dtype=complex)
    sums = np.empty((count, len(lasts)), dtype=complex)
    halves = pieces.view(float)
    for k in range(count):
        np.cumsum(pieces.sum(axis=1).reshape(runs, -1)[:, :-1], axis=1, out=before[:, 1:])
        np.add(before.take(piece), pieces.take(entered, axis=0).cumsum(axis=1).take(inner), out=sums[k])
        halves *= factors
    return sums
