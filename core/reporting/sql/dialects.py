"""What differs between the engines."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from linfit.io.levels import trim
from linfit.models.base.terms import number_text
from linfit.reporting.sql.syntax import CELL, case, chain
from linfit.text import printable

# What the reader trims from a cell, but for NUL, which PostgreSQL cannot hold. None lies between U+3000 and U+FEFF.
_BLANKS = [code for code in (*range(1, 0x3001), 0xFEFF) if not trim(chr(code))]
_NUMBER = "^[-+]?([0-9]{1,40}[.]?[0-9]{0,40}|[.][0-9]{1,40})([eE][-+]?[0-9]{1,2})?$"
_ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}.*$"
_WITH_OFFSET = "^.{10}.*[-+zZ].*$"


class Dialect:
    """As PostgreSQL and DuckDB have it, where they agree. A step is an expression of CELL."""

    name: str
    real = "DOUBLE PRECISION"
    zero = "0"
    least, greatest = "LEAST", "GREATEST"
    character = "chr"
    max_columns: float = math.inf
    # Ends a subquery, so that the engine does not copy its expressions into each place that uses them.
    fence = ""
    composing = ""  # the step to Unicode's composed form, if the engine has one
    sorting = ""  # from a list of values to a sorted array, if the engine has arrays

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

    def trimmed(self) -> str:
        """The step from a cell of any type to trimmed text."""
        raise NotImplementedError

    def lowered(self, substitutions: Mapping[str, str]) -> list[str]:
        """Steps that make the substitutions, which cover letter case. lower() would follow the locale."""
        single = {old: new for old, new in substitutions.items() if len(new) == 1}
        steps = [f"translate({CELL}, {self.text(''.join(single))}, {self.text(''.join(single.values()))})"]
        return steps * bool(single) + self.replacing({o: n for o, n in substitutions.items() if o not in single})

    def replacing(self, substitutions: Mapping[str, str]) -> list[str]:
        return [f"replace({CELL}, {self.text(old)}, {self.text(new)})" for old, new in substitutions.items()]

    def number_cell(self) -> str:
        """The step from a cell of any type to something that compares with lower-case words, and loses no digit."""
        return f"lower(trim(CAST({CELL} AS TEXT)))"

    def to_number(self, column: str) -> str:
        """Of a `number_cell`. It must fail on other text, which would otherwise pass for a value or a gap."""
        return f"CAST({CELL} AS {self.real})"

    def is_number(self, text: str) -> str:
        return f"{text} ~ '{_NUMBER}'"

    def date_cell(self) -> str:
        """The step from a date, a timestamp or text, to text."""
        return f"trim(CAST({CELL} AS TEXT))"

    def to_microseconds(self, column: str) -> str:
        """Since 1970 in UTC, of ISO text. Only text with an offset may meet a type that knows time zones."""
        zoned, plain = (self._epoch(f"CAST({CELL} AS {kind})") for kind in ("TIMESTAMPTZ", "TIMESTAMP"))
        branches = [
            (f"{CELL} ~ '{_WITH_OFFSET}' AND {CELL} ~ '{_ISO_DATE}'", zoned),
            (f"{CELL} ~ '{_ISO_DATE}'", plain),
        ]
        return case(branches, self._fail(column, "an ISO date"))

    def date_part(self, part: str, milliseconds: str) -> str:
        field = "ISODOW" if part == "weekday" else part.upper()
        return f"EXTRACT({field} FROM {self._timestamp(milliseconds)})"

    def smallest(self, values: Sequence[str]) -> str:
        return f"{self.least}({', '.join(values)})"

    def largest(self, values: Sequence[str]) -> str:
        return f"{self.greatest}({', '.join(values)})"

    def _fail(self, column: str, expected: str) -> str:
        return self._raise(f"{self.text(f'linfit: column {column} needs {expected}, but has ')} || {CELL}")

    def _raise(self, message: str) -> str:
        raise NotImplementedError

    def _epoch(self, moment: str) -> str:
        raise NotImplementedError

    def _timestamp(self, milliseconds: str) -> str:
        raise NotImplementedError


class Postgres(Dialect):
    name = "PostgreSQL"
    # Literals are exact decimals. With this among its results, a CASE converts them once, not for each row.
    zero = "0::float8"
    max_columns = 1600
    fence = "OFFSET 0"
    composing = f"normalize({CELL}, NFC)"
    sorting = f"ARRAY(SELECT unnest(ARRAY[{CELL}]) ORDER BY 1)"

    def trimmed(self) -> str:
        blanks = "".join(f"\\u{code:04x}" for code in _BLANKS)
        return f"btrim(CAST({CELL} AS TEXT), E'{blanks}')"

    def date_cell(self) -> str:
        # A cast to text would follow the session's DateStyle.
        return f"trim(to_jsonb({CELL}) #>> '{{}}')"

    def _raise(self, message: str) -> str:
        return f"CAST({message} AS {self.real})"

    def _epoch(self, moment: str) -> str:
        return f"round(EXTRACT(EPOCH FROM {moment}) * 1000000)"

    def _timestamp(self, milliseconds: str) -> str:
        return f"TIMESTAMP '1970-01-01' + {milliseconds} * INTERVAL '1 millisecond'"


class DuckDB(Dialect):
    name = "DuckDB"
    real = "DOUBLE"
    composing = f"nfc_normalize({CELL})"
    sorting = f"list_sort([{CELL}])"

    def number_as_read(self, value: float) -> str:
        """Without an exponent a literal is a DECIMAL or an integer, which may round twice or overflow."""
        text = number_text(value)
        return text if "e" in text else f"{text}e0"

    def trimmed(self) -> str:
        blanks = r"[\pZ\t-\r\x1c-\x1f\x85\x{200b}\x{feff}]+"
        return f"regexp_replace(CAST({CELL} AS TEXT), '^{blanks}|{blanks}$', '', 'g')"

    def _raise(self, message: str) -> str:
        return f"error({message})"

    def _epoch(self, moment: str) -> str:
        return f"epoch_us({moment})"

    def _timestamp(self, milliseconds: str) -> str:
        return f"epoch_ms(CAST({milliseconds} AS BIGINT))"


class SQLite(Dialect):
    name = "SQLite"
    real = "REAL"
    least, greatest = "min", "max"
    character = "char"
    max_columns = 2000
    fence = "LIMIT -1 OFFSET 0"

    def number(self, value: float) -> str:
        """SQLite rounds twice, and so misreads a decimal that lies nearly midway between two doubles."""
        text = number_text(value)
        is_clear = abs(Decimal(text) - Decimal(value)) < Decimal(math.ulp(math.nextafter(value, 0))) * 49 / 100
        return text if is_clear else f"{value:.17e}"

    def trimmed(self) -> str:
        return f"trim({CELL}, char({','.join(map(str, _BLANKS))}))"

    def lowered(self, substitutions: Mapping[str, str]) -> list[str]:
        """lower() knows only ASCII."""
        return [*self.replacing({o: n for o, n in substitutions.items() if not o.isascii()}), f"lower({CELL})"]

    def number_cell(self) -> str:
        # As text, a REAL would keep only 15 digits.
        return f"iif(typeof({CELL}) = 'text', lower(trim({CELL})), {CELL})"

    def to_number(self, column: str) -> str:
        return f"iif({self.is_number(CELL)}, CAST({CELL} AS REAL), {self._fail(column, 'a number')})"

    def is_number(self, text: str) -> str:
        # A cast reads any text as some number, but the comparison converts only text that is one.
        return f"CAST({text} AS NUMERIC) = {text}"

    def to_microseconds(self, column: str) -> str:
        # strftime rounds to milliseconds, so the fraction of a second is read apart.
        seconds = f"strftime('%s', substr({CELL}, 1, 19) || ltrim(substr({CELL}, 20), '.0123456789'))"
        fraction = f"iif(substr({CELL}, 20, 1) = '.', CAST(substr({CELL}, 20, 7) AS REAL), 0)"
        is_iso = f"{CELL} LIKE '____-__-__%' AND julianday({CELL}) IS NOT NULL"
        microseconds = f"{seconds} * 1000000\n+ CAST(round({fraction} * 1e6) AS INTEGER)"
        return case([(is_iso, microseconds)], self._fail(column, "an ISO date"))

    def date_part(self, part: str, milliseconds: str) -> str:
        code = {"year": "Y", "quarter": "m", "month": "m", "day": "d", "weekday": "w", "hour": "H"}[part]
        number = f"CAST(strftime('%{code}', {milliseconds} / 1000.0, 'unixepoch') AS INTEGER)"
        return {"quarter": f"({number} + 2) / 3", "weekday": f"({number} + 6) % 7 + 1"}.get(part, number)

    def _raise(self, message: str) -> str:
        # A query has no way to raise an error, but the one for a bad JSON path quotes the path.
        return f"json_extract('{{}}', {message})"


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "postgres": Postgres(), "duckdb": DuckDB()}
