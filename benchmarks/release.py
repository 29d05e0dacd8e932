"""This checkout beside an earlier release, whose Python LINFIT_RELEASE_PYTHON names. Each case goes to stderr."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.commands import write_data
from benchmarks.harness import Table, ratio, seconds
from benchmarks.processes import measure, train_command
from benchmarks.shapes import SHAPES
from benchmarks.synthetic import DATA

_BOUND = {"covariance_threshold": 0.05, "sensitive_cols": ["s"]}
_ESTIMATORS: dict[str, dict[str, Any]] = {
    "QuantileRegression": {"quantile": 0.75},
    "ImbalancedLinearRegression": {"overestimation_punishment_factor": 4},
    "ProbWeightRegression": {},
    "DeadZoneRegressor": {},
    "HuberRegression": {},
    "LowessRegression": {"sigma": 20},
    "DemographicParityClassifier": _BOUND,
    "LinearRuleRegression": {},
    "LogisticRuleRegression": {},
}
# Times one fit for each task that it is sent.
_WORKER = """
import pickle, sys, time, warnings
import linfit
from configs.huber import HuberRegression
warnings.simplefilter("ignore")
while task := pickle.load(sys.stdin.buffer):
    name, params, X, y = task
    start = time.perf_counter()
    model = getattr(linfit, name, HuberRegression)(**params).fit(X, y)
    if name == "LowessRegression":
        model.predict(X[:300])
    print(time.perf_counter() - start, flush=True)
"""
_LEAST_SECONDS = 0.01
_MOST = 1.1

Timing = tuple[str, float, float]


def run(quick: bool) -> list[Table]:
    if not (earlier := os.environ.get("LINFIT_RELEASE_PYTHON")):
        return []
    table = Table(
        "Beside the last release",
        "Time over that of the last release, taking turns, so lower is better. Fits are of each kind of estimator on "
        "tables of several shapes, where they take over 10 ms.",
    )
    for job, timings in {"Fits": _fits(earlier, quick), "Commands": _commands(earlier, quick)}.items():
        ratios = {}
        for case, own, other in timings:
            print(f"{case}: {seconds(own)} against {seconds(other)}, {own / other:.2f}", file=sys.stderr)
            if max(own, other) > _LEAST_SECONDS:
                ratios[case] = own / other
        worst = max(ratios, key=ratios.__getitem__)
        row = {"Job": f"{job} ({len(ratios)})", "Geometric mean": ratio(geometric_mean(ratios.values()))}
        table.rows.append(row | {"Worst": f"{ratio(ratios[worst], _MOST, at_most=True)}, {worst}"})
    return [table]


def _in_turn(case: str, time_of: Callable[[int], float]) -> Timing:
    """The best time of each side. A case that seems slower gets more turns on both, since noise only adds time."""
    times: list[tuple[float, float]] = []
    while True:
        times.append((time_of(0), time_of(1)))
        own, other = map(min, zip(*times, strict=True))
        if len(times) >= (5 if own > _MOST * other else 2 if other > 0.5 else 3):
            return case, own, other


def _fits(earlier: str, quick: bool) -> Iterator[Timing]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parent.parent}
    workers: list[Any] = [subprocess.Popen([python, "-c", _WORKER], **pipes) for python in (sys.executable, earlier)]

    def compare(case: str, *task: Any) -> Timing:
        def time_of(side: int) -> float:
            workers[side].stdin.write(pickle.dumps(task))
            workers[side].stdin.flush()
            return float(workers[side].stdout.readline())

        return _in_turn(f"{task[0]}, {case}", time_of)

    for rows in (3000,) if quick else (3000, 30_000):
        for shape, make in SHAPES.items():
            table = make(rows)
            for name, params in _ESTIMATORS.items():
                X = table.drop(columns=["y", "won", "w", *["s"] * (params is not _BOUND)], errors="ignore")
                if name != "ProbWeightRegression" or X.select_dtypes("number").dropna().shape == X.shape:
                    y = table.won if name.endswith("Classifier") or name.startswith("Logistic") else table.y
                    yield compare(f"{shape}, {rows:,} rows", name, params, X, y)
    for title, make_arrays in () if quick else DATA.items():
        for name in list(_ESTIMATORS)[:4]:
            yield compare(f"{title}, 500,000 × 20 array", name, _ESTIMATORS[name], *make_arrays(500_000, 20))
    for worker in workers:
        worker.communicate(pickle.dumps(None))


def _commands(earlier: str, quick: bool) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as name:
        folders = Path(name, "own"), Path(name, "earlier")

        def compare(case: str, *arguments: str) -> Timing:
            def time_of(side: int) -> float:
                return measure([(sys.executable, earlier)[side], "-m", "linfit", *arguments], folders[side]).seconds

            return _in_turn(f"`{arguments[0]}`, {case}", time_of)

        for folder in folders:
            folder.mkdir()
            train_command(folder, "linear", "../data.csv", "QuantileRegression", params={"quantile": 0.9})
            train_command(
                folder, "rules", "../data.csv", "LogisticRuleRegression", data={"target": "won", "exclude": ["y"]}
            )
        for rows in (1000,) if quick else (1000, 1_000_000):
            write_data(Path(name, "data.csv"), rows)
            yield compare(f"{rows:,} × 20 numbers", "train", "linear.yaml")
            yield compare(f"{rows:,} × 20 numbers", "predict", "linear.pkl", "../data.csv", "-o", "out.csv")
        for rows in (1000,) if quick else (1000, 100_000):
            SHAPES["text-heavy"](rows).to_csv(Path(name, "data.csv"), index=False)
            for arguments in (
                "check rules.yaml",
                "train rules.yaml",
                "predict rules.pkl ../data.csv -o out.csv --reasons 2",
                "evaluate rules.pkl ../data.csv",
                "report rules.pkl ../data.csv -o out.html",
                "init ../data.csv --target y",
                "audit ../data.csv --decision won --positive 1 --sensitive s",
                *["explain rules.pkl", "export rules.pkl", "models", "--help"] * (rows == 1000),
            ):
                yield compare(f"{rows:,} text-heavy rows", *arguments.split())
