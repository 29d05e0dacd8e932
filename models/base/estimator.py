"""The declaration that each estimator makes of itself, and the problem that it is given to fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.decisions import Decision, Points
from linfit.models.base.encoder import Encoder, Feature, learn_features
from linfit.models.base.errors import DataError
from linfit.models.base.families import SQUARED, Family
from linfit.models.base.folds import find_units, stretches
from linfit.models.base.frame import Column, Frame, Kind, Source
from linfit.models.base.terms import Fill, Fit

_STRETCHES = 10
# Names of columns are trimmed, so a leading space keeps this apart from the user's.
_WEIGHT = " weight"


@dataclass(frozen=True)
class Problem:
    """Training rows and the roles of their columns. Every row has a target and a weight above zero."""

    source: Source
    encoder: Encoder
    target: str
    weight: str | None = None
    classes: tuple[str, ...] = ()  # for a classifier: the target's classes, in order
    sensitive: tuple[Feature, ...] = ()  # they are among `features` too only if they are to be trained on
    standardize: bool = False  # penalties and distances use unit-variance columns
    seed: int = 0
    group: str | None = None  # rows that share its value share a fold
    time: str | None = None  # orders the rows
    decision: Decision | None = None
    whole_points: Points | None = None  # the scale on which the terms will be rounded

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(self.encoder.features.values())

    @property
    def fill(self) -> Fill:
        return self.encoder.fill

    @property
    def frame(self) -> Frame:
        """All rows at once, for estimators that do not declare `out_of_core`."""
        assert isinstance(self.source, Frame)
        return self.source

    def targets(self, frame: Frame) -> FloatArray:
        """The target's values, or for a classifier its positions in `classes`."""
        column = frame[self.target]
        return column.positions_in(self.classes).astype(float) if self.classes else column.values

    def weights(self, frame: Frame) -> FloatArray | None:
        return None if self.weight is None else frame[self.weight].values

    def on(self, frame: Frame, weights: FloatArray) -> "Problem":
        """The same problem on other rows, with these weights."""
        return replace(self, source=frame.adding({_WEIGHT: Column("number", weights)}), weight=_WEIGHT)

    def units(self, frame: Frame) -> IntArray | None:
        """For cross-validation inside a fit: rows with one number share a fold. None if each row stands alone."""
        if self.time is not None and (units := stretches(frame[self.time].values, _STRETCHES)).any():
            return units
        found = find_units(frame, self.encoder.features, self.target, self.group)
        return found if found is not None and found.any() else None

    def rounded(self, fit: Fit) -> Fit:
        """The fit as it will predict. Rounding moves it off the optimum, so its objective and certificate go."""
        if self.whole_points is None:
            return fit
        return replace(self.whole_points.rounded(fit), objective=None, gap=None)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every estimator's options. See `linfit.models.base.options` for how fields are declared."""

    # Names that people bring from elsewhere, each with the advice that its error gives.
    retired: ClassVar[dict[str, str]] = {}

    def quantiles(self) -> tuple[float, ...]:
        """The quantiles that the outputs estimate, in rising order; empty for any other loss."""
        return ()

    def family(self) -> Family:
        """The loss. An estimator whose own is no family is judged by least squares."""
        return SQUARED


@dataclass(frozen=True, kw_only=True)
class Estimator:
    name: str
    summary: str  # one line, for `linfit models`
    options: type[Options]
    fit: Callable[[Problem, Any], Fit]
    positional: tuple[str, ...]  # the options that the Python class takes by position, in order
    task: Literal["regression", "classification"] = "regression"
    form: Literal["linear", "rules", "additive", "smoother"] = "linear"
    numeric_only: bool = False  # text, dates and missing values in the features are refused
    fills_numbers: bool = True  # as `Encoder.learn` has it
    out_of_core: bool = False  # it reads rows only through `Problem.source.map`, so they need not fit in memory

    def encoder(self, source: Source, kinds: Mapping[str, Kind]) -> Encoder:
        if not self.numeric_only:
            return Encoder.learn(source, kinds, self.fills_numbers)
        features = learn_features(source, kinds)
        for name, feature in features.items():
            if feature.kind != "number" or feature.has_missing:
                fault = {"number": "has missing values", "date": "holds dates", "categorical": "holds text"}
                raise DataError(
                    f"{self.name} needs a number in every cell, but column {name!r} {fault[feature.kind]}. "
                    "Correct the column, or leave it out with data.exclude."
                )
        return Encoder(features)
