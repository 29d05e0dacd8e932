"""Reading training data: gather the cells of all files, profile each column, infer its format, and convert it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from linfit.io.cells import (
    CellError,
    Chunk,
    Places,
    Request,
    Text,
    array_of,
    declared_kind,
    floats_of,
    is_flat,
    is_text,
    located,
    matches,
    one_of,
    refuse_unless_flat,
    text_array,
    text_of,
    unmerged_text,
)
from linfit.io.conversion import Converter
from linfit.io.csv import DelimitedFile
from linfit.io.dates import learn_order, looks_like_date, order_of, with_learned_zone, zone_name
from linfit.io.formats import ColumnFormat, ReadOptions, Want, name_key, unclear_error
from linfit.io.levels import (
    MISSING_WORDS,
    learn_levels,
    levels_as_typed,
    lookalikes,
    match_duration,
    may_be_missing,
    missing_test,
    read_duration,
    tidy,
    time_of_day,
)
from linfit.io.numbers import Spellings, learn_number, looks_numeric, proven_mark
from linfit.io.totals import refuse_sums
from linfit.io.typed import DataFrameFile, common_type, joined, typed_numbers
from linfit.models.base.arrays import BoolArray, IntArray
from linfit.models.base.errors import DataError, Note, counted, listed
from linfit.models.base.frame import Frame, Kind, Where, largest_size

if TYPE_CHECKING:
    from linfit.io.parquet import ParquetFile

T = TypeVar("T")
File: TypeAlias = "DelimitedFile | ParquetFile | DataFrameFile"
Wants = Mapping[str, Want]

_MANY_ROWS = 50_000
_MAX_PROFILED_VALUES = 200_000  # distinct values per column that `learn_out_of_core` holds
_SAMPLE = 500  # distinct values that decide a column's kind; every value must then be of that kind
_MANY_VALUES = 10
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(\s[^\d\s]{1,12}[23]?|(?!st|nd|rd|th)[a-zµ°][^\d\s]{0,5}[23]?)")
_LEADING_ZEROS = r"\s*0\d{2,}\s*"


@dataclass(frozen=True)
class Loaded:
    frame: Frame
    formats: dict[str, ColumnFormat]
    notes: tuple[Note, ...]
    where: Where
    left_out: dict[str, str]  # optional columns, each with the reason
    unclear: Mapping[str, str] = field(default_factory=dict)  # by column, a level that may be a missing value, as NA

    def refuse_unclear(self, names: Iterable[str | None]) -> None:
        """For classes and protected groups. In a feature, NA gets a term of its own whichever it means."""
        for name in filter(self.unclear.__contains__, filter(None, names)):
            column, level = self.frame[name], self.unclear[name]
            raise unclear_error(self.where(int(np.argmax(column.values == column.codes[level]))), name, level)


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """What is known of a column: its type in the file and, unless that settles its kind, its values as text."""

    type: pa.DataType
    empty: bool = False
    distinct: pa.Array | None = None
    counts: IntArray | None = None
    values_by_file: Sequence[Collection[str]] = ()  # for a column to be read as typed from several files
    stores_text: bool = False  # the file has types, and its writer chose text
    max_seconds: float = 0  # the longest of typed durations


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


def learn(name: str, files: Sequence[File], wants: Wants, read: ReadOptions) -> Loaded:
    as_typed = {name_key(column) for column, want in wants.items() if want == "as_typed"}
    request = Request(
        list(wants),
        marks=read.decimal_mark or ".",
        is_level=lambda column, _: name_key(column) in as_typed,
        features=[column for column, want in wants.items() if want in ("feature", "optional")],
    )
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
        return (numbers(mark) | missing).all(axis=1) & numbers(mark).any(axis=1) & ~fit(_LEADING_ZEROS).any(axis=1)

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
        if not _needs_values(whole.type, wants[column]):
            return ColumnProfile(whole.type, _is_empty(whole), max_seconds=_max_seconds(whole))
        merges = not (len(whole) >= _MANY_ROWS and _seldom_repeats(whole, wants[column], read))
        cells[column] = text = text_of(whole) if merges else unmerged_text(whole)
        is_typed_apart = wants[column] == "as_typed" and len(gathered.files) > 1
        by_file = [text.values_in(rows) for _, rows in gathered.files] if is_typed_apart else []
        return ColumnProfile(whole.type, False, text.distinct, text.counts, by_file, stores_text=not text_files)

    def locate(column: str, value: str | None) -> str:
        text = cells[column]
        return gathered.where(text.first_row(value)) if value is not None and isinstance(text, Text) else name

    profiles = gathered.for_each(profile, wants)
    formats, left_out, notes = _infer_formats(profiles, wants, read, locate, shown_mark)
    if any(formats[column].decimal != request.marks for column in request.numeric if column in formats):
        raise _NeedsText
    words = [*left_out, *(key for key, found in formats.items() if found.levels and not found.as_typed)]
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
    return Loaded(Frame(columns, gathered.rows), formats, (*gathered.notes, *notes), gathered.where, left_out, unclear)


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
    formats, _, notes = _infer_formats(profiles, wants, read, lambda column, value: name)
    return formats, (*_extra_columns(files), *notes)


def _profile_out_of_core(files: "Sequence[ParquetFile]", name: str, want: Want) -> ColumnProfile:
    types = [file.type_of(name) for file in files]
    # Each file is converted by itself, so integers of two widths need no type in common.
    kind = types[0] if all(map(pa.types.is_integer, types)) else common_type(types)
    pieces = (chunk.columns[name] for file in files for chunk in file.chunks(Request([name])))
    if not _needs_values(kind, want):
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


def _needs_values(kind: pa.DataType, want: Want) -> bool:
    """Whether a profile must list the column's values."""
    if want == "number":
        return is_flat(kind) and declared_kind(kind) is None
    return is_flat(kind) and (want in ("categorical", "as_typed") or declared_kind(kind) in (None, "categorical"))


def _infer_formats(
    profiles: Mapping[str, ColumnProfile],
    wants: Mapping[str, Want],
    read: ReadOptions,
    locate: Callable[[str, str | None], str],
    shown_mark: str = "",
) -> tuple[dict[str, ColumnFormat], dict[str, str], list[Note]]:
    """The formats, the columns left out with the reason for each, and notes.

    `locate` gives the place of a column's first cell with some text. `shown_mark` is the decimal mark, if any, that
    was seen in columns which the parser turned into numbers.
    """
    columns = [_Inference(name, profiles[name], want, read) for name, want in wants.items()]
    marks = {shown_mark, *(column.own_mark for column in columns)} - {""}
    file_mark = marks.pop() if len(marks) == 1 else ""
    formats, left_out, notes = {}, {}, []
    for column in columns:
        name = column.name
        if column.want == "optional" and (reason := column.reason_to_leave_out()):
            left_out[name] = reason
            notes.append(Note(f"Column {name!r} {reason}, so it was left out."))
            continue
        refuse_unless_flat(name, column.profile.type, locate(name, None))
        with located(name, partial(locate, name)):
            formats[name] = column.format(file_mark)
        notes += column.notes
    # A file that groups thousands does so in every column, once the numbers there are large enough.
    grouping = {format.decimal: format.thousands for format in formats.values() if format.thousands}
    for name, format in formats.items():
        if format.kind == "number":
            formats[name] = replace(format, thousands=grouping.get(format.decimal, ""))
    return formats, left_out, notes


class _Inference:
    """Decides a column's kind and format from its profile."""

    def __init__(self, name: str, profile: ColumnProfile, want: Want, read: ReadOptions) -> None:
        self.name, self.profile, self.want, self.read = name, profile, want, read
        self.notes: list[Note] = []

    @cached_property
    def sample(self) -> dict[str, int]:
        """Rows per value, for some of the values that would not be missing among numbers."""
        distinct, counts = self.profile.distinct, self.profile.counts
        if distinct is None or counts is None:
            return {}
        is_missing = missing_test(self.read.missing)
        rows = np.arange(len(distinct)) if len(distinct) <= _SAMPLE else _evenly_spaced(len(distinct))
        pairs = zip(distinct.take(array_of(rows)).to_pylist(), counts[rows].tolist(), strict=True)
        return {
            text: n for text, n in pairs if not is_missing(tidy(text)) and text.strip().lower() not in MISSING_WORDS
        }

    def mostly(self, test: Callable[[str], object], share: float = 0.5) -> bool:
        """Whether that share of the rows pass, or nearly all of many distinct values."""
        rows, values = sum(self.sample.values()), len(self.sample)
        least_rows, least_values = share * rows, max(_MANY_VALUES, 0.9 * values)
        for text, count in self.sample.items():
            if not test(text.strip()):
                rows, values = rows - count, values - 1
                if rows < least_rows and values < least_values:
                    return False
        return values > 0

    @cached_property
    def kind(self) -> Kind:
        if self.want in ("categorical", "as_typed"):
            return "categorical"
        if self.want == "number" or self.is_duration:
            return "number"
        if declared := declared_kind(self.profile.type):
            return declared
        if self.mostly(lambda text: looks_like_date(text, self.read.date_format or "")):
            return "date"
        if self._holds_codes:
            return "categorical"
        return "number" if not self.sample or self.mostly(looks_numeric) or self._has_unit() else "categorical"

    @cached_property
    def is_duration(self) -> bool:
        """`08:30:00` is a time of day, and so a level. With seconds in it, it is a measurement under either reading."""
        if pa.types.is_duration(self.profile.type):
            return True
        if pa.types.is_dictionary(self.profile.type) or not self.mostly(match_duration):
            return False
        durations = [text.strip() for text in self.sample if match_duration(text.strip())]
        is_schedule = all((time_of_day(text) or "").endswith(":00") for text in durations)
        return self.want == "number" or (len(durations) > 2 and not is_schedule)

    @cached_property
    def _holds_codes(self) -> bool:
        """Digits with leading zeros, such as postal codes, which a writer took care to store as text."""
        if not self.profile.stores_text or not self.mostly(str.isdecimal, share=1):
            return False
        return bool(matches(self.profile.distinct, _LEADING_ZEROS).any())

    def _has_unit(self) -> bool:
        """Whether the values are measurements such as `12 kg`. Two, such as `36 months` and `60 months`, are levels."""
        found = (_WITH_UNIT.fullmatch(text.strip()) for text in self.sample)
        units = Counter(match[1] for match in found if match)
        return max(units.values(), default=0) > max(2, len(self.sample) / 2)

    @cached_property
    def spellings(self) -> Spellings | None:
        if self.kind != "number" or self.profile.distinct is None or self.is_duration:
            return None
        return Spellings(self.profile.distinct, self.read.missing)

    @cached_property
    def own_mark(self) -> str:
        return "" if self.spellings is None else proven_mark(self.spellings, self.read)

    @property
    def is_empty(self) -> bool:
        return self.profile.empty or (
            self.profile.distinct is not None and not self.sample and self.kind != "categorical"
        )

    def reason_to_leave_out(self) -> str:
        if not is_flat(self.profile.type):
            return "is nested" if pa.types.is_nested(self.profile.type) else "is binary"
        if self.is_empty:
            return "is empty"
        if self.kind == "categorical" and self.profile.distinct is not None and self.profile.counts is not None:
            counts = self.profile.counts[~matches(self.profile.distinct, r"\s*")]
            if not len(counts):
                return "is empty"
            if len(counts) >= _MANY_VALUES and len(counts) > 0.9 * counts.sum():
                return "looks like an identifier"
        return ""

    def format(self, file_mark: str) -> ColumnFormat:
        if self.kind == "categorical":
            return self._categorical_format()
        if self.is_empty and self.want == "feature":
            self.notes.append(Note(f"Column {self.name!r} is empty.", warning=True))
        if self.kind == "date":
            return self._date_format()
        if self.is_duration:
            return self._duration_format()
        mark = self.read.decimal_mark or self.own_mark or file_mark
        if self.spellings is None:
            return ColumnFormat(self.name, "number", decimal=mark or ".")
        if self.want != "number" and self.spellings.match(_LEADING_ZEROS).any():
            advice = "If they are codes, list it under data.categorical."
            self.notes.append(Note(f"Column {self.name!r} has leading zeros, and was read as numbers. {advice}"))
        return learn_number(self.name, self.spellings, mark)

    def _date_format(self) -> ColumnFormat:
        read, texts = self.read, self.profile.distinct
        pattern = read.date_format or ""
        order = order_of(pattern) or ("" if texts is None else learn_order(texts, pattern))
        format = ColumnFormat(self.name, "date", date_order=order, date_format=pattern, first_year=read.first_year or 0)
        if texts is None or read.time_zone:
            return replace(format, zone=read.time_zone or zone_name(getattr(self.profile.type, "tz", None)))
        return with_learned_zone(format, self.sample)

    def _duration_format(self) -> ColumnFormat:
        longest = max([self.profile.max_seconds, *(abs(read_duration(text.strip()) or 0) for text in self.sample)])
        # 10 to 100 times the longest: a count of milliseconds is 1,000 times too large.
        limit = 10.0 ** (math.ceil(math.log10(longest)) + 1) if longest else 0
        return ColumnFormat(self.name, "number", duration=True, max_bare_seconds=limit)

    def _categorical_format(self) -> ColumnFormat:
        assert self.profile.distinct is not None and self.profile.counts is not None
        if self.want == "categorical" and is_text(self.profile.type) and self.mostly(looks_numeric, share=0.9):
            for text in self.sample:
                if not looks_numeric(text.strip()):
                    advice = "Correct the cell, or list it in data.read.missing, or the column in data.categorical."
                    raise CellError(text, f"but its other levels are numbers. {advice}")
        values, declared = self.profile.distinct.to_pylist(), self.profile.type
        is_declared = pa.types.is_dictionary(declared) and is_text(declared.value_type)
        if self.want == "as_typed" or is_declared or (self._holds_codes and self.want != "categorical"):
            levels, level_type = levels_as_typed(self.profile.values_by_file or [values], self.read.missing)
            return ColumnFormat(self.name, "categorical", True, levels, level_type)
        counts: Counter[str] = Counter()
        for text, count in zip(values, self.profile.counts.tolist(), strict=True):
            counts[text] += count
        levels, merged = learn_levels(counts, self.read.missing, self.read.not_missing)
        if merged:
            first, second, *_ = merged[0]
            found = f"{counted(len(merged), 'level')} in several spellings, such as {first!r} and {second!r}"
            advice = "To keep them apart, list it under data.categorical."
            self.notes.append(Note(f"Column {self.name!r} has {found}. {advice}", quotes_data=True))
        if alike := lookalikes(levels):
            first, second, *_ = alike[0]
            found = f"levels that look alike, such as {first!r} and {second!r}, and are kept apart"
            advice = "If they are one, write them one way. If not, list the column under data.categorical."
            self.notes.append(Note(f"Column {self.name!r} has {found}. {advice}", quotes_data=True))
        return ColumnFormat(self.name, "categorical", levels=levels)


def _seldom_repeats(cells: pa.ChunkedArray, want: Want, read: ReadOptions) -> bool:
    """Whether a long column is text for numbers or dates that nearly all differ, so that none need merging."""
    if not is_text(cells.type):
        return False
    # These are the rows by which such a profile's kind will be decided.
    texts = [cells[at].as_py() or "" for at in _evenly_spaced(len(cells)).tolist()]
    profile = ColumnProfile(cells.type, distinct=text_array(texts), counts=np.ones(_SAMPLE, int), stores_text=True)
    column = _Inference("", profile, want, read)
    return len(column.sample) > 0.8 * _SAMPLE and column.kind != "categorical"


def _evenly_spaced(count: int) -> IntArray:
    return np.linspace(0, count - 1, _SAMPLE).astype(int)
