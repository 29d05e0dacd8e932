"""mean(pinball loss) + penalty, to a certified optimum, in a few passes over the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray
from linfit.models.solvers.conditioning import condition
from linfit.models.solvers.pinball.interior import PRECISION, solve_program
from linfit.models.solvers.pinball.last_resort import NEARLY_PERFECT, ROUNDING, solve_exactly
from linfit.models.solvers.pinball.program import Program, pinball, weights_of
from linfit.models.solvers.pinball.screening import Band, Screened, best_on_line, loss_change, screen
from linfit.models.solvers.quadratic import minimize_quadratic
from linfit.models.solvers.rows import Block, Rows
from linfit.models.solvers.solution import Penalty, Solution
from linfit.models.solvers.triangular import inverse_of_lower, ridged_cholesky

_SKETCH_COLUMNS = 5
_MAX_NEWTON_STEPS = 8
_MAX_ROUNDS = 30
# The rows kept in memory at once may hold this many cells, or a few bands' worth if that is more.
_MAX_KEPT_CELLS = 2**25


@dataclass(frozen=True)
class _Certified:
    coef: FloatArray
    objective: float
    gap: float  # in the objective's own units
    iterations: int


def solve_quantile(rows: Rows, quantile: float, penalty: Penalty, start: FloatArray | None = None) -> Solution:
    return QuantileProblem(rows, penalty).solve(quantile, start)


class QuantileProblem:
    """Rows and a penalty, ready to be solved at one quantile after another."""

    def __init__(self, rows: Rows, penalty: Penalty) -> None:
        # About √(rows × columns) rows change sides when the plane moves by its standard error.
        self._band_rows = max(int(2 * (rows.count * rows.width) ** 0.5), 12 * rows.width, 400)
        self._is_small = rows.count <= 3 * self._band_rows
        size = rows.count if self._is_small else max(self._band_rows, min(rows.count // 200, 100_000))
        self._conditioned = conditioned = condition(rows, penalty, size)
        self._penalty = penalty
        self.needed: BoolArray = conditioned.needed
        # Measuring the target from one of its own values keeps a large offset out of every residual.
        self._origin = origin = _middle(conditioned.sample.y) if rows.intercept else 0.0
        self._sample = replace(conditioned.sample, y=conditioned.sample.y - origin)
        sizes = np.abs(self._sample.y)
        self._unit = _middle(sizes[sizes > 0]) if sizes.any() else self._largest_target(rows) or 1.0
        self._rows = conditioned.rows.transformed(lambda block: replace(block, y=block.y - origin))

    def _largest_target(self, rows: Rows) -> float:
        origin = self._origin
        return max(rows.map(lambda block: float(np.abs(block.y - origin).max(initial=0.0))))

    def solve(self, quantile: float, start: FloatArray | None = None) -> Solution:
        """`start` is in the original columns. At 0 and 1 the optimum is far from unique: see `envelope`."""
        intercept, change = int(self._rows.intercept), self._conditioned.change
        constant = np.zeros(self._rows.width)
        constant[:intercept] = np.quantile(self._sample.y, quantile, method="inverted_cdf")
        if start is not None:
            start = change.enter(start)
            start[:intercept] -= self._origin
        if self._is_small:
            found = self._directly(quantile, self._first_guess(quantile) if start is None else start)
        else:
            found = self._by_screening(quantile, start)
        baseline = float(np.average(pinball(self._sample.y - constant[0], quantile), weights=self._sample.weights))
        baseline = baseline or self._unit / self._rows.count
        scale = found.objective if found.objective > NEARLY_PERFECT * baseline else baseline
        gap = max(found.gap - ROUNDING * self._unit, 0.0) / scale
        coef = change.restore(found.coef)
        coef[:intercept] += self._origin
        return Solution(coef, found.objective, gap, found.iterations, self._conditioned.unused(coef))

    def _program(self, block: Block, quantile: float) -> Program:
        return Program(block, quantile, self._penalty, self.needed, self._unit)

    @cached_property
    def _whitening(self) -> FloatArray:
        """W with WᵀW the inverse of the sample's Gram matrix."""
        gram = self._conditioned.gram
        unit = self.needed / self._conditioned.scale / len(self._sample) ** 0.5
        scaled = gram * unit * unit[:, None]
        np.fill_diagonal(scaled, 1 + 1e-9)
        return inverse_of_lower(ridged_cholesky(scaled)) * unit

    def _first_guess(self, quantile: float) -> FloatArray:
        """Least squares on a clipped target, which is near enough to save a few interior-point steps."""
        sample, penalty, reach = self._sample, self._penalty, 20 * self._unit
        coef = self._whitening @ sample.X.transposed_times(np.clip(sample.y, -reach, reach)) @ self._whitening
        coef[penalty.nonnegative & (coef < 0)] = 0.0
        if self._rows.intercept:
            coef[0] += np.quantile(sample.y - sample.X.times(coef), quantile, method="inverted_cdf")
        return coef

    def _directly(self, quantile: float, start: FloatArray) -> _Certified:
        program = self._program(self._sample, quantile)
        answer, gap = solve_exactly(program, start)
        residuals = self._sample.y - self._sample.X.times(answer.coef)
        loss = float(weights_of(self._sample) @ pinball(residuals, quantile)) / program.total
        return _Certified(answer.coef, loss + self._penalty.value(answer.coef), gap / program.total, answer.iterations)

    def _by_screening(self, quantile: float, start: FloatArray | None) -> _Certified:
        rows, penalty = self._rows, self._penalty
        if start is None:
            # Past the sample's own noise there is nothing to learn from it.
            noise = 0.2 * rows.width / len(self._sample)
            start = solve_program(self._program(self._sample, quantile), self._first_guess(quantile), noise).coef
        centre, screened, guess = self._approach(quantile, np.where(penalty.nonnegative & (start < 0), 0.0, start))
        kept, best, iterations = self._band_rows, None, 0
        for _ in range(_MAX_ROUNDS):
            program = self._program(screened.block, quantile)
            answer, gap = solve_exactly(program, guess)
            iterations += answer.iterations
            change, loss = rows.sum(lambda block, old=centre, new=answer.coef: loss_change(block, old, new, quantile))  # type: ignore[misc]
            # What the merged rows hid: the loss of those that changed sides.
            hidden = max(change - loss_change(screened.block, centre, answer.coef, quantile)[0], 0.0)
            total = screened.total
            found = _Certified(
                answer.coef, loss / total + penalty.value(answer.coef), (gap + hidden) / total, iterations
            )
            has_stalled = best is not None and found.gap > 0.3 * best.gap
            best = found if best is None or found.gap < best.gap else best
            typical = min(found.objective, self._unit * (min(quantile, 1 - quantile) or 1.0))
            if min(hidden / total, found.objective) <= max(gap / total, PRECISION * typical, ROUNDING * self._unit):
                return found
            if has_stalled:
                if kept >= rows.count or kept > max(_MAX_KEPT_CELLS // rows.width, 4 * self._band_rows) // 4:
                    break
                kept *= 2
            overshoots = change / total + penalty.value(answer.coef) - penalty.value(centre) >= 0
            centre = guess = best_on_line(rows, centre, answer.coef, quantile, penalty) if overshoots else answer.coef
            screened = screen(rows, self._band(centre, quantile, kept), quantile)
        assert best is not None
        return best

    def _approach(self, quantile: float, coef: FloatArray) -> tuple[FloatArray, Screened, FloatArray]:
        """Newton steps on the loss smoothed over the band, until the next would stay well inside it.

        Returns the last plane, its screened rows, and the best guess from there.
        """
        last: tuple[FloatArray, Screened, FloatArray] | None = None
        lowest = np.inf
        for _ in range(_MAX_NEWTON_STEPS + 1):
            band = self._band(coef, quantile, self._band_rows, fitted=self._rows.width * (last is None))
            screened = screen(self._rows, band, quantile)
            objective = screened.loss / screened.total + self._penalty.value(coef)
            if last is not None and objective >= lowest:
                coef = best_on_line(self._rows, last[0], coef, quantile, self._penalty)
                if (coef == last[0]).all():
                    break
                continue
            last, lowest = (coef, screened, coef), objective
            step = self._newton_step(band, screened, quantile)
            if step is None:
                break
            target, reach = step
            if reach < 0.25:
                return coef, screened, target
            coef = target
        assert last is not None
        return last

    def _newton_step(self, band: Band, screened: Screened, quantile: float) -> tuple[FloatArray, float] | None:
        """The next plane, and how far rows move for the band's width. None where ties leave no slope to follow."""
        block, weights = screened.block, weights_of(screened.block) / screened.total
        residuals, leverages = band.place(block)
        halves = band.width * leverages + band.tie
        is_near = (np.abs(residuals) <= halves) & (np.arange(len(block)) < screened.near)
        if not is_near.any() or weights @ (np.abs(residuals) <= band.tie) > 0.3 * (weights @ is_near):
            return None
        slopes = np.where(is_near, residuals / (2 * halves), np.sign(residuals) / 2) + (quantile - 0.5)
        hessian = block.X.gram(weights * is_near / (2 * halves))
        # A rare column may have no row in the band, so a little of the average curvature stands in for it.
        gram = self._conditioned.gram / len(self._sample)
        hessian += 0.05 * float((weights * is_near) @ (0.5 / halves)) * gram
        hessian *= self.needed * self.needed[:, None]
        linear = hessian @ band.coef + block.X.transposed_times(weights * slopes) * self.needed
        target = minimize_quadratic(hessian, linear, self._penalty, band.coef * self.needed).coef
        moves = (block.X.times(target - band.coef) / halves)[is_near]
        return target, float(np.sqrt(np.mean(moves**2)))

    @cached_property
    def _sketch(self) -> FloatArray:
        directions = np.random.default_rng(0).standard_normal((self._rows.width, _SKETCH_COLUMNS))
        # Rows of unit length make the leverage exact for a row that stands out in one column, as in a rare dummy.
        return self._whitening.T @ (directions / np.linalg.norm(directions, axis=1, keepdims=True))

    def _band(self, coef: FloatArray, quantile: float, kept: int, fitted: int = 0) -> Band:
        """A band that holds about `kept` rows besides ties. The plane was drawn through `fitted` sample rows."""
        count, sample = self._rows.count, self._sample.take(slice(self._conditioned.drawn))
        side = 0 if min(quantile, 1 - quantile) * count > kept else -1 if quantile < 0.5 else 1
        band = Band(coef, self._sketch, 0.0, 1e-10 * self._unit, side, 4 * kept / count, np.zeros(len(coef)))
        residuals, leverages = band.place(sample)
        is_tied = np.abs(residuals) <= band.tie
        distances = np.abs(residuals[~is_tied]) / np.maximum(leverages[~is_tied], 1e-100)
        rank = max(kept * len(sample) // count + fitted - int(is_tied.sum()), kept * len(sample) // count)
        width = float(np.partition(distances, rank)[rank]) if rank < len(distances) else 1e100
        # Tied rows must together balance the pull of all others, so they are told apart along that pull.
        pull = sample.X.transposed_times(weights_of(sample) * (quantile - (residuals < 0)) * ~is_tied)
        order = self._whitening @ pull @ self._whitening + self._sketch[:, 0] * 1e-3
        return replace(
            band, width=width, order=order * (1e-6 * self._unit / (np.abs(sample.X.times(order)).max() or 1))
        )


def _middle(values: FloatArray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
