import hashlib
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import predict, run, train

import linfit
from linfit.evaluation.diagnostics import RowSample
from linfit.models.base.frame import Column, Frame
from linfit.reporting.diagnostics import calibration_points
from linfit.text import figure

pytestmark = pytest.mark.usefixtures("folder")

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, data="data.csv", *options):
        super().__init__()
        self.tags, self.addresses, self.texts, self.rows = set(), [], [], []
        run("report", "model.pkl", data, "-o", "report.html", *options)
        self.feed(Path("report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.rows += [[]] * (tag == "tr")
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)
        if self.rows and self.lasttag in ("td", "th") and text.strip():
            self.rows[-1].append(text)


def test_a_classifiers_page_is_whole_offline_and_keeps_names_as_text():
    x = np.arange(80) % 9
    table = {HOSTILE: x, "sex": ["<img src=x>", "m"] * 40, "y": np.where(x + np.arange(80) % 4 > 5, "</td>&", "no")}
    train(table, "DemographicParityClassifier", {"sensitive_cols": ["sex"], "covariance_threshold": None})
    page = Page()
    assert "script" not in page.tags
    assert [address[:18] for address in page.addresses] == ["data:image/svg+xml"] * 2
    scores = run("evaluate", "model.pkl", "data.csv", "--json").json
    figures = [figure(scores[side]["log_loss"]) for side in ("metrics", "baseline")]
    digest = hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()
    assert {HOSTILE, "<img src=x>", "</td>&", "Group rates", "Calibration", digest, *figures} <= set(page.texts)
    assert any("estimator: DemographicParityClassifier" in text for text in page.texts)


def test_many_groups_are_cut_short_and_said_to_be():
    rows = np.arange(30 * 30)
    train({"x": rows % 7, "g": rows // 30, "y": rows % 7 * 2}, "ImbalancedLinearRegression", by=["g"])
    assert any(text.startswith("The tables of 8 more groups are not shown.") for text in Page().texts)


def test_a_failed_report_keeps_the_old_page(folder):
    train({"x": [1, 2, 3], "y": [1, 2, 4]}, "LowessRegression")
    assert "Along x" in Page().texts
    before = Path("report.html").read_bytes()
    (folder / "unscored.csv").write_text("x,y\n1,\n")
    assert "no rows" in run("report", "model.pkl", "unscored.csv", "-o", "report.html", code=3).err
    assert Path("report.html").read_bytes() == before
    assert ".html" in run("report", "model.pkl", "data.csv", "-o", "report.pdf", code=2).err


def test_the_sample_is_bounded_even_and_independent_of_the_batches():
    def sampled(batches):
        sample = RowSample()
        for targets in np.array_split(np.arange(200_000.0), batches):
            sample.add(Frame({"y": Column("number", targets)}, len(targets)))
        return sample.frame()["y"].values

    assert len(sampled(1)) == 50_000
    assert sampled(1).mean() == pytest.approx(100_000, rel=0.01)
    np.testing.assert_array_equal(sampled(1), sampled(7))


def test_calibration_bins_keep_ties_together_and_use_the_weights():
    points = calibration_points(np.array([0.2, 0.2, 0.9]), np.array([True, False, True]), np.array([1.0, 3.0, 1.0]))
    np.testing.assert_allclose(points, [[0.2, 0.9], [0.25, 1.0]])


def applicants(rows=900):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows).round(2), "sex": rng.choice(["f", "m", None], rows)})
    table["age"], table["shift"] = rng.integers(18, 80, rows), np.where(table.sex == "f", "day", "night")
    return table.assign(y=np.where(table.x + (table["shift"] == "day") + rng.normal(size=rows) > 1, "bad", "good"))


def test_the_page_holds_the_decisions_and_the_same_audit_as_the_command(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    table = applicants()
    train(table, "LogisticRegression", data={"exclude": ["sex"]}, decision={"positive": "bad", "threshold": 0.2})
    # Each file is a batch, with levels of its own.
    Path("parts").mkdir()
    for index, (_, part) in enumerate(table.groupby("sex", dropna=False)):
        part.to_csv(f"parts/{index}.csv", index=False)
    groups = ["--sensitive", "sex,age", "--bands", "age=25,78", "--positive", "good"]
    page = Page("parts", *groups)
    decided = table.assign(said=predict(table).frame.prediction)
    counts = pd.crosstab(decided.y, decided.said)
    assert ["Truly bad", *map(str, [*counts.loc["bad"], counts.loc["bad"].sum()])] in page.rows
    decided.to_csv("decided.csv", index=False)
    printed = run("audit", "decided.csv", "--decision", "said", *groups).out.splitlines()
    rows = [re.split(r"\s{2,}", line.strip()) for line in printed if re.search(r"\d  +[\d.<>]+% ", line)]
    assert len(rows) == 3 + 3 + 7
    assert [row for row in rows if row not in page.rows] == []
    assert {"The model itself uses age.", "shift"} <= set(page.texts)
    assert any(text.startswith("The model sees sex through shift == day") for text in page.texts)


def test_a_sensitive_measurement_is_left_out_with_advice():
    params = {"sensitive_cols": ["age", "shift"], "covariance_threshold": None}
    train(applicants(), "DemographicParityClassifier", params)
    texts = Page().texts
    assert "Selection by shift" in texts
    assert any("--bands age=" in text for text in texts)
    assert "Selection by age × shift" in Page("data.csv", "--bands", "age=40").texts


@pytest.mark.parametrize("rows", [2000, 300_000])
def test_actual_against_expected_is_weighted_by_exposure(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.sort(rng.random(rows)), "area": rng.choice(["a", "b"], rows), "t": rng.random(rows)})
    table["y"] = rng.poisson(table.t * np.exp(2 * table.x))
    train(table[:: rows // 1000], "LinearRegression", {"loss": "poisson"}, {"exposure": "t"})
    table.to_parquet("test.parquet")
    table["expected"] = table.t * linfit.load("model.pkl").predict(table)
    ranked = table.iloc[(table.expected / table.t).argsort()]
    page = Page("test.parquet")
    for label, band in [("b", table[table.area == "b"]), ("10", ranked[ranked.t.cumsum() > 0.9 * table.t.sum()])]:
        (row,) = [row for row in page.rows if row[0].removesuffix(" *") == label]
        totals = band[["t", "y", "expected"]].sum()
        figures = [totals.t, totals.y / totals.t, totals.expected / totals.t]
        assert [float(cell.replace(",", "")) for cell in row[1:]] == pytest.approx(figures, rel=0.015)


def test_edits_and_drift_lead_the_page():
    table = applicants()
    train(table, "LogisticRegression")
    model = linfit.load("model.pkl")
    record = replace(model.record, edits=((HOSTILE, "1", "2"),), train=None)
    replace(model, predictor=replace(model.predictor, edited=True), record=record).save("model.pkl")
    table.assign(x=table.x + 2).to_csv("later.csv", index=False)
    page = Page("later.csv")
    assert [HOSTILE, "1", "2"] in page.rows
    assert "Large in x." in page.texts
    assert any(text.startswith("The table was edited by hand: 1 change") for text in page.texts)
