"""The classes under scikit-learn's own checks, and in its pipelines and searches."""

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
    DemographicParityClassifier,
    EqualOpportunityClassifier,
    FeatureBinarizer,
    ImbalancedLinearRegression,
    LADRegression,
    LinearRegression,
    LinearRuleRegression,
    LogisticRegression,
    LogisticRuleRegression,
    LowessRegression,
    ProbWeightRegression,
    QuantileRegression,
)

LINEAR = [QuantileRegression, LADRegression, ImbalancedLinearRegression]


@pytest.mark.filterwarnings("ignore::linfit.LinfitWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        *(kind() for kind in (*LINEAR, ProbWeightRegression, LinearRegression, LogisticRegression)),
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
        *((kind(), "alpha", 10, 0) for kind in LINEAR),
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


@pytest.mark.parametrize("model", [DemographicParityClassifier(), EqualOpportunityClassifier(positive_target=1)])
def test_a_grid_search_over_a_pipeline_prefers_the_looser_bound(model):
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:, 0] = X[:, 1] > 0.7
    pipeline = make_pipeline(StandardScaler(), model.set_params(sensitive_cols=[0]))
    key = f"{pipeline.steps[-1][0]}__covariance_threshold"
    assert GridSearchCV(pipeline, {key: [0, 10]}, cv=2).fit(X, 1 * (X[:, 1] + X[:, 2] / 3 > 0)).best_params_ == {
        key: 10
    }
