"""Every estimator by name. A module is imported only when its estimator is asked for."""

from importlib import import_module

from linfit.models.base.errors import suggest
from linfit.models.base.estimator import Estimator
from linfit.models.base.options import OptionError

# The module below linfit.models, and the name of the Estimator in it.
_DECLARATIONS = {
    "AdditiveRegression": "additive.estimators:ADDITIVE_REGRESSION",
    "AdditiveClassifier": "additive.estimators:ADDITIVE_CLASSIFIER",
    "QuantileRegression": "linear:QUANTILE",
    "LADRegression": "linear:LAD",
    "ImbalancedLinearRegression": "linear:IMBALANCED",
    "ProbWeightRegression": "linear:SIMPLEX",
    "DeadZoneRegressor": "dead_zone:DEAD_ZONE",
    "LowessRegression": "lowess:LOWESS",
    "DemographicParityClassifier": "fair:DEMOGRAPHIC_PARITY",
    "EqualOpportunityClassifier": "fair:EQUAL_OPPORTUNITY",
    "LinearRuleRegression": "rules.estimators:LINEAR_RULES",
    "LogisticRuleRegression": "rules.estimators:LOGISTIC_RULES",
    "BaseScipyMinimizeRegressor": "custom_loss:CUSTOM_LOSS",
}
NAMES = tuple(_DECLARATIONS)


def find_estimator(name: str) -> Estimator:
    """The estimator called `name`, in any letter case."""
    for known, declaration in _DECLARATIONS.items():
        if known.casefold() == name.strip().casefold():
            module, attribute = declaration.split(":")
            return getattr(import_module(f"linfit.models.{module}"), attribute)
    raise OptionError("estimator", f"is {name!r}, which is not an estimator. {suggest(name, NAMES)}")
