"""The terms that a fit is working with, and their coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linfit.models.rules.cases import Cases
from linfit.models.rules.columns import Columns, Products
from linfit.models.rules.conditions import Rule
from linfit.models.solvers.arrays import BoolArray, FloatArray, IntArray

# In units of the target's spread. Ties between rules leave coefficients of about 1e-16 in place of zeros.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Prices:
    """What one unit of a coefficient costs: `rule` for the term, and `condition` for each of its conditions."""

    rule: float
    condition: float

    def of(self, degree: int) -> float:
        return self.rule + self.condition * degree

    def times(self, factor: float) -> "Prices":
        return Prices(self.rule * factor, self.condition * factor)


@dataclass(frozen=True, eq=False)
class Pool:
    """Linear terms first, then rules, of which the first is the intercept."""

    cases: Cases
    linear: list[int]  # rows of `cases.linear`
    rules: list[Rule]
    covers: list[int]
    packed: IntArray  # the covers again, as `Covers.packed` gives them
    coef: FloatArray
    # What the last solve has worked out already.
    products: Products | None = None
    known_scores: FloatArray | None = None

    @classmethod
    def of(cls, cases: Cases, linear: list[int], rules: list[Rule], coef: FloatArray) -> "Pool":
        covers = [cases.covers.of(rule) for rule in rules]
        return cls(cases, linear, rules, covers, cases.covers.packed(covers), coef)

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.cases, self.linear, self.packed)

    @property
    def intercept(self) -> int:
        """Its place among the terms."""
        return len(self.linear)

    def scores(self) -> FloatArray:
        return self.columns.scores(self.coef) if self.known_scores is None else self.known_scores

    def costs(self, prices: Prices) -> FloatArray:
        costs = prices.rule + prices.condition * np.array([0] * len(self.linear) + list(map(len, self.rules)))
        costs[self.intercept] = 0.0
        return costs

    def in_use(self) -> BoolArray:
        used = np.abs(self.coef) > _NEGLIGIBLE
        used[self.intercept] = True
        return used

    def supports(self) -> FloatArray:
        """Each rule's share of the weight."""
        return self.columns.sums(self.cases.shares)[self.intercept :]

    def without_unused_rules(self) -> "Pool":
        """Linear terms stay, because pricing would not find them again."""
        keep = self.in_use()
        keep[: self.intercept] = True
        return self.keeping(keep)

    def with_coef(self, coef: FloatArray, products: Products | None = None, scores: FloatArray | None = None) -> "Pool":
        """A copy that shares the columns, if they have been built."""
        pool = object.__new__(Pool)
        vars(pool).update(vars(self), coef=coef, products=products, known_scores=scores)
        return pool

    def on(self, cases: Cases) -> "Pool":
        """The same terms and coefficients on other cases."""
        return Pool.of(cases, self.linear, self.rules, self.coef)

    def keeping(self, keep: BoolArray) -> "Pool":
        places = keep.nonzero()[0]
        if len(places) == len(keep):
            return self
        linear = [self.linear[place] for place in places.tolist() if place < self.intercept]
        kept = (places[len(linear) :] - self.intercept).tolist()
        rules, covers = [self.rules[k] for k in kept], [self.covers[k] for k in kept]
        products = self.products and self.products.keeping(places)
        coef = self.coef[places]
        scores = self.known_scores if np.count_nonzero(coef) == np.count_nonzero(self.coef) else None
        return Pool(self.cases, linear, rules, covers, self.packed.take(kept, axis=0), coef, products, scores)

    def adding(self, rules: Sequence[Rule], covers: Sequence[int], packed: IntArray) -> "Pool":
        packed, coef = np.concatenate([self.packed, packed]), np.concatenate([self.coef, np.zeros(len(rules))])
        rules, covers = [*self.rules, *rules], [*self.covers, *covers]
        return Pool(self.cases, self.linear, rules, covers, packed, coef, self.products, self.known_scores)
