"""CSV and TSV files as chunks of Arrow columns, and the totals rows that reports add to them."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from linfit.io.cells import (
    Chunk,
    Request,
    Text,
    array_of,
    floats_of,
    mask_of,
    matches,
    one_of,
    pick,
    text_array,
    text_scalar,
)
from linfit.io.formats import ReadOptions, name_key
from linfit.io.header import NOT_UTF8, FileColumns, fields_of, find_layout, with_decimal_commas
from linfit.io.levels import MISSING_WORDS
from linfit.io.records import EmptyLines, Records, SkippedRows, field_separator, split_records
from linfit.io.sources import BLOCK_BYTES, Input, SpentPipeError
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError, Note, counted
from linfit.models.base.frame import Column
from linfit.models.base.threads import in_order

BARE_NA = "NA"  # how R writes a missing value among quoted text
_SAMPLE_BYTES = 1 << 16
# Each block under way is held with its columns, and memory has to stay bounded.
_MAX_THREADS = 8
_BYTES_AHEAD = 64 << 20
_MISSING_SPELLINGS = sorted(
    {case(word) for word in MISSING_WORDS for case in (str.lower, str.upper, str.title)} | {"NaN"}
)

_TOTAL = r"(grand |sub-? ?)?(totals?|totaal|totale|totalt)|sum|summe|summa|gesamt|итого|合計|合计|总计"
_HOLDS_TOTAL = rf"(?i)(.*\s)?({_TOTAL})([\s:].*)?"
_REMOVE = "Remove the line."
_ROUNDING = 1e-4  # a total is often the sum of numbers with more digits than the file shows
_ROUNDING_OF_FRACTIONS = 2e-3  # as in 33.3, 33.3, 33.3 and 100, where a word marks the total
_ENOUGH_TERMS = 5  # with fewer, a row that no word marks may be the sum by chance, as in 1, 2, 3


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
        self._quoted_text = set()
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

    def _parse_as_text(self, records: Records, request: Request, positions: Iterable[str]) -> pa.Table:
        try:
            return self._parse(records, request, dict.fromkeys(positions, pa.string()))
        except pa.ArrowInvalid as error:
            raise self._explained(str(error), records) from None

    def _find_quoted_text(self, request: Request) -> set[int]:
        """The columns whose first rows have all their text in quotes, needed or not, as R writes it."""
        positions = self._columns.positions({*request.names} - {*request.numeric, *request.as_stored})
        if not self._has_quotes or not positions or (records := self._first_records(request)) is None:
            return set()
        table = self._parse_as_text(records, request, map(str, positions))
        cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
        separator = self._separator(request)
        quoted = records.quoted(field_separator(separator))[:, positions].T
        is_empty, is_na = (matches(cells, pattern).reshape(quoted.shape) for pattern in (r"\s*", BARE_NA))
        needs_no_quotes = matches(cells, rf'[^"\r\n\x{ord(separator):02x}]+').reshape(quoted.shape)
        shows_it = (quoted & needs_no_quotes).any(axis=1) | (self._has_quoted_header & ~is_empty.all(axis=1))
        return {positions[at] for at in np.flatnonzero(shows_it & (quoted | is_empty | is_na).all(axis=1))}

    def _with_bare_na_missing(self, table: pa.Table, records: Records, request: Request) -> pa.Table:
        quoted = cache(partial(records.quoted, field_separator(self._separator(request))))
        has_quoted_na = bool(self._quoted_text) and b'"NA"' in records.data.tobytes()
        for position in [at for at in self._quoted_text if str(at) in table.column_names]:
            cells = table[str(position)].combine_chunks()
            is_na = mask_of(pc.equal(cells, text_scalar(BARE_NA)))
            if not is_na.any():
                continue
            is_bare = is_na & ~quoted()[:, position] if has_quoted_na else is_na
            cells = cells.take(array_of(np.arange(len(cells)), is_bare))
            table = table.set_column(table.column_names.index(str(position)), str(position), pa.chunked_array([cells]))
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
            is_marked = re.fullmatch(_HOLDS_TOTAL, word) and not request.is_level(name, word)
            if not is_marked or records.data.tobytes().count(word.encode()) != 1:
                continue
            numbers = {str(at): field for at, field in enumerate(last_row) if re.search(r"\d", field)}
            again = self._rows(replace(request, predicting=False), BLOCK_BYTES, self._empty_lines(request))
            try:
                is_total = _totals_a_column(numbers, (self._parse_as_text(rows, request, numbers) for rows in again))
            except SpentPipeError:
                # A long pipe cannot be added up again, so there the word has to do.
                is_total = bool(re.fullmatch(rf"(?i)({_TOTAL}) ?:?", word))
            if is_total:
                place = _place(self.name, records.lines, len(records) - 1)
                advice = f"If {word!r} is an ordinary level, move the row up, or list {name!r} under data.categorical."
                raise DataError(f"{place}: {word!r} marks a totals row. {_REMOVE} {advice}")


def _place(name: str, lines: IntArray, row: int) -> str:
    return f"{name}:{lines[row]}"


def _skipping(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(count - len(block), 0)


def _totals_a_column(last_row: Mapping[str, str], tables: Iterable[pa.Table]) -> bool:
    """Whether a number in the last row is the sum of those above it. The tables hold all rows, as text.

    The columns need not be the model's, so their formats are unknown and both decimal marks are tried.
    """
    readings = ((at, mark, _loosely(text_array([field]), mark)) for at, field in last_row.items() for mark in ".,")
    totals = {(at, mark): numbers[0] for at, mark, numbers in readings if numbers.any()}
    tallies, rows = {key: np.zeros(3) for key in totals}, 0
    for table in tables if totals else ():
        rows += table.num_rows
        for at, mark in totals:
            numbers = _loosely(table.column(at).combine_chunks(), mark)
            tallies[at, mark] += numbers.sum(), np.count_nonzero(numbers), np.count_nonzero(numbers % 1)

    def is_sum(total: float, with_total: float, nonzero: float, fractional: float) -> bool:
        # One term among zeros is matched by chance, as in a column of flags.
        has_terms = nonzero > 2 or rows == 2
        rounding = _ROUNDING_OF_FRACTIONS if fractional else _ROUNDING
        return has_terms and abs(with_total - 2 * total) <= rounding * abs(total)

    return any(is_sum(total, *tallies[key]) for key, total in totals.items())


def _loosely(texts: pa.Array, mark: str) -> FloatArray:
    """The numbers among the texts, without their currency signs and marks between thousands."""
    signed = pc.replace_substring_regex(texts, "[(−]", "-")
    bare = pc.replace_substring(pc.replace_substring_regex(signed, rf"[^-\pL\d/:{mark}]", ""), mark, ".")
    return floats_of(pick(bare, matches(bare, r"-?(\d{1,99}\.?\d*|\.\d+)([eE]-?\d\d?)?")))


def refuse_sums(columns: Mapping[str, Column], texts: Sequence[Text], rows: range, where: Callable[[int], str]) -> None:
    """Refuse a file, which takes up `rows`, if a row in it adds up others."""
    numbers = [column.values[rows.start : rows.stop] for column in columns.values() if column.kind == "number"]
    found = _marked_sum(numbers, texts, rows)
    if found is None and _ends_in_sums(numbers):
        found = len(rows) - 1
    if found is not None:
        raise DataError(f"{where(rows[found])}: this looks like a totals row, as it adds up other rows. {_REMOVE}")


@np.errstate(over="ignore", invalid="ignore")
def _is_sum(total: float, terms: FloatArray, least: int) -> bool:
    if not total or np.isnan(total) or not abs(np.nansum(terms) - total) <= _ROUNDING * abs(total):
        return False
    return bool(np.count_nonzero(np.nan_to_num(terms)) >= least and abs(total) > np.nanmax(np.abs(terms)))


def _marked_sum(numbers: list[FloatArray], texts: Sequence[Text], rows: range) -> int | None:
    """A row with a word such as Total, that adds up those since the last such row, or up to the next."""
    for text in texts:
        is_word = matches(text.distinct, _HOLDS_TOTAL)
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
