"""Fitted values at any points, and Cleveland's robustness weights."""

from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.families import weighted_quantile
from linfit.models.solvers.lowess.direct import ROUNDING, Kernel, Points, Sample
from linfit.models.solvers.lowess.line import line_fits
from linfit.models.solvers.lowess.space import space_fits

_NEAREST = Kernel(tricube=False, sigma=0.0, span=None, degree=0)
# Residuals below this share of the target's typical spread are rounding, and mark no row as an outlier.
_NOISE = 1e-9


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
