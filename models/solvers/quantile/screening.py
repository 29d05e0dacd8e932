"""The pass that sums the gradient at a plane and gathers the rows near it."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.conditioning import Conditioned
from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.quantile.task import TIED, Task
from linfit.models.solvers.rows import Block, Rows, stack_blocks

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
        totals = np.diag(data.gram) - 0.95 * largest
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
class Picked:
    """Rows gathered in a pass."""

    block: Block
    positions: IntArray  # among all rows
    residuals: FloatArray  # from the plane that gave the rows their sides

    def take(self, rows: Any) -> "Picked":
        return Picked(self.block.take(rows), self.positions[rows], self.residuals[rows])


def pick(block: Block, positions: IntArray, residuals: FloatArray) -> Picked:
    return Picked(block.take(positions), positions, residuals[positions])


def joined(parts: Iterable[Picked], lengths: Iterable[int]) -> Picked:
    """The rows picked from consecutive blocks of these lengths."""
    parts, starts = list(parts), np.cumsum([0, *lengths])
    return Picked(
        stack_blocks([part.block for part in parts]),
        np.concatenate([part.positions + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.residuals for part in parts]),
    )


def allowance(rows: Rows, size: int) -> float:
    """The share of a block that a pass may gather unseen, when about `size` rows are expected in all."""
    return max(4 * size, _UNCOUNTED_CELLS // (rows.width + 4)) / rows.count


@dataclass(frozen=True)
class Survey:
    plane: Plane
    objective: float
    gradient: FloatArray  # Xᵀ·(each row's slope): the direction in which the loss falls
    near: Picked
    band: float  # the rows in `near` have distances up to this


# From a block and its residuals to each row's distance from the plane.
Distance = Callable[[Block, FloatArray], FloatArray]


def survey(task: Task, plane: Plane, distance: Distance, size: int, guess: float | None = None) -> Survey:
    """Gathers about the `size` nearest rows: in one pass if `guess` is close to their distance, else after a count."""
    rows = task.data.rows
    if guess is not None:
        found = _within(task, plane, distance, guess, allowance(rows, size))
        if found is not None and size / 3 <= len(found.near.block) <= 4 * size:
            return found
    counts = rows.sum(lambda block: (_histogram(distance(block, plane.residuals(block))),))[0]
    found = _within(task, plane, distance, _band_holding(counts, size), 1.0)
    assert found is not None
    return found


def survey_past_ties(task: Task, plane: Plane, distance: Distance, size: int) -> tuple[Survey, FloatArray]:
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

    tied_band, band = (_band_holding(counts, size) for counts in task.data.rows.sum(count))

    def bands(residuals: FloatArray) -> FloatArray:
        return np.where(is_tied(residuals), tied_band, band)

    found = _within(task, plane, lambda block, residuals: distance(block, residuals) - bands(residuals), 0.0, 1.0)
    assert found is not None
    return replace(found, band=band), bands(found.near.residuals)


def _within(task: Task, plane: Plane, distance: Distance, band: float, share: float) -> Survey | None:
    """None if some block has more than `share` of its rows within the band."""
    loss = task.loss

    def visit(block: Block) -> tuple[Any, ...]:
        residuals = plane.residuals(block)
        slopes = loss.gradients(residuals, block.weights)
        gradient = block.X.transposed_times(slopes)
        near = np.flatnonzero(distance(block, residuals) < band)
        picked = pick(block, near, residuals) if len(near) <= 64 + share * len(block) else None
        return slopes @ residuals, gradient, picked, len(block)

    values, gradients, parts, lengths = zip(*task.data.rows.map(visit), strict=True)
    if any(part is None for part in parts):
        return None
    objective = sum(values) + task.penalty.value(plane.coef)
    return Survey(plane, objective, np.sum(gradients, axis=0), joined(parts, lengths), band)


def _histogram(distances: FloatArray) -> IntArray:
    return np.bincount(distances.view(np.int64) >> _BIN_SHIFT, minlength=_BINS).astype(np.int32)


def _band_holding(counts: IntArray, size: int) -> float:
    """A distance with about `size` rows below it; fewer, where the next rows are a great many at one distance."""
    below = np.cumsum(counts)
    last = min(int(np.searchsorted(below, size)), int(np.searchsorted(below, below[-1])))
    edge = last + 1 if below[last] <= 3 * size else last
    return float(np.int64(edge << _BIN_SHIFT).view(np.float64))
