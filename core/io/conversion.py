"""Cells to numbers, dates and levels, under formats that are known. Training and prediction both read through here."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.cells import (
    CellError,
    Text,
    by_shape,
    declared_kind,
    digits_at,
    floats_of,
    is_text,
    located,
    mask_of,
    matches,
    one_of,
    pick,
    refuse_unless_flat,
    shapes_of,
    text_array,
    text_of,
    unmerged_text,
)
from linfit.io.dates import (
    MICROSECONDS_PER_DAY,
    Times,
    date_error,
    on_clock,
    order_of,
    out_of_season,
    read_times,
    zone_name,
)
from linfit.io.formats import LOCAL, ColumnFormat, OwnMissingFormat, ReadOptions
from linfit.io.levels import (
    BOOLEANS,
    MISSING_WORDS,
    Vocabulary,
    match_duration,
    missing_numbers,
    missing_test,
    seconds_of,
    tidy,
)
from linfit.io.typed import typed_numbers, typed_times
from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import MISSING, Column, Frame

_LEVELS_REMEMBERED = 2**16
_YEARS_1_TO_9999 = (-719_162, 2_932_897)

Where = Callable[[int], str]
OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "decimal point", ",": "decimal comma"}
_SPACE = "[ \u00a0\u2009\u202f]"
_UNIT = "[$€£¥₹₩₽₺₪%]"
_GROUPING = "[ \u00a0\u2009\u202f'’]"
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_PLAIN = r"[-+.\w()]*"  # the letters that pyarrow may take for a number
_UNITS = ((f"^([-+−(]?){_UNIT}{_SPACE}*", r"\1"), (rf"{_SPACE}*{_UNIT}(\)?)$", r"\1"))
_NEGATIVES = ((r"[−–]", "-"), (r"^\(([^-+]*)\)$", r"-\1"), (r"^([^-+]+)-$", r"-\1"))
_SET_DECIMAL = (
    "Add --set data.read.decimal=, if the decimal mark is a comma, or --set data.read.decimal=. if it is a point."
)
_NOT_A_NUMBER = (
    "which is not a number. Correct the cell, or remove the line if it holds units or totals. "
    "A code for a missing value belongs in data.read.missing, and a categorical column in data.categorical."
)

# Loose on purpose: a column of these is meant as numbers, so a malformed one is an error and not a level.
_LOOKS_NUMERIC = (
    rf"[-+−–(]?{_UNIT}?{_SPACE}?[-+−–]?(\d+([.,]\d*)?|[.,]\d+|\d{{1,3}}(([.,]|{_GROUPING})\d\d)*"
    rf"(([.,]|{_GROUPING})\d{{3}})+([.,]\d+)?)([eE][-+−]?\d+)?{_SPACE}?{_UNIT}?[-)]?|[-+]?(?i:inf|infinity)"
)


def looks_numeric(text: str) -> bool:
    return len(text) < 400 and bool(re.fullmatch(_LOOKS_NUMERIC, text))


class Converter:
    """Converts the chunks of one file. In training, all of a column's numbers must share its decimal mark."""

    def __init__(self, formats: Mapping[str, ColumnFormat], read: ReadOptions, training: bool = False) -> None:
        self._formats = formats
        self._read = read
        self._others: dict[ColumnFormat, Converter] = {
            format: Converter({}, replace(read, missing=format.missing))
            for format in formats.values()
            if isinstance(format, OwnMissingFormat)
        }
        self._numbers = NumberReader(read, training)
        self._is_missing = missing_test(read.missing)
        # Every chunk brings much the same levels.
        self._level = lru_cache(_LEVELS_REMEMBERED)(self._spell)
        infinite = [float(text) for text in map(tidy, read.missing) if text.lower() in ("inf", "-inf")]
        self._missing_numbers = missing_numbers(read.missing) + infinite

    def frame(self, cells: Mapping[str, pa.ChunkedArray], rows: int, where: Where) -> Frame:
        """Keys that share a format share its column."""
        distinct = dict.fromkeys(self._formats.values())
        columns = {own: self._others.get(own, self).column(cells[own.name], own, where) for own in distinct}
        return Frame({key: columns[format] for key, format in self._formats.items()}, rows)

    def column(self, cells: pa.ChunkedArray | Text, format: ColumnFormat, where: Where) -> Column:
        if format.kind == "date":
            format = self._with_settings(format)
        if isinstance(cells, Text):
            return self._from_text(cells, format, where)
        declared = declared_kind(cells.type)
        if declared == format.kind == "date":
            if zone_name(getattr(cells.type, "tz", None)) == format.zone:
                format = replace(format, zone=LOCAL, seasonal_zone="")  # they are on that clock already
            times = typed_times(cells)
            # Text names the cell that has to be refused.
            if not out_of_season(times, format).any():
                return self._checked(self._days(times, format), format, where)
        # A bare 12 could mean 12% or 1200%, so it is refused, by way of text.
        if declared == format.kind == "number" and format.unit != "%":
            values = typed_numbers(cells)
            is_bare = not pa.types.is_duration(cells.type)
            if not (is_bare and format.max_bare_seconds and (np.abs(values) > format.max_bare_seconds).any()):
                return self._checked(values, format, where)
        refuse_unless_flat(format.name, cells.type, where(0))
        if format.legacy and pa.types.is_duration(cells.type):
            cells = cells.cast(pa.int64())
        text = unmerged_text(cells) if format.kind == "number" and is_text(cells.type) else text_of(cells)
        return self._from_text(text, format, where)

    def _from_text(self, text: Text, format: ColumnFormat, where: Where) -> Column:
        if format.kind == "categorical":
            return self._levels(text, format)
        read = self._text_days if format.kind == "date" else self._seconds if format.duration else self._numbers.read
        with located(format.name, lambda value: where(text.first_row(value))):
            values = read(text.distinct, format)
        return self._checked(values[text.codes], format, where)

    def _checked(self, values: FloatArray, format: ColumnFormat, where: Where) -> Column:
        if format.kind == "number":
            for number in self._missing_numbers:
                values[values == number] = np.nan
            bad, fault = np.isinf(values), "an infinite number"
        else:
            # The last moment of 9999, which stands for "no end", may be rounded or moved into the next day.
            bad = (values < _YEARS_1_TO_9999[0] - 1) | (values >= _YEARS_1_TO_9999[1] + 1)
            fault = "a date outside the years 1 to 9999"
        if bad.any():
            place = where(int(bad.argmax()))
            raise DataError(f"{place}: column {format.name!r} has {fault}. Correct the cell, or empty it.")
        return Column(format.kind, values)

    def _levels(self, text: Text, format: ColumnFormat) -> Column:
        spelled = [self._level(value, format.vocabulary) for value in text.values]
        levels = tuple(sorted(set(spelled) - {""}))
        codes = {"": MISSING} | {level: code for code, level in enumerate(levels)}
        return Column("categorical", np.array([codes[level] for level in spelled], np.int32).take(text.codes), levels)

    def _spell(self, text: str, vocabulary: Vocabulary) -> str:
        return "" if self._is_missing(tidy(text)) else vocabulary.spell(text)

    def _seconds(self, texts: pa.Array, format: ColumnFormat) -> FloatArray:
        seconds = np.full(len(texts), np.nan)
        for shape, rows, letters in by_shape(texts):
            if duration := match_duration(shape):
                seconds[rows] = seconds_of(duration, digits_at(duration, letters))
        is_bare = np.isnan(seconds) | (one_of(texts, self._read.missing) if self._read.missing else False)
        seconds[is_bare] = self._numbers.read(pick(texts, is_bare), format)
        too_long = is_bare & (np.abs(seconds) > (format.max_bare_seconds or np.inf))
        if (too_long := too_long & ~np.isin(seconds, self._missing_numbers)).any():
            raise CellError(
                texts[int(too_long.argmax())].as_py(),
                "which as seconds is far longer than any duration in training, so it may be in another unit. "
                "Write durations as 26:03:04 or PT90S, or keep their type in Parquet.",
            )
        return seconds

    def _with_settings(self, format: ColumnFormat) -> ColumnFormat:
        """What the user states about dates outranks what training saw."""
        read = self._read
        return replace(
            format,
            date_format=read.date_format or format.date_format,
            date_order=order_of(read.date_format or "") or format.date_order,
            first_year=read.first_year or format.first_year,
            zone=read.time_zone or format.zone,
            seasonal_zone="" if read.time_zone else format.seasonal_zone,
        )

    def _text_days(self, texts: pa.Array, format: ColumnFormat) -> FloatArray:
        times = read_times(texts, format)
        if self._read.missing:
            times.clock[one_of(texts, self._read.missing)] = np.nan
        unread = ~np.isfinite(times.clock)
        for text in text_of(pa.chunked_array([pick(texts, unread)])).values:
            if text.strip().lower() not in MISSING_WORDS and not self._is_missing(tidy(text)):
                raise date_error(text, format)
        if (unclear := out_of_season(times, format)).any():
            raise CellError(
                texts[int(unclear.argmax())].as_py(),
                f"which has two readings: training saw only {format.zone}, and the clocks may have changed since. "
                f"Name the zone, as in --set data.read.time_zone={format.seasonal_zone} (or {format.zone}).",
            )
        return self._days(times, format)

    def _days(self, times: Times, format: ColumnFormat) -> FloatArray:
        days = on_clock(times, format.zone) / MICROSECONDS_PER_DAY
        if self._read.missing and not format.legacy:
            days[np.isin(times.clock, read_times(text_array(self._read.missing), format).clock)] = np.nan
        return days


def _pattern(decimal: str) -> str:
    """Every number that can be written with this decimal mark. Indian grouping is 12,34,567."""
    point, group = re.escape(decimal), re.escape(OTHER_MARK[decimal])
    whole = rf"\d+|[1-9]\d{{0,2}}(({group}\d{{3}})+|({_GROUPING}\d{{3}})+)|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(({whole})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"


class Spellings:
    """The texts of a column of numbers, and the ways in which each can be read."""

    def __init__(self, texts: pa.Array, missing: Sequence[str]) -> None:
        self.texts = texts
        shapes = shapes_of(texts, leading_zeros=True)
        self._shapes, self._codes = pc.utf8_trim_whitespace(shapes.distinct), shapes.codes.astype(np.intp)
        self._trimmed = texts if self._shapes.equals(shapes.distinct) else pc.utf8_trim_whitespace(texts)
        self.missing = one_of(self._shapes, MISSING_WORDS)[self._codes]
        if missing:
            self.missing |= one_of(texts, missing)

    def match(self, pattern: str) -> BoolArray:
        """The texts, other than missing values, whose trimmed shape matches."""
        return self._spread(matches(self._shapes, pattern))

    def _spread(self, of_shapes: BoolArray) -> BoolArray:
        return of_shapes.take(self._codes) & ~self.missing if of_shapes.any() else np.zeros_like(self.missing)

    @cached_property
    def plain(self) -> FloatArray | None:
        """The values, if all are written as a program would write them."""
        if not (self.match(_PLAIN) | self.missing).all():
            return None
        values = np.full(len(self.texts), np.nan)
        with suppress(pa.ArrowInvalid):
            values[~self.missing] = floats_of(pick(self._trimmed, ~self.missing))
            return values
        return None

    @cached_property
    def _bare(self) -> pa.Array:
        """The shapes without currency or percent signs, and with any minus in front."""
        shapes = self._shapes
        if not matches(shapes, r"[-+]?[\d.,]*").all():
            for pattern, replacement in (*_UNITS, *_NEGATIVES):
                shapes = pc.replace_substring_regex(shapes, pattern, replacement)
        return shapes

    @cached_property
    def readable(self) -> dict[str, BoolArray]:
        return {mark: self._spread(matches(self._bare, _pattern(mark))) for mark in OTHER_MARK}

    @cached_property
    def ambiguous(self) -> BoolArray:
        return self._spread(matches(self._bare, _TWO_READINGS))

    def proves(self, mark: str) -> BoolArray:
        """The texts that are numbers only if this is the decimal mark."""
        return self.readable[mark] & ~self.readable[OTHER_MARK[mark]]

    def holds(self, sign: str) -> BoolArray:
        return self._spread(mask_of(pc.match_substring(self._shapes, sign)))

    def shared_unit(self) -> str:
        """The currency or percent sign on more than half of the values, if any."""
        marked = self.match(f".*{_UNIT}.*")
        return re.findall(_UNIT, self.first(marked))[0] if 2 * marked.sum() > (~self.missing).sum() else ""

    def first(self, mask: BoolArray) -> str:
        return self.texts[int(mask.argmax())].as_py()

    def refuse(self, mask: BoolArray, problem: str) -> None:
        if mask.any():
            raise CellError(self.first(mask), problem)

    def values(self, mark: str, mask: BoolArray) -> FloatArray:
        """Of texts that are readable with this decimal mark."""
        texts, codes = pick(self._trimmed, mask), self._codes[mask]
        in_use = pick(self._shapes, np.bincount(codes, minlength=len(self._shapes)) > 0)
        signs = set("".join(in_use.to_pylist())) - set("01eE-")
        # The decimal mark comes last, so that the point which it becomes is not removed.
        for sign in sorted(signs, key=lambda sign: sign == mark):
            if (plain := {mark: ".", "−": "-", "–": "-"}.get(sign, "")) != sign:
                texts = pc.replace_substring(texts, sign, plain)
        sizes = floats_of(pc.ascii_rtrim(texts, "-") if matches(in_use, r".*[-−–]\D*").any() else texts)
        is_negative = matches(self._bare, "-.*")
        return np.copysign(sizes, np.where(is_negative, -1.0, 1.0).take(codes))


def proven_mark(spellings: Spellings, read: ReadOptions) -> str:
    """The decimal mark that more of a column's values need, or empty if none needs one."""
    needs = spellings.proves if read.groups_by_mark else spellings.holds
    points, commas = (int(needs(mark).sum()) for mark in ".,")
    return "," if commas > points else "." if points else ""


def learn_number(name: str, spellings: Spellings, mark: str) -> ColumnFormat:
    """The format of a column, given the decimal mark that the settings, the column or its file show, if any."""
    if not mark:
        spellings.refuse(spellings.ambiguous & spellings.holds(","), _two_readings())
    mark = mark or "."
    thousands = OTHER_MARK[mark] if spellings.holds(OTHER_MARK[mark]).any() else ""
    return ColumnFormat(name, "number", decimal=mark, thousands=thousands, unit=spellings.shared_unit())


def _two_readings(reason: str = "") -> str:
    return f"which has two readings{reason}. {_SET_DECIMAL}"


class NumberReader:
    """Reads the numbers of one file, each by itself.

    A value with two readings follows the format. That would be wrong for a file written the other way, so the
    reader remembers what it has assumed and what the file has shown, and refuses once the two conflict.
    """

    def __init__(self, read: ReadOptions, training: bool) -> None:
        self._read = read
        self._strict = training or bool(read.decimal_mark)
        # Columns that had one decimal mark in training speak for each other.
        self._shown: dict[str, set[str]] = defaultdict(set)
        self._assumed: dict[str, set[str]] = defaultdict(set)

    def read(self, texts: pa.Array, format: ColumnFormat) -> FloatArray:
        spellings = Spellings(texts, self._read.missing)
        mark = self._read.decimal_mark or format.decimal
        if self._strict and mark == "." and format.unit != "%" and spellings.plain is not None:
            return spellings.plain
        if format.takes_booleans and (spellings.match(f"(?i){'|'.join(BOOLEANS)}") | spellings.missing).all():
            return np.where(spellings.missing, np.nan, spellings.match("(?i)true"))
        self._check(spellings, format)
        uses_comma = self._stated_commas(spellings, mark) if self._strict else self._commas(spellings, format)
        values = np.full(len(texts), np.nan)
        for mark, mask in ((",", uses_comma), (".", ~uses_comma & ~spellings.missing)):
            if mask.any():
                values[mask] = spellings.values(mark, mask)
        return values

    def _check(self, spellings: Spellings, format: ColumnFormat) -> None:
        readable = spellings.readable["."] | spellings.readable[","]
        has_unit = spellings.match(f".*{_UNIT}.*")
        if format.unit:
            has_unit &= ~spellings.holds(format.unit)
        spellings.refuse((~readable | has_unit) & ~spellings.missing, _NOT_A_NUMBER)
        if format.unit == "%":
            problem = "but the column's numbers are percentages. Write it with a percent sign."
            spellings.refuse(~spellings.holds("%") & ~spellings.missing, problem)

    def _stated_commas(self, spellings: Spellings, mark: str) -> BoolArray:
        source = "data.read asks for" if self._read.decimal_mark else "other numbers in the column have"
        spellings.refuse(spellings.proves(OTHER_MARK[mark]), f"but {source} a {_MARK_NAMES[mark]}. Write all one way.")
        return ~spellings.missing & (mark == ",")

    def _commas(self, spellings: Spellings, format: ColumnFormat) -> BoolArray:
        if not self._read.groups_by_mark:
            return spellings.proves(",") | (spellings.ambiguous & spellings.holds(","))
        with_comma = spellings.ambiguous & spellings.holds(",")
        with_point = spellings.ambiguous & ~with_comma
        shown, assumed = self._shown[format.decimal], self._assumed[format.decimal]
        shown.update(mark for mark in OTHER_MARK if spellings.proves(mark).any())
        if "," not in (format.decimal, format.thousands) and shown != {","}:
            spellings.refuse(with_comma, _two_readings(", and the training data had no such number"))
        # A lone point or comma is the decimal mark, unless training saw it between thousands.
        assumes_comma = (with_comma & (format.thousands != ",")) | (with_point & (format.thousands == "."))
        assuming = {",": assumes_comma, ".": spellings.ambiguous & ~assumes_comma}
        for mark, other in OTHER_MARK.items():
            if other in shown:
                spellings.refuse(assuming[mark], _two_readings(f", in a file that has a {_MARK_NAMES[other]}"))
            if other in assumed:
                doubt = f"here, but earlier numbers such as 1{other}234 were read with a {_MARK_NAMES[other]}"
                spellings.refuse(spellings.proves(mark), f"with a {_MARK_NAMES[mark]} {doubt}. {_SET_DECIMAL}")
        assumed.update(mark for mark in OTHER_MARK if assuming[mark].any())
        return spellings.proves(",") | assumes_comma
