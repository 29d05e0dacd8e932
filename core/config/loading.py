"""A config as given: a tree of untyped text, and the file and line, or the --set option, that gave each key."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linfit.models.base.errors import ConfigError
from linfit.models.base.options import KeyPath, Untyped

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
_SET = "--set"


@dataclass
class Document:
    tree: dict[str, Any]
    name: str = ""
    places: dict[KeyPath, str] = field(default_factory=dict)  # such as "rent.yaml:7"

    def place(self, key: KeyPath) -> str:
        """Where `key` was given or, failing that, the nearest key above it."""
        found = (self.places[key[:length]] for length in range(len(key), 0, -1) if key[:length] in self.places)
        return next(found, self.name)

    def came_from_command_line(self, key: KeyPath) -> bool:
        return self.place(key) == _SET

    def override(self, settings: Iterable[str]) -> None:
        """Apply `--set KEY=VALUE` options, in order."""
        for setting in settings:
            dotted, equals, text = setting.partition("=")
            key = tuple(dotted.strip().split("."))
            if not equals or not all(key) or len(key) > MAX_DEPTH:
                raise ConfigError(f"--set {setting} is not of the form KEY=VALUE, as in --set params.alpha=0.1.")
            section = self.tree
            for length, name in enumerate(key[:-1], start=1):
                if not isinstance(section.get(name), dict):
                    self.places[key[:length]] = _SET
                # Copied, because an alias may share the section with another key.
                section[name] = dict(section[name]) if isinstance(section.get(name), dict) else {}
                section = section[name]
            # Anything but a list, mapping or quoted text is taken as typed, so `,` and `%d/%m/%Y` need no quotes.
            is_yaml = len(text) > 1 and text[0] in "[{'\""
            section[key[-1]] = _parsed(text, f"--set {dotted}")[0] if is_yaml else Untyped(text)
            self.places = {given: place for given, place in self.places.items() if given[: len(key)] != key}
            self.places[key] = _SET


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise ConfigError(f"{path}: {error.strerror}. Give a YAML config; `linfit init` writes one.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config. Is it a data file?")
    tree, lines = _parsed(content, str(path))
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} is not a config: it needs the keys data and estimator. `linfit init` writes one.")
    return Document(tree, str(path), {key: f"{path}:{line}" for key, line in lines.items()})


def read_settings(settings: Iterable[str]) -> dict[str, Any]:
    """The `data.read` values among `--set` options, for the commands that have no config."""
    document = Document({})
    document.override(settings)
    data = document.tree.get("data", {"read": {}})
    only_read = isinstance(data, dict) and set(data) == {"read"} and isinstance(data["read"], dict)
    if set(document.tree) - {"data"} or not only_read:
        raise ConfigError("This command takes only --set data.read.KEY=VALUE, as in --set data.read.decimal=,")
    return data["read"]


def _parsed(content: bytes | str, name: str) -> tuple[Any, dict[KeyPath, int]]:
    """The tree, and the line of each key. Most commands that have no config never need to import a YAML parser."""
    from linfit.config.yaml_tree import read_tree

    return read_tree(content, name, MAX_DEPTH)
