"""One output at given penalty weights: generate the rules, cut them down to the limit, and refit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.objectives import Objective, Restricted
from linfit.models.rules.pool import PenaltyWeights, Pool
from linfit.models.rules.pricing import SAMPLE_SIZE, Growth, Pricer, generate
from linfit.models.rules.search import Search
from linfit.models.rules.subset import best_subset

# With more rows than this, a stand-in hides too little to repay the exact objective's cost in every round.
_MAX_ROWS_PAST_STAND_IN = 2000
# A Cholesky pivot this small, relative to its column's length, marks a column that earlier ones add up to.
_DEPENDENT_PIVOT = 1e-4


@dataclass(frozen=True)
class Limit:
    """How many terms a saved table may have beside the intercept, and how many each linear term counts as."""

    terms: int | None
    linear_sizes: Sequence[int]

    def sizes(self, pool: Pool) -> IntArray:
        return np.array([*(self.linear_sizes[index] for index in pool.linear), 0] + [1] * (len(pool.rules) - 1))


@dataclass(frozen=True)
class Task:
    """One output to fit."""

    name: str
    rows: BinnedData  # shuffled, and not merged
    objective: Objective


class Fitter:
    """Fits on one set of rows. Each `grow` starts from the rules that the last one ended with."""

    def __init__(self, rows: BinnedData, objective: Objective, search: Search) -> None:
        self.objective = objective
        self.data = rows.merged(objective.averages_target)
        self._pricer = Pricer(self.data, search)
        self._pool: Pool | None = None

    @property
    def _searcher(self) -> Objective:
        """The objective that has the last word on which terms stay."""
        return self.objective.stand_in() if len(self.data) > _MAX_ROWS_PAST_STAND_IN else self.objective

    def grow(self, penalty: PenaltyWeights) -> Growth:
        pool, stand_in, searcher = self._pool or self._first_pool(penalty), self.objective.stand_in(), self._searcher
        if stand_in != searcher:
            pool = generate(pool, stand_in, penalty, self._pricer).solution.pool
        growth = generate(pool, searcher, penalty, self._pricer)
        self._pool = growth.solution.pool
        return growth

    def _first_pool(self, penalty: PenaltyWeights) -> Pool:
        data = self.data
        if len(data) > 3 * SAMPLE_SIZE:
            # The rows are shuffled, and most of the rules show in a sample, where a round is far cheaper.
            sample = data.take(np.linspace(0, len(data) - 1, SAMPLE_SIZE).astype(np.intp))
            pool = Fitter(sample, self.objective.stand_in(), self._pricer.search).grow(penalty).solution.pool
            pool = pool.without_unused_rules().on(data)
            return pool.keeping(self._supported(pool))
        linear = list(range(len(data.linear)))
        return Pool.of(data, linear, [()], np.array([0.0] * len(linear) + [self.objective.constant(data)]))

    def _supported(self, pool: Pool) -> BoolArray:
        keep = np.ones(len(pool.coef), dtype=bool)
        if self._pricer.search.min_support:
            keep[pool.intercept + 1 :] = pool.supports()[1:] >= self._pricer.search.min_support
        return keep

    def select(self, solution: Restricted, penalty: PenaltyWeights, limit: Limit) -> Restricted:
        """The penalised optimum over the terms that the table will have, with no others in its pool."""
        solution = _cut_down(solution, self._searcher, penalty, limit)
        if self._searcher != self.objective:
            exact = self.objective.solve(solution.pool, solution.pool.costs(penalty))
            return _cut_down(exact, self.objective, penalty, limit)
        return solution

    def refit(self, selected: Restricted, penalty: PenaltyWeights) -> Restricted:
        """The selected terms without the penalty."""
        pool = selected.pool
        return selected if len(pool.coef) == 1 else self.objective.refit(pool, pool.costs(penalty))


def _cut_down(solution: Restricted, objective: Objective, penalty: PenaltyWeights, limit: Limit) -> Restricted:
    """Drop the terms that are unused, redundant or over the limit, and solve again."""
    used = solution.pool.in_use()
    pool, hessian = solution.pool.keeping(used), solution.hessian.compress(used, axis=0).compress(used, axis=1)
    costs, sizes, keep = pool.costs(penalty), limit.sizes(pool), _independent(hessian, pool.intercept)
    if limit.terms is not None and sizes @ keep > limit.terms:
        # The quadratic model of the loss alone.
        linear = hessian @ pool.coef + costs * np.sign(pool.coef)
        keep[keep] = best_subset(hessian[keep][:, keep], linear[keep], sizes[keep], limit.terms)
    if keep.all():
        return Restricted(pool, solution.objective, solution.gradient, hessian, solution.exact)
    return _cut_down(objective.solve(pool.keeping(keep), costs[keep]), objective, penalty, limit)


def _independent(hessian: FloatArray, intercept: int) -> BoolArray:
    """Which columns add something to the intercept and those before. Terms that tie can share one coefficient."""
    order = np.array([intercept, *range(intercept), *range(intercept + 1, len(hessian))])
    ordered = hessian.take(order, axis=0).take(order, axis=1)
    ordered.flat[:: len(order) + 1] *= 1 + 1e-12
    keep = np.empty(len(order), dtype=bool)
    keep[order] = np.linalg.cholesky(ordered).diagonal() > _DEPENDENT_PIVOT * np.sqrt(ordered.diagonal())
    return keep
