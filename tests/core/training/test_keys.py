"""Exposure, bounds, decisions and points, from the config to the predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import coefficients, predict, run, train
from pytest import approx
from samples import line, ratio_of

pytestmark = pytest.mark.usefixtures("folder")

EXPOSED = {"exposure": "years"}


def policies(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=rows), rng.uniform(0.1, 3, rows)
    return pd.DataFrame(
        {
            "x": x,
            "area": rng.choice(["a", "b"], rows),
            "w": rng.integers(1, 4, rows),
            "years": years,
            "y": rng.poisson(years * np.exp(1 + x / 2)),
        }
    )


def as_rates(table):
    return table.assign(y=table.y / table.years, w=table.w * table.years).drop(columns="years")


def loans(rows=1500):
    rng = np.random.default_rng(0)
    sex, x = rng.random(rows) < 0.5, rng.normal(size=(2, rows))
    bad = x[0] + x[1] + sex + rng.logistic(size=rows) > 2
    return pd.DataFrame({"a": x[0] + sex, "b": x[1], "sex": np.where(sex, "m", "f"), "y": np.where(bad, "bad", "good")})


@pytest.mark.parametrize("keys", [{"validation": {"folds": 3}}, {"by": ["area"]}, {"inference": {"resamples": 10}}])
def test_exposure_is_a_rate_with_the_weights_multiplied(keys):
    table = policies()
    by_hand = train(as_rates(table), "ImbalancedLinearRegression", data={"weight": "w"}, **keys).json
    terms = run("explain", "--format", "csv").frame.select_dtypes("number")
    done = train(table, "ImbalancedLinearRegression", data=EXPOSED | {"weight": "w"}, **keys).json
    assert done["objective"] == approx(by_hand["objective"])
    for rows, metrics in done["metrics"].items():
        assert metrics == approx(by_hand["metrics"][rows])
    pd.testing.assert_frame_equal(run("explain", "--format", "csv").frame.select_dtypes("number"), terms)


def test_exposure_reaches_validation_files_and_evaluate_but_predict_does_without():
    policies(seed=1).to_csv("later.csv", index=False)
    done = train(policies(), "ImbalancedLinearRegression", data=EXPOSED, validation={"path": "later.csv"}).json
    assert "years" not in coefficients()
    later = policies(seed=1)
    errors = later.y / later.years - predict(later.drop(columns=["years", "y"])).frame.rate
    expected = np.average(errors.abs(), weights=later.years)
    assert done["metrics"]["validation"]["mae"] == approx(expected)
    assert run("evaluate", "model.pkl", "later.csv", "--json").json["metrics"]["mae"] == approx(expected)
    later.drop(columns="years").to_csv("later.csv", index=False)
    assert "years" in run("evaluate", "model.pkl", "later.csv", code=3).err


@pytest.mark.parametrize(("years", "y", "fault"), [(-1, 0, "negative"), (None, 0, "empty"), (0, 2, "is 0, but")])
def test_an_impossible_exposure_is_refused_with_its_line(years, y, fault):
    table = policies()
    table.loc[5, ["years", "y"]] = years, y
    error = train(table, "LADRegression", data=EXPOSED, code=3).err
    assert fault in error
    assert "data.csv:7" in error


def test_no_exposure_and_no_claim_is_dropped_and_counted():
    table = policies()
    table.loc[:2, ["years", "y"]] = 0
    done = train(table, "LADRegression", data=EXPOSED).json
    assert (done["rows"], done["warnings"]) == (397, ["Dropped 3 rows with an exposure of 0."])


def test_clip_bounds_the_predictions_that_are_written_and_validated():
    table = line().assign(y=lambda rows: rows.y.clip(rows.y.median()))
    floor, keys = float(table.y.min()), {"validation": {"folds": 2}}
    free = train(table, "LADRegression", **keys).json
    unbounded = predict(table).frame.prediction
    bounded = train(table, "LADRegression", clip={"min": floor}, **keys).json
    assert unbounded.min() < floor
    assert list(predict(table).frame.prediction) == approx(list(unbounded.clip(floor)))
    assert bounded["metrics"]["validation"]["mae"] < free["metrics"]["validation"]["mae"]


@pytest.mark.parametrize("rule", [{"threshold": 0.2}, {"costs": {"false_positive": 1, "false_negative": 4}}])
def test_min_ratio_holds_at_the_threshold_that_decides(rule):
    table, params = loans(), {"sensitive_cols": ["sex"], "min_ratio": 0.85, "positive_target": "good"}
    train(table, "DemographicParityClassifier", params, decision={"positive": "BAD", **rule})
    assert "predicts bad from a probability of 0.2" in run("train", "config.yaml").out
    written = predict(table).frame
    assert ((written.prediction == "bad") == (written.p_bad >= 0.2)).all()
    assert 0.85 <= ratio_of(written.prediction == "good", table.sex) < 0.87


def test_points_follow_the_odds():
    points = {"base": 500, "odds": 10, "double": 40}
    train(loans(), "LogisticRuleRegression", decision={"positive": "bad"}, points=points)
    written = predict(loans()).frame
    assert list(written.score) == approx(list(500 + 40 * np.log2(written.p_good / written.p_bad / 10)))


@pytest.mark.parametrize(
    ("estimator", "keys", "message"),
    [
        ("LogisticRuleRegression", {"clip": {"min": 0}}, "clip is for regression"),
        ("LogisticRuleRegression", {"data": {"exposure": "x"}}, "exposure is for regression"),
        ("LogisticRuleRegression", {"points": {}}, "needs the bad outcome"),
        ("LogisticRuleRegression", {"decision": {"positive": 1}}, "is for two classes"),
        ("LADRegression", {"decision": {"positive": 1}}, "is for classifiers"),
        ("LADRegression", {"clip": {"min": 1, "max": 0}}, "above max"),
        ("LADRegression", {"data": {"exposure": "x", "weight": "x"}}, "is the weight"),
        ("LADRegression", {"data": {"exposure": "y"}}, "is the target"),
        ("LADRegression", {"baseline": {"column": "y"}}, "is the target"),
        ("LADRegression", {"baseline": {"column": "x", "model": "m"}}, "cannot be used together"),
        ("QuantileRegression", {"params": {"quantile": [0.1, 0.9]}, "baseline": {"column": "x"}}, "the median"),
        ("LogisticRegression", {"require": {"cost": {"max": 1}}}, "is not a metric"),
        ("LADRegression", {"validation": {"horizon": 7}}, "needs validation.time"),
        ("LADRegression", {"validation": {"horizon": 7, "time": "x", "holdout": 0.2}}, "cannot be used together"),
        ("LADRegression", {"validation": {"group": "z", "time": "x"}}, "cannot be used together"),
        ("LADRegression", {"validation": {"group": "z", "path": "data.csv"}}, "nothing to split"),
    ],
)
def test_keys_that_cannot_go_together_are_refused(estimator, keys, message):
    table = {"x": np.arange(1, 31), "z": np.arange(30) % 7, "y": np.arange(30) % 3}
    assert message in train(table, estimator, **keys, code=2).err


def test_a_banded_scorecard_is_the_rounded_model_in_every_fold_and_keeps_its_ratio():
    table, keys = loans(), {"decision": {"positive": "bad", "threshold": 0.3}, "points": {"double": 4}}
    fair = {"sensitive_cols": ["sex"], "fairness": "demographic_parity", "min_ratio": 0.8, "positive_target": "good"}
    done = train(table, "AdditiveClassifier", {"shape": "bands"} | fair, validation={"path": "data.csv"}, **keys).json
    assert (done["objective"], done["gap"]) == (None, None)
    assert done["metrics"]["validation"] == approx(done["metrics"]["train"])
    written = predict(table).frame
    assert (written.score % 1 == 0).all()
    assert list(written.score) == approx(list(600 + 4 * np.log2(written.p_good / written.p_bad / 50)))
    assert ratio_of(written.prediction == "good", table.sex) >= 0.8


def test_skill_is_against_a_column_a_model_or_each_groups_own_constant():
    table = policies().assign(y=lambda rows: rows.y + 50 * (rows.area == "a"))
    table.loc[::9, "y"] = None
    table["guess"] = table.y.groupby(table.area).transform("median") + 1
    table.to_csv("later.csv", index=False)
    data, keys = {"features": ["x"]}, {"by": ["area"], "validation": {"path": "later.csv"}}

    def skill_is_against(predictions, **baseline):
        done = train(table, "LADRegression", data=data, **keys, **baseline).json
        expected = 1 - done["metrics"]["train"]["mae"] / (table.y - predictions).abs().mean()
        assert [metrics["skill"] for metrics in done["metrics"].values()] == approx([expected] * 2)

    train(table, "LADRegression", data={"features": ["w", "years"]})
    old = predict(table).frame.prediction
    Path("model.pkl").rename("old.pkl")
    skill_is_against(old, baseline={"model": "old.pkl"})
    skill_is_against(table.guess, baseline={"column": "GUESS"})
    skill_is_against(table.guess - 1)
    assert "gone.pkl" in train(table, "LADRegression", baseline={"model": "gone.pkl"}, code=3).err


def test_tuning_keeps_a_candidate_that_beats_the_baseline_or_none():
    table = line().assign(guess=lambda rows: rows.y + 0.01)
    keys = {"data": {"exclude": ["guess"]}, "tune": {"alpha": [10, 0]}, "require": {"skill": {"min": 0.5}}}
    assert train(table, "LADRegression", **keys).json["params"]["alpha"] == 0
    assert "skill is -" in train(table, "LADRegression", baseline={"column": "guess"}, **keys, code=5).err


def test_the_summary_leads_with_held_out_figures_and_keeps_details_for_verbose(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    train(line(), "LADRegression", validation={"folds": 3})
    short, long = run("train", "config.yaml").out, run("train", "config.yaml", "--verbose").out
    assert short.splitlines()[3].split() == ["Metric", "Held", "out", "Baseline", "Training"]
    assert max(map(len, long.splitlines())) <= 80
    for detail in ("certified optimum", "Read as"):
        assert (detail in short, detail in long) == (False, True)
    run("train", "config.yaml", "--verbose", "--quiet", code=2)


@pytest.mark.parametrize(("bad", "good"), [("bad", "good"), (False, True), (0, 1)])
def test_the_table_and_the_reasons_are_of_the_positive_class_though_it_sorts_first(bad, good):
    table = loans().assign(y=lambda rows: np.where(rows.y == "bad", bad, good))
    train(table, "LogisticRegression", decision={"positive": bad})
    assert coefficients()["b"] > 0
    written = predict(table, "--reasons", 1, "--toward", bad).frame
    assert (written.effect_1.dropna() > 0).all()
    assert (written.prediction == table.y).mean() > 0.75
    run("export", "model.pkl", "--verify", "data.csv")


def test_a_limit_on_the_ratio_of_a_lone_measurement_says_why_it_has_none():
    params = {"sensitive_cols": ["a"], "covariance_threshold": 0.1, "positive_target": "good"}
    gated = train(loans(), "DemographicParityClassifier", params, require={"parity_ratio": {"min": 0.1}}, code=3)
    assert "'a' has more than 20 distinct values" in gated.err


def test_a_limit_on_a_ratio_cannot_leave_out_a_sensitive_measurement():
    params = {"sensitive_cols": ["sex", "a"], "covariance_threshold": 0.1, "positive_target": "good"}
    gated = train(loans(), "DemographicParityClassifier", params, require={"parity_ratio": {"min": 0.1}}, code=3)
    assert "'a' has more than 20 distinct values" in gated.err
    train(loans(), "DemographicParityClassifier", params)
    assert (
        "would not cover" in run("evaluate", "model.pkl", "data.csv", "--require", "parity_ratio.min=0.1", code=3).err
    )


def test_a_limit_on_skill_needs_the_baseline_on_most_rows():
    table, keys = line().assign(last=100.0), {"baseline": {"column": "last"}, "require": {"skill": {"min": 0}}}
    sparse = table.assign(last=table["last"].head(3))
    assert "on only 3 of" in train(sparse, "LinearRegression", data={"exclude": ["last"]}, **keys, code=3).err
    train(table, "LinearRegression", data={"exclude": ["last"]}, **keys)
    for later, fault in [(sparse, "on only 3 of"), (table.drop(columns="last"), "no column 'last'")]:
        later.to_csv("later.csv", index=False)
        run("evaluate", "model.pkl", "later.csv")
        assert fault in run("evaluate", "model.pkl", "later.csv", "--require", "skill.min=0", code=3).err


def test_a_decision_alone_moves_no_column():
    train(loans(), "LogisticRegression")
    Path("model.pkl").rename("plain.pkl")
    train(loans(), "LogisticRegression", decision={"positive": "bad", "threshold": 0.2})
    moved = run("evaluate", "model.pkl", "data.csv", "--baseline", "plain.pkl", "--json").json["movement"]
    assert moved["decisions_changed"] > 0
    assert all(column["spread"] < 1e-6 for column in moved["columns"])
