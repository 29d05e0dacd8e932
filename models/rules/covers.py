"""The rows that a rule covers, as the bits of a Python integer: quick to intersect, compare and hash."""

from collections.abc import Sequence

import numpy as np

from linfit.models.rules.conditions import ALWAYS, Conditions, Rule
from linfit.models.solvers.arrays import IntArray


class Covers(dict[int, int]):
    """The cover of each condition on one set of binned rows, worked out when first asked for."""

    def __init__(self, conditions: Conditions, bins: IntArray) -> None:
        self.conditions, self.bins = conditions, bins
        self.rows = bins.shape[1]
        self[ALWAYS] = (1 << self.rows) - 1

    def __missing__(self, condition: int) -> int:
        test = condition - self.conditions.count
        if test >= 0:
            cover = self[int(self.conditions.whole[test])] ^ self[test]
        else:
            holds = self.conditions.indicator(self.bins, condition)
            cover = int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little")
        self[condition] = cover
        return cover

    def of(self, rule: Rule) -> int:
        cover = self[ALWAYS]
        for condition in rule:
            cover &= self[condition]
        return cover

    def split(self, cover: int) -> int:
        """The same number for a cover and its complement, which beside an intercept are the same column."""
        return cover ^ self[ALWAYS] if cover & 1 else cover

    def without_redundancy(self, rule: Rule, cover: int) -> Rule:
        for place in reversed(range(len(rule))):
            shorter = rule[:place] + rule[place + 1 :]
            if self.of(shorter) == cover:
                rule = shorter
        return rule

    def packed(self, covers: Sequence[int]) -> IntArray:
        """Covers × bytes, eight rows to a byte."""
        size = (self.rows + 7) // 8
        joined = b"".join([cover.to_bytes(size, "little") for cover in covers])
        return np.frombuffer(joined, dtype=np.uint8).reshape(len(covers), size)


def unpacked(packed: np.ndarray, start: int, stop: int) -> IntArray:
    """Covers × rows of 0 and 1, for the rows from `start`, a multiple of 8, to `stop`."""
    return np.unpackbits(packed[:, start // 8 : (stop + 7) // 8], axis=1, count=stop - start, bitorder="little")
