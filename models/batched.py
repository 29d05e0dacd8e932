"""Thousands of small unpenalised regressions at once, for `by`. One at a time, nearly all the work is Python's own.

Arrays are groups × rows (× columns), padded with rows of zeros. Each answer is certified, and a group that is
ill-conditioned or does not converge is left to the estimator's own solver.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.families import Family, Pinball
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Fit, Output, Term
from linfit.models.base.threads import ahead
from linfit.models.design import DesignColumns
from linfit.models.linear import IMBALANCED, LAD, LINEAR, QUANTILE
from linfit.models.solvers.solution import TOLERANCE

_MIN_GROUPS, _MAX_ROWS, _MAX_WIDTH = 100, 2000, 40
_BATCH_CELLS = 2**18  # so that a batch stays in cache
_LEAST_EIGENVALUE = 1e-5  # of a group's correlation matrix
_NEWTON_STEPS = 25

# Groups of about one size: their positions, design matrices, targets, and weights that add up to 1.
Batch = tuple[IntArray, FloatArray, FloatArray, FloatArray]
# Each group's coefficients, objective and relative gap.
Answers = tuple[FloatArray, FloatArray, FloatArray]


def fit_together(
    problem: Problem, estimator: Estimator, options: Options, groups: Sequence[IntArray]
) -> dict[int, Fit]:
    """Fits, with their terms measured, by position in `groups`: for as many of them as this can do."""
    given = vars(options)
    if estimator not in (QUANTILE, LAD, IMBALANCED, LINEAR) or len(groups) < _MIN_GROUPS:
        return {}
    if given["alpha"] or given["positive"] or given.get("method") or {0, 1} & {*options.quantiles()}:
        return {}
    if not given["fit_intercept"] or len(terms := DesignColumns(problem, intercept=True).terms) > _MAX_WIDTH:
        return {}

    @np.errstate(all="ignore")
    def of_batch(batch: Batch) -> dict[int, Fit]:
        members, X, y, weights = batch
        fits: dict[int, Fit] = {}
        # A level that a group lacks gets no term there.
        present = X.any(axis=1) | np.array([term.column is not None for term in terms])
        patterns, kinds = np.unique(present, axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            # NumPy 2.0.0 gives `kinds` as a column.
            some, own = kinds.ravel() == kind, [terms[j] for j in np.flatnonzero(pattern)]
            found = _fits(options.family(), own, X[some][:, :, pattern], y[some], weights[some])
            positions = members[some].tolist()
            fits |= {positions[at]: fit for at, fit in found}
        return fits

    return {
        position: fit for fits in ahead(of_batch, _batches(problem, terms, groups)) for position, fit in fits.items()
    }


def _batches(problem: Problem, terms: Sequence[Term], groups: Sequence[IntArray]) -> Iterator[Batch]:
    sizes = np.array([len(rows) for rows in groups])
    left = np.argsort(-sizes, kind="stable")[np.count_nonzero(sizes > _MAX_ROWS) :]
    while len(left):
        longest = sizes[left[0]]
        members, left = np.split(left, [max(1, _BATCH_CELLS // (longest * len(terms)))])
        is_real = np.arange(longest) < sizes[members, None]
        # Padding repeats a group's own rows, so that its targets are ones that the loss accepts.
        rows = np.repeat([groups[member][0] for member in members], longest).reshape(is_real.shape)
        rows[is_real] = np.concatenate([groups[member] for member in members])
        frame = problem.frame.take(rows.ravel())
        evaluator, given = Evaluator(frame, problem.fill), problem.weights(frame)
        X = np.stack([evaluator.basis(term) for term in terms], axis=1, dtype=float).reshape(*rows.shape, -1)
        weights = is_real * (1.0 if given is None else given.reshape(rows.shape))
        yield members, X, problem.targets(frame).reshape(rows.shape), weights / weights.sum(axis=1, keepdims=True)


def _fits(
    family: Family, terms: Sequence[Term], X: FloatArray, y: FloatArray, weights: FloatArray
) -> Iterator[tuple[int, Fit]]:
    means = _sums(weights, X)
    means[:, 0] = 0.0
    X = X - means[:, None]
    spreads = np.sqrt(_sums(weights, X * X))
    X = np.nan_to_num(X / spreads[:, None] * (weights > 0)[:, :, None], posinf=0.0, neginf=0.0)
    is_regular = np.linalg.eigvalsh(_gram(weights, X))[:, 0] > _LEAST_EIGENVALUE
    kept = np.flatnonzero(is_regular & (spreads > 1e-6 * np.abs(means)).all(axis=1))
    if not len(kept):
        return
    X, y, weights, means, spreads = (values[kept] for values in (X, y, weights, means, spreads))
    parts = family.outputs()
    try:
        answers = [(_simplex if isinstance(part, Pinball) else _newton)(part, X, y, weights) for part in parts.values()]
    except np.linalg.LinAlgError:
        return
    coefs, objectives, gaps = (np.stack(side, axis=1) for side in zip(*answers, strict=True))
    coefs /= spreads[:, None]
    coefs[:, :, 0] -= (coefs * means[:, None]).sum(axis=2)
    means[:, 0], spreads[:, 0] = 1.0, 0.0
    measured = np.stack([coefs + 0.0, coefs * means[:, None], np.abs(coefs) * spreads[:, None]], axis=3).tolist()
    supports = np.where([bool(term.conditions) for term in terms], means.clip(max=1.0), 1.0).tolist()
    totals, worst = objectives.sum(axis=1).tolist(), gaps.max(axis=1).clip(min=0.0)
    for k in np.flatnonzero(worst <= TOLERANCE / 10).tolist():
        outputs = (
            Output(name, tuple(map(_measured, terms, supports[k], of_output)))
            for name, of_output in zip(parts, measured[k], strict=True)
        )
        yield kept[k], Fit(tuple(outputs), family.link, totals[k], float(worst[k]))


def _measured(term: Term, support: float, figures: Sequence[float]) -> Term:
    coefficient, mean, importance = figures
    return Term(coefficient, term.conditions, term.column, support, mean, importance)


def _sums(values: FloatArray, X: FloatArray) -> FloatArray:
    return (values[:, None] @ X)[:, 0]


def _times(X: FloatArray, coef: FloatArray) -> FloatArray:
    return (X @ coef[:, :, None])[:, :, 0]


def _gram(weights: FloatArray, X: FloatArray) -> FloatArray:
    return (X * weights[:, :, None]).transpose(0, 2, 1) @ X


def _newton(family: Family, X: FloatArray, y: FloatArray, weights: FloatArray) -> Answers:
    """Full steps from the constant model. Where the loss has no minimum, the steps never become short."""
    coef = np.zeros((len(X), X.shape[2]))
    coef[:, 0] = [family.constant(mean) for mean in (weights * y).sum(axis=1).tolist()]
    for _ in range(_NEWTON_STEPS):
        values, slopes, curvatures = family.derivatives(y, _times(X, coef))
        gradient, hessian = _sums(weights * slopes, X), _gram(weights * curvatures, X)
        step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
        objectives, shifts = (weights * values).sum(axis=1), np.abs(_times(X, step)).max(axis=1)
        gains = 0.5 * (gradient * step).sum(axis=1) / objectives
        gaps = gains / np.array([family.curvature_kept(shift) for shift in shifts.tolist()])
        is_settled = (gains < 1e-18) & (objectives > 0) & ((shifts < 1e-4) | (family.link == "identity"))
        if (is_settled | np.isnan(gains)).all():
            break
        coef -= step * ~is_settled[:, None]
    return coef, objectives, np.where(is_settled, gaps, np.inf)


def _simplex(family: Family, X: FloatArray, y: FloatArray, weights: FloatArray) -> Answers:
    """From vertex to vertex, each time to the lowest point along the edge (Barrodale and Roberts 1974)."""
    assert isinstance(family, Pinball)
    level, (count, rows, width) = family.quantile, X.shape
    y = y - (origin := y[:, :1])
    # Ties would stall the descent. The vertex that it ends on is then judged on the true targets.
    noise = 1e-10 * (weights * np.abs(y)).sum(axis=1, keepdims=True) * np.random.default_rng(0).random(rows)
    # The first basis is of stand-in rows, which fix a coefficient at 0 and cost nothing to leave.
    corners, basis = np.tile(np.eye(width), (count, 1, 1)), np.full((count, width), rows)
    duals, targets = np.full((count, rows + 1), np.nan), np.pad(y + noise, [(0, 0), (0, 1)])
    padded, live = np.pad(weights, [(0, 0), (0, 1)]), np.arange(count)
    for _ in range(10 * width + 20):
        at, own, inverse = np.arange(len(live)), X[live], np.linalg.inv(corners[live])
        held, w = basis[live], padded[live]
        residuals = targets[live]
        residuals[:, :rows] -= _times(own, _times(inverse, targets[live[:, None], held]))
        slopes = w * (level - (residuals < 0))
        slopes[at[:, None], held] = 0.0
        basic, limits = -_sums(_sums(slopes[:, :rows], own), inverse), w[at[:, None], held]
        excess = np.maximum(basic - level * limits, (level - 1) * limits - basic)
        leaving = np.where(held == rows, np.inf, excess).argmax(axis=1)
        is_done = (excess[at, leaving] <= 1e-12 * limits[at, leaving]) & (held < rows).all(axis=1)
        # How fast each row's residual falls along the edge, and where it changes sign.
        rates = _times(own, inverse[at, :, leaving] * np.where(basic[at, leaving] > 0, -1.0, 1.0)[:, None])
        steps = residuals[:, :rows] / rates
        order = np.where((steps > 0) & (slopes[:, :rows] != 0), steps, np.inf).argsort(axis=1)
        rises = np.take_along_axis(w[:, :rows] * np.abs(rates), order, axis=1).cumsum(axis=1)
        entering = order[at, (rises > excess[at, leaving, None] * (1 - 1e-12)).argmax(axis=1)]
        slopes[at[:, None], held] = basic
        duals[live[is_done]] = slopes[is_done]
        live, leaving, entering = live[~is_done], leaving[~is_done], entering[~is_done]
        if not len(live):
            break
        basis[live, leaving], corners[live, leaving] = entering, X[live, entering]
    on_plane = np.take_along_axis(np.pad(y, [(0, 0), (0, 1)]), basis, axis=1)
    coef = np.linalg.solve(corners, on_plane[:, :, None])[:, :, 0]
    scores = _times(X, coef)
    objectives = (weights * family.losses(y, scores)).sum(axis=1)
    gaps = np.abs(1 - (duals[:, :rows] * y).sum(axis=1) / objectives)
    coef[:, 0] += origin[:, 0]
    return coef, objectives, gaps
