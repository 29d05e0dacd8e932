"""Cholesky factors with NumPy alone, since importing SciPy takes longer than most fits."""

from contextlib import suppress

import numpy as np

from linfit.models.errors import SolverError
from linfit.models.solvers.arrays import FloatArray

# A smaller ridge than the second would leave too few digits in a solve.
_RIDGES = (0.0, 1e-10, 1e-7)
_NOISE_PIVOT = 3e-7
_ROOT_RIDGE = 1e-11
REGULAR_PIVOT = 1e-5
_DIRECT_SIZE = 32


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


def cholesky_of_root(root: FloatArray) -> FloatArray:
    """The lower factor of rootᵀ·root, for columns of length near 1, without forming that product."""
    upper = np.asarray(np.linalg.qr(np.vstack([root, _ROOT_RIDGE * np.eye(root.shape[1])]), mode="r"))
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
