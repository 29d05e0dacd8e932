import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from smooth_judge import solve

from linfit import ProbWeightRegression


@given(st.integers(0, 2**32 - 1))
def test_reaches_the_optimum(seed):
    rng = np.random.default_rng(seed)
    rows, width, unit = rng.choice([5, 40, 200]), rng.integers(1, 9), rng.choice([1e-6, 1, 1e9])
    truth = rng.normal(size=rows) + rng.choice([0, 1000])
    X = truth[:, None] + rng.normal(size=(rows, width)) * rng.lognormal(size=width) + rng.normal(size=width)
    if width > 2 and rng.random() < 0.5:
        X[:, 2] = (X[:, 0] + X[:, rng.integers(2)]) / 2
    y = X @ rng.dirichlet(np.ones(width)) + rng.choice([0, 1e-4, 1]) * rng.normal(size=rows) if seed % 2 else truth
    weights = rng.lognormal(size=rows) if rng.random() < 0.5 else np.ones(rows)
    model = ProbWeightRegression(non_negative=bool(rng.random() < 0.7)).fit(X * unit, y * unit, weights)

    errors, coef = (X - y[:, None]) * np.sqrt(weights)[:, None], cp.Variable(width, nonneg=model.non_negative)
    optimum = solve(cp.sum_squares(errors @ coef), [cp.sum(coef) == 1])
    reached = np.sum((errors @ model.coef_) ** 2)
    assert reached <= optimum * (1 + 1e-8) + 1e-14
    assert model.objective_ / unit**2 == pytest.approx(reached, rel=1e-7, abs=1e-14)
    assert model.coef_.sum() == pytest.approx(1, abs=1e-12)
    assert not model.non_negative or model.coef_.min() >= 0


def test_large_units():
    model = ProbWeightRegression().fit([[1e9, 5e9], [3e9, 1e9], [2e9, 6e9]], [4e9, 1.5e9, 5e9])
    assert model.coef_ == pytest.approx([0.25, 0.75], abs=1e-14)


def test_a_repeated_model_is_named():
    X = np.random.default_rng(0).normal(size=(50, 2))[:, [0, 1, 1]]
    model = ProbWeightRegression().fit(X, X[:, :2] @ [0.6, 0.4] + np.cos(np.arange(50)) / 10)
    assert model.coef_[2] == 0
    assert "x2" in model.notes_[0]


def test_columns_that_differ_in_their_eighth_digit_are_told_apart():
    common, own = np.random.default_rng(0).normal(size=(2, 500))
    X = np.column_stack([common, common + 1e-8 * own])
    model = ProbWeightRegression(non_negative=False).fit(X, common + own + np.cos(np.arange(500)))
    assert model.objective_ == pytest.approx(250, rel=0.02)
