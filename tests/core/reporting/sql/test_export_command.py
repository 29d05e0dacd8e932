import pandas as pd
import pytest
from command_line import run, train
from handmade_models import fit_of, save_model
from sql_engines import query

from linfit.models.base.terms import Term
from linfit.reporting.sql.dialects import SQLite

pytestmark = pytest.mark.usefixtures("folder")

LINEAR = "ImbalancedLinearRegression"
TOWNS = {"x": [1, 2, 3, 5, 8, 9], "town": ["Oslo", "Århus", " OSLO", "århus", "Oslo", "Oslo"], "y": [1, 9, 3, 14, 8, 9]}


def test_lowess_is_refused():
    train({"x": [1, 2, 3], "y": [1, 2, 4]}, "LowessRegression")
    refused = run("export", "model.pkl", code=2)
    assert "cannot become SQL" in refused.err
    assert not refused.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table", "a..b"], "SCHEMA.TABLE"),
        (["--table", "a\x1b"], "control code"),
        (["--keep", "prediction"], "has a column of that name"),
        (["--set", "data.read.decimal=,"], "needs --verify"),
    ],
)
def test_bad_options(options, message):
    train(TOWNS, LINEAR)
    assert message in run("export", "model.pkl", *options, code=2).err


def test_too_many_columns_for_the_engine_are_refused():
    names = [f"x{k}" for k in range(1601)]
    save_model(dict.fromkeys(names, "number"), fit_of([Term(1.0, column=name) for name in names]))
    assert "PostgreSQL allows 1,600" in run("export", "model.pkl", code=2).err


def test_missing_values_can_be_set():
    save_model({"x": "number"}, fit_of([Term(1.0, column="x")]), fill={"x": 5.0})
    sql = run("export", "model.pkl", "--dialect", "sqlite", "--set", "data.read.missing=[-1]").out
    assert query("sqlite", sql, {"x": [-1, 2]})[1] == [(5.0,), (2.0,)]


def test_verify_passes_and_prints_the_dialect_asked_for():
    train(TOWNS, LINEAR)
    verified = run("export", "model.pkl", "--verify", "data.csv")
    assert "agrees with predict on 6 rows" in verified.err
    assert verified.out == run("export", "model.pkl", "--dialect", "postgres").out


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("lowered", lambda self, substitutions: ["lower(\0)"]),
        ("trimmed", lambda self: "\0"),
        ("number", lambda self, value: f"{value * (1 + 1e-8)!r}"),
    ],
)
def test_verify_finds_a_planted_fault(monkeypatch, method, fault):
    train(
        TOWNS | {"town": ["Oslo", "Århus", " ÅRHUS", "århus", "Oslo", "Oslo"], "x": TOWNS["x"]},
        LINEAR,
        {"fit_intercept": False},
    )
    monkeypatch.setattr(SQLite, method, fault)
    failed = run("export", "model.pkl", "--verify", "data.csv", code=5)
    assert "but predict gives" in failed.err
    assert not failed.out


def test_verify_says_which_columns_an_import_must_convert():
    train("x;day;y\n1,5;31/01/2024;3\n2,5;01/02/2024;5\n4;07/02/2024;1\nNA;;7\n", LINEAR)
    assert "Converted 'x', 'day'" in run("export", "model.pkl", "--verify", "data.csv").err


def test_verify_reads_parquet_types():
    days = pd.date_range("2024-03-30", periods=40, freq="7h", tz="Europe/Oslo")
    frame = pd.DataFrame({"day": days, "open": [True, False] * 20, "store": [1, 2, 2, 3] * 10, "y": range(40)})
    train(frame, LINEAR, {"alpha": 0.1}, {"categorical": ["store"], "calendar": ["weekday"]})
    frame.to_parquet("new.parquet")
    assert run("export", "model.pkl", "--verify", "new.parquet").err.startswith("Note: On SQLite, the SELECT agrees")


def test_verify_needs_rows(folder):
    train(TOWNS, LINEAR)
    (folder / "empty.csv").write_text("x,town\n")
    assert "no rows" in run("export", "model.pkl", "--verify", "empty.csv", code=3).err
