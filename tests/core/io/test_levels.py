"""Which values are one level, through the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import coefficients, explanation, predict, run, train
from pytest import approx

CATEGORICAL = {"categorical": ["x"]}


def at(*values):
    return list(predict({"x": values}).frame.prediction)


def test_float32_and_float64_give_one_level():
    Path("in").mkdir()
    table = pd.DataFrame({"x": [0.3, 0.7], "y": [1, 5]})
    table.to_parquet("in/a.parquet")
    table.astype({"x": np.float32}).to_parquet("in/b.parquet")
    train(table, "LADRegression", data={"path": "in", **CATEGORICAL})
    assert len(coefficients()) == 2
    assert at(0.3, 0.7) == approx([1, 5])


def test_codes_that_training_tells_apart_stay_apart():
    train("x,y\n250,1\n250.0,2\n250.00,3\n", "LADRegression", data=CATEGORICAL)
    assert at("250.00", "250", "250.0") == approx([3, 1, 2])


def test_codes_stay_apart_when_the_model_names_only_one():
    rows = "250,9\n250.0,0\n250.00,0\n401,0\n" * 30
    train("x,y\n" + rows, "LinearRuleRegression", data=CATEGORICAL)
    result = predict({"x": ["250", "250.0", "250.00"]}, "--strict")
    assert list(result.frame.prediction) == approx([9, 0, 0], abs=1e-6)


def test_a_file_that_writes_whole_numbers_as_floats_adds_no_levels():
    Path("in").mkdir()
    Path("in/a.csv").write_text("x,y\n12,1\n13,5\n")
    Path("in/b.csv").write_text("x,y\n12.0,1\n13.0,5\n")
    train("", "LADRegression", data={"path": "in", **CATEGORICAL})
    assert len(coefficients()) == 2


@pytest.mark.parametrize("words", [("yes", "no"), ("t", "f"), ("TRUE", "FALSE")])
@pytest.mark.parametrize("data", [{}, CATEGORICAL])
def test_a_boolean_is_the_same_from_every_writer(words, data):
    train({"x": words, "y": [7, 3]}, "LADRegression", data=data)
    pd.DataFrame({"x": [True, False]}).to_parquet("new.parquet")
    assert list(run("predict", "model.pkl", "new.parquet", "--strict").frame.prediction) == approx([7, 3])
    assert at("True", "false", "t", "f") == approx([7, 3, 7, 3])


@pytest.mark.parametrize(
    "write",
    [
        pd.DataFrame({"x": ["02134", "10001", "94105"], "y": [5, 1, 9]}).to_parquet,
        pd.DataFrame({"x": pd.Categorical([10, 20, 30]), "y": [5, 1, 9]}).to_parquet,
        pd.DataFrame({"x": pd.Categorical(["a", "A", "b"]), "y": [5, 1, 9]}).to_parquet,
        pl.DataFrame({"x": pl.Series(["a", "A", "b"], dtype=pl.Enum(["a", "A", "b"])), "y": [5, 1, 9]}).write_parquet,
    ],
)
def test_parquet_keeps_the_levels_that_its_writer_declared(write):
    write("data.parquet")
    train("", "LADRegression", data={"path": "data.parquet"})
    assert list(run("predict", "model.pkl", "data.parquet").frame.prediction) == approx([5, 1, 9])


@pytest.mark.parametrize("classes", [("yes", "no"), ("cat", "dog")])
def test_na_as_a_class_must_be_settled(classes):
    table = {"x": range(30), "y": [*classes, "NA"] * 10}
    message = train(table, "LogisticRuleRegression", code=3).err
    assert "data.csv:4" in message and "data.read.missing" in message and "data.read.not_missing" in message
    for setting, count in (("missing", 2), ("not_missing", 3)):
        train(table, "LogisticRuleRegression", data={"read": {setting: ["NA"]}})
        assert len(explanation()["classes"]) == count


def test_na_as_an_audited_group_must_be_settled():
    Path("d.csv").write_text("sex,d\nF,1\nF,0\nM,1\nM,0\nNA,0\n")
    audit = ("audit", "d.csv", "--decision", "d", "--positive", "1", "--sensitive", "sex")
    assert "data.read.not_missing" in run(*audit, code=3).err
    run(*audit, "--set", "data.read.missing=NA")
    run(*audit, "--set", "data.read.not_missing=NA")


def test_quotes_settle_na():
    train('"x","y"\n' + '1,"EU"\n2,"NA"\n3,NA\n' * 10, "LogisticRuleRegression")
    assert explanation()["classes"] == ["EU", "NA"]


def test_na_in_a_feature_is_a_level():
    train({"x": ["NA", "ZA", ""], "y": [1, 2, 3]}, "LADRegression")
    assert at("NA", "ZA") == approx([1, 2])


@pytest.mark.parametrize(
    ("first", "second", "data", "is_noted"),
    [
        (">50K", ">50K.", {}, True),
        ("St. Louis", "St Louis", {}, True),
        ("New York", "New  York", {}, True),
        ("AB", "\uff21\uff22", {}, True),
        ("St. Louis", "St Louis", CATEGORICAL, False),
        ("A+", "A-", {}, False),
        ("v1.5", "v15", {}, False),
    ],
)
def test_levels_that_look_alike_stay_apart_with_a_note(first, second, data, is_noted):
    result = train(f"x,y\n{first},1\n{second},5\n", "LADRegression", data=data)
    assert ("look alike" in result.out + result.err) == is_noted
    assert at(first, second) == approx([1, 5])
