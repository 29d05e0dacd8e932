"""Cutting delimited text into rows, each with its line number.

pyarrow parses the fields, but it does not count lines, notice a stray quote or tell which fields were quoted, and it
takes a line of bare separators for a row. That is done here, in a few passes of NumPy over the bytes.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from linfit.io.formats import SPACES
from linfit.models.base.arrays import BoolArray, IntArray
from linfit.models.base.errors import DataError, Note, counted

MAX_RECORD_BYTES = 16 << 20
# As a separator: SPACES, but for the one between a date and its time, which R's write.table leaves unquoted.
R_SPACES = SPACES * 2
SPACED = (SPACES, R_SPACES)
_LF, _CR, _QUOTE = b'\n\r"'
_ADVICE = 'Close the quote, and write a quote inside a quoted field as "".'
_MAX_SUSPECTS = 1000  # records of a block that are searched for swallowed rows

# By how much empty lines may outweigh the rows. A spreadsheet may be saved with a million of them at its end.
_MAX_EXCESS_LINES = 2_000_000
_MAX_EXCESS_BYTES = 256 << 20


@dataclass(frozen=True)
class Records:
    """Record i is `data[bounds[i]:bounds[i + 1]]` and starts on `lines[i]`."""

    data: np.ndarray
    bounds: IntArray
    lines: IntArray

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.bounds[row] : self.bounds[row + 1]].tobytes()

    def head(self, size: int) -> "Records":
        """The records that start within the first `size` bytes."""
        count = int(np.searchsorted(self.bounds[:-1], size))
        return Records(self.data[: self.bounds[count]], self.bounds[: count + 1], self.lines[:count])

    def quoted(self, separator: str) -> BoolArray:
        """Records × fields: which are in quotes. All records must have the same number of fields."""
        quotes, separators = np.flatnonzero(self.data == _QUOTE), np.flatnonzero(self.data == ord(separator))
        between_fields = separators[np.searchsorted(quotes, separators) % 2 == 0].reshape(len(self), -1)
        return self.data[np.column_stack([self.bounds[:-1], between_fields + 1])] == _QUOTE

    def swallowing(self, separator: str, width: int) -> int | None:
        """The first record in which a stray quote seems to have joined several rows into one cell."""
        if not len(self) or (self.lines[-1] - self.lines[0] < len(self) and len(self[len(self) - 1].splitlines()) < 2):
            return None
        is_end = (self.data == _LF) | (self.data == _CR)
        filled_lines = self._count(np.flatnonzero(is_end[1:] & ~is_end[:-1]))
        separators = self._count(np.flatnonzero(self.data == ord(separator)))
        suspects = np.flatnonzero((filled_lines > 1) & (separators >= filled_lines * (width - 1)))[:_MAX_SUSPECTS]
        return next((row for row in suspects.tolist() if _look_like_rows(self[row], separator.encode(), width)), None)

    def _count(self, positions: IntArray) -> IntArray:
        return np.diff(np.searchsorted(positions, self.bounds))


def _look_like_rows(record: bytes, separator: bytes, width: int) -> bool:
    """Whether each line has the table's width, and no words where the first has a number. An address seldom does."""
    first, *others = (re.sub(rb'"[^"]*"', b"_", line).split(separator) for line in record.splitlines() if line)
    if any(len(fields) != width for fields in (first, *others)):
        return False
    numeric = [at for at, field in enumerate(first) if re.fullmatch(rb"[-+ .,\d]+", field)]
    return not any(
        re.search(rb"[a-z]{4}", fields[at].lower().replace(b"null", b"")) for fields in others for at in numeric
    )


def field_separator(separator: str) -> str:
    """The separator within Records, where runs of spaces have become tabs."""
    return "\t" if separator in SPACED else separator


def tabs_for_spaces(text: bytes, separator: str) -> bytes:
    trimmed = re.sub(rb"(?<![^\r\n])[ \t]+|(?<![ \t])[ \t]++(?![^\r\n])", b"", text)
    whole = rb'"[^"\r\n]*"'
    if separator == R_SPACES:
        whole = rb'"(?:[^"\\\r\n]++|\\.)*+"(?!\S)|%b|-\d\d \d\d:\d\d:' % whole
    return re.sub(rb"(%b)|[ \t]+" % whole, lambda match: match[1] or b"\t", trimmed)


def split_records(blocks: Iterable[bytes], separator: str, name: str, line: int) -> Generator[Records, None, None]:
    """The records of text that starts on `line` of the file `name`."""
    rest = b""
    for block in _with_line_end(blocks):
        data = rest + block
        # A last CR may be half of a CRLF.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", max(data.rfind(b"\n"), 0), -1)) + 1
        if separator in SPACED:
            spaced = tabs_for_spaces(data[:end], separator)
            data, end = spaced + data[end:], len(spaced)
        records, rest, line = _whole_records(data, end, field_separator(separator).encode(), name, line)
        if len(rest) > MAX_RECORD_BYTES:
            fault = f"this row is longer than the limit of {MAX_RECORD_BYTES >> 20} MB"
            raise DataError(f"{name}:{line}: {fault}. Check that the file is a table, and that its quotes are closed.")
        yield records
    if rest:
        raise DataError(f"{name}:{line}: a quote opens in this row and is never closed. {_ADVICE}")


def _with_line_end(blocks: Iterable[bytes]) -> Iterator[bytes]:
    last = b"\n"
    for block in blocks:
        last = block or last
        yield block
    if not last.endswith(b"\n"):
        yield b"\n"


def _whole_records(data: bytes, end: int, separator: bytes, name: str, line: int) -> tuple[Records, bytes, int]:
    """The records that end within `data[:end]`, the bytes after them, and the line on which those start."""
    text = np.frombuffer(data, np.uint8, end)
    quotes = np.flatnonzero(text == _QUOTE) if b'"' in data else np.zeros(0, np.intp)
    if not _pair_up(text, quotes, separator) or (len(quotes) % 2 and b'\\""' in data):
        regular = _requoted(data[:end], separator, name, line)
        data, text = regular + data[end:], np.frombuffer(regular, np.uint8)
        quotes = np.flatnonzero(text == _QUOTE)
    line_ends = _line_ends(text, b"\r" in data)
    closing = np.flatnonzero(np.searchsorted(quotes, line_ends) % 2 == 0)
    bounds = np.concatenate([[0], line_ends[closing] + 1])
    lines = line + np.concatenate([[0], closing + 1])
    return Records(text[: bounds[-1]], bounds, lines[:-1]), data[bounds[-1] :], int(lines[-1])


def _among(values: np.ndarray, characters: bytes) -> BoolArray:
    table = np.zeros(256, bool)
    table[list(characters)] = True
    return table[values]


def _pair_up(text: np.ndarray, quotes: IntArray, separator: bytes) -> bool:
    """Whether quotes stand only around whole fields or doubled, so that counting them tells inside from outside."""
    # The text ends with a line end, which index -1 conveniently puts before its start too.
    neighbours = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    return bool(_among(neighbours, separator + b'\r\n"').all())


def _requoted(data: bytes, separator: bytes, name: str, line: int) -> bytes:
    """The same fields with regular quotes: none padded with spaces, bare as in `5" nail`, or after a backslash."""
    stop = re.escape(separator) + rb"\r\n"
    spellings = (
        rb' *+(?P<closed>"(?:[^"]++|"")*+") *(?=[%b])' % stop,
        rb' *+"(?P<escaped>(?:[^"\\]++|\\.)*+)" *(?=[%b])' % stop,  # as Spark and R's write.table do
        rb' *+(?P<open>"(?:[^"]++|"")*+)\Z',
        rb'[^"%b]*+"[^%b]*' % (stop, stop),
    )
    field = re.compile(rb"(?<![^%b])(?:%b)" % (stop, b"|".join(spellings)))

    def regular(match: re.Match[bytes]) -> bytes:
        if as_it_is := match["closed"] or match["open"]:
            return as_it_is
        if match["escaped"]:
            return b'"' + re.sub(rb'\\(["\\])', rb"\1", match["escaped"]).replace(b'"', b'""') + b'"'
        if match[0].lstrip().startswith(b'"') and match[0].count(b'"') % 2:
            at = line + len((data[: match.start()] + b".").splitlines()) - 1
            raise DataError(f"{name}:{at}: a quote opens here and does not close at the end of a field. {_ADVICE}")
        return b'"' + match[0].replace(b'"', b'""') + b'"'

    return field.sub(regular, data)


def _line_ends(text: np.ndarray, has_returns: bool) -> IntArray:
    ends = text == _LF
    if has_returns and len(text):
        returns = np.flatnonzero(text == _CR)
        ends[returns[text[np.minimum(returns + 1, len(text) - 1)] != _LF]] = True
    return np.flatnonzero(ends)


class SkippedRows(Note):
    """Lines of the file have no row in the output, which `predict --strict` refuses."""


class EmptyLines:
    """Settles the empty lines of one reading of a file.

    A row of separators is kept only on request. A blank line is a row only where `blank_is_missing`, as in a file of
    one column, and then unless it trails the last value and no request keeps it.
    """

    def __init__(self, name: str, separator: str, width: int, keep: bool, blank_is_missing: bool) -> None:
        self._name, self._separator = name, separator.encode()
        self._keep, self._blank_is_missing = keep, blank_is_missing
        self._missing_row = np.frombuffer(b'""' + self._separator * (width - 1) + b"\n", np.uint8)
        self._trailing = np.zeros(0, np.intp)  # the lines that no row has followed yet
        self._skipped = self._first_skipped = self._excess_lines = self._excess_bytes = 0

    def rows(self, batches: Iterable[Records]) -> Iterator[Records]:
        """The batches that have rows, with nothing else in them."""
        for records in batches:
            is_empty = _holds_only(records, self._separator + b" \t\r\n")
            rows = _without(records, is_empty)
            if is_empty.any() or len(self._trailing):
                kept = is_empty & (self._keep and (self._blank_is_missing or ~_holds_only(records, self._blanks)))
                self._trailing = np.concatenate([self._trailing, records.lines[is_empty & ~kept]])
                rows = self._with_missing(rows, records.lines[kept])
                rows = self._after_trailing(rows) if len(rows) else rows
            self._refuse_excess(records, rows)
            if len(rows):
                yield rows

    def notes(self, warning: bool) -> list[Note]:
        if not self._skipped:
            return []
        skipped = (
            f"{counted(self._skipped, 'empty line')} among the rows, starting at {self._name}:{self._first_skipped}"
        )
        advice = "" if self._keep else " Rows of separators count as missing values with data.read.empty_rows=keep."
        return [SkippedRows(f"Skipped {skipped}.{advice}", warning)]

    @property
    def _blanks(self) -> bytes:
        return b" \t\r\n".replace(self._separator, b"")

    def _after_trailing(self, rows: Records) -> Records:
        """Settle the empty lines that these rows follow."""
        followed, self._trailing = np.split(self._trailing, [np.searchsorted(self._trailing, rows.lines[-1])])
        if self._blank_is_missing:
            return self._with_missing(rows, followed)
        self._skipped += len(followed)
        self._first_skipped = self._first_skipped or int(next(iter(followed), 0))
        return rows

    def _with_missing(self, rows: Records, lines: IntArray) -> Records:
        if not len(lines):
            return rows
        before, filler = np.searchsorted(rows.lines, lines), self._missing_row
        data = np.insert(rows.data, np.repeat(rows.bounds[before], len(filler)), np.tile(filler, len(lines)))
        lengths = np.insert(np.diff(rows.bounds), before, len(filler))
        return Records(data, np.concatenate([[0], np.cumsum(lengths)]), np.insert(rows.lines, before, lines))

    def _refuse_excess(self, records: Records, rows: Records) -> None:
        self._excess_lines += len(records) - 2 * len(rows)
        self._excess_bytes += len(records.data) - 2 * len(rows.data)
        if self._excess_lines > _MAX_EXCESS_LINES or self._excess_bytes > _MAX_EXCESS_BYTES:
            limit = f"{_MAX_EXCESS_LINES:,} lines or {_MAX_EXCESS_BYTES >> 20} MB"
            raise DataError(f"{self._name}: empty lines exceed the rows by over {limit}, the limit. Remove them.")


def _holds_only(records: Records, filler: bytes) -> BoolArray:
    """The first and last bytes rule out nearly all records."""
    data, starts, stops = records.data, records.bounds[:-1], records.bounds[1:]
    suspects = _among(data[starts], filler) & _among(data[np.maximum(stops - 2, starts)], filler)
    if not suspects.any():
        return suspects
    is_value = np.frombuffer(data.tobytes().translate(bytes(byte not in filler for byte in range(256))), bool)
    return ~np.logical_or.reduceat(is_value, starts)


def _without(records: Records, dropped: BoolArray) -> Records:
    if not dropped.any():
        return records
    lengths = np.diff(records.bounds)
    bounds = np.concatenate([[0], np.cumsum(lengths[~dropped])])
    return Records(records.data[np.repeat(~dropped, lengths)], bounds, records.lines[~dropped])
