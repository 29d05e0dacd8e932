"""Laying tables and paragraphs out for a width. Nothing is ever cut off: a shortened figure would be a wrong one.

Rich measures the text. Its own Table takes seconds over the thousands of rows that groups bring, and its Console
is slow to import.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from operator import le

from rich.cells import cell_len, chop_cells

from linfit.text import TextTable, printable

_GUTTER = "  "
_HANGING = "    "
_NARROWEST_TEXT = 12


class Layout:
    def __init__(self, width: int, is_styled: bool) -> None:
        self._room, self._is_styled = width, is_styled

    def paragraph(self, text: str) -> list[str]:
        return [line for part in printable(text, keep="\n").split("\n") for line in _wrapped(part, self._room)]

    def table(self, table: TextTable) -> Iterator[str]:
        headings, *rows = ([printable(cell) for cell in row] for row in (table.headings, *table.rows))
        widths = self._column_widths([headings, *rows], table.text_columns)
        title = self.paragraph(printable(table.title)) if table.title else []
        yield from map(self._bold, (*title, *self._row(headings, widths, table.text_columns)))
        yield "─" * (sum(widths) + len(_GUTTER) * (len(widths) - 1))
        for row in rows:
            yield from self._row(row, widths, table.text_columns)
        yield from self.paragraph(table.caption) if table.caption else ()

    def _column_widths(self, rows: Sequence[Sequence[str]], text_columns: int) -> list[int]:
        """Text gives way first, then the headings over figures, and figures only when nothing else can."""
        columns = list(zip(*rows, strict=True))
        widths = [max(1, *map(_width, cells)) for cells in columns]
        texts = [_NARROWEST_TEXT if j < text_columns else width for j, width in enumerate(widths)]
        figures = [
            _NARROWEST_TEXT if j < text_columns else max(map(_width, ["1", *cells[0].split(), *cells[1:]]))
            for j, cells in enumerate(columns)
        ]
        room = self._room - len(_GUTTER) * (len(widths) - 1)
        for floors in (texts, figures, [2] * len(widths)):
            while sum(widths) > room and (wide := [j for j, width in enumerate(widths) if width > floors[j]]):
                widths[max(wide, key=widths.__getitem__)] -= 1
        return widths

    def _row(self, cells: Sequence[str], widths: Sequence[int], text_columns: int) -> Iterator[str]:
        fits = all(map(le, map(_width, cells), widths))
        for line in [cells] if fits else zip_longest(*map(self._cell, cells, widths), fillvalue=""):
            padding = [" " * (width - _width(part)) for part, width in zip(line, widths, strict=True)]
            parts = (line[j] + pad if j < text_columns else pad + line[j] for j, pad in enumerate(padding))
            yield _GUTTER.join(parts).rstrip()

    def _cell(self, text: str, width: int) -> list[str]:
        """A rule that is too long gets a line for each condition. Indents show where the next row starts."""
        if _width(text) <= width:
            return [text]
        lines = []
        for part in text.replace(" AND ", "\n  AND ").split("\n"):
            indent = _HANGING * (_width(part) > width > 2 * len(_HANGING))
            first, *rest = _wrapped(part, width - len(indent))
            lines += [first, *(indent + line for line in rest)]
        return lines

    def _bold(self, line: str) -> str:
        return f"\x1b[1m{line}\x1b[0m" if self._is_styled and line else line


def _wrapped(text: str, width: int) -> list[str]:
    """Broken at spaces, and inside a word only if that is wider than a line."""
    if _width(text) <= width:
        return [text]
    lines = [""]
    for word in re.findall(r"\s*\S+\s*", text):
        if _width(lines[-1] + word.rstrip()) <= width:
            lines[-1] += word
        else:
            lines += chop_cells(word, width) if _width(word.rstrip()) > width else [word]
    return [line.rstrip() for line in lines if line.strip()] or [""]


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)
