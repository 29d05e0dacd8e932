"""A sheet gives the result of the CSV file that one would save from it."""

import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
import xlsxwriter
from command_line import predict, run, train
from reading import cells, learn, saved

ROWS = [
    [
        date(2024, 1, 2) + timedelta(3 * k),
        k * 7 % 11 / 200,
        "Zürich" if k % 3 else "NA",
        1.125 + k % 4,
        2134 + k % 2,
        k * k % 7,
    ]
    for k in range(24)
]
HEADER = ["day", "rate", "town", "x", "zip", "y"]
FORMATS = ["dd/mm/yy", "0%", "", "0.0", "00000", '"$"0']
AS_CSV = "day,rate,town,x,zip,y\n" + "".join(f"{d},{100 * r:g}%,{t},{x},{z:05},{y}\n" for d, r, t, x, z, y in ROWS)


def workbook(sheets, name="data.xlsx", formats=(), at=(0, 0), hidden=(), **options):
    Path(name).parent.mkdir(exist_ok=True)
    with xlsxwriter.Workbook(name, options) as book:
        styles = [book.add_format({"num_format": code}) for code in formats]
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            if title in hidden:
                sheet.hide()
            for row, values in enumerate(rows):
                for column, value in enumerate(values):
                    sheet.write(at[0] + row, at[1] + column, value, styles[column] if styles else None)
    return name


def terms():
    return run("explain", "--format", "csv").out


@pytest.mark.parametrize(
    ("top", "options"),
    [
        ([], {}),
        ([["Sales, y by town"], []], {"at": (1, 2)}),
        ([], {"date_1904": True}),
        ([], {"constant_memory": True}),
    ],
    ids=["plain", "title and margins", "dates from 1904", "inline text"],
)
def test_a_sheet_gives_the_model_and_predictions_of_its_csv(top, options):
    workbook({"Empty": [], "Sales": [*top, HEADER, *ROWS]}, formats=FORMATS, **options)
    keep = ("--keep", ",".join(HEADER))
    train(AS_CSV, "LADRegression", data={"categorical": ["zip"]})
    expected = terms(), predict(AS_CSV, *keep).out
    assert run("predict", "model.pkl", "data.xlsx", *keep).out == expected[1]
    assert run("predict", "model.pkl", "-", *keep, stdin=Path("data.xlsx").read_bytes()).out == expected[1]
    run("train", "config.yaml", "--set", "data.path=data.xlsx")
    assert (terms(), predict(AS_CSV, *keep).out) == expected


def test_every_command_takes_a_workbook():
    workbook({"Notes": [["Read me"]], "Sales": [HEADER, *ROWS]}, formats=FORMATS)
    sheet = ("--set", "data.read.sheet=sales")
    run("init", "data.xlsx", "--target", "y", "--estimator", "LADRegression", "-o", "c.yaml", *sheet)
    assert run("train", "c.yaml", "--json", "-o", "model.pkl").json["rows"] == 24
    assert run("evaluate", "model.pkl", "data.xlsx", "--json").json["rows"] == 24
    assert (
        "Zürich"
        in run(
            "audit",
            "data.xlsx",
            "--decision",
            "zip",
            "--positive",
            "2134",
            "--sensitive",
            "town",
            *sheet,
            "--set",
            "data.read.missing=[NA]",
        ).out
    )
    assert "not a workbook" in run("export", "model.pkl", "--dialect", "duckdb", "--verify", "data.xlsx").err
    assert len(predict(AS_CSV).rows) == 25


def test_which_sheet_is_read(doubling):
    workbook({"May": [["x"], [1]], "Blank": [], "June": [["x"], [2]], "Lists": [["x"], [3]]}, hidden=["Lists"])
    scoring = ("predict", "model.pkl", "data.xlsx", "--keep", "x")
    assert "several filled sheets: 'May', 'June'. Choose" in run(*scoring, code=3).err
    for title, x in ("June", "2"), ("Lists", "3"):
        assert run(*scoring, "--set", f"data.read.sheet={title}").rows[1][0] == x
    assert "no sheet 'July'" in run(*scoring, "--set", "data.read.sheet=July", code=3).err
    assert "is no .xlsx workbook" in predict("x\n1\n", "--set", "data.read.sheet=May", code=3).err


def test_a_folder_of_workbooks(doubling):
    workbook({"A": [["x"], [1], [None], [2]]}, "in/a.xlsx")
    saved("x\n3\n", "in/b.csv")
    saved(b"\x05owner", "in/~$a.xlsx")
    assert [row[0] for row in run("predict", "model.pkl", "in", "--keep", "x").rows] == ["x", "1", "", "2", "3"]


def test_cells_of_each_type():
    rows = [
        [datetime(2024, 1, 2, 3, 4, 5), time(6, 30), timedelta(hours=30, seconds=1), True, 0.07, 5, 1 / 3, 'a\t"b"\nc'],
        [datetime(2024, 1, 3), time(18), timedelta(seconds=90), False, -0.015, 7.5, 1e20, "d"],
        [None, None, timedelta(0), None, None, None, 123456789012345, None],
    ]
    formats = ["yyyy-mm-dd hh:mm", "hh:mm", "[h]:mm:ss", "", "0.0%;[Red]-0.0%", '0"%"', "0.00", ""]
    loaded = learn(
        Path(workbook({"S": [["at", "clock", "wait", "flag", "rate", "share", "y", "note"], *rows]}, formats=formats))
    )
    found = cells(loaded)
    assert [flag and flag.lower() for flag in found.pop("flag")] == ["true", "false", None]
    assert found == {
        "at": ["2024-01-02 03:04:05", "2024-01-03", None],
        "clock": ["06:30:00", "18:00:00", None],
        "wait": [108001, 90, 0],
        "rate": [7, -1.5, None],
        "share": [5, 7.5, None],
        "y": [pytest.approx(1 / 3, rel=1e-15), 1e20, 123456789012345],
        "note": ['a\t"b"\nc', "d", None],
    }
    assert loaded.formats["rate"].unit == loaded.formats["share"].unit == "%"


@pytest.mark.parametrize(
    "read", [{}, {"decimal": ",", "separator": ";", "encoding": "utf-8", "date_format": "%d.%m.%Y"}]
)
def test_a_number_is_no_text_with_two_readings(read):
    text = "x;day;y\n1.000,5;31.01.2024;2001\n2.000,5;31.01.2024;4001\n3,5;30.01.2024;7\n4;30.01.2024;8\n"
    train(text, "LADRegression", data={"read": read})
    day = date(2024, 1, 30)
    workbook({"S": [["x", "day"], [1.234, day], [1234, day]]}, formats=["", "dd.mm.yyyy"])
    assert run("predict", "model.pkl", "data.xlsx").frame["prediction"].tolist() == pytest.approx([2.468, 2468])
    assert cells(learn(Path("data.xlsx"), {"x": "number"}, **read)) == {"x": [1.234, 1234]}


def test_decimal_commas_in_text_leave_the_numbers_beside_them_alone():
    workbook({"S": [["x", "y"], ["1,5", 1.234], ["2,25", 2.345]]})
    assert cells(learn(Path("data.xlsx"))) == {"x": [1.5, 2.25], "y": [1.234, 2.345]}


def error_cell(sheet):
    sheet.write_formula("A4", "=1/0", None, "#DIV/0!")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (error_cell, "data.xlsx[Sheet1]:4: column 'x' has '#DIV/0!'"),
        (lambda sheet: sheet.write("A4", "=1+1"), "never calculated"),
        (lambda sheet: sheet.write_row("A4", [3, "Total"]), "data.xlsx[Sheet1]:4: 'Total' marks a totals row"),
        (lambda sheet: sheet.write("XFD1048576", 1), "spans 1,048,576 rows and 16,384 columns"),
    ],
)
def test_faults_in_a_sheet(doubling, change, message):
    with xlsxwriter.Workbook("data.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2])
        sheet.write_column("B1", ["shop", "a", "b"])
        change(sheet)
    assert message in run("predict", "model.pkl", "data.xlsx", code=3).err


def test_files_that_are_no_workbook(doubling):
    saved(Path(workbook({"S": [["x"], [1]]})).read_bytes()[:-200], "cut.xlsx")
    workbook({"S": []}, "empty.xlsx")
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.write("data.csv")
    for name, message in ("cut.xlsx", "cannot be read"), ("empty.xlsx", "no visible sheet"), ("data.zip", "Unpack"):
        assert message in run("predict", "model.pkl", name, code=3).err
