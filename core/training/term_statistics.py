"""What the table shows beside each coefficient: support, importance, and bootstrap intervals."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.folds import numbered
from linfit.models.base.frame import Column, Frame
from linfit.models.base.scores import Evaluator, chunks, is_level
from linfit.models.base.terms import Fit, Margin, Term
from linfit.models.base.threads import thread_map
from linfit.training.distributions import Tally, distributions, level_shares, tally
from linfit.training.parallel import run_all

_WEIGHT = " resampled"
_INTERVAL = (0.025, 0.975)


def measure_terms(fit: Fit, problem: Problem, described: Collection[str] = ()) -> Fit:
    """In one pass, which also finds the distributions of the `described` features."""
    # Outputs often share their terms but for the coefficients, and interactions share their parts.
    shapes = {(term.conditions, term.column): term for output in fit.outputs for term in output.terms}
    parts = {
        shape: {name: term.split(name) for name in sorted(term.columns)}
        for shape, term in shapes.items()
        if len(term.conditions) + (term.column is not None) > 1 and len(term.columns) > 1
    }
    shapes |= {(t.conditions, t.column): t for found in parts.values() for pair in found.values() for t in pair}
    measured: dict[object, list[float]] = {((), None): [1.0, 1.0, 0.0]}
    if shapes:
        measured |= {((), name): [1.0, *found] for name, found in _matrix_moments(problem).items()}
    levels = {shape: term.conditions[0] for shape, term in shapes.items() if is_level(term)}
    rest = {shape: term for shape, term in shapes.items() if shape not in measured and shape not in levels}
    terms, counted = list(rest.values()), list(dict.fromkeys([*described, *(test.column for test in levels.values())]))
    has_cuts = any(test.op in ("<=", ">") for term in terms for test in term.conditions)

    def of_frame(frame: Frame) -> tuple[list[tuple[float, FloatArray]], Tally]:
        moments = thread_map(lambda chunk: _moments(terms, chunk, problem), list(chunks(frame))) if terms else []
        return list(moments), tally(frame, problem, counted, has_cuts)

    if rest or counted:
        by_frame, tallies = zip(*problem.source.map(of_frame), strict=True)
        measured |= zip(rest, _pooled([part for found in by_frame for part in found]), strict=True)
        shares = level_shares(tallies)
        for shape, test in levels.items():
            share = min(shares[test.column].get(str(test.value), 0.0), 1.0)
            measured[shape] = [share, share, share * (1 - share)]
        fit = replace(
            fit, distributions=distributions(tallies, {name: shares[name] for name in described}, problem, fit)
        )

    margins = {
        shape: tuple(
            Margin(name, measured[own.conditions, own.column][1], measured[others.conditions, others.column][1])
            for name, (own, others) in found.items()
        )
        for shape, found in parts.items()
    }

    def with_measures(term: Term) -> Term:
        support, mean, variance = measured[term.conditions, term.column]
        size, spread = term.coefficient, variance**0.5
        own = margins.get((term.conditions, term.column), ())
        return Term(size, term.conditions, term.column, support, size * mean, abs(size) * spread, margins=own)

    return replace(fit, outputs=tuple(replace(out, terms=tuple(map(with_measures, out.terms))) for out in fit.outputs))


def _matrix_moments(problem: Problem) -> dict[str, tuple[float, float]]:
    """The mean and variance of the columns of a class's matrix, but for those whose squares would lose digits."""
    frame = problem.source
    if not isinstance(frame, Frame) or frame.matrix is None:
        return {}
    if (weights := problem.weights(frame)) is None:
        known = {name: (c.summary.mean, c.summary.mean_square) for name, c in frame.columns.items() if c.summary}
    else:
        shares, matrix = weights / weights.sum(), frame.matrix
        means, squares = shares @ matrix, np.einsum("i,ij,ij->j", shares, matrix, matrix)
        known = dict(zip(frame.columns, np.column_stack([means, squares]).tolist(), strict=False))
    return {name: (mean, square - mean**2) for name, (mean, square) in known.items() if square >= 1.000001 * mean**2}


def _pooled(parts: Sequence[tuple[float, FloatArray]]) -> list[list[float]]:
    """Terms × (support, mean, variance) over all rows, from the weight and the moments of each chunk."""
    if len(parts) < 2:
        return parts[0][1].tolist() if parts else []
    weights, moments = (np.array(side) for side in zip(*parts, strict=True))
    moments[:, :, 2] += (moments[:, :, 1] - np.average(moments[:, :, 1], axis=0, weights=weights)) ** 2
    return np.average(moments, axis=0, weights=weights).tolist()


def _moments(terms: Sequence[Term], frame: Frame, problem: Problem) -> tuple[float, FloatArray]:
    """The frame's weight, and for each term the support, mean and variance of what its coefficient multiplies."""
    weights = problem.weights(frame)
    total = frame.rows if weights is None else float(weights.sum())
    evaluator = Evaluator(frame, problem.fill)

    def support(term: Term) -> float:
        if not term.conditions:
            return 1.0
        holds = evaluator.holds(term.conditions)
        return (int(np.count_nonzero(holds)) if weights is None else float(weights @ holds)) / total

    def moments(term: Term) -> tuple[float, float, float]:
        share = min(support(term), 1.0)
        if term.column is None:
            return share, share, share * (1 - share)
        values = evaluator.basis(term)
        mean = float(values.sum() if weights is None else weights @ values) / total
        centred = values - mean
        return share, mean, float((centred if weights is None else weights * centred) @ centred) / total

    return total, np.array([moments(term) for term in terms])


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
    resample = replace(problem, source=frame.adding({_WEIGHT: Column("number", weights)}), weight=_WEIGHT)
    return np.array([term.coefficient for output in estimator.fit(resample, options).outputs for term in output.terms])
