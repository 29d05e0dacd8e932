"""From the plain data of an earlier format to that of the current one."""

from typing import Any

from linfit.io.formats import ColumnFormat
from linfit.model.privacy import group_hash

Saved = dict[str, Any]

_FORMAT_1_READING: Saved = {"zone": "UTC", "first_year": 1969, "legacy": True}


def migrated(saved: Saved, version: int) -> Saved:
    return _from_format_1(saved) if version == 1 else saved


def _from_format_1(model: Saved) -> Saved:
    predictor, record = model["predictor"], model["record"]
    roles = predictor["roles"]
    for part in ("features", "sensitive"):
        roles[part] = {name: _kind(kind) for name, kind in roles[part].items()}
    for fit in (predictor["pooled"], *(fit for _, fit in predictor["groups"])):
        if fit["smoother"]:
            fit["smoother"]["features"] = list(map(_column, fit["smoother"]["features"]))
    features = {
        name: {
            "name": name,
            "kind": kind,
            "has_missing": name in model["seen_gaps"],
            "levels": model["seen_labels"].get(name, []),
            "range": model["ranges"].get(name, []),
        }
        for name, kind in roles["features"].items()
    }
    formats = {name: _column(entry) | _FORMAT_1_READING for name, entry in model["formats"].items()}
    by = {
        name: ColumnFormat(name, "categorical", entry["as_typed"], tuple(entry["levels"]), legacy=True)
        for name, entry in formats.items()
        if name in roles["by"]
    }
    predictor |= {key: model[key] for key in ("estimator", "form", "params", "quantiles")} | {
        "encoder": {"features": features, "fill": predictor.pop("fill")},
        "pooled_groups": [group_hash(key, roles["by"], by) for key in model["pooled_groups"]],
        "calibration_rows": record.pop("calibration_rows"),
        "formats": formats,
        "read": record["config"]["data"]["read"],
    }
    return {"predictor": predictor, "record": record | {"notes": model["notes"]}}


def _kind(kind: str) -> str:
    return "categorical" if kind == "label" else kind


def _column(entry: Saved) -> Saved:
    renamed = {"labels": "levels", "has_gaps": "has_missing"}
    return {renamed.get(key, key): value for key, value in entry.items()} | {"kind": _kind(entry["kind"])}
