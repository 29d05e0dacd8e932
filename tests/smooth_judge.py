"""Awkward seeded problems for the smooth estimators, their objectives written out, and cvxpy's answers."""

import warnings

import cvxpy as cp
import numpy as np

SHAPES = ("plain", "unscaled", "collinear", "rare dummies", "wide", "skewed")


def awkward_columns(rng, shape, rows=None):
    rows = rows or (12 if shape == "wide" else int(rng.integers(40, 200)))
    X = rng.normal(size=(rows, 20 if shape == "wide" else int(rng.integers(4, 9))))
    if shape == "unscaled":
        X = (X + rng.choice([0, 10, 1000], X.shape[1])) * 10.0 ** rng.integers(-3, 6, X.shape[1])
    if shape == "collinear":
        X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 7.0, X[:, 0] - 2 * X[:, -1] * (X.shape[1] > 4)
    if shape == "rare dummies":
        X[:, 1:] = rng.random((rows, X.shape[1] - 1)) < 3 / rows
    return np.exp(2 * X) if shape == "skewed" else X


def signal(rng, X):
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) @ (rng.normal(size=X.shape[1]) / np.where(spread > 0, spread, 1))


def unit_columns(X, fit_intercept):
    """cvxpy needs columns of unit size. Returns those, with their centres and scales."""
    centre = X.mean(axis=0) * fit_intercept
    scale = np.sqrt(((X - centre) ** 2).mean(axis=0))
    scale[scale < 1e-12] = 1.0
    return (X - centre) / scale, centre, scale


def solve(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    with warnings.catch_warnings(action="ignore"):
        try:
            problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
        except cp.SolverError:
            problem.solve(solver="CLARABEL", max_step_fraction=0.8)
    return problem.value


def elastic_net(coef, alpha, l1_ratio):
    return alpha * l1_ratio * np.abs(coef).sum() + 0.5 * alpha * (1 - l1_ratio) * coef @ coef


def row_losses(loss, y, score):
    """Half of each row's deviance, for cvxpy. The counts are whole, and Tweedie's power is 1.5."""
    if loss == "squared":
        return cp.square(y - score) / 2
    if loss == "logistic":
        return cp.logistic(score) - cp.multiply(y, score)
    if loss == "poisson":
        return cp.exp(score) - cp.multiply(y, score + 1 - np.log(np.maximum(y, 1)))
    if loss == "gamma":
        return score + cp.multiply(y, cp.exp(-score)) - np.log(y) - 1
    assert loss == "tweedie"
    return 2 * cp.exp(score / 2) + 2 * cp.multiply(y, cp.exp(-score / 2)) - 4 * np.sqrt(y)


def imbalanced_objective(model, X, y, weights):
    residuals = y - X @ model.coef_ - model.intercept_
    costs = np.where(residuals < 0, model.overestimation_punishment_factor, 1) * residuals**2
    return 0.5 * np.average(costs, weights=weights) + elastic_net(model.coef_, model.alpha, model.l1_ratio)


def imbalanced_optimum(model, X, y, weights):
    unit, _, scale = unit_columns(X, model.fit_intercept)
    scaled, intercept = cp.Variable(X.shape[1], nonneg=model.positive), cp.Variable()
    residuals, coef = y - unit @ scaled - intercept * model.fit_intercept, scaled / scale
    costs = cp.pos(residuals) ** 2 + model.overestimation_punishment_factor * cp.neg(residuals) ** 2
    objective = 0.5 * weights @ costs / weights.sum()
    if model.alpha:
        objective += model.alpha * (model.l1_ratio * cp.norm1(coef) + (1 - model.l1_ratio) * cp.sum_squares(coef) / 2)
    return solve(objective)


def covariance_weights(sensitive, weights):
    """Constraints × rows, for a data frame of sensitive columns. Rows that do not count have a weight of 0."""
    columns = []
    for _, column in sensitive.items():
        is_number = column.dtype.kind in "fiub"
        columns += [column.to_numpy(float)] if is_number else [1.0 * (column == x).to_numpy() for x in column.unique()]
    shares = weights / (weights.sum() or 1)
    # Measured from a row that counts, a column that is constant on those rows gives exact zeros.
    columns = [z - z[shares.argmax()] for z in columns]
    return np.array([shares * (z - shares @ z) for z in columns])


def logistic_objective(model, coef, intercept, X, y, weights):
    loss = weights @ np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept))
    return loss + {"l1": np.abs(coef).sum(), "l2": coef @ coef / 2}.get(model.penalty, 0) / model.C


def logistic_optimum(model, X, y, weights, contrasts):
    unit, _, scale = unit_columns(X, model.fit_intercept)
    scaled, intercept = cp.Variable(X.shape[1]), cp.Variable()
    odds, coef = unit @ scaled + intercept * model.fit_intercept, scaled / scale
    objective = weights @ cp.logistic(cp.multiply(1 - 2 * y, odds))
    objective += {"l1": cp.norm1(coef), "l2": cp.sum_squares(coef) / 2}.get(model.penalty, 0) / model.C
    bound = model.covariance_threshold
    if bound is None:
        return solve(objective)
    covariances = contrasts @ unit @ scaled
    return solve(objective, [covariances <= bound, covariances >= -bound] if bound else [covariances == 0])
