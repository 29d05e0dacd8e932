"""Slower methods, for a program on which the quick one fell short. Their answers face the same certificate."""

import warnings

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.interior import solve_program
from linfit.models.solvers.pinball.program import Answer, Program
from linfit.models.solvers.solution import TOLERANCE

# A fit whose objective is below this share of the constant model's is nearly perfect, and is judged against that.
NEARLY_PERFECT = 1e-5
# A residual cannot be computed more closely than this share of the target's size.
ROUNDING = 1e-15
_MAX_CAREFUL_CELLS = 20_000_000
_MAX_CVXPY_CELLS = 2_000_000


def solve_exactly(program: Program, start: FloatArray) -> tuple[Answer, float]:
    """The best answer, and its gap."""
    level = min(program.quantile, 1 - program.quantile) or 1.0

    def falls_short(answer: Answer, gap: float) -> bool:
        objective = program.objective(answer.coef, program.residuals(answer.coef))
        constant = program.total * program.unit * level
        scale = objective if objective > 0.1 * NEARLY_PERFECT * constant else constant
        return not gap <= 0.3 * TOLERANCE * scale + ROUNDING * program.total * program.unit

    best = solve_program(program, start)
    gap, cells = program.gap(best), len(program.targets) * len(program.free)
    for most_cells, method in [
        (_MAX_CAREFUL_CELLS, lambda: solve_program(program, start, careful=True)),
        (_MAX_CVXPY_CELLS, lambda: solve_with_cvxpy(program)),
    ]:
        if cells > most_cells or not program.free.any() or not falls_short(best, gap):
            break
        if (other := method()) is not None and not program.gap(other) >= gap:
            best, gap = other, program.gap(other)
    return best, gap


def solve_with_cvxpy(program: Program) -> Answer | None:
    import cvxpy as cp

    free, sizes, unit = program.free, program.sizes[program.free], program.unit
    # In units that make the columns and the target about 1.
    A = program.to_array()[:, free] / sizes
    weight = program.total / len(program.block)
    coef = cp.Variable(A.shape[1])
    # The two parts of each residual are written out, since HiGHS can call the form with a maximum infeasible.
    above, below = cp.Variable(len(A), nonneg=True), cp.Variable(len(A), nonneg=True)
    fits = A @ coef + above - below == program.targets / unit
    cost = program.high @ above - program.low @ below
    if program.l2.any():
        cost += 0.5 * unit * (program.l2[free] / sizes**2) @ cp.square(coef)
    tight = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}
    try:
        with warnings.catch_warnings(action="ignore"):
            cp.Problem(cp.Minimize(cost / weight), [fits]).solve(
                **(tight if program.l2.any() else {"solver": cp.HIGHS})
            )
    except cp.SolverError:
        return None
    if coef.value is None or fits.dual_value is None:
        return None
    full = np.zeros(len(free))
    # An interior-point answer only comes near a zero.
    full[free] = np.where(np.abs(coef.value) < 1e-11, 0.0, coef.value) * unit / sizes
    return Answer(program.feasible(full), -weight * fits.dual_value)
