"""No gate passes on a ratio that compares nothing."""

import numpy as np
import pandas as pd
import pytest
from command_line import evaluate, train

from linfit import DemographicParityClassifier
from linfit.models.base.errors import LinfitWarning

pytestmark = pytest.mark.usefixtures("folder")

ESTIMATORS = {"DemographicParityClassifier": {}, "LogisticRuleRegression": {"fairness": "demographic_parity"}}
UNBOUNDED = {"covariance_threshold": None, "sensitive_cols": ["sex", "town"], "positive_target": "yes"}


def applicants(rows=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    sex, town = rng.choice(["f", "m"], rows), rng.choice(["Leeds", "York"], rows)
    return pd.DataFrame({"x": x, "sex": sex, "town": town, "y": np.where(x + rng.normal(size=rows) > 0, "yes", "no")})


def validate_on(held, ratio, code, **keys):
    held.to_csv("held.csv", index=False)
    keys |= {"validation": {"path": "held.csv"}, "require": {ratio: {"min": 0.1}}}
    return train(applicants(), "DemographicParityClassifier", UNBOUNDED, code=code, **keys)


@pytest.mark.parametrize("ratio", ["parity_ratio", "opportunity_ratio"])
@pytest.mark.parametrize("keys", [{}, {"tune": {"C": [0.1, 1]}}], ids=["plain", "tuned"])
def test_require_fails_if_any_sensitive_column_has_one_group_or_none(ratio, keys):
    table = applicants()
    for held in (table[table.sex == "f"], table[table.town == "York"], table.assign(town=None)):
        assert f"{ratio} is undefined" in validate_on(held, ratio, 5, **keys).err
    validate_on(table, ratio, 0, **keys)


def test_the_opportunity_ratio_needs_two_groups_with_the_favourable_label():
    held = applicants().query("sex == 'm' or y == 'no'")
    validate_on(held, "parity_ratio", 0)
    validate_on(held, "opportunity_ratio", 5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_min_ratio_fails_on_one_group(estimator):
    params = ESTIMATORS[estimator] | UNBOUNDED | {"min_ratio": 0.1}
    assert "'town' has no two groups" in train(applicants().assign(town="York"), estimator, params, code=5).err


def test_evaluate_gives_no_ratio_without_one_of_the_sensitive_columns():
    train(applicants(), "DemographicParityClassifier", UNBOUNDED)
    scores = evaluate(applicants().drop(columns="town")).json
    assert scores["metrics"]["parity_ratio"] is None
    assert [group["group"] for group in scores["groups"]] == ["f", "m"]


def test_a_class_has_no_ratio_for_one_group():
    table = applicants().assign(sex="f")
    with pytest.warns(LinfitWarning, match="no two groups"):
        model = DemographicParityClassifier(0.1, ["sex"], positive_target="yes").fit(table[["x", "sex"]], table.y)
    assert model.ratios_ == {"yes": None}
