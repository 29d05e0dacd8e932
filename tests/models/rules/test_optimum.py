"""With a beam wide enough, every loss reaches the optimum over all rules."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from rule_twin import all_hold, every_rule, linear_columns, optimum, rules_of, small_table
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression
from smooth_judge import row_losses

from linfit import LinearRuleRegression, LogisticRuleRegression

WIDE = {"lambda0": 0.02, "lambda1": 0.004, "B": 2000, "max_conditions": 3, "eps": 1e-9}
SEEDS = (0, 1)


class Listed:
    """Odd seeds have weights and linear terms."""

    def __init__(self, seed, min_support=0.0):
        self.table, self.y = small_table(seed)
        self.weights = np.random.default_rng(seed).uniform(0.5, 2, len(self.y)) ** (seed % 2)
        self.shares = self.weights / self.weights.sum()
        self.options = WIDE | {"useOrd": bool(seed % 2), "min_support": min_support}
        columns, degrees = every_rule(self.table, 3)
        allowed = self.shares @ columns >= min_support - 1e-12
        linear = linear_columns(self.table, self.weights)[:, : 9 * (seed % 2)]
        self.columns = np.hstack([columns[:, allowed], linear])
        self.costs = WIDE["lambda0"] + WIDE["lambda1"] * np.pad(degrees[allowed], (0, linear.shape[1]))

    def fit(self, kind, y, **options):
        return kind(**self.options, **options).fit(self.table, y, sample_weight=self.weights)

    def log_loss(self, y):
        return lambda scores: (self.shares @ row_losses("logistic", y, scores), [])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("min_support", [0.0, 0.15])
def test_squared_loss(seed, min_support):
    case = Listed(seed, min_support)
    y, shares = case.y, case.shares
    scale = shares @ np.abs(y - shares @ y) / 2
    best = optimum(case.columns, scale * case.costs, lambda scores: (shares @ row_losses("squared", y, scores), []))
    assert case.fit(LinearRuleRegression, y).objective_ == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(("seed", "factor"), [(0, 5.0), (1, 0.02)])
def test_imbalanced_loss(seed, factor):
    case = Listed(seed)
    y, shares = case.y, case.shares

    def slopes(constant):
        return np.where(constant > y, factor, 1.0) * (constant - y)

    def loss(scores):
        return shares @ (cp.square(cp.pos(y - scores)) + factor * cp.square(cp.pos(scores - y))) / 2, []

    scale = shares @ np.abs(slopes(brentq(lambda constant: shares @ slopes(constant), y.min(), y.max()))) / 2
    model = case.fit(LinearRuleRegression, y, loss="imbalanced", overestimation_punishment_factor=factor)
    assert model.objective_ == pytest.approx(optimum(case.columns, scale * case.costs, loss), rel=1e-7)


@pytest.mark.parametrize(("seed", "quantile", "decimals"), [(0, 0.5, 9), (1, 0.9, 9), (2, 0.25, 0)])
def test_quantile_loss(seed, quantile, decimals):
    case = Listed(seed)
    y = case.y.round(decimals)

    def loss(scores):
        above, below = cp.Variable((2, len(y)), nonneg=True)
        return case.shares @ (quantile * above + (1 - quantile) * below), [y - scores == above - below]

    best = optimum(case.columns, np.sqrt(quantile * (1 - quantile)) / 2 * case.costs, loss)
    model = case.fit(LinearRuleRegression, y, loss="quantile", quantile=quantile)
    assert model.objective_ == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_log_loss(seed):
    case = Listed(seed)
    y = (case.y > 0.3).astype(int)
    best = optimum(case.columns, case.costs, case.log_loss(y))
    assert case.fit(LogisticRuleRegression, y).objective_ == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(("seed", "threshold"), [(0, 0.0), (1, 0.02)])
@pytest.mark.parametrize("fairness", ["demographic_parity", "equal_opportunity"])
def test_log_loss_under_a_fairness_bound(seed, threshold, fairness):
    case = Listed(seed)
    y = (case.y > 0.3).astype(int)
    group = (case.table["size"] + np.random.default_rng(seed).normal(size=len(y)) > 1.5).to_numpy(float)
    case.table["group"] = group
    counted = case.weights * (y if fairness == "equal_opportunity" else 1)
    contrast = counted * (group - np.average(group, weights=counted)) / counted.sum()
    best = optimum(case.columns, case.costs, case.log_loss(y), lambda scores: [cp.abs(contrast @ scores) <= threshold])
    bound = {"fairness": fairness, "covariance_threshold": threshold, "sensitive_cols": ["group"], "positive_target": 1}
    model = case.fit(LogisticRuleRegression, y, **bound)
    assert model.objective_ == pytest.approx(best, rel=1e-7)
    assert best > optimum(case.columns, case.costs, case.log_loss(y)) * (1 + 1e-4)
    assert abs(contrast @ model.decision_function(case.table)) <= threshold + 1e-10


@pytest.mark.parametrize("loss", ["log", "imbalanced"])
def test_a_fit_too_large_to_keep_its_matrix_is_stationary(loss):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(25_000, 6)), columns=list("abcdef"))
    y = np.sin(2 * table).sum(axis=1).to_numpy() + rng.normal(size=len(table))
    if loss == "log":
        model = LogisticRuleRegression().fit(table, y > 0)
        slopes = model.predict_proba(table)[:, 1] - (y > 0)
    else:
        model = LinearRuleRegression(loss=loss, overestimation_punishment_factor=5).fit(table, y)
        excess = model.predict(table) - y
        slopes = np.where(excess > 0, 5, 1) * excess
    assert len(model.coef_) > 21
    assert np.abs(slopes @ model.compute_conjunctions(table)).max() < 1e-6 * len(y)


def test_the_objective_is_that_of_the_saved_table_before_debiasing():
    table, y = small_table(3, rows=300)
    model = LinearRuleRegression(0.02, 0.004, debias=False, max_rules=6).fit(table, y)
    norm = sum((0.02 + 0.004 * len(term.conditions)) * abs(term.coefficient) for term in rules_of(model))
    expected = np.mean((y - model.predict(table)) ** 2) / 2 + np.abs(y - y.mean()).mean() / 2 * norm
    assert model.objective_ == pytest.approx(expected, rel=1e-10)
    assert LinearRuleRegression(0.02, 0.004, max_rules=6).fit(table, y).objective_ == model.objective_


def test_debiasing_is_the_unpenalised_fit_and_a_share_goes_part_of_the_way():
    table, y = small_table(4, rows=400)
    none, part, full = (LinearRuleRegression(debias=share).fit(table, y) for share in (False, 0.25, True))
    columns = np.column_stack([np.ones(len(y)), *(all_hold(table, term.conditions) for term in rules_of(full))])
    np.testing.assert_allclose([full.intercept_, *full.coef_], np.linalg.lstsq(columns, y)[0], atol=1e-8)
    np.testing.assert_allclose(part.coef_, 0.75 * none.coef_ + 0.25 * full.coef_, atol=1e-12)


def test_debiased_log_odds_are_the_maximum_likelihood():
    table, y = small_table(5, rows=600)
    y = y + np.random.default_rng(0).logistic(size=len(y)) > 0
    model = LogisticRuleRegression().fit(table, y)
    columns = np.column_stack([all_hold(table, term.conditions) for term in rules_of(model)])
    judge = LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12).fit(columns, y)
    np.testing.assert_allclose(model.coef_, judge.coef_[0], atol=1e-6)
