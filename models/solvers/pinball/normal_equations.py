"""Solving (Aᵀ·diag(weights)·A + diag(l2))·x = b over the free columns, with zeros in the others."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from linfit.models.errors import SolverError
from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.pinball.program import Program
from linfit.models.solvers.triangular import inverse_of_lower

Solve = Callable[[FloatArray], FloatArray]

# Where the optimum is not unique the equations become singular. A ridge only damps the step there.
_RIDGES = (1e-15, 1e-13, 1e-10, 1e-6)


def normal_solver(program: Program, weights: FloatArray, careful: bool) -> Solve:
    if not careful:
        return gram_solver(program.gram(weights), program.l2, program.free)
    # A QR factor keeps the digits that forming the product would lose.
    free = program.free
    rows = np.vstack([program.to_array() * np.sqrt(weights)[:, None], np.diag(np.sqrt(program.l2))])[:, free]
    lengths = np.linalg.norm(rows, axis=0)
    factor = np.linalg.qr(np.vstack([rows / lengths, 1e-14 * np.eye(len(lengths))]), mode="r")
    root = np.zeros((len(lengths), len(free)))
    root[:, free] = inverse_of_lower(factor.T) / lengths
    return lambda right: (root @ right) @ root


def gram_solver(gram: FloatArray, l2: FloatArray, free: BoolArray) -> Solve:
    diagonal = gram.diagonal() + l2
    unit = np.divide(1.0, np.sqrt(diagonal), out=np.zeros(len(gram)), where=free & (diagonal > 0))
    scaled = gram * unit * unit[:, None]
    for ridge in _RIDGES:
        scaled.flat[:: len(gram) + 1] = 1 + ridge * len(gram)
        with suppress(np.linalg.LinAlgError):
            root = inverse_of_lower(np.linalg.cholesky(scaled)) * unit
            return lambda right: (root @ right) @ root
    raise SolverError("The columns' products cannot be factored. Look for extreme values, and rescale them.")
