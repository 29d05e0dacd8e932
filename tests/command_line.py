"""Running linfit's commands from tests."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml
from typer.testing import CliRunner

from linfit.cli.app import app

ROOT = Path(__file__).parent.parent
PROCESS = [sys.executable, "-m", "linfit"]
# From 3.1 on, pandas always reads floats exactly, and deprecates the option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def frame(self):
        return pd.read_csv(io.StringIO(self.out), **_EXACT_FLOATS)

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out, newline="")))


def run(*arguments, code=0, stdin=None):
    """A command in this process, which is many times quicker than in its own. It must exit with `code`."""
    done = CliRunner().invoke(app, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)
    assert done.exit_code == code, done.stderr
    return Result(done.exit_code, done.stdout_bytes.decode(), done.stderr)


def run_process(*arguments, code=0, **options):
    done = subprocess.run(
        [*PROCESS, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=90, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def write_csv(table, name):
    """From a data frame, a dict of columns or CSV text."""
    text = table if isinstance(table, str) else pd.DataFrame(table).to_csv(index=False)
    Path(name).write_text(text, encoding="utf-8")
    return name


def write_config(table, estimator, params=None, data=None, **keys):
    """Write data.csv and config.yaml in the current folder."""
    config = {"data": {"path": write_csv(table, "data.csv"), "target": "y", **(data or {})}, "estimator": estimator}
    Path("config.yaml").write_text(yaml.safe_dump(config | {"params": params or {}, **keys}), encoding="utf-8")
    return "config.yaml"


def train(table, estimator, params=None, data=None, code=0, **keys):
    """Train model.pkl in the current folder. The target is `y` unless `data` says otherwise."""
    return run("train", write_config(table, estimator, params, data, **keys), "--json", code=code)


def predict(table, *options, code=0):
    return run("predict", "model.pkl", write_csv(table, "new.csv"), *options, code=code)


def evaluate(table, *options, code=0):
    return run("evaluate", "model.pkl", write_csv(table, "test.csv"), "--json", *options, code=code)


def audit(table, *options, decision="decision", positive="1", sensitive="group", code=0):
    named = ["--decision", decision, "--positive", positive, "--sensitive", sensitive]
    return run("audit", write_csv(table, "decisions.csv"), *named, *options, code=code)


def explanation(model="model.pkl"):
    return run("explain", model, "--format", "json").json


def coefficients():
    return {term["term"]: term["coefficient"] for term in explanation()["terms"]}
