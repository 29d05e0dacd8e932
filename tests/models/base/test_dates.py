"""A date's value and its text lead to each other, and to what the reader gives."""

from datetime import datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from reading import learn_column

from linfit.models.base.dates import date_text, date_value

DAYS = st.dates().map(str)
SECONDS = st.datetimes().map(lambda moment: str(moment.replace(microsecond=0)))
# Further from 1970, the last microsecond is lost to rounding.
RECENT = st.datetimes(datetime(1920, 1, 1), datetime(2030, 1, 1))


@given(DAYS | SECONDS | RECENT.map(str))
@example("9999-12-31 23:59:59")
@example("2329-01-01 00:02:04")
def test_a_text_comes_back_in_its_shortest_form(text):
    assert date_text(date_value(text)) == text.removesuffix(" 00:00:00")


@pytest.mark.usefixtures("folder")
@given(st.lists(DAYS | SECONDS | RECENT.map(str), min_size=1, max_size=20))
def test_a_value_is_the_readers_and_comes_back_from_its_text(texts):
    values = [date_value(text) for text in texts]
    assert learn_column(texts).frame["x"].values.tolist() == values
    assert [date_value(date_text(value)) for value in values] == values


@pytest.mark.parametrize("text", ["", "soon", "31/01/2024", "2023-02-29"])
def test_what_is_no_iso_date_has_no_value(text):
    assert date_value(text) is None
