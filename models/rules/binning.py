"""Training rows as the rule search sees them: each column binned once, and each condition a test of bin numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.cuts import cut_between, values_beside_cuts
from linfit.models.base.encoder import Feature
from linfit.models.base.estimator import Problem
from linfit.models.base.terms import Condition
from linfit.models.base.threads import thread_map

# A rule is a rising tuple of condition numbers. The empty rule is the intercept.
Rule = tuple[int, ...]

ALWAYS = 0
# Beyond this many levels, summing each level's rows beats a matrix product with its indicators.
_MAX_DENSE_LEVELS = 64
# Up to this many, comparing with every cut point beats a binary search.
_MAX_COMPARED_CUTS = 64
_MIN_THREADED_ROWS = 50_000
_LAST_BIN = np.iinfo(np.uint16).max

# A feature, and the first and last of its bins that pass. Bin 0 is for missing values.
_Test = tuple[int, int, int]


class Conditions:
    """Condition c < `count` is a test, and c + `count` is its opposite: the rest of the rows of test `whole[c]`.

    `whole[c]` is ALWAYS, or `is not missing` if the column has missing values, which fail both comparisons.
    The tests from `dense_count` on are the levels of the columns that have many, in the order of their bins.
    """

    def __init__(self, problem: Problem, features: Sequence[Feature], cut_counts: Mapping[str, int]) -> None:
        self._features = features
        self._levels: dict[int, list[str]] = {}
        self._beside_cuts: dict[int, tuple[list[float], list[float]]] = {}
        self._described: dict[int, Condition] = {}
        # ALWAYS tests the first row, so there is one even with no features.
        self.bins = np.zeros((len(features) or 1, problem.frame.rows), dtype=np.uint16)

        def bin_column(index: int) -> list[_Test]:
            if features[index].kind == "categorical":
                return self._bin_levels(problem, index)
            return self._bin_numbers(problem, index, cut_counts.get(features[index].name, 0))

        each = thread_map if problem.frame.rows >= _MIN_THREADED_ROWS else map
        by_feature = list(each(bin_column, range(len(features))))
        self.wide = {j: len(f.levels) for j, f in enumerate(features) if len(f.levels) > _MAX_DENSE_LEVELS}
        with_missing = [j for j, feature in enumerate(features) if feature.has_missing]
        self.presence = {features[j].name: 1 + place for place, j in enumerate(with_missing)}
        self._tests = [(0, 0, _LAST_BIN), *((j, 1, _LAST_BIN) for j in with_missing)]
        whole = [ALWAYS] * len(self._tests)
        for j in sorted(range(len(features)), key=self.wide.__contains__):
            self._tests += by_feature[j]
            whole += [self.presence.get(features[j].name, ALWAYS)] * len(by_feature[j])
        self.whole = np.array(whole)
        self.count = len(whole)
        self.dense_count = self.count - sum(self.wide.values())
        self.ranges = np.array(list(zip(*self._tests, strict=True)), np.uint16)  # 3 × tests, as in `_Test`

    def _bin_numbers(self, problem: Problem, index: int, cut_count: int) -> list[_Test]:
        values = np.ascontiguousarray(problem.frame[self._features[index].name].values)
        lows, _ = self._beside_cuts[index] = values_beside_cuts(values, cut_count, problem.weights(problem.frame))
        edges = np.array([-np.inf, *lows])
        if len(lows) <= _MAX_COMPARED_CUTS:
            # NaN is above nothing, so missing values land in bin 0.
            self.bins[index] = np.add.reduce((values > edges[:, None]).view(np.uint8), axis=0, dtype=np.uint8)
        else:
            self.bins[index] = np.where(np.isnan(values), 0, edges.searchsorted(values))
        return [(index, k + 2, _LAST_BIN) for k in range(len(lows))]

    def _bin_levels(self, problem: Problem, index: int) -> list[_Test]:
        # By spelling, because the order by frequency differs between weighted and repeated rows.
        levels = self._levels[index] = sorted(self._features[index].levels)
        self.bins[index] = problem.frame[self._features[index].name].positions_in(levels, other=len(levels)) + 1
        # Of two levels, one is the other's opposite.
        return [(index, k + 1, k + 1) for k in range(len(levels) == 2, len(levels))]

    def indicators(self, bins: IntArray, tests: IntArray) -> BoolArray:
        """Tests × rows: whether each holds."""
        features, firsts, lasts = self.ranges.take(tests, axis=1)
        # Bins below the range wrap round to large numbers.
        return bins[features] - firsts[:, None] <= (lasts - firsts)[:, None]

    def plainest(self, condition: int) -> int:
        """The condition or, if that is its exact complement and reads better, its opposite."""
        test = condition % self.count
        if self.whole[test] != ALWAYS:
            return condition
        return test + self.count if test <= len(self.presence) else test

    def describe(self, rule: Rule) -> tuple[Condition, ...]:
        """In the order of the columns, and a lower bound before an upper one."""
        for condition in rule:
            if condition not in self._described:
                self._described[condition] = self._worded(*divmod(condition, self.count))
        return tuple(self._described[c] for c in sorted(rule, key=lambda c: self._tests[c % self.count][0]))

    def _worded(self, is_opposite: int, test: int) -> Condition:
        index, first, _ = self._tests[test]
        feature = self._features[index]
        if test <= len(self.presence):
            return Condition(feature.name, "is missing" if is_opposite else "is not missing")
        if feature.kind != "categorical":
            lows, highs = self._beside_cuts[index]
            cut = cut_between(lows[first - 2], highs[first - 2], feature.kind)
            return Condition(feature.name, "<=" if is_opposite else ">", cut)
        levels = self._levels[index]
        if is_opposite and len(levels) == 2:
            return Condition(feature.name, "==", levels[0])
        return Condition(feature.name, "!=" if is_opposite else "==", levels[first - 1])


class RowBitsets(dict[int, int]):
    """For each condition, the rows that meet it as the bits of an integer, worked out when first asked for."""

    def __init__(self, conditions: Conditions, bins: IntArray) -> None:
        self.conditions, self.bins = conditions, bins
        self.rows = bins.shape[1]
        self[ALWAYS] = (1 << self.rows) - 1

    def __missing__(self, condition: int) -> int:
        test = condition - self.conditions.count
        if test >= 0:
            bitset = self[int(self.conditions.whole[test])] ^ self[test]
        else:
            holds = self.conditions.indicators(self.bins, np.array([condition]))[0]
            bitset = int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little")
        self[condition] = bitset
        return bitset

    def of(self, rule: Rule) -> int:
        bitset = self[ALWAYS]
        for condition in rule:
            bitset &= self[condition]
        return bitset

    def split(self, bitset: int) -> int:
        """The same number for a bitset and its complement, which beside an intercept are the same column."""
        return bitset ^ self[ALWAYS] if bitset & 1 else bitset

    def without_redundancy(self, rule: Rule, bitset: int) -> Rule:
        for place in reversed(range(len(rule))):
            shorter = rule[:place] + rule[place + 1 :]
            if self.of(shorter) == bitset:
                rule = shorter
        return rule

    def packed(self, bitsets: Sequence[int]) -> IntArray:
        """Bitsets × bytes, eight rows to a byte."""
        size = (self.rows + 7) // 8
        joined = b"".join([bitset.to_bytes(size, "little") for bitset in bitsets])
        return np.frombuffer(joined, dtype=np.uint8).reshape(len(bitsets), size)


def unpacked(packed: np.ndarray, start: int, stop: int) -> IntArray:
    """Bitsets × rows of 0 and 1, for the rows from `start`, a multiple of 8, to `stop`."""
    return np.unpackbits(packed[:, start // 8 : (stop + 7) // 8], axis=1, count=stop - start, bitorder="little")


_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class BinnedData:
    """The rows of a rule fit. Each array has one entry per row along its last axis."""

    conditions: Conditions
    bins: IntArray  # features × rows
    linear: FloatArray  # linear terms × rows
    sensitive: FloatArray  # sensitive columns × rows
    y: FloatArray
    weights: FloatArray
    units: IntArray | None = None  # as `Problem.units` gives them

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def bitsets(self) -> RowBitsets:
        return RowBitsets(self.conditions, self.bins)

    @cached_property
    def shares(self) -> FloatArray:
        return self.weights / self.weights.sum()

    @cached_property
    def has_small_whole_weights(self) -> bool:
        """Whether every sum of weights is exact in single precision."""
        return bool(self.weights.sum() < 2**24 and (self.weights == np.rint(self.weights)).all())

    def take(self, rows: Any) -> "BinnedData":
        parts = (self.bins, self.linear, self.sensitive, self.y, self.weights)
        bins, linear, sensitive, y, weights = (part.take(rows, axis=-1) for part in parts)
        units = None if self.units is None else self.units[rows]
        return BinnedData(self.conditions, bins, linear, sensitive, y, weights, units)

    def shuffled(self) -> "BinnedData":
        """In an order that looks random but follows from the rows' contents, and has equal rows side by side.

        Every later sum, sample and fold is then the same however the rows arrived.
        """
        # Single precision drops the last digits, which vary with the units and with the order of a sum.
        numbers = np.concatenate([self.linear, self.sensitive]).astype(np.float32).view(np.uint32)
        key = np.zeros(len(self), dtype=np.uint64)
        for row in (*self.bins, *numbers):
            key += row
            key *= _MULTIPLIER
            key ^= key >> np.uint64(29)
        # The target takes the lowest bits, so it orders only rows that are otherwise equal.
        key <<= np.uint64(24)
        key += self.y.astype(np.float32).view(np.uint32) >> np.uint32(8)
        return self.take(key.argsort())

    def merged(self, average_target: bool) -> "BinnedData":
        """Each run of equal rows as one. With `average_target`, their targets need not be equal."""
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
        """With each run of rows that no rule can part summed onto its first. Every rule's sum stays the same."""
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
