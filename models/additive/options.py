"""The options of the two additive models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.dates import date_value
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import suggest
from linfit.models.base.estimator import Options
from linfit.models.base.options import Option, OptionError
from linfit.models.fairness import OptionalFairness
from linfit.models.linear import LossOptions

MAX_PIECES = 30


@dataclass(frozen=True, kw_only=True)
class AdditiveOptions(Options):
    retired: ClassVar[dict[str, str]] = dict.fromkeys(
        ("max_rules", "lambda0", "lambda1", "max_conditions", "numThresh", "useOrd"),
        "That is for the rule models. Here max_pieces and interactions set the size; for rules, give init "
        "--estimator LinearRuleRegression or LogisticRuleRegression.",
    )

    shape: Annotated[
        Literal["lines", "bands"], Option("A number's effect: joined straight pieces, or one value for each band.")
    ] = "lines"
    max_pieces: Annotated[int, Option("The most pieces or bands for one number or date.", ge=1, le=MAX_PIECES)] = 6
    smoothing: Annotated[
        float | Literal["auto"],
        Option("How strongly effects are held back: as if by this many rows that show no effect.", ge=0),
    ] = "auto"
    interactions: Annotated[
        int | Literal["auto"], Option("The most rules over several columns; auto keeps at most 30.", ge=0, le=200)
    ] = "auto"
    monotone: Annotated[
        dict[str, Literal["up", "down"]] | None,
        Option(
            "For a column: whether the prediction may only go up, or only down, as it rises. For a classifier, "
            "that is the chance of decision.positive, or else of the class that sorts last."
        ),
    ] = None
    cuts: Annotated[
        dict[str, tuple[float | str, ...]] | None, Option("For a number or date column, its knots and no others.")
    ] = None

    def __post_init__(self) -> None:
        if self.shape == "bands" and self.max_pieces == 1:
            raise OptionError("max_pieces", "is 1, but a single band has no effect. Give at least 2.")
        for name, cuts in (self.cuts or {}).items():
            if len(cuts) > 100:
                raise OptionError(("cuts", name), f"has {len(cuts):,} knots, and the limit is 100.")

    def sign(self, column: str) -> int:
        """Of the column's slope, or 0 if it is free."""
        return {"up": 1, "down": -1, "": 0}[(self.monotone or {}).get(column, "")]

    def knots(self, feature: Feature) -> FloatArray:
        """The column's `cuts`, rising, without those that lie outside the training range."""
        given = np.unique([_cut_value(cut, feature) for cut in (self.cuts or {})[feature.name]])
        low, high = feature.range or (np.inf, -np.inf)
        return given[(low <= given) & (given <= high if self.shape == "lines" else given < high)]

    def check_columns(self, features: Mapping[str, Feature]) -> None:
        for key, names in {"monotone": self.monotone, "cuts": self.cuts}.items():
            for name in names or ():
                if name not in features:
                    raise OptionError((key, name), f"is not among the features. {suggest(name, features)}")
                if features[name].kind == "categorical":
                    raise OptionError((key, name), "needs a number or a date, and that column is categorical.")


def _cut_value(cut: float | str, feature: Feature) -> float:
    if feature.kind == "number" and not isinstance(cut, str):
        return cut
    if feature.kind == "date" and isinstance(cut, str) and (days := date_value(cut)) is not None:
        return days
    wanted = "a date, such as 2025-01-31" if feature.kind == "date" else "a number"
    raise OptionError(("cuts", feature.name), f"has {cut!r}, but each knot must be {wanted}.")


@dataclass(frozen=True, kw_only=True)
class RegressionOptions(LossOptions, AdditiveOptions):
    def __post_init__(self) -> None:
        AdditiveOptions.__post_init__(self)
        LossOptions.__post_init__(self)


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions(OptionalFairness, AdditiveOptions):
    def __post_init__(self) -> None:
        AdditiveOptions.__post_init__(self)
        OptionalFairness.__post_init__(self)
