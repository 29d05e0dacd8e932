"""Sums of a vector over every child of many rules at once: a rule with one more condition."""

from collections.abc import Sequence

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.rules.binning import ALWAYS, RowBitsets, unpacked

_BLOCK_CELLS = 2**18
_MIN_BLOCK_ROWS = 512
_LEAST_UNIT = 1e-14  # the gradient of a perfect fit is rounding noise, and becomes zero


def whole_numbers(values: FloatArray) -> tuple[FloatArray, float]:
    """The values in single precision, counted in a unit that is returned too.

    They are whole numbers whose sizes add up to less than 2²⁴, so every sum of them is exact. Rules that
    hold on the same rows then tie exactly, whatever the BLAS, and noise in the last digits changes nothing.
    """
    unit = max(float(np.abs(values).sum()) / (2**24 - len(values)), _LEAST_UNIT)
    return np.rint(values / unit).astype(np.float32), unit


class Histograms:
    """Over every test, or a rising `shortlist` of them. `conditions` are the numbers of those and of their opposites.

    The tests' indicators are kept as one matrix, unless it would be `used_once`.
    """

    def __init__(self, bitsets: RowBitsets, shortlist: IntArray | None = None, used_once: bool = False) -> None:
        self.bitsets, conditions = bitsets, bitsets.conditions
        tests = np.arange(conditions.count) if shortlist is None else shortlist
        wide = conditions.wide if shortlist is None else {}
        self.conditions: list[int] = np.concatenate([tests, tests + conditions.count]).tolist()
        self._whole = tests.searchsorted(conditions.whole[tests])
        self._wide = [_by_level(bitsets.bins[feature], levels) for feature, levels in wide.items()]
        self._dense = tests[: len(tests) - sum(wide.values())]
        self._kept = None if used_once else self._indicators(self._dense)

    def narrowed(self, merits: FloatArray, count: int) -> "Histograms":
        """Over the `count` tests with the highest merit, which is given for each of `conditions`."""
        best = np.take(self.conditions, (-merits.reshape(2, -1).max(axis=0)).argsort(kind="stable")[:count])
        return Histograms(self.bitsets, np.unique([ALWAYS, *best, *self.bitsets.conditions.whole[best]]))

    def sums(self, bitsets: Sequence[int], values: FloatArray) -> FloatArray:
        """Vectors × bitsets × conditions, for the vectors × rows in `values`."""
        packed = self.bitsets.packed(bitsets)
        tests = self._dense_sums(packed, values)
        if self._wide:
            tests = np.concatenate([tests, self._level_sums(packed, values)], axis=1)
        opposites = tests.take(self._whole, axis=1) - tests
        return np.concatenate([tests, opposites], axis=1).reshape(len(values), len(bitsets), -1)

    def _indicators(self, tests: IntArray) -> FloatArray:
        return self.bitsets.conditions.indicators(self.bitsets.bins, tests).astype(np.float32)

    def _dense_sums(self, packed: IntArray, values: FloatArray) -> FloatArray:
        """By blocks that fit in the cache: of rows, or of the indicators if they have to be made."""
        rows, count, kept = self.bitsets.rows, len(values) * len(packed), self._kept

        def masked(start: int, stop: int) -> FloatArray:
            return (unpacked(packed, start, stop) * values[:, None, start:stop]).reshape(count, -1)

        if kept is None:
            whole, blocks = masked(0, rows), np.array_split(self._dense, 1 + len(self._dense) * rows // _BLOCK_CELLS)
            return np.concatenate([self._indicators(tests) @ whole.T for tests in blocks]).T
        step = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // count // 8 * 8)
        sums = masked(0, min(step, rows)) @ kept[:, :step].T
        for start in range(step, rows, step):
            sums += masked(start, min(start + step, rows)) @ kept[:, start : start + step].T
        return sums

    def _level_sums(self, packed: IntArray, values: FloatArray) -> FloatArray:
        masks = unpacked(packed, 0, self.bitsets.rows)
        parts = []
        for order, starts, levels, width in self._wide:
            masked = masks.take(order, axis=1) * values.take(order, axis=1)[:, None]
            part = np.zeros((len(values), len(masks), width + 2), dtype=np.float32)
            part[:, :, levels] = np.add.reduceat(masked, starts, axis=2)
            parts.append(part[:, :, 1:-1].reshape(-1, width))
        return np.concatenate(parts, axis=1)


def _by_level(bins: IntArray, levels: int) -> tuple[IntArray, IntArray, IntArray, int]:
    """The rows in order of bin, where each bin that occurs starts, those bins, and the number of levels."""
    order = bins.argsort(kind="stable")
    occurring, starts = np.unique(bins[order], return_index=True)
    return order, starts, occurring, levels
