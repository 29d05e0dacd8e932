"""Numbers written as text: decimal marks, marks between thousands, currency and percent signs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import cells, learn, learn_column, read_column, read_new, read_new_column, refusal

from linfit.io.sources import BLOCK_BYTES


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1,5", "2", "1,234"], [1.5, 2, 1.234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["234.289", "1.234"], [234.289, 1.234]),
        (["1\u00a0234,5", "2 000", "3\u202f000"], [1234.5, 2000, 3000]),
        (["1'234.5", "7"], [1234.5, 7]),
        (["−2.5", "(3)", "4-", "+5", "1E3"], [-2.5, -3, -4, 5, 1000]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12%", "0.5%"], [12, 0.5]),
        (["1", "NA", "n/a", " NaN", "NULL", "?", ""], [1, *[None] * 6]),
        (["007", "08"], [7, 8]),
    ],
)
def test_numbers(values, expected):
    assert read_column(values) == expected
    assert read_new_column(values, values) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [("x;y\n1.234;2,5\n", 1234), ("x;y\n1,234;2,5\n", 1.234), ("x;y\n1,234;2.5\n", 1234), ("x;y\n1.234;2\n", 1.234)],
)
def test_other_columns_show_the_decimal_mark(content, expected):
    assert cells(learn(content))["x"] == [expected]


def test_a_decimal_comma_far_down_still_turns_points_into_thousands():
    assert cells(learn("x;y\n" + "1.234;2\n" * 10_000 + "1;2,5\n"))["x"][0] == 1234


def test_new_numbers_with_one_reading_are_read_and_others_follow_training():
    assert read_new_column(["1.5"], ["2,5", "1.234,5"]) == [2.5, 1234.5]
    assert read_new_column(["1,5"], ["2.5", "1.234"]) == [2.5, 1.234]
    assert read_new_column(["1,5"], ["1,234"]) == [1.234]
    assert read_new_column(["1.5"], ["-626,454", "183,64"]) == [-626.454, 183.64]
    assert read_new_column(["1.234,5"], ["1.234"]) == read_new_column(["1,234.5"], ["1,234"]) == [1234]
    assert read_new_column(["1.234,5"], ["1.234"], decimal=".") == [1.234]
    assert cells(read_new(learn_column(["1,5"]), "x\n2,5\n")) == {"x": [2.5]}


@pytest.mark.parametrize(
    ("training", "values"),
    [
        (["1.5"], ["1,234", "2,5", "2.5"]),
        (["1,234.5"], ["1,234", "2,5"]),
        (["1.234,5"], ["1.234", "2.5"]),
        (["1.5"], ["1.234", "2,5"]),
        (["1,5"], ["1,234", "2.5"]),
        (["1.5"], ["1,234"]),
    ],
)
def test_a_new_file_that_belies_the_saved_mark_is_refused(training, values):
    assert "data.read.decimal" in refusal(read_new_column, training, values)


def test_a_contrary_mark_in_a_later_chunk_is_refused():
    rows = BLOCK_BYTES // 7
    assert f"new.csv:{rows + 2}" in refusal(read_new_column, ["1.234,5"], ["1.234"] * rows + ["2.5"])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_the_parser_and_the_text_path_both_round_correctly(numbers):
    points = list(map(repr, numbers))
    assert read_column(points) == numbers
    assert read_column([f"\u00a0{text}" for text in points]) == numbers
    assert read_column([text.replace(".", ",") for text in points], decimal=",") == numbers
    assert read_column([text.replace(".", ",").replace("-", "−") for text in points], decimal=",") == numbers
