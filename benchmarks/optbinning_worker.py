"""Run by optbinning's own Python: fit its Scorecard to each training table, and print the results as JSON.

Standard input holds a list of `{"X": columns, "y": [...], "test": columns}`.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression


def fit(task):
    X, test = (pd.DataFrame(task[part]).fillna(np.nan) for part in ("X", "test"))
    text = list(X.select_dtypes(exclude="number"))
    start = time.perf_counter()
    card = Scorecard(
        BinningProcess(list(X), categorical_variables=text),
        LogisticRegression(max_iter=1000),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    ).fit(X, np.array(task["y"]), metric_missing="empirical")
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "risks": card.predict_proba(test)[:, 1].tolist()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tasks = json.load(sys.stdin)
    fit(tasks[0])  # so that no import on first use is timed
    json.dump([fit(task) for task in tasks], sys.stdout)
