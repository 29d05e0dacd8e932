"""Baselines, segments, limits, movement and drift, each against a count made by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import evaluate, predict, run, train
from pytest import approx
from samples import FORMAT_1
from sklearn import metrics

import linfit

pytestmark = pytest.mark.usefixtures("folder")


def sales(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z, shop = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    y = 20 + 2 * x + z + 5 * (shop == "a") + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "z": z, "shop": shop, "y": y}).round(3)


def loans(rows=400, seed=0):
    return sales(rows, seed).assign(y=lambda table: np.where(table.y > 23, "bad", "good"))


def as_old(*arguments, **keys):
    train(*arguments, **keys)
    predicted = lambda table: run("predict", "old.pkl", "-", stdin=table.to_csv(index=False)).frame  # noqa: E731
    Path("model.pkl").rename("old.pkl")
    return predicted


LINEAR, LOGISTIC = "ImbalancedLinearRegression", "LogisticRuleRegression"
rmse = metrics.root_mean_squared_error


def test_a_threshold_decides_the_metrics_for_the_baseline_too():
    train(loans(), LOGISTIC, decision={"positive": "bad", "costs": {"false_positive": 1, "false_negative": 5}})
    test = loans(seed=1)
    said, true = predict(test).frame.prediction == "bad", test.y == "bad"
    scores = evaluate(test).json
    assert [scores["metrics"][name] for name in ("precision", "recall", "cost")] == approx(
        [true[said].mean(), said[true].mean(), np.mean((said & ~true) + 5 * (true & ~said))]
    )
    assert (scores["baseline"]["recall"], scores["baseline"]["cost"]) == approx((1, 1 - true.mean()))
    assert scores["confusion"]["false_negative"] == (true & ~said).sum()


def test_with_by_the_constant_is_each_groups_own():
    table, test = sales(), sales(seed=1)
    train(table, LINEAR, by=["shop"])
    means = test.shop.map(table.groupby("shop").y.mean())
    assert evaluate(test).json["baseline"]["rmse"] == approx(rmse(test.y, means))


def test_rows_that_the_baseline_lacks_count_on_neither_side():
    train(sales(), LINEAR)
    test = sales(seed=1).assign(predicted=lambda table: predict(table).frame.prediction)
    # The column has a value only where the model does worst.
    test["last"] = (test.y + 1).where(abs(test.y - test.predicted) > 1)
    both = test.dropna()
    scores = evaluate(test, "--baseline", "last", "--require", "skill.min=0", code=5).json
    assert scores["metrics"]["skill"] == approx(1 - rmse(both.y, both.predicted))
    assert scores["metrics"]["rmse"] == approx(rmse(test.y, test.predicted))
    assert (scores["rows"], scores["against"]["rows"], scores["baseline"]["mae"]) == approx((400, len(both), 1))
    assert (
        "undefined" in evaluate(test.assign(last=None), "--baseline", "last", "--require", "skill.min=-9", code=5).err
    )


def test_against_a_column_quantiles_are_judged_by_their_median():
    train(sales(), "QuantileRegression", {"quantile": [0.1, 0.5, 0.9]})
    test = sales(seed=1).assign(last=lambda table: table.y + 2)
    scores = evaluate(test, "--baseline", "last").json
    assert scores["metrics"]["skill"] == approx(1 - scores["metrics"]["mae"] / 2)
    train(sales(), "QuantileRegression", {"quantile": [0.1, 0.9]})
    assert "median" in evaluate(test, "--baseline", "last", code=2).err


def test_a_classifier_is_compared_with_probabilities_or_with_labels():
    old = as_old(loans().drop(columns="x"), LOGISTIC)
    train(loans(), LOGISTIC)
    test = pd.concat([loans(seed=1), old(loans(seed=1))], axis=1)
    by_model = evaluate(test, "--baseline", "old.pkl").json
    assert by_model["baseline"]["log_loss"] == approx(metrics.log_loss(test.y, test.p_good))
    for column in ("p_bad", "p_good"):
        assert evaluate(test, "--baseline", column).json["baseline"] == approx(by_model["baseline"])
    # The log loss of a wrong label is infinite, so skill goes by errors.
    by_labels = evaluate(test, "--baseline", "prediction").json["metrics"]
    assert by_labels["skill"] == approx(1 - (1 - by_labels["accuracy"]) / np.mean(test.prediction != test.y))
    partial = test.assign(prediction=test.prediction.mask(test.index < 30, "NA"))
    assert evaluate(partial, "--baseline", "prediction").json["against"]["rows"] == len(test) - 30
    assert by_model["movement"]["decisions_changed"] == (predict(test).frame.prediction != test.prediction).sum()
    assert "neither a class nor" in evaluate(test, "--baseline", "x", code=3).err


def test_another_model_reads_its_own_columns_in_its_own_way():
    def coded(seed):
        return sales(seed=seed).assign(z=lambda table: table.z.mask(table.index % 9 == 0, -99))

    old = as_old(coded(0), LINEAR, data={"read": {"missing": [-99]}})
    train(coded(0).drop(columns="shop"), LINEAR)
    test = coded(1)
    scores = evaluate(test, "--baseline", "old.pkl").json
    assert scores["baseline"]["rmse"] == approx(rmse(test.y, old(test).prediction))
    assert scores["metrics"]["rmse"] == approx(rmse(test.y, predict(test).frame.prediction))
    assert "needs 'shop'" in evaluate(test.drop(columns="shop"), "--baseline", "old.pkl", code=3).err
    as_old(sales(), LINEAR, data={"target": "z"})
    train(sales(), LINEAR)
    assert "predicts 'z'" in evaluate(test, "--baseline", "old.pkl", code=2).err


def test_movement_names_the_column_that_changed():
    old = as_old(sales().assign(y=lambda table: table.y + 3 * table.z + 7), LINEAR)
    train(sales(), LINEAR)
    test = sales(seed=1)
    moved, change = evaluate(test, "--baseline", "old.pkl").json["movement"], predict(test).frame - old(test)
    assert [moved["mean"], moved["largest"]] == approx([change.prediction.mean(), change.prediction.abs().max()])
    assert moved["columns"][0] == {"column": "z", "spread": approx(3 * test.z.std(ddof=0))}
    assert all(entry["spread"] < 1e-6 for entry in moved["columns"][1:])


@pytest.mark.parametrize(("table", "estimator"), [(sales, LINEAR), (loans, LOGISTIC)])
def test_each_segment_scores_as_its_rows_alone(table, estimator):
    train(table(), estimator)
    test = table(seed=1).assign(week=lambda rows: pd.Series(rows.index % 3 + 9).where(rows.index % 7 > 0))
    segments = evaluate(test, "--by", "week,shop").json["by"]
    assert [segment["group"]["week"] for segment in segments[::3]] == ["9", "10", "11", None]
    alone = evaluate(test[(test.week == 10) & (test.shop == "b")]).json
    assert segments[4]["rows"] == alone["rows"]
    assert segments[4]["metrics"] == approx(alone["metrics"])
    assert segments[4]["baseline"] == approx(alone["baseline"] | dict.fromkeys({"auc"} & alone["baseline"].keys()))


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("skill.min=0", 0),
        ("r2.min=0.5,r2.max=0.6", 5),
        ("drift.max=0", 5),
        ("auc.min=0", 2),
        ("r2=1", 2),
        ("r2.min=nan", 2),
    ],
)
def test_limits(limit, code):
    train(sales(), LINEAR)
    evaluate(sales(seed=1), "--require", limit, code=code)


def test_a_limit_never_passes_on_nothing():
    train(sales(), LINEAR)
    for table in (sales().drop(columns="y"), sales().assign(y=None), sales()[:0]):
        evaluate(table, "--require", "skill.min=0", code=3)
    evaluate(sales()[:0], "--require", "drift.max=1", code=3)


def test_drift_needs_no_target_and_is_the_stability_index():
    table = sales(2000).assign(w=lambda rows: 1 + rows.index % 3)
    train(table, LINEAR, data={"weight": "w"})
    assert [entry["psi"] for entry in evaluate(table).json["drift"]] == approx([0, 0, 0], abs=1e-12)
    test = table.assign(x=table.x + 1, shop=table.shop.mask(table.index % 8 == 0, "a"))
    for unscored in (test.drop(columns="y"), test.assign(y=None)):
        x, shop, z = evaluate(unscored).json["drift"]
        before, now = (rows.groupby("shop").w.sum() / rows.w.sum() for rows in (table, test))
        assert shop["psi"] == approx(((now - before) * np.log(now / before)).sum())
        assert [(entry["column"], entry["size"]) for entry in (x, z)] == [("x", "large"), ("z", "small")]
    assert {entry["size"] for entry in evaluate(table[:12]).json["drift"]} <= {"too few rows", "small"}


def test_drift_sees_missing_values_and_new_levels():
    train(sales(), LINEAR)
    test = sales().assign(x=lambda rows: rows.x.mask(rows.index % 4 == 0), shop="new")
    shop, x, _ = (entry["largest_change"] for entry in evaluate(test).json["drift"])
    assert (shop, x) == (
        {"band": "(all others)", "training": 0, "now": 1},
        {"band": "(missing)", "training": 0, "now": 0.25},
    )


def test_a_model_of_format_1_says_that_it_has_no_drift():
    rows = pd.read_csv(FORMAT_1 / "rows.csv", dtype=str, keep_default_na=False)
    model = FORMAT_1 / "lad.pkl"
    rows.assign(**{linfit.load(model).roles.target: 1}).to_csv("test.csv", index=False)
    done = run("evaluate", model, "test.csv")
    assert "Drift is not measured" in done.out


def test_a_bare_na_in_a_sensitive_column_must_be_settled():
    train(loans(), "DemographicParityClassifier", {"sensitive_cols": ["shop"], "covariance_threshold": None})
    test = loans().assign(shop=lambda rows: rows.shop.mask(rows.index > 300, "NA"))
    assert "test.csv:303: column 'shop' has 'NA'" in evaluate(test, code=3).err
    for setting, group in [("missing", None), ("not_missing", "NA")]:
        assert group in [own["group"] for own in evaluate(test, "--set", f"data.read.{setting}=NA").json["groups"]]


def test_a_rate_is_scored_by_exposure_and_a_baseline_of_0_does_not_flatter():
    table = sales().assign(t=lambda rows: 0.2 + rows.index % 5, y=lambda rows: (rows.y * rows.t / 30).round())
    train(table, "LinearRegression", {"loss": "poisson"}, {"exposure": "t"})
    rates, predicted, options = table.y / table.t, predict(table).frame.rate, {"sample_weight": table.t}
    deviances = [metrics.mean_poisson_deviance(rates, own, **options) for own in (predicted, np.full(400, 0.5))]
    scores = evaluate(table.assign(last=0.5), "--baseline", "last").json["metrics"]
    assert (scores["deviance"], scores["skill"]) == approx((deviances[0], 1 - deviances[0] / deviances[1]))
    last = rates.mask(table.index == 4, 0)
    scores = evaluate(table.assign(last=last), "--baseline", "last").json["metrics"]
    assert scores["skill"] == approx(1 - rmse(rates, predicted, **options) / rmse(rates, last, **options))


def test_later_dates_are_no_drift_and_the_trained_baseline_is_the_default():
    table = sales().assign(day=pd.date_range("2024-01-01", periods=400), last=lambda rows: rows.y + 3)
    train(table, LINEAR, data={"exclude": ["last"]}, baseline={"column": "last"})
    later = table.assign(day=table.day + pd.Timedelta(days=400))
    scores = evaluate(later, "--require", "drift.max=0.01").json
    assert (scores["drift"][-1]["column"], scores["drift"][-1]["size"]) == ("day", "expected")
    assert scores["baseline"]["mae"] == approx(3)
    assert "baseline is a constant" in evaluate(later.drop(columns="last")).err
