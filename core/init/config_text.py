"""A draft as YAML that is short enough to read at a glance."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from linfit.config.keys import Config, Data
from linfit.models.base.options import Untyped, fields_of

_COMMENT_COLUMN = 30


@dataclass(frozen=True)
class Line:
    """A setting that init chose or, if it is not `active`, offers as a comment."""

    key: str  # such as params.loss; data.exclude and data.categorical have a line for each column
    value: Any
    why: str = ""
    active: bool = True


def config_text(lines: list[Line]) -> str:
    text = ["# Remove the # before a setting to use it. `linfit models NAME` lists every option."]
    for key in fields_of(Config):
        text += _entry(key, [line for line in lines if line.key.partition(".")[0] == key], "")
    return "\n".join(text) + "\n"


def _entry(key: str, lines: list[Line], indent: str) -> Iterator[str]:
    if lines and key in ("data", "params") and not indent:
        yield f"{key}:"
        names = fields_of(Data) if key == "data" else dict.fromkeys(line.key.partition(".")[2] for line in lines)
        for name in names:
            yield from _entry(name, [line for line in lines if line.key == f"{key}.{name}"], "  ")
    elif lines and lines[0].key in ("data.exclude", "data.categorical"):
        yield f"{indent}{key}:"
        yield from (_commented(f"- {scalar(line.value)}", line, indent * 2) for line in lines)
    else:
        yield from (_commented(f"{key}: {flow(line.value)}", line, indent) for line in lines)


def _commented(setting: str, line: Line, indent: str) -> str:
    text = indent + ("" if line.active else "# ") + setting
    return f"{text:{_COMMENT_COLUMN}}  # {line.why}" if line.why else text


def flow(value: Any) -> str:
    """Any value, on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{scalar(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    return scalar(value) if isinstance(value, str) else json.dumps(value)


def scalar(text: str) -> str:
    """Text that any YAML reader gives back unchanged. What was typed without quotes stays so where it can."""
    if isinstance(text, Untyped) and re.fullmatch(r"[-+]?\w[\w.+-]*", text, re.ASCII):
        return text
    is_plain = re.fullmatch(r"(?!\d)[\w./]([\w ./()-]*[\w./)])?", text) and yaml.safe_load(text) == text
    if is_plain and text.casefold() != "none":
        return text
    return yaml.safe_dump(str(text), default_style='"', allow_unicode=True, width=float("inf")).rstrip("\n")
