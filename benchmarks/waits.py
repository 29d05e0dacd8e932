"""The longest waits, each beside a yardstick."""

import os
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss

import linfit
from benchmarks.harness import Table, ratio, seconds, timed
from benchmarks.processes import LINFIT, measure, python, train_command
from benchmarks.shapes import SHAPES
from linfit.models.rules.estimators import RECOMMENDED

_QUANTILES = (0.1, 0.5, 0.9)
_READ = "import pandas; pandas.read_csv('data.csv')"
_BOOSTING = """
import pandas
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score
table = pandas.read_csv("data.csv", dtype={"t0": "category"})
cross_val_score(HistGradientBoostingRegressor(), table.drop(columns="y"), table.y)
"""


def run(quick: bool) -> list[Table]:
    table = Table(
        "Waits",
        "Lower is better. Commands are whole processes, and reading is one that only runs `pandas.read_csv`.",
    )

    def add(job: str, own: float, beside: str, other: float, most: float) -> None:
        table.rows.append({"Job": job, "Time": seconds(own), "Beside": beside, "Takes": ratio(own / other, most, True)})

    if (data := os.environ.get("LINFIT_BENCHMARK_DATA")) and not quick:
        for job in _three_quantiles(pd.read_csv(Path(data, "california-housing.csv"))):
            add(*job)
    shrink = 10 if quick else 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def time(*words: str, command: list[str] | None = None) -> float:
            return measure(command or [*LINFIT, *words], folder, repeats=2).seconds

        def write(rows: int, **columns: object) -> None:
            shape = SHAPES["missing values"](rows // shrink).drop(columns=["won", "s"])
            shape.assign(**columns).to_csv(folder / "data.csv", index=False)

        def train(estimator: str, **keys: object) -> float:
            return time(command=train_command(folder, "model", "data.csv", estimator, **keys))

        write(50_000)
        first = time("init", "data.csv", "--target", "y")
        measure([*LINFIT, "init", "data.csv", "--target", "y", "-o", "first.yaml"], folder)
        boosting = time(command=python(_BOOSTING))
        add("`init` and `train`, 50,000 rows", first + time("train", "first.yaml"), "boosting's 5 folds", boosting, 3)

        verifying = []
        for count in (9, 99):
            train("QuantileRegression", params={"quantile": [k / (count + 1) for k in range(1, count + 1)]})
            verifying.append(time("export", "model.pkl", "--dialect", "sqlite", "--verify", "data.csv"))
        add("`--verify`, 99 quantiles", verifying[1], "9 quantiles", verifying[0], 11)

        numbers = {"features": ["x0", "x1", "x2", "x3"]}
        write(500_000, g=lambda rows: rows.index % (10_000 // shrink))
        reading = time(command=python(_READ))
        for estimator in ("LinearRegression", "QuantileRegression"):
            add(f"{estimator} on 10,000 groups", train(estimator, by=["g"], data=numbers), "reading", reading, 5)
        write(500_000, g=lambda rows: rows.index % (5000 // shrink), before=lambda rows: rows.y.shift(fill_value=0))
        train("LinearRegression", by=["g"], data=numbers)
        reasons = time("predict", "model.pkl", "data.csv", "--reasons", "3", "-o", "out.csv")
        add("`--reasons`, 5,000 groups", reasons, "reading", reading, 5)

        train("AdditiveRegression", data={"exclude": ["g", "before"]})
        plain = time("evaluate", "model.pkl", "data.csv")
        full = time("evaluate", "model.pkl", "data.csv", "--baseline", "before", "--by", "t0")
        add("`evaluate --baseline --by`", full, "plain `evaluate`", plain, 1.5)
    return [table]


def _three_quantiles(houses: pd.DataFrame) -> list[tuple[str, float, str, float, float]]:
    """Every fourth row is held out, for the pinball loss."""
    houses = houses.astype({"ocean_proximity": "category"})
    y, held = houses.pop("median_house_value"), houses.index % 4 == 3

    def loss(predictions: np.ndarray) -> float:
        pairs = zip(_QUANTILES, predictions.T, strict=True)
        return sum(mean_pinball_loss(y[held], column, alpha=q) for q, column in pairs)

    def boost() -> list[lightgbm.LGBMRegressor]:
        models = (lightgbm.LGBMRegressor(objective="quantile", alpha=q, verbose=-1) for q in _QUANTILES)
        return [model.fit(houses[~held], y[~held]) for model in models]

    other, boosted = timed(boost)
    theirs, jobs = loss(np.column_stack([model.predict(houses[held]) for model in boosted])), []
    for name, kind, params, most in (
        ("additive", linfit.AdditiveRegression, {}, 5),
        ("rules", linfit.LinearRuleRegression, RECOMMENDED, 10),
    ):
        own, model = timed(partial(kind(loss="quantile", quantile=_QUANTILES, **params).fit, houses[~held], y[~held]))
        beside = f"LightGBM, at {loss(model.predict(houses[held])) / theirs:.2f}× its loss"
        jobs.append((f"3 quantiles of California housing, {name}", own, beside, other, most))
    return jobs
