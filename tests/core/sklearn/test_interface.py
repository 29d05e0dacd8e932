from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from linfit import DemographicParityClassifier, EqualOpportunityClassifier

CONFIGS = Path(__file__).parents[3] / "configs"


@pytest.fixture
def huber(monkeypatch):
    """The manual's example."""
    monkeypatch.syspath_prepend(CONFIGS)
    return __import__("huber").HuberRegression


def test_the_manuals_loss_is_a_scikit_learn_estimator(huber):
    check_estimator(huber())


def test_the_manuals_loss_resists_an_outlier(huber):
    x = np.arange(20.0)
    assert huber(delta=1e-3).fit(x[:, None], np.where(x == 19, 500, 2 * x)).coef_ == pytest.approx([2], abs=1e-3)


@pytest.mark.parametrize("model", [DemographicParityClassifier(), EqualOpportunityClassifier(positive_target=1)])
def test_a_grid_search_over_a_pipeline_prefers_the_looser_bound(model):
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:, 0] = X[:, 1] > 0.7
    pipeline = make_pipeline(StandardScaler(), model.set_params(sensitive_cols=[0]))
    key = f"{pipeline.steps[-1][0]}__covariance_threshold"
    assert GridSearchCV(pipeline, {key: [0, 10]}, cv=2).fit(X, 1 * (X[:, 1] + X[:, 2] / 3 > 0)).best_params_ == {
        key: 10
    }
