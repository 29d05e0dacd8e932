"""The exact minimum of ½·wᵀHw − linear·w + penalty(w), under a few linear constraints."""

import numpy as np

from linfit.models.solvers.active_set import ActiveSet
from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.constraints import Constraints, Quadratic, QuadraticSolution
from linfit.models.solvers.pivoting import Complementarity, pivot
from linfit.models.solvers.solution import Penalty
from linfit.models.solvers.triangular import is_regular

_MAX_PIVOTING_SIZE = 128  # beyond this, arithmetic outweighs the walk's overhead, and the walk does less of it
_ROUNDING = 1e-14


def minimize_quadratic(
    hessian: FloatArray,
    linear: FloatArray,
    penalty: Penalty,
    start: FloatArray | None = None,
    constraints: Constraints | None = None,
    least_scale: FloatArray | float = 0.0,
    from_start: bool = False,
    root: FloatArray | None = None,
) -> QuadraticSolution:
    """H is positive semi-definite. `start` must respect the sign bounds; it or `point_inside` must respect them all.

    A column that adds nothing to earlier ones, and starts at zero, stays at exactly zero.
    Columns are scaled by H's diagonal, or by `least_scale` where that is larger.
    `from_start` puts w − start in place of w outside the penalty, which keeps the digits of a small step.
    Given a `root` with H = rootᵀ·root, it factors that, which is slower but tells far closer columns apart.
    """
    width = len(linear)
    constraints = constraints or Constraints.none(width)
    diagonal = hessian.diagonal() + penalty.l2
    squares = np.maximum(diagonal, least_scale)
    unit = 1 / np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = hessian * unit * unit[:, None]
    scaled.flat[:: width + 1] = diagonal * unit * unit
    matrix = constraints.matrix * unit
    lengths = np.sqrt((matrix * matrix).sum(axis=1))
    lengths[lengths == 0] = 1.0
    start = np.zeros(width) if start is None else start
    origin = start if from_start else np.zeros(width)
    problem = Quadratic(
        scaled,
        (linear - penalty.l2 * origin) * unit,
        origin / unit,
        penalty.l1 * unit,
        penalty.nonnegative,
        Constraints(matrix / lengths[:, None], constraints.lower / lengths, constraints.upper / lengths),
        None if root is None else np.vstack([root, np.diag(np.sqrt(penalty.l2))]) * unit,
    )
    found = _by_pivoting(problem, start / unit) or ActiveSet(problem).solve(start / unit)
    if len(matrix):
        # Constraints can force a coefficient to zero, and a solve gets there only to rounding.
        is_bound = matrix.any(axis=0)
        found.coef[is_bound & (np.abs(found.coef) <= _ROUNDING * problem.size(found.coef[is_bound]))] = 0.0
    return QuadraticSolution(found.coef * unit, found.multipliers / lengths, found.violation)


def _by_pivoting(problem: Quadratic, start: FloatArray) -> QuadraticSolution | None:
    """The optimum, if block pivoting finds it to full precision and no column that it uses depends on others."""
    rows = problem.constraints
    width, count = len(start), len(rows.matrix)
    if width + count > _MAX_PIVOTING_SIZE or problem.root is not None:
        return None
    # The unknowns are the coefficients, then the multipliers. Their values are the downhill slopes, then the rows.
    system = np.zeros((width + count, width + count))
    system[:width, :width] = problem.hessian
    system[:width, width:], system[width:, :width] = rows.matrix.T, -rows.matrix
    origin = np.concatenate([problem.origin, np.zeros(count)])
    at_origin = np.concatenate([problem.linear, rows.matrix @ problem.origin])
    low = np.concatenate([np.where(problem.nonnegative, -np.inf, -problem.l1), rows.lower])
    high = np.concatenate([problem.l1, rows.upper])
    sides = np.concatenate([np.sign(start), rows.sides_reached(start) if count else []])
    if (found := pivot(Complementarity(system, at_origin, origin, low, high), sides)) is None:
        return None
    (unknowns, values), free = found, sides[:width].nonzero()[0]
    size, errors = problem.size(unknowns[:width]), (values - np.where(sides > 0, high, low))[sides != 0]
    violation = float(np.abs(errors).max(initial=0.0) / size) if size else 0.0
    if violation <= _ROUNDING and is_regular(problem.hessian.take(free, axis=0).take(free, axis=1)):
        return QuadraticSolution(unknowns[:width], unknowns[width:], violation)
    return None
