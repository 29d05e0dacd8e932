"""Time zones, and dates written as text.

A date column has one clock, and its values are what that clock shows. So midnight at +05:30 is a Sunday's first hour,
a plain date needs no zone, and the same instant written in UTC is moved back onto the clock.
"""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.cells import (
    LONGEST,
    CellError,
    array_of,
    by_shape,
    bytes_of,
    digits_at,
    floats_of,
    matches,
    pick,
    shapes_of,
    text_array,
    text_from_bytes,
    text_of,
    values_of,
)
from linfit.io.formats import LOCAL, ColumnFormat
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.dates import MICROSECONDS_PER_DAY, MONTHS, SECONDS_PER_DAY
from linfit.models.base.errors import DataError

MINUTE = 60_000_000  # microseconds

# Text holds offsets and no zone. Here is one zone for each usual rule of daylight saving.
_DAYLIGHT_SAVING = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Atlantic/Azores", "Asia/Jerusalem", "Africa/Cairo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Halifax", "America/St_Johns", "America/Santiago", "America/Sao_Paulo", "America/Mexico_City"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = {name.lower()[:cut]: month for month, name in enumerate(MONTHS, 1) for cut in (3, 4, 9)}
_MONTHS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
# Patterns are left as text, so that a run without dates compiles none.
_ONE_READING = (
    r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(/\d{4}-\d\d-\d\d)?",  # pandas writes a week's end too
    r"(?P<year>(19|20)\d\d)[-/](?P<month>\d\d)",
    r"(?P<year>(19|20)\d\d)(?P<month>q[1-4])",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
    rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
)
# With points and a short year it takes six digits, so that version 1.2.10 is no date.
_DAY_AND_MONTH = r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)"
_OFFSET = r"(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>[01]\d):?(?P<zone_minutes>[0-5]\d)?)?$"
_TIME = (
    r"(?:t|,?\s+)(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,6})\d{0,3})?)?"
    rf"\s?(?P<half>[ap]m)?\s?{_OFFSET}"
)
# Values of `date_format` that tell only the order of day and month, since the spellings above cover them.
_USUAL_PATTERN = (
    r"(%d\W%[mbB]\W%[Yy]|%m\W%d\W%[Yy]|%[bB] %d,? %Y|%Y\W%m\W%d)"
    r"((T|,? )(%H:%M(:%S(\.%f)?)?|%I:%M(:%S)? ?%p)( ?%z|Z)?)?"
)
_UNKNOWN_CENTURY = math.inf
_SET_ORDER = "Say how dates are written, with --set data.read.date_format=%d/%m/%Y or %m/%d/%Y."


class Times(NamedTuple):
    """Both in microseconds. An instant is its clock reading less its offset."""

    clock: FloatArray  # since 1970 began on that clock; NaN where there is no time
    offsets: FloatArray  # ahead of UTC; NaN where none is stated


def times_in(instants: FloatArray, zone: str | None) -> Times:
    """Instants as a zone's clock shows them. With no zone, they are clock readings already."""
    offsets = _offsets_in(zone, instants) if zone else np.full(len(instants), np.nan)
    return Times(instants + offsets if zone else instants, offsets)


def on_clock(times: Times, zone: str) -> FloatArray:
    """What the zone's clock shows at each time. One with no offset is taken to be on that clock."""
    moves = ~np.isnan(times.offsets)
    if zone in ("", LOCAL) or not moves.any():
        return times.clock
    fixed = _fixed_offset(zone)
    if fixed is not None and (times.offsets == fixed).all():
        return times.clock
    if fixed:
        # Training saw one season, and the clocks have changed since. UTC is what a writer puts for any zone.
        moves &= (np.abs(times.offsets - fixed) != 60 * MINUTE) | (times.offsets == 0)
    shifts = _offsets_in(zone, times.clock - times.offsets) - times.offsets
    return np.where(moves, times.clock + shifts, times.clock) if shifts.any() else times.clock


def out_of_season(times: Times, format: ColumnFormat) -> BoolArray:
    """The times in UTC that have two readings, since training's one offset may have given way to another by then."""
    in_utc = (times.offsets == 0) & np.isfinite(times.clock)
    if format.seasonal_zone and in_utc.any():
        return in_utc & (_offsets_in(format.seasonal_zone, times.clock) != _fixed_offset(format.zone))
    return np.zeros_like(in_utc)


def with_learned_zone(format: ColumnFormat, texts: Iterable[str]) -> ColumnFormat:
    """With the zone that accounts for all of the offsets, if there are any."""
    with_time = [text for text in texts if re.search(_TIME, text.strip().lower()) or "%z" in format.date_format]
    times = read_times(text_array(with_time), format) if with_time else _unread(0)
    stated = ~np.isnan(times.clock + times.offsets)
    offsets, instants = times.offsets[stated], (times.clock - times.offsets)[stated]
    if not len(offsets):
        return format
    if not offsets.any():
        return replace(format, zone="UTC")
    named = next((zone for zone in _DAYLIGHT_SAVING if (_offsets_in(zone, instants) == offsets).all()), "")
    if (offsets != offsets[0]).any():
        return replace(format, zone=named or LOCAL)
    hours, minutes = divmod(abs(int(offsets[0])) // MINUTE, 60)
    return replace(format, zone=f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}", seasonal_zone=named)


def zone_name(zone: str | None) -> str:
    return "UTC" if zone in ("Etc/UTC", "+00:00", "utc") else zone or ""


def _fixed_offset(zone: str) -> int | None:
    if offset := re.fullmatch(r"([-+]\d\d):?(\d\d)", zone_name(zone).replace("UTC", "+00:00")):
        return (60 * abs(int(offset[1])) + int(offset[2])) * (-MINUTE if zone.startswith("-") else MINUTE)
    return None


def _offsets_in(zone: str, instants: FloatArray) -> FloatArray:
    if (fixed := _fixed_offset(zone)) is not None:
        return np.full(len(instants), float(fixed))
    seconds = np.floor(np.where(np.isfinite(instants), instants, 0) / 1e6).astype(np.int64)
    days = seconds // SECONDS_PER_DAY
    if not len(days) or np.ptp(days) > len(days) // 4:
        return _look_up(zone, seconds)
    # A look-up is slow, and on all but two days of a year one answer holds from midnight to midnight.
    at_midnight = _look_up(zone, np.arange(days.min(), days.max() + 2) * SECONDS_PER_DAY)
    offsets = np.where(np.diff(at_midnight) == 0, at_midnight[:-1], np.nan).take(days - days.min())
    changing = np.isnan(offsets)
    offsets[changing] = _look_up(zone, seconds[changing])
    return offsets


def _look_up(zone: str, seconds: IntArray) -> FloatArray:
    try:
        shown = pc.local_timestamp(array_of(seconds).view(pa.timestamp("s", zone)))
    except pa.ArrowInvalid:
        raise DataError(f"The time zone {zone!r} is not known here. Install the system's tzdata package.") from None
    return (values_of(shown, np.int64) - seconds) * 1e6


def read_times(texts: pa.Array, format: ColumnFormat) -> Times:
    """The clock is not finite for a text that cannot be read, and `date_error` says why.

    Arrow parses ISO 8601. In any other spelling the texts of one shape have each part in the same place, so a format
    is settled once for the shape.
    """
    pattern, times = format.date_format, _unread(len(texts))
    if not pattern or re.fullmatch(_USUAL_PATTERN, pattern):
        times = _read_usual(texts, format)
    if pattern and (rest := np.isnan(times.clock)).any():
        respelled = text_array(_as_iso(text, pattern) for text in pick(texts, rest).to_pylist())
        times.clock[rest], times.offsets[rest] = _read_usual(respelled, format)
    return times


def date_error(text: str, format: ColumnFormat) -> CellError:
    days = _possible_days(text, format.date_format, format.first_year)
    day = _chosen(days, format.date_order)
    if day == _UNKNOWN_CENTURY:
        problem = (
            "which has two readings: its century is not known. Give the earliest year that two digits can mean, "
            "as in --set data.read.first_year=1930 for births, or 2000 for due dates."
        )
    elif not days or math.isfinite(day):
        problem = (
            "which is not a date. Correct the cell, or remove the line if it holds units or totals. Another spelling "
            "needs data.read.date_format, and a categorical column belongs in data.categorical."
        )
    elif format.date_order:
        problem = f"but dates are expected with the {format.date_order} first. {_SET_ORDER}"
    else:
        problem = f"which has two readings: the order of day and month is not known. {_SET_ORDER}"
    return CellError(text, problem)


def looks_like_date(text: str, pattern: str) -> bool:
    return bool(_possible_days(text, pattern))


def order_of(pattern: str) -> str:
    """Whether a strptime pattern puts the day or the month first, or empty if it settles nothing."""
    first = re.match(r"%([dm])\W?%[dm]", pattern)
    return {"d": "day", "m": "month"}[first[1]] if first else ""


def learn_order(texts: pa.Array, pattern: str) -> str:
    """The order of the first date that allows only one."""
    texts = pc.utf8_trim_whitespace(texts)
    shapes = shapes_of(texts)
    texts = pick(texts, matches(shapes.distinct, r"(?s)\d\d?[-/.]\d\d?[-/.].*")[shapes.codes])
    # The time of day shows nothing, so one text for each day is enough.
    starts = text_of(pa.chunked_array([pc.utf8_slice_codeunits(texts, 0, len("31/01/2024"))]))
    possible = {"day", "month", "year"}
    for row in np.unique(starts.codes, return_index=True)[1].tolist():
        days = _possible_days(texts[row].as_py(), pattern)
        if days and "" not in days:
            possible &= days.keys()
            if len(possible) <= 1:
                return possible.pop() if possible else next(iter(days))
    return ""


def _unread(count: int) -> Times:
    return Times(np.full(count, np.nan), np.full(count, np.nan))


def _read_usual(texts: pa.Array, format: ColumnFormat) -> Times:
    filled = values_of(pc.binary_length(texts).cast(pa.int64()), np.int64) > 0
    iso = _read_iso(pick(texts, filled))
    if iso and filled.all():
        return iso
    times = _unread(len(texts))
    if iso:
        times.clock[filled], times.offsets[filled] = iso
    else:
        for shape, rows, letters in by_shape(texts):
            times.clock[rows], times.offsets[rows] = _read_shape(shape.lower(), letters, format)
    return times


def _read_iso(texts: pa.Array) -> Times | None:
    """If all are ISO 8601, and either all or none have an offset."""
    for zone in (None, "UTC") if len(texts) else ():
        with suppress(pa.ArrowInvalid):
            # A cast is slow to fail, since it goes on to the end, so a few texts try it first.
            texts[:10].cast(pa.timestamp("us", zone))
            moments = floats_of(texts.cast(pa.timestamp("us", zone)).view(pa.int64()))
            offsets = _iso_offsets(texts) if zone else np.full(len(texts), np.nan)
            return Times(moments + offsets if zone else moments, offsets)
    return None


def _iso_offsets(texts: pa.Array) -> FloatArray:
    """Arrow keeps the instant and drops the offset. That is in the last six letters, which take few values."""
    letters, bounds = bytes_of(texts)
    last_eight = np.ndarray(len(letters) - 7, "<u8", letters, strides=1)[bounds[1:] - 8]
    ends = array_of(np.where(last_eight >> 56 == ord("Z"), ord("Z"), last_eight >> 16)).dictionary_encode()
    spelled = (end.to_bytes(6, "little").decode().strip("\0").lower() for end in ends.dictionary.to_pylist())
    found = filter(None, map(re.compile(_OFFSET).search, spelled))
    offsets = np.array([_offset(end, lambda part, end=end: int(end[part] or 0)) for end in found])
    return offsets.take(values_of(ends.indices, np.int32))


def _read_shape(shape: str, letters: np.ndarray, format: ColumnFormat) -> Times:
    """`letters` has a row for each text. There are few distinct days, however many times there are."""
    time = re.search(_TIME, shape)
    starts = letters[:, : time.start() if time else None]
    days = text_of(pa.chunked_array([text_from_bytes(starts.ravel(), np.arange(len(starts) + 1) * starts.shape[1])]))
    chosen = [_chosen(_days(day.lower(), format.first_year), format.date_order) for day in days.values]
    midnights = np.array(chosen, np.float64)[days.codes] * MICROSECONDS_PER_DAY
    if time is None:
        return Times(midnights, np.full(len(midnights), np.nan))
    number = digits_at(time, letters)
    hour, minute, second = number("hour"), number("minute"), number("second")
    exists = (hour <= (12 if time["half"] else 24)) & (minute < 60) & (second < 60)
    if time["sign"]:
        exists &= (number("zone_hours") < 20) & (number("zone_minutes") < 60)
    hour = hour % 12 + 12 * (time["half"] == "pm") if time["half"] else hour
    fraction = number("fraction") * 10 ** (6 - len(time["fraction"] or ""))
    clock = (60 * hour + minute) * MINUTE + second * 10**6 + fraction
    return Times(np.where(exists, midnights + clock, np.nan), _offset(time, number))


def _offset(time: re.Match[str], number: Callable[..., IntArray | int]) -> FloatArray:
    if not time["sign"]:
        return np.array(0.0 if time["utc"] else np.nan)
    return np.asarray(
        (-1.0 if time["sign"] == "-" else 1.0) * (60 * number("zone_hours") + number("zone_minutes")) * MINUTE
    )


@lru_cache(maxsize=50_000)
def _as_iso(text: str, pattern: str) -> str:
    """Text that follows a strptime pattern, in a spelling with one reading. A short year stays short."""
    text = text.strip()
    with suppress(ValueError, OverflowError):
        moment = datetime.strptime(text, pattern)
        # strptime lets zeros be left out, and so would find a date in a price such as 250011.
        if not text.isdigit() or len(text) == len(_EPOCH.strftime(pattern)):
            day, time = moment.isoformat().split("T")
            if "%y" in pattern:
                day = f"{moment.day}-{MONTHS[moment.month - 1]}-{moment.year % 100:02}"
            return f"{day}T{time}"
    return text


def _possible_days(text: str, pattern: str, first_year: int = 0) -> dict[str, float]:
    text = (_as_iso(text, pattern) if pattern else text).strip().lower()
    if len(text) > LONGEST:
        return {}
    time = re.search(_TIME, text)
    return _days(text[: time.start()] if time else text, first_year)


@lru_cache(maxsize=50_000)
def _days(text: str, first_year: int) -> dict[str, float]:
    """The days since 1970 that lower-case text can mean: under the part that comes first, or '' if that is plain."""
    if both := re.fullmatch(_DAY_AND_MONTH, text, re.ASCII):
        first, mark, second, last = both.groups()
        readings = {"day": (last, second, first), "month": (last, first, second)}
        if mark == "-" and len(last) == 2:
            readings["year"] = (first, second, last)
    else:
        found = (re.fullmatch(form, text, re.ASCII) for form in _ONE_READING)
        parts = next((match.groupdict() for match in found if match), None)
        readings = {"": (parts["year"], parts["month"], parts.get("day", "1"))} if parts else {}
    days = {order: _day(*reading, first_year) for order, reading in readings.items()}
    return {order: day for order, day in days.items() if day is not None}


def _day(year: str, month: str, day: str, first_year: int) -> float | None:
    start = first_year or 1969
    full_year = int(year) if len(year) == 4 else start + (int(year) - start) % 100
    with suppress(ValueError):
        days = (date(full_year, _MONTHS.get(month) or int(month), int(day)) - _EPOCH.date()).days
        # 15/06/60 is as likely a birth as the end of a mortgage.
        return _UNKNOWN_CENTURY if len(year) < 4 and not first_year and full_year >= 2040 else days
    return None


def _chosen(days: dict[str, float], order: str) -> float:
    """The reading that the order picks or, if none is known, the only one. Otherwise NaN."""
    if not order and len(set(days.values())) == 1:
        return next(iter(days.values()))
    return days.get("", days.get(order, math.nan))
