"""Reading rows for a trained model, whole or batch by batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from linfit.cluster import current_client, map_in_order
from linfit.io.formats import ReadOptions, carried_over, match_name
from linfit.io.table import Batch, map_batches, open_table
from linfit.model.calendar import with_calendar
from linfit.model.predictor import Predictor
from linfit.model.roles import usable_rows
from linfit.model.surprises import Surprises
from linfit.models.base.errors import Note
from linfit.models.base.frame import Column, Frame
from linfit.models.base.options import build

T = TypeVar("T")

_ROW = " row"
# Each group costs the same in a batch however few of its rows are there, so many groups get larger batches.
_ROWS_PER_GROUP = 500
_ROWS_ON_THREADS = 50_000
_MAX_CELLS = 2**22


@dataclass(frozen=True)
class _Preparer:
    """From a batch as read to the frame that the predictor takes. It travels to workers."""

    predictor: Predictor
    scored: bool
    strict: bool

    def __call__(self, batch: Batch) -> tuple[Frame, Surprises]:
        roles = self.predictor.roles
        found = Surprises(notes=dict.fromkeys(batch.notes))
        frame, where = with_calendar(batch.frame, roles.calendar), batch.where
        if self.scored:
            # A row that is dropped is not predicted, so its features hold no surprises.
            numbered = batch.frame.adding({_ROW: Column("number", np.arange(frame.rows))})
            frame, found.dropped = usable_rows(numbered, roles, batch.where)
            where = partial(_place_before_dropping, frame, batch)
        found.look(self.predictor, frame, where, self.strict)
        return frame, found


def _place_before_dropping(frame: Frame, batch: Batch, row: int) -> str:
    return batch.where(int(frame[_ROW].values[row]))


class NewData:
    """A file or data frame read as the model's training data was.

    `scored` also reads the target, and the weights and sensitive columns where they are there, and keeps only
    the rows that can be scored.
    """

    def __init__(
        self,
        predictor: Predictor,
        data: Any,
        read: Mapping[str, Any] | None = None,
        keep: Sequence[str] = (),
        scored: bool = False,
        strict: bool = False,
    ) -> None:
        roles = predictor.roles
        needed = [*roles.inputs, *([roles.target] if scored else [])]
        optional = [name for name in (roles.weight, *roles.sensitive) if scored and name and name not in needed]
        self.table = open_table(
            data, carried_over(build(ReadOptions, predictor.read), read or {}), [*needed, *keep], optional
        )
        absent = [name for name in optional if match_name(name, self.table.names) is None]
        self._formats = {name: predictor.formats[name] for name in (*needed, *optional) if name not in absent}
        self._keep = tuple(keep)
        self._predictor = predictor
        self._prepare = _Preparer(predictor, scored, strict)
        self._found = Surprises()
        for name in absent:
            effect = "every row counts alike" if name == roles.weight else "its groups' rates are left out"
            self._found.notes[Note(f"{self.table.name} has no column {name!r}, so {effect}.", warning=True)] = None

    def whole(self) -> Frame:
        frame, found = self._prepare(self.table.read(self._formats))
        self._found.merge(found)
        return frame

    def map(self, function: Callable[[Frame, Batch], T], adds: int = 0) -> Iterator[T]:
        """`function` of each batch in order, in bounded memory, on threads or on the cluster.

        `adds` is the room that it needs for a row besides the predictions, counted in numbers.
        """
        work = partial(_work, self._prepare, function)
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

    def notes(self) -> list[Note]:
        """For the rows read so far."""
        return self._found.as_notes(self._predictor)


def _work(prepare: _Preparer, function: Callable[[Frame, Batch], T], batch: Batch) -> tuple[T, Surprises]:
    frame, found = prepare(batch)
    return function(frame, batch), found
