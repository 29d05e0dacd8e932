import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import coefficients, explanation, predict, run, train
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx
from samples import add_up, line, shops

import linfit

pytestmark = pytest.mark.usefixtures("folder")

SMALL_PENALTY = {"lambda0": 0.005, "lambda1": 0.001}
MODELS = [
    ("LADRegression", {}),
    ("ImbalancedLinearRegression", {"fit_intercept": False}),
    ("LinearRuleRegression", SMALL_PENALTY),
    ("LinearRuleRegression", SMALL_PENALTY | {"useOrd": True}),
    ("LogisticRuleRegression", {"useOrd": True}),
]


def awkward_rows(explained, seed):
    """New rows with missing values everywhere, unseen levels, and values exactly on the cut points."""
    rng = np.random.default_rng(seed)
    rows = shops(60, seed + 1).drop(columns=["y", "won"]).astype(object)
    for name in rows:
        cuts = [test["value"] for term in explained["terms"] for test in term["conditions"] if test["column"] == name]
        odd = [None, *cuts, *(["Hull"] if name in ("town", "garage") else [])]
        rows[name] = [odd[rng.integers(len(odd))] if rng.random() < 0.5 else cell for cell in rows[name]]
    return rows.assign(id=1)


@pytest.mark.parametrize(("estimator", "params"), MODELS)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_the_table_is_the_model(estimator, params, seed):
    target, other = ("won", "y") if "Logistic" in estimator else ("y", "won")
    train(shops(seed=seed), estimator, params, {"target": target, "exclude": [other]})
    explained = explanation()
    rows = awkward_rows(explained, seed)
    sums = np.array([add_up(explained, row) for _, row in rows.iterrows()])
    predicted = predict(rows).frame
    if target == "won":
        assert_allclose(predicted.p_yes, 1 / (1 + np.exp(-sums)), rtol=0, atol=1e-9)
    else:
        assert_allclose(predicted.prediction, sums, rtol=0, atol=1e-9)


def test_groups_quantiles_and_calibration_add_up_too():
    table = shops(600)
    params = {"quantile": [0.2, 0.5, 0.8], "fit_intercept": False}
    train(table, "QuantileRegression", params, {"exclude": ["won"]}, by=["town"], calibrate=True)
    explained = explanation()
    rows = shops(30, seed=1).replace("York", "Hull")
    for (_, row), predicted in zip(rows.iterrows(), predict(rows).frame.to_numpy(), strict=True):
        group = None if row.town == "Hull" else {"town": row.town}
        assert sorted(add_up(explained, row, name, group) for name in ("q0.2", "q0.5", "q0.8")) == approx(predicted)
    assert len(explained["calibration"]) == 12
    assert "Calibration added" in run("explain").out


def test_importance_and_support_are_of_the_training_rows():
    table = shops(70_000).assign(weight=lambda rows: 1 + rows.index % 3)
    train(table, "ImbalancedLinearRegression", data={"exclude": ["won"], "weight": "weight"})
    terms = explanation()["terms"]
    by_name = {term["term"]: term for term in terms}
    repeated = table.loc[table.index.repeat(table.weight)]
    assert by_name["price"]["importance"] == approx(abs(by_name["price"]["coefficient"]) * repeated.price.std(ddof=0))
    assert by_name["town == York"]["support"] == approx((repeated.town == "York").mean())
    assert by_name["stock is missing"]["support"] == approx(repeated.stock.isna().mean())
    assert terms[0]["term"] == "(intercept)"
    assert [term["importance"] for term in terms[1:]] == sorted((t["importance"] for t in terms[1:]), reverse=True)


def test_the_printed_digits_add_up_where_large_terms_cancel():
    table = line().assign(x=lambda rows: rows.x + 1e7)
    train(table, "LADRegression")
    printed = {cells[0]: float(cells[1]) for cells in map(str.split, run("explain").out.splitlines()[3:5])}
    assert_allclose(printed["(intercept)"] + printed["x"] * table.x, predict(table).frame.prediction, atol=1e-3)


def test_filters_say_what_they_leave_out():
    train(shops(), "LinearRuleRegression", SMALL_PENALTY, {"exclude": ["won"]})
    total = len(coefficients())
    top = run("explain", "--format", "json", "--top", 2)
    assert len(top.json["terms"]) == 3
    assert f"{total - 3} terms left out" in top.err
    assert f"{total - 3} terms left out" in run("explain", "--top", 2).out
    interactions = run("explain", "--format", "json", "--interactions").json["terms"][1:]
    assert interactions
    assert all(len({test["column"] for test in term["conditions"]}) > 1 for term in interactions)


def test_csv_is_exact_unless_a_precision_is_given():
    train(line(), "LADRegression")
    assert list(run("explain", "--format", "csv").frame.coefficient) == list(coefficients().values())
    assert list(run("explain", "--format", "csv", "--precision", 1).frame.coefficient) == [1, 2]


def test_two_bounds_read_as_one_range():
    x = np.tile(np.arange(1, 6), 20)
    train({"x": x, "y": 10.0 * (x == 3)}, "LinearRuleRegression")
    assert coefficients() == approx({"(intercept)": 0, "2 < x <= 3": 10})


@pytest.mark.parametrize("width", [40, 80])
def test_long_rules_wrap_and_lose_nothing(width, monkeypatch):
    table = shops().rename(columns=lambda name: name if name == "y" else f"{name}_as_it_was_last_recorded")
    train(table, "LinearRuleRegression", SMALL_PENALTY)
    monkeypatch.setenv("COLUMNS", str(width))
    out = run("explain").out
    assert max(map(len, out.splitlines())) <= width
    assert "…" not in out


def test_names_and_levels_stay_text():
    table = pd.DataFrame({"[bold]a|b": ["\x1b[31m<b>", "=1+1", "=1+1"] * 5, "=SUM(A1)": range(15), "y": range(15)})
    train(table, "LADRegression")
    outputs = {layout: run("explain", "--format", layout) for layout in ("table", "csv", "json", "markdown")}
    assert all("\x1b" not in done.out + done.err for done in outputs.values())
    assert "[bold]a|b == \\x1b[31m<b>" in outputs["table"].out
    assert "\\[bold\\]a\\|b" in outputs["markdown"].out
    assert "<b>" not in outputs["markdown"].out
    assert "'=SUM(A1)" in [row[0] for row in outputs["csv"].rows]
    assert "\x1b" not in run("train", "config.yaml").out


def test_lowess_shows_its_settings_and_curves():
    train(line(), "LowessRegression", {"sigma": 0.5})
    explained = explanation()
    (curve,) = explained["curves"]
    assert (explained["terms"], explained["settings"]["sigma"]) == ([], 0.5)
    assert_allclose(curve["y"], predict({"x": curve["x"]}).frame.prediction)
    assert "Along x" in run("explain").out
    assert run("explain", "--format", "csv").rows[0] == ["column", "x", "y"]
    run("explain", "--top", 1, code=2)


def test_the_model_is_model_pkl_by_default():
    assert "model.pkl" in run("explain", code=3).err
    assert not Path("model.pkl").exists()


def test_curves_hold_the_other_features_at_typical_values():
    train({"x": [1, 2, 9], "shop": list("abb"), "y": [1, 5, 20]}, "LowessRegression", {"sigma": 9})
    x, shop = explanation()["curves"]
    assert (x["x"][0], x["x"][-1], len(x["x"]), shop["x"]) == (1, 9, 101, ["b", "a"])
    assert x["y"] == pytest.approx(list(predict({"x": x["x"], "shop": "b"}).frame.prediction))
    assert shop["y"] == pytest.approx(list(predict({"x": 2, "shop": shop["x"]}).frame.prediction))


def test_curves_of_more_features_than_one_call_takes():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 210))).add_prefix("x")
    train(table.assign(y=range(5)), "LowessRegression", {"sigma": 99})
    curves = linfit.load("model.pkl").explain()["curves"]
    assert [curve["column"] for curve in curves] == list(table)
    for curve in (curves[0], curves[-1]):
        rows = {**table.median(), curve["column"]: curve["x"]}
        assert curve["y"] == approx(list(predict(rows).frame.prediction))


def test_people_see_fill_values_only_where_training_had_missing_values():
    train(shops(), "LADRegression", data={"exclude": ["won"]})
    for layout in ("table", "markdown"):
        assert re.search(r"filled in: stock = [\d.]+$", run("explain", "--format", layout).out, re.MULTILINE)
    assert "price = " in run("explain", "--format", "csv").err
    assert "price" in explanation()["fill"]


def test_with_a_log_link_the_printed_relativities_multiply_to_the_prediction():
    table = shops()[["town", "day", "y"]].assign(y=lambda rows: rows.y + 10)
    train(table, "LinearRegression", {"loss": "poisson"})
    terms = run("explain", "--format", "csv").frame
    assert list(terms.relativity) == approx(list(np.exp(terms.coefficient)), rel=1e-9, abs=0)
    assert "| Relativity |" in run("explain", "--format", "markdown").out
    cells = [re.split("  +", line) for line in run("explain").out.splitlines()[3 : 3 + len(terms)]]
    printed = {term: float(relativity) for term, _, relativity, *_ in cells}
    days = (pd.to_datetime(table.day) - pd.Timestamp(0)).dt.days
    towns = [printed.get(f"town == {town}", 1.0) for town in table.town]
    product = printed["(intercept)"] * printed["day (days since 1970-01-01)"] ** days * towns
    assert_allclose(product, predict(table).frame.prediction, rtol=1e-4)
