"""Parts of dates, such as the weekday, as categorical columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.dates import MONTHS, SECONDS_PER_DAY, WEEKDAYS
from linfit.models.base.frame import MISSING, Column, Frame


def part_name(column: str, part: str) -> str:
    return f"{part}({column})"


def part_level(part: str, number: int) -> str:
    """The level of a part's number. Weekdays count from Monday = 1; the others as on a calendar or clock."""
    if part in ("weekday", "month"):
        return (WEEKDAYS if part == "weekday" else MONTHS)[number - 1]
    return f"Q{number}" if part == "quarter" else str(number)


def with_calendar(frame: Frame, calendar: Mapping[str, Sequence[str]]) -> Frame:
    parts = {name: _part_column(frame[column].values, part) for name, (column, part) in calendar.items()}
    return frame.adding(parts) if parts else frame


def _part_column(days: FloatArray, part: str) -> Column:
    known = ~np.isnan(days)
    numbers = _part_numbers(days[known], part)
    first, last = (int(numbers.min()), int(numbers.max())) if len(numbers) else (1, 0)
    codes = np.full(len(days), MISSING, dtype=np.int32)
    codes[known] = numbers - first
    return Column("categorical", codes, tuple(part_level(part, number) for number in range(first, last + 1)))


def _part_numbers(days: FloatArray, part: str) -> IntArray:
    # Rounded to milliseconds, since a whole hour is no exact fraction of a day.
    hours = np.round(days * SECONDS_PER_DAY * 1000).astype(np.int64) // 3_600_000
    if part == "hour":
        return hours % 24
    if part == "weekday":
        return (hours // 24 + 3) % 7 + 1  # 1970-01-01 was a Thursday
    dates = (hours // 24).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    if part == "day":
        return (dates - months).astype(np.int64) + 1
    years, month = np.divmod(months.astype(np.int64), 12)
    return {"year": years + 1970, "quarter": month // 3 + 1, "month": month + 1}[part]
