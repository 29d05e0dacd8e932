import numpy as np
import pandas as pd
import pytest
from command_line import audit, train
from pytest import approx
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.usefixtures("folder")
DECIDED = {"decision": "y", "positive": "yes"}


def people(rows=3000):
    rng = np.random.default_rng(0)
    female = rng.random(rows) < 0.35
    role = np.where(female & (rng.random(rows) < 0.15), "wife", rng.choice(["child", "single"], rows))
    table = {
        "sex": np.where(female, "f", "m"),
        "role": role,
        "height": (rng.normal(size=rows) - 1.5 * female).round(2),
        "street": [f"s{code}" for code in rng.integers(0, rows // 3, rows)],
        "age": rng.integers(18, 80, rows),
    }
    return pd.DataFrame(table).assign(y=np.where(rng.random(rows) < 0.3 + 0.4 * (role == "wife"), "yes", "no"))


def test_features_are_ranked_by_held_out_auc_and_many_levels_do_not_flatter():
    table = people()
    found = audit(table, "--features", "street,role,HEIGHT", "--json", sensitive="sex", **DECIDED).json["stand_ins"]
    height, role, street = found
    assert (height["feature"], height["auc"]) == ("height", approx(roc_auc_score(table.sex, table.height), abs=0.015))
    assert (street["auc"], street["most_telling"]) == (approx(0.5, abs=0.04), None)
    assert role["most_telling"] == {
        "value": "wife",
        "group": "f",
        "rows": (table.role == "wife").sum(),
        "share": 1,
        "usual_share": approx((table.sex == "f").mean()),
    }


def test_each_cut_starts_a_band():
    table = people().assign(age=lambda rows: rows.age.mask(rows.index < 7))
    (found,) = audit(table, "--bands", "Age=25,40,100", "--json", sensitive="age", **DECIDED).json["tables"]
    counts = pd.cut(table.age, [0, 25, 40, 100], right=False).value_counts(sort=False)
    names = ["under 25", "25 to under 40", "40 to under 100"]
    assert [(own["group"]["age"], own["rows"]) for own in found["groups"]] == list(zip(names, counts, strict=True))
    assert found["unknown"]["rows"] == 7


@pytest.mark.parametrize(
    ("bands", "code"), [("age=40,25", 2), ("age", 2), ("age=nan", 2), ("height=1", 2), ("sex=1", 3)]
)
def test_bands_that_cannot_be_meant_are_refused(bands, code):
    audit(people(50), "--bands", bands, sensitive="age,sex", **DECIDED, code=code)


def test_the_tables_fit_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    table = people().assign(truth=lambda rows: rows.y[::-1].to_numpy())
    options = ["--bands", "age=25,79", "--outcome", "truth", "--features", "role"]
    printed = audit(table, *options, sensitive="sex,age", **DECIDED).out
    assert max(map(len, printed.splitlines())) <= 80
    assert all(line.count("(") == line.count(")") for line in printed.splitlines() if "%" in line)


def test_a_fair_models_stand_ins_are_named():
    params = {"sensitive_cols": ["sex"], "covariance_threshold": 0.01}
    warnings = train(people().drop(columns="street"), "DemographicParityClassifier", params).json["warnings"]
    (warning,) = [text for text in warnings if "stand-ins" in text]
    assert "role == wife (100% f" in warning
    assert ("height (predicts it" in warning, "age" in warning, "child" in warning) == (True, False, False)
