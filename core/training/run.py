"""One training run, from a job to a model."""

import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfit.config.job import Job, load_job
from linfit.metrics.names import RATIOS
from linfit.metrics.scoring import Scorer, scored_rows
from linfit.metrics.tallies import Scored
from linfit.model.effects import Ranges, value_ranges, widest
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.models.design import Layout
from linfit.models.errors import DataError, Note, RequirementError
from linfit.models.estimator import Options
from linfit.models.fairness import FairnessOptions
from linfit.models.frame import Frame, Source
from linfit.models.problem import Problem
from linfit.models.solvers.threads import own_threads
from linfit.notes import issue_warnings
from linfit.progress import report_progress
from linfit.training.assembly import make_model, make_record
from linfit.training.dataset import Dataset, load_dataset, open_training_table
from linfit.training.fitting import Recipe
from linfit.training.memory import require_room
from linfit.training.problems import make_problem
from linfit.training.validation import missed_limits, validate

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
    issue_warnings(model.notes)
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
        if all(dataset.source.map(lambda frame, name=name: bool(frame[name].gaps().all()))):  # type: ignore[misc]
            raise DataError(f"Sensitive column {name!r} is empty, so nothing can be bounded by it. Check the export.")
    if isinstance(dataset.source, Frame) and job.estimator.form == "linear" and "label" in roles.features.values():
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
    scores, ranges = _scores_and_ranges(recipe, fitted.predictor, scored)
    if fitted.predictor.groups:
        _require_joint_ratio(recipe.options, scores["metrics"])
    record = make_record(job, dataset, scores, validated, digest.result())
    record = replace(record, calibration_rows=record.rows - fitted.problem.source.rows)
    notes = (*dataset.notes, *(validated.notes if validated else ()), *fitted.notes, *scoring_notes)
    model = replace(make_model(recipe, dataset, fitted, record, ranges), notes=tuple(dict.fromkeys(notes)))
    return Run(model, fit_seconds)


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


def _scores_and_ranges(recipe: Recipe, predictor: Predictor, source: Source) -> tuple[dict[str, Any], Ranges]:
    """Both from one pass, since a pass may read the files again."""
    ranges = []

    def measure(frame: Frame) -> tuple[Scored, Ranges]:
        return scored_rows(predictor, frame), value_ranges(frame, predictor.roles.features)

    scorer = Scorer(recipe.roles, recipe.options.quantiles(), vars(recipe.options))
    for scored, found in source.map(measure):
        scorer.add(scored)
        ranges.append(found)
    return scorer.scores(), widest(ranges)
