"""Laying tables and paragraphs out for a width. Lines break only at spaces: a split figure would be a wrong one.

Rich measures the text. Its own Table takes seconds over the thousands of rows that groups bring, and its Console
is slow to import.
"""

import re
from collections.abc import Iterator, Sequence
from operator import le

from linfit.text import TextTable, printable

_GUTTER = "  "
_INDENT = "  "
_HANGING = "    "
_NARROWEST_TEXT = 12
# A longer word does not widen its column. It gets a line to itself.
_LONG_WORD = 30
_LABEL_WIDTHS = (36, 44, 52, 60)


class Layout:
    def __init__(self, width: int, is_styled: bool) -> None:
        self._room, self._is_styled = width, is_styled

    def paragraph(self, text: str) -> list[str]:
        return [line for part in printable(text, keep="\n").split("\n") for line in _wrapped(part, self._room)]

    def table(self, table: TextTable) -> Iterator[str]:
        """A table that is too wide even with its text wrapped becomes several, which repeat its leading columns."""
        rows, bold = _rows(table)
        columns = list(zip(*rows, strict=True))
        natural = [max(1, *map(_width, cells)) for cells in columns]
        if table.subheadings:
            natural[0] = _label_width(columns[0], self._room - _span([0, *natural[1:]]))
        least = natural
        if _span(natural) > self._room:
            least = [min(_least_width(cells, j < table.text_columns), natural[j]) for j, cells in enumerate(columns)]
        yield from map(self._bold, self.paragraph(printable(table.title)) if table.title else [])
        for count, part in enumerate(self._parts(least, table.text_columns)):
            texts = sum(j < table.text_columns for j in part)
            widths = self._widths([natural[j] for j in part], [least[j] for j in part], texts)
            if count:
                yield ""
            for index, row in enumerate(rows):
                lines = self._row([row[j] for j in part], widths, texts)
                yield from map(self._bold, lines) if index in bold else lines
                if not index and not table.subheadings:
                    yield "─" * min(_span(widths), self._room)
        yield from self.paragraph(table.caption) if table.caption else ()

    def _parts(self, least: Sequence[int], text_columns: int) -> list[list[int]]:
        """The columns of each table to print."""
        leading = list(range(text_columns if 0 < text_columns < len(least) else 1))
        parts = [list(leading)]
        for j in range(len(leading), len(least)):
            if parts[-1] != leading and _span([least[k] for k in (*parts[-1], j)]) > self._room:
                parts.append(list(leading))
            parts[-1].append(j)
        return parts

    def _widths(self, natural: Sequence[int], least: Sequence[int], text_columns: int) -> list[int]:
        """Text gives way first, then the headings over figures, and then text again."""
        widths = list(natural)
        texts_wrapped = [*least[:text_columns], *natural[text_columns:]]
        for floors in (texts_wrapped, least, [*[1] * text_columns, *least[text_columns:]]):
            while _span(widths) > self._room and (wide := [j for j, width in enumerate(widths) if width > floors[j]]):
                widths[max(wide, key=widths.__getitem__)] -= 1
        return widths

    def _row(self, cells: Sequence[str], widths: Sequence[int], text_columns: int) -> Iterator[str]:
        def joined(line: Sequence[str]) -> str:
            padding = [" " * (width - _width(part)) for part, width in zip(line, widths, strict=True)]
            parts = (line[j] + pad if j < text_columns else pad + line[j] for j, pad in enumerate(padding))
            return _GUTTER.join(parts).rstrip()

        if all(map(le, map(_width, cells), widths)):
            yield joined(cells)
            return
        waiting = [_cell_lines(cell, widths[j], is_first=not j) if cell else [] for j, cell in enumerate(cells)]
        while any(waiting):
            for j, lines in enumerate(waiting):
                while lines and _width(lines[0]) > widths[j]:
                    word = lines[0].lstrip()
                    start = _span([*widths[:j], len(lines.pop(0)) - len(word)])
                    yield " " * min(start, self._room - _width(word)) + word
            if any(waiting):
                yield joined([lines.pop(0) if lines else "" for lines in waiting])

    def _bold(self, line: str) -> str:
        return f"\x1b[1m{line}\x1b[0m" if self._is_styled and line else line


def _rows(table: TextTable) -> tuple[list[list[str]], set[int]]:
    """The headings and the rows, and which of them are bold. A leading subheading shares the headings' line."""
    headings, *rows = ([printable(cell) for cell in row] for row in (table.headings, *table.rows))
    for index in range(min(table.subheadings, default=len(rows)), len(rows)):
        rows[index][0] = _INDENT * (index not in table.subheadings) + rows[index][0]
    if 0 in table.subheadings:
        return [[rows[0][0], *headings[1:]], *rows[1:]], set(table.subheadings)
    return [headings, *rows], {0, *(index + 1 for index in table.subheadings)}


def _label_width(cells: Sequence[str], room: int) -> int:
    """The eye loses its way from a short label to far-off figures, so a rare long label wraps to keep them near."""

    def extra(width: int) -> int:
        return sum(len(_cell_lines(cell, width)) - 1 for cell in cells if _width(cell) > width)

    widest = min(max(map(_width, cells)), max(room, _LONG_WORD))
    allowed = extra(widest) + len(cells) // 40
    return next((width for width in _LABEL_WIDTHS if width < widest and extra(width) <= allowed), widest)


def _least_width(cells: Sequence[str], is_text: bool) -> int:
    """`cells` starts with the heading. A short phrase of figures, such as an interval, stays in one piece."""
    if is_text:
        longest = max((_width(word) for cell in cells for word in cell.split()), default=1) + len(_HANGING)
        return max(min(longest, _LONG_WORD), _NARROWEST_TEXT)
    pieces = (piece for cell in cells[1:] for piece in ([cell] if _width(cell) <= _LONG_WORD else cell.split()))
    return max(map(_width, ["1", *cells[0].split(), *pieces]))


def _cell_lines(text: str, width: int, is_first: bool = True) -> list[str]:
    """A rule breaks between its conditions where it can. Indents in the first column show where a row starts."""
    hanging = _HANGING * (is_first and width >= _NARROWEST_TEXT + len(_HANGING))
    first, *conditions = re.split("(?= AND )", text)
    parts = [first]
    for condition in conditions:
        if _width(parts[-1] + condition) <= width:
            parts[-1] += condition
        else:
            parts.append(hanging + condition.lstrip())
    return [line for part in parts for line in _wrapped(part, width, hanging)]


def _wrapped(text: str, width: int, hanging: str = "") -> list[str]:
    """A word that is wider than a line stays whole."""
    if _width(text) <= width:
        return [text]
    lines: list[str] = []
    for word in re.findall(r"\s*\S+", text):
        if lines and _width(lines[-1] + word) <= width:
            lines[-1] += word
        else:
            lines.append(hanging + word.lstrip() if lines else word)
    return lines or [""]


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GUTTER) * (len(widths) - 1)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
