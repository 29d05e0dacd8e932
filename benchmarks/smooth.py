"""The other linear models beside scikit-lego."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklego import linear_model

import linfit
from benchmarks.harness import Table, excess, timed
from benchmarks.synthetic import heavy_tailed, skewed_with_dummies

Data = tuple[np.ndarray, np.ndarray]


def run(quick: bool) -> list[Table]:
    table = Table(
        "Other linear models",
        "Twenty columns, with the same options on both sides. A peer's objective can lie below ours where it slightly "
        "breaks a constraint.",
    )

    def compare(job: str, name: str, data: Data, objective: Callable[..., float], target: int, **params: Any) -> None:
        (own, ours), (other, theirs) = (
            timed(partial(getattr(library, name)(**params).fit, *data)) for library in (linfit, linear_model)
        )
        quality = excess(objective(theirs, *data), objective(ours, *data))
        table.compare(f"{job}, {len(data[1]):,} rows", own, "scikit-lego", other, quality, target)

    shrink = 10 if quick else 1
    data = heavy_tailed(1_000_000 // shrink, 20)
    compare("Imbalanced", "ImbalancedLinearRegression", data, _imbalanced, 10, overestimation_punishment_factor=5)
    compare(
        "Simplex weights", "ProbWeightRegression", _forecasts(20_000 // shrink), partial(_imbalanced, factor=1), 100
    )
    bound = {"covariance_threshold": 0.05, "sensitive_cols": [0]}
    compare("Demographic parity", "DemographicParityClassifier", _decisions(5000 // shrink), _log_loss, 200, **bound)
    compare("Dead zone", "DeadZoneRegressor", heavy_tailed(200_000 // shrink, 20), _dead_zone, 2)
    compare("Dead zone, skewed", "DeadZoneRegressor", skewed_with_dummies(200_000 // shrink, 20), _dead_zone, 2)
    return [table]


def _forecasts(rows: int) -> Data:
    rng = np.random.default_rng(0)
    y = rng.standard_normal(rows)
    shared = rng.standard_normal((rows, 3)) @ rng.random((3, 20))
    return y[:, None] + shared + rng.standard_normal((rows, 20)) * rng.uniform(0.3, 2, 20), y


def _decisions(rows: int) -> Data:
    """A 0/1 sensitive column that is related to the outcome, then the features."""
    X, score = skewed_with_dummies(rows, 20)
    score = (score - np.median(score)) / score.std()
    noise = np.random.default_rng(1).logistic(size=(2, rows))
    return np.column_stack([score + noise[0] > 0.5, X]), (2 * score + noise[1] > 0).astype(int)


def _imbalanced(model: Any, X: np.ndarray, y: np.ndarray, factor: float = 5) -> float:
    residuals = y - model.predict(X)
    return float(np.where(residuals < 0, factor, 1) @ residuals**2)


def _log_loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    (binary,) = model.estimators_
    coef = binary.coef_.ravel()
    return float(np.logaddexp(0, (1 - 2 * y) * (X[:, 1:] @ coef + binary.intercept_)).sum() + np.abs(coef).sum())


def _dead_zone(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    errors = np.abs(y - model.predict(X))
    return float(errors @ (errors > model.threshold * (1 + 1e-9)))
