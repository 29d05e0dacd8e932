"""The exact minimum of ½·wᵀHw − linear·w + penalty(w), under a few linear constraints."""

import numpy as np

from linfit.models.solvers.active_set import ActiveSet
from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.constraints import Constraints, QuadraticSolution
from linfit.models.solvers.solution import Penalty

_MAX_EXCHANGES = 5
_MAX_EXCHANGE_SIZE = 128  # beyond this, arithmetic outweighs the walk's overhead, and the walk does less of it
_ROUNDING = 1e-14
_REGULAR_PIVOT = 1e-5


def minimize_quadratic(
    hessian: FloatArray,
    linear: FloatArray,
    penalty: Penalty,
    start: FloatArray | None = None,
    constraints: Constraints | None = None,
) -> QuadraticSolution:
    """H is positive semi-definite. `start` must respect the sign bounds; it or `point_inside` must respect them all.

    A column that adds nothing to earlier ones, and starts at zero, stays at exactly zero.
    """
    width = len(linear)
    constraints = constraints or Constraints.none(width)
    diagonal = hessian.diagonal() + penalty.l2
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scaled = hessian * unit * unit[:, None]
    scaled.flat[:: width + 1] = diagonal > 0
    matrix = constraints.matrix * unit
    lengths = np.sqrt((matrix * matrix).sum(axis=1))
    lengths[lengths == 0] = 1.0
    problem = (
        scaled,
        linear * unit,
        Penalty(penalty.l1 * unit, np.zeros(width), penalty.nonnegative),
        Constraints(matrix / lengths[:, None], constraints.lower / lengths, constraints.upper / lengths),
    )
    start = np.zeros(width) if start is None else start / unit
    found = _by_exchange(*problem, start) or ActiveSet(*problem).solve(start)
    return QuadraticSolution(found.coef * unit, found.multipliers / lengths, found.violation)


def _by_exchange(
    hessian: FloatArray, linear: FloatArray, penalty: Penalty, rows: Constraints, start: FloatArray
) -> QuadraticSolution | None:
    """Guess which coefficients and constraints are active, solve, and change every wrong guess at once.

    From a good start that takes one solve. It gives up where it cycles or meets a singular system.
    """
    width, count = len(linear), len(rows.matrix)
    if width + count > _MAX_EXCHANGE_SIZE:
        return None
    # The unknowns are the coefficients, then the multipliers. Each is 0, or its row of `system` is at a limit.
    system = np.zeros((width + count, width + count))
    system[:width, :width], system[:width, width:], system[width:, :width] = -hessian, -rows.matrix.T, rows.matrix
    offset = np.concatenate([linear, np.zeros(count)])
    low = np.concatenate([np.where(penalty.nonnegative, -np.inf, -penalty.l1), rows.lower])
    high = np.concatenate([penalty.l1, rows.upper])
    sides = np.concatenate([np.sign(start), rows.sides_reached(start) if count else []])
    sides[low == high] = 1.0
    for _ in range(_MAX_EXCHANGES):
        active, unknowns = sides.nonzero()[0], np.zeros(width + count)
        limits = np.where(sides > 0, high, low)[active]
        face = system.take(active, axis=0).take(active, axis=1)
        try:
            unknowns[active] = np.linalg.solve(face, limits - offset[active])
            values = system @ unknowns + offset
            urges = unknowns + values
            wanted = np.where((urges > high) | (low == high), 1.0, -1.0 * (urges < low))
            if (wanted != sides).any():
                sides = wanted
                continue
            free = np.searchsorted(active, width)
            is_regular = np.linalg.cholesky(-face[:free, :free]).diagonal().min(initial=1.0) > _REGULAR_PIVOT
        except np.linalg.LinAlgError:
            return None
        coef = unknowns[:width]
        size = np.abs(coef).sum() + np.abs(linear).max(initial=0.0)
        violation = float(np.abs(values[active] - limits).max(initial=0.0) / size) if size else 0.0
        is_sound = is_regular and violation <= _ROUNDING and ((unknowns * sides >= 0) | (low == high)).all()
        return QuadraticSolution(coef, unknowns[width:], violation) if is_sound else None
    return None
