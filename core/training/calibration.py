"""Cross-conformal calibration: quantiles are shifted by the residuals of models that had not seen their rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from linfit.model.effects import with_intercept
from linfit.model.predictor import Predictor
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, counted
from linfit.models.base.families import weighted_quantile
from linfit.models.base.frame import Frame
from linfit.models.base.scores import scores
from linfit.models.base.terms import Fit, Output
from linfit.training.splits import calibration_splits

# With this many residuals for each model, more folds would move its coverage by well under 1%.
_ENOUGH_RESIDUALS = 5000
# An interval from n rows covers up to 2 / (n + 1) too much, so a group with fewer borrows all groups' rows.
_MIN_CALIBRATION_ROWS = 100


def calibrated(predictor: Predictor, frame: Frame, refit: Callable[[Frame], Predictor], seed: int) -> Predictor:
    """`predictor` was fitted to `frame`, and `refit` fits its like to some of those rows."""
    # A fold's model has fewer rows and so larger errors, which widens the interval. More folds help, where cheap.
    folds = 10 if predictor.form == "linear" and frame.rows < _ENOUGH_RESIDUALS else 5
    splits = calibration_splits(frame, predictor.roles, folds, seed)
    held, residuals = [], []
    for segment in reversed(splits.tested):
        fitted, rows = splits.rows(segment)
        other, unseen = refit(frame.take(fitted)), frame.take(rows)
        sums = [other.scores(unseen), *([scores(other.pooled, unseen, other.fill)] if predictor.groups else [])]
        held.append(rows)
        residuals.append(unseen[predictor.roles.target].values[:, None] - np.array(sums))
        if not splits.in_time and sum(map(len, held)) >= _ENOUGH_RESIDUALS * len(predictor.fits):
            break
    return _with_shifts(predictor, frame.take(np.concatenate(held)), np.concatenate(residuals, axis=1))


def _with_shifts(predictor: Predictor, held: Frame, both: FloatArray) -> Predictor:
    """Shift each quantile until the held-out rows fall below it at its nominal rate.

    `both` holds their residuals, rows × quantiles, under their groups' models and under the pooled one.
    """
    weights, quantiles, residuals = predictor.roles.weights(held), predictor.quantiles, both[0]
    predictor = replace(predictor, calibration_rows=held.rows)
    if not _is_enough(held.rows, quantiles):
        raise DataError(
            f"calibrate has {counted(held.rows, 'held-out row')}, too few to place quantiles as far out as "
            f"{quantiles[0]:g} and {quantiles[-1]:g}. Give more rows, or remove calibrate."
        )

    def shifts(residuals: FloatArray, weights: FloatArray) -> list[float]:
        # In time, the median's residuals are the drift of a few stretches, which the saved model has since seen.
        is_kept = [quantile == 0.5 and predictor.roles.time is not None for quantile in quantiles]
        return np.where(is_kept, 0.0, _shifts(residuals, weights, quantiles)).tolist()

    shared = shifts(residuals, weights)
    if not predictor.groups:
        return replace(predictor, pooled=_shifted(predictor.pooled, shared))
    own = {
        key: shifts(residuals[rows], weights[rows])
        for key, rows in predictor.assign(held)
        if len(weights[rows]) >= _MIN_CALIBRATION_ROWS and _is_enough(len(weights[rows]), quantiles)
    }
    # The pooled model serves groups that it has never seen, so it is calibrated on the rows of all of them.
    pooled = shifts(both[1], weights)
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
        weighted_quantile(column, weights, (_rank(count, quantile) - 0.5) / count)
        for column, quantile in zip(residuals.T, quantiles, strict=True)
    ]


def _shifted(fit: Fit, shifts: Sequence[float]) -> Fit:
    """The shift goes into the intercept, so that the table still adds up to the prediction."""

    def shifted(output: Output, shift: float) -> Output:
        intercept, *others = with_intercept(output).terms
        moved = replace(
            intercept,
            coefficient=intercept.coefficient + shift,
            mean=intercept.mean + shift,
            interval=intercept.interval and (intercept.interval[0] + shift, intercept.interval[1] + shift),
        )
        return replace(output, terms=(moved, *others), calibration=shift)

    return replace(fit, outputs=tuple(map(shifted, fit.outputs, shifts)))
