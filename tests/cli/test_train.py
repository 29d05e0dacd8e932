from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import ROOT, coefficients, explanation, run, train, write_config
from pytest import approx
from samples import EXAMPLES, line, shops

from linfit.config.job import load_job
from linfit.models.registry import NAMES
from linfit.training import memory

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_trains_predicts_and_explains(example):
    done = run("train", example, "--json", "-o", "model.pkl").json
    assert done["gap"] is None or done["gap"] <= 1e-8
    metric = "log_loss" if "log_loss" in done["metrics"]["train"] else "mae"
    assert done["metrics"]["train"][metric] < done["baseline"]["train"][metric]
    data = load_job(example).path("data", "path")
    assert len(run("predict", "model.pkl", data).frame) == done["rows"] + 2 * (example.stem == "lad")
    assert load_job(example).config.data.target in run("explain").out
    assert "Baseline" in run("evaluate", "model.pkl", data).out


def test_every_estimator_has_an_example_and_is_listed():
    examples = "".join(example.read_text(encoding="utf-8") for example in EXAMPLES)
    for name in NAMES:
        assert name in examples
        assert name in run("models").out
        assert "Default" in run("models", name.lower()).out
    assert "QuantileRegression" in run("models", "quantileregresion", code=2).err


def test_json_has_the_promised_keys():
    done = run("train", ROOT / "configs" / "quantile.yaml", "--json", "--set", "params.quantile=0.5", "-o", "model.pkl")
    keys = {"estimator", "rows", "objective", "gap", "fit_seconds", "params", "metrics", "warnings", "output"}
    assert keys <= set(done.json)
    assert set(done.json["metrics"]) == {"train", "validation"}
    assert coefficients() == approx({"(intercept)": 81.482, "income": 0.56018}, rel=1e-5)


def test_quiet_prints_warnings_alone():
    write_config(line().assign(constant=1), "LADRegression")
    assert "constant" in run("train", "config.yaml").err
    done = run("train", "config.yaml", "--quiet")
    assert done.out + done.err == ""
    write_config(line(), "LinearRuleRegression", {"lambda0": 100})
    assert run("train", "config.yaml", "--quiet").err.startswith("Warning")


def test_weights_act_as_repeated_rows():
    table = line(60).assign(w=lambda rows: rows.index % 3)
    done = train(table, "ImbalancedLinearRegression", {"alpha": 0.1}, {"weight": "w", "standardize": True})
    assert (done.json["rows"], done.json["warnings"]) == (40, ["Dropped 20 rows with a weight of 0."])
    weighted = coefficients()
    repeated = table.loc[table.index.repeat(table.w), ["x", "y"]]
    train(repeated, "ImbalancedLinearRegression", {"alpha": 0.1}, {"standardize": True})
    assert coefficients() == approx(weighted)
    assert "data.csv:2" in train(table.assign(w=-1), "LADRegression", data={"weight": "w"}, code=3).err


def test_standardize_frees_the_penalty_from_units():
    slopes = []
    for unit in (1, 1000):
        train(
            line().assign(x=lambda rows, unit=unit: rows.x * unit),
            "LADRegression",
            {"alpha": 0.1},
            {"standardize": True},
        )
        slopes.append(coefficients()["x"] * unit)
    assert slopes[0] == approx(slopes[1], rel=1e-6)
    assert slopes[0] < 1.9


def test_levels_and_missing_values_become_terms():
    train(shops(), "LADRegression", data={"features": ["Stock ", "TOWN", "garage"]})
    names = {name for name in coefficients() if not name.startswith("garage ==")}
    assert names == {
        "(intercept)",
        "stock",
        "stock is missing",
        "town == York",
        "town == St. Mary's",
        "garage is missing",
    }
    assert explanation()["fill"] == {"stock": approx(shops().stock.median()), "town": "Leeds"}


def test_positive_binds_numbers_only():
    table = shops().assign(y=lambda rows: -rows.y)
    train(table, "LADRegression", {"positive": True}, {"features": ["price", "garage"]})
    assert coefficients()["price"] == 0
    assert coefficients()["garage is missing"] < 0


@pytest.mark.parametrize(
    ("data", "code", "expected"),
    [
        ({"exclude": ["wonn"]}, 3, "'won'"),
        ({"features": ["price", "y"]}, 2, "is the target"),
        ({"categorical": ["y"]}, 2, "must hold numbers"),
        ({"features": ["price"], "exclude": ["price"]}, 3, "No column is left"),
        ({"target": "town"}, 3, "data.csv:2"),
    ],
)
def test_columns_in_the_wrong_role_are_refused(data, code, expected):
    assert expected in train(shops(), "LADRegression", data=data, code=code).err


def test_a_classifier_needs_classes():
    assert "use a regressor" in train(line(), "LogisticRuleRegression", code=3).err
    assert "another class" in train(line().assign(y="a"), "LogisticRuleRegression", code=3).err


def test_too_wide_a_design_is_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"c{j}": [f"v{k}" for k in rng.permutation(3000) % 1000] for j in range(11)}).assign(y=1.0)
    assert "the limit is 10,000" in train(table, "LADRegression", data={"features": list(table)[:-1]}, code=3).err


def test_a_fit_that_cannot_fit_in_memory_says_so_first(monkeypatch):
    assert memory.available_bytes() is None or memory.available_bytes() > 0
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    assert "Convert the data to Parquet" in train(line(), "LADRegression", code=1).err
    assert not Path("model.pkl").exists()


def test_the_summary_counts_the_levels_of_a_column_that_no_term_uses():
    table = {"x": range(90), "shop": list("abc") * 30, "y": [0] * 45 + [1] * 45}
    assert "3 levels" in run("train", write_config(table, "LinearRuleRegression"), "--verbose").out
