"""A model's metrics beside those of its baseline, from running sums that are weighted by the row weights."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from linfit.evaluation.auc import AreaUnderCurve
from linfit.evaluation.group_rates import ParityTally
from linfit.evaluation.names import FACTOR
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError
from linfit.models.base.frame import Column, Frame
from linfit.progress import report_progress

Metrics = dict[str, float | None]

# Scores that the areas under the curve hold in memory, over all classes.
_SCORES_HELD = 2**19


@dataclass(frozen=True)
class Scored:
    """Some rows with their predictions."""

    targets: FloatArray  # values, or positions among the classes
    weights: FloatArray
    predictions: FloatArray  # rows × predictions, or rows × classes
    baseline: tuple[float, ...]
    sensitive: Mapping[str, Column]


class RegressionTally:
    def __init__(self, quantiles: Sequence[float], overestimation_factor: float) -> None:
        self._quantiles, self._factor = quantiles, overestimation_factor
        self._sums: defaultdict[str, float] = defaultdict(float)
        # The target's spread is merged batch by batch about the running mean, which avoids cancellation.
        self._weight = self._mean = self._spread = 0.0

    def add(self, rows: Scored, predictions: FloatArray) -> None:
        targets, weights = rows.targets, rows.weights
        weight = float(weights.sum())
        mean = float(targets[0] + weights @ (targets - targets[0]) / weight)
        share = weight / (self._weight + weight)
        self._spread += float(weights @ (targets - mean) ** 2) + self._weight * share * (mean - self._mean) ** 2
        self._mean += share * (mean - self._mean)
        self._weight += weight
        for name, losses in self._losses(targets - predictions.T).items():
            self._sums[name] += float(weights @ losses)

    def _losses(self, residuals: FloatArray) -> dict[str, np.ndarray]:
        """For each row, from predictions × rows of residuals."""
        quantiles, losses = self._quantiles, {}
        if quantiles:
            pinballs = (np.maximum(q * r, (q - 1) * r) for q, r in zip(quantiles, residuals, strict=True))
            losses["pinball"] = sum(pinballs, np.zeros(1)) / len(quantiles)
            # Within the outer quantiles or, for a single one, at or below it.
            losses["coverage"] = (residuals[-1] <= 0) & (residuals[0] >= 0 if len(quantiles) > 1 else True)
        if len(quantiles) < 2 or 0.5 in quantiles:
            central = residuals[quantiles.index(0.5) if len(quantiles) > 1 else 0]
            if self._factor != 1:
                losses["imbalanced_loss"] = 0.5 * np.where(central < 0, self._factor, 1.0) * central**2
            losses |= {"squared": central**2, "mae": np.abs(central)}
        return losses

    def metrics(self) -> Metrics:
        means: Metrics = {name: total / self._weight for name, total in self._sums.items()}
        if "squared" in means:
            mae, _ = means.pop("mae"), means.pop("squared")
            r2 = 1 - self._sums["squared"] / self._spread if self._spread > 0 else None
            means |= {"r2": r2, "rmse": (self._sums["squared"] / self._weight) ** 0.5, "mae": mae}
        return means


class ClassificationTally:
    def __init__(self, roles: Roles) -> None:
        count = len(roles.classes)
        self._curves = {code: AreaUnderCurve(_SCORES_HELD // count) for code in range(1 if count == 2 else 0, count)}
        self._weight = self._correct = self._log_loss = 0.0
        self.parity = ParityTally(roles)

    def add(self, rows: Scored, predictions: FloatArray) -> None:
        classes, weights, decisions = rows.targets.astype(np.intp), rows.weights, predictions.argmax(axis=1)
        likelihoods = np.maximum(predictions[np.arange(len(classes)), classes], np.finfo(float).eps)
        self._weight += float(weights.sum())
        self._correct += float(weights @ (decisions == classes))
        self._log_loss -= float(weights @ np.log(likelihoods))
        for code, curve in self._curves.items():
            curve.add(predictions[:, code], classes == code, weights)
        self.parity.add(rows.sensitive, decisions, classes, weights)

    def metrics(self) -> Metrics:
        """With more than two classes, `auc` is the mean over the classes, each against the rest."""
        areas = [area for curve in self._curves.values() if (area := curve.value()) is not None]
        return {
            "accuracy": self._correct / self._weight,
            "auc": sum(areas) / len(areas) if areas else None,
            "log_loss": self._log_loss / self._weight,
            **self.parity.ratios(),
        }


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
    scorer = Scorer(model.roles, model.predictor.quantiles, model.params)
    predictor = model.predictor
    for scored in data.map(lambda frame, _: scored_rows(predictor, frame)):
        scorer.add(scored)
        watch(scored)
        report_progress("Scoring", scorer.rows, data.table.rows_hint)
    if not scorer.rows:
        raise DataError(f"{data.table.name} has no rows with a value of {model.roles.target!r} to score.")
    return scorer.scores()
