"""The conditions that rules are made of. Each column is binned once, and a condition tests its bin numbers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from linfit.models.problem import Feature, Problem
from linfit.models.rules.cuts import cut_points
from linfit.models.solvers.arrays import BoolArray, IntArray
from linfit.models.solvers.threads import thread_map
from linfit.models.terms import Condition, Op

# A rule is a rising tuple of condition numbers. The empty rule is the intercept.
Rule = tuple[int, ...]

ALWAYS = 0
# Beyond this many labels, summing each label's rows beats a matrix product with its indicators.
_MAX_DENSE_LABELS = 64
# Up to this many, comparing with every cut point beats a binary search.
_MAX_COMPARED_CUTS = 64
_MIN_THREADED_ROWS = 50_000
_LAST_BIN = np.iinfo(np.uint16).max

_Wording = tuple[Op, float | str | None]


class _Test(NamedTuple):
    """Holds where the feature's bin is from `first` to `last`. Bin 0 is for gaps."""

    feature: int
    first: int
    last: int
    wording: _Wording
    opposite: _Wording


class Conditions:
    """Condition c < `count` is a test, and c + `count` is its opposite: the rest of the rows of test `whole[c]`.

    `whole[c]` is ALWAYS, or where the column has gaps, which fail a comparison either way, its `is not missing`.
    The tests from `dense_count` on are the labels of the columns that have many, in the order of their bins.
    """

    def __init__(self, problem: Problem, features: Sequence[Feature], cut_counts: Mapping[str, int]) -> None:
        self._names = [feature.name for feature in features]
        # ALWAYS tests the first row, so there is one even with no features.
        self.bins = np.zeros((len(features) or 1, problem.frame.rows), dtype=np.uint16)

        def bin_column(index: int) -> list[_Test]:
            if features[index].kind == "label":
                return self._bin_labels(problem, features[index], index)
            return self._bin_numbers(problem, features[index], index, cut_counts.get(features[index].name, 0))

        each = thread_map if problem.frame.rows >= _MIN_THREADED_ROWS else map
        by_feature = list(each(bin_column, range(len(features))))
        self.wide = {j: len(f.labels) for j, f in enumerate(features) if len(f.labels) > _MAX_DENSE_LABELS}
        with_gaps = [j for j, feature in enumerate(features) if feature.has_gaps]
        self.presence = {self._names[j]: 1 + place for place, j in enumerate(with_gaps)}
        self._tests = [
            _Test(j, first, _LAST_BIN, ("is not missing", None), ("is missing", None))
            for j, first in [(0, 0), *((j, 1) for j in with_gaps)]
        ]
        whole = [ALWAYS] * len(self._tests)
        for j in sorted(range(len(features)), key=self.wide.__contains__):
            self._tests += by_feature[j]
            whole += [self.presence.get(self._names[j], ALWAYS)] * len(by_feature[j])
        self.whole = np.array(whole)
        self.count = len(whole)
        self.dense_count = self.count - sum(self.wide.values())
        self.ranges = np.array([(test.feature, test.first, test.last - test.first) for test in self._tests], np.uint16)

    def _bin_numbers(self, problem: Problem, feature: Feature, index: int, cut_count: int) -> list[_Test]:
        values = np.ascontiguousarray(problem.frame[feature.name].values)
        cuts = cut_points(values, cut_count, problem.weights(problem.frame), feature.kind)
        edges = np.array([-np.inf, *cuts])
        if len(cuts) <= _MAX_COMPARED_CUTS:
            # NaN is above nothing, so gaps land in bin 0.
            self.bins[index] = np.add.reduce((values > edges[:, None]).view(np.uint8), axis=0, dtype=np.uint8)
        else:
            self.bins[index] = np.where(np.isnan(values), 0, edges.searchsorted(values))
        return [_Test(index, k + 2, _LAST_BIN, (">", cut), ("<=", cut)) for k, cut in enumerate(cuts)]

    def _bin_labels(self, problem: Problem, feature: Feature, index: int) -> list[_Test]:
        # By spelling, because the order by frequency differs between weighted and repeated rows.
        labels = sorted(feature.labels)
        self.bins[index] = problem.frame[feature.name].positions_in(labels, other=len(labels)) + 1
        if len(labels) == 2:
            return [_Test(index, 2, 2, ("==", labels[1]), ("==", labels[0]))]
        return [_Test(index, k + 1, k + 1, ("==", label), ("!=", label)) for k, label in enumerate(labels)]

    def indicators(self, bins: IntArray, tests: IntArray | slice) -> BoolArray:
        """Tests × rows: whether each holds."""
        features, firsts, spans = self.ranges[tests].T
        # Bins below the range wrap round to large numbers.
        return bins[features] - firsts[:, None] <= spans[:, None]

    def plainest(self, condition: int) -> int:
        """The condition or, if that is its exact complement and reads better, its opposite."""
        test = condition % self.count
        if self.whole[test] != ALWAYS:
            return condition
        return test + self.count if test <= len(self.presence) else test

    def describe(self, rule: Rule) -> tuple[Condition, ...]:
        """In the order of the columns, and a lower bound before an upper one."""
        tests = [(self._tests[condition % self.count], condition >= self.count) for condition in rule]
        return tuple(
            Condition(self._names[test.feature], *(test.opposite if opposite else test.wording))
            for test, opposite in sorted(tests, key=lambda pair: pair[0].feature)
        )
