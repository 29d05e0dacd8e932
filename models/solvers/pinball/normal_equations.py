"""Two ways to solve (Aᵀ·diag(weights)·A + diag(l2))·step = vector, for a semi-definite matrix in any units."""

from collections.abc import Callable

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.pinball.hinges import Hinges
from linfit.models.solvers.triangular import inverse_of_lower, ridged_cholesky

Solve = Callable[[FloatArray], FloatArray]
Factoring = Callable[[Hinges, FloatArray], Solve]

# From this width on, one factorisation kept for several solves beats repeating LAPACK's LU.
_FACTOR_WIDTH = 150
_MAX_LU_WIDTH = 1000


def by_gram(problem: Hinges, weights: FloatArray) -> Solve:
    return linear_solver(problem.curvature(weights), problem.movable)


def by_qr(problem: Hinges, weights: FloatArray) -> Solve:
    """Several times slower, but it keeps the directions that a Gram matrix loses to rounding."""
    root = np.vstack([problem.to_array() * np.sqrt(weights)[:, None], np.diag(np.sqrt(problem.l2))])
    unit = _units(np.einsum("ij,ij->j", root, root), problem.movable)
    upper = np.linalg.qr(np.vstack([root * unit, 1e-13 * np.eye(len(unit))]), mode="r")
    return _whitened(inverse_of_lower(np.transpose(upper)), unit)


def linear_solver(matrix: FloatArray, movable: BoolArray, ridge: float = 2e-15) -> Solve:
    """It overwrites `matrix`. Columns that are not `movable` get zero."""
    unit = _units(matrix.diagonal(), movable)
    matrix *= unit
    matrix *= unit[:, None]
    matrix.flat[:: len(matrix) + 1] = 1 + ridge
    if len(matrix) >= _FACTOR_WIDTH:
        factor = ridged_cholesky(matrix)
        # A singular matrix factors only with a larger ridge, which would leave the dual equations unbalanced.
        if len(matrix) > _MAX_LU_WIDTH or factor[0, 0] ** 2 < matrix[0, 0] + 1e-11:
            return _whitened(inverse_of_lower(factor), unit)
    return lambda vector: unit * np.linalg.solve(matrix, unit * vector)


def _units(squares: FloatArray, movable: BoolArray) -> FloatArray:
    return (movable & (squares > 0)) / np.sqrt(np.maximum(squares, 1e-300))


def _whitened(whitener: FloatArray, unit: FloatArray) -> Solve:
    return lambda vector: unit * (whitener @ (unit * vector) @ whitener)
