"""Which spellings are one level of a categorical column, or one duration."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

# Missing values among numbers, dates or booleans. Among words they are levels: NA may be Namibia.
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", "?"})
BOOLEANS = {"false": 0, "true": 1}
VERBATIM = "verbatim"  # the type of levels that only their exact spelling tells apart, as with 250 and 250.0

# Three digits after a mark may be thousands, so 12.000 and 1,234 are left as they are.
_WHOLE = re.compile(r"(-?\d+)[.,]00?", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d{1,40}(\.\d{0,40}|,(?!\d{3}$)\d{1,40})?|\.\d{1,40})([eE][-+]?\d\d?)?", re.ASCII)
_TIME = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d)|([:.])([0-5]\d)\3([0-5]\d)(?:\.0+)?)", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?", re.ASCII)
_SLIP = re.compile(r"\s|\.(?!\d)")  # not the point of 1.5
_TRUTH = {"true": "true", "1": "true", "false": "false", "0": "false"}
# PostgreSQL writes t and f, and DuckDB loads yes and no as booleans.
_TRUTH_WORDS = _TRUTH | {"t": "true", "yes": "true", "f": "false", "no": "false"}
_SECONDS = r"(?P<seconds>\d\d)(?:\.(?P<fraction>\d{1,9}))?"
_CLOCK = rf"(?P<hours>\d{{1,9}}):(?P<minutes>\d\d):{_SECONDS}"
_DURATIONS = (
    # pandas, DuckDB, PostgreSQL and Python, where the days and the rest each have their own sign
    rf"(?P<days_minus>-)?(?P<days>\d{{1,7}}) days?(?:,? (?:\+|(?P<clock_minus>-))?{_CLOCK})?",
    rf"(?P<minus>-)?{_CLOCK}",
    rf"interval '(?P<minus>-)?(?P<days>\d{{1,7}}) {_CLOCK}' day to second",  # Spark
    r"(?P<minus>-)?p(?=t?\d)(?:(?P<days>\d{1,7})d)?"  # ISO 8601
    r"(?:t(?:(?P<hours>\d{1,9})h)?(?:(?P<minutes>\d{1,9})m)?(?:(?P<seconds>\d{1,9})(?:\.(?P<fraction>\d{1,9}))?s)?)?",
)


def trim(text: str) -> str:
    """Without surrounding space, nor the NULs, byte-order marks and zero-width spaces that exports leave."""
    return text.strip().strip("\0\ufeff\u200b").strip()


def _verbatim(text: str) -> str:
    return unicodedata.normalize("NFC", trim(text))


def tidy(text: str) -> str:
    """Text as a level: trimmed, in composed Unicode form, and 12 for 12.0."""
    text = _verbatim(text)
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def missing_test(missing: Iterable[str]) -> Callable[[str], bool]:
    """Whether a tidy level is empty or one of the user's `missing` values."""
    keys = {number_key(text) or text.casefold() for text in map(tidy, missing)}
    return lambda level: not level or (bool(keys) and (number_key(level) or level.casefold()) in keys)


def number_of(text: str) -> float:
    return float(text.replace(",", "."))


def missing_numbers(missing: Iterable[str]) -> list[float]:
    return [number_of(text) for text in map(tidy, missing) if number_key(text)]


def may_be_missing(level: str, not_missing: Iterable[str]) -> bool:
    return level.casefold() in MISSING_WORDS and level.casefold() not in map(str.casefold, not_missing)


def number_key(level: str) -> str | None:
    """Equal for equal numbers, with every digit of a long one counting."""
    if not _NUMBER.fullmatch(level):
        return None
    return "{}/{}".format(*Decimal(level.replace(",", ".")).as_integer_ratio())


def time_of_day(level: str) -> str | None:
    time = _TIME.fullmatch(level)
    return f"{time[1]:0>2}:{time[2] or time[4]}:{time[5] or '00'}" if time else None


def _time_key(level: str) -> str | None:
    seconds = read_duration(level)
    return time_of_day(level) if seconds is None else duration_text(seconds)


def _date_key(level: str) -> str | None:
    with suppress(ValueError, OverflowError):
        if _ISO_DATE.fullmatch(level):
            moment = datetime.fromisoformat(level)
            return str(moment.astimezone(UTC) if moment.tzinfo else moment)
    return None


# For each type of level, a key that all spellings of one value share. It is None for text of another type.
_ValueKeys = dict[str, Callable[[str], str | None]]
_VALUE_KEYS: _ValueKeys = {
    "number": number_key,
    "boolean": lambda level: _TRUTH_WORDS.get(level.casefold()),
    "time": _time_key,
    "date": _date_key,
}
_LEGACY_KEYS: _ValueKeys = {
    "number": number_key,
    "boolean": lambda level: _TRUTH.get(level.casefold()),
    "time": time_of_day,
}


def level_type_of(levels: Collection[str], legacy: bool = False) -> str:
    """The one sort of value that all of the levels are, or else text."""
    keys = _LEGACY_KEYS if legacy else _VALUE_KEYS
    return next((name for name, key in keys.items() if levels and all(map(key, levels))), "text")


class Vocabulary:
    """The levels known from training, found by any of their spellings."""

    def __init__(self, levels: Collection[str], as_typed: bool, level_type: str, legacy: bool = False) -> None:
        self._as_typed = as_typed
        self._tidy = _verbatim if level_type == VERBATIM else tidy
        self._value_key = (_LEGACY_KEYS if legacy else _VALUE_KEYS).get(level_type)
        # Codes such as 007 and 7 differ, but each program has its own way to write a boolean or a date.
        if as_typed and (level_type == "number" or (legacy and level_type == "time")):
            self._value_key = None
        self._exact = set(levels)
        self._by_key = {self.key(level): level for level in levels}

    def key(self, level: str) -> str:
        return (self._value_key and self._value_key(level)) or (level if self._as_typed else level.casefold())

    def match(self, text: str) -> str | None:
        level = self._tidy(text)
        return level if level in self._exact else self._by_key.get(self.key(level))

    def spell(self, text: str) -> str:
        """The known level that text stands for, else the new level that it is, or empty for a missing value."""
        if (known := self.match(text)) is not None:
            return known
        level = self._tidy(text)
        return "" if self._value_key and level.casefold() in MISSING_WORDS else level


def learn_levels(
    counts: Mapping[str, int], missing: Iterable[str], not_missing: Iterable[str]
) -> tuple[tuple[str, ...], list[list[str]]]:
    """The levels, each in its most frequent spelling, and the groups of spellings that were merged."""
    is_missing = missing_test(missing)
    tidied: Counter[str] = Counter()
    for text, count in counts.items():
        if not is_missing(level := tidy(text)):
            tidied[level] += count
    values = [level for level in tidied if not may_be_missing(level, not_missing)]
    if level_type_of(values) == "boolean" and not all(level.casefold() in _TRUTH for level in values):
        values = list(tidied)  # beside yes and no, n/a may be a third answer
    value_key = _VALUE_KEYS.get(level_type_of(values))
    spellings = defaultdict(list)
    for level in sorted(values if value_key else tidied, key=lambda level: (-tidied[level], level)):
        spellings[(value_key or str.casefold)(level)].append(level)
    groups = list(spellings.values())
    levels = ((value_key is _time_key and time_of_day(group[0])) or group[0] for group in groups)
    return tuple(sorted(levels)), [group for group in groups if len(group) > 1]


def lookalikes(levels: Iterable[str]) -> list[list[str]]:
    """The groups of levels that differ only in full stops, spaces or the width of letters.

    They may be slips or may be meant, so they are not merged. Other signs tell levels apart, as with A+ and A-.
    """
    alike = defaultdict(list)
    for level in levels:
        alike[_SLIP.sub("", unicodedata.normalize("NFKC", level).casefold())].append(level)
    return [group for group in alike.values() if len(group) > 1]


def levels_as_typed(by_file: Collection[Collection[str]], missing: Iterable[str]) -> tuple[tuple[str, ...], str]:
    """The levels and their type, from each file's texts.

    250 and 250.0 are two levels if one file has both. In separate files they are two writers' ways to say one thing.
    """
    is_missing = missing_test(missing)
    files = [{_verbatim(text) for text in texts if not is_missing(tidy(text))} for texts in by_file]
    spellings = sorted(set().union(*files))
    level_type = level_type_of({*map(tidy, spellings)})
    vocabulary = Vocabulary((), True, level_type)
    keys = {spelling: vocabulary.key(tidy(spelling)) for spelling in spellings}
    if any(len({keys[spelling] for spelling in file}) < len(file) for file in files):
        return tuple(spellings), VERBATIM
    return tuple(sorted({key: tidy(spelling) for spelling, key in keys.items()}.values())), level_type


@cache
def _duration_forms() -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.ASCII | re.IGNORECASE) for pattern in _DURATIONS]


def match_duration(text: str) -> re.Match[str] | None:
    for form in _duration_forms():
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
