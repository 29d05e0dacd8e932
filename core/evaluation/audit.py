"""Auditing decisions that any system made: each group's rates and ratios, with 95% intervals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from linfit.evaluation.intervals import ratio_intervals, wilson
from linfit.evaluation.metrics import RATIOS
from linfit.evaluation.segments import banded, bands_advice, in_order, positions_of
from linfit.evaluation.stand_ins import feature_stand_ins
from linfit.io.formats import ColumnFormat, Want, as_spelt, match_level, match_name, read_options
from linfit.io.table import open_table
from linfit.model.roles import GroupKey
from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.errors import ConfigError, DataError, Note, counted, listed
from linfit.models.base.frame import Frame
from linfit.models.group_rates import SMALL_GROUP, GroupRates, group_rates


@dataclass(frozen=True)
class Question:
    decision: str
    positive: str
    sensitive: Sequence[str]
    outcome: str | None = None
    outcome_positive: str | None = None


@dataclass(frozen=True)
class Decisions:
    """The rows that have a decision."""

    question: Question  # in the data's own spelling
    frame: Frame
    notes: tuple[Note, ...] = ()
    features: Sequence[str] = ()  # to be tried as stand-ins for the sensitive columns
    counts: FloatArray | None = None  # how many rows each one stands for

    def has(self, column: str, label: str | None) -> BoolArray:
        return self.frame[column].positions_in([label or ""]) == 0


def read_decisions(
    data: Any, asked: Question, read: Mapping[str, Any], bands: Mapping[str, Sequence[float]], features: Sequence[str]
) -> Decisions:
    if not asked.sensitive:
        raise ConfigError("--sensitive needs the name of at least one column.")
    if asked.outcome is None and asked.outcome_positive is not None:
        raise ConfigError("--outcome-positive names a label of the outcome, so it needs --outcome COL.")
    names = [asked.decision, *asked.sensitive, *filter(None, [asked.outcome])]
    table = open_table(data, read_options(read), [*names, *features])
    names = [as_spelt(name, table.names) for name in names]
    for name in {name for name in names if names.count(name) > 1}:
        raise ConfigError(f"Column {name!r} is named twice among --decision, --sensitive and --outcome.")
    decision, *sensitive = names
    outcome = sensitive.pop() if asked.outcome else None
    bands = bands_of(bands, sensitive)
    features = list(dict.fromkeys(as_spelt(name, table.names) for name in features))
    wants: dict[str, Want] = dict.fromkeys(features, "feature")
    loaded = table.learn(wants | {name: "number" if name in bands else "categorical" for name in names})
    loaded.refuse_unclear(names)
    frame = loaded.frame.adding({name: banded(loaded.frame[name], cuts) for name, cuts in bands.items()})
    frame = frame.take(np.flatnonzero(~loaded.frame[decision].missing()))
    if not frame.rows:
        raise DataError(f"{table.name} has no rows with a value of {decision!r} to audit.")
    formats = loaded.formats
    positive = _label(asked.positive, formats[decision], "--positive")
    outcome_positive = _outcome_label(asked, formats[decision], formats[outcome]) if outcome else None
    question = Question(decision, positive, sensitive, outcome, outcome_positive)
    return Decisions(question, frame, (*loaded.notes, *_notes(question, frame, loaded.frame.rows)), features)


def bands_of(bands: Mapping[str, Sequence[float]], sensitive: Sequence[str]) -> dict[str, Sequence[float]]:
    """By the columns' own spellings."""
    for name in bands:
        if match_name(name, sensitive) is None:
            raise ConfigError(f"--bands names {name!r}, which is not a sensitive column. Add it to --sensitive.")
    return {as_spelt(name, sensitive): cuts for name, cuts in bands.items()}


def _label(given: str, column: ColumnFormat, option: str) -> str:
    if (label := match_level(given, column)) is None:
        labels = listed(map(repr, column.levels)) or "none"
        raise DataError(f"{option} is {given!r}, which occurs nowhere in column {column.name!r}. Its labels: {labels}.")
    return label


def _outcome_label(asked: Question, decision: ColumnFormat, outcome: ColumnFormat) -> str:
    """Sharing one label is not enough: 1 may be good among 0 and 1, and bad among 1 and 2."""
    if asked.outcome_positive is not None:
        return _label(asked.outcome_positive, outcome, "--outcome-positive")
    shared = {match_level(label, outcome) for label in decision.levels}
    others = [label for label in outcome.levels if label not in shared and match_level(label, decision) is None]
    label = match_level(asked.positive, outcome)
    # Where everyone was selected, the decisions cannot show what the other label is.
    if label is None or len(others) > (len(decision.levels) == 1):
        raise DataError(
            f"Column {outcome.name!r} has the labels {listed(map(repr, outcome.levels)) or 'none'}, but "
            f"{decision.name!r} has {listed(map(repr, decision.levels))}. "
            "Name the favourable outcome with --outcome-positive LABEL."
        )
    return label


def _notes(question: Question, frame: Frame, rows_read: int) -> list[Note]:
    notes = []
    if dropped := rows_read - frame.rows:
        notes.append(Note(f"Dropped {counted(dropped, 'row')} with no {question.decision}.", warning=True))
    if question.outcome and (unknown := int(frame[question.outcome].missing().sum())):
        notes.append(Note(f"The error rates leave out {counted(unknown, 'row')} with no {question.outcome}.", True))
    for name, positive in ((question.decision, question.positive), (question.outcome, question.outcome_positive)):
        if name and len(others := [label for label in frame[name].levels if label != positive]) > 1:
            notes.append(
                Note(f"In {name!r} only {positive!r} is favourable, and not {listed(map(repr, others))}.", True)
            )
    return notes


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
        if len(frame[name].levels) > MAX_GROUPS:
            raise DataError(
                f"Column {name!r} has {len(frame[name].levels):,} values, and the limit is {MAX_GROUPS:,} groups. "
                f"{bands_advice(name)}"
            )
    tables, notes = [], list(decisions.notes)
    for columns in _column_sets(question.sensitive):
        keys, positions = _groups(frame, columns)
        if len(keys) <= MAX_GROUPS:
            tables.append(_table(columns, keys, positions, events, decisions.counts))
        else:
            notes.append(
                Note(f"Left out the {len(keys):,} intersections of {listed(columns)}: too many.", warning=True)
            )
    (overall,), _ = _entries(np.zeros(frame.rows), 1, events, decisions.counts)
    found = {"rows": overall["rows"], **asdict(question), "overall": overall, "tables": tables}
    if decisions.features:
        sensitive = {name: frame[name] for name in question.sensitive}
        found["stand_ins"] = feature_stand_ins(frame, sensitive, decisions.features)
    return found, notes


def _events(decisions: Decisions) -> Events:
    question = decisions.question
    selected = decisions.has(question.decision, question.positive)
    events = {"selection_rate": (np.ones_like(selected), selected)}
    if question.outcome is None:
        return events
    known, positive = (
        ~decisions.frame[question.outcome].missing(),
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
    """The groups in order, and each row's position among them; with a missing value, the one after the last."""
    found, positions = positions_of(frame, columns)
    keys = in_order([key for key in found if None not in key], [frame[name].levels for name in columns])
    ranks = {key: rank for rank, key in enumerate(keys)}
    return keys, np.array([ranks.get(key, len(keys)) for key in found], float).take(positions)


def _entries(
    positions: FloatArray, count: int, events: Events, sizes: FloatArray | None
) -> tuple[list[Entry], dict[str, GroupRates]]:
    """For each of `count` positions its counts and rates, and the tallies that they came from."""
    tallies = {
        name: group_rates(positions[among], counts[among], None if sizes is None else sizes[among])
        for name, (among, counts) in events.items()
    }
    blank = {key: None for name in events for key in (name, f"{name}_interval")}
    entries: list[Entry] = [{"rows": 0, "selected": 0, **blank} for _ in range(count)]
    for name, tally in tallies.items():
        _record(entries, tally, name, tally.rates, wilson(tally.rates, tally.weight))
    selection = tallies["selection_rate"]
    for position, rows, selected in zip(selection.groups, selection.weight, selection.selected, strict=True):
        entries[int(position)] |= {"rows": int(rows), "selected": int(selected)}
    return entries, tallies


def _record(
    entries: Sequence[Entry], tally: GroupRates, name: str, values: FloatArray, bounds: tuple[FloatArray, FloatArray]
) -> None:
    for position, value, *interval in np.column_stack([tally.groups, values, *bounds]).tolist():
        entries[int(position)].update({name: value, f"{name}_interval": interval})


def _table(
    columns: Sequence[str], keys: Sequence[GroupKey], positions: FloatArray, events: Events, sizes: FloatArray | None
) -> Entry:
    (*entries, unknown), tallies = _entries(positions, len(keys) + 1, events, sizes)
    groups = [
        {"group": dict(zip(columns, key, strict=True)), "too_small": entry["rows"] < SMALL_GROUP, **entry}
        for key, entry in zip(keys, entries, strict=True)
    ]
    large = [position for position, group in enumerate(groups) if not group["too_small"]]
    table: Entry = {"columns": list(columns)}
    without_small: Entry = {}
    for rate, ratio in RATIO_OF.items():
        if rate in tallies:
            known = tallies[rate].only(range(len(keys)))
            table |= _lowest_ratio(known, ratio)
            without_small |= _lowest_ratio(known.only(large), ratio)
            _record_ratios(groups, known, ratio)
    return table | {
        "without_small_groups": without_small,
        "groups": groups,
        "unknown": unknown if unknown["rows"] else None,
    }


def _lowest_ratio(tally: GroupRates, name: str) -> Entry:
    if tally.ratio is None:
        return {name: None, f"{name}_interval": None}
    bounds = ratio_intervals(tally.rates, tally.weight, math.comb(len(tally.groups), 2))
    return {name: tally.ratio, f"{name}_interval": [float(side.min()) for side in bounds]}


def _record_ratios(groups: Sequence[Entry], tally: GroupRates, name: str) -> None:
    for group in groups:
        group.update({name: None, f"{name}_interval": None})
    if tally.ratio is not None:
        bounds = ratio_intervals(tally.rates, tally.weight, len(tally.groups) - 1)
        _record(groups, tally, name, tally.rates / tally.rates.max(), bounds)
