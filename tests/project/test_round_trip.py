"""One table gives one set of predictions, whoever wrote it and whichever part of linfit reads it."""

import shutil
from datetime import UTC, date, datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from command_line import run, train
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sql_engines import NUMBER, POSTGRES, loaded
from writers import write

import linfit

pytestmark = pytest.mark.usefixtures("folder")

ROWS = 60
ESTIMATOR, PARAMS, CALENDAR = "ImbalancedLinearRegression", {"alpha": 0.01}, ["weekday"]
POSTGRES_TYPES = {"id": "BIGINT", "number": NUMBER, "count": "NUMERIC", "flag": "BOOLEAN", "day": "DATE"}
POSTGRES_TYPES |= {"naive": "TIMESTAMP", "zoned": "TIMESTAMPTZ", "wait": "INTERVAL"}

LEVELS = [["yes", "no"], ["Århus", "St. Mary's", 'a "b", c'], ["north", "NA", "south"], ["F", "M"]]
ZONES = ["Europe/Berlin", "UTC", "Asia/Kolkata", "America/New_York"]


def table_of(seed, levels, zone):
    """Every feature has missing values. The rows are in the order of `part`, and so of a partitioned folder."""
    random = np.random.default_rng(seed)

    def column(values, kind=None):
        return pa.array(list(values), kind, mask=random.permutation(ROWS) < 5)

    def after(start, seconds):
        return [start + timedelta(seconds=int(count)) for count in random.integers(0, seconds, ROWS)]

    year = 365 * 86_400
    return pa.table(
        {
            "id": range(ROWS),
            "number": column(random.normal(0, 100, ROWS)),
            "count": column(random.integers(-5, 2000, ROWS)),
            "level": column(random.choice(levels, ROWS).tolist()),
            "flag": column((random.random(ROWS) < 0.5).tolist()),
            "day": column(after(date(2023, 1, 1), year)),
            "naive": column(after(datetime(2023, 1, 1), year)),
            "zoned": column(after(datetime(2023, 1, 1, tzinfo=UTC), year), pa.timestamp("us", zone)),
            "wait": column(timedelta(milliseconds=int(count)) for count in random.integers(0, 2e8, ROWS)),
            "y": random.normal(50, 10, ROWS),
            "part": sorted(random.choice(["a", "b c", "d"], ROWS).tolist()),
        }
    )


def loses_durations(writer, form):
    """Polars refuses to write them as CSV, and pyarrow writes a count of ticks without their unit."""
    return form == "csv" and writer in ("polars", "arrow")


def loses_zone(writer, form):
    """DuckDB's Parquet has only instants. A model trained elsewhere can read them, but none can learn the zone."""
    return form != "csv" and writer == "duckdb"


def duckdb_loses_durations(writer, form):
    """Its loader takes the durations in other writers' Parquet for integers. The SELECT stops on those."""
    return form != "csv" and writer != "duckdb"


def train_on(path, features, output):
    train("", ESTIMATOR, PARAMS, {"path": path, "features": features, "calendar": CALENDAR})
    return Path("model.pkl").replace(output)


def predicted(model, path):
    return run("predict", model, path, "--keep", "id").frame.sort_values("id").prediction.to_numpy()


def assert_same(found, expected, what):
    np.testing.assert_allclose(found, expected, rtol=1e-7, err_msg=what)


@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.sampled_from(LEVELS), st.sampled_from(ZONES))
def test_every_writer_form_and_reader_gives_the_same_predictions(seed, levels, zone):
    table = table_of(seed, levels, zone)
    pq.write_table(table, "table.parquet")
    everything = [name for name in table.column_names if name not in ("id", "y")]
    # By whether they have the durations.
    features = {True: everything, False: [name for name in everything if name != "wait"]}
    models = {has: train_on("table.parquet", names, f"{has}.pkl") for has, names in features.items()}
    expected = {has: predicted(model, "table.parquet") for has, model in models.items()}
    dialects = ["duckdb", "sqlite", *["postgres"] * bool(POSTGRES)]
    queries = {
        (has, dialect): run("export", models[has], "--dialect", dialect, "--keep", "id").out
        for has, dialect in product(models, dialects)
    }

    train("", ESTIMATOR, PARAMS, {"path": "table.parquet", "features": everything})  # the classes have no calendar
    without_calendar = predicted("model.pkl", "table.parquet")
    for frame in (table.to_pandas(), pl.from_arrow(table), table):
        kind, X = (
            type(frame).__module__,
            frame[everything] if isinstance(frame, pd.DataFrame) else frame.select(everything),
        )
        assert_same(linfit.load(models[True]).predict(frame), expected[True], f"Model.predict on {kind}")
        fitted = getattr(linfit, ESTIMATOR)(**PARAMS).fit(X, table["y"].to_numpy())
        assert_same(fitted.predict(X), without_calendar, f"the class on {kind}")

    for writer, form in product(["pandas", "polars", "arrow", "duckdb"], ["csv", "parquet", "folder"]):
        path, has = f"{writer}.{form}", not loses_durations(writer, form)
        shutil.rmtree(path, ignore_errors=True)
        kind, by = ("parquet", "part") if form == "folder" else (form, None)
        write(writer, kind, table if has else table.drop_columns("wait"), path, by, zone)
        assert_same(predicted(models[has], path), expected[has], f"predict on {path}")
        if not loses_zone(writer, form):
            assert_same(predicted(train_on(path, features[has], "own.pkl"), path), expected[has], f"train on {path}")
        # SQLite and PostgreSQL have loaders for CSV only.
        for dialect in dialects if form == "csv" else ["duckdb"]:
            if duckdb_loses_durations(writer, form):
                with pytest.raises(Exception, match="not a count of ticks"):
                    loaded(dialect, queries[True, dialect], path)
                has = False
            rows = sorted(
                (int(key), value) for key, value in loaded(dialect, queries[has, dialect], path, POSTGRES_TYPES)
            )
            assert_same([value for _, value in rows], expected[has], f"{dialect} on {path}")
