"""Lines that hold no value: each is either skipped, with a note, or a row of missing values."""

from collections.abc import Iterable, Iterator

import numpy as np

from linfit.io.records import Records, among
from linfit.models.base.arrays import BoolArray, IntArray
from linfit.models.base.errors import DataError, Note, counted

# By how much empty lines may outweigh the rows. A spreadsheet may be saved with a million of them at its end.
_MAX_EXCESS_LINES = 2_000_000
_MAX_EXCESS_BYTES = 256 << 20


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
    suspects = among(data[starts], filler) & among(data[np.maximum(stops - 2, starts)], filler)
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
