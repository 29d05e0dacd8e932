import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from samples import applicants, ratio_of
from sklearn.linear_model import LogisticRegression
from smooth_judge import SHAPES, awkward_columns, covariance_weights, logistic_objective, logistic_optimum, signal

from linfit import DemographicParityClassifier, EqualOpportunityClassifier, LinfitWarning
from linfit.models.base.errors import ConfigError, DataError, SolverError


def random_case(seed):
    rng = np.random.default_rng(seed)
    X = awkward_columns(rng, rng.choice(SHAPES))
    rows, classes = len(X), rng.choice([2, 2, 3])
    score = signal(rng, X) + rng.logistic(size=rows)
    y = np.argsort(np.argsort(score)) * classes // rows
    sensitive = pd.DataFrame(
        {
            "flag": 1.0 * (score + 2 * rng.normal(size=rows) > 0),
            "age": 40 + 5 * signal(rng, X) + rng.normal(size=rows),
            "team": np.array(list("abcd"))[np.digitize(score + 2 * rng.normal(size=rows), [-1, 1, 4])],
        }
    ).iloc[:, np.sort(rng.permutation(3)[: rng.integers(1, 4)])]
    options = {
        "covariance_threshold": rng.choice([None, 0, 0, 0.02, 0.3, 1e4]),
        "sensitive_cols": list(sensitive),
        "C": rng.choice([0.1, 1, 100]),
        "penalty": rng.choice(["l1", "l1", "l2", "none"]),
        "fit_intercept": bool(rng.random() < 0.8),
        "multi_class": rng.choice(["ovr", "ovo"]),
    }
    opportunity = rng.random() < 0.5
    model = EqualOpportunityClassifier(positive_target=1) if opportunity else DemographicParityClassifier()
    weights = rng.lognormal(size=rows) if rng.random() < 0.5 else np.ones(rows)
    return model.set_params(**options), X, y, weights, sensitive


def binary_problems(model, y):
    """For each output, which rows take part, and their targets."""
    everyone = np.ones(len(y), dtype=bool)
    if y.max() == 1 or model.multi_class == "ovr":
        return [(everyone, y == k) for k in range(int(y.max() == 1), y.max() + 1)]
    return [((y == i) | (y == j), y == j) for i, j in combinations(range(y.max() + 1), 2)]


@settings(max_examples=30)
@example(8881)  # a sensitive column is constant on the rows that count
@given(st.integers(0, 2**32 - 1))
def test_reaches_the_optimum_within_the_bound(seed):
    model, X, y, weights, sensitive = random_case(seed)
    with warnings.catch_warnings(action="ignore", category=LinfitWarning):
        model.fit(pd.DataFrame(X).add_prefix("x").join(sensitive), y, weights)
    counted = y == 1 if isinstance(model, EqualOpportunityClassifier) else True
    total = 0.0
    for binary, (used, target) in zip(model.estimators_, binary_problems(model, y), strict=True):
        data, coef = (X[used], 1.0 * target[used], weights[used]), binary.coef_[0]
        contrasts = covariance_weights(sensitive[used], (weights * counted)[used])
        reached = logistic_objective(model, coef, binary.intercept_[0], *data)
        assert reached <= logistic_optimum(model, *data, contrasts) * (1 + 1e-7) + 1e-9
        total += reached
        if model.covariance_threshold is not None:
            odds = (X[used] - X[used].mean(axis=0)) @ coef
            slack = 1e-9 * np.abs(contrasts) @ np.maximum(np.abs(odds), 1)
            assert (np.abs(contrasts @ odds) <= model.covariance_threshold + slack).all()
    assert model.objective_ == pytest.approx(total, rel=1e-9, abs=1e-9)


def test_l1_gives_an_exact_zero():
    X, y = [[1, 0]] * 4 + [[-1, 0]] * 4 + [[0, 1], [0, -1]], [1] * 4 + [0] * 4 + [1, 0]
    model = DemographicParityClassifier(None, C=0.5, fit_intercept=False).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(np.log(3), abs=1e-9)
    assert model.coef_[0, 1] == 0


@pytest.mark.parametrize("position", [0, 2, 5])
def test_a_start_from_a_sample_ends_where_scikit_learn_does(position):
    rng = np.random.default_rng(0)
    X = awkward_columns(rng, "rare dummies", rows=60_000)[:, :4]
    X = np.column_stack([X, rng.lognormal(size=len(X))])
    y = X[:, 0] + X[:, 4] + rng.logistic(size=len(X)) > 3
    model = DemographicParityClassifier(1e3, [position], penalty="l2").fit(np.insert(X, position, y, axis=1), y)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-3)
    assert model.objective_ == pytest.approx(
        logistic_objective(model, peer.coef_[0], peer.intercept_, X, y, np.ones(len(X))), rel=1e-10
    )


@pytest.mark.parametrize("C", [1.0, 1e3])
def test_a_rare_level_of_one_class_may_carry_the_bound(C):
    X, y = applicants(400)
    X["rare"] = 1.0 * ((X.sex == "m") & (y == "refused") & (X.index < 40))
    model = DemographicParityClassifier(0, ["sex"], C=C).fit(X, y == "hired")
    data = X.drop(columns="sex").to_numpy(), 1.0 * (y == "hired"), np.ones(400)
    optimum = logistic_optimum(model, *data, covariance_weights(X[["sex"]], np.ones(400)))
    assert model.objective_ == pytest.approx(optimum, rel=1e-7)


def test_without_a_favourable_label_each_label_has_a_ratio():
    X, y = applicants(300)
    model = DemographicParityClassifier(0.1, ["sex"]).fit(X, y)
    decisions = model.predict(X)
    assert model.ratios_ == pytest.approx({label: ratio_of(decisions == label, X.sex) for label in set(y)})
    assert model.group_rates_["hired"]["sex"]["f"] == pytest.approx(np.mean(decisions[X.sex == "f"] == "hired"))


@pytest.mark.parametrize(("kind", "label"), [(int, True), (bool, 1), (float, 1), (bool, False)])
def test_true_and_1_name_the_same_label(kind, label):
    X, y = applicants(100)
    model = EqualOpportunityClassifier(0.1, label, ["sex"]).fit(X, (y == "hired").astype(kind))
    assert list(model.ratios_) == [label]


def test_true_is_the_label_1_among_more_than_two():
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(0, 2, 90), rng.normal(size=90)], np.arange(90) % 3
    X[:, 1] += y
    by_truth, by_label = (EqualOpportunityClassifier(0.01, label, [0]).fit(X, y) for label in (True, 1))
    np.testing.assert_array_equal(by_truth.coef_, by_label.coef_)
    assert list(by_truth.ratios_) == [1]


def test_missing_values_in_sensitive_columns():
    X, y = applicants(600)
    X["age"], X["sex"] = (30 + X.years).mask(X.skill > 1), X.sex.mask(X.years > 2.5)
    X["extra"] = np.cos(X.years)
    odds = DemographicParityClassifier(0.01, ["sex", "age"]).fit(X, y).decision_function(X)
    filled = pd.DataFrame({"sex": X.sex.fillna("?"), "age": X.age.fillna(X.age.mean())})
    assert np.abs(covariance_weights(filled, np.ones(600)) @ odds).max() == pytest.approx(0.01, rel=1e-9)


def test_a_column_unrelated_to_every_feature_binds_nothing():
    X, y = applicants(200)
    twice = pd.concat([X.assign(sex="f"), X.assign(sex="m")])
    bound, free = (DemographicParityClassifier(limit, ["sex"]).fit(twice, np.tile(y, 2)) for limit in (0, None))
    assert bound.objective_ == pytest.approx(free.objective_, rel=1e-12)


@pytest.mark.parametrize("overlap", [0, 1])
def test_separation_gives_a_finite_fit_and_a_note(overlap):
    X, y = np.array([[-2.0], [-1], [1], [3], *[[0], [0]] * overlap]), [0, 0, 1, 1, *[0, 1] * overlap]
    model = DemographicParityClassifier(None, penalty=None).fit(X, y)
    assert model.objective_ == pytest.approx(2 * overlap * np.log(2), abs=1e-9)
    assert np.isfinite(model.coef_).all()
    assert "separate" in model.notes_[0]
    assert not DemographicParityClassifier(None, penalty=None).fit(X, [0, 1, 0, *y[3:]]).notes_


def test_max_iter_is_a_limit():
    with pytest.raises(SolverError, match="Raise max_iter"):
        DemographicParityClassifier(0.1, ["sex"], max_iter=1).fit(*applicants(300))


def test_n_jobs_changes_no_result():
    X, _ = applicants(300)
    y = np.digitize(X.skill + np.cos(np.arange(300)), [-1, 0, 1])
    one, two = (DemographicParityClassifier(0.1, ["sex"], multi_class="ovo", n_jobs=n).fit(X, y) for n in (1, 2))
    assert len(one.estimators_) == 6
    assert (one.coef_ == two.coef_).all()


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (DemographicParityClassifier(), ConfigError, "or min_ratio is required"),
        (DemographicParityClassifier(0.1), ConfigError, "sensitive_cols is required"),
        (DemographicParityClassifier(0.1, ["sex"], min_ratio=0.8), ConfigError, "only one"),
        (DemographicParityClassifier(0.1, ["sxe"]), ConfigError, "not a column"),
        (DemographicParityClassifier(None, n_jobs=0), ConfigError, "n_jobs"),
        (DemographicParityClassifier(min_ratio=0.8, sensitive_cols=["sex"]), ConfigError, "ratio of refusals"),
        (EqualOpportunityClassifier(0.1, sensitive_cols=["sex"]), ConfigError, "positive_target is required"),
        (EqualOpportunityClassifier(0.1, "hierd", ["sex"]), DataError, "Did you mean 'hired'"),
        (EqualOpportunityClassifier("unset", "hired", ["years"], min_ratio=0.8), DataError, "bands"),
    ],
)
def test_refusals(model, error, words):
    with pytest.raises(error, match=words):
        model.fit(*applicants(100))
