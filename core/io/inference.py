"""Learning each column's format from its training values."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from linfit.io.arrow import matches, text_array
from linfit.io.cells import CellError, declared_kind, is_flat, is_text, located, refuse_unless_flat
from linfit.io.dates import has_offset, learn_order, readings
from linfit.io.formats import ColumnFormat, ReadOptions, Want
from linfit.io.levels import MISSING_WORDS, learn_levels, missing_test, tidy
from linfit.io.numbers import LOOKS_NUMERIC, Spellings, learn_number, proven_mark
from linfit.models.base.arrays import IntArray
from linfit.models.base.errors import Note, counted
from linfit.models.base.frame import Kind

_SAMPLE = 500  # distinct values that decide a column's kind; every value must then be of that kind
_MANY_VALUES = 10
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(\s[^\d\s]{1,12}[23]?|(?!st|nd|rd|th)[a-zµ°][^\d\s]{0,5}[23]?)")
LEADING_ZEROS = r"\s*0\d{2,}\s*"


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of a column: its type in the file and, unless that settles its kind, its values as text."""

    type: pa.DataType
    empty: bool = False
    distinct: pa.Array | None = None
    counts: IntArray | None = None


def needs_values(kind: pa.DataType, want: Want) -> bool:
    """Whether a survey must list the column's values."""
    if want == "number":
        return is_flat(kind) and declared_kind(kind) is None
    return is_flat(kind) and (want in ("categorical", "as_typed") or declared_kind(kind) in (None, "categorical"))


class _Candidate:
    """A column on its way to a format."""

    def __init__(self, name: str, survey: Survey, want: Want, read: ReadOptions) -> None:
        self.name, self.survey, self.want, self.read = name, survey, want, read
        self.notes: list[Note] = []

    @cached_property
    def sample(self) -> dict[str, int]:
        """Rows per value, for some of the values that are no gap in a column of numbers."""
        distinct, counts = self.survey.distinct, self.survey.counts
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
        if declared := declared_kind(self.survey.type):
            return declared
        if self.mostly(lambda text: readings(text, self.read.date_format or "")):
            return "date"
        return "number" if not self.sample or self.mostly(_looks_numeric) or self._has_unit() else "categorical"

    def _has_unit(self) -> bool:
        """Whether the values are measurements such as `12 kg`. Two, such as `36 months` and `60 months`, are labels."""
        found = (_WITH_UNIT.fullmatch(text.strip()) for text in self.sample)
        units = Counter(match[1] for match in found if match)
        return max(units.values(), default=0) > max(2, len(self.sample) / 2)

    @cached_property
    def spellings(self) -> Spellings | None:
        if self.kind != "number" or self.survey.distinct is None:
            return None
        return Spellings(self.survey.distinct, self.read.missing)

    @cached_property
    def own_mark(self) -> str:
        return "" if self.spellings is None else proven_mark(self.spellings, self.read)

    @property
    def is_empty(self) -> bool:
        return self.survey.empty or (
            self.survey.distinct is not None and not self.sample and self.kind != "categorical"
        )

    def reason_to_leave_out(self) -> str:
        if not is_flat(self.survey.type):
            return "is nested" if pa.types.is_nested(self.survey.type) else "is binary"
        if self.is_empty:
            return "is empty"
        if self.kind == "categorical" and self.survey.distinct is not None and self.survey.counts is not None:
            counts = self.survey.counts[~matches(self.survey.distinct, r"\s*")]
            if not len(counts):
                return "is empty"
            if len(counts) >= _MANY_VALUES and len(counts) > 0.9 * counts.sum():
                return "looks like an identifier"
        return ""

    def format(self, file_mark: str) -> ColumnFormat:
        if self.kind == "categorical":
            return self._label_format()
        if self.is_empty and self.want == "feature":
            self.notes.append(Note(f"Column {self.name!r} is empty.", warning=True))
        if self.kind == "date":
            pattern = self.read.date_format or ""
            order = learn_order(text_array([]) if self.survey.distinct is None else self.survey.distinct, pattern)
            return ColumnFormat(self.name, "date", date_order=order, date_format=pattern, shifted=self._is_shifted())
        mark = self.read.decimal_mark or self.own_mark or file_mark
        if self.spellings is None:
            return ColumnFormat(self.name, "number", decimal=mark or ".")
        if self.want != "number" and self.spellings.match(LEADING_ZEROS).any():
            advice = "If they are codes, list it under data.categorical."
            self.notes.append(Note(f"Column {self.name!r} has leading zeros, and was read as numbers. {advice}"))
        return learn_number(self.name, self.spellings, mark)

    def _is_shifted(self) -> bool:
        zone = getattr(self.survey.type, "tz", None)
        return zone not in (None, "UTC", "Etc/UTC", "+00:00") or any(map(has_offset, self.sample))

    def _label_format(self) -> ColumnFormat:
        assert self.survey.distinct is not None and self.survey.counts is not None
        if self.want == "categorical" and is_text(self.survey.type) and self.mostly(_looks_numeric, share=0.9):
            for text in self.sample:
                if not _looks_numeric(text.strip()):
                    advice = "Correct the cell, or list it in data.read.missing, or the column in data.categorical."
                    raise CellError(text, f"but its other labels are numbers. {advice}")
        counts: Counter[str] = Counter()
        for text, count in zip(self.survey.distinct.to_pylist(), self.survey.counts.tolist(), strict=True):
            counts[text] += count
        declared = self.survey.type
        as_typed = self.want == "as_typed" or (pa.types.is_dictionary(declared) and is_text(declared.value_type))
        labels, merged = learn_levels(counts, as_typed, self.read.missing)
        if merged:
            self.notes.append(
                Note(
                    f"Column {self.name!r} has {counted(len(merged), 'level')} in several spellings, such as "
                    f"{merged[0][0]!r} and {merged[0][1]!r}. To keep them apart, list it under data.categorical.",
                    quotes_data=True,
                )
            )
        return ColumnFormat(self.name, "categorical", as_typed, labels)


def seldom_repeats(cells: pa.ChunkedArray, want: Want, read: ReadOptions) -> bool:
    """Whether a long column is text for numbers or dates that nearly all differ. Its survey may then list every row."""
    if not is_text(cells.type):
        return False
    # These are the rows by which such a survey's kind will be decided.
    texts = [cells[at].as_py() or "" for at in _evenly_spaced(len(cells))]
    candidate = _Candidate("", Survey(cells.type, distinct=text_array(texts), counts=np.ones(_SAMPLE, int)), want, read)
    return len(candidate.sample) > 0.8 * _SAMPLE and candidate.kind != "categorical"


def _evenly_spaced(count: int) -> list[int]:
    return np.linspace(0, count - 1, _SAMPLE).astype(int).tolist()


def _looks_numeric(text: str) -> bool:
    return len(text) < 400 and bool(LOOKS_NUMERIC.fullmatch(text))


@dataclass(frozen=True)
class Learned:
    formats: dict[str, ColumnFormat]
    left_out: dict[str, str]  # each with the reason, such as "is empty"
    notes: list[Note]


def learn_formats(
    surveys: Mapping[str, Survey],
    wants: Mapping[str, Want],
    read: ReadOptions,
    locate: Callable[[str, str | None], str],
    shown_mark: str = "",
) -> Learned:
    """`locate` gives the place of a column's first cell with some text.

    `shown_mark` is the decimal mark, if any, that was seen in columns which the parser turned into numbers.
    """
    candidates = [_Candidate(name, surveys[name], want, read) for name, want in wants.items()]
    marks = {shown_mark, *(candidate.own_mark for candidate in candidates)} - {""}
    file_mark = marks.pop() if len(marks) == 1 else ""
    formats, left_out, notes = {}, {}, []
    for candidate in candidates:
        name = candidate.name
        if candidate.want == "optional" and (reason := candidate.reason_to_leave_out()):
            left_out[name] = reason
            notes.append(Note(f"Column {name!r} {reason}, so it was left out."))
            continue
        refuse_unless_flat(name, candidate.survey.type, locate(name, None))
        with located(name, partial(locate, name)):
            formats[name] = candidate.format(file_mark)
        notes += candidate.notes
    return Learned(_sharing_thousands(formats), left_out, notes)


def _sharing_thousands(formats: dict[str, ColumnFormat]) -> dict[str, ColumnFormat]:
    """A file that groups thousands does so in every column, once the numbers there are large enough."""
    grouping = {format.decimal: format.thousands for format in formats.values() if format.thousands}
    return {
        name: replace(format, thousands=grouping.get(format.decimal, "")) if format.kind == "number" else format
        for name, format in formats.items()
    }
