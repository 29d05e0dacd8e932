"""A folder or a glob gives the rows that the tools which wrote it would find."""

import bz2
import gzip
import os
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import predict, run, train
from reading import as_parquet, saved
from writers import write

pytestmark = pytest.mark.usefixtures("doubling")
SALES = pd.DataFrame({"x": [1, 2, 3, 4, 5], "sales region": ["north", "north east", "a/b", None, "north"]})


def part(name, **columns):
    saved(as_parquet(columns), name)


def scored(data, *options, code=0):
    return run("predict", "model.pkl", data, "--keep", "x", *options, code=code)


def xs(result):
    return [int(row[0]) for row in result.rows[1:]]


WRITERS = {
    **{
        library: partial(write, library, "parquet", SALES, "s", by="sales region")
        for library in ("pandas", "arrow", "polars", "duckdb")
    },
    "duckdb csv": partial(write, "duckdb", "csv", SALES, "s", by="sales region"),
    "dask": lambda: dd.from_pandas(SALES, 2).to_parquet("s"),
    "dask csv": lambda: dd.from_pandas(SALES, 2).to_csv("s"),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("data", ["s", "s/*", "s/**"])
def test_what_the_usual_tools_write(writer, data):
    writer()
    result = scored(data, "--keep", "sales region", "--strict")
    assert sorted(row[:2] for row in result.rows[1:]) == SALES.fillna("").astype(str).to_numpy().tolist()
    assert result.err == ""


def test_rows_come_in_order_of_name():
    for x, name in enumerate(["g=a", "g=a%20b", "g=a-b", "g=B"]):
        part(f"s/{name}/part.parquet", x=[x])
    assert xs(scored("s")) == [3, 0, 1, 2]


def test_a_partition_of_csv_files_is_a_feature():
    for year in (1, 2, 3):
        saved(f"x,y\n0,{10 * year}\n1,{10 * year + 1}\n", f"s/year={year}/part.csv")
    train("", "LADRegression", data={"path": "s"})
    assert predict("year,x\n5,2\n").frame["prediction"].tolist() == pytest.approx([52])


def test_dasks_index_is_no_feature():
    dd.from_pandas(pd.DataFrame({"x": [1, 2, 4, 3], "y": [2, 4, 8, 6]}), 2).to_parquet("s")
    train("", "LADRegression", data={"path": "s"})
    assert "dask" not in run("explain").out


def test_a_partition_above_the_path_is_a_column_only_when_needed():
    part("s/year=2024/part.parquet", x=[1, 2, 3], y=[2, 4, 6])
    for data in ("s/year=2024", "s/year=2024/*.parquet", "s/year=2024/part.parquet"):
        assert scored(data, "--keep", "year").rows[1][:2] == ["1", "2024"]
    train("", "LADRegression", data={"path": "s/year=2024"})
    assert "year" not in run("check", "config.yaml").out.split("Ready")[0]


@pytest.mark.parametrize("data", ["s", "s/*", "s/**", "s/**/*.parquet", "s/*.parquet"])
def test_sparks_bookkeeping_is_skipped(data):
    part("s/part-0.snappy.parquet", x=[1])
    part("s/part-1.snappy.parquet", x=pa.nulls(0))
    part("s/part-2.snappy.parquet")
    part("s/_temporary/0/part-0.snappy.parquet", x=[1])
    for name in ("_SUCCESS", ".part-0.snappy.parquet.crc", "_committed_12"):
        saved("", f"s/{name}")
    result = scored(data)
    assert (xs(result), result.err) == ([1], "")


def test_hidden_names_are_read_when_asked_for_and_named_when_they_look_like_data():
    saved("x\n1\n", "s/a.csv")
    saved("x\n2\n", "s/_b.csv")
    saved("x\n3\n", "s/_year=2024/c.csv")
    result = scored("s")
    assert xs(result) == [3, 1]
    assert "s/_b.csv" in result.err and "s/_b.csv" in scored("s/*.csv").err
    assert xs(scored("s/_*.csv")) == [2]


def test_files_that_are_left_out_are_named():
    saved("x,y\n1,2\n", "s/a.csv")
    saved("x,y\n2,4\n", "s/b.txt")
    saved(bz2.compress(b"x,y\n3,6\n"), "s/c.csv.bz2")
    part("s/d_000000_0", x=[4], y=[8])
    saved("", "s/e.csv")
    saved(gzip.compress(b""), "s/f.csv.gz")
    saved("About", "s/README.md")
    result = scored("s")
    assert xs(result) == [1, 3, 4]
    trained = train("", "LADRegression", data={"path": "s"})
    for said in (result.err, trained.err):
        assert "Warning: Skipped 1 path not named as data: s/b.txt." in said
        assert "Warning: Skipped 2 empty files: s/e.csv, s/f.csv.gz." in said
    saved("x\n5\n", "s/archive/a.csv")
    assert "s/archive" in scored("s/a*").err


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("data", ["lake", "lake/t", "lake/t/data/g=1", "lake/t/**/*.parquet"])
def test_tables_with_a_log_are_refused(log, name, data):
    part("lake/t/data/g=1/old.parquet", x=[1])
    saved("{}", f"lake/t/{log}")
    message = scored(data, code=3).err
    assert name in message and "Export" in message


@pytest.mark.parametrize("data", ["s", "s/*/*.csv", "s/**/*.csv", "s/**"])
def test_links_are_followed_and_a_broken_one_is_refused(data):
    saved("x\n1\n", "s/a/part.csv")
    saved("x\n2\n", "elsewhere/part.csv")
    Path("s/b").symlink_to("../elsewhere")
    Path("s/latest").symlink_to("a")
    result = scored(data)
    assert xs(result) == [1, 2]
    assert "already read by another path: s/latest/part.csv" in result.err
    Path("elsewhere").rename("gone")
    assert "s/b is a link to ../elsewhere" in scored(data, code=3).err


@pytest.mark.parametrize("data", ["s", "s/*/*.csv", "s/**/*.csv", "s/**"])
@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_an_unreadable_partition_is_an_error(data, mode):
    user = os.geteuid()
    # Permissions do not bind root, so another user reads, in a folder that is open to all.
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        shutil.copy("model.pkl", public)
        with chdir(public):
            saved("x\n1\n", "s/g=a/part.csv")
            saved("x\n2\n", "s/g=b/part.csv")
            assert xs(scored(data)) == [1, 2]
            Path("s/g=b").chmod(mode)
            os.seteuid(user or 65534)
            try:
                message = scored(data, code=1).err
            finally:
                os.seteuid(user)
    assert "g=b" in message and "Permission denied" in message


def test_a_kept_column_loses_nothing_where_files_differ_in_its_type():
    part("s/a.parquet", x=[1], size=np.array([0.3], np.float32), code=[7], note=pa.nulls(1), n=np.array([1], np.int8))
    part("s/b.parquet", x=[2], size=[0.123456789012], code=["007"], note=["a"], n=[2**53 + 1])
    scored("s", "--keep", "size,code,note,n", "-o", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns(["x", "prediction"]).to_pydict() == {
        "size": [0.3, 0.123456789012],
        "code": ["7", "007"],
        "note": [None, "a"],
        "n": [1, 2**53 + 1],
    }
