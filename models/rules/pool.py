"""The terms that a fit is working with: their matrix, kept as bits if it is large, and their coefficients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.threads import thread_map
from linfit.models.rules.binning import BinnedData, Rule, unpacked
from linfit.models.solvers.rows import Block, Matrix, Rows

T = TypeVar("T")

# Up to this size the matrix is kept. A larger one stays as bits, and each pass expands a block at a time.
_KEPT_CELLS = 2**19
_BLOCK_ROWS = 2048
_SINGLE_ROUNDING = 1e-5  # added to a rough Gram matrix's diagonal, it keeps the matrix positive definite
_TASK_ROWS = 8 * _BLOCK_ROWS


class Products(NamedTuple):
    """Of as many leading terms as `gram` has rows."""

    weights: FloatArray  # of the rows
    gram: FloatArray  # the terms' weighted products with each other
    sums: FloatArray  # their products with one vector over the rows
    is_rough: bool = False  # good for a step, but not to tell dependent terms by

    def keeping(self, places: IntArray) -> "Products":
        known = places[places < len(self.gram)]
        return Products(
            self.weights, self.gram.take(known, axis=0).take(known, axis=1), self.sums[known], self.is_rough
        )


class Columns:
    """Some of the linear terms, then rules as `RowBitsets.packed` gives them."""

    def __init__(self, data: BinnedData, linear: Sequence[int], packed: IntArray) -> None:
        self._data, self._linear, self.packed = data, linear, packed
        self.count = len(linear) + len(packed)
        self.is_kept = self.count * len(data) <= _KEPT_CELLS

    @cached_property
    def _whole(self) -> FloatArray | None:
        return self._expand(0, len(self._data)) if self.is_kept else None

    def _expand(self, start: int, stop: int, dtype: type = float) -> FloatArray:
        block: FloatArray = np.empty((self.count, stop - start), dtype)
        if self._linear:
            block[: len(self._linear)] = self._data.linear[self._linear, start:stop]
        block[len(self._linear) :] = unpacked(self.packed, start, stop)
        return block

    def map(self, function: Callable[[FloatArray, slice], T]) -> Iterator[T]:
        """`function` of each block of terms × rows, and of the slice of rows that it holds."""
        if self._whole is not None:
            return iter([function(self._whole, slice(None))])
        return chain.from_iterable(self._tasks(lambda blocks: list(starmap(function, blocks)), float))

    def total(self, function: Callable[[FloatArray, slice], FloatArray], dtype: type = float) -> FloatArray:
        """The sum of what `map` gives."""
        if self._whole is not None:
            return function(self._whole, slice(None))
        return reduce(np.add, self._tasks(lambda blocks: reduce(np.add, starmap(function, blocks)), dtype))

    def _tasks(self, task: Callable[[Iterator[tuple[FloatArray, slice]]], T], dtype: type) -> Iterator[T]:
        count = len(self._data)

        def blocks(first: int) -> Iterator[tuple[FloatArray, slice]]:
            for start in range(first, min(first + _TASK_ROWS, count), _BLOCK_ROWS):
                stop = min(start + _BLOCK_ROWS, count)
                yield self._expand(start, stop, dtype), slice(start, stop)

        return thread_map(lambda first: task(blocks(first)), range(0, count, _TASK_ROWS))

    def scores(self, coef: FloatArray) -> FloatArray:
        """Each row's sum of terms, for a vector of coefficients or for each row of a matrix of them."""
        if self._whole is not None:
            return coef.dot(self._whole)
        return np.concatenate(list(self.map(lambda block, _: coef @ block)), axis=-1)

    def sums(self, values: FloatArray) -> FloatArray:
        """Each term's product with a vector over the rows, or with each row of a matrix."""
        return self.total(lambda block, span: values[..., span] @ block.T)

    def gram(
        self, weights: FloatArray, values: FloatArray, known: FloatArray | None = None, rough: bool = False
    ) -> Products:
        """In one pass, with `sums(values)`. The leading terms' products may be `known` already.

        If `rough` will do, a large matrix is multiplied in single precision, in half the time.
        """
        if self._whole is not None:
            later, sums = _products(self._whole, weights, values, known)
            return Products(weights, _bordered(known, later), sums, rough and known is not None)
        dtype: type = np.float32 if rough else float
        cast: FloatArray = np.array([weights, values], dtype)
        rows = self.total(
            lambda block, span: np.vstack(_products(block, cast[0, span], cast[1, span], known)).astype(float), dtype
        )
        new = np.arange(len(rows) - 1)
        rows[new, new + self.count - len(new)] *= 1 + rough * _SINGLE_ROUNDING
        return Products(weights, _bordered(known, rows[:-1]), rows[-1], rough)

    def mean_products(self, known: Products | None) -> Products:
        """With each other and with the target, weighted by the rows' shares."""
        data = self._data
        gram, moments = (known.gram, known.sums) if known else (None, np.empty(0))
        if known and len(moments) == self.count:
            return known
        if self.is_kept or self._linear or not data.has_small_whole_weights:
            return self.gram(data.shares, data.shares * data.y, gram)
        later = Columns(data, [], self.packed[len(moments) :]).sums(data.shares * data.y)
        gram = _bordered(gram, self._counts(len(moments)) / data.weights.sum())
        return Products(data.shares, gram, np.concatenate([moments, later]))

    def _counts(self, first: int) -> FloatArray:
        """The weight that each rule from `first` on shares with each rule. Single precision counts it exactly."""
        weights = self._data.weights.astype(np.float32)

        def counts(block: FloatArray, span: slice) -> FloatArray:
            later = block[first:] if (weights[span] == 1).all() else block[first:] * weights[span]
            return later @ block.T

        return self.total(counts, np.float32).astype(float)

    @property
    def rows(self) -> Rows:
        """As the linear models' solvers take them. The intercept is a column like any other."""
        y, weights, sensitive = self._data.y, self._data.weights, self._data.sensitive.T

        def over_blocks(function: Callable[[Block], Any]) -> Iterator[Any]:
            return self.map(
                lambda block, span: function(Block(Matrix(block.T), y[span], weights[span], sensitive[span]))
            )

        return Rows(len(y), self.count, False, over_blocks)


def _products(
    block: FloatArray, weights: FloatArray, values: FloatArray, known: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """The rows of the weighted Gram matrix below those that are known, and the products with the values."""
    if known is None:
        # A matrix times its own transpose takes half the time.
        scaled = block * np.sqrt(weights)
        return scaled.dot(scaled.T), block.dot(values)
    return (block[len(known) :] * weights).dot(block.T), block.dot(values)


def _bordered(known: FloatArray | None, later: FloatArray) -> FloatArray:
    """A symmetric matrix, from its leading square and the rows below that."""
    if known is None:
        return later
    return np.concatenate([np.concatenate([known, later[:, : len(known)].T], axis=1), later])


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
