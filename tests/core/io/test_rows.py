"""No row of a file is lost, added or shifted unnoticed."""

import bz2
import gzip
import io
import os
import uuid
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import predict, run, train
from hypothesis import given
from hypothesis import strategies as st
from reading import cells, learn, read_new, saved

from linfit.io.records import EmptyLines, split_records
from linfit.io.sources import Input
from linfit.io.table import Part

KEEP = ("--set", "data.read.empty_rows=keep")


def predictions(result):
    return [round(float(row[-1]), 6) for row in result.rows[1:]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x\n\n1\n3\n", (), [4, 2, 6]),
        ("x\r\n1\r\n\r\n \r\n3\r\n\r\n", (), [2, 4, 4, 6]),
        ('x\n1\n""\n', (), [2, 4]),
        ("x\n1\n\n", KEEP, [2, 4]),
        ("\n1\n3\n", ("--set", "data.read.columns=[x]"), [4, 2, 6]),
        ("x,z\n,\n1,a\n,,,\n", KEEP, [4, 2, 4]),
        ("x\tz\n\t\n1\ta\n\n", KEEP, [4, 2]),
        ("x,z\n1,a\n,\n\n", (), [2]),
        ("brand,x\nShell,1\nTotal,2\n", (), [2, 4]),
        ("brand,x\nShell,1\nBP,2\nTotal,4\n", (), [2, 4, 8]),
        ('x,address\n1,"12 Main St\nLondon, UK"\n', (), [2]),
        ("brand,x,flag\nShell,1,1\nBP,3,0\nTotal,2,1\n", (), [2, 6, 4]),
        ('"z" "x"\n"1" "a b" 1\n"2" NA 3\n', (), [2, 6]),
        ('"x"\t"z"\n"first"\t1\t7\n', (), [2]),
        ("x,z,x\n1,a,1\n,b,\n", (), [2, 4]),
    ],
)
def test_rows_that_need_no_word(doubling, text, options, expected):
    result = predict(text, "--strict", *options)
    assert (predictions(result), result.err) == (expected, "")


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("x,z\n,\n1,a\n", [2], "1 empty line among the rows, starting at new.csv:2"),
        ("x,z\n1,a\n\n,\n3,b\n,\n", [2, 6], "2 empty lines among the rows, starting at new.csv:3"),
        ("x\r\r\n1\r\r\n3\r\r\n", [2, 6], "2 empty lines"),
        ('x,note\n1,"urgent\n2,ok\n3,ok\n4,pipe 5"\n5,ok\n', [2, 10], "new.csv:2: a quote opens here and swallows 4"),
        ('x;a;b\r\n3;a;b\r\n1;"big;b\r\n\r\n2;5";b\r\n', [6, 2], "new.csv:3: a quote opens here"),
    ],
)
def test_skipped_rows_are_a_warning_and_strict_refuses_them(doubling, text, expected, warning):
    result = predict(text)
    assert predictions(result) == expected
    assert result.err.startswith("Warning") and warning in result.err
    assert warning in predict(text, "--strict", "-o", "out.csv", code=3).err
    assert not Path("out.csv").exists()


def test_training_warns_of_a_stray_quote():
    text = 'x,y,note\n1,2,"urgent\n2,4,ok\n4,8,pipe 5"\n5,10,ok\n6,12,ok\n'
    assert "swallows 3 lines" in train(text, "LADRegression", data={"features": ["x"]}).json["warnings"][0]


@given(
    st.lists(st.sampled_from(["1,a", ",", "", " ", ",b", " , ,"]), max_size=12),
    st.booleans(),
    st.booleans(),
    st.integers(1, 9),
)
def test_empty_lines_are_settled_alike_wherever_blocks_end(lines, keep, blank_is_missing, size):
    numbered = list(enumerate(lines, start=1))
    last = max((at for at, line in numbered if line.strip(" ,")), default=0)
    expected = [
        (at, line if line.strip(" ,") else '"",')
        for at, line in numbered
        if line.strip(" ,") or (keep and "," in line) or (blank_is_missing and (keep or at < last))
    ]
    data = "".join(f"{line}\n" for line in lines).encode()
    records = split_records((data[at : at + size] for at in range(0, len(data), size)), ",", "name", 1)
    empty_lines = EmptyLines("name", ",", 2, keep, blank_is_missing)
    batches = empty_lines.rows(records)
    assert [(at, batch[row].decode()[:-1]) for batch in batches for row, at in enumerate(batch.lines)] == expected
    assert bool(empty_lines.notes(True)) == (sum(at <= last for at, _ in expected) < last)


@pytest.mark.parametrize("top", ["x\n1\n", "x,z\n1,a\n"])
def test_gigabytes_of_blank_lines_are_refused(doubling, top):
    saved(gzip.compress(top.encode()) + gzip.compress(b"\n" * 3_000_000) * 1000, "new.csv.gz")
    assert "empty lines exceed the rows" in run("predict", "model.pkl", "new.csv.gz", code=3).err


@pytest.mark.parametrize(
    "text",
    [
        "brand,x\nShell,1\nBP,2\nTotal,3\n",
        "brand,x\nShell,1\nBP,2\nTotal for 2024,3\n",
        "brand,x\nShell,33.3\nBP,33.3\nEsso,33.3\nTotal,100\n",
        'brand,x,sales\nShell,1,"$1,200.50"\nBP,2,($200)\nTotal:,,"$1,000.50"\n',
        "brand;x;sales\nShell;1;1.200,5 €\nBP;2;−200 €\nSumme;1,5;1.000,5 €\n",
        pytest.param("brand,x\n" + f"{'a' * 999},1\n" * 3000 + "Total,3000\n", id="several blocks"),
    ],
)
def test_a_word_and_a_sum_make_a_totals_row(doubling, text):
    assert "marks a totals row" in predict(text, code=3).err
    assert "marks a totals row" in run("predict", "model.pkl", "-", stdin=text, code=3).err


def test_a_brand_called_total_is_trained_on_and_piped(doubling):
    assert predictions(run("predict", "model.pkl", "-", stdin="brand,x\nShell,1\nTotal,2\n")) == [2, 4]
    assert train("brand,x,y\nShell,1,2\nBP,3,6\nTotal,2,4\n", "LADRegression").json["rows"] == 3


@pytest.mark.parametrize("codec", ["gzip", "bz2", "zstd", "lz4", "brotli"])
def test_compressions(doubling, codec):
    name = "new.csv.br" if codec == "brotli" else "new"
    with pa.CompressedOutputStream(name, codec) as stream:
        stream.write(b"x\n1\n3\n")
    assert predictions(run("predict", "model.pkl", name)) == [2, 6]
    saved(Path(name).read_bytes()[:-3], name)
    assert f"truncated {codec}" in run("predict", "model.pkl", name, code=3).err


def test_a_compressed_pipe_of_several_streams(doubling):
    packed = bz2.compress(b"x\n1\n") + bz2.compress(b"3\n")
    assert predictions(run("predict", "model.pkl", "-", stdin=packed)) == [2, 6]


def overwrite(path):
    path.write_bytes(path.read_bytes().replace(b"1", b"3"))


def replace(path):
    saved(path.read_bytes(), "next").replace(path)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


CHANGES = [overwrite, replace, truncate, Path.unlink]


@pytest.mark.parametrize("change", CHANGES)
def test_a_csv_file_that_changes_between_two_blocks(doubling, change, monkeypatch):
    path = saved("x,z\n" + f"1,{'a' * 997}\n" * 5000, "new.csv")
    os.utime(path, (0, 0))
    blocks = Input.blocks

    def interrupted(*arguments):
        for count, block in enumerate(blocks(*arguments)):
            yield block
            if count == 1:
                change(path)

    monkeypatch.setattr(Input, "blocks", interrupted)
    assert "new.csv changed while" in run("predict", "model.pkl", "new.csv", "-o", "out.csv", code=3).err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("change", CHANGES)
def test_a_parquet_file_that_changes_between_two_passes(change, monkeypatch):
    path = Path("data.parquet")
    pq.write_table(pa.table({"x": [1.0, 2, 3], "y": [2.0, 4, 7]}), path)
    os.utime(path, (0, 0))
    batches, passes = Part.batches, []

    def interrupted(*arguments):
        passes.append(arguments)
        if len(passes) == 2:
            change(path)
        return batches(*arguments)

    monkeypatch.setattr(Part, "batches", interrupted)
    monkeypatch.setattr("linfit.training.memory.available_bytes", lambda: 1)
    assert "changed while" in train("", "LADRegression", data={"path": "data.parquet"}, code=3).err


def test_twin_columns_are_one_only_if_identical():
    saved("g,d,o,o\n" + "a,1,1,1\na,0,0,0\nb,1,0,0\nb,0,1,1\n" * 5)
    audit = ("audit", "data.csv", "--decision", "d", "--positive", "1", "--sensitive", "g", "--outcome", "o")
    run(*audit)
    assert train("x,y,x\n1,2,1\n2,4,2\n3,6,3\n", "LADRegression").json["notes"] == []
    assert "'x' (column 1), 'X' (column 3) differ" in predict("x,z,X\n1,a,1\n2,b,3\n", code=3).err
    assert predictions(predict("x,z,z\n1,a,b\n")) == [2]
    for second, code in ([1.0, np.nan], 0), ([1.0, 2], 3):
        pq.write_table(pa.table([[1.0, np.nan], ["a", "b"], second], ["x", "z", "x"]), "new.parquet")
        run("predict", "model.pkl", "new.parquet", code=code)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"g","y"\n"F",1\nNA,2\n"NA",3\n', ["F", None, "NA"]),
        ('g,y\n"F",1\nNA,2\n', ["F", None]),
        ('"g","y"\nNA,2\n', [None]),
        ('"g","y"\nZA,1\nNA,2\n', ["ZA", "NA"]),
        ('g,y\n"Korea, South",1\nNA,2\n', ["Korea, South", "NA"]),
    ],
)
def test_a_bare_na_is_missing_only_among_quoted_text(text, expected):
    loaded = learn("g,y\nF,1\nZA,2\n", {"g": "feature"})
    batch = read_new(loaded, text, keep=["g"])
    assert cells(batch) == {"g": expected}
    assert batch.kept["g"].to_pylist() == [value or "NA" for value in expected]


@pytest.mark.parametrize(
    ("written", "meant"),
    [(r'"pipe 5\""', 'pipe 5"'), (r'"a \"b\", c"', 'a "b", c'), (r'"C:\"', "C:\\"), (r'"C:\"" drive"', 'C:\\" drive')],
)
@pytest.mark.parametrize("below", ["ok", '"d,e"', '""'])
def test_spark_and_r_put_a_backslash_before_a_quote(doubling, written, meant, below):
    rows = predict(f"note,x\n{written},1\n{below},3\n", "--keep", "note").rows
    assert [row[0] for row in rows] == ["note", meant, below.strip('"')]


def test_sparks_timestamps_reach_the_year_9999():
    days = [datetime(2024, 1, 1), datetime(9999, 12, 31), datetime(1500, 1, 1)]
    pq.write_table(pa.table({"day": days, "y": [1, 2, 3]}), "data.parquet", use_deprecated_int96_timestamps=True)
    train("", "LADRegression", data={"path": "data.parquet"})
    kept = run("predict", "model.pkl", "data.parquet", "--keep", "day").rows[1:]
    assert [row[0][:10] for row in kept] == ["2024-01-01", "9999-12-31", "1500-01-01"]
    assert cells(learn(Path("data.parquet")))["day"] == ["2024-01-01", "9999-12-31", "1500-01-01"]


def test_a_uuid_column_is_kept(doubling):
    key = uuid.UUID(int=2**100 + 7)
    pq.write_table(pa.table({"id": pa.array([key.bytes, None], pa.uuid()), "x": [1, 3]}), "new.parquet")
    arguments = ("predict", "model.pkl", "new.parquet", "--keep", "id")
    assert [row[0] for row in run(*arguments).rows] == ["id", str(key), ""]
    run(*arguments, "-o", "out.jsonl")
    assert [line.split(",")[0] for line in io.StringIO(Path("out.jsonl").read_text())] == [
        f'{{"id": "{key}"',
        '{"id": null',
    ]
    run(*arguments, "-o", "out.parquet")
    assert pq.read_table("out.parquet")["id"].to_pylist() == [key, None]


@pytest.mark.parametrize(("last", "code"), [("Total,7.25", 0), ("Total,51000.5", 3)])
def test_a_long_pipe_may_end_in_a_brand_called_total(doubling, last, code):
    text = "brand,x\n" + f"{'Shell' * 200},2.5\n" * 20_400 + last
    run("predict", "model.pkl", "-", stdin=text, code=code)


@pytest.mark.parametrize("row_names", [("", ""), ('"1" ', '"2" ')])
def test_rs_write_table_leaves_the_space_in_a_time_unquoted(row_names):
    text = '"g" "t" "h" "y"\n{}"5\\" nail" 2024-01-21 14:00:00 "a b" 1\n{}"c" NA "d" 2\n'.format(*row_names)
    found = cells(learn(text))
    assert (found["g"], found["h"], found["y"]) == (['5" nail', "c"], ["a b", "d"], [1, 2])
    assert found["t"][0].startswith("2024-01-21 14:00") and found["t"][1] is None


def test_a_date_and_a_time_with_a_name_each_are_two_columns():
    for text in ('"d" "t" "y"\n"1" 2024-01-21 14:00:00 1\n', "d t y\n2024-01-21 14:00:00 1\n"):
        assert cells(learn(text)) == {"d": ["2024-01-21"], "t": ["14:00:00"], "y": [1]}
