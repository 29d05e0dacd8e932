"""CSV and TSV files, as chunks of Arrow columns."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from linfit.io.cells import Chunk, Request, array_of, mask_of, matches, one_of, text_scalar
from linfit.io.columns import FileColumns
from linfit.io.empty_lines import EmptyLines, SkippedRows
from linfit.io.formats import ReadOptions, name_key
from linfit.io.header import NOT_UTF8, fields_of, find_layout, with_decimal_commas
from linfit.io.levels import MISSING_WORDS
from linfit.io.records import Records, field_separator, split_records
from linfit.io.sources import BLOCK_BYTES, Input, SpentPipeError
from linfit.io.totals import has_total_word, is_total_word, named_total_error, totals_a_column
from linfit.models.base.arrays import IntArray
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
        self._source, self._read = source, read
        with closing(source.blocks(read, BLOCK_BYTES)) as blocks:
            head = next(blocks)
        partition = source.partition([*wanted, *optional])
        self._layout = layout = find_layout(source.name, head, read, wanted, optional, partition)
        self._columns = FileColumns(source.name, layout.names, partition)
        self.names = self._columns.names

        header = head[: layout.data_offset].splitlines()[layout.header_line - 1] if layout.header_line else b""
        self._has_quotes, self._has_quoted_header = b'"' in head, header.startswith(b'"') and header.endswith(b'"')
        self._quoted_text: set[int] = set()
        # On Windows, Python's csv module is apt to end each line twice, which makes no row.
        self._blank_is_missing = layout.width == 1 and b"\r\r\n" not in head

        size, sample = source.size(), head[layout.data_offset :][: 1 << 18]
        lines = max(sample.count(b"\n"), sample.count(b"\r"), 1)
        self.rows_hint = None if size is None else round(size * lines / max(len(sample), 1))

    def sample(self, request: Request) -> Chunk | None:
        """The first rows."""
        records = self._first_records(request)
        return self._chunk(records, request) if records else None

    def chunks(self, request: Request) -> Iterator[Chunk]:
        """At least one chunk. The last one bears the notes on the file."""
        self._quoted_text = self._find_quoted_text(request)
        # Wide files get larger blocks, so that the cost of a column is spread over enough rows.
        size = min(max(BLOCK_BYTES, 8192 * self._layout.width), 16 * BLOCK_BYTES)
        empty_lines = self._empty_lines(request)
        batches = self._rows(request, size, empty_lines)
        threads = min(pa.cpu_count(), _MAX_THREADS)
        chunk, records = None, None
        stray_quote: tuple[Note, ...] = ()
        with ThreadPoolExecutor(threads, thread_name_prefix="linfit-read") as pool:
            futures = (pool.submit(lambda each: (self._chunk(each, request), each), batch) for batch in batches)
            for parsed in in_order(futures, waiting=min(threads + 2, _BYTES_AHEAD // size)):
                if chunk:
                    yield replace(chunk, notes=())
                chunk, records = parsed
                stray_quote = stray_quote or chunk.notes
        if chunk and records:
            self._refuse_named_total(records, request)
        else:
            chunk = Chunk({name: pa.chunked_array([], pa.string()) for name in request.names}, 0, lambda _: self.name)
        yield replace(chunk, notes=(*self._notes(request), *stray_quote, *empty_lines.notes(request.predicting)))

    def quotes_text(self, name: str) -> bool:
        """Whether, in a column that `chunks` has read, quotes told the level NA from a missing value."""
        return not self._quoted_text.isdisjoint(self._columns.positions([name]))

    def _notes(self, request: Request) -> Iterator[Note]:
        if self._layout.header_line > 1:
            yield Note(f"The header of {self.name} is on line {self._layout.header_line}; what is above was skipped.")
        if not all(self._layout.names) and not request.predicting:
            yield Note(f"Column {self._layout.names.index('') + 1} of {self.name} has no name, so it was left out.")

    def _separator(self, request: Request) -> str:
        may_be_decimal = request.marks.startswith(",") and not self._read.separator
        return (with_decimal_commas(self._layout) if may_be_decimal else self._layout).separator

    def _empty_lines(self, request: Request) -> EmptyLines:
        separator, keep = field_separator(self._separator(request)), self._read.empty_rows == "keep"
        return EmptyLines(self.name, separator, self._layout.width, keep, self._blank_is_missing)

    def _rows(self, request: Request, size: int, empty_lines: EmptyLines) -> Generator[Records, None, None]:
        blocks = _skipping(self._source.blocks(self._read, size, request.predicting), self._layout.data_offset)
        yield from empty_lines.rows(split_records(blocks, self._separator(request), self.name, self._layout.data_line))

    def _first_records(self, request: Request) -> Records | None:
        rewinding = replace(request, predicting=False)
        with closing(self._rows(rewinding, 4 * _SAMPLE_BYTES, self._empty_lines(request))) as batches:
            records = next(batches, None)
        return records.head(_SAMPLE_BYTES) if records else None

    def _fields(self, records: Records, row: int, request: Request) -> list[str]:
        text = records[row].decode(errors="replace").lstrip("\ufeff")
        return fields_of(iter(text.splitlines(keepends=True)), field_separator(self._separator(request)))[0]

    def _chunk(self, records: Records, request: Request) -> Chunk:
        unnamed = range(len(self._layout.names), self._layout.width)
        types = dict.fromkeys(map(str, [*self._columns.positions(request.names), *unnamed] or [0]), pa.string())
        numeric = dict.fromkeys(map(str, self._columns.positions(request.numeric)), pa.float64())
        table = None
        for mark in request.marks if numeric else "":
            with suppress(pa.ArrowInvalid):
                table = self._parse(records, request, types | numeric, mark)
                break
        if table is None:
            table = self._parse_as_text(records, request, types)
            self._refuse_repeated_header(table, records, request)
        where = partial(_place, self.name, records.lines)
        for position in unnamed:
            if (filled := ~matches(table[str(position)].combine_chunks(), r"\s*")).any():
                raise self._ragged(where(int(filled.argmax())), position + 1, len(self._layout.names))
        table = self._with_bare_na_missing(table, records, request)
        columns = {name: self._columns.cells(name, lambda at: table[str(at)], len(records)) for name in request.names}
        for name in request.numeric:
            # A partition's value is text, and text would have the whole table read again.
            if not self._columns.positions([name]) and columns[name][0].as_py().isdecimal():
                with suppress(pa.ArrowInvalid):
                    columns[name] = columns[name].cast(pa.float64())
        return Chunk(columns, len(records), where, self._stray_quote_notes(records, request))

    def _stray_quote_notes(self, records: Records, request: Request) -> tuple[Note, ...]:
        row = records.swallowing(field_separator(self._separator(request)), self._layout.width)
        if row is None:
            return ()
        lines = counted(len(records[row].splitlines()), "line")
        fault = f"a quote opens here and swallows {lines} that look like rows, which are read as one"
        advice = 'If it is a stray one, put that field in quotes and write its own quote as "".'
        return (SkippedRows(f"{_place(self.name, records.lines, row)}: {fault}. {advice}", warning=True),)

    def _parse(self, records: Records, request: Request, types: dict[str, pa.DataType], mark: str = ".") -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(pa.py_buffer(records.data)),
            csv.ReadOptions(
                column_names=list(map(str, range(self._layout.width))),
                use_threads=False,
                block_size=len(records.data) + 1,
            ),
            csv.ParseOptions(delimiter=field_separator(self._separator(request)), newlines_in_values=True),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*_MISSING_SPELLINGS, *(word.encode(errors="replace") for word in self._read.missing)],
                decimal_point=mark,
            ),
        )

    def _parse_as_text(self, records: Records, request: Request, types: dict[str, pa.DataType]) -> pa.Table:
        try:
            return self._parse(records, request, types)
        except pa.ArrowInvalid as error:
            raise self._explained(str(error), records) from None

    def _find_quoted_text(self, request: Request) -> set[int]:
        """The columns whose first rows have all their text in quotes, needed or not, as R writes it."""
        positions = self._columns.positions(name for name in request.names if name not in request.numeric)
        if not self._has_quotes or not positions or (records := self._first_records(request)) is None:
            return set()
        table = self._parse_as_text(records, request, dict.fromkeys(map(str, positions), pa.string()))
        cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
        separator = self._separator(request)
        quoted = records.quoted(field_separator(separator))[:, positions].T
        is_missing = matches(cells, r"\s*|NA").reshape(quoted.shape)
        needs_no_quotes = matches(cells, rf'[^"\r\n\x{ord(separator):02x}]+').reshape(quoted.shape)
        shows_it = (quoted & needs_no_quotes).any(axis=1) | self._has_quoted_header
        return {positions[at] for at in np.flatnonzero(shows_it & (quoted | is_missing).all(axis=1))}

    def _with_bare_na_missing(self, table: pa.Table, records: Records, request: Request) -> pa.Table:
        quoted = None
        for position in self._quoted_text.intersection(
            self._columns.positions(set(request.names) - {*request.numeric})
        ):
            at = table.schema.get_field_index(str(position))
            cells = table.column(at).combine_chunks()
            if (is_na := mask_of(pc.equal(cells, text_scalar(BARE_NA)))).any():
                quoted = records.quoted(field_separator(self._separator(request))) if quoted is None else quoted
                rows = array_of(np.arange(len(cells)), is_na & ~quoted[:, position])
                table = table.set_column(at, str(position), pa.chunked_array([cells.take(rows)]))
        return table

    def _explained(self, message: str, records: Records) -> DataError:
        row = re.search(r"Row #(\d+)", message)
        place = _place(self.name, records.lines, int(row[1]) - 1) if row else self.name
        if fields := re.search(r"Expected (\d+) columns, got (\d+)", message):
            return self._ragged(place, int(fields[2]), int(fields[1]))
        if "invalid UTF8" in message:
            return DataError(f"{place}: this line {NOT_UTF8}")
        return DataError(f"{place}: this cannot be read as a table ({message[:200]!r}). Correct the file.")

    def _ragged(self, place: str, found: int, expected: int) -> DataError:
        advice = (
            "Put quotes around a value that holds the separator, or remove the extra fields."
            if found > expected
            else "Fill in the missing separators, or remove the line if it is a title, a footer or cut short."
        )
        return DataError(f"{place}: this row has {counted(found, 'field')}, but the table has {expected:,}. {advice}")

    def _refuse_repeated_header(self, table: pa.Table, records: Records, request: Request) -> None:
        """Only a chunk that was parsed as text can hold one, since a name is no number."""
        names = self._layout.names
        named = [position for position in table.column_names if int(position) < len(names)]
        if len(names) < 2 or not named:
            return
        keys = sorted(map(name_key, names))
        is_name = one_of(table[named[0]].combine_chunks(), [*filter(None, names), f"\ufeff{names[0]}"])
        for row in np.flatnonzero(is_name)[:100]:
            if sorted(map(name_key, self._fields(records, row, request)[: len(names)])) == keys:
                raise DataError(
                    f"{_place(self.name, records.lines, row)}: repeated header, as when two exports are joined. "
                    "Remove the line, or keep the exports as separate files in one folder."
                )

    def _refuse_named_total(self, records: Records, request: Request) -> None:
        """Refuse a last row that says Total, as no row before it does, if a number in it totals its column."""
        last_row = self._fields(records, len(records) - 1, request)
        for name, word in zip(self._layout.names, last_row, strict=False):
            if (
                has_total_word(word)
                and not request.is_level(name, word)
                and records.data.tobytes().count(word.encode()) == 1
            ):
                types = dict.fromkeys(map(str, range(self._layout.width)), pa.string())
                again = self._rows(replace(request, predicting=False), BLOCK_BYTES, self._empty_lines(request))
                try:
                    is_total = totals_a_column(last_row, (self._parse(_ascii(rows), request, types) for rows in again))
                except SpentPipeError:
                    # A long pipe cannot be added up again, so there the word has to do.
                    is_total = is_total_word(word)
                if is_total:
                    raise named_total_error(_place(self.name, records.lines, len(records) - 1), name, word)


def _ascii(records: Records) -> Records:
    """Enough for adding up numbers, also in columns that nobody asked for and that may not be UTF-8."""
    text = records.data.tobytes().replace("−".encode(), b"-")
    return replace(records, data=np.frombuffer(text.decode("ascii", "ignore").encode(), np.uint8))


def _place(name: str, lines: IntArray, row: int) -> str:
    return f"{name}:{lines[row]}"


def _skipping(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(count - len(block), 0)
