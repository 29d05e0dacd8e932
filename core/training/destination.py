"""Where a trained model goes, and whether it may."""

from collections.abc import Iterable
from pathlib import Path

from linfit.config.job import Job
from linfit.config.keys import DEFAULT_OUTPUT
from linfit.io.files import check_not_among, check_output
from linfit.model.pickling import check_replaceable
from linfit.model.storage import load
from linfit.models.base.errors import ConfigError, DataError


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
