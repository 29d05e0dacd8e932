"""Every key of a config, declared once."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from linfit.io.formats import ReadOptions
from linfit.models.base.options import Option, OptionError

CalendarPart = Literal["year", "quarter", "month", "day", "weekday", "hour"]
DEFAULT_OUTPUT = "model.pkl"


@dataclass(frozen=True, kw_only=True)
class Data:
    path: Annotated[str, Option("A CSV, TSV, .xlsx or Parquet file, a folder or glob of them, or - for stdin.")]
    target: Annotated[str, Option("The column to predict.")]
    features: Annotated[
        tuple[str, ...] | None, Option("The columns to predict from; by default all that have no other role.")
    ] = None
    exclude: Annotated[tuple[str, ...], Option("Columns to leave out of the features.")] = ()
    categorical: Annotated[
        tuple[str, ...], Option("Columns whose cells are levels as typed, leading zeros and letter case included.")
    ] = ()
    weight: Annotated[str | None, Option("The column of row weights.")] = None
    exposure: Annotated[
        str | None, Option("The column of time or size at risk. The model predicts the target per unit of it.")
    ] = None
    standardize: Annotated[
        bool, Option("Penalties and distances use unit-variance columns. Tables stay in your units.")
    ] = False
    calendar: Annotated[tuple[CalendarPart, ...], Option("Parts of date columns to add as categories.")] = ()
    read: Annotated[ReadOptions, Option("How to read the file, where it cannot be told from the file.")] = field(
        default_factory=ReadOptions
    )


@dataclass(frozen=True, kw_only=True)
class Validation:
    folds: Annotated[int | None, Option("Number of folds; 5 unless holdout or path is given.", ge=2, le=1000)] = None
    holdout: Annotated[
        float | None, Option("Share of the rows to hold out.", gt=0, lt=1, hint="For 20%, write 0.2.")
    ] = None
    path: Annotated[str | None, Option("A file of held-out rows.")] = None
    time: Annotated[str | None, Option("A date or number column: always test on rows later than those fitted.")] = None
    horizon: Annotated[
        float | None, Option("With time: test each split on this many days (or units), the latest such windows.", gt=0)
    ] = None
    group: Annotated[str | None, Option("A column whose rows stay in one fold, such as the customer.")] = None

    def __post_init__(self) -> None:
        for names in [("folds", "holdout", "path"), ("holdout", "path", "horizon"), ("time", "group")]:
            _refuse_several(self, *names)
        if self.horizon is not None and self.time is None:
            raise OptionError("horizon", "needs validation.time: the column whose days or units it counts.")


def _refuse_several(keys: object, *names: str) -> None:
    given = [name for name in names if getattr(keys, name) is not None]
    if len(given) > 1:
        raise OptionError(given[1], f"cannot be used together with {given[0]}. Keep one of them.")


@dataclass(frozen=True, kw_only=True)
class BaselineKeys:
    column: Annotated[str | None, Option("A column of predictions, such as last week's value.")] = None
    model: Annotated[str | None, Option("A model file.")] = None

    def __post_init__(self) -> None:
        _refuse_several(self, "column", "model")
        if self.column is None and self.model is None:
            raise OptionError((), "needs a column or a model, as in {column: week_before}.")


@dataclass(frozen=True, kw_only=True)
class Costs:
    false_positive: Annotated[float, Option("The cost of giving the positive class wrongly.", gt=0)]
    false_negative: Annotated[float, Option("The cost of missing the positive class.", gt=0)]


@dataclass(frozen=True, kw_only=True)
class DecisionKeys:
    positive: Annotated[str, Option("The class to detect, such as bad.")]
    threshold: Annotated[
        float | None,
        Option("The probability from which a row gets it; 0.5 by default.", gt=0, lt=1, hint="For 20%, write 0.2."),
    ] = None
    costs: Annotated[Costs | None, Option("In place of a threshold: use the one with the least expected cost.")] = None

    def __post_init__(self) -> None:
        _refuse_several(self, "threshold", "costs")


@dataclass(frozen=True, kw_only=True)
class PointsKeys:
    base: Annotated[float, Option("The score at the odds below.")] = 600.0
    odds: Annotated[float, Option("Good outcomes for each bad one at the base score.", gt=0)] = 50.0
    double: Annotated[float, Option("The points that double the odds.", gt=0)] = 20.0


@dataclass(frozen=True, kw_only=True)
class Limit:
    min: Annotated[float | None, Option("The lowest value allowed.")] = None
    max: Annotated[float | None, Option("The highest value allowed.")] = None

    def __post_init__(self) -> None:
        if self.min is None and self.max is None:
            raise OptionError((), "needs a min or a max, as in {min: 0.8}.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise OptionError("min", f"is {self.min:g}, which is above max.")

    def admits(self, value: float | None) -> bool:
        """A metric that could not be measured meets no limit."""
        if value is None:
            return False
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        bounds = {"at least": self.min, "at most": self.max}
        return " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)


def missed_limits(limits: dict[str, Limit], metrics: dict[str, float | None]) -> list[str]:
    def shown(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.6g}"

    return [
        f"{name} is {shown(metrics.get(name))}, but must be {limit}"
        for name, limit in limits.items()
        if not limit.admits(metrics.get(name))
    ]


@dataclass(frozen=True, kw_only=True)
class Inference:
    resamples: Annotated[int, Option("Number of bootstrap refits.", ge=10, le=100_000)] = 200
    cluster: Annotated[str | None, Option("A column whose rows are resampled together.")] = None


@dataclass(frozen=True, kw_only=True)
class Config:
    data: Annotated[Data, Option("The training data: at least its path and target.")]
    estimator: Annotated[str, Option("A name from `linfit models`, or package.module:Class for a loss of your own.")]
    params: Annotated[dict[str, Any], Option("The estimator's options.")] = field(default_factory=dict)
    by: Annotated[tuple[str, ...], Option("Fit one model per group of these columns.")] = ()
    validation: Annotated[Validation | None, Option("How to measure the model on held-out rows.")] = None
    baseline: Annotated[BaselineKeys | None, Option("What the model has to beat, in place of a constant.")] = None
    tune: Annotated[
        dict[str, tuple[Any, ...]], Option("Values to try for each option; the best on validation is kept.")
    ] = field(default_factory=dict)
    require: Annotated[
        dict[str, Limit], Option("Limits on metrics. If one is missed, the old model stays and the exit code is 5.")
    ] = field(default_factory=dict)
    calibrate: Annotated[bool, Option("Shift several quantiles to their nominal coverage on held-out rows.")] = False
    clip: Annotated[Limit | None, Option("Bounds on a regression's predictions.")] = None
    decision: Annotated[DecisionKeys | None, Option("For two classes: when a row gets the positive one.")] = None
    points: Annotated[PointsKeys | None, Option("A scorecard, with decision.positive as the bad outcome.")] = None
    inference: Annotated[Inference | None, Option("Bootstrap standard errors and intervals for explain.")] = None
    seed: Annotated[int, Option("Seed of every random choice.", ge=0, le=2**32 - 1)] = 0
    output: Annotated[str | None, Option(f"The model file; by default {DEFAULT_OUTPUT} in the current folder.")] = None
