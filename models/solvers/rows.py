"""The design matrix, and how solvers reach its rows: sum a function over row blocks, or gather a few rows.

The blocks may be views on an array, pieces of a file larger than memory, or work for a cluster. So a function
handed to a pass takes what it needs by closure, changes nothing outside itself and returns something small,
and a solver keeps nothing per row between passes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.threads import thread_map


def _totals(codes: IntArray, values: FloatArray | None, count: int) -> FloatArray:
    return np.bincount(codes, values, count).astype(float, copy=False)


@dataclass(frozen=True)
class Levels:
    """`width` columns of 0 and 1, with at most one 1 in a row."""

    codes: IntArray  # each row's column, counted from 1; 0 for none
    width: int

    def times(self, coef: FloatArray) -> FloatArray:
        return np.concatenate([np.zeros_like(coef[:1]), coef]).take(self.codes, axis=0)

    def sums(self, values: FloatArray | None) -> FloatArray:
        """Each level's sum of a vector, or of every column of a matrix. None stands for ones."""
        if values is None or values.ndim == 1:
            return _totals(self.codes, values, self.width + 1)[1:]
        count, bins = values.shape[1], self.width + 1
        cells = self.codes + bins * np.arange(count)[:, None]
        return _totals(cells.ravel(), values.T.ravel(), count * bins).reshape(count, bins).T[1:]

    def crossed(self, other: "Levels", weights: FloatArray | None) -> FloatArray:
        """The weight in each pair of levels."""
        rows, columns = self.width + 1, other.width + 1
        return _totals(self.codes * columns + other.codes, weights, rows * columns).reshape(rows, columns)[1:, 1:]


@dataclass(frozen=True)
class Matrix:
    """The columns [1 if intercept | dense | levels]. `dense` may be the user's own array, so never write to it."""

    dense: FloatArray
    intercept: bool = False
    levels: tuple[Levels, ...] = ()
    _remembered: dict[bytes, FloatArray] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def dense_columns(self) -> slice:
        return slice(int(self.intercept), self.intercept + self.dense.shape[1])

    @property
    def width(self) -> int:
        return self.intercept + self.dense.shape[1] + sum([group.width for group in self.levels])

    @property
    def head(self) -> int:
        """The number of columns before the last group of levels, whose part of a Gram matrix is diagonal."""
        return self.width - (self.levels[-1].width if self.levels else 0)

    def _placed_levels(self) -> Iterator[tuple[slice, Levels]]:
        start = self.dense_columns.stop
        for group in self.levels:
            yield slice(start, start + group.width), group
            start += group.width

    def times(self, coef: FloatArray) -> FloatArray:
        """X·coef, for a vector or a matrix of coefficients."""
        if not (self.intercept or self.levels):
            return self.dense @ coef
        product = self.dense @ coef[self.dense_columns]
        if self.intercept:
            product += coef[0]
        for columns, group in self._placed_levels() if self.levels else ():
            product += group.times(coef[columns])
        return product

    def transposed_times(self, values: FloatArray) -> FloatArray:
        """Xᵀ·values, for a vector or a matrix with one row per row of X."""
        if not (self.intercept or self.levels):
            return self.dense.T @ values
        parts = [values.sum(axis=0, keepdims=True)] if self.intercept else []
        return np.concatenate([*parts, self.dense.T @ values, *[group.sums(values) for group in self.levels]])

    def gram(self, weights: FloatArray | None = None) -> FloatArray:
        """Xᵀ·diag(weights)·X, for weights ≥ 0."""
        left, diagonal = self.gram_parts(weights)
        if not self.levels:
            return left
        gram, head = np.diag(diagonal), left.shape[1]
        gram[:, :head], gram[:head] = left, left.T
        return gram

    def gram_parts(self, weights: FloatArray | None = None) -> tuple[FloatArray, FloatArray]:
        """The Gram matrix's first `head` columns and its diagonal, which are all that it holds."""
        root = np.ones(len(self)) if weights is None else np.sqrt(weights)
        scaled = self.dense if weights is None else self.dense * root[:, None]
        products = scaled.T @ scaled
        if not (self.intercept or self.levels):
            return products, products.diagonal()
        left, dense = np.zeros((self.width, self.head)), self.dense_columns
        left[dense, dense] = products
        if self.intercept:
            left[:, 0] = self.transposed_times(root if weights is None else weights)
            left[0] = left[: self.head, 0]
        if not self.levels:
            return left, left.diagonal()
        weighted = np.asfortranarray(scaled if weights is None else scaled * root[:, None])
        placed = list(self._placed_levels())
        for index, (columns, group) in enumerate(placed):
            left[columns, dense] = group.sums(weighted)
            for others, other in placed[:index]:
                left[columns, others] = group.crossed(other, weights)
        for columns, group in placed[:-1]:
            left[: columns.start, columns] = left[columns, : columns.start].T
            np.fill_diagonal(left[columns, columns], group.sums(weights))
        return left, np.concatenate([left.diagonal(), self.levels[-1].sums(weights)])

    def squares(self) -> FloatArray:
        """The diagonal of XᵀX."""
        parts = [np.full(int(self.intercept), float(len(self))), np.einsum("ij,ij->j", self.dense, self.dense)]
        return np.concatenate([*parts, *[group.sums(None) for group in self.levels]])

    def squares_times(self, factors: FloatArray) -> FloatArray:
        """X²·factors, squared cell by cell. Never write to it: a block that stays in memory keeps its last result."""
        key = factors.tobytes()
        if (product := self._remembered.get(key)) is None:
            product = Matrix(np.square(self.dense), self.intercept, self.levels).times(factors)
            # Beside very few columns it would be much to hold, and is quick to work out again.
            if self.width > 4:
                self._remembered.clear()
                self._remembered[key] = product
        return product

    def absolute(self) -> "Matrix":
        return Matrix(np.abs(self.dense), self.intercept, self.levels)

    def compact(self) -> "Matrix":
        """The same columns, stored one after another with the intercept written out, for many products."""
        if not self.intercept:
            return Matrix(np.asfortranarray(self.dense), False, self.levels)
        dense = np.empty((len(self), self.dense_columns.stop), order="F")
        dense[:, 0], dense[:, 1:] = 1.0, self.dense
        return Matrix(dense, False, self.levels)

    def take(self, rows: Any) -> "Matrix":
        levels = tuple([Levels(group.codes[rows], group.width) for group in self.levels])
        return Matrix(self.dense[rows], self.intercept, levels)

    def to_array(self, intercept_last: bool = False) -> FloatArray:
        """A new array, stored column by column."""
        ones = np.ones((int(self.intercept), len(self)))
        parts = [self.dense.T, *(group.codes == np.arange(1, group.width + 1)[:, None] for group in self.levels)]
        return np.concatenate(
            [*parts, ones] if intercept_last else [ones, *parts], out=np.empty((self.width, len(self)))
        ).T


def stack_matrices(matrices: Sequence[Matrix]) -> Matrix:
    levels = tuple(
        Levels(np.concatenate([part.codes for part in parts]), parts[0].width)
        for parts in zip(*(matrix.levels for matrix in matrices), strict=True)
    )
    return Matrix(np.concatenate([matrix.dense for matrix in matrices]), matrices[0].intercept, levels)


T = TypeVar("T")

_BLOCK_CELLS = 2**19
_MIN_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Block:
    X: Matrix
    y: FloatArray
    weights: FloatArray | None = None  # None stands for ones
    sensitive: FloatArray | None = None  # rows × sensitive columns: numbers, or positions of levels

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> "Block":
        optional = [None if part is None else part[rows] for part in (self.weights, self.sensitive)]
        return Block(self.X.take(rows), self.y[rows], *optional)

    def split(self) -> list["Block"]:
        """Views small enough that a pass's temporaries stay in cache."""
        size = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // (self.X.dense.shape[1] + 4))
        if len(self) <= size:
            return [self]
        return [self.take(slice(start, start + size)) for start in range(0, len(self), size)]


def weights_of(block: Block) -> FloatArray:
    return np.ones(len(block)) if block.weights is None else block.weights


def stack_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]

    def stacked(parts: list[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts)

    return Block(
        stack_matrices([block.X for block in blocks]),
        stacked([block.y for block in blocks]),
        stacked([block.weights for block in blocks]),
        stacked([block.sensitive for block in blocks]),
    )


def evenly(positions: IntArray, most: int) -> IntArray:
    """At most `most` of the positions, evenly spread."""
    return positions if len(positions) <= most else positions[np.arange(most) * len(positions) // most]


@dataclass(frozen=True)
class Rows:
    count: int
    width: int
    intercept: bool
    # One pass: the function's result for each block, in row order. The blocks are the same on every pass.
    map: Callable[[Callable[[Block], Any]], Iterable[Any]]
    constant: slice | None = None  # with no intercept: columns that add up to 1 in every row, if any are known to

    @classmethod
    def in_memory(cls, block: Block) -> "Rows":
        blocks = block.split()
        return cls(len(block), block.X.width, block.X.intercept, lambda function: thread_map(function, blocks))

    def sum(self, function: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Add up, place by place, the tuples that `function` gives."""
        results = iter(self.map(function))
        total = next(results)
        for result in results:
            total = tuple(so_far + part for so_far, part in zip(total, result, strict=True))
        return total

    def gather(self, pick: Callable[[Block], Any]) -> Block:
        """The rows that `pick` selects in each block, by mask, indices or slice."""
        return stack_blocks(list(self.map(lambda block: block.take(pick(block)))))

    def sample(self, size: int, seed: int = 0) -> Block:
        """About `size` rows, one at random from each equal stretch, so sorted data is covered evenly."""
        if size >= self.count:
            return stack_blocks(list(self.map(lambda block: block)))
        step = self.count / size

        def pick(block: Block) -> Any:
            stretches = max(1, int(len(block) / step)) if len(block) else 0
            edges = np.linspace(0, len(block), stretches + 1).astype(np.intp)
            offsets = np.random.default_rng(seed).random(stretches) * np.diff(edges)
            return edges[:-1] + offsets.astype(np.intp)

        return self.gather(pick)

    def transformed(self, change: Callable[[Block], Block], count: int | None = None) -> "Rows":
        """These rows with `change` applied to each block as it is read. Give `count` if it drops rows."""
        return replace(
            self,
            count=self.count if count is None else count,
            map=lambda function: self.map(lambda block: function(change(block))),
        )
