"""Predictions as an output file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from linfit.io.empty_lines import SkippedRows
from linfit.io.files import replacing
from linfit.io.table import Batch
from linfit.io.writing import CsvWriter, Encoded, ParquetWriter, Writer, arrow_of
from linfit.model.model import Model
from linfit.model.new_data import NewData
from linfit.models.base.errors import ConfigError, DataError, Note
from linfit.models.base.frame import Column, Frame
from linfit.progress import report_progress
from linfit.reporting.reasons import reason_columns
from linfit.text import guard_note

# The room, counted in numbers, that a reason takes, and a number while it is written as text.
_CELLS_PER_REASON = 10
_CELLS_PER_TEXT = 3


@contextmanager
def writing_predictions(
    model: Model, new_data: NewData, writer: Writer, path: Path, reasons: int, strict: bool
) -> Iterator[list[Note]]:
    """Write them all, and give the notes. The file takes its place only if the block ends well."""
    if reasons and model.predictor.form == "smoother":
        raise ConfigError(f"--reasons names terms, and {model.estimator} has none. `linfit explain` shows its curves.")
    rows = guarded = 0
    room = _CELLS_PER_REASON * reasons + (
        0 if isinstance(writer, ParquetWriter) else _CELLS_PER_TEXT * len(model.columns)
    )
    encode = partial(_encoded, model, writer, reasons, strict)
    with replacing(path) as file:
        with writer.into(file) as write:
            for encoded in new_data.map(encode, adds=room):
                guarded += write(encoded)
                rows += encoded.rows
                report_progress("Predicting", rows, new_data.table.rows_hint)
        file.flush()
        notes = new_data.notes() if rows else [*new_data.notes(), Note(f"{new_data.table.name} has no rows.", True)]
        yield [*notes, Note(guard_note(guarded), warning=True)] if guarded else notes


def _encoded(model: Model, writer: Writer, reasons: int, strict: bool, frame: Frame, batch: Batch) -> Encoded:
    for note in batch.notes if strict else ():
        if isinstance(note, SkippedRows):
            raise DataError(f"--strict refuses input whose lines and rows are out of step. {note.text}")
    values = model.predictor.predict(frame)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).all(axis=1).argmin())
        raise DataError(f"{batch.where(row)}: the values are so large that the prediction overflows. Check the row.")
    arrays = [arrow_of(Column("number", np.ascontiguousarray(column))) for column in values.T]
    if model.roles.classes:
        decisions = arrow_of(Column("categorical", values.argmax(axis=1).astype(np.int32), model.roles.classes))
        # CSV has no types, so there `TRUE` stays as the user spelt it.
        types = {} if isinstance(writer, CsvWriter) else {"b": pa.bool_(), "i": pa.int64()}
        arrays.insert(0, decisions.cast(types.get(model.classes_.dtype.kind, decisions.type)))
    columns = dict(zip(model.columns, arrays, strict=True))
    if reasons:
        columns |= {name: arrow_of(found) for name, found in reason_columns(model.predictor, frame, reasons).items()}
    for name in batch.kept.column_names:
        if name in columns:
            raise ConfigError(f"--keep {name}: the output has a column of that name. Rename the one in the data.")
    return writer.encode(
        pa.Table.from_arrays([*batch.kept.columns, *columns.values()], [*batch.kept.column_names, *columns])
    )
