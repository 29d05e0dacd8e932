"""A classifier's rates in each group of its sensitive columns, and their ratios."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from linfit.evaluation.names import RATIOS
from linfit.model.roles import Roles
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.frame import Column
from linfit.models.base.terms import value_text
from linfit.models.group_rates import MAX_NUMERIC_GROUPS, SMALL_GROUP, GroupRates, group_rates, worst_ratio


class ParityTally:
    """Rates are of the favourable label where that is known, and otherwise of each label in turn."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._labels = roles.classes if roles.positive is None else (roles.positive,)
        self._rates: dict[tuple[str, str, str], GroupRates] = {}  # by ratio, label and column
        self._codes: dict[str, dict[str, int]] = {name: {} for name in roles.sensitive}
        self._unknown: Counter[str] = Counter()
        self._measurements: set[str] = set()  # numeric columns with too many values to be groups

    def add(self, sensitive: Mapping[str, Column], decisions: IntArray, classes: IntArray, weights: FloatArray) -> None:
        for name, column in sensitive.items():
            if name in self._measurements:
                continue
            groups = self._groups(name, column)
            self._unknown[name] += int(np.isnan(groups).sum())
            for label in self._labels:
                code = self._roles.classes.index(label)
                for ratio, among in zip(RATIOS, (slice(None), classes == code), strict=True):
                    rates = group_rates(groups[among], decisions[among] == code, weights[among])
                    key = ratio, label, name
                    self._rates[key] = rates = self._rates[key] + rates if key in self._rates else rates
                    if column.kind != "categorical" and len(rates.groups) > MAX_NUMERIC_GROUPS:
                        self._measurements.add(name)

    def _groups(self, name: str, column: Column) -> FloatArray:
        """Each batch codes its labels in its own way, so they get codes here that last."""
        if column.kind != "categorical":
            return column.values
        codes = self._codes[name]
        return np.array([*(codes.setdefault(label, len(codes)) for label in column.levels), np.nan])[column.values]

    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for _, _, name in self._rates if name not in self._measurements))

    def ratios(self) -> dict[str, float | None]:
        columns = self._columns()
        return {
            ratio if self._roles.positive is not None else f"{ratio}[{label}]": worst_ratio(
                [self._rates[ratio, label, name] for name in columns]
            )
            for ratio in RATIOS
            for label in (self._labels if columns else ())
        }

    def groups(self) -> list[dict[str, Any]]:
        return [entry for label in self._labels for name in self._columns() for entry in self._entries(label, name)]

    def _entries(self, label: str, name: str) -> list[dict[str, Any]]:
        selection, opportunity = (self._rates[ratio, label, name] for ratio in RATIOS)
        true_rates = dict(zip(opportunity.groups.tolist(), opportunity.rates.tolist(), strict=True))
        kind, labels = self._roles.sensitive[name], list(self._codes[name])
        found: list[tuple[Any, ...]] = [
            (
                labels[int(group)] if kind == "categorical" else value_text(group, kind),
                int(rows),
                rate,
                true_rates.get(group),
            )
            for group, rows, rate in zip(selection.groups, selection.rows, selection.rates.tolist(), strict=True)
        ]
        if kind == "categorical":
            found.sort()
        if self._unknown[name]:
            found.append((None, self._unknown[name], None, None))
        keys = ("group", "rows", "selection_rate", "true_positive_rate")
        return [
            {"column": name, "label": label, **dict(zip(keys, entry, strict=True)), "too_small": entry[1] < SMALL_GROUP}
            for entry in found
        ]
