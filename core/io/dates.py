"""Dates written as text, read as microseconds since 1970 in UTC. A time with no offset is taken as UTC."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.arrow import bytes_of, matches, pick, text_from_bytes
from linfit.io.cells import ZERO, CellError, shapes_of, text_of
from linfit.models.base.arrays import FloatArray, IntArray

MICROSECONDS_PER_DAY = 86_400_000_000
LONGEST = 64  # letters in a date of a built-in spelling

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:cut]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for cut in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
_ONE_READING = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>(19|20)\d\d)[-/](?P<month>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        rf"{_NAME}[- ](?P<year>\d{{4}})",
    )
]
# With points and a short year it takes six digits, so that version 1.2.10 is no date.
_DAY_AND_MONTH = re.compile(r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", re.ASCII)
TIME = re.compile(
    r"(?:t|,?\s+)(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,6})\d{0,3})?)?"
    r"\s?(?P<half>[ap]m)?\s?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>[01]\d):?(?P<zone_minutes>[0-5]\d)?)?$"
)
_ADVICE = "Say how dates are written, with --set data.read.date_format=%d/%m/%Y or %m/%d/%Y."


def readings(text: str, pattern: str = "") -> dict[str, int]:
    """The moments that text can mean, under `day` or `month` for the one that comes first, else under ''."""
    text = text.strip()
    if pattern and (moment := _by_pattern(text, pattern)) is not None:
        return {"": moment}
    if len(text) > LONGEST:
        return {}
    text = text.lower()
    time = TIME.search(text)
    clock, is_valid = time_of_day(time, lambda start, stop: int(text[start:stop])) if time else (0, True)
    days = days_of(text[: time.start()] if time else text)
    return {order: day * MICROSECONDS_PER_DAY + clock for order, day in days.items() if is_valid}


@lru_cache(maxsize=50_000)
def _by_pattern(text: str, pattern: str) -> int | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.strptime(text, pattern)
        # strptime lets zeros be left out, and so would find a date in a price such as 250011.
        if not text.isdigit() or len(text) == len(_EPOCH.strftime(pattern)):
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    return None


def time_of_day(time: re.Match[str], number: Callable[[int, int], Any]) -> tuple[Any, Any]:
    """Microseconds since midnight in UTC, and whether the time exists.

    `number` reads the digits between two places: of one text, or as an array for many of the same shape.
    """
    parts = ("hour", "minute", "second", "fraction", "zone_hours", "zone_minutes")
    hour, minute, second, fraction, zone_hours, zone_minutes = (number(*time.span(p)) if time[p] else 0 for p in parts)
    is_valid = (hour <= (12 if time["half"] else 24)) & (minute < 60) & (second < 60)
    is_valid &= (zone_hours < 20) & (zone_minutes < 60)
    hours = hour % 12 + 12 * (time["half"] == "pm") if time["half"] else hour
    offset = (60 * zone_hours + zone_minutes) * (-1 if time["sign"] == "-" else 1)
    seconds = (60 * hours + minute - offset) * 60 + second
    return seconds * 1_000_000 + fraction * 10 ** (6 - len(time["fraction"] or "")), is_valid


@lru_cache(maxsize=50_000)
def days_of(text: str) -> dict[str, int]:
    """Like `readings`, but in days, for lower-case text with no time."""
    if both := _DAY_AND_MONTH.fullmatch(text):
        first, mark, second, year = both.groups()
        found = {"day": _day(year, second, first), "month": _day(year, first, second)}
        if mark == "-" and len(year) == 2:
            found["year"] = _day(first, second, year)
    else:
        parts = next((match.groupdict() for form in _ONE_READING if (match := form.fullmatch(text))), None)
        found = {"": _day(parts["year"], parts["month"], parts.get("day", "1"))} if parts else {}
    return {order: day for order, day in found.items() if day is not None}


def _day(year: str, month: str, day: str) -> int | None:
    # Short years turn at 1969, as in strptime.
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    with suppress(ValueError):
        return (date(century + int(year), _MONTHS.get(month) or int(month), int(day)) - _EPOCH.date()).days
    return None


def has_offset(text: str) -> bool:
    """Whether a date is written in another time than UTC."""
    time = TIME.search(text.strip().lower()[-LONGEST:])
    return bool(time and (int(time["zone_hours"] or 0) or int(time["zone_minutes"] or 0)))


def order_of(pattern: str) -> str:
    """Whether a strptime pattern puts the day or the month first, or empty if it settles nothing."""
    first = re.match(r"%([dm])\W?%[dm]", pattern)
    return {"d": "day", "m": "month"}[first[1]] if first else ""


def read_date(text: str, pattern: str, order: str) -> int:
    found = readings(text, pattern)
    if not found:
        raise CellError(
            text,
            "which is not a date. Correct the cell, or remove the line if it holds units or totals. Another spelling "
            "needs data.read.date_format, and a column of labels belongs in data.categorical.",
        )
    if "" in found or order in found:
        return found.get("", found.get(order, 0))
    if order:
        raise CellError(text, f"but dates are expected with the {order} first. {_ADVICE}")
    if len(set(found.values())) > 1:
        raise CellError(text, f"which has two readings: the order of day and month is not known. {_ADVICE}")
    return next(iter(found.values()))


# Patterns under which strptime finds the moment that the built-in spellings find.
_USUAL_PATTERN = re.compile(
    r"(%d\W%[mbB]\W%[Yy]|%m\W%d\W%[Yy]|%[bB] %d,? %Y|%Y\W%m\W%d)"
    r"((T|,? )(%H:%M(:%S(\.%f)?)?|%I:%M(:%S)? ?%p)( ?%z|Z)?)?"
)
_DAY_AND_MONTH_FIRST = r"(?s)\d\d?[-/.]\d\d?[-/.].*"
_LONGEST_DAY = len("31/01/2024")
_FEWEST_IN_BULK = 8


def learn_order(texts: pa.Array, pattern: str) -> str:
    """The order that the settings give, or else the first date that allows only one."""
    if order_of(pattern):
        return order_of(pattern)
    texts = pc.utf8_trim_whitespace(texts)
    shapes = shapes_of(texts)
    texts = pick(texts, matches(shapes.distinct, _DAY_AND_MONTH_FIRST)[shapes.codes])
    # The time of day shows nothing, so one text for each day is enough.
    days = text_of(pa.chunked_array([pc.utf8_slice_codeunits(texts, 0, _LONGEST_DAY)]))
    possible = {"day", "month", "year"}
    for row in np.unique(days.codes, return_index=True)[1].tolist():
        found = readings(texts[row].as_py(), pattern)
        if found and "" not in found:
            possible &= found.keys()
            if len(possible) <= 1:
                return possible.pop() if possible else next(iter(found))
    return ""


def usual_moments(texts: pa.Array, pattern: str, order: str) -> FloatArray:
    """What `read_date` gives for each text, or NaN."""
    moments = np.full(len(texts), np.nan)
    if not pattern or (_USUAL_PATTERN.fullmatch(pattern) and order_of(pattern) in ("", order)):
        for shape, rows, letters in _by_shape(pc.utf8_trim_whitespace(texts)):
            moments[rows] = _moments(shape, letters, order)
    return moments


def _by_shape(texts: pa.Array) -> Iterator[tuple[str, IntArray, np.ndarray]]:
    """Each frequent shape that could be a date's, with its rows, and their bytes as a matrix."""
    shapes, (letters, bounds) = shapes_of(texts), bytes_of(texts)
    # Narrow codes take NumPy's radix sort.
    in_order = shapes.codes.astype(np.min_scalar_type(len(shapes.distinct))).argsort(kind="stable")
    for shape, count, end in zip(shapes.values, shapes.counts.tolist(), shapes.counts.cumsum().tolist(), strict=True):
        if count >= _FEWEST_IN_BULK and shape.isascii() and 0 < len(shape) <= LONGEST:
            rows = in_order[end - count : end]
            yield shape.lower(), rows, np.lib.stride_tricks.sliding_window_view(letters, len(shape))[bounds[rows]]


def _moments(shape: str, letters: np.ndarray, order: str) -> FloatArray:
    """In texts of one shape, each part is in the same place."""
    time = TIME.search(shape)
    starts = letters[:, : time.start() if time else None]
    days = text_of(pa.chunked_array([text_from_bytes(starts.ravel(), np.arange(len(starts) + 1) * starts.shape[1])]))
    found = (days_of(day.lower()) for day in days.values)
    midnights = np.array([each.get("", each.get(order, np.nan)) for each in found])[days.codes] * MICROSECONDS_PER_DAY
    if time is None:
        return midnights

    def number(start: int, stop: int) -> IntArray:
        return (letters[:, start:stop] - np.uint8(ZERO)) @ 10 ** np.arange(stop - start)[::-1]

    clock, is_valid = time_of_day(time, number)
    return np.where(is_valid, midnights + clock, np.nan)
