"""One training run, from a job to a model."""

import dataclasses
import json
import math
import os
import platform
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow

from linfit import __version__
from linfit.config.job import Job, load_job
from linfit.evaluation.metrics import Scorer, scored_rows
from linfit.evaluation.names import RATIOS
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.model.privacy import group_hash, with_shown_values_only
from linfit.model.record import Record
from linfit.model.roles import split_rows
from linfit.models.base.encoder import learn_features
from linfit.models.base.errors import DataError, Note, RequirementError, issue_warnings
from linfit.models.base.estimator import Options, Problem
from linfit.models.base.frame import Frame, Source
from linfit.models.base.threads import own_threads
from linfit.models.design import Layout
from linfit.models.fairness import FairnessOptions
from linfit.progress import report_progress
from linfit.training.dataset import Dataset, load_dataset, open_training_table
from linfit.training.fit import Fitted, Recipe, make_problem
from linfit.training.memory import require_room
from linfit.training.splits import make_splits
from linfit.training.validation import Validated, missed_limits, open_validation_table, read_held_out, validate

# A smoother visits its training rows for each prediction, so scoring them all would take quadratic time.
_SMOOTHER_ROWS_SCORED = 10_000


@dataclass(frozen=True)
class Run:
    model: Model
    fit_seconds: float  # of the saved model's fit; kept out of the model so that equal runs give equal files


def train(config: str | os.PathLike[str] | Mapping[str, Any]) -> Model:
    """The model that `linfit train` would save, for a config file or a dict of the same keys."""
    job = load_job(config)
    with own_threads():
        model = run_job(job, load_dataset(job, open_training_table(job))).model
    issue_warnings(model.record.notes)
    enforce_requirements(job, model)
    return model


def check_dataset(job: Job, dataset: Dataset) -> None:
    """Refuse what can be told from the data before any fit."""
    roles = dataset.roles
    if roles.positive is None and job.config.require.keys() & RATIOS:
        raise job.error(
            ("require",),
            "limits a ratio, so it needs params.positive_target: the label of the favourable outcome. "
            "A ratio of refusals can pass where the ratio of approvals fails.",
        )
    for name in roles.sensitive:
        if all(dataset.source.map(lambda frame, name=name: bool(frame[name].missing().all()))):  # type: ignore[misc]
            raise DataError(f"Sensitive column {name!r} is empty, so nothing can be bounded by it. Check the export.")
    if (
        isinstance(dataset.source, Frame)
        and job.estimator.form == "linear"
        and "categorical" in roles.features.values()
    ):
        layout = Layout(make_problem(dataset.source, roles, job.estimator, fill={}), intercept=True)
        require_room(dataset.source.rows, layout.dense_width, "Use fewer rows or text columns.", copies=1.5)


def run_job(job: Job, dataset: Dataset) -> Run:
    check_dataset(job, dataset)
    recipes = [
        Recipe(job.config, job.estimator, _on_data(options, dataset), dataset.roles) for options in job.candidates
    ]
    hashing = ThreadPoolExecutor(1)
    digest = hashing.submit(dataset.table.digest)
    hashing.shutdown(wait=False)
    validated = validate(job, dataset, recipes) if job.config.validation else None
    recipe = replace(validated.chosen if validated else recipes[0], for_saving=True)
    report_progress("Fitting")
    start = time.perf_counter()
    fitted = recipe.fit(dataset.source)
    fit_seconds = time.perf_counter() - start
    report_progress("Scoring")
    scored, scoring_notes = _rows_to_score(recipe, fitted.problem)
    scores = _scores(fitted.predictor, scored)
    if fitted.predictor.groups:
        _require_joint_ratio(recipe.options, scores["metrics"])
    notes = (*dataset.notes, *(validated.notes if validated else ()), *fitted.notes, *scoring_notes)
    record = replace(_record(job, dataset, scores, validated, digest.result()), notes=tuple(dict.fromkeys(notes)))
    return Run(Model(_for_saving(fitted, dataset, record.config["data"]["read"]), record), fit_seconds)


def enforce_requirements(job: Job, model: Model) -> None:
    scores = model.record.validation or model.record.train
    if missed := missed_limits(job.config.require, scores["metrics"]):
        where = "validation" if model.record.validation else "the training rows"
        best = "No candidate meets require. For the best, on" if job.config.tune else "A require limit is missed. On"
        raise RequirementError(f"{best} {where}, {'; '.join(missed)}. No model was saved.")


def _require_joint_ratio(options: Options, metrics: Mapping[str, float | None]) -> None:
    """Groups whose own models each reach `min_ratio` need not reach it together."""
    if not isinstance(options, FairnessOptions) or options.min_ratio is None:
        return
    reached = metrics.get(RATIOS[options.criterion() == "equal_opportunity"]) or 0.0
    if reached < options.min_ratio:
        raise RequirementError(
            f"Each group's own model reaches min_ratio {options.min_ratio:g}, but over all training rows the ratio is "
            f"{reached:.4f}. Remove by, or tune covariance_threshold with the ratio under require."
        )


def _on_data(options: Options, dataset: Dataset) -> Options:
    """The options with `positive_target` spelt as the data spells it."""
    if getattr(options, "positive_target", None) is None:
        return options
    return replace(options, positive_target=dataset.roles.positive)  # type: ignore[call-arg]


def _rows_to_score(recipe: Recipe, problem: Problem) -> tuple[Source, list[Note]]:
    if recipe.estimator.form != "smoother" or problem.source.rows <= _SMOOTHER_ROWS_SCORED:
        return problem.source, []
    picks = np.random.default_rng(problem.seed).choice(problem.source.rows, _SMOOTHER_ROWS_SCORED, replace=False)
    note = Note(f"The training metrics are of {len(picks):,} rows picked at random; `linfit evaluate` scores all.")
    return problem.frame.take(picks), [note]


def _scores(predictor: Predictor, source: Source) -> dict[str, Any]:
    scorer = Scorer(predictor.roles, predictor.quantiles, predictor.params)
    for scored in source.map(lambda frame: scored_rows(predictor, frame)):
        scorer.add(scored)
    return scorer.scores()


def _record(job: Job, dataset: Dataset, train: dict[str, Any], validated: Validated | None, digest: str) -> Record:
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


def _for_saving(fitted: Fitted, dataset: Dataset, read: Mapping[str, Any]) -> Predictor:
    """The predictor with what it needs to read new data."""
    roles, predictor = dataset.roles, fitted.predictor
    features, kept = predictor.encoder.features, {*roles.inputs, roles.target, roles.weight, *roles.sensitive}
    formats = {
        name: replace(found, takes_booleans=name not in features or {*features[name].range} <= {0, 1})
        for name, found in dataset.formats.items()
        if name in kept
    }
    groups = split_rows(dataset.source, roles.by) if roles.by and isinstance(dataset.source, Frame) else {}
    hashes = frozenset(group_hash(key, roles.by, formats) for key in groups.keys() - predictor.groups.keys())
    predictor = replace(predictor, params=_plain(predictor.params), pooled_groups=hashes, formats=formats, read=read)
    pooled = {name: features[name].kind for name in predictor.used if features[name].pooled}
    whole = learn_features(fitted.problem.source, pooled, max_levels=math.inf) if pooled else {}
    return with_shown_values_only(predictor, {name: feature.levels for name, feature in whole.items()})


def _plain(value: Any) -> Any:
    """As it will come back from the model file."""
    return json.loads(json.dumps(value))


def check_job(job: Job, dataset: Dataset) -> list[Note]:
    """Raise what training would raise before its first fit. Returns the notes on the data."""
    notes = list(dataset.notes)
    check_dataset(job, dataset)
    if job.estimator.numeric_only:
        make_problem(dataset.source, dataset.roles, job.estimator)
    if isinstance(job.options, FairnessOptions) and job.options.positive_target is None:
        for options in job.candidates:
            options.favourable(dataset.roles.classes)  # type: ignore[attr-defined]
    if (table := open_validation_table(job, dataset)) is not None:
        read_held_out(table, dataset, notes)
    elif job.config.validation and isinstance(dataset.source, Frame):
        make_splits(dataset.source, dataset.roles, job.config.validation, job.config.seed)
    return notes
