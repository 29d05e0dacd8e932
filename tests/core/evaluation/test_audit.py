import numpy as np
import pandas as pd
import pytest
from command_line import audit, run
from fairlearn import metrics
from sklearn.metrics import zero_one_loss

pytestmark = pytest.mark.usefixtures("folder")


def by_name(table):
    return {", ".join(group["group"].values()): group for group in table["groups"]}


def test_figures_agree_with_fairlearn():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": random.choice(["f", "m"], 900), "race": random.choice(["a", "b", "c"], 900)})
    frame["outcome"] = (random.random(900) < 0.4).astype(int)
    frame["decision"] = (random.random(900) < 0.2 + 0.4 * frame.outcome + 0.2 * (frame.sex == "m")).astype(int)
    names = ["selection_rate", "true_positive_rate", "false_positive_rate", "false_negative_rate"]
    functions = {name: getattr(metrics, name) for name in names} | {"error_rate": zero_one_loss}
    found = audit(frame, "--outcome", "outcome", "--json", sensitive="sex,race").json
    assert [table["columns"] for table in found["tables"]] == [["sex"], ["race"], ["sex", "race"]]
    for table in found["tables"]:
        theirs = metrics.MetricFrame(
            metrics=functions, y_true=frame.outcome, y_pred=frame.decision, sensitive_features=frame[table["columns"]]
        )
        np.testing.assert_allclose(pd.DataFrame(table["groups"])[list(functions)], theirs.by_group, rtol=1e-12)
        np.testing.assert_allclose([found["overall"][name] for name in functions], theirs.overall, rtol=1e-12)
        ratios = theirs.ratio()[["selection_rate", "true_positive_rate"]]
        np.testing.assert_allclose([table["parity_ratio"], table["opportunity_ratio"]], ratios, rtol=1e-12)


def test_a_blank_group_is_shown_apart():
    decisions = {"group": ["A", "A", "B", "B", None], "decision": [1, 1, 1, 0, 1]}
    (table,) = audit(decisions, "--json").json["tables"]
    assert {name: group["selection_rate"] for name, group in by_name(table).items()} == {"A": 1.0, "B": 0.5}
    assert (table["parity_ratio"], table["unknown"]["rows"]) == (0.5, 1)
    assert "(unknown)" in audit(decisions).out


def test_a_tiny_group_is_marked_and_its_interval_is_wide():
    decisions = {"group": ["A"] * 40 + ["B"] + ["C"] * 40, "decision": [1, 0] * 20 + [0] + [1, 0, 0, 0] * 10}
    (table,) = audit(decisions, "--json").json["tables"]
    groups = by_name(table)
    assert [group["too_small"] for group in groups.values()] == [False, True, False]
    assert groups["B"]["selection_rate_interval"] == pytest.approx([0, 0.793], abs=5e-4)
    assert (table["parity_ratio"], table["without_small_groups"]["parity_ratio"]) == (0, 0.5)
    printed = audit(decisions).out
    assert printed.index("\nC ") < printed.index("Too small to rely on\n  B ")
    assert "fair" not in printed.lower()


def test_one_group_or_nobody_selected_gives_no_ratio():
    assert audit({"group": ["A", "A"], "decision": [1, 0]}, "--json").json["tables"][0]["parity_ratio"] is None
    assert "no ratio" in audit({"group": ["A", "B", None], "decision": [0, 0, 1]}).out
    assert "no ratio" in audit({"group": [None, None], "decision": [0, 1]}).out


def test_groups_and_labels_match_as_the_reader_matches_them():
    table = {"Group": [" a", "A", "b", "B"], "decision": [1.0, 0.0, 1.0, 1.0], "outcome": [True, True, False, True]}
    found = audit(table, "--outcome", "OUTCOME", "--json").json
    assert [group["true_positive_rate"] for group in found["tables"][0]["groups"]] == [0.5, 1.0]


def test_rows_with_no_decision_or_outcome_are_counted():
    table = {"group": list("AABB"), "decision": [1, None, 0, 1], "outcome": [1, 1, None, 0]}
    found = audit(table, "--outcome", "outcome", "--json").json
    assert (found["rows"], found["overall"]["error_rate"], len(found["warnings"])) == (3, 0.5, 2)
    assert by_name(found["tables"][0])["B"]["true_positive_rate"] is None


@pytest.mark.parametrize("labels", [["good", "bad"], [2, 1]])
def test_an_outcome_with_other_labels_needs_its_own_positive(labels):
    table = {"group": list("AABB"), "decision": [1, 0, 1, 0], "outcome": labels * 2}
    assert "--outcome-positive" in audit(table, "--outcome", "outcome", code=3).err
    found = audit(table, "--outcome", "outcome", "--outcome-positive", labels[0], "--json").json
    assert found["overall"]["error_rate"] == 0


def test_bad_questions():
    table = {"group": list("AB"), "decision": ["yes", "no"]}
    assert "occurs nowhere in column 'decision'. Its labels: 'no', 'yes'" in audit(table, positive="hired", code=3).err
    assert "named twice" in audit(table, positive="yes", sensitive="Decision", code=2).err
    assert "needs --outcome" in audit(table, "--outcome-positive", "1", code=2).err
    assert "'group'" in audit(table, sensitive="gruop", code=3).err
    assert "bands" in audit({"group": range(1001), "decision": 1}, code=3).err


def test_a_file_with_no_header_on_standard_input():
    settings = ["--set", "data.read.columns=[age,decision]", "--set", "data.read.missing=['?']", "--json"]
    options = ["--decision", "decision", "--positive", "y", "--sensitive", "age", *settings]
    (table,) = run("audit", "-", *options, stdin="10, y\n9, n\n9, y\n?, n\n").json["tables"]
    assert (list(by_name(table)), table["unknown"]["rows"]) == (["9", "10"], 1)
