"""`predict`, the metrics and the SQL agree on bounds, decisions and points."""

import math

import numpy as np
import pytest
from command_line import predict, run
from handmade_models import fit_of, rule, save_model, save_with
from hypothesis import given, settings
from hypothesis import strategies as st
from sql_engines import NUMBER, assert_agrees, every_dialect, exported

from linfit.models.base.decisions import Decision, Points
from linfit.models.base.terms import Term

pytestmark = [every_dialect, pytest.mark.usefixtures("folder")]


@settings(max_examples=10)
@given(threshold=st.sampled_from([0.5, 0.2, 1 / 6]) | st.floats(0.001, 0.999), positive=st.integers(0, 1))
def test_every_decision_is_the_same_at_the_threshold_too(dialect, threshold, positive):
    model = save_model({"x": "number"}, fit_of({"b": [Term(1.0, column="x")]}, "logistic"), ["a", "b"], fill={"x": 0.0})
    save_with(model, decision=Decision(positive, threshold), baseline=(0.5, 0.5))
    edge = (2 * positive - 1) * math.log(threshold / (1 - threshold))
    # Near a probability of 1, many log-odds give the same one.
    step = max(math.ulp(max(abs(edge), 0.5)), math.ulp(threshold) / (threshold * (1 - threshold))) / 2
    table = {"x": [edge + k * step for k in range(-12, 13)] + [-5.0, 9.0, -9.0]}
    assert_agrees(dialect, table, {"x": NUMBER})
    done = predict(table).rows[1:]
    label = "ab"[positive]
    assert [row[0] == label for row in done] == [float(row[1 + positive]) >= threshold for row in done]
    assert len({row[0] for row in done[:25]}) == 2
    predict(table | {"y": [row[0] for row in done]})
    assert run("evaluate", "model.pkl", "new.csv", "--json").json["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("bad", [0, 1])
def test_the_score_follows_from_the_odds(dialect, whole, bad):
    points = Points(600, 50, 20, bad)
    fit = fit_of({"b": [Term(0.3), rule(1.1, ("x", ">", 1)), rule(-2.7, ("x", ">", 2))]}, "logistic")
    model = save_model({"x": "number"}, points.rounded(fit) if whole else fit, ["a", "b"], fill={"x": 0.0})
    save_with(model, decision=Decision(bad, 0.5), points=points)
    table = {"x": [1, 2, 3]}
    written = predict(table).frame
    odds = written["p_a"] / written["p_b"] if bad else written["p_b"] / written["p_a"]
    np.testing.assert_allclose(written.score, 600 + 20 * np.log2(odds / 50), rtol=1e-12)
    assert (written.score.dtype.kind == "i") == whole
    names, rows = exported(dialect, table, {"x": NUMBER})
    np.testing.assert_allclose([row[names.index("score")] for row in rows], written.score, rtol=0 if whole else 1e-14)
    run("export", "model.pkl", "--dialect", "sqlite", "--verify", "new.csv")


def test_clip_bounds_every_quantile(dialect):
    outputs = {"q0.1": [Term(-5.0), Term(1.0, column="x")], "q0.9": [Term(5.0), Term(1.0, column="x")]}
    save_with(save_model({"x": "number"}, fit_of(outputs, "sorted"), fill={"x": 0.0}), clip=(0.0, 100.0))
    rows = assert_agrees(dialect, {"x": [-9, 2, 50, 97]}, {"x": NUMBER})
    assert [list(row) for row in rows] == [[0, 0], [0, 7], [45, 55], [92, 100]]
