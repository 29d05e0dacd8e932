"""Known values, limits, and how columns other than plain numbers enter the distance."""

import json

import numpy as np
import pytest
from lowess_twin import awkward_data, direct_sum
from numpy.testing import assert_allclose
from samples import frame_of

from linfit import LinfitWarning, LowessRegression
from linfit.model.roles import Roles
from linfit.models.base.errors import ConfigError, DataError
from linfit.models.lowess import LOWESS, LowessOptions, smooth
from linfit.training.fit import make_problem


def fitted(features, y, standardize=False, **options):
    """The smoother and its fill values."""
    roles = Roles(features={name: column.kind for name, column in features.columns.items()}, target="y")
    problem = make_problem(features.adding(frame_of({"y": y}).columns), roles, LOWESS, standardize)
    return LOWESS.fit(problem, LowessOptions(**options)).smoother, problem.fill


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("sigma", [0, 1])
def test_far_points_get_their_nearest_neighbours_value(columns, sigma):
    X, points = np.c_[[0, 1000, 2000]], np.c_[[500, 1400, -1e9, 1e30]]
    model = LowessRegression(sigma).fit(X.repeat(columns, axis=1), [1, 2, 4])
    assert model.predict(points.repeat(columns, axis=1)).tolist() == [1.5, 2, 1, 4]


@pytest.mark.parametrize("columns", [1, 2])
def test_robust_rounds_ignore_an_outlier_even_at_its_own_place(columns):
    X = np.random.default_rng(0).uniform(size=(400, columns))
    plane = 1 + 2 * X.sum(axis=1)
    y = plane + 1e6 * (np.arange(400) == 7)
    model = LowessRegression(span=0.3, kernel="tricube", degree=1, robust_iterations=5).fit(X, y)
    assert_allclose(model.predict(X), plane, atol=1e-8)


@pytest.mark.parametrize("rounds", [1, 2, 3, 4])
@pytest.mark.parametrize("level", [0, 1e9])
def test_a_step_is_still_smoothed_when_the_median_residual_is_zero(rounds, level):
    model = LowessRegression(span=0.4, kernel="tricube", degree=1, robust_iterations=rounds)
    model.fit(np.c_[:24], level + np.repeat([2, 5], 12))
    assert model.predict([[11]])[0] - level == pytest.approx(3.18, abs=0.005)  # as R's lowess gives


def test_rounds_settle_beside_an_outlier_once_the_median_residual_is_zero():
    X, y = np.c_[:24], np.repeat([2.0, 5], 12) + 50 * (np.arange(24) == 3)
    first, *later = (
        LowessRegression(span=0.4, kernel="tricube", degree=1, robust_iterations=rounds).fit(X, y).predict(X)
        for rounds in range(3, 7)
    )
    assert_allclose(later, [first] * 3)


@pytest.mark.parametrize("columns", [1, 2])
def test_ties_that_fill_the_span_give_their_mean(columns):
    X = np.repeat([[0.0], [1.0]], 300, axis=0).repeat(columns, axis=1)
    y = np.r_[np.tile([1, 3], 150), np.tile([10, 30], 150)]
    model = LowessRegression(span=0.1, kernel="tricube", degree=1).fit(X, y)
    assert_allclose(model.predict(np.c_[[0, 0.2, 0.5, 1]].repeat(columns, axis=1)), [2, 2, 11, 20])


@pytest.mark.parametrize("options", [{}, {"kernel": "tricube", "degree": 1, "robust_iterations": 1}, {"span": 0.5}])
def test_one_row_and_a_constant_target(options):
    assert LowessRegression(**options).fit([[1]], [5]).predict([[1], [9]]).tolist() == [5, 5]
    assert LowessRegression(**options).fit([[1], [2], [4]], [0.1] * 3).predict([[3]]).tolist() == [0.1]


def test_whole_weights_act_as_repeated_rows():
    X, y, points = awkward_data("normal", 60, 2, seed=0)
    repeats = np.random.default_rng(0).integers(0, 4, 60)
    model = LowessRegression(degree=1, robust_iterations=2)
    expected = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict(points)
    with pytest.warns(LinfitWarning, match="a weight of 0"):
        model.fit(X, y, repeats)
    assert_allclose(model.predict(points), expected, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"span": 0.4}])
def test_any_two_levels_are_one_apart_and_a_missing_value_is_a_level(options):
    rng = np.random.default_rng(0)
    shop, x, y = rng.choice(np.array(["a", "b", "c", None]), 80), rng.normal(size=80), rng.normal(size=80)
    x[:9] = np.nan
    features = frame_of({"x": x, "shop": shop})
    smoother, fill = fitted(features, y, **options)
    indicators = [(shop == level) * 0.5 for level in ("a", "b", "c", None)] * 2
    X = np.column_stack([np.where(np.isnan(x), np.nanmedian(x), x), np.isnan(x), *indicators])
    assert_allclose(smooth(smoother, features, fill), direct_sum(X, y, X, **options), atol=1e-9)


def test_new_levels_and_new_missing_values_are_typical_values():
    smoother, fill = fitted(frame_of({"x": [1, 2, 9], "shop": ["a", "b", "b"]}), [1, 5, 20])
    points = frame_of({"x": [2, np.nan, 2, 2, 2], "shop": ["b", "b", "new", None, "a"]})
    *same, other = smooth(smoother, points, fill)
    assert len(set(same)) == 1
    assert other < same[0]


@pytest.mark.parametrize("options", [{}, {"degree": 1}, {"kernel": "tricube", "span": 0.5, "degree": 1}])
@pytest.mark.parametrize("names", [["x"], ["x", "z", "flag"]])
def test_standardize_measures_in_standard_deviations(names, options):
    rng = np.random.default_rng(0)
    values = {"x": rng.normal(size=300) * 1e6, "z": rng.normal(size=300) * 1e-3, "flag": rng.random(300) < 0.3}
    if options:
        values["flag"][:] = False  # a level gets no slope, where the definition below would give it one
    columns = values | {"flag": values["flag"].astype(str)}
    features, y = frame_of({name: columns[name] for name in names}), rng.normal(size=300)
    X = np.column_stack([values[name] / (values[name].std() or 1) for name in names])
    smoother, fill = fitted(features, y, standardize=True, **options)
    assert_allclose(smooth(smoother, features, fill)[:20], direct_sum(X, y, X[:20], **options), atol=1e-9)


def test_levels_alone():
    features = frame_of({"shop": ["a", "a", "b"]})
    for sigma, expected in [(0, [2, 2, 8]), (1e15, [4, 4, 4])]:
        smoother, fill = fitted(features, [1, 3, 8], sigma=sigma, degree=1)
        assert_allclose(smooth(smoother, features, fill), expected)


def test_the_smoother_is_plain_data():
    features = frame_of({"x": [1, 2, 9], "shop": ["a", "b", "b"]})
    smoother, _ = fitted(features, [1, 5, 20], kernel="tricube")
    plain = {key: value for key, value in smoother.items() if not isinstance(value, np.ndarray)}
    assert json.loads(json.dumps(plain)) == plain


def test_the_training_rows_are_kept_and_it_says_so():
    model = LowessRegression().fit([[3], [1]], [5, 6])
    assert (model.X_.tolist(), model.y_.tolist()) == ([[3], [1]], [5, 6])
    assert "holds the training data" in model.notes_[0]


def test_sigma_with_the_tricube_warns():
    with pytest.warns(LinfitWarning, match="sigma has no effect"):
        LowessRegression(2, kernel="tricube").fit([[3], [1]], [5, 6])


@pytest.mark.parametrize("options", [{"sigma": -1}, {"span": 10}, {"degree": 2}, {"kernel": "box"}], ids=str)
def test_bad_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        LowessRegression(**options).fit([[3], [1]], [5, 6])


def test_numbers_too_large_to_square_are_refused():
    with pytest.raises(DataError, match=r"'x0' has a number of size 1e\+200"):
        LowessRegression().fit([[3], [1]], [5, 6]).predict([[1e200]])
