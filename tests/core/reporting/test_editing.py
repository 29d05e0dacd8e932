import csv
import io
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import predict, run, train
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import FORMAT_1

import linfit

pytestmark = pytest.mark.usefixtures("folder")

AWKWARD = ["=1+1", "a AND b", "x <= 3", "TRUE", "'quoted", 'say "hi", twice', "a;b", "é\tè", "(intercept)", "-5 (net)"]
BOUND = {"covariance_threshold": 0.05, "sensitive_cols": ["sex"]}
WITH_TERMS = [
    ("QuantileRegression", {"quantile": [0.2, 0.8]}, {}),
    ("LADRegression", {"fit_intercept": False}, {"by": ["sex"]}),
    ("ImbalancedLinearRegression", {}, {}),
    ("DeadZoneRegressor", {"fit_intercept": True}, {}),
    ("LinearRegression", {"loss": "poisson"}, {}),
    ("LinearRuleRegression", {"useOrd": True}, {}),
    ("AdditiveRegression", {}, {}),
    ("LogisticRegression", {"alpha": 0.01}, {}),
    ("DemographicParityClassifier", BOUND, {}),
    ("EqualOpportunityClassifier", BOUND | {"positive_target": "TRUE"}, {}),
    ("LogisticRuleRegression", {}, {}),
    ("AdditiveClassifier", {"shape": "bands"}, {"decision": {"positive": "TRUE", "threshold": 0.3}, "points": {}}),
]


def people(levels=("clerk", "cook", "R AND D"), name="job", seed=0, rows=300):
    rng = np.random.default_rng(seed)
    job, sex = rng.integers(len(levels), size=rows), rng.integers(2, size=rows)
    age = rng.integers(18, 70, rows) + 5 * sex
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D")
    y = 30 + 0.5 * age + 9 * job + 8 * (age > 40) * (job == 0) + rng.normal(size=rows)
    table = {"age": age, name: np.array(levels)[job], "sex": np.array(["f", "m"])[sex], "since": days, "y": y}
    return pd.DataFrame(table).assign(age=lambda table: table.age.mask(rng.random(rows) < 0.05))


def table_rows():
    return list(csv.DictReader(io.StringIO(run("explain", "--format", "csv").out)))


def save(rows, separator=",", encoding="utf-8"):
    with open("table.csv", "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(max(rows, key=len)), delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)


def edit(rows, *options, code=0, **saving):
    save(rows, **saving)
    return run("edit", "model.pkl", "table.csv", "-o", "new.pkl", *options, code=code)


def as_a_spreadsheet_saves(rows, seed):
    """Sorted another way, with blank rows, decimal commas, and no more digits than a cell shows."""

    def cell(name, text):
        if name in ("term", "output", "group") or not text:
            return text
        value = float(text)
        return (f"{value:.5E}" if 0 < abs(value) < 1e-4 else f"{round(value, 9):.10G}").replace(".", ",")

    rows = [{name: cell(name, text) for name, text in row.items()} for row in rows] + [{}, {}]
    random.Random(seed).shuffle(rows)
    return rows


def moved(table):
    return linfit.load("new.pkl").predict(table) - linfit.load("model.pkl").predict(table)


@pytest.mark.parametrize(("estimator", "params", "keys"), WITH_TERMS, ids=[name for name, _, _ in WITH_TERMS])
@settings(max_examples=3)
@given(st.lists(st.sampled_from(AWKWARD), min_size=4, max_size=4, unique=True), st.integers(0, 99))
def test_an_unedited_table_predicts_exactly_as_its_model(estimator, params, keys, texts, seed):
    table = people(texts[1:], texts[0], seed)
    if "Classifier" in estimator or "Logistic" in estimator:
        table["y"] = np.where(table.y + 20 * np.sin(np.arange(len(table))) > table.y.median(), "TRUE", "FALSE")
    train(table, estimator, params, **keys)
    expected = run("predict", "model.pkl", "data.csv", "--reasons", 2).out
    for rows, saving in [
        (table_rows(), {}),
        (as_a_spreadsheet_saves(table_rows(), seed), {"separator": ";", "encoding": "utf-8-sig"}),
    ]:
        assert "with 0 edits" in edit(rows, **saving).out
        assert run("predict", "new.pkl", "data.csv", "--reasons", 2).out == expected


@pytest.mark.parametrize("name", ["simplex", "custom-loss", "one-against-one", "linear-rules"])
def test_so_does_that_of_a_model_in_format_1(name):
    Path("model.pkl").write_bytes((FORMAT_1 / f"{name}.pkl").read_bytes())
    edit(table_rows())
    rows = FORMAT_1 / "rows.csv"
    assert run("predict", "new.pkl", rows).out == run("predict", "model.pkl", rows).out


@pytest.mark.parametrize("keeps_data", [True, False])
def test_values_change_and_lines_go_and_come(keeps_data):
    table = people()
    train(table, "LADRegression")
    rows = {row["term"]: row for row in table_rows()}
    slope, struck = float(rows["age"]["coefficient"]), rows.pop("job == R AND D", None) or rows.pop("job == cook")
    rows["age"]["coefficient"] = "1"
    added = ["30 < AGE <= 40,5 and job = r AND d", "since > 2024-06-01 AND sex != f", "age, where job == clerk"]
    if not keeps_data:
        Path("data.csv").rename("elsewhere.csv")
    done = edit([*rows.values(), *({"term": text, "coefficient": 10**k} for k, text in enumerate(added))])
    assert "struck out" in done.out and "with 5 edits" in done.out
    age = table.age.fillna(table.age.median())
    parts = [
        age.between(31, 40) & (table.job == "R AND D"),
        (table.since > "2024-06-01") & (table.sex == "m"),
        age * (table.job == "clerk"),
    ]
    expected = (1 - slope) * age - float(struck["coefficient"]) * (table.job == struck["term"][7:])
    assert_allclose(moved(table), expected + sum(part * 10**k for k, part in enumerate(parts)), atol=1e-9)
    supports = {term["coefficient"]: term["support"] for term in linfit.load("new.pkl").explain()["terms"]}
    assert supports[10] == (pytest.approx(parts[1].mean()) if keeps_data else None)
    data = "data.csv" if keeps_data else "elsewhere.csv"
    assert "edited" in run("explain", "new.pkl", "--plot", "effects.png").out
    assert "edited" in run("export", "new.pkl", "--dialect", "sqlite", "--verify", data).out
    run("evaluate", "new.pkl", data)
    run("predict", "new.pkl", data, "--reasons", 2)
    assert "struck out" in run("report", "new.pkl", data, "-o", "-").out
    new = linfit.load("new.pkl")
    assert (new.gap, new.objective, new.record.scores) == (None, None, {})


def test_a_line_may_use_a_column_that_no_term_did():
    table = people().assign(y=lambda table: 10.0 * (table.age > 40))
    train(table, "LinearRuleRegression")
    rows = [*table_rows(), {"term": "job == cook AND since <= 2024-03-01", "coefficient": 2}]
    edit(rows)
    assert_allclose(moved(table), 2 * ((table.job == "cook") & (table.since <= "2024-03-01")), atol=1e-12)
    assert not run("predict", "new.pkl", "data.csv").err
    assert b"clerk" not in Path("new.pkl").read_bytes()
    assert "no row has the level 'cock'" in edit([*table_rows(), {"term": "job == cock", "coefficient": 2}], code=3).err
    Path("data.csv").rename("elsewhere.csv")
    assert "--data" in edit(rows, code=3).err
    edit(rows, "--data", "elsewhere.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"term": "aeg > 30", "coefficient": 1}, "Did you mean 'age'"),
        ({"term": "age >= 30", "coefficient": 1}, "takes <= or >"),
        ({"term": "age > 1,000", "coefficient": 1}, "is no number"),
        ({"term": "job == coook", "coefficient": 1}, "no level 'coook'"),
        ({"term": "job", "coefficient": 1}, "needs a level"),
        ({"term": "signed, the chair", "coefficient": 1}, "cannot be understood"),
        ({"term": "", "coefficient": 1}, "cannot be understood"),
        ({"term": "age > 30", "coefficient": ""}, "has no coefficient"),
        ({"term": "age > 30", "coefficient": "#VALUE!"}, "#VALUE!"),
        ({"term": "Age", "coefficient": 1}, "Keep one of the two"),
    ],
)
def test_a_line_that_cannot_be_understood_is_refused_with_its_number(line, message):
    train(people(), "LADRegression")
    rows = table_rows()
    error = edit([*rows, line], code=3).err
    assert f"table.csv:{len(rows) + 2}:" in error and message in error
    assert not Path("new.pkl").exists()


def test_points_and_relativities_can_be_edited_in_place_of_coefficients():
    table = people()
    train(table, "LinearRegression", {"loss": "gamma"})
    rows = table_rows()
    edit([*rows, {"term": "age > 60", "relativity": 1.25}])
    ratio = linfit.load("new.pkl").predict(table) / linfit.load("model.pkl").predict(table)
    assert_allclose(ratio, np.where(table.age > 60, 1.25, 1))
    assert "only one" in edit([*rows, {"term": "age > 60", "relativity": 1.25, "coefficient": 2}], code=3).err

    keys = {"decision": {"positive": "bad", "threshold": 0.3}, "points": {"base": 600, "odds": 50, "double": 20}}
    table["y"] = np.where(table.y + 20 * np.sin(np.arange(len(table))) > table.y.median(), "good", "bad")
    train(table, "AdditiveClassifier", {"shape": "bands"}, **keys)
    rows = table_rows()
    rows[0]["points"] = float(rows[0]["points"]) + 7
    edit(rows)
    assert set(run("predict", "new.pkl", "data.csv").frame.score - predict(table).frame.score) == {7}


@pytest.mark.parametrize("shape", ["lines", "bands"])
@pytest.mark.parametrize(
    ("term", "coefficient", "breaks"),
    [
        ("age > 33.5", 1, False),
        ("age > 33.5", -1, True),
        ("age <= 33.5 AND job == cook", -1, False),
        ("age <= 33.5 AND job == cook", 1, True),
        ("age is missing AND job == cook", -9, False),
    ],
)
def test_an_edit_that_breaks_monotone_says_so(shape, term, coefficient, breaks):
    train(people(), "AdditiveRegression", {"shape": shape, "monotone": {"age": "up"}})
    warning = edit([*table_rows(), {"term": term, "coefficient": coefficient}]).err
    assert ("breaks monotone age: up" in warning and "past 33.5" in warning) == breaks
    assert linfit.load("new.pkl").params["monotone"] == ({} if breaks else {"age": "up"})


@pytest.mark.parametrize("bound", [{"min_ratio": 0.9}, {"covariance_threshold": 0.01}], ids=str)
def test_an_edit_that_breaks_a_fairness_bound_says_so(bound):
    table = people(rows=1000).assign(stand_in=lambda table: table.sex.str.upper())
    table["y"] = np.where(table.y + 20 * np.sin(np.arange(len(table))) > table.y.median(), "yes", "no")
    train(table, "DemographicParityClassifier", bound | {"sensitive_cols": ["sex"], "positive_target": "yes"})
    (option,) = bound
    harmless = [*table_rows(), {"term": "age > 500", "coefficient": 5}]
    assert f"Note: The edit keeps the fairness constraint {option}" in edit(harmless).err
    assert linfit.load("new.pkl").params[option] == bound[option]
    harmful = [*table_rows(), {"term": "stand_in == M AND age > 0", "coefficient": 5}]
    assert f"Warning: The edit breaks the fairness constraint {option}" in edit(harmful).err
    assert linfit.load("new.pkl").params[option] is None
    Path("data.csv").unlink()
    assert "may break" in edit(harmless).err


def test_nothing_is_overwritten_and_lowess_is_refused():
    train(people(), "LADRegression")
    save(table_rows())
    for name in ("model.pkl", "table.csv", "data.csv"):
        run("edit", "model.pkl", "table.csv", "-o", name, code=2)
    Path("model.pkl").rename("first.pkl")
    run("edit", "first.pkl", "table.csv", "-o", "model.pkl")
    assert "edited" in run("train", "config.yaml", code=2).err
    run("train", "config.yaml", "--set", "estimator=LowessRegression", "-o", "smooth.pkl")
    assert "no table" in run("edit", "smooth.pkl", "table.csv", "-o", "new.pkl", code=2).err
