"""A model as plain data: JSON text, and the bytes of the arrays that the text points into.

This is format 1. It uses the field names of the dataclasses below as keys, so renaming or removing one of
those needs a new format number and a migration here; a new field with a default does not, but
earlier releases cannot open a file that has it.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from linfit.io.formats import ColumnFormat
from linfit.model.model import Model, Record
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.base.errors import Note
from linfit.models.base.terms import Condition, Fit, Output, Term


def to_document(model: Model) -> tuple[str, bytes]:
    arrays = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            entry = {"array": value.dtype.str, "shape": value.shape, "offset": len(arrays)}
            arrays.extend(value.tobytes())
            return entry
        if isinstance(value, Predictor):
            return {**vars(value), "groups": list(value.groups.items())}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Mapping):
            return dict(value)
        fields = value.__dataclass_fields__.items()
        return {name: getattr(value, name) for name, field in fields if field.metadata.get("saved", True)}

    return json.dumps(model, default=plain, separators=(",", ":")), bytes(arrays)


def from_document(document: str, arrays: bytes) -> Model:
    saved = json.loads(document)
    return _revive(
        Model,
        saved,
        formats={name: _revive(ColumnFormat, entry) for name, entry in saved["formats"].items()},
        predictor=_predictor(saved["predictor"], arrays),
        record=Record(**saved["record"]),
        seen_labels={name: tuple(labels) for name, labels in saved["seen_labels"].items()},
        pooled_groups=tuple(map(tuple, saved["pooled_groups"])),
        notes=tuple(Note(**note) for note in saved["notes"]),
    )


def _revive(kind: Any, saved: Mapping[str, Any], **revived: Any) -> Any:
    """The dataclass from its saved fields. JSON made lists of its tuples."""
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()} | revived)


def _predictor(saved: Mapping[str, Any], arrays: bytes) -> Predictor:
    return _revive(
        Predictor,
        saved,
        roles=_revive(Roles, saved["roles"]),
        pooled=_fit(saved["pooled"], arrays),
        groups={tuple(key): _fit(fit, arrays) for key, fit in saved["groups"]},
    )


def _fit(saved: Mapping[str, Any], arrays: bytes) -> Fit:
    def term(entry: dict[str, Any]) -> Term:
        # Spelt out, since a model with many groups has a great many terms.
        entry["conditions"] = tuple([Condition(**test) for test in entry["conditions"]])
        entry["interval"] = entry["interval"] and tuple(entry["interval"])
        return Term(**entry)

    smoother = saved["smoother"]
    return _revive(
        Fit,
        saved,
        outputs=tuple(_revive(Output, out, terms=tuple(map(term, out["terms"]))) for out in saved["outputs"]),
        notes=tuple(Note(**note) for note in saved["notes"]),
        smoother=smoother and {name: _array_or_value(entry, arrays) for name, entry in smoother.items()},
    )


def _array_or_value(entry: Any, arrays: bytes) -> Any:
    if not (isinstance(entry, dict) and entry.keys() == {"array", "shape", "offset"}):
        return entry
    # Copied, so that the array is aligned whatever its offset.
    return np.ndarray(entry["shape"], np.dtype(entry["array"]), arrays, entry["offset"]).copy()
