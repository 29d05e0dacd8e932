"""Columns that are read by the shapes of their texts, against reading each text by itself."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import cells, column_file, learn, read_new, refusal

from linfit.io.cells import shapes_of, text_array
from linfit.io.dates import order_of, read_times
from linfit.io.formats import ColumnFormat

DAYS = ["%d/%m/%Y", "%m/%d/%y", "%Y-%m-%d", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d", "%y.%j"]
TIMES = ["", " %H:%M", "T%H:%M:%S.%f", ", %I:%M:%S %p", " %H:%M:%S%z"]


def test_shapes_keep_only_the_zeros_that_lead():
    shapes = shapes_of(text_array(["x", "10", "007", "", "€ 0.50", "0"])[1:], leading_zeros=True)
    assert [shapes.values[code] for code in shapes.codes] == ["11", "011", "", "€ 0.11", "0"]


@settings(max_examples=60)
@given(st.sampled_from(DAYS), st.sampled_from(TIMES), st.integers(0, 2**32))
def test_dates_are_those_that_strptime_finds(day, time, seed):
    rng, start = np.random.default_rng(seed), datetime.fromisoformat("1999-12-01T00:00-03:30")
    texts = [(start + timedelta(days=days)).strftime(day + time) for days in rng.uniform(0, 60, 60)]
    format = ColumnFormat("x", "date", date_format=day + time, date_order=order_of(day))
    for text, clock, offset in zip(texts, *read_times(text_array(texts), format), strict=True):
        moment = datetime.strptime(text, day + time)
        assert datetime(1970, 1, 1) + timedelta(microseconds=clock) == moment.replace(tzinfo=None)
        assert moment.utcoffset() == (None if np.isnan(offset) else timedelta(microseconds=offset))


def test_days_and_times_that_do_not_exist_are_not_read():
    texts = ["2023-02-29 10:00", "2024-01-01 25:00", "2024-01-01 10:60", "1/13/2024 13:00 PM", "2024-01-01 10:00+25"]
    assert np.isnan(read_times(text_array(texts), ColumnFormat("x", "date")).clock).all()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe"])
@pytest.mark.parametrize("rows", [10, 20_000])
def test_zones_shift_as_in_pandas(zone, rows):
    instants = pd.date_range("2023-01-01", "2024-01-01", periods=rows, tz="UTC").floor("s")
    found = cells(learn(pd.DataFrame({"x": instants}), {"x": "feature"}, time_zone=zone))["x"]
    assert (pd.to_datetime(found, format="ISO8601") == instants.tz_convert(zone).tz_localize(None)).all()


@given(st.lists(st.integers(-(10**14), 10**14), min_size=3, max_size=6, unique=True))
def test_durations_as_text_are_those_with_a_type(microseconds):
    durations = pd.to_timedelta(microseconds, unit="us")
    typed = learn(pd.DataFrame({"x": durations}), {"x": "feature"})
    for texts in (durations.astype(str), map(str, durations.to_pytimedelta())):
        assert cells(read_new(typed, column_file(texts))) == cells(typed) == {"x": [n / 1e6 for n in microseconds]}


def test_a_stated_pattern_and_missing_dates_outrank_the_usual_spellings():
    assert cells(learn(column_file(["2024-03-04"] * 9), date_format="%Y-%d-%m"))["x"][0] == "2024-04-03"
    found = cells(learn(column_file(["31/12/9999", "30/12/2024"] * 9), missing=("31/12/9999",)))["x"]
    assert found[:2] == [None, "2024-12-30"]


def test_long_columns_that_seldom_repeat():
    amounts = np.random.default_rng(0).normal(0, 1e5, 50_000).round(2)
    texts = [f"({-amount:,.2f} €)" if amount < 0 else f"{amount:,.2f} €" for amount in amounts]
    loaded = learn(column_file(texts))
    assert cells(loaded)["x"] == cells(read_new(loaded, column_file(texts)))["x"] == amounts.tolist()
    assert "data.csv:50002: column 'x' has '1,23,4 €'" in refusal(learn, column_file([*texts, "1,23,4 €"]))
    assert learn(column_file(f"id {row}" for row in range(50_000))).left_out == {"x": "looks like an identifier"}
