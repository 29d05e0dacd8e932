"""YAML as a tree of untyped text that remembers its lines.

YAML's own typing would make `no` false and leave `1e-3` as text, so scalars are left for their keys to type.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from linfit.models.base.errors import ConfigError
from linfit.models.base.options import KeyPath, Untyped

MAX_VALUES = 100_000  # with aliases expanded
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class TreeBuilder:
    def __init__(self, name: str, max_depth: int) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._name, self._max_depth = name, max_depth
        self._anchors: dict[str, tuple[Any, int]] = {}  # each with the number of values that it holds
        self._values = 0

    def build(self, content: bytes | str) -> Any:
        events = yaml.parse(content, Loader=_Loader)
        try:
            documents = [
                (event, self._node(next(events), events, (), 0))
                for event in events
                if isinstance(event, yaml.DocumentStartEvent)
            ]
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, content) from None
        except (yaml.YAMLError, UnicodeError) as error:
            raise ConfigError(f"{self._name} is not UTF-8 text ({str(error).splitlines()[0]}). Save it so.") from None
        filled = [(event, tree) for event, tree in documents if tree != ""]
        if len(filled) > 1:
            raise self._error(filled[1][0], "a second YAML document starts here. Keep one config in a file.")
        return filled[0][1] if filled else None

    def _node(self, event: Any, events: Iterator[Any], key: KeyPath, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no earlier anchor. Put quotes around a glob.")
            value, size = self._anchors[event.anchor]
            self._count(event, size)
            return value
        if depth > self._max_depth:
            raise self._error(event, f"this is nested deeper than the limit of {self._max_depth} levels.")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"YAML tags such as {event.tag} are not read. Put quotes around text.")
        before = self._values
        self._count(event, 1)
        if isinstance(event, yaml.ScalarEvent):
            value = str(event.value) if event.style or event.tag else Untyped(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, events, key, depth + 1) for item in _until(events, yaml.SequenceEndEvent)]
        else:
            value = self._mapping(events, key, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, events: Iterator[Any], key: KeyPath, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in _until(events, yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text.")
            inner = (*key, event.value)
            if event.value in mapping:
                raise self._error(
                    event,
                    f"{'.'.join(inner)} is given twice, on line {self.lines[inner]} and line "
                    f"{event.start_mark.line + 1}. Remove one.",  # type: ignore[union-attr]
                )
            self.lines[inner] = event.start_mark.line + 1  # type: ignore[union-attr]
            mapping[event.value] = self._node(next(events), events, inner, depth)
        return mapping

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise self._error(event, f"with aliases expanded, the config passes the limit of {MAX_VALUES:,} values.")

    def _error(self, event: Any, problem: str) -> ConfigError:
        return ConfigError(f"{self._name}:{event.start_mark.line + 1}: {problem}")

    def _syntax_error(self, error: yaml.MarkedYAMLError, content: bytes | str) -> ConfigError:
        line = error.problem_mark.line if error.problem_mark else 0
        text = content.decode(errors="replace") if isinstance(content, bytes) else content
        if re.match(r" *\t", "".join(text.splitlines()[line : line + 1])):
            advice = "Indent with spaces, not tabs."
        else:
            advice = "Check the indentation and brackets, and put single quotes around text with signs in it."
        return ConfigError(f"{self._name}:{line + 1}: this is not valid YAML ({error.problem}). {advice}")


def _until(events: Iterator[Any], end: type) -> Iterator[Any]:
    while not isinstance(event := next(events), end):
        yield event
