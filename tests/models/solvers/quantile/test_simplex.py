"""The simplex method, against HiGHS."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from quantile_twin import optimum
from samples import weighted_block

from linfit import QuantileRegression
from linfit.models.base.families import Pinball
from linfit.models.solvers.quantile.simplex import best_vertex
from linfit.models.solvers.rows import Block, Matrix

SHAPES = {
    "seed": st.integers(0, 999),
    "rows": st.sampled_from([20, 150, 2000]),
    "width": st.integers(1, 6),
    "whole": st.booleans(),
}
QUANTILES = st.sampled_from([0.02, 0.25, 0.5, 0.9])


@given(quantile=QUANTILES, **SHAPES)
@example(quantile=0.5, seed=368, rows=2000, width=1, whole=True)  # the nearest rows are all zeros
def test_the_simplex_method_matches_highs(quantile, **shape):
    block = weighted_block(**shape)
    X, y, weights = block.X.dense, block.y, block.weights
    found = best_vertex(block, np.ones(X.shape[1], bool), np.linalg.lstsq(X, y)[0], quantile)
    reached = np.average(Pinball(quantile).losses(y, X @ found.coef), weights=weights)
    assert reached == pytest.approx(optimum(X, y, weights, quantile, fit_intercept=False), rel=1e-9)


def test_the_simplex_method_gives_up_on_dependent_columns():
    assert best_vertex(Block(Matrix(np.ones((9, 2))), np.arange(9.0)), np.ones(2, bool), np.zeros(2), 0.5) is None


def test_a_range_of_optima_is_not_answered_with_its_edge():
    model = QuantileRegression().fit([[0.0]] * 3 + [[1.0]] * 4, [0, 1, 2, 10, 20, 30, 40])
    assert 20.5 < model.predict([[1.0]])[0] < 29.5
