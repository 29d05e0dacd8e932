"""How solvers reach rows: sum a function over row blocks, or gather a few rows.

The blocks may be views on an array, pieces of a file larger than memory, or work for a cluster. So a function
handed to a pass takes what it needs by closure, changes nothing outside itself and returns something small,
and a solver keeps nothing per row between passes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.threads import thread_map
from linfit.models.solvers.matrix import Matrix, stack_matrices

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
