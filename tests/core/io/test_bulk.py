"""Columns that are read by the shapes of their texts, against reading each text by itself."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import cells, column_file, learn, read_new, refusal

from linfit.io.arrow import text_array
from linfit.io.cells import shapes_of
from linfit.io.dates import order_of, read_date, usual_moments

DAYS = ["%d/%m/%Y", "%m/%d/%y", "%Y-%m-%d", "%d-%b-%Y", "%B %d, %Y"]
TIMES = ["", " %H:%M", "T%H:%M:%S.%f", ", %I:%M:%S %p", " %H:%M:%S%z"]


def test_shapes_keep_only_the_zeros_that_lead():
    shapes = shapes_of(text_array(["x", "10", "007", "", "€ 0.50", "0"])[1:], leading_zeros=True)
    assert [shapes.values[code] for code in shapes.codes] == ["11", "011", "", "€ 0.11", "0"]


@settings(max_examples=60)
@given(st.sampled_from(DAYS), st.sampled_from(TIMES), st.booleans(), st.integers(0, 2**32))
def test_dates_in_bulk_are_those_read_one_by_one(day, time, stated, seed):
    rng, start = np.random.default_rng(seed), datetime.fromisoformat("1999-12-01T00:00-03:30")
    texts = [(start + timedelta(days=days)).strftime(day + time) for days in rng.uniform(0, 60, 60)]
    # Another digit here and there makes days and times that do not exist.
    changed = ["".join(str(rng.integers(10)) if c.isdigit() and rng.random() < 0.2 else c for c in t) for t in texts]
    pattern, order = (day + time) * stated, order_of(day)
    moments = usual_moments(text_array(texts + changed), pattern, order)
    assert not np.isnan(moments[: len(texts)]).all()
    for text, moment in zip(texts + changed, moments, strict=True):
        assert np.isnan(moment) or moment == pytest.approx(read_date(text, pattern, order), rel=1e-15)


def test_a_stated_pattern_and_missing_dates_outrank_the_usual_spellings():
    assert cells(learn(column_file(["2024-03-04"] * 9), date_format="%Y-%d-%m"))["x"][0] == "2024-04-03"
    found = cells(learn(column_file(["31/12/9999", "30/12/2024"] * 9), missing=("31/12/9999",)))["x"]
    assert found[:2] == [None, "2024-12-30"]


def test_long_columns_that_seldom_repeat(monkeypatch):
    monkeypatch.setattr("linfit.io.learning._MANY_ROWS", 600)
    amounts = np.random.default_rng(0).normal(0, 1e5, 700).round(2)
    texts = [f"({-amount:,.2f} €)" if amount < 0 else f"{amount:,.2f} €" for amount in amounts]
    loaded = learn(column_file(texts))
    assert cells(loaded)["x"] == cells(read_new(loaded, column_file(texts)))["x"] == amounts.tolist()
    assert "data.csv:702: column 'x' has '1,23,4 €'" in refusal(learn, column_file([*texts, "1,23,4 €"]))
    assert learn(column_file(f"id {row}" for row in range(700))).left_out == {"x": "looks like an identifier"}
