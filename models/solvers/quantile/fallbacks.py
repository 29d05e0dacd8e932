"""Slower methods, for rows on which the quick one fell short. Their answers face the same certificate."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.quantile.interior import PrimalDual, by_qr, interior_point
from linfit.models.solvers.quantile.problem import ReducedProblem

# From a problem and the rounding error in its residuals to an answer.
Method = Callable[[ReducedProblem, float], PrimalDual]

_MAX_QR_CELLS = 20_000_000
_MAX_CVXPY_CELLS = 1_000_000


def methods_for(X: Matrix) -> Iterator[Method]:
    """In the order to try them, as far as the size allows. All their answers face the same certificate."""
    cells = (len(X) + X.width) * X.width
    yield interior_point
    if cells <= _MAX_QR_CELLS:
        # The second run starts from the first one's answer, and so has a whole new set of digits to spend.
        yield from [in_orthonormal_basis] * 2
    if cells <= _MAX_CVXPY_CELLS:
        yield minimize_with_cvxpy


def in_orthonormal_basis(reduced: ReducedProblem, rounding: float) -> PrimalDual:
    """The interior point for columns that nearly repeat each other, which conditioning leaves if they are penalised.

    In the new basis an L1 term or a bound is a row like any other, and the L2 penalty is diagonal again.
    """
    movable, count, slope = reduced.movable, len(reduced.X), reduced.smaller_slopes.mean()
    # Each row of the identity is scaled until its slopes are like the data's or, for a bound, its residual is.
    factors = np.where(np.isinf(reduced.upper), reduced.row_scale, reduced.upper / slope)
    factors = np.where(factors > 0, factors, reduced.row_scale)
    factors[:count] = 1.0
    A, roots = reduced.to_array()[:, movable] * factors[:, None], np.sqrt(reduced.l2[movable])
    ridge = roots * np.sqrt((np.abs(reduced.residuals[:count]).mean() or 1.0) / slope) + 1e-13 * reduced.scale[movable]
    basis = np.linalg.inv(np.linalg.qr(np.vstack([A, np.diag(ridge)]), mode="r"))
    _, roots, rotation = np.linalg.svd(roots[:, None] * basis)
    basis = basis @ rotation.T
    lower, upper = reduced.lower / factors, reduced.upper / factors
    rotated = ReducedProblem(
        X=Matrix(A @ basis),
        axes=np.empty(0, np.intp),
        residuals=reduced.residuals * factors,
        lower=lower,
        upper=upper,
        smaller_slopes=np.concatenate([reduced.smaller_slopes, np.full(len(reduced.axes), slope)]),
        linear=reduced.linear[movable] @ basis,
        l2=roots**2,
        movable=movable[movable],
        farthest=np.full(len(basis), np.inf),
        least_loss=reduced.least_loss,
    )
    found, step = interior_point(rotated, rounding, factor=by_qr), np.zeros(len(movable))
    step[movable] = basis @ found.step
    return replace(found, step=step, duals=found.duals * factors)


def minimize_with_cvxpy(reduced: ReducedProblem, rounding: float) -> PrimalDual:
    """A step of zero if cvxpy finds nothing."""
    import cvxpy as cp

    # In units that make the columns, the residuals and the slopes about 1.
    movable, rows = reduced.movable, reduced.row_scale
    length = max(np.abs(reduced.residuals[: len(reduced.X)]).mean(), rounding) or 1.0
    columns, force = reduced.scale[movable], reduced.smaller_slopes.mean()
    A, targets = reduced.to_array()[:, movable] / columns * rows[:, None], reduced.residuals * rows / length
    step, parts = cp.Variable(len(columns)), cp.Variable((2, len(A)), nonneg=True)
    slopes = np.array([reduced.upper, -reduced.lower]) / rows / force
    # The two parts of each residual are written out, since HiGHS can call the form with a maximum infeasible.
    fits = A @ step + parts[0] - parts[1] == targets
    forbidden = cp.multiply(np.isinf(slopes), parts) == 0
    cost = cp.sum(cp.multiply(np.nan_to_num(slopes, posinf=0.0), parts))
    cost -= (reduced.linear[movable] / columns / force) @ step
    # On columns that nearly repeat each other, HiGHS can pivot without end.
    settings = {"solver": cp.HIGHS, "simplex_iteration_limit": 10 * sum(A.shape)}
    if reduced.has_l2:
        cost += (0.5 * length / force * reduced.l2[movable] / columns**2) @ cp.square(step)
        settings = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}
    with suppress(cp.SolverError, ValueError), warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(cost), [fits, forbidden]).solve(**settings)
    found = np.zeros(len(movable))
    if step.value is None or fits.dual_value is None:
        return PrimalDual(found, np.zeros(len(A)), np.zeros(len(A), dtype=bool), 1)
    found[movable] = step.value * length / columns
    return PrimalDual(found, -fits.dual_value * rows * force, np.abs(targets - A @ step.value) < 1e-10, 1)
