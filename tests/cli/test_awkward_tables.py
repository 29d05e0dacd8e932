"""Faults that users of other tools have reported, through the command line."""

import math
from pathlib import Path

import numpy as np
import pytest
from command_line import coefficients, explanation, predict, run, train
from pytest import approx
from samples import add_up, shops

pytestmark = pytest.mark.usefixtures("folder")


def test_a_fit_does_not_stop_near_its_start():
    train({"x": [1, 1, 1], "y": [2000, 50000, 900000]}, "LADRegression")
    assert predict({"x": [1]}).frame.prediction[0] == approx(50000, rel=1e-12)


def test_l1_gives_an_exact_zero():
    rows = [(1, 0, 1)] * 4 + [(-1, 0, 0)] * 4 + [(0, 1, 1), (0, -1, 0)]
    params = {"covariance_threshold": None, "fit_intercept": False, "C": 0.5}
    train(dict(zip("aby", zip(*rows, strict=True), strict=True)), "DemographicParityClassifier", params)
    assert coefficients() == {"a": approx(math.log(3)), "b": 0}


def test_the_constant_effect_is_searched():
    train({"x": [1, 2, 3, 4, 5], "y": [3, 6, 9, 12, 80]}, "DeadZoneRegressor", {"effect": "constant", "threshold": 0.5})
    assert 2.875 <= coefficients()["x"] <= 3.125


def test_quantiles_never_cross():
    train({"x": [0, 0, 0, 1, 1, 1], "y": [0, 10, 20, 8, 10, 12]}, "QuantileRegression", {"quantile": [0.1, 0.5, 0.9]})
    assert predict({"x": [2]}).frame.iloc[0].to_dict() == approx({"q0.1": 4, "q0.5": 10, "q0.9": 16})


def test_large_units():
    train({"m1": [1e9, 3e9, 2e9], "m2": [5e9, 1e9, 6e9], "y": [4e9, 1.5e9, 5e9]}, "ProbWeightRegression")
    assert coefficients() == approx({"m1": 0.25, "m2": 0.75})


def test_small_units():
    table = shops().drop(columns="won")
    train(table, "LinearRuleRegression")
    usual = coefficients()
    train(table.assign(y=table.y * 1e-9), "LinearRuleRegression")
    assert {name: value * 1e9 for name, value in coefficients().items()} == approx(usual)


def test_weights_that_underflow():
    train({"x": [0, 1000, 2000], "y": [1, 2, 4]}, "LowessRegression")
    assert predict({"x": [500]}).frame.prediction[0] == approx(1.5)


def test_columns_match_by_name():
    train({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [0, 2, 10, 12]}, "LADRegression")
    _, (kept, value) = predict("b,id,a\n1,007,3\n", "--keep", "id").rows
    assert (kept, float(value)) == ("007", approx(16))


def test_two_exports_joined():
    message = train("x,y\n1,12\nx,y\n2,14\n", "LADRegression", code=3).err
    assert "data.csv:3" in message
    assert "repeated header" in message


def test_semicolons_and_decimal_commas():
    train("x;y\n1,5;3,0\n2,5;5,0\n", "LADRegression")
    assert coefficients()["x"] == approx(2)


def test_a_missing_target_is_dropped_and_said():
    assert "Dropped 1 row" in train("x,y\n1,2\n2,\n3,6\n4,8\n", "LADRegression").err
    assert coefficients()["x"] == approx(2)


def test_a_missing_value_in_a_two_valued_column():
    train({"garage": ["yes", "no", None] * 20, "y": [10, 20, 50] * 20}, "LinearRuleRegression")
    assert list(predict({"garage": ["yes", "no", None], "id": 1}).frame.prediction) == approx([10, 20, 50])


def test_a_missing_value_first_seen_at_predict_time_is_not_a_huge_value():
    x = np.arange(1, 41)
    train({"x": x, "y": 100 * (x > 36)}, "LinearRuleRegression")
    done = predict({"x": [None], "id": 1})
    assert done.frame.prediction[0] == approx(0, abs=1e-9)
    assert "1 row had no " in done.err


def test_the_printed_cut_point_is_the_cut_point():
    rates = [0.121, 0.122, 0.123, 0.124]
    train({"rate": rates * 20, "y": [5, 5, 9, 9] * 20}, "LinearRuleRegression")
    explained = explanation()
    assert [add_up(explained, {"rate": rate}) for rate in rates] == approx([5, 5, 9, 9])
    assert " 0.122 " in run("explain", "--precision", 1).out


def test_the_cap_on_rules_holds():
    x = np.arange(1, 41)
    train({"x": x, "y": (x - 1) // 10}, "LinearRuleRegression", {"max_rules": 2})
    assert 2 <= len(coefficients()) <= 3


def test_rules_predict_without_the_refit():
    table = shops().drop(columns="won")
    train(table, "LinearRuleRegression", {"debias": False})
    assert np.corrcoef(predict(table).frame.prediction, table.y)[0, 1] > 0.9


def test_no_false_success():
    train({"x": [1, 2], "y": [1, 2]}, "LADRegression")
    before = Path("model.pkl").read_bytes()
    Path("data.csv").unlink()
    run("train", "config.yaml", code=3)
    train("x,y\n", "LADRegression", code=3)
    assert Path("model.pkl").read_bytes() == before


def test_memory_is_linear_in_rows(peak_bytes):
    text = "x,y\n" + "0,1\n1,3\n2,5\n3,7\n4,100\n" * 200_000
    peak, _ = peak_bytes(lambda: train(text, "LADRegression"))
    assert coefficients() == approx({"(intercept)": 1, "x": 2})
    assert peak < 200 * 1_000_000
