"""The rule models' own methods, on raw data and on FeatureBinarizer's output."""

import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
from mixed_table import holds, mixed_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from linfit import FeatureBinarizer, LinearRuleRegression, LogisticRuleRegression
from linfit.models.base.errors import ConfigError, DataError

X, y = mixed_table(0)
NEW, _ = mixed_table(1)
COSTS = (0.004, 0.001)


@pytest.fixture
def pyplot():
    matplotlib.use("Agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


def rule_holds(rule, table):
    """Evaluate a rule from its words alone."""
    tests = []
    for phrase in rule.split(" AND "):
        if match := re.fullmatch(r"(\S+) < (\w+) <= (\S+)", phrase):
            tests += [(match[2], ">", match[1]), (match[2], "<=", match[3])]
        elif match := re.fullmatch(r"(\w+) not in \((.*)\)", phrase):
            tests += [(match[1], "!=", level) for level in match[2].split(", ")]
        else:
            tests.append(re.fullmatch(r"(\w+) (<=|>|==|!=|is missing|is not missing) ?(.*)", phrase).groups())
    return np.all([holds(table[name], op, value) for name, op, value in tests], axis=0)


def added_up(explanation, table, numbers=()):
    def basis(rule):
        return 1.0 if rule == "(intercept)" else numbers[rule] if rule in numbers else rule_holds(rule, table)

    return sum(row.coefficient * basis(row.rule) for row in explanation.itertuples())


@pytest.mark.parametrize("options", [{}, {"negations": True}, {"numThresh": 30, "threshStr": True}], ids=str)
def test_the_table_of_a_binarized_fit_adds_up_on_the_original_columns(options):
    binarizer = FeatureBinarizer(returnOrd=True, **options).fit(X)
    binary, standard = binarizer.transform(X)
    model = LinearRuleRegression(*COSTS, useOrd=True).fit(binary, y, standard)
    binary, standard = binarizer.transform(NEW)
    table = model.explain()
    assert "size" in set(table.rule)
    assert_allclose(added_up(table, NEW, standard), model.predict(binary, standard), atol=1e-9)
    assert_array_equal(model.predict(binary.iloc[:, ::-1], standard.iloc[:, ::-1]), model.predict(binary, standard))


def test_the_table_of_a_classifier_adds_up_to_the_log_odds():
    model = LogisticRuleRegression().fit(X, y > y.median())
    assert_allclose(added_up(model.explain(), NEW), model.decision_function(NEW), atol=1e-9)


def test_binarized_and_raw_data_give_the_same_fit():
    columns = ["size", "age", "shop", "lift", "day"]
    binarizer = FeatureBinarizer(numThresh=15).fit(X[columns])
    binarized = LinearRuleRegression(*COSTS).fit(binarizer.transform(X), y)
    raw = LinearRuleRegression(*COSTS, numThresh=15).fit(X[columns], y)
    assert_allclose(binarized.predict(binarizer.transform(NEW)), raw.predict(NEW), atol=1e-8)


def test_hand_made_columns_with_aix360s_heading_for_missing_values():
    age = X.age.to_numpy()
    columns = {("age", ">", 20.5): age > 20.5, ("age", "==", "NaN"): np.isnan(age), ("age", "<=", 40): age <= 40}
    target = 5.0 * np.isnan(age) + 2.0 * (age > 40)
    model = LinearRuleRegression(*COSTS).fit(pd.DataFrame(columns), target)
    assert_allclose(added_up(model.explain(), X), target, atol=1e-9)


def test_conjunctions_are_the_rules_of_the_table():
    binary, standard = FeatureBinarizer(returnOrd=True).fit_transform(X)
    model = LinearRuleRegression(*COSTS, useOrd=True).fit(binary, y, standard)
    conjunctions = model.compute_conjunctions(binary)
    assert list(conjunctions) == [rule for rule in model.explain().rule[1:] if rule not in standard]
    assert conjunctions.index.equals(X.index)
    for rule, column in conjunctions.items():
        assert_array_equal(column, rule_holds(rule, X))


def test_explain_filters_and_rounds():
    model = LinearRuleRegression(*COSTS).fit(X, y)
    whole = model.explain()
    assert list(whole)[:2] == ["rule", "coefficient"]
    assert whole.importance[1:].is_monotonic_decreasing
    assert model.explain(3).equals(whole[:4])
    assert list(model.explain(highDegOnly=True).rule) == [
        "(intercept)",
        *filter(re.compile(" AND ").search, whole.rule),
    ]
    assert model.explain(prec=1).rule.equals(whole.rule)
    assert_array_equal(model.explain(prec=1).coefficient, whole.coefficient.round(1))


def test_several_classes_have_a_table_and_a_curve_each(pyplot):
    model = LogisticRuleRegression().fit(X, pd.qcut(y, 3, ["low", "mid", "top"]).astype(str))
    sums = [added_up(table, NEW) for _, table in model.explain().groupby("output")]
    assert_allclose(np.column_stack(sums), model.decision_function(NEW), atol=1e-9)
    figure = next(iter(model.visualize(X)[0].values()))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["low", "mid", "top"]


@pytest.mark.parametrize("binarized", [False, True])
def test_visualize_draws_the_true_effects_in_the_original_units(pyplot, binarized):
    binarizer = FeatureBinarizer(returnOrd=True).fit(X) if binarized else None
    effects = {
        "size": X["size"] / 10,
        "age": X.age.fillna(80) / 20,
        "shop": 2.0 * (X.shop == "east"),
        "garden": X.garden,
    }
    model = LinearRuleRegression(*COSTS, useOrd=True).fit(
        binarizer.transform(X) if binarized else X, sum(effects.values())
    )
    figures, variances = model.visualize(X, binarizer)
    assert list(figures)[:4] == list(variances.index)[:4] == list(effects)
    assert_allclose(variances[:4], [np.var(effect) for effect in effects.values()], rtol=1e-6)
    line = figures["size"].axes[0].lines[0]
    assert_allclose(line.get_ydata(), (line.get_xdata() - X["size"].mean()) / 10, atol=1e-6)
    assert list(model.visualize(X, binarizer, ["shop", "age"])[0]) == ["age", "shop"]
    with pytest.raises(ConfigError, match="Did you mean 'size'"):
        model.visualize(X, binarizer, ["sise"])


def test_a_pipeline_carries_both_of_the_binarizers_outputs():
    pipeline = make_pipeline(FeatureBinarizer(returnOrd=True), LinearRuleRegression(*COSTS, useOrd=True))
    search = GridSearchCV(pipeline, {"featurebinarizer__numThresh": [2, 9]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"featurebinarizer__numThresh": 9}
    assert search.best_score_ > 0.9


def test_mismatched_inputs_are_refused():
    binary, standard = FeatureBinarizer(returnOrd=True).fit_transform(X)
    model = LinearRuleRegression(*COSTS, useOrd=True).fit(binary, y, standard)
    calls = {
        "needs Xstd to predict": lambda: model.predict(binary),
        "same binarizer": lambda: model.predict(X),
        "X lacks": lambda: model.predict(binary.iloc[:, 1:], standard),
        "only 0 and 1": lambda: model.predict(binary * 2, standard),
        "inconsistent numbers": lambda: model.predict(binary, standard[:5]),
        "needs the binarizer": lambda: model.visualize(X),
        "useOrd needs Xstd": lambda: LinearRuleRegression(useOrd=True).fit(binary, y),
        "sample_weight=": lambda: LinearRuleRegression().fit(X, y, np.ones(len(y))),
        "fitted on raw data": lambda: LinearRuleRegression().fit(X, y).predict(binary),
    }
    for message, call in calls.items():
        with pytest.raises(DataError, match=message):
            call()
