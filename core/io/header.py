"""A file's columns, and finding a text file's header line and separator by the names that are asked for."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from linfit.io.cells import text_scalar
from linfit.io.formats import SPACES, Names, ReadOptions, name_key, positions_by_key
from linfit.io.records import R_SPACES, SPACED, field_separator, tabs_for_spaces
from linfit.models.base.errors import DataError, counted, listed

MAX_TITLE_LINES = 200
_SEPARATORS = (",", ";", "\t", "|", SPACES)
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*+([eE][-+]?\d+)?")
_SURROGATE = re.compile("[\udc80-\udcff]")
NOT_UTF8 = "is not UTF-8 text. Name the encoding, as in --set data.read.encoding=cp1252 (or utf-16)."


class FileColumns:
    """The columns that a file offers: two of one name are one if identical, and partition folders add their own."""

    def __init__(self, place: str, stored: Sequence[str], partition: Mapping[str, str]) -> None:
        self._place, self._stored = place, stored
        self._positions = positions_by_key(tuple(stored))
        added = {name: value for name, value in partition.items() if name_key(name) not in self._positions}
        self._partition = {name_key(name): value for name, value in added.items()}
        firsts = [name if self._positions[name_key(name)][0] == at else "" for at, name in enumerate(stored)]
        self.names = Names(place, [*firsts, *added])

    def positions(self, names: Iterable[str]) -> list[int]:
        """The stored columns that have to be read for these names."""
        return list(dict.fromkeys(position for name in names for position in self._positions.get(name_key(name), ())))

    def cells(self, name: str, stored: Callable[[int], pa.ChunkedArray], rows: int) -> pa.ChunkedArray:
        """The column of that name, given each stored column by its position."""
        if name_key(name) in self._partition:
            return pa.chunked_array([pa.repeat(text_scalar(self._partition[name_key(name)]), rows)])
        positions = self.positions([name])
        first, *twins = map(stored, positions)
        if not all(_same(first, twin) for twin in twins):
            shown = listed(f"{self._stored[position]!r} (column {position + 1})" for position in positions)
            raise DataError(f"{self._place}: column {name!r} is ambiguous: {shown} differ. Rename all but one.")
        return first


def _same(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    """NaN equals nothing, but its spelling does."""
    are_floats = pa.types.is_floating(first.type) and first.type == second.type
    return first.equals(second) or (are_floats and first.cast(pa.string()).equals(second.cast(pa.string())))


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # up to the last one that is not empty
    width: int  # fields in a row, counting empty ones at the end
    header_line: int  # 0 when there is none
    data_line: int
    data_offset: int


class EmptyFileError(DataError):
    pass


@dataclass(frozen=True)
class _Row:
    """A line as one separator would split it."""

    separator: str
    fields: list[str]
    start: int  # lines, counted from 0
    stop: int

    @property
    def filled(self) -> list[str]:
        """The fields up to the last one that is not empty."""
        return self.fields[: max((at + 1 for at, field in enumerate(self.fields) if field), default=0)]

    @property
    def numbers(self) -> list[bool]:
        return [bool(_NUMBER.fullmatch(field)) for field in self.filled]

    def count_of(self, keys: set[str]) -> int:
        return len(keys.intersection(map(name_key, self.fields)))


def fields_of(lines: Iterator[str], separator: str) -> tuple[list[str], int]:
    """The trimmed fields of the first record, and the number of lines that it takes."""
    if separator in SPACED:
        lines = (_decoded(tabs_for_spaces(line.encode(errors="surrogateescape"), separator)) for line in lines)
    reader = csv.reader(lines, delimiter=field_separator(separator), skipinitialspace=True)
    try:
        return [field.strip() for field in next(reader, [])], max(reader.line_num, 1)
    except csv.Error:  # a field too long to be a name
        return ["…"], 1


def _has_text(line: str) -> bool:
    return bool(line.strip(",; \t\r\n"))


def _decoded(line: bytes) -> str:
    return line.decode(errors="surrogateescape")


class _Head:
    """The first lines of a file."""

    def __init__(self, name: str, data: bytes, read: ReadOptions) -> None:
        self.name = name
        self.raw = [match[0] for match in itertools.islice(_LINE.finditer(data), MAX_TITLE_LINES + 2)]
        self.lines = list(map(_decoded, self.raw))
        hint = re.fullmatch(r'"?sep=([!#-~\t])"?\s*', self.lines[0]) if self.lines else None
        self.first = 1 if hint else 0
        likely = [hint[1] if hint else "", read.fallback.delimiter, *_SEPARATORS]
        self.separators = [read.delimiter] if read.delimiter else list(dict.fromkeys(filter(None, likely)))
        filled = (at for at in range(self.first, len(self.lines)) if _has_text(self.lines[at]))
        self.top = next(filled, -1)
        self._stated = (read.delimiter, read.fallback.delimiter)
        if SPACES in self.separators and self._is_from_r():
            self.separators[self.separators.index(SPACES)] = R_SPACES

    def _is_from_r(self) -> bool:
        """Whether the names are as write.table gives them, and leave no room for a date and its time apart."""
        if self.top < 0 or not re.fullmatch(r'"[^"]*"( "[^"]*")*\s*', self.lines[self.top]):
            return False
        header, below = self.row(self.top, SPACES), self.first_row(self.top + 1, R_SPACES)
        return bool(below and len(below.fields) >= len(header.fields) + self.lines[below.start].startswith('"1" '))

    def row(self, start: int, separator: str) -> _Row:
        fields, length = fields_of(iter(self.lines[start:]), separator)
        return _Row(separator, fields, start, start + length)

    def first_row(self, start: int, separator: str) -> _Row | None:
        rows = (self.row(at, separator) for at in range(start, len(self.lines)))
        return next((row for row in rows if row.filled), None)

    def splits(self, start: int) -> list[_Row]:
        """The line under each separator that could be the file's."""
        rows = [self.row(start, separator) for separator in self.separators]
        return [row for row in rows if row.filled and (row.separator not in SPACED or self._is_spaced(row))]

    def _is_spaced(self, row: _Row) -> bool:
        """Titles and names hold spaces too, so spaces separate only where nothing else does and the next row agrees."""
        if SPACES in self._stated:
            return True
        below = self.first_row(row.stop, row.separator)
        agrees = bool(below and len(below.fields) == len(row.fields)) or self.has_row_names(row)
        return agrees and not re.search("[,;|\t]", self.lines[row.start])

    def has_row_names(self, header: _Row) -> bool:
        """R's write.table starts each row with its name in quotes, and gives that column no place in the header."""
        below = self.first_row(header.stop, header.separator)
        if below is None or len(below.filled) != len(header.fields) + 1:
            return False
        quoted_names = header.separator[0].join(f'"{name}"' for name in header.fields)
        return self.lines[header.start].rstrip() == quoted_names and self.lines[below.start].startswith('"')

    def layout(self, row: _Row, names: list[str], is_header: bool) -> Layout:
        # Without a header, empty lines at the top are among the rows.
        start = row.stop if is_header else self.first
        below = self.first_row(start, row.separator)
        width = len(below.fields) if below and len(below.filled) <= len(names) <= len(below.fields) else len(names)
        if is_header and below and len(below.fields) == len(row.fields):
            width = len(row.fields)
        offset = sum(map(len, self.raw[:start]))
        return Layout(row.separator, names, width, row.start + 1 if is_header else 0, start + 1, offset)


def find_layout(
    name: str,
    data: bytes,
    read: ReadOptions,
    wanted: Sequence[str],
    optional: Sequence[str],
    partition: Mapping[str, str],
) -> Layout:
    """How the file that starts with `data` is laid out. It or its partition has the wanted columns, or this raises."""
    head = _Head(name, data, read)
    _refuse_unless_text(head)
    columns = list(read.columns or read.fallback.columns)
    keys = set(map(name_key, wanted))
    header = _find_header(head, keys, set(map(name_key, optional)))
    if columns and not _outranks_columns(header, keys, columns, stated=bool(read.columns)):
        layout = _without_header(head, columns)
        names = FileColumns(f"{name}, as data.read.columns names it,", columns, partition).names
        for column in wanted:
            names.position(column)
        return layout
    if _SURROGATE.search("".join(header.fields)):
        raise DataError(f"{name}:{header.start + 1}: this line {NOT_UTF8}")
    names = FileColumns(name, header.filled, partition).names
    advice = _advice(head, header) if wanted and not header.count_of(keys) else ""
    for column in wanted:
        names.position(column, advice)
    _refuse_data_above(head, header)
    return head.layout(header, ([""] if head.has_row_names(header) else []) + header.filled, is_header=True)


def _refuse_unless_text(head: _Head) -> None:
    if head.top < 0 and len(head.lines) > MAX_TITLE_LINES:
        raise DataError(f"{head.name} is empty in its first {MAX_TITLE_LINES} lines. Check the step that wrote it.")
    if head.top < 0:
        raise EmptyFileError(f"{head.name} is empty. Check the step that wrote it.")
    if head.raw[0].startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{head.name} is an old .xls spreadsheet, or has a password. Save it as plain .xlsx or CSV.")
    if head.raw[0].startswith(b"\xfd7zXZ"):
        raise DataError(f"{head.name} is compressed with xz, which is not read. Unpack it to a file or a pipe.")
    if b"\0" in head.raw[0]:
        raise DataError(f"{head.name} {NOT_UTF8}")


def _find_header(head: _Head, wanted: set[str], optional: set[str]) -> _Row:
    """The first line with the most wanted names. A title may hold a name too, so a wider line of words beats it."""
    probes = [re.split(r'["\r\n]', key)[0] for key in sorted(wanted or optional)[:20]]
    starts = range(head.first, min(len(head.lines), MAX_TITLE_LINES + 1))
    # A name in quotes may run over several lines.
    lines = {at: name_key(head.lines[at]) for at in starts}
    likely = [at for at, line in lines.items() if line.count('"') % 2 or any(probe in line for probe in probes)]
    rows = [row for at in likely for row in head.splits(at) if row.count_of(wanted or optional)]
    if not rows:
        rows = [row for at in starts[:20] for row in head.splits(at)] or [head.row(head.first, head.separators[0])]
        return max(rows, key=lambda row: (row.separator not in SPACED and len(row.filled) > 1, len(row.filled)))
    most = max(row.count_of(wanted) for row in rows)
    rows = [row for row in rows if row.count_of(wanted) == most]
    rivals = [row for row in rows if row.start == rows[0].start or _is_caption(head, rows[0], row)]
    return max(rivals, key=lambda row: len(row.filled))


def _is_caption(head: _Head, first: _Row, later: _Row) -> bool:
    """Whether a line with a wanted name is a title or a detail above a later header, and not a table's own."""
    words = set(map(name_key, filter(None, first.fields)))
    is_set_apart = not all(map(_has_text, head.lines[first.stop : later.start]))
    return not any(later.numbers) and (len(words) == 1 or (is_set_apart and later.count_of(words) == 1))


def _outranks_columns(header: _Row, wanted: set[str], columns: list[str], stated: bool) -> bool:
    """Whether the file has a header after all. Names from training yield to one more readily than stated ones."""
    keys = set(map(name_key, columns))
    if stated:
        return header.count_of(keys) == len(keys) == len(header.filled)
    return header.count_of(keys) > 1 or (header.count_of(wanted) > 0 and not any(header.numbers))


def _without_header(head: _Head, columns: list[str]) -> Layout:
    start = head.top
    rows = [head.row(start, separator) for separator in head.separators]
    for row in rows:
        if len(row.filled) <= len(columns) <= len(row.fields):
            return head.layout(row, columns, is_header=False)
    width = max(len(row.fields) for row in rows if row.separator not in SPACED or len(rows) == 1)
    raise DataError(
        f"{head.name}:{start + 1}: this row has {counted(width, 'field')}, but data.read.columns names "
        f"{len(columns):,}. List this file's columns there, or give the file a header line."
    )


def _advice(head: _Head, header: _Row) -> str:
    """What to do when no wanted name is found and the likely header is not one."""
    row = max([head.row(head.top, separator) for separator in head.separators], key=lambda row: sum(row.numbers))
    below = head.first_row(row.stop, row.separator)
    if any(row.numbers) and (below is None or below.numbers == row.numbers):
        return (
            f"Line {head.top + 1} looks like data. If the file has no header, name its {len(row.filled):,} columns in "
            "order, as in --set 'data.read.columns=[a, b, c]'."
        )
    if len(header.filled) == 1 and not re.fullmatch(r"[\w ]*", header.filled[0]):
        return f"Its header reads as one name, {header.filled[0][:80]!r}. If it holds several, set data.read.separator."
    return ""


def _refuse_data_above(head: _Head, header: _Row) -> None:
    """Lines above the header are skipped as titles, which must not happen to rows, as in a file that was sorted."""
    if header.start == head.first:
        return
    above, below = head.row(header.start - 1, header.separator), head.first_row(header.stop, header.separator)
    is_like_data = below.numbers == above.numbers if below else True
    if len(above.filled) == len(header.filled) and all(above.filled) and any(above.numbers) and is_like_data:
        raise DataError(
            f"{head.name}:{header.start + 1}: this is the header, but the line above it looks like data. "
            "Move the header to the top, or remove the lines above it."
        )
