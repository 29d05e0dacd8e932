"""The constant prediction that metrics are set beside."""

import numpy as np

from linfit.models.base.estimator import Options, Problem
from linfit.models.base.frame import Frame
from linfit.models.base.scores import apply_link

# Out of memory, the constant is taken from about this many evenly spaced rows.
_BASELINE_ROWS = 1_000_000


def best_constant(problem: Problem, options: Options) -> tuple[float, ...]:
    """Shaped like a row of predictions."""
    step = 1 if isinstance(problem.source, Frame) else max(1, problem.source.rows // _BASELINE_ROWS)

    def thinned(frame: Frame) -> np.ndarray:
        weights = problem.weights(frame)
        return np.array([values[::step] for values in (problem.targets(frame), weights) if values is not None])

    targets, *given = np.hstack(list(problem.source.map(thinned)))
    weights = given[0] if given else None
    if problem.classes:
        totals = np.bincount(targets.astype(np.intp), weights, len(problem.classes))
        return tuple((totals / totals.sum()).tolist())
    family = options.family()
    scores = [part.best_constant(targets, weights) for part in family.outputs().values()]
    return tuple(apply_link(family.link, np.array([scores]))[0].tolist())
