"""What kind of value a text is: dates, levels, missing values and totals, and what is refused."""

from datetime import datetime

import pandas as pd
import pytest
from reading import cells, column_file, learn, learn_column, read_column, read_new, read_new_column, refusal

from linfit.io.formats import match_level


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["7", "1,234"], ":3: column 'x' has '1,234', which has two readings"),
        (["1,5", "2,5", "3.5"], ":4: column 'x' has '3.5', but other numbers in the column have a decimal comma"),
        (["1", "2", "about 3"], ":4: column 'x' has 'about 3', which is not a number"),
        (["1", "2", "#DIV/0!"], ":4: column 'x' has '#DIV/0!'"),
        (["1", "2", "$3"], ":4: column 'x' has '$3'"),
        (["$1", "$2", "€3"], ":4: column 'x' has '€3'"),
        (["1%", "2%", "0.03"], ":4: column 'x' has '0.03', but the column's numbers are percentages"),
        (["1 kg", "2 kg", "3 kg"], ":2: column 'x' has '1 kg'"),
        (["1", "-inf"], ":3: column 'x' has an infinite number"),
        (["1", "1e999"], ":3: column 'x' has an infinite number"),
        (["1.5", "1,23,4"], ":3: column 'x' has '1,23,4'"),
        (["unknown"] * 30 + list(map(str, range(20))), ":2: column 'x' has 'unknown'"),
        (["01/02/2024", "03/04/2024"], ":2: column 'x' has '01/02/2024', which has two readings"),
        (["24-01-31", "24-02-15"], ":2: column 'x' has '24-01-31', which has two readings"),
        (["31/01/2024", "01/31/2024"], ":3: column 'x' has '01/31/2024', but dates are expected with the day first"),
        (["2024-01-31", "2024-02-30"], ":3: column 'x' has '2024-02-30', which is not a date"),
    ],
)
def test_values_that_are_refused(values, message):
    assert message in refusal(read_column, values)


def test_settings_resolve_two_readings():
    assert read_column(["1,234"], decimal=",") == [1.234]
    assert read_column(["1,234"], thousands=",") == read_column(["1.234"], thousands=".") == [1234]
    assert read_column(["1,234", "1 000"], thousands=" ") == [1.234, 1000]
    assert read_column(["03/04/2025 10:00"], date_format="%m/%d/%Y") == ["2025-03-04 10:00:00"]
    assert read_column(["20250304"], date_format="%Y%m%d") == ["2025-03-04"]
    assert read_column(["250011"], date_format="%Y%m%d") == [250011]


def test_missing_values_match_by_value_in_every_kind_of_column():
    missing = ("-200", "none")
    assert read_column(["-200,0", "1,5", "-200", "None"], missing=missing) == [None, 1.5, None, None]
    assert read_column(["a", "b", "c", "-200.0", "none"], missing=missing) == ["a", "b", "c", None, None]
    assert read_column(["2024-01-31", "none"], missing=missing) == ["2024-01-31", None]
    new = read_new(learn_column(["1"]), column_file(["-200.0"]), trained_with={"missing": missing})
    assert cells(new) == {"x": [None]}


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%d-%m-%Y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"),
    ],
)
@pytest.mark.parametrize("time", ["", " %H:%M:%S", "T%H:%M", " %I:%M %p"])
def test_date_spellings(pattern, time):
    moments = [datetime(2024, 3, 4, 0, 30), datetime(1999, 1, 31, 18, 5)]
    expected = [str(moment if time else moment.date()) for moment in moments]
    assert read_column([moment.strftime(pattern + time) for moment in moments]) == expected


def test_a_stated_zone_takes_in_every_offset():
    values = ["2024-03-31T01:30:00.25+02:00", "2024-03-31T00:00:00Z", "2024-03-30 20:00:00-0330"]
    expected = ["2024-03-30 23:30:00.250000", "2024-03-31", "2024-03-30 23:30:00"]
    assert read_column(values, time_zone="UTC") == expected
    assert read_column([*values, "NA"], time_zone="UTC") == [*expected, None]


def test_new_dates_follow_the_setting_and_then_the_saved_order():
    assert read_new_column(["31/01/2024"], ["03/04/2025", "2025-03-04"]) == ["2025-04-03", "2025-03-04"]
    assert read_new_column(["31/01/2024"], ["03/04/2025"], date_format="%m/%d/%Y") == ["2025-03-04"]
    assert "day first" in refusal(read_new_column, ["31/01/2024"], ["03/04/2025", "12/31/2025"])
    assert "two readings" in refusal(read_new_column, ["2024-01-31"], ["31/12/2025", "03/04/2025"])
    assert "not a date" in refusal(read_new_column, ["2024-01-31"], ["45322"])


@pytest.mark.parametrize(
    ("values", "want", "expected"),
    [
        (["NA", "ZA", " ", "?"], "feature", ["NA", "ZA", None, "?"]),
        (["Oslo", " oslo", "Oslo "], "feature", ["Oslo"] * 3),
        (["Oslo", " oslo", "007", "7"], "as_typed", ["Oslo", "oslo", "007", "7"]),
        (["12", "12.0", "1.50", "1.5", "NA"], "categorical", ["12", "12", "1.5", "1.5", None]),
        (["12", "12.0"], "as_typed", ["12", "12.0"]),
        (["12.0", "13"], "as_typed", ["12", "13"]),
        (["9007199254740993", "9007199254740992"], "categorical", ["9007199254740993", "9007199254740992"]),
        (["TRUE", "FALSE", "TRUE", "true", "NA"], "feature", ["TRUE", "FALSE", "TRUE", "TRUE", None]),
        (["18.00.00", "00.00.00", "10.00.00"], "feature", ["18:00:00", "00:00:00", "10:00:00"]),
        (["18:00:00", "0:00:00", "10:00"], "feature", ["18:00:00", "00:00:00", "10:00:00"]),
        (["1.2.10", "1.3.11"], "feature", ["1.2.10", "1.3.11"]),
        (["36 months", "60 months"], "feature", ["36 months", "60 months"]),
        (["true", "False"], "number", [1, 0]),
    ],
)
def test_levels(values, want, expected):
    assert read_column(values, want) == expected


def test_new_levels_take_the_training_spelling():
    assert read_new_column(["Zürich", "Oslo"], ["ZU\u0308RICH ", "Rome", ""]) == ["Zürich", "Rome", None]
    assert read_new_column(["True", "False"], ["1", "false"]) == ["True", "False"]
    assert match_level("1.0", learn_column(["0", "1"], "categorical").formats["x"]) == "1"
    assert match_level("oslo", learn_column(["Oslo"], "as_typed").formats["x"]) is None


def test_a_stray_word_among_numeric_classes_is_refused():
    assert "data.csv:12: column 'x' has 'oops'" in refusal(read_column, ["0", "1"] * 5 + ["oops"], "categorical")


def test_merged_spellings_and_columns_left_out_are_noted():
    loaded = learn("id,none,city,y\n" + "".join(f"r{row},,{'aA'[row < 3]},{row}\n" for row in range(12)))
    assert list(loaded.formats) == ["city", "y"]
    assert [note.text.split(", ")[0] for note in loaded.notes] == [
        "Column 'id' looks like an identifier",
        "Column 'none' is empty",
        "Column 'city' has 1 level in several spellings",
    ]


ROWS = "shop,x,y\na,1,2\nb,4,3\na,2,9\nc,3,1\nb,2,15\n"


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (ROWS + "Total,12,30\n", 7),
        (ROWS + "GRAND TOTAL:,,30\n\n,,\n", 7),
        (ROWS + ",12,30\n", 7),
        (ROWS + "All shops,12,30\n", 7),
        (ROWS + "North total,12,30\nd,1,1\n", 7),
        (ROWS.replace("a,1,2", "Total,12,30\na,1,2"), 2),
    ],
)
def test_totals_rows_are_refused(content, line):
    assert f"data.csv:{line}: " in (message := refusal(learn, content))
    assert "totals row" in message


def test_a_totals_row_is_found_in_a_column_that_is_not_read_and_in_new_data():
    loaded = learn(ROWS, {"x": "feature"})
    assert "new.csv:7: 'Total' marks a totals row" in refusal(read_new, loaded, ROWS + "Total,12,30\n")


def test_rows_that_only_resemble_totals_are_data():
    assert learn("x,y\n1,2\n2,4\n3,6\n").frame.rows == 3
    brands = learn("brand,y\nTotal,5\nShell,3\nTotal,4\n", {"brand": "feature", "y": "number"})
    assert cells(read_new(brands, "brand,y\nShell,1\nTotal,1\n"))["brand"] == ["Shell", "Total"]


@pytest.mark.parametrize(("zone", "details"), [("+05:30", ["in +05:30 time"]), ("+00:00", []), ("Z", []), ("", [])])
def test_the_clock_of_a_column_is_shown(zone, details):
    moments = [f"2024-03-0{day}T23:30:00{zone}" for day in (1, 2)]
    assert learn_column(moments).formats["x"].details() == details
    assert learn(pd.DataFrame({"x": pd.to_datetime(moments)}), {"x": "feature"}).formats["x"].details() == details
