"""One pass of a model over new data: its metrics, overall and by segment, its drift, and its limits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from linfit.evaluation.baselines import ModelBaseline, open_baseline
from linfit.evaluation.drift import EXPECTED, band_totals, drift, training_bands
from linfit.evaluation.metrics import RATIOS, Scored, Scorer, names_of, scored_rows
from linfit.evaluation.movement import Movement, Moves
from linfit.evaluation.segments import in_order, positions_of
from linfit.io.formats import ColumnFormat, match_name
from linfit.io.table import Batch
from linfit.model.calendar import with_calendar
from linfit.model.new_data import NewData
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey
from linfit.model.storage import load
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.errors import ConfigError, DataError, Note, listed, suggest
from linfit.models.base.frame import Frame, Kind
from linfit.progress import report_progress

MAX_SEGMENTS = 10_000
_SEGMENT = " segment: "  # in the key of a column that is read to form groups


@dataclass(frozen=True)
class _Part:
    """What one batch contributes."""

    rows: int
    bands: dict[str, FloatArray]
    frame: Frame | None = None
    scored: Scored | None = None
    keys: Sequence[GroupKey] = ()
    segments: IntArray | None = None  # positions among the keys
    moves: Moves | None = None


class Evaluation:
    """`baseline` is a column of the data or a model file. Where `data` has no target, only the drift is measured."""

    def __init__(
        self,
        predictor: Predictor,
        data: Any,
        read: Mapping[str, Any],
        baseline: str | None = None,
        by: Sequence[str] = (),
        needs_target: bool = False,
    ) -> None:
        self.predictor, roles = predictor, predictor.roles
        self._needs_target = needs_target or bool(baseline or by)
        self.data = NewData(predictor, data, read, scored=True if self._needs_target else None)
        self._notes: list[Note] = []
        self._baseline = open_baseline(
            self.data.table, roles, predictor.formats, predictor.family, **self._chosen_baseline(baseline, read)
        )
        self.data.also_read(self._baseline.formats)
        self._by = [self.read_column(name, "--by") for name in by]
        self.bands = training_bands(predictor)
        self._movement = Movement(predictor, self._baseline) if isinstance(self._baseline, ModelBaseline) else None

    def read_column(self, name: str, option: str, is_number: bool = False, is_sensitive: bool = False) -> str:
        """Read a column as levels or as numbers, and return its key in the frames."""
        predictor, names = self.predictor, self.data.table.names
        if not is_number and (part := match_name(name, predictor.roles.calendar)):
            return part
        if (found := match_name(name, names)) is None:
            raise DataError(f"{self.data.table.name} has no column {name!r} for {option}. {suggest(name, names)}")
        known = predictor.formats.get(match_name(found, predictor.formats) or "")
        kind: Kind = "number" if is_number else "categorical"
        key = f" {kind}{_SEGMENT}{found}"
        self.data.also_read({key: known if known and known.kind == kind else ColumnFormat(found, kind)}, is_sensitive)
        return key

    def run(self, watch: Callable[[Frame, Scored], None] = lambda *_: None) -> dict[str, Any]:
        """What `linfit evaluate --json` prints. `watch` sees each batch of scored rows."""
        predictor, table = self.predictor, self.data.table
        scorer = Scorer(predictor.roles, predictor.family, segmented=bool(self._by))
        rows, totals, moves = 0, dict.fromkeys(self.bands, np.zeros(1)), None
        numbers: dict[GroupKey, int] = {}
        for part in self.data.map(self._measure):
            rows += part.rows
            totals = {name: total + part.bands[name] for name, total in totals.items()}
            report_progress("Scoring", rows, table.rows_hint)
            if part.scored is None or part.frame is None:
                continue
            own = np.array([numbers.setdefault(key, len(numbers)) for key in part.keys], np.intp)
            if len(numbers) > MAX_SEGMENTS:
                raise DataError(
                    f"--by makes over {MAX_SEGMENTS:,} groups, the limit. Choose columns with fewer values."
                )
            scorer.add(part.scored, None if part.segments is None else own.take(part.segments))
            watch(part.frame, part.scored)
            moves = moves + part.moves if moves and part.moves else part.moves
        drifted = {"drift": drift(self.bands, totals, rows) if self.bands or not predictor.used else None}
        if not scorer.rows:
            lack = f"{table.name} has no rows with a value of {predictor.roles.target!r} to score"
            if not self.data.scored:
                lack = f"{table.name} has no column {predictor.roles.target!r} to score"
            if self._needs_target or not rows:
                raise DataError(f"{lack}.")
            if not self.bands:
                raise DataError(f"{lack}, and this model has no record of its training values to measure drift by.")
            self._notes.append(Note(f"{lack}, so only drift is measured.", warning=True))
            return {"rows": rows, "metrics": {}, "baseline": {}, **drifted}
        scores = scorer.scores()
        if self._by:
            scores["by"] = self._named(scores["by"], list(numbers))
        if self._movement and moves and moves.rows[0]:
            scores["movement"] = self._movement.summary(moves)
        return scores | drifted

    def notes(self) -> list[Note]:
        return [*self.data.notes(), *self._notes]

    def _chosen_baseline(self, given: str | None, read: Mapping[str, Any]) -> dict[str, Any]:
        table, trained_with = self.data.table, self.predictor.roles.baseline
        if given is None:
            if trained_with is None or not self.data.scored:
                return {}
            if match_name(trained_with, table.names):
                return {"column": trained_with}
            self._notes.append(
                Note(f"{table.name} has no column {trained_with!r}, so the baseline is a constant.", True)
            )
            return {}
        if match_name(given, table.names):
            return {"column": given}
        if not Path(given).exists():
            advice = suggest(given, table.names)
            raise DataError(f"--baseline {given} is neither a column of {table.name} nor a model file. {advice}")
        model = load(given).predictor
        return {"model": replace(model, read={**model.read, **read}), "name": given}

    def _measure(self, frame: Frame, batch: Batch) -> _Part:
        # Drift is of every row: those whose outcome is not yet known are the newest.
        roles = self.predictor.roles
        every = frame if frame.rows == batch.frame.rows else with_calendar(batch.frame, roles.calendar)
        given = [every[name].values for name in (roles.weight, roles.exposure) if name and name in every.columns]
        weights = np.fmax(np.prod(given, axis=0), 0.0) if given else None
        part = _Part(every.rows, band_totals(self.bands, every, weights))
        if not self.data.scored or not frame.rows:
            return part
        scored = scored_rows(self.predictor, frame, self._baseline)
        part = replace(part, frame=frame, scored=scored)
        if self._by:
            keys, segments = positions_of(frame, self._by)
            part = replace(part, keys=keys, segments=segments)
        if self._movement and scored.baseline:
            part = replace(part, moves=self._movement.measure(frame, scored.weights, scored.model, scored.baseline))
        return part

    def _named(self, segments: Sequence[dict[str, Any]], keys: Sequence[GroupKey]) -> list[dict[str, Any]]:
        names = [key.split(_SEGMENT, 1)[-1] for key in self._by]
        by_key = dict(zip(keys, segments, strict=True))
        return [{"group": dict(zip(names, key, strict=True)), **by_key[key]} for key in in_order(keys)]


def check_requirable(predictor: Predictor, names: Sequence[str]) -> None:
    roles = predictor.roles
    known = [*names_of(predictor.family, bool(roles.classes), bool(roles.sensitive), predictor.decision), "drift"]
    for name in names:
        if name not in known:
            raise ConfigError(f"--require {name} is not a metric of this model. It has {listed(known, 20)}.")
        if name in RATIOS and roles.positive is None:
            raise ConfigError(f"--require {name} needs a model trained with params.positive_target.")


def requirable(scores: Mapping[str, Any]) -> dict[str, float | None]:
    """The metrics, and as `drift` the largest of the columns' indexes."""
    indexes = (entry["psi"] * (entry["size"] != EXPECTED) for entry in scores["drift"] or ())
    return {**scores["metrics"], "drift": max(indexes, default=None)}
