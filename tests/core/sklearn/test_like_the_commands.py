"""The classes give the commands' answer from any data frame, and save a model that the commands accept."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from command_line import explanation, predict, run, train
from numpy.testing import assert_allclose, assert_array_equal
from samples import shops
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from writers import each_library

import linfit
from linfit import (
    DemographicParityClassifier,
    FeatureBinarizer,
    ImbalancedLinearRegression,
    LADRegression,
    LinearRuleRegression,
    LinfitWarning,
    LogisticRuleRegression,
)
from linfit.model.record import Record
from linfit.models.base.errors import ConfigError, DataError

pytestmark = pytest.mark.usefixtures("folder")

SHOPS = shops()
X = SHOPS.drop(columns=["y", "won"])
MODELS = {
    "QuantileRegression": {"quantile": [0.2, 0.7]},
    "ImbalancedLinearRegression": {"overestimation_punishment_factor": 3},
    "DeadZoneRegressor": {"threshold": 1},
    "LowessRegression": {"sigma": 500},
    "LinearRuleRegression": {"useOrd": True},
    "LogisticRuleRegression": {},
    "DemographicParityClassifier": {"covariance_threshold": 0.05, "sensitive_cols": ["town"]},
}


@each_library
def test_columns_are_matched_by_name(frame):
    a, b = [1, 2, 3, 4, 5], [1, 0, 4, 2, 2]
    model = LADRegression().fit(frame({"a": a, "b": b}), [11, 20, 34, 42, 52])
    assert list(model.feature_names_in_) == ["a", "b"]
    for predictor in (model, model.model_):
        assert_allclose(predictor.predict(frame({"b": b, "note": list("vwxyz"), "a": a})), [11, 20, 34, 42, 52])
    with pytest.raises(DataError, match="no column 'a'"):
        model.predict(frame({"b": b, "c": a}))


@each_library
@pytest.mark.parametrize("series", [pl.Series, pa.array, lambda values: pa.chunked_array([values])])
def test_text_and_sensitive_columns_fit_as_in_pandas(frame, series):
    columns, weights = X[["price", "town"]].to_dict("list"), list(range(1, len(X) + 1))
    model = DemographicParityClassifier(0.01, ["town"], train_sensitive_cols=True)
    expected = clone(model).fit(pd.DataFrame(columns), SHOPS.won, weights)
    model.fit(frame(columns), series(SHOPS.won.tolist()), series(weights))
    assert_array_equal(model.predict_proba(frame(columns)), expected.predict_proba(X))
    assert model.group_rates_ == expected.group_rates_


@pytest.mark.parametrize("values", [pd.Categorical(["a", "A", "b"]), ["02134", "10001", "94105"]], ids=str)
def test_declared_levels_and_codes_stay_apart(values):
    table = pd.DataFrame({"g": values})
    assert_allclose(LADRegression().fit(table, [5, 1, 3]).predict(table), [5, 1, 3])


@pytest.mark.parametrize(
    ("data", "categorical"),
    [
        (pd.DataFrame({"g": [1, 2, 3]}), "g"),
        (pl.DataFrame({"g": ["a", "A", "b"]}), [0]),
        (np.array([[1.0], [2.0], [3.0]]), [0]),
        ([["a"], ["b"], ["c"]], [-1]),
    ],
)
def test_categorical_by_name_or_position(data, categorical):
    assert_allclose(LADRegression(categorical=categorical).fit(data, [5, 1, 3]).predict(data), [5, 1, 3])
    with pytest.raises(ConfigError, match="categorical names 'other'"):
        LADRegression(categorical="other").fit(data, [5, 1, 3])


@pytest.mark.parametrize("name", MODELS)
def test_the_saved_model_is_the_commands_own(name):
    model = getattr(linfit, name)(**MODELS[name], random_state=3)
    table = X.assign(y=SHOPS.won if hasattr(model, "predict_proba") else SHOPS.y, w=np.arange(len(X)) % 3 + 1)
    train(table, name, MODELS[name], {"weight": "w"}, seed=3)
    model.fit(X, table.y, sample_weight=table.w).save("class.pkl")
    assert explanation("class.pkl") == explanation("model.pkl")
    for command in ("predict", "evaluate"):
        assert run(command, "class.pkl", "data.csv").out == run(command, "model.pkl", "data.csv").out
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), linfit.load("model.pkl").predict(X))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_an_arrays_terms_are_measured_as_a_files(order, weighted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal([0, 5, 1e9], [1, 2, 3], (1500, 3)), columns=["x0", "x1", "x2"])
    table = table.assign(y=table.x0 + table.x1 + rng.normal(size=1500), w=rng.integers(1, 2 + 3 * weighted, 1500))
    train(table, "LADRegression", data={"weight": "w"})
    matrix = np.array(table.iloc[:, :3], order=order)
    LADRegression().fit(matrix, table.y, table.w if weighted else None).save("class.pkl")
    ours, theirs = (pd.DataFrame(explanation(path)["terms"]) for path in ("class.pkl", "model.pkl"))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)
    assert linfit.load("class.pkl").predictor.encoder.features == linfit.load("model.pkl").predictor.encoder.features


@pytest.mark.parametrize("emptied", [False, True], ids=["a class's record", "no record or certificate"])
def test_every_command_takes_a_model_without_config_or_scores(emptied):
    table = SHOPS.rename(columns={"y": "sales"})
    table.to_csv("data.csv", index=False)
    fitted = LADRegression().fit(X, table.sales)
    model, predictor = fitted.model_, fitted.model_.predictor
    if emptied:
        pooled = replace(predictor.pooled, objective=None, gap=None)
        model = linfit.Model(replace(predictor, pooled=pooled, baseline=()), Record())
    model.save("model.pkl")
    assert "sales" in repr(model)
    assert "Importance" in run("explain").out
    assert_allclose(predict(X, "--reasons", "1").frame.prediction, fitted.predict(X))
    metrics = run("evaluate", "model.pkl", "data.csv", "--json").json["metrics"]
    assert metrics["r2"] == pytest.approx(r2_score(table.sales, fitted.predict(X)))
    assert "r2" in run("evaluate", "model.pkl", "data.csv").out
    assert "None" not in run("export", "model.pkl", "--dialect", "sqlite", "--verify", "data.csv").out
    run("report", "model.pkl", "data.csv", "-o", "report.html")
    assert not re.search("None(?! to note)", Path("report.html").read_text(encoding="utf-8").partition("<img")[0])


def test_the_file_holds_no_level_that_the_table_does_not_show():
    table = pd.DataFrame({"x": np.arange(600.0), "email": [f"user{k % 150}@example.org" for k in range(600)]})
    LinearRuleRegression().fit(table, 1.0 * (table.x > 299)).save("model.pkl")
    assert b"example.org" not in Path("model.pkl").read_bytes()


def test_a_target_named_as_a_feature_gets_another_name():
    table = pd.DataFrame({"Y": [1.0, 2, 3], "x": [1.0, 0, 4]})
    model = LADRegression().fit(table, 2 * table.x, sample_weight=table.Y)
    assert (model.model_.roles.target, model.model_.roles.weight) == ("y_", "weight")
    assert_allclose(model.coef_, [0, 2], atol=1e-9)


@pytest.mark.parametrize("name", ["LADRegression", "LinearRuleRegression"])
def test_surprises_in_new_data_get_the_commands_warnings(name):
    train(X.assign(y=SHOPS.y), name)
    new = X[:3].assign(town=["Hull", "York", "York"], price=[1, 2, None])
    by_command = predict(new)
    model = getattr(linfit, name)().fit(X, SHOPS.y)
    with pytest.warns(LinfitWarning) as caught:
        by_class = model.predict(new)
    assert_allclose(by_class, by_command.frame.prediction)
    assert [str(warning.message) in by_command.err for warning in caught] == [True, True]


def test_an_identifier_is_left_out():
    table = pd.DataFrame({"id": [f"c{k}" for k in range(300)], "x": np.arange(300.0)})
    with pytest.warns(LinfitWarning, match="'id' looks like an identifier"):
        model = LADRegression().fit(table, 2 * table.x)
    assert model.terms_ == ["x"]
    assert_allclose(model.predict(table[["x"]]), 2 * table.x, atol=1e-9)


@each_library
def test_lowess_keeps_its_rows_and_visualize_takes_any_frame(frame):
    columns = {"a": [1.0, 2, 3, 4], "b": [0.0, 5, 2, 7]}
    assert_array_equal(linfit.LowessRegression().fit(frame(columns), [1, 1, 5, 5]).X_, pd.DataFrame(columns))
    model = LinearRuleRegression().fit(FeatureBinarizer().fit_transform(frame(columns)), [1, 1, 5, 5])
    assert model.visualize(frame(columns), features=["b"])[0] == {}


def test_a_blend_refuses_a_missing_value():
    table = pd.DataFrame({"a": [1.0, 2, 3], "b": [2.0, 1, 5]})
    model = linfit.ProbWeightRegression().fit(table, table.mean(axis=1))
    with pytest.raises(DataError, match="position 1: 'b' is missing"):
        model.predict(table.assign(b=[1, None, 1]))


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
@pytest.mark.parametrize("labels", [["no", "Yes"], ["9", "10", "2"], [" b", "a", " C"]], ids=str)
def test_classes_are_in_numpys_order_and_the_file_is_in_the_commands(labels, multi_class):
    y = np.array(labels)[pd.qcut(SHOPS.y, len(labels), labels=False)]
    options = {"covariance_threshold": None, "multi_class": multi_class}
    model = DemographicParityClassifier(**options).fit(X[["price"]], y)
    by_codes = DemographicParityClassifier(**options).fit(X[["price"]], np.unique(y, return_inverse=True)[1])
    assert_array_equal(model.classes_, np.unique(y))
    assert_array_equal(model.predict(X), model.classes_[by_codes.predict(X)])
    assert_allclose(model.coef_, by_codes.coef_, atol=1e-5)
    assert_allclose(model.decision_function(X), by_codes.decision_function(X), atol=1e-4)
    trained = train(X[["price"]].assign(y=y), "DemographicParityClassifier", options).json
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(trained["metrics"]["train"]["log_loss"])
    model.save("class.pkl")
    assert list(run("predict", "class.pkl", "data.csv").frame) == list(predict(X).frame)


def test_coefficients_follow_the_inputs_order():
    table = pd.DataFrame({"flag": ["u", "v", "v", "u", "v"], "a": [1.0, 2, 3, 4, 5]})
    selector = SelectFromModel(ImbalancedLinearRegression(), max_features=1).fit(table, 10 * table.a)
    assert list(selector.get_feature_names_out()) == ["a"]
    terms = LADRegression().fit(X[["town", "stock", "price"]], SHOPS.y).terms_
    assert terms == ["town == York", "town == St. Mary's", "stock", "stock is missing", "price"]


def test_a_pipeline_with_the_binarizer_takes_set_output():
    pipeline = make_pipeline(FeatureBinarizer(), LogisticRuleRegression())
    expected = clone(pipeline).fit(X, SHOPS.won).predict(X)
    assert_array_equal(pipeline.set_output(transform="pandas").fit(X, SHOPS.won).predict(X), expected)
    with pytest.raises(ConfigError, match="Fit it on the raw data"):
        pipeline[-1].save("model.pkl")


@pytest.mark.parametrize("model", [linfit.QuantileRegression(), LinearRuleRegression(loss="quantile")], ids=repr)
@pytest.mark.parametrize(("quantile", "name"), [(0.9, "prediction"), ([0.9], "q0.9")])
def test_only_a_listed_quantile_is_named(model, quantile, name):
    fitted = clone(model).set_params(quantile=quantile).fit(X, SHOPS.y)
    assert fitted.model_.columns == [output.name for output in fitted.fit_.outputs] == [name]


def test_random_state_seeds_the_folds():
    def scores(seed):
        return [row["score"] for row in LinearRuleRegression("auto", random_state=seed).fit(X, SHOPS.y).fit_.path]

    assert scores(1) == scores(1) != scores(2)
    assert scores(np.random.RandomState(0)) == scores(np.random.RandomState(0))
