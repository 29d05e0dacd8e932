"""Models that people can read: certified optima, tables that add up, and speed."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, because scikit-learn alone takes longer to load than a small run takes in all.
_HOMES = {
    "train": "training.run",
    "load": "model.storage",
    "Model": "model.model",
    "LinfitError": "models.base.errors",
    "LinfitWarning": "models.base.errors",
    "AdditiveRegression": "sklearn.estimators",
    "AdditiveClassifier": "sklearn.estimators",
    "LinearRegression": "sklearn.estimators",
    "LogisticRegression": "sklearn.estimators",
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
    "FeatureBinarizer": "sklearn.binarizer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"linfit.{_HOMES[name]}"), name)
    if name[:1].isupper() and (config := import_module("linfit.models.registry").config_for(name)):
        meant = import_module("yaml").safe_load(f"estimator: {config}")
        options = ", ".join(f"{key}={value!r}" for key, value in meant.get("params", {}).items())
        # `from linfit import ...` would replace an AttributeError's words with its own.
        raise ImportError(f"linfit has no {name}. Write linfit.{meant['estimator']}({options}).")
    raise AttributeError(f"module 'linfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
