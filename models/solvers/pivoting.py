"""Block pivoting: guess which unknowns are zero and the signs of the others, solve, and mend all wrong guesses at once.

From a good guess it takes a solve or two, where the active-set walk takes dozens of steps. But it can cycle, or meet
a singular system, and then it gives up. So its callers fall back on the walk, which always ends.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from linfit.models.base.arrays import FloatArray

_MAX_PIVOTS = 10
_ROUGH_ENTRIES = 3
# Added to the diagonal, relative to it, to keep the solves regular where columns depend on each other.
_ROUGH_DAMPING, _FINE_DAMPING = 1e-4, 1e-11
_RUNAWAY = 10  # a solution's squared length, relative to the origin's
_ROUNDING = 1e-12


class Complementarity(NamedTuple):
    """Unknowns x, with values = at_origin − system·(x − origin) between `low` and `high`.

    An unknown is positive only where its value is at `high`, and negative only where it is at `low`.
    """

    system: FloatArray
    at_origin: FloatArray
    origin: FloatArray
    low: FloatArray
    high: FloatArray


def pivot(
    problem: Complementarity, sides: FloatArray, margin: float = 0.0, rough: bool = False
) -> tuple[FloatArray, FloatArray] | None:
    """The unknowns and their values. `sides` is the guess at their signs, and is mended in place.

    A value may pass its limit by `margin`. If `rough`, unknowns leave zero in the first solves only, which rules out
    a cycle, but then the values of those at zero may pass their limits by any amount.
    """
    system, at_origin, origin, low, high = problem
    has_corner, floor, ceiling, to_zero = low < high, low - margin, high + margin, -origin
    sides[~has_corner] = 1.0
    for solves in range(1, _MAX_PIVOTS + 1):
        face, idle = sides.nonzero()[0], sides == 0
        move = to_zero * idle
        excess = at_origin - system.dot(move) - np.where(sides > 0, high, low)
        try:
            move[face] = np.linalg.solve(system.take(face, axis=0).take(face, axis=1), excess[face])
        except np.linalg.LinAlgError:
            return None
        unknowns, values = origin + move, at_origin - system.dot(move)
        leaving = ((unknowns * sides < 0) & has_corner).nonzero()[0]
        if len(leaving) > 1 and unknowns.dot(unknowns) > _RUNAWAY * (1 + origin.dot(origin)):
            # A newcomer that others add up to sends the solve far off, until the first of those reaches zero.
            shares = to_zero[leaving] / move[leaving]
            sides[leaving[shares == shares.min()]] = 0.0
            continue
        may_enter = not rough or solves < _ROUGH_ENTRIES
        entering = (((values > ceiling) | (values < floor)) & idle).nonzero()[0] if may_enter else leaving[:0]
        if not len(entering) and not len(leaving):
            return unknowns, values
        sides[entering], sides[leaving] = np.sign(values - high)[entering], 0.0
    return None


def pivoted_lasso(
    hessian: FloatArray, gradient: FloatArray, l1: FloatArray, start: FloatArray, rough: bool
) -> FloatArray | None:
    """Minimise gradient·d + ½·dᵀHd + Σ l1·|start + d|, or if `rough` just lower it well, and return start + d.

    It is for a lasso that is solved again and again as its columns change. `minimize_quadratic` would scale the
    problem, certify the answer and keep dependent columns at zero; this damps them, in a fraction of the time.
    """
    damped = hessian.copy()
    damped.ravel()[:: len(start) + 1] *= 1 + (_ROUGH_DAMPING if rough else _FINE_DAMPING)
    downhill, pull = -gradient, l1 * np.sign(start)
    if np.count_nonzero(pull) == np.count_nonzero(l1):
        # Nothing sits at a corner, and as a rule no sign changes either.
        with suppress(np.linalg.LinAlgError):
            coef = start + np.linalg.solve(damped, downhill - pull)
            if not np.count_nonzero(coef * pull < 0):
                return coef
    sides = np.sign(np.where(start, start, downhill * (np.abs(gradient) > l1 + _ROUNDING)))
    found = pivot(Complementarity(damped, downhill, start, -l1, l1), sides, _ROUNDING, rough)
    if found is None:
        return None
    coef, values = found
    if rough and np.count_nonzero((np.abs(values) > l1 + _ROUNDING) & (sides == 0)):
        change = (gradient - values) @ (coef - start) / 2 + l1 @ (np.abs(coef) - np.abs(start))
        return coef if change < 0 and coef[start == 0].any() else None
    return coef
