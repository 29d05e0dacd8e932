"""Predictions as a CSV, JSON lines or Parquet file.

Batches are encoded apart, on any thread or worker, and then written in order.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.cells import array_of, bytes_of, mask_of, text_array, text_scalar
from linfit.io.files import is_stream, replacing
from linfit.io.records import SkippedRows
from linfit.io.table import Batch
from linfit.model.model import Model
from linfit.model.new_data import NewData
from linfit.models.base.errors import ConfigError, DataError, Note
from linfit.models.base.frame import Column, Frame
from linfit.progress import report_progress
from linfit.reporting.reasons import Reasons
from linfit.text import FORMULA, guard_note, printable

# The room, counted in numbers, that a reason takes, and a number while it is written as text.
_CELLS_PER_REASON = 10
_CELLS_PER_TEXT = 3

_TEXT = pa.large_string()
_NEEDS_QUOTES = '",\r\n'


@dataclass(frozen=True)
class Encoded:
    names: list[str]
    rows: int
    content: Any
    guarded: int = 0  # cells that were kept from running as formulas


# Writes one batch, and returns the number of cells that were guarded.
Write = Callable[[Encoded], int]


@dataclass(frozen=True)
class CsvWriter:
    """Arrow's own writer quotes all text, which would not give kept cells back as they were typed."""

    verbatim: bool

    def encode(self, table: pa.Table) -> Encoded:
        fields, guarded = zip(*map(self._field, table.column_names, table.columns), strict=True)
        pieces = [piece for field in fields for piece in (field, ",")]
        return Encoded(table.column_names, table.num_rows, _lines([*pieces[:-1], "\n"]), sum(guarded))

    @contextmanager
    def into(self, file: BinaryIO) -> Iterator[Write]:
        started = False

        def write(batch: Encoded) -> int:
            nonlocal started
            batches = [batch] if started else [self._header(batch.names), batch]
            started = True
            for content in (part.content for part in batches):
                file.write(printable(bytes(content).decode(), keep="\n").encode() if file.isatty() else content)
            return sum(part.guarded for part in batches)

        yield write

    def _header(self, names: list[str]) -> Encoded:
        return self.encode(pa.Table.from_arrays([text_array([name]) for name in names], names))

    def _field(self, name: str, cells: pa.ChunkedArray) -> tuple[pa.Array, int]:
        texts = _as_text(name, cells)
        if _is_number(cells.type):
            return texts, 0
        guarded = 0
        if not self.verbatim:
            formulas = pc.match_substring_regex(texts, FORMULA)
            if guarded := formulas.true_count:
                texts = pc.if_else(formulas, _joined(["'", texts]), texts)
        # One search of all the bytes is many times quicker than one for each cell, and mostly finds nothing.
        content = bytes_of(texts)[0].tobytes()
        if any(sign in content for sign in _NEEDS_QUOTES.encode()):
            quoted = _joined(['"', pc.replace_substring(texts, '"', '""'), '"'])
            texts = pc.if_else(pc.match_substring_regex(texts, f"[{_NEEDS_QUOTES}]"), quoted, texts)
        return texts, guarded


class JsonLinesWriter:
    def encode(self, table: pa.Table) -> Encoded:
        pieces: list[Any] = []
        for name, cells in zip(table.column_names, table.columns, strict=True):
            pieces += [f"{', ' if pieces else '{'}{json.dumps(name)}: ", self._values(name, cells)]
        return Encoded(table.column_names, table.num_rows, _lines([*pieces, "}\n"]))

    @contextmanager
    def into(self, file: BinaryIO) -> Iterator[Write]:
        def write(batch: Encoded) -> int:
            file.write(batch.content)
            return 0

        yield write

    def _values(self, name: str, cells: pa.ChunkedArray) -> pa.Array:
        texts, null = _as_text(name, cells), text_scalar("null", _TEXT)
        if _is_number(cells.type) or pa.types.is_boolean(cells.type):
            # JSON has no NaN or infinity.
            texts = pc.replace_substring_regex(texts, "^-?(nan|inf)$", "null")
        else:
            distinct = texts.dictionary_encode()
            texts = text_array(map(json.dumps, distinct.dictionary.to_pylist()), _TEXT).take(distinct.indices)
        return pc.coalesce(texts, null)


class ParquetWriter:
    def encode(self, table: pa.Table) -> Encoded:
        return Encoded(table.column_names, table.num_rows, table)

    @contextmanager
    def into(self, file: BinaryIO) -> Iterator[Write]:
        import pyarrow.parquet as pq

        with ExitStack() as stack:
            writers: list[pq.ParquetWriter] = []

            def write(batch: Encoded) -> int:
                if not writers:
                    writers.append(stack.enter_context(pq.ParquetWriter(file, batch.content.schema)))
                writers[0].write_table(batch.content)
                return 0

            yield write


Writer = CsvWriter | JsonLinesWriter | ParquetWriter


def writer_for(path: Path, verbatim: bool) -> Writer:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return ParquetWriter()
    if suffix == ".jsonl":
        return JsonLinesWriter()
    if suffix in (".csv", ".txt", "") or is_stream(path):
        return CsvWriter(verbatim)
    raise ConfigError(f"Cannot write {path}: the output's name must end in .csv, .parquet or .jsonl.")


@contextmanager
def writing_predictions(
    model: Model, new_data: NewData, writer: Writer, path: Path, reasons: Reasons | None, strict: bool
) -> Iterator[list[Note]]:
    """Write them all, and give the notes. The file takes its place only if the block ends well."""
    rows = guarded = 0
    room = _CELLS_PER_REASON * (reasons.count if reasons else 0) + (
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


def _encoded(
    model: Model, writer: Writer, reasons: Reasons | None, strict: bool, frame: Frame, batch: Batch
) -> Encoded:
    for note in batch.notes if strict else ():
        if isinstance(note, SkippedRows):
            raise DataError(f"--strict refuses input whose lines and rows are out of step. {note.text}")
    values = model.predictor.predict(frame)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).all(axis=1).argmin())
        raise DataError(f"{batch.where(row)}: the values are so large that the prediction overflows. Check the row.")
    arrays = [_arrow_of(Column("number", np.ascontiguousarray(column))) for column in values.T]
    if model.roles.classes:
        decisions = _arrow_of(
            Column("categorical", model.predictor.decide(values).astype(np.int32), model.roles.classes)
        )
        # CSV has no types, so there `TRUE` stays as the user spelt it.
        types = {} if isinstance(writer, CsvWriter) else {"b": pa.bool_(), "i": pa.int64()}
        arrays.insert(0, decisions.cast(types.get(model.classes_.dtype.kind, decisions.type)))
    if model.predictor.points:
        score = _arrow_of(Column("number", model.predictor.score(frame)))
        arrays.append(score.cast(pa.int64()) if model.predictor.has_whole_points else score)
    columns = dict(zip(model.columns, arrays, strict=True))
    if reasons:
        columns |= {name: _arrow_of(found) for name, found in reasons.columns(frame).items()}
    for name in batch.kept.column_names:
        if name in columns:
            raise ConfigError(f"--keep {name}: the output has a column of that name. Rename the one in the data.")
    return writer.encode(
        pa.Table.from_arrays([*batch.kept.columns, *columns.values()], [*batch.kept.column_names, *columns])
    )


def _arrow_of(column: Column) -> pa.Array:
    """A column of numbers or levels, with a null for each missing value."""
    values = array_of(column.values, column.missing())
    return text_array(column.levels).take(values) if column.kind == "categorical" else values


def _is_number(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _as_text(name: str, cells: pa.ChunkedArray) -> pa.Array:
    """Arrow writes a float as the shortest text that reads back exactly."""
    if cells.type == pa.uuid():
        return text_array((str(value or "") for value in cells.to_pylist()), _TEXT).take(
            array_of(np.arange(len(cells)), mask_of(cells.is_null().combine_chunks()))
        )
    try:
        return pa.concat_arrays(cells.cast(_TEXT).chunks or [text_array([], _TEXT)])
    except pa.ArrowException:
        raise DataError(f"Column {name!r} holds {cells.type}, which has no form as text. Write .parquet.") from None


def _joined(pieces: Sequence[Any]) -> pa.Array:
    arguments = [text_scalar(piece, _TEXT) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*arguments, null_handling="replace")


def _lines(pieces: Sequence[Any]) -> np.ndarray:
    """The bytes of each row's pieces joined, and the rows end to end."""
    return bytes_of(_joined(pieces))[0]
