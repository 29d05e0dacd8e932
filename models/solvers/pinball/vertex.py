"""A short cut for small problems with no penalty: the simplex method's answer, if it is the only optimum."""

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.finish import Candidate, rounded
from linfit.models.solvers.pinball.simplex import least_deviations
from linfit.models.solvers.pinball.task import Task
from linfit.models.solvers.rows import Block, weights_of
from linfit.models.solvers.solution import TOLERANCE

# Pivots grow with the columns, and the interior point's steps hardly do.
_MAX_WIDTH = 16
# A held row whose dual value is this near a slope could leave the plane at no cost.
_CLEAR_OF_SLOPES = 1 - 1e-7


def only_optimum(task: Task, block: Block, origin: FloatArray) -> Candidate | None:
    """None leaves the rows to the interior point, which ends inside a range of optima and not at its edge."""
    needed = task.data.needed
    if not task.is_plain or len(needed) > _MAX_WIDTH or not needed.any():
        return None
    X, weights = block.X.to_array().T[needed].T, weights_of(block)
    # max(q·r, (q − 1)·r) = ½|r| + (q − ½)·r
    halves, tilts = 0.5 * weights, (task.loss.quantile - 0.5) * weights
    found = least_deviations(X, block.y, halves, origin[needed], tilts @ X)
    if found is None or not (np.abs(found.duals[found.held]) < _CLEAR_OF_SLOPES * halves[found.held]).all():
        return None
    duals = tilts + found.duals
    coef: FloatArray = np.zeros(len(needed))
    coef[needed] = found.coef
    rounding = task.rounding(coef)
    coef = rounded(coef, 0.2 * rounding / task.data.scale)
    residuals = block.y - block.X.times(coef)
    objective, gap = task.objective(block, coef, residuals), task.hinges(block, coef, residuals).gap(duals, rounding)
    if not task.relative_gap(gap, objective) <= TOLERANCE:
        return None
    return Candidate(coef, objective, gap, None, np.arange(len(block)), duals, found.pivots)
