"""CSV and TSV files, as chunks of Arrow columns."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv

from linfit.io.arrow import matches, one_of
from linfit.io.cells import Chunk, Request, Text
from linfit.io.formats import Names, ReadOptions, name_key
from linfit.io.header import NOT_UTF8, fields_of, find_layout, with_decimal_commas
from linfit.io.levels import MISSING_WORDS
from linfit.io.records import Records, field_separator, split_records
from linfit.io.sources import BLOCK_BYTES, Input
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError, Note, counted
from linfit.models.base.frame import Column
from linfit.models.base.threads import in_order

_WORD = r"(grand |sub-? ?)?(totals?|totaal|totale|totalt)|sum|summe|summa|gesamt|итого|合計|合计|总计"
_ADVICE = "Remove the line."
_ROUNDING = 1e-4  # a total is often the sum of numbers with more digits than the file shows
_ENOUGH_TERMS = 5  # with fewer, a row that no word marks may be the sum by chance, as in 1, 2, 3


def refuse_named_total(
    last_row: Mapping[str, str], records: Records, is_label: Callable[[str, str], bool], place: str
) -> None:
    """Refuse a file whose last row is called Total, unless the rows before it use that word too."""
    for name, field in last_row.items():
        is_word = re.fullmatch(rf"({_WORD}) ?:?", field, re.IGNORECASE)
        if is_word and not is_label(name, field) and records.data.tobytes().count(field.encode()) == 1:
            advice = f"If {field!r} is an ordinary label, move the row up, or list {name!r} under data.categorical."
            raise DataError(f"{place}: {field!r} marks a totals row. {_ADVICE} {advice}")


def refuse_sums(columns: Mapping[str, Column], texts: Sequence[Text], rows: range, where: Callable[[int], str]) -> None:
    """Refuse a file, which takes up `rows`, if a row in it adds up others."""
    numbers = [column.values[rows.start : rows.stop] for column in columns.values() if column.kind == "number"]
    found = _marked_sum(numbers, texts, rows)
    if found is None and _ends_in_sums(numbers):
        found = len(rows) - 1
    if found is not None:
        raise DataError(f"{where(rows[found])}: this looks like a totals row, as it adds up other rows. {_ADVICE}")


@np.errstate(over="ignore", invalid="ignore")
def _is_sum(total: float, terms: FloatArray, least: int) -> bool:
    if not total or np.isnan(total) or not abs(np.nansum(terms) - total) <= _ROUNDING * abs(total):
        return False
    return bool(np.count_nonzero(np.nan_to_num(terms)) >= least and abs(total) > np.nanmax(np.abs(terms)))


def _marked_sum(numbers: list[FloatArray], texts: Sequence[Text], rows: range) -> int | None:
    """A row with a word such as Total, that adds up those since the last such row, or up to the next."""
    for text in texts:
        is_word = matches(text.distinct, rf"(?i)(.*\s)?({_WORD})([\s:].*)?")
        if not is_word.any():
            continue
        marked = np.flatnonzero(is_word[text.codes[rows.start : rows.stop]]).tolist()
        edges = [-1, *marked[:3], *(marked[3:4] or [len(rows)])]
        for before, row, after in zip(edges, edges[1:], edges[2:], strict=False):
            for block in (slice(before + 1, row), slice(row + 1, after)):
                sums = [_is_sum(values[row], values[block], 2) for values in numbers]
                if 2 * sum(sums) >= len(sums) > 0:
                    return row
    return None


def _ends_in_sums(numbers: list[FloatArray]) -> bool:
    """Whether every number in the last row is the sum of its column."""
    filled = [values for values in numbers if len(values) and not np.isnan(values[-1])]
    least = _ENOUGH_TERMS if len(filled) > 1 else 2 * _ENOUGH_TERMS
    return bool(filled) and all(_is_sum(values[-1], values[:-1], least) for values in filled)


_SAMPLE_BYTES = 1 << 16
# Each block under way is held with its columns, and memory has to stay bounded.
_MAX_THREADS = 8
_BYTES_AHEAD = 64 << 20
_MISSING_SPELLINGS = sorted(
    {case(word) for word in MISSING_WORDS for case in (str.lower, str.upper, str.title)} | {"NaN"}
)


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
                null_values=[*_MISSING_SPELLINGS, *(word.encode(errors="replace") for word in self._read.missing)],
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
