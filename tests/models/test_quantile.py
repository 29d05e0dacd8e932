import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from quantile_twin import objective, optimum

from linfit import LADRegression, QuantileRegression
from linfit.models.base.errors import ConfigError, DataError


def noisy(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, 1 + X @ rng.integers(-2, 3, columns) + rng.standard_t(3, rows)


def awkward(kind, rows, columns, seed=0):
    X, y = noisy(rows, columns, seed)
    rng = np.random.default_rng(seed + 1)
    if kind == "ties":
        y = np.round(y / 4)
    elif kind == "zeros":
        y = np.where(rng.random(rows) < 0.07 * (1 + np.tanh(X[:, 0])), np.abs(y), 0.0)
    elif kind == "discrete":
        X, y = np.round(X), np.round(y)
    elif kind == "collinear":
        X = np.column_stack([X, X[:, 0], X[:, 0] - 2 * X[:, -1], np.full(rows, 3.0)])
    elif kind == "rare dummies":
        dummies = np.arange(rows)[:, None] % np.array([97, 1009, 10**6]) == rows // 2 % np.array([97, 1009, 10**6])
        X, y = np.column_stack([X, dummies]), y + 20 * dummies.sum(axis=1)
    elif kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "mostly exact":
        y = np.where(rng.random(rows) < 0.8, X.sum(axis=1), y)
    return X, y


KINDS = ["plain", "ties", "zeros", "discrete", "collinear", "rare dummies", "sorted", "mostly exact"]


def assert_optimal(X, y, weights=None, **options):
    best = optimum(X, y, weights, **options)
    if best == np.inf:
        with pytest.raises(DataError, match="through the origin"):
            QuantileRegression(**options).fit(X, y, weights)
        return
    model = QuantileRegression(**options).fit(X, y, weights)
    reached = objective(X, y, weights, model.coef_, model.intercept_, **options)
    assert reached == pytest.approx(best, rel=1e-8, abs=1e-10)
    assert model.gap_ <= 1e-8
    if options.get("positive"):
        assert model.coef_.min() >= 0
    if options["quantile"] in (0, 1):
        assert ((y - model.predict(X)) * (1 - 2 * options["quantile"])).min() > -1e-10
    else:
        assert model.objective_ == pytest.approx(reached, rel=1e-10, abs=1e-13)


@settings(max_examples=100)
@given(
    kind=st.sampled_from(KINDS),
    shape=st.sampled_from([(1, 1), (2, 3), (8, 20), (30, 2), (120, 6)]),
    seed=st.integers(0, 1000),
    weighted=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "quantile": st.sampled_from([0.5, 0.9, 0.25, 0.001, 0, 1]),
            "alpha": st.sampled_from([0, 0.01, 1]),
            "l1_ratio": st.sampled_from([0, 0.5, 1]),
            "fit_intercept": st.booleans(),
            "positive": st.booleans(),
        }
    ),
)
def test_small_fits_match_an_independent_solver(kind, shape, seed, weighted, options):
    weights = np.random.default_rng(seed).lognormal(size=shape[0]) if weighted else None
    assert_optimal(*awkward(kind, *shape, seed), weights, **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"quantile": 0.5}) for kind in KINDS),
        ("zeros", {"quantile": 0.95, "alpha": 0.001, "l1_ratio": 1}),
        ("zeros", {"quantile": 0}),
        ("plain", {"quantile": 1, "positive": True}),
        ("collinear", {"quantile": 0.2, "alpha": 0.05, "l1_ratio": 0.5, "positive": True}),
        ("rare dummies", {"quantile": 0.999, "fit_intercept": False}),
    ],
)
def test_screened_fits_match_an_independent_solver(kind, options):
    weights = np.random.default_rng(5).lognormal(size=3000) if len(options) > 1 else None
    assert_optimal(*awkward(kind, 3000, 3), weights, **options)


def test_a_penalty_far_below_the_loss_still_lets_wide_rows_fit_exactly():
    for seed in range(5):
        X, y = noisy(2, 30, seed)
        X, y = X * np.geomspace(1e-6, 1e6, 30), y * 1e-9
        assert_allclose(QuantileRegression(quantile=0.99, alpha=1e-6, l1_ratio=0.5).fit(X, y).predict(X), y, rtol=1e-6)


def test_known_values():
    X = np.random.RandomState(0).randn(100, 4)
    y = X @ [-1, 2, -3, 4]
    exact = QuantileRegression(quantile=0.8).fit(X, y)
    assert [exact.intercept_, *exact.coef_] == [0, -1, 2, -3, 4]
    bounded = LADRegression(positive=True).fit(X, y)
    assert_allclose([bounded.intercept_, *bounded.coef_], [0.74446932, 0, 1.42423304, 0, 4.29789588], rtol=1e-7)


@pytest.mark.parametrize("repeats", [1, 200_000])
def test_a_line_through_repeated_rows_comes_out_in_round_numbers(repeats):
    model = LADRegression().fit(np.tile(np.arange(5.0), repeats)[:, None], np.tile([1.0, 3, 5, 7, 100], repeats))
    assert (model.intercept_, model.coef_[0]) == (1, 2)


def test_a_constant_feature_leaves_the_median_and_a_note():
    model = LADRegression().fit(np.ones((3, 1)), [2000, 50_000, 900_000])
    assert (model.intercept_, model.coef_[0]) == (50_000, 0)
    assert "adding nothing" in model.notes_[0]


@pytest.mark.parametrize("rows", [300, 20_000])
def test_l1_gives_exact_zeros(rows):
    X, noise = noisy(rows, 8)[0], np.random.default_rng(1).standard_normal(rows)
    coef = LADRegression(alpha=0.1, l1_ratio=1).fit(X, 3 * X[:, 0] + noise).coef_
    assert np.flatnonzero(coef).tolist() == [0]


@pytest.mark.parametrize("rows", [200, 20_000])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_offsets_change_nothing(rows, unit):
    X, y = noisy(rows, 3)
    X, y, scales = np.round(X * 1024), np.round(y * 1024) + np.arange(rows) / 2**16, np.array([1e-8, 1, 1e8])
    plain = QuantileRegression(quantile=0.7).fit(X, y)
    moved = QuantileRegression(quantile=0.7).fit((X + np.array([0, 1e9, 0])) * scales, (y + 1e8) * unit)
    assert moved.objective_ / unit == pytest.approx(plain.objective_, rel=1e-9)
    assert_allclose(moved.coef_ * scales / unit, plain.coef_, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("rows", [201, 20_001])
def test_the_size_of_an_outlier_does_not_move_the_plane(rows):
    X, y = noisy(rows, 3)
    mild, wild = (LADRegression().fit(X, y + size * (np.arange(rows) % 50 == 0)) for size in (1e3, 1e15))
    assert_allclose(wild.coef_, mild.coef_, rtol=1e-9)


@pytest.mark.parametrize("method", ["SLSQP", "TNC", "L-BFGS-B"])
def test_a_scipy_method_ends_at_the_same_optimum(method):
    X, y = noisy(4000, 3)
    X[:, 0] = 1e6 + 1e3 * X[:, 0]
    exact = QuantileRegression(quantile=0.8).fit(X, y).objective_
    assert QuantileRegression(quantile=0.8, method=method).fit(X, y).objective_ == pytest.approx(exact, rel=1e-10)


def test_several_quantiles_rise_and_never_cross():
    X, y = np.repeat([[0.0], [1.0]], 3, axis=0), [0, 10, 20, 8, 10, 12]
    model = QuantileRegression(quantile=[0.9, 0.1, 0.5]).fit(X, y)
    assert [output.name for output in model.fit_.outputs] == ["q0.1", "q0.5", "q0.9"]
    assert model.predict([[2.0]]).tolist() == [[4, 10, 16]]


@pytest.mark.parametrize(("quantile", "message"), [(90, "write 0.9"), ([], "empty"), ([0.5, 0.5], "twice")])
def test_bad_quantiles_are_refused(quantile, message):
    with pytest.raises(ConfigError, match=message):
        QuantileRegression(quantile=quantile).fit(*noisy(20, 1))


def test_l1_chooses_between_nearly_equal_large_columns():
    model = QuantileRegression(alpha=1, l1_ratio=1, fit_intercept=False, quantile=0.1)
    model.fit([[1e4, 999_999.1, 1_000_000.2, 1e5]], [12.0])
    assert model.objective_ == pytest.approx(12 / 1_000_000.2, rel=1e-5)


@pytest.mark.parametrize("levels", [5, 60])
@pytest.mark.parametrize("rows", [1500, 9000])
def test_levels_that_stand_in_for_the_intercept_take_up_far_columns_offsets(rows, levels):
    X, y = noisy(rows, 2)
    table = pd.DataFrame(X / 100 + 1e4).assign(shop=[f"s{row % levels}" for row in range(rows)])
    found = QuantileRegression(quantile=0.7, fit_intercept=False).fit(table, y)
    residuals = y - found.predict(table)
    assert found.objective_ == pytest.approx(QuantileRegression(quantile=0.7).fit(table, y).objective_, rel=1e-10)
    assert np.maximum(0.7 * residuals, -0.3 * residuals).mean() == pytest.approx(found.objective_, rel=1e-8)


def test_a_redundant_level_stays_at_zero_beside_a_far_column():
    X, y = noisy(600, 1)
    shops = np.arange(600) % 5
    table = pd.DataFrame({"x": X[:, 0] + 1e4, "area": shops**2, "shop": [f"s{shop}" for shop in shops]})
    found = QuantileRegression(fit_intercept=False).fit(table, y)
    assert found.coef_[found.terms_.index("shop == s4")] == 0
    assert "adding nothing: shop == s4" in found.notes_[0]
