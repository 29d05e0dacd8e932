"""Simplex least squares: over weights that add up to 1."""

from dataclasses import replace
from typing import Any

import numpy as np

from linfit.models.base.families import Imbalanced
from linfit.models.solvers.linalg import is_regular
from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.qp import Constraints, minimize_quadratic
from linfit.models.solvers.rows import Block, Rows
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

_GRAM_ROUNDING = 1e-14


def solve_simplex_least_squares(rows: Rows, nonnegative: bool) -> Solution:
    """Minimise Σv·r² with Σw = 1. The rows are dense and have no intercept.

    With Σw = 1 the residual is (y − X)·w, so one pass for the Gram matrix of the columns' errors usually settles it.
    """

    def sums(block: Block) -> tuple[Any, ...]:
        total = len(block) if block.weights is None else block.weights.sum()
        return total, Matrix(block.X.dense - block.y[:, None]).gram(block.weights)

    total, gram = rows.sum(sums)
    width, errors = rows.width, np.sqrt(gram.diagonal())
    penalty = replace(Penalty.none(width), nonnegative=np.full(width, nonnegative))
    best_alone = 1.0 * (np.arange(width) == errors.argmin())
    adds_up = Constraints(np.ones((1, width)), np.ones(1), np.ones(1))
    found = minimize_quadratic(gram, np.zeros(width), penalty, best_alone, adds_up)
    objective = float(found.coef @ gram @ found.coef)
    doubt = (_GRAM_ROUNDING + 2 * found.violation) * (errors @ np.abs(found.coef)) ** 2
    if doubt < 0.01 * TOLERANCE * objective and is_regular(gram):
        return Solution(found.coef, objective, float(doubt / objective))
    solution = _from_differences(rows, penalty, anchor=int(found.coef.argmax()))
    return replace(solution, objective=float(2 * total * solution.objective))


def _from_differences(rows: Rows, penalty: Penalty, anchor: int) -> Solution:
    """For a fit so good, or columns so alike, that the Gram matrix lacks the digits.

    Measured from the `anchor` column, which takes whatever weight is left, it is plain least squares.
    """

    def differences(block: Block) -> Block:
        origin = block.X.dense[:, anchor]
        return Block(Matrix(block.X.dense - origin[:, None]), block.y - origin, block.weights)

    leaves_some = Constraints(np.ones((1, rows.width)), np.full(1, -np.inf), np.ones(1))
    problem = SmoothProblem(rows.transformed(differences), Imbalanced(), penalty)
    solution = problem.solve(leaves_some if penalty.nonnegative.any() else None)
    coef = solution.coef.copy()
    coef[anchor] = max(1 - coef.sum(), 0.0 if penalty.nonnegative.any() else -np.inf)
    return replace(solution, coef=coef, redundant=tuple(j for j in solution.redundant if j != anchor))
