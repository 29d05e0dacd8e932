"""A primal–dual interior-point method with Mehrotra's corrector (Frisch–Newton), finished on the exact vertex."""

from dataclasses import dataclass

import numpy as np

from linfit.models.solvers.arrays import FloatArray
from linfit.models.solvers.pinball.normal_equations import gram_solver, normal_solver
from linfit.models.solvers.pinball.program import Answer, Program

# Relative gap at which the rows on the plane can be told from the others.
PRECISION = 1e-11
_MAX_ITERATIONS = 120
_TO_BOUNDARY = 0.9995
_SIGNS = np.array([[-1.0], [1.0]])


@dataclass(frozen=True)
class _Iterate:
    coef: FloatArray
    slacks: FloatArray  # 2 × rows: high − d, and d − low
    parts: FloatArray  # 2 × rows: each residual's positive and negative part
    complementarity: float
    unbalanced: float = 1.0  # the share of the start's miss of Aᵀd = l2·w that is left


def solve_program(program: Program, start: FloatArray, rough: float = 0.0, careful: bool = False) -> Answer:
    """The optimum from any `start`; a near one saves steps. `careful` is slower, and copes with worse conditioning.

    With `rough`, stop at that relative gap, unless so many rows lie on the plane that only the optimum shows which.
    """
    level = min(program.quantile, 1 - program.quantile) or 1 / len(program.block)
    # The gap is judged against the objective, kept between what a perfect fit and an outlier would make it.
    ceiling = program.total * program.unit * level
    point = _centred(program, program.feasible(start), ceiling)
    imbalance = program.imbalance(point.coef, _duals(program, point))
    history = [point]
    for iteration in range(1, _MAX_ITERATIONS + 1):
        point = _step(program, point, careful)
        history.append(point)
        # Only an iterate a hundred times further from the optimum is needed, to see which way each row is going.
        while history[1].complementarity > 100 * point.complementarity:
            history.pop(0)
        gap = point.complementarity + point.unbalanced * imbalance
        if gap > max(rough, PRECISION) * ceiling:
            continue
        objective = program.objective(point.coef, point.parts[0] - point.parts[1])
        gap /= min(max(objective, 1e-4 * ceiling), ceiling)
        if gap <= PRECISION:
            break
        if gap <= rough and not _is_crowded(program, point, level):
            return Answer(program.feasible(point.coef), _duals(program, point), iteration)
    return _on_vertex(program, point, history[0], iteration, careful)


def _centred(program: Program, coef: FloatArray, ceiling: float) -> _Iterate:
    """The point with these coefficients whose slacks × parts are in proportion to `program.shares`."""
    residuals, widths, shares = program.residuals(coef), program.high - program.low, program.shares
    sizes, rows = np.abs(residuals), len(program.block)
    costs = (sizes * widths / shares.sum(axis=0))[:rows]
    middle = float(np.partition(costs, rows // 2)[rows // 2])
    product = max(middle, float(np.minimum(costs, 1e3 * middle).mean()), 1e-2 * ceiling)
    # The part that the residual's sign does not call for solves a quadratic, written here so that nothing cancels.
    pulls = product * shares / widths
    own = np.where(residuals > 0, pulls[1], pulls[0])
    middle_term = sizes - pulls.sum(axis=0)
    root = np.sqrt(middle_term**2 + 4 * own * sizes)
    lesser = np.where(middle_term > 0, 2 * own * sizes / (root + np.abs(middle_term)), (root - middle_term) / 2)
    parts = np.maximum(-_SIGNS * residuals, 0.0) + lesser
    return _Iterate(coef, product * shares / parts, parts, product)


def _duals(program: Program, point: _Iterate) -> FloatArray:
    """From the nearer bound, which loses no digits when the bounds differ greatly in size."""
    to_high, to_low = point.slacks
    return np.where(to_high < to_low, program.high - to_high, program.low + to_low)


def _is_crowded(program: Program, point: _Iterate, level: float) -> bool:
    undecided = point.slacks.min(axis=0) > 0.2 * level * (program.high - program.low)
    return np.count_nonzero(undecided) > 8 * len(point.coef) + 20


def _step(program: Program, point: _Iterate, careful: bool) -> _Iterate:
    slacks, parts = point.slacks, point.parts
    # Recomputing the residuals would feed their rounding errors, divided by the tiny gap, into the duals.
    residuals, duals = parts[0] - parts[1], _duals(program, point)
    inverse_slacks = 1 / slacks
    ratios = parts * inverse_slacks
    weights = 1 / (ratios[0] + ratios[1])
    solve = normal_solver(program, weights, careful)
    pull = program.l2 * point.coef

    def direction(aims: FloatArray | None) -> tuple[FloatArray, FloatArray, FloatArray, float, float]:
        """Towards slacks × parts = aims × slacks, with the longest primal and dual steps that stay inside."""
        shifted = residuals if aims is None else residuals + (aims[1] - aims[0])
        move = solve(program.transposed_times(duals + weights * shifted) - pull)
        dual_move = weights * (shifted - program.times(move))
        if careful:
            correction = solve(program.transposed_times(duals + dual_move) - pull - program.l2 * move)
            move, dual_move = move + correction, dual_move - weights * program.times(correction)
        slack_move = _SIGNS * dual_move
        part_move = (-parts if aims is None else aims - parts) - ratios * slack_move
        primal = _TO_BOUNDARY / max(-float((part_move / parts).min()), _TO_BOUNDARY)
        dual = _TO_BOUNDARY / max(-float((slack_move * inverse_slacks).min()), _TO_BOUNDARY)
        # An L2 penalty ties the duals to the coefficients, so both must move together.
        if program.l2.any():
            primal = dual = min(primal, dual)
        return move, slack_move, part_move, primal, dual

    _, slack_move, part_move, primal, dual = direction(None)
    predicted = float(np.vdot(slacks + dual * slack_move, parts + primal * part_move))
    target = min(predicted / point.complementarity, 1.0) ** 3 * point.complementarity * program.shares
    # After a short first step its second-order term is far too large to trust in full.
    trust = min(1.0, 4 * min(primal, dual))
    move, slack_move, part_move, primal, dual = direction((target - trust * slack_move * part_move) * inverse_slacks)
    slacks, parts = slacks + dual * slack_move, parts + primal * part_move
    return _Iterate(
        point.coef + primal * move, slacks, parts, float(np.vdot(slacks, parts)), point.unbalanced * (1 - dual)
    )


def _balanced_duals(program: Program, point: _Iterate, careful: bool) -> FloatArray:
    """The duals, with the rounding errors of all the steps taken out by the rows that have room to move."""
    coef, duals, weights = point.coef, _duals(program, point), 1 / (point.parts / point.slacks).sum(axis=0)
    solve = normal_solver(program, weights, careful)
    for _ in range(3):
        move = weights * program.times(solve(program.transposed_times(duals) - program.l2 * coef))
        repaired = np.clip(duals - move, program.low, program.high)
        if program.imbalance(coef, repaired) > 0.5 * program.imbalance(coef, duals):
            break
        duals = repaired
    return duals


def _on_vertex(program: Program, point: _Iterate, earlier: _Iterate, iterations: int, careful: bool) -> Answer:
    """Put the rows that are closing in on the plane exactly on it. That is what makes an L1 zero exactly zero."""
    duals = _duals(program, point)
    objective = program.objective(point.coef, point.parts[0] - point.parts[1])
    if program.imbalance(point.coef, duals) > PRECISION * objective:
        duals = _balanced_duals(program, point, careful)
    inside = Answer(program.feasible(point.coef), duals, iterations)
    # On the plane a row's residual shrinks with the gap, and off it a slack does (Tapia's indicator).
    shrinking = point.parts.sum(axis=0) / earlier.parts.sum(axis=0)
    on_plane = shrinking < point.slacks.min(axis=0) / earlier.slacks.min(axis=0)
    coef, free = inside.coef.copy(), program.free.copy()
    zeros = program.bound[on_plane[len(program.block) :]]
    coef[zeros], free[zeros] = 0.0, False
    rows = program.block.take(np.flatnonzero(on_plane[: len(program.block)]))
    # The ridge keeps rounding errors from moving coefficients that these rows do not pin down.
    gram = rows.X.gram()
    solve = gram_solver(gram, 1e-12 * gram.diagonal(), free)
    for _ in range(3):
        coef += solve(rows.X.transposed_times(rows.y - rows.X.times(coef)))
    # What is left of a zero after those steps is far below the rounding error of any prediction.
    coef[np.abs(coef) * program.sizes < 1e-25 * program.unit] = 0.0
    vertex = Answer(program.feasible(coef), duals, iterations)
    allowed = 10 * max(program.gap(inside), PRECISION * objective)
    return vertex if program.gap(vertex) <= allowed else inside
