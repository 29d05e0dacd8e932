"""Sums of a vector over many rules' rows, split by every further condition, in one matrix product."""

from collections.abc import Sequence

import numpy as np

from linfit.models.rules.conditions import ALWAYS
from linfit.models.rules.covers import Covers, unpacked
from linfit.models.solvers.arrays import FloatArray, IntArray

_BLOCK_CELLS = 2**18
_MIN_BLOCK_ROWS = 512
_LEAST_UNIT = 1e-14  # the gradient of a perfect fit is rounding noise, and becomes zero


def whole_numbers(values: FloatArray) -> tuple[FloatArray, float]:
    """The values in single precision, counted in a unit that is returned too.

    They are whole numbers whose sizes add up to less than 2²⁴, so every sum of them is exact. Rules that
    cover the same rows then tie exactly, whatever the BLAS, and noise in the last digits changes nothing.
    """
    unit = max(float(np.abs(values).sum()) / (2**24 - len(values)), _LEAST_UNIT)
    return np.rint(values / unit).astype(np.float32), unit


class Histograms:
    """Over every test, or a rising `shortlist` of them. `conditions` are the numbers of those and of their opposites.

    The tests' indicators are kept as one matrix, unless it would be `used_once`.
    """

    def __init__(self, covers: Covers, shortlist: IntArray | None = None, used_once: bool = False) -> None:
        self.covers, conditions = covers, covers.conditions
        tests = np.arange(conditions.count) if shortlist is None else shortlist
        wide = conditions.wide if shortlist is None else {}
        self.conditions: list[int] = np.concatenate([tests, tests + conditions.count]).tolist()
        self._whole = tests.searchsorted(conditions.whole[tests])
        self._wide = [_by_label(covers.bins[feature], labels) for feature, labels in wide.items()]
        self._dense = tests[: len(tests) - sum(wide.values())]
        self._kept = None if used_once else self._indicators(self._dense)

    def narrowed(self, merits: FloatArray, count: int) -> "Histograms":
        """Over the `count` tests with the highest merit, which is given for each of `conditions`."""
        best = np.take(self.conditions, (-merits.reshape(2, -1).max(axis=0)).argsort(kind="stable")[:count])
        return Histograms(self.covers, np.unique([ALWAYS, *best, *self.covers.conditions.whole[best]]))

    def sums(self, covers: Sequence[int], values: FloatArray) -> FloatArray:
        """Vectors × covers × conditions, for the vectors × rows in `values`."""
        packed = self.covers.packed(covers)
        tests = self._dense_sums(packed, values)
        if self._wide:
            tests = np.concatenate([tests, self._label_sums(packed, values)], axis=1)
        opposites = tests.take(self._whole, axis=1) - tests
        return np.concatenate([tests, opposites], axis=1).reshape(len(values), len(covers), -1)

    def _indicators(self, tests: IntArray) -> FloatArray:
        return self.covers.conditions.indicators(self.covers.bins, tests).astype(np.float32)

    def _dense_sums(self, packed: IntArray, values: FloatArray) -> FloatArray:
        """By blocks that fit in the cache: of rows, or of the indicators if they have to be made."""
        rows, count, kept = self.covers.rows, len(values) * len(packed), self._kept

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

    def _label_sums(self, packed: IntArray, values: FloatArray) -> FloatArray:
        masks = unpacked(packed, 0, self.covers.rows)
        parts = []
        for order, starts, labels, width in self._wide:
            masked = masks.take(order, axis=1) * values.take(order, axis=1)[:, None]
            part = np.zeros((len(values), len(masks), width + 2), dtype=np.float32)
            part[:, :, labels] = np.add.reduceat(masked, starts, axis=2)
            parts.append(part[:, :, 1:-1].reshape(-1, width))
        return np.concatenate(parts, axis=1)


def _by_label(bins: IntArray, labels: int) -> tuple[IntArray, IntArray, IntArray, int]:
    """The rows in order of bin, where each bin that occurs starts, those bins, and the number of labels."""
    order = bins.argsort(kind="stable")
    occurring, starts = np.unique(bins[order], return_index=True)
    return order, starts, occurring, labels
