"""Two ways to solve (Aᵀ·diag(weights)·A + diag(l2))·step = vector."""

from collections.abc import Callable

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.hinges import Hinges
from linfit.models.solvers.system import System, units_of
from linfit.models.solvers.triangular import inverse_of_lower

Solve = Callable[[FloatArray], FloatArray]
Factoring = Callable[[Hinges, FloatArray], Solve]


def by_gram(problem: Hinges, weights: FloatArray) -> Solve:
    return System(*problem.curvature(weights), problem.movable).solve


def by_qr(problem: Hinges, weights: FloatArray) -> Solve:
    """Several times slower, but it keeps the directions that a Gram matrix loses to rounding."""
    root = np.vstack([problem.to_array() * np.sqrt(weights)[:, None], np.diag(np.sqrt(problem.l2))])
    unit = units_of(np.einsum("ij,ij->j", root, root), problem.movable)
    upper = np.linalg.qr(np.vstack([root * unit, 1e-13 * np.eye(len(unit))]), mode="r")
    whitener = inverse_of_lower(np.transpose(upper))
    return lambda vector: unit * (whitener @ (unit * vector) @ whitener)
