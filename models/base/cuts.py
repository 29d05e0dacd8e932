"""Cut points of a number or date column, written as shortly as the training rows allow."""

import heapq
import math
from itertools import pairwise

import numpy as np

from linfit.models.base.arrays import FloatArray, in_rising_order
from linfit.models.base.dates import MICROSECONDS_PER_DAY
from linfit.models.base.frame import Kind

# A day, an hour, a minute, a second, a millisecond and a microsecond.
_DATE_STEPS = (MICROSECONDS_PER_DAY, 3600 * 10**6, 60 * 10**6, 10**6, 1000, 1)


def cut_points(values: FloatArray, count: int, weights: FloatArray | None = None, kind: Kind = "number") -> list[float]:
    """Rising values t for the tests `<= t` and `> t`."""
    return [cut_between(low, high, kind) for low, high in zip(*values_beside_cuts(values, count, weights), strict=True)]


def values_beside_cuts(values: FloatArray, count: int, weights: FloatArray | None) -> tuple[list[float], list[float]]:
    """The values just below and just above `count` cuts at evenly spaced quantiles. Missing values are ignored.

    Quantiles that fall on one tied value give one cut, and the spare ones go to the other values. A column with at
    most count + 1 distinct values is cut between every two.
    """
    ordered, weights = in_rising_order(values, weights)
    # Where each run of equal values ends, but for the last.
    ends = (ordered[1:] != ordered[:-1]).nonzero()[0]
    if len(ends) > count:
        reach = None if weights is None else weights.cumsum()
        is_whole = weights is None or bool((weights == np.rint(weights)).all())
        runs = ends.searchsorted(_quantile_rows(len(ordered), count, reach, is_whole))
        chosen = sorted(set(runs.tolist()) - {len(ends)})
        if len(chosen) < count:
            below = np.append(ends + 1, len(ordered)) if reach is None else np.append(reach[ends], reach[-1])
            # Rounding makes ties of the shares that differ only by the order of a sum.
            chosen = _with_spare_cuts(chosen, count, np.rint(below / below[-1] * 2**32))
        ends = ends[chosen]
    return ordered[ends].tolist(), ordered[ends + 1].tolist()


def cut_between(low: float, high: float, kind: Kind) -> float:
    return _roundest_date(low, high) if kind == "date" else _shortest_decimal(low, high)


def _with_spare_cuts(cuts: list[int], count: int, reach: FloatArray) -> list[int]:
    """Halve the heaviest bin that holds several values, until there are `count` cuts.

    Cut k follows distinct value k, and `reach[k]` is the weight up to and including that value.
    """
    heaviest: list[tuple[float, int, int]] = []

    def offer(before: int, last: int) -> None:
        if last - before > 1:
            heapq.heappush(heaviest, ((reach[before] if before >= 0 else 0.0) - reach[last], before, last))

    for before, last in pairwise([-1, *cuts, len(reach) - 1]):
        offer(before, last)
    while len(cuts) < count:
        negated, before, last = heapq.heappop(heaviest)
        middle = reach[last] + negated / 2
        above = min(max(int(reach.searchsorted(middle)), before + 1), last - 1)
        cut = above - 1 if above - 1 > before and middle - reach[above - 1] < reach[above] - middle else above
        cuts.append(cut)
        offer(before, cut)
        offer(cut, last)
    return sorted(cuts)


def _quantile_rows(rows: int, count: int, reach: FloatArray | None, is_whole: bool) -> np.ndarray:
    """The sorted rows just below the usual interpolated quantiles, with whole weights acting as repeats."""
    levels = np.arange(1, count + 1)
    if reach is None:
        return levels * (rows - 1) // (count + 1)
    if is_whole:
        return reach.searchsorted(levels * (reach[-1] - 1) // (count + 1), side="right")
    # The margin keeps a level that falls exactly between two rows from following the rounding of the sum.
    return reach.searchsorted(levels * (reach[-1] * (1 - 1e-10) / (count + 1)))


def _shortest_decimal(low: float, high: float) -> float:
    """The number in [low, high) with the fewest significant digits; of several, the nearest to the middle."""
    middle = low / 2 + high / 2
    # A step wider than the interval has at most one multiple in it, so no coarser step needs a try.
    coarsest = -math.floor(math.log10(min(high - low, 1e307))) - 1
    for digits in range(coarsest, coarsest + 3):
        try:
            if (candidate := round(middle, digits)) >= high:
                candidate = round(low, digits)
        except OverflowError:
            continue
        if low <= candidate < high:
            return candidate + 0.0
    return low


def _roundest_date(low: float, high: float) -> float:
    """The first whole day in [low, high), or else the first whole hour, minute, second and so on."""
    earliest = round(low * MICROSECONDS_PER_DAY)
    for step in _DATE_STEPS:
        candidate = float(-(-earliest // step) * step) / MICROSECONDS_PER_DAY
        if low <= candidate < high:
            return candidate
    return low
