"""How often each group is selected, and the ratio of the lowest rate to the highest.

The fair fits, the metrics and `audit` all count through this file.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.frame import Column

# Which rows a rate is among: all of them, or those that truly have the class (the true positive rate).
Criterion = Literal["demographic_parity", "equal_opportunity"]

# Smaller groups are marked as too small to judge, but they still count in a ratio.
SMALL_GROUP = 30
# A numeric column with more distinct values than this is a measurement, and has no groups to compare.
MAX_NUMERIC_GROUPS = 20
_MAX_CODE = 2**16


@dataclass(frozen=True)
class GroupRates:
    """One entry for each group that has rows. The tallies of separate chunks of rows add up with `+`."""

    groups: np.ndarray  # each group's number or level, in rising order
    rows: IntArray
    weight: FloatArray
    selected: FloatArray  # the weight of the selected rows

    @property
    def rates(self) -> FloatArray:
        return self.selected / self.weight

    @property
    def ratio(self) -> float | None:
        """None with fewer than two groups, or with nobody selected: that is not parity, and meets no limit."""
        return float(self.rates.min() / self.rates.max()) if len(self.groups) > 1 and self.selected.any() else None

    def only(self, groups: Sequence[Any]) -> "GroupRates":
        kept = np.isin(self.groups, groups)
        return GroupRates(self.groups[kept], self.rows[kept], self.weight[kept], self.selected[kept])

    def __add__(self, other: "GroupRates") -> "GroupRates":
        groups, positions = np.unique(np.concatenate([self.groups, other.groups]), return_inverse=True)
        rows, weight, selected = (
            np.bincount(positions, np.concatenate(pair), len(groups))
            for pair in [(self.rows, other.rows), (self.weight, other.weight), (self.selected, other.selected)]
        )
        return GroupRates(groups, rows.astype(np.intp), weight * 1.0, selected * 1.0)


def group_rates(groups: FloatArray, selected: BoolArray, weights: FloatArray | None = None) -> GroupRates:
    """`groups` holds each row's number or code, and NaN where it is unknown. Those rows are left out.

    For a rate among some of the rows, as in equal opportunity, pass only those.
    """
    known = ~np.isnan(groups) if weights is None else ~np.isnan(groups) & (weights > 0)
    if not known.all():
        groups, selected, weights = groups[known], selected[known], None if weights is None else weights[known]
    values, positions = _distinct(groups)
    rows = np.bincount(positions, minlength=len(values))
    weight = rows if weights is None else np.bincount(positions, weights, len(values))
    chosen = np.bincount(positions, selected if weights is None else selected * weights, len(values))
    present = rows > 0
    return GroupRates(values[present], rows[present], weight[present] * 1.0, chosen[present] * 1.0)


def _distinct(groups: FloatArray) -> tuple[FloatArray, IntArray]:
    """Values that include all the distinct ones, and each row's position among them. Small codes need no sort."""
    if len(groups) and groups.min() >= 0 and (highest := groups.max()) < _MAX_CODE:
        codes = groups.astype(np.intp)
        if (codes == groups).all():
            return np.arange(highest + 1.0), codes
    return np.unique(groups, return_inverse=True)


@dataclass(frozen=True)
class SelectionRates:
    """A classifier's decisions, tallied by sensitive column. Selections of separate rows add up with `+`."""

    rates: Mapping[tuple[Criterion, int], Mapping[str, GroupRates]]  # by criterion and class, then by column
    unknown: Counter[str]  # rows with a missing value, by column

    @classmethod
    def count(
        cls,
        sensitive: Mapping[str, Column],
        decisions: IntArray,
        truth: np.ndarray,
        weights: FloatArray | None,
        criteria: Iterable[Criterion],
        classes: Iterable[int],
    ) -> "SelectionRates":
        """`decisions`, `truth` and `classes` hold positions among the classes."""
        rates: dict[tuple[Criterion, int], dict[str, GroupRates]] = {key: {} for key in product(criteria, classes)}
        for name, column in sensitive.items():
            has_levels = column.kind == "categorical"
            groups = np.where(column.missing(), np.nan, column.values) if has_levels else column.values
            for (criterion, label), by_column in rates.items():
                rows = np.flatnonzero(truth == label) if criterion == "equal_opportunity" else slice(None)
                found = group_rates(groups[rows], decisions[rows] == label, None if weights is None else weights[rows])
                by_column[name] = _by_level(found, column.levels) if has_levels else found
                if _is_measurement(by_column[name]):
                    break
        return cls(_grouped(rates), Counter({name: int(column.missing().sum()) for name, column in sensitive.items()}))

    def __add__(self, other: "SelectionRates") -> "SelectionRates":
        names = [name for name in self.columns if name in other.columns]
        rates = {key: {name: own[name] + other.rates[key][name] for name in names} for key, own in self.rates.items()}
        return SelectionRates(_grouped(rates), self.unknown + other.unknown)

    @property
    def columns(self) -> list[str]:
        """Those that form groups."""
        return list(next(iter(self.rates.values())))

    def ratio(self, criterion: Criterion, label: int) -> float | None:
        """The worst column's. A column with no ratio might be the worst, so then there is none."""
        ratios = [rates.ratio for rates in self.rates[criterion, label].values()]
        return None if None in ratios else min((ratio or 0.0 for ratio in ratios), default=None)

    def by_group(self, criterion: Criterion, label: int) -> dict[str, dict[Any, float]]:
        """Each column's rate for each of its groups."""
        columns = self.rates[criterion, label].items()
        return {name: dict(zip(of.groups.tolist(), of.rates.tolist(), strict=True)) for name, of in columns}


def _by_level(rates: GroupRates, levels: Sequence[str]) -> GroupRates:
    """Each chunk of rows codes its levels in its own way, so groups go by their text."""
    names = np.array([levels[int(code)] for code in rates.groups.tolist()], dtype=object)
    order = names.argsort()
    return GroupRates(names[order], rates.rows[order], rates.weight[order], rates.selected[order])


def _is_measurement(rates: GroupRates) -> bool:
    return rates.groups.dtype != object and len(rates.groups) > MAX_NUMERIC_GROUPS


def _grouped(rates: Mapping[Any, Mapping[str, GroupRates]]) -> dict[Any, dict[str, GroupRates]]:
    """Without the columns that are measurements."""
    dropped = {name for columns in rates.values() for name, of in columns.items() if _is_measurement(of)}
    return {key: {name: of for name, of in columns.items() if name not in dropped} for key, columns in rates.items()}
