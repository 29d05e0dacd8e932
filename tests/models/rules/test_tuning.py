"""The choices that a rule model makes itself: its penalty, how far to debias, and the fairness threshold."""

import warnings

import numpy as np
import pandas as pd
import pytest
from rule_twin import small_table
from samples import ratio_of

from linfit import LinearRuleRegression, LogisticRuleRegression
from linfit.models.base.errors import DataError, LinfitWarning
from linfit.models.base.threads import own_threads
from linfit.models.rules.estimators import RECOMMENDED


def test_the_path_marks_a_choice_that_reproduces_the_model():
    table, y = small_table(0, rows=500)
    model = LinearRuleRegression(**RECOMMENDED).fit(table, y)
    path, chosen = pd.DataFrame(model.fit_.path), model.fit_.chosen
    (row,) = path[path.chosen].itertuples()
    assert (row.lambda0, row.debias) == (chosen["lambda0"], chosen["debias"])
    assert chosen["lambda1"] == pytest.approx(chosen["lambda0"] / 5)
    assert path.terms.is_monotonic_increasing
    assert row.terms <= path.terms[path.score.idxmax()]
    assert row.score == pytest.approx(model.score(*small_table(1, rows=5000)), abs=0.08)
    again = LinearRuleRegression(**RECOMMENDED | dict(chosen)).fit(table, y)
    np.testing.assert_array_equal(again.predict(table), model.predict(table))


def test_noise_gets_no_table_and_no_score():
    rng = np.random.default_rng(0)
    with pytest.warns(LinfitWarning, match="No term"):
        model = LinearRuleRegression("auto").fit(rng.normal(size=(300, 8)), rng.normal(size=300))
    assert max(row["score"] for row in model.fit_.path) < 0.01


def test_auto_beats_a_penalty_that_is_too_low_with_a_shorter_table():
    table, y = small_table(2, rows=200)
    auto, light = LinearRuleRegression("auto").fit(table, y), LinearRuleRegression(0.002, 0.0004).fit(table, y)
    assert len(auto.coef_) < len(light.coef_) / 3
    assert auto.score(*small_table(3, rows=3000)) > light.score(*small_table(3, rows=3000)) + 0.1


@pytest.mark.filterwarnings("ignore:No term")
@pytest.mark.parametrize("max_rules", [0, 3])
def test_auto_keeps_to_max_rules(max_rules):
    model = LinearRuleRegression("auto", max_rules=max_rules).fit(*small_table(0, rows=300))
    assert len(model.coef_) == max_rules


def test_an_outer_quantile_does_not_run_away_on_few_rows():
    model = LinearRuleRegression("auto", loss="quantile", quantile=0.02, min_support=0.2).fit(*small_table(0, rows=300))
    assert min(row["score"] for row in model.fit_.path) > -1


def test_a_given_debias_is_kept():
    table, y = small_table(0, rows=200)
    assert LogisticRuleRegression("auto", debias=False).fit(table, y > 0).fit_.chosen["debias"] == 0


@pytest.mark.filterwarnings("ignore:.*No term")
def test_a_class_with_one_row_does_not_stop_the_folds():
    table, y = small_table(0, rows=100)
    labels = np.where(np.arange(100) == 0, 2, y > 0)
    assert np.isfinite(LogisticRuleRegression("auto").fit(table, labels).predict_proba(table)).all()


def test_too_few_rows_are_refused():
    with pytest.raises(DataError, match="at least 5 rows"):
        LinearRuleRegression("auto").fit(np.eye(4), np.arange(4))


@pytest.mark.parametrize("options", [{}, {"max_rules": 5, "useOrd": True}, {"lambda0": "auto", "max_conditions": 2}])
@pytest.mark.parametrize("fairness", ["demographic_parity", "equal_opportunity"])
def test_the_saved_model_reaches_min_ratio(fairness, options):
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 700)
    table = pd.DataFrame({"proxy": group + 0.7 * rng.normal(size=700), "skill": rng.normal(size=700), "group": group})
    y = (1.5 * table.proxy + 1.5 * table.skill + rng.logistic(size=700) > 1).astype(int)
    rows = y == 1 if fairness == "equal_opportunity" else y >= 0

    def ratio(model):
        return ratio_of(model.predict(table)[rows], group[rows])

    shared = {"sensitive_cols": ["group"], "positive_target": 1, **options}
    model = LogisticRuleRegression(fairness=fairness, min_ratio=0.92, **shared).fit(table, y)
    assert ratio(LogisticRuleRegression(**shared).fit(table, y)) < 0.92 <= ratio(model)
    assert model.score(table, y) > 0.65


def test_copies_of_a_row_do_not_pass_for_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4)).repeat(5, axis=0), rng.normal(size=100).repeat(5)
    with warnings.catch_warnings(action="ignore"):
        model = LinearRuleRegression("auto").fit(X, y)
    assert len(model.coef_) <= 3


def test_a_large_fit_that_goes_on_from_a_fold_is_as_good_as_a_fresh_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 3))
    y = X[:, 0] * (X[:, 1] > 0) + rng.normal(size=len(X))
    resumed = LinearRuleRegression("auto").fit(X, y)
    fresh = LinearRuleRegression(**resumed.fit_.chosen).fit(X, y)
    assert resumed.objective_ == pytest.approx(fresh.objective_, rel=2e-3)


def test_folds_and_quantiles_fitted_side_by_side_give_the_table_of_one_thread():
    table, y = small_table(0, rows=2500)
    outputs = []
    for threads in (1, 3):
        with own_threads(threads):
            model = LinearRuleRegression(lambda0="auto", loss="quantile", quantile=(0.2, 0.8), max_rules=20)
            outputs.append(model.fit(table, y).fit_.outputs)
    assert outputs[0] == outputs[1]
