"""What is known of a training run, and the files that it read. No prediction depends on it."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linfit.io.files import check_not_among, check_output, is_same_file, is_stream
from linfit.models.base.errors import ConfigError, Note


@dataclass(frozen=True, kw_only=True)
class Record:
    """Any part may be absent. A class's model, for one, has no config, no data file and no scores."""

    config: Mapping[str, Any] | None = None
    config_file: str | None = None  # relative to the model file
    data_sha256: str | None = None
    versions: Mapping[str, str] | None = None
    rows: int | None = None  # with a target and a weight above zero
    train: Mapping[str, Any] | None = None  # the scores of the rows that were fitted
    validation: Mapping[str, Any] | None = None  # scores, with the `method` that gave them
    tuning: Mapping[str, Any] | None = None  # the `metric`, and each of the `candidates` with its metrics
    notes: tuple[Note, ...] = ()
    edits: tuple[tuple[str, ...], ...] = ()  # of an edited table: each changed term, and its value before and after

    @property
    def scores(self) -> dict[str, Mapping[str, Any]]:
        """Those that there are, under `train` and `validation`."""
        return {name: found for name, found in [("train", self.train), ("validation", self.validation)] if found}

    @property
    def metrics(self) -> dict[str, float | None]:
        """Those that `require` goes by."""
        return (self.validation or self.train or {}).get("metrics", {})

    @property
    def limits(self) -> dict[str, dict[str, float | None]]:
        return self.config["require"] if self.config else {}


def check_spares_inputs(output: Path, model_file: str, record: Record, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output that would replace an input or the model's file, config or data, or join that data's folder."""
    check_output(output, [model_file, *inputs])
    sources = _recorded_paths(Path(model_file), record)
    if any(is_same_file(output, source) for source in sources) or _has_digest(output, record.data_sha256):
        raise ConfigError(f"The output {output} is a file that {model_file} was trained from. Choose another name.")
    for source in sources:
        check_not_among(output, source)


def training_file(model_file: Path, record: Record) -> Path | None:
    """Where the training data was, if it was on disk. Its digest tells whether it still is."""
    paths = _recorded_paths(model_file, record)[record.config_file is not None :]
    return paths[0] if paths and paths[0].exists() and not is_stream(paths[0]) else None


def _recorded_paths(model_file: Path, record: Record) -> list[Path]:
    given = (((record.config or {}).get(section) or {}).get("path") for section in ("data", "validation"))
    paths = [Path(os.path.expanduser(path)) for path in given if isinstance(path, str) and path != "-"]
    if record.config_file is None:
        return [model_file.resolve().parent / path for path in paths]
    config = Path(os.path.normpath(model_file.resolve().parent / record.config_file))
    return [config, *(config.parent / path for path in paths)]


def _has_digest(output: Path, digest: str | None) -> bool:
    """The content tells the training file also after it or the model has been moved."""
    if digest is None or is_stream(output) or not output.is_file() or not os.access(output, os.R_OK):
        return False
    with output.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest
