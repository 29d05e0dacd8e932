"""Users' names and values as plain text, figures, and small text tables for the terminal, Markdown or the report."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from linfit.models.base.errors import counted

# Text that a spreadsheet would run. Written to mean the same to Python and to Arrow's RE2.
FORMULA = r"(?s)^(=|[+\-@].*[(|!])"

MISSING_TEXT, OTHERS_TEXT = "(missing)", "(all others)"
_USUAL_DIGITS = 3

# Control codes, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|<(?![= ])|&(?=[#\w])|(?<=:)/(?=/)|(?<=www)\.")


def printable(text: str, keep: str = "") -> str:
    """`text` with everything that a terminal would obey, but for the characters in `keep`, spelt out."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def spreadsheet_safe(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text


def guard_note(cells: int) -> str:
    return f"{counted(cells, 'cell')} that a spreadsheet would run got a leading apostrophe; --verbatim turns that off."


def markdown_safe(text: str) -> str:
    entities = {"<": "&lt;", "&": "&amp;"}
    return _MARKDOWN.sub(lambda match: entities.get(match[0], f"\\{match[0]}"), printable(text))


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # this many columns come first and align left; the rest hold figures
    caption: str = ""
    subheadings: frozenset[int] = frozenset()  # the rows whose first cell heads the rows below

    def markdown(self) -> str:
        rule = ["---" if j < self.text_columns else "---:" for j in range(len(self.headings))]
        cells = [[markdown_safe(cell) for cell in row] for row in (self.headings, *self.rows)]
        for index in self.subheadings:
            cells[index + 1][0] = f"**{cells[index + 1][0].strip()}**"
        table = "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))
        parts = [self.title and f"### {markdown_safe(self.title)}", table, markdown_safe(self.caption)]
        return "\n\n".join(part for part in parts if part)


Block = TextTable | str


def markdown(blocks: Iterable[Block]) -> str:
    """Each line of a text becomes a paragraph."""
    parts = (
        map(markdown_safe, block.split("\n")) if isinstance(block, str) else [block.markdown()] for block in blocks
    )
    return "\n\n".join(text for part in parts for text in part if text) + "\n"


@dataclass(frozen=True)
class Words:
    """For the values of a number or a date column."""

    less: str
    more: str
    over: str
    unit: str

    def band(self, low: str, high: str) -> str:
        """Above `low` and up to `high`, either of which may be empty."""
        if not low:
            return f"{high} or {self.less}" if high else "any value"
        return f"{self.over} {low}, up to {high}" if high else f"{self.over} {low}"


WORDS = {"number": Words("less", "more", "over", ""), "date": Words("earlier", "later", "after", " days")}


def figure(value: float | None, digits: int = 4) -> str:
    """To `digits` significant digits, but whole numbers are never cut short."""
    if value is None:
        return "n/a"
    text = f"{value + 0.0:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text


def percent(share: float | None, decimals: int = 1) -> str:
    """Never rounds some rows to none, or most rows to all."""
    if share is None:
        return "n/a"
    text, step = f"{share:.{decimals}%}", 0.1 ** (decimals + 2)
    if float(text[:-1]) == 0 and share > 0:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if float(text[:-1]) == 100 and share < 1 - 1e-12 else text


@dataclass(frozen=True)
class Digits:
    """Prints sums and their parts, all to the same decimal place, or as multipliers."""

    decimals: int
    multiplies: bool = False

    @classmethod
    def fitting(cls, sizes: Sequence[float], precision: int | None, multiplies: bool) -> "Digits":
        """`sizes` has each column's largest effect, and `precision` counts the digits of the largest of all."""
        sizes = [size for size in sizes if size] or [0.001]
        decimals = (precision or _USUAL_DIGITS) - 1 - math.floor(math.log10(max(sizes)))
        if precision is None:
            # One outlier must not round the other columns away.
            decimals = max(decimals, 1 - math.floor(math.log10(sorted(sizes)[(len(sizes) - 1) // 2])), 2 * multiplies)
        return cls(max(decimals, 0), multiplies)

    def total(self, value: float) -> str:
        if self.multiplies:
            return _fixed(math.exp(value), self.decimals + 1 - math.ceil(value / math.log(10)))
        return _fixed(value, self.decimals)

    def effect(self, value: float, is_rate: bool = False) -> str:
        if is_rate:
            return f"×{figure(math.exp(value), 12)}" if self.multiplies else f"{value:+.{self.decimals + 6}g}"
        if self.multiplies:
            return "×" + _fixed(math.exp(min(value, 709)), self.decimals + max(int(-value / math.log(10)), 0))
        text = _fixed(value, self.decimals)
        return f"+{text}" if value > 0 and text.strip("0.") else text


def _fixed(value: float, decimals: int) -> str:
    """To that decimal place, with an exponent where it would otherwise run to many zeros."""
    rounded = round(value, max(decimals, 0)) + 0.0
    if rounded and (abs(rounded) >= 1e15 or abs(rounded) < 1e-6):
        return f"{rounded:.{min(max(decimals + math.floor(math.log10(abs(rounded))), 0), 16)}e}"
    return f"{rounded:,.{max(decimals, 0)}f}" if rounded or decimals < 10 else "0"
