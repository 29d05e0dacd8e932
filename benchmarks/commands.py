"""The commands as whole processes, beside scripts that do the same with pandas, scikit-lego and joblib."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

import linfit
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
LOAD_SCRIPT = "import pandas; pandas.read_csv('data.csv')"
RULES = {"lambda0": 0.001, "lambda1": 0.0002, "max_rules": 100}


def run(quick: bool) -> list[Table]:
    table = Table(
        "Whole commands",
        "Whole processes with compiled bytecode, best of up to five. The data has 20 columns of six-decimal numbers "
        "and heavy-tailed noise; the model is the 0.9 quantile. The script uses pandas, scikit-lego and joblib.",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def compare(
            job: str, ours: list[str], peer: str, theirs: list[str], target: float, at_most: bool = False
        ) -> None:
            own, other = (measure(command, folder, 1 if quick else 5, 10).seconds for command in (ours, theirs))
            outcome = (
                f"takes {ratio(own / other, target, True)}" if at_most else f"faster by {ratio(other / own, target)}"
            )
            table.rows.append(
                {"Command": job, "linfit": seconds(own), "Beside": peer, "Its time": seconds(other), "Ratio": outcome}
            )

        train = train_command(folder, "linear", "data.csv", "QuantileRegression", params={"quantile": 0.9})
        predict = [*LINFIT, "predict", "linear.pkl", "data.csv", "-o", "out.csv"]
        for rows, train_target, predict_target in [(1000, 3, 3), *([] if quick else [(1_000_000, 8, 2)])]:
            _write_data(folder / "data.csv", rows)
            measure(train, folder)
            if find_spec("sklego"):
                compare(f"`train`, {rows:,} rows", train, "script", python(TRAIN_SCRIPT), train_target)
                compare(f"`predict`, {rows:,} rows", predict, "script", python(PREDICT_SCRIPT), predict_target)
        if not quick:
            compare(f"`train`, {rows:,} rows", train, "`pandas.read_csv` alone", python(LOAD_SCRIPT), 2, at_most=True)
            _write_data(folder / "sample.csv", 20_000)
            measure(train_command(folder, "rules", "sample.csv", "LinearRuleRegression", params=RULES), folder)
            count = len(linfit.load(folder / "rules.pkl").explain()["terms"]) - 1
            with_rules = [word.replace("linear", "rules") for word in predict]
            compare(
                f"`predict`, {rows:,} rows, {count} rules", with_rules, "the linear model", predict, 1.5, at_most=True
            )
        compare("`explain`", [*LINFIT, "explain", "linear.pkl"], "`import pandas`", python("import pandas"), 1)
        compare("`--help`", [*LINFIT, "--help"], "`import pandas`", python("import pandas"), 1)
    return [table]


def _write_data(path: Path, rows: int) -> None:
    X, y = heavy_tailed(rows, 20, seed=7)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y).round(6)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path)
