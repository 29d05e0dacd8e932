"""A draft as commented YAML."""

import dataclasses
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from linfit.config.keys import Data
from linfit.init.draft import Draft
from linfit.models.base.options import Field, Untyped, fields_of

_WIDTH = 100
_NEXT_STEPS = """\
# Uncomment to measure the model on rows that it was not fitted to.
# validation: {folds: 5}"""


def config_text(draft: Draft) -> str:
    name, params = draft.tree["estimator"], draft.tree["params"]
    lines = [
        "# Paths are relative to this file. `linfit check` tests it, and `linfit train` fits it.",
        "data:",
        *_data_lines(draft),
        "",
        *_comment(draft.estimator.summary, ""),
        f"estimator: {scalar(name)}",
        "params:" if params else "params: # each option at its default",
        *(line for field in fields_of(draft.estimator.options).values() for line in _option_lines(field, params)),
        "",
        _NEXT_STEPS,
        "",
        f"output: {scalar(draft.tree['output'])}",
    ]
    return "\n".join(lines) + "\n"


def _data_lines(draft: Draft) -> Iterator[str]:
    data = draft.tree["data"]
    for key in fields_of(Data):
        doubts = draft.doubts if key == "exclude" else {}
        if key not in ("exclude", "categorical"):
            yield from [f"  {key}: {flow(data[key])}"] if key in data else []
        elif data[key] or doubts:
            yield f"  {key}:"
            for name in data[key]:
                yield f"    - {scalar(name)}" + (f"  # {draft.reasons[name]}" if name in draft.reasons else "")
            yield from (f"    # - {scalar(name)}  # {reason}" for name, reason in doubts.items())


def _option_lines(field: Field, params: Mapping[str, Any]) -> Iterator[str]:
    yield from _comment(field.option.help, "  ")
    if field.name in params:
        yield f"  {field.name}: {flow(params[field.name])}"
    else:
        yield f"  # {field.name}: {flow(None if field.default is dataclasses.MISSING else field.default)}"


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def flow(value: Any) -> str:
    """Any value, on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {flow(item)}" for key, item in value.items()) + "}"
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
