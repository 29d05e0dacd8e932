"""Split conformal calibration: shift each quantile until held-out rows fall below it at its nominal rate."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, counted
from linfit.models.base.frame import Frame
from linfit.models.base.scores import scores
from linfit.models.base.terms import Fit, Output, Term

CALIBRATION_SHARE = 0.2
# An interval from n rows covers up to 2 / (n + 1) too much, so a group with fewer borrows all groups' rows.
_MIN_GROUP_ROWS = 100


def calibrated(predictor: Predictor, held: Frame, quantiles: Sequence[float]) -> Predictor:
    roles = predictor.roles
    targets = held[roles.target].values[:, None]
    weights = held[roles.weight].values if roles.weight else np.ones(held.rows)
    if not _is_enough(held.rows, quantiles):
        raise DataError(
            f"calibrate has {counted(held.rows, 'held-out row')}, too few to place quantiles as far out as "
            f"{quantiles[0]:g} and {quantiles[-1]:g}. Give more rows, or remove calibrate."
        )
    residuals = targets - predictor.scores(held)
    shared = _shifts(residuals, weights, quantiles)
    if not predictor.groups:
        return replace(predictor, pooled=_shifted(predictor.pooled, shared))
    own = {
        key: _shifts(residuals[rows], weights[rows], quantiles)
        for key, rows in predictor.assign(held)
        if len(weights[rows]) >= _MIN_GROUP_ROWS and _is_enough(len(weights[rows]), quantiles)
    }
    # The pooled model serves groups that it has never seen, so it is calibrated on the rows of all of them.
    pooled = _shifts(targets - scores(predictor.pooled, held, predictor.fill), weights, quantiles)
    return replace(
        predictor,
        pooled=_shifted(predictor.pooled, pooled),
        groups={key: _shifted(fit, own.get(key, shared)) for key, fit in predictor.groups.items()},
    )


def _rank(count: int, quantile: float) -> int:
    """Which of `count` sorted residuals, from 1, a new one falls below at this rate, rounded outwards."""
    exact = round((count + 1) * quantile, 9)
    return math.floor(exact) if quantile < 0.5 else math.ceil(exact)


def _is_enough(count: int, quantiles: Sequence[float]) -> bool:
    return all(1 <= _rank(count, quantile) <= count for quantile in quantiles)


def _shifts(residuals: FloatArray, weights: FloatArray, quantiles: Sequence[float]) -> list[float]:
    count = len(weights)
    return [
        float(np.quantile(column, (_rank(count, quantile) - 0.5) / count, weights=weights, method="inverted_cdf"))
        for column, quantile in zip(residuals.T, quantiles, strict=True)
    ]


def _shifted(fit: Fit, shifts: Sequence[float]) -> Fit:
    """The shift goes into the intercept, so that the table still adds up to the prediction."""

    def shifted(output: Output, shift: float) -> Output:
        has_intercept = bool(output.terms) and output.terms[0].is_intercept
        intercept, *others = output.terms if has_intercept else (Term(0.0), *output.terms)
        moved = replace(
            intercept,
            coefficient=intercept.coefficient + shift,
            mean=intercept.mean + shift,
            interval=intercept.interval and (intercept.interval[0] + shift, intercept.interval[1] + shift),
        )
        return replace(output, terms=(moved, *others), calibration=shift)

    return replace(fit, outputs=tuple(map(shifted, fit.outputs, shifts)))
