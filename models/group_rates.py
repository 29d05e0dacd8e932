"""How often each group is selected, and the ratio of the lowest rate to the highest."""

from dataclasses import dataclass

import numpy as np

from linfit.models.solvers.arrays import BoolArray, FloatArray, IntArray

# Smaller groups are marked as too small to judge, but they still count in a ratio.
SMALL_GROUP = 30
# A numeric column with more distinct values than this is a measurement, and has no groups to compare.
MAX_NUMERIC_GROUPS = 20
_MAX_CODE = 2**16


@dataclass(frozen=True)
class GroupRates:
    """One entry for each group that has rows. The tallies of separate chunks of rows add up with `+`."""

    groups: FloatArray  # each group's number or code, in rising order
    rows: IntArray
    weight: FloatArray
    selected: FloatArray  # the weight of the selected rows

    @property
    def rates(self) -> FloatArray:
        return self.selected / self.weight

    @property
    def ratio(self) -> float | None:
        """None where nobody is selected: that meets no limit."""
        return float(self.rates.min() / self.rates.max()) if self.selected.any() else None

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


def worst_ratio(columns: list[GroupRates]) -> float | None:
    """The ratio for several sensitive columns: the lowest of theirs."""
    return min((ratio for column in columns if (ratio := column.ratio) is not None), default=None)


def _distinct(groups: FloatArray) -> tuple[FloatArray, IntArray]:
    """Values that include all the distinct ones, and each row's position among them. Small codes need no sort."""
    if len(groups) and groups.min() >= 0 and (highest := groups.max()) < _MAX_CODE:
        codes = groups.astype(np.intp)
        if (codes == groups).all():
            return np.arange(highest + 1.0), codes
    return np.unique(groups, return_inverse=True)
