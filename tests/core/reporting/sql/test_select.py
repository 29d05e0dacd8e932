"""The SELECT against `predict`, for each shape of model."""

import math
from itertools import combinations

import numpy as np
import pytest
from command_line import train
from handmade_models import fit_of, rule, save_model
from sql_engines import NUMBER, assert_agrees, every_dialect, exported, query, sql_of

from linfit.models.base.terms import Term

pytestmark = [every_dialect, pytest.mark.usefixtures("folder")]

TYPES = {"x": NUMBER, "n": "INTEGER"}


def shops(rows=240):
    random = np.random.default_rng(0)
    x, n = random.normal(size=rows).round(3), random.integers(0, 9, rows)
    shop, region = random.choice(["A", "B", "C", None], rows), random.choice(["north", "south", None], rows)
    y = 3 * x + n + 2 * (shop == "A") + (region == "north") * x + random.normal(size=rows)
    with_missing = [None if index % 17 == 0 else value for index, value in enumerate(x.tolist())]
    return {"x": with_missing, "n": n.tolist(), "shop": shop.tolist(), "region": region.tolist()}, y


def with_surprises(table):
    new = {"x": [None, 1e6, -1e6], "n": [None, 3, None], "shop": ["new", "", " a "], "region": ["east", "NORTH", ""]}
    return {name: table[name] + new[name] for name in table}


@pytest.mark.parametrize(
    ("estimator", "params", "keys"),
    [
        ("QuantileRegression", {"quantile": [0.1, 0.5, 0.9]}, {"by": ["region"], "calibrate": True}),
        ("ImbalancedLinearRegression", {"fit_intercept": False}, {}),
        ("LinearRuleRegression", {"useOrd": True, "lambda0": 0.01}, {"by": ["region"]}),
    ],
)
def test_regressors(dialect, estimator, params, keys):
    table, y = shops()
    train(table | {"y": y}, estimator, params, **keys)
    assert_agrees(dialect, with_surprises(table), TYPES)


@pytest.mark.parametrize(
    ("estimator", "params", "labels"),
    [
        ("LogisticRuleRegression", {"max_rules": 8}, ["it's no", "yes"]),
        ("LogisticRuleRegression", {"max_rules": 2}, ["Maybe", "True"]),
        ("DemographicParityClassifier", {"covariance_threshold": None}, [2, 10, -1]),
        ("DemographicParityClassifier", {"covariance_threshold": None, "multi_class": "ovo"}, ["a", "b", "c"]),
    ],
)
def test_classifiers(dialect, estimator, params, labels):
    table, y = shops()
    train(table | {"y": [labels[k] for k in y.argsort().argsort() * len(labels) // len(y)]}, estimator, params)
    assert_agrees(dialect, with_surprises(table), TYPES)


def test_a_missing_value_in_a_two_valued_column_is_a_third_case(dialect):
    train({"garage": ["yes", "no", None] * 20, "y": [10, 20, 50] * 20}, "LinearRuleRegression")
    rows = assert_agrees(dialect, {"garage": ["yes", "no", None, ""]})
    assert [value for (value,) in rows] == pytest.approx([10, 20, 50, 50])


def test_close_cut_points_are_not_rounded(dialect):
    rates = [0.121, 0.122, 0.123, 0.124]
    train({"rate": rates * 20, "y": [5, 5, 9, 9] * 20}, "LinearRuleRegression")
    for kind in (NUMBER, "REAL", "DECIMAL(9, 4)", "TEXT"):
        rows = assert_agrees(dialect, {"rate": rates}, {"rate": kind})
        assert [value for (value,) in rows] == pytest.approx([5, 5, 9, 9])


def test_a_value_one_step_above_a_cut_point_is_above_it(dialect):
    random = np.random.default_rng(1)
    # SQLite 3.40 reads the first two one step off.
    cuts = [
        0.002877,
        0.005754,
        1e22,
        2.0**62,
        *(random.normal(size=60) * 10.0 ** random.integers(-30, 30, 60)).tolist(),
    ]
    save_model({"x": "number"}, fit_of([rule(1.0, ("x", "<=", cut)) for cut in cuts]))
    assert_agrees(dialect, {"x": [*cuts, *(math.nextafter(cut, math.inf) for cut in cuts)]}, TYPES)


def test_whole_numbers_do_not_use_integer_arithmetic(dialect):
    save_model({"n": "number"}, fit_of([Term(3.0), Term(2.0**40, column="n")]), fill={"n": 2.0**40})
    assert_agrees(dialect, {"n": [2**31 - 1, 1, None]}, TYPES)


def test_a_model_with_no_terms_needs_no_column(dialect):
    save_model({"x": "number"}, fit_of([Term(4.0), Term(0.0, column="x")]))
    assert exported(dialect, {"other": ["a", "b"]}) == (["prediction"], [(4.0,), (4.0,)])


@pytest.mark.parametrize("count", [2, 3, 4, 9, 600])
def test_crossing_and_tied_quantiles_come_out_sorted(dialect, count):
    lines = {f"q0.{k + 1}": [Term(float(k)), Term(-float(k * k % 5), column="x")] for k in range(count)}
    save_model({"x": "number"}, fit_of(lines, "sorted"), fill={"x": 0.0})
    assert_agrees(dialect, {"x": np.arange(-4, 4, 0.25).tolist()}, TYPES)


@pytest.mark.parametrize(("link", "classes"), [("logistic", "ab"), ("ovr", "abcd"), ("ovo", "abc")])
def test_ties_and_extreme_odds(dialect, link, classes):
    count = len(classes) if link == "ovr" else len(list(combinations(classes, 2)))
    sums = {f"sum {k}": [Term([1.0, 1.3, 1.3, -2.0][k], column="x")] for k in range(count)}
    save_model({"x": "number"}, fit_of(sums, link), classes=tuple(classes), fill={"x": 0.0})
    sizes = [0.0, 1e-18, 0.3, 19.0, 21.0, 30.0, 36.9, 41.0, 400.0, 720.0, 800.0, 1e9, 1e200]
    assert_agrees(dialect, {"x": [*sizes, *(-size for size in sizes)]}, TYPES)


def test_true_and_false_classes_are_booleans(dialect):
    save_model({"x": "number"}, fit_of([Term(1.0, column="x")], "logistic"), ("false", "true"), fill={"x": 0.0})
    assert [row[0] for row in exported(dialect, {"x": [-1, 1]})[1]] == [False, True]


def test_long_sums_many_levels_and_many_groups_stay_within_the_engines_limits(dialect):
    items, stores = [f"item {k}" for k in range(1000)], [f"store {k}" for k in range(500)]
    terms = [rule(float(k), ("item", "==", item)) for k, item in enumerate(items)]
    terms += [rule(0.5, *(("item", "!=", item) for item in items))]
    terms += [rule(1 / (k + 1), ("x", ">", float(k))) for k in range(1100)]
    groups = {(store,): fit_of([Term(float(k)), Term(0.5, column="x")]) for k, store in enumerate(stores)}
    save_model({"x": "number", "item": items, "store": stores}, fit_of(terms), by=["store"], groups=groups)
    table = {"x": [3, 1050, 7, 2], "item": ["ITEM 999", "new", None, "item 1"], "store": [None, "", "x", "Store 499"]}
    assert_agrees(dialect, table, TYPES)


def test_the_select_can_stand_in_a_larger_statement(dialect):
    save_model({"x": "number"}, fit_of([Term(2.0, column="x")]), fill={"x": 0.0})
    sql = sql_of(dialect)
    assert query(dialect, f"SELECT sum(prediction) FROM ({sql}) AS p", {"x": [1, 2]})[1] == [(6.0,)]
