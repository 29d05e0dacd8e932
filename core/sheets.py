"""Small tables of text, ready for the terminal, Markdown or the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from linfit.text import markdown_safe


@dataclass(frozen=True)
class Sheet:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # this many columns come first and align left; the rest hold figures
    caption: str = ""

    def markdown(self) -> str:
        rule = ["---" if j < self.text_columns else "---:" for j in range(len(self.headings))]
        cells = [[markdown_safe(cell) for cell in row] for row in (self.headings, *self.rows)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))
        parts = [self.title and f"### {markdown_safe(self.title)}", table, markdown_safe(self.caption)]
        return "\n\n".join(part for part in parts if part)


def figure(value: float | None, digits: int = 4) -> str:
    """To `digits` significant digits, but whole numbers are never cut short."""
    if value is None:
        return "n/a"
    text = f"{value + 0.0:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text


def percent(share: float | None) -> str:
    """Never rounds some rows to none, or most rows to all."""
    if share is None:
        return "n/a"
    text = f"{share:.1%}"
    if text == "0.0%" and share > 0:
        return "<0.1%"
    return ">99.9%" if text == "100.0%" and share < 1 - 1e-12 else text
