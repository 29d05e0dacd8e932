"""The peers of the rule models, each given the data in the form that it needs."""

import json
import multiprocessing
import os
import subprocess
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from benchmarks.rule_sets import RealSet

_WORKER = Path(__file__).with_name("aix360_worker.py")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class PeerFit:
    seconds: float
    figure: float  # AIX360's objective, or RuleFit's held-out score


def aix360(data: RealSet, settings: Sequence[dict[str, Any]]) -> list[PeerFit] | None:
    """One fit for each setting, by the Python that AIX360_PYTHON names. None without that."""
    if not (python := os.environ.get("AIX360_PYTHON")):
        return None
    X, y = data.train
    columns = X.astype(object).where(X.notna(), None).to_dict("list")
    task = json.dumps({"X": columns, "y": y.tolist(), "classify": data.positive is not None, "settings": settings})
    done = subprocess.run(
        [python, _WORKER], input=task, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | _ONE_THREAD
    )
    fits = json.loads(done.stdout)
    return [PeerFit(fit["seconds"], data.objective(np.array(fit["scores"]), fit["weighted_norm"])) for fit in fits]


def rulefit(data: RealSet, patience: float) -> PeerFit | None:
    """imodels' RuleFit with its defaults. None if it has not finished after `patience` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        # The imports come first, so that they do not use up the patience.
        pool.apply(_rulefit_class, (data,))
        try:
            return pool.apply_async(_rulefit, (data,)).get(patience)
        except multiprocessing.TimeoutError:
            return None


def _rulefit_class(data: RealSet) -> Any:
    from imodels import RuleFitClassifier, RuleFitRegressor

    return RuleFitRegressor if data.positive is None else RuleFitClassifier


def _rulefit(data: RealSet) -> PeerFit:
    warnings.simplefilter("ignore")
    train = pd.get_dummies(data.train[0], dtype=float)
    test = pd.get_dummies(data.test[0], dtype=float).reindex(columns=train.columns, fill_value=0.0)
    X, X_test = (part.fillna(train.median()).to_numpy(float) for part in (train, test))
    with threadpool_limits(1):
        start = time.perf_counter()
        model = _rulefit_class(data)(random_state=0).fit(X, data.train[1])
        return PeerFit(time.perf_counter() - start, data.score(model, X_test))


def boosting(data: RealSet, **options: Any) -> tuple[Any, pd.DataFrame]:
    """Fitted HistGradientBoosting, with text as categories, and the held-out rows in that form."""
    train, test = (
        X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")) for X in (data.train[0], data.test[0])
    )
    kind = HistGradientBoostingRegressor if data.positive is None else HistGradientBoostingClassifier
    return kind(random_state=0, **options).fit(train, data.train[1]), test
