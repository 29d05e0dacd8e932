"""Laying tables and paragraphs out for a width. Nothing is ever cut off: a shortened figure would be a wrong one.

Rich measures, wraps and styles the text. Its own Table takes seconds over the thousands of rows that groups bring.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from linfit.sheets import Sheet
from linfit.text import printable

_GAP = "  "
_HANGING = "    "
_NARROWEST_TEXT = 12


class Layout:
    def __init__(self, width: int) -> None:
        self._width = width
        self._console = Console(width=width)
        self._is_styled = self._console.is_terminal

    def paragraph(self, text: str) -> list[str]:
        return [line for part in printable(text, keep="\n").split("\n") for line in self._wrapped(part, self._width)]

    def table(self, sheet: Sheet) -> Iterator[str]:
        headings, *rows = ([printable(cell) for cell in row] for row in (sheet.headings, *sheet.rows))
        widths = self._column_widths([headings, *rows], sheet.text_columns)
        title = self.paragraph(printable(sheet.title)) if sheet.title else []
        yield from map(self._bold, (*title, *self._row(headings, widths, sheet.text_columns)))
        yield "─" * (sum(widths) + len(_GAP) * (len(widths) - 1))
        for row in rows:
            yield from self._row(row, widths, sheet.text_columns)
        yield from self.paragraph(sheet.caption) if sheet.caption else ()

    def _column_widths(self, rows: Sequence[Sequence[str]], text_columns: int) -> list[int]:
        """Text gives way first, then the headings over figures, and figures only when nothing else can."""
        columns = list(zip(*rows, strict=True))
        widths = [max(1, *map(cell_len, cells)) for cells in columns]
        texts = [_NARROWEST_TEXT if j < text_columns else width for j, width in enumerate(widths)]
        figures = [
            _NARROWEST_TEXT if j < text_columns else max(map(cell_len, ["1", *cells[0].split(), *cells[1:]]))
            for j, cells in enumerate(columns)
        ]
        room = self._width - len(_GAP) * (len(widths) - 1)
        for floors in (texts, figures, [2] * len(widths)):
            while sum(widths) > room and (wide := [j for j, width in enumerate(widths) if width > floors[j]]):
                widths[max(wide, key=widths.__getitem__)] -= 1
        return widths

    def _row(self, cells: Sequence[str], widths: Sequence[int], text_columns: int) -> Iterator[str]:
        for line in zip_longest(*map(self._cell, cells, widths), fillvalue=""):
            padding = [" " * (width - cell_len(part)) for part, width in zip(line, widths, strict=True)]
            parts = (line[j] + pad if j < text_columns else pad + line[j] for j, pad in enumerate(padding))
            yield _GAP.join(parts).rstrip()

    def _cell(self, text: str, width: int) -> list[str]:
        """A rule that is too long gets a line for each condition. Indents show where the next row starts."""
        if cell_len(text) <= width:
            return [text]
        lines = []
        for part in text.replace(" AND ", "\n  AND ").split("\n"):
            indent = _HANGING * (cell_len(part) > width > 2 * len(_HANGING))
            first, *rest = self._wrapped(part, width - len(indent))
            lines += [first, *(indent + line for line in rest)]
        return lines

    def _wrapped(self, text: str, width: int) -> list[str]:
        if cell_len(text) <= width:
            return [text]
        return [line.plain.rstrip() for line in Text(text).wrap(self._console, width, overflow="fold")]

    def _bold(self, line: str) -> str:
        return self._console.get_style("bold").render(line) if self._is_styled else line
