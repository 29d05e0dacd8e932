"""On a table that the engine's own loader has filled, the SELECT gives what `predict` gives for the file, or stops."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from command_line import ROOT, explanation, predict, run, train
from handmade_models import fit_of, rule, save_model
from samples import FORMAT_1
from sql_engines import (
    LINEAR,
    NEEDS_SERVER,
    NUMBER,
    assert_agrees,
    every_dialect,
    exported,
    loaded,
    postgres_session,
    sql_of,
    typed_dialects,
)

import linfit

pytestmark = pytest.mark.usefixtures("folder")


def train_on(cells, **data):
    """Each cell has its own target, and there is one missing value."""
    train({"c": [*cells, ""] * 3, "y": [*(k * k for k in range(len(cells))), -5] * 3}, LINEAR, data=data)


def assert_agrees_on_file(dialect, path="data.csv", **types):
    expected = run("predict", "model.pkl", path).frame.iloc[:, -1].tolist()
    assert [row[-1] for row in loaded(dialect, sql_of(dialect), path, types)] == pytest.approx(
        expected, rel=1e-9, abs=1e-9
    )
    return expected


@every_dialect
def test_the_sample_of_workers(dialect):
    shutil.copy(ROOT / "sample_data" / "workers.csv", "workers.csv")
    table = pd.read_csv("workers.csv")
    yes_or_no = [name for name in table if set(table[name]) == {"yes", "no"}]
    train(table, "LogisticRuleRegression", {"lambda0": 0.001, "lambda1": 0.0002}, {"target": yes_or_no[0]})
    assert any(f'"{name}"' in sql_of(dialect) for name in yes_or_no[1:])
    assert_agrees_on_file(dialect, "workers.csv", **dict.fromkeys(yes_or_no, "BOOLEAN"))


@every_dialect
@pytest.mark.parametrize("categorical", [[], ["c"]])
@pytest.mark.parametrize("words", ["yes no", "t f", "Y N", "True False", "on off", "YES NO"])
def test_words_that_become_booleans(dialect, words, categorical):
    train_on(words.split(), categorical=categorical)
    assert assert_agrees_on_file(dialect, c="BOOLEAN")[:3] == pytest.approx([0, 1, -5], abs=1e-6)


def test_a_batch_in_which_every_sex_is_f():
    train_on(["M", "F", "X"])
    Path("new.csv").write_text("c,z\nF,1\nF,2\n")
    assert assert_agrees_on_file("duckdb", "new.csv") == pytest.approx([1, 1])


@every_dialect
@pytest.mark.parametrize(
    ("cells", "postgres_type"),
    [
        (["1.10", "2.5", "3", "1e-07", "0.30000000000000004"], NUMBER),
        (["1.10", "2.5", "3", "100"], "NUMERIC(9, 3)"),
        (["02134", "10001", "94105"], "CHAR(8)"),
        (["9007199254740992", "9007199254740993"], "BIGINT"),
        (["9:00", "17:30", "23:15"], "TIME"),
        (["01:00:00", "26:00:00", "00:30:00"], "INTERVAL"),
        (["2024-01-31", "2024-02-01", "2024-03-04"], "DATE"),
        (["2024-01-31T00:00:00", "2024-01-31T10:00:00.5", "2024-03-04T10:00:00"], "TIMESTAMP"),
        (["2024-01-31 00:00:00+05:30", "2024-01-31 05:30:00+05:30", "2024-03-04 10:00:00+05:30"], "TIMESTAMPTZ"),
    ],
)
def test_levels_that_a_loader_stores_as_values(dialect, cells, postgres_type):
    train_on(cells, categorical=["c"])
    assert len({round(value) for value in assert_agrees_on_file(dialect, c=postgres_type)}) == len(cells) + 1


@typed_dialects
@pytest.mark.parametrize(
    ("cells", "postgres_type"),
    [
        (["250", "250.0", "250.00"], NUMBER),
        (["1.1", "1.10", "2"], NUMBER),
        (["yes", "YES", "no"], "BOOLEAN"),
        (["03/04/2025", "05/06/2025", "07/08/2025"], "DATE"),
    ],
)
def test_levels_that_a_loader_has_merged_or_guessed_stop_the_query(dialect, cells, postgres_type):
    train_on(cells, categorical=["c"])
    with pytest.raises(Exception, match="does not tell the levels apart"):
        loaded(dialect, sql_of(dialect), "data.csv", {"c": postgres_type})
    assert_agrees(dialect, {"c": cells})


def test_a_level_that_the_model_file_hides_still_counts():
    cells = ["250", "250.0", "3", "4", "5"]
    train({"c": cells * 20, "y": [9, 0, 0, 0, 0] * 20}, "LinearRuleRegression", data={"categorical": ["c"]})
    assert "250.0" not in run("explain").out
    with pytest.raises(Exception, match="does not tell the levels apart"):
        loaded("duckdb", sql_of("duckdb"), "data.csv")


@typed_dialects
@pytest.mark.parametrize(
    ("levels", "sql_type"),
    [(["2024-01-31", "2024-02-01"], "DATE"), (["2024-01-31T10:00:00+01:00", "2024-02-01T00:00:00Z"], "TIMESTAMPTZ")],
)
def test_dates_among_other_levels(dialect, levels, sql_type):
    save_model({"c": [*levels, "never"]}, fit_of([rule(k + 1.0, ("c", "==", s)) for k, s in enumerate(levels)]))
    assert assert_agrees(dialect, {"c": [*levels, None]}, {"c": sql_type}) == [(1,), (2,), (0,)]


@every_dialect
def test_a_collation_that_is_blind_to_letter_case(dialect):
    table = {"c": ["a", "A", "b"] * 2, "x": [1, 2, 4, 8, 3, 1], "day": [f"2024-01-0{k}" for k in (1, 5, 2, 2, 3, 9)]}
    train(table | {"y": [1, 20, 3, 4, 25, 6]}, LINEAR, data={"categorical": ["c"]})
    assert_agrees(dialect, table, dict.fromkeys(table, "TEXT COLLATE nocase"))


def test_an_enum():
    train_on(["a", "A", "b"], categorical=["c"])
    assert_agrees("duckdb", {"c": ["A", "b", "a", None]}, {"c": "ENUM('b', 'a', 'A')"})


@every_dialect
@pytest.mark.parametrize(
    "cells",
    [["1%", "5%", "9.5 %"], ["$1", "$5.25", "$-9"], ["1,5 €", "2 €", "9,25 €"], ["0,5", "12,25", "-3"]],
    ids=["percent", "dollars", "euros", "commas"],
)
def test_numbers_with_the_unit_and_decimal_mark_of_training(dialect, cells):
    train_on(cells)
    assert_agrees_on_file(dialect)


@every_dialect
@pytest.mark.parametrize(
    ("cells", "unit", "doubtful", "number"),
    [
        (["1%", "5%", "9%"], "c: in percent, so 5% is 5, not 0.05.", "0.05", 5),
        (["1.000,5", "2.000,5", "3.000,5"], "so 1.200 is 1200.", "1.200", 2000.5),
    ],
)
def test_the_unit_is_stated_and_text_with_two_readings_stops_the_query(dialect, cells, unit, doubtful, number):
    train_on(cells)
    assert unit in sql_of(dialect).partition("WITH")[0]
    assert any(unit in note for note in explanation()["notes"])
    with pytest.raises(Exception, match=f"but has {doubtful}"):
        exported(dialect, {"c": [doubtful]})
    expected = predict({"c": cells[1:2], "z": [0]}).frame.prediction[0]
    assert exported(dialect, {"c": [number]}, {"c": NUMBER})[1] == [(pytest.approx(expected),)]


@every_dialect
def test_durations(dialect):
    waits = pd.to_timedelta([1.5, 90_000, -3, 86_400 * 2], "s")
    pd.DataFrame({"wait": waits, "y": 2 * waits.total_seconds()}).to_parquet("data.parquet")
    train("", LINEAR, data={"path": "data.parquet"})
    assert "wait: in seconds." in sql_of(dialect)
    cells = ["0 days 00:00:01.500000", "25:00:00", "-1 days +23:59:57", "2 days", "-00:00:03", "1 day 01:00:00"]
    for sql_type in ("TEXT", "INTERVAL"):
        usual = [cell for cell in cells if "+" not in cell or (dialect, sql_type) != ("duckdb", "INTERVAL")]
        assert_agrees(dialect, {"wait": [*usual, None]}, {"wait": sql_type})
    for sql_type in ("BIGINT", "TEXT"):
        with pytest.raises(Exception, match="ticks"):
            exported(dialect, {"wait": [90_000_000_000]}, {"wait": sql_type})
    if dialect == "duckdb":
        with pytest.raises(Exception, match="ticks"):
            loaded(dialect, sql_of(dialect), "data.parquet")


@every_dialect
@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "Europe/Berlin", "America/New_York", "UTC"])
def test_calendar_parts_are_those_of_the_clock_in_training(dialect, zone):
    midnights = pd.date_range("2024-03-05", periods=35, tz=zone)
    table = {"day": midnights, "y": 100 * (midnights.day_of_week == 6)}
    train(table, "LinearRuleRegression", data={"calendar": ["weekday"]})
    assert assert_agrees_on_file(dialect, day="TIMESTAMPTZ") == pytest.approx(table["y"], abs=1)
    in_utc = [f"{moment:%Y-%m-%dT%H:%M:%S}Z" for moment in midnights.tz_convert("UTC")]
    others = ["2024-02-04", "2024-02-04 00:30:00+0530", "2031-07-06 00:00:00-04", "2024-02-04 00:00:00+06:30", None]
    assert_agrees(dialect, {"day": [*in_utc, *others]})


@every_dialect
def test_a_summer_time_in_utc_stops_the_query_of_a_model_trained_in_winter(dialect):
    train_on([f"2024-01-0{day} 00:00:00+01:00" for day in (1, 2, 3)])
    assert_agrees(dialect, {"c": ["2024-12-01T23:00Z", "2024-07-01 00:00+02:00", "2024-07-01", "1960-01-01", None]})
    with pytest.raises(Exception, match="season"):
        exported(dialect, {"c": ["2024-07-01T22:00Z"]})


@typed_dialects
@pytest.mark.parametrize("offsets", [["", "", ""], ["+09:00", "-07:00", "+05:30"]])
def test_a_type_that_has_lost_the_clock_stops_the_query(dialect, offsets):
    train_on([f"2024-01-0{day} 00:00:00{offset}" for day, offset in enumerate(offsets, 1)])
    with pytest.raises(Exception, match="times without a zone"):
        exported(dialect, {"c": ["2024-01-01 00:00:00+09:00"]}, {"c": "TIMESTAMPTZ"})
    assert_agrees(dialect, {"c": ["2024-01-01 00:00:00+09:00", "2024-01-02"]})


@typed_dialects
def test_a_date_that_stands_for_a_missing_value(dialect):
    train_on(["31/01/2024", "15/02/2024", "01/01/1900", "20/03/2024"], read={"missing": ["01/01/1900"]})
    assert_agrees_on_file(dialect, c="DATE")


@every_dialect
def test_text_that_spells_a_cut_point_is_on_it(dialect):
    cuts = [0.002877, 0.005754]  # SQLite 3.40 reads these one step off
    save_model({"x": "number"}, fit_of([rule(1.0, ("x", "<=", cut)) for cut in cuts]))
    assert assert_agrees(dialect, {"x": cuts}) == [(2,), (1,)]


@NEEDS_SERVER
def test_a_session_that_rounds_floats_stops_the_query():
    save_model({"x": "number"}, fit_of([rule(1.0, ("x", "<=", 0.3))]))
    with postgres_session() as database, pytest.raises(Exception, match="extra_float_digits"):
        database.execute("SET extra_float_digits = 0; CREATE TABLE data AS SELECT 0.1::float8 + 0.2 AS x")
        database.execute(sql_of("postgres"))


@every_dialect
def test_ticks_stop_the_query_of_a_model_of_format_1(dialect):
    model = linfit.load(FORMAT_1 / "lad.pkl")
    model.save("model.pkl")
    features = model.predictor.encoder.features
    name = next(name for name in model.predictor.used if features[name].kind == "number")
    table = {key: [None] for key in model.roles.inputs}
    seconds = round(features[name].range[1])
    assert_agrees(dialect, table | {name: [seconds]}, {name: "BIGINT"})
    assert_agrees(dialect, table | {name: [seconds * 1e6]}, {name: NUMBER})
    with pytest.raises(Exception, match="ticks"):
        exported(dialect, table | {name: [seconds * 10**6]}, {name: "BIGINT"})
