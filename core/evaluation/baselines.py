"""What a model has to beat: a constant, a column of the data, or another model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from linfit.io.cells import text_of
from linfit.io.formats import ColumnFormat, OwnMissingFormat, ReadOptions, match_level, match_name, name_key
from linfit.io.levels import may_be_missing, missing_test, tidy
from linfit.io.numbers import looks_numeric
from linfit.io.table import Table
from linfit.model.calendar import with_calendar
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.errors import ConfigError, DataError, listed, suggest
from linfit.models.base.families import Family
from linfit.models.base.frame import Frame
from linfit.models.base.options import build

# A baseline reads columns in its own way, so in a frame they go by keys that no column's name can be.
_KEY = " baseline: "
_FIRST_VALUES = 1000


@dataclass(frozen=True)
class Predicted:
    values: FloatArray  # rows × predictions, or rows × classes
    decisions: IntArray | None = None  # positions among the classes
    known: BoolArray | None = None  # the rows that have a prediction, unless all do; the others hold a placeholder

    @classmethod
    def by(cls, predictor: Predictor, values: FloatArray, known: BoolArray | None = None) -> "Predicted":
        return cls(values, predictor.decide(values) if predictor.roles.classes else None, known)


@dataclass(frozen=True)
class Baseline:
    """The best constant of training; with `by`, each group's own. The other baselines extend this."""

    name: str = ""
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)  # what it needs to be read, by key

    def description(self, predictor: Predictor) -> dict[str, Any]:
        return {"kind": "constant", **({"by": list(predictor.roles.by)} if predictor.group_baselines else {})}

    def predict(self, predictor: Predictor, frame: Frame) -> Predicted | None:
        """For the rows that `predictor` is judged on, and in the order of its classes."""
        if not predictor.baseline:
            return None
        values = np.broadcast_to(predictor.baseline, (frame.rows, len(predictor.baseline)))
        if predictor.group_baselines:
            values = values.copy()
            for key, rows in predictor.assign(frame):
                values[rows] = predictor.group_baselines.get(key or (), predictor.baseline)
        return Predicted.by(predictor, values)


CONSTANT = Baseline()


@dataclass(frozen=True)
class ColumnBaseline(Baseline):
    """Values or rates; or for a classifier, labels or the probabilities of one of two classes."""

    def description(self, predictor: Predictor) -> dict[str, Any]:
        found = {"kind": "column", "name": self.name}
        if predictor.roles.classes and self.formats[_KEY].kind == "number":
            return found | {"probability_of": predictor.roles.classes[self._class(predictor)]}
        return found

    def predict(self, predictor: Predictor, frame: Frame) -> Predicted:
        column, classes = frame[_KEY], predictor.roles.classes
        if column.kind == "categorical":
            # A word such as NA that is no class is no prediction.
            labels = [*classes, *(own for own in column.levels if own not in classes and may_be_missing(own, ()))]
            decisions = column.positions_in(labels, missing=len(classes))
            if (decisions < 0).any():
                label = column.levels[column.values[decisions.argmin()]]
                raise DataError(f"The baseline {self.name!r} has {label!r}, but the classes are {listed(classes)}.")
            has_label = decisions < len(classes)
            values = np.where(has_label[:, None], decisions[:, None] == np.arange(len(classes)), 0.5)
            return Predicted(values, decisions, has_label)
        known = ~missing if (missing := column.missing()).any() else None
        values = column.values if known is None else np.where(known, column.values, 0.5)
        if not classes:
            return Predicted(values[:, None], None, known)
        if (outside := values[(values < 0) | (values > 1)]).size:
            raise DataError(
                f"The baseline {self.name!r} has {outside[0]:g}, which is neither a class nor a probability."
            )
        sides = [1 - values, values] if self._class(predictor) else [values, 1 - values]
        return Predicted.by(predictor, np.column_stack(sides), known)

    def _class(self, predictor: Predictor) -> int:
        """The one whose probability the column holds. `predict` names such a column p_LABEL."""
        classes = predictor.roles.classes
        named = [k for k, label in enumerate(classes) if name_key(self.name).endswith(name_key(f"_{label}"))]
        if named:
            return max(named, key=lambda k: len(classes[k]))
        if predictor.decision:
            return predictor.decision.positive
        return classes.index(predictor.roles.positive) if predictor.roles.positive else 1


@dataclass(frozen=True, kw_only=True)
class ModelBaseline(Baseline):
    model: Predictor
    positions: tuple[int, ...]  # of its classes among those of the model that it is compared with

    def description(self, predictor: Predictor) -> dict[str, Any]:
        return {"kind": "model", "name": self.name}

    def inputs(self, frame: Frame) -> Frame:
        """The rows as the other model reads them."""
        columns = {key.removeprefix(_KEY): frame[key] for key in self.formats}
        return with_calendar(Frame(columns, frame.rows), self.model.roles.calendar)

    def predict(self, predictor: Predictor, frame: Frame) -> Predicted:
        """It decides by its own threshold, as it does in use."""
        values = self.model.predict(self.inputs(frame))
        if predictor.roles.classes:
            positions = np.array(self.positions)
            return Predicted(values[:, positions.argsort()], positions[self.model.decide(values)])
        if not _are_alike(self.model.family, predictor.family):
            values = values[:, [self.model.family.point_prediction or 0]]
        # Where a model has no value to fill a missing one with, it has no prediction.
        known = np.isfinite(values.sum(axis=1))
        return Predicted(values) if known.all() else Predicted(np.where(known[:, None], values, 0.5), None, known)


def open_baseline(
    table: Table,
    roles: Roles,
    formats: Mapping[str, ColumnFormat],
    family: Family,
    column: str | None = None,
    model: Predictor | None = None,
    name: str = "",
) -> Baseline:
    """The baseline for a model with these roles and formats: the `column` of `table`, or the `model` of this `name`."""
    if model is not None:
        _check_comparable(model, name, roles, formats[roles.target], family)
        if absent := [own for own in model.roles.inputs if match_name(own, table.names) is None]:
            raise DataError(f"The baseline {name} needs {listed(map(repr, absent))}, which {table.name} lacks.")
        read = {_KEY + own: model.formats[own] for own in model.roles.inputs}
        if (missing := build(ReadOptions, model.read).missing) != table.missing_codes:
            read = {key: OwnMissingFormat(**asdict(own), missing=missing) for key, own in read.items()}
        return ModelBaseline(name, read, model=model, positions=_class_positions(model, formats[roles.target], roles))
    if column is None:
        return CONSTANT
    if (found := match_name(column, table.names)) is None:
        raise DataError(f"{table.name} has no column {column!r} for the baseline. {suggest(column, table.names)}")
    if name_key(found) == name_key(roles.target):
        raise ConfigError(f"The baseline {column!r} is the target itself, which nothing can beat.")
    if family.point_prediction is None:
        raise ConfigError(f"Against the column {column!r} a model is judged by its median. Add the quantile 0.5.")
    like_target, own = replace(formats[roles.target], name=found), formats.get(match_name(found, formats) or "")
    if roles.classes and not (len(roles.classes) == 2 and _holds_probabilities(table, like_target)):
        return ColumnBaseline(found, {_KEY: like_target})
    number = own if own and own.kind == "number" else ColumnFormat(found, "number") if roles.classes else like_target
    return ColumnBaseline(found, {_KEY: number})


def _holds_probabilities(table: Table, labels: ColumnFormat) -> bool:
    """Whether the column's first values include a number that is no class."""
    is_missing = missing_test(table.missing_codes)
    for batch in table.batches({}, keep=[labels.name]):
        texts = map(tidy, text_of(batch.kept.column(0)).distinct[:_FIRST_VALUES].to_pylist())
        if values := [text for text in texts if not is_missing(text) and not may_be_missing(text, ())]:
            return any(looks_numeric(text) and match_level(text, labels) is None for text in values)
    return False


def _are_alike(first: Family, second: Family) -> bool:
    """Whether they predict the same quantiles, or each one value."""
    return first.outputs().keys() == second.outputs().keys() or len(first.outputs()) == len(second.outputs()) == 1


def _class_positions(model: Predictor, target: ColumnFormat, roles: Roles) -> tuple[int, ...]:
    """Where each of the other model's classes stands among ours; -1 for one that we lack."""
    labels = (match_level(label, target) for label in model.roles.classes)
    return tuple(roles.classes.index(label) if label in roles.classes else -1 for label in labels)


def _check_comparable(model: Predictor, name: str, roles: Roles, target: ColumnFormat, family: Family) -> None:
    def subject(of: Roles) -> str:
        classes = f" as one of {listed(of.classes)}" if of.classes else ""
        return f"{of.target!r}{classes}" + (f" per unit of {of.exposure!r}" if of.exposure else "")

    other = model.roles
    same_classes = sorted(_class_positions(model, target, roles)) == list(range(len(roles.classes)))
    names = [[name_key(column or "") for column in (of.target, of.exposure)] for of in (other, roles)]
    if names[0] != names[1] or not same_classes:
        raise ConfigError(f"The baseline {name} predicts {subject(other)}, but this model predicts {subject(roles)}.")
    if not _are_alike(model.family, family) and None in (model.family.point_prediction, family.point_prediction):
        raise ConfigError(f"The baseline {name} has other quantiles than this model, and they share no median.")
