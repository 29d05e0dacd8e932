"""A model as plain data: JSON text, and the bytes of the arrays that the text points into.

The tables below are the format. Each pairs a key of the file with the attribute that it fills, so an attribute can be
renamed freely. A value that is at its attribute's default is left out, so a default must keep its meaning. Any other
change to a released format needs a new number, and a step in `migrations.py`.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from linfit.io.formats import ColumnFormat
from linfit.model.migrations import migrated
from linfit.model.predictor import Predictor
from linfit.model.record import Record
from linfit.model.roles import Roles
from linfit.models.base.decisions import Decision, Points
from linfit.models.base.distribution import Bins, Distribution
from linfit.models.base.encoder import Encoder, Feature
from linfit.models.base.errors import Note
from linfit.models.base.terms import Condition, Fit, Margin, Output, Term

FORMAT = 2


class _Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _list_of(item: _Codec) -> _Codec:
    return _Codec(lambda values: list(map(item.write, values)), lambda saved: tuple(map(item.read, saved)))


def _by_name(item: _Codec) -> _Codec:
    return _Codec(
        lambda values: {name: item.write(value) for name, value in values.items()},
        lambda saved: {name: item.read(entry) for name, entry in saved.items()},
    )


def _by_group(item: _Codec) -> _Codec:
    return _Codec(
        lambda values: [[key, item.write(value)] for key, value in values.items()],
        lambda saved: {tuple(key): item.read(entry) for key, entry in saved},
    )


def _object(kind: Any, unsaved: tuple[str, ...] = (), /, **keys: str | tuple[str, _Codec]) -> _Codec:
    """`keys` gives each key's attribute, with a codec unless the value is plain data."""
    fields = {key: (entry, None) if isinstance(entry, str) else entry for key, entry in keys.items()}
    if dataclasses.is_dataclass(kind):
        defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    else:
        defaults = dict.fromkeys(kind._fields, dataclasses.MISSING) | kind._field_defaults
    if unlisted := defaults.keys() ^ {*unsaved, *(attribute for attribute, _ in fields.values())}:
        raise TypeError(f"The model file's keys and the attributes of {kind.__name__} differ in {unlisted}.")

    plan = [(key, attribute, defaults[attribute], codec) for key, (attribute, codec) in fields.items()]

    def write(value: Any) -> dict[str, Any]:
        saved = {}
        for key, attribute, default, codec in plan:
            if (part := getattr(value, attribute)) is not default and part != default:
                saved[key] = codec.write(part) if codec else part
        return saved

    def read(saved: Mapping[str, Any]) -> Any:
        values = {}
        for key, entry in saved.items():
            attribute, codec = fields[key]
            values[attribute] = codec.read(entry) if codec and entry is not None else entry
        return kind(**values)

    return _Codec(write, read)


_TUPLE = _Codec(list, tuple)
_SET = _Codec(sorted, frozenset)
_NOTE = _object(Note, ("quotes_data",), text="text", warning="warning")
_NOTES = _Codec(lambda notes: [_NOTE.write(note) for note in notes if not note.quotes_data], _list_of(_NOTE).read)
_TERM = _object(
    Term,
    coefficient="coefficient",
    conditions=("conditions", _list_of(_object(Condition, column="column", op="op", value="value"))),
    column="column",
    support="support",
    mean="mean",
    importance="importance",
    std_error="std_error",
    interval=("interval", _TUPLE),
    margins=("margins", _list_of(_object(Margin, column="column", own="own", others="others"))),
)
_BINS = _object(Bins, cuts=("cuts", _TUPLE), shares=("shares", _TUPLE))
_DISTRIBUTION = _object(
    Distribution,
    missing="missing",
    levels="levels",
    other="other",
    whole="whole",
    deciles=("deciles", _BINS),
    histogram=("histogram", _BINS),
    pieces=("pieces", _BINS),
)
_FIT = _object(
    Fit,
    outputs=(
        "outputs",
        _list_of(_object(Output, name="name", terms=("terms", _list_of(_TERM)), calibration="calibration")),
    ),
    link="link",
    objective="objective",
    gap="gap",
    notes=("notes", _NOTES),
    iterations="iterations",
    converged="converged",
    chosen="chosen",
    path=("path", _TUPLE),
    smoother="smoother",
    distributions=("distributions", _by_name(_DISTRIBUTION)),
)
_ROLES = _object(
    Roles,
    features="features",
    target="target",
    classes=("classes", _TUPLE),
    positive="positive",
    weight="weight",
    exposure="exposure",
    by=("by", _TUPLE),
    time="time",
    group="group",
    baseline="baseline",
    cluster="cluster",
    sensitive="sensitive",
    calendar="calendar",
)
_FEATURE = _object(
    Feature,
    name="name",
    kind="kind",
    has_missing="has_missing",
    levels=("levels", _TUPLE),
    pooled="pooled",
    range=("range", _TUPLE),
    hidden=("hidden", _SET),
)
_COLUMN_FORMAT = _object(
    ColumnFormat,
    name="name",
    kind="kind",
    as_typed="as_typed",
    levels=("levels", _TUPLE),
    level_type="level_type",
    decimal="decimal",
    thousands="thousands",
    unit="unit",
    takes_booleans="takes_booleans",
    date_order="date_order",
    date_format="date_format",
    first_year="first_year",
    zone="zone",
    seasonal_zone="seasonal_zone",
    duration="duration",
    max_bare_seconds="max_bare_seconds",
    legacy="legacy",
)
_PREDICTOR = _object(
    Predictor,
    estimator="estimator",
    form="form",
    params="params",
    quantiles=("quantiles", _TUPLE),
    roles=("roles", _ROLES),
    encoder=("encoder", _object(Encoder, features=("features", _by_name(_FEATURE)), fill="fill")),
    pooled=("pooled", _FIT),
    groups=("groups", _by_group(_FIT)),
    pooled_groups=("pooled_groups", _SET),
    baseline=("baseline", _TUPLE),
    group_baselines=("group_baselines", _by_group(_TUPLE)),
    calibration_rows="calibration_rows",
    clip=("clip", _TUPLE),
    decision=("decision", _object(Decision, positive="positive", threshold="threshold", costs=("costs", _TUPLE))),
    points=("points", _object(Points, base="base", odds="odds", double="double", bad="bad")),
    edited="edited",
    formats=("formats", _by_name(_COLUMN_FORMAT)),
    read="read",
)
_RECORD = _object(
    Record,
    config="config",
    config_file="config_file",
    data_sha256="data_sha256",
    versions="versions",
    rows="rows",
    train="train",
    validation="validation",
    tuning="tuning",
    edits=("edits", _list_of(_TUPLE)),
    notes=("notes", _NOTES),
)


def to_document(predictor: Predictor, record: Record) -> tuple[str, bytes]:
    arrays = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            entry = {"array": value.dtype.str, "shape": value.shape, "offset": len(arrays)}
            arrays.extend(value.tobytes())
            return entry
        return value.item() if isinstance(value, np.generic) else dict(value)

    saved = {"predictor": _PREDICTOR.write(predictor), "record": _RECORD.write(record)}
    return json.dumps(saved, default=plain, separators=(",", ":"), check_circular=False), bytes(arrays)


def from_document(version: int, document: str, arrays: bytes) -> tuple[Predictor, Record]:
    def revived(entry: dict[str, Any]) -> Any:
        if "offset" not in entry or entry.keys() != {"array", "shape", "offset"} or type(entry["offset"]) is not int:
            return entry
        # Copied, so that the array is aligned whatever its offset.
        return np.ndarray(entry["shape"], np.dtype(entry["array"]), arrays, entry["offset"]).copy()

    saved = migrated(json.loads(document, object_hook=revived if arrays else None), version)
    return _PREDICTOR.read(saved["predictor"]), _RECORD.read(saved["record"])
