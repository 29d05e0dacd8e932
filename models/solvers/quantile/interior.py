"""A primal-dual interior point for a reduced problem (Frisch–Newton, with Mehrotra's corrector).

Each row has two slacks, from its dual value to its slopes, and a multiplier for each; their products are driven to
zero together. As soon as the path shows which rows end on the plane, that face is solved for directly.

The slower methods, for rows on which that falls short, come last.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, ranked
from linfit.models.solvers.linalg import System, cholesky_of_root, inverse_of_lower, units_of
from linfit.models.solvers.quantile.problem import ReducedProblem
from linfit.models.solvers.rows import Matrix

_MAX_ITERATIONS = 300
_WIDE = 100  # columns
_TO_BOUNDARY = 0.995
_FAR_SLACK = 1e30  # stands for an infinite slack, in units of the row's finite one
_SIGNS = np.array([[1.0], [-1.0]])  # how the two slacks move with the dual value
_SHRINKAGE = 1e-9  # the share by which a repair shrinks the dual values, which is also what that adds to the gap
_MAX_REPAIRS = 12


@dataclass(frozen=True)
class PrimalDual:
    step: FloatArray
    duals: FloatArray
    on_plane: BoolArray  # the rows whose residual is zero at the optimum
    iterations: int


def interior_point(reduced: ReducedProblem, rounding: float, undecided: int = 0) -> PrimalDual:
    """The optimum, or the nearest that the path came to it. `rounding` is the error in the given residuals.

    With `undecided`, stop early, once no more than that many rows are still unsure of their side.
    """
    path = _Path(reduced)
    best, best_gap = None, np.inf
    for iteration in range(1, _MAX_ITERATIONS + 1):
        path.predict()
        if path.is_decisive or path.has_ended:
            step, residuals, duals = _solve_face(path)
            wrong = reduced.slackness(residuals, duals, rounding)
            gap = wrong.sum() + reduced.infeasibility_cost(step, duals)
            if gap < best_gap:
                best, best_gap = PrimalDual(step, duals, path.on_plane, iteration), gap
            if gap <= 1e-13 * path.first_barrier + 1e-3 * rounding * path.widths[wrong > 0].sum():
                break
        if path.has_ended:
            break
        path.correct()
        if undecided and path.infeasibility < 0.05 and path.undecided() <= undecided:
            return PrimalDual(path.step, path.duals, path.on_plane, iteration)
    if best is None or path.gap() < 1e-3 * best_gap:
        return PrimalDual(path.step, path.duals, path.on_plane, iteration)
    return best


class _Path:
    """The iterate. Row 0 of `slacks` and `multipliers` belongs to the lower slope, and row 1 to the upper."""

    def __init__(self, reduced: ReducedProblem) -> None:
        self.reduced = reduced
        self.step = np.zeros(reduced.X.width)
        self.residuals = reduced.residuals.copy()
        self.widths = _working_widths(reduced)
        self.first_barrier = max(_typical_loss(reduced), reduced.least_loss)
        self.infeasibility = 1.0  # the share of the starting dual residual that is left
        # A whole problem with a penalty or a bound starts from the constant model. All others have a good plane.
        is_far = (len(reduced.axes) or reduced.has_l2) and not reduced.linear.any()
        self._centre(self.first_barrier * (8.0 if is_far else 1.5))

    def _centre(self, barrier: float) -> None:
        """Give each row the dual value that the barrier would give its residual."""
        lower, upper, widths = self.reduced.lower, self.reduced.upper, self.widths
        # A row with one slope far beyond its working width starts near the other, whatever its residual.
        is_whole = widths >= upper - lower
        near_upper = np.where(is_whole, self.residuals > 0, upper < -lower)
        pull = np.maximum(np.where(near_upper, self.residuals, -self.residuals), 0.0) * widths / (2 * barrier)
        near = widths / (1 + pull + np.hypot(1, pull))
        far = np.minimum(upper - lower, _FAR_SLACK * widths) - near
        self.duals = np.where(near_upper, upper - near, lower + near)
        self.slacks = np.where(near_upper, [far, near], [near, far])
        self.multipliers = barrier / self.slacks
        self.barrier = barrier

    def predict(self) -> None:
        """The Newton direction towards a barrier of zero, and what it shows about the end of the path."""
        self._reciprocals = _SIGNS / self.slacks
        ratios = self.multipliers * self._reciprocals
        self.weights = 1 / (ratios[0] - ratios[1])
        self._solve = System(self.reduced.curvature(self.weights), self.reduced.movable).solve
        _, _, change = self._direction(self.residuals)
        # Changes as shares of the slacks. Those of the multipliers are −1 minus these.
        self._shares = shares = change * self._reciprocals
        dual, primal = 1 / max(1.0, -float(shares.min())), 1 / max(1.0, 1 + float(shares.max()))
        self._products = products = self.slacks * self.multipliers
        first_order = products * shares
        self._second_order = first_order * (-1 - shares)
        self.barrier = float(products.sum()) / products.size
        fall = (dual - primal) * float(first_order.sum()) + dual * primal * float(self._second_order.sum())
        predicted = (1 - primal) * self.barrier + fall / products.size
        # Where the prediction is cut short, its second-order term is mostly error, and would stall the path.
        if (trust := 3 * min(dual, primal)) < 1:
            self._second_order *= trust
        self._shrink = min(1.0, max(predicted / self.barrier, 0.0))
        self.is_decisive = self._shrink < 0.1 or self.barrier < 1e-10 * self.first_barrier
        self.has_ended = not 1e-20 * self.first_barrier < self.barrier < 1e40 * self.first_barrier

    def correct(self) -> None:
        """Step towards a lower barrier, as far as keeps the slacks and multipliers positive."""
        targets = self._shrink**3 * self.barrier - self._second_order
        pulls = targets * self._reciprocals
        step, fitted, change = self._direction(self.residuals + pulls[0] + pulls[1])
        shares = change * self._reciprocals
        growth = targets / self._products - shares - 1
        dual, primal = _step_length(shares), _step_length(growth)
        if self.reduced.has_l2:
            # The L2 penalty ties the dual equations to the step, so they are met only by moving both alike.
            dual = primal = min(dual, primal)
        self.duals += dual * change
        self.slacks *= 1 + dual * shares
        self.step += primal * step
        self.residuals -= primal * fitted
        self.multipliers *= 1 + primal * growth
        self.infeasibility *= 1 - min(dual, primal)

    def _direction(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Changes to the coefficients, the predictions and the dual values."""
        step = self._solve(self.reduced.dual_residual(self.step, self.duals + self.weights * residuals))
        fitted = self.reduced.times(step)
        return step, fitted, self.weights * (residuals - fitted)

    @property
    def at_slope(self) -> BoolArray:
        """Which slacks are heading for zero faster than their multipliers."""
        return self._shares < -0.5

    @property
    def on_plane(self) -> BoolArray:
        return ~np.logical_or(*self.at_slope)

    def undecided(self) -> int:
        return int(
            np.count_nonzero(self.slacks[:, : len(self.reduced.X)].min(axis=0) > 0.3 * self.reduced.smaller_slopes)
        )

    def gap(self) -> float:
        return self.barrier * self._products.size + self.reduced.infeasibility_cost(self.step, self.duals)


def _step_length(shares: FloatArray) -> float:
    """A short step stops well before the boundary, or the row that blocked it would block the next one too."""
    length = _TO_BOUNDARY / max(_TO_BOUNDARY, -float(shares.min()))
    return length * min(1.0, 0.6 + length)


def _working_widths(reduced: ReducedProblem) -> FloatArray:
    """The distance between each row's slopes, cut down to what its dual value could plausibly need."""
    rows = len(reduced.X)
    widths = reduced.upper - reduced.lower
    widths[:rows] = np.where(np.isinf(widths[:rows]), 4 * reduced.smaller_slopes, widths[:rows])
    if len(reduced.axes):
        needed = 4 * np.linalg.norm(widths[:rows]) * reduced.scale + 2 * np.abs(reduced.linear)
        finite = np.minimum(-reduced.lower[rows:], reduced.upper[rows:])
        widths[rows:] = np.where(np.isinf(widths[rows:]), needed[reduced.axes] + 2 * finite, widths[rows:])
    return widths


def _typical_loss(reduced: ReducedProblem) -> float:
    """A row's mean loss, with the largest few cut down so that outliers do not set the scale."""
    rows, smaller_slopes = len(reduced.X), reduced.smaller_slopes
    residuals = reduced.residuals[:rows]
    slopes = np.abs(np.where(residuals > 0, reduced.upper[:rows], reduced.lower[:rows]))
    losses = np.where(np.isinf(slopes), smaller_slopes, slopes) * np.abs(residuals)
    losses = losses[losses > 0]
    if not len(losses):
        return float(smaller_slopes.mean() * (np.abs(reduced.residuals * reduced.row_scale).max() or 1.0))
    return float(np.minimum(losses, 100 * ranked(losses, 0.5)).mean())


def _solve_face(path: _Path) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Put the rows that are heading for a slope on it, and solve for the others to lie on the plane."""
    reduced, at_slope, on_plane = path.reduced, path.at_slope, path.on_plane
    duals = np.where(at_slope[0], reduced.lower, np.where(at_slope[1], reduced.upper, path.duals))
    if np.isinf(duals).any():
        return path.step.copy(), path.residuals, path.duals.copy()
    face = reduced.keeping(on_plane, duals)
    weights, step, residuals, free = path.weights[on_plane], path.step.copy(), path.residuals[on_plane], duals[on_plane]
    solve = System(face.curvature(weights), face.movable).solve
    # A wide face is often ill-conditioned, and a solve costs little beside factoring it.
    for _ in range(3 if len(step) < _WIDE else 10):
        change = solve(face.dual_residual(step, free + weights * residuals))
        step += change
        residuals -= face.times(change)
        free += weights * residuals
    duals[on_plane] = np.clip(free, face.lower, face.upper)
    everywhere = path.residuals - reduced.times(step - path.step)
    everywhere[on_plane] = residuals
    return step, everywhere, duals


def feasible_duals(reduced: ReducedProblem, duals: FloatArray, budget: float) -> FloatArray:
    """Dual values near these that meet the dual equations, at a cost to the gap of about `budget`.

    Where columns or rows nearly repeat each other, a solver finds the coefficients well and the dual values less well.
    Those at a bound are drawn in a little, and then each takes up the error in proportion to its room (Dikin's step).
    """
    duals, step = np.clip(duals, reduced.lower, reduced.upper) * (1 - _SHRINKAGE), np.zeros(reduced.X.width)
    # An error that the certificate puts down to rounding acts as a ridge, so no weak direction is chased for its sake.
    ridged = replace(reduced, l2=reduced.l2 + (0.1 * reduced.dual_tolerance(duals)) ** 2 / budget)
    A, affordable = reduced.to_array(), budget / np.maximum(np.abs(reduced.residuals), 1e-300)
    for _ in range(_MAX_REPAIRS):
        weights = np.minimum(np.minimum(duals - reduced.lower, reduced.upper - duals), affordable) ** 2 / budget
        # A Gram matrix would lose the weak directions to rounding.
        root = np.vstack([A * np.sqrt(weights)[:, None], np.diag(np.sqrt(ridged.l2))])
        unit = units_of(np.einsum("ij,ij->j", root, root), reduced.movable)
        whitener = inverse_of_lower(cholesky_of_root(root * unit, 1e-13)) * unit
        change = whitener @ ridged.dual_residual(step, duals) @ whitener
        moves = weights * reduced.times(change)
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = moves / np.where(moves > 0, duals - reduced.lower, duals - reduced.upper)
        length = 0.9 / max(0.9, np.nanmax(shares, initial=0.0))
        duals, step = duals - length * moves, step + length * change
        if length == 1 and reduced.infeasibility_cost(step, duals) <= budget:
            break
    return duals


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
    found, step = interior_point(rotated, rounding), np.zeros(len(movable))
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
