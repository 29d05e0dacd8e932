"""The parts of an additive table. Each has a few basis columns, a normal prior on their coefficients, and terms.

Each line of the printed table is a contrast of those coefficients: a change of slope, a step, or the difference
between two levels. An effect is shortened by holding some of its contrasts at zero.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.encoder import MAX_LISTED_LEVELS
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition, Term

# What a prior is made of: a straight line or a plain difference, the bends of a curve, or one of many levels.
Component = Literal["straight", "bend", "level"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Effect:
    column: str = ""
    prior: FloatArray  # the covariance of the coefficients
    # Until the smoothing is settled: the prior is a sum of these, each times a variance of its own.
    components: Mapping[Component, FloatArray] = field(default_factory=dict)
    sign: int = 0  # that every coefficient must have, or 0
    max_lines: int = 1
    is_fixed: bool = False  # the user chose its lines

    @property
    def width(self) -> int:
        return len(self.prior)

    def basis(self, frame: Frame, evaluator: Evaluator, out: FloatArray) -> None:
        """Write the columns into `out`, which is width × rows. The frame's `evaluator` shares work between effects."""
        raise NotImplementedError

    def contrasts(self, coef: FloatArray) -> FloatArray:
        """Lines × coefficients."""
        return np.eye(self.width)

    def keeping(self, lines: BoolArray, coef: FloatArray) -> "Effect | None":
        """The effect with its other contrasts at zero, or None if nothing is left."""
        return self if lines.any() else None

    def terms(self, coef: FloatArray) -> Iterator[Term]:
        raise NotImplementedError

    def _restricted_prior(self, expansion: FloatArray) -> FloatArray:
        """The prior of new coefficients, given that the old ones are `expansion` (new × old) times them."""
        return np.linalg.inv(expansion @ np.linalg.solve(self.prior, expansion.T))


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(Effect):
    """A constant where all the conditions hold: an interaction, or the test that a number is missing."""

    conditions: tuple[Condition, ...]

    @property
    def is_interaction(self) -> bool:
        return len(self.conditions) > 1

    def basis(self, frame: Frame, evaluator: Evaluator, out: FloatArray) -> None:
        out[0] = evaluator.holds(self.conditions)

    def terms(self, coef: FloatArray) -> Iterator[Term]:
        yield Term(coef[0], self.conditions)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Curve(Effect):
    """Each coefficient is how far the curve rises over one piece, so a monotone curve is a bound on their signs."""

    knots: FloatArray
    # Each basis column's mean, which missing values take so that they start from the average. None if there are none.
    means: FloatArray | None = None

    def basis(self, frame: Frame, evaluator: Evaluator, out: FloatArray) -> None:
        values = evaluator.numbers(self.column)
        self._rises(values, out)
        if self.means is not None:
            out[:, np.isnan(values)] = self.means[:, None]

    def terms(self, coef: FloatArray) -> Iterator[Term]:
        yield from self._piece_terms(coef)
        if self.means is not None:
            yield Term(float(self.means @ coef), (Condition(self.column, "is missing"),))

    def _rises(self, values: FloatArray, out: FloatArray) -> None:
        raise NotImplementedError

    def _piece_terms(self, coef: FloatArray) -> Iterator[Term]:
        raise NotImplementedError

    def _between(self, low: float, high: float) -> tuple[Condition, ...]:
        above = Condition(self.column, ">", float(low))
        return (above,) if high == np.inf else (above, Condition(self.column, "<=", float(high)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Lines(_Curve):
    """Straight pieces that join at the knots, and are flat outside them unless the last one `continues`."""

    continues: bool = False

    def _rises(self, values: FloatArray, out: FloatArray) -> None:
        np.subtract(values, self.knots[:-1, None], out=out)
        out *= 1 / np.diff(self.knots)[:, None]
        out.clip(0.0, 1.0, out=out)

    def contrasts(self, coef: FloatArray) -> FloatArray:
        """The change of slope at each knot."""
        slopes = np.diag(1 / np.diff(self.knots))
        changes = np.diff(slopes, axis=0, prepend=0.0, append=0.0)
        return changes[:-1] if self.continues else changes

    def keeping(self, lines: BoolArray, coef: FloatArray) -> "Effect | None":
        knots = self.knots[np.append(lines, True) if self.continues else lines]
        if len(knots) < 2:
            return None
        # Each old piece takes its share, by length, of the rise of the new piece that it lies in.
        within = (self.knots[:-1] >= knots[:-1, None]) & (self.knots[1:] <= knots[1:, None])
        shares = within * np.diff(self.knots) / np.diff(knots)[:, None]
        means = None if self.means is None else shares @ self.means
        return replace(self, knots=knots, means=means, prior=self._restricted_prior(shares), components={})

    def _piece_terms(self, coef: FloatArray) -> Iterator[Term]:
        heights, slopes = np.append(0.0, coef.cumsum()), coef / np.diff(self.knots)
        starts, ends = self.knots, [*self.knots[1:], np.inf]
        slopes = np.append(slopes, slopes[-1] if self.continues else 0.0)
        # A piece with the slope of the one before, as under a bound or past a date's range, is the same piece.
        bends = np.flatnonzero(np.diff(slopes, prepend=0.0))
        for first, following in zip(bends, [*bends[1:], len(slopes)], strict=False):
            where = self._between(starts[first], ends[following - 1])
            yield Term(slopes[first], where, self.column)
            yield Term(heights[first] - slopes[first] * starts[first], where)


@dataclass(frozen=True, eq=False, kw_only=True)
class Bands(_Curve):
    """A step just above each knot."""

    def _rises(self, values: FloatArray, out: FloatArray) -> None:
        np.greater(values, self.knots[:, None], out=out)

    def keeping(self, lines: BoolArray, coef: FloatArray) -> "Effect | None":
        if not lines.any():
            return None
        # A step that is kept has to make the rise of the dropped ones around it too.
        nearest = np.abs(np.arange(self.width) - np.flatnonzero(lines)[:, None]).argmin(axis=0)
        gathered = 1.0 * (nearest == np.arange(lines.sum())[:, None])
        means = None if self.means is None else self.means[lines]
        return replace(
            self, knots=self.knots[lines], means=means, prior=gathered @ self.prior @ gathered.T, components={}
        )

    def _piece_terms(self, coef: FloatArray) -> Iterator[Term]:
        starts, heights = self.knots[coef != 0], coef[coef != 0].cumsum()
        for start, end, height in zip(starts, [*starts[1:], np.inf], heights, strict=False):
            yield Term(height, self._between(start, end))


@dataclass(frozen=True, eq=False, kw_only=True)
class Groups(Effect):
    """Levels in groups. Each coefficient is how far a group lies above group 0."""

    levels: tuple[str, ...]
    # For each of `levels`, then for any other level and for a missing value: its group, and its share of the weight.
    groups: IntArray
    shares: FloatArray

    def codes(self, frame: Frame) -> IntArray:
        """Each row's group."""
        count = len(self.levels)
        return self.groups.take(frame[self.column].positions_in(self.levels, count, count + 1))

    def basis(self, frame: Frame, evaluator: Evaluator, out: FloatArray) -> None:
        np.equal(self.codes(frame), np.arange(1, self.width + 1)[:, None], out=out)

    def contrasts(self, coef: FloatArray) -> FloatArray:
        """The difference between each group and the next higher."""
        return np.diff(np.eye(self.width + 1)[_rising(coef), 1:], axis=0)

    def keeping(self, lines: BoolArray, coef: FloatArray) -> "Effect | None":
        if not lines.any():
            return None
        merged, count = np.empty(self.width + 1, np.intp), lines.sum() + 1
        merged[_rising(coef)] = np.append(0, lines.cumsum())
        merged = (merged - merged[0]) % count
        members = 1.0 * (merged[1:] == np.arange(1, count)[:, None])
        return replace(self, groups=merged[self.groups], prior=self._restricted_prior(members), components={})

    def terms(self, coef: FloatArray) -> Iterator[Term]:
        """Measured from the effect that a level with no term gets: that of the other levels, or else the average."""
        effects = np.append(0.0, coef)[self.groups]
        *listed, others, missing = effects
        if self.shares[-2]:
            origin = others
        elif len(listed) > MAX_LISTED_LEVELS:
            origin = listed[np.bincount(self.groups[:-2])[self.groups[:-2]].argmax()]
        else:
            origin = self.shares @ effects
        yield Term(origin)
        for level, effect in sorted(zip(self.levels, listed, strict=True)):
            yield Term(effect - origin, (Condition(self.column, "==", level),))
        if self.shares[-1]:
            yield Term(missing - origin, (Condition(self.column, "is missing"),))


def _rising(coef: FloatArray) -> IntArray:
    return np.append(0.0, coef).argsort(kind="stable")


def is_interaction(effect: Effect) -> bool:
    return isinstance(effect, Rule) and effect.is_interaction
