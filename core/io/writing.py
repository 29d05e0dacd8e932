"""Writing tables as CSV, JSON lines or Parquet, batch by batch.

Batches are encoded apart, on any thread or worker, and then written in order.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.cells import array_of, bytes_of, mask_of, text_array, text_scalar
from linfit.io.files import is_stream
from linfit.models.base.errors import ConfigError, DataError
from linfit.models.base.frame import Column
from linfit.text import FORMULA, printable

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


def arrow_of(column: Column) -> pa.Array:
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
