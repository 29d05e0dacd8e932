import json

import pytest
from typer.testing import CliRunner

from linfit.cli.app import app
from linfit.config.job import load_job

CONFIG = "data: {path: a.csv, target: y}\nestimator: LADRegression\n"


@pytest.mark.parametrize("key", ["validation", "inference", "baseline", "clip", "decision", "points"])
def test_null_turns_a_section_off(key, folder):
    (folder / "job.yaml").write_text(f"{CONFIG}{key}: null\n")
    assert getattr(load_job("job.yaml").config, key) is None


def test_an_empty_section_takes_its_defaults(folder):
    (folder / "job.yaml").write_text(f"{CONFIG}inference:\n")
    assert load_job("job.yaml").config.inference.resamples == 200


def test_validation_is_turned_off_from_the_command_line(folder):
    (folder / "a.csv").write_text("x,y\n1,2\n2,5\n3,6\n4,9\n")
    (folder / "job.yaml").write_text(f"{CONFIG}validation: {{folds: 2}}\n")
    done = CliRunner().invoke(app, ["train", "job.yaml", "--set", "validation=null", "--json"])
    assert list(json.loads(done.stdout)["metrics"]) == ["train"]
