"""FeatureBinarizer's columns mean what their headings say."""

import numpy as np
import pandas as pd
import pytest
from mixed_table import holds, mixed_table
from numpy.testing import assert_allclose, assert_array_equal

from linfit import FeatureBinarizer
from linfit.models.base.errors import ConfigError


@pytest.mark.parametrize("negations", [False, True])
def test_each_column_is_its_heading(negations):
    binarizer = FeatureBinarizer(["floor"], 4, negations).fit(mixed_table(0)[0])
    X, _ = mixed_table(1)
    X.loc[X.index[:5], "shop"] = "new"
    binary = binarizer.transform(X)
    assert binary.columns.names == ["feature", "operation", "value"]
    assert binary.index.equals(X.index)
    for (name, op, value), column in binary.items():
        assert_array_equal(column, holds(X[name], op, value), err_msg=f"{name} {op} {value}")


def test_headings():
    X = pd.DataFrame({"rate": [0.121, 0.124, 0.13, np.nan], "flag": [0, 1, 1, 0], "code": [1, 2, 3, 3], "same": 1})
    plain = [("rate", "<=", 0.122), ("rate", "<=", 0.127), ("rate", "is missing", ""), ("flag", "==", "1")]
    plain += [("code", "==", level) for level in "123"]
    assert list(FeatureBinarizer("code").fit_transform(X)) == plain
    opposites = [("rate", ">", 0.122), ("rate", ">", 0.127), ("rate", "is not missing", ""), ("flag", "==", "0")]
    opposites += [("code", "!=", level) for level in "123"]
    assert set(FeatureBinarizer("code", negations=True).fit_transform(X)) == {*plain, *opposites}
    assert FeatureBinarizer(threshStr=True).fit_transform(X).columns[0] == ("rate", "<=", "0.122")


def test_standardised_columns():
    X, _ = mixed_table(0)
    _, standard = FeatureBinarizer(["floor"], returnOrd=True).fit_transform(X)
    assert list(standard) == ["size", "age", "day"]
    assert_allclose(standard["age"], ((X.age - X.age.mean()) / X.age.std(ddof=0)).fillna(0))


def test_a_missing_value_that_training_never_had_is_the_median():
    binarizer = FeatureBinarizer().fit(pd.DataFrame({"x": [1.0, 2.0, 9.0]}))
    filled, median = binarizer.transform(pd.DataFrame({"x": [np.nan, 2.0]})).to_numpy()
    assert_array_equal(filled, median)


def test_an_array_names_its_columns_by_position():
    binary = FeatureBinarizer([1], numThresh=1).fit_transform(np.array([[1, 5], [2, 6], [3, 7], [4, 7]]))
    assert list(binary) == [("x0", "<=", 2), ("x1", "==", "5"), ("x1", "==", "6"), ("x1", "==", "7")]


def test_bad_options_are_named():
    X, _ = mixed_table(0)
    with pytest.raises(ConfigError, match="Did you mean 'floor'"):
        FeatureBinarizer(["flor"]).fit(X)
    with pytest.raises(ConfigError, match="numThresh is 0"):
        FeatureBinarizer(numThresh=0).fit(X)
