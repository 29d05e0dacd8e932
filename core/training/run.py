"""One training run, from a job to a model: check the data, validate, fit, score, and make ready for saving."""

import dataclasses
import json
import math
import os
import platform
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from linfit import __version__
from linfit.config.job import Job, load_job
from linfit.config.keys import DEFAULT_OUTPUT, missed_limits
from linfit.evaluation.baselines import Baseline
from linfit.evaluation.metrics import RATIOS, Scorer, check_limits_cover, scored_rows
from linfit.evaluation.stand_ins import SAMPLE_ROWS, stand_in_notes
from linfit.io.files import check_not_among, check_output
from linfit.io.formats import ColumnFormat
from linfit.model.model import Model
from linfit.model.pickling import check_replaceable
from linfit.model.privacy import group_hash, with_shown_values_only
from linfit.model.record import Record
from linfit.model.roles import split_rows
from linfit.model.storage import load
from linfit.models.base.encoder import learn_features
from linfit.models.base.errors import ConfigError, DataError, Note, RequirementError, issue_warnings
from linfit.models.base.estimator import Options
from linfit.models.base.frame import Frame
from linfit.models.base.threads import own_threads
from linfit.models.design import DesignColumns
from linfit.models.fairness import FairnessOptions
from linfit.progress import report_progress
from linfit.training.dataset import Dataset, FileSource, TableDataset, load_dataset, open_training_table
from linfit.training.fit import Fitted, Recipe, make_problem
from linfit.training.memory import require_room
from linfit.training.validation import open_validation_table, read_held_out, split_dataset, validate

# A smoother visits its training rows for each prediction, so scoring them all would take quadratic time.
_SMOOTHER_ROWS_SCORED = 10_000
# As indicators, these take less memory than the program itself.
_CELLS_THAT_ALWAYS_FIT = 500_000


@dataclass(frozen=True)
class Run:
    model: Model
    fit_seconds: float  # of the saved model's fit; kept out of the model so that equal runs give equal files
    formats: Mapping[str, ColumnFormat]  # with all their levels, which the model does not keep


def train(config: str | os.PathLike[str] | Mapping[str, Any]) -> Model:
    """The model that `linfit train` would save, for a config file or a dict of the same keys."""
    job = load_job(config)
    with own_threads():
        model = run_job(job, load_dataset(job, open_training_table(job))).model
    issue_warnings(model.record.notes)
    enforce_requirements(job, model)
    return model


def run_job(job: Job, dataset: TableDataset) -> Run:
    """Validate the candidates, fit the best to all rows, and score it on them."""
    check_dataset(job, dataset)
    recipes = [Recipe.of(job, options, dataset.roles, decision=dataset.decision) for options in job.candidates]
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
    scores, scoring_notes = _training_scores(fitted, dataset.baseline)
    check_limits_cover(dataset.roles, validated.scores if validated else scores, job.config.require)
    if fitted.predictor.groups or fitted.problem.whole_points:
        _require_ratio(recipe.options, scores["metrics"], bool(fitted.predictor.groups))
    config = _stated_config(job)
    model = make_model(fitted, dataset, config["data"]["read"])
    record = replace(
        model.record,
        config=config,
        data_sha256=digest.result(),
        train=scores,
        validation=validated.scores if validated else None,
        tuning=as_saved(validated.tuning) if validated else None,
        notes=tuple(dict.fromkeys((*model.record.notes, *(validated.notes if validated else ()), *scoring_notes))),
    )
    return Run(replace(model, record=record), fit_seconds, dataset.formats)


def enforce_requirements(job: Job, model: Model) -> None:
    if missed := missed_limits(job.config.require, model.record.metrics):
        where = "validation" if model.record.validation else "the training rows"
        best = "No candidate meets require. For the best, on" if job.config.tune else "A require limit is missed. On"
        raise RequirementError(f"{best} {where}, {'; '.join(missed)}. No model was saved.")


def _require_ratio(options: Options, metrics: Mapping[str, float | None], has_groups: bool) -> None:
    """Groups whose own models each reach `min_ratio` need not reach it together, nor need a table once rounded."""
    if not isinstance(options, FairnessOptions) or options.min_ratio is None:
        return
    reached = metrics.get(RATIOS[options.criterion() == "equal_opportunity"]) or 0.0
    if reached < options.min_ratio and not has_groups:
        raise RequirementError(
            f"With whole points the ratio is {reached:.4f}, which misses min_ratio {options.min_ratio:g}. "
            "Raise points.double, so that rounding changes less."
        )
    if reached < options.min_ratio:
        raise RequirementError(
            f"Each group's own model reaches min_ratio {options.min_ratio:g}, but over all training rows the ratio is "
            f"{reached:.4f}. Remove by, or tune covariance_threshold with the ratio under require."
        )


def _training_scores(fitted: Fitted, baseline: Baseline) -> tuple[dict[str, Any], list[Note]]:
    predictor, problem = fitted.predictor, fitted.problem
    source, notes = problem.source, []
    if predictor.form == "smoother" and source.rows > _SMOOTHER_ROWS_SCORED:
        picks = np.random.default_rng(problem.seed).choice(source.rows, _SMOOTHER_ROWS_SCORED, replace=False)
        source = problem.frame.take(picks)
        notes = [
            Note(f"The training metrics are of {len(picks):,} rows picked at random; `linfit evaluate` scores all.")
        ]
    if predictor.roles.sensitive:
        rows = source.sample(SAMPLE_ROWS, problem.seed) if isinstance(source, FileSource) else problem.frame
        notes += stand_in_notes(predictor, rows)
    scorer = Scorer(predictor.roles, predictor.family)
    for scored in source.map(lambda frame: scored_rows(predictor, frame, baseline)):
        scorer.add(scored)
    return scorer.scores(), notes


def _stated_config(job: Job) -> dict[str, Any]:
    """The config as plain data, with the estimator's options as they were understood."""
    params = {name: getattr(job.options, name) for name in job.config.params}
    tune = {name: list(dict.fromkeys(getattr(o, name) for o in job.candidates)) for name in job.config.tune}
    config = as_saved(dataclasses.asdict(replace(job.config, params=params, tune=tune)))  # type: ignore[arg-type]
    # A path from --set starts at the current folder, but whoever reads this record starts at the config's.
    for section in ("data", "validation"):
        if job.file and config[section] and job.document.came_from_command_line((section, "path")):
            path = config[section]["path"]
            if path and path != "-" and not os.path.isabs(os.path.expanduser(path)):
                config[section]["path"] = os.path.relpath(path, job.file.resolve().parent)
    return config


def check_dataset(job: Job, dataset: Dataset) -> None:
    """The faults that a fit would not report itself."""
    roles, source = dataset.roles, dataset.source
    if roles.positive is None and job.config.require.keys() & RATIOS:
        raise job.error(
            ("require",),
            "limits a ratio, so it needs params.positive_target: the label of the favourable outcome. "
            "A ratio of refusals can pass where the ratio of approvals fails.",
        )
    for name in roles.sensitive:
        if all(source.map(lambda frame, name=name: bool(frame[name].missing().all()))):  # type: ignore[misc]
            raise DataError(f"Sensitive column {name!r} is empty, so nothing can be bounded by it. Check the export.")
    copies_rows = job.estimator.form == "linear" and not job.estimator.out_of_core
    is_large = source.rows * len(roles.features) > _CELLS_THAT_ALWAYS_FIT
    if isinstance(source, Frame) and copies_rows and is_large and "categorical" in roles.features.values():
        layout = DesignColumns(make_problem(source, roles, job.estimator, fill={}), intercept=True)
        require_room(source.rows, layout.dense_width, "Use fewer rows or categorical columns.", copies=1.5)


def check_job(job: Job, dataset: TableDataset) -> list[Note]:
    """Raise all that training would raise before its first fit. Returns the notes on the data."""
    notes = list(dataset.notes)
    check_dataset(job, dataset)
    if job.estimator.numeric_only:
        make_problem(dataset.source, dataset.roles, job.estimator)
    if isinstance(job.options, FairnessOptions) and job.options.positive_target is None:
        for options in job.candidates:
            options.favourable(dataset.roles.classes)  # type: ignore[attr-defined]
    if (table := open_validation_table(job, dataset)) is not None:
        read_held_out(job, table, dataset, notes)
    elif job.config.validation and isinstance(dataset.source, Frame):
        split_dataset(job, dataset, notes)
    return notes


def make_model(fitted: Fitted, dataset: Dataset, read: dict[str, Any] | None = None) -> Model:
    """`read` holds the settings under which the data was read. The record has no config and no scores yet."""
    roles, predictor = dataset.roles, fitted.predictor
    features, kept = (
        predictor.encoder.features,
        {*roles.inputs, roles.target, roles.weight, roles.exposure, *roles.sensitive},
    )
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


def model_path(job: Job, given: str | None) -> Path:
    if given is not None:
        return Path(given)
    return Path(DEFAULT_OUTPUT if job.config.output is None else job.path("output"))


def check_destination(job: Job, path: Path, data_files: Iterable[Path], is_default: bool) -> None:
    """Nobody chose a default path, so two configs in one folder would silently take turns at it."""
    assert job.file is not None
    check_output(path, [job.file, *data_files])
    check_not_among(path, job.path("data", "path"))
    if job.config.validation and job.config.validation.path:
        check_not_among(path, job.path("validation", "path"))
    check_replaceable(path)
    if not is_default or not path.is_file() or not path.stat().st_size:
        return
    advice = f"Add `output:` to the config or pass -o; `-o {path}` replaces it."
    try:
        saved = load(path)
    except DataError as error:
        raise ConfigError(f"{error} It may belong to another config, so it stays. {advice}") from None
    if saved.predictor.edited:
        raise ConfigError(f"{path} holds an edited table, so it stays. {advice}")
    origin = saved.record.config_file
    if origin is None or (path.resolve().parent / origin).resolve() != job.file.resolve():
        raise ConfigError(f"{path} came from another config ({origin or 'in Python'}), so it stays. {advice}")


def as_saved(value: Any) -> Any:
    """As it will come back from the model file."""
    return json.loads(json.dumps(value))
