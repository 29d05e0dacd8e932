"""Which spellings are one label."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal

# Gaps in a column of numbers, dates or booleans. In text they are labels: NA may be Namibia.
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", "?"})
BOOLEANS = {"false": 0, "true": 1}

# Three digits after a mark may be thousands, so 12.000 and 1,234 are left as they are.
_WHOLE = re.compile(r"(-?\d+)[.,]00?", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d{1,40}(\.\d{0,40}|,(?!\d{3}$)\d{1,40})?|\.\d{1,40})([eE][-+]?\d\d?)?", re.ASCII)
_TIME = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d)|([:.])([0-5]\d)\3([0-5]\d)(?:\.0+)?)", re.ASCII)


def trim(text: str) -> str:
    """Without surrounding space, nor the NULs, byte-order marks and zero-width spaces that exports leave."""
    return text.strip().strip("\0\ufeff\u200b").strip()


def tidy(text: str) -> str:
    """Text as a label: trimmed, in composed Unicode form, and 12 for 12.0."""
    text = unicodedata.normalize("NFC", trim(text))
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def number_key(label: str) -> str | None:
    """Equal for equal numbers, with every digit of a long one counting."""
    if not _NUMBER.fullmatch(label):
        return None
    return "{}/{}".format(*Decimal(label.replace(",", ".")).as_integer_ratio())


def _time_key(label: str) -> str | None:
    time = _TIME.fullmatch(label)
    return f"{time[1]:0>2}:{time[2] or time[4]}:{time[5] or '00'}" if time else None


def _boolean_key(label: str) -> str | None:
    return {"true": "true", "false": "false", "1": "true", "0": "false"}.get(label.casefold())


_VALUE_KEYS = {"number": number_key, "boolean": _boolean_key, "time": _time_key}


def level_type_of(levels: Collection[str]) -> str:
    """The one sort of value that all of the levels are, or else text."""
    return next((name for name, key in _VALUE_KEYS.items() if levels and all(map(key, levels))), "text")


class Vocabulary:
    """The labels known from training, found by any of their spellings."""

    def __init__(self, labels: Collection[str], as_typed: bool, level_type: str) -> None:
        self._as_typed = as_typed
        self._value_key = _VALUE_KEYS.get(level_type)
        if as_typed and self._value_key is not _boolean_key:
            self._value_key = None
        self._exact = set(labels)
        self._by_key = {self.key(label): label for label in labels}

    def key(self, label: str) -> str:
        return (self._value_key and self._value_key(label)) or (label if self._as_typed else label.casefold())

    def match(self, text: str) -> str | None:
        label = tidy(text)
        return label if label in self._exact else self._by_key.get(self.key(label))

    def spell(self, text: str) -> str:
        """The known label that text stands for, else the new label that it is, or empty for a gap."""
        if (known := self.match(text)) is not None:
            return known
        label = tidy(text)
        return "" if self._value_key and label.casefold() in MISSING_WORDS else label


def missing_test(missing: Iterable[str]) -> Callable[[str], bool]:
    """Whether a tidy label is empty or one of the user's `missing` values."""
    keys = {number_key(text) or text.casefold() for text in map(tidy, missing)}
    return lambda label: not label or (bool(keys) and (number_key(label) or label.casefold()) in keys)


def learn_levels(
    counts: Mapping[str, int], as_typed: bool, missing: Iterable[str]
) -> tuple[tuple[str, ...], list[list[str]]]:
    """The labels, each in its most frequent spelling, and the groups of spellings that were merged."""
    is_missing = missing_test(missing)
    tidied: Counter[str] = Counter()
    for text, count in counts.items():
        if not is_missing(label := tidy(text)):
            tidied[label] += count
    if as_typed:
        return tuple(sorted(tidied)), []
    values = [label for label in tidied if label.casefold() not in MISSING_WORDS]
    value_key = _VALUE_KEYS.get(level_type_of(values))
    spellings = defaultdict(list)
    for label in sorted(values if value_key else tidied, key=lambda label: (-tidied[label], label)):
        spellings[(value_key or str.casefold)(label)].append(label)
    groups = list(spellings.values())
    labels = map(str, spellings) if value_key is _time_key else (group[0] for group in groups)
    return tuple(sorted(labels)), [group for group in groups if len(group) > 1]
