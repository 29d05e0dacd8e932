"""Logistic, Poisson, gamma and Tweedie regression beside glum.

The insurance table is dataCar (de Jong and Heller): dataCar.parquet in the folder that LINFIT_BENCHMARK_DATA names.
Without it that row is left out. Each loss and penalty goes to stderr.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor, TweedieDistribution
from sklearn.metrics import log_loss, mean_tweedie_deviance

import linfit
from benchmarks.harness import Table, excess, extra_memory, ratio, timed

POWERS = {"logistic": None, "poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
FEW_LEVELS, MANY_LEVELS = (4, 6, 11, 22, 13), (4, 6, 11, 22, 13, 40, 120, 800)
ELASTIC_NET = {"alpha": 1e-4, "l1_ratio": 0.5}


@dataclass(frozen=True)
class Job:
    name: str
    loss: str
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None
    aim: float = 2


def run(quick: bool) -> list[Table]:
    table = Table(
        "Generalised linear models",
        "Beside glum at its default tolerance: the least and most over logistic, Poisson, gamma and Tweedie fits, "
        "plain and with an elastic net. Memory is a Poisson fit's, over the data's size.",
    )
    for name, jobs in groupby(_jobs(quick), lambda job: job.name):
        speeds, objectives, memory = [], [], ""
        for job in jobs:
            for options in ({"alpha": 0.0}, ELASTIC_NET):
                (own, ours), (other, theirs) = (
                    timed(partial(make(job, options).fit, job.X, job.y, job.weights), repeats=3, budget=0.6)
                    for make in (_linfit, _glum)
                )
                speeds.append(other / own)
                objectives.append((_objective(theirs, job, **options), _objective(ours, job, **options)))
                print(f"{name}, {job.loss}, {options}: {ratio(speeds[-1])}, {excess(*objectives[-1])}", file=sys.stderr)
            if job.loss == "poisson" and len(job.y) > 500_000:
                held = extra_memory(partial(_linfit(job, ELASTIC_NET).fit, job.X, job.y, job.weights))
                memory = ratio(held / (job.X.memory_usage().sum() + job.y.nbytes), 1, at_most=True)
        speed = f"{ratio(min(speeds), job.aim)} to {ratio(max(speeds))}"
        best = excess(*min(objectives, key=lambda pair: pair[0] / pair[1]))
        table.rows.append({"Table": name, "Faster by": speed, "glum's objective, at best": best, "Memory": memory})
    return [table]


def _jobs(quick: bool) -> Iterator[Job]:
    shapes = [(20_000, 6, FEW_LEVELS), (20_000, 6, MANY_LEVELS), (20_000, 20, ())]
    if not quick:
        shapes += [(700_000, 6, FEW_LEVELS), (700_000, 6, MANY_LEVELS), (1_000_000, 20, ())]
    for shape in shapes:
        yield from _synthetic(*shape)
    if (folder := os.environ.get("LINFIT_BENCHMARK_DATA")) and (path := Path(folder, "dataCar.parquet")).exists():
        yield from _insurance(pd.read_parquet(path))


def _synthetic(rows: int, numbers: int, levels: tuple[int, ...]) -> Iterator[Job]:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((rows, numbers))).add_prefix("x")
    score = X.to_numpy() @ rng.normal(0, 0.5 / numbers**0.5, numbers)
    for count in levels:
        codes = rng.integers(count, size=rows)
        X[f"c{count}"] = _by_frequency(
            pd.Series(pd.Categorical.from_codes(codes, [f"level {code}" for code in range(count)]))
        )
        score += rng.normal(0, 0.2, count)[codes]
    mean, claims = np.exp(score), rng.poisson(np.exp(score))
    targets = (rng.random(rows) < mean / (1 + mean), claims, rng.gamma(2, mean / 2), rng.gamma(2 * claims, 0.5))
    name = f"{rows:,} × {numbers} numbers" + (f", {sum(levels):,} levels" if levels else "")
    for loss, y in zip(POWERS, targets, strict=True):
        yield Job(name, loss, X, y.astype(float), aim=2 if rows > 20_000 else 1)


def _insurance(table: pd.DataFrame) -> Iterator[Job]:
    """The chance of a claim, claims per year, the size of a claim, and the cost per year."""
    factors = ["veh_body", "veh_age", "gender", "area", "agecat"]

    def features(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[["veh_value"]].assign(
            **{name: _by_frequency(name + " " + rows[name].astype(str)) for name in factors}
        )

    years, claims, cost = (table[name].to_numpy(float) for name in ("exposure", "numclaims", "claimcst0"))
    X, some = features(table), claims > 0
    yield Job("dataCar", "logistic", X, 1.0 * some)
    yield Job("dataCar", "poisson", X, claims / years, years)
    yield Job("dataCar", "gamma", features(table[some]), cost[some] / claims[some], claims[some])
    yield Job("dataCar", "tweedie", X, cost / years, years)


def _by_frequency(column: pd.Series) -> pd.Series:
    """glum's reference level is the first and linfit's the most frequent. A penalty is the same only if they agree."""
    return column.astype("category").cat.reorder_categories(list(column.value_counts().index))


def _linfit(job: Job, options: dict[str, float]) -> Any:
    if job.loss == "logistic":
        return linfit.LogisticRegression(**options)
    return linfit.LinearRegression(loss=job.loss, **options)


def _glum(job: Job, options: dict[str, float]) -> Any:
    family = {"logistic": "binomial", "tweedie": TweedieDistribution(1.5)}.get(job.loss, job.loss)
    return GeneralizedLinearRegressor(family=family, drop_first=True, **options)


def _objective(model: Any, job: Job, alpha: float, l1_ratio: float = 0.0) -> float:
    if job.loss == "logistic":
        chances = model.predict_proba(job.X)[:, 1] if hasattr(model, "predict_proba") else model.predict(job.X)
        loss = log_loss(job.y, chances)
    else:
        loss = mean_tweedie_deviance(job.y, model.predict(job.X), sample_weight=job.weights, power=POWERS[job.loss]) / 2
    coef = np.ravel(model.coef_)
    return float(loss + alpha * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2))
