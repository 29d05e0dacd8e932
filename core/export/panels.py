"""A figure of panels on a grid, with a title, a legend and a footnote around them.

matplotlib's own layout measures every tick three times over, which takes longer than all else in a report. Here only
the widths that vary are measured.
"""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from linfit.export.figures import add_legend, rendered

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

_ACROSS = 3
_LETTERS_PER_INCH = 15
_POINTS_PER_INCH = 72
_FILLED = 0.88  # of a cell's width; the rest is for the strip that shows gaps
# Lengths are in inches.
_CELL_WIDTH, _CELL_HEIGHT = 4.2, 3.1
_LEAST_WIDTH, _LEAST_HEIGHT = 6.4, 3.7
_ABOVE, _BELOW = 0.35, 0.55  # a panel's title and x axis
_LINE = 0.2
_LEGEND_KEY = 0.7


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


def _left_margin(axes: "Axes") -> float:
    return _widest(axes.get_yticklabels()) + _LINE * (2 if axes.get_ylabel() else 1)


def _widest(texts: "Iterable[Text]") -> float:
    from matplotlib.textpath import text_to_path

    sizes = (text_to_path.get_text_width_height_descent(t.get_text(), t.get_fontproperties(), False) for t in texts)
    return max((width for width, _, _ in sizes), default=0.0) / _POINTS_PER_INCH
