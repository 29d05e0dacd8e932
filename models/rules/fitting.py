"""One output at given penalty weights: generate the rules, cut them down to the limit, and refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import call
from typing import TypeVar

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.threads import thread_map
from linfit.models.rules.binning import BinnedData
from linfit.models.rules.objectives import Objective, Restricted
from linfit.models.rules.pool import PenaltyWeights, Pool
from linfit.models.rules.pricing import SAMPLE_SIZE, Growth, Pricer, generate
from linfit.models.rules.search import Search

# With more rows than this, a stand-in hides too little to repay the exact objective's cost in every round.
_MAX_ROWS_PAST_STAND_IN = 2000
# A Cholesky pivot this small, relative to its column's length, marks a column that earlier ones add up to.
_DEPENDENT_PIVOT = 1e-4
# Smaller fits are mostly Python's own work, and a larger one keeps the threads busy by itself.
_ROWS_SIDE_BY_SIDE = range(2000, 200_000)

T = TypeVar("T")


@dataclass(frozen=True)
class SizeLimit:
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


def side_by_side(fits: Sequence[Callable[[], T]], rows: int) -> list[T]:
    """The results of independent fits of about so many rows, in order."""
    each = thread_map if rows in _ROWS_SIDE_BY_SIDE else map
    return list(each(call, fits))


class Fitter:
    """Fits on one set of rows. Each `grow` starts from the rules that the last one ended with, or from `start`."""

    def __init__(self, rows: BinnedData, objective: Objective, search: Search, start: Pool | None = None) -> None:
        self.objective = objective
        self.data = rows.merged(objective.family.averages_target)
        self._pricer = Pricer(self.data, search)
        self._pool = start and self._adopted(start)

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
            return self._adopted(pool)
        linear = list(range(len(data.linear)))
        return Pool.of(data, linear, [()], np.array([0.0] * len(linear) + [self.objective.constant(data)]))

    def _adopted(self, pool: Pool) -> Pool:
        """Terms that were found on other rows, but for those with too little support on these."""
        pool = pool.without_unused_rules().on(self.data)
        keep = np.ones(len(pool.coef), dtype=bool)
        if self._pricer.search.min_support:
            keep[pool.intercept + 1 :] = pool.supports()[1:] >= self._pricer.search.min_support
        return pool.keeping(keep)

    def select(self, solution: Restricted, penalty: PenaltyWeights, limit: SizeLimit) -> Restricted:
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


def _cut_down(solution: Restricted, objective: Objective, penalty: PenaltyWeights, limit: SizeLimit) -> Restricted:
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


_RIDGE = 1e-8
_MAX_SWAPS = 200


def best_subset(hessian: FloatArray, linear: FloatArray, sizes: IntArray, limit: int) -> BoolArray:
    """Columns whose `sizes` add up to at most `limit`, and over which ½·wᵀHw − linear·w falls low.

    It drops the column that is missed least until the rest fit, then swaps columns for as long as that helps.
    Columns of size 0 always stay.
    """
    chosen = _Subset(hessian, linear)
    chosen.shrink(sizes, limit)
    for _ in range(_MAX_SWAPS):
        if chosen.inside.all():
            break
        before, value = chosen.inside.copy(), chosen.value
        chosen.toggle(_first_lowest(np.where(before, np.inf, -chosen.worth())))
        chosen.shrink(sizes, limit)
        if chosen.value >= value - 1e-9 * abs(value):
            return before
    return chosen.inside


def _first_lowest(values: FloatArray) -> int:
    """Single precision turns ties that rounding has broken back into ties."""
    return int(values.astype(np.float32).argmin())


class _Subset:
    """The matrix [[H, linear], [linearᵀ, 0]], swept on the columns inside (Goodnight 1979)."""

    def __init__(self, hessian: FloatArray, linear: FloatArray) -> None:
        inverse = np.linalg.inv(hessian + np.diag(_RIDGE * hessian.diagonal() + 1e-30))
        coef = inverse @ linear
        self._swept = np.block([[-inverse, coef[:, None]], [coef, -coef @ linear]])
        self.inside = np.ones(len(linear), dtype=bool)

    @property
    def value(self) -> float:
        """Twice the minimum over the columns inside."""
        return float(self._swept[-1, -1])

    def worth(self) -> FloatArray:
        """How far `value` moves if a column changes sides."""
        return self._swept[-1, :-1] ** 2 / np.maximum(np.abs(self._swept.diagonal()[:-1]), 1e-30)

    def toggle(self, column: int) -> None:
        swept, pivot = self._swept, self._swept[column, column]
        row = swept[column].copy()
        swept -= np.outer(row, row / pivot)
        swept[column] = swept[:, column] = row / abs(pivot)
        swept[column, column] = -1 / pivot
        self.inside[column] ^= True

    def shrink(self, sizes: IntArray, limit: int) -> None:
        while sizes @ self.inside > limit:
            self.toggle(_first_lowest(np.where(self.inside & (sizes > 0), self.worth() / sizes.clip(1), np.inf)))
