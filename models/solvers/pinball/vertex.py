"""A short cut for small problems with no penalty: the simplex method's answer, if it is the only optimum."""

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.finish import Candidate, rounded
from linfit.models.solvers.pinball.simplex import best_vertex
from linfit.models.solvers.pinball.task import Task
from linfit.models.solvers.rows import Block
from linfit.models.solvers.solution import TOLERANCE

# Pivots grow with the columns, and the interior point's steps hardly do.
_MAX_WIDTH = 16


def only_optimum(task: Task, block: Block, origin: FloatArray) -> Candidate | None:
    """None leaves the rows to the interior point, which ends inside a range of optima and not at its edge."""
    needed = task.data.needed
    if not task.is_plain or len(needed) > _MAX_WIDTH or not needed.any():
        return None
    found = best_vertex(block, needed, origin, task.loss.quantile)
    if found is None or not found.is_only_optimum:
        return None
    rounding = task.rounding(found.coef)
    coef, duals = rounded(found.coef, 0.2 * rounding / task.data.scale), found.duals
    residuals = block.y - block.X.times(coef)
    objective, gap = task.objective(block, coef, residuals), task.hinges(block, coef, residuals).gap(duals, rounding)
    if not task.relative_gap(gap, objective) <= TOLERANCE:
        return None
    return Candidate(coef, objective, gap, None, np.arange(len(block)), duals, found.pivots)
