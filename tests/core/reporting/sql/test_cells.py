"""The SELECT reads cells and names as `predict` does."""

import unicodedata
from datetime import datetime, timedelta

import pytest
from command_line import train
from handmade_models import fit_of, rule, save_model
from hypothesis import given, settings
from hypothesis import strategies as st
from sql_engines import LINEAR, NUMBER, assert_agrees, every_dialect, exported, query, sql_of

from linfit.io.levels import tidy
from linfit.models.base.dates import SECONDS_PER_DAY
from linfit.models.base.terms import Term

pytestmark = [every_dialect, pytest.mark.usefixtures("folder")]


def train_on_levels(levels, **data):
    """Each level, and a missing value, has its own prediction. An unseen level gets that of `levels[0]`."""
    table = {"c": [levels[0], *levels, ""] * 3, "y": [0, *range(len(levels)), -5] * 3}
    train(table, LINEAR, data={"features": ["c"], **data})


def spellings(level):
    cased = [level, level.upper(), level.lower(), level.title(), level.swapcase()]
    return [*cased, *(unicodedata.normalize("NFD", text) for text in cased), f"\ufeff\u00a0{level}\t\r\n", f"{level}x"]


@pytest.mark.parametrize("categorical", [[], ["c"]])
def test_letter_case_unicode_forms_and_blanks(dialect, categorical):
    levels = ["other", "Café", "Straße", "ΟΔΌΣ", "İzmir", "izmir", "Việt", "서울", "NA", "12", "v1.0", "v1"]
    levels += ["Съешь ещё этих мягких французских булок да выпей же чаю"]
    train_on_levels(levels, categorical=categorical)
    cells = [text for level in levels for text in spellings(level)]
    cells += ["Viê\u0323t", "Viẹ\u0302t", "VIÊ\u0323T", "Vie\u0302\u0323t"]
    rows = assert_agrees(dialect, {"c": [*cells, "12.0", "12,00", "12.000", "012", " ", None]})
    assert len({round(value) for (value,) in rows}) == len(levels) + 1


@settings(max_examples=12)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cn", "M"], exclude_characters="\0"), max_size=6)))
def test_any_text_stays_text(dialect, texts):
    hostile = ["St. Mary's", 'a"b', "a\\", "\\'; --", "a\nb", "a\x1b[31mb", "*/ %s :x $1 ?", "{}"]
    levels = list({tidy(text).casefold(): tidy(text) for text in [*texts, *hostile] if tidy(text)}.values())
    save_model({"c": levels}, fit_of([rule(k + 1.0, ("c", "==", level)) for k, level in enumerate(levels)]))
    assert "\x1b" not in sql_of(dialect)
    assert [value for (value,) in exported(dialect, {"c": levels})[1]] == list(range(1, len(levels) + 1))


@pytest.mark.parametrize(
    ("levels", "cells", "types"),
    [
        (
            ["1", "12", "-3", "2.5"],
            ["012", "+12", "12.0", "1.2e1", "2,50", "-3.", "1,000", "NA", "x", "", "-7"],
            "TEXT",
        ),
        (["1", "12", "-3", "2.5"], [12, -3, 5, None], "INTEGER"),
        (["1", "12", "-3", "2.5"], [12.0, 2.5, 0.5, None], NUMBER),
        (["1", "12", "-3", "2.5"], [12.0, 2.5, None], "DECIMAL(9, 3)"),
        (["9007199254740992", "9007199254740993"], [9007199254740992, 9007199254740993, None], "BIGINT"),
        (
            ["9007199254740993", "-5", "0.5"],
            ["+9007199254740993", "09007199254740993.0", "-05", ",5", "x", "0"],
            "TEXT",
        ),
        (["false", "true"], ["TRUE", "1", "0", "1.0", "False", "null", "yes", None], "TEXT"),
        (["False", "True"], [True, False, None], "BOOLEAN"),
        (["09:00:00", "17:30:00"], ["9:00", "09:00", "17:30", "17.30.00", "17:31", "n/a"], "TEXT"),
        (["09:00:00", "17:30:00"], ["09:00:00", "17:30:00", None], "TIME"),
    ],
)
def test_levels_that_are_values(dialect, levels, cells, types):
    terms = [rule(k + 1.0, ("c", "==", level)) for k, level in enumerate(levels)]
    save_model({"c": levels}, fit_of([*terms, rule(-1.0, ("c", "is missing"))]))
    assert_agrees(dialect, {"c": cells}, {"c": types})


def test_categorical_codes_keep_their_zeros(dialect):
    train_on_levels(["1", "007", "7", "a", "A"], categorical=["c"])
    assert_agrees(dialect, {"c": ["007", "07", "7", "7.0", "a", "A"]})
    assert_agrees(dialect, {"c": [1.0, 8.0]}, {"c": NUMBER})
    with pytest.raises(Exception, match="does not tell the levels apart"):
        exported(dialect, {"c": [7]}, {"c": "INTEGER"})


@pytest.mark.parametrize("categorical", [[], ["c"]])
def test_the_users_missing_values(dialect, categorical):
    table = {"x": [1, 2, -999, 4, 7, 3] * 2, "c": ["a", "b", "a", "Néant", "b", "b"] * 2, "y": [1, 5, 2, 9, 4, 7] * 2}
    train(table, LINEAR, data={"read": {"missing": ["-999", "Néant"]}, "categorical": categorical})
    blanks = ["-999", "-999.0", "NÉANT", "néant", " Néant ", "NA", "?", "", None]
    assert_agrees(dialect, {"x": [*blanks, " 2.5", "1e1"], "c": [*blanks, "b", "B"]})
    assert_agrees(dialect, {"x": [-999, float("nan"), 2], "c": ["a", "b", "b"]}, {"x": NUMBER})


def test_booleans_in_a_column_of_zeros_and_ones(dialect):
    train({"x": [0, 1, 1, 0], "y": [1, 5, 6, 2]}, LINEAR)
    assert_agrees(dialect, {"x": [True, False]}, {"x": "BOOLEAN"})


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *(("number", cell) for cell in ["12 kg", "1,5", "inf", "infinity", "0x10", "1_000", "1e999"]),
        *(("date", cell) for cell in ["03/04/2025", "2025-02-30", "2025-01-01 10:00 CET", "infinity"]),
    ],
)
def test_a_cell_that_cannot_be_read_stops_the_query(dialect, kind, cell):
    save_model({"x": kind}, fit_of([Term(1.0, column="x")]), fill={"x": 0.0})
    with pytest.raises(Exception, match=cell):
        exported(dialect, {"x": [cell]})


def test_dates_and_their_parts_ignore_the_sessions_time_zone(dialect):
    moments = [datetime(1968, 12, 25) + timedelta(hours=67 * k) for k in range(400)]
    parts = ["year", "quarter", "month", "day", "weekday", "hour"]
    table = {"when": moments, "y": [k * k % 23 for k in range(len(moments))]}
    train(table, LINEAR, {"alpha": 0.01}, {"calendar": parts})
    naive = [*map(str, moments[::7]), "1969-12-31 23:59:59.25", "2031-03-01 00:00:00.000001", None]
    zoned = ["1970-01-01T01:00:00+02:00", "1970-06-30T23:30:00.5-05:30", "1969-03-01T00:00:00Z"]
    assert_agrees(dialect, {"when": [*naive, *zoned, "1970-02-01", "1970-02-01T10:00", "", "NA"]})
    assert_agrees(dialect, {"when": naive}, {"when": "TIMESTAMP"})
    assert_agrees(dialect, {"when": [str(moment.date()) for moment in moments[::9]]}, {"when": "DATE"})


def test_a_moment_on_a_cut_point(dialect):
    cut = (1_700_000_000 * 10**6 + 999_600) / (SECONDS_PER_DAY * 1e6)
    save_model({"when": "date"}, fit_of([rule(1.0, ("when", "<=", cut))]))
    table = {"when": ["2023-11-14 22:13:20.9996", "2023-11-14 22:13:20.999601"]}
    assert assert_agrees(dialect, table, {"when": "TIMESTAMP"}) == [(1.0,), (0.0,)]


def test_awkward_names(dialect):
    names = [
        "order",
        "St. Mary's",
        'a"b',
        "two\nlines",
        "prediction",
        "p_1",
        "t",
        "True",
        "rowid",
        "column1",
        "back\\slash",
        "é" * 31,
    ]
    terms = [Term(k + 1.0, column=name) for k, name in enumerate(names)]
    classes = ("no -- */", 'y"es\nDROP TABLE data;')
    save_model(dict.fromkeys(names, "number"), fit_of(terms, "logistic"), classes, fill=dict.fromkeys(names, 0.0))
    assert_agrees(dialect, {name: [0.01, -0.02] for name in names})


@pytest.mark.parametrize(("given", "name"), [("sums", "sums"), ("sales.order", 'sales."order"'), ('"a.b"', '"a.b"')])
def test_table_names_and_kept_columns(dialect, given, name):
    save_model({"x": "number"}, fit_of([Term(2.0, column="x")]), fill={"x": 5.0})
    sql = sql_of(dialect, "--table", given, "--keep", "id,x")
    found = query(dialect, sql, {"id": ["007", "8"], "x": [1, None]}, {"x": "INTEGER"}, name)
    assert found == (["id", "x", "prediction"], [("007", 1, 2.0), ("8", None, 10.0)])


def test_an_absent_column_is_an_error(dialect):
    save_model({"colour": ["red"]}, fit_of([rule(1.0, ("colour", "==", "red"))]))
    with pytest.raises(Exception, match="colour"):
        exported(dialect, {"color": ["red"]})
