"""Columns that come with a type, from a data frame or Parquet: what their values mean, and one type for many files."""

import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from linfit.io.cells import (
    TICKS_PER_SECOND,
    Chunk,
    Request,
    array_of,
    floats_of,
    is_flat,
    is_text,
    mask_of,
    matches,
    plain,
    text_array,
    text_of,
    values_of,
)
from linfit.io.dates import Times, times_in, zone_name
from linfit.io.formats import Names
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import DataError
from linfit.models.base.options import level_of

# The powers of ten that a double holds exactly.
_POWERS = np.array([float(10**k) for k in range(23)])
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def is_data_frame(data: Any) -> bool:
    """Whether it has named columns: pandas, a lazy frame, or anything that exports an Arrow stream of rows."""
    is_one_column = isinstance(data, pa.ChunkedArray) or type(data).__name__ == "Series"
    return not is_one_column and (_is_lazy(data) or hasattr(type(data), "__arrow_c_stream__"))


def _is_lazy(data: Any) -> bool:
    return hasattr(type(data), "collect_schema") and hasattr(type(data), "collect")


def in_memory(frame: Any) -> Any:
    """A pandas data frame as it is, and any other as an Arrow table. A stream can be read only once."""
    if not is_data_frame(frame):
        raise DataError(f"Columns are matched by name, so give a data frame or a path, not {type(frame).__name__}.")
    if isinstance(frame, pa.Table) or hasattr(type(frame), "iloc"):
        return frame
    try:
        return pa.RecordBatchReader.from_stream(_collected(frame)).read_all()
    except pa.ArrowException as error:
        raise DataError(f"The data frame cannot be read through Arrow: {str(error)[:200]!r}.") from None


def _collected(frame: Any) -> Any:
    frame = frame.collect() if _is_lazy(frame) else frame
    if type(frame).__module__.startswith("polars."):
        # Arrow has no integers of 128 bits. Its decimals hold all but the largest, which can only be codes.
        polars = sys.modules["polars"]
        for name in [name for name, kind in frame.schema.items() if str(kind).endswith("Int128")]:
            if ((column := frame[name]).cast(float).abs().max() or 0) < 1e37:
                column = column.cast(polars.Decimal(38, 0))
            else:
                # Polars 1.20 cannot cast them to text.
                column = polars.Series(name, [None if code is None else str(code) for code in column.to_list()])
            frame = frame.with_columns(column)
    return frame


class DataFrameFile:
    name = "The data frame"

    def __init__(self, frame: Any) -> None:
        self._frame = frame = in_memory(frame)
        names = frame.column_names if isinstance(frame, pa.Table) else np.asarray(frame.columns, dtype=object)
        self.names = Names(self.name, list(map(str, names)), exact_first=True)
        self.rows_hint = len(frame)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        columns = {name: self._column(self.names.position(name)) for name in request.names}
        columns |= {name: _as_feature(columns[name]) for name in request.features}
        yield Chunk(columns, len(self._frame), lambda row: f"{self.name}, at position {row}")

    def digest(self) -> str:
        """SHA-256 of the names and values, however the rows are split into chunks."""
        digest = hashlib.sha256(repr(self.names.all).encode())
        for cells in map(self._column, range(len(self.names.all))):
            if is_flat(cells.type):
                text = text_of(cells)
                digest.update(repr(text.values).encode() + text.codes.tobytes())
        return digest.hexdigest()

    def _column(self, position: int) -> pa.ChunkedArray:
        frame = self._frame
        cells = frame.column(position) if isinstance(frame, pa.Table) else _from_pandas(frame.iloc[:, position])
        if pa.types.is_interval(cells.type):
            return pa.chunked_array(list(map(_interval_lengths, cells.chunks)), pa.duration("us"))
        return cells


def _as_feature(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A boolean is 0 or 1, with one coefficient. Digits are codes, since any loader would have made numbers of them."""
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.int8())
    if is_text(cells.type) and all(text.isdecimal() for text in cells[:20].to_pylist() if text) and _all_digits(cells):
        return plain(cells).dictionary_encode()
    return cells


def _all_digits(cells: pa.ChunkedArray) -> bool:
    return bool(matches(text_of(cells).distinct, r"\d*").all())


def _from_pandas(series: Any) -> pa.ChunkedArray:
    """Column by column, since pandas' own export fails as a whole on one column of mixed values."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
        return pa.chunked_array([pa.array(series.to_numpy(np.float64 if series.dtype.itemsize > 8 else None))])
    if series.dtype.name.startswith(("period", "Sparse")):
        series = series.dt.to_timestamp() if series.dtype.name.startswith("period") else series.sparse.to_dense()
    try:
        cells = pa.array(series)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        cells = None
    if cells is not None and series.dtype == object and getattr(cells.type, "tz", None):
        # Arrow would put every time in the zone of the first.
        cells = cells if len({moment.tzinfo for moment in series.dropna()}) == 1 else None
    if cells is None or "interval" in str(cells.type):
        # Mixed values, and those that Arrow has no flat type for, are read as a CSV file would spell them.
        pairs = zip(series, series.isna(), strict=True)
        cells = text_array("" if is_missing else level_of(value) for value, is_missing in pairs)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def typed_numbers(cells: pa.ChunkedArray) -> FloatArray:
    """With a duration in seconds, and NaN for a missing value."""
    if pa.types.is_duration(cells.type):
        ticks, per_second = cells.cast(pa.int64()), TICKS_PER_SECOND[cells.type.unit]
        if cells.type.unit != "ns":
            return floats_of(ticks) / per_second
        # A double has no room for the nanoseconds of 105 days, and rounding twice would differ from other units.
        microseconds = floats_of(cells.cast(pa.duration("us"), safe=False).cast(pa.int64()))
        return np.where(np.abs(microseconds) < 2**53 / 1000, floats_of(ticks) / per_second, microseconds / 1e6)
    if pa.types.is_float32(cells.type):
        return as_shown(floats_of(cells).astype(np.float32))
    # Decimals go by way of text, which rounds correctly where pyarrow's own cast does not.
    return floats_of(plain(cells) if pa.types.is_decimal(cells.type) else cells)


def as_shown(singles: FloatArray) -> FloatArray:
    """For each float32, the double nearest to its shortest decimal. This is several times faster than by text.

    A float32 0.4 is really 0.4000000059, so a rule `x > 0.4` would hold for it but not for the same cell in CSV.
    """
    values = singles.astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        exponents = np.floor(np.log10(np.abs(values)))
    is_usual = (exponents >= -14) & (exponents <= 5)
    unusual = np.flatnonzero(np.isfinite(exponents) & ~is_usual)
    values[unusual] = singles[unusual].astype(str).astype(np.float64)
    rows = np.flatnonzero(is_usual)
    # Six digits show any decimal that has no more than that, and nine show every float32.
    for digits in range(6, 10):
        scales = _POWERS.take((digits - 1 - exponents[rows]).astype(np.intp))
        rounded = np.rint(values[rows] * scales) / scales
        fits = rounded.astype(np.float32) == singles[rows]
        values[rows[fits]] = rounded[fits]
        rows = rows[~fits]
    return values


def typed_times(cells: pa.ChunkedArray) -> Times:
    moments = (cells.cast(pa.timestamp("ms")) if pa.types.is_date(cells.type) else cells).combine_chunks()
    ticks, per_second = values_of(moments, np.int64), TICKS_PER_SECOND[moments.type.unit]
    microseconds = ticks // 1000 if per_second > 10**6 else ticks * (1e6 / per_second)
    return times_in(np.where(mask_of(moments.is_null()), np.nan, microseconds), moments.type.tz)


def joined(pieces: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column from the pieces of several files, which may store it in different types."""
    if nested := [piece for piece in pieces if not is_flat(piece.type)]:
        pieces = [piece for piece in pieces if piece.type == nested[0].type]
    # A writer has to guess the type of a column in which all is missing.
    kind = common_type([piece.type for piece in pieces if piece.null_count < len(piece)] or [pieces[0].type])
    return pa.chunked_array([chunk for piece in pieces for chunk in _as_type(piece, kind).chunks], kind)


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """A type in which the values of each keep their meaning. Text always does."""
    types = pa.types
    if len(set(kinds)) == 1:
        return kinds[0]
    if all(map(types.is_duration, kinds)):
        return max(kinds, key=lambda kind: TICKS_PER_SECOND[kind.unit])
    if all(getattr(kind, "tz", None) for kind in kinds):
        # UTC is what a writer puts that keeps no zone.
        if len(zones := {zone_name(kind.tz) for kind in kinds} - {"UTC"}) <= 1:
            return pa.timestamp("us", zones.pop() if zones else "UTC")
    elif all(map(types.is_dictionary, kinds)):
        return pa.dictionary(pa.int32(), pa.large_string())
    fractional = [kind for kind in kinds if not types.is_integer(kind)]
    return pa.float64() if fractional and all(map(types.is_floating, fractional)) else pa.large_string()


def _as_type(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if cells.type == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells), kind)])
    if kind == pa.float64():
        values = typed_numbers(cells)
        return pa.chunked_array([array_of(values, np.isnan(values))])
    if is_text(kind) and pa.types.is_duration(cells.type):
        text = text_of(cells)
        return pa.chunked_array([text.distinct.cast(kind).take(array_of(text.codes))])
    if pa.types.is_dictionary(kind):
        return plain(cells).cast(pa.large_string()).dictionary_encode()
    return plain(cells).cast(kind, safe=False)


def recorded_types(schema: pa.Schema) -> dict[str, str]:
    """What pandas or Spark says of those columns of a Parquet file that Arrow takes for plain numbers."""
    metadata, recorded = schema.metadata or {}, {}
    with suppress(ValueError, LookupError, TypeError):
        for column in json.loads(metadata[b"pandas"])["columns"]:
            is_categorical = column["pandas_type"] == "categorical"
            recorded[column["field_name"]] = "categorical" if is_categorical else str(column["numpy_type"])
    with suppress(ValueError, LookupError, TypeError):
        for column in json.loads(metadata[b"org.apache.spark.sql.parquet.row.metadata"])["fields"]:
            recorded[column["name"]] = str(column["type"])
    for field in schema:
        if field.metadata and field.metadata.get(b"ARROW:extension:name") == b"pandas.period":
            recorded[field.name] = f"period[{json.loads(field.metadata[b'ARROW:extension:metadata'])['freq']}]"
    return recorded


def as_recorded(cells: pa.Array, recorded: str) -> pa.Array:
    """The cells in the type that their writer meant. Parquet's own interval type is recorded as `interval`."""
    stored = getattr(cells, "storage", cells)
    if recorded.startswith("period[") and stored.type == pa.int64():
        return _period_starts(stored, recorded.removeprefix("period[").removesuffix("]"))
    if recorded == "interval" and cells.type == pa.binary(12):
        return _interval_lengths(cells)
    if recorded.startswith("interval ") and cells.type == pa.int64():
        return cells.view(pa.duration("us"))
    is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    return cells.dictionary_encode() if recorded == "categorical" and is_number else cells


def _period_starts(periods: pa.Array, frequency: str) -> pa.Array:
    """pandas stores a period as a count of such periods since 1970."""
    counts = values_of(periods, np.int64)
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in ("Q", "Y", "A"):
        counts, unit = counts * (3 if unit == "Q" else 12) + _MONTHS.index(end or "DEC") - 11, "M"
    elif unit == "W":
        counts, unit = counts * 7 + _WEEKDAYS.index(end or "SUN") - 10, "D"
    elif unit == "B":
        counts, unit = counts + (counts + 3) // 5 * 2, "D"
    missing = mask_of(periods.is_null())
    starts = np.where(missing, 0, counts).astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]").astype("datetime64[us]")
    return array_of(starts.view(np.int64), missing).view(pa.timestamp("us"))


def _interval_lengths(intervals: pa.Array) -> pa.Array:
    """Arrow's or Parquet's intervals as durations. As in SQL, a year is 365.25 days and a month is 30."""
    is_arrow = pa.types.is_interval(intervals.type)
    parts = values_of(intervals, np.dtype("<i4,<i4,<i8" if is_arrow else "<u4,<u4,<u4"))
    months, days, rest = (parts[name].astype(np.int64) for name in ("f0", "f1", "f2"))
    hours: IntArray = 24 * days + 8766 * np.trunc(months / 12).astype(np.int64) + 720 * np.fmod(months, 12)
    microseconds = hours * 3_600_000_000 + (rest // 1000 if is_arrow else rest * 1000)
    return array_of(microseconds, mask_of(intervals.is_null())).view(pa.duration("us"))
