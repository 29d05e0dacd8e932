"""Running a model's SELECT on the built-in SQLite, and comparing it with `predict`."""

import math
import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.arrow import floats_of, one_of, pick
from linfit.io.cells import plain, text_of, unmerged_text
from linfit.io.formats import ColumnFormat
from linfit.io.levels import BOOLEANS
from linfit.io.table import Batch
from linfit.model.model import Model
from linfit.model.new_data import NewData
from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.errors import DataError, Note, RequirementError, counted, listed
from linfit.models.base.frame import Column, Frame, date_text
from linfit.progress import report_progress
from linfit.reporting.sql.syntax import identifier, line_breaks

TOLERANCE = 1e-9
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)
# SQLite's connections share a lock on memory, and two at once take twice as long as one after the other.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Checked:
    rows: int
    differing: int
    first: str  # describes the first row that differs
    converted: list[str]  # columns with numbers or dates in a spelling that no database reads


def verify(model: Model, sql: str, data: str, read: Mapping[str, Any]) -> list[Note]:
    """`sql` is for SQLite, and reads the table `data`. Raises RequirementError where it differs."""
    new_data = NewData(model.predictor, data, read, keep=model.roles.inputs)
    rows, parts = 0, []
    for part in new_data.map(lambda frame, batch: _check(model, sql, frame, batch, "date_format" in read)):
        parts.append(part)
        report_progress("Verifying", rows := rows + part.rows, new_data.table.rows_hint)
    if not rows:
        raise DataError(f"{new_data.table.name} has no rows to verify the SELECT on.")
    if differing := sum(part.differing for part in parts):
        first = next(part.first for part in parts if part.differing)
        raise RequirementError(f"The SELECT differs from predict on {differing:,} of {counted(rows, 'row')}. {first}")
    notes = [Note(f"On SQLite, the SELECT agrees with predict on {counted(rows, 'row')} of {new_data.table.name}.")]
    if converted := dict.fromkeys(name for part in parts for name in part.converted):
        advice = "the SELECT reads only plain numbers and ISO dates, so convert them as you load your table too."
        notes.append(Note(f"Converted {listed(map(repr, converted))} for the check: {advice}", warning=True))
    return [*new_data.notes(), *notes]


def _check(model: Model, sql: str, frame: Frame, batch: Batch, date_format_given: bool) -> _Checked:
    if not frame.rows:
        return _Checked(0, 0, "", [])
    names, columns, converted = model.roles.inputs, [], []
    for name in names:
        cells, is_converted = _stored(batch.kept[name], frame[name], model.predictor.formats[name], date_format_given)
        columns.append(cells)
        converted += [name] * is_converted
    with _database() as database:
        database.execute(line_breaks(f"CREATE TABLE data ({', '.join(map(identifier, names))})"))
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(names))})", zip(*columns, strict=True))
        # In one step SQLite works without Python's lock, so that the next batch is read meanwhile.
        database.execute(f"CREATE TABLE found AS\n{sql}")
        found = np.array(database.execute("SELECT * FROM found").fetchall(), dtype=object)
    expected, differs = _compared(model, model.predictor.predict(frame), found)
    row, at = np.unravel_index(differs.argmax(), differs.shape)
    first = (
        f"{batch.where(int(row))}: {model.columns[at]} is {found[row, at]!r}, but predict gives {expected[row, at]!r}."
    )
    return _Checked(frame.rows, int(differs.any(axis=1).sum()), first, converted)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    with _one_at_a_time, closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute("SELECT exp(0)")
        except sqlite3.OperationalError:  # a build without the mathematical functions
            database.create_function("exp", 1, math.exp)
            database.create_function("ln", 1, math.log)
        try:
            yield database
        except sqlite3.Error as error:
            raise RequirementError(f"The SELECT fails on SQLite {sqlite3.sqlite_version}: {error}") from None


def _stored(
    cells: pa.ChunkedArray, column: Column, format: ColumnFormat, date_format_given: bool
) -> tuple[Sequence[Any], bool]:
    """The cells as an import would store them, and whether it would have had to be told how they are spelt.

    Labels and gaps always stay as typed, so that the SELECT has to do its own matching.
    """
    if any(test(cells.type) for test in (pa.types.is_signed_integer, pa.types.is_float64, pa.types.is_boolean)):
        return cells.to_pylist(), False
    if format.kind == "number":
        return _stored_numbers(cells, column.values)
    text = text_of(cells)
    stored, converted = np.array(text.values, dtype=object), False
    if format.kind == "date":
        days = np.full(len(stored), np.nan)
        days[text.codes] = column.values
        is_patterned = date_format_given or bool(format.date_format)
        for at in np.flatnonzero(~np.isnan(days)).tolist():
            typed = stored[at].strip()
            if is_patterned or not _ISO.fullmatch(typed):
                stored[at] = date_text(float(days[at]))
                converted = converted or stored[at] != typed
    return stored[text.codes].tolist(), converted and not pa.types.is_temporal(cells.type)


def _stored_numbers(cells: pa.ChunkedArray, values: FloatArray) -> tuple[Sequence[Any], bool]:
    texts, gaps = unmerged_text(plain(cells)).distinct, np.isnan(values)
    stored = values.astype(object)
    stored[gaps] = pick(texts, gaps).to_pylist()
    typed = pc.utf8_trim_whitespace(pick(texts, ~gaps))
    try:
        is_plain = np.array_equal(floats_of(typed), values[~gaps])
    except pa.ArrowInvalid:
        is_plain = bool(one_of(typed, BOOLEANS).all())
    return stored.tolist(), not is_plain and not pa.types.is_temporal(cells.type)


def _compared(model: Model, values: FloatArray, found: np.ndarray) -> tuple[np.ndarray, BoolArray]:
    """What `predict` writes, and where `found` differs from it."""
    numbers = found[:, -values.shape[1] :].astype(float)
    # A prediction near zero is a difference of larger terms, and is as exact as they are.
    spread = max(sum(term.importance for term in out.terms) for out in model.predictor.pooled.outputs)
    scale = 1.0 if model.roles.classes else np.maximum(np.abs(values), spread)
    differs = ~(np.abs(numbers - values) <= TOLERANCE * scale)
    if not model.roles.classes:
        return values.astype(object), differs
    labels = model.classes_.astype(object)[values.argmax(axis=1)]
    return np.column_stack([labels, values.astype(object)]), np.column_stack([labels != found[:, 0], differs])
