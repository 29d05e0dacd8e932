"""Data frames of every library."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from reading import cells, learn, refusal
from writers import each_library

import linfit
from linfit.io.cells import text_of

TABLE = {"a": [1, 2, 3, 4, 5], "b": [1, 0, 4, 2, 2], "city": ["x", "y", None, "x", "y"], "y": [11, 20, 34, 42, 52]}


@each_library
def test_columns_are_found_by_name(frame):
    pd.DataFrame(TABLE).to_csv("data.csv", index=False)
    model = linfit.train({"estimator": "LADRegression", "data": {"path": "data.csv", "target": "y"}})
    assert model.predict(frame(dict(reversed(TABLE.items())))) == approx(TABLE["y"])


@each_library
def test_digits_held_as_text_are_levels(frame):
    codes = ["02134", "10001", None, "94105"]
    assert cells(learn(frame({"y": codes, "price": ["$1", "$2", "$3", "$4"]}))) == {
        "y": codes,
        "price": [1, 2, 3, 4],
    }


def test_times_of_several_zones_keep_their_own_clocks():
    moments = [pd.Timestamp("2024-01-01", tz=zone) for zone in ("Asia/Tokyo", "America/Lima")]
    assert cells(learn(pd.DataFrame({"y": moments})))["y"] == ["2024-01-01"] * 2


LEVELS = ["a", "A", None, "b"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"y": pd.Categorical(LEVELS)}),
        pl.DataFrame({"y": LEVELS}, {"y": pl.Categorical}),
        pl.DataFrame({"y": LEVELS}, {"y": pl.Enum(["b", "a", "A", "unused"])}),
    ],
)
def test_a_categorical_type_keeps_its_levels_as_typed(frame):
    assert cells(learn(frame))["y"] == LEVELS


@pytest.mark.parametrize("data", [[[1, 2]], pd.Series([1]), pl.Series([1])])
def test_what_has_no_named_columns_is_refused(data):
    assert "give a data frame or a path" in refusal(learn, data)


def test_a_dictionary_column_reads_as_its_text_whatever_its_entries_and_chunks():
    first = pa.DictionaryArray.from_arrays(pa.array([3, 0, 3, 2, 1], pa.uint8()), ["b", "unused", "b", None])[:4]
    cells = pa.chunked_array([first, pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint8()), ["b", "c"])])
    found, expected = text_of(cells), text_of(pa.chunked_array([cells.to_pylist()]))
    assert (found.values, found.codes.tolist()) == (expected.values, expected.codes.tolist())


def test_polars_integers_of_128_bits():
    frame = pl.DataFrame(
        {"x": [1, None, 3], "code": [2**126, 2**126 + 1, 2**126]}, dict.fromkeys(["x", "code"], pl.Int128)
    )
    found = cells(learn(frame, {"x": "feature", "code": "as_typed"}))
    assert found == {"x": [1, None, 3], "code": [str(2**126), str(2**126 + 1), str(2**126)]}
