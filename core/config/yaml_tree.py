"""YAML as a tree of untyped text that remembers its lines.

YAML's own typing would make `no` false and leave `1e-3` as text, so scalars are left for their keys to type.
"""

import itertools
from typing import Any

import yaml

from linfit.models.base.errors import ConfigError
from linfit.models.base.options import KeyPath, Untyped

MAX_VALUES = 100_000  # with aliases expanded
_UNTAGGED = "?"
_PLAIN_TAGS = [_UNTAGGED, *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map"))]


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    DEFAULT_SCALAR_TAG = _UNTAGGED


def read_tree(content: bytes | str, name: str, max_depth: int) -> tuple[Any, dict[KeyPath, int]]:
    """The tree, and the line of each key."""
    lines: dict[KeyPath, int] = {}
    counter = itertools.count(1)

    def fault(node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{name}:{node.start_mark.line + 1}: {problem}")

    def value_of(node: yaml.Node, key: KeyPath, depth: int) -> Any:
        if next(counter) > MAX_VALUES or depth > max_depth:
            limits = f"{MAX_VALUES:,} values, or is nested deeper than {max_depth} levels"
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

    documents = [node for node in _composed(content, name, max_depth) if node.value != ""]
    if len(documents) > 1:
        raise fault(documents[1], "a second YAML document starts here. Keep one config in a file.")
    return value_of(documents[0], (), 0) if documents else None, lines


def _composed(content: bytes | str, name: str, max_depth: int) -> list[yaml.Node]:
    try:
        # libyaml composes by recursion, and deep nesting would crash it.
        depth = 0
        for event in yaml.parse(content, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > max_depth:
                raise ConfigError(f"{name} is nested deeper than the limit of {max_depth} levels. Check its brackets.")
        return list(yaml.compose_all(content, _Loader))
    except yaml.MarkedYAMLError as error:
        advice = "Indent with spaces, not tabs, check the brackets, and put single quotes around globs and other signs."
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}:{line}: this is not valid YAML ({error.problem}). {advice}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError(f"{name} is not UTF-8 text ({str(error).splitlines()[0]}). Save it so.") from None
