"""Growth with the number of rows, streaming, and training past memory."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Table, seconds
from benchmarks.processes import LINFIT, measure, train_command

COLUMNS = [f"x{j}" for j in range(10)]
_NUMBERS = {"features": COLUMNS}
_JOBS = {
    "QuantileRegression": {"data": _NUMBERS, "params": {"quantile": 0.9}},
    "AdditiveRegression": {"data": _NUMBERS},
    "LogisticRuleRegression": {"data": {"features": COLUMNS, "target": "won"}},
}


def run(quick: bool) -> list[Table]:
    sizes = (10_000, 100_000) if quick else (1_000_000, 50_000_000)
    table = Table(
        "Large data",
        "Whole processes on Parquet with ten columns, in the page cache: time and peak memory. The aims are 1,500 MB "
        "for `train`, and 500 MB for the others.",
    )
    commands = {
        "`predict`": ["predict", "AdditiveRegression.pkl", "data.parquet", "-o", "out.parquet"],
        "`evaluate`": ["evaluate", "LogisticRuleRegression.pkl", "data.parquet"],
    }
    table.rows = [{"Job": job} for job in (*_JOBS, *commands)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        training = [train_command(folder, job, "data.parquet", job, **keys) for job, keys in _JOBS.items()]
        for rows in sizes:
            _write(folder / "data.parquet", rows)
            for row, command in zip(table.rows, [*training, *([*LINFIT, *c] for c in commands.values())], strict=True):
                cost = measure(command, folder)
                row[f"{rows:,} rows"] = f"{seconds(cost.seconds)}, {cost.megabytes:.0f} MB"
                print(row, file=sys.stderr)
    return [table]


def _write(path: Path, rows: int) -> None:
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

    with pq.ParquetWriter(path, part(0).schema) as file:
        for start in range(0, rows, 1_000_000):
            file.write_table(part(min(1_000_000, rows - start)))
