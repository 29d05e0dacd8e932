"""Models that people can read: certified optima, tables that add up, and speed."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, because scikit-learn alone takes longer to load than a small run takes in all.
_HOMES = {
    "train": "training.run",
    "load": "model.storage",
    "Model": "model.model",
    "LinfitError": "models.base.errors",
    "LinfitWarning": "models.base.errors",
    "AdditiveRegression": "sklearn.additive",
    "AdditiveClassifier": "sklearn.additive",
    "QuantileRegression": "sklearn.estimators",
    "LADRegression": "sklearn.estimators",
    "ImbalancedLinearRegression": "sklearn.estimators",
    "ProbWeightRegression": "sklearn.estimators",
    "BaseScipyMinimizeRegressor": "sklearn.sklego",
    "DeadZoneRegressor": "sklearn.estimators",
    "LowessRegression": "sklearn.estimators",
    "DemographicParityClassifier": "sklearn.estimators",
    "EqualOpportunityClassifier": "sklearn.estimators",
    "LinearRuleRegression": "sklearn.aix360",
    "LogisticRuleRegression": "sklearn.aix360",
    "FeatureBinarizer": "sklearn.aix360",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'linfit' has no attribute {name!r}")
    return getattr(import_module(f"linfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
