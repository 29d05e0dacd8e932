"""From a table's cells to numbers, days, parts of dates and levels, with NULL for a missing value."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from linfit.io.formats import ColumnFormat
from linfit.io.levels import BOOLEANS, MISSING_WORDS, number_key, tidy
from linfit.model.calendar import part_level
from linfit.models.base.frame import SECONDS_PER_DAY, date_text
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.syntax import CELL, case, one_of

_NAMED_PARTS = {"weekday": 7, "month": 12, "quarter": 4}


@dataclass(frozen=True)
class Reading:
    """How a column is read: steps, each an expression of the one before, and how its values are then written."""

    steps: Sequence[str]
    literal: Callable[[Any], str]


def number_of(label: str) -> float:
    return float(label.replace(",", "."))


def missing_numbers(missing: Iterable[str]) -> list[float]:
    return [number_of(text) for text in map(tidy, missing) if number_key(text)]


def _is_missing_word(value: str, missing: Iterable[str], dialect: Dialect) -> str:
    """lower() may leave letters beyond ASCII alone, so the user's words are also listed as it would leave them."""
    spellings = [spelt for word in map(tidy, missing) for spelt in (word, word.lower(), word.upper())]
    words = {*MISSING_WORDS, *(word.lower() for word in spellings), *(w.encode().lower().decode() for w in spellings)}
    return one_of(value, map(dialect.text, sorted(words)))


def number_reading(name: str, missing: Sequence[str], dialect: Dialect) -> Reading:
    booleans = " ".join(f"WHEN {CELL} = '{word}' THEN {value}.0" for word, value in BOOLEANS.items())
    is_missing = _is_missing_word(CELL, missing, dialect)
    steps = [dialect.number_cell(), f"CASE WHEN {is_missing} THEN NULL {booleans} ELSE {dialect.to_number(name)} END"]
    return Reading(
        [*steps, *(f"NULLIF({CELL}, {dialect.number(n)})" for n in missing_numbers(missing))], dialect.number
    )


def date_reading(name: str, missing: Sequence[str], dialect: Dialect) -> Reading:
    """Days since 1970, by the reader's own division, so that a date on a cut point falls on the same side."""
    steps = [
        dialect.date_cell(),
        f"CASE WHEN {_is_missing_word(f'lower({CELL})', missing, dialect)} THEN NULL ELSE {CELL} END",
        dialect.to_microseconds(name),
        f"CAST({CELL} AS {dialect.real}) / {SECONDS_PER_DAY}e6",
    ]
    return Reading(steps, lambda days: f"{dialect.number(days)} /* {date_text(days)} */")


def part_reading(part: str, dialect: Dialect) -> Reading:
    """One step, from a date's days. It rounds to milliseconds, as a whole hour is no exact fraction of a day."""
    number = dialect.date_part(part, f"round({CELL} * {SECONDS_PER_DAY * 1000})")
    if part not in _NAMED_PARTS:
        return Reading([number], str)
    names = [(str(n), dialect.text(part_level(part, n))) for n in range(1, _NAMED_PARTS[part] + 1)]
    return Reading([case(names, "NULL", subject=number)], dialect.text)


_DIGITS_OF_A_DOUBLE = 15
_LAST_CASED_LETTER = 0x1E943
# 12.0 is the label 12.
_WITHOUT_ZERO_FRACTION = (
    f"CASE WHEN ltrim(ltrim({CELL}, '-'), '0123456789') IN ('.0', '.00', ',0', ',00') "
    f"AND ltrim({CELL}, '-.,') = ltrim({CELL}, '-') THEN rtrim(rtrim({CELL}, '0'), '.,') ELSE {CELL} END"
)


def label_reading(format: ColumnFormat, used: Collection[str], missing: Sequence[str], dialect: Dialect) -> Reading:
    """`used` holds the labels that the model names. All others are alike to it."""
    holds_values = not format.vocabulary.spell("NA")  # numbers, booleans or times, in which NA is a gap
    words = [text for text in map(tidy, missing) if not number_key(text)]
    missing_words = sorted({"", *(word.casefold() for word in words), *(MISSING_WORDS if holds_values else ())})
    key = str if format.as_typed else str.casefold
    texts = [*used, *words, *missing_words]
    steps = [dialect.trimmed(), *_plain_spelling(texts, not format.as_typed, dialect)]
    # Even where letter case tells labels apart, it does not tell gaps apart.
    folded = _nested(dialect.lowered(_case_substitutions(missing_words))) if format.as_typed else CELL
    steps.append(_without_missing(folded, missing_words, missing_numbers(missing), dialect))
    if holds_values and all(map(_fits_a_double, format.levels)):
        return _by_value(steps, used, dialect)
    if holds_values or any(re.fullmatch(r"-?[0-9]+", label) for label in used):
        steps.append(_WITHOUT_ZERO_FRACTION)
    others = {label: [key(text) for text in _other_spellings(label, format)] for label in sorted(used) if holds_values}
    if branches := [(one_of(CELL, map(dialect.text, o)), dialect.text(key(label))) for label, o in others.items() if o]:
        steps.append(case(branches, CELL))
    return Reading(steps, lambda label: dialect.text(key(label)))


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
    apart = {unicodedata.normalize("NFD", letter): letter for letter in sorted(set("".join(keys)))}
    # Longest first, so that a letter with two accents is not taken for one with one.
    composing = {old: apart[old] for old in sorted(apart, key=len, reverse=True) if old != apart[old]}
    return dialect.lowered(_case_substitutions([*keys, *composing])) * fold + dialect.replacing(composing)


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
        tests.append(one_of(_number_or(f"replace({CELL}, ',', '.')", "NULL", dialect), map(dialect.number, numbers)))
    return f"CASE WHEN {' OR '.join(tests)} THEN NULL ELSE {CELL} END"


def _number_or(text: str, otherwise: str, dialect: Dialect) -> str:
    is_number = dialect.is_number(text)
    return f"CASE WHEN {is_number} THEN CAST({text} AS {dialect.real}) WHEN {text} IS NOT NULL THEN {otherwise} END"


def _fits_a_double(label: str) -> bool:
    return bool(number_key(label)) and sum(map(str.isdigit, label)) <= _DIGITS_OF_A_DOUBLE


def _by_value(steps: Sequence[str], used: Collection[str], dialect: Dialect) -> Reading:
    """Labels that are all numbers are compared as numbers."""
    no_label = dialect.number(2 * min([0.0, *map(number_of, used)]) - 1)
    # A comma before three digits may stand between thousands, so that is no number.
    with_point = f"CASE WHEN {CELL} LIKE '%,___' THEN {CELL} ELSE replace({CELL}, ',', '.') END"
    number = _number_or(CELL, f"{no_label} /* no known label */", dialect)
    return Reading([*steps, with_point, number], lambda label: dialect.number_as_read(number_of(label)))


def _other_spellings(label: str, format: ColumnFormat) -> Iterator[str]:
    """The ways in which a database may write a boolean, a time or a long number."""
    candidates = ["1", "0", "true", "false", "True", "False", "TRUE", "FALSE", label.lstrip("0")]
    for time in (label, label.removeprefix("0")) if ":" in label else ():
        candidates += [time, time.removesuffix(":00"), time.replace(":", "."), f"{time}.000", f"{time}.000000"]
    return (text for text in candidates if text != label and format.vocabulary.match(text) == label)
