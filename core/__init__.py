"""Models that people can read: certified optima, tables that add up, and speed."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, because scikit-learn alone takes longer to load than a small run takes in all.
_HOMES = {
    "train": "training.run",
    "load": "model.storage",
    "Model": "model.model",
    "LinfitError": "models.errors",
    "LinfitWarning": "models.errors",
    "QuantileRegression": "estimators.linear",
    "LADRegression": "estimators.linear",
    "ImbalancedLinearRegression": "estimators.linear",
    "ProbWeightRegression": "estimators.linear",
    "BaseScipyMinimizeRegressor": "estimators.custom_loss",
    "DeadZoneRegressor": "estimators.dead_zone",
    "LowessRegression": "estimators.lowess",
    "DemographicParityClassifier": "estimators.fair",
    "EqualOpportunityClassifier": "estimators.fair",
    "LinearRuleRegression": "estimators.rules",
    "LogisticRuleRegression": "estimators.rules",
    "FeatureBinarizer": "estimators.binarizer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'linfit' has no attribute {name!r}")
    return getattr(import_module(f"linfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
