from pathlib import Path

import pytest
from command_line import run, write_config

pytestmark = pytest.mark.usefixtures("folder")
TABLE = "day;price;city;note;y\n31/01/2024;1.234,5;Oslo;a;1\n02/03/2024;;Rome;b;0\n03/03/2024;2;Oslo;c;1\n"


def test_it_shows_how_each_column_was_read_and_writes_nothing():
    lines = run("check", write_config(TABLE, "ImbalancedLinearRegression", data={"exclude": ["note"]})).out.splitlines()
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines if line}
    assert rows["day"] == "feature date, day first 2024-01-31 to 2024-03-03"
    assert rows["price"] == "feature number, decimal comma, '.' between thousands, with missing values 2 to 1234.5"
    assert rows["city"] == "feature 2 levels Oslo, Rome"
    assert rows["note"] == "left out"
    assert sorted(path.name for path in Path().iterdir()) == ["config.yaml", "data.csv"]


def test_it_lists_every_column_of_a_wide_table():
    table = {f"x{j}": [j, 0] for j in range(60)} | {"y": [1, 2]}
    assert "x59" in run("check", write_config(table, "ImbalancedLinearRegression")).out


@pytest.mark.parametrize(
    ("estimator", "setting", "code"),
    [
        ("ImbalancedLinearRegression", "params.alhpa=1", 2),
        ("ImbalancedLinearRegression", "data.target=city", 3),
        ("ImbalancedLinearRegression", "validation.folds=10", 3),
        ("ImbalancedLinearRegression", "validation.path=absent.csv", 3),
        ("ImbalancedLinearRegression", "output=data.csv", 2),
        ("ProbWeightRegression", "seed=0", 3),
    ],
)
def test_it_refuses_what_train_refuses(estimator, setting, code):
    arguments = (write_config(TABLE, estimator), "--set", setting)
    assert run("check", *arguments, code=code).err == run("train", *arguments, code=code).err
