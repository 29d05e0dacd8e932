import numpy as np
import pandas as pd
import pytest
from command_line import predict, run, train
from handmade_models import fit_of, rule, save_model, save_with
from numpy.testing import assert_allclose

import linfit
from linfit.models.base.terms import Condition, Term

pytestmark = pytest.mark.usefixtures("folder")


def reasons(done, row):
    found = done.frame.iloc[row]
    pairs = zip(found.filter(like="reason_"), found.filter(like="effect_"), strict=True)
    return [(text, pytest.approx(effect)) for text, effect in pairs if isinstance(text, str)]


def credit_model(form="rules"):
    terms = [
        Term(0.0),
        rule(-2.0, ("income", ">", 59), mean=-1.0),
        rule(-1.0, ("income", ">", 20), mean=-0.75),
        rule(3.0, ("income", "<=", 30), ("job", "==", "temp"), mean=0.5),
        rule(0.4, ("job", "==", "temp"), mean=0.1),
    ]
    fit = fit_of({"bad": terms}, "logistic")
    model = save_model(
        {"income": "number", "job": ["temp", "fixed"]}, fit, ["a good one", "bad"], fill={"job": "fixed"}
    )
    save_with(model, form=form)


APPLICANTS = {"income": [25, 100, None], "job": ["temp", "fixed", "temp"]}


def test_toward_keeps_only_what_pushed_that_way():
    credit_model()
    done = predict(APPLICANTS, "--reasons", 4, "--toward", "BAD")
    assert reasons(done, 0) == [("income <= 30 AND job == temp", 2.5), ("NOT (income > 59)", 1), ("job == temp", 0.3)]
    assert reasons(done, 1) == []
    assert reasons(predict(APPLICANTS, "--reasons", 4, "--toward", "a good one"), 0) == [("income > 20", -0.25)]


def test_a_favourable_level_is_never_blamed_for_not_being_another():
    train({"job": list("aaabbc") * 10, "y": [0, 0, 0, 10, 10, 7] * 10}, "LinearRegression")
    done = predict({"job": ["a", "c"]}, "--reasons", 2, "--toward", "low")
    assert (reasons(done, 0), reasons(done, 1)) == ([("job == a", -4.5)], [])


def test_a_missing_value_is_one_reason_and_is_called_missing():
    credit_model()
    assert reasons(predict(APPLICANTS, "--reasons", 4), 2) == [("income is missing", 1.25), ("job == temp", 0.3)]


def test_a_filled_number_and_its_missing_term_are_one_reason():
    x = np.where(np.arange(60) % 5, np.arange(60.0), np.nan)
    train({"x": x, "y": np.where(np.isnan(x), 500, 2 * x)}, "LADRegression")
    ((text, effect),) = reasons(predict("x,id\n,1\n", "--reasons", 2), 0)
    assert (text, effect) == ("x is missing", 500 - np.where(np.isnan(x), 500, 2 * x).mean())


def test_an_additive_table_gives_one_reason_for_each_column_with_its_value():
    credit_model("additive")
    done = predict(APPLICANTS, "--reasons", 4, "--toward", "bad")
    assert reasons(done, 0) == [("income <= 30 AND job == temp", 2.5), ("income == 25", 0.75), ("job == temp", 0.3)]
    assert reasons(done, 2) == [("income is missing", 1.25), ("job == temp", 0.3)]


@pytest.mark.parametrize("estimator", ["LADRegression", "LinearRuleRegression"])
def test_all_the_reasons_both_ways_add_up_to_the_prediction(estimator):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300), "c": rng.choice(list("pqr"), 300)})
    table = table.assign(y=table.a + 3 * (table.b > 0) * (table.c == "p")).mask(
        (rng.random((300, 4)) < 0.1) & [True, True, True, False]
    )
    train(table, estimator)
    high, low = (predict(table, "--reasons", 100, "--toward", way).frame for way in ("high", "low"))
    up, down = high.filter(like="effect_"), low.filter(like="effect_")
    assert up.min(axis=None) > 0 > down.max(axis=None)
    assert_allclose(up.sum(axis=1) + down.sum(axis=1), high.prediction - high.prediction.mean(), atol=1e-6)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_toward_one_of_several_classes(multi_class):
    x = np.arange(90.0)
    params = {"covariance_threshold": None, "multi_class": multi_class}
    train({"x": x, "y": np.repeat(["a", "b", "c"], 30)}, "DemographicParityClassifier", params)
    for label, pushed in (("a", [True, False]), ("c", [False, True])):
        assert predict({"x": [0, 89]}, "--reasons", 1, "--toward", label).frame.reason_1.notna().tolist() == pushed


def test_among_many_levels_none_that_pushes_is_passed_over():
    levels = [f"k{k}" for k in range(80)]
    terms = [Term(k - 60.0, (Condition("c", "==", level),), mean=(k - 60) / 80) for k, level in enumerate(levels)]
    save_model({"c": levels}, fit_of([Term(0.0), *terms]), fill={"c": "k0"})
    assert reasons(predict({"c": ["k5"]}, "--reasons", 2, "--toward", "low"), 0) == [
        ("c == k5", -55 + 55 / 80),
        ("NOT (c == k79)", -19 / 80),
    ]


def test_toward_is_checked():
    credit_model()
    assert "needs --reasons" in predict(APPLICANTS, "--toward", "bad", code=2).err
    assert "'bad'" in run("predict", "model.pkl", "new.csv", "--reasons", 1, "--toward", "baad", code=2).err


def test_many_groups_at_once_get_the_reasons_that_each_gets_alone():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(1010) // 40, "a": rng.normal(size=1010), "c": rng.choice(list("pqr"), 1010)})
    table["y"] = table.a * table.g + rng.normal(size=1010)
    table.loc[::23, "a"] = None
    train(table, "QuantileRegression", {"quantile": [0.1, 0.6]}, by=["g"])
    model, together = linfit.load("model.pkl"), predict(table, "--reasons", 5).frame
    for keys in np.array_split(np.arange(26), 2):
        groups = {key: fit for key, fit in model.predictor.groups.items() if int(key[0]) in keys}
        save_with(model, groups=groups)
        rows = table.g.isin(keys)
        apart = predict(table[rows], "--reasons", 5).frame
        pd.testing.assert_frame_equal(apart, together[rows].reset_index(drop=True), check_dtype=False)
