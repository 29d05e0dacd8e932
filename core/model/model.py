"""A trained model: what the model file holds, and what `linfit.train` and `linfit.load` return."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from linfit.model.document import FORMAT, from_document, to_document
from linfit.model.explanation import explanation
from linfit.model.pickling import ADDRESS, checksum, saving
from linfit.model.predictor import Predictor
from linfit.model.record import Record
from linfit.model.roles import Roles
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import ConfigError, DataError, issue_warnings


@dataclass(frozen=True, repr=False)
class Model:
    predictor: Predictor
    record: Record

    @property
    def estimator(self) -> str:
        return self.predictor.estimator

    @property
    def params(self) -> Mapping[str, Any]:
        return self.predictor.params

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
        if not self.predictor.formats[self.roles.target].as_typed:
            if sorted(words := [label.casefold() for label in classes]) == ["false", "true"]:
                return np.array(words) == "true"
            if all(label.removeprefix("-").isdecimal() and str(int(label[:18])) == label for label in classes):
                return np.array([int(label) for label in classes])
        return np.array(classes, dtype=object)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that `linfit predict` writes."""
        return self.predictor.columns

    def predict(self, data: Any) -> np.ndarray:
        """A value or label for each row of a data frame or file; rows × quantiles where there are several."""
        values = self._values(data)
        if self.roles.classes:
            return self.classes_[self.predictor.decide(values)]
        return values if values.shape[1] > 1 else values[:, 0]

    def predict_proba(self, data: Any) -> FloatArray:
        """Rows × classes, in the order of `classes_`."""
        if not self.roles.classes:
            raise ConfigError(f"{self.estimator} is not a classifier, so it has no probabilities. Use predict.")
        return self._values(data)

    def explain(self) -> dict[str, Any]:
        """What `linfit explain --format json` prints."""
        return explanation(self.predictor)

    def save(self, path: str | os.PathLike[str]) -> None:
        with saving(self, Path(path)):
            pass

    def _values(self, data: Any) -> FloatArray:
        from linfit.model.new_data import NewData

        new_data = NewData(self.predictor, data)
        values = self.predictor.predict(new_data.whole())
        issue_warnings(new_data.notes(), stacklevel=3)
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        document, arrays = to_document(self.predictor, self.record)
        return restore_model, (FORMAT, checksum(FORMAT, document, arrays), document, arrays)

    def __repr__(self) -> str:
        rows = f", trained on {self.record.rows:,} rows" if self.record.rows else ""
        return f"<linfit {self.estimator} of {self.roles.target!r}{rows}>"


def restore_model(version: int, digest: str, document: str, arrays: bytes) -> Model:
    if version > FORMAT:
        raise DataError(f"it has format {version}, from a newer linfit; this one reads up to {FORMAT}. Upgrade linfit")
    if digest != checksum(version, document, arrays):
        raise DataError("it was altered or damaged (its checksum does not match). Restore a copy, or train again")
    return Model(*from_document(version, document, arrays))


# A pickle names a function by its module, and all model files share one address.
restore_model.__module__ = ADDRESS[0]
