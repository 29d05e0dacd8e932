"""The conditions that rules are made of. Each column is binned once, and a condition tests its bin numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from linfit.models.problem import Feature, Problem
from linfit.models.rules.cuts import cut_between, values_beside_cuts
from linfit.models.solvers.arrays import BoolArray, IntArray
from linfit.models.solvers.threads import thread_map
from linfit.models.terms import Condition

# A rule is a rising tuple of condition numbers. The empty rule is the intercept.
Rule = tuple[int, ...]

ALWAYS = 0
# Beyond this many labels, summing each label's rows beats a matrix product with its indicators.
_MAX_DENSE_LABELS = 64
# Up to this many, comparing with every cut point beats a binary search.
_MAX_COMPARED_CUTS = 64
_MIN_THREADED_ROWS = 50_000
_LAST_BIN = np.iinfo(np.uint16).max

# A feature, and the first and last of its bins that pass. Bin 0 is for gaps.
_Test = tuple[int, int, int]


class Conditions:
    """Condition c < `count` is a test, and c + `count` is its opposite: the rest of the rows of test `whole[c]`.

    `whole[c]` is ALWAYS, or where the column has gaps, which fail a comparison either way, its `is not missing`.
    The tests from `dense_count` on are the labels of the columns that have many, in the order of their bins.
    """

    def __init__(self, problem: Problem, features: Sequence[Feature], cut_counts: Mapping[str, int]) -> None:
        self._features = features
        self._labels: dict[int, list[str]] = {}
        self._beside_cuts: dict[int, tuple[list[float], list[float]]] = {}
        self._described: dict[int, Condition] = {}
        # ALWAYS tests the first row, so there is one even with no features.
        self.bins = np.zeros((len(features) or 1, problem.frame.rows), dtype=np.uint16)

        def bin_column(index: int) -> list[_Test]:
            if features[index].kind == "label":
                return self._bin_labels(problem, index)
            return self._bin_numbers(problem, index, cut_counts.get(features[index].name, 0))

        each = thread_map if problem.frame.rows >= _MIN_THREADED_ROWS else map
        by_feature = list(each(bin_column, range(len(features))))
        self.wide = {j: len(f.labels) for j, f in enumerate(features) if len(f.labels) > _MAX_DENSE_LABELS}
        with_gaps = [j for j, feature in enumerate(features) if feature.has_gaps]
        self.presence = {features[j].name: 1 + place for place, j in enumerate(with_gaps)}
        self._tests = [(0, 0, _LAST_BIN), *((j, 1, _LAST_BIN) for j in with_gaps)]
        whole = [ALWAYS] * len(self._tests)
        for j in sorted(range(len(features)), key=self.wide.__contains__):
            self._tests += by_feature[j]
            whole += [self.presence.get(features[j].name, ALWAYS)] * len(by_feature[j])
        self.whole = np.array(whole)
        self.count = len(whole)
        self.dense_count = self.count - sum(self.wide.values())
        self._ranges = np.array(list(zip(*self._tests, strict=True)), np.uint16)

    def _bin_numbers(self, problem: Problem, index: int, cut_count: int) -> list[_Test]:
        values = np.ascontiguousarray(problem.frame[self._features[index].name].values)
        lows, _ = self._beside_cuts[index] = values_beside_cuts(values, cut_count, problem.weights(problem.frame))
        edges = np.array([-np.inf, *lows])
        if len(lows) <= _MAX_COMPARED_CUTS:
            # NaN is above nothing, so gaps land in bin 0.
            self.bins[index] = np.add.reduce((values > edges[:, None]).view(np.uint8), axis=0, dtype=np.uint8)
        else:
            self.bins[index] = np.where(np.isnan(values), 0, edges.searchsorted(values))
        return [(index, k + 2, _LAST_BIN) for k in range(len(lows))]

    def _bin_labels(self, problem: Problem, index: int) -> list[_Test]:
        # By spelling, because the order by frequency differs between weighted and repeated rows.
        labels = self._labels[index] = sorted(self._features[index].labels)
        self.bins[index] = problem.frame[self._features[index].name].positions_in(labels, other=len(labels)) + 1
        # Of two labels, one is the other's opposite.
        return [(index, k + 1, k + 1) for k in range(len(labels) == 2, len(labels))]

    def indicators(self, bins: IntArray, tests: IntArray) -> BoolArray:
        """Tests × rows: whether each holds."""
        features, firsts, lasts = self._ranges.take(tests, axis=1)
        # Bins below the range wrap round to large numbers.
        return bins[features] - firsts[:, None] <= (lasts - firsts)[:, None]

    def indicator(self, bins: IntArray, test: int) -> BoolArray:
        """One row of `indicators`, in a fraction of the time."""
        feature, first, last = self._tests[test]
        return bins[feature] == first if first == last else bins[feature] >= first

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
        if feature.kind != "label":
            lows, highs = self._beside_cuts[index]
            cut = cut_between(lows[first - 2], highs[first - 2], feature.kind)
            return Condition(feature.name, "<=" if is_opposite else ">", cut)
        labels = self._labels[index]
        if is_opposite and len(labels) == 2:
            return Condition(feature.name, "==", labels[0])
        return Condition(feature.name, "!=" if is_opposite else "==", labels[first - 1])
