"""Durations written as text, read as seconds."""

import re
from collections.abc import Callable
from typing import Any

_SECONDS = r"(?P<seconds>\d\d)(?:\.(?P<fraction>\d{1,9}))?"
_CLOCK = rf"(?P<hours>\d{{1,9}}):(?P<minutes>\d\d):{_SECONDS}"
_FORMS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        # pandas, DuckDB, PostgreSQL and Python, where the days and the rest each have their own sign
        rf"(?P<days_minus>-)?(?P<days>\d{{1,7}}) days?(?:,? (?:\+|(?P<clock_minus>-))?{_CLOCK})?",
        rf"(?P<minus>-)?{_CLOCK}",
        rf"interval '(?P<minus>-)?(?P<days>\d{{1,7}}) {_CLOCK}' day to second",  # Spark
        r"(?P<minus>-)?p(?=t?\d)(?:(?P<days>\d{1,7})d)?"  # ISO 8601
        r"(?:t(?:(?P<hours>\d{1,9})h)?(?:(?P<minutes>\d{1,9})m)?(?:(?P<seconds>\d{1,9})(?:\.(?P<fraction>\d{1,9}))?s)?)?",
    )
]


def match_duration(text: str) -> re.Match[str] | None:
    for form in _FORMS:
        if match := form.fullmatch(text):
            return match
    return None


def seconds_of(duration: re.Match[str], number: Callable[[str], Any]) -> Any:
    """`number` reads a group's digits: of this text, or as an array for all the texts of its shape."""
    parts = {name: text for name, text in duration.groupdict().items() if text}
    days, hours, minutes, seconds, fraction = (
        number(name) if name in parts else 0 for name in ("days", "hours", "minutes", "seconds", "fraction")
    )
    sign, days_sign, clock_sign = (-1 if name in parts else 1 for name in ("minus", "days_minus", "clock_minus"))
    # Whole ticks and one division, so that the result is the one that a typed duration gives.
    per_second = 10.0 ** len(parts.get("fraction", ""))
    clock = (3600 * hours + 60 * minutes + seconds) * per_second + fraction
    return sign * (days_sign * 86_400 * days * per_second + clock_sign * clock) / per_second


def read_duration(text: str) -> float | None:
    duration = match_duration(text)
    return seconds_of(duration, lambda name: int(duration[name])) if duration else None


def duration_text(seconds: float) -> str:
    """As a clock would show it, such as 26:03:04.25."""
    minutes, rest = divmod(abs(seconds), 60)
    digits = 9 if minutes < 60 else 6  # a double has no room for the nanoseconds of a long one
    shown = f"{rest:0{digits + 3}.{digits}f}".rstrip("0").rstrip(".")
    return f"{'-' * (seconds < 0)}{int(minutes // 60):02}:{int(minutes % 60):02}:{shown}"
