"""Every quick method against the definition, and Cleveland's mode against statsmodels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lowess_twin import SHAPES, awkward_data, direct_sum
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.nonparametric.smoothers_lowess import lowess

from linfit import LowessRegression
from linfit.models.base.threads import own_threads

CLEVELAND = {"kernel": "tricube", "degree": 1, "robust_iterations": 3}
SETTINGS = [
    {},
    {"sigma": 0},
    {"sigma": 1e-3, "degree": 1},
    {"degree": 1},
    {"sigma": 300, "span": 0.1},
    {"span": 0.7, "degree": 1},
    {"kernel": "tricube"},
    {"kernel": "tricube", "span": 0.2, "degree": 1},
]


def assert_matches_definition(X, y, points, weights, options):
    predicted = LowessRegression(**options).fit(X, y, weights).predict(points)
    assert_allclose(predicted, direct_sum(X, y, points, weights, **options), rtol=0, atol=1e-9 * np.ptp(y))


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "columns"), [(6000, 1), (1100, 3)])
def test_many_rows_match_the_definition(rows, columns, shape, options):
    X, y, points = awkward_data(shape, rows, columns, seed=0, count=6)
    assert_matches_definition(X, y, points, np.random.default_rng(0).lognormal(size=rows), options)


@given(
    shape=st.sampled_from(list(SHAPES)),
    rows=st.integers(2, 700),
    columns=st.integers(1, 2),
    sigma=st.floats(-6, 6).map(lambda power: 10**power),
    span=st.none() | st.floats(0, 1),
    seed=st.integers(0, 99),
)
def test_any_sigma_and_span_match_the_definition(shape, rows, columns, sigma, span, seed):
    X, y, points = awkward_data(shape, rows, columns, seed, count=5)
    assert_matches_definition(X, y, points, None, {"sigma": sigma, "span": span})


@pytest.mark.parametrize("columns", [1, 2])
def test_a_lone_row_beside_a_heavy_cluster(columns):
    """The series converges slowest where distant rows outweigh the near one."""
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros(columns), 5 + 0.2 * rng.normal(size=(3000, columns))]) / np.sqrt(columns)
    weights = np.r_[1e-9, np.ones(3000)]
    points = np.linspace(-3, 4, 29)[:, None].repeat(columns, axis=1)
    for degree in (0, 1):
        assert_matches_definition(X, rng.normal(size=3001), points, weights, {"degree": degree})


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("columns", [1, 3])
def test_a_prediction_depends_on_its_own_point_alone(columns, options):
    X, y, points = awkward_data("normal", 5000, columns, seed=1, count=70)
    model = LowessRegression(**options).fit(X, y)
    with own_threads(2):
        together = model.predict(points)
    with own_threads(1):
        assert_array_equal(model.predict(points[::-3]), together[::-3])
        assert_array_equal([model.predict(points[[i]])[0] for i in (0, 37, 90, -1)], together[[0, 37, 90, -1]])


@pytest.mark.parametrize("options", [{"sigma": 0}, {"sigma": 1e-4, "degree": 1}, {"span": 0.001}], ids=str)
@pytest.mark.parametrize("shape", ["normal", "grid"])
def test_enough_points_for_a_tree_change_no_bit(shape, options):
    X, y, _ = awkward_data(shape, 10_100, 2, seed=5)
    model = LowessRegression(**options).fit(X, y)
    assert_array_equal(model.predict(X + 1e-3)[::100], model.predict(X[::100] + 1e-3))


@pytest.mark.parametrize("shape", ["normal", "grid", "skewed"])
@pytest.mark.parametrize(("rows", "span"), [(30, 0.2), (101, 2 / 3), (1500, 0.3)])
def test_clevelands_mode_matches_statsmodels(shape, rows, span):
    X, y, _ = awkward_data(shape, rows, 1, seed=2)
    model = LowessRegression(span=span, **CLEVELAND).fit(X, y)
    assert_allclose(model.predict(X), lowess(y, X[:, 0], span, 3, 0.0, return_sorted=False), rtol=0, atol=1e-6)
    points = np.linspace(*np.quantile(X, [0.2, 0.8]), 17)
    assert_allclose(model.predict(points[:, None]), lowess(y, X[:, 0], span, 3, 0.0, xvals=points), rtol=0, atol=1e-6)


def test_clevelands_mode_matches_statsmodels_on_ties():
    X, y, _ = awkward_data("ties", 900, 1, seed=3)
    expected = lowess(y, X[:, 0], 0.5, 3, 0.0, return_sorted=False)
    assert_allclose(LowessRegression(span=0.5, **CLEVELAND).fit(X, y).predict(X), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("options", [{"span": 0.3, **CLEVELAND}, {"sigma": 0.1, "span": 0.05, "robust_iterations": 2}])
def test_a_constant_second_feature_changes_nothing(options):
    """It takes the fit from the methods for one feature to those for several."""
    X, y, points = awkward_data("normal", 800, 1, seed=4)
    wide = LowessRegression(**options).fit(np.c_[X, X * 0], y).predict(np.c_[points, points * 0])
    assert_allclose(wide, LowessRegression(**options).fit(X, y).predict(points), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("options", [{"sigma": 0}, {"sigma": 0.1}, {"sigma": 4}, {"span": 0.01}], ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_many_columns_match_the_definition(shape, options):
    X, y, points = awkward_data(shape, 1200, 14, seed=6, count=12)
    assert_matches_definition(X, y, points, None, options)


@pytest.mark.parametrize("degree", [0, 1])
def test_few_and_many_levels_match_the_direct_sum(degree):
    """A span of all the rows changes no weight, but is summed directly."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(count, size=1300).astype(str) for name, count in (("a", 3), ("b", 40))})
    table, y = ("level " + table).assign(x=rng.normal(size=1300)), rng.random(1300)
    quick, direct = (LowessRegression(degree=degree, span=span).fit(table, y).predict(table[:40]) for span in (None, 1))
    assert_allclose(quick, direct, rtol=0, atol=1e-9)
