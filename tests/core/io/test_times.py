"""Dates, time zones and durations, as each usual writer saves them, through the commands."""

import json
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from command_line import predict, run, train
from handmade_models import save_with
from pytest import approx
from samples import FORMAT_1
from writers import write

import linfit

WRITERS = [f"{library}.{form}" for library in ("pandas", "polars", "duckdb") for form in ("csv", "parquet")]
WRITERS += ["arrow.csv"]


def written(table, name):
    write(*name.split("."), table, name)
    return name


def scored(path):
    return list(run("predict", "model.pkl", path, "--strict").frame.prediction)


def at(*texts, name="t"):
    return list(predict({name: texts}).frame.prediction)


def sundays(zone, start="2024-01-01", days=28):
    midnights = pd.date_range(start, periods=days, tz=zone)
    return pd.DataFrame({"t": midnights, "y": 100.0 * (midnights.day_of_week == 6)})


def train_weekdays(table, **data):
    train(table, "LADRegression", data={"calendar": ["weekday"], **data})


def test_calendar_parts_are_those_of_the_clock_as_written():
    train_weekdays(sundays("+05:30"))
    sunday = ["2024-02-04", "2024-02-04 23:59", "2024-02-04T00:00:00+05:30", "2024-02-03T18:30:00Z"]
    assert at(*sunday, "2024-02-03", "2024-02-03T18:29:00Z") == approx([100] * 4 + [0] * 2, abs=1e-6)


@pytest.mark.parametrize(
    "zone", ["Asia/Kolkata", "Europe/Berlin", "Europe/London", "America/Denver", "Pacific/Auckland"]
)
@pytest.mark.parametrize("source", ["pandas.csv", "polars.parquet"])
def test_one_instant_has_one_prediction_whoever_wrote_it(zone, source):
    table = sundays(zone, "2024-03-01", 56)
    train_weekdays(table, path=written(table, source))
    later = sundays(zone, "2024-09-20", 56)  # the clocks change again
    for name in WRITERS:
        assert scored(written(later, name)) == approx(list(later.y), abs=1e-6), name


def test_a_model_trained_in_winter_reads_summer_time_as_written():
    train_weekdays(sundays("Europe/Berlin"))
    assert at("2024-07-07 00:00+02:00", "2024-07-06 23:00+02:00") == approx([100, 0], abs=1e-6)


@pytest.mark.parametrize("name", ["duckdb.csv", "duckdb.parquet"])
def test_a_model_trained_in_winter_asks_for_the_zone_of_summer_times_in_utc(name):
    train_weekdays(sundays("Europe/Berlin"))
    winter, summer = sundays("Europe/Berlin", "2024-12-01"), sundays("Europe/Berlin", "2024-07-01")
    assert scored(written(winter, name)) == approx(list(winter.y), abs=1e-6)
    assert "time_zone=Europe/Berlin" in run("predict", "model.pkl", written(summer, name), code=3).err
    stated = run("predict", "model.pkl", name, "--set", "data.read.time_zone=Europe/Berlin")
    assert list(stated.frame.prediction) == approx(list(summer.y), abs=1e-6)


def test_a_stated_zone_gives_local_parts_from_times_in_utc():
    table = sundays("Europe/Berlin")
    train_weekdays(table, path=written(table, "duckdb.csv"), read={"time_zone": "Europe/Berlin"})
    assert at("2024-07-07", "2024-07-06T22:00Z", "2024-07-06T21:00Z") == approx([100, 100, 0], abs=1e-6)
    assert "not a time zone" in predict("t\n2024-07-07\n", "--set", "data.read.time_zone=Berlin", code=2).err
    assert predict("t\n2024-07-06T19:00Z\n", "--set", "data.read.time_zone=+05:30").frame.prediction[0] == approx(100)


@pytest.mark.parametrize("offsets", [[""], ["+09:00", "-08:00", "Z"]])
def test_with_no_one_zone_each_time_is_on_its_own_clock(offsets):
    table = sundays(None)
    train_weekdays(table.assign(t=[f"{day}{offsets[row % len(offsets)]}" for row, day in enumerate(table.t)]))
    assert at("2024-02-04 00:00+05:30", "2024-02-04 23:00-03:00", "2024-02-03 23:00Z") == approx(
        [100, 100, 0], abs=1e-6
    )


def test_a_folder_has_the_zone_of_the_writer_that_kept_it():
    table = sundays("Asia/Kolkata")
    Path("in").mkdir()
    write("duckdb", "parquet", table[:14], "in/a.parquet")
    table[14:].to_parquet("in/b.parquet")
    train_weekdays(table, path="in")
    assert at("2024-02-04", "2024-02-03") == approx([100, 0], abs=1e-6)


def test_a_year_with_two_centuries_asks_for_one():
    births = "t,y\n15/06/60,60\n15/06/80,80\n15/06/90,90\n"
    for read in ({}, {"date_format": "%d/%m/%y"}):
        message = train(births, "LADRegression", data={"read": read}, code=3).err
        assert "data.csv:2" in message and "data.read.first_year" in message
    train(births, "LADRegression", data={"read": {"first_year": 1930}})
    assert at("15/06/35", "1970-06-15", "15/06/05") == approx([35, 70, 105], abs=0.01)
    train("t,y\n150660,60\n150680,80\n", "LADRegression", data={"read": {"date_format": "%d%m%y", "first_year": 1930}})
    assert at("150645") == approx([45], abs=0.01)


def test_a_date_that_stands_for_missing_is_missing_in_any_file():
    table = pd.DataFrame(
        {"t": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", "1900-01-01"]), "y": [1, 2, 3, 9]}
    )
    train(table, "LADRegression", data={"read": {"missing": ["1900-01-01"]}})
    for name in WRITERS:
        assert scored(written(table, name)) == approx([1, 2, 3, 9]), name


def test_a_categorical_date_is_one_level_however_it_is_written():
    table = sundays("Asia/Kolkata", days=3).assign(y=[5, 1, 9])
    for dates in (table, table.assign(t=table.t.dt.tz_localize(None))):
        train(dates, "LADRegression", data={"categorical": ["t"]})
        for name in WRITERS:
            assert scored(written(dates, name)) == approx([5, 1, 9]), name


def durations(unit="us"):
    return pd.DataFrame({"t": pd.to_timedelta([1, 2, 3], unit="s").as_unit(unit), "y": [2, 4, 6]})


@pytest.mark.parametrize("categorical", [[], ["t"]])
@pytest.mark.parametrize("other", ["pandas.parquet", "pandas.csv", "duckdb.csv", "duckdb.parquet"])
def test_durations_agree_across_units_and_writers(other, categorical):
    Path("in").mkdir()
    durations("ns").to_parquet("in/a.parquet")
    Path(written(durations(), other)).rename(f"in/{other}")
    train(durations(), "LADRegression", data={"path": "in", "categorical": categorical})
    assert scored("in") == approx([2, 4, 6] * 2)
    assert linfit.load("model.pkl").predict(duckdb.from_arrow(pa.table(durations()))) == approx([2, 4, 6])


@pytest.mark.parametrize("form", ["0 days 00:00:0{}", "00:00:0{}", "PT{}S", "INTERVAL '0 00:00:0{}' DAY TO SECOND"])
def test_durations_written_as_text_are_seconds(form):
    train({"t": [form.format(seconds) for seconds in (1, 2, 3)], "y": [2, 4, 6]}, "LADRegression")
    texts = ["1 day 02:00:00", "26:00:00", "P1DT2H", "-1 days +23:59:58.5", "-00:00:01.5", "-PT1.5S", "2 days", "7"]
    assert at(*texts) == approx([187_200] * 3 + [-3] * 3 + [345_600, 14])


def test_a_duration_that_has_lost_its_unit_is_refused():
    train(durations(), "LADRegression")
    assert "another unit" in run("predict", "model.pkl", written(durations(), "arrow.csv"), code=3).err


def test_sparks_intervals_are_durations():
    fields = {"fields": [{"name": "t", "type": "interval day to second"}]}
    metadata = {"org.apache.spark.sql.parquet.row.metadata": json.dumps(fields)}
    pq.write_table(pa.table({"t": [10**6, 2 * 10**6], "y": [2, 4]}, metadata=metadata), "spark.parquet")
    train(durations(), "LADRegression", data={"path": "spark.parquet"})
    assert at("00:00:05") == approx([10])


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "min", "2M"])
def test_periods_are_the_dates_on_which_they_start(frequency):
    table = pd.DataFrame({"t": pd.period_range("2024-01-01", periods=3, freq=frequency)})
    table["y"] = (table.t.dt.start_time - pd.Timestamp("2024-01-01")).dt.total_seconds() / 60
    train(table, "LADRegression", data={"path": written(table, "pandas.parquet")})
    assert at("2024-01-01 00:07") == approx([7], abs=1e-3)
    if frequency not in ("Q-MAR", "Y", "Y-JUN"):  # their text does not say when they start
        assert scored("data.csv") == approx(list(table.y), abs=1e-3)


def test_models_of_format_1_read_as_they_did():
    old = linfit.load(FORMAT_1 / "lad.pkl").predictor.formats
    reading = {key: getattr(next(iter(old.values())), key) for key in ("zone", "first_year", "legacy")}

    def make_old():
        model = linfit.load("model.pkl")
        formats = {name: replace(found, **reading) for name, found in model.predictor.formats.items()}
        save_with(model, formats=formats)

    train_weekdays(sundays(None))
    make_old()
    assert at("2024-02-04T00:00+05:30", "2024-02-05T00:00+05:30", "4-Jan-60") == approx([0, 100, 100], abs=1e-6)
    train({"t": [648, 649, 650], "y": [2, 4, 6]}, "LADRegression")
    make_old()
    months = pd.DataFrame({"t": pd.period_range("2024-01", periods=3, freq="M")})
    assert scored(written(months, "pandas.parquet")) == approx([2, 4, 6])
