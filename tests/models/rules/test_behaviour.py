"""What a user can count on in a fitted rule model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rule_twin import all_hold, rules_of, small_table

from linfit import FeatureBinarizer, LinearRuleRegression, LogisticRuleRegression
from linfit.models.base.errors import ConfigError, LinfitWarning
from linfit.models.base.threads import own_threads

LOSSES = [
    {},
    {"loss": "imbalanced", "overestimation_punishment_factor": 4},
    {"loss": "quantile", "quantile": 0.8},
]


def wider_table(seed, rows=250):
    table, y = small_table(seed, rows)
    rng = np.random.default_rng(seed)
    table["area"] = np.where(rng.random(rows) < 0.1, np.nan, 1000 + rng.lognormal(size=rows))
    table["age"] = rng.uniform(0, 50, rows)
    return table, y + table.area.fillna(1003) - 1000 + 0.04 * table.age


def assert_same_table(model, other, tolerance=1e-6):
    assert model.terms_ == other.terms_
    np.testing.assert_allclose(other.coef_, model.coef_, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("options", LOSSES)
def test_planted_rules_are_recovered(options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 5, (4000, 7)), columns=list("abcdefg")).assign(h=rng.choice(list("pqr"), 4000))
    y = 2.0 * (table.a > 2) - 3.0 * ((table.b <= 1) & (table.h == "q"))
    y += 4.0 * ((table.c > 1) & (table.d <= 2) & (table.e > 1)) + 0.1 * rng.normal(size=4000)
    model = LinearRuleRegression(**options).fit(table, y)
    found = {term: round(value, 1) for term, value in zip(model.terms_, model.coef_, strict=True) if abs(value) > 0.05}
    assert found == {"a > 2": 2.0, "b <= 1 AND h == q": -3.0, "c > 1 AND d <= 2 AND e > 1": 4.0}


@pytest.mark.parametrize("options", [*LOSSES, {"useOrd": True, "max_rules": 8}, {"lambda0": "auto"}])
def test_the_targets_units_and_the_rows_order_change_nothing(options):
    table, y = wider_table(1)
    model = LinearRuleRegression(**options).fit(table, y)
    for scale, rows in ((1e-9, slice(None)), (1e9, slice(None, None, -1))):
        other = LinearRuleRegression(**options).fit(table[rows], y[rows] * scale)
        assert other.terms_ == model.terms_
        # The quantile refit can have many optima, so the tables are compared by their loss.
        residuals = np.array([y - model.predict(table), y - other.predict(table) / scale])
        losses = np.maximum(0.8 * residuals, -0.2 * residuals) if "quantile" in options else residuals**2
        assert losses[1].sum() == pytest.approx(losses[0].sum(), rel=1e-8)


@pytest.mark.parametrize("kind", [LinearRuleRegression, LogisticRuleRegression])
def test_weights_act_as_repeated_rows(kind):
    table, y = wider_table(2)
    y = y if kind is LinearRuleRegression else y > y.median()
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.arange(len(y)).repeat(repeats)
    with pytest.warns(LinfitWarning, match="a weight of 0"):
        weighted = kind(useOrd=True).fit(table, y, sample_weight=repeats)
    assert_same_table(weighted, kind(useOrd=True).fit(table.iloc[rows], y.iloc[rows]))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 4), st.sampled_from([0, 0.05, 0.2]), st.booleans())
def test_the_limits_hold_and_no_rule_is_redundant(seed, max_rules, max_conditions, min_support, useOrd):
    table, y = wider_table(seed, rows=120)
    limits = {"max_rules": max_rules, "max_conditions": max_conditions, "min_support": min_support}
    model = LinearRuleRegression(0.02, 0.004 * (seed % 2), useOrd, **limits).fit(table, y)
    assert 1 <= len(model.coef_) <= max_rules
    masks = [all_hold(table, term.conditions) for term in rules_of(model)]
    assert len({mask.tobytes() for mask in masks}) == len(masks)
    for term, mask in zip(rules_of(model), masks, strict=True):
        assert len(term.conditions) <= max_conditions
        assert min_support <= mask.mean() < 1
        for dropped in term.conditions:
            assert (all_hold(table, [test for test in term.conditions if test != dropped]) != mask).any()


@pytest.mark.parametrize("min_support", [0.0, 0.3])
def test_a_missing_value_in_a_linear_term_is_the_mean(min_support):
    x = np.r_[np.linspace(1000, 1010, 80), np.full(20, np.nan)]
    y = 3 * np.nan_to_num(x, nan=1005)
    model = LinearRuleRegression(useOrd=True, min_support=min_support).fit(pd.DataFrame({"x": x}), y)
    assert len(model.coef_) == 2
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": [np.nan, 0, 2000]})), [3015, 0, 6000], atol=1e-4)


@pytest.mark.parametrize("options", [*LOSSES, {"lambda0": "auto"}, {"useOrd": True}])
def test_a_constant_target_gives_an_intercept(options):
    table, _ = wider_table(0, rows=30)
    with pytest.warns(LinfitWarning, match="No term"):
        model = LinearRuleRegression(**options).fit(table, np.full(30, 0.1))
    assert (model.terms_, model.intercept_, model.objective_) == ([], 0.1, 0.0)


def test_a_zero_and_one_column_is_one_condition():
    X = np.random.default_rng(0).integers(0, 2, (200, 3))
    model = LinearRuleRegression().fit(X, 2.0 * X[:, 0] + X[:, 1] * (1 - X[:, 2]))
    assert sorted(model.terms_) == ["x0 > 0", "x1 > 0 AND x2 <= 0"]


def test_one_level_among_hundreds_is_found():
    rng = np.random.default_rng(0)
    shop = np.where(rng.random(5000) < 0.03, 7, rng.integers(0, 1200, 5000))
    table = pd.DataFrame({"shop": [f"s{k}" for k in shop], "open": rng.integers(0, 2, 5000)})
    model = LinearRuleRegression().fit(table, 5.0 * (shop == 7) * table.open + 0.1 * rng.normal(size=5000))
    assert np.array(model.terms_)[np.abs(model.coef_) > 0.1].tolist() == ["shop == s7 AND open > 0"]


@pytest.mark.parametrize("rows", [1500, 12_000])
def test_among_hundreds_of_columns_one_that_matters_only_beside_another_is_found(rows):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (rows, 200))
    y = 3.0 * (X[:, 7] > 4) + (2 * (X[:, 7] > 4) - 1) * (2 * (X[:, 150] > 4) - 1) + rng.normal(size=rows)
    model = LinearRuleRegression().fit(X, y)
    assert model.score(X, y) > 0.74
    assert {test.column for term in rules_of(model) if abs(term.coefficient) > 0.3 for test in term.conditions} == {
        "x7",
        "x150",
    }


def test_dates_are_cut_at_whole_days():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=8).repeat(10)})
    assert LinearRuleRegression().fit(days, 1.0 * (days.day > "2024-01-03")).terms_ == ["day > 2024-01-03"]


def test_separated_classes_get_finite_log_odds_and_a_note():
    X = np.arange(40.0)[:, None]
    model = LogisticRuleRegression().fit(X, X[:, 0] >= 20)
    assert model.score(X, X[:, 0] >= 20) == 1
    assert 5 < np.abs(model.decision_function(X)).max() < 15
    assert any("separate" in note for note in model.notes_)


def test_each_of_several_classes_is_fitted_against_the_rest():
    table, y = wider_table(3)
    labels = pd.qcut(y, 3, labels=["a", "b", "c"]).astype(str)
    model = LogisticRuleRegression(0.02, 0.004).fit(table, labels)
    alone = [LogisticRuleRegression(0.02, 0.004).fit(table, labels == label) for label in "abc"]
    assert model.objective_ == pytest.approx(sum(part.objective_ for part in alone), rel=5e-3)
    assert model.fit_.link == "ovr"
    assert model.score(table, labels) > 0.6


def test_several_quantiles_rise_and_cover_their_share():
    table, y = wider_table(4, rows=600)
    model = LinearRuleRegression(loss="quantile", quantile=[0.9, 0.1, 0.5], max_rules=8).fit(table, y)
    assert [output.name for output in model.fit_.outputs] == ["q0.1", "q0.5", "q0.9"]
    predicted = model.predict(table)
    assert (np.diff(predicted) >= 0).all()
    np.testing.assert_allclose((y.to_numpy()[:, None] <= predicted).mean(axis=0), [0.1, 0.5, 0.9], atol=0.025)


def test_a_quantile_table_of_many_tied_rules_is_solved():
    x = np.random.default_rng(0).normal(size=400)
    options = {"loss": "quantile", "quantile": 0.9, "numThresh": 180, "max_conditions": 2, "min_support": 0.2}
    model = LinearRuleRegression(0.02, 0.0, **options).fit(np.c_[x, 2 * x], x)
    assert len(model.coef_) > 100
    assert np.mean(x <= model.predict(np.c_[x, 2 * x]) + 1e-9) >= 0.9


def test_a_search_on_samples_comes_close_and_does_not_depend_on_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(110_000, 6))
    y = X[:, 0] + 2.0 * (X[:, 1] > 0) * (X[:, 2] > 0) + rng.normal(size=len(X))
    unsampled = LinearRuleRegression().fit(X[:30_000], y[:30_000])
    models = []
    for threads in (1, 3):
        with own_threads(threads):
            models.append(LinearRuleRegression().fit(X, y))
    assert_same_table(*models, tolerance=0)
    assert models[0].score(X, y) >= unsampled.score(X, y) - 2e-3


@pytest.mark.parametrize("sign", [1, -1], ids=["tie at the bottom", "tie at the top"])
@pytest.mark.parametrize("as_weight", [False, True])
def test_cut_points_that_a_tie_would_waste_go_to_the_other_values(sign, as_weight):
    gain, repeats = np.arange(21.0), np.r_[180, np.ones(20, dtype=int)]
    gain, weights = (gain, repeats / 7) if as_weight else (gain.repeat(repeats), None)
    model = LinearRuleRegression().fit(sign * gain[:, None], 100.0 * (gain > 10), sample_weight=weights)
    assert model.predict(sign * np.array([[5.0], [15.0]])) == pytest.approx([0, 100], abs=1e-6)


def test_a_tie_in_the_middle_gets_a_bin_of_its_own():
    x = np.r_[np.arange(-15.0, 16), np.zeros(300)][:, None]
    model = LinearRuleRegression(0.005, 0.001).fit(x, 100.0 * (x[:, 0] != 0))
    assert model.predict([[-1.0], [0.0], [1.0]]) == pytest.approx([100, 0, 100], abs=1e-6)
    assert FeatureBinarizer(negations=False).fit_transform(pd.DataFrame(x, columns=["x"])).shape[1] == 9


def test_a_search_that_is_cut_short_says_so():
    table, y = wider_table(0)
    assert LinearRuleRegression(0.01, 0.002, iterMax=1).fit(table, y).convergence_status_.startswith("Stopped early")
    assert LinearRuleRegression(0.01, 0.002).fit(table, y).convergence_status_.startswith("Converged")


@pytest.mark.parametrize(
    "option", [{"K": 1}, {"B": 1}, {"wLB": 1.0}, {"stopEarly": True}, {"eps": 0.01}, {"iterMax": 2}]
)
def test_each_search_option_has_an_effect(option):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 6)), rng.normal(size=150)
    usual = {"lambda0": 0.01, "lambda1": 0.002, "B": 2}
    assert LinearRuleRegression(**usual | option).fit(X, y).terms_ != LinearRuleRegression(**usual).fit(X, y).terms_


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (LinearRuleRegression, {"quantile": 0.5}, "quantile has no effect"),
        (LinearRuleRegression, {"loss": "quantile", "overestimation_punishment_factor": 2}, "factor has no effect"),
        (LinearRuleRegression, {"loss": "quantile", "quantile": 90}, "write 0.9"),
        (LinearRuleRegression, {"loss": "quantile", "quantile": [0.5, 0.5]}, "twice"),
        (LinearRuleRegression, {"lambda0": "auto", "lambda1": 0.5}, "lambda1 is chosen"),
        (LogisticRuleRegression, {"min_ratio": 0.8, "sensitive_cols": [0]}, "needs fairness"),
        (LogisticRuleRegression, {"fairness": "demographic_parity"}, "is required"),
    ],
)
def test_options_that_would_be_ignored_are_refused(kind, options, message):
    with pytest.raises(ConfigError, match=message):
        kind(**options).fit(np.eye(4), [0, 1, 0, 1])
