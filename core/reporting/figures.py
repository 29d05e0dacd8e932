"""Figures of panels on a grid, made and saved with no pyplot, no noise on stderr, and users' names as plain text.

matplotlib's own layout measures every tick three times over, which takes longer than all else in a report. Here only
the widths that vary are measured.
"""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from linfit.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend
    from matplotlib.text import Text

_FONT = "DejaVu Sans"
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # so that no place is searched for it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "savefig.dpi": 130,
    "svg.fonttype": "none",  # text stays text, in the viewer's fonts
    "svg.hashsalt": "linfit",
    "text.parse_math": False,
}
# With no dates in them, equal models give equal files.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
FORMATS = tuple(_METADATA)
MAX_COLOURS = 10
GUIDE_LINE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8}

_ACROSS = 3
_LETTERS_PER_INCH = 15
_POINTS_PER_INCH = 72
_FILLED = 0.88  # of a cell's width; the rest is for the strip that shows missing values
# Lengths are in inches.
_CELL_WIDTH, _CELL_HEIGHT = 4.2, 3.1
_LEAST_WIDTH, _LEAST_HEIGHT = 6.4, 3.7
_ABOVE, _BELOW = 0.35, 0.55  # a panel's title and x axis
_LINE = 0.2
_LEGEND_KEY = 0.7


@contextmanager
def drawing(texts: Iterable[str] = ()) -> Iterator[None]:
    """Make and render figures inside this. `texts` are those that may need other fonts than the usual one."""
    # On import, matplotlib logs about its font cache, and about a home folder that it cannot write to.
    logger = logging.getLogger("matplotlib")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        from matplotlib import style

        with style.context(["default", _STYLE, {"font.family": _fonts_for(texts)}]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            yield
    finally:
        logger.setLevel(level)


class Panels:
    """Make and render these inside `drawing`."""

    def __init__(self, count: int) -> None:
        from matplotlib.figure import Figure

        self._across = 2 if count == 4 else min(max(count, 1), _ACROSS)
        self._down = max(-(-count // self._across), 1)
        self._width = max(_CELL_WIDTH * self._across, _LEAST_WIDTH)
        self._height = max(_CELL_HEIGHT * self._down, _LEAST_HEIGHT)
        self._legend_width = 0.0
        self._figure = Figure()
        self.axes = [self._figure.add_axes((0, 0, 1, 1)) for _ in range(count)]

    def add_legend(self, names: Sequence[str], title: str = "") -> None:
        legend = add_legend(self._figure, names, title)
        self._legend_width = _widest([legend.get_title(), *legend.get_texts()]) + _LEGEND_KEY

    def render(self, format: str, title: str = "", footnote: str = "") -> bytes:
        width = self._width + self._legend_width
        above = textwrap.wrap(title, int(width * _LETTERS_PER_INCH * 3 / 4))
        below = textwrap.wrap(footnote, int(width * _LETTERS_PER_INCH))
        floor = _LINE * len(below)
        height = floor + self._height + _LINE * len(above) + _LINE / 2
        self._figure.set_size_inches(width, height)
        self._figure.text(0.5, 1 - _LINE / 2 / height, "\n".join(above), ha="center", va="top", fontsize=11)
        self._figure.text(0.5, _LINE / 4 / height, "\n".join(below), ha="center", va="bottom", fontsize=8, color="0.35")
        cell_width, cell_height = self._width / self._across, self._height / self._down
        for index, axes in enumerate(self.axes):
            row, column = divmod(index, self._across)
            left, bottom = column * cell_width, floor + (self._down - 1 - row) * cell_height + _BELOW
            size = cell_width * _FILLED, cell_height - _ABOVE - _BELOW
            axes.set_position((left / width, bottom / height, size[0] / width, size[1] / height))
            # The ticks depend on the panel's size, and the margin on the ticks.
            margin = min(_left_margin(axes), size[0] * 2 / 3)
            axes.set_position(((left + margin) / width, bottom / height, (size[0] - margin) / width, size[1] / height))
            axes.xaxis.set_label_coords(0.5, -1.5 * _LINE / size[1])
            axes.yaxis.set_label_coords((_LINE * 1.25 - margin) / (size[0] - margin), 0.5)
        return rendered(self._figure, format)


def add_legend(figure: "Figure", names: Sequence[str], title: str = "") -> "Legend":
    """For the colours C0, C1 and so on."""
    from matplotlib.patches import Patch

    handles = [Patch(color=f"C{index}") for index in range(len(names))]
    # The texts are set afterwards, because a legend skips names that start with an underscore.
    legend = figure.legend(
        handles, ["-"] * len(names), loc="outside right center", frameon=False, title=shortened(title, 24)
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(shortened(name, 24))
    return legend


def shortened(text: str, limit: int) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]}…{text[-(limit // 3 - 1) :]}"


def rendered(figure: "Figure", format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, metadata=_METADATA[format])
    return buffer.getvalue()


def _fonts_for(texts: Iterable[str]) -> list[str]:
    """The usual font, then installed ones that have the letters it lacks."""
    from matplotlib.font_manager import fontManager, get_font

    lacking = {ord(letter) for text in texts if not text.isascii() for letter in printable(text)}
    upright = [font for font in fontManager.ttflist if font.style == "normal" and font.weight in (400, "normal")]
    names = [_FONT]
    for font in sorted(upright, key=lambda font: (font.name != _FONT, "Sans" not in font.name, font.name)):
        if lacking and not font.name.startswith("Last Resort"):
            covered = lacking & get_font(font.fname).get_charmap().keys()
            lacking -= covered
            if covered:
                names.append(font.name)
    return [*dict.fromkeys(names), "sans-serif"]


def _left_margin(axes: "Axes") -> float:
    return _widest(axes.get_yticklabels()) + _LINE * (2 if axes.get_ylabel() else 1)


def _widest(texts: "Iterable[Text]") -> float:
    from matplotlib.textpath import text_to_path

    sizes = (text_to_path.get_text_width_height_descent(t.get_text(), t.get_fontproperties(), False) for t in texts)
    return max((width for width, _, _ in sizes), default=0.0) / _POINTS_PER_INCH
