from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from command_line import run, train
from pytest import approx
from samples import in_parts, shops

import linfit
from linfit.models.base.encoder import Encoder
from linfit.models.base.estimator import Problem
from linfit.models.base.terms import Fit
from linfit.training.term_statistics import measure_terms

pytestmark = pytest.mark.usefixtures("folder")


def saved():
    return linfit.load("model.pkl").predictor.pooled.distributions


def shares_in(values, cuts, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    edges = [-np.inf, *cuts, np.inf]
    return [weights[(values > a) & (values <= b)].sum() / weights.sum() for a, b in pairwise(edges)]


def measured(values, parts=1):
    source = in_parts(values, parts)
    problem = Problem(source, Encoder.learn(source, {"x": "number"}), "x")
    return measure_terms(Fit((), "identity", None, None), problem, ["x"]).distributions["x"]


def test_shares_are_of_the_weighted_training_rows():
    table = shops(900).assign(w=lambda rows: 1 + rows.index % 3)
    train(table, "LADRegression", data={"exclude": ["won"], "weight": "w"})
    stock, garage = saved()["stock"], saved()["garage"]
    for bins in (stock.deciles, stock.histogram):
        assert bins.shares == approx(shares_in(table.stock, bins.cuts, table.w))
    assert np.cumsum(stock.deciles.shares) / (1 - stock.missing) == approx(np.arange(1, 11) / 10, abs=0.025)
    assert all(round(cut, 1) == cut for cut in stock.deciles.cuts)
    assert stock.missing == approx(np.average(table.stock.isna(), weights=table.w))
    assert garage.missing == approx(np.average(table.garage.isna(), weights=table.w))
    assert garage.levels == approx(dict(table.groupby("garage").w.sum() / table.w.sum()))


@pytest.mark.parametrize(
    ("values", "shares"),
    [([0.0] * 97 + [5.0, 9.0, -1.0], [0.01, 0.97, 0.02]), ([0.0, 1.0] * 50, [0.5, 0.5]), ([3.5], [1.0])],
)
def test_a_common_value_has_a_bin_to_itself(values, shares):
    assert measured(values).deciles.shares == approx(shares)


def test_a_column_of_missing_values_alone():
    assert measured([np.nan] * 3).missing == 1


@pytest.mark.parametrize("parts", [1, 7])
def test_a_sample_of_many_rows_is_not_misled_by_their_order(parts):
    rows = np.arange(400_000)
    values = np.where(rows == 77, np.nan, rows % 8 * 1000 + rows / 1000)
    found = measured(values, parts)
    assert found.missing == approx(1 / len(rows))
    assert found.deciles.shares == approx(shares_in(values, found.deciles.cuts), abs=0.007)


def test_levels_that_the_table_does_not_show_are_counted_but_not_named():
    who = np.arange(1000) % 50
    train({"who": [f"person{k}" for k in who], "idle": 1, "y": 9.0 * (who == 7)}, "LinearRuleRegression")
    assert list(saved()) == ["who"]
    assert saved()["who"].levels == approx({"person0": 0.02, "person7": 0.02})
    assert saved()["who"].other == approx(0.96)
    assert "person0" in run("explain", "--format", "json").out
    assert b"person8" not in Path("model.pkl").read_bytes()
