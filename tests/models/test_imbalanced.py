import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from smooth_judge import SHAPES, awkward_columns, imbalanced_objective, imbalanced_optimum, signal

from linfit import ImbalancedLinearRegression


@given(st.integers(0, 2**32 - 1))
def test_reaches_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X = awkward_columns(rng, rng.choice(SHAPES))
    y = 5 + signal(rng, X) + rng.choice([0, 1, 1, 1]) * rng.standard_t(3, len(X))
    weights = rng.lognormal(size=len(X)) if rng.random() < 0.5 else np.ones(len(X))
    model = ImbalancedLinearRegression(
        alpha=rng.choice([0, 0, 1e-3, 0.3]),
        l1_ratio=rng.choice([0, 0.5, 1]),
        fit_intercept=bool(rng.random() < 0.8),
        positive=bool(rng.random() < 0.3),
        method=rng.choice([None, None, None, "SLSQP", "TNC", "L-BFGS-B"]),
        overestimation_punishment_factor=rng.choice([1e-3, 0.3, 1, 5, 100]),
    ).fit(X, y, weights)
    reached = imbalanced_objective(model, X, y, weights)
    assert reached <= imbalanced_optimum(model, X, y, weights) * (1 + 1e-8) + 1e-11
    assert model.objective_ == pytest.approx(reached, rel=1e-8, abs=1e-12)
    assert not model.positive or model.coef_.min() >= 0


@pytest.mark.parametrize(
    ("factor", "coef", "intercept"),
    [
        (50, [0.36267036, 1.39526844, 3.4247146, 3.93679175], -3.06128205),
        (0.01, [0.73519586, 1.28698197, 2.61362614, 4.35989806], 3.08173821),
    ],
)
def test_known_values(factor, coef, intercept):
    rng = np.random.RandomState(0)
    X = rng.randn(100, 4)
    model = ImbalancedLinearRegression(overestimation_punishment_factor=factor)
    model.fit(X, X @ [1, 2, 3, 4] + 2 * rng.randn(100))
    assert [*model.coef_, model.intercept_] == pytest.approx([*coef, intercept], abs=1e-7)


@pytest.mark.parametrize("shape", ["plain", "unscaled", "rare dummies", "skewed"])
def test_a_start_from_a_sample_ends_where_reweighted_least_squares_does(shape):
    rng = np.random.default_rng(1)
    X = awkward_columns(rng, shape, rows=80_000)
    y = np.sort(rng.standard_t(3, len(X))) + signal(rng, X)
    model = ImbalancedLinearRegression(overestimation_punishment_factor=9).fit(X, y)
    root = np.where(y < model.predict(X), 3.0, 1.0)
    unit = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)]) * root[:, None]
    residuals = y * root - unit @ np.linalg.lstsq(unit, y * root)[0]
    assert model.objective_ == pytest.approx(0.5 * np.mean(residuals**2), rel=1e-10)


def test_shifting_the_target_leaves_the_slopes_and_their_exact_zeros():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    y = X[:, 0] + rng.normal(size=300)
    model = ImbalancedLinearRegression(alpha=0.4, l1_ratio=1, overestimation_punishment_factor=3)
    plain = model.fit(X, y).coef_
    assert np.count_nonzero(plain) == 1
    np.testing.assert_allclose(model.fit(X, y + 1e9).coef_, plain, rtol=1e-6)


@pytest.mark.parametrize("level", [0.0, 0.1, 1e9 + 0.1])
def test_a_constant_target_gives_the_intercept(level):
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = ImbalancedLinearRegression(overestimation_punishment_factor=100).fit(X, np.full(50, level))
    assert model.predict(X) == pytest.approx(level, rel=1e-14)


def test_each_of_many_levels_gets_its_own_expectile():
    shops = np.repeat([f"shop {k}" for k in range(300)], 2)
    level = np.repeat(np.arange(300.0), 2)
    frame = pd.DataFrame({"shop": np.tile(shops, 4)})
    model = ImbalancedLinearRegression(overestimation_punishment_factor=3).fit(frame, np.tile(level + [0, 4] * 300, 4))
    assert model.predict(frame) == pytest.approx(np.tile(level + 1, 4))


@pytest.mark.parametrize("alpha", [1e-8, 1e-14, 1e-20])
def test_a_light_ridge_on_columns_that_nearly_repeat(alpha):
    x = np.linspace(1, 2, 300)
    X, y = np.vander(x, 10)[:, :-1], np.sin(9 * x) + np.cos(np.arange(300) ** 2) / 10
    stacked = np.vstack([X - X.mean(axis=0), np.sqrt(300 * alpha) * np.eye(9)])
    target = np.concatenate([y - y.mean(), np.zeros(9)])
    optimum = np.sum((target - stacked @ np.linalg.lstsq(stacked, target, rcond=0)[0]) ** 2) / 600
    assert ImbalancedLinearRegression(alpha).fit(X, y).objective_ == pytest.approx(optimum, rel=1e-8)
