"""Reading training data: gathering the cells of all files, learning their formats, and converting them."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from linfit.models.errors import DataError, Note, listed
from linfit.models.frame import Frame
from linfit.tables.arrow import floats_of, matches, text_array
from linfit.tables.cells import Chunk, Text, is_text, plain, text_of
from linfit.tables.conversion import Converter
from linfit.tables.data_frame import DataFrameFile
from linfit.tables.dates import readings
from linfit.tables.delimited import DelimitedFile, Request
from linfit.tables.formats import ColumnFormat, ReadOptions, Want
from linfit.tables.inference import LEADING_ZEROS, Survey, declared_kind, is_flat, learn_formats, needs_values
from linfit.tables.labels import GAP_WORDS
from linfit.tables.totals import refuse_sums

if TYPE_CHECKING:
    from linfit.tables.parquet import ParquetFile

File: TypeAlias = "DelimitedFile | ParquetFile | DataFrameFile"
Wants = Mapping[str, Want]

_MAX_SURVEYED_VALUES = 200_000  # distinct values per column that `learn_in_passes` holds


@dataclass(frozen=True)
class Loaded:
    frame: Frame
    formats: dict[str, ColumnFormat]
    notes: tuple[Note, ...]
    where: Callable[[int], str]


class Places:
    """Where each row of a run of chunks came from."""

    def __init__(self) -> None:
        self.rows = 0
        self._starts: list[int] = []
        self._places: list[Callable[[int], str]] = []

    def add(self, rows: int, where: Callable[[int], str]) -> None:
        self._starts.append(self.rows)
        self._places.append(where)
        self.rows += rows

    def where(self, row: int) -> str:
        at = bisect.bisect_right(self._starts, row) - 1
        return self._places[at](row - self._starts[at])


class _Gathered(Places):
    """The cells of all files, column by column."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.pieces: dict[str, list[pa.ChunkedArray]] = {name: [] for name in names}
        self.notes: list[Note] = []
        self.text_files: list[range] = []

    def take(self, chunk: Chunk) -> None:
        self.notes += chunk.notes
        self.add(chunk.rows, chunk.where)
        for name, pieces in self.pieces.items() if chunk.rows else ():
            pieces.append(chunk.columns[name])


def learn(name: str, files: Sequence[File], wants: Wants, read: ReadOptions) -> Loaded:
    request = _plan(files, wants, read)
    loaded = _learn(name, files, wants, read, request) if request.numeric else None
    return loaded or _learn(name, files, wants, read, Request(request.names, (), request.marks, request.is_label))  # type: ignore[return-value]


def _plan(files: Sequence[File], wants: Wants, read: ReadOptions) -> Request:
    """Ask the parser for numbers in the columns whose first rows are plainly numeric."""
    names = list(wants)
    mark = read.decimal_mark or "."
    has_categories = "categorical" in wants.values()
    sample = files[0].sample(names) if all(isinstance(file, DelimitedFile) for file in files) else None  # type: ignore[union-attr]
    numeric = []
    if sample:
        texts = {name: sample.columns[name].combine_chunks() for name in names}
        texts = {name: cells for name, cells in texts.items() if wants[name] not in ("label", "categorical")}
        if not read.decimal_mark and any(_has_decimal_comma(cells) for cells in texts.values()):
            mark = ","
        numeric = [name for name, cells in texts.items() if _is_plain(cells, mark, read)]
    return Request(names, set(numeric), mark, lambda text: has_categories and False)


def _has_decimal_comma(cells: pa.Array) -> bool:
    return bool(matches(cells, r"-?\d+,(\d\d?|\d{4,})").any() and matches(cells, r"-?[\d,]*").mean() > 0.5)


def _is_plain(cells: pa.Array, mark: str, read: ReadOptions) -> bool:
    is_number = matches(cells, rf" *[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)? *")
    if not is_number.any() or matches(cells, LEADING_ZEROS).any():
        return False
    if read.date_format and readings(cells[int(is_number.argmax())].as_py(), read.date_format):
        return False
    others = (cells[at].as_py() for at in np.flatnonzero(~is_number).tolist())
    return all(text.lower() in GAP_WORDS or text in read.missing for text in others)


def _gather(files: Sequence[File], request: Request) -> _Gathered | None:
    """None as soon as the parser fails to give the numbers that were asked for."""
    for file, name in itertools.product(files, request.names):
        file.names.position(name)
    gathered = _Gathered(request.names)
    gathered.notes += _extra_columns(files)
    for file in files:
        start = gathered.rows
        for chunk in file.chunks(request) if isinstance(file, DelimitedFile) else file.chunks(request.names):
            if chunk.rows and any(is_text(chunk.columns[name].type) for name in request.numeric):
                return None
            gathered.take(chunk)
        if isinstance(file, DelimitedFile):
            gathered.text_files.append(range(start, gathered.rows))
    return gathered


def _extra_columns(files: Sequence[File]) -> Iterator[Note]:
    for file in files[1:]:
        if extra := [repr(name) for name in file.names.all if name and name not in files[0].names]:
            yield Note(f"Ignored columns that {file.name} has and {files[0].name} lacks: {listed(extra)}.", True)
            return


def _learn(name: str, files: Sequence[File], wants: Wants, read: ReadOptions, request: Request) -> Loaded | None:
    """None if the columns that the parser turned into numbers have to be read as text after all."""
    gathered = _gather(files, request)
    if gathered is None:
        return None
    if not gathered.rows:
        raise DataError(f"{name} has no rows. Check the step that wrote it.")
    cells: dict[str, pa.ChunkedArray | Text] = {}
    surveys = {}
    for column, want in wants.items():
        whole = joined(gathered.pieces.pop(column))
        if isinstance(files[0], DataFrameFile) and pa.types.is_boolean(whole.type) and want in ("feature", "optional"):
            whole = whole.cast(pa.int8())  # as scikit-learn takes them, with one coefficient each
        if needs_values(whole.type, want):
            cells[column] = text = text_of(whole)
            surveys[column] = Survey(whole.type, distinct=text.distinct, counts=text.counts)
        else:
            cells[column] = whole
            surveys[column] = Survey(whole.type, _is_empty(whole), column in request.numeric and _shows_mark(whole))

    def locate(column: str, value: str | None) -> str:
        text = cells[column]
        return gathered.where(text.first_row(value)) if value is not None and isinstance(text, Text) else name

    formats, notes = learn_formats(surveys, wants, read, locate, request.marks if request.numeric else "")
    if any(formats[column].decimal != request.marks for column in request.numeric if column in formats):
        return None
    texts = [text for column, text in cells.items() if isinstance(text, Text) and wants[column] != "categorical"]
    converter = Converter(formats, read, training=True)
    columns = {key: converter.column(cells.pop(key), format, gathered.where) for key, format in formats.items()}
    for rows in gathered.text_files:
        refuse_sums(columns, texts, rows, gathered.where)
    return Loaded(Frame(columns, gathered.rows), formats, (*gathered.notes, *notes), gathered.where)


def joined(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column from the pieces of several files, which may store it in different types."""
    if len(pieces) == 1:
        return pieces[0]
    if len({piece.type for piece in pieces}) > 1:
        if nested := [piece for piece in pieces if not is_flat(piece.type)]:
            return nested[0]
        pieces = [_as_text(piece) for piece in pieces]
    return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return plain(cells).cast(pa.large_string())


def _is_empty(cells: pa.ChunkedArray) -> bool:
    if cells.null_count == len(cells):
        return True
    if not pa.types.is_floating(cells.type) or not np.isnan(floats_of(cells.slice(0, 1))[0]):
        return False
    return bool(np.isnan(floats_of(cells)).all())


def _shows_mark(numbers: pa.ChunkedArray) -> bool:
    """Whether the first numbers include one, unlike 12 or 1.234, that needs its mark to be a decimal one."""
    values = np.abs(floats_of(numbers.slice(0, 10_000)))
    values = values[np.isfinite(values)]
    values = values[values != np.floor(values)]
    return bool(((values < 1) | (values >= 1000) | (values != values.round(3))).any())


def learn_in_passes(
    name: str, files: "Sequence[ParquetFile]", wants: Wants, read: ReadOptions
) -> tuple[dict[str, ColumnFormat], tuple[Note, ...]]:
    if not sum(file.rows_hint for file in files):
        raise DataError(f"{name} has no rows. Check the step that wrote it.")
    surveys = {column: _survey_in_passes(files, column, want) for column, want in wants.items()}
    formats, notes = learn_formats(surveys, wants, read, lambda column, value: name)
    return formats, (*_extra_columns(files), *notes)


def _survey_in_passes(files: "Sequence[ParquetFile]", name: str, want: Want) -> Survey:
    types = [file.type_of(name) for file in files]
    kind = types[0] if len({declared_kind(each) for each in types}) == 1 else pa.large_string()
    pieces = (chunk.columns[name] for file in files for chunk in file.chunks([name]))
    if not needs_values(kind, want):
        return Survey(kind, empty=is_flat(kind) and all(map(_is_empty, pieces)))
    counts: Counter[str] = Counter()
    for text in map(text_of, pieces):
        for value, count in zip(text.values, text.counts.tolist(), strict=True):
            counts[value] += count
        if len(counts) > _MAX_SURVEYED_VALUES:
            break
    return Survey(kind, distinct=text_array(counts), counts=np.fromiter(counts.values(), np.int64, len(counts)))
