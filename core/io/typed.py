"""Columns that come with a type, from Parquet or a data frame: what their values mean, and one type for many files."""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from linfit.io.arrow import array_of, floats_of, mask_of, values_of
from linfit.io.cells import TICKS_PER_SECOND, is_flat, is_text, plain, text_of
from linfit.io.zones import Times, times_in, zone_name
from linfit.models.base.arrays import FloatArray, IntArray

# The powers of ten that a double holds exactly.
_POWERS = np.array([float(10**k) for k in range(23)])
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def typed_numbers(cells: pa.ChunkedArray) -> FloatArray:
    """With a duration in seconds, and NaN for a missing value."""
    if pa.types.is_duration(cells.type):
        return floats_of(cells.cast(pa.int64())) / TICKS_PER_SECOND[cells.type.unit]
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
    if pa.types.is_interval(cells.type) or (recorded == "interval" and cells.type == pa.binary(12)):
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
