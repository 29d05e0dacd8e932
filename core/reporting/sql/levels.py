"""From the cells of a categorical column to its levels, with NULL for a missing value."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import permutations

from linfit.io.formats import ColumnFormat
from linfit.io.levels import MISSING_WORDS, VERBATIM, level_type_of, number_key, read_duration, tidy, time_of_day
from linfit.reporting.sql.cells import Reading, flagged_microseconds, missing_numbers, number_of, offset_first
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.stored_levels import BOOLEAN_SPELLINGS, StoredLevels, fits_a_double, known_levels
from linfit.reporting.sql.syntax import CELL, case, one_of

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
    level_type = format.level_type or level_type_of(format.levels, format.legacy)
    # Levels that are values match in any spelling of the value, and among them NA is missing.
    value_type = "" if format.vocabulary.spell("NA") else level_type
    are_long = value_type == "number" and not all(map(fits_a_double, used))
    words = [text for text in map(tidy, missing) if not number_key(text)]
    missing_words = sorted({"", *(word.casefold() for word in words), *(MISSING_WORDS if value_type else ())})
    keeps_case = value_type == "date" or (format.as_typed and not value_type)
    # Even where letter case tells levels apart, it does not tell missing values apart.
    folded = _nested(dialect.lowered(_case_substitutions(missing_words))) if keeps_case else CELL
    others = {
        level: [s.lower() for s in BOOLEAN_SPELLINGS if format.vocabulary.match(s) == level]
        for level in used
        if value_type == "boolean"
    }
    spellings = [*used, *words, *missing_words, *(text for texts in others.values() for text in texts)]
    stored = StoredLevels(format.name, {*known_levels(format, used, hidden), *words}, {*used, *words}, dialect)
    steps = [
        stored.as_text(by_value="" if are_long else value_type),
        *_plain_spelling(spellings + ["e", "days"] * (value_type in ("number", "time")), not keeps_case, dialect),
        _without_missing(folded, missing_words, missing_numbers(missing), dialect),
    ]
    if value_type == "number":
        return _long_numbers(format.name, steps, used, dialect) if are_long else _numbers(steps, used, dialect)
    if value_type == "time":
        return _times(format.name, steps, dialect)
    if value_type == "date":
        return _dates(format.name, steps, dialect)
    if level_type != VERBATIM and (value_type or any(re.fullmatch(r"-?[0-9]+", level) for level in used)):
        steps.append(_WITHOUT_ZERO_FRACTION)
    key = str if keeps_case else str.casefold
    if others:
        steps.append(
            case([(one_of(CELL, map(dialect.text, others[s])), dialect.text(key(s))) for s in sorted(others)], CELL)
        )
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
        since_1970 = moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)
        return f"{since_1970 // timedelta(microseconds=1) * 2 + bool(moment.tzinfo)} /* {moment} */"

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
        return [dialect.composing] * (not is_ascii) + dialect.lowered(_case_substitutions(keys)) * fold
    apart = {form: letter for letter in sorted(set("".join(keys))) for form in _decomposed_forms(letter)}
    # Longest first, so that a letter with two accents is not taken for one with one.
    composing = {old: apart[old] for old in sorted(apart, key=len, reverse=True)}
    return dialect.lowered(_case_substitutions([*keys, *composing])) * fold + dialect.replacing(composing)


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
