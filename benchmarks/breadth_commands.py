"""Every estimator through every command, on tables of many shapes, beside the time to read the file."""

import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd

import configs.huber
from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.harness import Table, ratio, seconds
from benchmarks.processes import LINFIT, measure, python, train_command
from benchmarks.shapes import tables

_LOWESS_ROWS = 5000


def run(quick: bool) -> list[Table]:
    training = Table(
        "`train`: time over that of reading the file",
        "Whole processes on CSV, run once, over a process that only runs `pandas.read_csv`; lower is better. LOWESS "
        f"gets the first {_LOWESS_ROWS:,} rows, here and below.",
    )
    others = Table(
        "The other commands: time over that of reading the file",
        "Those that take a model ran with that of every estimator. Each cell has the median, then the worst.",
    )
    contenders = {title: CONTENDERS[title] for title in ("Quantile", "Logistic rules")} if quick else CONTENDERS
    for place, table in tables(quick):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            table.to_csv(folder / "data.csv", index=False)
            table[:_LOWESS_ROWS].to_csv(folder / "head.csv", index=False)
            shutil.copy(configs.huber.__file__, folder)
            reading = measure(python("import pandas; pandas.read_csv('data.csv')"), folder, repeats=3).seconds
            trained, times = _time_commands(table, contenders, folder)
        cells = {title: ratio(trained[title] / reading) if title in trained else "–" for title in contenders}
        training.rows.append(place | {"Reading": seconds(reading)} | cells)
        others.rows.append(place | {f"`{command}`": _summary(found, reading) for command, found in times.items()})
    return [training, others]


def _time_commands(
    table: pd.DataFrame, contenders: dict[str, Contender], folder: Path
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """The time to train each estimator, and the times of each other command."""
    trained: dict[str, float] = {}
    times: dict[str, list[float]] = defaultdict(list)

    def time_command(command: str, *arguments: str) -> None:
        times[command].append(measure([*LINFIT, command, *arguments], folder).seconds)

    for title, contender in contenders.items():
        if (X := contender.features(table)) is None:
            continue
        path, model = "head.csv" if title == "LOWESS" else "data.csv", f"{title}.pkl"
        data = {"target": contender.target, "features": list(X), "weight": "w" if "w" in table else None}
        keys = {"data": data, "params": contender.params, "by": ["g"] if "g" in table else []}
        trained[title] = measure(train_command(folder, title, path, contender.name, **keys), folder).seconds
        time_command("predict", model, path, "-o", "out.csv")
        time_command("evaluate", model, path)
        time_command("explain", model)
        # LOWESS has no terms to write as SQL.
        if title != "LOWESS":
            time_command("export", model)
        time_command("report", model, path, "-o", "out.html")
    time_command("init", "data.csv", "--target", "y")
    time_command("check", "Quantile.yaml")
    time_command("audit", "data.csv", "--decision", "won", "--positive", "1", "--sensitive", "s")
    return trained, times


def _summary(times: list[float], reading: float) -> str:
    median, worst = (ratio(time / reading) for time in (sorted(times)[len(times) // 2], max(times)))
    return worst if len(times) == 1 else f"{median}, {worst}"
