"""Parquet, folders, pipes and data frames."""

import dataclasses
import gzip
import hashlib
import io
import json
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import as_parquet, cells, learn, read_new, refusal, saved
from samples import altered

from linfit.io.formats import ColumnFormat, ReadOptions
from linfit.io.table import open_table
from linfit.models.base.errors import DataError

MOMENT = datetime(2024, 3, 31, 0, 30, tzinfo=UTC)
TYPED = pa.table(
    {
        "y": pa.array([1, None, 2**62], pa.uint64()),
        "half": pa.array(np.array([0.5, np.nan, 2], np.float16)),
        "money": pa.array([Decimal("0.07"), None, Decimal("1234.35")], pa.decimal128(20, 2)),
        "flag": [True, None, False],
        "city": pa.array(["Oslo", None, "Rome"]).dictionary_encode(),
        "text": pa.array(["NA", None, "ZA"], pa.large_string()),
        "day": [date(1969, 12, 31), None, date(2024, 2, 29)],
        "zoned": pa.array([MOMENT, None, MOMENT], pa.timestamp("ns", "Asia/Tokyo")),
        "clock": [time(18), None, time(6, 30)],
        "nothing": pa.nulls(3),
        "list": [[1], None, []],
        "bytes": [b"\xff", None, b""],
    }
)
EXPECTED = {
    "y": [1, None, 2**62],
    "half": [0.5, None, 2],
    "money": [0.07, None, 1234.35],
    "flag": ["true", None, "false"],
    "city": ["Oslo", None, "Rome"],
    "text": ["NA", None, "ZA"],
    "day": ["1969-12-31", None, "2024-02-29"],
    "zoned": ["2024-03-31 09:30:00", None, "2024-03-31 09:30:00"],
    "clock": ["18:00:00", None, "06:30:00"],
}
AS_CSV = (
    "y,half,money,flag,city,text,day,zoned,clock\n"
    f"1,0.5,0.07,True,Oslo,NA,1969-12-31,2024-03-31T09:30+09:00,18:00\n"
    '"",,,,,,,,\n'
    f"{2**62},2,1234.35,False,Rome,ZA,2024-02-29,2024-03-31T09:30+09:00,6:30\n"
)


def test_parquet_types_read_as_their_csv_spelling_does():
    loaded = learn(as_parquet(TYPED))
    assert cells(loaded) == EXPECTED
    assert [note.text.split(",")[0] for note in loaded.notes] == [
        "Column 'nothing' is empty",
        "Column 'list' is nested",
        "Column 'bytes' is binary",
    ]
    assert cells(read_new(loaded, AS_CSV)) == EXPECTED
    assert cells(read_new(learn(AS_CSV), as_parquet(TYPED))) == cells(learn(AS_CSV))


def test_a_nested_column_is_an_error_only_when_asked_for():
    assert "column 'list' holds list" in refusal(learn, as_parquet(TYPED), {"list": "feature"})
    kept = read_new(learn("y\n1\n"), as_parquet(TYPED), keep=["list", "money"]).kept
    assert kept.to_pydict() == TYPED.select(["list", "money"]).to_pydict()


@pytest.mark.parametrize("want", ["categorical", "as_typed"])
@pytest.mark.parametrize("stored", [[12.0, 7.0], [12, 7], [Decimal("12.00"), Decimal("7.00")], ["12.0", "7"]])
def test_12_and_12_point_0_are_one_level(stored, want):
    assert cells(learn(as_parquet({"y": stored}), {"y": want})) == {"y": ["12", "7"]}
    assert cells(read_new(learn("y\n12\n7\n", {"y": want}), as_parquet({"y": stored}))) == {"y": ["12", "7"]}


def test_reading_out_of_core_finds_the_formats_of_a_whole_read():
    table = open_table(saved(as_parquet(pa.concat_tables([TYPED] * 3), row_group_size=2)), ReadOptions(), ["y"])
    wants = dict.fromkeys(table.names, "optional")
    loaded = table.learn(wants)
    assert table.learn_formats(wants) == (loaded.formats, loaded.notes)


def test_parts_cover_the_rows_of_a_large_file():
    y = np.arange(1_200_000) % 7
    table = open_table(saved(as_parquet({"y": y}, row_group_size=500_000)), ReadOptions(), ["y"])
    parts = pickle.loads(pickle.dumps(table.parts()))
    assert [part.rows for part in parts] == [1_000_000, 200_000]
    batches = [batch for part in parts for batch in part.batches({"y": ColumnFormat("y", "number")})]
    assert np.array_equal(np.concatenate([batch.frame["y"].values for batch in batches]), y)
    assert batches[-1].where(batches[-1].frame.rows - 1) == "data.csv, row 1200000"


def test_formats_survive_json():
    for found in learn('x,day,y\n"$1,234.5",31/01/2024,a\n').formats.values():
        stored = json.loads(json.dumps(dataclasses.asdict(found)))
        assert ColumnFormat(**stored | {"levels": tuple(stored["levels"])}) == found


def test_files_in_a_folder_are_matched_by_name():
    saved("x,y\n1,a\n", "in [1]/a.csv")
    saved(gzip.compress(b"Y;more;X\nb;0;2\n"), "in [1]/b.CSV.gz")
    saved(as_parquet({"y": ["c"], "x": [3]}), "in [1]/sub/c.parquet")
    saved("junk", "in [1]/_SUCCESS")
    loaded = learn(Path("in [1]"))
    assert cells(loaded) == {"x": [1, 2, 3], "y": ["a", "b", "c"]}
    assert loaded.where(1) == "in [1]/b.CSV.gz:2"
    assert "'more'" in loaded.notes[0].text
    assert cells(read_new(loaded, Path("in [1]/[ab].*"))) == {"x": [1, 2], "y": ["a", "b"]}
    saved("y\nd\n", "in [1]/d.csv")
    assert "d.csv has no column 'x'" in refusal(learn, Path("in [1]"))


def test_files_may_store_a_column_in_different_types():
    saved(as_parquet({"y": np.array([0.1], np.float32), "id": np.array([1], np.int8)}), "in/a.parquet")
    saved(as_parquet({"y": [2], "id": [2**53 + 1]}), "in/b.parquet")
    expected = {"y": [0.1, 2], "id": ["1", str(2**53 + 1)]}
    assert cells(learn(Path("in"), {"y": "number", "id": "categorical"})) == expected


def test_partition_folders_are_columns():
    pq.write_to_dataset(pa.table({"y": [1, 2, 3], "city": ["A/B", "Oslo", None]}), "sales", ["city"])
    assert cells(learn(Path("sales"))) == {"y": [1, 2, 3], "city": ["A/B", "Oslo", None]}


@pytest.mark.parametrize(
    ("path", "message"), [("no.csv", "does not exist"), ("*.csv", "matches no file"), (".", "holds no file")]
)
def test_paths_that_lead_to_no_data(path, message):
    assert message in refusal(learn, Path(path))


@pytest.mark.parametrize("content", [b"y\n1\n2\n", gzip.compress(b"y\n1\n2\n", mtime=0), as_parquet({"y": [1, 2]})])
def test_standard_input(content, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    table = open_table("-", ReadOptions(), ["y"])
    loaded = table.learn({"y": "number"})
    assert cells(loaded) == cells(table.read(loaded.formats)) == {"y": [1, 2]}
    assert table.digest() == hashlib.sha256(content).hexdigest()
    assert table.parts() is None


def test_a_pipe_is_read_as_it_is_needed(monkeypatch):
    class Endless(io.BytesIO):
        def read(self, size):
            return super().read(size) or b"1234567\n" * (size // 8)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Endless(b"y      \n")))
    batches = open_table("-", ReadOptions(), ["y"]).batches({"y": ColumnFormat("y", "number")})
    assert set(next(batches).frame["y"].values) == {1234567}


def test_data_frames_of_any_dtype():
    frame = pd.DataFrame(
        {
            "y": pd.array([1, None], "Int64"),
            "Y": np.array([1, 2], np.float32),
            3: pd.Categorical([10, 20]),
            "flag": [True, False],
            "mixed": ["a", None],
            "objects": pd.Series([1, "2.5"], dtype=object),
            "when": pd.to_datetime(["2024-01-31 01:00", None]).tz_localize("Europe/Oslo"),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "band": pd.cut([1, 3], [0, 2, 4]),
            "wait": pd.to_timedelta([90, None], unit="s"),
            "sparse": pd.arrays.SparseArray([0.0, 1.0]),
        }
    )
    loaded = learn(frame)
    assert cells(loaded) == {
        "y": [1, None],
        "Y": [1, 2],
        "3": ["10", "20"],
        "flag": [1, 0],
        "mixed": ["a", None],
        "objects": [1, 2.5],
        "when": ["2024-01-31 01:00:00", None],
        "month": ["2024-01-01", "2024-02-01"],
        "band": ["(0, 2]", "(2, 4]"],
        "wait": [90, None],
        "sparse": [0, 1],
    }
    assert cells(read_new(loaded, frame[frame.columns[::-1]])) == cells(loaded)
    assert cells(read_new(loaded, frame.iloc[:0])) == {name: [] for name in loaded.formats}


def test_reading_files_does_not_import_pandas():
    saved(as_parquet(TYPED), "data/a.parquet")
    saved(AS_CSV.replace("0.07", '"$0,07"').replace("1234.35", "$1").replace("1969-12-31", "31/12/1969"), "data/b.csv")
    script = """
import sys
from linfit.io.formats import ReadOptions
from linfit.io.table import open_table
for path in "data/a.parquet", "data/b.csv":
    table = open_table(path, ReadOptions(missing=("-1",)), ["y"])
    formats = table.learn(dict.fromkeys(table.names, "optional")).formats
    assert open_table("data", ReadOptions(), ["y"]).read({"y": formats["y"]}, ["city"]).frame.rows == 6
    table.read(formats, ["half"])
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


PIECES = [b"", b",", b";", b'"', b"\n", b"\r", b"\0", b"\xff", b" ", b"y", b"1,5", b"1e999", b"Total", b"13/13/13"]


@settings(max_examples=150)
@given(
    st.sampled_from([AS_CSV.encode(), gzip.compress(AS_CSV.encode(), mtime=0), as_parquet(TYPED)]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(PIECES)), min_size=1, max_size=4),
)
def test_altered_files_give_a_table_or_a_clear_error(content, edits):
    try:
        loaded = learn(altered(content, edits))
    except DataError as error:
        assert str(error).startswith("data.csv")
    else:
        assert {len(column) for column in cells(loaded).values()} <= {loaded.frame.rows}
