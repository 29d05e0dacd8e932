"""From the cells of a categorical column to its levels, with NULL for a missing value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from itertools import permutations
from string import ascii_lowercase
from typing import TypeVar

from linfit.io.formats import ColumnFormat
from linfit.io.levels import (
    MISSING_WORDS,
    VERBATIM,
    missing_numbers,
    number_key,
    number_of,
    read_duration,
    tidy,
    time_of_day,
)
from linfit.model.privacy import level_hash
from linfit.models.base.dates import microseconds_of
from linfit.reporting.sql.cells import Reading, flagged_microseconds, offset_first
from linfit.reporting.sql.dialects import Dialect, Storage
from linfit.reporting.sql.syntax import CELL, case, one_of

T = TypeVar("T")

_DIGITS_OF_A_DOUBLE = 15
# The words that a loader may turn into a boolean.
_BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0"], "false"),
}
_LIKE_A_DATE = r"[0-9]+\W+\w+\W+[0-9]+|\w+ [0-9]+,? [0-9]"
_LAST_CASED_LETTER = 0x1E943
# 12.0 is the level 12.
_WITHOUT_ZERO_FRACTION = (
    f"CASE WHEN ltrim(ltrim({CELL}, '-'), '0123456789') IN ('.0', '.00', ',0', ',00') "
    f"AND ltrim({CELL}, '-.,') = ltrim({CELL}, '-') THEN rtrim(rtrim({CELL}, '0'), '.,') ELSE {CELL} END"
)
# A comma before three digits may stand between thousands, so that is no number.
_WITH_POINT = f"CASE WHEN {CELL} LIKE '%,___' OR {CELL} NOT LIKE '%_,_%' THEN {CELL} ELSE replace({CELL}, ',', '.') END"


def level_reading(
    format: ColumnFormat, used: Collection[str], hidden: Collection[str], missing: Sequence[str], dialect: Dialect
) -> Reading:
    """`used` holds the levels that the model names; all others are alike to it. `hidden` has hashes of those others."""
    level_type = format.type_of_levels
    # Levels that are values match in any spelling of the value, and among them NA is missing.
    value_type = "" if format.vocabulary.spell("NA") else level_type
    are_long = value_type == "number" and not all(map(_fits_a_double, used))
    keeps_case = value_type == "date" or (format.as_typed and not value_type)
    words = [text for text in map(tidy, missing) if not number_key(text)]
    missing_words = sorted({"", *(word.casefold() for word in words), *(MISSING_WORDS if value_type else ())})
    # Even where letter case tells levels apart, it does not tell missing values apart.
    folded = _nested(dialect.lowered(_case_substitutions(missing_words))) if keeps_case else CELL
    stored = _StoredLevels(format.name, {*_known_levels(format, used, hidden), *words}, {*used, *words}, dialect)
    letters = ascii_lowercase if value_type else ""
    steps = [
        stored.as_text(by_value="" if are_long else value_type),
        *_plain_spelling([*used, *words, *missing_words, letters], not keeps_case, dialect),
        _without_missing(folded, missing_words, missing_numbers(missing), dialect),
    ]
    if value_type == "number":
        return _long_numbers(format.name, steps, used, dialect) if are_long else _numbers(steps, used, dialect)
    if value_type in ("time", "date"):
        return (_times if value_type == "time" else _dates)(format.name, steps, dialect)
    if level_type != VERBATIM and (value_type or any(re.fullmatch(r"-?[0-9]+", level) for level in used)):
        steps.append(_WITHOUT_ZERO_FRACTION)
    key = str if keeps_case else str.casefold
    if value_type == "boolean":
        matches = {word: level for word in _BOOLEAN_WORDS if (level := format.vocabulary.match(word))}
        steps.append(case([(dialect.text(w), dialect.text(key(level))) for w, level in matches.items()], CELL, CELL))
    return Reading(steps, lambda level: dialect.text(key(level)))


# Levels that are values


def _numbers(steps: Sequence[str], used: Collection[str], dialect: Dialect) -> Reading:
    unnamed = dialect.number(2 * min([0.0, *map(number_of, used)]) - 1)
    number = _number_or(CELL, f"{unnamed} /* no level that the model names */", dialect)
    return Reading([*steps, _WITH_POINT, number], lambda level: dialect.number_as_read(number_of(level)))


def _long_numbers(column: str, steps: Sequence[str], used: Collection[str], dialect: Dialect) -> Reading:
    """Numbers that are too long for a double are compared as text, without a plus or zeros that add nothing."""

    def digits(level: str) -> str:
        plain = f"{Decimal(level.replace(',', '.')):f}"
        short = plain.rstrip("0").rstrip(".") if "." in plain else plain
        return dialect.text("-" * short.startswith("-") + short.lstrip("-0"))

    exponents = [(f"{CELL} = {dialect.text(s.lower())}", digits(s)) for s in sorted(used) if "e" in s.lower()]
    short = f"CASE WHEN {CELL} LIKE '%.%' THEN rtrim(rtrim({CELL}, '0'), '.') ELSE {CELL} END"
    branches = [
        (f"NOT ({dialect.is_number(CELL)})", CELL),
        *exponents,
        (f"{CELL} LIKE '%e%'", dialect.stop(column, "a number with no exponent")),
        (f"{CELL} LIKE '-%'", f"'-' || ltrim({short}, '-0')"),
    ]
    return Reading([*steps, _WITH_POINT, case(branches, f"ltrim({short}, '+0')")], digits)


def _times(column: str, steps: Sequence[str], dialect: Dialect) -> Reading:
    """Times of day and durations are compared in seconds."""
    with_seconds = [
        (f"{CELL} LIKE '_:__' OR {CELL} LIKE '__:__'", f"{CELL} || ':00'"),
        (f"{CELL} LIKE '%_.__.__'", f"replace({CELL}, '.', ':')"),
    ]
    stop = f"CAST({dialect.stop(column, 'a time such as 17:30:00')} AS {dialect.real})"
    seconds = case([(f"{CELL} IS NULL", "NULL"), *dialect.duration_branches()], stop)

    def literal(level: str) -> str:
        return dialect.number(read_duration(time_of_day(level) or level) or 0.0)

    return Reading([*steps, case(with_seconds, CELL), seconds], literal)


def _dates(column: str, steps: Sequence[str], dialect: Dialect) -> Reading:
    def literal(level: str) -> str:
        moment = datetime.fromisoformat(level)
        return f"{microseconds_of(moment) * 2 + bool(moment.tzinfo)} /* {moment} */"

    return Reading([*steps, offset_first(column, dialect), flagged_microseconds(dialect)], literal)


def _number_or(text: str, otherwise: str, dialect: Dialect) -> str:
    is_number = dialect.is_number(text)
    return f"CASE WHEN {is_number} THEN CAST({text} AS {dialect.real}) WHEN {text} IS NOT NULL THEN {otherwise} END"


# Spellings of text


def _nested(steps: Sequence[str]) -> str:
    expression = CELL
    for step in steps:
        expression = step.replace(CELL, expression)
    return expression


def _plain_spelling(texts: Sequence[str], fold: bool, dialect: Dialect) -> list[str]:
    """Steps to composed form and, with `fold`, to lower case, for any spelling of `texts`."""
    keys = [text.casefold() for text in texts] if fold else texts
    if dialect.composing:
        is_ascii = all(text.isascii() for text in texts)
        lowering = dialect.lowered(_case_substitutions(keys)) if fold else []
        return lowering if is_ascii else [dialect.composing, *lowering]
    apart = {form: letter for letter in sorted(set("".join(keys))) for form in _decomposed_forms(letter)}
    # Longest first, so that a letter with two accents is not taken for one with one.
    composing = {old: apart[old] for old in sorted(apart, key=len, reverse=True)}
    lowering = dialect.lowered(_case_substitutions([*keys, *composing])) if fold else []
    return lowering + dialect.replacing(composing)


def _decomposed_forms(letter: str) -> list[str]:
    """The other ways to write a letter: with some or all of its accents as characters of their own."""
    base, *accents = list(unicodedata.normalize("NFD", letter))
    forms = (
        unicodedata.normalize("NFC", base + "".join(order[:joined])) + "".join(order[joined:])
        for order in permutations(accents)
        for joined in range(len(accents))
    )
    return [form for form in forms if unicodedata.normalize("NFC", form) == letter]


def _case_substitutions(keys: Sequence[str]) -> dict[str, str]:
    every_key = "\n".join(keys)
    letters = set(every_key)
    return {old: new for old, new in _folds().items() if new[0] in letters and new in every_key}


@cache
def _folds() -> dict[str, str]:
    """Each letter that str.casefold changes."""
    letters = map(chr, range(_LAST_CASED_LETTER))
    return {letter: folded for letter in letters if (folded := letter.casefold()) != letter}


def _without_missing(folded: str, words: Sequence[str], numbers: Sequence[float], dialect: Dialect) -> str:
    if len(words) == 1 and not numbers:
        return f"NULLIF({CELL}, '')"
    tests = [one_of(folded, map(dialect.text, words))]
    if numbers:
        value = _number_or(f"lower(replace({CELL}, ',', '.'))", "NULL", dialect)
        tests.append(one_of(value, map(dialect.number_as_read, numbers)))
    return f"CASE WHEN {' OR '.join(tests)} THEN NULL ELSE {CELL} END"


# Levels that a loader has stored in another type


def _known_levels(format: ColumnFormat, used: Collection[str], hidden: Collection[str]) -> set[str]:
    """The listed levels, and those that a loader could confuse with them, of which `hidden` has only hashes."""
    guesses = [spell(word) for word in _BOOLEAN_WORDS for spell in (str, str.title, str.upper)]
    for level in filter(number_key, used) if hidden else ():
        short = level.rstrip("0").rstrip(".") if "." in level else level
        padded = (short + ("" if "." in short else ".") + "0" * zeros for zeros in range(1, 7))
        guesses += [short, *padded, *("0" * zeros + short.lstrip("0") for zeros in range(9))]
    found = {format.vocabulary.key(guess): guess for guess in guesses if level_hash(guess, format) in hidden}
    return {*format.levels, *used, *found.values()}


class _StoredLevels:
    """A loader may have stored `yes` as true, or `2.50` as 2.5. Where that has merged levels, the query stops.

    `used` are those of the `known` levels that make a difference to the model.
    """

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
            branches += [(stored("time"), self._levels(dialect.as_text, time_of_day)), (stored("interval"), self._stop)]
        branches = [(test, value) for test, value in (*branches, *self._dates(by_value == "date")) if test and value]
        return case([(f"{CELL} IS NULL", "NULL"), *branches] if branches else [], dialect.trimmed)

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
        dialect, text, value = self._dialect, f"lower({self._dialect.as_text})", self._dialect.as_real
        nan = [level for level in self._known if level.lower() == "nan"]
        branches = [(f"{text} IN ('nan', '-nan')", self._level(nan) if nan else "NULL")]
        if any(map(_is_long_integer, self._used)):
            has_lost_digits = f"{dialect.is_stored_as('float')} AND abs({value}) >= 1e{_DIGITS_OF_A_DOUBLE}"
            branches.append((has_lost_digits, self._stop))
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
            fits = all(date and date.endswith("Z;") == (storage == "zoned") for date in dates)
            level = dialect.date_cell() if by_value else self._levels(text, _stored_date)
            yield dialect.is_stored_as(storage), level if fits else self._stop


def _stored_date(level: str) -> str | None:
    """With a closing semicolon, and no time for a midnight that has no zone."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(level)
        clock = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        text = clock.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
        return f"{text}Z;" if moment.tzinfo else f"{text.removesuffix(' 00:00:00')};"
    return None


def _fits_a_double(level: str) -> bool:
    return bool(number_key(level)) and sum(map(str.isdigit, level)) <= _DIGITS_OF_A_DOUBLE


def _is_long_integer(level: str) -> bool:
    return bool(re.fullmatch(rf"-?[1-9][0-9]{{{_DIGITS_OF_A_DOUBLE},}}", level))


def _is_written_alike(level: str) -> bool:
    """Whether every engine writes this number with these very digits, zeros after the point aside."""
    return _fits_a_double(level) and bool(re.fullmatch(r"(?!-?0\.0000)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?", level))
