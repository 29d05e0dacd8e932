"""Getting close enough to the optimum that only a few rows are still unsure of their side."""

from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.solvers.linalg import System
from linfit.models.solvers.qp import minimize_quadratic
from linfit.models.solvers.quantile.interior import minimize_hinges
from linfit.models.solvers.quantile.screening import Leverage, Plane, Survey, survey, survey_past_ties, uniforms
from linfit.models.solvers.quantile.task import TIED, Task
from linfit.models.solvers.rows import Block, weights_of

# Close enough: the next Newton step would move the gathered rows by this share of their band, on average.
_SETTLED = 0.16
_NO_WIDTH = 1e-200
_JITTER = 1e-9  # of a typical loss, so that it cannot hide a gap above the tolerance


def sample_plane(task: Task, origin: FloatArray) -> Plane:
    """The sample's own optimum, roughly."""
    sample = task.data.sample
    weights = weights_of(sample)
    sample = replace(sample, weights=weights * (task.total_weight / weights.sum()))

    def solved(plane: Plane) -> Plane:
        problem = task.hinges(sample, plane.coef, plane.residuals(sample))
        undecided = 0 if task.loss.is_one_sided else int(3 * (len(sample) * sample.X.width) ** 0.5)
        rounding = 0.0 if plane.jitter else task.rounding(plane.coef)
        return plane.moved(minimize_hinges(problem, rounding, undecided).step)

    plane = solved(Plane(origin))
    return solved(jittered(task, plane)) if has_ties(task, plane) else plane


def has_ties(task: Task, plane: Plane) -> bool:
    sample = task.data.sample
    margin = TIED * plane.jitter or _JITTER * task.spread(plane.coef) + task.rounding(plane.coef)
    on_plane = np.abs(plane.residuals(sample)) <= margin
    return int(np.count_nonzero(on_plane)) > sample.X.width + 2


def jittered(task: Task, plane: Plane) -> Plane:
    """The plane with a jitter that suits its residuals. One that already has such a jitter keeps it."""
    q = task.loss.quantile
    jitter = max(
        _JITTER * (min(q, 1 - q) or 1.0) * task.spread(plane.coef, plane.jitter), 0.1 * task.rounding(plane.coef)
    )
    return plane if 0 < plane.jitter < 3 * jitter else Plane(plane.coef, jitter)


def first_survey(task: Task, plane: Plane, leverage: Leverage, size: int) -> Survey:
    """A survey whose band is guessed from the sample."""
    sample, distance = task.data.sample, leverage.distance
    expected = size * len(sample) / task.data.rows.count
    # The sample's optimum passes through some of its own rows, so read the density further out.
    rank = min(int(max(expected, 3 * sample.X.width + 30)), len(sample) - 1)
    guess = np.partition(distance(sample, plane.residuals(sample)), rank)[rank] * expected / max(rank, 1)
    return survey(task, plane, distance, size, float(guess))


def newton(task: Task, plane: Plane, leverage: Leverage, size: int) -> tuple[Survey, Survey | None]:
    """Newton steps on the loss, rounded off within the band. Returns the best survey, and the settled one if any."""
    best = found = first_survey(task, plane, leverage, 2 * size)
    hessian, fewest, stalls = None, np.inf, 0
    step: FloatArray = np.zeros(task.data.rows.width)
    before = step
    # A plane that lands on a mass of ties has a band of no width, and so no curvature to step by.
    while len(near := found.near.block) >= size // 4 and found.band > _NO_WIDTH:
        bands = found.band * leverage.reach(near.X) * np.ones(len(near))
        gradient, latest = _rounded_derivatives(task, found, bands)
        # Few near rows bear on a rare column, so its curvature is noisy, and steps would swing without a memory.
        hessian = latest if hessian is None else 0.7 * latest + 0.3 * hessian
        step = _newton_step(task, found, gradient, _steadied(hessian, step, before, gradient))
        before = gradient
        shifts = np.abs(near.X.times(step)) / bands
        shift = float(shifts.mean())
        # The mean hides a rare column that is still far off. One more step costs less than finishing from there.
        if shift < _SETTLED and (shifts.max() < 1 or stalls):
            return best, found
        # The number of rows that the step takes across the plane measures the error.
        crossing = shift * len(near) / 2
        stalls += not crossing < 0.8 * fewest
        if stalls > 1:
            break
        fewest, wanted = min(fewest, crossing), int(np.clip(2 * crossing, size, 2 * size))
        guess = found.band * wanted / len(near)
        found = survey(task, found.plane.moved(step), leverage.distance, wanted, guess)
        best = found if is_no_worse(found, best) else best
    return best, None


def is_no_worse(found: Survey, other: Survey) -> bool:
    return found.objective <= other.objective * (1 + 1e-13)


def _rounded_derivatives(task: Task, found: Survey, bands: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The downhill gradient and the Hessian, when each near row's corner is a parabola across its band."""
    near, residuals, data = found.near.block, found.near.residuals, task.data
    lower, upper = task.loss.slopes(near)
    curvatures = (upper - lower) / (2 * bands)
    rounded = np.clip((lower + upper) / 2 + curvatures * residuals, lower, upper)
    curvatures *= np.abs(residuals) < bands
    gradient = found.gradient + near.X.transposed_times(rounded - task.loss.gradients(residuals, near.weights))
    # Some of the sample's curvature covers the directions in which no row is near.
    return gradient, 0.75 * near.X.gram(curvatures) + data.gram * (0.25 * curvatures.sum() / len(data.sample))


def _steadied(hessian: FloatArray, step: FloatArray, before: FloatArray, after: FloatArray) -> FloatArray:
    """With the curvature that the last step met, for the columns whose gradient it turned round.

    A rare column that leaps over its rows finds none near, and so would leap back further still.
    """
    own = hessian.diagonal()
    has_leapt = (before * after < 0) & (before * step > 0) & (own * np.abs(step) > 0.5 * np.abs(before))
    if not has_leapt.any():
        return hessian
    met = np.divide(before - after, step, out=np.zeros(len(step)), where=has_leapt)
    return hessian + np.diag(np.maximum(met - own, 0.0))


def _newton_step(task: Task, found: Survey, gradient: FloatArray, hessian: FloatArray) -> FloatArray:
    coef, data, penalty = found.plane.coef, task.data, task.penalty
    if not (penalty.l1.any() or penalty.nonnegative.any()):
        system = System(hessian[:, : data.sample.X.head], hessian.diagonal() + penalty.l2, data.needed)
        return system.solve(gradient - penalty.l2 * coef)
    # A coefficient far from its corner at zero is brought nearer, so that a tiny step is not lost in its digits.
    reach = 1e4 * found.band / data.scale
    start = np.clip(coef, -reach * ~penalty.nonnegative, reach) * data.needed
    hessian = hessian * np.outer(data.needed, data.needed)
    linear = (hessian @ start + gradient - penalty.l2 * (coef - start)) * data.needed
    return minimize_quadratic(hessian, linear, penalty, start).coef - start


def sampled_step(task: Task, plane: Plane, leverage: Leverage, size: int, seed: int) -> Plane:
    """A step that needs no smoothness: the optimum of a weighted sample whose gradient is corrected to the true one.

    A row is drawn with a chance inversely proportional to its distance, so every scale is covered at once.
    """

    def distance(block: Block, residuals: FloatArray) -> FloatArray:
        return leverage.distance(block, residuals) * uniforms(len(block), seed)

    found, bands = survey_past_ties(task, plane, distance, size)
    drawn, residuals = found.near.block, found.near.residuals
    if not len(drawn):
        return plane
    weights = np.maximum(leverage.distance(drawn, residuals) / bands, 1.0)
    drawn = replace(drawn, weights=weights * weights_of(drawn))
    linear = found.gradient - drawn.X.transposed_times(task.loss.gradients(residuals, drawn.weights))
    spread = task.spread(plane.coef, plane.jitter)
    # The walls are close, since a rare column with too few rows drawn runs all the way to its wall.
    problem = task.hinges(drawn, plane.coef, residuals, linear).walled(2 * spread, spread)
    return plane.moved(minimize_hinges(problem, 0.0).step)
