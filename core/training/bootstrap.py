"""Standard errors and intervals for the coefficients, by the bootstrap."""

from dataclasses import replace
from functools import partial

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.folds import numbered
from linfit.models.base.frame import Column
from linfit.models.base.terms import Fit
from linfit.training.parallel import run_all

_INTERVAL = (0.025, 0.975)


def with_intervals(
    fit: Fit, problem: Problem, estimator: Estimator, options: Options, resamples: int, cluster: str | None
) -> Fit:
    """Each resample gives every row, or cluster, a random exponential weight (Rubin's Bayesian bootstrap).

    That has the spread of drawing with replacement, but no rare level or class ever drops out of a resample.
    """
    units = np.arange(problem.frame.rows) if cluster is None else _clusters(problem.frame[cluster], cluster)
    if "covariance_threshold" in fit.chosen:
        # The intervals are for the bound that min_ratio settled on, not for the search.
        options = replace(options, min_ratio=None, covariance_threshold=fit.chosen["covariance_threshold"])  # type: ignore[call-arg]
    tasks = (partial(_resampled, problem, estimator, options, units, draw) for draw in range(resamples))
    draws = np.array(list(run_all("Resampling", tasks, resamples)))
    errors = iter(draws.std(axis=0, ddof=1).tolist())
    intervals = iter(np.quantile(draws, _INTERVAL, axis=0).T.tolist())
    outputs = [
        replace(
            out, terms=tuple(replace(t, std_error=next(errors), interval=tuple(next(intervals))) for t in out.terms)
        )
        for out in fit.outputs
    ]
    return replace(fit, outputs=tuple(outputs))


def _clusters(column: Column, name: str) -> IntArray:
    units = numbered(column.values)
    if not units.any():
        raise DataError(f"inference.cluster {name!r} has one value in the rows of a model, and needs several.")
    return units


def _resampled(problem: Problem, estimator: Estimator, options: Options, units: IntArray, draw: int) -> FloatArray:
    frame = problem.frame
    weights = np.random.default_rng([problem.seed, draw]).exponential(size=units.max() + 1)[units]
    weights /= weights.mean()
    if (given := problem.weights(frame)) is not None:
        weights *= given
    resample = problem.on(frame, weights)
    return np.array([term.coefficient for output in estimator.fit(resample, options).outputs for term in output.terms])
