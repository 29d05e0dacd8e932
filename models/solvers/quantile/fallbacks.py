"""Slower methods, for rows on which the quick one fell short. Their answers face the same certificate."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.quantile.interior import Answer, by_qr, minimize_hinges
from linfit.models.solvers.quantile.reduced import Hinges

# From a problem and the rounding error in its residuals to an answer.
Method = Callable[[Hinges, float], Answer]

_MAX_QR_CELLS = 20_000_000
_MAX_CVXPY_CELLS = 1_000_000


def methods_for(X: Matrix) -> Iterator[Method]:
    """In the order to try them, as far as the size allows."""
    cells = (len(X) + X.width) * X.width
    yield minimize_hinges
    if cells <= _MAX_QR_CELLS:
        # The second run starts from the first one's answer, and so has a whole new set of digits to spend.
        yield from [partial(minimize_hinges, factor=by_qr)] * 2
    if cells <= _MAX_CVXPY_CELLS:
        yield minimize_with_cvxpy


def minimize_with_cvxpy(problem: Hinges, rounding: float) -> Answer:
    """A step of zero if cvxpy finds nothing."""
    import cvxpy as cp

    # In units that make the columns, the residuals and the slopes about 1.
    movable, rows = problem.movable, problem.row_scale
    length = max(np.abs(problem.residuals[: len(problem.X)]).mean(), rounding) or 1.0
    columns, force = problem.scale[movable], problem.gentler.mean()
    A, targets = problem.to_array()[:, movable] / columns * rows[:, None], problem.residuals * rows / length
    step, parts = cp.Variable(len(columns)), cp.Variable((2, len(A)), nonneg=True)
    slopes = np.array([problem.upper, -problem.lower]) / rows / force
    # The two parts of each residual are written out, since HiGHS can call the form with a maximum infeasible.
    fits = A @ step + parts[0] - parts[1] == targets
    forbidden = cp.multiply(np.isinf(slopes), parts) == 0
    cost = cp.sum(cp.multiply(np.nan_to_num(slopes, posinf=0.0), parts))
    cost -= (problem.linear[movable] / columns / force) @ step
    settings = {"solver": cp.HIGHS}
    if problem.has_l2:
        cost += (0.5 * length / force * problem.l2[movable] / columns**2) @ cp.square(step)
        settings = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}
    with suppress(cp.SolverError, ValueError), warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(cost), [fits, forbidden]).solve(**settings)
    found = np.zeros(len(movable))
    if step.value is None or fits.dual_value is None:
        return Answer(found, np.zeros(len(A)), np.zeros(len(A), dtype=bool), 1)
    found[movable] = step.value * length / columns
    return Answer(found, -fits.dual_value * rows * force, np.abs(targets - A @ step.value) < 1e-10, 1)
