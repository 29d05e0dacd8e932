"""Exact medians of columns, in memory or out-of-core."""

import math
from collections.abc import Sequence

import numpy as np

from linfit.models.base.arrays import FloatArray
from linfit.models.base.frame import Column, Frame, Source
from linfit.models.base.threads import thread_map

# Each frame is summarised by every _STRIDE-th of its sorted values.
_STRIDE = 512
# A shorter column takes less time than handing it to a thread.
_THREADED_ROWS = 30_000


def medians(source: Source, names: Sequence[str]) -> dict[str, float]:
    """Each column's median, missing values aside; 0 for an empty column."""
    if isinstance(source, Frame):
        columns = [source[name] for name in names]
        found = thread_map(_median, columns) if source.rows >= _THREADED_ROWS else map(_median, columns)
        return dict(zip(names, found, strict=True))
    return _medians_out_of_core(source, names) if names else {}


def _present(values: FloatArray) -> FloatArray:
    missing = np.isnan(values)
    return values[~missing] if np.count_nonzero(missing) else values.copy()


def _median(column: Column) -> float:
    values = column.values.copy() if column.summary else _present(column.values)
    if not len(values):
        return 0.0
    # One pivot takes NumPy's vectorised selection, which np.median's several do not.
    upper = len(values) // 2
    values.partition(upper)
    return float(values[upper]) if len(values) % 2 else _midway(values[:upper].max(), values[upper])


def _midway(low: float, high: float) -> float:
    """The median is printed as a fill value, so 3.5348 must not come out as 3.5347999999999997."""
    middle = float(low / 2 + high / 2)
    short = float(f"{middle:.15g}")
    return short if low < high and abs(short - middle) <= math.ulp(middle) else middle


def _medians_out_of_core(source: Source, names: Sequence[str]) -> dict[str, float]:
    """Bracket each median from thinned-out sorted frames, then count and collect what the bracket holds."""

    def thin(frame: Frame) -> list[FloatArray]:
        return [np.sort(_present(frame[name].values))[::_STRIDE].copy() for name in names]

    brackets = []
    for sketches in zip(*source.map(thin), strict=True):
        merged = np.concatenate([[-np.inf], np.sort(np.concatenate(sketches)), [np.inf]])
        # Thinning moves a value's rank by less than one stride in each frame.
        middle, slack = len(merged) // 2, len(sketches) + 2
        brackets.append((merged[max(middle - slack, 0)], merged[min(middle + slack, len(merged) - 1)]))

    def collect(frame: Frame) -> list[tuple[FloatArray, FloatArray]]:
        # Values outside the bracket only need counting, so they are moved to its ends.
        clipped = (np.clip(_present(frame[name].values), *ends) for name, ends in zip(names, brackets, strict=True))
        return [np.unique(values, return_counts=True) for values in clipped]  # type: ignore[misc]

    found = {}
    for name, parts in zip(names, zip(*source.map(collect), strict=True), strict=True):
        values, counts = (np.concatenate(side) for side in zip(*parts, strict=True))
        if not len(values):
            found[name] = 0.0
            continue
        order = np.argsort(values)
        ranks = np.cumsum(counts[order])
        low, high = values[order][np.searchsorted(ranks, [(ranks[-1] + 1) // 2, ranks[-1] // 2 + 1])]
        found[name] = _midway(low, high)
    return found
