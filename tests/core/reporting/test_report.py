import hashlib
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from command_line import run, train

from linfit.evaluation.baselines import Predicted
from linfit.evaluation.metrics import Scored
from linfit.reporting.diagnostics import RowSample, calibration_points
from linfit.text import figure

pytestmark = pytest.mark.usefixtures("folder")

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, data="data.csv"):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        run("report", "model.pkl", data, "-o", "report.html")
        self.feed(Path("report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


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
            sample.add(Scored(targets, np.ones(len(targets)), Predicted(targets[:, None]), None, {}, None, {}))
        return sample.columns()[0]

    assert len(sampled(1)) == 50_000
    assert sampled(1).mean() == pytest.approx(100_000, rel=0.01)
    np.testing.assert_array_equal(sampled(1), sampled(7))


def test_calibration_bins_keep_ties_together_and_use_the_weights():
    points = calibration_points(np.array([0.2, 0.2, 0.9]), np.array([True, False, True]), np.array([1.0, 3.0, 1.0]))
    np.testing.assert_allclose(points, [[0.2, 0.9], [0.25, 1.0]])
