"""The design matrix, and how solvers reach its rows: sum a function over row blocks, or gather a few rows.

The blocks may be views on an array, pieces of a file larger than memory, or work for a cluster. So a function
handed to a pass takes what it needs by closure, changes nothing outside itself and returns something small,
and a solver keeps nothing per row between passes.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.threads import thread_map

T = TypeVar("T")

_BLOCK_CELLS = 2**19
_MIN_BLOCK_ROWS = 4096
_MAX_PRODUCT_CELLS = 20_000  # beyond this, adding up along digits is quicker than a product with the indicators


def _totals(codes: IntArray, values: FloatArray | None, count: int) -> FloatArray:
    return np.bincount(codes, values, count).astype(float, copy=False)


@functools.cache
def _indicators(bases: tuple[int, ...]) -> FloatArray:
    """Codes × columns, for codes whose digits have these bases."""
    digits = np.indices(bases).reshape(len(bases), -1)
    return np.hstack([np.eye(base)[digit, 1:] for base, digit in zip(bases, digits, strict=True)])


@dataclass(frozen=True)
class Levels:
    """`width` columns of 0 and 1, held as one code for each row: its one column, counted from 1, or 0 for none.

    Several small categorical columns can share a code, as its digits, so that each sum over the rows serves them all.
    """

    codes: IntArray  # of any integer type
    width: int
    bases: tuple[int, ...] = ()  # of a shared code's digits: each categorical column's width plus 1

    @property
    def count(self) -> int:
        """Of the possible codes."""
        return math.prod(self.bases) if self.bases else self.width + 1

    def with_codes(self, codes: IntArray) -> "Levels":
        return Levels(codes, self.width, self.bases)

    def widened(self) -> "Levels":
        """With codes of the type that NumPy indexes by. It is several times slower when left to widen them itself."""
        return self.with_codes(self.codes.astype(np.intp, copy=False))

    def by_code(self, coef: FloatArray) -> FloatArray:
        return _indicators(self.bases) @ coef if self.bases else np.concatenate([np.zeros_like(coef[:1]), coef])

    def by_column(self, by_code: FloatArray) -> FloatArray:
        """From sums for each code, along the first axis."""
        if not self.bases:
            return by_code[1:]
        if by_code.size < _MAX_PRODUCT_CELLS:
            return _indicators(self.bases).T @ by_code
        cube, digits = by_code.reshape(*self.bases, -1), set(range(len(self.bases)))
        return np.vstack([cube.sum(axis=tuple(digits - {digit}))[1:] for digit in sorted(digits)])

    def times(self, coef: FloatArray) -> FloatArray:
        return self.by_code(coef).take(self.widened().codes, axis=0)

    def sums(self, values: FloatArray | None) -> FloatArray:
        """Each level's sum of a vector, or of every column of a matrix. None stands for ones."""
        if values is None or values.ndim == 1:
            return self.by_column(_totals(self.codes, values, self.count))
        by_code, codes = np.empty((self.count, values.shape[1])), self.widened().codes
        for j, column in enumerate(values.T):
            by_code[:, j] = np.bincount(codes, column, self.count)
        return self.by_column(by_code)

    def crossed(self, other: "Levels", weights: FloatArray | None) -> FloatArray:
        """The weight in each pair of levels. It is quickest if `self` is the one with a shared code."""
        pairs = np.multiply(self.codes, other.count, dtype=np.intp)
        pairs += other.codes
        by_codes = _totals(pairs, weights, self.count * other.count).reshape(self.count, other.count)
        return other.by_column(self.by_column(by_codes).T).T

    def gram(self, by_code: FloatArray) -> FloatArray:
        """From the weight of each code."""
        return _indicators(self.bases).T * by_code @ _indicators(self.bases) if self.bases else np.diag(by_code[1:])

    def to_array(self) -> FloatArray:
        return (
            _indicators(self.bases)[self.codes] if self.bases else (self.codes == np.arange(1, self.count)[:, None]).T
        )


@dataclass(frozen=True)
class Gram:
    """A symmetric matrix that is diagonal past its first columns, as a categorical column's levels leave it."""

    left: FloatArray  # those first columns
    diagonal: FloatArray

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.left + other.left, self.diagonal + other.diagonal)

    def __truediv__(self, total: float) -> "Gram":
        return Gram(self.left / total, self.diagonal / total)

    def plus_diagonal(self, added: FloatArray) -> "Gram":
        left, diagonal = self.left.copy(), self.diagonal + added
        np.fill_diagonal(left, diagonal[: left.shape[1]])
        return Gram(left, diagonal)

    def dot(self, vector: FloatArray) -> FloatArray:
        head = self.left.shape[1]
        product = self.left @ vector[:head]
        product[:head] += vector[head:] @ self.left[head:]
        product[head:] += self.diagonal[head:] * vector[head:]
        return product

    def to_array(self) -> FloatArray:
        if (head := self.left.shape[1]) == len(self.diagonal):
            return self.left
        whole = np.diag(self.diagonal)
        whole[:, :head], whole[:head] = self.left, self.left.T
        return whole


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
        """The number of columns before the last categorical column, whose part of a Gram matrix is diagonal."""
        return self.width - (self.levels[-1].width if self.levels and not self.levels[-1].bases else 0)

    def _placed_levels(self) -> Iterator[tuple[slice, Levels]]:
        start = self.dense_columns.stop
        for group in self.levels:
            yield slice(start, start + group.width), group
            start += group.width

    def times(self, coef: FloatArray) -> FloatArray:
        """X·coef, for a vector or a matrix of coefficients."""
        if not (self.intercept or self.levels):
            return self.dense @ coef
        # The operator is eight times slower on a single column, and `dot` on a view of several.
        product = (np.dot if self.dense.shape[1] == 1 else np.matmul)(self.dense, coef[self.dense_columns])
        if self.intercept:
            product += coef[0]
        for columns, group in self._placed_levels() if self.levels else ():
            product += group.times(coef[columns])
        return product

    def largest_product(self, coef: FloatArray) -> float:
        """A bound on |X·coef| in any row."""
        largest = np.abs(Matrix(self.dense, self.intercept).times(coef[: self.dense_columns.stop])).max(initial=0.0)
        return float(
            largest + sum(np.abs(group.by_code(coef[columns])).max() for columns, group in self._placed_levels())
        )

    def transposed_times(self, values: FloatArray) -> FloatArray:
        """Xᵀ·values, for a vector or a matrix with one row per row of X."""
        if not (self.intercept or self.levels):
            return self.dense.T @ values
        parts = [values.sum(axis=0, keepdims=True)] if self.intercept else []
        return np.concatenate([*parts, self.dense.T @ values, *[group.sums(values) for group in self.levels]])

    def gram(self, weights: FloatArray | None = None) -> FloatArray:
        """Xᵀ·diag(weights)·X, for weights ≥ 0."""
        return self.gram_parts(weights).to_array()

    def gram_parts(self, weights: FloatArray | None = None) -> Gram:
        """The same, without the zeros between the last categorical column's levels."""
        root = np.ones(len(self)) if weights is None else np.sqrt(weights)
        scaled = self.dense if weights is None else self.dense * root[:, None]
        products = scaled.T @ scaled
        if not (self.intercept or self.levels):
            return Gram(products, products.diagonal())
        head, dense = self.head, self.dense_columns
        left, diagonal = np.zeros((self.width, head)), np.empty(self.width)
        left[dense, dense] = products
        if self.intercept:
            left[0, 0], left[dense, 0] = root @ root, root @ scaled
            left[0, dense] = left[dense, 0]
        if self.levels and weights is not None:
            scaled *= root[:, None]
        weighted = np.asfortranarray(scaled) if self.levels else scaled
        placed = [(columns, group.widened()) for columns, group in self._placed_levels()]
        for index, (columns, group) in enumerate(placed):
            by_code = _totals(group.codes, weights, group.count)
            diagonal[columns] = group.by_column(by_code)
            left[columns, : self.intercept] = diagonal[columns, None]
            left[columns, dense] = group.sums(weighted)
            for others, other in placed[:index]:
                left[columns, others] = other.crossed(group, weights).T
            if columns.start < head:
                left[: columns.start, columns] = left[columns, : columns.start].T
                left[columns, columns] = group.gram(by_code)
        diagonal[:head] = left.diagonal()
        return Gram(left, diagonal)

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
        levels = tuple([group.widened() for group in self.levels])
        if not self.intercept:
            return Matrix(np.asfortranarray(self.dense), False, levels)
        dense = np.empty((len(self), self.dense_columns.stop), order="F")
        dense[:, 0], dense[:, 1:] = 1.0, self.dense
        return Matrix(dense, False, levels)

    def take(self, rows: Any) -> "Matrix":
        levels = tuple([group.with_codes(group.codes[rows]) for group in self.levels])
        return Matrix(self.dense[rows], self.intercept, levels)

    def to_array(self, intercept_last: bool = False) -> FloatArray:
        """A new array, stored column by column."""
        ones = np.ones((int(self.intercept), len(self)))
        parts = [self.dense.T, *(group.to_array().T for group in self.levels)]
        return np.concatenate(
            [*parts, ones] if intercept_last else [ones, *parts], out=np.empty((self.width, len(self)))
        ).T


def stack_matrices(matrices: Sequence[Matrix]) -> Matrix:
    levels = tuple(
        parts[0].with_codes(np.concatenate([part.codes for part in parts]))
        for parts in zip(*(matrix.levels for matrix in matrices), strict=True)
    )
    return Matrix(np.concatenate([matrix.dense for matrix in matrices]), matrices[0].intercept, levels)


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
        parts = block_slices(len(self), self.X)
        return [self] if len(parts) == 1 else [self.take(part) for part in parts]


def block_slices(count: int, X: Matrix) -> list[slice]:
    """Of `count` rows with the columns of `X`: few enough at a time that a pass's temporaries stay in cache."""
    size = _BLOCK_CELLS // (X.dense.shape[1] + 4 + 4 * len(X.levels))
    # Each block has a Gram matrix of its own to fill, however few its rows.
    size = max(size, _MIN_BLOCK_ROWS, X.head * (X.width - X.dense_columns.stop) // 8)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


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
