"""Solvers square numbers and add them up, so training refuses those whose squares overflow or vanish."""

from collections.abc import Callable, Mapping

import numpy as np

from linfit.models.errors import DataError
from linfit.models.frame import Column
from linfit.models.solvers.arrays import FloatArray

LARGEST = 1e100


def is_moderate(matrix: FloatArray) -> bool:
    """In one pass: whether all numbers are surely finite and within the limits. False calls for a closer look."""
    squares = np.einsum("ij,ij->j", matrix, matrix)
    doubtful = (squares < len(matrix) / LARGEST**2).nonzero()[0]
    return bool(squares.max(initial=0.0) <= LARGEST**2) and not any(matrix[:, j].any() for j in doubtful)


def largest_size(values: FloatArray) -> float:
    """Gaps aside, and 0 if there is nothing else."""
    return float(max(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0)))


def refuse_extremes(columns: Mapping[str, Column], where: Callable[[int], str]) -> None:
    for name, column in columns.items():
        largest = largest_size(column.values) if column.kind == "number" else 0.0
        if largest > LARGEST:
            row = int(np.nanargmax(np.abs(column.values)))
            raise DataError(
                f"{where(row)}: column {name!r} has a number of size {largest:.3g}, and the limit is "
                f"{LARGEST:g}. Correct the cell, or list it in data.read.missing if it stands for a gap."
            )
        if 0 < largest < 1 / LARGEST:
            raise DataError(f"Column {name!r} has only numbers below {1 / LARGEST:g}. Rescale it.")
