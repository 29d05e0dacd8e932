"""Fitted values at any points, and Cleveland's robustness weights."""

from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.solvers.lowess.direct import Kernel, Points, Sample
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
        if (lonely := np.flatnonzero(np.isnan(fits))).size:
            fits[lonely] = method(replace(sample, kernel=_NEAREST), points.take(lonely))
    return fits + level


def robustness_weights(sample: Sample, rounds: int) -> FloatArray:
    """Each round gives a row the bisquare of its residual over six median absolute residuals."""
    robustness = np.ones(len(sample))
    for _ in range(rounds):
        residuals = np.abs(sample.targets - fitted_values(sample, robustness, sample.points))
        spread = np.median(np.abs(sample.targets - np.median(sample.targets)))
        cutoff = max(6 * _weighted_median(residuals, sample.weights), _NOISE * spread)
        ratios = np.minimum(residuals, cutoff) / cutoff if cutoff else (residuals > 0).astype(float)
        robustness = (1 - ratios**2) ** 2
    return robustness


def _weighted_median(values: FloatArray, weights: FloatArray) -> float:
    order = np.argsort(values)
    ranks = np.cumsum(weights[order] / weights.max())
    middle = [np.searchsorted(ranks, ranks[-1] / 2, side) for side in ("left", "right")]
    return float(values[order[middle]].mean())
