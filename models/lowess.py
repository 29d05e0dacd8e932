"""LOWESS: each prediction is a mean or a plane fitted to the training rows near it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import DataError, Note
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.families import weighted_quantile
from linfit.models.base.frame import LARGEST, Column, Frame, largest_size
from linfit.models.base.options import Option
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Fill, Fit, Output
from linfit.models.base.threads import own_threads
from linfit.models.solvers.lowess.direct import ROUNDING, Kernel, Points, Sample
from linfit.models.solvers.lowess.line import line_fits
from linfit.models.solvers.lowess.space import space_fits

Smoother = Mapping[str, Any]

_NEAREST = Kernel(tricube=False, sigma=0.0, span=None, degree=0)
# Residuals below this share of the target's typical spread are rounding, and mark no row as an outlier.
_NOISE = 1e-9


@dataclass(frozen=True, kw_only=True)
class LowessOptions(Options):
    sigma: Annotated[float, Option("Width of the Gaussian kernel, exp(−d²/sigma). 0 takes the nearest rows.", ge=0)] = (
        1.0
    )
    span: Annotated[
        float | None,
        Option(
            "Share of the rows, nearest first, that count. 0 and null mean all.", ge=0, le=1, hint="For 10%, write 0.1."
        ),
    ] = None
    kernel: Annotated[
        Literal["gaussian", "tricube"], Option("How weight falls with distance. The tricube is as wide as the span.")
    ] = "gaussian"
    degree: Annotated[int, Option("Fit a local mean (0) or a local plane (1).", ge=0, le=1)] = 0
    robust_iterations: Annotated[
        int, Option("Rounds of taking weight from rows with large residuals.", ge=0, le=100)
    ] = 0


def fit_lowess(problem: Problem, options: LowessOptions) -> Fit:
    """Everything that `smooth` needs goes in `Fit.smoother`, whose keys are part of the model file's format."""
    frame = problem.frame
    points = _encode(problem.features, frame, problem.fill)
    weights = problem.weights(frame)
    targets, weights = problem.targets(frame), np.ones(frame.rows) if weights is None else weights
    scales = _unit_scales(points, weights) if problem.standardize else np.ones(len(points.numbers) + len(points.codes))
    if points.is_line:
        order = np.argsort(points.numbers[0], kind="stable")
        points, targets, weights = points.take(order), targets[order], weights[order]
    smoother = {
        **vars(options),
        "features": [
            {"name": f.name, "kind": f.kind, "has_missing": f.has_missing, "levels": list(f.levels), "pooled": f.pooled}
            for f in problem.features
        ],
        "numbers": points.numbers,
        "codes": points.codes,
        "scales": scales,
        # These may be the caller's own arrays.
        "targets": np.array(targets),
        "weights": np.array(weights),
    }
    smoother["robustness"] = robustness_weights(_sample(smoother), options.robust_iterations)
    notes = [Note("The model file holds the training data. Share it as you would the data.")]
    if options.kernel == "tricube" and options.sigma != LowessOptions.sigma:
        notes.append(Note("sigma has no effect on the tricube kernel. Set its width with span.", warning=True))
    return Fit((Output("prediction", ()),), "identity", None, None, tuple(notes), smoother=smoother)


def smooth(smoother: Smoother, frame: Frame, fill: Fill) -> FloatArray:
    with own_threads():
        points = _encode(_features(smoother), frame, fill)
        return fitted_values(_sample(smoother), smoother["robustness"], points)


def _features(smoother: Smoother) -> list[Feature]:
    return [
        Feature(f["name"], f["kind"], f["has_missing"], tuple(f["levels"]), f["pooled"]) for f in smoother["features"]
    ]


def _sample(smoother: Smoother) -> Sample:
    kernel = Kernel(smoother["kernel"] == "tricube", smoother["sigma"], smoother["span"], smoother["degree"])
    points = Points(smoother["numbers"], smoother["codes"])
    return Sample(kernel, points, smoother["scales"], smoother["targets"], smoother["weights"])


def _encode(features: Sequence[Feature], frame: Frame, fill: Fill) -> Points:
    """A column with missing numbers in training is its filled value, and also a level that says which are missing."""
    evaluator = Evaluator(frame, fill)
    numeric = [feature for feature in features if feature.kind != "categorical"]
    numbers = np.array([evaluator.numbers(feature.name) for feature in numeric]).reshape(len(numeric), frame.rows)
    # Training has refused such numbers already, but other models can predict from them.
    if (largest := largest_size(numbers.ravel())) > LARGEST:
        name = numeric[np.abs(numbers).max(axis=1).argmax()].name
        raise DataError(
            f"Column {name!r} has a number of size {largest:.3g}, and LOWESS measures distances only "
            f"up to {LARGEST:g}. Correct the value, or rescale the column."
        )
    codes: list[Any] = [frame[feature.name].missing() for feature in numeric if feature.has_missing]
    codes += [_level_codes(feature, frame[feature.name]) for feature in features if feature.kind == "categorical"]
    return Points(numbers, np.array(codes, dtype=np.int32).reshape(len(codes), frame.rows))


def _level_codes(feature: Feature, column: Column) -> IntArray:
    """An unseen level joins the pool of rare ones, or else the most frequent, as does a first missing value."""
    count = len(feature.levels)
    return column.positions_in(feature.levels, other=count * feature.pooled, missing=(count + 1) * feature.has_missing)


def _unit_scales(points: Points, weights: FloatArray) -> FloatArray:
    """Scales under which each column adds 2 to the mean squared distance between rows, as unit variance does."""
    shares = weights / weights.sum()
    offsets = points.numbers - points.numbers[:, :1]
    variances = [shares @ (column - shares @ column) ** 2 for column in offsets]
    for codes in points.codes:
        by_level = np.bincount(codes, shares)
        variances.append(by_level @ (by_level.sum() - by_level) / 2)
    return np.array([variance**-0.5 if variance > 0 else 1.0 for variance in variances])


def fitted_values(sample: Sample, robustness: FloatArray, points: Points) -> FloatArray:
    """A point that is left with too few neighbours takes the value of its nearest rows."""
    method = line_fits if points.is_line else space_fits
    # Errors then go by the target's spread and not by its level, and the weights' units do not matter.
    level = np.partition(sample.targets, len(sample) // 2)[len(sample) // 2]
    sample = replace(sample, targets=sample.targets - level, weights=sample.weights / sample.weights.max())
    with np.errstate(all="ignore"):
        fits = method(replace(sample, weights=sample.weights * robustness), points)
        if (isolated := np.flatnonzero(np.isnan(fits))).size:
            fits[isolated] = method(replace(sample, kernel=_NEAREST), points.take(isolated))
    return fits + level


def robustness_weights(sample: Sample, rounds: int) -> FloatArray:
    """Each round gives a row the bisquare of its residual over six median absolute residuals.

    A median of zero gives no scale to judge by, so the rounds stop there, as Cleveland's do. Rows are then dropped
    only if they are far off, and all the others fit exactly without them.
    """
    robustness, level = np.ones(len(sample)), np.median(sample.targets)
    if not rounds or not (deviations := np.abs(sample.targets - level)).any():
        return robustness
    noise = _NOISE * np.median(deviations[deviations > 0]) + ROUNDING * abs(level)

    def residuals_with(robustness: FloatArray) -> FloatArray:
        return np.abs(sample.targets - fitted_values(sample, robustness, sample.points))

    for _ in range(rounds):
        residuals = residuals_with(robustness)
        if (cutoff := 6 * _median(residuals, sample.weights)) <= noise:
            inexact = residuals[(residuals > noise) & (robustness > 0)]
            kept = robustness * (residuals <= 6 * np.median(inexact)) if len(inexact) else robustness
            is_exact = (kept < robustness).any() and residuals_with(kept)[kept > 0].max() <= noise
            return kept if is_exact else robustness
        robustness = (1 - (np.minimum(residuals, cutoff) / cutoff) ** 2) ** 2
    return robustness


def _median(values: FloatArray, weights: FloatArray) -> float:
    """Midway between the two middle values, where there are two."""
    return (weighted_quantile(values, weights, 0.5) - weighted_quantile(-values, weights, 0.5)) / 2


LOWESS = Estimator(
    name="LowessRegression",
    summary="A smooth curve or surface from the nearby training rows, with no formula.",
    options=LowessOptions,
    fit=fit_lowess,
    positional=("sigma", "span"),
    form="smoother",
)
