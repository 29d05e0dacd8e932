"""The commands as whole processes, beside scripts that do the same with pandas, scikit-lego and joblib."""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Table, ratio, seconds
from benchmarks.processes import LINFIT, measure, python, train_command
from benchmarks.synthetic import heavy_tailed

TRAIN_SCRIPT = """
import joblib, pandas
from sklego.linear_model import QuantileRegression
table = pandas.read_csv("data.csv")
joblib.dump(QuantileRegression(quantile=0.9).fit(table.drop(columns="y"), table["y"]), "peer.pkl")
"""
PREDICT_SCRIPT = """
import joblib, pandas
values = joblib.load("peer.pkl").predict(pandas.read_csv("data.csv").drop(columns="y"))
pandas.DataFrame({"prediction": values}).to_csv("out.csv", index=False)
"""


def run(quick: bool) -> list[Table]:
    table = Table(
        "Whole commands",
        "Whole processes on a CSV of 20 columns, fitting the 0.9 quantile. The script uses pandas and scikit-lego.",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = train_command(folder, "linear", "data.csv", "QuantileRegression", params={"quantile": 0.9})
        predict = [*LINFIT, "predict", "linear.pkl", "data.csv", "-o", "out.csv"]
        for rows, targets in [(1000, (3, 3)), *([] if quick else [(1_000_000, (8, 2))])]:
            write_data(folder / "data.csv", rows)
            for ours, script, target in zip((train, predict), (TRAIN_SCRIPT, PREDICT_SCRIPT), targets, strict=True):
                own, other = (measure(command, folder, 5).seconds for command in (ours, python(script)))
                row = {"Command": f"`{ours[1]}`, {rows:,} rows", "linfit": seconds(own), "Script": seconds(other)}
                table.rows.append(row | {"Faster by": ratio(other / own, target)})
    return [table]


def write_data(path: Path, rows: int) -> None:
    X, y = heavy_tailed(rows, 20, seed=7)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y).round(6)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path)
