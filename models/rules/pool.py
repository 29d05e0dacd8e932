"""The terms that a fit is working with, and their coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.rules.binning import BinnedData, Rule
from linfit.models.rules.columns import Columns, Products

# In units of the target's spread. Ties between rules leave coefficients of about 1e-16 in place of zeros.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class PenaltyWeights:
    """What one unit of a coefficient costs: `rule` for the term, and `condition` for each of its conditions."""

    rule: float
    condition: float

    def of(self, degree: int) -> float:
        return self.rule + self.condition * degree

    def times(self, factor: float) -> "PenaltyWeights":
        return PenaltyWeights(self.rule * factor, self.condition * factor)


@dataclass(frozen=True, eq=False)
class Pool:
    """Linear terms first, then rules, of which the first is the intercept."""

    data: BinnedData
    linear: list[int]  # rows of `data.linear`
    rules: list[Rule]
    bitsets: list[int]
    columns: Columns
    coef: FloatArray
    # What the last solve has worked out already.
    products: Products | None = None
    known_scores: FloatArray | None = None

    @classmethod
    def of(cls, data: BinnedData, linear: list[int], rules: list[Rule], coef: FloatArray) -> "Pool":
        bitsets = [data.bitsets.of(rule) for rule in rules]
        return cls(data, linear, rules, bitsets, Columns(data, linear, data.bitsets.packed(bitsets)), coef)

    @property
    def intercept(self) -> int:
        """Its place among the terms."""
        return len(self.linear)

    def scores(self) -> FloatArray:
        return self.columns.scores(self.coef) if self.known_scores is None else self.known_scores

    def costs(self, penalty: PenaltyWeights) -> FloatArray:
        costs = penalty.rule + penalty.condition * np.array([0] * len(self.linear) + list(map(len, self.rules)))
        costs[self.intercept] = 0.0
        return costs

    def in_use(self) -> BoolArray:
        used = np.abs(self.coef) > _NEGLIGIBLE
        used[self.intercept] = True
        return used

    def supports(self) -> FloatArray:
        """Each rule's share of the weight."""
        return self.columns.sums(self.data.shares)[self.intercept :]

    def without_unused_rules(self) -> "Pool":
        """Linear terms stay, because pricing would not find them again."""
        keep = self.in_use()
        keep[: self.intercept] = True
        return self.keeping(keep)

    def with_coef(self, coef: FloatArray, products: Products | None = None, scores: FloatArray | None = None) -> "Pool":
        return Pool(self.data, self.linear, self.rules, self.bitsets, self.columns, coef, products, scores)

    def on(self, data: BinnedData) -> "Pool":
        """The same terms and coefficients on other rows."""
        return Pool.of(data, self.linear, self.rules, self.coef)

    def keeping(self, keep: BoolArray) -> "Pool":
        places = keep.nonzero()[0]
        if len(places) == len(keep):
            return self
        linear = [self.linear[place] for place in places.tolist() if place < self.intercept]
        kept = (places[len(linear) :] - self.intercept).tolist()
        rules, bitsets = [self.rules[k] for k in kept], [self.bitsets[k] for k in kept]
        products = self.products and self.products.keeping(places)
        coef = self.coef[places]
        scores = self.known_scores if np.count_nonzero(coef) == np.count_nonzero(self.coef) else None
        columns = Columns(self.data, linear, self.columns.packed.take(kept, axis=0))
        return Pool(self.data, linear, rules, bitsets, columns, coef, products, scores)

    def adding(self, rules: Sequence[Rule], bitsets: Sequence[int], packed: IntArray) -> "Pool":
        columns = Columns(self.data, self.linear, np.concatenate([self.columns.packed, packed]))
        coef = np.concatenate([self.coef, np.zeros(len(rules))])
        rules, bitsets = [*self.rules, *rules], [*self.bitsets, *bitsets]
        return Pool(self.data, self.linear, rules, bitsets, columns, coef, self.products, self.known_scores)
