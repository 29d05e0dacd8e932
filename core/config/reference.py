"""The declared keys and options as tables. `python -m linfit.config.reference` prints docs/reference.md."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from linfit.config.keys import Config
from linfit.models.base.estimator import Estimator
from linfit.models.base.options import Field, alternatives, describe, fields_of
from linfit.models.registry import NAMES, find_estimator
from linfit.text import TextTable

_RARE = "Search and compatibility options, which are seldom needed"


def estimators_table(estimators: Sequence[Estimator]) -> TextTable:
    return TextTable("", ["Estimator", "What it fits"], [[found.name, found.summary] for found in estimators], 2)


def options_tables(declaration: type) -> list[TextTable]:
    """The options that users choose, and then any that they seldom need."""
    fields = list(_nested(declaration))
    tables = [
        TextTable(
            title, ["Key", "Default", "Meaning"], [_row(*entry) for entry in fields if entry[1].option.rare == rare], 3
        )
        for title, rare in (("", False), (_RARE, True))
    ]
    return [table for table in tables if table.rows]


def _nested(declaration: type, prefix: str = "") -> Iterator[tuple[str, Field]]:
    """Each field under its full key, followed by the fields inside it."""
    for field in fields_of(declaration).values():
        yield prefix + field.name, field
        for kind in alternatives(field.type):
            if dataclasses.is_dataclass(kind):
                yield from _nested(kind, f"{prefix}{field.name}.")  # type: ignore[arg-type]
            elif get_args(kind) and dataclasses.is_dataclass(entry := get_args(kind)[-1]):
                yield from _nested(entry, f"{prefix}{field.name}.NAME.")  # type: ignore[arg-type]


def _row(key: str, field: Field) -> list[str]:
    default: Any = field.default
    is_empty = default in (None, (), {}, "unset") or dataclasses.is_dataclass(default)
    shown = "required" if default is dataclasses.MISSING else "" if is_empty else json.dumps(default).strip('"')
    return [key, shown, " ".join(filter(None, [field.option.help, _values(field)]))]


def _values(field: Field) -> str:
    """A sentence on what the key takes, unless its meaning and default make that plain."""
    kinds = [kind for kind in alternatives(field.type) if kind not in (NoneType, Literal["unset"])]
    limits = field.option.limits()
    if not limits and not any(get_origin(part) is Literal for kind in kinds for part in (kind, *get_args(kind))):
        return ""
    words = [f"{describe(kind)} {limits}".strip() if kind in (int, float) else describe(kind) for kind in kinds]
    return f"Give {', or '.join(words).replace('number at least', 'number of at least')}."


def _markdown(table: TextTable) -> str:
    """The declarations are the project's own text, so their `code` stays code."""
    rows = [
        [f"`{key}`", f"`{shown}`" if shown not in ("", "required") else shown, meaning]
        for key, shown, meaning in table.rows
    ]
    lines = (
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in (table.headings, ["---"] * 3, *rows)
    )
    return "\n\n".join(filter(None, [table.title and f"{table.title}:", "\n".join(lines)]))


def reference_page() -> str:
    parts = [
        "# Reference",
        "Every key of a config, and every estimator's options. An empty default means that the key is not used unless "
        "you give it. `linfit models NAME` prints an estimator's options, and `linfit models --schema` a JSON Schema "
        "for editors.",
        "## Config",
        *map(_markdown, options_tables(Config)),
        "## Estimators",
        "An estimator's options go under `params` in a config, and to its constructor in Python.",
    ]
    for found in map(find_estimator, NAMES):
        parts += [f"### {found.name}", found.summary, *map(_markdown, options_tables(found.options))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
