"""The way in to data: files, folders, pipes and data frames, as typed columns, whole or batch by batch."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from linfit.cluster import current_client, map_in_order
from linfit.io.cells import Chunk, Request
from linfit.io.conversion import Converter
from linfit.io.csv import DelimitedFile
from linfit.io.data_frame import DataFrameFile
from linfit.io.formats import ColumnFormat, ReadOptions, Want, match_level, name_key
from linfit.io.learning import File, Loaded, Places, joined, learn, learn_out_of_core, require_columns
from linfit.io.sources import Input, find_inputs
from linfit.models.base.errors import DataError, Note
from linfit.models.base.frame import Column, Frame

if TYPE_CHECKING:
    from linfit.io.parquet import ParquetFile

_MAX_BATCH_ROWS = 1 << 17
_MAX_KEPT_BYTES = 16 << 20  # in batches that are joined, since kept text may be of any length


@dataclass(frozen=True)
class Batch:
    frame: Frame
    kept: pa.Table
    notes: tuple[Note, ...]
    where: Callable[[int], str]


@dataclass(frozen=True)
class Part:
    """Some row groups of a Parquet file. It can be pickled, and read in another process."""

    file: "ParquetFile"
    groups: range
    read: ReadOptions

    @property
    def rows(self) -> int:
        return self.file.rows_in(self.groups)

    def batches(self, formats: Mapping[str, ColumnFormat], keep: Sequence[str] = ()) -> Iterator[Batch]:
        return _batches(self.file.chunks(Request(_names(formats, keep)), self.groups), formats, keep, self.read)


class Table:
    """One or more files with the same columns, in any order."""

    def __init__(self, name: str, files: Sequence[File], inputs: Sequence[Input], read: ReadOptions) -> None:
        self.name = name
        self.names = tuple(filter(None, files[0].names.all))
        self.paths = tuple(source.path for source in inputs if source.path)
        hints = [file.rows_hint for file in files]
        self.rows_hint = None if None in hints else sum(filter(None, hints))
        self._files, self._inputs, self._read = files, inputs, read

    def digest(self) -> str:
        """SHA-256 of the file, or of the files' own digests where there are several."""
        if isinstance(self._files[0], DataFrameFile):
            return self._files[0].digest()
        digests = [source.digest() for source in self._inputs]
        return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()

    def learn(self, columns: Mapping[str, Want]) -> Loaded:
        """Read the columns whole, and learn their formats."""
        file = self._files[0]
        files = [file.with_numeric_booleans(columns)] if isinstance(file, DataFrameFile) else self._files
        return learn(self.name, files, columns, self._read)

    def learn_formats(self, columns: Mapping[str, Want]) -> tuple[dict[str, ColumnFormat], tuple[Note, ...]]:
        """The formats that `learn` finds in Parquet files, in bounded memory."""
        return learn_out_of_core(self.name, self._parquet_files(), columns, self._read)

    def batches(self, formats: Mapping[str, ColumnFormat], keep: Sequence[str] = (), rows: int = 0) -> Iterator[Batch]:
        """All rows under known formats, in bounded memory. There is at least one batch.

        Within a file, batches are joined until they have that many `rows`.
        """
        request = _request(formats, keep, self._read)
        require_columns(self._files, request.names)
        for file in self._files:
            held: list[Batch] = []
            for batch in _batches(file.chunks(request), formats, keep, self._read):
                held.append(batch)
                if sum(b.frame.rows for b in held) >= rows or sum(b.kept.nbytes for b in held) >= _MAX_KEPT_BYTES:
                    batch, held = _as_one(held), []
                    yield batch
            if held:
                yield _as_one(held)

    def read(self, formats: Mapping[str, ColumnFormat], keep: Sequence[str] = ()) -> Batch:
        """All rows under known formats, as one batch."""
        return _as_one(list(self.batches(formats, keep)))

    def parts(self) -> list[Part] | None:
        """The rows in pieces that can be read apart, if they are all in Parquet files on disk."""
        files = self._parquet_files()
        if len(files) != len(self._files) or len(self.paths) != len(files):
            return None
        return [Part(file, groups, self._read) for file in files for groups in file.parts()]

    def _parquet_files(self) -> "list[ParquetFile]":
        return [file for file in self._files if not isinstance(file, DelimitedFile | DataFrameFile)]


def open_table(data: Any, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Open a path or a pandas data frame that must have the `wanted` columns. Names help to find the header."""
    if isinstance(data, str | Path):
        inputs = find_inputs(data)
        files = [_open_file(source, read, wanted, optional) for source in inputs]
        name = inputs[0].name if len(inputs) == 1 else str(data)
    else:
        inputs, files, name = [], [DataFrameFile(data)], DataFrameFile.name
    require_columns(files, wanted)
    return Table(name, files, inputs, read)


def _open_file(source: Input, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str]) -> File:
    if source.magic.startswith(b"PAR1") and not source.magic[4:].decode("latin-1").isprintable():
        from linfit.io.parquet import ParquetFile

        # The index of a Parquet file is at its end, so one from a pipe has to be held whole.
        return ParquetFile(source.name, source.path or source.open().read(), source.partition)
    if source.name.lower().endswith((".parquet", ".pq")):
        raise DataError(f"{source.name} is not a Parquet file. Write it again, or rename it if it is CSV.")
    return DelimitedFile(source, read, wanted, optional)


def _as_one(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return first
    places = Places()
    for batch in batches:
        places.add(batch.frame.rows, batch.where)
    columns = {key: _stacked([batch.frame[key] for batch in batches]) for key in first.frame.columns}
    kept = [joined([batch.kept.column(at) for batch in batches]) for at in range(first.kept.num_columns)]
    notes = tuple(note for batch in batches for note in batch.notes)
    return Batch(Frame(columns, places.rows), pa.Table.from_arrays(kept, first.kept.column_names), notes, places.where)


def _stacked(columns: Sequence[Column]) -> Column:
    labels = tuple(sorted({label for column in columns for label in column.levels}))
    values = [column.positions_in(labels) if column.kind == "categorical" else column.values for column in columns]
    return Column(columns[0].kind, np.concatenate(values), labels)


def _names(formats: Mapping[str, ColumnFormat], keep: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*(format.name for format in formats.values()), *keep]))


def _request(formats: Mapping[str, ColumnFormat], keep: Sequence[str], read: ReadOptions) -> Request:
    """Let the parser read the numbers wherever it gives the same values as reading them one by one."""
    numbers = [format for format in formats.values() if format.kind == "number"]
    marks = read.decimal_mark or "."
    if not read.decimal_mark and any(format.decimal == "," for format in numbers):
        marks = "," if any(format.thousands == "." for format in numbers) else ",."
        numbers = [format for format in numbers if format.decimal == ","]
    labelled = {name_key(format.name): format for format in formats.values() if format.kind == "categorical"}
    as_text = {*map(name_key, keep), *labelled}
    numeric = {format.name for format in numbers if not format.unit and name_key(format.name) not in as_text}

    def is_label(name: str, text: str) -> bool:
        return name_key(name) in labelled and match_level(text, labelled[name_key(name)]) is not None

    return Request(_names(formats, keep), numeric, marks, is_label, predicting=True)


def _batches(
    chunks: Iterable[Chunk], formats: Mapping[str, ColumnFormat], keep: Sequence[str], read: ReadOptions
) -> Iterator[Batch]:
    converter = Converter(formats, read)
    for whole in chunks:
        for chunk in whole.pieces(_MAX_BATCH_ROWS):
            kept = pa.Table.from_arrays([chunk.columns[name] for name in keep], names=list(keep))
            yield Batch(converter.frame(chunk.columns, chunk.rows, chunk.where), kept, chunk.notes, chunk.where)


T = TypeVar("T")

# A part's results are held together, so a larger part is not worth reading beside another.
_MAX_PART_ROWS = 2**21


def map_batches(
    function: Callable[[Batch], T], parts: Sequence[Part], formats: Mapping[str, ColumnFormat], keep: Sequence[str] = ()
) -> Iterator[T]:
    """`function` of each batch of the Parquet parts, in order. Whoever runs it reads the part too."""
    if current_client() is None and max(part.rows for part in parts) > _MAX_PART_ROWS:
        return map_in_order(function, (batch for part in parts for batch in part.batches(formats, keep)))
    by_part = map_in_order(partial(_over_part, function, formats, keep), parts)
    return (result for results in by_part for result in results)


def _over_part(
    function: Callable[[Batch], T], formats: Mapping[str, ColumnFormat], keep: Sequence[str], part: Part
) -> list[T]:
    return [function(batch) for batch in part.batches(formats, keep)]
