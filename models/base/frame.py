"""Typed columns in memory: what the readers produce and the estimators consume."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import DataError

T = TypeVar("T")
Kind = Literal["number", "date", "categorical"]

MISSING = -1  # the code of an empty cell in a label column
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Column:
    """One column.

    Numbers are float64 with NaN for a gap, and never infinite. Dates are the same, counting days since
    1970-01-01 UTC (microseconds / 86,400e6, so a time of day is the fraction). Labels are int32 codes into
    `labels`, with MISSING for a gap; `labels` is free of repeats, and may list some that no row has.
    """

    kind: Kind
    values: np.ndarray
    levels: tuple[str, ...] = ()

    @cached_property
    def codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.levels)}

    def missing(self) -> BoolArray:
        return self.values == MISSING if self.kind == "categorical" else np.isnan(self.values)

    def take(self, rows: Any) -> "Column":
        return Column(self.kind, self.values[rows], self.levels)

    def positions_in(self, labels: Sequence[str], other: int = -1, gap: int = -1) -> IntArray:
        """Each row's position in `labels`; `other` where its label is not listed, and `gap` where it has none."""
        position = {label: index for index, label in enumerate(labels)}
        # MISSING is -1, so it picks the last entry.
        lookup = np.array([*(position.get(label, other) for label in self.levels), gap], dtype=np.int32)
        return lookup.take(self.values)

    def level_counts(self) -> dict[str, int]:
        """Rows per label, for the labels that occur."""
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
    # A gapless matrix whose columns are the first columns here, which lets a linear fit use it with no copy.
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


def frame_of_matrix(matrix: FloatArray, names: Sequence[str]) -> Frame:
    """A frame of views on a matrix that has no gaps."""
    return Frame({name: Column("number", matrix[:, j]) for j, name in enumerate(names)}, len(matrix), matrix)


def date_text(days: float) -> str:
    """A date column's value in ISO form, as short as it can be written exactly."""
    moment = np.datetime64(round(days * SECONDS_PER_DAY * 1e6), "us")
    unit = next(unit for unit in ("D", "s", "us") if moment.astype(f"datetime64[{unit}]") == moment)
    return str(moment.astype(f"datetime64[{unit}]")).replace("T", " ")


LARGEST = 1e100


def is_moderate(matrix: FloatArray) -> bool:
    """In one pass: whether all numbers are surely finite and within the limits. False calls for a closer look."""
    squares = np.einsum("ij,ij->j", matrix, matrix)
    doubtful = (squares < len(matrix) / LARGEST**2).nonzero()[0]
    return bool(squares.max(initial=0.0) <= LARGEST**2) and not any(matrix[:, j].any() for j in doubtful)


def largest_size(values: FloatArray) -> float:
    """Gaps aside, and 0 if there is nothing else."""
    return float(max(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0)))


def refuse_extremes(columns: Mapping[str, Column], where: Callable[[int], str]) -> None:
    for name, column in columns.items():
        largest = largest_size(column.values) if column.kind == "number" else 0.0
        if largest > LARGEST:
            row = int(np.nanargmax(np.abs(column.values)))
            raise DataError(
                f"{where(row)}: column {name!r} has a number of size {largest:.3g}, and the limit is "
                f"{LARGEST:g}. Correct the cell, or list it in data.read.missing if it stands for a gap."
            )
        if 0 < largest < 1 / LARGEST:
            raise DataError(f"Column {name!r} has only numbers below {1 / LARGEST:g}. Rescale it.")
