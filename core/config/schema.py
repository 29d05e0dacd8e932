"""The JSON Schema of a config, from the declarations."""

import dataclasses
from collections.abc import Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from linfit.config.keys import Config
from linfit.models.base.estimator import Estimator
from linfit.models.base.options import Field, Option, alternatives, fields_of

Schema = dict[str, Any]

_SCALARS = {
    float: "number",
    int: "integer",
    bool: "boolean",
    NoneType: "null",
    # An editor's YAML parser takes a column called `2024` or `no` for a number or a boolean.
    str: ["string", "number", "boolean"],
}


def config_schema(estimators: Sequence[Estimator]) -> Schema:
    schema = _object(Config)
    names = [estimator.name for estimator in estimators]
    spellings = [{"enum": names}, {"type": "string", "pattern": "|".join([*map(_any_case, names), ":"])}]
    schema["properties"]["estimator"] = {"description": fields_of(Config)["estimator"].option.help, "anyOf": spellings}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "linfit config",
        **schema,
        "allOf": [_options_of(estimator) for estimator in estimators],
    }


def _any_case(name: str) -> str:
    return "^" + "".join(f"[{letter.upper()}{letter.lower()}]" for letter in name) + "$"


def _options_of(estimator: Estimator) -> Schema:
    params = _object(estimator.options)
    lists = {name: _one_or_list(option) for name, option in params["properties"].items()}
    return {
        "if": {"properties": {"estimator": {"pattern": _any_case(estimator.name)}}, "required": ["estimator"]},
        "then": {"properties": {"params": params, "tune": params | {"properties": lists}}},
    }


def _object(declaration: type) -> Schema:
    fields = fields_of(declaration)
    return {
        "type": "object",
        "properties": {name: _property(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.default is dataclasses.MISSING],
        "additionalProperties": False,
    }


def _property(field: Field) -> Schema:
    has_default = isinstance(field.default, str | int | float)
    default = {"default": field.default} if has_default else {}
    return {"description": field.option.help, **default, **_of_type(field.type, field.option)}


def _of_type(kind: Any, option: Option) -> Schema:
    if len(alternatives(kind)) > 1:
        return {"anyOf": [_of_type(choice, option) for choice in alternatives(kind)]}
    if get_origin(kind) is Literal:
        return {"enum": list(get_args(kind))}
    if get_origin(kind) is tuple:
        return _one_or_list(_of_type(get_args(kind)[0], option))
    if get_origin(kind) is dict:
        return {"type": "object", "additionalProperties": _of_type(get_args(kind)[1], option)}
    if dataclasses.is_dataclass(kind):
        return _object(kind)  # type: ignore[arg-type]
    if kind is Any:
        return {}
    limits = {"minimum": option.ge, "exclusiveMinimum": option.gt, "maximum": option.le, "exclusiveMaximum": option.lt}
    bounded = {name: limit for name, limit in limits.items() if limit is not None and kind in (int, float)}
    return {"type": _SCALARS[kind], **bounded}


def _one_or_list(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}
