"""A trained model: what the model file holds, and what `linfit.train` and `linfit.load` return."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from linfit.io.formats import ColumnFormat
from linfit.model.effects import Ranges
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey, Roles
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import ConfigError, Note, issue_warnings


@dataclass(frozen=True)
class Record:
    """What is known of the training run. All of it is plain data."""

    config: Mapping[str, Any]
    data_sha256: str
    versions: Mapping[str, str]
    rows: int  # with a target and a weight above zero
    train: Mapping[str, Any]  # Scores of the rows that were fitted
    calibration_rows: int = 0
    validation: Mapping[str, Any] | None = None  # Scores, with the `method` that gave them
    tuning: Mapping[str, Any] | None = None  # the `metric`, and each of the `candidates` with its metrics
    config_file: str | None = None  # relative to the model file


@dataclass(frozen=True, repr=False)
class Model:
    estimator: str
    form: str  # linear, rules or smoother
    params: Mapping[str, Any]  # after tuning
    quantiles: tuple[float, ...]
    formats: Mapping[str, ColumnFormat]
    predictor: Predictor
    record: Record
    # What the fitted rows held, by feature, so that anything new in later data can be counted.
    seen_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    seen_gaps: tuple[str, ...] = ()
    ranges: Ranges = field(default_factory=dict)
    pooled_groups: tuple[GroupKey, ...] = ()  # seen, but with no model of their own
    notes: tuple[Note, ...] = ()

    @property
    def roles(self) -> Roles:
        return self.predictor.roles

    @property
    def objective(self) -> float | None:
        """Summed over the outputs and the groups' own models."""
        fits = self.predictor.groups.values() or [self.predictor.pooled]
        objectives = [fit.objective for fit in fits if fit.objective is not None]
        return sum(objectives) if objectives else None

    @property
    def gap(self) -> float | None:
        """The worst certified relative distance from the optimum; None where the method has no bound."""
        gaps = [fit.gap for fit in self.predictor.fits.values()]
        return None if None in gaps else max(gap for gap in gaps if gap is not None)

    @property
    def classes_(self) -> np.ndarray:
        """The classes as numbers or booleans if they all are such, and otherwise as text."""
        classes = self.roles.classes
        if not self.formats[self.roles.target].as_typed:
            if tuple(map(str.casefold, classes)) == ("false", "true"):
                return np.array([False, True])
            if all(label.removeprefix("-").isdecimal() and str(int(label[:18])) == label for label in classes):
                return np.array([int(label) for label in classes])
        return np.array(classes, dtype=object)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that `linfit predict` writes."""
        if self.roles.classes:
            return ["prediction", *(f"p_{label}" for label in self.roles.classes)]
        return [output.name for output in self.predictor.pooled.outputs]

    def predict(self, data: Any) -> np.ndarray:
        """A value or label for each row of a data frame or file; rows × quantiles where there are several."""
        values = self._values(data)
        if self.roles.classes:
            return self.classes_[values.argmax(axis=1)]
        return values if values.shape[1] > 1 else values[:, 0]

    def predict_proba(self, data: Any) -> FloatArray:
        """Rows × classes, in the order of `classes_`."""
        if not self.roles.classes:
            raise ConfigError(f"{self.estimator} is not a classifier, so it has no probabilities. Use predict.")
        return self._values(data)

    def explain(self) -> dict[str, Any]:
        """What `linfit explain --format json` prints."""
        from linfit.model.explanation import explanation

        return explanation(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        from linfit.model.storage import saving

        with saving(self, Path(path)):
            pass

    def _values(self, data: Any) -> FloatArray:
        from linfit.model.new_data import NewData
        from linfit.models.base.threads import own_threads

        new_data = NewData(self, data)
        with own_threads():
            values = self.predictor.predict(new_data.whole())
        issue_warnings(new_data.notes(), stacklevel=3)
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        from linfit.model.storage import reduced

        return reduced(self)

    def __repr__(self) -> str:
        return f"<linfit {self.estimator} of {self.roles.target!r}, trained on {self.record.rows:,} rows>"
