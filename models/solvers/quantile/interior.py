"""A primal-dual interior point for a sum of hinges (Frisch–Newton, with Mehrotra's corrector).

Each row has two slacks, from its dual value to its slopes, and a multiplier for each; their products are driven to
zero together. As soon as the path shows which rows end on the plane, that face is solved for directly.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, ranked
from linfit.models.solvers.linalg import System, inverse_of_lower, units_of
from linfit.models.solvers.quantile.reduced import Hinges

Solve = Callable[[FloatArray], FloatArray]
Factoring = Callable[[Hinges, FloatArray], Solve]


def by_gram(problem: Hinges, weights: FloatArray) -> Solve:
    return System(*problem.curvature(weights), problem.movable).solve


def by_qr(problem: Hinges, weights: FloatArray) -> Solve:
    """Several times slower, but it keeps the directions that a Gram matrix loses to rounding."""
    root = np.vstack([problem.to_array() * np.sqrt(weights)[:, None], np.diag(np.sqrt(problem.l2))])
    unit = units_of(np.einsum("ij,ij->j", root, root), problem.movable)
    upper = np.linalg.qr(np.vstack([root * unit, 1e-13 * np.eye(len(unit))]), mode="r")
    whitener = inverse_of_lower(np.transpose(upper))
    return lambda vector: unit * (whitener @ (unit * vector) @ whitener)


_MAX_ITERATIONS = 300
_WIDE = 100
_TO_BOUNDARY = 0.995
_FAR_SLACK = 1e30  # stands for an infinite slack, in units of the row's finite one
_SIGNS = np.array([[1.0], [-1.0]])  # how the two slacks move with the dual value


@dataclass(frozen=True)
class Answer:
    step: FloatArray
    duals: FloatArray
    on_plane: BoolArray  # the rows whose residual is zero at the optimum
    iterations: int


def minimize_hinges(problem: Hinges, rounding: float, undecided: int = 0, factor: Factoring = by_gram) -> Answer:
    """The optimum, or the nearest that the path came to it. `rounding` is the error in the given residuals.

    With `undecided`, stop early, once no more than that many rows are still unsure of their side.
    """
    path = _Path(problem, factor)
    best, best_gap = None, np.inf
    for iteration in range(1, _MAX_ITERATIONS + 1):
        path.predict()
        if path.is_decisive or path.has_ended:
            step, residuals, duals = _solve_face(path)
            wrong = problem.slackness(residuals, duals, rounding)
            gap = wrong.sum() + problem.imbalance_cost(step, duals)
            if gap < best_gap:
                best, best_gap = Answer(step, duals, path.on_plane, iteration), gap
            if gap <= 1e-13 * path.first_barrier + 1e-3 * rounding * path.widths[wrong > 0].sum():
                break
        if path.has_ended:
            break
        path.correct()
        if undecided and path.infeasibility < 0.05 and path.undecided() <= undecided:
            return Answer(path.step, path.duals, path.on_plane, iteration)
    if best is None or path.gap() < 1e-3 * best_gap:
        return Answer(path.step, path.duals, path.on_plane, iteration)
    return best


class _Path:
    """The iterate. Row 0 of `slacks` and `multipliers` belongs to the lower slope, and row 1 to the upper."""

    def __init__(self, problem: Hinges, factor: Factoring) -> None:
        self.problem, self.factor = problem, factor
        self.step = np.zeros(problem.X.width)
        self.residuals = problem.residuals.copy()
        self.widths = _working_widths(problem)
        self.first_barrier = max(_typical_loss(problem), problem.least_loss)
        self.infeasibility = 1.0  # the share of the starting imbalance that is left
        # A whole problem with a penalty or a bound starts from the constant model. All others have a good plane.
        is_far = (len(problem.axes) or problem.has_l2) and not problem.linear.any()
        self._centre(self.first_barrier * (8.0 if is_far else 1.5))

    def _centre(self, barrier: float) -> None:
        """Give each row the dual value that the barrier would give its residual."""
        lower, upper, widths = self.problem.lower, self.problem.upper, self.widths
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
        self._solve = self.factor(self.problem, self.weights)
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
        if self.problem.has_l2:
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
        step = self._solve(self.problem.imbalance(self.step, self.duals + self.weights * residuals))
        fitted = self.problem.times(step)
        return step, fitted, self.weights * (residuals - fitted)

    @property
    def at_slope(self) -> BoolArray:
        """Which slacks are heading for zero faster than their multipliers."""
        return self._shares < -0.5

    @property
    def on_plane(self) -> BoolArray:
        return ~np.logical_or(*self.at_slope)

    def undecided(self) -> int:
        return int(np.count_nonzero(self.slacks[:, : len(self.problem.X)].min(axis=0) > 0.3 * self.problem.gentler))

    def gap(self) -> float:
        return self.barrier * self._products.size + self.problem.imbalance_cost(self.step, self.duals)


def _step_length(shares: FloatArray) -> float:
    """A short step stops well before the boundary, or the row that blocked it would block the next one too."""
    length = _TO_BOUNDARY / max(_TO_BOUNDARY, -float(shares.min()))
    return length * min(1.0, 0.6 + length)


def _working_widths(problem: Hinges) -> FloatArray:
    """The distance between each row's slopes, cut down to what its dual value could plausibly need."""
    rows = len(problem.X)
    widths = problem.upper - problem.lower
    widths[:rows] = np.where(np.isinf(widths[:rows]), 4 * problem.gentler, widths[:rows])
    if len(problem.axes):
        needed = 4 * np.linalg.norm(widths[:rows]) * problem.scale + 2 * np.abs(problem.linear)
        finite = np.minimum(-problem.lower[rows:], problem.upper[rows:])
        widths[rows:] = np.where(np.isinf(widths[rows:]), needed[problem.axes] + 2 * finite, widths[rows:])
    return widths


def _typical_loss(problem: Hinges) -> float:
    """A row's mean loss, with the largest few cut down so that outliers do not set the scale."""
    rows, gentler = len(problem.X), problem.gentler
    residuals = problem.residuals[:rows]
    slopes = np.abs(np.where(residuals > 0, problem.upper[:rows], problem.lower[:rows]))
    losses = np.where(np.isinf(slopes), gentler, slopes) * np.abs(residuals)
    losses = losses[losses > 0]
    if not len(losses):
        return float(gentler.mean() * (np.abs(problem.residuals * problem.row_scale).max() or 1.0))
    return float(np.minimum(losses, 100 * ranked(losses, 0.5)).mean())


def _solve_face(path: _Path) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Put the rows that are heading for a slope on it, and solve for the others to lie on the plane."""
    problem, at_slope, on_plane = path.problem, path.at_slope, path.on_plane
    duals = np.where(at_slope[0], problem.lower, np.where(at_slope[1], problem.upper, path.duals))
    if np.isinf(duals).any():
        return path.step.copy(), path.residuals, path.duals.copy()
    face = problem.keeping(on_plane, duals)
    weights, step, residuals, free = path.weights[on_plane], path.step.copy(), path.residuals[on_plane], duals[on_plane]
    solve = path.factor(face, weights)
    # A wide face is often ill-conditioned, and a solve costs little beside factoring it.
    for _ in range(3 if len(step) < _WIDE else 10):
        change = solve(face.imbalance(step, free + weights * residuals))
        step += change
        residuals -= face.times(change)
        free += weights * residuals
    duals[on_plane] = np.clip(free, face.lower, face.upper)
    everywhere = path.residuals - problem.times(step - path.step)
    everywhere[on_plane] = residuals
    return step, everywhere, duals
