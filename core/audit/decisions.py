"""Reading a table of decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfit.models.errors import ConfigError, DataError, Note, counted, listed
from linfit.models.frame import Frame
from linfit.models.options import build
from linfit.models.solvers.arrays import BoolArray
from linfit.tables.formats import ColumnFormat, ReadOptions, match_label, match_name
from linfit.tables.table import open_table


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
    notes: tuple[Note, ...]

    def has(self, column: str, label: str | None) -> BoolArray:
        return self.frame[column].positions_in([label or ""]) == 0


def read_decisions(data: Any, asked: Question, read: Mapping[str, Any]) -> Decisions:
    if not asked.sensitive:
        raise ConfigError("--sensitive needs the name of at least one column.")
    if asked.outcome is None and asked.outcome_positive is not None:
        raise ConfigError("--outcome-positive names a label of the outcome, so it needs --outcome COL.")
    names = [asked.decision, *asked.sensitive, *filter(None, [asked.outcome])]
    table = open_table(data, build(ReadOptions, read, ("data", "read")), names)
    names = [match_name(name, table.names) or name for name in names]
    for name in {name for name in names if names.count(name) > 1}:
        raise ConfigError(f"Column {name!r} is named twice among --decision, --sensitive and --outcome.")
    loaded = table.learn(dict.fromkeys(names, "label"))
    decision, *sensitive = names
    outcome = sensitive.pop() if asked.outcome else None
    frame = loaded.frame.take(np.flatnonzero(~loaded.frame[decision].gaps()))
    if not frame.rows:
        raise DataError(f"{table.name} has no rows with a value of {decision!r} to audit.")
    formats = loaded.formats
    positive = _label(asked.positive, formats[decision], "--positive")
    outcome_positive = _outcome_label(asked, formats[decision], formats[outcome]) if outcome else None
    question = Question(decision, positive, sensitive, outcome, outcome_positive)
    return Decisions(question, frame, (*loaded.notes, *_notes(question, frame, loaded.frame.rows)))


def _label(given: str, column: ColumnFormat, option: str) -> str:
    if (label := match_label(given, column)) is None:
        labels = listed(map(repr, column.labels)) or "none"
        raise DataError(f"{option} is {given!r}, which occurs nowhere in column {column.name!r}. Its labels: {labels}.")
    return label


def _outcome_label(asked: Question, decision: ColumnFormat, outcome: ColumnFormat) -> str:
    """Sharing one label is not enough: 1 may be good among 0 and 1, and bad among 1 and 2."""
    if asked.outcome_positive is not None:
        return _label(asked.outcome_positive, outcome, "--outcome-positive")
    shared = {match_label(label, outcome) for label in decision.labels}
    others = [label for label in outcome.labels if label not in shared and match_label(label, decision) is None]
    label = match_label(asked.positive, outcome)
    # Where everyone was selected, the decisions cannot show what the other label is.
    if label is None or len(others) > (len(decision.labels) == 1):
        raise DataError(
            f"Column {outcome.name!r} has the labels {listed(map(repr, outcome.labels)) or 'none'}, but "
            f"{decision.name!r} has {listed(map(repr, decision.labels))}. "
            "Name the favourable outcome with --outcome-positive LABEL."
        )
    return label


def _notes(question: Question, frame: Frame, rows_read: int) -> list[Note]:
    notes = []
    if dropped := rows_read - frame.rows:
        notes.append(Note(f"Dropped {counted(dropped, 'row')} with no {question.decision}.", warning=True))
    if question.outcome and (unknown := int(frame[question.outcome].gaps().sum())):
        notes.append(Note(f"The error rates leave out {counted(unknown, 'row')} with no {question.outcome}.", True))
    for name, positive in ((question.decision, question.positive), (question.outcome, question.outcome_positive)):
        if name and len(others := [label for label in frame[name].labels if label != positive]) > 1:
            notes.append(
                Note(f"In {name!r} only {positive!r} is favourable, and not {listed(map(repr, others))}.", True)
            )
    return notes
