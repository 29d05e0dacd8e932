"""What the table shows beside each coefficient: its support, mean and importance on the training rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator, chunks, is_level
from linfit.models.base.terms import Fit, Margin, Term
from linfit.models.base.threads import thread_map
from linfit.training.distributions import Tally, distributions, level_shares, tally


def measure_terms(fit: Fit, problem: Problem, described: Collection[str] = ()) -> Fit:
    """In one pass, which also finds the distributions of the `described` features."""
    # Outputs often share their terms but for the coefficients, and interactions share their parts.
    shapes = {term.shape: term for term in fit.terms}
    parts = {
        shape: {name: term.split(name) for name in sorted(term.columns)}
        for shape, term in shapes.items()
        if len(term.conditions) + (term.column is not None) > 1 and len(term.columns) > 1
    }
    shapes |= {t.shape: t for found in parts.values() for pair in found.values() for t in pair}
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
            Margin(name, measured[own.shape][1], measured[others.shape][1]) for name, (own, others) in found.items()
        )
        for shape, found in parts.items()
    }

    def with_measures(term: Term) -> Term:
        support, mean, variance = measured[term.shape]
        size, spread = term.coefficient, variance**0.5
        own = margins.get(term.shape, ())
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
