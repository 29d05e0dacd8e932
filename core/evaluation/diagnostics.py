"""What the report gathers beside the metrics, in bounded memory: a sample, actual against expected, and the audit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linfit.evaluation.audit import MAX_GROUPS, Decisions, Question, audit_decisions, bands_of
from linfit.evaluation.drift import band_totals
from linfit.evaluation.metrics import Scored
from linfit.evaluation.run import Evaluation
from linfit.evaluation.segments import band_names, banded, bands_advice
from linfit.evaluation.stand_ins import feature_stand_ins, term_stand_ins
from linfit.io.formats import as_spelt, match_level, match_name
from linfit.model.roles import GroupKey, split_rows
from linfit.models.base.arrays import FloatArray
from linfit.models.base.decisions import positive_of
from linfit.models.base.errors import ConfigError, Note, listed
from linfit.models.base.frame import MISSING, Column, Frame
from linfit.models.base.terms import value_text
from linfit.models.group_rates import MAX_NUMERIC_GROUPS

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 2**22
_CELLS_HELD, _CELLS_KEPT = 2**17, 2**12
_MAX_COMBINATIONS = 200_000
_DECISION, _OUTCOME = " decision", " outcome"


class RowSample:
    """A uniform sample in random order: the rows that drew the lowest random numbers."""

    def __init__(self, limit: int = SAMPLE_ROWS) -> None:
        self._limit, self._random, self._bar = limit, np.random.default_rng(0), 1.0
        self._parts: list[tuple[FloatArray, Frame]] = []

    def add(self, frame: Frame) -> None:
        draws = self._random.random(frame.rows)
        picks = np.flatnonzero(draws < self._bar)
        self._parts.append((draws[picks], frame.take(picks)))
        if sum(part.rows for _, part in self._parts) > 2 * self._limit:
            self.frame()

    def frame(self) -> Frame:
        draws, frames = np.concatenate([own for own, _ in self._parts]), [frame for _, frame in self._parts]
        kept = draws.argsort()[: self._limit]
        self._parts = [(draws[kept], Frame.stacked(frames).take(kept))]
        self._bar = draws[kept[-1]] if len(kept) == self._limit else 1.0
        return self._parts[0][1]


@dataclass(frozen=True)
class Comparison:
    """Actual against expected in some bands of the rows."""

    labels: Sequence[str]
    totals: FloatArray  # (weight, actual, expected, the variance of their difference) × bands


class Diagnostics:
    """Make it before the evaluation runs, and let `add` watch that. `sensitive` adds to the model's own columns."""

    def __init__(
        self,
        evaluation: Evaluation,
        sensitive: Sequence[str] = (),
        bands: Mapping[str, Sequence[float]] | None = None,
        positive: str | None = None,
    ) -> None:
        self._evaluation, self._predictor = evaluation, evaluation.predictor
        roles, decision = self._predictor.roles, self._predictor.decision
        # The prediction that is set against what happened: a value, or the probability of one of two classes.
        self.compared = self._predictor.family.point_prediction
        if roles.classes:
            self.compared = None if len(roles.classes) > 2 else positive_of(decision)
        self.sample = RowSample()
        self._cells: list[FloatArray] = []
        self._by_band: dict[str, FloatArray] = {}
        self._groups = _Groups(evaluation, sensitive, bands or {}, positive)
        self._features = RowSample(min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(roles.features), 1)))

    def add(self, frame: Frame, scored: Scored) -> None:
        values = {"targets": scored.targets, "weights": scored.weights, "predictions": scored.model.values}
        self.sample.add(Frame({name: Column("number", own) for name, own in values.items()}, frame.rows))
        if self.compared is not None:
            self._compare(frame, scored, self.compared)
        if columns := self._groups.add(frame, scored):
            features = {name: frame[name] for name in self._predictor.roles.features}
            self._features.add(Frame(features | {f" {name}": own for name, own in columns.items()}, frame.rows))

    def by_decile(self) -> Comparison:
        totals = prediction_bands(np.hstack(self._cells), 10)
        return Comparison([str(rank + 1) for rank in range(totals.shape[1])], totals)

    def by_column(self) -> dict[str, Comparison]:
        return {name: Comparison(self._evaluation.bands[name].labels, own) for name, own in self._by_band.items()}

    def audits(self) -> tuple[list[dict[str, Any]], list[Note]]:
        """One for the favourable class or, where that is not known, for each class."""
        return self._groups.audits()

    def stand_ins(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """Among the model's terms, and among the columns that it uses."""
        if not self._groups.names:
            return [], []
        frame = self._features.frame()
        sensitive = {name: frame[f" {name}"] for name in self._groups.names}
        features = feature_stand_ins(frame, sensitive, list(self._predictor.used))
        return term_stand_ins(self._predictor, frame, sensitive), features

    def _compare(self, frame: Frame, scored: Scored, at: int) -> None:
        weights, expected = scored.weights, scored.model.values[:, at]
        actual = scored.targets == at if self._predictor.roles.classes else scored.targets
        with np.errstate(over="ignore", invalid="ignore"):
            variance = expected * (1 - expected) if self._predictor.roles.classes else (actual - expected) ** 2
            parts = np.array([weights, weights * actual, weights * expected, weights * weights * variance])
            for name, totals in band_totals(self._evaluation.bands, frame, *parts).items():
                self._by_band[name] = self._by_band.get(name, 0.0) + totals
            self._cells.append(parts)
            # Rows with nearly equal predictions are pooled, which keeps every total, and blurs only the deciles' edges.
            if sum(cells.shape[1] for cells in self._cells) > _CELLS_HELD:
                self._cells = [prediction_bands(np.hstack(self._cells), _CELLS_KEPT)]


def prediction_bands(cells: FloatArray, count: int) -> FloatArray:
    """The totals of up to `count` bands of equal weight, by rising prediction. Equal predictions share a band."""
    predictions = cells[2] / cells[0]
    order = predictions.argsort()
    predictions, weights = predictions[order], cells[0, order]
    is_new = np.append(True, np.diff(predictions) > 1e-13 * np.abs(predictions[1:]))
    tied = np.add.reduceat(weights, np.flatnonzero(is_new))
    bands = ((np.cumsum(tied) - tied / 2) * (count / tied.sum())).astype(np.intp)
    starts = np.flatnonzero(is_new)[np.append(True, np.diff(bands) > 0)]
    return np.add.reduceat(cells.take(order, axis=1), starts, axis=1)


class _Groups:
    """Rows counted by their sensitive values, decision and outcome."""

    def __init__(
        self, evaluation: Evaluation, asked: Sequence[str], bands: Mapping[str, Sequence[float]], positive: str | None
    ) -> None:
        predictor, present = evaluation.predictor, evaluation.data.table.names
        roles = self._roles = predictor.roles
        if (asked or positive) and not roles.classes:
            raise ConfigError("--sensitive and --positive audit decisions, which only a classifier makes.")
        own = [name for name in roles.sensitive if match_name(name, present)]
        self.names = list(dict.fromkeys([*own, *(match_name(name, own) or as_spelt(name, present) for name in asked)]))
        self._bands = bands_of(bands, self.names)
        self._keys = {
            name: name
            if name in own and (name not in self._bands or roles.sensitive[name] == "number")
            else evaluation.read_column(name, "--sensitive", is_number=name in self._bands, is_sensitive=True)
            for name in self.names
        }
        self._labels = [roles.positive] if roles.positive else list(roles.classes)
        if predictor.points and not roles.positive:
            self._labels = [roles.classes[1 - predictor.points.bad]]
        if positive is not None:
            if not self.names:
                raise ConfigError("--positive names the favourable class for an audit, so it needs --sensitive A,B.")
            if (label := match_level(positive, predictor.formats[roles.target])) is None:
                raise ConfigError(f"--positive is {positive!r}, but the classes are {listed(roles.classes)}.")
            self._labels = [label]
        self._counts: Counter[GroupKey] = Counter()
        self._levels: dict[str, set[str]] = {name: set() for name in self.names}  # of the columns that form groups
        self._notes: list[Note] = []

    def add(self, frame: Frame, scored: Scored) -> dict[str, Column]:
        """Returns the sensitive columns."""
        if not self.names or scored.model.decisions is None:
            return {}
        columns = {name: frame[key] for name, key in self._keys.items()}
        columns |= {name: banded(columns[name], cuts) for name, cuts in self._bands.items()}
        groups = {name: found for name in list(self._levels) if (found := self._as_groups(name, columns[name]))}
        for name, codes in ((_DECISION, scored.model.decisions), (_OUTCOME, scored.targets)):
            groups[name] = Column("categorical", codes.astype(np.int32), self._roles.classes)
        self._counts.update({key: len(rows) for key, rows in split_rows(Frame(groups, frame.rows), [*groups]).items()})
        while len(self._counts) > _MAX_COMBINATIONS:
            self._leave_out(max(self._levels, key=lambda name: len(self._levels[name])))
        return columns

    def audits(self) -> tuple[list[dict[str, Any]], list[Note]]:
        if not self._levels:
            return [], self._notes
        orders = {name: tuple(sorted(levels)) for name, levels in self._levels.items()}
        orders |= {name: band_names(cuts) for name, cuts in self._bands.items() if name in orders}
        orders |= dict.fromkeys([_DECISION, _OUTCOME], self._roles.classes)
        columns = {}
        for (name, levels), values in zip(orders.items(), zip(*self._counts, strict=True), strict=True):
            codes: dict[str | None, int] = {None: MISSING, **{level: code for code, level in enumerate(levels)}}
            columns[name] = Column("categorical", np.array([codes[value] for value in values], np.int32), levels)
        frame, counts = Frame(columns, len(self._counts)), np.array(list(self._counts.values()), float)
        questions = (Question(_DECISION, label, list(self._levels), _OUTCOME, label) for label in self._labels)
        found = [audit_decisions(Decisions(question, frame, counts=counts)) for question in questions]
        return [audit for audit, _ in found], [*self._notes, *found[0][1]]

    def _as_groups(self, name: str, column: Column) -> Column | None:
        limit = MAX_GROUPS
        if column.kind != "categorical":
            limit, values = MAX_NUMERIC_GROUPS, np.unique(column.values[~column.missing()])[: MAX_NUMERIC_GROUPS + 1]
            codes = np.where(column.missing(), MISSING, values.searchsorted(column.values)).astype(np.int32)
            column = Column("categorical", codes, tuple(value_text(value, column.kind) for value in values.tolist()))
        self._levels[name].update(column.levels)
        if len(self._levels[name]) <= limit:
            return column
        self._leave_out(name)
        return None

    def _leave_out(self, name: str) -> None:
        at, counts = list(self._levels).index(name), self._counts
        del self._levels[name]
        self._counts = Counter()
        for key, count in counts.items():
            self._counts[key[:at] + key[at + 1 :]] += count
        advice = bands_advice(name)
        self._notes.append(Note(f"{name} is not audited: it has too many values to form groups. {advice}", True))
