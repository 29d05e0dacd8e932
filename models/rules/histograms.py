"""Sums of a vector over many rules' rows, split by every further condition, in one matrix product."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from linfit.models.rules.conditions import Conditions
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
    def __init__(self, conditions: Conditions, bins: IntArray, covers: Covers) -> None:
        self.covers = covers
        self._conditions = conditions
        self._dense = conditions.indicators(bins, slice(conditions.dense_count)).astype(np.float32)
        self._wide = [_by_label(bins[feature], labels) for feature, labels in conditions.wide.items()]

    def sums(self, covers: Sequence[int], values: FloatArray) -> FloatArray:
        """Vectors × covers × conditions, for the vectors × rows in `values`."""
        packed, rows, count = self.covers.packed(covers), self.covers.rows, len(values) * len(covers)
        step = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // count // 8 * 8)

        def block_sums(start: int) -> FloatArray:
            stop = min(start + step, rows)
            masked = unpacked(packed, start, stop) * values[:, None, start:stop]
            return masked.reshape(count, -1) @ self._dense[:, start:stop].T

        tests = reduce(np.add, map(block_sums, range(0, rows, step)))
        if self._wide:
            tests = np.concatenate([tests, self._label_sums(packed, values)], axis=1)
        opposites = tests.take(self._conditions.whole, axis=1) - tests
        return np.concatenate([tests, opposites], axis=1).reshape(len(values), len(covers), -1)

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
