"""Running exported SQL on real engines. PostgreSQL needs LINFIT_TEST_POSTGRES, which .ci/with-postgres sets."""

import csv
import os
import sqlite3
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from command_line import run

import linfit

POSTGRES = os.environ.get("LINFIT_TEST_POSTGRES")
NEEDS_SERVER = pytest.mark.skipif(not POSTGRES, reason="LINFIT_TEST_POSTGRES is not set")
POSTGRES_PARAM = pytest.param("postgres", marks=NEEDS_SERVER)
every_dialect = pytest.mark.parametrize("dialect", ["sqlite", "duckdb", POSTGRES_PARAM])
typed_dialects = pytest.mark.parametrize("dialect", ["duckdb", POSTGRES_PARAM])
NUMBER = "DOUBLE PRECISION"
LINEAR = "ImbalancedLinearRegression"
TOWNS = {
    "x": [1, 2, 3, 5, 8, 9],
    "town": ["Oslo", "Århus", " ÅRHUS", "århus", "Oslo", "Oslo"],
    "y": [1, 9, 3, 14, 8, 9],
}
# Far from UTC, and by no whole number of hours.
TIME_ZONE = "Asia/Kathmandu"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def query(dialect, sql, table, types=None, name="data"):
    """The column names and rows of `sql` on a table of lists. A column is text unless `types` says otherwise."""
    columns = ", ".join(f"{quoted(column)} {(types or {}).get(column, 'TEXT')}" for column in table)
    return ENGINES[dialect](sql, f"CREATE TABLE {name} ({columns})", name, table)


def fetched(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


def as_text(cells):
    return [None if cell is None else str(cell) for cell in cells]


def on_sqlite(sql, create, name, table):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("ATTACH ':memory:' AS sales")
        database.execute(create)
        marks = ", ".join("?" * len(table))
        database.executemany(f"INSERT INTO {name} VALUES ({marks})", zip(*table.values(), strict=True))
        return fetched(database.execute(sql))


@cache
def duckdb_database():
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def on_duckdb(sql, create, name, table):
    with duckdb_database().cursor() as database:
        database.register(
            "arriving", pa.table([pa.array(as_text(c), pa.string()) for c in table.values()], list(table))
        )
        database.execute(f"BEGIN; SET TimeZone = '{TIME_ZONE}'; CREATE SCHEMA sales; {create}")
        database.execute(f"INSERT INTO {name} FROM arriving")
        return fetched(database.execute(sql))


@cache
def postgres_connection():
    import psycopg

    return psycopg.connect(POSTGRES, prepare_threshold=None)


@contextmanager
def postgres_session():
    """With settings that change how values are written as text, and a collation that is blind to letter case."""
    connection = postgres_connection()
    with connection.transaction(force_rollback=True), connection.cursor() as database:
        database.execute(
            f"SET TimeZone = '{TIME_ZONE}'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = iso_8601;"
            "SET standard_conforming_strings = off; CREATE SCHEMA sales;"
            "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
        yield database


def on_postgres(sql, create, name, table):
    with postgres_session() as database:
        database.execute(create)
        with database.copy(f"COPY {name} FROM STDIN") as copy:
            for row in zip(*map(as_text, table.values()), strict=True):
                copy.write_row(row)
        return fetched(database.execute(sql))


ENGINES = {"sqlite": on_sqlite, "duckdb": on_duckdb, "postgres": on_postgres}


def loaded(dialect, sql, path, types=None):
    """The rows of `sql` on a file that the engine's own loader has read. PostgreSQL has to be told the `types`."""
    if dialect == "duckdb":
        source = f"'{path}/**/*.parquet'" if Path(path).is_dir() else f"'{path}'"
        with duckdb_database().cursor() as database:
            database.execute(f"SET TimeZone = '{TIME_ZONE}'; CREATE TEMPORARY TABLE data AS FROM {source}")
            return database.execute(sql).fetchall()
    with open(path, encoding="utf-8", newline="") as file:
        names, *rows = csv.reader(file)
    if dialect == "sqlite":
        # As the shell's `.import` does: every cell is text, and an empty one is not NULL.
        return query(dialect, sql, dict(zip(names, zip(*rows, strict=True), strict=True)))[1]
    columns = ", ".join(f"{quoted(name)} {(types or {}).get(name, 'TEXT')}" for name in names)
    with postgres_session() as database:
        database.execute(f"CREATE TABLE data ({columns})")
        with database.copy("COPY data FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(Path(path).read_bytes())
        return database.execute(sql).fetchall()


def write_table(table, path="new.csv"):
    with open(path, "w", encoding="utf-8", newline="") as file:
        rows = ([index, *row] for index, row in enumerate(zip(*table.values(), strict=True)))
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["line", *table], *rows])
    return path


def sql_of(dialect, *options):
    return run("export", "model.pkl", "--dialect", dialect, *options).out


def exported(dialect, table, types=None):
    return query(dialect, sql_of(dialect), table, types)


def assert_agrees(dialect, table, types=None):
    """The SELECT on the table gives what `predict` gives for the same cells in a CSV file. Returns its rows."""
    names, rows = exported(dialect, table, types)
    headings, *expected = run("predict", "model.pkl", write_table(table), "--verbatim").rows
    assert names == headings
    first = bool(linfit.load("model.pkl").roles.classes)
    assert [row[:first] for row in map(as_text, rows)] == [row[:first] for row in expected]
    assert all(isinstance(value, float) for row in rows for value in row[first:])
    wanted = np.array([row[first:] for row in expected], dtype=float)
    smallest = 1e-300 if first else 1e-12 * np.abs(wanted).max()
    np.testing.assert_allclose([row[first:] for row in rows], wanted, rtol=1e-9, atol=smallest)
    return rows
