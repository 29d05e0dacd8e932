"""Standard errors and intervals for the coefficients."""

import pandas as pd
import pytest
from command_line import ROOT, explanation, train
from pytest import approx

pytestmark = pytest.mark.usefixtures("folder")


def standard_errors(table, **inference):
    train(table, "LADRegression", data={"target": "foodexp"}, inference=inference)
    terms = explanation()["terms"]
    assert all(term["lower"] < term["coefficient"] < term["upper"] for term in terms)
    return [term["std_error"] for term in terms]


def test_standard_errors_match_quantreg_and_clusters_undo_copies():
    engel = pd.read_csv(ROOT / "sample_data" / "engel.csv")
    # quantreg's summary.rq(se = "boot", R = 20000) gives these.
    by_row = standard_errors(engel, resamples=400)
    assert by_row == approx([27.15, 0.0348], rel=0.12)
    copied = pd.concat([engel.assign(household=engel.index)] * 9)
    assert standard_errors(copied, resamples=100, cluster="household") == approx(by_row, rel=0.2)
    assert standard_errors(copied.drop(columns="household"), resamples=50)[1] < by_row[1] / 2
