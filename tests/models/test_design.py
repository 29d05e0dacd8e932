"""Categorical columns held as codes, against the same columns written out as numbers."""

import numpy as np
import pandas as pd
import pytest

from linfit import ImbalancedLinearRegression, LinearRegression, QuantileRegression


def table_of(rows, levels, numbers):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, numbers)) + 1e4 * (np.arange(numbers) == 0)).add_prefix("x")
    y = table["x0"] - 1e4 + rng.standard_t(3, rows)
    for j, count in enumerate(levels):
        codes = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 2)))
        table[f"c{j}"], y = pd.Categorical([f"l{code}" for code in codes]), y + rng.normal(size=count)[codes]
    return table, y


@pytest.mark.parametrize("model", [ImbalancedLinearRegression, QuantileRegression])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.002, "l1_ratio": 0.5}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize(("rows", "levels", "numbers"), [(17_000, (4, 6, 11, 22, 40), 2), (90_000, (2, 9, 20), 12)])
def test_codes_give_the_fit_of_indicator_columns(model, options, rows, levels, numbers):
    table, y = table_of(rows, levels, numbers)
    coded = model(**options).fit(table, y)
    indicators = pd.get_dummies(table, dtype=float)
    if options.get("fit_intercept", True):
        indicators = indicators.drop(columns=[f"{name}_{table[name].mode()[0]}" for name in table.columns[numbers:]])
    assert coded.objective_ == pytest.approx(model(**options).fit(indicators, y).objective_, rel=1e-8)
    if not options:
        residuals = y - coded.predict(table)
        loss = np.abs(residuals) if model is QuantileRegression else residuals**2
        assert loss.mean() / 2 == pytest.approx(coded.objective_, rel=1e-9)


def test_a_categorical_column_that_repeats_another_is_named():
    table, y = table_of(17_000, (5, 12), 1)
    model = ImbalancedLinearRegression().fit(table.assign(again=table["c0"]), y)
    assert "adding nothing: again ==" in model.notes_[0]
    assert model.objective_ == pytest.approx(ImbalancedLinearRegression().fit(table, y).objective_, rel=1e-10)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("signal", [0.01, 0.5])
def test_large_log_link_fits_balance_every_level_from_a_weak_or_a_strong_start(loss, signal):
    table, noisy = table_of(60_000, (4, 6, 11), 2)
    y = np.random.default_rng(1).gamma(2, np.exp(signal * noisy.clip(-4, 4)))
    means = LinearRegression(loss=loss).fit(table, y).predict(table)
    slopes = pd.Series((y - means) * means ** {"poisson": 0, "gamma": -1, "tweedie": -0.5}[loss])
    for name in ("c0", "c1", "c2"):
        assert slopes.groupby(table[name], observed=True).sum().abs().max() < 1e-6 * slopes.abs().sum()
