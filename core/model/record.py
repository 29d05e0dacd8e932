"""What is known of a training run. No prediction depends on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from linfit.models.base.errors import Note


@dataclass(frozen=True, kw_only=True)
class Record:
    config: Mapping[str, Any]
    config_file: str | None = None  # relative to the model file
    data_sha256: str
    versions: Mapping[str, str]
    rows: int  # with a target and a weight above zero
    train: Mapping[str, Any]  # the scores of the rows that were fitted
    validation: Mapping[str, Any] | None = None  # scores, with the `method` that gave them
    tuning: Mapping[str, Any] | None = None  # the `metric`, and each of the `candidates` with its metrics
    notes: tuple[Note, ...] = ()
