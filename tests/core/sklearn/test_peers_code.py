"""Code as it is written for scikit-lego and AIX360, with only the import changed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split

import linfit
from linfit import FeatureBinarizer, LinearRuleRegression, LogisticRuleRegression

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
COEF = np.array([0.2, 0.3, 0.5])
y = X @ COEF + 0.01 * rng.normal(size=200)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("QuantileRegression", (0.0, 0.0, True, True, False, "SLSQP", 0.8)),
        ("LADRegression", (1e-4, 0.5, True, True, True, "TNC")),
        ("ImbalancedLinearRegression", (0.0, 0.0, False, True, False, "L-BFGS-B", 5)),
        ("ProbWeightRegression", (True,)),
        ("DeadZoneRegressor", (0.01, False, "quadratic")),
    ],
)
def test_scikit_legos_regressors_by_position(name, arguments):
    model = getattr(linfit, name)(*arguments).fit(X, y)
    assert_allclose(model.coef_, COEF, atol=0.01)
    assert (model.n_features_in_, model.predict(X).shape) == (3, y.shape)
    assert model.convergence_status_


def test_scikit_legos_lowess():
    x = np.linspace(0, 10, 200)
    model = linfit.LowessRegression(0.01, 0.1).fit(x.reshape(-1, 1), np.sin(x))
    assert model.score(model.X_, model.y_) > 0.999


def test_scikit_legos_fair_classifiers():
    table, label = pd.DataFrame(X, columns=["a", "b", "z"]), (y > 0).astype(int)
    parity = linfit.DemographicParityClassifier(sensitive_cols="z", covariance_threshold=0.5).fit(table, label)
    opportunity = linfit.EqualOpportunityClassifier(0.5, 1, [2], C=2, penalty="l2").fit(X, label)
    for model, data in [(parity, table), (opportunity, X)]:
        assert model.estimators_[0].coef_.shape == (1, 2)
        assert_array_equal(model.predict(data), model.predict_proba(data)[:, 1] > 0.5)


@pytest.fixture(scope="module")
def diabetes():
    table, target = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    dfTrain, dfTest, yTrain, yTest = train_test_split(table, target, random_state=0)
    fb = FeatureBinarizer(negations=True, returnOrd=True)
    return fb.fit_transform(dfTrain), fb.transform(dfTest), yTrain, yTest


def test_aix360s_regression(diabetes):
    (dfTrain, dfTrainStd), (dfTest, dfTestStd), yTrain, yTest = diabetes
    assert list(dfTrain["bmi"].columns.names) == ["operation", "value"]
    lrr = LinearRuleRegression(lambda0=0.05, lambda1=0.01, useOrd=True, debias=True, K=1, iterMax=200, B=1)
    lrr.fit(dfTrain, yTrain, dfTrainStd)
    assert r2_score(yTest, lrr.predict(dfTest, dfTestStd)) > 0
    assert lrr.explain(maxCoeffs=3, prec=2)["rule"].iloc[0] == "(intercept)"
    assert len(lrr.compute_conjunctions(dfTest)) == len(dfTest)


def test_aix360s_classification(diabetes):
    (dfTrain, dfTrainStd), (dfTest, dfTestStd), yTrain, yTest = diabetes
    lrr = LogisticRuleRegression(lambda0=0.02, lambda1=0.004, useOrd=True)
    lrr.fit(dfTrain, (yTrain > 140).astype(int), dfTrainStd)
    assert accuracy_score(yTest > 140, lrr.predict(dfTest, dfTestStd)) > 0.65
    assert lrr.predict_proba(dfTest, dfTestStd).shape == (len(dfTest), 2)
