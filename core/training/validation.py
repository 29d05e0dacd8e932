"""Scoring candidates on held-out rows, and choosing among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from linfit.config.job import Job
from linfit.config.keys import missed_limits
from linfit.evaluation.baselines import Baseline
from linfit.evaluation.metrics import HIGHER_IS_BETTER, Scored, Scorer, scored_rows, tuning_metric
from linfit.io.formats import ColumnFormat, carried_over
from linfit.io.table import Table, open_table
from linfit.model.roles import dropped_notes, usable_rows
from linfit.models.base.errors import DataError, LinfitError, Note, RequirementError, SolverError
from linfit.models.base.frame import Frame, Source
from linfit.training.dataset import Dataset, FileSource, TableDataset
from linfit.training.fit import Recipe
from linfit.training.parallel import run_all
from linfit.training.splits import Splits, make_splits, telling_date

# Rows × columns of the sample on which data that is not in memory is validated.
_SAMPLE_CELLS = 5_000_000


@dataclass(frozen=True)
class Validated:
    chosen: Recipe
    scores: dict[str, Any]  # of the chosen candidate, with the method
    tuning: dict[str, Any] | None
    notes: tuple[Note, ...]


def open_validation_table(job: Job, dataset: TableDataset) -> Table | None:
    if job.config.validation is None or job.config.validation.path is None:
        return None
    read = carried_over(job.config.data.read, {})
    names = dict.fromkeys(found.name for found in _scored_formats(dataset).values())
    return open_table(job.path("validation", "path"), read, list(names))


def _scored_formats(dataset: TableDataset) -> dict[str, ColumnFormat]:
    roles = dataset.roles
    names = [*roles.inputs, roles.target, *roles.sensitive, *filter(None, [roles.weight, roles.exposure])]
    return {**{name: dataset.formats[name] for name in names}, **dataset.baseline.formats}


def split_dataset(job: Job, dataset: Dataset, notes: list[Note]) -> tuple[Frame, Splits]:
    """The rows to validate on, which are a sample of those that do not fit in memory, and their splits."""
    assert job.config.validation is not None
    frame, roles = dataset.source, dataset.roles
    if isinstance(frame, FileSource):
        frame = frame.sample(_SAMPLE_CELLS // len(frame.formats), job.config.seed)
    assert isinstance(frame, Frame)
    splits = make_splits(frame, roles, job.config.validation, job.config.seed)
    notes += splits.notes
    if frame.rows < dataset.source.rows:
        splits = replace(splits, method=f"{splits.method}, on a random sample of {frame.rows:,} rows")
    dates = [] if roles.time else [name for name, kind in roles.features.items() if kind == "date"]
    if date := telling_date(frame, roles.target, dates, roles.by):
        text = (
            f"Rows close in {date!r} have similar {roles.target!r}, so shuffled validation flatters a model of "
            f"later rows. To test on later rows, write validation: {{time: {date}}}."
        )
        notes.append(Note(text, warning=True))
    return frame, splits


def validate(job: Job, dataset: TableDataset, recipes: Sequence[Recipe]) -> Validated:
    """Metrics are over all held-out rows together, each predicted by the model of its own split."""
    assert job.config.validation is not None
    notes: list[Note] = []
    if (table := open_validation_table(job, dataset)) is not None:
        method, held = f"the rows of {table.name}", read_held_out(job, table, dataset, notes)
        trials = [partial(_trial, dataset.source, held)]
    else:
        frame, splits = split_dataset(job, dataset, notes)
        method = splits.method
        trials = [partial(_split_trial, frame, splits, segment) for segment in splits.tested]
    tasks = (partial(trial, recipe, dataset.baseline) for recipe in recipes for trial in trials)
    results = run_all("Tuning" if job.config.tune else "Validating", tasks, len(recipes) * len(trials))
    outcomes = [_outcome(recipe, list(islice(results, len(trials)))) for recipe in recipes]
    # Running the generator to its end lets joblib finish cleanly.
    next(results, None)
    best, tuning = _choose(job, recipes, outcomes)
    for candidate in tuning["candidates"]:
        if "error" in candidate:
            settings = ", ".join(f"{name} {value}" for name, value in candidate["params"].items())
            notes.append(Note(f"Tuning got no fit for {settings}: {candidate['error']}", warning=True))
    scores = outcomes[best]
    assert isinstance(scores, dict)
    return Validated(recipes[best], scores | {"method": method}, tuning if job.config.tune else None, tuple(notes))


def read_held_out(job: Job, table: Table, dataset: TableDataset, notes: list[Note]) -> Frame:
    batch = table.read(_scored_formats(dataset))
    frame, dropped = usable_rows(batch.frame, dataset.roles, batch.where, *job.families)
    if not frame.rows:
        raise DataError(f"{table.name} has no rows with a target to validate on.")
    notes += [Note(f"In {table.name}: {note.text}", note.warning) for note in (*batch.notes, *dropped_notes(dropped))]
    return frame


def _split_trial(
    frame: Frame, splits: Splits, segment: int, recipe: Recipe, baseline: Baseline
) -> Scored | LinfitError:
    fitted, held = splits.rows(segment)
    return _trial(frame.take(fitted), frame.take(held), recipe, baseline)


def _trial(fitted: Source, held: Frame, recipe: Recipe, baseline: Baseline) -> Scored | LinfitError:
    """A candidate that cannot reach its ratio or tolerance drops out; it need not stop the others."""
    try:
        return scored_rows(recipe.fit(fitted).predictor, held, baseline)
    except (RequirementError, SolverError) as error:
        return error
    except DataError as error:
        raise DataError(f"On the {fitted.rows:,} training rows of a validation split: {error}") from None


def _outcome(recipe: Recipe, trials: Sequence[Scored | LinfitError]) -> dict[str, Any] | LinfitError:
    scorer = Scorer(recipe.roles, recipe.options.family())
    for trial in trials:
        if isinstance(trial, LinfitError):
            return trial
        scorer.add(trial)
    return scorer.scores()


def _choose(
    job: Job, recipes: Sequence[Recipe], outcomes: Sequence[dict[str, Any] | LinfitError]
) -> tuple[int, dict[str, Any]]:
    """The best candidate that meets `require`; failing that the best of all, which `require` then rejects."""
    metric = tuning_metric(job.estimator, job.options, job.config.tune, recipes[0].decision)
    sign = -1 if metric in HIGHER_IS_BETTER else 1
    candidates: list[dict[str, Any]] = []
    for recipe, outcome in zip(recipes, outcomes, strict=True):
        entry: dict[str, Any] = {"params": {name: getattr(recipe.options, name) for name in job.config.tune}}
        if isinstance(outcome, LinfitError):
            candidates.append(entry | {"metrics": {}, "meets_require": False, "error": str(outcome)})
        else:
            meets = not missed_limits(job.config.require, outcome["metrics"])
            candidates.append(entry | {"metrics": outcome["metrics"], "meets_require": meets})
    fitted = [index for index, candidate in enumerate(candidates) if "error" not in candidate]
    if not fitted:
        raise next(outcome for outcome in outcomes if isinstance(outcome, LinfitError))
    best = min(fitted, key=lambda i: (not candidates[i]["meets_require"], sign * candidates[i]["metrics"][metric]))
    return best, {"metric": metric, "chosen": best, "candidates": candidates}
