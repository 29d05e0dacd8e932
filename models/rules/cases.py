"""Training rows as the search sees them: binned, with rows that no term can tell apart merged into one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.rules.conditions import Conditions
from linfit.models.rules.covers import Covers
from linfit.models.solvers.arrays import BoolArray, FloatArray, IntArray

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Cases:
    """Each array has one entry per case along its last axis."""

    conditions: Conditions
    bins: IntArray  # features × cases
    linear: FloatArray  # linear terms × cases
    sensitive: FloatArray  # sensitive columns × cases
    y: FloatArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def covers(self) -> Covers:
        return Covers(self.conditions, self.bins)

    @cached_property
    def shares(self) -> FloatArray:
        return self.weights / self.weights.sum()

    @cached_property
    def has_small_whole_weights(self) -> bool:
        """Whether every sum of weights is exact in single precision."""
        return bool(self.weights.sum() < 2**24 and (self.weights == np.rint(self.weights)).all())

    def take(self, rows: Any) -> "Cases":
        parts = (self.bins, self.linear, self.sensitive, self.y, self.weights)
        return Cases(self.conditions, *(part.take(rows, axis=-1) for part in parts))

    def shuffled(self) -> "Cases":
        """In an order that looks random but follows from the cases' contents, and has equal cases side by side.

        Every later sum, sample and fold is then the same however the rows arrived.
        """
        # Single precision drops the last digits, which vary with the units and with the order of a sum.
        numbers = np.concatenate([self.linear, self.sensitive]).astype(np.float32).view(np.uint32)
        key = np.zeros(len(self), dtype=np.uint64)
        for row in (*self.bins, *numbers):
            key += row
            key *= _MULTIPLIER
            key ^= key >> np.uint64(29)
        # The target takes the lowest bits, so it orders only cases that are otherwise equal.
        key <<= np.uint64(24)
        key += self.y.astype(np.float32).view(np.uint32) >> np.uint32(8)
        return self.take(key.argsort())

    def merged(self, average_target: bool) -> "Cases":
        """Each run of equal cases as one. With `average_target`, their targets need not be equal."""
        differs = self._bins_differ()
        for row in (*self.linear, *self.sensitive.view(np.int64), *([] if average_target else [self.y])):
            differs |= row[1:] != row[:-1]
        if differs.all():
            return self
        starts = _run_starts(differs)
        merged = replace(self.take(starts), weights=np.add.reduceat(self.weights, starts))
        if average_target:
            return replace(merged, y=np.add.reduceat(self.weights * self.y, starts) / merged.weights)
        return merged

    def netted(self, values: FloatArray) -> FloatArray:
        """With each run of cases that no rule can part summed onto its first. Every rule's sum stays the same."""
        starts = self._bin_runs
        if len(starts) == len(self):
            return values
        netted = np.zeros(len(self))
        netted[starts] = np.add.reduceat(values, starts)
        return netted

    @cached_property
    def _bin_runs(self) -> IntArray:
        return _run_starts(self._bins_differ())

    def _bins_differ(self) -> BoolArray:
        return (self.bins[:, 1:] != self.bins[:, :-1]).any(axis=0)


def _run_starts(differs: BoolArray) -> IntArray:
    return np.concatenate([[True], differs]).nonzero()[0]
