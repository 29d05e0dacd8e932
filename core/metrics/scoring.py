"""A model's metrics beside those of its constant baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from linfit.metrics.names import FACTOR
from linfit.metrics.tallies import ClassificationTally, Metrics, RegressionTally, Scored
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.errors import DataError
from linfit.models.frame import Frame
from linfit.progress import report_progress

if TYPE_CHECKING:
    from linfit.model.model import Model
    from linfit.model.new_data import NewData


def scored_rows(predictor: Predictor, frame: Frame) -> Scored:
    roles = predictor.roles
    target = frame[roles.target]
    weights = frame.columns.get(roles.weight) if roles.weight else None
    return Scored(
        targets=target.positions_in(roles.classes).astype(float) if roles.classes else target.values,
        weights=np.ones(frame.rows) if weights is None else weights.values,
        predictions=predictor.predict(frame),
        baseline=predictor.baseline,
        sensitive={name: frame[name] for name in roles.sensitive if name in frame.columns},
    )


class Scorer:
    def __init__(self, roles: Roles, quantiles: Sequence[float], params: Mapping[str, Any]) -> None:
        def tally() -> RegressionTally | ClassificationTally:
            return ClassificationTally(roles) if roles.classes else RegressionTally(quantiles, params.get(FACTOR) or 1)

        self._model, self._baseline = tally(), tally()
        self._positive = roles.positive
        self.rows = 0

    def add(self, scored: Scored) -> None:
        if len(scored.targets):
            self.rows += len(scored.targets)
            with np.errstate(over="ignore", invalid="ignore"):
                self._model.add(scored, scored.predictions)
                constant = np.broadcast_to(scored.baseline, scored.predictions.shape)
                self._baseline.add(replace(scored, sensitive={}), constant)

    def scores(self) -> dict[str, Any]:
        """`rows`, `metrics` and `baseline`; with sensitive columns also `groups`, and the label that rates are of."""
        scores = {"rows": self.rows, "metrics": _finite(self._model.metrics())}
        scores["baseline"] = _finite(self._baseline.metrics())
        if isinstance(self._model, ClassificationTally) and (groups := self._model.parity.groups()):
            scores |= {"groups": groups} | ({} if self._positive is None else {"positive_label": self._positive})
        return scores


def _finite(metrics: Metrics) -> Metrics:
    return {name: value if value is not None and math.isfinite(value) else None for name, value in metrics.items()}


def score_data(model: "Model", data: "NewData", watch: Callable[[Scored], None] = lambda _: None) -> dict[str, Any]:
    """The scores of a whole file. `watch` sees each batch too."""
    scorer = Scorer(model.roles, model.quantiles, model.params)
    predictor = model.predictor
    for scored in data.map(lambda frame, _: scored_rows(predictor, frame)):
        scorer.add(scored)
        watch(scored)
        report_progress("Scoring", scorer.rows, data.table.rows_hint)
    if not scorer.rows:
        raise DataError(f"{data.table.name} has no rows with a value of {model.roles.target!r} to score.")
    return scorer.scores()
