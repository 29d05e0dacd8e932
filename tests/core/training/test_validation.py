from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import ROOT, predict, run, train, write_config
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from samples import line, shops

import linfit
from linfit.config.keys import Validation
from linfit.io.table import Table
from linfit.model.roles import Roles
from linfit.models.base.frame import Column, Frame
from linfit.training import fit as fitting
from linfit.training import parallel
from linfit.training.splits import make_splits

pytestmark = pytest.mark.usefixtures("folder")

INTERVAL = {"quantile": [0.1, 0.5, 0.9]}


def splits_of(columns, rows, validation, **roles):
    splits = make_splits(Frame(columns, rows), Roles({}, "y", **roles), validation, seed=0)
    return [splits.rows(segment) for segment in splits.tested]


@given(st.lists(st.integers(0, 12), min_size=8, max_size=60).filter(lambda times: len(set(times)) > 4))
def test_time_splits_test_only_on_later_rows(times):
    times = np.array(times, dtype=float)
    splits = splits_of({"t": Column("date", times)}, len(times), Validation(folds=4), time="t")
    assert len(splits) == 4
    assert all(times[fitted].max() < times[held].min() for fitted, held in splits)
    assert sum(map(len, splits[-1])) == len(times)


def test_folds_hold_each_row_out_once_and_share_out_a_rare_class():
    target = Column("categorical", (np.arange(100) < 5).astype(np.int32), ("a", "b"))
    splits = splits_of({"y": target}, 100, Validation(folds=5), classes=("a", "b"))
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(100))
    assert [target.values[held].sum() for _, held in splits] == [1] * 5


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


def test_a_calibrated_interval_covers_its_nominal_share():
    def draw(rows, seed):
        x = np.random.default_rng(seed).normal(size=(rows, 3))
        return pd.DataFrame({"a": x[:, 0], "shop": x[:, 1] > 0.5, "y": 3 * x[:, 0] + np.exp(x[:, 2])})

    # The penalty also leaves the rule table's own quantiles far from nominal.
    for estimator, params in [("QuantileRegression", {"alpha": 1}), ("LinearRuleRegression", {"loss": "quantile"})]:
        done = train(draw(20_000, 0), estimator, INTERVAL | params, by=["shop"], calibrate=True).json
        assert (done["rows"], done["calibration_rows"]) == (20_000, 16_000)
        test = draw(20_000, 1)
        low, _, high = predict(test).frame.to_numpy().T
        assert ((low <= test.y) & (test.y <= high)).mean() == approx(0.8, abs=0.02)


def test_calibration_corrects_a_table_that_has_learned_its_own_rows_too_well():
    def draw(rows, seed):
        x = np.random.default_rng(seed).normal(size=(rows, 41))
        return pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=x[:, 0] + x[:, 1])

    def coverage(seed, **keys):
        draw(600, seed).to_parquet("rows.parquet")
        config = {"data": {"path": "rows.parquet", "target": "y"}, "estimator": "QuantileRegression"}
        low, _, high = linfit.train(config | {"params": INTERVAL} | keys).predict(test).T
        return test.y.between(low, high).mean()

    test = draw(5000, 99)
    assert coverage(0) < 0.77
    assert np.mean([coverage(seed, calibrate=True) for seed in range(6)]) == approx(0.8, abs=0.02)


def test_calibration_in_time_leaves_the_saved_model_all_rows_and_keeps_its_coverage():
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", "2024-12-29").repeat(30)
    table = pd.DataFrame({"day": days, "x": rng.normal(size=len(days))})
    table["y"] = table.x + 0.5 * (table.day.dt.month == 12) + rng.normal(size=len(days))
    past, next_fortnight = table[table.day <= "2024-12-15"], table[table.day > "2024-12-15"]
    keys = {"data": {"calendar": ["month"]}, "validation": {"time": "day", "folds": 2}}
    plain = train(past, "QuantileRegression", INTERVAL, **keys).json
    best = (predict(next_fortnight).frame["q0.5"] - next_fortnight.y.values).abs().mean()
    assert train(past, "QuantileRegression", INTERVAL, calibrate=True, **keys).json["objective"] == plain["objective"]
    done = predict(next_fortnight)
    low, median, high = done.frame.to_numpy().T
    assert "unseen" not in done.err
    assert (median - next_fortnight.y).abs().mean() < 1.02 * best
    assert next_fortnight.y.between(low, high).mean() == approx(0.8, abs=0.05)
    assert "too few" in train(line(8), "QuantileRegression", INTERVAL, calibrate=True, code=3).err


def standard_errors(table, **inference):
    train(table, "LADRegression", data={"target": "foodexp"}, inference=inference)
    terms = run("explain", "--format", "json").json["terms"]
    assert all(term["lower"] < term["coefficient"] < term["upper"] for term in terms)
    return [term["std_error"] for term in terms]


def test_standard_errors_match_quantreg_and_clusters_undo_copies():
    engel = pd.read_csv(ROOT / "sample_data" / "engel.csv")
    # quantreg's summary.rq(se = "boot", R = 20000) gives these.
    by_row = standard_errors(engel, resamples=400)
    assert by_row == approx([27.15, 0.0348], rel=0.12)
    copied = pd.concat([engel.assign(household=engel.index)] * 9)
    assert standard_errors(copied, resamples=100, cluster="household") == approx(by_row, rel=0.2)
    assert standard_errors(copied.drop(columns="household"), resamples=50)[1] < by_row[1] / 2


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
