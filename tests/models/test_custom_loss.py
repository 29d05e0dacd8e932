import sys

import numpy as np
import pytest
from command_line import ROOT, coefficients, predict, train
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import PoissonRegressor
from sklearn.utils.estimator_checks import check_estimator
from smooth_judge import SHAPES, awkward_columns, signal

from linfit import BaseScipyMinimizeRegressor, ImbalancedLinearRegression, LADRegression, LinfitWarning
from linfit.models.base.errors import ConfigError, SolverError


def with_loss(row_loss, slope, penalised=True):
    """A subclass for the mean of a function of the target and the prediction."""

    class Custom(BaseScipyMinimizeRegressor):
        def _get_objective(self, X, y, sample_weight):
            shares = sample_weight / sample_weight.sum()
            return (
                lambda params: shares @ row_loss(y, X @ params) + penalised * self._regularized_loss(params),
                lambda params: (shares * slope(y, X @ params)) @ X + penalised * self._regularized_grad_loss(params),
            )

    return Custom


Squared = with_loss(lambda y, fitted: (fitted - y) ** 2 / 2, lambda y, fitted: fitted - y)
Absolute = with_loss(lambda y, fitted: np.abs(fitted - y) / 2, lambda y, fitted: np.sign(fitted - y) / 2)


def check_against_exact(seed, custom=Squared, exact=ImbalancedLinearRegression, tolerance=1e-8):
    rng = np.random.default_rng(seed)
    X = awkward_columns(rng, rng.choice(SHAPES))
    y = (rng.choice([0, 1000]) + signal(rng, X) + rng.standard_t(3, len(X))) * rng.choice([1e-3, 1, 1e5])
    weights = rng.lognormal(size=len(X))
    options = {
        "alpha": rng.choice([0, 0, 1e-3, 0.3]),
        "l1_ratio": rng.choice([0, 0.5, 1]),
        "fit_intercept": bool(rng.random() < 0.8),
        "positive": bool(rng.random() < 0.3),
    }
    model = custom(**options, method=rng.choice(["SLSQP", "TNC", "L-BFGS-B"])).fit(X, y, weights)
    optimum, constant = (exact(**options).fit(columns, y, weights).objective_ for columns in (X, 0 * X))
    assert model.objective_ == pytest.approx(optimum, rel=tolerance, abs=1e-12 * constant)


@settings(max_examples=25)
@example(422)  # L-BFGS-B creeps, and two hasty runs would agree too early
@example(499)  # TNC uses up its steps twice, at nearly the same wrong value
@given(st.integers(0, 2**32 - 1))
def test_a_smooth_loss_reaches_its_optimum_in_any_units(seed):
    check_against_exact(seed)


@pytest.mark.parametrize("seed", range(2))
def test_a_loss_with_corners_reaches_its_optimum(seed):
    check_against_exact(seed, Absolute, LADRegression, tolerance=1e-7)


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)) * [1, 1000, 1, 1]
    return X, rng.poisson(np.exp(5 + X[:, 0]))


def test_a_loss_that_overflows_far_from_its_optimum(counts):
    model = with_loss(lambda y, fitted: np.exp(fitted) - y * fitted, lambda y, fitted: np.exp(fitted) - y)()
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-9).fit(*counts)
    np.testing.assert_allclose(model.fit(*counts).coef_, peer.coef_, atol=1e-6)


def test_l1_gives_exact_zeros(counts):
    exact = ImbalancedLinearRegression(alpha=60, l1_ratio=1).fit(*counts).coef_
    assert (exact == 0).any()
    np.testing.assert_allclose(Squared(alpha=60, l1_ratio=1).fit(*counts).coef_, exact, rtol=1e-5)


def test_the_penalty_skips_the_intercept():
    model = Squared(alpha=2, l1_ratio=0.25)
    assert model._regularized_loss(np.array([-2.0, 100])) == 0.5 * 2 + 0.75 * 4
    assert model._regularized_grad_loss(np.array([-2.0, 100])).tolist() == [-0.5 - 3, 0]


def test_a_loss_that_ignores_alpha_is_warned_about(counts):
    with pytest.warns(LinfitWarning, match="alpha has no effect"):
        with_loss(lambda y, fitted: (fitted - y) ** 2, lambda y, fitted: 2 * (fitted - y), False)(alpha=1).fit(*counts)


@pytest.mark.parametrize(
    ("subclass", "error", "words"),
    [
        (BaseScipyMinimizeRegressor, ConfigError, "Subclass it"),
        (with_loss(lambda y, fitted: (fitted - y) ** 2, lambda y, fitted: y - fitted), SolverError, "gradient"),
        (with_loss(lambda y, fitted: y - fitted, lambda y, fitted: -np.ones(len(y))), SolverError, "not converge"),
        (with_loss(lambda y, fitted: y * np.nan, lambda y, fitted: y), SolverError, "not finite"),
    ],
)
def test_failure_is_an_error(counts, subclass, error, words):
    with pytest.raises(error, match=words):
        subclass().fit(*counts)


MODULE = """
from linfit import BaseScipyMinimizeRegressor

class Shifted(BaseScipyMinimizeRegressor):
    def __init__(self, fit_intercept=True, shift=0.0):
        super().__init__(fit_intercept=fit_intercept)
        self.shift = shift

    def _get_objective(self, X, y, sample_weight):
        errors = lambda params: X @ params - y - self.shift
        return lambda params: errors(params) @ errors(params), lambda params: 2 * errors(params) @ X
"""
LINE = {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}


def test_a_config_names_a_subclass_and_the_saved_model_needs_no_import(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder / "own_losses.py").write_text(MODULE)
    assert "Did you mean 'shift'" in train(LINE, "own_losses:Shifted", {"shfit": 1}, code=2).err
    train(LINE, "own_losses:Shifted", {"shift": 10})
    (folder / "own_losses.py").unlink()
    del sys.modules["own_losses"]
    assert coefficients() == pytest.approx({"(intercept)": 10, "x": 2})
    assert predict({"x": [5]}).frame.prediction[0] == pytest.approx(20)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent_module:Loss", "cannot be imported"),
        ("json:Absent", "cannot be imported"),
        ("json:JSONDecoder", "no subclass"),
        ("linfit:BaseScipyMinimizeRegressor", "Subclass it"),
        ("BaseScipyMinimizeRegressor", "Subclass it"),
    ],
)
def test_a_bad_name_is_a_config_error(folder, monkeypatch, name, words):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert words in " ".join(train(LINE, name, code=2).err.split())


@pytest.fixture
def huber(monkeypatch):
    """The manual's example."""
    monkeypatch.syspath_prepend(ROOT / "configs")
    return __import__("huber").HuberRegression


def test_the_manuals_loss_is_a_scikit_learn_estimator(huber):
    with pytest.warns(LinfitWarning, match="a weight of 0"):
        check_estimator(huber(), on_skip=None)


def test_the_manuals_loss_resists_an_outlier(huber):
    x = np.arange(20.0)
    assert huber(delta=1e-3).fit(x[:, None], np.where(x == 19, 500, 2 * x)).coef_ == pytest.approx([2], abs=1e-3)
