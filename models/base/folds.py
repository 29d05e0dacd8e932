"""Which rows must share a fold, and dealing them out. Such rows form a unit, and units are numbered from 0."""

from collections.abc import Iterable

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.frame import Frame

# A row is too particular to recur by chance if it is this many times as frequent as its cells' frequencies suggest.
_UNLIKELY = 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_units(frame: Frame, features: Iterable[str], target: str, group: str | None = None) -> IntArray | None:
    """Copies share a unit, and so do the rows of a `group`. None if each row stands alone."""
    copies = _copies([frame[name].values for name in features], frame[target].values)
    if group is None:
        return copies
    groups = numbered(frame[group].values)
    if copies is None:
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(frame.rows), (groups, frame.rows + copies)), shape=(2 * frame.rows,) * 2)
    return numbered(connected_components(links, directed=False)[1][groups])


def numbered(values: np.ndarray) -> IntArray:
    """In order of appearance, so that nothing depends on how levels were coded."""
    _, firsts, positions = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[positions]


def _copies(columns: list[np.ndarray], y: np.ndarray) -> IntArray | None:
    """Rows with the same features, where these are unlikely to recur and yet nearly always bring the same target.

    The first test spares a table of few categories. The second spares columns that depend on each other, such as a
    town and its population, whose rows look unlikely but differ in their targets.
    """
    rows = len(y)
    if not _repeats(y) or not _repeats(_hashed([y], keys := _hashed(columns, np.zeros(rows, np.uint64)))):
        return None
    _, firsts, patterns, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero((counts > 1) & (counts <= rows / 10))
    expected = np.full(len(repeated), float(rows))
    for values in (*columns, y):
        ordered, cells = np.sort(values), values[firsts[repeated]]
        expected *= (ordered.searchsorted(cells, "right") - ordered.searchsorted(cells)) / rows
    suspects = np.isin(patterns, repeated[_UNLIKELY * expected <= counts[repeated]])
    own, targets = keys[suspects], y[suspects]
    found, by_chance = (_repeats(_hashed([t], own)) for t in (targets, np.random.default_rng(0).permutation(targets)))
    if found - by_chance <= max(2 * by_chance**0.5, 0.45 * (_repeats(own) - by_chance)):
        return None
    return numbered(np.where(suspects, firsts[patterns], np.arange(rows)))


def _hashed(columns: Iterable[np.ndarray], keys: np.ndarray) -> np.ndarray:
    for values in columns:
        keys = (keys ^ np.add(values, 0.0, dtype=np.float64).view(np.uint64)) * _MIXER
        keys ^= keys >> np.uint64(32)
    return keys


def _repeats(values: np.ndarray) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def stretches(times: FloatArray, count: int) -> IntArray:
    """Up to `count` consecutive stretches of about equally many rows. Rows of one time stay together."""
    ordered = np.sort(times)
    starts = np.unique(ordered[np.arange(count) * len(times) // count])
    return starts.searchsorted(times, "right") - 1


def dealing_order(units: IntArray, seed: int, strata: np.ndarray | None = None) -> IntArray:
    """The units shuffled, but by stratum and size, so that dealing them out gives each part its share of both."""
    sizes = np.bincount(units)
    order = np.random.default_rng(seed).permutation(len(sizes))
    if len(sizes) < len(units):
        order = order[np.argsort(-sizes[order], kind="stable")]
    if strata is None:
        return order
    return order[np.argsort((np.bincount(units, strata) / sizes).round(1)[order], kind="stable")]


def deal(units: IntArray, count: int, seed: int, strata: np.ndarray | None = None) -> IntArray:
    """Each row's fold. `strata` are the rows' classes."""
    order = dealing_order(units, seed, strata)
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds[units]
