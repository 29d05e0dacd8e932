"""The exact minimum of ½·wᵀHw − linear·w + penalty(w) under a few linear constraints, by an active-set method.

A face fixes which coefficients are zero, the signs of the others, and which constraints sit on a bound. Each
round frees what the multipliers say should move, factors that face once, and walks to its minimum, pinning
whatever reaches zero or a bound on the way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.solvers.linalg import (
    REGULAR_PIVOT,
    System,
    cholesky_of_root,
    inverse_of_lower,
    is_regular,
    ridged_cholesky,
)
from linfit.models.solvers.rows import Gram
from linfit.models.solvers.solution import Penalty

# How far outside its bounds a row may be, relative to the terms that it sums.
FEASIBLE = 1e-12
_MAX_PIVOTING_SIZE = 128  # beyond this, arithmetic outweighs the walk's overhead, and the walk does less of it
# The tolerances hold for a scaled problem.
_ROUNDING = 1e-14  # of a gradient entry, relative to the terms that it sums
_DEPENDENT_PIVOT = 1e-3  # a column this close to the span of the face waits for a round of its own
_DEPENDENT_NORMAL = 1e-10  # a constraint this close to the span of those pinned is implied by them
_MIN_ENTERING = 20
_MAX_REFINEMENTS = 3  # further solves on one face, for the digits that a ridge or rounding cost


@dataclass(frozen=True)
class Constraints:
    """lower ≤ matrix·w ≤ upper. Equal bounds make an equality. Rows may be combinations of each other."""

    matrix: FloatArray
    lower: FloatArray
    upper: FloatArray

    @classmethod
    def none(cls, width: int) -> "Constraints":
        return cls(np.empty((0, width)), np.empty(0), np.empty(0))

    @classmethod
    def within(cls, matrix: FloatArray, bound: float) -> "Constraints":
        """|matrix·w| ≤ bound."""
        return cls(matrix, np.full(len(matrix), -bound), np.full(len(matrix), bound))

    def point_inside(self) -> FloatArray:
        """The shortest coefficients that put each row at its admissible value nearest to zero."""
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        return np.linalg.lstsq(self.matrix[bounded], np.clip(0.0, self.lower, self.upper)[bounded])[0]

    def excess(self, coef: FloatArray) -> FloatArray:
        """How far each row is above its upper bound (positive) or below its lower one (negative)."""
        values = self.matrix @ coef
        return values - np.clip(values, self.lower, self.upper)

    def sides_reached(self, coef: FloatArray) -> FloatArray:
        """For rows of unit length: +1 where one is at or above its upper bound, -1 likewise for its lower, else 0."""
        values, margin = self.matrix @ coef, FEASIBLE * np.abs(coef).sum()
        return np.where(values >= self.upper - margin, 1.0, -1.0 * (values <= self.lower + margin))

    def hold_at(self, coef: FloatArray) -> bool:
        """Whether every row is within its bounds, but for rounding."""
        return bool((np.abs(self.excess(coef)) <= FEASIBLE * (np.abs(self.matrix) @ np.abs(coef))).all())


@dataclass(frozen=True)
class Quadratic:
    """½·dᵀHd − linear·d + Σ l1·|w| within the constraints, where d = w − origin.

    It is scaled: H's diagonal is at most 1, and each constraint has unit length.
    """

    hessian: FloatArray
    linear: FloatArray
    origin: FloatArray
    l1: FloatArray
    nonnegative: BoolArray
    constraints: Constraints
    root: FloatArray | None = None  # R with H = RᵀR, which has twice the digits of H

    def size(self, coef: FloatArray) -> float:
        """That of the terms that a gradient entry sums, by which its rounding is judged."""
        return float(np.abs(coef).sum() + np.abs(self.linear).max(initial=0.0))


@dataclass(frozen=True)
class QuadraticSolution:
    coef: FloatArray
    # One per constraint, positive at an upper bound: H·w − linear + matrixᵀ·multipliers + ∂penalty holds 0.
    multipliers: FloatArray
    violation: float  # of the KKT conditions, relative to the size of the gradient's terms


def minimize_quadratic(
    hessian: FloatArray,
    linear: FloatArray,
    penalty: Penalty,
    start: FloatArray | None = None,
    constraints: Constraints | None = None,
    least_scale: FloatArray | float = 0.0,
    from_start: bool = False,
    root: FloatArray | None = None,
) -> QuadraticSolution:
    """H is positive semi-definite. `start` must respect the sign bounds; it or `point_inside` must respect them all.

    A column that adds nothing to earlier ones, and starts at zero, stays at exactly zero.
    Columns are scaled by H's diagonal, or by `least_scale` where that is larger.
    `from_start` puts w − start in place of w outside the penalty, which keeps the digits of a small step.
    Given a `root` with H = rootᵀ·root, it factors that, which is slower but tells far closer columns apart.
    """
    width = len(linear)
    constraints = constraints or Constraints.none(width)
    diagonal = hessian.diagonal() + penalty.l2
    squares = np.maximum(diagonal, least_scale)
    unit = 1 / np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = hessian * unit * unit[:, None]
    scaled.flat[:: width + 1] = diagonal * unit * unit
    matrix = constraints.matrix * unit
    lengths = np.sqrt((matrix * matrix).sum(axis=1))
    lengths[lengths == 0] = 1.0
    start = np.zeros(width) if start is None else start
    origin = start if from_start else np.zeros(width)
    problem = Quadratic(
        scaled,
        (linear - penalty.l2 * origin) * unit,
        origin / unit,
        penalty.l1 * unit,
        penalty.nonnegative,
        Constraints(matrix / lengths[:, None], constraints.lower / lengths, constraints.upper / lengths),
        None if root is None else np.vstack([root, np.diag(np.sqrt(penalty.l2))]) * unit,
    )
    found = _by_pivoting(problem, start / unit) or ActiveSet(problem).solve(start / unit)
    if len(matrix):
        # Constraints can force a coefficient to zero, and a solve gets there only to rounding.
        is_bound = matrix.any(axis=0)
        found.coef[is_bound & (np.abs(found.coef) <= _ROUNDING * problem.size(found.coef[is_bound]))] = 0.0
    return QuadraticSolution(found.coef * unit, found.multipliers / lengths, found.violation)


def _by_pivoting(problem: Quadratic, start: FloatArray) -> QuadraticSolution | None:
    """The optimum, if block pivoting finds it to full precision and no column that it uses depends on others.

    A fair classifier's search solves hundreds of small problems, and takes half as long again without this.
    """
    rows = problem.constraints
    width, count = len(start), len(rows.matrix)
    if width + count > _MAX_PIVOTING_SIZE or problem.root is not None:
        return None
    # The unknowns are the coefficients, then the multipliers. Their values are the downhill slopes, then the rows.
    system = np.zeros((width + count, width + count))
    system[:width, :width] = problem.hessian
    system[:width, width:], system[width:, :width] = rows.matrix.T, -rows.matrix
    origin = np.concatenate([problem.origin, np.zeros(count)])
    at_origin = np.concatenate([problem.linear, rows.matrix @ problem.origin])
    low = np.concatenate([np.where(problem.nonnegative, -np.inf, -problem.l1), rows.lower])
    high = np.concatenate([problem.l1, rows.upper])
    sides = np.concatenate([np.sign(start), rows.sides_reached(start) if count else []])
    if (found := _pivot(_Complementarity(system, at_origin, origin, low, high), sides)) is None:
        return None
    (unknowns, values), free = found, sides[:width].nonzero()[0]
    size, errors = problem.size(unknowns[:width]), (values - np.where(sides > 0, high, low))[sides != 0]
    violation = float(np.abs(errors).max(initial=0.0) / size) if size else 0.0
    if violation <= _ROUNDING and is_regular(problem.hessian.take(free, axis=0).take(free, axis=1)):
        return QuadraticSolution(unknowns[:width], unknowns[width:], violation)
    return None


class ActiveSet:
    def __init__(self, problem: Quadratic) -> None:
        self.problem, self.hessian, self.constraints = problem, problem.hessian, problem.constraints
        self.l1, self.nonnegative = problem.l1, problem.nonnegative
        self.kinked = (self.l1 > 0) | self.nonnegative  # zero is a corner for these, so they stop there

    def solve(self, start: FloatArray) -> QuadraticSolution:
        self._begin(start)
        width, best, stalled_faces = len(start), np.inf, set()
        refinements = 0
        for rounds in range(100 + 20 * (width + len(self.sides))):
            move, gradient = self.coef - self.problem.origin, self._gradient()
            multipliers, slopes, violations = self._optimality(gradient)
            size = self.problem.size(self.coef) + np.abs(multipliers).sum()
            # An intercept far from zero that hardly moves must not hide a small violation.
            counted = np.where(self.kinked & (self.problem.root is None), self.coef, move)
            noise = _ROUNDING * (self.problem.size(counted) + np.abs(multipliers).sum())
            free = np.concatenate([self.signs != 0, self.sides == 0])
            entering: IntArray = np.flatnonzero((violations > noise) & ~free)
            worst = max(violations.max(initial=0.0), np.abs(self.constraints.excess(self.coef)).max(initial=0.0))
            if rounds and not len(entering) and (refinements == _MAX_REFINEMENTS or worst <= _ROUNDING * size):
                break
            value = float(0.5 * move @ (gradient - self.problem.linear) + self.l1 @ np.abs(self.coef))
            if value < best:
                best, entering = value, self._most_violated(entering, violations)
            else:
                # At a degenerate corner, Bland's rule cannot cycle; if it does, the violation is rounding noise.
                face = self.signs.tobytes() + self.sides.tobytes()
                if face in stalled_faces:
                    break
                stalled_faces.add(face)
                entering = entering[:1]
            self.sides[entering[entering >= width] - width] = 0
            unobstructed = self._descend(gradient, entering[entering < width], -np.sign(slopes))
            refinements = refinements + 1 if unobstructed and not len(entering) else 0
        return QuadraticSolution(self.coef, multipliers, float(worst / size) if size else 0.0)

    def _gradient(self) -> FloatArray:
        move, root = self.coef - self.problem.origin, self.problem.root
        return (self.hessian @ move if root is None else root @ move @ root) - self.problem.linear

    def _begin(self, start: FloatArray) -> None:
        """A start outside the constraints walks onto them within its face, or else gives way to a point inside."""
        rows = self.constraints
        self.coef, self.signs = start, np.sign(start)
        # +1 for a constraint held at its upper bound, -1 at its lower one.
        self.sides = rows.sides_reached(self.coef)
        if not rows.hold_at(start):
            self._descend(self._gradient(), np.empty(0, dtype=np.intp), self.signs)
            if not rows.hold_at(self.coef):
                self.coef = rows.point_inside()
                self.signs = np.sign(self.coef)
            self.sides = rows.sides_reached(self.coef)

    def _optimality(self, gradient: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The multipliers, the Lagrangian's slopes, and the KKT violation of each coefficient, then each constraint."""
        rows, free = self.constraints, self.signs != 0
        slopes = gradient + self.l1 * self.signs
        multipliers = np.zeros(len(self.sides))
        if self.sides.any():
            held = self.sides != 0
            multipliers[held] = np.linalg.lstsq(rows.matrix[held][:, free].T, -slopes[free])[0]
            slopes += multipliers @ rows.matrix
        at_zero = np.where(self.nonnegative, -slopes, np.abs(slopes)) - self.l1
        wrong_side = -multipliers * self.sides * (rows.lower < rows.upper)
        return multipliers, slopes, np.concatenate([np.where(free, np.abs(slopes), at_zero), wrong_side])

    def _most_violated(self, entering: IntArray, violations: FloatArray) -> IntArray:
        """All that have no corner, in order, then enough of the others to double the face."""
        has_corner = np.concatenate([self.kinked, np.ones(len(self.sides), dtype=bool)])[entering]
        ranked = entering[has_corner][np.argsort(-violations[entering[has_corner]], kind="stable")]
        return np.concatenate([entering[~has_corner], ranked[: max(_MIN_ENTERING, np.count_nonzero(self.signs))]])

    def _factor(self, entering: IntArray) -> tuple[IntArray, FloatArray]:
        """The face's columns and their Cholesky factor, less the newcomers that would make it singular."""
        face = np.concatenate([np.flatnonzero(self.signs), entering])
        factor = self._cholesky(face)
        keep = factor.diagonal() > _DEPENDENT_PIVOT
        # The first newcomer always enters: if it is dependent, the walk swaps it for a column of the face.
        keep[: len(face) - len(entering) + 1] = True
        return (face, factor) if keep.all() else (face[keep], self._cholesky(face[keep]))

    def _cholesky(self, face: IntArray) -> FloatArray:
        # Steps keep the held rows fixed, so adding them changes no step, but it can make the face definite.
        held = self.constraints.matrix[self.sides != 0][:, face]
        if self.problem.root is not None:
            return cholesky_of_root(np.vstack([self.problem.root[:, face], held]))
        hessian = self.hessian.take(face, axis=0).take(face, axis=1)
        return ridged_cholesky(hessian + held.T @ held if len(held) else hessian)

    def _descend(self, gradient: FloatArray, entering: IntArray, directions: FloatArray) -> bool:
        """Free `entering` and walk to the face's minimum. Returns whether nothing was in the way."""
        face, factor = self._factor(entering)
        signs = np.where(self.signs[face] != 0, self.signs[face], directions[face])
        coef, rows = self.coef[face], self.constraints
        matrix = rows.matrix[:, face]
        step = _Step(factor, gradient[face] + self.l1[face] * signs)
        for row in np.flatnonzero(self.sides):
            bound = rows.upper[row] if self.sides[row] > 0 else rows.lower[row]
            if not step.pin(step.whitener @ matrix[row], bound - matrix[row] @ coef):
                self.sides[row] = 0
        corners, open_rows = signs * self.kinked[face], self.sides == 0
        unobstructed = True
        while len(face):
            move = step.move()
            room, speed = coef * corners, -move * corners
            if len(matrix):
                values, rates = matrix @ coef, matrix @ move * open_rows
                room = np.concatenate([room, np.where(rates > 0, rows.upper - values, values - rows.lower)])
                speed = np.concatenate([speed, np.abs(rates)])
            np.maximum(room, 0.0, out=room)
            blocking = np.flatnonzero(speed > room)
            if not len(blocking):
                coef += move
                break
            shares = room[blocking] / speed[blocking]
            first, share = blocking[shares.argmin()], shares.min()
            coef += share * move
            step.shorten(1 - share)
            unobstructed = False
            if first < len(face):
                corners[first] = 0.0
                signs[first] *= not step.pin(step.whitener[:, first])
            else:
                row = first - len(face)
                open_rows[row] = False
                self.sides[row] = np.sign(rates[row]) * step.pin(step.whitener @ matrix[row])
        self.coef[face] = np.where(self.kinked[face] & (coef * signs <= 0), 0.0, coef)
        self.signs[face] = signs
        return unobstructed


class _Step:
    """The step to a face's minimum, kept in coordinates where H is the identity, so that pinning is a projection."""

    def __init__(self, factor: FloatArray, gradient: FloatArray) -> None:
        self.whitener = inverse_of_lower(factor)
        self._white = -(self.whitener @ gradient)
        self._pinned = np.empty_like(factor)
        self._count = 0

    def move(self) -> FloatArray:
        return self._white @ self.whitener

    def shorten(self, share: float) -> None:
        self._white *= share

    def pin(self, normal: FloatArray, change: float = 0.0) -> bool:
        """Make the step change a whitened `normal` by `change`. Returns false if earlier pins already settle it."""
        fresh, pinned = normal, self._pinned[: self._count]
        # Gram-Schmidt keeps its orthogonality only when done twice.
        for _ in range(2 if self._count else 0):
            fresh = fresh - (pinned @ fresh) @ pinned
        length = (fresh @ fresh) ** 0.5
        if self._count == len(normal) or length <= _DEPENDENT_NORMAL * max(1.0, float(normal @ normal) ** 0.5):
            return False
        self._pinned[self._count] = fresh = fresh / length
        self._count += 1
        for _ in range(2):
            self._white += fresh * ((change - normal @ self._white) / length)
        return True


_MAX_PIVOTS = 10
_ROUGH_ENTRIES = 3
# Added to the diagonal, relative to it, to keep the solves regular where columns depend on each other.
_ROUGH_DAMPING, _FINE_DAMPING = 1e-4, 1e-11
_RUNAWAY = 10  # a solution's squared length, relative to the origin's
_LASSO_MARGIN = 1e-12


class _Complementarity(NamedTuple):
    """Unknowns x, with values = at_origin − system·(x − origin) between `low` and `high`.

    An unknown is positive only where its value is at `high`, and negative only where it is at `low`.
    """

    system: Any  # a matrix, or anything with its `dot` if a `solve` comes with it
    at_origin: FloatArray
    origin: FloatArray
    low: FloatArray
    high: FloatArray


def _pivot(
    problem: _Complementarity,
    sides: FloatArray,
    margin: float = 0.0,
    rough: bool = False,
    solve: Callable[[IntArray, FloatArray], FloatArray] | None = None,
) -> tuple[FloatArray, FloatArray] | None:
    """The unknowns and their values, by block pivoting: guess the signs, solve, and mend all wrong guesses at once.

    From a good guess it takes a solve or two, where the active-set method takes dozens of steps. But it can cycle, or
    meet a singular system, and then it gives None. `sides` is the guess, and is mended in place.

    A value may pass its limit by `margin`. If `rough`, unknowns leave zero in the first solves only, which rules out
    a cycle, but then the values of those at zero may pass their limits by any amount.
    `solve` gives the moves of the unknowns that are not zero, for a system with a structure to make use of.
    """
    system, at_origin, origin, low, high = problem
    has_corner, floor, ceiling, to_zero = low < high, low - margin, high + margin, -origin
    sides[~has_corner] = 1.0
    for solves in range(1, _MAX_PIVOTS + len(sides) // 50 + 1):
        face, idle = sides.nonzero()[0], sides == 0
        move = to_zero * idle
        excess = at_origin - system.dot(move) - np.where(sides > 0, high, low)
        try:
            if solve is None:
                move[face] = np.linalg.solve(system.take(face, axis=0).take(face, axis=1), excess[face])
            else:
                move[face] = solve(face, excess)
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


def pivoted_step(
    hessian: Gram, gradient: FloatArray, penalty: Penalty, start: FloatArray, needed: BoolArray
) -> QuadraticSolution | None:
    """Minimise gradient·d + ½·dᵀHd + penalty(start + d) over the `needed` columns.

    The widest categorical column costs next to nothing, where the active-set method would factor it all.
    None if the columns in use are dependent, or pivoting does not settle.
    """
    system, downhill = hessian.plus_diagonal(penalty.l2), -gradient - penalty.l2 * start
    low, high = np.where(penalty.nonnegative | ~needed, -np.inf, -penalty.l1), np.where(needed, penalty.l1, np.inf)

    def solve(face: IntArray, vector: FloatArray) -> FloatArray:
        free = np.bincount(face, minlength=len(start)) > 0
        factored = System(system, free, ridge=0.0)
        if not (system.diagonal[face].all() and factored.has_pivots_above(REGULAR_PIVOT)):
            raise np.linalg.LinAlgError
        return factored.solve(np.where(free, vector, 0.0))[face]

    sides = np.where(start, np.sign(start), 1.0 * (downhill > high) - (downhill < low))
    found = _pivot(_Complementarity(system, downhill, start, low, high), sides, solve=solve)
    return found and QuadraticSolution(found[0], np.empty(0), 0.0)


def pivoted_lasso(
    hessian: FloatArray, gradient: FloatArray, l1: FloatArray, start: FloatArray, rough: bool
) -> FloatArray | None:
    """Minimise gradient·d + ½·dᵀHd + Σ l1·|start + d|, or if `rough` just lower it well, and return start + d.

    It is for a lasso that is solved again and again as its columns change. `minimize_quadratic` would scale the
    problem, certify the answer and keep dependent columns at zero; this damps them, in a fraction of the time.
    """
    damped = hessian.copy()
    damped.ravel()[:: len(start) + 1] *= 1 + (_ROUGH_DAMPING if rough else _FINE_DAMPING)
    downhill = -gradient
    sides = np.sign(np.where(start, start, downhill * (np.abs(gradient) > l1 + _LASSO_MARGIN)))
    found = _pivot(_Complementarity(damped, downhill, start, -l1, l1), sides, _LASSO_MARGIN, rough)
    if found is None:
        return None
    coef, values = found
    if rough and np.count_nonzero((np.abs(values) > l1 + _LASSO_MARGIN) & (sides == 0)):
        change = (gradient - values) @ (coef - start) / 2 + l1 @ (np.abs(coef) - np.abs(start))
        return coef if change < 0 and coef[start == 0].any() else None
    return coef
