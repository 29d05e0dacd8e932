"""CSV and TSV files as chunks of Arrow columns."""

import re
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from linfit.io.cells import Chunk, Request, array_of, is_text, mask_of, matches, one_of, text_scalar
from linfit.io.formats import ReadOptions, name_key
from linfit.io.header import NOT_UTF8, FileColumns, fields_of, find_layout
from linfit.io.levels import MISSING_WORDS
from linfit.io.records import EmptyLines, Records, SkippedRows, field_separator, split_records
from linfit.io.sources import BLOCK_BYTES, Input, SpentPipeError
from linfit.io.totals import HOLDS_TOTAL, dwarfs_a_column, totals_a_column
from linfit.models.base.arrays import BoolArray, IntArray
from linfit.models.base.errors import DataError, Note, counted
from linfit.models.base.threads import in_order

BARE_NA = "NA"  # how R writes a missing value among quoted text
_SAMPLE_BYTES = 1 << 16
# Each block under way is held with its columns, and memory has to stay bounded.
_MAX_THREADS = 8
_BYTES_AHEAD = 64 << 20
_MISSING_SPELLINGS = sorted(
    {case(word) for word in MISSING_WORDS for case in (str.lower, str.upper, str.title)} | {"NaN"}
)


class DelimitedFile:
    """Text comes as it was typed, but for a bare NA among quoted text, which is the only null there."""

    def __init__(self, source: Input, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str]) -> None:
        self.name = source.name
        self.source, self.read = source, read
        with closing(source.blocks(read, BLOCK_BYTES)) as blocks:
            head = next(blocks)
        partition = source.partition([*wanted, *optional])
        self.layout = layout = find_layout(source.name, head, read, wanted, optional, partition)
        self.columns = FileColumns(source.name, layout.names, partition)
        self.names = self.columns.names

        header = head[: layout.data_offset].splitlines()[layout.header_line - 1] if layout.header_line else b""
        self.has_quotes, self.has_quoted_header = b'"' in head, header.startswith(b'"') and header.endswith(b'"')
        self._quoted_text: set[int] = set()
        # On Windows, Python's csv module is apt to end each line twice, which makes no row.
        self.blank_is_missing = layout.width == 1 and b"\r\r\n" not in head

        size, sample = source.size(), head[layout.data_offset :][: 1 << 18]
        lines = max(sample.count(b"\n"), sample.count(b"\r"), 1)
        self.rows_hint = None if size is None else round(size * lines / max(len(sample), 1))

    def sample(self, request: Request) -> Chunk | None:
        """The first rows."""
        reader = _Reader(self, request)
        return reader.chunk(reader.first_records) if reader.first_records else None

    def chunks(self, request: Request) -> Iterator[Chunk]:
        """At least one chunk. The last one bears the notes on the file."""
        reader = _Reader(self, request)
        self._quoted_text = reader.find_quoted_text()
        yield from reader.chunks(self._quoted_text)

    def quotes_text(self, name: str) -> bool:
        """Whether, in a column that `chunks` has read, quotes told the level NA from a missing value."""
        return not self._quoted_text.isdisjoint(self.columns.positions([name]))


class _Reader:
    """One pass over a file. In the tables that pyarrow parses, a column's name is its position."""

    def __init__(self, file: DelimitedFile, request: Request) -> None:
        self._file, self._request, self._layout = file, request, file.layout
        # A single column shows no separator, so a comma in it may as well be a decimal one.
        if request.marks.startswith(",") and not file.read.separator and file.layout.width == 1:
            self._layout = replace(file.layout, separator=file.layout.separator.replace(",", ";"))
        self._separator = field_separator(self._layout.separator)

    def chunks(self, quoted_text: Collection[int]) -> Iterator[Chunk]:
        name, request = self._file.name, self._request
        # Wide files get larger blocks, so that the cost of a column is spread over enough rows.
        size = min(max(BLOCK_BYTES, 8192 * self._layout.width), 16 * BLOCK_BYTES)
        empty_lines = self._empty_lines()
        batches = empty_lines.rows(self._records(size, streaming=request.predicting))
        threads = min(pa.cpu_count(), _MAX_THREADS)
        chunk = None
        latest: deque[Records] = deque(maxlen=2)  # the last batch may be a single row
        stray_quote: tuple[Note, ...] = ()
        with ThreadPoolExecutor(threads, thread_name_prefix="linfit-read") as pool:
            futures = (pool.submit(lambda each: (self.chunk(each, quoted_text), each), batch) for batch in batches)
            for parsed, records in in_order(futures, waiting=min(threads + 2, _BYTES_AHEAD // size)):
                if chunk:
                    yield replace(chunk, notes=())
                chunk, stray_quote = parsed, stray_quote or parsed.notes
                latest.append(records)
        if chunk:
            self._refuse_named_total(latest)
        else:
            chunk = Chunk({column: pa.chunked_array([], pa.string()) for column in request.names}, 0, lambda _: name)
        yield replace(chunk, notes=(*self._header_notes(), *stray_quote, *empty_lines.notes(request.predicting)))

    def _header_notes(self) -> Iterator[Note]:
        name, layout = self._file.name, self._layout
        if layout.header_line > 1:
            yield Note(f"The header of {name} is on line {layout.header_line}; what is above was skipped.")
        if not all(layout.names) and not self._request.predicting:
            yield Note(f"Column {layout.names.index('') + 1} of {name} has no name, so it was left out.")

    # From bytes to rows

    def _records(self, size: int, streaming: bool = False) -> Generator[Records, None, None]:
        file, layout = self._file, self._layout
        blocks = _skipping(file.source.blocks(file.read, size, streaming), layout.data_offset)
        return split_records(blocks, layout.separator, file.name, layout.data_line)

    def _empty_lines(self) -> EmptyLines:
        file, keep = self._file, self._file.read.empty_rows == "keep"
        return EmptyLines(file.name, self._separator, self._layout.width, keep, file.blank_is_missing)

    @cached_property
    def first_records(self) -> Records | None:
        with closing(self._records(2 * _SAMPLE_BYTES)) as batches:
            records = next(self._empty_lines().rows(batches), None)
        return records.head(_SAMPLE_BYTES) if records else None

    def _fields(self, record: bytes) -> list[str]:
        text = record.decode(errors="replace").lstrip("\ufeff")
        return fields_of(iter(text.splitlines(keepends=True)), self._separator)[0]

    # From rows to columns

    def chunk(self, records: Records, quoted_text: Collection[int] = ()) -> Chunk:
        request, stored = self._request, self._file.columns
        where = partial(_place, self._file.name, records.lines)
        unnamed = range(len(self._layout.names), self._layout.width)
        table = self._table(records, [*stored.positions(request.names), *unnamed] or [0])
        for position in unnamed:
            if (filled := ~matches(table[str(position)].combine_chunks(), r"\s*")).any():
                raise _ragged(where(int(filled.argmax())), position + 1, len(self._layout.names))
        quoted = cache(partial(records.quoted, self._separator))
        has_quoted_na = cache(lambda: b'"NA"' in records.data.tobytes())

        def cells_at(position: int) -> pa.ChunkedArray:
            cells = table[str(position)]
            if position not in quoted_text or not (is_na := _is_na(cells.combine_chunks())).any():
                return cells
            is_bare = is_na & ~quoted()[:, position] if has_quoted_na() else is_na
            return cells.take(array_of(np.arange(len(cells)), is_bare))

        columns = {name: stored.cells(name, cells_at, len(records)) for name in request.names}
        for name in request.numeric:
            # A partition's value is text, and text would have the whole table read again.
            if is_text(columns[name].type) and not stored.positions([name]) and columns[name][0].as_py().isdecimal():
                with suppress(pa.ArrowInvalid):
                    columns[name] = columns[name].cast(pa.float64())
        return Chunk(columns, len(records), where, self._stray_quote_notes(records))

    def _table(self, records: Records, positions: Sequence[int]) -> pa.Table:
        """With the numeric columns as numbers, or else all as text."""
        types = dict.fromkeys(map(str, positions), pa.string())
        numeric = dict.fromkeys(map(str, self._file.columns.positions(self._request.numeric)), pa.float64())
        for mark in self._request.marks if numeric else "":
            with suppress(pa.ArrowInvalid):
                return self._parse(records, types | numeric, mark)
        table = self._parse_as_text(records, types)
        self._refuse_repeated_header(table, records)
        return table

    def _parse(self, records: Records, types: dict[str, pa.DataType], mark: str = ".") -> pa.Table:
        names, missing = list(map(str, range(self._layout.width))), self._file.read.missing
        return csv.read_csv(
            pa.BufferReader(pa.py_buffer(records.data)),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(records.data) + 1),
            csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*_MISSING_SPELLINGS, *(word.encode(errors="replace") for word in missing)],
                decimal_point=mark,
            ),
        )

    def _parse_as_text(self, records: Records, positions: Iterable[str]) -> pa.Table:
        try:
            return self._parse(records, dict.fromkeys(positions, pa.string()))
        except pa.ArrowInvalid as error:
            raise _explained(str(error), self._file.name, records.lines) from None

    def find_quoted_text(self) -> set[int]:
        """The columns whose first rows have all their text in quotes, needed or not, as R writes it."""
        file, request = self._file, self._request
        positions = file.columns.positions({*request.names} - {*request.numeric, *request.as_stored})
        if not file.has_quotes or not positions or (records := self.first_records) is None:
            return set()
        table = self._parse_as_text(records, map(str, positions))
        cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
        quoted = records.quoted(self._separator)[:, positions].T
        is_empty, is_na = matches(cells, r"\s*").reshape(quoted.shape), _is_na(cells).reshape(quoted.shape)
        needs_no_quotes = matches(cells, rf'[^"\r\n\x{ord(self._separator):02x}]+').reshape(quoted.shape)
        shows_it = (quoted & needs_no_quotes).any(axis=1) | (file.has_quoted_header & ~is_empty.all(axis=1))
        return {positions[at] for at in np.flatnonzero(shows_it & (quoted | is_empty | is_na).all(axis=1))}

    # Lines that are not rows of the table

    def _stray_quote_notes(self, records: Records) -> tuple[Note, ...]:
        row = records.swallowing(self._separator, self._layout.width)
        if row is None:
            return ()
        lines = counted(len(records[row].splitlines()), "line")
        fault = f"a quote opens here and swallows {lines} that look like rows, which are read as one"
        advice = 'If it is a stray one, put that field in quotes and write its own quote as "".'
        return (SkippedRows(f"{_place(self._file.name, records.lines, row)}: {fault}. {advice}", warning=True),)

    def _refuse_repeated_header(self, table: pa.Table, records: Records) -> None:
        """Only a chunk that was parsed as text can hold one, since a name is no number."""
        names = self._layout.names
        named = [position for position in table.column_names if int(position) < len(names)]
        if len(names) < 2 or not named:
            return
        keys = sorted(map(name_key, names))
        is_name = one_of(table[named[0]].combine_chunks(), [*filter(None, names), f"\ufeff{names[0]}"])
        for row in np.flatnonzero(is_name)[:100]:
            if sorted(map(name_key, self._fields(records[row])[: len(names)])) == keys:
                raise DataError(
                    f"{_place(self._file.name, records.lines, row)}: repeated header, as when two exports are joined. "
                    "Remove the line, or keep the exports as separate files in one folder."
                )

    def _refuse_named_total(self, latest: Sequence[Records]) -> None:
        """Refuse a last row that says Total, as no row before it does, if a number in it totals its column."""
        records, last = latest[-1], len(latest[-1]) - 1
        fields = self._fields(records[last])
        for name, word in zip(self._layout.names, fields, strict=False):
            is_marked = re.fullmatch(HOLDS_TOTAL, word) and not self._request.is_level(name, word)
            if is_marked and records.data.tobytes().count(word.encode()) == 1 and self._is_total(fields, latest):
                place = _place(self._file.name, records.lines, last)
                advice = f"If {word!r} is an ordinary level, move the row up, or list {name!r} under data.categorical."
                raise DataError(f"{place}: {word!r} marks a totals row. Remove the line. {advice}")

    def _is_total(self, fields: Sequence[str], latest: Sequence[Records]) -> bool:
        numbers = {str(at): field for at, field in enumerate(fields) if re.search(r"\d", field)}
        again = self._empty_lines().rows(self._records(BLOCK_BYTES))
        try:
            return totals_a_column(numbers, (self._parse_as_text(records, numbers) for records in again))
        except SpentPipeError:
            # A long pipe cannot be added up again, so there the size of the number has to do.
            return dwarfs_a_column(numbers, pa.concat_tables(self._parse_as_text(r, numbers) for r in latest)[:-1])


def _is_na(texts: pa.Array) -> BoolArray:
    return mask_of(pc.equal(texts, text_scalar(BARE_NA)))


def _place(name: str, lines: IntArray, row: int) -> str:
    return f"{name}:{lines[row]}"


def _explained(message: str, name: str, lines: IntArray) -> DataError:
    """pyarrow's error, with the line and what to do."""
    row = re.search(r"Row #(\d+)", message)
    place = _place(name, lines, int(row[1]) - 1) if row else name
    if fields := re.search(r"Expected (\d+) columns, got (\d+)", message):
        return _ragged(place, int(fields[2]), int(fields[1]))
    if "invalid UTF8" in message:
        return DataError(f"{place}: this line {NOT_UTF8}")
    return DataError(f"{place}: this cannot be read as a table ({message[:200]!r}). Correct the file.")


def _ragged(place: str, found: int, expected: int) -> DataError:
    advice = (
        "Put quotes around a value that holds the separator, or remove the extra fields."
        if found > expected
        else "Fill in the missing separators, or remove the line if it is a title, a footer or cut short."
    )
    return DataError(f"{place}: this row has {counted(found, 'field')}, but the table has {expected:,}. {advice}")


def _skipping(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(count - len(block), 0)
