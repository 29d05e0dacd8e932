"""A fair classifier beside fairlearn, for accuracy at the same ratio."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Table, seconds, timed
from linfit import DemographicParityClassifier
from linfit.models.base.arrays import FloatArray, IntArray

_MIN_RATIO = 0.8
_ADULT_COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation", "relationship"),
    *("race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "income"),
)


def run(quick: bool) -> list[Table]:
    folder = os.environ.get("LINFIT_BENCHMARK_DATA")
    return [_adult(Path(folder))] if folder and not quick else []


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
        rates = [pd.Series(chances).groupby(part.sex).mean() for part, chances in ((train, on_train), (test, on_test))]
        ratios = [by_sex.min() / by_sex.max() for by_sex in rates]
        return {
            "Model": name,
            "Fit": seconds(time),
            "Training ratio": f"{ratios[0]:.3f}",
            "Held-out ratio": f"{ratios[1]:.3f}",
            "Held-out accuracy": f"{np.mean(np.where(y_test, on_test, 1 - on_test)):.4f}",
        }

    table = Table(
        "Adult at a ratio of 0.8",
        "UCI Adult with its own split, and sex as the sensitive column. fairlearn's ExponentiatedGradient decides at "
        "random among logistic regressions, so its figures are expectations.",
    )
    model = DemographicParityClassifier(sensitive_cols=["sex"], min_ratio=_MIN_RATIO)
    time, _ = timed(lambda: model.fit(train, y_train), repeats=2)
    table.rows.append(row("linfit", time, model.predict(train), model.predict(test)))
    table.rows.append(row("fairlearn", *_fairlearn(train, y_train, test)))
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
