"""The exact area under the ROC curve, in bounded memory."""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray

_MARKS_PER_RUN = 4096
_LEAST_STRIDE = 32  # with many classes the runs are short, and their marks must not add up to the data


class AreaUnderCurve:
    """Holds rows of (score, weight of positives, weight of negatives). Past `capacity`, sorted runs go to disk.

    With `segmented`, a row also holds the number of its segment, which must be under 65,536.
    """

    def __init__(self, capacity: int, segmented: bool = False) -> None:
        self._capacity, self._width = capacity, 3 + segmented
        self._held: list[FloatArray] = [np.empty((0, self._width))]
        self._segments = 0
        self._file: IO[bytes] | None = None
        # For each run on disk: its offset, its length, and the scores at evenly spaced rows of it.
        self._runs: list[tuple[int, int, FloatArray]] = []
        self._stride = max(_LEAST_STRIDE, capacity // _MARKS_PER_RUN)

    def add(
        self, scores: FloatArray, positives: FloatArray, negatives: FloatArray, segments: IntArray | None = None
    ) -> None:
        if segments is not None:
            self._segments = max(self._segments, int(segments.max()) + 1)
        if scores.strides == (0,):
            # One constant, repeated, needs no sorting.
            at = np.zeros(len(scores), np.intp) if segments is None else segments
            positives, negatives = (np.bincount(at, side).astype(float) for side in (positives, negatives))
            scores, segments = (
                scores[:1].repeat(len(positives)),
                None if segments is None else np.arange(len(positives)),
            )
        self._held.append(np.column_stack([scores, positives, negatives, *([] if segments is None else [segments])]))
        if sum(map(len, self._held)) > self._capacity:
            self._spill()

    def values(self) -> FloatArray:
        """The area of all rows, then of each segment. NaN without both positives and negatives. Ties count half."""
        totals = np.zeros((3, 1 + self._segments))
        for rows in self._in_score_order():
            if not len(rows):
                continue
            starts = _starts(rows[:, 0])
            first = np.zeros(1, np.intp)
            _advance(totals, first, np.add.reduceat(rows[:, 1], starts), np.add.reduceat(rows[:, 2], starts), first)
            if self._segments:
                rows = rows.take(rows[:, 3].astype(np.uint16).argsort(kind="stable"), axis=0)
                starts = _starts(rows[:, 3])
                _advance(totals, 1 + rows[starts, 3].astype(np.intp), rows[:, 1], rows[:, 2], starts)
        areas, positives, negatives = totals
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where((positives > 0) & (negatives > 0), areas / (positives * negatives), np.nan)

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (closed once the runs are merged)
        run, self._held = _merged(self._held), [np.empty((0, self._width))]
        self._runs.append((self._file.tell(), len(run), run[:: self._stride, 0].copy()))
        self._file.write(run.ravel().data)

    def _in_score_order(self) -> Iterator[FloatArray]:
        if self._file is None:
            yield _merged(self._held)
            return
        self._spill()
        marks = np.sort(np.concatenate([marks for _, _, marks in self._runs]))
        edges = [-np.inf, *np.unique(marks[:: max(1, self._capacity // self._stride)]), np.inf]
        with self._file as file:
            for low, high in pairwise(edges):
                yield _merged([self._read(file, *run, low, high) for run in self._runs])

    def _read(
        self, file: IO[bytes], offset: int, length: int, marks: FloatArray, low: float, high: float
    ) -> FloatArray:
        """The rows of one run with low ≤ score < high."""
        first = max(int(np.searchsorted(marks, low)) - 1, 0) * self._stride
        last = min(int(np.searchsorted(marks, high)) * self._stride, length)
        file.seek(offset + first * 8 * self._width)
        rows = np.frombuffer(file.read(max(last - first, 0) * 8 * self._width)).reshape(-1, self._width)
        return rows[slice(*rows[:, 0].searchsorted([low, high]))]


def _starts(values: np.ndarray) -> IntArray:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def _advance(totals: FloatArray, at: IntArray, positives: FloatArray, negatives: FloatArray, starts: IntArray) -> None:
    """Add higher scores to the area, positives and negatives of the curves `at`, whose rows begin at `starts`."""
    reached = np.cumsum(negatives)
    earlier = np.repeat(totals[2, at] - (reached - negatives)[starts], np.diff(starts, append=len(reached)))
    for total, values in enumerate([positives * (earlier + reached - negatives / 2), positives, negatives]):
        totals[total, at] += np.add.reduceat(values, starts)


def _merged(parts: list[FloatArray]) -> FloatArray:
    """One row for each distinct score and segment, in rising order of score."""
    rows = np.concatenate(parts)
    rows = rows.take(rows[:, 0].argsort(), axis=0)
    if not len(rows) or len(starts := _starts(rows[:, 0])) == len(rows):
        return rows
    if rows.shape[1] > 3:
        keys = np.repeat(starts << 16, np.diff(starts, append=len(rows))) + rows[:, 3].astype(np.intp)
        order = keys.argsort()
        rows, starts = rows.take(order, axis=0), _starts(keys.take(order))
    merged = rows.take(starts, axis=0)
    for j in (1, 2):
        merged[:, j] = np.add.reduceat(rows[:, j], starts)
    return merged
