from pathlib import Path

import numpy as np
import pytest
from command_line import ROOT, predict, run, train, write_config
from pytest import approx
from samples import line, shops

import linfit
from linfit.io.table import Table
from linfit.training import fit as fitting
from linfit.training import parallel

pytestmark = pytest.mark.usefixtures("folder")


def test_a_fold_learns_nothing_from_its_held_out_rows():
    """The slow twin: train on the earlier rows alone, and evaluate on the later."""
    table = shops(300).drop(columns="won").assign(t=np.arange(300))
    table.loc[240:, "stock"] += 1000
    table.loc[270:, "town"] = "Hull"
    data = {"exclude": ["t"]}
    for estimator in ("LADRegression", "LinearRuleRegression"):
        reported = train(table, estimator, data=data, validation={"holdout": 0.2, "time": "t"}).json
        assert reported["rows"] == 300
        table[240:].to_csv("later.csv", index=False)
        by_path = train(table[:240], estimator, data=data, validation={"path": "later.csv"}).json
        evaluated = run("evaluate", "model.pkl", "later.csv", "--json").json
        assert reported["metrics"]["validation"] == approx(evaluated["metrics"])
        assert by_path["metrics"]["validation"] == approx(evaluated["metrics"])


def test_five_folds_cost_five_fits_beside_the_saved_one_and_one_read(monkeypatch):
    calls = []
    for owner, name in [(fitting.Recipe, "_fit_one"), (Table, "learn"), (Table, "batches")]:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, run=original, name=name, **k: calls.append(name) or run(*a, **k))
    train(line(), "LADRegression", validation={"folds": 5})
    assert calls == ["learn", *["_fit_one"] * 6]
    calls.clear()
    train(line().assign(last=1.0), "LADRegression", data={"exclude": ["last"]}, baseline={"column": "last"})
    assert calls == ["learn", "_fit_one"]


def test_tuning_keeps_the_best_and_says_that_its_figure_was_used():
    done = train(line(), "LADRegression", tune={"alpha": [10, 0, 1]}).json
    assert done["params"]["alpha"] == 0
    assert done["validation"]["used_for_tuning"]
    assert "used to choose the parameters" in " ".join(run("train", "config.yaml").out.split())
    assert done["objective"] == train(line(), "LADRegression").json["objective"]


def test_tuning_keeps_the_best_candidate_that_meets_require():
    done = run("train", ROOT / "configs" / "trade-off.yaml", "--json", "-o", "model.pkl").json
    candidates = [candidate["metrics"] for candidate in done["tuning"]["candidates"]]
    allowed = [metrics["accuracy"] for metrics in candidates if metrics["parity_ratio"] >= 0.8]
    assert done["metrics"]["validation"]["accuracy"] == max(allowed) < max(m["accuracy"] for m in candidates)


def test_a_missed_limit_keeps_the_old_model():
    train(line(), "LADRegression")
    before = Path("model.pkl").read_bytes()
    done = train(line(seed=1), "LADRegression", validation={"folds": 2}, require={"r2": {"min": 0.999}}, code=5)
    assert "r2 is 0.9" in done.err
    assert done.json["output"] is None
    assert Path("model.pkl").read_bytes() == before
    with pytest.raises(linfit.LinfitError, match=r"must be at least 0\.999"):
        linfit.train("config.yaml")


def test_each_group_has_its_model_and_small_or_new_groups_use_the_pooled_one():
    table = line(229).assign(shop=["a"] * 100 + [None] * 100 + ["small"] * 29)
    table.loc[:99, "y"] *= -1
    new = {"x": [5.0] * 4, "shop": ["a", None, "small", "new"]}
    expected, objectives = [], []
    for rows in (table[:100], table[100:200], table, table):
        objectives.append(train(rows.drop(columns="shop"), "LADRegression").json["objective"])
        expected.append(predict(new).frame.prediction[0])
    assert train(table, "LADRegression", by=["shop"]).json["objective"] == approx(sum(objectives[:2]))
    done = predict(new)
    assert list(done.frame.prediction) == approx(expected)
    assert "1 row had a new group of shop, such as 'new'" in done.err
    predict(new, "--strict", code=3)


def test_worker_processes_give_the_same_model(monkeypatch):
    keys = {"by": ["town"], "tune": {"alpha": [0, 0.1]}, "validation": {"folds": 2}, "inference": {"resamples": 10}}
    write_config(shops().drop(columns="won"), "LADRegression", **keys)
    run("train", "config.yaml", "--jobs", 1)
    alone = Path("model.pkl").read_bytes()
    backends, through_joblib = [], parallel._through_joblib
    monkeypatch.setattr(parallel, "WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(
        parallel, "_through_joblib", lambda *a, **k: backends.append(k["backend"]) or through_joblib(*a, **k)
    )
    run("train", "config.yaml", "--jobs", 2)
    assert "loky" in backends
    assert Path("model.pkl").read_bytes() == alone


def test_min_ratio_must_hold_over_all_groups_together():
    rng = np.random.default_rng(0)
    sex, x = rng.random(1500) < 0.5, rng.normal(size=1500)
    shop = sex ^ (rng.random(1500) < 0.2)
    table = {"x": x, "sex": sex, "shop": shop, "y": 1 * (x + 2 * shop + rng.normal(size=1500) > 1)}
    params = {"sensitive_cols": ["sex"], "min_ratio": 0.7}
    assert "over all training rows" in train(table, "DemographicParityClassifier", params, by=["shop"], code=5).err
    assert "is sensitive" in train(table, "DemographicParityClassifier", params, by=["sex"], code=2).err
    assert "'sex' is empty" in train(table | {"sex": None}, "DemographicParityClassifier", params, code=3).err
    assert "no two groups" in train(table | {"sex": "f"}, "DemographicParityClassifier", params, code=5).err


def test_roles_that_cannot_share_a_column_are_refused():
    table = line().assign(w=lambda rows: 1 + rows.index % 3)
    assert "is the weight" in train(table, "LADRegression", data={"weight": "w"}, by=["w"], code=2).err
    assert "read as categorical" in train(table, "LADRegression", by=["w"], validation={"time": "w"}, code=2).err
    assert "is the target" in train(table, "LADRegression", validation={"time": "y"}, code=2).err


def test_a_candidate_that_gets_no_fit_is_a_warning():
    params = {"covariance_threshold": 0.1, "sensitive_cols": ["town"]}
    done = train(
        shops().drop(columns="y"), "DemographicParityClassifier", params, {"target": "won"}, tune={"max_iter": [1, 100]}
    )
    assert done.json["params"]["max_iter"] == 100
    assert done.json["warnings"][0].startswith("Tuning got no fit for max_iter 1")
