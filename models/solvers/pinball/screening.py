"""One pass that shrinks many rows to few (after Portnoy and Koenker 1997).

Rows near the current plane are kept, and the others are merged into their means, one above and one below. The loss
is convex, so merging rows never raises it: the few rows' optimum is a lower bound on the true one. The two are
equal as long as no merged row changes sides, which a second pass measures.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.models.solvers.arrays import FloatArray, IntArray
from linfit.models.solvers.matrix import Matrix
from linfit.models.solvers.pinball.program import pinball, weights_of
from linfit.models.solvers.rows import Block, Rows, stack_blocks
from linfit.models.solvers.solution import Penalty

_SHARES = (0.0, 0.7, *0.4 ** np.arange(1, 9))


@dataclass(frozen=True)
class Band:
    """The rows within `width` × their leverage of the plane `coef`, and all those within `tie`."""

    coef: FloatArray
    sketch: FloatArray  # columns × few: a row's product with it has about the row's leverage as its length
    width: float
    tie: float
    side: int  # +1 or -1 to keep every row on that side too, when an extreme quantile leaves few there
    share: float  # a block that has a larger share of its rows in the band merges similar ones
    order: FloatArray  # rows are similar if their products with this are

    def place(self, block: Block) -> tuple[FloatArray, FloatArray]:
        """Each row's residual, and its leverage."""
        products = block.X.times(np.column_stack([self.coef, self.sketch]))
        return block.y - products[:, 0], np.sqrt(np.einsum("ij,ij->i", products[:, 1:], products[:, 1:]))


@dataclass(frozen=True)
class Screened:
    block: Block  # the kept rows, then the merged ones
    near: int  # how many are not the two far means
    loss: float  # of all rows at the band's plane, summed
    total: float  # their weight


def screen(rows: Rows, band: Band, quantile: float) -> Screened:
    def split(block: Block) -> tuple[Block, FloatArray, float]:
        residuals, leverages = band.place(block)
        reach = band.width * leverages + band.tie
        above = (residuals > reach) & (band.side != 1)
        below = (residuals < -reach) & (band.side != -1)
        kept = np.flatnonzero(~(above | below))
        near = block.take(kept)
        if len(kept) > (most := 64 + int(band.share * len(block))):
            near = _merge_similar(near, residuals[kept], band, most)
        sides = (side * (1.0 if block.weights is None else block.weights) for side in (above, below))
        sums = np.array([[side.sum(), side @ block.y, *block.X.transposed_times(side)] for side in sides])
        return (
            replace(near, weights=weights_of(near), sensitive=None),
            sums,
            _summed(pinball(residuals, quantile), block),
        )

    kept, sums, losses = zip(*rows.map(split), strict=True)
    far = _means(np.sum(sums, axis=0), kept[0].X)
    block = stack_blocks([*kept, far])
    return Screened(block, len(block) - len(far), sum(losses), float(weights_of(block).sum()))


def loss_change(block: Block, old: FloatArray, new: FloatArray, quantile: float) -> tuple[float, float]:
    """How the summed loss changes from one plane to another, and what it becomes."""
    residuals, shifts = block.y - block.X.times(old), block.X.times(new - old)
    return _summed(_changes(residuals, shifts, quantile), block), _summed(pinball(residuals - shifts, quantile), block)


def best_on_line(rows: Rows, old: FloatArray, new: FloatArray, quantile: float, penalty: Penalty) -> FloatArray:
    """The best of a few planes on the way from `old` to a `new` that overshoots, in one pass."""

    def changes(block: Block) -> tuple[float, FloatArray]:
        residuals, shifts = block.y - block.X.times(old), block.X.times(new - old)
        found = [_summed(_changes(residuals, share * shifts, quantile), block) for share in _SHARES]
        return float(weights_of(block).sum()), np.array(found)

    total, losses = rows.sum(changes)
    planes = [old + share * (new - old) for share in _SHARES]
    return planes[int(np.argmin(losses / total + [penalty.value(plane) for plane in planes]))]


def _changes(residuals: FloatArray, shifts: FloatArray, quantile: float) -> FloatArray:
    """Residuals are clipped to the move, so that the change keeps its digits beside an outlier."""
    sizes = np.abs(shifts)
    clipped = np.minimum(np.maximum(residuals, -sizes), sizes)
    return pinball(clipped - shifts, quantile) - pinball(clipped, quantile)


def _summed(values: FloatArray, block: Block) -> float:
    return float(values.sum() if block.weights is None else values @ block.weights)


def _means(sums: FloatArray, like: Matrix) -> Block:
    """Rows from sums of (weight, target, columns)."""
    sums = sums[sums[:, 0] > 0]
    means = sums[:, 1:] / sums[:, :1]
    columns, sparse = means[:, 1:], None
    if like.sparse is not None:
        sparse = type(like.sparse)(columns[:, like.dense_columns.stop :])
    return Block(Matrix(columns[:, like.dense_columns], like.intercept, sparse), means[:, 0], sums[:, 0])


def _merge_similar(block: Block, residuals: FloatArray, band: Band, most: int) -> Block:
    """Ties can put most of the data on the plane. Rows that stay on it together lose nothing by being merged."""
    sides = np.sign(residuals) * (np.abs(residuals) > band.tie)
    order = np.lexsort([block.X.times(band.order) + residuals * np.abs(sides), sides])
    is_start = np.diff(np.arange(len(order)) * most // len(order), prepend=-1) > 0
    is_start[1:] |= np.diff(sides[order]) != 0
    return _group_means(block.take(order), np.flatnonzero(is_start))


def _group_means(block: Block, starts: IntArray) -> Block:
    weights = weights_of(block)
    totals = np.add.reduceat(weights, starts)
    shares = weights / np.repeat(totals, np.diff(starts, append=len(block)))
    sparse: Any = block.X.sparse
    if sparse is not None:
        layout = (shares, np.arange(len(block)), np.append(starts, len(block)))
        sparse = type(sparse)(layout, shape=(len(starts), len(block))) @ sparse
    dense = np.add.reduceat(block.X.dense * shares[:, None], starts)
    return Block(Matrix(dense, block.X.intercept, sparse), np.add.reduceat(block.y * shares, starts), totals)
