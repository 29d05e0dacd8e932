"""What differs between the engines."""

import math
import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import ClassVar, Literal
from zoneinfo import ZoneInfo

from linfit.io.levels import trim
from linfit.models.base.dates import SECONDS_PER_DAY
from linfit.models.base.terms import number_text
from linfit.reporting.sql.syntax import CELL, case, chain, one_of
from linfit.text import printable

# What a table may store a column as, besides text. A `naive` date or timestamp has no time zone.
Storage = Literal["boolean", "integer", "float", "decimal", "time", "naive", "zoned", "interval"]

# What the reader trims from a cell, but for NUL, which PostgreSQL cannot hold. None lies between U+3000 and U+FEFF.
_BLANKS = [code for code in (*range(1, 0x3001), 0xFEFF) if not trim(chr(code))]
# A cast alone would also take inf, 0x10 and 1_000. An exponent stays under 300, past which lies infinity.
_NUMBER = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-2]?[0-9]{1,2})?"
DURATION = "-?[0-9]+ days?|(-?[0-9]+ days?,? )?[-+]?[0-9]+:[0-5][0-9]:[0-5][0-9]([.][0-9]+)?"
_ISO_CLOCK = "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{1,2}:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?)?"


class Dialect(ABC):
    """As PostgreSQL and DuckDB have it, where they agree. A step is an SQL expression of CELL."""

    name: str
    real = "DOUBLE PRECISION"
    zero = "0"
    least, greatest = "LEAST", "GREATEST"
    character = "chr"
    max_columns: float = math.inf
    # Ends a subquery, so that the engine does not copy its expressions into each place that uses them.
    fence = ""
    composing = ""  # the step to Unicode's composed form, if the engine has one
    # The step from a cell of any type to text. A column's own collation may be blind to letter case and accents.
    as_text = f'CAST({CELL} AS TEXT) COLLATE "C"'
    as_real = f"CAST(CAST({CELL} AS TEXT) AS DOUBLE PRECISION)"  # by way of text, which every type allows
    trimmed: str  # the step from a cell of any type to text without surrounding blanks
    type_name: str  # the step to the name of a cell's type
    types: ClassVar[Mapping[Storage, str]]  # those names, with commas between them
    _error: str  # stops the query with the message {}
    _iso = "CAST({} AS TEXT)"  # a date or timestamp as ISO text
    _epoch: str  # from a timestamp to microseconds since 1970
    _timestamp: str  # and back

    # Literals

    def number(self, value: float) -> str:
        """A literal that the engine reads as exactly `value`."""
        return self.number_as_read(value)

    def number_as_read(self, value: float) -> str:
        """A literal that equals what the engine makes of the same digits in a cell of text."""
        return number_text(value)

    def text(self, value: str) -> str:
        """Control codes and backslashes go by number, so that no terminal or setting can act on them."""
        value = value.replace("\0", "\ufffd")
        odd = "".join(letter for letter in set(value) if letter == "\\" or printable(letter) != letter)
        pieces = re.split(f"([{re.escape(odd)}])", value) if odd else [value]
        parts = [
            f"{self.character}({ord(piece)})" if index % 2 else "'" + piece.replace("'", "''") + "'"
            for index, piece in enumerate(pieces)
            if piece or not odd
        ]
        return parts[0] if len(parts) == 1 else f"({chain(parts, ' || ')})"

    # Types and errors

    def is_stored_as(self, *storages: Storage) -> str:
        """A test of the table's own cell. It is empty if the engine has no such type."""
        names = [name for storage in storages if storage in self.types for name in self.types[storage].split(",")]
        return one_of(self.type_name, map(self.text, names)) if names else ""

    def stop(self, column: str, needs: str) -> str:
        """Stops the query with an error that quotes the cell. It stands where text would."""
        message = self.text(f"linfit: column {column} needs {needs}, but has ")
        return self._error.format(f"{message} || CAST({CELL} AS TEXT)")

    # Text

    def lowered(self, substitutions: Mapping[str, str]) -> list[str]:
        """Steps that make the substitutions, which cover letter case. lower() would follow the locale."""
        single = {old: new for old, new in substitutions.items() if len(new) == 1}
        steps = [f"translate({CELL}, {self.text(''.join(single))}, {self.text(''.join(single.values()))})"]
        return (steps if single else []) + self.replacing({o: n for o, n in substitutions.items() if o not in single})

    def replacing(self, substitutions: Mapping[str, str]) -> list[str]:
        return [f"replace({CELL}, {self.text(old)}, {self.text(new)})" for old, new in substitutions.items()]

    # Numbers and durations

    def number_cell(self, column: str, duration: bool = False) -> str:
        """The step from a cell of any type to something that compares with lower-case words, and loses no digit."""
        return f"lower(trim({self.as_text}))"

    def is_number(self, text: str) -> str:
        return f"{text} ~ '^[[:space:]]*({_NUMBER})[[:space:]]*$'"

    def is_safe_to_cast(self) -> str:
        """Whether a cast of the text to a number either gives what `predict` reads, or is an error."""
        return self.is_number(CELL)

    def duration_branches(self) -> list[tuple[str, str]]:
        """Of a CASE, from `-1 days +23:59:59.5` and its shorter forms to seconds. Engines' casts differ on signs."""
        days = f"CASE WHEN {CELL} LIKE '% day%' THEN CAST(split_part({CELL}, ' ', 1) AS {self.real}) ELSE 0 END"
        clock = f"regexp_replace({CELL}, '^.* days?,? ?', '')"
        parts = (f"CAST('0' || ltrim(split_part({clock}, ':', {place}), '+-') AS {self.real})" for place in (1, 2, 3))
        return [(f"{CELL} ~ '^({DURATION})$'", _seconds(days, clock, *parts))]

    # Dates, as microseconds since 1970 on some clock

    def date_cell(self) -> str:
        """The step from a date, a timestamp or text, to text. A timestamp with a zone is written in UTC, with Z."""
        in_utc = self._iso.format(f"(CAST({self._iso.format(CELL)} AS TIMESTAMPTZ) AT TIME ZONE 'UTC')")
        return case([(self.is_stored_as("zoned"), f"{in_utc} || 'Z'")], f'trim({self._iso.format(CELL)} COLLATE "C")')

    def is_iso(self, clock: str) -> str:
        """Whether text is an ISO date or time with no offset."""
        return f"{clock} ~ '^{_ISO_CLOCK}$'"

    def microseconds(self, clock: str) -> str:
        """Of text that `is_iso`. Further digits are cut off, as the reader does."""
        return self._epoch.format(f"CAST(substr({clock}, 1, 26) AS TIMESTAMP)")

    def in_zone(self, utc: str, zone: str, column: str) -> str:
        """From microseconds in UTC to those on the clock of a named zone."""
        return self._epoch.format(
            f"(({self._timestamp.format(utc)} AT TIME ZONE 'UTC') AT TIME ZONE {self.text(zone)})"
        )

    def date_part(self, part: str, milliseconds: str) -> str:
        field = "ISODOW" if part == "weekday" else part.upper()
        return f"EXTRACT({field} FROM {self._timestamp.format(f'CAST({milliseconds} AS BIGINT) * 1000')})"

    # Quantiles

    @abstractmethod
    def sorted_array(self, values: Sequence[str]) -> str: ...

    def element(self, array: str, index: int) -> str:
        return f"{array}[{index + 1}]"


def _seconds(days: str, clock: str, hours: str, minutes: str, seconds: str) -> str:
    """Rounded to nanoseconds, so that a duration on a cut point falls on the same side as in `predict`."""
    sign = f"CASE WHEN {clock} LIKE '-%' THEN -1 ELSE 1 END"
    return (
        f"round(({days} * {SECONDS_PER_DAY}\n+ {sign} * ({hours} * 3600\n+ {minutes} * 60\n+ {seconds})) * 1e9) / 1e9"
    )


class Postgres(Dialect):
    name = "PostgreSQL"
    # Literals are exact decimals. With this among its results, a CASE converts them once, not for each row.
    zero = "0::float8"
    max_columns = 1600
    fence = "OFFSET 0"
    composing = f"normalize({CELL}, NFC)"
    trimmed = f"btrim({Dialect.as_text}, E'" + "".join(f"\\u{code:04x}" for code in _BLANKS) + "')"
    _error = (
        "CAST(CAST({} AS DOUBLE PRECISION) AS TEXT)"  # a query cannot raise one, but a bad number's quotes the text
    )
    _iso = "(to_jsonb({}) #>> '{{}}')"  # a cast to text would follow the session's DateStyle
    _epoch = "CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS BIGINT)"
    _timestamp = "(TIMESTAMP '1970-01-01' + ({}) * INTERVAL '1 microsecond')"
    type_name = f"pg_typeof(COALESCE({CELL}, NULL))::text"  # COALESCE turns a domain into its base type
    types: ClassVar = {
        "boolean": "boolean",
        "integer": "smallint,integer,bigint",
        "float": "real,double precision",
        "decimal": "numeric",
        "time": "time without time zone",
        "naive": "date,timestamp without time zone",
        "zoned": "timestamp with time zone",
        "interval": "interval",
    }

    def number_cell(self, column: str, duration: bool = False) -> str:
        # How floats and intervals are written as text depends on the session.
        is_rounded = f"(SELECT current_setting('extra_float_digits')::int < 1) AND {self.is_stored_as('float')}"
        branches = [(is_rounded, self.stop(column, "all its digits (SET extra_float_digits = 1)"))]
        if duration:
            branches.append((self.is_stored_as("interval"), f"EXTRACT(EPOCH FROM {CELL}::text::interval) || ' secs'"))
        return case(branches, super().number_cell(column))

    def is_safe_to_cast(self) -> str:
        # A regular expression would double the time of the whole query.
        return f"ltrim({CELL}, E'0123456789.-+e \\t\\r\\n') = ''"

    def duration_branches(self) -> list[tuple[str, str]]:
        return [(f"{CELL} LIKE '% secs'", f"CAST(rtrim({CELL}, ' secs') AS {self.real})"), *super().duration_branches()]

    def sorted_array(self, values: Sequence[str]) -> str:
        return f"ARRAY(SELECT unnest(ARRAY[{', '.join(values)}]) ORDER BY 1)"


class DuckDB(Dialect):
    name = "DuckDB"
    real = "DOUBLE"
    composing = f"nfc_normalize({CELL})"
    _blanks = r"[\pZ\t-\r\x1c-\x1f\x85\x{200b}\x{feff}]+"
    trimmed = f"regexp_replace({Dialect.as_text}, '^{_blanks}|{_blanks}$', '', 'g')"
    _error, _epoch, _timestamp = "error({})", "epoch_us({})", "make_timestamp({})"
    type_name = f"split_part(typeof({CELL}), '(', 1)"
    types: ClassVar = {
        "boolean": "BOOLEAN",
        "integer": "TINYINT,SMALLINT,INTEGER,BIGINT,HUGEINT,UTINYINT,USMALLINT,UINTEGER,UBIGINT",
        "float": "FLOAT,DOUBLE",
        "decimal": "DECIMAL",
        "time": "TIME,TIME_NS",
        "naive": "DATE,TIMESTAMP,TIMESTAMP_S,TIMESTAMP_MS,TIMESTAMP_NS",
        "zoned": "TIMESTAMP WITH TIME ZONE,TIMESTAMPTZ_NS",
        "interval": "INTERVAL",
    }

    def number_as_read(self, value: float) -> str:
        """Without an exponent a literal is a DECIMAL or an integer, which may round twice or overflow."""
        text = number_text(value)
        return text if "e" in text else f"{text}e0"

    def sorted_array(self, values: Sequence[str]) -> str:
        return f"list_sort([{', '.join(values)}])"


class SQLite(Dialect):
    name = "SQLite"
    real = "REAL"
    least, greatest = "min", "max"
    character = "char"
    max_columns = 2000
    fence = "LIMIT -1 OFFSET 0"
    as_text = f"CAST({CELL} AS TEXT)"
    as_real = f"CAST({CELL} AS REAL)"
    trimmed = f"trim({CELL}, char({','.join(map(str, _BLANKS))}))"
    _error = "json_extract('{{}}', {})"  # a query cannot raise one, but a bad JSON path's quotes the path
    type_name = f"typeof({CELL})"
    types: ClassVar = {"integer": "integer", "float": "real"}
    _WIDTH = 25  # of a double, written with 18 digits
    _ZONE_YEARS = (1970, 2070)

    def number(self, value: float) -> str:
        """SQLite rounds twice, and so misreads a decimal that lies nearly midway between two doubles."""
        text = number_text(value)
        is_clear = abs(Decimal(text) - Decimal(value)) < Decimal(math.ulp(math.nextafter(value, 0))) * 49 / 100
        return text if is_clear else f"{value:.17e}"

    def lowered(self, substitutions: Mapping[str, str]) -> list[str]:
        """lower() knows only ASCII."""
        return [*self.replacing({o: n for o, n in substitutions.items() if not o.isascii()}), f"lower({CELL})"]

    def number_cell(self, column: str, duration: bool = False) -> str:
        # As text, a REAL would keep only 15 digits.
        return f"iif(typeof({CELL}) = 'text', lower(trim({CELL})), {CELL})"

    def is_number(self, text: str) -> str:
        # A cast reads any text as some number, but the comparison converts only text that is one. 9e999 is infinite.
        return f"CAST({text} AS NUMERIC) = {text} AND abs(CAST({text} AS REAL)) < 9e999"

    def duration_branches(self) -> list[tuple[str, str]]:
        has_days = f"{CELL} GLOB '*[0-9] day*'"
        clock = f"iif({has_days}, ltrim(substr({CELL}, instr({CELL}, ' day') + 4), 's, '), {CELL})"
        is_clock = f"{clock} GLOB '*[0-9]:[0-5][0-9]:[0-5][0-9]*' AND {clock} NOT GLOB '*[^-+0-9:.]*'"
        # A cast reads as much of the text as makes a number.
        days, hours = f"iif({has_days}, CAST({CELL} AS INTEGER), 0)", f"abs(CAST({clock} AS INTEGER))"
        minutes, seconds = (f"CAST(substr({clock}, instr({clock}, ':') + {skip}) AS REAL)" for skip in (1, 4))
        return [(f"{has_days} AND {clock} = '' OR {is_clock}", _seconds(days, clock, hours, minutes, seconds))]

    def date_cell(self) -> str:
        return f"trim({CELL})"

    def is_iso(self, clock: str) -> str:
        # Without a modifier, date() lets 30 February through.
        return f"date(substr({clock}, 1, 10), '+0 days') = substr({clock}, 1, 10) AND julianday({clock}) IS NOT NULL"

    def microseconds(self, clock: str) -> str:
        # strftime rounds to milliseconds, so the fraction of a second is read apart.
        fraction = f"CAST(substr(substr({clock}, 21) || '000000', 1, 6) AS INTEGER)"
        return f"strftime('%s', substr({clock}, 1, 19)) * 1000000 + {fraction}"

    def in_zone(self, utc: str, zone: str, column: str) -> str:
        """SQLite knows no time zones, so the query lists this one's changes of offset."""
        stop = self.stop(column, "a time from {} to {}, in microseconds".format(*self._ZONE_YEARS))
        start, end = ((year - 1970) * 146_097 // 400 * SECONDS_PER_DAY for year in self._ZONE_YEARS)
        spans = " ".join(f"WHEN {utc} < {until}e6 THEN {offset}" for until, offset in _offsets(zone, start, end))
        return f"{utc} + 1000000 * CASE WHEN {utc} < {start} THEN {stop} {spans} ELSE {stop} END"

    def date_part(self, part: str, milliseconds: str) -> str:
        code = {"year": "Y", "quarter": "m", "month": "m", "day": "d", "weekday": "w", "hour": "H"}[part]
        number = f"CAST(strftime('%{code}', {milliseconds} / 1000.0, 'unixepoch') AS INTEGER)"
        return {"quarter": f"({number} + 2) / 3", "weekday": f"({number} + 6) % 7 + 1"}.get(part, number)

    def sorted_array(self, values: Sequence[str]) -> str:
        """SQLite has no arrays, so this is a blob of numbers of one width, in which any can be found at once."""
        written = f"replace(printf('%!{self._WIDTH}.17e', v), '  Inf', '9e999')"
        rows = ", ".join(f"({value})" for value in values[1:])
        in_order = f"SELECT v FROM (SELECT {values[0]} AS v UNION ALL VALUES {rows}) ORDER BY v"
        return f"(SELECT CAST(group_concat({written}, '') AS BLOB) FROM ({in_order}))"

    def element(self, array: str, index: int) -> str:
        return f"CAST(substr({array}, {index * self._WIDTH + 1}, {self._WIDTH}) AS REAL)"


def _offsets(zone: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Each offset that a zone has between two times, after the time at which it ends. All are in seconds."""

    def offset(second: int) -> int:
        return int(datetime.fromtimestamp(second, ZoneInfo(zone)).utcoffset().total_seconds())  # type: ignore[union-attr]

    step = 5 * SECONDS_PER_DAY  # no offset has been kept for a shorter time
    for first in range(start, end, step):
        if (before := offset(first)) != offset(first + step):
            yield first + bisect_left(range(first, first + step), True, key=lambda at: offset(at) != before), before
    yield end, offset(end)


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "postgres": Postgres(), "duckdb": DuckDB()}
