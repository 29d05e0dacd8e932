"""From a table's cells to numbers, days and parts of dates, with NULL for a missing value.

A cell is read as `predict` would read it, or else the query stops.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from linfit.io.formats import LOCAL, ColumnFormat
from linfit.io.levels import MISSING_WORDS, missing_numbers, tidy
from linfit.model.calendar import part_level
from linfit.models.base.dates import SECONDS_PER_DAY, date_text
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.syntax import CELL, case, one_of

_TICKS_TIMES_LARGER = 100_000  # than any number in training; microseconds are a million times larger
_NAMED_PARTS = {"weekday": 7, "month": 12, "quarter": 4}


@dataclass(frozen=True)
class Reading:
    """How a column is read: steps, each an expression of the one before, and how its values are then written."""

    steps: Sequence[str]
    literal: Callable[[Any], str]


def _is_missing(value: str, missing: Iterable[str], dialect: Dialect) -> str:
    """lower() may leave letters beyond ASCII alone, so the user's words are also listed as it would leave them."""
    spellings = [spelt for word in map(tidy, missing) for spelt in (word, word.lower(), word.upper())]
    words = {*MISSING_WORDS, *(word.lower() for word in spellings), *(w.encode().lower().decode() for w in spellings)}
    return one_of(f"COALESCE({value}, '')", map(dialect.text, sorted(words)))


def number_reading(
    format: ColumnFormat, cuts: Collection[float], largest: float, missing: Sequence[str], dialect: Dialect
) -> Reading:
    """`cuts` are the values that the model compares the column with, and `largest` is training's, or 0 if unknown."""
    number, real = dialect.number, dialect.real
    branches = [
        (_is_missing(CELL, [*missing, "-nan"], dialect), "NULL"),
        (f"{CELL} = 'true'", "1"),
        (f"{CELL} = 'false'", "0"),
    ]
    # Text that spells a cut point must become exactly that, even in an engine that would misread its last digit.
    branches += [
        (
            f"{dialect.type_name} = 'text' AND CAST({CELL} AS {real}) = {as_read} AND {dialect.is_number(CELL)}",
            number(cut),
        )
        for cut in sorted(cuts)
        if (as_read := dialect.number_as_read(cut)) != number(cut)
    ]
    value = f"CAST({CELL} AS {real})"
    if format.duration and format.max_bare_seconds:
        ticks = dialect.stop(format.name, "seconds, not a count of shorter ticks")
        value = case([(f"abs({value}) > {number(format.max_bare_seconds)}", f"CAST({ticks} AS {real})")], value)
    branches += [(dialect.is_safe_to_cast(), value), *(dialect.duration_branches() if format.duration else ())]
    stop = dialect.stop(format.name, "a duration" if format.duration else "a number")
    cell = _plain_number(format, missing, dialect)
    if format.legacy and largest:
        # Format 1 does not say which columns were durations, so only their size gives microseconds away.
        limit = max([_TICKS_TIMES_LARGER * largest, *map(abs, missing_numbers(missing))])
        ticks = dialect.stop(format.name, "seconds, not a count of ticks (or else store it as a float)")
        checked = case([(f"abs({dialect.as_real}) > {number(limit)}", ticks)], cell)
        cell = case([(dialect.is_stored_as("integer"), checked)], cell)
    steps = [cell, case(branches, f"CAST({stop} AS {real})")]
    return Reading([*steps, *(f"NULLIF({CELL}, {number(n)})" for n in missing_numbers(missing))], number)


def _plain_number(format: ColumnFormat, missing: Sequence[str], dialect: Dialect) -> str:
    """The step from the table's cell to a number without training's unit or decimal comma."""
    name, cell = format.name, dialect.number_cell(format.name, format.duration)
    if format.duration:
        # DuckDB and pandas load a duration as a count of ticks, whose length may be anything from 1 ns to 1 s.
        is_count = f"{dialect.is_stored_as('integer')} AND {CELL} IS NOT NULL"
        return case([(is_count, dialect.stop(name, "an interval, or seconds as a float, not a count of ticks"))], cell)
    if not format.unit and format.decimal == ".":
        return cell
    text = f"lower(trim({dialect.as_text}))"
    bare = f"trim({text}, {dialect.text(format.unit + ' ' + chr(0xA0))})" if format.unit else text
    branches = [
        (dialect.is_stored_as("integer", "float", "decimal"), cell),
        (_is_missing(text, missing, dialect), "NULL"),
    ]
    if format.unit == "%":
        branches.append((f"{text} = replace({text}, '%', '')", dialect.stop(name, "a percent sign")))
    if format.decimal == ",":
        size = f"ltrim({bare}, '+-')"
        has_two_readings = f"{size} LIKE '_%.___' AND length({size}) <= 7 AND {size} NOT LIKE '0%'"
        branches.append((has_two_readings, dialect.stop(name, "a number with one reading")))
        branches.append((f"{bare} NOT LIKE '%.%'", f"replace({bare}, ',', '.')"))
    return case(branches, bare)


def date_reading(format: ColumnFormat, missing: Sequence[str], dialect: Dialect) -> Reading:
    """Days since 1970 on the column's clock."""
    name, cell = format.name, dialect.date_cell()
    if format.zone in ("", LOCAL) and (is_zoned := dialect.is_stored_as("zoned")):
        # Such a type keeps the instant, and forgets the clock that it was written on.
        stop = dialect.stop(name, "times without a zone (or train with data.read.time_zone)")
        cell = case([(f"{is_zoned} AND {CELL} IS NOT NULL", stop)], cell)
    is_missing = _is_missing(f"lower({CELL})", [*missing, *_as_stored(missing, format)], dialect)
    steps = [
        cell,
        f"CASE WHEN {is_missing} THEN NULL ELSE {CELL} END",
        offset_first(name, dialect),
        *_on_the_clock(format, dialect),
        # The reader's own division, so that a date on a cut point falls on the same side.
        f"CAST({CELL} AS {dialect.real}) / {SECONDS_PER_DAY}e6",
    ]
    return Reading(steps, lambda days: f"{dialect.number(days)} /* {date_text(days)} */")


def _as_stored(missing: Sequence[str], format: ColumnFormat) -> Iterator[str]:
    """A date that stands for a missing value, such as 01/01/1900, as a column of dates or timestamps shows it."""
    for text in missing:
        # Importing Arrow would add a third to the time of any other export.
        from linfit.io.cells import text_array
        from linfit.io.dates import read_times

        if math.isfinite(clock := read_times(text_array([text]), format).clock[0]):
            moment = datetime(1970, 1, 1) + timedelta(microseconds=clock)
            yield from (moment.isoformat(" "), moment.isoformat(), moment.isoformat().removesuffix("T00:00:00"))


def offset_first(column: str, dialect: Dialect) -> str:
    """The step from ISO text to one layout: the offset as +0530 or five blanks, then the date and time."""
    offset = f"ltrim(substr({CELL}, 11), ' T:.0123456789')"
    clock = f"rtrim(substr({CELL}, 1, length({CELL}) - length({offset})))"
    digits = f"substr(replace({offset}, ':', '') || '00', 1, 5)"
    is_offset = f"length({offset}) IN (3, 5, 6) AND rtrim({digits}, '0123456789') IN ('+', '-')"
    offsets = [(f"{offset} = ''", "'     '"), (f"{offset} IN ('Z', 'z', 'UTC')", "'+0000'"), (is_offset, digits)]
    stop = dialect.stop(column, "an ISO date")
    return case([(f"{CELL} IS NULL", "NULL"), (dialect.is_iso(clock), f"{case(offsets, stop)} || {clock}")], stop)


# Of the text that `offset_first` gives.
_HAS_NO_OFFSET = f"{CELL} LIKE ' %'"
_OFFSET_MINUTES = (
    f"(CAST(substr({CELL}, 1, 3) AS BIGINT) * 60 + CAST(substr({CELL}, 1, 1) || substr({CELL}, 4, 2) AS BIGINT))"
)


def _microseconds(dialect: Dialect) -> tuple[str, str]:
    """As written, and in UTC."""
    as_written = dialect.microseconds(f"substr({CELL}, 6)")
    return as_written, f"{as_written} - {_OFFSET_MINUTES} * 60000000"


def flagged_microseconds(dialect: Dialect) -> str:
    """The step after `offset_first`. A step hands on one value, so its last bit tells whether the time is in UTC."""
    as_written, in_utc = _microseconds(dialect)
    return case([(_HAS_NO_OFFSET, f"({as_written}) * 2")], f"({in_utc}) * 2 + 1")


def _on_the_clock(format: ColumnFormat, dialect: Dialect) -> list[str]:
    """Steps after `offset_first`, to microseconds. A time with no offset is on the zone's clock already."""
    as_written, in_utc = _microseconds(dialect)
    column, zone, time, is_utc = format.name, format.zone, f"({CELL} >> 1)", f"({CELL} & 1) = 1"
    if zone in ("", LOCAL):
        return [as_written]
    if zone == "UTC":
        return [case([(_HAS_NO_OFFSET, as_written)], in_utc)]
    if zone[0] not in "+-":
        return [flagged_microseconds(dialect), case([(is_utc, dialect.in_zone(time, zone, column))], time)]
    minutes = int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[-2:]))
    shift = f"({minutes * 60_000_000})"
    clocks_changed = f"{_OFFSET_MINUTES} <> 0 AND abs({_OFFSET_MINUTES} - ({minutes})) = 60"
    moved = case([(_HAS_NO_OFFSET, as_written), (clocks_changed, as_written)], f"{in_utc} + {shift}")
    if not format.seasonal_zone:
        return [moved]
    # As `out_of_season` does. The last bit tells whether the time was written in UTC.
    flagged = f"({moved}) * 2 + CASE WHEN substr({CELL}, 2, 4) = '0000' THEN 1 ELSE 0 END"
    seasonal = dialect.in_zone(f"({time} - {shift})", format.seasonal_zone, column)
    stop = dialect.stop(column, f"a time of the season at {zone} (or train with data.read.time_zone)")
    return [flagged, case([(is_utc, case([(f"{seasonal} = {time}", time)], f"CAST({stop} AS BIGINT)"))], time)]


def part_reading(part: str, dialect: Dialect) -> Reading:
    """One step, from a date's days. It rounds to milliseconds, as a whole hour is no exact fraction of a day."""
    number = dialect.date_part(part, f"round({CELL} * {SECONDS_PER_DAY * 1000})")
    if part not in _NAMED_PARTS:
        return Reading([number], str)
    names = [(str(n), dialect.text(part_level(part, n))) for n in range(1, _NAMED_PARTS[part] + 1)]
    return Reading([case(names, "NULL", subject=number)], dialect.text)
