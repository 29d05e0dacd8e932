"""The declaration that each estimator makes of itself, and the problem that it is given to fit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import Feature
from linfit.models.base.frame import Frame, Source
from linfit.models.base.terms import Fill, Fit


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


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every estimator's options. See `linfit.models.base.options` for how fields are declared."""

    # Names that people bring from elsewhere, each with the advice that its error gives.
    retired: ClassVar[dict[str, str]] = {}

    def quantiles(self) -> tuple[float, ...]:
        """The quantiles that the outputs estimate, in rising order; empty for any other loss."""
        return ()


@dataclass(frozen=True, kw_only=True)
class Estimator:
    name: str
    summary: str  # one line, for `linfit models`
    options: type[Options]
    fit: Callable[[Problem, Any], Fit]
    positional: tuple[str, ...]  # the options that the Python class takes by position, in order
    task: Literal["regression", "classification"] = "regression"
    form: Literal["linear", "rules", "smoother"] = "linear"
    numeric_only: bool = False  # text, dates and gaps in the features are refused
    in_passes: bool = False  # it reads rows only through `Problem.source.map`, so they need not fit in memory
