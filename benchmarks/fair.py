"""The fair classifiers beside scikit-lego and scikit-learn for speed, and beside fairlearn for accuracy."""

import os
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.smooth import extra_memory
from benchmarks.synthetic import DATA
from linfit import DemographicParityClassifier
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.group_rates import group_rates
from linfit.models.solvers.solution import TOLERANCE

_THRESHOLD = 0.05
_MIN_RATIO = 0.8
_ADULT_COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation", "relationship"),
    *("race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "income"),
)


def run(quick: bool) -> list[Table]:
    tables = [_beside_scikit_lego(quick), _beside_scikit_learn(quick)]
    folder = os.environ.get("LINFIT_BENCHMARK_DATA")
    return [*tables, _adult(Path(folder))] if folder and not quick else tables


def _decisions(title: str, rows: int) -> tuple[FloatArray, IntArray]:
    """A 0/1 sensitive column that is related to the outcome, then 20 features."""
    X, score = DATA[title](rows, 20)
    score = (score - np.median(score)) / score.std()
    noise = np.random.default_rng(1).logistic(size=(2, rows))
    return np.column_stack([score + noise[0] > 0.5, X]), (2 * score + noise[1] > 0).astype(int)


def _objective(model: Any, X: FloatArray, y: IntArray, penalty: str) -> float:
    coef = model.coef_.ravel()
    loss = np.logaddexp(0, (1 - 2 * y) * (X @ coef + model.intercept_)).sum()
    return float(loss + (np.abs(coef).sum() if penalty == "l1" else coef @ coef / 2))


def _beside_scikit_lego(quick: bool) -> Table:
    table = Table(
        "Fair classifier beside scikit-lego",
        f"Demographic parity with 20 features, an L1 penalty and a covariance bound of {_THRESHOLD}, which binds. "
        "Excess is how far scikit-lego's objective is above ours, as a share of it; "
        "it is negative where scikit-lego oversteps the bound.",
    )
    for rows in (500,) if quick else (500, 5000):
        table.rows += [{"Data": title} | _scikit_lego_row(*_decisions(title, rows)) for title in DATA]
    return table


def _scikit_lego_row(X: FloatArray, y: IntArray) -> dict[str, str]:
    time, ours = timed(lambda: DemographicParityClassifier(_THRESHOLD, [0]).fit(X, y), repeats=15)
    row = {"Rows": f"{len(X):,}", "linfit": seconds(time), "Gap": f"{ours.gap_:.0e}"}
    if not find_spec("sklego"):
        return row | {"scikit-lego": "not installed"}
    from sklego.linear_model import DemographicParityClassifier as Peer

    with warnings.catch_warnings(action="ignore"):
        peer_time, peer = timed(lambda: Peer(_THRESHOLD, sensitive_cols=[0]).fit(X, y), repeats=2, budget=1.0)
    return row | {
        "scikit-lego": seconds(peer_time),
        "Excess": f"{_objective(peer.estimators_[0], X[:, 1:], y, 'l1') / ours.objective_ - 1:.0e}",
        "Speed-up": ratio(peer_time / time, 200 if len(X) == 5000 else None),
    }


def _beside_scikit_learn(quick: bool) -> Table:
    table = Table(
        "Fair classifier beside unconstrained logistic regression",
        "The same data and bound with an L2 penalty. scikit-learn has no bound to keep. Its time is that of its "
        f"fastest solver, at the loosest `tol` that comes within {TOLERANCE:g} of its optimum in 100 iterations.",
    )
    for rows in (20_000,) if quick else (100_000, 1_000_000):
        table.rows += [{"Data": title} | _scikit_learn_row(*_decisions(title, rows)) for title in DATA]
    return table


def _scikit_learn_row(X: FloatArray, y: IntArray) -> dict[str, str]:
    ours = DemographicParityClassifier(_THRESHOLD, [0], penalty="l2")
    time, _ = timed(lambda: ours.fit(X, y), budget=1.0)
    features = np.ascontiguousarray(X[:, 1:])
    optimum = DemographicParityClassifier(None, penalty="l2").fit(features, y).objective_
    peer_time, solver = min(
        (_time_to_optimum(name, features, y, optimum), name) for name in ("newton-cholesky", "lbfgs")
    )
    return {
        "Rows": f"{len(X):,}",
        "linfit": seconds(time),
        "Gap": f"{ours.gap_:.0e}",
        "Memory / X": ratio(extra_memory(lambda: ours.fit(X, y)) / X.nbytes),
        "scikit-learn": f"{seconds(peer_time)} ({solver})",
        "Speed-up": ratio(peer_time / time, 1.5 if len(X) == 1_000_000 else None),
    }


def _time_to_optimum(solver: str, X: FloatArray, y: IntArray, optimum: float) -> float:
    for tol in (1e-4, 1e-5, 1e-6, 1e-8):
        peer = LogisticRegression(solver=solver, tol=tol)
        with warnings.catch_warnings(action="ignore"):
            time, _ = timed(lambda peer=peer: peer.fit(X, y), repeats=3, budget=1.0)  # type: ignore[misc]
        if _objective(peer, X, y, "l2") <= optimum * (1 + TOLERANCE):
            return time
        if peer.n_iter_.max() >= peer.max_iter:
            break
    return np.inf


def read_adult(folder: Path) -> tuple[tuple[pd.DataFrame, IntArray], tuple[pd.DataFrame, IntArray]]:
    """The features and outcomes of its training file, and of its test file."""
    train, test = (
        pd.read_csv(folder / f"adult-{part}.csv", names=_ADULT_COLUMNS, skipinitialspace=True)
        for part in ("train", "test")
    )
    y_train, y_test = (part.pop("income").str.startswith(">").to_numpy(int) for part in (train, test))
    return (train, y_train), (test, y_test)


def _adult(folder: Path) -> Table:
    (train, y_train), (test, y_test) = read_adult(folder)

    def row(name: str, time: float, on_train: FloatArray, on_test: FloatArray) -> dict[str, str]:
        """The arguments are each row's chance of being selected."""
        ratios = [
            group_rates((part.sex == "Male").to_numpy(float), chances).ratio
            for part, chances in ((train, on_train), (test, on_test))
        ]
        return {
            "Model": name,
            "Fit": seconds(time),
            "Training ratio": f"{ratios[0]:.3f}",
            "Held-out ratio": f"{ratios[1]:.3f}",
            "Held-out accuracy": f"{np.mean(np.where(y_test, on_test, 1 - on_test)):.4f}",
        }

    table = Table(
        "Adult at a ratio of 0.8",
        "UCI Adult with its own split, and sex as the sensitive column, which no model is given as a feature. "
        "fairlearn's ExponentiatedGradient wraps scikit-learn's LogisticRegression on standardised columns. It decides "
        "at random among several models, so its figures are expectations.",
    )
    bounds: dict[str, dict[str, Any]] = {
        "no bound": {"covariance_threshold": None},
        "min_ratio 0.8": {"min_ratio": _MIN_RATIO},
        "min_ratio 0.8, penalty l2": {"min_ratio": _MIN_RATIO, "penalty": "l2"},
    }
    for name, bound in bounds.items():
        model = DemographicParityClassifier(sensitive_cols=["sex"], **bound)
        time, _ = timed(lambda model=model: model.fit(train, y_train), repeats=2)  # type: ignore[misc]
        table.rows.append(row(f"linfit, {name}", time, model.predict(train), model.predict(test)))
    if find_spec("fairlearn"):
        table.rows.append(row("fairlearn", *_fairlearn(train, y_train, test)))
    else:
        table.rows.append(dict.fromkeys(table.rows[0], "not installed") | {"Model": "fairlearn"})
    return table


def _fairlearn(train: pd.DataFrame, y: IntArray, test: pd.DataFrame) -> tuple[float, FloatArray, FloatArray]:
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    known = pd.get_dummies(train.drop(columns="sex"), dtype=float)
    new = pd.get_dummies(test, dtype=float).reindex(columns=known.columns, fill_value=0.0)
    X, X_test = (((part - known.mean()) / known.std()).to_numpy() for part in (known, new))
    # Its bound compares each group with everyone. This value of it puts the two groups at the wanted ratio.
    men = np.mean(train.sex == "Male")
    bound = _MIN_RATIO / (men + (1 - men) * _MIN_RATIO)
    peer = ExponentiatedGradient(LogisticRegression(max_iter=500), DemographicParity(ratio_bound=bound))
    time, _ = timed(lambda: peer.fit(X, y, sensitive_features=train.sex), repeats=1)
    members = [(peer.weights_[k], member) for k, member in peer.predictors_.items()]
    on_train, on_test = (sum(share * member.predict(part) for share, member in members) for part in (X, X_test))
    return time, on_train, on_test
