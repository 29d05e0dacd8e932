"""A change of variables that frees solvers from the columns' offsets, and finds the columns that add nothing.

A column far from zero is measured from one of its own values, and a column that nearly repeats others is replaced
by what it adds to them. Both happen block by block as rows are read, and only to data that needs it. Only the
coefficients of unpenalised, unconstrained columns change, so a penalty means the same before and after.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray, ranked
from linfit.models.solvers.linalg import System
from linfit.models.solvers.rows import Block, Gram, Matrix, Rows, evenly, stack_blocks
from linfit.models.solvers.solution import Penalty

# An offset of this many standard deviations costs a Gram matrix three digits.
_FAR = 30.0
# A combination of columns counts as zero below these shares of its terms' sizes: as shifted, and as given.
_NEGLIGIBLE = 1e-11
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Change:
    """New columns from old: measure them from `origin`, then replace those `mixed` by products with `mixes`."""

    origin: FloatArray  # for each column; zero for most
    constant: slice  # columns that add up to 1, and so make up for the origin
    mixed: IntArray
    mixes: FloatArray  # width × len(mixed); its rows at `mixed` are unit triangular

    def block(self, block: Block) -> Block:
        if not (self.origin.any() or len(self.mixed)):
            return block
        X = replace(block.X, dense=block.X.dense - self.origin[block.X.dense_columns])
        if len(self.mixed):
            X.dense[:, self.mixed - X.intercept] = X.times(self.mixes)
        return replace(block, X=X)

    def restore(self, coef: FloatArray) -> FloatArray:
        """Coefficients of the old columns, from those of the new: a vector, or one in each column of a matrix."""
        old = coef.copy()
        old[self.mixed] = 0.0
        old += self.mixes @ coef[self.mixed]
        old[self.constant] -= self.origin @ old
        return old

    def enter(self, coef: FloatArray) -> FloatArray:
        """Coefficients of the new columns, from those of the old."""
        new = coef.copy()
        new[self.constant] += self.origin @ coef
        own = np.linalg.solve(self.mixes[self.mixed], new[self.mixed])
        new -= self.mixes @ own
        new[self.mixed] = own
        return new


@dataclass(frozen=True)
class Conditioned:
    """A problem in the new columns. They keep their units, so divide by `scale` before judging sizes."""

    rows: Rows
    change: Change
    sample: Block  # an even sample of `rows`, followed by the rare rows that it needs to span them all
    products: Gram  # of `sample`, unweighted
    redundant: tuple[int, ...]  # constant, or a combination of earlier columns
    needed: BoolArray  # False for the redundant columns that can be held at zero whatever the penalty

    @cached_property
    def gram(self) -> FloatArray:
        return self.products.to_array()

    @cached_property
    def scale(self) -> FloatArray:
        """Each column's root mean square in the sample, or 1 for a column of zeros."""
        return _norms(self.products) / np.sqrt(len(self.sample))

    def unused(self, coef: FloatArray) -> tuple[int, ...]:
        """For `Solution.redundant`: a penalty or a bound can give a redundant column a use."""
        return tuple(column for column in self.redundant if coef[column] == 0)


def condition(rows: Rows, penalty: Penalty, sample_size: int = 0) -> Conditioned:
    """Costs one sample of `sample_size` rows, and a pass or two if that sample's columns are dependent."""
    size = sample_size or 500 + 4 * rows.width
    sample = rows.sample(size)
    drawn, restricted = len(sample), (penalty.l1 > 0) | (penalty.l2 > 0) | penalty.nonnegative
    constant = slice(0, 1) if rows.intercept else rows.constant or slice(0)
    can_shift = bool(constant.stop) and not restricted[constant].any()
    while True:
        origin = _far_origin(sample.X, constant) if can_shift else np.zeros(rows.width)
        shifting = Change(origin, constant, np.empty(0, np.intp), np.empty((rows.width, 0)))
        X = shifting.block(sample).X
        gram = _gram(replace(sample, X=X))
        noise = _NEGLIGIBLE * np.sqrt(gram.diagonal) + _ROUNDING * np.abs(origin) * np.sqrt(len(X))
        suspects, remainders, vanishes = _dependences(X, gram, noise)
        if not vanishes.any() or drawn == rows.count:
            break
        null = remainders[:, vanishes] / _norms(gram)[suspects[vanishes]]
        rare = _rows_outside_span(rows, shifting, null, noise, size)
        if not len(rare) or len(sample) > drawn + 8 * size:
            break
        sample = stack_blocks([sample, rare])

    if origin.any() and np.isin(suspects[vanishes], np.arange(rows.width)[constant]).any():
        # A redundant column must stay at zero, and so cannot make up for the shift.
        return condition(replace(rows, constant=None), penalty, sample_size)
    others = np.where(np.arange(rows.width)[:, None] == suspects, 0.0, remainders)
    is_term = np.abs(others) * _norms(gram)[:, None] > 1e-9 * _norms(gram)[suspects]
    is_free = ~is_term[restricted].any(axis=0)
    needed = np.ones(rows.width, dtype=bool)
    needed[suspects[vanishes & is_free]] = False
    mix = is_free & ~vanishes & (suspects < X.dense_columns.stop)
    mixes = np.where(restricted[:, None] & (others != 0), 0.0, remainders)[:, mix]
    change = replace(shifting, mixed=suspects[mix], mixes=mixes)
    sample = change.block(sample) if mix.any() else replace(sample, X=X)
    gram = _gram(sample) if mix.any() else gram
    return Conditioned(rows.transformed(change.block), change, sample, gram, tuple(suspects[vanishes].tolist()), needed)


def robust_least_squares(data: Conditioned, quantile: float) -> FloatArray:
    """A first guess: least squares on the sample with its outliers pulled in, moved to a quantile of its residuals."""
    X, y = data.sample.X, data.sample.y
    errors = y - ranked(y, quantile) if X.intercept else y
    limit = 5 * ranked(np.abs(errors), 0.5)
    system = System(data.products, data.needed, ridge=1e-9)
    coef = system.solve(X.transposed_times(np.minimum(np.maximum(errors, -limit), limit)))
    if X.intercept:
        coef[0] += ranked(y - X.times(coef), quantile)
    return coef


def _gram(block: Block) -> Gram:
    return Rows.in_memory(block).sum(lambda part: (part.X.gram_parts(),))[0]


def _norms(gram: Gram) -> FloatArray:
    squares = gram.diagonal
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def _far_origin(X: Matrix, constant: slice) -> FloatArray:
    """A value of each column that lies far from zero, and zero for the others."""
    middle, origin = X.dense[len(X) // 2], np.zeros(X.width)
    offsets = X.dense - middle
    spread = np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / len(X))
    origin[X.dense_columns] = np.where((np.abs(middle) > _FAR * spread) & (spread > 0), middle, 0.0)
    origin[constant] = 0.0
    return origin


def _dependences(X: Matrix, gram: Gram, noise: FloatArray) -> tuple[IntArray, FloatArray, BoolArray]:
    """The columns that others nearly explain; for each, the combination that is left over; and whether that is zero.

    A Gram matrix has only half the digits needed to tell "nearly" from "exactly", so the rows decide.
    """
    # Taking this much off the diagonal leaves a factor only if no combination of the columns comes near zero.
    if System(gram, ridge=-1e-6).has_pivots_above(0.0):
        empty = np.flatnonzero(gram.diagonal == 0)
        return empty, 1.0 * (np.arange(X.width)[:, None] == empty), np.ones(len(empty), dtype=bool)
    norms = _norms(gram)
    unit = gram.to_array() / norms / norms[:, None]
    # The pivot of a dependent column is made of the ridge alone, and so grows with it.
    light, heavy = (np.diag(np.linalg.cholesky(unit + ridge * np.eye(len(unit)))) for ridge in (1e-11, 1e-8))
    is_suspect = heavy > 1.4 * light
    suspects, sound = np.flatnonzero(is_suspect), np.flatnonzero(~is_suspect)
    remainders = np.zeros((X.width, len(suspects)))
    remainders[suspects, np.arange(len(suspects))] = 1.0
    vanishes = gram.diagonal[suspects] == 0
    live = np.flatnonzero(~vanishes)
    if len(live):
        inverse = np.linalg.inv(unit[np.ix_(sound, sound)]) / norms[sound] / norms[sound, None]
        combinations = remainders[:, live]
        for _ in range(3):
            combinations[sound] -= inverse @ X.transposed_times(X.times(combinations))[sound]
        vanishes[live] = _orthogonalise(X.times(combinations), combinations, noise)
        remainders[:, live] = combinations
    return suspects, remainders, vanishes


def _orthogonalise(values: FloatArray, combinations: FloatArray, noise: FloatArray) -> BoolArray:
    """Gram–Schmidt on `values` and the `combinations` that give them, in place. Returns which come to nothing."""
    vanishes = np.zeros(values.shape[1], dtype=bool)
    for j, column in enumerate(values.T):
        length = np.linalg.norm(column)
        vanishes[j] = length <= noise @ np.abs(combinations[:, j])
        if not vanishes[j]:
            shares = column @ values[:, j + 1 :] / length**2
            values[:, j + 1 :] -= np.outer(column, shares)
            combinations[:, j + 1 :] -= np.outer(combinations[:, j], shares)
    return vanishes


def _rows_outside_span(rows: Rows, shift: Change, null: FloatArray, noise: FloatArray, most: int) -> Block:
    """Up to about `most` rows on which some combination in `null`, zero on the sample, is not zero."""
    # A random sum of the combinations is zero only where they all are.
    probe = null @ np.random.default_rng(0).uniform(1, 2, null.shape[1])
    count = rows.count

    def pick(block: Block) -> Any:
        X = shift.block(block).X
        values = np.abs(X.times(probe))
        found = np.flatnonzero(values > noise @ np.abs(probe))
        # A row far larger than any in the sample has larger rounding errors too.
        found = found[values[found] > _NEGLIGIBLE * X.take(found).absolute().times(np.abs(probe))]
        return evenly(found, 16 + most * len(block) // count)

    return rows.gather(pick)
