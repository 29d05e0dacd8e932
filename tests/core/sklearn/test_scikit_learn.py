"""The additive tables, the smoother, the dead zone, the rule models and the binarizer as scikit-learn estimators."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from linfit import (
    AdditiveClassifier,
    AdditiveRegression,
    DeadZoneRegressor,
    FeatureBinarizer,
    LinearRuleRegression,
    LogisticRuleRegression,
    LowessRegression,
)


@pytest.mark.filterwarnings("ignore::linfit.LinfitWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        AdditiveRegression(),
        AdditiveClassifier(),
        LowessRegression(),
        DeadZoneRegressor(),
        DeadZoneRegressor(continuous=True),
        LinearRuleRegression(),
        LogisticRuleRegression(),
        FeatureBinarizer(),
    ],
    ids=repr,
)
def test_scikit_learns_checks_pass(estimator):
    reason = "The lines are chosen by the evidence for them. More rows add to that, and larger weights do not."
    apart = {"check_sample_weight_equivalence_on_dense_data": reason} if "Additive" in repr(estimator) else {}
    results = check_estimator(estimator, expected_failed_checks=apart, on_skip=None, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.parametrize(
    ("estimator", "option", "worse", "better"),
    [
        (LowessRegression(), "sigma", 100, 0.1),
        (DeadZoneRegressor(), "fit_intercept", False, True),
        (LinearRuleRegression(), "max_rules", 1, 9),
        (LogisticRuleRegression(), "numThresh", 1, 19),
    ],
)
def test_in_a_pipeline_and_a_grid_search(estimator, option, worse, better):
    X = np.random.default_rng(0).normal(size=(120, 2))
    y = X[:, 0] > 0.6 if isinstance(estimator, LogisticRuleRegression) else 5 + 2 * X[:, 0]
    key = f"{type(estimator).__name__.lower()}__{option}"
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {key: [worse, better]}, cv=2).fit(X, y)
    assert search.best_params_ == {key: better}
