"""The quantile objective, and its minimum by independent solvers."""

import cvxpy as cp
import numpy as np
from smooth_judge import elastic_net


def objective(X, y, weights, coef, intercept, quantile=0.5, alpha=0.0, l1_ratio=0.0, **_):
    """At a quantile of 0 or 1 the loss is |r|, which is what the tightest plane minimises."""
    r = y - X @ coef - intercept
    losses = np.abs(r) if quantile in (0, 1) else np.maximum(quantile * r, (quantile - 1) * r)
    return np.average(losses, weights=weights) + elastic_net(coef, alpha, l1_ratio)


def optimum(X, y, weights=None, quantile=0.5, alpha=0.0, l1_ratio=0.0, fit_intercept=True, positive=False):
    """By HiGHS, or by Clarabel where there is an L2 penalty. Infinity if no plane is allowed."""
    shares = np.ones(len(y)) if weights is None else weights / weights.mean()
    coef = cp.Variable(X.shape[1], nonneg=positive)
    above, below = cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    constraints = [X @ coef + (cp.Variable() if fit_intercept else 0) + above - below == y]
    if quantile in (0, 1):
        constraints.append((above if quantile else below) == 0)
        cost = shares @ (above + below)
    else:
        cost = shares @ (quantile * above + (1 - quantile) * below)
    if alpha * l1_ratio:
        sizes = cp.Variable(X.shape[1], nonneg=True)
        constraints += [coef <= sizes, -coef <= sizes]
        cost += len(y) * alpha * l1_ratio * cp.sum(sizes)
    settings = {"solver": cp.HIGHS}
    if alpha * (1 - l1_ratio):
        cost += 0.5 * len(y) * alpha * (1 - l1_ratio) * cp.sum_squares(coef)
        settings = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
    problem = cp.Problem(cp.Minimize(cost), constraints)
    try:
        return problem.solve(**settings) / len(y)
    except cp.SolverError:  # Clarabel gives up on a few degenerate problems
        return problem.solve(solver=cp.HIGHS) / len(y)
