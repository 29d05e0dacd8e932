"""Numbers written as text: decimal marks, marks between thousands, currency and percent signs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linfit.io.cells import (
    CellError,
    floats_of,
    mask_of,
    matches,
    one_of,
    pick,
    shapes_of,
)
from linfit.io.formats import ColumnFormat, ReadOptions
from linfit.io.levels import (
    BOOLEANS,
    MISSING_WORDS,
)
from linfit.models.base.arrays import BoolArray, FloatArray

OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "decimal point", ",": "decimal comma"}
_SPACE = "[ \u00a0\u2009\u202f]"
_UNIT = "[$€£¥₹₩₽₺₪%]"
_GROUPING = "[ \u00a0\u2009\u202f'’]"
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_PLAIN = r"[-+.\w()]*"  # the letters that pyarrow may take for a number
_UNITS = ((f"^([-+−(]?){_UNIT}{_SPACE}*", r"\1"), (rf"{_SPACE}*{_UNIT}(\)?)$", r"\1"))
_NEGATIVES = ((r"[−–]", "-"), (r"^\(([^-+]*)\)$", r"-\1"), (r"^([^-+]+)-$", r"-\1"))
_SET_DECIMAL = (
    "Add --set data.read.decimal=, if the decimal mark is a comma, or --set data.read.decimal=. if it is a point."
)
_NOT_A_NUMBER = (
    "which is not a number. Correct the cell, or remove the line if it holds units or totals. "
    "A code for a missing value belongs in data.read.missing, and a categorical column in data.categorical."
)

# Loose on purpose: a column of these is meant as numbers, so a malformed one is an error and not a level.
_LOOKS_NUMERIC = (
    rf"[-+−–(]?{_UNIT}?{_SPACE}?[-+−–]?(\d+([.,]\d*)?|[.,]\d+|\d{{1,3}}(([.,]|{_GROUPING})\d\d)*"
    rf"(([.,]|{_GROUPING})\d{{3}})+([.,]\d+)?)([eE][-+−]?\d+)?{_SPACE}?{_UNIT}?[-)]?|[-+]?(?i:inf|infinity)"
)


def looks_numeric(text: str) -> bool:
    return len(text) < 400 and bool(re.fullmatch(_LOOKS_NUMERIC, text))


def _pattern(decimal: str) -> str:
    """Every number that can be written with this decimal mark. Indian grouping is 12,34,567."""
    point, group = re.escape(decimal), re.escape(OTHER_MARK[decimal])
    whole = rf"\d+|[1-9]\d{{0,2}}(({group}\d{{3}})+|({_GROUPING}\d{{3}})+)|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(({whole})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"


class Spellings:
    """The texts of a column of numbers, and the ways in which each can be read."""

    def __init__(self, texts: pa.Array, missing: Sequence[str]) -> None:
        self.texts = texts
        shapes = shapes_of(texts, leading_zeros=True)
        self._shapes, self._codes = pc.utf8_trim_whitespace(shapes.distinct), shapes.codes.astype(np.intp)
        self._trimmed = texts if self._shapes.equals(shapes.distinct) else pc.utf8_trim_whitespace(texts)
        self.missing = one_of(self._shapes, MISSING_WORDS)[self._codes]
        if missing:
            self.missing |= one_of(texts, missing)

    def match(self, pattern: str) -> BoolArray:
        """The texts, other than missing values, whose trimmed shape matches."""
        return self._spread(matches(self._shapes, pattern))

    def _spread(self, of_shapes: BoolArray) -> BoolArray:
        return of_shapes.take(self._codes) & ~self.missing if of_shapes.any() else np.zeros_like(self.missing)

    @cached_property
    def plain(self) -> FloatArray | None:
        """The values, if all are written as a program would write them."""
        if not (self.match(_PLAIN) | self.missing).all():
            return None
        values = np.full(len(self.texts), np.nan)
        with suppress(pa.ArrowInvalid):
            values[~self.missing] = floats_of(pick(self._trimmed, ~self.missing))
            return values
        return None

    @cached_property
    def _bare(self) -> pa.Array:
        """The shapes without currency or percent signs, and with any minus in front."""
        shapes = self._shapes
        if not matches(shapes, r"[-+]?[\d.,]*").all():
            for pattern, replacement in (*_UNITS, *_NEGATIVES):
                shapes = pc.replace_substring_regex(shapes, pattern, replacement)
        return shapes

    @cached_property
    def readable(self) -> dict[str, BoolArray]:
        return {mark: self._spread(matches(self._bare, _pattern(mark))) for mark in OTHER_MARK}

    @cached_property
    def ambiguous(self) -> BoolArray:
        return self._spread(matches(self._bare, _TWO_READINGS))

    def proves(self, mark: str) -> BoolArray:
        """The texts that are numbers only if this is the decimal mark."""
        return self.readable[mark] & ~self.readable[OTHER_MARK[mark]]

    def holds(self, sign: str) -> BoolArray:
        return self._spread(mask_of(pc.match_substring(self._shapes, sign)))

    def shared_unit(self) -> str:
        """The currency or percent sign on more than half of the values, if any."""
        marked = self.match(f".*{_UNIT}.*")
        return re.findall(_UNIT, self.first(marked))[0] if 2 * marked.sum() > (~self.missing).sum() else ""

    def first(self, mask: BoolArray) -> str:
        return self.texts[int(mask.argmax())].as_py()

    def refuse(self, mask: BoolArray, problem: str) -> None:
        if mask.any():
            raise CellError(self.first(mask), problem)

    def values(self, mark: str, mask: BoolArray) -> FloatArray:
        """Of texts that are readable with this decimal mark."""
        texts, codes = pick(self._trimmed, mask), self._codes[mask]
        in_use = pick(self._shapes, np.bincount(codes, minlength=len(self._shapes)) > 0)
        signs = set("".join(in_use.to_pylist())) - set("01eE-")
        # The decimal mark comes last, so that the point which it becomes is not removed.
        for sign in sorted(signs, key=lambda sign: sign == mark):
            if (plain := {mark: ".", "−": "-", "–": "-"}.get(sign, "")) != sign:
                texts = pc.replace_substring(texts, sign, plain)
        sizes = floats_of(pc.ascii_rtrim(texts, "-") if matches(in_use, r".*[-−–]\D*").any() else texts)
        is_negative = matches(self._bare, "-.*")
        return np.copysign(sizes, np.where(is_negative, -1.0, 1.0).take(codes))


def proven_mark(spellings: Spellings, read: ReadOptions) -> str:
    """The decimal mark that more of a column's values need, or empty if none needs one."""
    needs = spellings.proves if read.groups_by_mark else spellings.holds
    points, commas = (int(needs(mark).sum()) for mark in ".,")
    return "," if commas > points else "." if points else ""


def learn_number(name: str, spellings: Spellings, mark: str) -> ColumnFormat:
    """The format of a column, given the decimal mark that the settings, the column or its file show, if any."""
    if not mark:
        spellings.refuse(spellings.ambiguous & spellings.holds(","), _two_readings())
    mark = mark or "."
    thousands = OTHER_MARK[mark] if spellings.holds(OTHER_MARK[mark]).any() else ""
    return ColumnFormat(name, "number", decimal=mark, thousands=thousands, unit=spellings.shared_unit())


def _two_readings(reason: str = "") -> str:
    return f"which has two readings{reason}. {_SET_DECIMAL}"


class NumberReader:
    """Reads the numbers of one file, each by itself.

    A value with two readings follows the format. That would be wrong for a file written the other way, so the
    reader remembers what it has assumed and what the file has shown, and refuses once the two conflict.
    """

    def __init__(self, read: ReadOptions, training: bool) -> None:
        self._read = read
        self._strict = training or bool(read.decimal_mark)
        # Columns that had one decimal mark in training speak for each other.
        self._shown: dict[str, set[str]] = defaultdict(set)
        self._assumed: dict[str, set[str]] = defaultdict(set)

    def read(self, texts: pa.Array, format: ColumnFormat) -> FloatArray:
        spellings = Spellings(texts, self._read.missing)
        mark = self._read.decimal_mark or format.decimal
        if self._strict and mark == "." and format.unit != "%" and spellings.plain is not None:
            return spellings.plain
        if format.takes_booleans and (spellings.match(f"(?i){'|'.join(BOOLEANS)}") | spellings.missing).all():
            return np.where(spellings.missing, np.nan, spellings.match("(?i)true"))
        self._check(spellings, format)
        uses_comma = self._stated_commas(spellings, mark) if self._strict else self._commas(spellings, format)
        values = np.full(len(texts), np.nan)
        for mark, mask in ((",", uses_comma), (".", ~uses_comma & ~spellings.missing)):
            if mask.any():
                values[mask] = spellings.values(mark, mask)
        return values

    def _check(self, spellings: Spellings, format: ColumnFormat) -> None:
        readable = spellings.readable["."] | spellings.readable[","]
        has_unit = spellings.match(f".*{_UNIT}.*")
        if format.unit:
            has_unit &= ~spellings.holds(format.unit)
        spellings.refuse((~readable | has_unit) & ~spellings.missing, _NOT_A_NUMBER)
        if format.unit == "%":
            problem = "but the column's numbers are percentages. Write it with a percent sign."
            spellings.refuse(~spellings.holds("%") & ~spellings.missing, problem)

    def _stated_commas(self, spellings: Spellings, mark: str) -> BoolArray:
        source = "data.read asks for" if self._read.decimal_mark else "other numbers in the column have"
        spellings.refuse(spellings.proves(OTHER_MARK[mark]), f"but {source} a {_MARK_NAMES[mark]}. Write all one way.")
        return ~spellings.missing & (mark == ",")

    def _commas(self, spellings: Spellings, format: ColumnFormat) -> BoolArray:
        if not self._read.groups_by_mark:
            return spellings.proves(",") | (spellings.ambiguous & spellings.holds(","))
        with_comma = spellings.ambiguous & spellings.holds(",")
        with_point = spellings.ambiguous & ~with_comma
        shown, assumed = self._shown[format.decimal], self._assumed[format.decimal]
        shown.update(mark for mark in OTHER_MARK if spellings.proves(mark).any())
        if "," not in (format.decimal, format.thousands) and shown != {","}:
            spellings.refuse(with_comma, _two_readings(", and the training data had no such number"))
        # A lone point or comma is the decimal mark, unless training saw it between thousands.
        assumes_comma = (with_comma & (format.thousands != ",")) | (with_point & (format.thousands == "."))
        assuming = {",": assumes_comma, ".": spellings.ambiguous & ~assumes_comma}
        for mark, other in OTHER_MARK.items():
            if other in shown:
                spellings.refuse(assuming[mark], _two_readings(f", in a file that has a {_MARK_NAMES[other]}"))
            if other in assumed:
                doubt = f"here, but earlier numbers such as 1{other}234 were read with a {_MARK_NAMES[other]}"
                spellings.refuse(spellings.proves(mark), f"with a {_MARK_NAMES[mark]} {doubt}. {_SET_DECIMAL}")
        assumed.update(mark for mark in OTHER_MARK if assuming[mark].any())
        return spellings.proves(",") | assumes_comma
