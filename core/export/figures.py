"""Making and saving figures, with no pyplot, no noise on stderr, and users' names as plain text."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from linfit.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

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
            names += [font.name] * bool(covered)
    return [*dict.fromkeys(names), "sans-serif"]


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
