"""The files that a saved model was trained from, which its outputs must spare."""

import hashlib
import os
from pathlib import Path

from linfit.io.files import check_not_among, is_same_file, is_stream
from linfit.model.record import Record
from linfit.models.base.errors import ConfigError


def check_spares_training(output: Path, model_file: str, record: Record) -> None:
    """Refuse an output that would replace the model's config or data, or join a folder of that data."""
    sources = _recorded_paths(Path(model_file), record)
    if any(is_same_file(output, source) for source in sources) or _has_digest(output, record.data_sha256):
        raise ConfigError(f"The output {output} is a file that {model_file} was trained from. Choose another name.")
    for source in sources:
        check_not_among(output, source)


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
