"""Reading training data: gathering the cells of all files, profiling each column, and converting it."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from linfit.io.arrow import floats_of, matches, one_of, text_array
from linfit.io.cells import Chunk, Request, Text, is_flat, is_text, text_of, unmerged_text
from linfit.io.conversion import Converter
from linfit.io.csv import DelimitedFile
from linfit.io.data_frame import DataFrameFile
from linfit.io.dates import looks_like_date
from linfit.io.formats import ColumnFormat, ReadOptions, Want, name_key
from linfit.io.inference import LEADING_ZEROS, ColumnProfile, learn_formats, needs_values, seldom_repeats
from linfit.io.levels import MISSING_WORDS, may_be_missing
from linfit.io.totals import refuse_sums
from linfit.io.typed import common_type, joined, typed_numbers
from linfit.models.base.arrays import BoolArray
from linfit.models.base.errors import DataError, Note, listed
from linfit.models.base.frame import Frame, largest_size

if TYPE_CHECKING:
    from linfit.io.parquet import ParquetFile

T = TypeVar("T")
File: TypeAlias = "DelimitedFile | ParquetFile | DataFrameFile"
Wants = Mapping[str, Want]

_MANY_ROWS = 50_000
_MAX_PROFILED_VALUES = 200_000  # distinct values per column that `learn_out_of_core` holds


@dataclass(frozen=True)
class Loaded:
    frame: Frame
    formats: dict[str, ColumnFormat]
    notes: tuple[Note, ...]
    where: Callable[[int], str]
    left_out: dict[str, str]  # optional columns, each with the reason
    unclear: Mapping[str, str] = field(default_factory=dict)  # by column, a level that may be a missing value, as NA

    def refuse_unclear(self, names: Iterable[str | None]) -> None:
        """For classes and protected groups. In a feature, NA gets a term of its own whichever it means."""
        for name in filter(self.unclear.__contains__, filter(None, names)):
            column, level = self.frame[name], self.unclear[name]
            place = self.where(int(np.argmax(column.values == column.codes[level])))
            raise DataError(
                f"{place}: column {name!r} has {level!r}, which may be a missing value or a real one. "
                f"Say which, with --set data.read.missing={level} or --set data.read.not_missing={level}."
            )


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


class _NeedsText(Exception):
    """The columns that the parser was to turn into numbers have to be read as text after all."""


class _Gathered(Places):
    """The cells of all files, column by column."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self.pieces: dict[str, list[pa.ChunkedArray]] = {name: [] for name in request.names}
        self.notes: list[Note] = []
        self.files: list[tuple[File, range]] = []

    def take(self, chunk: Chunk) -> None:
        self.notes += chunk.notes
        if not chunk.rows:
            return
        if any(is_text(chunk.columns[name].type) for name in self.request.numeric):
            raise _NeedsText
        self.add(chunk.rows, chunk.where)
        for name, pieces in self.pieces.items():
            pieces.append(chunk.columns[name])

    def for_each(self, function: Callable[[str], T], names: Iterable[str]) -> dict[str, T]:
        """`function` of each column, on threads where the columns are long enough to repay them."""
        names = list(names)
        if self.rows < _MANY_ROWS:
            return {name: function(name) for name in names}
        with ThreadPoolExecutor(pa.cpu_count(), thread_name_prefix="linfit-read") as pool:
            return dict(zip(names, pool.map(function, names), strict=True))


def require_columns(files: Sequence[File], names: Iterable[str]) -> None:
    for file, name in itertools.product(files, names):
        file.names.position(name)


def learn(name: str, files: Sequence[File], wants: Wants, read: ReadOptions) -> Loaded:
    require_columns(files, wants)
    as_typed = {name_key(column) for column, want in wants.items() if want == "as_typed"}
    request = Request(list(wants), (), read.decimal_mark or ".", lambda column, _: name_key(column) in as_typed)
    text_files = [file for file in files if isinstance(file, DelimitedFile)]
    if len(text_files) == len(files):
        planned, shown_mark = _guess_numbers(text_files[0], request, wants, read)
        with suppress(_NeedsText):
            return _learn(name, _gather(files, planned), wants, read, shown_mark)
    return _learn(name, _gather(files, request), wants, read)


def _guess_numbers(file: DelimitedFile, request: Request, wants: Wants, read: ReadOptions) -> tuple[Request, str]:
    """The request with its numeric columns, and the decimal mark that those show, if any.

    This is a guess from the first rows, for speed. Where a later row belies it, the file is read again as text.
    """
    names = [name for name, want in wants.items() if want not in ("categorical", "as_typed")]
    if not names or (sample := file.sample(request)) is None:
        return request, ""
    cells = pa.concat_arrays([chunk for name in names for chunk in sample.columns[name].chunks])

    @cache
    def fit(pattern: str) -> BoolArray:
        """Columns × rows. One call for all, since compiling a pattern costs more than matching a column."""
        return matches(cells, f" *(?:{pattern}) *").reshape(len(names), -1)

    def numbers(mark: str) -> BoolArray:
        return fit(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?")

    def showing(mark: str) -> Any:
        """The columns with a number that, unlike 12 or 1.234, needs this mark to be the decimal one."""
        return fit(rf"-?(\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{mark}]\d+)").any(axis=1)

    missing = one_of(cells, [*MISSING_WORDS, *read.missing]).reshape(len(names), -1)

    def plain(mark: str) -> Any:
        return (numbers(mark) | missing).all(axis=1) & numbers(mark).any(axis=1) & ~fit(LEADING_ZEROS).any(axis=1)

    mark = read.decimal_mark or ("," if showing(",").any() and (showing(",") & plain(",")).any() else ".")
    numeric = plain(mark)
    for at in np.flatnonzero(numeric) if read.date_format else ():
        first = cells[int(at * sample.rows + numbers(mark)[at].argmax())].as_py()
        numeric[at] = not looks_like_date(first, read.date_format or "")
    chosen = {name for name, is_numeric in zip(names, numeric, strict=True) if is_numeric}
    return replace(request, numeric=chosen, marks=mark), mark if (showing(mark) & numeric).any() else ""


def _gather(files: Sequence[File], request: Request) -> _Gathered:
    gathered = _Gathered(request)
    gathered.notes += _extra_columns(files)
    for file in files:
        start = gathered.rows
        for chunk in file.chunks(request):
            gathered.take(chunk)
        gathered.files.append((file, range(start, gathered.rows)))
    return gathered


def _extra_columns(files: Sequence[File]) -> Iterator[Note]:
    for file in files[1:]:
        if extra := [repr(name) for name in file.names.all if name and name not in files[0].names]:
            yield Note(f"Ignored columns that {file.name} has and {files[0].name} lacks: {listed(extra)}.", True)
            return


def _learn(name: str, gathered: _Gathered, wants: Wants, read: ReadOptions, shown_mark: str = "") -> Loaded:
    _require_rows(name, gathered.rows)
    request = gathered.request
    text_files = [(file, rows) for file, rows in gathered.files if isinstance(file, DelimitedFile)]
    cells: dict[str, pa.ChunkedArray | Text] = {}

    def profile(column: str) -> ColumnProfile:
        cells[column] = whole = joined(gathered.pieces.pop(column))
        if not needs_values(whole.type, wants[column]):
            return ColumnProfile(whole.type, _is_empty(whole), max_seconds=_max_seconds(whole))
        merges = not (len(whole) >= _MANY_ROWS and seldom_repeats(whole, wants[column], read))
        cells[column] = text = text_of(whole) if merges else unmerged_text(whole)
        is_typed_apart = wants[column] == "as_typed" and len(gathered.files) > 1
        by_file = [text.values_in(rows) for _, rows in gathered.files] if is_typed_apart else []
        return ColumnProfile(whole.type, False, text.distinct, text.counts, by_file, stores_text=not text_files)

    def locate(column: str, value: str | None) -> str:
        text = cells[column]
        return gathered.where(text.first_row(value)) if value is not None and isinstance(text, Text) else name

    profiles = gathered.for_each(profile, wants)
    learned = learn_formats(profiles, wants, read, locate, shown_mark)
    formats = learned.formats
    if any(formats[column].decimal != request.marks for column in request.numeric if column in formats):
        raise _NeedsText
    words = [*learned.left_out, *(key for key, found in formats.items() if found.levels and not found.as_typed)]
    texts = [text for column in words if isinstance(text := cells[column], Text)]
    converter = Converter(formats, read, training=True)
    columns = gathered.for_each(lambda key: converter.column(cells.pop(key), formats[key], gathered.where), formats)
    pa.default_memory_pool().release_unused()
    for _, rows in text_files:
        refuse_sums(columns, texts, rows, gathered.where)
    unclear = {
        column: level
        for column, found in formats.items()
        for level in (found.levels if text_files else ())
        if may_be_missing(level, read.not_missing) and not all(file.quotes_text(column) for file, _ in text_files)
    }
    notes = (*gathered.notes, *learned.notes)
    return Loaded(Frame(columns, gathered.rows), formats, notes, gathered.where, learned.left_out, unclear)


def _require_rows(name: str, rows: int) -> None:
    if not rows:
        raise DataError(f"{name} has no rows. Check the step that wrote it.")


def _max_seconds(cells: pa.ChunkedArray) -> float:
    return largest_size(typed_numbers(cells)) if pa.types.is_duration(cells.type) else 0


def _is_empty(cells: pa.ChunkedArray) -> bool:
    if cells.null_count == len(cells):
        return True
    if not pa.types.is_floating(cells.type) or not np.isnan(floats_of(cells.slice(0, 1))[0]):
        return False
    return bool(np.isnan(floats_of(cells)).all())


def learn_out_of_core(
    name: str, files: "Sequence[ParquetFile]", wants: Wants, read: ReadOptions
) -> tuple[dict[str, ColumnFormat], tuple[Note, ...]]:
    _require_rows(name, sum(file.rows_hint for file in files))
    profiles = {column: _profile_out_of_core(files, column, want) for column, want in wants.items()}
    learned = learn_formats(profiles, wants, read, lambda column, value: name)
    return learned.formats, (*_extra_columns(files), *learned.notes)


def _profile_out_of_core(files: "Sequence[ParquetFile]", name: str, want: Want) -> ColumnProfile:
    types = [file.type_of(name) for file in files]
    # Each file is converted by itself, so integers of two widths need no type in common.
    kind = types[0] if all(map(pa.types.is_integer, types)) else common_type(types)
    pieces = (chunk.columns[name] for file in files for chunk in file.chunks(Request([name])))
    if not needs_values(kind, want):
        if pa.types.is_duration(kind):
            return ColumnProfile(kind, max_seconds=max(map(_max_seconds, pieces)))
        return ColumnProfile(kind, empty=is_flat(kind) and all(map(_is_empty, pieces)))
    counts: Counter[str] = Counter()
    for text in map(text_of, pieces):
        for value, count in zip(text.values, text.counts.tolist(), strict=True):
            counts[value] += count
        if len(counts) > _MAX_PROFILED_VALUES:
            break
    return ColumnProfile(kind, False, text_array(counts), np.array([*counts.values()], np.int64), stores_text=True)
