import pytest
from command_line import run, train
from handmade_models import fit_of, save_model
from sql_engines import LINEAR, TOWNS, query, sql_of

from linfit.models.base.terms import Term

pytestmark = pytest.mark.usefixtures("folder")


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
        (["--database", "dbname=x"], "needs --verify"),
        (["--database", "dbname=x", "--verify", "data.csv", "--dialect", "duckdb"], "--dialect postgres"),
        (["--database", "", "--verify", "data.csv"], "is empty"),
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
    sql = sql_of("sqlite", "--set", "data.read.missing=[-1]")
    assert query("sqlite", sql, {"x": [-1, 2]})[1] == [(5.0,), (2.0,)]
