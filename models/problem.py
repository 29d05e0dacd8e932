"""What an estimator is given to fit."""

from dataclasses import dataclass, field

import numpy as np

from linfit.models.frame import Frame, Kind, Source
from linfit.models.solvers.arrays import FloatArray
from linfit.models.terms import Fill


@dataclass(frozen=True)
class Feature:
    """One column, as it occurs in the rows being fitted."""

    name: str
    kind: Kind
    has_gaps: bool = False
    labels: tuple[str, ...] = ()  # most frequent first
    pooled: bool = False  # there are rarer labels than those listed, and they get no terms of their own


@dataclass(frozen=True)
class Problem:
    """Training rows and the roles of their columns. Every row has a target and a weight above zero."""

    source: Source
    features: tuple[Feature, ...]
    target: str
    weight: str | None = None
    classes: tuple[str, ...] = ()  # for a classifier: the target's labels, in order
    sensitive: tuple[Feature, ...] = ()  # they are among `features` too only if they are to be trained on
    fill: Fill = field(default_factory=dict)
    standardize: bool = False  # penalties and distances use unit-variance columns
    seed: int = 0

    @property
    def frame(self) -> Frame:
        """All rows at once, for estimators that do not declare that they work in passes."""
        assert isinstance(self.source, Frame)
        return self.source

    def targets(self, frame: Frame) -> FloatArray:
        """The target's values, or for a classifier its positions in `classes`."""
        column = frame[self.target]
        return column.positions_in(self.classes).astype(float) if self.classes else column.values

    def weights(self, frame: Frame) -> FloatArray | None:
        return None if self.weight is None else frame[self.weight].values

    def numbers(self, frame: Frame, feature: Feature) -> FloatArray:
        """A number or date column, with its gaps filled if it has a fill value."""
        values = frame[feature.name].values
        if feature.has_gaps and feature.name in self.fill:
            return np.where(np.isnan(values), self.fill[feature.name], values)
        return values
