"""Each term's support, and the mean and spread of its contribution, on the training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator, chunks, is_level
from linfit.models.base.terms import Fit, Term
from linfit.models.base.threads import thread_map


def measure_terms(fit: Fit, problem: Problem) -> Fit:
    # Outputs often share their terms but for the coefficients.
    shapes = {(term.conditions, term.column): term for output in fit.outputs for term in output.terms}
    if not shapes:
        return fit
    measured: dict[object, list[float]] = {((), None): [1.0, 1.0, 0.0]}
    measured |= {((), name): [1.0, *found] for name, found in _matrix_moments(problem).items()}
    if rest := {shape: term for shape, term in shapes.items() if shape not in measured}:
        measured |= dict(zip(rest, _measure(list(rest.values()), problem).tolist(), strict=True))

    def described(term: Term) -> Term:
        support, mean, variance = measured[term.conditions, term.column]
        size = term.coefficient
        return Term(size, term.conditions, term.column, support, size * mean, abs(size) * variance**0.5)

    return replace(fit, outputs=tuple(replace(out, terms=tuple(map(described, out.terms))) for out in fit.outputs))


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


def _measure(terms: Sequence[Term], problem: Problem) -> FloatArray:
    """Terms × (support, mean, variance), pooled over chunks of the rows."""

    def over_chunks(frame: Frame) -> list[tuple[float, FloatArray]]:
        return list(thread_map(lambda chunk: _moments(terms, chunk, problem), list(chunks(frame))))

    parts = [part for parts in problem.source.map(over_chunks) for part in parts]
    if len(parts) == 1:
        return parts[0][1]
    weights, moments = (np.array(side) for side in zip(*parts, strict=True))
    moments[:, :, 2] += (moments[:, :, 1] - np.average(moments[:, :, 1], axis=0, weights=weights)) ** 2
    return np.average(moments, axis=0, weights=weights)


def _moments(terms: Sequence[Term], frame: Frame, problem: Problem) -> tuple[float, FloatArray]:
    """The frame's weight, and for each term the support, mean and variance of what its coefficient multiplies."""
    weights = problem.weights(frame)
    total = frame.rows if weights is None else float(weights.sum())
    evaluator = Evaluator(frame, problem.fill)
    level_weights: dict[str, dict[object, float]] = {}

    def support(term: Term) -> float:
        if not term.conditions:
            return 1.0
        if not is_level(term):
            holds = evaluator.holds(term.conditions)
            return (int(np.count_nonzero(holds)) if weights is None else float(weights @ holds)) / total
        name = term.conditions[0].column
        if name not in level_weights:
            levels = frame[name].levels
            sums = np.bincount(frame[name].values + 1, weights, minlength=len(levels) + 1)[1:]
            level_weights[name] = dict(zip(levels, sums.tolist(), strict=True))
        return level_weights[name].get(term.conditions[0].value, 0.0) / total

    def moments(term: Term) -> tuple[float, float, float]:
        share = min(support(term), 1.0)
        if term.column is None:
            return share, share, share * (1 - share)
        values = evaluator.basis(term)
        mean = float(values.sum() if weights is None else weights @ values) / total
        centred = values - mean
        return share, mean, float((centred if weights is None else weights * centred) @ centred) / total

    return total, np.array([moments(term) for term in terms])
