"""From a table's cells to numbers, days and parts of dates, with NULL for a gap."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from linfit.export.sql.dialects import Dialect
from linfit.export.sql.syntax import CELL, case, one_of
from linfit.model.calendar import part_label
from linfit.models.frame import SECONDS_PER_DAY, date_text
from linfit.tables.labels import BOOLEANS, GAP_WORDS, number_key, tidy

_NAMED_PARTS = {"weekday": 7, "month": 12, "quarter": 4}


@dataclass(frozen=True)
class Reading:
    """How a column is read: steps, each an expression of the one before, and how its values are then written."""

    steps: Sequence[str]
    literal: Callable[[Any], str]


def number_of(label: str) -> float:
    return float(label.replace(",", "."))


def gap_numbers(missing: Iterable[str]) -> list[float]:
    return [number_of(text) for text in map(tidy, missing) if number_key(text)]


def _is_gap_word(value: str, missing: Iterable[str], dialect: Dialect) -> str:
    """lower() may leave letters beyond ASCII alone, so the user's words are also listed as it would leave them."""
    spellings = [spelt for word in map(tidy, missing) for spelt in (word, word.lower(), word.upper())]
    words = {*GAP_WORDS, *(word.lower() for word in spellings), *(w.encode().lower().decode() for w in spellings)}
    return one_of(value, map(dialect.text, sorted(words)))


def number_reading(name: str, missing: Sequence[str], dialect: Dialect) -> Reading:
    booleans = " ".join(f"WHEN {CELL} = '{word}' THEN {value}.0" for word, value in BOOLEANS.items())
    is_gap = _is_gap_word(CELL, missing, dialect)
    steps = [dialect.number_cell(), f"CASE WHEN {is_gap} THEN NULL {booleans} ELSE {dialect.to_number(name)} END"]
    return Reading([*steps, *(f"NULLIF({CELL}, {dialect.number(n)})" for n in gap_numbers(missing))], dialect.number)


def date_reading(name: str, missing: Sequence[str], dialect: Dialect) -> Reading:
    """Days since 1970, by the reader's own division, so that a date on a cut point falls on the same side."""
    steps = [
        dialect.date_cell(),
        f"CASE WHEN {_is_gap_word(f'lower({CELL})', missing, dialect)} THEN NULL ELSE {CELL} END",
        dialect.to_microseconds(name),
        f"CAST({CELL} AS {dialect.real}) / {SECONDS_PER_DAY}e6",
    ]
    return Reading(steps, lambda days: f"{dialect.number(days)} /* {date_text(days)} */")


def part_reading(part: str, dialect: Dialect) -> Reading:
    """One step, from a date's days. It rounds to milliseconds, as a whole hour is no exact fraction of a day."""
    number = dialect.date_part(part, f"round({CELL} * {SECONDS_PER_DAY * 1000})")
    if part not in _NAMED_PARTS:
        return Reading([number], str)
    names = [(str(n), dialect.text(part_label(part, n))) for n in range(1, _NAMED_PARTS[part] + 1)]
    return Reading([case(names, "NULL", subject=number)], dialect.text)
