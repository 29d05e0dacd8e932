"""Quantiles 0 and 1: the tightest plane below or above all rows.

Every plane on that side has no loss at all. The tightest is the limit of the optimum as the quantile nears the end,
and the limit is reached once the quantile is below the lightest row's share of the weight.
"""

from dataclasses import replace

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.program import pinball, weights_of
from linfit.models.solvers.pinball.solver import QuantileProblem
from linfit.models.solvers.rows import Block, Rows
from linfit.models.solvers.solution import TOLERANCE, Penalty, Solution

# With no intercept a row's dual has no bound known in advance, so ever smaller quantiles are tried.
_NEARER = (0.5, 1e-3, 1e-6)


def solve_envelope(rows: Rows, quantile: float, penalty: Penalty, start: FloatArray | None = None) -> Solution:
    if quantile == 0:
        return _lower_envelope(rows, penalty, start)
    # 1 − q would lose the digits of a tiny distance from 1, so the top is found as the mirrored rows' bottom.
    signs = np.where(np.arange(rows.width) < rows.intercept, -1.0, 1.0)
    solution = _lower_envelope(rows.transformed(_mirror), penalty, None if start is None else start * signs)
    return replace(solution, coef=solution.coef * signs)


def _lower_envelope(rows: Rows, penalty: Penalty, start: FloatArray | None) -> Solution:
    lightest, totals = zip(*rows.map(lambda block: (weights_of(block).min(), weights_of(block).sum())), strict=True)
    total = float(sum(totals))
    problem = QuantileProblem(rows, Penalty(np.zeros(rows.width), np.zeros(rows.width), penalty.nonnegative))
    # Beside a loss of zero any penalty is too dear, so penalised columns stay out if the others can do.
    problem.needed = problem.needed & (penalty.l1 == 0) & (penalty.l2 == 0)
    for nearness in _NEARER:
        solution = problem.solve(nearness * min(lightest) / total, start)
        loss, spread = _loss_and_spread(rows, solution.coef)
        if loss <= 1e-4 * TOLERANCE * spread:
            assert solution.gap is not None
            return replace(solution, objective=loss / total, gap=max(solution.gap, loss / (spread or 1.0)))
    # No such plane lies below all rows, and then the optimum is an ordinary one.
    return QuantileProblem(rows, penalty).solve(0.0)


def _mirror(block: Block) -> Block:
    X = replace(block.X, dense=-block.X.dense, sparse=None if block.X.sparse is None else -block.X.sparse)
    return replace(block, X=X, y=-block.y)


def _loss_and_spread(rows: Rows, coef: FloatArray) -> tuple[float, float]:
    """The summed loss at quantile 0, and the size of the terms whose rounding errors it may consist of."""

    def sums(block: Block) -> tuple[float, float]:
        residuals, weights = block.y - block.X.times(coef), weights_of(block)
        sizes = replace(block.X, dense=np.abs(block.X.dense)).times(np.abs(coef))
        return float(weights @ pinball(residuals, 0.0)), float(weights @ (np.abs(residuals) + 1e-3 * np.abs(sizes)))

    return rows.sum(sums)
