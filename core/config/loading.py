"""A config as given: a tree of untyped text, and the file and line, or the --set option, that gave each key."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linfit.models.base.errors import ConfigError
from linfit.models.base.options import KeyPath, Untyped

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
_SET = "--set"

MAX_VALUES = 100_000  # with aliases expanded
_UNTAGGED = "?"
_PLAIN_TAGS = [_UNTAGGED, *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map"))]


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
            section[key[-1]] = _tree(text, f"--set {dotted}")[0] if is_yaml else Untyped(text)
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
    tree, lines = _tree(content, str(path))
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


def _tree(content: bytes | str, name: str) -> tuple[Any, dict[KeyPath, int]]:
    """The tree, and the line of each key.

    YAML's own typing would make `no` false and leave `1e-3` as text, so scalars are left for their keys to type.
    """
    import yaml  # Most commands have no config, and never need it.

    lines: dict[KeyPath, int] = {}
    counter = itertools.count(1)

    def fault(node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{name}:{node.start_mark.line + 1}: {problem}")

    def value_of(node: yaml.Node, key: KeyPath, depth: int) -> Any:
        if next(counter) > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, or is nested deeper than {MAX_DEPTH} levels"
            raise fault(node, f"with aliases expanded, the config passes the limit of {limits}.")
        if node.tag not in _PLAIN_TAGS:
            raise fault(node, f"YAML tags such as {node.tag} are not read. Put quotes around text.")
        if isinstance(node, yaml.ScalarNode):
            return Untyped(node.value) if node.tag == _UNTAGGED and not node.style else node.value
        if isinstance(node, yaml.SequenceNode):
            return [value_of(item, key, depth + 1) for item in node.value]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        # Merge keys come first, since the mapping's own keys replace theirs.
        for left, right in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            if not isinstance(left, yaml.ScalarNode):
                raise fault(left, "a key must be plain text.")
            inner, line = (*key, left.value), left.start_mark.line + 1
            if left.value == "<<" and not left.style:
                for source in reversed(right.value) if isinstance(right, yaml.SequenceNode) else [right]:
                    if not isinstance(source, yaml.MappingNode):
                        raise fault(left, "<< takes a mapping or a list of them, as in <<: *defaults.")
                    merged |= value_of(source, key, depth + 1)
            elif left.value in own:
                raise fault(
                    left, f"{'.'.join(inner)} is given twice, on line {lines[inner]} and line {line}. Remove one."
                )
            else:
                lines[inner] = line
                own[left.value] = value_of(right, inner, depth + 1)
        return merged | own

    documents = [node for node in _composed(content, name) if node.value != ""]
    if len(documents) > 1:
        raise fault(documents[1], "a second YAML document starts here. Keep one config in a file.")
    return value_of(documents[0], (), 0) if documents else None, lines


def _composed(content: bytes | str, name: str) -> list[Any]:
    import yaml

    loader = type("Loader", (getattr(yaml, "CBaseLoader", yaml.BaseLoader),), {"DEFAULT_SCALAR_TAG": _UNTAGGED})
    try:
        # libyaml composes by recursion, and deep nesting would crash it.
        depth = 0
        for event in yaml.parse(content, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise ConfigError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels. Check its brackets.")
        return list(yaml.compose_all(content, loader))
    except yaml.MarkedYAMLError as error:
        advice = "Indent with spaces, not tabs, check the brackets, and put single quotes around globs and other signs."
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}:{line}: this is not valid YAML ({error.problem}). {advice}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError(f"{name} is not UTF-8 text ({str(error).splitlines()[0]}). Save it so.") from None
