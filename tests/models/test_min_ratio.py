"""The search for the loosest bound that reaches `min_ratio`."""

import numpy as np
import pytest
from command_line import coefficients, predict, train
from samples import applicants, ratio_of

from linfit import DemographicParityClassifier, EqualOpportunityClassifier, LinfitWarning
from linfit.models.base.errors import RequirementError


@pytest.mark.parametrize("kind", [DemographicParityClassifier, EqualOpportunityClassifier])
def test_min_ratio_finds_the_loosest_threshold(kind):
    X, y = applicants()
    counted = y == "hired" if kind is EqualOpportunityClassifier else slice(None)

    def ratio_with(**bound):
        model = kind(sensitive_cols=["sex"], positive_target="hired", **bound).fit(X, y)
        ratio = ratio_of(model.predict(X.drop(columns="sex"))[counted] == "hired", X.sex[counted])
        assert model.ratios_ == {"hired": pytest.approx(ratio)}
        return ratio, model

    ratio, model = ratio_with(min_ratio=0.8)
    assert 0.8 <= ratio < 0.82
    assert "meets your limit" in model.notes_[-1]
    for looser in (1.1, 1.5, 3):
        assert ratio_with(covariance_threshold=looser * model.covariance_threshold_)[0] < 0.8
    assert ratio_with(min_ratio=0.05)[1].covariance_threshold_ is None


def test_min_ratio_goes_past_zero_where_no_covariance_is_not_enough():
    rng = np.random.default_rng(0)
    sex = rng.integers(0, 2, 2000)
    # The groups' scores differ in spread, so equal means still give unequal rates.
    X = np.column_stack([sex, rng.normal(size=2000) * (1 + 0.3 * sex), sex + rng.normal(size=2000) / 2])
    y = 1 * (2 * X[:, 1] + sex + rng.logistic(size=2000) > 3)
    assert DemographicParityClassifier(0, [0]).fit(X, y).ratios_[1] < 0.7
    model = DemographicParityClassifier(sensitive_cols=[0], min_ratio=0.7).fit(X, y)
    assert ratio_of(model.predict(X), sex) >= 0.7
    assert np.cov(sex, model.decision_function(X), ddof=0)[0, 1] == pytest.approx(model.covariance_threshold_)
    assert model.covariance_threshold_ < 0


def test_an_unreachable_ratio_fails_with_the_best_reached():
    X, y = applicants(300)
    with pytest.raises(RequirementError, match=r"best ratio reached is 0\.9"):
        DemographicParityClassifier(min_ratio=1, sensitive_cols=["sex"], positive_target="hired").fit(X, y)


def test_selecting_nobody_meets_no_limit_and_is_said():
    X, y = applicants(300)
    options = {"sensitive_cols": ["sex"], "positive_target": "hired", "C": 1e-4}
    with pytest.warns(LinfitWarning, match="one class, refused"):
        DemographicParityClassifier(0, **options).fit(X, y)
    with pytest.raises(RequirementError):
        DemographicParityClassifier(min_ratio=0.5, **options).fit(X, y)


def test_the_saved_model_has_the_ratio_and_needs_no_sensitive_column(folder):
    X, y = applicants(600)
    params = {"min_ratio": 0.8, "sensitive_cols": ["sex"], "positive_target": "hired"}
    summary = train(X.assign(y=y), "DemographicParityClassifier", params).json
    ratio = ratio_of(predict(X.drop(columns="sex")).frame.prediction == "hired", X.sex)
    assert summary["metrics"]["train"]["parity_ratio"] == pytest.approx(ratio)
    assert ratio >= 0.8
    assert set(coefficients()) == {"(intercept)", "skill", "years"}
