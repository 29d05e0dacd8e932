"""cvxpy, for a small smooth problem on which Newton's method fell short. Its answer faces the same certificate."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.constraints import Constraints
from linfit.models.solvers.losses import Imbalanced, Logistic, SquaredExcess
from linfit.models.solvers.newton import Newton
from linfit.models.solvers.rows import weights_of

_MAX_CELLS = 300_000


def minimize_with_cvxpy(problem: Newton, constraints: Constraints) -> FloatArray | None:
    """None if the problem is too large, its loss is not written out here, or cvxpy finds nothing."""
    rows, loss, penalty = problem.rows, problem.loss, problem.penalty
    if rows.count * rows.width > _MAX_CELLS or not isinstance(loss, Imbalanced | Logistic | SquaredExcess):
        return None
    import cvxpy as cp

    block = rows.sample(rows.count)
    weights = weights_of(block)
    # In units that make the variables and the objective about 1.
    size = problem.baseline or 1.0
    unit, variables = problem.needed * np.sqrt(size / problem.metric), cp.Variable(rows.width)
    coef, prediction = cp.multiply(unit, variables), (block.X.to_array() * unit) @ variables
    values: Any
    if isinstance(loss, Logistic):
        values = cp.logistic(cp.multiply(1 - 2 * block.y, prediction)) / size
    elif isinstance(loss, SquaredExcess):
        scales = np.sqrt(loss.zone.costs(block.y) / size)
        errors = cp.abs(cp.multiply(scales, prediction - block.y))
        values = cp.square(cp.pos(errors - scales * loss.zone.half_widths(block.y)))
    else:
        excess = (prediction - block.y) / np.sqrt(2 * size)
        values = loss.factor * cp.square(cp.pos(excess)) + cp.square(cp.neg(excess))
    cost = (penalty.l1 * unit) @ cp.abs(variables) + (0.5 * penalty.l2 * unit**2) @ cp.square(variables)
    limits = [cp.multiply(penalty.nonnegative, variables) >= 0]
    for sign, bounds in ((1, constraints.upper), (-1, constraints.lower)):
        if (finite := np.isfinite(bounds)).any():
            limits.append(sign * (constraints.matrix[finite] @ coef - bounds[finite]) <= 0)
    with suppress(cp.SolverError, ValueError), warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(weights / weights.sum() @ values + cost / size), limits).solve(solver=cp.CLARABEL)
    if variables.value is None:
        return None
    return np.maximum(unit * variables.value, np.where(penalty.nonnegative, 0.0, -np.inf))
