"""Dates written as text, read as microseconds since 1970 in UTC. A time with no offset is taken as UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

from linfit.tables.cells import CellError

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
