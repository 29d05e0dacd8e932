"""From the final fit to a Model: what it needs to read new data is added, and the data's own values are taken out."""

import json
import math
import platform
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow

from linfit import __version__
from linfit.model.model import Model
from linfit.model.privacy import group_hash, with_shown_values_only
from linfit.model.record import Record
from linfit.model.roles import split_rows
from linfit.models.base.encoder import learn_features
from linfit.models.base.frame import Frame
from linfit.training.dataset import Dataset
from linfit.training.fit import Fitted


def make_model(fitted: Fitted, dataset: Dataset, read: dict[str, Any] | None = None) -> Model:
    """`read` holds the settings under which the data was read. The record has no config and no scores yet."""
    roles, predictor = dataset.roles, fitted.predictor
    features, kept = predictor.encoder.features, {*roles.inputs, roles.target, roles.weight, *roles.sensitive}
    formats = {name: found for name, found in dataset.formats.items() if name in kept}
    # True and false stand for 1 and 0 only in a column that held nothing else.
    for name in formats.keys() & features.keys():
        if formats[name].takes_booleans != (is_flag := {*features[name].range} <= {0, 1}):
            formats[name] = replace(formats[name], takes_booleans=is_flag)
    groups = split_rows(dataset.source, roles.by) if roles.by and isinstance(dataset.source, Frame) else {}
    hashes = frozenset(group_hash(key, roles.by, formats) for key in groups.keys() - predictor.groups.keys())
    params = as_saved(predictor.params)
    predictor = replace(predictor, params=params, pooled_groups=hashes, formats=formats, read=read or {})
    pooled = {name: features[name].kind for name in predictor.used if features[name].pooled}
    whole = learn_features(fitted.problem.source, pooled, max_levels=math.inf) if pooled else {}
    versions = {"python": platform.python_version(), "numpy": np.__version__, "pyarrow": pyarrow.__version__}
    return Model(
        with_shown_values_only(predictor, {name: feature.levels for name, feature in whole.items()}),
        Record(
            versions={"linfit": __version__, **versions},
            rows=dataset.source.rows,
            notes=tuple(dict.fromkeys((*dataset.notes, *fitted.notes))),
        ),
    )


def as_saved(value: Any) -> Any:
    """As it will come back from the model file."""
    return json.loads(json.dumps(value))
