"""Options are declared once, as annotated dataclass fields. This module reads and checks values against them.

A field is `Annotated[type, Option(...)]`, where the type is built from float, int, bool, str, None,
`Literal`, unions, `tuple[T, ...]`, `dict[str, T]`, `Any` and other such dataclasses.
"""

import dataclasses
import math
import numbers
import operator
import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from linfit.models.base.errors import ConfigError, suggest

T = TypeVar("T")
KeyPath = tuple[str, ...]

_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = {"", "~", "null"}
_TYPE_NAMES = {float: "a number", int: "a whole number", bool: "true or false", str: "text", NoneType: "null"}
_SIGN_NAMES = {".": "a point", ",": "a comma", "'": "an apostrophe", " ": "a space"}
_MISMATCH: Any = object()


@dataclass(frozen=True)
class Option:
    """Help and range of one option. The range binds each number of a list. `hint` follows a range error."""

    help: str
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    hint: str = ""
    rare: bool = False  # it steers a search, or is there for code written for a peer, and so is listed apart

    def limits(self) -> str:
        if self.ge is not None and self.le is not None:
            return f"between {_limit_text(self.ge)} and {_limit_text(self.le)}"
        named = {"at least": self.ge, "above": self.gt, "at most": self.le, "below": self.lt}
        return " and ".join(f"{words} {_limit_text(limit)}" for words, limit in named.items() if limit is not None)

    def admits(self, number: float) -> bool:
        tests = {operator.ge: self.ge, operator.gt: self.gt, operator.le: self.le, operator.lt: self.lt}
        return all(limit is None or test(number, limit) for test, limit in tests.items())


def _limit_text(limit: float) -> str:
    """Four digits have no comma, since they may be a year."""
    return f"{limit:,}" if limit >= 10_000 else str(limit)


class Untyped(str):
    """Unquoted text from YAML or the command line. It takes the type that its key declares."""


class OptionError(ConfigError):
    """A bad value under `key`. The message reads on from the key: `alpha` + `is -1, but must be ...`."""

    def __init__(self, key: str | KeyPath, problem: str) -> None:
        super().__init__(key, problem)
        self.key: KeyPath = (key,) if isinstance(key, str) else key
        self.problem = problem

    def __str__(self) -> str:
        return f"{'.'.join(self.key) or 'The config'} {self.problem}"


@dataclass(frozen=True)
class Field:
    name: str
    type: Any
    option: Option
    default: Any  # dataclasses.MISSING when the field is required


_FIELDS: dict[type, dict[str, Field]] = {}


def fields_of(declaration: type) -> dict[str, Field]:
    if declaration in _FIELDS:
        return _FIELDS[declaration]
    hints = get_type_hints(declaration, include_extras=True)
    found = {}
    for field in dataclasses.fields(declaration):
        kind, option = get_args(hints[field.name])
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        found[field.name] = Field(field.name, kind, option, default)
    return _FIELDS.setdefault(declaration, found)


def build(declaration: type[T], values: Mapping[str, Any], at: KeyPath = ()) -> T:
    """Check `values` and make the dataclass. Checks across options belong in its `__post_init__`."""
    fields = fields_of(declaration)
    retired = getattr(declaration, "retired", {})
    for key in values:
        if key not in fields:
            advice = retired.get(key) or suggest(str(key), fields)
            raise OptionError((*at, str(key)), f"is not a known key. {advice}")
    for field in fields.values():
        if field.default is dataclasses.MISSING and field.name not in values:
            raise OptionError((*at, field.name), f"is required. {field.option.help}")
    typed = {
        key: read(value, fields[key].type, fields[key].option, (*at, key))
        for key, value in values.items()
        # The Python classes hand over every option, and checking the defaults again shows in a small fit.
        if value is not fields[key].default
    }
    try:
        return declaration(**typed)
    except OptionError as error:
        raise OptionError((*at, *error.key), error.problem) from None


def read(value: Any, kind: Any, option: Option, at: KeyPath) -> Any:
    """`value` as the first alternative of `kind` that it fits. Text comes last, since anything typed fits it."""
    # `validation: null` turns a section off, where a bare `validation:` takes its defaults.
    if NoneType in alternatives(kind) and _is_null(value) and value != "":
        return None
    for choice in sorted(alternatives(kind), key=lambda choice: (get_origin(choice) is tuple, choice is str)):
        typed = _read_as(value, choice, option, at)
        if typed is _MISMATCH:
            continue
        if choice in (int, float) and not option.admits(typed):
            raise OptionError(at, f"is {value}, but must be {option.limits()}. {option.hint}".rstrip())
        return typed
    # Only where text does not fit: `None` is null, and quotes around a number do not matter.
    if isinstance(value, Untyped) and value.casefold() == "none" and NoneType in alternatives(kind):
        return None
    if isinstance(value, str) and not isinstance(value, Untyped):
        return read(Untyped(value), kind, option, at)
    shown = reprlib.repr(str(value) if isinstance(value, str) else value)
    raise OptionError(at, f"is {'empty' if shown == repr('') else shown}, but must be {describe(kind)}.")


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def describe(kind: Any) -> str:
    """A type in the user's words."""
    if len(alternatives(kind)) > 1:
        return _either([describe(choice) for choice in alternatives(kind)])
    if get_origin(kind) is Literal:
        return _either([_SIGN_NAMES.get(choice, choice) for choice in get_args(kind)])
    if get_origin(kind) is tuple:
        item = get_args(kind)[0]
        return f"a list of {describe(item)}" if get_origin(item) is Literal else "a list"
    if get_origin(kind) is dict and get_origin(get_args(kind)[1]) is Literal:
        return f"{describe(get_args(kind)[1])} for each name"
    return _TYPE_NAMES.get(kind, "a mapping of keys to values")


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _read_as(value: Any, kind: Any, option: Option, at: KeyPath) -> Any:
    origin = get_origin(kind)
    if kind is Any:
        return value
    if origin is Literal:
        spellings = {choice.casefold(): choice for choice in get_args(kind)}
        return spellings.get(value.casefold(), _MISMATCH) if isinstance(value, str) else _MISMATCH
    if origin is tuple:
        if value is None or isinstance(value, Mapping):
            return _MISMATCH
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        items = value if is_list else [] if _is_null(value) else [value]
        return tuple(read(item, get_args(kind)[0], option, at) for item in items)
    if origin is dict or dataclasses.is_dataclass(kind):
        value = {} if _is_null(value) else value
        if not isinstance(value, Mapping):
            return _MISMATCH
        if origin is dict:
            return {str(k): read(item, get_args(kind)[1], option, (*at, str(k))) for k, item in value.items()}
        return build(kind, value, at)
    return _read_scalar(value, kind)


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Untyped) and value.casefold() in _NULLS)


def _read_scalar(value: Any, kind: type) -> Any:
    if kind is NoneType:
        return None if _is_null(value) else _MISMATCH
    if hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
        value = value.item()
    if kind is str:
        if isinstance(value, numbers.Real):
            return level_of(value)
        is_blank = isinstance(value, Untyped) and not value
        return str(value) if (isinstance(value, str) and not is_blank) or hasattr(value, "__fspath__") else _MISMATCH
    if kind is bool:
        if isinstance(value, Untyped):
            return _BOOLEANS.get(value.casefold(), _MISMATCH)
        return bool(value) if isinstance(value, int) and value in (0, 1) else _MISMATCH
    if isinstance(value, Untyped) and _NUMBER.fullmatch(value):
        digits = value.replace("_", "")
        value = int(digits) if digits.isdigit() and len(digits) < 20 else float(digits)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        return _MISMATCH
    return kind(value) if kind is float or value == math.floor(value) else _MISMATCH


def level_of(value: Any) -> str:
    """The level or class that a Python value stands for: 12 and 12.0 are `12`, True is `true`."""
    value = value.item() if hasattr(value, "dtype") else value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
