"""Putting what a run found together as the model that is saved."""

import dataclasses
import json
import platform
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow

from linfit import __version__
from linfit.config.job import Job
from linfit.model.effects import Ranges
from linfit.model.groups import split_rows
from linfit.model.model import Model, Record
from linfit.models.features import learn_features
from linfit.models.frame import Frame
from linfit.training.dataset import Dataset
from linfit.training.fitting import Fitted, Recipe
from linfit.training.validation import Validated


def make_record(job: Job, dataset: Dataset, train: dict[str, Any], validated: Validated | None, digest: str) -> Record:
    versions = {"python": platform.python_version(), "numpy": np.__version__, "pyarrow": pyarrow.__version__}
    params = {name: getattr(job.options, name) for name in job.config.params}
    tune = {name: list(dict.fromkeys(getattr(o, name) for o in job.candidates)) for name in job.config.tune}
    return Record(
        config=_plain(dataclasses.asdict(replace(job.config, params=params, tune=tune))),  # type: ignore[arg-type]
        data_sha256=digest,
        versions={"linfit": __version__, **versions},
        rows=dataset.source.rows,
        train=train,
        validation=validated.scores if validated else None,
        tuning=_plain(validated.tuning) if validated else None,
    )


def make_model(recipe: Recipe, dataset: Dataset, fitted: Fitted, record: Record, ranges: Ranges) -> Model:
    roles, problem, predictor = dataset.roles, fitted.problem, fitted.predictor
    features = problem.features
    if pooled := {feature.name: feature.kind for feature in features if feature.pooled}:
        features += learn_features(problem.source, pooled, max_levels=None)
    groups = split_rows(dataset.source, roles.by) if roles.by and isinstance(dataset.source, Frame) else {}
    kept = {*roles.inputs, roles.target, roles.weight, *roles.sensitive}
    return Model(
        estimator=recipe.estimator.name,
        form=recipe.estimator.form,
        params=_plain({**vars(recipe.options), **predictor.pooled.chosen}),
        quantiles=recipe.options.quantiles(),
        formats={
            name: replace(found, takes_booleans={*ranges.get(name, ())} <= {0, 1})
            for name, found in dataset.formats.items()
            if name in kept
        },
        ranges=ranges,
        predictor=predictor,
        record=record,
        seen_labels={feature.name: feature.labels for feature in features if feature.kind == "label"},
        seen_gaps=tuple(feature.name for feature in problem.features if feature.has_gaps),
        pooled_groups=tuple(key for key in groups if key not in predictor.groups),
    )


def _plain(value: Any) -> Any:
    """As it will come back from the model file."""
    return json.loads(json.dumps(value))
