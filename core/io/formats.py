"""How a file is read: the user's settings, what training learned about each column, and finding columns by name."""

import dataclasses
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from linfit.io.levels import Vocabulary, level_type_of, trim
from linfit.models.base.errors import DataError, listed, suggest
from linfit.models.base.options import Option, OptionError, build

if TYPE_CHECKING:
    from linfit.models.base.frame import Kind

# What training asks of a column. `optional` is a feature that nobody named, so it may be left out.
Want = Literal["feature", "optional", "number", "categorical", "as_typed"]

LOCAL = "local"  # in place of a zone, where each time is on a clock of its own
SPACES = " "  # as a separator: any run of spaces and tabs
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES, "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    separator: Annotated[
        str | None,
        Option("The character between fields, `tab`, or `space` for runs of spaces. By default the header shows it."),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option("The decimal mark, for numbers such as 1,234 that have two readings.")
    ] = None
    thousands: Annotated[
        Literal[",", ".", "'", " "] | None,
        Option("The mark between thousands, for numbers such as 1,234 that have two readings."),
    ] = None
    encoding: Annotated[str | None, Option("The text encoding, such as cp1252 or utf-16. By default UTF-8.")] = None
    date_format: Annotated[
        str | None, Option("How dates are written, in strptime codes such as %d/%m/%Y, where they have two readings.")
    ] = None
    first_year: Annotated[
        int | None, Option("The earliest year that two digits can mean, such as 1930 for births.", ge=1000, le=9900)
    ] = None
    time_zone: Annotated[
        str | None,
        Option("The zone whose clock gives days and hours, such as Europe/Berlin or UTC. By default that of the data."),
    ] = None
    missing: Annotated[tuple[str, ...], Option("More codes for a missing value in any column, such as -999.")] = ()
    not_missing: Annotated[tuple[str, ...], Option("Words such as NA that are a real class, group or level.")] = ()
    columns: Annotated[tuple[str, ...], Option("The column names, in order, for a file with no header line.")] = ()
    sheet: Annotated[str | None, Option("The sheet of an .xlsx workbook. By default the only one with values.")] = None
    empty_rows: Annotated[
        Literal["skip", "keep"], Option("A row of separators only: skip it, or keep it as a row of missing values.")
    ] = "skip"

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0'):
            raise OptionError("separator", f"is {self.separator!r}, but must be one ASCII character, tab or space.")
        if self.decimal and self.decimal == self.thousands:
            raise OptionError("thousands", f"is {self.thousands!r}, which is the decimal mark too. Change one.")
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if self.time_zone is not None:
            _check_time_zone(self.time_zone)

    @property
    def delimiter(self) -> str:
        """`separator` as a character, or empty."""
        return _SEPARATOR_NAMES.get((self.separator or "").casefold(), self.separator or "")

    @property
    def decimal_mark(self) -> str:
        """The decimal mark that the settings state or imply, or empty."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "", "")

    @property
    def groups_by_mark(self) -> bool:
        """Whether a point or a comma may stand between thousands."""
        return self.thousands not in (" ", "'")

    @property
    def fallback(self) -> "ReadOptions":
        """Settings to try on a file that these do not describe."""
        return self


@dataclass(frozen=True, kw_only=True)
class _CarriedOver(ReadOptions):
    training: ReadOptions

    @property
    def fallback(self) -> ReadOptions:
        return self.training


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    """From the raw `--set data.read.*` values."""
    return build(ReadOptions, given, ("data", "read"))


def carried_over(saved: ReadOptions, given: Mapping[str, Any]) -> ReadOptions:
    """The settings for reading new data, from those of training and the raw `--set data.read.*` values.

    What is given binds. The settings on missing values carry over. Those that describe the training file's layout are
    in `fallback`, and each ColumnFormat holds the rest.
    """
    lasting = {"missing": saved.missing, "not_missing": saved.not_missing, "empty_rows": saved.empty_rows}
    stated = dataclasses.asdict(read_options({**lasting, **given}))
    kept = {key: value for key, value in dataclasses.asdict(saved).items() if key not in given}
    return _CarriedOver(**stated, training=ReadOptions(**kept))


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        advice = "Usual ones are utf-8, cp1252 and utf-16."
        raise OptionError("encoding", f"is {encoding!r}, which is not a text encoding. {advice}") from None


def _check_date_format(pattern: str) -> None:
    example = datetime(2001, 11, 23, tzinfo=UTC)
    try:
        holds_year = datetime.strptime(example.strftime(pattern), pattern).year == example.year
    except Exception:  # strptime lets the errors of its own regular expressions through
        holds_year = False
    if not holds_year:
        raise OptionError("date_format", f"is {pattern!r}, but must be strptime codes with a year, such as %d/%m/%Y.")


def _check_time_zone(zone: str) -> None:
    from zoneinfo import ZoneInfo

    try:
        re.fullmatch(r"UTC|[-+][01]\d:[0-5]\d", zone) or ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        advice = "Give a name such as America/New_York, or an offset such as +05:30."
        raise OptionError("time_zone", f"is {zone!r}, which is not a time zone. {advice}") from None


@dataclass(frozen=True)
class ColumnFormat:
    """What training saw in a column. It settles the values that have two readings in new data."""

    name: str
    kind: "Kind"
    as_typed: bool = False  # letter case and leading zeros tell levels apart
    levels: tuple[str, ...] = ()
    # What all of training's levels were: number, boolean, time, date, text or verbatim. Empty if `levels` shows it.
    level_type: str = ""
    decimal: str = "."
    thousands: str = ""  # a point or a comma, if one stood between thousands
    unit: str = ""  # a currency or percent sign that every number bore
    takes_booleans: bool = True  # true and false may stand for 1 and 0
    date_order: str = ""  # "day" or "month", whichever came first, if dates were written as 31/01/2024
    date_format: str = ""
    first_year: int = 0  # of the hundred years that two-digit years stand for, if that is known
    zone: str = ""  # whose clock the times are on: a name, an offset such as +05:30, or "local" for each its own
    seasonal_zone: str = ""  # a zone with daylight saving, if the offset in `zone` may be just one season of it
    duration: bool = False  # the numbers are seconds
    max_bare_seconds: float = 0  # a larger number with no unit is probably in a smaller one
    legacy: bool = False  # saved in format 1, so that cells must go on being read as linfit 0.2.0 read them

    def details(self) -> list[str]:
        """What was not plain about the column's spelling, in words."""
        words = {
            "as typed": self.as_typed,
            "decimal comma": self.decimal == ",",
            f"{self.thousands!r} between thousands": self.thousands,
            f"in {self.unit}": self.unit,
            self.date_format or f"{self.date_order} first": self.date_format or self.date_order,
            f"in {self.zone} time": self.zone not in ("", "UTC"),
            "in seconds": self.duration,
        }
        return [detail for detail, applies in words.items() if applies]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels, self.as_typed, self.type_of_levels, self.legacy)

    @property
    def type_of_levels(self) -> str:
        return self.level_type or level_type_of(self.levels, self.legacy)

    def listing(self, levels: Collection[str]) -> "ColumnFormat":
        """With these of its levels only. Text matches them just as it did."""
        kept = tuple(level for level in self.levels if level in levels)
        return dataclasses.replace(self, levels=kept, level_type=self.type_of_levels)


@dataclass(frozen=True)
class OwnMissingFormat(ColumnFormat):
    """For a second model that reads the same table, but was trained under another `data.read.missing`."""

    missing: tuple[str, ...] = ()


def unclear_error(place: str, name: str, level: str) -> DataError:
    return DataError(
        f"{place}: column {name!r} has {level!r}, which may be a missing value or a real one. "
        f"Say which, with --set data.read.missing={level} or --set data.read.not_missing={level}."
    )


@lru_cache(maxsize=2**15)  # every chunk looks up every column
def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, surrounding space or Unicode form."""
    return unicodedata.normalize("NFC", trim(name).casefold())


@lru_cache(maxsize=4)  # every name in a config is matched against the same table
def positions_by_key(names: tuple[str, ...]) -> Mapping[str, Sequence[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name_key(name), []).append(position)
    return positions


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The one name that `wanted` stands for."""
    known = tuple(names)
    found = [known[at] for at in positions_by_key(known).get(name_key(wanted), ())]
    if len(found) > 1:
        raise DataError(f"Column {wanted!r} is ambiguous: the data has {listed(map(repr, found))}. Rename all but one.")
    return found[0] if found else None


def as_spelt(wanted: str, names: Iterable[str]) -> str:
    """The name as the data spells it or, if it has none such, as it was given."""
    return match_name(wanted, names) or wanted


def match_level(text: str, format: ColumnFormat) -> str | None:
    """The known level that typed text stands for."""
    return format.vocabulary.match(text)


MAX_COLUMNS = 20_000


class Names:
    """A file's column names. With `exact_first`, as in a data frame, `x` and `X` may be two columns."""

    def __init__(self, place: str, names: Sequence[str], exact_first: bool = False) -> None:
        if len(names) > MAX_COLUMNS:
            raise DataError(f"{place} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Remove some.")
        self.all = list(map(trim, names))
        self._place, self._exact_first = place, exact_first
        self._positions = positions_by_key(tuple(self.all))

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def position(self, name: str, advice: str = "") -> int:
        found = self._positions.get(name_key(name), [])
        if len(found) > 1 and self._exact_first:
            found = [position for position in found if self.all[position] == trim(name)] or found
        if not found:
            nearest = suggest(name, (known[:80] for known in self.all if known)) if any(self.all) else ""
            raise DataError(f"{self._place} has no column {name!r}. {advice or nearest}".rstrip())
        if len(found) > 1:
            twins = listed(f"{self.all[position]!r} (column {position + 1})" for position in found)
            raise DataError(f"{self._place}: column {name!r} is ambiguous: there are {twins}. Rename all but one.")
        return found[0]
