"""linfit train"""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linfit.cli.arguments import ConfigArgument, ConfigSettings, JsonFlag, SchedulerOption

if TYPE_CHECKING:
    from linfit.training.run import Run


def train(
    config: ConfigArgument,
    settings: ConfigSettings = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="MODEL", help="The model file.")] = None,
    as_json: JsonFlag = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing but warnings and errors.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also print how each column was read, and the solver's details.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", min=1, max=1024, metavar="N", help="Cores to use; by default all.")
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Fit a model, print a summary and save it."""
    import pyarrow

    from linfit.cli.terminal import progress, say_notes
    from linfit.cluster import connected
    from linfit.config.job import load_job
    from linfit.io.files import is_stream
    from linfit.model.pickling import saving
    from linfit.models.base.errors import ConfigError, RequirementError
    from linfit.models.base.threads import own_threads
    from linfit.training.dataset import load_dataset, open_training_table
    from linfit.training.run import check_destination, enforce_requirements, model_path, run_job

    if verbose and (quiet or as_json):
        raise ConfigError(
            f"--verbose adds to the summary, which {'--quiet' if quiet else '--json'} leaves out. Drop one."
        )
    job = load_job(config, settings or ())
    path = model_path(job, output)
    pyarrow.set_cpu_count(jobs or pyarrow.cpu_count())
    with progress(quiet), own_threads(jobs), connected(scheduler):
        table = open_training_table(job)
        check_destination(job, path, table.paths, is_default=output is None and job.config.output is None)
        run = run_job(job, load_dataset(job, table))
    say_notes(run.model.record.notes, quiet)
    try:
        enforce_requirements(job, run.model)
    except RequirementError:
        _summarise(run, None, as_json, quiet, verbose)
        raise
    origin = os.path.relpath(Path(config).resolve(), path.resolve().parent)
    # The summary is printed before the new file takes its place, so that a failure to print changes nothing.
    with saving(replace(run.model, record=replace(run.model.record, config_file=origin)), path):
        _summarise(run, path, as_json, quiet or is_stream(path), verbose)


def _summarise(run: "Run", path: Path | None, as_json: bool, quiet: bool, verbose: bool) -> None:
    from linfit.cli.terminal import even_if_unread, show, write_json
    from linfit.reporting.summary import training_summary

    with even_if_unread():
        if as_json:
            write_json(_as_json(run, path))
        elif not quiet:
            show(*training_summary(run.model, run.fit_seconds, run.formats, verbose), f"Saved {path}" if path else "")


def _as_json(run: "Run", path: Path | None) -> dict[str, Any]:
    model, record = run.model, run.model.record
    scored = record.scores
    optional = {
        "validation": record.validation
        and {"method": record.validation["method"], "used_for_tuning": bool(record.tuning)},
        "tuning": record.tuning,
        "path": model.predictor.pooled.path,
        "calibration_rows": model.predictor.calibration_rows,
        "positive_label": model.roles.positive,
        "groups": {name: scores["groups"] for name, scores in scored.items() if "groups" in scores},
    }
    return {
        "estimator": model.estimator,
        "rows": record.rows,
        "objective": model.objective,
        "gap": model.gap,
        "fit_seconds": run.fit_seconds,
        "params": model.params,
        "metrics": {name: scores["metrics"] for name, scores in scored.items()},
        "baseline": {name: scores["baseline"] for name, scores in scored.items()},
        "warnings": [note.text for note in model.record.notes if note.warning],
        "notes": [note.text for note in model.record.notes if not note.warning],
        "output": path and str(path),
    } | {name: value for name, value in optional.items() if value}
