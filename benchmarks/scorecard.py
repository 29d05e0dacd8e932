"""Scorecards beside optbinning's."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.fair import read_adult
from benchmarks.harness import Table, ask_worker, plain_columns, timed
from benchmarks.real_sets import RealSet, Rows
from linfit import AdditiveClassifier


def run(quick: bool) -> list[Table]:
    if not (python := os.environ.get("OPTBINNING_PYTHON")):
        return []
    table = Table(
        "Scorecards",
        "`shape: bands` with `interactions: 0`, beside optbinning's Scorecard with its default binning and a logistic "
        "regression; one thread, from the raw data frame. Means over five folds, or Adult's own test file.",
    )
    for name, splits in _splits(quick):
        with threadpool_limits(1):
            model = partial(AdditiveClassifier, shape="bands", interactions=0)
            times, models = zip(*(timed(partial(model().fit, *train), budget=0.5) for train, _ in splits), strict=True)
        peers = _optbinning(python, splits)
        tests = [test for _, test in splits]
        ours = mean(roc_auc_score(y, own.predict_proba(X)[:, 1]) for own, (X, y) in zip(models, tests, strict=True))
        theirs = mean(roc_auc_score(y, peer["risks"]) for peer, (_, y) in zip(peers, tests, strict=True))
        quality = f"AUC {theirs:.4f}, ours {ours:.4f}"
        table.compare(name, mean(times), "optbinning", mean(peer["seconds"] for peer in peers), quality, 10)
    return [table]


def _splits(quick: bool) -> Iterator[tuple[str, list[tuple[Rows, Rows]]]]:
    credit = RealSet("modeldata/credit_data", "Status", "bad")
    yield "credit_data", _folds(*credit.features_and_target(credit.table()))
    if (folder := os.environ.get("LINFIT_BENCHMARK_DATA")) and not quick:
        german = pd.read_csv(Path(folder, "german.csv"), header=None).add_prefix("x")
        yield "German credit", _folds(german, (german.pop("x20") == 2).to_numpy(int))
        yield "Adult", [read_adult(Path(folder))]


def _folds(X: pd.DataFrame, y: np.ndarray) -> list[tuple[Rows, Rows]]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return [((X.iloc[train], y[train]), (X.iloc[test], y[test])) for train, test in folds]


def _optbinning(python: str, splits: list[tuple[Rows, Rows]]) -> list[dict]:
    tasks = [{"X": plain_columns(X), "y": y.tolist(), "test": plain_columns(test)} for (X, y), (test, _) in splits]
    return ask_worker(python, "optbinning_worker.py", tasks)
