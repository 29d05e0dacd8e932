"""Cholesky factors and linear systems in a Gram matrix, without SciPy, whose import outlasts most fits."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.errors import SolverError
from linfit.models.solvers.rows import Gram

# A smaller ridge than the second would leave too few digits in a solve.
_RIDGES = (0.0, 1e-10, 1e-7)
_NOISE_PIVOT = 3e-7
REGULAR_PIVOT = 1e-5
_DIRECT_SIZE = 32
# From this width on, one factorisation kept for several solves beats repeating LAPACK's LU.
_FACTOR_WIDTH = 250
_MAX_LU_WIDTH = 1000


def ridged_cholesky(matrix: FloatArray) -> FloatArray:
    """The lower factor of a semi-definite matrix with a diagonal near 1, plus a small ridge if it is singular."""
    for ridge in _RIDGES:
        with suppress(np.linalg.LinAlgError):
            factor = np.linalg.cholesky(matrix + ridge * np.eye(len(matrix)) if ridge else matrix)
            if factor.diagonal().min(initial=1.0) > _NOISE_PIVOT:
                return factor
    raise SolverError("The columns' products cannot be factored. Look for extreme values, and rescale them.")


def is_regular(gram: FloatArray) -> bool:
    """Whether every column stands clear of the span of the earlier ones, relative to its own length."""
    try:
        return bool((np.linalg.cholesky(gram).diagonal() > REGULAR_PIVOT * np.sqrt(gram.diagonal())).all())
    except np.linalg.LinAlgError:
        return False


def cholesky_of_root(root: FloatArray, ridge: float = 1e-11) -> FloatArray:
    """The lower factor of rootᵀ·root, for columns of length near 1, without forming that product."""
    upper = np.asarray(np.linalg.qr(np.vstack([root, ridge * np.eye(root.shape[1])]), mode="r"))
    return upper.T * np.sign(upper.diagonal())


def inverse_of_lower(factor: FloatArray) -> FloatArray:
    """By halves, so that the work is matrix products: several times faster than a general inverse."""
    if len(factor) <= _DIRECT_SIZE:
        # The transpose is upper triangular, so LAPACK has nothing to pivot.
        return np.linalg.inv(factor.T).T
    half = len(factor) // 2
    inverse = np.zeros_like(factor)
    inverse[:half, :half] = top = inverse_of_lower(factor[:half, :half])
    inverse[half:, half:] = bottom = inverse_of_lower(factor[half:, half:])
    inverse[half:, :half] = -bottom @ (factor[half:, :half] @ top)
    return inverse


def units_of(squares: FloatArray, movable: BoolArray | bool = True) -> FloatArray:
    """What scales each column to a length of 1; 0 for one that is empty or may not move."""
    return (movable & (squares > 0)) / np.sqrt(np.maximum(squares, 1e-300))


class System:
    """gram·x = vector, with x = 0 for the columns that are empty or not `movable`.

    The matrix is scaled to a diagonal of 1 + `ridge`. The columns past `gram.left` are orthogonal to each other. They
    are eliminated first, so a thousand of them cost less than a hundred others.
    """

    def __init__(self, gram: Gram, movable: BoolArray | bool = True, ridge: float = 2e-15) -> None:
        left, self._unit = gram.left, units_of(gram.diagonal, movable)
        unit = self._unit
        head, self._pivot = left.shape[1], 1 + ridge
        scaled = left * unit[:head]
        scaled *= unit[:, None]
        self._head, self._border = scaled[:head], scaled[head:]
        self._head.flat[:: head + 1] = self._pivot
        if len(self._border):
            self._head -= self._border.T @ self._border / self._pivot

    def has_pivots_above(self, least: float) -> bool:
        """Whether the scaled matrix has a Cholesky factor, with no smaller number on its diagonal."""
        try:
            return bool(np.linalg.cholesky(self._head).diagonal().min(initial=1.0) > least)
        except np.linalg.LinAlgError:
            return False

    def solve(self, vector: FloatArray) -> FloatArray:
        scaled = self._unit * vector
        if not len(self._border):
            return self._unit * self._solve_head(scaled)
        rest = scaled[len(self._head) :] / self._pivot
        head = self._solve_head(scaled[: len(self._head)] - rest @ self._border)
        return self._unit * np.concatenate([head, rest - self._border @ head / self._pivot])

    def _solve_head(self, vector: FloatArray) -> FloatArray:
        if len(vector) < _FACTOR_WIDTH or self._whitener is None:
            with suppress(np.linalg.LinAlgError):
                return np.linalg.solve(self._head, vector)
            # Rounding can cancel so small a ridge, and leave a pivot of exactly zero.
            return np.linalg.lstsq(self._head, vector)[0]
        return self._whitener @ vector @ self._whitener

    @cached_property
    def _whitener(self) -> FloatArray | None:
        factor = ridged_cholesky(self._head)
        # A singular matrix factors only with a larger ridge, which would leave the equations further from holding.
        is_ridged = factor[0, 0] ** 2 >= self._head[0, 0] + 1e-11
        return None if is_ridged and len(factor) <= _MAX_LU_WIDTH else inverse_of_lower(factor)
