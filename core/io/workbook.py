"""A sheet of an .xlsx workbook, read as the CSV file that a spreadsheet would save, but with every digit.

calamine gives the values. It drops number formats, so those that change a value's meaning are looked up here.
"""

import copy
import csv
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError

from linfit.io.cells import Chunk, Request
from linfit.io.csv import DelimitedFile
from linfit.io.formats import ReadOptions, name_key
from linfit.io.header import EmptyFileError
from linfit.io.levels import duration_text
from linfit.io.sources import Input
from linfit.models.base.errors import DataError, listed

# A sheet is held whole, with room for every cell up to its last row and column.
MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
# No XML holds these characters. They stand for the point in a number, and mark the end of one such as 1.234.
_POINT, _TWO_READINGS = "\ufffe", "\uffff"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^]]*\]|[_*].')
_PLACE = re.compile(rb' r="([A-Z]+)(\d+)"')
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|is)>[^<]|</(?:\w+:)?is>")
_FORMULA_RESULT = re.compile(rb"</(?:\w+:)?f>\s*(?:<(?:\w+:)?v>([^<]*))?")
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError, ValueError, EOFError)


class SheetFile(DelimitedFile):
    def __init__(self, source: Input, read: ReadOptions, wanted: Sequence[str], optional: Sequence[str]) -> None:
        self._sheet = _Sheet(source, read)
        self._opening = replace(read, separator="tab"), wanted, optional
        super().__init__(self._sheet, *self._opening)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        if "," in request.marks or self._sheet.has_commas_in_numbers:
            return DelimitedFile(self._sheet.with_one_reading(), *self._opening).chunks(request)
        return super().chunks(request)


class _Sheet(Input):
    """The sheet's cells as tab-separated text."""

    def __init__(self, source: Input, read: ReadOptions) -> None:
        with source.open() as stream:
            content = stream.read()
        source.refuse_if_changed()
        self.partition = source.partition  # type: ignore[method-assign]
        try:
            title, rows = _rows(source.name, content, read)
        except DataError:
            raise
        except _DAMAGE as error:
            reason = str(error)[:200]
            raise DataError(f"{source.name} cannot be read as an .xlsx workbook: {reason!r}. Save it again.") from None
        self.name = f"{source.name}[{title}]"
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(rows)
        self._marked = text.getvalue().replace(_POINT, read.decimal_mark or ".").encode()
        self._text = self._marked.replace(_TWO_READINGS.encode(), b"")
        self.has_commas_in_numbers = self._text != self._marked and bool(re.search(rb",(?<=\d,)\d", self._text))

    def with_one_reading(self) -> "_Sheet":
        """Where points may stand between thousands, the number 1.234 is written 1.2340, unlike the text 1.234."""
        padded = copy.copy(self)
        padded._text = self._marked.replace(_TWO_READINGS.encode(), b"0")
        return padded

    def size(self) -> int:
        return len(self._text)

    def blocks(self, read: ReadOptions, size: int, streaming: bool = False) -> Generator[bytes, None, None]:
        yield from (self._text[start : start + size] for start in range(0, len(self._text) + 1, size))


def _rows(name: str, content: bytes, read: ReadOptions) -> tuple[str, list[list[str]]]:
    """The chosen sheet's title, and its cells as text, from row 1 and the first column that is used."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" not in archive.namelist():
        raise DataError(
            f"{name} is a zip archive, but no .xlsx workbook. Unpack it, or save the table as .xlsx or CSV."
        )
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise DataError(f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit. Save the table as CSV.")
    title, xml = _chosen_sheet(name, archive, read)
    _refuse_oversized(f"{name}[{title}]", xml)
    _refuse_uncalculated(name, archive, xml)
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_name(title, load_merged_cells=False)
    values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[_number(value) if type(value) is float else _text(value) for value in row] for row in values]
    for row, column, spell in _formatted_cells(name, archive, xml):
        if row < len(rows) and column < len(rows[row]) and type(value := values[row][column]) in (float, int):
            rows[row][column] = spell(value)
    first = sheet.start[1] if sheet.start else 0
    return title, [row[first:] for row in rows] if first else rows


def _chosen_sheet(name: str, archive: zipfile.ZipFile, read: ReadOptions) -> tuple[str, bytes]:
    """The sheet that is named, else that of training, else the only visible one with values. With its XML."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"]).lstrip("/") for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")
    members = {
        sheet.attrib["name"]: targets[link] for sheet in sheets for key, link in sheet.items() if key.endswith("}id")
    }
    asked = read.sheet or read.fallback.sheet
    for title, member in members.items():
        if asked and name_key(title) == name_key(asked):
            return title, archive.read(member)
    if read.sheet:
        raise DataError(
            f"{name} has no sheet {read.sheet!r}. Set data.read.sheet to one of {listed(map(repr, members))}."
        )
    visible = [sheet.attrib["name"] for sheet in sheets if sheet.get("state", "visible") == "visible"]
    filled = {title: xml for title in visible if _VALUE.search(xml := archive.read(members[title]))}
    if not filled:
        raise EmptyFileError(f"{name} has no visible sheet with values. Check the step that wrote it.")
    if len(filled) > 1:
        titles = listed(map(repr, filled), 30)
        raise DataError(f"{name} has several filled sheets: {titles}. Choose one with --set data.read.sheet=NAME.")
    return filled.popitem()


def _refuse_oversized(name: str, xml: bytes) -> None:
    """One stray value in the far corner would have calamine ask for more memory than there is."""
    far_columns = set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', xml))
    last = re.match(rb' r="[A-Z]+(\d+)', xml[xml.rfind(b' r="', 0, xml.rfind(b"c>")) :][:30])
    width, height = max(map(_column, far_columns), default=25) + 1, int(last[1]) if last else 0
    if width * height > MAX_CELLS:
        fault = f"spans {height:,} rows and {width:,} columns, and the limit is {MAX_CELLS:,} cells"
        raise DataError(f"{name} {fault}. Clear any stray cells, or save the table as CSV.")


def _refuse_uncalculated(name: str, archive: zipfile.ZipFile, xml: bytes) -> None:
    """Libraries that write formulas store nothing, or 0, as their results, and leave the rest to a spreadsheet."""
    is_flagged = b"fullCalcOnLoad" in archive.read("xl/workbook.xml") and b"f>" in xml
    results = set(_FORMULA_RESULT.findall(xml)) if is_flagged else set()
    if results and results <= {b"", b"0"}:
        raise DataError(f"{name} has formulas that were never calculated. Open it in a spreadsheet, and save it.")


def _formatted_cells(
    name: str, archive: zipfile.ZipFile, xml: bytes
) -> Iterator[tuple[int, int, Callable[[float], str]]]:
    """The row and column of each cell that shows a percentage or leading zeros, and how to spell its number."""
    if "xl/styles.xml" not in archive.namelist():
        return
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = {code.get("numFmtId"): code.get("formatCode", "") for code in styles.findall("{*}numFmts/{*}numFmt")}
    codes = [(_BUILT_IN_FORMATS | own).get(style.get("numFmtId"), "") for style in styles.findall("{*}cellXfs/{*}xf")]
    spellings = {b"%d" % style: spell for style, code in enumerate(codes) if (spell := _spelling(code))}
    if not spellings:
        return
    for styled in re.finditer(rb' s="(%b)"' % b"|".join(spellings), xml):
        tag = xml[xml.rfind(b"<", 0, styled.start()) : xml.find(b">", styled.end())]
        if place := _PLACE.search(tag):
            yield int(place[2]) - 1, _column(place[1]), spellings[styled[1]]
        elif re.match(rb"<(\w+:)?c ", tag):
            raise DataError(f"{name} does not say where its cells are. Open it in a spreadsheet, and save it.")


def _spelling(code: str) -> Callable[[float], str] | None:
    """How numbers in this format are written, if not plainly."""
    positive = code.split(";")[0]
    if "%" in _FORMAT_LITERAL.sub("", positive):
        # Fifteen digits are what a spreadsheet keeps, and they drop the error of the product.
        return lambda value: _number(float(f"{100 * value:.15g}")) + "%"
    if re.search(r'"\s*%\s*"|\\%', positive):
        return lambda value: _number(value) + "%"
    return partial(_zero_padded, len(positive)) if re.fullmatch("00+", positive) else None


def _zero_padded(digits: int, value: float) -> str:
    return _number(value).zfill(digits) if value % 1 == 0 else _number(value)


def _number(value: float) -> str:
    text = repr(value).removesuffix(".0").replace(".", _POINT)
    return text + _TWO_READINGS if text[-4:-3] == _POINT and 1 <= abs(value) < 1000 else text


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        return duration_text(value.total_seconds())
    return value.value if isinstance(value, CellError) else str(value)


def _column(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1
