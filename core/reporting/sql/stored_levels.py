"""Undoing what a loader did to a column's levels. It may have stored `yes` as true, or `2.50` as 2.5.

Where one stored value could have been any of several levels, the query stops.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from linfit.io.formats import ColumnFormat
from linfit.io.levels import number_key
from linfit.model.privacy import level_hash
from linfit.reporting.sql.cells import number_of
from linfit.reporting.sql.dialects import Dialect, Storage
from linfit.reporting.sql.syntax import CELL, case

T = TypeVar("T")

_DIGITS_OF_A_DOUBLE = 15
# The words that a loader may turn into a boolean.
_BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0"], "false"),
}
BOOLEAN_SPELLINGS = [spell(word) for word in _BOOLEAN_WORDS for spell in (str, str.title, str.upper)]
_LIKE_A_DATE = r"[0-9]+\W+\w+\W+[0-9]+|\w+ [0-9]+,? [0-9]"


def known_levels(format: ColumnFormat, used: Collection[str], hidden: Collection[str]) -> set[str]:
    """The listed levels, and those that a loader could confuse with them, of which `hidden` has only hashes."""
    guesses = list(BOOLEAN_SPELLINGS)
    for level in filter(number_key, used) if hidden else ():
        short = level.rstrip("0").rstrip(".") if "." in level else level
        padded = (short + "." * ("." not in short) + "0" * zeros for zeros in range(1, 7))
        guesses += [short, *padded, *("0" * zeros + short.lstrip("0") for zeros in range(9))]
    found = {format.vocabulary.key(guess): guess for guess in guesses if level_hash(guess, format) in hidden}
    return {*format.levels, *used, *found.values()}


class StoredLevels:
    """`used` are those of the `known` levels that make a difference to the model."""

    def __init__(self, column: str, known: Collection[str], used: Collection[str], dialect: Dialect) -> None:
        self._column, self._known, self._used, self._dialect = column, sorted(known), set(used), dialect
        self._stop = dialect.stop(column, "to be text, since its type does not tell the levels apart")

    def as_text(self, by_value: str) -> str:
        """The step from the table's cell to trimmed text. `by_value` is the type that later steps compare by."""
        dialect, stored = self._dialect, self._dialect.is_stored_as
        branches = [(stored("boolean"), self._levels(dialect.as_text, lambda s: _BOOLEAN_WORDS.get(s.casefold())))]
        if by_value != "number":
            branches.append((stored("integer", "float", "decimal"), self._numbers()))
        if by_value == "time":
            branches.append((stored("interval"), dialect.number_cell(self._column, duration=True)))
        elif any(re.search("[0-9]:|[0-9] *[a-z]|^-?[0-9]+$", level) for level in self._used):
            branches += [
                (stored("time"), self._levels(dialect.as_text, _stored_time)),
                (stored("interval"), self._stop),
            ]
        branches = [(test, value) for test, value in (*branches, *self._dates(by_value == "date")) if test and value]
        return case([(f"{CELL} IS NULL", "NULL"), *branches] if branches else [], dialect.trimmed())

    def _by_stored_value(self, store: Callable[[str], T | None]) -> dict[T, list[str]]:
        """The levels behind each stored value, where that matters to the model."""
        levels = defaultdict(list)
        for level in self._known:
            if (value := store(level)) is not None:
                levels[value].append(level)
        return {value: alike for value, alike in levels.items() if self._used.intersection(alike)}

    def _level(self, alike: Sequence[str]) -> str:
        return self._dialect.text(alike[0]) if len(alike) == 1 else self._stop

    def _levels(self, cell: str, store: Callable[[str], str | None]) -> str:
        """`store` gives what `cell` is for a level. Empty if every level stays as it was."""
        changed = {value: alike for value, alike in self._by_stored_value(store).items() if alike != [value]}
        branches = [(self._dialect.text(value), self._level(alike)) for value, alike in changed.items()]
        return case(branches, cell, subject=cell) if branches else ""

    def _numbers(self) -> str:
        dialect, text = self._dialect, f"lower({self._dialect.as_text})"
        value = dialect.as_real
        nan = [level for level in self._known if level.lower() == "nan"]
        branches = [(f"{text} IN ('nan', '-nan')", self._level(nan) if nan else "NULL")]
        if any(map(_is_long_integer, self._used)):
            branches.append(
                (f"{dialect.is_stored_as('float')} AND abs({value}) >= 1e{_DIGITS_OF_A_DOUBLE}", self._stop)
            )
        numbers = self._by_stored_value(lambda s: number_of(s) if number_key(s) and not _is_long_integer(s) else None)
        for number, alike in numbers.items():
            if len(alike) > 1 or not _is_written_alike(alike[0]):
                # 7 may be the code 007 without its zeros, or a new level.
                level = self._stop if re.match("-?0[0-9]", alike[0]) else self._level(alike)
                branches.append((f"{value} = {dialect.number(number)}", level))
        if any(map(number_key, self._used)):
            branches.append((f"{text} LIKE '%.%' AND {text} NOT LIKE '%e%'", f"rtrim(rtrim({text}, '0'), '.')"))
        return case(branches, text)

    def _dates(self, by_value: bool) -> Iterator[tuple[str, str]]:
        """Only ISO levels can be told from a stored date: the loader may have read 03/04/2025 either way."""
        dialect, dates = self._dialect, [_stored_date(level) for level in self._used if re.match(_LIKE_A_DATE, level)]
        text = f"replace(replace({dialect.date_cell()}, 'T', ' ') || ';', ' 00:00:00;', ';')"
        storages: tuple[Storage, ...] = ("naive", "zoned") if dates else ()
        for storage in storages:
            if not all(date and date.endswith("Z;") == (storage == "zoned") for date in dates):
                yield dialect.is_stored_as(storage), self._stop
            else:
                yield (
                    dialect.is_stored_as(storage),
                    dialect.date_cell() if by_value else self._levels(text, _stored_date),
                )


def _stored_time(level: str) -> str | None:
    time = re.fullmatch(r"([0-9]{1,2}:[0-9]{2})(?:(:[0-9]{2})(?:(\.[0-9]*?)0*)?)?", level)
    return time and f"{time[1]:0>5}{time[2] or ':00'}{(time[3] or '').rstrip('.')}"


def _stored_date(level: str) -> str | None:
    """With a closing semicolon, and no time for a midnight that has no zone."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(level)
        clock = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        text = clock.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
        return f"{text}Z;" if moment.tzinfo else f"{text.removesuffix(' 00:00:00')};"
    return None


def fits_a_double(level: str) -> bool:
    return bool(number_key(level)) and sum(map(str.isdigit, level)) <= _DIGITS_OF_A_DOUBLE


def _is_long_integer(level: str) -> bool:
    return bool(re.fullmatch(rf"-?[1-9][0-9]{{{_DIGITS_OF_A_DOUBLE},}}", level))


def _is_written_alike(level: str) -> bool:
    """Whether every engine writes this number with these very digits, zeros after the point aside."""
    return fits_a_double(level) and bool(re.fullmatch(r"(?!-?0\.0000)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?", level))
