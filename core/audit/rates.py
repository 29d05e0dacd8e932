"""Each group's rates and ratios, as plain data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np

from linfit.audit.decisions import Decisions
from linfit.audit.intervals import ratio_intervals, wilson
from linfit.metrics.names import RATIOS
from linfit.model.effects import natural_order
from linfit.model.groups import GroupKey, split_rows
from linfit.models.errors import DataError, Note, listed
from linfit.models.frame import Frame
from linfit.models.group_rates import SMALL_GROUP, GroupRates, group_rates
from linfit.models.solvers.arrays import BoolArray, FloatArray

Entry = dict[str, Any]
# For each rate, the rows that it is among and the rows that it counts.
Events = Mapping[str, tuple[BoolArray, BoolArray]]

# Every pair of groups is compared.
MAX_GROUPS = 1000
RATIO_OF = dict(zip(("selection_rate", "true_positive_rate"), RATIOS, strict=True))


def audit_decisions(decisions: Decisions) -> tuple[Entry, list[Note]]:
    """What `linfit audit --json` prints, but for its warnings."""
    question, frame, events = decisions.question, decisions.frame, _events(decisions)
    for name in question.sensitive:
        if len(frame[name].labels) > MAX_GROUPS:
            raise DataError(
                f"Column {name!r} has {len(frame[name].labels):,} values, and the limit is {MAX_GROUPS:,} groups. "
                "Put the values into bands first."
            )
    tables, notes = [], list(decisions.notes)
    for columns in _column_sets(question.sensitive):
        keys, positions = _groups(frame, columns)
        if len(keys) <= MAX_GROUPS:
            tables.append(_table(columns, keys, positions, events))
        else:
            notes.append(
                Note(f"Left out the {len(keys):,} intersections of {listed(columns)}: too many.", warning=True)
            )
    (overall,), _ = _entries(np.zeros(frame.rows), 1, events)
    return {"rows": frame.rows, **asdict(question), "overall": overall, "tables": tables}, notes


def _events(decisions: Decisions) -> Events:
    question = decisions.question
    selected = decisions.has(question.decision, question.positive)
    events = {"selection_rate": (np.ones_like(selected), selected)}
    if question.outcome is None:
        return events
    known, positive = (
        ~decisions.frame[question.outcome].gaps(),
        decisions.has(question.outcome, question.outcome_positive),
    )
    return events | {
        "true_positive_rate": (positive, selected),
        "false_negative_rate": (positive, ~selected),
        "false_positive_rate": (known & ~positive, selected),
        "error_rate": (known, selected != positive),
    }


def _column_sets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each column, each pair, and all together."""
    for size in sorted({1, 2, len(names)}):
        yield from combinations(names, size)


def _groups(frame: Frame, columns: Sequence[str]) -> tuple[list[GroupKey], FloatArray]:
    """The groups in order, and each row's position among them. Rows with a gap get the position after the last."""
    orders = [natural_order(frame[name].labels) or frame[name].labels for name in columns]
    ranks: list[dict[str | None, int]] = [{label: rank for rank, label in enumerate(order)} for order in orders]
    rows = {key: found for key, found in split_rows(frame, columns).items() if None not in key}
    keys = sorted(rows, key=lambda key: [rank[label] for rank, label in zip(ranks, key, strict=True)])
    positions = np.full(frame.rows, float(len(keys)))
    for position, key in enumerate(keys):
        positions[rows[key]] = position
    return keys, positions


def _entries(positions: FloatArray, count: int, events: Events) -> tuple[list[Entry], dict[str, GroupRates]]:
    """For each of `count` positions its counts and rates, and the tallies that they came from."""
    tallies = {name: group_rates(positions[among], counts[among]) for name, (among, counts) in events.items()}
    blank = {key: None for name in events for key in (name, f"{name}_interval")}
    entries: list[Entry] = [{"rows": 0, "selected": 0, **blank} for _ in range(count)]
    for name, tally in tallies.items():
        _record(entries, tally, name, tally.rates, wilson(tally.rates, tally.weight))
    selection = tallies["selection_rate"]
    for position, rows, selected in zip(selection.groups, selection.rows, selection.selected, strict=True):
        entries[int(position)] |= {"rows": int(rows), "selected": int(selected)}
    return entries, tallies


def _record(
    entries: Sequence[Entry], tally: GroupRates, name: str, values: FloatArray, bounds: tuple[FloatArray, FloatArray]
) -> None:
    for position, value, *interval in np.column_stack([tally.groups, values, *bounds]).tolist():
        entries[int(position)].update({name: value, f"{name}_interval": interval})


def _table(columns: Sequence[str], keys: Sequence[GroupKey], positions: FloatArray, events: Events) -> Entry:
    (*entries, unknown), tallies = _entries(positions, len(keys) + 1, events)
    groups = [
        {"group": dict(zip(columns, key, strict=True)), "too_small": entry["rows"] < SMALL_GROUP, **entry}
        for key, entry in zip(keys, entries, strict=True)
    ]
    large = [position for position, group in enumerate(groups) if not group["too_small"]]
    table: Entry = {"columns": list(columns)}
    without_small: Entry = {}
    for rate, ratio in RATIO_OF.items():
        if rate in tallies:
            known = _only(tallies[rate], range(len(keys)))
            table |= _lowest_ratio(known, ratio)
            without_small |= _lowest_ratio(_only(known, large), ratio)
            _record_ratios(groups, known, ratio)
    return table | {
        "without_small_groups": without_small,
        "groups": groups,
        "unknown": unknown if unknown["rows"] else None,
    }


def _only(tally: GroupRates, positions: Sequence[int]) -> GroupRates:
    kept = np.isin(tally.groups, positions)
    return GroupRates(tally.groups[kept], tally.rows[kept], tally.weight[kept], tally.selected[kept])


def _has_ratio(tally: GroupRates) -> bool:
    """One group has nothing to be compared with, and a ratio of 1 would pass for parity."""
    return len(tally.groups) > 1 and tally.ratio is not None


def _lowest_ratio(tally: GroupRates, name: str) -> Entry:
    if not _has_ratio(tally):
        return {name: None, f"{name}_interval": None}
    bounds = ratio_intervals(tally.rates, tally.weight, math.comb(len(tally.groups), 2))
    return {name: tally.ratio, f"{name}_interval": [float(side.min()) for side in bounds]}


def _record_ratios(groups: Sequence[Entry], tally: GroupRates, name: str) -> None:
    for group in groups:
        group.update({name: None, f"{name}_interval": None})
    if _has_ratio(tally):
        bounds = ratio_intervals(tally.rates, tally.weight, len(tally.groups) - 1)
        _record(groups, tally, name, tally.rates / tally.rates.max(), bounds)
