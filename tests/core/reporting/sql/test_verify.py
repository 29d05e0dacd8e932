"""`export --verify` runs the query on the dialect's own engine, or says that it did not."""

import shutil
import socket
import sys
from pathlib import Path

import pandas as pd
import pytest
from command_line import run, train
from samples import FORMAT_1
from sql_engines import LINEAR, NEEDS_SERVER, POSTGRES, TOWNS, every_dialect, postgres_connection, sql_of

from linfit.reporting.sql.dialects import DIALECTS

pytestmark = pytest.mark.usefixtures("folder")


def verify(dialect, data="data.csv", *options, code=0):
    server = ["--database", POSTGRES] * (dialect == "postgres")
    return run("export", "model.pkl", "--dialect", dialect, "--verify", data, *server, *options, code=code)


@every_dialect
def test_it_names_the_engine_and_prints_the_same_query(dialect):
    train(TOWNS, LINEAR)
    options = ["--table", "sales.orders", "--keep", "id"]
    verified = verify(dialect, "data.csv", *options)
    assert verified.err == f"Note: On {DIALECTS[dialect].name}, the SELECT agrees with predict on 6 rows of data.csv.\n"
    assert verified.out == sql_of(dialect, *options)


@every_dialect
@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("lowered", lambda self, substitutions: []),
        ("trimmed", "\0"),
        ("number", lambda self, value: f"{value * (1 + 1e-8)!r}"),
    ],
)
def test_it_finds_a_fault_planted_in_that_dialect_alone(dialect, monkeypatch, method, fault):
    train(TOWNS, LINEAR, {"fit_intercept": False})
    monkeypatch.setattr(type(DIALECTS[dialect]), method, fault)
    failed = verify(dialect, code=5)
    assert "but predict gives" in failed.err
    assert not failed.out


@pytest.mark.parametrize(("dialect", "needs"), [("postgres", "--database URL"), ("duckdb", "pip install duckdb")])
def test_without_the_engine_it_says_what_was_not_checked(dialect, needs, monkeypatch):
    train(TOWNS, LINEAR)
    monkeypatch.setitem(sys.modules, "duckdb", None)
    said = run("export", "model.pkl", "--dialect", dialect, "--verify", "data.csv").err
    assert said.startswith(f"Warning: The {DIALECTS[dialect].name} query was not checked")
    assert needs in said
    assert "agree" not in said


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ("x,y\n01/31/2024,1\n02/15/2024,2\n06/20/2024,9\n", "x,z\n03/04/2024,1\n05/06/2024,1\n"),
        ("x;y\n1.000,5;1\n2.000,5;2\n4.000,5;4\n", "x;z\n1.200;1\n3.400;1\n"),
    ],
)
def test_it_finds_where_duckdb_guesses_another_reading(training, new):
    train(training, LINEAR)
    Path("new.csv").write_text(new)
    assert "differs from predict on 2 of 2 rows" in verify("duckdb", "new.csv", code=5).err


def test_it_finds_where_duckdb_has_other_rows():
    train(TOWNS, LINEAR)
    Path("new.csv").write_text("x,town\n1,Oslo\n,\n")
    assert "They come last, and were not compared" in verify("duckdb", "new.csv").err
    Path("new.csv").write_text("x,town\n1,Oslo\n,\n9,Århus\n", encoding="utf-8")
    assert "DuckDB finds more rows" in verify("duckdb", "new.csv", code=5).err


def test_duckdb_loads_a_folder_whatever_its_name():
    train(TOWNS, LINEAR)
    pd.DataFrame(TOWNS).assign(town=["Oslo", "Århus"] * 3).to_parquet("it's [new]", partition_cols=["town"])
    assert "agrees with predict on 6 rows" in verify("duckdb", "it's [new]").err


def test_it_says_which_columns_a_load_must_convert():
    train(
        "x;z;day;y\n1.001,5;1,5;31/01/2024;3\n2,5;2;01/02/2024;5\n4;7,25;07/02/2024;1\nNA;1;;7\n",
        LINEAR,
        {"alpha": 0.1},
    )
    assert "Converted 'x', 'day' for" in verify("sqlite").err


@every_dialect
def test_it_reads_parquet_types(dialect):
    days = pd.date_range("2024-03-30", periods=40, freq="7h", tz="Europe/Oslo")
    frame = pd.DataFrame({"day": days, "open": [True, False] * 20, "store": [1, 2, 2, 3] * 10, "y": range(40)})
    train(frame, LINEAR, {"alpha": 0.1}, {"categorical": ["store"], "calendar": ["weekday"]})
    frame.to_parquet("new.parquet")
    (note,) = verify(dialect, "new.parquet").err.splitlines()
    assert "agrees" in note


@every_dialect
def test_it_needs_rows(dialect):
    train(TOWNS, LINEAR)
    Path("empty.csv").write_text("x,town\n")
    assert "no rows" in verify(dialect, "empty.csv", code=3).err


@NEEDS_SERVER
def test_a_table_of_the_same_name_in_the_database_is_left_alone():
    train(TOWNS, LINEAR)
    connection = postgres_connection()
    with connection.transaction():
        connection.execute("CREATE SCHEMA mine; CREATE TABLE mine.data AS SELECT 1 AS precious")
    try:
        url = f"{POSTGRES} options=-csearch_path=mine,pg_temp"
        assert "agrees" in run("export", "model.pkl", "--verify", "data.csv", "--database", url).err
    finally:
        with connection.transaction():
            assert connection.execute("TABLE mine.data").fetchall() == [(1,)]
            connection.execute("DROP SCHEMA mine CASCADE")


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("postgresql://me:s3cret@127.0.0.1:{port}/shop", "no server listens there"),
        ("postgresql://me:s3cret%zz@127.0.0.1:{port}/shop", "check the URL"),
        ("postgresql//me:s3cret@127.0.0.1:{port}/shop", "check the URL"),
        pytest.param(f"{POSTGRES} password=s3cret", "password was refused", marks=NEEDS_SERVER, id="wrong password"),
    ],
)
def test_no_error_shows_the_password(url, reason):
    train(TOWNS, LINEAR)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = url.format(port=reserved.getsockname()[1])
        failed = run("export", "model.pkl", "--verify", "data.csv", "--database", url, code=2)
    assert reason in failed.err
    assert "s3cret" not in failed.err + failed.out


@every_dialect
def test_the_models_of_format_1(dialect):
    models = [path for path in sorted(FORMAT_1.glob("*.pkl")) if path.stem != "lowess"]
    assert models
    for model in models:
        shutil.copy(model, "model.pkl")
        assert "agrees" in verify(dialect, model.with_name("rows.csv")).err


@every_dialect
def test_a_file_with_no_header_is_checked_under_its_given_names(dialect):
    train(pd.DataFrame(TOWNS).to_csv(index=False, header=False), LINEAR, data={"read": {"columns": [*TOWNS]}})
    assert "agrees with predict on 6 rows" in verify(dialect).err
