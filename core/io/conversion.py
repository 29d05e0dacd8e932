"""Cells to typed columns, under formats that are already known. Training and prediction both read through here."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.arrow import floats_of, mask_of, one_of, pick, values_of
from linfit.io.cells import Text, declared_kind, is_text, located, plain, refuse_unless_flat, text_of, unmerged_text
from linfit.io.dates import MICROSECONDS_PER_DAY, order_of, read_date, usual_moments
from linfit.io.formats import ColumnFormat, ReadOptions
from linfit.io.levels import MISSING_WORDS, Vocabulary, missing_test, number_key, tidy
from linfit.io.numbers import NumberReader, as_shown
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import MISSING, Column, Frame

_TRIAL = 100
_LABELS_REMEMBERED = 2**16
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEARS_1_TO_9999 = (-719_162, 2_932_897)


class Converter:
    """Converts the chunks of one file. In training, all of a column's numbers must share its decimal mark."""

    def __init__(self, formats: Mapping[str, ColumnFormat], read: ReadOptions, training: bool = False) -> None:
        self._formats = formats
        self._read = read
        self._numbers = NumberReader(read, training)
        self._is_missing = missing_test(read.missing)
        # Every chunk brings much the same labels.
        self._label = lru_cache(_LABELS_REMEMBERED)(self._spell)
        numbers = (text for text in map(tidy, read.missing) if number_key(text) or text.lower() in ("inf", "-inf"))
        self._missing_numbers = [float(text.replace(",", ".")) for text in numbers]

    def frame(self, cells: Mapping[str, pa.ChunkedArray], rows: int, where: Callable[[int], str]) -> Frame:
        columns = {key: self.column(cells[format.name], format, where) for key, format in self._formats.items()}
        return Frame(columns, rows)

    def column(self, cells: pa.ChunkedArray | Text, format: ColumnFormat, where: Callable[[int], str]) -> Column:
        if not isinstance(cells, Text):
            # A bare 12 could mean 12% or 1200%, so it is refused, by way of text.
            if format.kind != "categorical" and format.unit != "%" and declared_kind(cells.type) == format.kind:
                values = _typed_numbers(cells) if format.kind == "number" else _typed_days(cells)
                return self._checked(values, format, where)
            refuse_unless_flat(format.name, cells.type, where(0))
            cells = unmerged_text(cells) if format.kind == "number" and is_text(cells.type) else text_of(cells)
        text = cells
        with located(format.name, lambda value: where(text.first_row(value))):
            if format.kind == "categorical":
                return self._labels(text, format)
            read = self._numbers.read if format.kind == "number" else self._days
            values = read(text.distinct, format)
        return self._checked(values[text.codes], format, where)

    def _checked(self, values: FloatArray, format: ColumnFormat, where: Callable[[int], str]) -> Column:
        if format.kind == "number":
            for number in self._missing_numbers:
                values[values == number] = np.nan
            bad, fault = np.isinf(values), "an infinite number"
        else:
            bad = (values < _YEARS_1_TO_9999[0]) | (values >= _YEARS_1_TO_9999[1])
            fault = "a date outside the years 1 to 9999"
        if bad.any():
            place = where(int(bad.argmax()))
            raise DataError(f"{place}: column {format.name!r} has {fault}. Correct the cell, or empty it.")
        return Column(format.kind, values)

    def _labels(self, text: Text, format: ColumnFormat) -> Column:
        spelled = [self._label(value, format.vocabulary) for value in text.values]
        labels = tuple(sorted(set(spelled) - {""}))
        codes = {"": MISSING} | {label: code for code, label in enumerate(labels)}
        return Column(
            "categorical", np.array([codes[label] for label in spelled], dtype=np.int32).take(text.codes), labels
        )

    def _spell(self, text: str, vocabulary: Vocabulary) -> str:
        return "" if self._is_missing(tidy(text)) else vocabulary.spell(text)

    def _days(self, texts: pa.Array, format: ColumnFormat) -> FloatArray:
        stated = self._read.date_format or ""
        pattern = stated or format.date_format
        if not pattern and not self._read.missing and (days := _iso_days(texts)) is not None:
            return days
        order = order_of(stated) or format.date_order

        moments = usual_moments(texts, pattern, order)
        rest = np.isnan(moments) | (one_of(texts, self._read.missing) if self._read.missing else False)
        others = text_of(pa.chunked_array([pick(texts, rest)]))

        def microseconds(value: str) -> float:
            is_missing = value.strip().lower() in MISSING_WORDS or self._is_missing(tidy(value))
            return np.nan if is_missing else read_date(value, pattern, order)

        moments[rest] = np.array([microseconds(value) for value in others.values], dtype=np.float64)[others.codes]
        return moments / MICROSECONDS_PER_DAY


def _iso_days(texts: pa.Array) -> FloatArray | None:
    """The dates, if pyarrow can parse them all."""
    filled = values_of(pc.binary_length(texts).cast(pa.int64()), np.int64) > 0
    days, texts = np.full(len(texts), np.nan), pick(texts, filled)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            # A cast is slow to fail, since it goes on to the end, so a few texts try it first.
            texts[:_TRIAL].cast(kind)
            days[filled] = _typed_days(pa.chunked_array([texts.cast(kind)]))
            return days
    return None


def _typed_numbers(cells: pa.ChunkedArray) -> FloatArray:
    if pa.types.is_duration(cells.type):
        return floats_of(cells.cast(pa.int64())) / _TICKS_PER_SECOND[cells.type.unit]
    if pa.types.is_float32(cells.type):
        return as_shown(floats_of(cells).astype(np.float32))
    # Decimals go by way of text, which rounds correctly where pyarrow's own cast does not.
    return floats_of(plain(cells) if pa.types.is_decimal(cells.type) else cells)


def _typed_days(cells: pa.ChunkedArray) -> FloatArray:
    moments = (cells.cast(pa.timestamp("ms")) if pa.types.is_date(cells.type) else cells).combine_chunks()
    ticks, per_second = values_of(moments, np.int64), _TICKS_PER_SECOND[moments.type.unit]
    microseconds = ticks // 1000 if per_second > 10**6 else ticks * (1e6 / per_second)
    return np.where(mask_of(moments.is_null()), np.nan, microseconds / MICROSECONDS_PER_DAY)
