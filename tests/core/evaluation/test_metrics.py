from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import evaluate, predict, run, train, write_csv
from fairlearn.metrics import demographic_parity_ratio, true_positive_rate_ratio
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from samples import line, shops
from sklearn import metrics

from linfit.evaluation.auc import AreaUnderCurve

pytestmark = pytest.mark.usefixtures("folder")


def evaluate_in_batches(table):
    """Each file of a folder is a batch."""
    Path("parts").mkdir()
    for start in range(0, len(table), 50):
        write_csv(table[start : start + 50], f"parts/{start:04}.csv")
    return run("evaluate", "model.pkl", "parts", "--json")


def test_regression_metrics_match_scikit_learn():
    def weighted(seed):
        return line(seed=seed).assign(y=lambda rows: rows.y + 1e6, w=lambda rows: 1 + rows.index % 4)

    train(weighted(0), "QuantileRegression", {"quantile": [0.1, 0.5, 0.9]}, {"weight": "w"})
    test = weighted(1)
    low, middle, high = predict(test).frame.to_numpy().T
    y, options = test.y, {"sample_weight": test.w}
    pinballs = [
        metrics.mean_pinball_loss(y, p, alpha=q, **options) for q, p in [(0.1, low), (0.5, middle), (0.9, high)]
    ]
    scores = evaluate_in_batches(test).json
    assert scores["rows"] == len(test)
    assert scores["metrics"] == approx(
        {
            "pinball": np.mean(pinballs),
            "coverage": np.average((low <= y) & (y <= high), weights=test.w),
            "r2": metrics.r2_score(y, middle, **options),
            "rmse": metrics.root_mean_squared_error(y, middle, **options),
            "mae": metrics.mean_absolute_error(y, middle, **options),
            "skill": 1 - np.mean(pinballs) / scores["baseline"]["pinball"],
        },
        rel=1e-9,
    )
    median = np.median(np.repeat(weighted(0).y, weighted(0).w))
    assert scores["baseline"]["mae"] == approx(np.average(abs(y - median), weights=test.w), rel=1e-3)


def test_classification_metrics_match_scikit_learn_and_fairlearn():
    params = {"covariance_threshold": 0.1, "sensitive_cols": ["town"], "positive_target": "YES"}
    train(shops().drop(columns="y"), "DemographicParityClassifier", params, {"target": "won"})
    test = shops(seed=1).sort_values("town")
    predicted, won = predict(test).frame, (test.won == "yes").to_numpy()
    decided, groups = (predicted.prediction == "yes").to_numpy(), {"sensitive_features": test.town.to_numpy()}
    scores = evaluate_in_batches(test).json
    assert scores["positive_label"] == "yes"
    assert scores["metrics"] == approx(
        {
            "accuracy": metrics.accuracy_score(won, decided),
            "auc": metrics.roc_auc_score(won, predicted.p_yes),
            "log_loss": metrics.log_loss(won, predicted.p_yes),
            "skill": 1 - np.mean(won != decided) / (1 - scores["baseline"]["accuracy"]),
            "parity_ratio": demographic_parity_ratio(won, decided, **groups),
            "opportunity_ratio": true_positive_rate_ratio(won, decided, **groups),
        }
    )
    assert scores["baseline"]["auc"] == 0.5
    assert "parity_ratio" not in evaluate(test.drop(columns="town")).json["metrics"]
    assert "test.csv:2" in evaluate(test.assign(won="maybe"), code=3).err


def test_without_a_favourable_label_each_has_its_ratio_and_none_can_be_required():
    arguments = [shops().drop(columns="y"), "DemographicParityClassifier"]
    arguments += [{"covariance_threshold": 0.1, "sensitive_cols": ["town"]}, {"target": "won"}]
    assert {"parity_ratio[no]", "parity_ratio[yes]"} <= set(train(*arguments).json["metrics"]["train"])
    assert "positive_target" in train(*arguments, require={"parity_ratio": {"min": 0.1}}, code=2).err


def test_several_classes_average_their_areas():
    table = shops().drop(columns="won")
    reported = train(table, "LogisticRuleRegression", data={"target": "town"}).json["metrics"]["train"]
    chances = predict(table).frame.filter(like="p_")
    assert reported["auc"] == approx(metrics.roc_auc_score(table.town, chances, multi_class="ovr"))


def test_rows_with_no_target_are_dropped_and_counted():
    train(line(), "LADRegression")
    done = evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [3, None, 3]}))
    assert (done.json["rows"], done.json["metrics"]["r2"]) == (2, None)
    assert "Dropped 1 row with no y" in done.err


@given(st.integers(0, 1000), st.sampled_from([3, 50, 10**6]), st.sampled_from([7, 100, 9000, 10**6]), st.booleans())
def test_the_area_is_the_same_when_it_spills_to_disk(seed, distinct, capacity, segmented):
    rng = np.random.default_rng(seed)
    rows = 30_000 if capacity == 9000 else 300
    scores, weights = rng.integers(0, distinct, rows) / distinct, rng.random(rows)
    positive = rng.random(rows) < 0.2 + 0.6 * scores
    curve, segments = AreaUnderCurve(capacity, segmented), rng.integers(0, 3, rows)
    for part in np.array_split(np.arange(rows), 11):
        positives = weights[part] * positive[part]
        curve.add(scores[part], positives, weights[part] - positives, segments[part] if segmented else None)
    parts = [segments >= 0, *(segments == k for k in range(3 * segmented))]
    areas = [metrics.roc_auc_score(positive[own], scores[own], sample_weight=weights[own]) for own in parts]
    assert curve.values() == approx(areas, abs=1e-12)


def test_a_row_that_is_dropped_raises_no_complaint_about_its_missing_values():
    table = line().assign(z=lambda rows: rows.y + rows.index % 3)
    train(table, "ProbWeightRegression")
    table.loc[3, ["x", "y"]] = np.nan
    done = evaluate(table)
    assert (done.json["rows"], done.err) == (len(table) - 1, "Warning: Dropped 1 row with no y.\n")
    table.loc[7, "x"] = np.nan
    assert "test.csv:9: 'x' is missing" in evaluate(table, code=3).err
