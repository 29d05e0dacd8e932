"""What is known of a training run. No prediction depends on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from linfit.models.base.errors import Note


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
