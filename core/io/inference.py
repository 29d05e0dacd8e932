"""Learning each column's format from its training values."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from linfit.io.arrow import matches, text_array
from linfit.io.cells import CellError, declared_kind, is_flat, is_text, located, refuse_unless_flat
from linfit.io.dates import learn_order, learn_zone, looks_like_date
from linfit.io.durations import match_duration, read_duration
from linfit.io.formats import ColumnFormat, ReadOptions, Want
from linfit.io.levels import MISSING_WORDS, learn_levels, levels_as_typed, missing_test, tidy, time_of_day
from linfit.io.numbers import LOOKS_NUMERIC, Spellings, learn_number, proven_mark
from linfit.io.zones import zone_name
from linfit.models.base.arrays import IntArray
from linfit.models.base.errors import Note, counted
from linfit.models.base.frame import Kind

_SAMPLE = 500  # distinct values that decide a column's kind; every value must then be of that kind
_MANY_VALUES = 10
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(\s[^\d\s]{1,12}[23]?|(?!st|nd|rd|th)[a-zµ°][^\d\s]{0,5}[23]?)")
LEADING_ZEROS = r"\s*0\d{2,}\s*"


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """What is known of a column: its type in the file and, unless that settles its kind, its values as text."""

    type: pa.DataType
    empty: bool = False
    distinct: pa.Array | None = None
    counts: IntArray | None = None
    values_by_file: Sequence[Collection[str]] = ()  # for a column to be read as typed from several files
    stores_text: bool = False  # the file has types, and its writer chose text
    max_seconds: float = 0  # the longest of typed durations


def needs_values(kind: pa.DataType, want: Want) -> bool:
    """Whether a profile must list the column's values."""
    if want == "number":
        return is_flat(kind) and declared_kind(kind) is None
    return is_flat(kind) and (want in ("categorical", "as_typed") or declared_kind(kind) in (None, "categorical"))


@dataclass(frozen=True)
class Learned:
    formats: dict[str, ColumnFormat]
    left_out: dict[str, str]  # each with the reason, such as "is empty"
    notes: list[Note]


def learn_formats(
    profiles: Mapping[str, ColumnProfile],
    wants: Mapping[str, Want],
    read: ReadOptions,
    locate: Callable[[str, str | None], str],
    shown_mark: str = "",
) -> Learned:
    """`locate` gives the place of a column's first cell with some text.

    `shown_mark` is the decimal mark, if any, that was seen in columns which the parser turned into numbers.
    """
    candidates = [_Candidate(name, profiles[name], want, read) for name, want in wants.items()]
    marks = {shown_mark, *(candidate.own_mark for candidate in candidates)} - {""}
    file_mark = marks.pop() if len(marks) == 1 else ""
    formats, left_out, notes = {}, {}, []
    for candidate in candidates:
        name = candidate.name
        if candidate.want == "optional" and (reason := candidate.reason_to_leave_out()):
            left_out[name] = reason
            notes.append(Note(f"Column {name!r} {reason}, so it was left out."))
            continue
        refuse_unless_flat(name, candidate.profile.type, locate(name, None))
        with located(name, partial(locate, name)):
            formats[name] = candidate.format(file_mark)
        notes += candidate.notes
    return Learned(_sharing_thousands(formats), left_out, notes)


class _Candidate:
    """A column on its way to a format."""

    def __init__(self, name: str, profile: ColumnProfile, want: Want, read: ReadOptions) -> None:
        self.name, self.profile, self.want, self.read = name, profile, want, read
        self.notes: list[Note] = []

    @cached_property
    def sample(self) -> dict[str, int]:
        """Rows per value, for some of the values that would not be missing among numbers."""
        distinct, counts = self.profile.distinct, self.profile.counts
        if distinct is None or counts is None:
            return {}
        is_missing = missing_test(self.read.missing)
        if len(distinct) <= _SAMPLE:
            pairs = zip(distinct.to_pylist(), counts.tolist(), strict=True)
        else:
            positions = _evenly_spaced(len(distinct))
            pairs = zip([distinct[at].as_py() for at in positions], counts[positions].tolist(), strict=True)
        return {
            text: n for text, n in pairs if not is_missing(tidy(text)) and text.strip().lower() not in MISSING_WORDS
        }

    def mostly(self, test: Callable[[str], object], share: float = 0.5) -> bool:
        """Whether that share of the rows pass, or nearly all of many distinct values."""
        passed = [count for text, count in self.sample.items() if test(text.strip())]
        by_rows = bool(passed) and sum(passed) >= share * sum(self.sample.values())
        return by_rows or len(passed) >= max(_MANY_VALUES, 0.9 * len(self.sample))

    @cached_property
    def kind(self) -> Kind:
        if self.want in ("categorical", "as_typed"):
            return "categorical"
        if self.want == "number":
            return "number"
        if self.is_duration:
            return "number"
        if declared := declared_kind(self.profile.type):
            return declared
        if self.mostly(lambda text: looks_like_date(text, self.read.date_format or "")):
            return "date"
        if self._holds_codes:
            return "categorical"
        return "number" if not self.sample or self.mostly(_looks_numeric) or self._has_unit() else "categorical"

    @cached_property
    def is_duration(self) -> bool:
        """`08:30:00` is a time of day, and so a level. With seconds in it, it is a measurement under either reading."""
        if pa.types.is_duration(self.profile.type):
            return True
        if pa.types.is_dictionary(self.profile.type) or not self.mostly(match_duration):
            return False
        durations = [text.strip() for text in self.sample if match_duration(text.strip())]
        is_schedule = all((time_of_day(text) or "").endswith(":00") for text in durations)
        return self.want == "number" or (len(durations) > 2 and not is_schedule)

    @cached_property
    def _holds_codes(self) -> bool:
        """Digits with leading zeros, such as postal codes, which a writer took care to store as text."""
        if not self.profile.stores_text or not self.mostly(str.isdecimal, share=1):
            return False
        return bool(matches(self.profile.distinct, LEADING_ZEROS).any())

    def _has_unit(self) -> bool:
        """Whether the values are measurements such as `12 kg`. Two, such as `36 months` and `60 months`, are levels."""
        found = (_WITH_UNIT.fullmatch(text.strip()) for text in self.sample)
        units = Counter(match[1] for match in found if match)
        return max(units.values(), default=0) > max(2, len(self.sample) / 2)

    @cached_property
    def spellings(self) -> Spellings | None:
        if self.kind != "number" or self.profile.distinct is None or self.is_duration:
            return None
        return Spellings(self.profile.distinct, self.read.missing)

    @cached_property
    def own_mark(self) -> str:
        return "" if self.spellings is None else proven_mark(self.spellings, self.read)

    @property
    def is_empty(self) -> bool:
        return self.profile.empty or (
            self.profile.distinct is not None and not self.sample and self.kind != "categorical"
        )

    def reason_to_leave_out(self) -> str:
        if not is_flat(self.profile.type):
            return "is nested" if pa.types.is_nested(self.profile.type) else "is binary"
        if self.is_empty:
            return "is empty"
        if self.kind == "categorical" and self.profile.distinct is not None and self.profile.counts is not None:
            counts = self.profile.counts[~matches(self.profile.distinct, r"\s*")]
            if not len(counts):
                return "is empty"
            if len(counts) >= _MANY_VALUES and len(counts) > 0.9 * counts.sum():
                return "looks like an identifier"
        return ""

    def format(self, file_mark: str) -> ColumnFormat:
        if self.kind == "categorical":
            return self._categorical_format()
        if self.is_empty and self.want == "feature":
            self.notes.append(Note(f"Column {self.name!r} is empty.", warning=True))
        if self.kind == "date":
            return self._date_format()
        if self.is_duration:
            return self._duration_format()
        mark = self.read.decimal_mark or self.own_mark or file_mark
        if self.spellings is None:
            return ColumnFormat(self.name, "number", decimal=mark or ".")
        if self.want != "number" and self.spellings.match(LEADING_ZEROS).any():
            advice = "If they are codes, list it under data.categorical."
            self.notes.append(Note(f"Column {self.name!r} has leading zeros, and was read as numbers. {advice}"))
        return learn_number(self.name, self.spellings, mark)

    def _date_format(self) -> ColumnFormat:
        read, texts = self.read, self.profile.distinct
        pattern = read.date_format or ""
        format = ColumnFormat(self.name, "date", date_format=pattern, first_year=read.first_year or 0)
        format = replace(format, date_order=learn_order(text_array([]) if texts is None else texts, pattern))
        if texts is None:
            return replace(format, zone=read.time_zone or zone_name(getattr(self.profile.type, "tz", None)))
        return replace(format, zone=read.time_zone or learn_zone(self.sample, format))

    def _duration_format(self) -> ColumnFormat:
        longest = max([self.profile.max_seconds, *(abs(read_duration(text.strip()) or 0) for text in self.sample)])
        # 10 to 100 times the longest: a count of milliseconds is 1,000 times too large.
        limit = 10.0 ** (math.ceil(math.log10(longest)) + 1) if longest else 0
        return ColumnFormat(self.name, "number", duration=True, max_bare_seconds=limit)

    def _categorical_format(self) -> ColumnFormat:
        assert self.profile.distinct is not None and self.profile.counts is not None
        if self.want == "categorical" and is_text(self.profile.type) and self.mostly(_looks_numeric, share=0.9):
            for text in self.sample:
                if not _looks_numeric(text.strip()):
                    advice = "Correct the cell, or list it in data.read.missing, or the column in data.categorical."
                    raise CellError(text, f"but its other levels are numbers. {advice}")
        values, declared = self.profile.distinct.to_pylist(), self.profile.type
        is_declared = pa.types.is_dictionary(declared) and is_text(declared.value_type)
        if self.want == "as_typed" or is_declared or (self._holds_codes and self.want != "categorical"):
            levels, level_type = levels_as_typed(self.profile.values_by_file or [values], self.read.missing)
            return ColumnFormat(self.name, "categorical", True, levels, level_type)
        counts: Counter[str] = Counter()
        for text, count in zip(values, self.profile.counts.tolist(), strict=True):
            counts[text] += count
        levels, merged = learn_levels(counts, self.read.missing, self.read.not_missing)
        if merged:
            self.notes.append(
                Note(
                    f"Column {self.name!r} has {counted(len(merged), 'level')} in several spellings, such as "
                    f"{merged[0][0]!r} and {merged[0][1]!r}. To keep them apart, list it under data.categorical.",
                    quotes_data=True,
                )
            )
        return ColumnFormat(self.name, "categorical", levels=levels)


def seldom_repeats(cells: pa.ChunkedArray, want: Want, read: ReadOptions) -> bool:
    """Whether a long column is text for numbers or dates that nearly all differ, so that none need merging."""
    if not is_text(cells.type):
        return False
    # These are the rows by which such a profile's kind will be decided.
    texts = [cells[at].as_py() or "" for at in _evenly_spaced(len(cells))]
    profile = ColumnProfile(cells.type, distinct=text_array(texts), counts=np.ones(_SAMPLE, int), stores_text=True)
    candidate = _Candidate("", profile, want, read)
    return len(candidate.sample) > 0.8 * _SAMPLE and candidate.kind != "categorical"


def _evenly_spaced(count: int) -> list[int]:
    return np.linspace(0, count - 1, _SAMPLE).astype(int).tolist()


def _looks_numeric(text: str) -> bool:
    return len(text) < 400 and bool(LOOKS_NUMERIC.fullmatch(text))


def _sharing_thousands(formats: dict[str, ColumnFormat]) -> dict[str, ColumnFormat]:
    """A file that groups thousands does so in every column, once the numbers there are large enough."""
    grouping = {format.decimal: format.thousands for format in formats.values() if format.thousands}
    return {
        name: replace(format, thousands=grouping.get(format.decimal, "")) if format.kind == "number" else format
        for name, format in formats.items()
    }
