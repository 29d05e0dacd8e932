"""The declared keys and options as tables. `python -m linfit.config.reference` prints docs/reference.md."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from linfit.config.keys import Config
from linfit.models.base.estimator import Estimator
from linfit.models.base.options import Field, alternatives, describe, fields_of
from linfit.models.registry import NAMES, find_estimator
from linfit.text import TextTable


def estimators_table(estimators: Sequence[Estimator]) -> TextTable:
    return TextTable("", ["Estimator", "What it fits"], [[found.name, found.summary] for found in estimators], 2)


def options_table(title: str, declaration: type) -> TextTable:
    return TextTable(title, ["Key", "Default", "Meaning"], list(_rows(declaration, "")), text_columns=3)


def _rows(declaration: type, prefix: str) -> Iterator[list[str]]:
    for field in fields_of(declaration).values():
        takes = ", ".join(part for part in (describe(field.type), field.option.limits()) if part)
        yield [prefix + field.name, _default_text(field), f"{field.option.help} Takes {takes}."]
        for kind in alternatives(field.type):
            if dataclasses.is_dataclass(kind):
                yield from _rows(kind, f"{prefix}{field.name}.")  # type: ignore[arg-type]
            elif get_args(kind) and dataclasses.is_dataclass(entry := get_args(kind)[-1]):
                yield from _rows(entry, f"{prefix}{field.name}.NAME.")  # type: ignore[arg-type]


def _default_text(field: Field) -> str:
    default: Any = {} if dataclasses.is_dataclass(field.default) else field.default
    return "required" if default is dataclasses.MISSING else json.dumps(default).strip('"')


def reference_page() -> str:
    estimators = [find_estimator(name) for name in NAMES]
    parts = [
        "# Reference",
        "Generated from the declarations in the code by `python -m linfit.config.reference > docs/reference.md`.",
        "## Config",
        options_table("", Config).markdown(),
        "## Estimators",
        "An estimator's options go under `params` in a config, and to its constructor in Python.",
        *(
            f"### {found.name}\n\n{found.summary}\n\n{options_table('', found.options).markdown()}"
            for found in estimators
        ),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
