"""Each fast part beside its obvious twin."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rule_twin import all_hold, every_rule, small_table
from samples import frame_of

from linfit.models.base.estimator import Problem
from linfit.models.rules.binning import RowBitsets
from linfit.models.rules.estimators import LINEAR_RULES
from linfit.models.rules.fitting import best_subset
from linfit.models.rules.learner import Encoding
from linfit.models.rules.objectives import l1_penalty
from linfit.models.rules.options import LinearRuleOptions
from linfit.models.rules.pool import Columns, PenaltyWeights, Products
from linfit.models.rules.search import Gains, Histograms, Search
from linfit.models.solvers.qp import minimize_quadratic, pivoted_lasso

seeds = st.integers(0, 10**6)


def encoded(table, y, weights=None, **options):
    frame = frame_of(table.assign(y=np.asarray(y), **({} if weights is None else {"w": weights})))
    encoder = LINEAR_RULES.encoder(frame, {name: frame[name].kind for name in table})
    return Encoding(Problem(frame, encoder, "y", None if weights is None else "w"), LinearRuleOptions(**options), None)


def histograms_of(table, **options):
    conditions = encoded(table, np.zeros(len(table)), numThresh=20).conditions
    return conditions, Histograms(RowBitsets(conditions, conditions.bins), **options)


@pytest.mark.parametrize("way", ["kept", "used once", "shortlist", "by bin"])
def test_histograms_are_the_sums_over_the_conditions_as_they_are_worded(way):
    table, _ = small_table(0, rows=2100)
    rng = np.random.default_rng(0)
    table["area"] = np.where(rng.random(len(table)) < 0.1, np.nan, rng.normal(size=len(table)))
    table["shop"] = rng.choice([*(f"shop {k}" for k in range(90)), None], len(table))
    conditions, histograms = histograms_of(table, used_once=way == "used once", fits=1000 if way == "by bin" else 1)
    if way == "shortlist":
        histograms = histograms.narrowed(rng.random(2 * conditions.count), 40)
    values = rng.integers(-50, 50, (2, len(table))).astype(np.float32)
    usable = {c: place for place, c in enumerate(histograms.conditions) if c % conditions.count}
    parents = [(), *(tuple(rng.choice(list(usable), 2).tolist()) for _ in range(300))]
    sums = histograms.sums([histograms.bitsets.of(rule) for rule in parents], values)
    masks = np.array([all_hold(table, conditions.describe((condition,))) for condition in usable])
    for place, parent in list(enumerate(parents))[::30]:
        expected = (values * all_hold(table, conditions.describe(parent))) @ masks.T
        np.testing.assert_array_equal(sums[:, place, list(usable.values())], expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_wide_beam_finds_the_best_of_all_rules(seed, depth):
    table, y = small_table(seed)
    gradient = np.random.default_rng(seed).normal(size=len(y))
    gradient = (gradient - gradient.mean()) / len(y)
    columns, degrees = every_rule(table, depth)
    search = Search(30, 5000, 0.5, False, 1, 0.0, depth, 0.0, None)
    conditions, histograms = histograms_of(table)
    gain, rule = max(Gains(search, histograms, gradient, np.ones(len(y)), PenaltyWeights(0.02, 0.004)).beam(0.0))
    assert gain == pytest.approx((np.abs(gradient @ columns) - 0.02 - 0.004 * degrees).max(), abs=1e-5)
    assert gain == pytest.approx(
        abs(gradient @ all_hold(table, conditions.describe(rule))) - 0.02 - 0.004 * len(rule), abs=1e-5
    )


@pytest.mark.parametrize(("linear", "whole"), [([], True), ([], False), ([0, 1], True)])
def test_passes_over_blocks_equal_products_of_the_whole_matrix(linear, whole):
    table, y = small_table(0, rows=20_001)
    rng = np.random.default_rng(0)
    weights = np.r_[rng.integers(1, 4, 1000) / (1 if whole else 3), np.ones(len(y) - 1000)]
    data = encoded(table, y, weights, useOrd=True).binned(y)
    masks = rng.random((40, len(y))) < 0.3
    columns = Columns(data, linear, np.packbits(masks, axis=1, bitorder="little"))
    matrix, coef = np.vstack([data.linear[linear], masks]), rng.normal(size=40 + len(linear))
    np.testing.assert_allclose(columns.scores(coef), coef @ matrix, atol=1e-12)
    gram, moments = (matrix * data.shares) @ matrix.T, matrix @ (data.shares * data.y)
    for known in (None, Products(data.shares, gram[:25, :25], moments[:25])):
        products = columns.mean_products(known)
        np.testing.assert_allclose(products.gram, gram, atol=1e-13)
        np.testing.assert_allclose(products.sums, moments, atol=1e-13)


def test_netting_changes_no_rules_sum():
    table, y = small_table(0, rows=500)
    data = encoded(table, y).binned(y)
    indicators = data.conditions.indicators(data.bins, np.arange(data.conditions.count))
    netted = data.netted(data.y)
    assert np.count_nonzero(netted) == len(table.drop_duplicates())
    np.testing.assert_allclose((indicators * netted) @ indicators.T, (indicators * data.y) @ indicators.T)


def lasso_problem(seed, width=12):
    rng = np.random.default_rng(seed)
    columns = (rng.random((80, width)) < 0.4).astype(float)
    columns[:, 0] = 1.0
    y = columns @ (rng.normal(size=width) * (rng.random(width) < 0.5)) + 0.3 * rng.normal(size=80)
    return columns.T @ columns / 80, columns.T @ y / 80, np.r_[0.0, rng.uniform(0.005, 0.05, width - 1)]


@given(seeds)
def test_pivoting_agrees_with_the_active_set_solver(seed):
    hessian, linear, l1 = lasso_problem(seed)
    l1 *= seed % 4 > 0
    coef = pivoted_lasso(hessian, -linear, l1, np.zeros(len(l1)), rough=False)
    # Given a root, it takes the walk and not the pivots.
    walked = minimize_quadratic(hessian, linear, l1_penalty(l1), root=np.linalg.cholesky(hessian).T)
    np.testing.assert_allclose(coef, walked.coef, atol=1e-8)


def test_trimming_comes_close_to_the_best_subset():
    exact = []
    for seed in range(15):
        hessian, linear, _ = lasso_problem(seed, width=9)

        def explained(kept, hessian=hessian, linear=linear):
            return linear[kept] @ np.linalg.solve(hessian[kept][:, kept], linear[kept])

        kept = best_subset(hessian, linear, np.r_[0, np.ones(8, dtype=int)], 3).nonzero()[0].tolist()
        assert len(kept) == 4 and kept[0] == 0
        exact.append(np.isclose(explained(kept), max(explained([0, *rest]) for rest in combinations(range(1, 9), 3))))
    assert np.mean(exact) >= 0.9


def test_equal_rows_merge_whatever_their_order():
    table = pd.DataFrame({"a": [1, 2, 1, 2, 1], "b": list("xyxyy")})
    y = np.array([1.0, 2.0, 3.0, 4.0, 5.0])
    merged, backwards = (encoded(t, v).binned(v).merged(True) for t, v in ((table, y), (table[::-1], y[::-1])))
    assert sorted(zip(merged.y, merged.weights, strict=True)) == [(2.0, 2.0), (3.0, 2.0), (5.0, 1.0)]
    np.testing.assert_array_equal(merged.y, backwards.y)
