"""A setting that cannot change the fit says so."""

import numpy as np
import pandas as pd
import pytest

import linfit

FAIR = {"covariance_threshold": None}


@pytest.mark.parametrize(
    ("estimator", "keys", "idle"),
    [
        ("LinearRegression", {"params": {"l1_ratio": 1}}, ["l1_ratio", "data.standardize"]),
        ("LinearRegression", {"params": {"l1_ratio": 1, "alpha": 0.1}}, []),
        ("LinearRegression", {"params": {"l1_ratio": 1}, "tune": {"alpha": [0, 0.1]}}, []),
        ("LinearRuleRegression", {}, ["data.standardize"]),
        ("LowessRegression", {}, []),
        ("DemographicParityClassifier", {"params": FAIR}, []),
        ("DemographicParityClassifier", {"params": FAIR | {"penalty": "none"}}, ["data.standardize"]),
    ],
)
def test_settings_that_need_a_penalty_are_noted_without_one(folder, estimator, keys, idle):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    pd.DataFrame({"x": x, "y": 1 * (x + rng.normal(size=200) > 0)}).to_csv("data.csv", index=False)
    config = {"data": {"path": "data.csv", "target": "y", "standardize": True}, "estimator": estimator, **keys}
    notes = linfit.train(config).record.notes
    assert [note.text.split()[0] for note in notes if "has no effect" in note.text] == idle
