"""Every estimator by name. A module is imported only when its estimator is asked for."""

import re
from importlib import import_module

from linfit.models.base.errors import suggest
from linfit.models.base.estimator import Estimator
from linfit.models.base.options import OptionError

# The module below linfit.models, and the name of the Estimator in it.
_DECLARATIONS = {
    "AdditiveRegression": "additive.estimators:ADDITIVE_REGRESSION",
    "AdditiveClassifier": "additive.estimators:ADDITIVE_CLASSIFIER",
    "LinearRegression": "linear:LINEAR",
    "LogisticRegression": "linear:LOGISTIC_REGRESSION",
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

# What other libraries call the two plain linear models, by what to write here. A name is matched without its ending.
_ELSEWHERE = {
    "LinearRegression\nparams: {loss: poisson}": ("poisson",),
    "LinearRegression\nparams: {loss: gamma}": ("gamma",),
    "LinearRegression\nparams: {loss: tweedie, power: 1.5}": ("tweedie",),
    "LinearRegression\nparams: {loss: poisson}  # or squared, gamma or tweedie": (
        "glm",
        "glmnet",
        "generalizedlinear",
        "generalisedlinear",
    ),
    "LinearRegression": ("linear", "ols", "wls", "lm", "leastsquares", "gaussian"),
    "LinearRegression\nparams: {alpha: 0.1}": ("ridge",),
    "LinearRegression\nparams: {alpha: 0.1, l1_ratio: 1}": ("lasso",),
    "LinearRegression\nparams: {alpha: 0.1, l1_ratio: 0.5}": ("elasticnet",),
    "LogisticRegression": ("logit", "logistic", "binomial"),
}


def find_estimator(name: str) -> Estimator:
    """The estimator called `name`, in any letter case."""
    for known, declaration in _DECLARATIONS.items():
        if known.casefold() == name.strip().casefold():
            module, attribute = declaration.split(":")
            return getattr(import_module(f"linfit.models.{module}"), attribute)
    config = config_for(name)
    advice = suggest(name, NAMES) if config is None else f"Write:\nestimator: {config}"
    raise OptionError("estimator", f"is {name!r}, which is not an estimator. {advice}")


def config_for(name: str) -> str | None:
    """What follows `estimator:` for the model that another library calls `name`."""
    stem = re.sub(r"(regress(or|ion)|classifier|model|(?<=.)glm)?(cv)?$", "", re.sub(r"[\W_]", "", name.casefold()))
    return next((config for config, stems in _ELSEWHERE.items() if stem in stems), None)
