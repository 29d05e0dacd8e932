"""Rules on more rows than memory holds: the search runs on a sample, and the coefficients come from all rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.estimator import Problem
from linfit.models.base.families import Pinball, Units
from linfit.models.base.frame import Frame
from linfit.models.base.terms import Fit
from linfit.models.class_splits import Split
from linfit.models.fair import BinaryProblem
from linfit.models.fairness import FairnessOptions
from linfit.models.rules.learner import Learner, Result
from linfit.models.rules.objectives import Objective, costs_under_separation, l1_penalty
from linfit.models.sample import draw_sample, rows_by_chunks
from linfit.models.solvers.quantile.solver import QuantileSolver
from linfit.models.solvers.smooth import SmoothProblem
from linfit.models.solvers.solution import Solution, require_optimum

_MAX_ROWS, _MAX_CELLS = 2**17, 2**23


def problem_to_search(problem: Problem, zeros_apart: bool = False) -> Problem:
    """The problem with its rows in memory: all of them, or a weighted sample."""
    if isinstance(problem.source, Frame):
        return problem
    sample = draw_sample(problem, zeros_apart, min(_MAX_ROWS, _MAX_CELLS // max(len(problem.features), 1)))
    if sample.frame.rows == problem.source.rows:
        return replace(problem, source=sample.frame)
    return problem.on(sample.frame, sample.weights)


class Refit:
    """The terms of a learner's last fit, solved on all the problem's rows. A classifier gives `classes`."""

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        link: str,
        units: Units,
        classes: tuple[FairnessOptions, Sequence[Split]] | None = None,
    ) -> None:
        self._learner, self._link, self._units = learner, link, units
        self._outputs = [
            _Output(problem, learner, result, fitter.objective, units, classes and (classes[0], classes[1][k]))
            for k, (result, fitter) in enumerate(zip(learner.results, learner.fitters, strict=True))
        ]

    def fit(self, threshold: float | None = None) -> Fit:
        results = [output.solve(threshold) for output in self._outputs]
        return self._learner.saved(results, self._link, self._units, from_sample=True)

    def covariances(self) -> FloatArray:
        """Of the fit without a bound."""
        return np.concatenate([output.covariances() for output in self._outputs])


class _Output:
    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        sampled: Result,
        objective: Objective,
        units: Units,
        binary: tuple[FairnessOptions, Split] | None,
    ) -> None:
        self._problem, self._sampled, self._units, self._binary = problem, sampled, units, binary
        self._family, self._debias, pool = objective.family, learner.choice.debias, sampled.pool
        self._rows = rows_by_chunks(problem, len(pool.coef), learner.encoding.columns_of(pool))
        # The solvers have the intercept first, and the target in its own units.
        self._order = np.r_[pool.intercept, : pool.intercept, pool.intercept + 1 : len(pool.coef)]
        self._scale = objective.scale * units.loss / units.size
        costs = pool.costs(learner.choice.penalty)[self._order]
        self._penalised = self._solver(costs)
        # The sample's rows are among these, so a refit that had a minimum there has one here.
        kept = costs_under_separation(costs, 0) * sampled.separated
        self._refit = self._solver(kept) if self._debias else self._penalised

    def _solver(self, costs: FloatArray) -> QuantileSolver | SmoothProblem | BinaryProblem:
        penalty = l1_penalty(costs * self._scale)
        if self._binary:
            return BinaryProblem(self._problem, self._binary[0], self._rows, self._binary[1], penalty, self._family)
        if isinstance(self._family, Pinball):
            return QuantileSolver(self._rows, penalty)
        return SmoothProblem(self._rows, self._family, penalty)

    def _solution(self, solver: QuantileSolver | SmoothProblem | BinaryProblem, threshold: float | None) -> Solution:
        if isinstance(solver, QuantileSolver):
            assert isinstance(self._family, Pinball)
            solution = solver.solve(self._family.quantile)
        else:
            solution = solver.solve(threshold) if isinstance(solver, BinaryProblem) else solver.solve()
        require_optimum(solution.gap)
        return solution

    def solve(self, threshold: float | None) -> Result:
        penalised = self._solution(self._penalised, threshold)
        refitted = self._solution(self._refit, threshold) if self._debias else penalised
        blend = (1 - self._debias) * penalised.coef + self._debias * refitted.coef
        blend[0] -= self._units.centre
        pool = self._sampled.pool.with_coef(blend[self._order.argsort()] / self._units.size)
        return replace(
            self._sampled, pool=pool.keeping(pool.in_use()), objective=penalised.objective / self._units.loss
        )

    def covariances(self) -> FloatArray:
        assert isinstance(self._refit, BinaryProblem)
        return self._refit.free
