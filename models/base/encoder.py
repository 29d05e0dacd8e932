"""How columns become model inputs: each feature's levels, range and fill value, learned from one set of rows."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.frame import Column, Frame, Kind, Source
from linfit.models.base.medians import medians
from linfit.models.base.terms import Fill

MAX_LEVELS = 1000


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
    counts: Counter[str] = field(default_factory=Counter)
    ends: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: Column) -> "_Profile":
        if column.kind == "categorical":
            return cls(bool(column.missing().any()), Counter(column.level_counts()))
        if column.summary:
            return cls(ends=(column.summary.low, column.summary.high))
        low = float(column.values.min(initial=np.inf))
        if has_missing := math.isnan(low):
            low = float(np.fmin.reduce(column.values))
        return cls(has_missing, ends=(low, float(np.fmax.reduce(column.values))) if math.isfinite(low) else ())

    def add(self, other: "_Profile") -> None:
        self.has_missing |= other.has_missing
        self.counts.update(other.counts)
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
