"""The exact area under the ROC curve, in bounded memory."""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

import numpy as np

from linfit.models.base.arrays import FloatArray

_ROW_BYTES = 3 * 8
_MARKS_PER_RUN = 4096
_LEAST_STRIDE = 32  # with many classes the runs are short, and their marks must not add up to the data


class AreaUnderCurve:
    """Holds rows of (score, weight of positives, weight of negatives). Past `capacity`, sorted runs go to disk."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._held: list[FloatArray] = []
        self._file: IO[bytes] | None = None
        # For each run on disk: its offset, its length, and the scores at evenly spaced rows of it.
        self._runs: list[tuple[int, int, FloatArray]] = []
        self._stride = max(_LEAST_STRIDE, capacity // _MARKS_PER_RUN)

    def add(self, scores: FloatArray, positives: FloatArray, negatives: FloatArray) -> None:
        self._held.append(np.column_stack([scores, positives, negatives]))
        if sum(map(len, self._held)) > self._capacity:
            self._spill()

    def value(self) -> float | None:
        """None unless there are both positives and negatives. Tied scores count half."""
        area = positives = negatives = 0.0
        for rows in self._in_score_order():
            below = negatives + np.cumsum(rows[:, 2]) - rows[:, 2] / 2
            area += float(rows[:, 1] @ below)
            positives, negatives = positives + float(rows[:, 1].sum()), negatives + float(rows[:, 2].sum())
        return area / (positives * negatives) if positives and negatives else None

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (closed once the runs are merged)
        run, self._held = _merged(self._held), []
        self._runs.append((self._file.tell(), len(run), run[:: self._stride, 0].copy()))
        self._file.write(run.tobytes())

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
        file.seek(offset + first * _ROW_BYTES)
        rows = np.frombuffer(file.read(max(last - first, 0) * _ROW_BYTES)).reshape(-1, 3)
        return rows[(low <= rows[:, 0]) & (rows[:, 0] < high)]


def _merged(parts: list[FloatArray]) -> FloatArray:
    """One row per distinct score, in rising order."""
    rows = np.concatenate(parts) if parts else np.empty((0, 3))
    scores, positions = np.unique(rows[:, 0], return_inverse=True)
    return np.column_stack([scores, *(np.bincount(positions, rows[:, j], len(scores)) for j in (1, 2))])
