"""Growth with the number of rows, streaming, and training past memory."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import linfit
from benchmarks.harness import Table, ratio, seconds
from benchmarks.processes import LINFIT, measure, train_command

COLUMNS = [f"x{j}" for j in range(10)]
_NUMBERS = {"features": COLUMNS}
_CLASSES = {"features": COLUMNS, "target": "won"}
_BOUND = {"covariance_threshold": 0.01, "sensitive_cols": ["group"], "positive_target": 1}
OUT_OF_CORE = {
    "QuantileRegression": {"data": _NUMBERS, "params": {"quantile": 0.9}},
    "ImbalancedLinearRegression": {"data": _NUMBERS, "params": {"overestimation_punishment_factor": 5}},
    "ProbWeightRegression": {"data": _NUMBERS},
    "AdditiveRegression": {"data": _NUMBERS},
    "DemographicParityClassifier": {"data": _CLASSES, "params": _BOUND},
}
IN_MEMORY = {
    "DeadZoneRegressor": {"data": _NUMBERS},
    "LowessRegression": {"data": {"features": COLUMNS[:1]}},
    "LinearRuleRegression": {"data": _NUMBERS},
    "LogisticRuleRegression": {"data": _CLASSES},
}


def run(quick: bool) -> list[Table]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if quick:
            return [_growth(folder, 10_000, {"QuantileRegression": OUT_OF_CORE["QuantileRegression"]})]
        return [_growth(folder, 100_000, OUT_OF_CORE | IN_MEMORY), *_past_memory(folder, 50_000_000)]


def _write(path: Path, rows: int) -> str:
    """Ten columns, a heavy-tailed target, a class and a group, a million rows at a time."""
    rng = np.random.default_rng(11)
    slopes = rng.normal(size=len(COLUMNS))

    def part(size: int) -> pa.Table:
        X = rng.normal(size=(len(COLUMNS), size))
        y = slopes @ X + rng.standard_t(3, size)
        flags = {"won": y > 0.5, "group": X[0] + rng.normal(size=size) > 0}
        return pa.table(
            dict(zip(COLUMNS, X, strict=True)) | {"y": y} | {k: v.astype(np.int8) for k, v in flags.items()}
        )

    writer = pq.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with writer(path, part(0).schema) as file:
        for start in range(0, rows, 1_000_000):
            file.write_table(part(min(1_000_000, rows - start)))
    return path.name


def _growth(folder: Path, rows: int, jobs: dict[str, dict]) -> Table:
    table = Table(
        "Growth with rows",
        f"`linfit train` on Parquet with ten columns (LOWESS: one), from {rows:,} to {10 * rows:,} rows. "
        "Whole process, best of two; memory is the peak resident size.",
    )
    paths = [_write(folder / f"{size}.parquet", size) for size in (rows, 10 * rows)]
    for estimator, keys in jobs.items():
        small, large = (measure(train_command(folder, "m", path, estimator, **keys), folder, 2) for path in paths)
        table.rows.append(
            {
                "Estimator": estimator,
                "Time": f"{seconds(small.seconds)} → {seconds(large.seconds)}",
                "Time grows": ratio(large.seconds / small.seconds, 12, at_most=True),
                "Memory": f"{small.megabytes:.0f} → {large.megabytes:.0f} MB",
                "Memory grows": ratio(large.megabytes / small.megabytes, 10, at_most=True),
            }
        )
    return table


def _past_memory(folder: Path, rows: int) -> list[Table]:
    path, text = _write(folder / "large.parquet", rows), _write(folder / "large.csv", rows // 5)
    size = (folder / path).stat().st_size / 1e9
    training = Table(
        "Out-of-core training",
        f"`linfit train` on {rows:,} rows × 10 columns ({size:.1f} GB of Parquet, in the page cache), with no setting "
        "that asks for it. The target is under 1,500 MB.",
    )
    for estimator, keys in OUT_OF_CORE.items():
        cost = measure(train_command(folder, estimator, path, estimator, **keys), folder)
        gap = linfit.load(folder / f"{estimator}.pkl").gap
        training.rows.append(
            {
                "Estimator": estimator,
                "Time": seconds(cost.seconds),
                "Peak memory": f"{cost.megabytes:.0f} MB",
                "Gap": f"{gap:.0e}",
            }
        )
    streaming = Table("Streaming", "With the models above. The target is under 500 MB.")
    for job, arguments in {
        f"`predict`, {rows:,} rows, Parquet to Parquet": ["predict", "QuantileRegression.pkl", path, "-o", "o.parquet"],
        f"`predict`, {rows // 5:,} rows, CSV to CSV": ["predict", "QuantileRegression.pkl", text, "-o", "o.csv"],
        f"`evaluate`, {rows:,} rows, classifier with exact AUC": ["evaluate", "DemographicParityClassifier.pkl", path],
    }.items():
        cost = measure([*LINFIT, *arguments], folder)
        streaming.rows.append(
            {"Command": job, "Time": seconds(cost.seconds), "Peak memory": f"{cost.megabytes:.0f} MB"}
        )
    return [training, streaming]
