"""Run by AIX360's own Python: fit each setting on one table, and print the results as JSON.

Standard input holds `{"X": columns, "y": [...], "classify": bool, "settings": [options, ...]}`.
"""

import contextlib
import json
import sys
import time
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
from aix360.algorithms.rbm import FeatureBinarizer, LinearRuleRegression, LogisticRuleRegression


def fit(X, y, classify, options):
    start = time.perf_counter()
    text = [name for name in X if X[name].dtype == object]
    binarised = FeatureBinarizer(colCateg=text, negations=True, returnOrd=options["useOrd"]).fit_transform(X)
    conditions, *standardised = binarised if options["useOrd"] else (binarised,)
    model = (LogisticRuleRegression if classify else LinearRuleRegression)(**options)
    model.fit(conditions, y, *standardised)
    seconds = time.perf_counter() - start

    # It predicts only after its unpenalised refit, so it is credited with the optimum over the terms it chose.
    columns = np.hstack([model.compute_conjunctions(conditions) > 0, *(0.4 * part for part in standardised)])
    degrees = np.pad(model.z.sum().to_numpy(), (0, columns.shape[1] - model.z.shape[1]))
    costs = options["lambda0"] + options["lambda1"] * degrees
    coef, intercept = lasso(columns.astype(float), y.to_numpy(float), costs, classify)
    return {"seconds": seconds, "scores": (columns @ coef + intercept).tolist(), "weighted_norm": costs @ abs(coef)}


def lasso(columns, y, costs, classify):
    if not len(costs):
        return costs, np.log(y.mean() / (1 - y.mean())) if classify else y.mean()
    coef, intercept = cp.Variable(len(costs)), cp.Variable()
    if classify:
        scores = columns @ coef + intercept
        loss = cp.sum(cp.logistic(scores) - cp.multiply(y, scores))
        cp.Problem(cp.Minimize(loss + len(y) * costs @ cp.abs(coef))).solve(cp.CLARABEL)
        return coef.value, intercept.value
    spread, means = np.abs(y - y.mean()).mean(), columns.mean(axis=0)
    basis, triangle = np.linalg.qr((columns - means) / np.sqrt(len(y)))
    target = basis.T @ (y - y.mean()) / (spread * np.sqrt(len(y)))
    cp.Problem(cp.Minimize(cp.sum_squares(triangle @ coef - target) + costs @ cp.abs(coef))).solve(cp.CLARABEL)
    return spread * coef.value, y.mean() - spread * means @ coef.value


def main():
    task = json.load(sys.stdin)
    X, y = pd.DataFrame(task["X"]).fillna(np.nan), pd.Series(task["y"])
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        results = [fit(X, y, task["classify"], options) for options in task["settings"]]
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
