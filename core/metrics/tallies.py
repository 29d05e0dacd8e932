"""Running sums from which the metrics follow. All are weighted by the row weights."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linfit.metrics.auc import AreaUnderCurve
from linfit.metrics.parity import ParityTally
from linfit.model.roles import Roles
from linfit.models.frame import Column
from linfit.models.solvers.arrays import FloatArray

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
