"""Reading rows for a trained model, and counting what training never saw."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from linfit.cluster import current_client, map_in_order
from linfit.io.formats import ColumnFormat, ReadOptions, carried_over, match_name, unclear_error
from linfit.io.levels import may_be_missing
from linfit.io.table import Batch, map_batches, open_table
from linfit.model.calendar import with_calendar
from linfit.model.predictor import Predictor
from linfit.model.privacy import group_hash, level_hash
from linfit.model.roles import dropped_notes, group_text, split_rows, usable_rows
from linfit.models.base.errors import DataError, Note, counted, listed
from linfit.models.base.frame import Column, Frame, Where
from linfit.models.base.options import build
from linfit.models.base.terms import value_text

T = TypeVar("T")

_ROW = " row"
# Each group costs the same in a batch however few of its rows are there, so many groups get larger batches.
_ROWS_PER_GROUP = 500
_ROWS_ON_THREADS = 50_000
_MAX_CELLS = 2**22

_EXAMPLES = 4


class NewData:
    """A file or data frame read as the model's training data was.

    `scored` also reads the target, and the weights and sensitive columns where they are there, and keeps only
    the rows that can be scored. None does so if the data has the target, and otherwise reads the weights alone.
    """

    def __init__(
        self,
        predictor: Predictor,
        data: Any,
        read: Mapping[str, Any] | None = None,
        keep: Sequence[str] = (),
        scored: bool | None = False,
        strict: bool = False,
    ) -> None:
        roles = predictor.roles
        outcome = [name for name in (roles.target, roles.exposure) if name]
        optional = [name for name in (roles.weight, *roles.sensitive) if name and scored is not False]
        options = carried_over(build(ReadOptions, predictor.read), read or {})
        needed = [*roles.inputs, *(outcome if scored else ()), *keep]
        self.table = open_table(data, options, needed, [*outcome, *optional] if scored is None else optional)
        absent = [
            name for name in (*outcome, *optional) if scored is not False and not match_name(name, self.table.names)
        ]
        self.scored = scored is not False and roles.target not in absent
        if not self.scored:
            optional = [name for name in (roles.weight, roles.exposure) if name and scored is None]
        names = [*roles.inputs, *(outcome if self.scored else ()), *(name for name in optional if name not in absent)]
        self._formats = {name: predictor.formats[name] for name in names}
        self._keep = tuple(keep)
        self._predictor = predictor
        self._not_missing = options.not_missing
        self._sensitive = {name: self._formats[name] for name in roles.sensitive if self.scored and name in names}
        self._prepare: Callable[..., Any] = partial(_prepared, predictor, self.scored, strict, self._sensitive)
        self._found = Surprises()
        for name in (name for name in optional if name in absent):
            effect = "its groups' rates are left out" if name in roles.sensitive else "every row counts alike"
            self._found.notes[Note(f"{self.table.name} has no column {name!r}, so {effect}.", warning=True)] = None

    def also_read(self, formats: Mapping[str, ColumnFormat], are_sensitive: bool = False) -> None:
        """Give the frames more columns, under these keys."""
        self._formats |= formats
        self._sensitive.update(formats if are_sensitive else {})

    def whole(self) -> Frame:
        frame, found = self._prepare(lambda frame, _: frame, self.table.read(self._formats))
        self._found.merge(found)
        return frame

    def map(self, function: Callable[[Frame, Batch], T], adds: int = 0) -> Iterator[T]:
        """`function` of each batch in order, in bounded memory, on threads or on the cluster.

        `adds` is the room that it needs for a row besides the predictions, counted in numbers.
        """
        work = partial(self._prepare, function)
        if current_client() is not None and (parts := self.table.parts()):
            results = map_batches(work, parts, self._formats, self._keep)
        else:
            width = len(self._formats) + len(self._keep) + len(self._predictor.columns) + adds
            rows = min(_ROWS_PER_GROUP * len(self._predictor.groups), _MAX_CELLS // width)
            # A smoother spreads each batch over the threads itself, and with many groups the work is Python's own.
            in_turn = self._predictor.form == "smoother" or rows > _ROWS_ON_THREADS
            mapping = map if in_turn and current_client() is None else map_in_order
            results = mapping(work, self.table.batches(self._formats, self._keep, rows))
        for result, found in results:
            self._found.merge(found)
            yield result
        for (name, level), place in self._found.unclear.items():
            if may_be_missing(level, self._not_missing) and not self.table.tells_missing(name):
                raise unclear_error(place, name, level)

    def notes(self) -> list[Note]:
        """For the rows read so far."""
        return self._found.as_notes(self._predictor)


def _prepared(
    predictor: Predictor,
    scored: bool,
    strict: bool,
    sensitive: Mapping[str, ColumnFormat],
    function: Callable[[Frame, Batch], T],
    batch: Batch,
) -> tuple[T, "Surprises"]:
    """`function` of the frame that the predictor takes, and what was found on the way. It travels to workers."""
    roles, found = predictor.roles, Surprises(notes=dict.fromkeys(batch.notes))
    if scored:
        # A row that is dropped is not predicted, so its features hold no surprises.
        numbered = batch.frame.adding({_ROW: Column("number", np.arange(batch.frame.rows))})
        frame, found.dropped = usable_rows(numbered, roles, batch.where, predictor.family)
        found.look(predictor, frame, lambda row: batch.where(int(frame[_ROW].values[row])), strict)
        for key, format in sensitive.items():
            found.look_at_sensitive(batch.frame[key], format, batch.where)
    else:
        frame = with_calendar(batch.frame, roles.calendar)
        found.look(predictor, frame, batch.where, strict)
    return function(frame, batch), found


@dataclass
class Surprises:
    """Rows counted by column and kind of surprise, with a few examples of each."""

    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: dict[Note, None] = field(default_factory=dict)
    unclear: dict[tuple[str, str], str] = field(default_factory=dict)  # by column and level, where it first occurs

    def count(self, key: tuple[str, str], rows: int, examples: Sequence[str] = ()) -> None:
        self.rows[key] += rows
        self.examples[key] = list(dict.fromkeys([*self.examples.get(key, ()), *examples]))[:_EXAMPLES]

    def merge(self, other: "Surprises") -> None:
        for key, rows in other.rows.items():
            self.count(key, rows, other.examples[key])
        self.dropped += other.dropped
        self.notes |= other.notes
        self.unclear = other.unclear | self.unclear

    def look(self, predictor: Predictor, frame: Frame, where: Where, strict: bool = False) -> None:
        """Count the frame's surprises or, if `strict`, refuse the first."""
        # A matrix has neither levels nor missing values.
        for name in predictor.used if frame.matrix is None else ():
            self._look_at_feature(predictor, frame, name, where, strict)
        if predictor.roles.by:
            self._look_at_groups(predictor, frame, where, strict)

    def look_at_sensitive(self, column: Column, format: ColumnFormat, where: Where) -> None:
        """A word such as NA, which training did not settle, could be a group or the rows of unknown group."""
        for code, level in enumerate(column.levels):
            if may_be_missing(level, ()) and level not in format.levels and (rows := column.values == code).any():
                self.unclear[format.name, level] = where(int(rows.argmax()))

    def as_notes(self, predictor: Predictor) -> list[Note]:
        counts = [Note(self._sentence(predictor, *key, rows), warning=True) for key, rows in self.rows.items()]
        return [*self.notes, *dropped_notes(self.dropped), *counts]

    def _look_at_feature(self, predictor: Predictor, frame: Frame, name: str, where: Where, strict: bool) -> None:
        column, feature = frame[name], predictor.encoder.features[name]
        if not feature.has_missing and (missing := column.missing()).any():
            if strict or name not in predictor.fill:
                why = "--strict refuses that" if strict else "this model has no value to fill it with"
                raise DataError(
                    f"{where(int(missing.argmax()))}: {name!r} is missing, but never was in training; {why}."
                )
            self.count((name, "missing"), int(missing.sum()))
        if column.kind != "categorical":
            return
        known = set(feature.levels)
        if feature.hidden:
            format = predictor.formats[name]
            known.update(level for level in set(column.levels) - known if level_hash(level, format) in feature.hidden)
        unseen = column.positions_in(list(known), missing=0) < 0
        if unseen.any():
            levels = [column.levels[code] for code in dict.fromkeys(column.values[unseen][:1000].tolist())]
            if strict:
                raise DataError(
                    f"{where(int(unseen.argmax()))}: {name!r} is {levels[0]!r}, a level unseen in training; "
                    "--strict refuses that."
                )
            self.count((name, "level"), int(unseen.sum()), [repr(level) for level in levels])

    def _look_at_groups(self, predictor: Predictor, frame: Frame, where: Where, strict: bool) -> None:
        by, formats = predictor.roles.by, predictor.formats
        for key, rows in split_rows(frame, by).items():
            if key in predictor.groups or group_hash(key, by, formats) in predictor.pooled_groups:
                continue
            if strict:
                raise DataError(f"{where(int(rows[0]))}: the group {group_text(key)} is new; --strict refuses that.")
            self.count((listed(predictor.roles.by), "group"), len(rows), [repr(group_text(key))])

    def _sentence(self, predictor: Predictor, name: str, surprise: str, rows: int) -> str:
        start = f"{counted(rows, 'row')} had"
        examples = ", ".join(self.examples[name, surprise])
        if surprise == "missing":
            value = value_text(predictor.fill[name], predictor.roles.features[name])
            return f"{start} no {name!r}, which was never missing in training; filled with {value}."
        if surprise == "group":
            return f"{start} a new group of {name}, such as {examples}; scored with the pooled model."
        return f"{start} a level of {name!r} unseen in training, such as {examples}."
