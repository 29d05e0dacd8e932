"""Typed columns in memory: what the readers produce and the estimators consume."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.threads import thread_map

T = TypeVar("T")
Kind = Literal["number", "date", "categorical"]

Where = Callable[[int], str]  # a row's place, for a message
MISSING = -1  # the code of a missing value in a categorical column
LARGEST = 1e100  # sums of the squares of larger numbers could overflow
_LONG_ROW, _CACHED_ROWS = 2048, 128


class Summary(NamedTuple):
    """Of a column of numbers in which none is missing."""

    low: float
    high: float
    mean: float
    mean_square: float


@dataclass(frozen=True, eq=False)
class Column:
    """One column.

    Numbers are float64, with NaN where missing, and never infinite. Dates are the same, counting days since
    1970-01-01 on the column's own clock (microseconds / 86,400e6, so a time of day is the fraction). A categorical
    column holds int32 codes into `levels`, or MISSING; `levels` is free of repeats, and may list some that no row has.
    """

    kind: Kind
    values: np.ndarray
    levels: tuple[str, ...] = ()
    summary: Summary | None = None  # if it is known already

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def missing(self) -> BoolArray:
        return self.values == MISSING if self.kind == "categorical" else np.isnan(self.values)

    def take(self, rows: Any) -> "Column":
        return Column(self.kind, self.values[rows], self.levels)

    def positions_in(self, levels: Sequence[str], other: int = -1, missing: int = -1) -> IntArray:
        """Each row's position in `levels`; `other` where its level is not listed, and `missing` where it has none."""
        position = {level: index for index, level in enumerate(levels)}
        # MISSING is -1, so it picks the last entry.
        lookup = np.array([*(position.get(level, other) for level in self.levels), missing], dtype=np.int32)
        return lookup.take(self.values)

    def level_counts(self) -> dict[str, int]:
        """Rows per level, for the levels that occur."""
        counts = np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:]
        return {self.levels[code]: int(counts[code]) for code in np.flatnonzero(counts)}


class Source(Protocol):
    """Rows that come as a sequence of frames, because together they may not fit in memory."""

    @property
    def rows(self) -> int: ...

    def map(self, function: Callable[["Frame"], T]) -> Iterable[T]:
        """`function` of each frame, in row order. It may run in another process."""
        ...


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns of equal length, by name. As a Source it is a single frame."""

    columns: Mapping[str, Column]
    rows: int
    # The first columns as one matrix with no missing value, which a linear model can use without a copy.
    matrix: FloatArray | None = None

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def map(self, function: Callable[["Frame"], T]) -> Iterable[T]:
        return [function(self)]

    def take(self, rows: slice | IntArray) -> "Frame":
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        matrix = self.matrix[rows] if self.matrix is not None and isinstance(rows, slice) else None
        return Frame({name: column.take(rows) for name, column in self.columns.items()}, count, matrix)

    def adding(self, columns: Mapping[str, Column]) -> "Frame":
        return Frame({**self.columns, **columns}, self.rows, self.matrix)

    @classmethod
    def stacked(cls, frames: Sequence["Frame"]) -> "Frame":
        """The rows of all, in order. Each frame codes its levels in its own way, so they are coded anew."""

        def column(parts: Sequence[Column]) -> Column:
            levels = tuple(sorted({level for part in parts for level in part.levels}))
            values = [part.positions_in(levels) if part.kind == "categorical" else part.values for part in parts]
            return Column(parts[0].kind, np.concatenate(values), levels)

        columns = {name: column([frame[name] for frame in frames]) for name in frames[0].columns}
        return cls(columns, sum(frame.rows for frame in frames))


def frame_of_matrix(matrix: FloatArray, names: Sequence[str], summaries: FloatArray | None = None) -> Frame:
    """A frame of views on a matrix that has no missing value."""
    known = [None] * len(names) if summaries is None else map(Summary._make, summaries.tolist())
    columns = (Column("number", values, (), summary) for values, summary in zip(matrix.T, known, strict=True))
    return Frame(dict(zip(names, columns, strict=True)), len(matrix), matrix)


def column_summaries(matrix: FloatArray) -> FloatArray:
    """Columns × the fields of `Summary`, reading the matrix once. A NaN or an infinity shows in the ends."""
    rows, width = matrix.shape
    step = max(_LONG_ROW * _CACHED_ROWS // width, _LONG_ROW)
    blocks = [matrix[start : start + step] for start in range(0, rows, step)]
    if matrix.flags.c_contiguous:
        # NumPy reduces short rows several times slower than long ones, so many rows are taken as one.
        fold = max(_LONG_ROW // width, 1)
        folded, rest = matrix[: rows - rows % fold].reshape(-1, fold * width), matrix[rows - rows % fold :]
        blocks = [rest, *(folded[start : start + _CACHED_ROWS] for start in range(0, len(folded), _CACHED_ROWS))]

    @np.errstate(all="ignore")
    def of_block(block: FloatArray) -> tuple[FloatArray, ...]:
        return block.min(axis=0), block.max(axis=0), np.ones(len(block)) @ block, np.einsum("ij,ij->j", block, block)

    parts = list(thread_map(of_block, [block for block in blocks if len(block)]))
    with np.errstate(all="ignore"):
        low, high, sums, squares = (
            np.concatenate(side).reshape(-1, width).T.copy() for side in zip(*parts, strict=True)
        )
        return np.column_stack([low.min(axis=1), high.max(axis=1), sums.sum(axis=1) / rows, squares.sum(axis=1) / rows])


def largest_size(values: FloatArray) -> float:
    """Missing values aside, and 0 if there is nothing else."""
    return float(max(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0)))


def refuse_extremes(columns: Mapping[str, Column], where: Where) -> None:
    for name, column in columns.items():
        if column.kind != "number":
            continue
        largest = max(-column.summary.low, column.summary.high) if column.summary else largest_size(column.values)
        if largest > LARGEST:
            row = int(np.nanargmax(np.abs(column.values)))
            raise DataError(
                f"{where(row)}: column {name!r} has a number of size {largest:.3g}, and the limit is "
                f"{LARGEST:g}. Correct the cell, or list it in data.read.missing if it stands for a missing value."
            )
        if 0 < largest < 1 / LARGEST:
            raise DataError(f"Column {name!r} has only numbers below {1 / LARGEST:g}. Rescale it.")
