"""The way in to data: files, folders, pipes and data frames, as typed columns, whole or batch by batch."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from linfit.cluster import current_client, map_in_order
from linfit.io.cells import Places, Request, text_scalar
from linfit.io.conversion import Converter
from linfit.io.csv import BARE_NA, DelimitedFile
from linfit.io.formats import ColumnFormat, ReadOptions, Want, match_level, name_key
from linfit.io.header import EmptyFileError
from linfit.io.sources import Input, find_inputs
from linfit.io.typed import DataFrameFile, joined
from linfit.models.base.errors import DataError, Note, counted, listed
from linfit.models.base.frame import Frame, Where

if TYPE_CHECKING:
    from linfit.io.learning import File, Loaded
    from linfit.io.parquet import ParquetFile

_MAX_BATCH_ROWS = 1 << 17
_MAX_KEPT_BYTES = 16 << 20  # in batches that are joined, since kept text may be of any length
# A part's results are held together, so a larger part is not worth reading beside another.
_MAX_PART_ROWS = 2**21

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows: the typed columns, and those that go to the output as they were written."""

    frame: Frame
    kept: pa.Table
    notes: tuple[Note, ...]
    where: Where


@dataclass(frozen=True)
class Part:
    """A file, or some row groups of a Parquet file. Those can be pickled, and read in another process."""

    file: Any
    groups: range | None
    read: ReadOptions
    notes: tuple[Note, ...]  # on the files that were left out of the table
    kept_types: Mapping[str, pa.DataType]  # of the columns whose type differs between the table's files

    @property
    def rows(self) -> int:
        return self.file.rows_in(self.groups)

    def batches(self, formats: Mapping[str, ColumnFormat], keep: Sequence[str] = ()) -> Iterator[Batch]:
        request, converter = _request(formats, keep, self.read), Converter(formats, self.read)
        for whole in self.file.chunks(request) if self.groups is None else self.file.chunks(request, self.groups):
            for chunk in whole.pieces(_MAX_BATCH_ROWS):
                frame = converter.frame(chunk.columns, chunk.rows, chunk.where)
                kept = pa.Table.from_arrays([self._kept(name, chunk.columns[name]) for name in keep], list(keep))
                yield Batch(frame, kept, (*self.notes, *chunk.notes), chunk.where)

    def _kept(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if isinstance(self.file, DelimitedFile) and cells.null_count:
            cells = pc.coalesce(cells, text_scalar(BARE_NA))
        kind = self.kept_types.get(name, cells.type)
        if kind == cells.type:
            return cells
        try:
            # By way of text, a float32 stays the decimal that it shows.
            return (cells.cast(pa.string()) if pa.types.is_float32(cells.type) else cells).cast(kind)
        except pa.ArrowException as error:
            fault = f"column {name!r} does not fit the {kind} that other files need ({error})"
            raise DataError(f"{self.file.name}: {fault}. Store it in one type.") from None


class Table:
    """One or more files with the same columns, in any order."""

    def __init__(
        self,
        name: str,
        files: "Sequence[File]",
        read: ReadOptions,
        wanted: Sequence[str],
        inputs: Sequence[Input] = (),
        notes: Sequence[Note] = (),
    ) -> None:
        self.name = name
        self.names = tuple(filter(None, files[0].names.all))
        self.paths = tuple(source.path for source in inputs if source.path)
        self.has_workbook = any(source.is_zip for source in inputs)
        hints = [file.rows_hint for file in files]
        self.rows_hint = None if None in hints else sum(filter(None, hints))
        self._files, self._read, self._wanted, self._inputs, self._notes = files, read, wanted, inputs, tuple(notes)
        self._require(wanted)

    def _require(self, names: Iterable[str]) -> None:
        for file, name in itertools.product(self._files, names):
            file.names.position(name)

    @property
    def missing_codes(self) -> tuple[str, ...]:
        return self._read.missing

    def tells_missing(self, name: str) -> bool:
        """Whether, in a column that has been read, types or quotes tell the level NA from a missing value."""
        return all(file.quotes_text(name) for file in self._files if isinstance(file, DelimitedFile))

    def digest(self) -> str:
        """SHA-256 of the file, or of the files' own digests where there are several."""
        if isinstance(self._files[0], DataFrameFile):
            return self._files[0].digest()
        digests = [source.digest() for source in self._inputs]
        return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()

    def learn(self, columns: Mapping[str, Want]) -> "Loaded":
        """Read the columns whole, and learn their formats."""
        from linfit.io.learning import learn

        self._require(columns)
        loaded = learn(self.name, self._files, columns, self._read)
        return replace(loaded, notes=(*self._notes, *loaded.notes))

    def learn_formats(self, columns: Mapping[str, Want]) -> tuple[dict[str, ColumnFormat], tuple[Note, ...]]:
        """The formats that `learn` finds in Parquet files, in bounded memory."""
        from linfit.io.learning import learn_out_of_core

        formats, notes = learn_out_of_core(self.name, self._parquet_files(), columns, self._read)
        return formats, (*self._notes, *notes)

    def batches(self, formats: Mapping[str, ColumnFormat], keep: Sequence[str] = (), rows: int = 0) -> Iterator[Batch]:
        """All rows under known formats, in bounded memory. There is at least one batch.

        Within a file, batches are joined until they have that many `rows`.
        """
        self._require([*(format.name for format in formats.values()), *keep])
        kept_types = _common_types(self._files, keep)
        for file in self._files:
            held: list[Batch] = []
            for batch in Part(file, None, self._read, self._notes, kept_types).batches(formats, keep):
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
        if len(files) != len(self._files) or not self.paths:
            return None
        kept_types = _common_types(files, self._wanted)
        return [Part(file, groups, self._read, self._notes, kept_types) for file in files for groups in file.parts()]

    def _parquet_files(self) -> "list[ParquetFile]":
        return [file for file in self._files if not isinstance(file, DelimitedFile | DataFrameFile)]


def open_table(data: Any, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Open a path or a data frame that must have the `wanted` columns. Names help to find the header."""
    if not isinstance(data, str | Path):
        return Table(DataFrameFile.name, [DataFrameFile(data)], read, wanted)
    inputs, notes = find_inputs(data)
    if read.sheet and not any(source.is_zip for source in inputs):
        raise DataError(f"data.read.sheet is set, but {data} is no .xlsx workbook. Remove the setting.")
    files, empty = [], {}
    for source in inputs:
        try:
            files.append(_open_file(source, read, wanted, optional))
        except EmptyFileError as error:
            empty[source.name] = error
    if not files:
        raise empty[inputs[0].name]
    if empty:
        notes.append(Note(f"Skipped {counted(len(empty), 'empty file')}: {listed(empty)}.", warning=True))
    # The writer of a Parquet part with no rows may not have known the columns, or their types.
    files = [file for file in files if isinstance(file, DelimitedFile) or file.rows_hint] or files[:1]
    return Table(inputs[0].name if len(inputs) == 1 else str(data), files, read, wanted, inputs, notes)


def _open_file(
    source: Input, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str]
) -> "DelimitedFile | ParquetFile":
    if source.magic.startswith(b"PAR1") and not source.magic[4:].decode("latin-1").isprintable():
        from linfit.io.parquet import ParquetFile

        return ParquetFile(source, source.partition([*wanted, *optional]))
    if source.is_zip:
        from linfit.io.workbook import SheetFile

        return SheetFile(source, read, wanted, optional)
    if source.name.lower().endswith((".parquet", ".pq")):
        raise DataError(f"{source.name} is not a Parquet file. Write it again, or rename it if it is CSV.")
    return DelimitedFile(source, read, wanted, optional)


def _common_types(files: Sequence[Any], names: Sequence[str]) -> dict[str, pa.DataType]:
    """A type that holds the values of every file, so that a kept column has one type and loses nothing."""
    common = {}
    for name in names if len(files) > 1 else ():
        types = {pa.string() if isinstance(file, DelimitedFile) else file.type_of(name) for file in files}
        if len(types) > 1:
            try:
                schemas = [pa.schema([(name, kind)]) for kind in types]
                common[name] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            except pa.ArrowException:
                common[name] = pa.large_string()
    return common


def _as_one(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return first
    places = Places()
    for batch in batches:
        places.add(batch.frame.rows, batch.where)
    frame = Frame.stacked([batch.frame for batch in batches])
    kept = [joined([batch.kept.column(at) for batch in batches]) for at in range(first.kept.num_columns)]
    notes = tuple(dict.fromkeys(note for batch in batches for note in batch.notes))
    return Batch(frame, pa.Table.from_arrays(kept, first.kept.column_names), notes, places.where)


def _request(formats: Mapping[str, ColumnFormat], keep: Sequence[str], read: ReadOptions) -> Request:
    """Let the parser read the numbers wherever it gives the same values as reading them one by one."""
    numbers = [format for format in formats.values() if format.kind == "number"]
    marks = read.decimal_mark or "."
    if not read.decimal_mark and any(format.decimal == "," for format in numbers):
        marks = "," if any(format.thousands == "." for format in numbers) else ",."
        numbers = [format for format in numbers if format.decimal == ","]
    categorical = {name_key(format.name): format for format in formats.values() if format.kind == "categorical"}
    as_text = {*map(name_key, keep), *categorical}
    numeric = {format.name for format in numbers if not format.unit and name_key(format.name) not in as_text}

    def is_level(name: str, text: str) -> bool:
        return name_key(name) in categorical and match_level(text, categorical[name_key(name)]) is not None

    names = list(dict.fromkeys([*(format.name for format in formats.values()), *keep]))
    # A model of format 1 was trained on a bare NA as a level, and on a pandas Period as a plain number.
    as_stored = [format.name for format in formats.values() if format.legacy and format.kind != "date"]
    return Request(names, numeric, marks, is_level, predicting=True, as_stored=as_stored)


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
