"""A scorecard in bands shows the same points everywhere."""

import numpy as np
import pandas as pd
import pytest
from command_line import predict, run, train

from linfit.model.effects import additive_terms, as_shown, effect_at, starting_value
from linfit.model.storage import load
from linfit.training import fit as fitting

pytestmark = pytest.mark.usefixtures("folder")

KEYS = {"decision": {"positive": "bad", "threshold": 0.3}, "points": {}}
BANDS = {"shape": "bands", "interactions": 0}


def loans(levels=4, rows=1500):
    rng = np.random.default_rng(0)
    x, z, kind = rng.normal(size=rows), rng.normal(size=rows), rng.integers(levels, size=rows)
    bad = x + z + 2 * (kind % 4 == 0) + rng.logistic(size=rows) > 1.5
    table = pd.DataFrame({"x": x, "z": z, "kind": [f"k{k}" for k in kind], "y": np.where(bad, "bad", "good")})
    table.loc[::15, "x"], table.loc[::17, "kind"] = None, None
    return table


@pytest.mark.parametrize("levels", [4, 30])
def test_the_card_the_terms_and_the_reasons_agree(levels, monkeypatch):
    table = loans(levels)
    train(table, "AdditiveClassifier", BANDS, **KEYS)
    terms = run("explain", "--format", "csv").frame.set_index("term").points
    assert f"The score is {terms['(intercept)']:.0f} for the average row" in run("explain").out
    predictor = as_shown(load("model.pkl").predictor)
    (output,) = predictor.pooled.outputs
    missing = effect_at(additive_terms(output)["x"], predictor.encoder.features["x"], {}, np.empty(0))[-1]
    assert (starting_value(output), missing) == (terms["(intercept)"], terms["x is missing"])
    written = predict(table, "--reasons", 3).frame
    effects = written.filter(like="effect_")
    assert set(effects.stack().dropna()) <= set(terms)
    assert list(terms["(intercept)"] + effects.sum(axis=1)) == list(written.score)
    assert abs(written.score.mean() - terms["(intercept)"]) <= 1.5
    monkeypatch.setattr(fitting, "as_card", lambda fit, *_: fit)
    train(table, "AdditiveClassifier", BANDS, **KEYS)
    assert list(predict(table).frame.score) == list(written.score)


def test_an_edited_card_shows_the_points_that_were_typed():
    train(loans(), "AdditiveClassifier", BANDS, **KEYS)
    terms = run("explain", "--format", "csv").frame
    terms.loc[terms.term == "kind == k0", "points"] = -123
    terms.to_csv("agreed.csv", index=False)
    run("edit", "model.pkl", "agreed.csv", "-o", "agreed.pkl")
    card = " ".join(run("explain", "agreed.pkl").out.split())
    assert f"The score starts at {terms.points[0]:.0f}, plus:" in card
    assert "k0 -123" in card


@pytest.mark.parametrize(("odds", "threshold"), [(4, 0.2), (1, 0.5), (6, 0.25), (18, 0.1)])
def test_a_score_on_the_threshold_always_gets_the_positive_class(odds, threshold):
    table, points = loans(), {"odds": odds, "double": 3}
    train(table, "AdditiveClassifier", BANDS, decision={"positive": "bad", "threshold": threshold}, points=points)
    last, written = round(600 + 3 * np.log2((1 / threshold - 1) / odds)), predict(table).frame
    assert (written.score == last).any()
    assert list(written.prediction == "bad") == list(written.score <= last)
    run("export", "model.pkl", "--verify", "data.csv")
