"""The settings that suit a table: the loss, the few options that people change, and the validation."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from linfit.config.keys import Validation
from linfit.init.config_text import Line
from linfit.models.base.errors import DataError
from linfit.models.base.estimator import Estimator
from linfit.models.base.frame import Column, Frame
from linfit.models.base.options import fields_of
from linfit.training.dataset import Dataset
from linfit.training.splits import DEFAULT_FOLDS, make_splits, telling_date

_EXPOSURE_NAME = re.compile(r"(?i)(.*[\W_])?(expo(sure)?s?|(person|policy|car)[\W_]?years|at[\W_]?risk)([\W_].*)?")
# Counts are told from whole amounts, such as prices, by their small values.
_LOWEST_COUNT = 5
_SKEWED = 1.0
_MIN_VALIDATED_ROWS = 10
# From this size one held-out fifth measures a model well, in a third of the time that folds take.
_HOLDOUT_ROWS = 20_000
_RARE_CLASS_ROWS = 500
_SAMPLE_ROWS = 200_000

# The options that people change, for the estimators that have them: a value to try, and what it does.
_OFFERS: dict[str, tuple[Any, str]] = {
    "max_pieces": (3, "simpler curves than the default, 6"),
    "interactions": (0, "no rules over several columns"),
    "alpha": (0.1, "a penalty that shrinks the coefficients"),
    "threshold": (1.0, "errors up to this size cost nothing"),
    "span": (0.3, "the share of the rows that each prediction uses"),
}
_OWN_OFFERS: dict[str, dict[str, tuple[Any, str]]] = {
    "QuantileRegression": {"quantile": ([0.1, 0.5, 0.9], "a range, in place of the median alone")},
    "ImbalancedLinearRegression": {"overestimation_punishment_factor": (3, "an overestimate costs 3 times as much")},
}


def find_exposure(features: Mapping[str, Column], target: Column) -> str | None:
    """A column that is named like time at risk, is above 0 wherever something happened, and grows with the target."""
    known = ~target.missing()
    y = target.values[known]
    for name, column in features.items():
        if _EXPOSURE_NAME.fullmatch(name) and column.kind == "number" and len(features) > 1:
            values = column.values[known]
            if y.any() and (y >= 0).all() and (values >= 0).all() and (values[y > 0] > 0).all():
                logs = np.log(values[values > 0] / values[values > 0].mean())
                # Weighting by the target leaves the mean of these as it is, below 0, if the two are unrelated.
                # If they are proportional, it rises above 0.
                if np.average(logs, weights=y[values > 0]) >= logs.mean() / 2:
                    return name
    return None


def loss_lines(target: Column, estimator: Estimator, params: Mapping[str, Any], exposure: str | None) -> Iterator[Line]:
    """A log link is the default only for rates. Elsewhere it often costs accuracy, so it is offered."""
    y = target.values[~target.missing()]
    if not len(y) or y.min() < 0 or not y.any():
        return
    are_whole, has_log_link = (y == np.floor(y)).all(), params.get("loss") in ("poisson", "gamma", "tweedie")
    are_counts = are_whole and y[y > 0].min() <= _LOWEST_COUNT
    is_skewed = np.mean((y - y.mean()) ** 3) > _SKEWED * y.std() ** 3
    if are_counts:
        loss, why = "poisson", "for counts"
    elif y.min() == 0:
        loss, why = "tweedie", "for amounts that can be 0"
    else:
        loss, why = "gamma", "for skewed amounts"
    is_rate = exposure is not None and bool(are_counts or y.min() == 0)
    if "power" in fields_of(estimator.options) and not params.keys() & {"loss", "quantile", "power"}:
        has_log_link = is_rate
        if has_log_link or is_skewed or (are_counts and (y.min() == 0 or y.max() > 10)):
            yield Line("params.loss", loss, f"{why}: effects multiply", has_log_link)
    if exposure is not None:
        yield Line("data.exposure", exposure, "predict the rate per unit of this", is_rate and has_log_link)
    # A target that keeps far from 0, such as a temperature, needs no bound and may have none.
    if not has_log_link and (are_whole or y.min() < 2 * y.std()):
        yield Line("clip", {"min": 0}, "the target is never negative")


def option_lines(estimator: Estimator, features: Mapping[str, Column], target: Column) -> Iterator[Line]:
    options = fields_of(estimator.options)
    if estimator.form == "rules":
        from linfit.models.rules.estimators import RECOMMENDED

        whys = {"lambda0": "the table's size, by cross-validation", "max_rules": "lower it for a shorter table"}
        yield from (Line(f"params.{name}", value, whys.get(name, "")) for name, value in RECOMMENDED.items())
        return
    if estimator.form == "smoother":
        yield Line("data.standardize", True, "or the largest units decide every distance")
    for name, (value, why) in (_OWN_OFFERS.get(estimator.name, {}) | _OFFERS).items():
        if name in options:
            yield Line(f"params.{name}", value, why, active=False)
    number = next((name for name, column in features.items() if column.kind == "number"), None)
    if "monotone" in options and number and len(target.levels) <= 2:
        yield Line("params.monotone", {number: "up"}, "an effect that may only rise; or down", active=False)
    if not estimator.numeric_only and any(column.kind == "date" for column in features.values()):
        yield Line("data.calendar", ["weekday", "month"], "effects that recur", active=False)


def validation_line(dataset: Dataset) -> Line:
    """The first method whose every split can be fitted."""
    frame, roles = dataset.source, dataset.roles
    if not isinstance(frame, Frame):
        frame = frame.sample(_SAMPLE_ROWS, 0)  # type: ignore[attr-defined]
    assert isinstance(frame, Frame)
    target = frame[roles.target]
    # Where what is predicted is rare, a fifth of the rows holds too little of it.
    is_rare = (
        min(target.level_counts().values()) < _RARE_CLASS_ROWS if roles.classes else np.mean(target.values == 0) > 0.5
    )
    is_large = dataset.source.rows >= _HOLDOUT_ROWS * (10 if is_rare else 1)
    size: dict[str, Any] = {"holdout": 0.2} if is_large else {"folds": DEFAULT_FOLDS}
    choices = [(size, "measure on rows that the fit has not seen")]
    dates = [name for name, kind in roles.features.items() if kind == "date" and not frame[name].missing().any()]
    # Where shops differ more than days do, time shows only once each shop's level is taken out.
    series = [*roles.by, *(name for name, kind in roles.features.items() if kind == "categorical")]
    if date := telling_date(frame, roles.target, dates, roles.by) or telling_date(frame, roles.target, dates, series):
        why = "order matters, so test on later rows"
        choices = [({"time": date, **keys}, why) for keys in (size, {"holdout": 0.2})] + choices
    for keys, why in choices if frame.rows >= _MIN_VALIDATED_ROWS else ():
        with suppress(DataError):
            splits = make_splits(frame, replace(roles, time=keys.get("time")), Validation(**keys), 0)
            parts = (target.take(splits.rows(segment)[0]) for segment in splits.tested)
            if not roles.classes or all(len(part.level_counts()) == len(roles.classes) for part in parts):
                return Line("validation", keys, why)
    return Line("validation", size, f"needs more rows{' of each class' * bool(roles.classes)}", active=False)
