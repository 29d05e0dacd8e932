"""CSV and TSV files, as chunks of Arrow columns."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv

from linfit.models.errors import DataError, Note, counted
from linfit.models.solvers.arrays import IntArray
from linfit.models.solvers.threads import in_order
from linfit.tables.arrow import matches, one_of
from linfit.tables.cells import Chunk, Request
from linfit.tables.formats import ReadOptions, name_key
from linfit.tables.header import NOT_UTF8, fields_of, find_layout, with_decimal_commas
from linfit.tables.inputs import BLOCK_BYTES, Input
from linfit.tables.labels import GAP_WORDS
from linfit.tables.names import Names
from linfit.tables.records import Records, field_separator, split_records
from linfit.tables.totals import refuse_named_total

_SAMPLE_BYTES = 1 << 16
# Each block under way is held with its columns, and memory has to stay bounded.
_MAX_THREADS = 8
_BYTES_AHEAD = 64 << 20
_GAP_SPELLINGS = sorted({case(word) for word in GAP_WORDS for case in (str.lower, str.upper, str.title)} | {"NaN"})


class DelimitedFile:
    def __init__(self, source: Input, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str]) -> None:
        self.name = source.name
        self._source, self._read = source, read
        with closing(source.blocks(read, BLOCK_BYTES)) as blocks:
            head = next(blocks)
        self._layout = find_layout(source.name, head, read, wanted, optional)
        self.names = Names(source.name, self._layout.names)
        size, sample = source.size(), head[self._layout.data_offset :][: 1 << 18]
        lines = max(sample.count(b"\n"), sample.count(b"\r"), 1)
        self.rows_hint = None if size is None else round(size * lines / max(len(sample), 1))

    def sample(self, request: Request) -> Chunk | None:
        """The first rows."""
        with closing(self._records(request, BLOCK_BYTES)) as batches:
            records = next(filter(len, batches), None)
        return self._chunk(records.head(_SAMPLE_BYTES), request) if records else None

    def chunks(self, request: Request) -> Iterator[Chunk]:
        """At least one chunk. The last one bears the notes on the file."""
        # Wide files get larger blocks, so that the cost of a column is spread over enough rows.
        size = min(max(BLOCK_BYTES, 8192 * self._layout.width), 16 * BLOCK_BYTES)
        blanks = _BlankLines()
        batches = filter(len, map(blanks.watch, self._records(request, size)))
        threads = min(pa.cpu_count(), _MAX_THREADS)
        chunk, records = None, None
        with ThreadPoolExecutor(threads, thread_name_prefix="linfit-read") as pool:
            futures = (pool.submit(lambda each: (self._chunk(each, request), each), batch) for batch in batches)
            for parsed in in_order(futures, waiting=min(threads + 2, _BYTES_AHEAD // size)):
                if chunk:
                    yield chunk
                chunk, records = parsed
        if chunk and records:
            last_row = dict(zip(self._layout.names, self._fields(records, chunk.rows - 1, request), strict=False))
            refuse_named_total(last_row, records, request.is_label, chunk.where(chunk.rows - 1))
        else:
            chunk = Chunk({name: pa.chunked_array([], pa.string()) for name in request.names}, 0, lambda _: self.name)
        yield replace(chunk, notes=(*self._notes(request), *blanks.notes(self.name, warning=request.predicting)))

    def _notes(self, request: Request) -> Iterator[Note]:
        if self._layout.header_line > 1:
            yield Note(f"The header of {self.name} is on line {self._layout.header_line}; what is above was skipped.")
        if not all(self._layout.names) and not request.predicting:
            yield Note(f"Column {self._layout.names.index('') + 1} of {self.name} has no name, so it was left out.")

    def _separator(self, request: Request) -> str:
        may_be_decimal = request.marks.startswith(",") and not self._read.separator
        return (with_decimal_commas(self._layout) if may_be_decimal else self._layout).separator

    def _records(self, request: Request, size: int) -> Generator[Records, None, None]:
        blocks = _skipping(self._source.blocks(self._read, size, request.predicting), self._layout.data_offset)
        return split_records(blocks, self._separator(request), self.name, self._layout.data_line)

    def _fields(self, records: Records, row: int, request: Request) -> list[str]:
        text = records[row].decode(errors="replace").lstrip("\ufeff")
        return fields_of(iter(text.splitlines(keepends=True)), field_separator(self._separator(request)))[0]

    def _chunk(self, records: Records, request: Request) -> Chunk:
        positions = {name: str(self.names.position(name)) for name in request.names}
        spare = [str(position) for position in range(len(self._layout.names), self._layout.width)]
        types = dict.fromkeys([*positions.values(), *spare] or ["0"], pa.string())
        numeric = {positions[name]: pa.float64() for name in request.numeric}
        table = None
        for mark in request.marks if numeric else "":
            with suppress(pa.ArrowInvalid):
                table = self._parse(records, request, types | numeric, mark)
                break
        if table is None:
            table = self._parse_as_text(records, request, types)
        where = partial(_place, self.name, records.lines)
        for position in spare:
            if (filled := ~matches(table[position].combine_chunks(), r"\s*")).any():
                raise self._ragged(where(int(filled.argmax())), int(position) + 1, len(self._layout.names))
        return Chunk({name: table[position] for name, position in positions.items()}, len(records), where)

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
                null_values=[*_GAP_SPELLINGS, *(word.encode(errors="replace") for word in self._read.missing)],
                decimal_point=mark,
            ),
        )

    def _parse_as_text(self, records: Records, request: Request, types: dict[str, pa.DataType]) -> pa.Table:
        try:
            table = self._parse(records, request, types)
        except pa.ArrowInvalid as error:
            raise self._explained(str(error), records) from None
        self._refuse_repeated_header(table, records, request)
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


class _BlankLines:
    """Counts the blank lines that stand between data rows."""

    def __init__(self) -> None:
        self._first_row = self._first_blank = self._between = self._seen = 0

    def watch(self, records: Records) -> Records:
        if len(records) and not self._first_row:
            self._first_row = int(records.lines[0])
        blanks = records.blank_lines[records.blank_lines > (self._first_row or np.inf)]
        self._first_blank = self._first_blank or int(next(iter(blanks), 0))
        self._seen += len(blanks)
        if len(records):
            self._between = self._seen - int((blanks > records.lines[-1]).sum())
        return records

    def notes(self, name: str, warning: bool) -> Iterator[Note]:
        if self._between:
            skipped = counted(self._between, "blank line")
            yield Note(f"Skipped {skipped} between the rows, starting at {name}:{self._first_blank}.", warning)


def _place(name: str, lines: IntArray, row: int) -> str:
    return f"{name}:{lines[row]}"


def _skipping(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(count - len(block), 0)
