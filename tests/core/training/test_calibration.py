"""Calibrated quantiles hold their share of new rows."""

import numpy as np
import pandas as pd
import pytest
from command_line import predict, train
from pytest import approx
from samples import line

import linfit

pytestmark = pytest.mark.usefixtures("folder")
INTERVAL = {"quantile": [0.1, 0.5, 0.9]}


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
