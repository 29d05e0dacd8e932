"""Screening: the pass that sums the gradient at a plane and gathers the rows near it, and the warm start.

The warm start repeats that pass, to get so close to the optimum that only a few rows are still unsure of their side.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.conditioning import Conditioned
from linfit.models.solvers.linalg import System
from linfit.models.solvers.qp import minimize_quadratic
from linfit.models.solvers.quantile.interior import interior_point
from linfit.models.solvers.quantile.problem import TIED, QuantileProblem
from linfit.models.solvers.rows import Block, Gram, Matrix, Rows, stack_blocks, weights_of

# A pass may gather this many numbers before it is known how many rows qualify.
_UNCOUNTED_CELLS = 2**22
# Shifting a float's bits by this leaves its exponent and two digits: four bins for each doubling.
_BIN_SHIFT = 50
_BINS = 2**13


@functools.cache
def _uniform_table(size: int, seed: int) -> FloatArray:
    return 1 - np.random.default_rng(seed).random(size)


def uniforms(count: int, seed: int = 0) -> FloatArray:
    """Numbers in (0, 1] that are the same for a block on every pass."""
    return _uniform_table(1 << count.bit_length(), seed)[:count]


@dataclass(frozen=True)
class Plane:
    """Coefficients at which rows are given a side.

    When many rows lie on the plane exactly, a tiny `jitter` of the targets puts them in an order. Later moves then
    go to `offset`, where they are not lost to the rounding of `base`.
    """

    base: FloatArray
    jitter: float = 0.0
    offset: FloatArray | None = None

    @property
    def coef(self) -> FloatArray:
        return self.base if self.offset is None else self.base + self.offset

    def residuals(self, block: Block) -> FloatArray:
        residuals = block.y - block.X.times(self.base)
        if self.jitter:
            residuals += self.jitter * (uniforms(len(block)) - 0.5)
        if self.offset is not None:
            residuals -= block.X.times(self.offset)
        return residuals

    def moved(self, step: FloatArray) -> "Plane":
        if not self.jitter:
            return Plane(self.base + step)
        return replace(self, offset=step if self.offset is None else self.offset + step)


@dataclass(frozen=True)
class Leverage:
    """How much further than a typical row's each row's residual may move, judged from its columns one by one."""

    factors: FloatArray | None  # for the squared columns; None when the rows are all much alike
    mean_weight: float

    @classmethod
    def of(cls, data: Conditioned, mean_weight: float) -> "Leverage":
        X = data.sample.X
        largest = np.ones(X.width)
        largest[X.dense_columns] = np.square(X.dense).max(axis=0)
        # A column that rests on one row of the sample may be far rarer than the sample makes it look.
        totals = data.products.diagonal - 0.95 * largest
        factors = np.divide(len(X) / X.width, totals, out=np.zeros(X.width), where=totals > 0)
        return cls(factors if X.squares_times(factors).max() > 8 else None, mean_weight)

    def reach(self, X: Matrix) -> FloatArray | float:
        return 1.0 if self.factors is None else np.sqrt(0.01 + X.squares_times(self.factors))

    def distance(self, block: Block, residuals: FloatArray) -> FloatArray:
        """From the plane. A row counts as nearer if it may move far, or is heavy enough to matter if it crosses."""
        distance = np.abs(residuals)
        if self.factors is not None:
            distance /= self.reach(block.X)
        if block.weights is not None:
            distance /= np.maximum(block.weights * (0.5 / self.mean_weight), 1.0)
        return distance


@dataclass(frozen=True)
class Gathered:
    """Rows gathered in a pass."""

    block: Block
    positions: IntArray  # among all rows
    residuals: FloatArray  # from the plane that gave the rows their sides

    def take(self, rows: Any) -> "Gathered":
        return Gathered(self.block.take(rows), self.positions[rows], self.residuals[rows])


def pick(block: Block, positions: IntArray, residuals: FloatArray) -> Gathered:
    return Gathered(block.take(positions), positions, residuals[positions])


def joined(parts: Iterable[Gathered], lengths: Iterable[int]) -> Gathered:
    """The rows picked from consecutive blocks of these lengths."""
    parts, starts = list(parts), np.cumsum([0, *lengths])
    return Gathered(
        stack_blocks([part.block for part in parts]),
        np.concatenate([part.positions + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.residuals for part in parts]),
    )


def gather_limit(rows: Rows, size: int) -> float:
    """The share of a block that a pass may gather unseen, when about `size` rows are expected in all."""
    return max(4 * size, _UNCOUNTED_CELLS // (rows.width + 4)) / rows.count


@dataclass(frozen=True)
class Screening:
    plane: Plane
    objective: float
    gradient: FloatArray  # Xᵀ·(each row's slope): the direction in which the loss falls
    near: Gathered
    band: float  # the rows in `near` have distances up to this


# From a block and its residuals to each row's distance from the plane.
Distance = Callable[[Block, FloatArray], FloatArray]


def screen(
    problem: QuantileProblem, plane: Plane, distance: Distance, size: int, guess: float | None = None
) -> Screening:
    """Gathers about the `size` nearest rows: in one pass if `guess` is close to their distance, else after a count."""
    rows = problem.data.rows
    if guess is not None:
        found = _within(problem, plane, distance, guess, gather_limit(rows, size))
        if found is not None and size / 3 <= len(found.near.block) <= 4 * size:
            return found
    counts = rows.sum(lambda block: (_histogram(distance(block, plane.residuals(block))),))[0]
    found = _within(problem, plane, distance, _band_holding(counts, size), 1.0)
    assert found is not None
    return found


def screen_past_ties(
    problem: QuantileProblem, plane: Plane, distance: Distance, size: int
) -> tuple[Screening, FloatArray]:
    """Gathers up to about `size` tied rows and as many others, and also returns the band of each.

    Ties may pin the plane in some directions only. They would fill a single band, and leave none of the rows that
    decide the other directions.
    """

    def is_tied(residuals: FloatArray) -> BoolArray:
        return np.abs(residuals) < TIED * plane.jitter

    def count(block: Block) -> tuple[IntArray, IntArray]:
        residuals = plane.residuals(block)
        distances, tied = distance(block, residuals), is_tied(residuals)
        return _histogram(distances[tied]), _histogram(distances[~tied])

    tied_band, band = (_band_holding(counts, size) for counts in problem.data.rows.sum(count))

    def bands(residuals: FloatArray) -> FloatArray:
        return np.where(is_tied(residuals), tied_band, band)

    found = _within(problem, plane, lambda block, residuals: distance(block, residuals) - bands(residuals), 0.0, 1.0)
    assert found is not None
    return replace(found, band=band), bands(found.near.residuals)


def _within(problem: QuantileProblem, plane: Plane, distance: Distance, band: float, share: float) -> Screening | None:
    """None if some block has more than `share` of its rows within the band."""
    loss = problem.loss

    def visit(block: Block) -> tuple[Any, ...]:
        residuals = plane.residuals(block)
        slopes = loss.gradients(residuals, block.weights)
        gradient = block.X.transposed_times(slopes)
        near = np.flatnonzero(distance(block, residuals) < band)
        picked = pick(block, near, residuals) if len(near) <= 64 + share * len(block) else None
        return slopes @ residuals, gradient, picked, len(block)

    values, gradients, parts, lengths = zip(*problem.data.rows.map(visit), strict=True)
    if any(part is None for part in parts):
        return None
    objective = sum(values) + problem.penalty.value(plane.coef)
    return Screening(plane, objective, np.sum(gradients, axis=0), joined(parts, lengths), band)


def _histogram(distances: FloatArray) -> IntArray:
    return np.bincount(distances.view(np.int64) >> _BIN_SHIFT, minlength=_BINS).astype(np.int32)


def _band_holding(counts: IntArray, size: int) -> float:
    """A distance with about `size` rows below it; fewer, where the next rows are a great many at one distance."""
    below = np.cumsum(counts)
    last = min(int(np.searchsorted(below, size)), int(np.searchsorted(below, below[-1])))
    edge = last + 1 if below[last] <= 3 * size else last
    return float(np.int64(edge << _BIN_SHIFT).view(np.float64))


@dataclass(frozen=True)
class Candidate:
    """Coefficients with their certificate: a dual value for every row."""

    coef: FloatArray
    objective: float
    gap: float  # in the objective's units
    plane: Plane | None  # the dual value of a row outside `solved` is the slope on its side of this, or else zero
    solved: IntArray
    duals: FloatArray  # of `solved`
    iterations: int


# Close enough: the next Newton step would move the gathered rows by this share of their band, on average.
_SETTLED = 0.16
_NO_WIDTH = 1e-200
_JITTER = 1e-9  # of a typical loss, so that it cannot hide a gap above the tolerance


def sample_plane(problem: QuantileProblem, origin: FloatArray) -> Plane:
    """The sample's own optimum, roughly."""
    sample = problem.data.sample
    weights = weights_of(sample)
    sample = replace(sample, weights=weights * (problem.total_weight / weights.sum()))

    def solved(plane: Plane) -> Plane:
        reduced = problem.reduce(sample, plane.coef, plane.residuals(sample))
        undecided = 0 if problem.loss.is_one_sided else int(3 * (len(sample) * sample.X.width) ** 0.5)
        rounding = 0.0 if plane.jitter else problem.rounding(plane.coef)
        return plane.moved(interior_point(reduced, rounding, undecided).step)

    plane = solved(Plane(origin))
    return solved(jittered(problem, plane)) if has_ties(problem, plane) else plane


def has_ties(problem: QuantileProblem, plane: Plane) -> bool:
    sample = problem.data.sample
    margin = TIED * plane.jitter or _JITTER * problem.spread(plane.coef) + problem.rounding(plane.coef)
    on_plane = np.abs(plane.residuals(sample)) <= margin
    return int(np.count_nonzero(on_plane)) > sample.X.width + 2


def jittered(problem: QuantileProblem, plane: Plane) -> Plane:
    """The plane with a jitter that suits its residuals. One that already has such a jitter keeps it."""
    q = problem.loss.quantile
    jitter = max(
        _JITTER * (min(q, 1 - q) or 1.0) * problem.spread(plane.coef, plane.jitter), 0.1 * problem.rounding(plane.coef)
    )
    return plane if 0 < plane.jitter < 3 * jitter else Plane(plane.coef, jitter)


def first_screening(problem: QuantileProblem, plane: Plane, leverage: Leverage, size: int) -> Screening:
    """A screening whose band is guessed from the sample."""
    sample, distance = problem.data.sample, leverage.distance
    expected = size * len(sample) / problem.data.rows.count
    # The sample's optimum passes through some of its own rows, so read the density further out.
    rank = min(int(max(expected, 3 * sample.X.width + 30)), len(sample) - 1)
    guess = np.partition(distance(sample, plane.residuals(sample)), rank)[rank] * expected / max(rank, 1)
    return screen(problem, plane, distance, size, float(guess))


def newton(problem: QuantileProblem, plane: Plane, leverage: Leverage, size: int) -> tuple[Screening, Screening | None]:
    """Newton steps on the loss, smoothed within the band. Returns the best screening, and the settled one if any."""
    best = found = first_screening(problem, plane, leverage, 2 * size)
    hessian, fewest, stalls = None, np.inf, 0
    step: FloatArray = np.zeros(problem.data.rows.width)
    before = step
    # A plane that lands on a mass of ties has a band of no width, and so no curvature to step by.
    while len(near := found.near.block) >= size // 4 and found.band > _NO_WIDTH:
        bands = found.band * leverage.reach(near.X) * np.ones(len(near))
        gradient, latest = _smoothed_derivatives(problem, found, bands)
        # Few near rows bear on a rare column, so its curvature is noisy, and steps would swing without a memory.
        hessian = latest if hessian is None else 0.7 * latest + 0.3 * hessian
        step = _newton_step(problem, found, gradient, _secant_corrected(hessian, step, before, gradient))
        before = gradient
        shifts = np.abs(near.X.times(step)) / bands
        shift = float(shifts.mean())
        # The mean hides a rare column that is still far off. One more step costs less than finishing from there.
        if shift < _SETTLED and (shifts.max() < 1 or stalls):
            return best, found
        # The number of rows that the step takes across the plane measures the error.
        crossing = shift * len(near) / 2
        stalls += not crossing < 0.8 * fewest
        if stalls > 1:
            break
        fewest, wanted = min(fewest, crossing), int(np.clip(2 * crossing, size, 2 * size))
        guess = found.band * wanted / len(near)
        found = screen(problem, found.plane.moved(step), leverage.distance, wanted, guess)
        best = found if is_no_worse(found, best) else best
    return best, None


def is_no_worse(found: Screening, other: Screening) -> bool:
    return found.objective <= other.objective * (1 + 1e-13)


def _smoothed_derivatives(
    problem: QuantileProblem, found: Screening, bands: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The downhill gradient and the Hessian, when each near row's corner is a parabola across its band."""
    near, residuals, data = found.near.block, found.near.residuals, problem.data
    lower, upper = problem.loss.slopes(near)
    curvatures = (upper - lower) / (2 * bands)
    rounded = np.clip((lower + upper) / 2 + curvatures * residuals, lower, upper)
    curvatures *= np.abs(residuals) < bands
    gradient = found.gradient + near.X.transposed_times(rounded - problem.loss.gradients(residuals, near.weights))
    # Some of the sample's curvature covers the directions in which no row is near.
    return gradient, 0.75 * near.X.gram(curvatures) + data.gram * (0.25 * curvatures.sum() / len(data.sample))


def _secant_corrected(hessian: FloatArray, step: FloatArray, before: FloatArray, after: FloatArray) -> FloatArray:
    """With the curvature that the last step met, for the columns whose gradient it turned round.

    A rare column that overshoots its rows finds none near, and so would overshoot further on its way back.
    """
    own = hessian.diagonal()
    has_overshot = (before * after < 0) & (before * step > 0) & (own * np.abs(step) > 0.5 * np.abs(before))
    if not has_overshot.any():
        return hessian
    met = np.divide(before - after, step, out=np.zeros(len(step)), where=has_overshot)
    return hessian + np.diag(np.maximum(met - own, 0.0))


def _newton_step(problem: QuantileProblem, found: Screening, gradient: FloatArray, hessian: FloatArray) -> FloatArray:
    coef, data, penalty = found.plane.coef, problem.data, problem.penalty
    if not (penalty.l1.any() or penalty.nonnegative.any()):
        system = System(
            Gram(hessian[:, : data.sample.X.head], hessian.diagonal()).plus_diagonal(penalty.l2), data.needed
        )
        return system.solve(gradient - penalty.l2 * coef)
    # A coefficient far from its corner at zero is brought nearer, so that a tiny step is not lost in its digits.
    reach = 1e4 * found.band / data.scale
    start = np.clip(coef, -reach * ~penalty.nonnegative, reach) * data.needed
    hessian = hessian * np.outer(data.needed, data.needed)
    linear = (hessian @ start + gradient - penalty.l2 * (coef - start)) * data.needed
    return minimize_quadratic(hessian, linear, penalty, start).coef - start


def sampled_step(problem: QuantileProblem, plane: Plane, leverage: Leverage, size: int, seed: int) -> Plane:
    """A step that needs no smoothness: the optimum of a weighted sample whose gradient is corrected to the true one.

    A row is drawn with a chance inversely proportional to its distance, so every scale is covered at once.
    """

    def distance(block: Block, residuals: FloatArray) -> FloatArray:
        return leverage.distance(block, residuals) * uniforms(len(block), seed)

    found, bands = screen_past_ties(problem, plane, distance, size)
    drawn, residuals = found.near.block, found.near.residuals
    if not len(drawn):
        return plane
    weights = np.maximum(leverage.distance(drawn, residuals) / bands, 1.0)
    drawn = replace(drawn, weights=weights * weights_of(drawn))
    linear = found.gradient - drawn.X.transposed_times(problem.loss.gradients(residuals, drawn.weights))
    spread = problem.spread(plane.coef, plane.jitter)
    # The box is small, since a rare column with too few rows drawn runs all the way to its bound.
    reduced = problem.reduce(drawn, plane.coef, residuals, linear).box_constrained(2 * spread, spread)
    return plane.moved(interior_point(reduced, 0.0).step)
