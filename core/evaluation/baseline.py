"""The constant prediction that metrics are set beside."""

import numpy as np

from linfit.evaluation.names import FACTOR
from linfit.models.base.estimator import Options, Problem
from linfit.models.base.frame import Frame

# Out of memory, the constant is taken from about this many evenly spaced rows.
_BASELINE_ROWS = 1_000_000
_EXPECTILE_STEPS = 50


def best_constant(problem: Problem, options: Options) -> tuple[float, ...]:
    """The target's quantiles, its mean or expectile, or the shares of the classes."""
    step = 1 if isinstance(problem.source, Frame) else max(1, problem.source.rows // _BASELINE_ROWS)

    def thinned(frame: Frame) -> np.ndarray:
        weights = problem.weights(frame)
        return np.array([values[::step] for values in (problem.targets(frame), weights) if values is not None])

    targets, *given = np.hstack(list(problem.source.map(thinned)))
    weights = given[0] if given else None
    if problem.classes:
        totals = np.bincount(targets.astype(np.intp), weights, len(problem.classes))
        return tuple((totals / totals.sum()).tolist())
    if quantiles := options.quantiles():
        return tuple(np.quantile(targets, quantiles, weights=weights, method="inverted_cdf").tolist())
    level, factor = float(np.average(targets, weights=weights)), getattr(options, FACTOR, None) or 1
    # Reweighting is Newton's method on the imbalanced loss, and ends when no row changes side.
    for _ in range(_EXPECTILE_STEPS if factor != 1 else 0):
        sides = np.where(targets < level, factor, 1.0)
        previous, level = level, float(np.average(targets, weights=sides if weights is None else sides * weights))
        if level == previous:
            break
    return (level,)
