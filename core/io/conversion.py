"""Cells to numbers, dates and levels, under formats that are known. Training and prediction both read through here."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from linfit.io.cells import (
    CellError,
    Text,
    by_shape,
    declared_kind,
    digits_at,
    is_text,
    located,
    one_of,
    pick,
    refuse_unless_flat,
    text_array,
    text_of,
    unmerged_text,
)
from linfit.io.dates import Times, date_error, on_clock, order_of, out_of_season, read_times, zone_name
from linfit.io.formats import LOCAL, ColumnFormat, OwnMissingFormat, ReadOptions
from linfit.io.levels import (
    MISSING_WORDS,
    Vocabulary,
    match_duration,
    missing_numbers,
    missing_test,
    seconds_of,
    tidy,
)
from linfit.io.numbers import NumberReader
from linfit.io.typed import typed_numbers, typed_times
from linfit.models.base.arrays import FloatArray
from linfit.models.base.dates import MICROSECONDS_PER_DAY
from linfit.models.base.errors import DataError
from linfit.models.base.frame import MISSING, Column, Frame, Where

_LEVELS_REMEMBERED = 2**16
_YEARS_1_TO_9999 = (-719_162, 2_932_897)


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
