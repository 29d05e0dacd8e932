import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from dead_zone_twin import POWERS, dead_zone_loss, enumerated_minimum, tiny_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from linfit import DeadZoneRegressor, ImbalancedLinearRegression, LADRegression
from linfit.models.base.errors import ConfigError, DataError
from linfit.models.base.options import build
from linfit.models.dead_zone import DeadZoneOptions
from linfit.models.solvers.dead_zone.descent import best_steps
from linfit.models.solvers.dead_zone.zone import ZoneLoss
from linfit.models.solvers.rows import Matrix

effects = st.sampled_from(list(POWERS))
seeds = st.integers(0, 999)


def noisy(seed, rows, width):
    rng = np.random.default_rng(seed)
    units = np.geomspace(1, 1e5, width)
    X = rng.normal(size=(rows, width))
    return X * units, 10 + X @ rng.normal(size=width) + rng.standard_t(2, rows), rng.uniform(0.5, 2, rows)


def test_the_constant_effect_is_searched_and_ties_go_towards_least_squares():
    model = DeadZoneRegressor(0.5, effect="constant").fit(np.arange(1, 6)[:, None], [3, 6, 9, 12, 80])
    assert 3.125 - 1e-9 < model.coef_[0] <= 3.125
    assert (model.objective_, model.gap_) == (pytest.approx(0.2), None)


@pytest.mark.parametrize("effect", POWERS)
def test_a_zone_that_holds_every_row_gives_the_nearest_such_fit_to_least_squares(effect):
    ones, y = np.ones((4, 1)), [0, 0, 0, 1]
    assert DeadZoneRegressor(5, effect=effect).fit(ones, y).coef_ == pytest.approx(0.25)
    assert DeadZoneRegressor(0.6, effect=effect).fit(ones, y).coef_ == pytest.approx(0.4)
    assert DeadZoneRegressor(0.5, effect=effect).fit(ones, y).objective_ == 0


@given(seed=seeds, power=st.integers(0, 2), limit=st.sampled_from([0.3, np.inf]))
def test_a_line_search_finds_the_best_step(seed, power, limit):
    rng = np.random.default_rng(seed)
    residuals, rates = rng.normal(size=(2, 30))
    rates[:3] = 0
    widths, costs = rng.uniform(0.1, 1, (2, 30))
    loss = ZoneLoss(Matrix(rates[:, None]), residuals, power, widths, widths, costs, np.full(30, 1e-9))
    (step,) = best_steps(loss, residuals[None], rates[None], limit)
    grid = np.linspace(-1, 1, 4001)[:, None] * min(limit, 8)
    assert abs(step) <= limit
    assert loss.score(residuals - step * rates) <= loss.score(residuals - grid * rates).min() + 1e-12


@given(
    seed=seeds,
    width=st.integers(1, 3),
    effect=effects,
    threshold=st.sampled_from([0.3, 0.5, 1]),
    relative=st.booleans(),
)
@settings(max_examples=25)
def test_tiny_problems_reach_the_enumerated_minimum(seed, width, **options):
    X, y, weights = tiny_problem(seed, 7 if options["effect"] == "quadratic" else 10, width)
    model = DeadZoneRegressor(**options).fit(X, y, weights)
    loss = dead_zone_loss(y, model.predict(X), weights, **options)
    assert loss == pytest.approx(enumerated_minimum(X, y, weights, **options), rel=1e-8)
    assert model.objective_ == pytest.approx(loss)


@pytest.mark.parametrize("effect", POWERS)
@pytest.mark.parametrize(
    ("rows", "width", "relative"), [(60, 6, True), (500, 3, False), (6000, 14, False), (20_000, 4, False)]
)
def test_the_loss_is_below_that_of_the_convex_fits(rows, width, relative, effect):
    X, y, weights = noisy(0, rows, width)
    options = {"threshold": 0.05 if relative else 0.5, "relative": relative}
    convex = "linear" if effect == "constant" else effect
    rivals = [
        ImbalancedLinearRegression(),
        LADRegression(),
        DeadZoneRegressor(**options, effect=convex, continuous=True, fit_intercept=True),
    ]
    searched, *others = (
        dead_zone_loss(y, model.fit(X, y, weights).predict(X), weights, **options, effect=effect)
        for model in [DeadZoneRegressor(**options, effect=effect, fit_intercept=True), *rivals]
    )
    assert searched < min(others)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("effect", POWERS)
def test_targets_that_are_half_zeros_do_no_worse_than_a_shrunken_plane(effect, seed):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(1500, 8)), rng.normal(size=8)
    y = (X @ coef + 0.3 * rng.standard_t(2, 1500)) * (rng.random(1500) < 0.5)
    shrunken = dead_zone_loss(y, np.linspace(0, 1, 21)[:, None] * (X @ coef), effect=effect)
    assert DeadZoneRegressor(effect=effect).fit(X, y).objective_ <= shrunken.min()


def test_a_majority_is_found_behind_outliers_that_drag_the_convex_fits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = X @ [1, 2] + rng.uniform(-0.1, 0.1, 1000)
    X[:300], y[:300] = X[:300] + 20, rng.normal(size=300) * 5
    model = DeadZoneRegressor(0.2, effect="constant").fit(X, y)
    assert model.objective_ == pytest.approx(0.3)
    assert np.abs(model.predict(X) - y)[300:].max() <= 0.2


@pytest.mark.parametrize("effect", ["linear", "quadratic"])
@pytest.mark.parametrize(("threshold", "relative"), [(0, False), (1, False), (4, False), (0.1, True)])
def test_the_continuous_fit_matches_cvxpy(threshold, relative, effect):
    X, y, weights = noisy(1, 150, 4)
    model = DeadZoneRegressor(threshold, relative, effect, fit_intercept=True, continuous=True).fit(X, y, weights)
    scale, shares = np.abs(y) if relative else 1, weights / weights.sum()
    coef, excess = cp.Variable(5), cp.Variable(len(y), nonneg=True)
    errors = (y - np.c_[np.ones(len(y)), X / X.std(axis=0)] @ coef) / scale
    bounds = [errors <= threshold + excess, -errors <= threshold + excess]
    costs, solver = (excess, "HIGHS") if effect == "linear" else (excess**2, "CLARABEL")
    optimum = cp.Problem(cp.Minimize(shares @ costs), bounds).solve(solver)
    reached = shares @ np.maximum(np.abs(y - model.predict(X)) / scale - threshold, 0) ** POWERS[effect]
    assert reached == pytest.approx(optimum, rel=1e-7)
    assert model.objective_ == pytest.approx(reached, rel=1e-10)
    assert model.gap_ <= 1e-8


@pytest.mark.parametrize("effect", POWERS)
def test_offsets_text_and_repeated_columns(effect):
    X, y, _ = noisy(2, 300, 2)
    shop = np.random.default_rng(0).integers(0, 30, 300)
    table = pd.DataFrame({"a": X[:, 0] + 1e5, "b": X[:, 1], "copy": X[:, 1], "shop": [f"s{k}" for k in shop]})
    model = DeadZoneRegressor(1, effect=effect, fit_intercept=True, n_iter=100).fit(table, y + shop)
    assert model.objective_ == pytest.approx(dead_zone_loss(y + shop, model.predict(table), threshold=1, effect=effect))
    assert model.coef_[model.terms_.index("copy")] == 0
    assert "copy" in model.notes_[0]


def test_n_iter_bounds_the_moves_and_the_fit_repeats():
    X, y, _ = noisy(3, 90, 5)
    short, long, again = (DeadZoneRegressor(effect="constant", n_iter=n).fit(X, y - 10) for n in (2, 2000, 2000))
    assert short.n_iter_ <= 2 < long.n_iter_
    assert long.objective_ < short.objective_
    assert_array_equal(long.coef_, again.coef_)


def test_refusals():
    with pytest.raises(DataError, match="zero in 1 row"):
        DeadZoneRegressor(relative=True).fit([[1], [2]], [0, 1])
    with pytest.raises(ConfigError, match="always jumps"):
        DeadZoneRegressor(effect="constant", continuous=True).fit([[1], [2]], [0, 1])
    with pytest.raises(TypeError, match="no gradient descent"):
        DeadZoneRegressor(stepsize=0.01)
    with pytest.raises(ConfigError, match="no gradient descent"):
        build(DeadZoneOptions, {"check_grad": True})
