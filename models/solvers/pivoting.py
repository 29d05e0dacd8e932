"""A quick step for a lasso that is solved again and again as its columns change."""

import numpy as np

from linfit.models.solvers.arrays import FloatArray

_MAX_PIVOTS = 10
_ROUGH_ENTRIES = 3
# Added to the diagonal, relative to it, to keep the solves regular where columns depend on each other.
_ROUGH_DAMPING, _FINE_DAMPING = 1e-4, 1e-11
_RUNAWAY = 10  # a solution's squared length, relative to the start's
_ROUNDING = 1e-12


def pivoted_lasso(
    hessian: FloatArray, gradient: FloatArray, l1: FloatArray, start: FloatArray, rough: bool
) -> FloatArray | None:
    """Minimise gradient·d + ½·dᵀHd + Σ l1·|start + d|, or if `rough` just lower it well, and return start + d.

    Block pivoting guesses every sign, solves, and corrects all the wrong guesses at once. It needs a few
    solves where an active-set walk needs dozens of steps, but it can cycle, and then it returns None.
    """
    damped = hessian.copy()
    damped.ravel()[:: len(start) + 1] *= 1 + (_ROUGH_DAMPING if rough else _FINE_DAMPING)
    linear, limits = damped @ start - gradient, l1 + _ROUNDING
    signs, slopes = np.where(l1, np.sign(start), 1.0), gradient
    entering = (np.abs(slopes) > limits) & (signs == 0)
    for pivots in range(1, _MAX_PIVOTS + 1):
        signs -= entering * np.sign(slopes)
        face, pull = signs.nonzero()[0], l1 * signs
        coef = np.zeros(len(start))
        try:
            coef[face] = np.linalg.solve(damped.take(face, axis=0).take(face, axis=1), (linear - pull)[face])
        except np.linalg.LinAlgError:
            return None
        slopes = damped @ coef - linear
        entering, leaving = (np.abs(slopes) > limits) & (signs == 0), coef * pull < 0
        if not np.count_nonzero(entering | leaving):
            return coef
        if np.count_nonzero(leaving) > 1 and coef @ coef > _RUNAWAY * (1 + start @ start):
            # A newcomer that others add up to sends the solve far off, until the first of those reaches zero.
            first = np.where(leaving, start / np.where(leaving, start - coef, 1.0), np.inf)
            leaving, entering[:] = first == first.min(), False
        elif rough and pivots >= _ROUGH_ENTRIES:
            # With no more entries there can be no cycle.
            if not np.count_nonzero(leaving):
                change = (gradient + slopes) @ (coef - start) / 2 + l1 @ (np.abs(coef) - np.abs(start))
                return coef if change < 0 and coef[start == 0].any() else None
            entering[:] = False
        signs[leaving] = 0.0
    return None
