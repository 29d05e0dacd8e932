import numpy as np
import pandas as pd
import pytest
from command_line import coefficients, predict, run, train, write_config
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from pytest import approx
from samples import line

import linfit
from linfit.io.typed import as_shown


@given(arrays(np.float32, 50, elements=st.floats(width=32) | st.floats(-1000, 1000, width=32)))
def test_singles_are_read_as_they_are_shown(singles):
    assert_array_equal(as_shown(singles), [float(str(single)) for single in singles])


def test_a_float32_column_gives_the_rules_of_its_csv_twin():
    table = pd.DataFrame({"r": np.tile(np.arange(1, 10) / 10, 20).astype(np.float32)})
    table = table.assign(y=10.0 * (table.r > 0.35), when=pd.Timestamp("2024-01-01"))
    table.to_parquet("data.parquet")
    run("train", write_config(table, "LinearRuleRegression", data={"path": "data.parquet", "categorical": ["when"]}))
    assert list(coefficients())[1:] in (["r > 0.3"], ["r <= 0.3"])
    for data in ("data.csv", "data.parquet"):
        assert list(run("predict", "model.pkl", data, "--strict").frame.prediction) == approx(list(table.y), abs=1e-9)
    run("export", "model.pkl", "--verify", "data.parquet")


@pytest.mark.parametrize(("factor", "expected"), [(1e160, "data.csv:2"), (1e-200, "only numbers below")])
def test_numbers_too_extreme_to_square_are_refused(factor, expected):
    table = line().assign(x=lambda rows: rows.x * factor)
    assert expected in train(table, "LADRegression", code=3).err
    for X, y in [(table[["x"]].to_numpy(), table.y), (table[["x"]], table.y), (table[["y"]], table.x)]:
        with pytest.raises(ValueError, match=r"1e[-+]100"):
            linfit.LADRegression().fit(X, y)


def test_true_is_a_number_only_in_a_column_of_zeros_and_ones():
    train(line().assign(flag=lambda rows: rows.index % 2), "LADRegression")
    assert predict("x,flag\n1,true\n").out == predict("x,flag\n1,1\n").out
    assert "new.csv:2" in predict("x,flag\ntrue,1\n", code=3).err
