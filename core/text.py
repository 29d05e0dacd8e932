"""Keeping users' names and labels as text, wherever they are shown."""

import re

from linfit.models.errors import counted

# Text that a spreadsheet would run. Written to mean the same to Python and to Arrow's RE2.
FORMULA = r"(?s)^(=|[+\-@].*[(|!])"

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
