"""How columns become model inputs: each feature's levels, range and fill value, learned from one set of rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.frame import Column, Frame, Kind, Source
from linfit.models.base.terms import Fill
from linfit.models.base.threads import thread_map

MAX_LEVELS = 1000
# An additive table spells out this many levels that have no term. Past that, they are "all others".
MAX_LISTED_LEVELS = 12
# Each frame is summarised by every _STRIDE-th of its sorted values.
_STRIDE = 512
# A shorter column takes less time than handing it to a thread.
_THREADED_ROWS = 30_000


@dataclass(frozen=True)
class Feature:
    """One column, as it occurs in the rows being fitted."""

    name: str
    kind: Kind
    has_missing: bool = False
    levels: tuple[str, ...] = ()  # most frequent first
    pooled: bool = False  # there are rarer levels than those listed, and they get no terms of their own
    range: tuple[float, ...] = ()  # the lowest and highest number or date, where they are known
    # In a saved model: hashes of the levels that training saw and the table does not show.
    hidden: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Encoder:
    """Each validation split learns its own, and the saved model keeps that of its training rows."""

    features: Mapping[str, Feature]
    fill: Fill = field(default_factory=dict)

    @classmethod
    def learn(cls, source: Source, kinds: Mapping[str, Kind], fills_numbers: bool = True) -> "Encoder":
        """The fill value is the median or the most frequent level.

        Where training has missing values, they are a value of their own and are not filled. `fills_numbers` fills
        numbers and dates even then, for a model that multiplies them by a coefficient.
        """
        features = learn_features(source, kinds)
        filled = [f for f in features.values() if not f.has_missing or (fills_numbers and f.kind != "categorical")]
        middle = medians(source, [f.name for f in filled if f.kind != "categorical"])
        return cls(features, {f.name: f.levels[0] if f.kind == "categorical" else middle[f.name] for f in filled})

    def numbers(self, frame: Frame, name: str) -> FloatArray:
        """A number or date column of the training rows, filled if it has a fill value."""
        values = frame[name].values
        if self.features[name].has_missing and name in self.fill:
            return np.where(np.isnan(values), self.fill[name], values)
        return values


@dataclass
class _Profile:
    """What one or more frames hold in a column."""

    has_missing: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    ends: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: Column) -> "_Profile":
        if column.kind == "categorical":
            return cls(bool(column.missing().any()), column.level_counts())
        if column.summary:
            return cls(ends=(column.summary.low, column.summary.high))
        low = float(column.values.min(initial=np.inf))
        if has_missing := math.isnan(low):
            low = float(np.fmin.reduce(column.values))
        return cls(has_missing, ends=(low, float(np.fmax.reduce(column.values))) if math.isfinite(low) else ())

    def add(self, other: "_Profile") -> None:
        self.has_missing |= other.has_missing
        for level, rows in other.counts.items():
            self.counts[level] = self.counts.get(level, 0) + rows
        if ends := self.ends + other.ends:
            self.ends = min(ends), max(ends)


def learn_features(source: Source, kinds: Mapping[str, Kind], max_levels: float = MAX_LEVELS) -> dict[str, Feature]:
    """In one pass."""
    parts = iter(source.map(lambda frame: [_Profile.of(frame[name]) for name in kinds]))
    profiles = next(parts)
    for part in parts:
        for profile, more in zip(profiles, part, strict=True):
            profile.add(more)

    def feature(name: str, profile: _Profile) -> Feature:
        # Ties go by spelling, so that the order of the rows does not matter.
        levels = sorted(profile.counts, key=lambda level: (-profile.counts[level], level))
        pooled = len(levels) > max_levels
        listed = levels[: int(max_levels) - 1] if pooled else levels
        return Feature(name, kinds[name], profile.has_missing, tuple(listed), pooled, profile.ends)

    return {name: feature(name, profile) for name, profile in zip(kinds, profiles, strict=True)}


def medians(source: Source, names: Sequence[str]) -> dict[str, float]:
    """Each column's median, missing values aside; 0 for an empty column."""
    if isinstance(source, Frame):
        columns = [source[name] for name in names]
        found = thread_map(_median, columns) if source.rows >= _THREADED_ROWS else map(_median, columns)
        return dict(zip(names, found, strict=True))
    return _medians_out_of_core(source, names) if names else {}


def _present(values: FloatArray) -> FloatArray:
    missing = np.isnan(values)
    return values[~missing] if np.count_nonzero(missing) else values.copy()


def _median(column: Column) -> float:
    values = column.values.copy() if column.summary else _present(column.values)
    if not len(values):
        return 0.0
    # One pivot takes NumPy's vectorised selection, which np.median's several do not.
    upper = len(values) // 2
    values.partition(upper)
    return float(values[upper]) if len(values) % 2 else _midway(values[:upper].max(), values[upper])


def _midway(low: float, high: float) -> float:
    """The median is printed as a fill value, so 3.5348 must not come out as 3.5347999999999997."""
    middle = float(low / 2 + high / 2)
    short = float(f"{middle:.15g}")
    return short if low < high and abs(short - middle) <= math.ulp(middle) else middle


def _medians_out_of_core(source: Source, names: Sequence[str]) -> dict[str, float]:
    """Bracket each median from thinned-out sorted frames, then count and collect what the bracket holds."""

    def thin(frame: Frame) -> list[FloatArray]:
        return [np.sort(_present(frame[name].values))[::_STRIDE].copy() for name in names]

    brackets = []
    for sketches in zip(*source.map(thin), strict=True):
        merged = np.concatenate([[-np.inf], np.sort(np.concatenate(sketches)), [np.inf]])
        # Thinning moves a value's rank by less than one stride in each frame.
        middle, slack = len(merged) // 2, len(sketches) + 2
        brackets.append((merged[max(middle - slack, 0)], merged[min(middle + slack, len(merged) - 1)]))

    def collect(frame: Frame) -> list[tuple[FloatArray, FloatArray]]:
        # Values outside the bracket only need counting, so they are moved to its ends.
        clipped = (np.clip(_present(frame[name].values), *ends) for name, ends in zip(names, brackets, strict=True))
        return [np.unique(values, return_counts=True) for values in clipped]  # type: ignore[misc]

    found = {}
    for name, parts in zip(names, zip(*source.map(collect), strict=True), strict=True):
        values, counts = (np.concatenate(side) for side in zip(*parts, strict=True))
        if not len(values):
            found[name] = 0.0
            continue
        order = np.argsort(values)
        ranks = np.cumsum(counts[order])
        low, high = values[order][np.searchsorted(ranks, [(ranks[-1] + 1) // 2, ranks[-1] // 2 + 1])]
        found[name] = _midway(low, high)
    return found
