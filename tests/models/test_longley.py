"""Longley's columns are unscaled and nearly collinear. The judges get them scaled, and linfit as they are."""

import numpy as np
import pytest
from quantile_twin import objective, optimum
from statsmodels.datasets import longley

from linfit import ImbalancedLinearRegression, QuantileRegression

DATA = longley.load_pandas()
X, y = DATA.exog.to_numpy(), DATA.endog.to_numpy()


def scaled(fit_intercept):
    centred = X - fit_intercept * X.mean(axis=0)
    return centred / np.abs(centred).max(axis=0)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("quantile", [0, 0.1, 0.5, 0.9, 1])
def test_quantiles(quantile, positive, fit_intercept):
    options = {"quantile": quantile, "positive": positive, "fit_intercept": fit_intercept}
    model = QuantileRegression(**options).fit(X, y)
    reached = objective(X, y, None, model.coef_, model.intercept_, **options)
    assert reached == pytest.approx(optimum(scaled(fit_intercept), y, **options), rel=1e-8)


@pytest.mark.parametrize("factor", [0.1, 1, 5])
def test_imbalanced(factor):
    def weights(residuals):
        return np.where(residuals < 0, factor, 1.0)

    design, best = np.column_stack([np.ones(len(y)), scaled(True)]), y
    for _ in range(30):
        root = np.sqrt(weights(best))
        best = y - design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
    found = y - ImbalancedLinearRegression(overestimation_punishment_factor=factor).fit(X, y).predict(X)
    assert weights(found) @ found**2 == pytest.approx(weights(best) @ best**2, rel=1e-8)
