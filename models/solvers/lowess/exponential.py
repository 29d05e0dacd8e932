"""The exponential of a tile by a table and a parabola, in about half the time that `np.exp` takes without AVX-512."""

import functools

import numpy as np

from linfit.models.base.arrays import FloatArray

STEPS = 1024  # of the table, in each unit of the exponent
LEAST_EXPONENT = -360
ERROR = 6e-12  # relative: the parabola's is under 1 / (192·STEPS³)


def exponentials(steps: FloatArray) -> FloatArray:
    """exp(LEAST_EXPONENT + steps / STEPS), for exponents up to 0. Lower ones than the least count as about that.

    It overwrites `steps`.
    """
    table, linear, constant = _table()
    whole = np.floor(steps)
    steps -= whole
    values = table.take(whole.astype(np.intp), out=whole, mode="clip")
    steps += linear / 2
    np.square(steps, out=steps)
    steps += constant - linear**2 / 4
    values *= steps
    return values


@functools.cache
def _table() -> tuple[FloatArray, float, float]:
    """Entry k times f² + linear·f + constant is the value at k + f steps, exactly so at Chebyshev's nodes."""
    nodes = 0.5 + np.array([-0.25, 0.0, 0.25]) * 3**0.5
    square, linear, constant = np.linalg.solve(np.vander(nodes), np.expm1(nodes / STEPS))
    # Rounding can take an exponent a little above 0.
    exponents = np.arange(LEAST_EXPONENT * STEPS, STEPS) / STEPS
    return square * np.exp(exponents), float(linear / square), float((constant + 1) / square)
