import os
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from command_line import predict, run, run_process, train
from handmade_models import fit_of, rule, save_model

import linfit
from linfit.model.effects import additive_terms, effect_of
from linfit.models.base.encoder import Feature, learn_features
from linfit.models.base.frame import Column, Frame
from linfit.models.base.terms import Term
from linfit.reporting.plots import save_effect_plot

pytestmark = pytest.mark.usefixtures("folder")


def plotted():
    """The texts in the SVG, and the notes."""
    notes = " ".join(note.text for note in save_effect_plot(linfit.load("model.pkl"), Path("plot.svg")))
    return [node.text for node in ElementTree.parse("plot.svg").iter() if node.tag.endswith("text")], notes


def test_effects_and_the_mean_add_up_to_the_prediction():
    table = {"x": [1, 2, None, 4, 9, 3, None], "c": list("abaabab"), "y": [1, 5, 2, 7, 9, 4, 0]}
    train(table, "ImbalancedLinearRegression")
    model = linfit.load("model.pkl")
    assert model.predictor.encoder.features["x"].range == (1, 9)
    terms, fill = additive_terms(model.predictor.pooled.outputs[0]), model.predictor.fill
    x = effect_of(terms["x"], Feature("x", "number", has_missing=True, range=(1, 9)), fill)
    c = effect_of(terms["c"], Feature("c", "categorical", levels=("a", "b")), fill)
    expected = predict({"x": [1, 9, None], "c": list("abb")}).frame.prediction
    np.testing.assert_allclose(np.mean(table["y"]) + np.array([*x.y, x.missing]) + c.y[[0, 1, 1]], expected)


def test_steps_lie_on_the_cut_points():
    terms = [rule(2.0, ("x", ">", 1.0), ("x", "<=", 3.0)), rule(7.0, ("x", "is missing"))]
    effect = effect_of(terms, Feature("x", "number", has_missing=True, range=(0, 5)), {})
    assert effect.x == pytest.approx([0, 1, 1, 3, 3, 5])
    assert (effect.y.tolist(), effect.missing) == ([0, 0, 2, 2, 0, 0], 7)


def test_ranges_are_found_out_of_core():
    frames = [Frame({"x": Column("number", np.array(x))}, 3) for x in ([1.0, 5.0, np.nan], [-2.0, 0.0, 3.0])]
    source = SimpleNamespace(rows=6, map=lambda function: map(function, frames))
    assert learn_features(source, {"x": "number"})["x"].range == (-2, 5)


def test_a_large_model_shows_what_matters_most_and_says_what_it_leaves_out():
    levels, stores = [f"item {k}" for k in range(1000)], [f"s{k}" for k in range(500)]
    terms = [Term(1.0, column=f"x{k}", importance=k) for k in range(300)]
    terms += [rule(k + 1.0, ("item", "==", level), importance=10) for k, level in enumerate(levels)]
    terms += [rule(1.0, ("x1", ">", 0.0), ("x2", ">", 0.0))]
    columns = {f"x{k}": "number" for k in range(300)} | {"item": levels, "store": stores}
    groups = {(store,): fit_of([Term(1.0)]) for store in stores}
    fill = {f"x{k}": 0.0 for k in range(300)} | {"item": "item 0"}
    save_model(columns, fit_of(terms), by=["store"], groups=groups, fill=fill)
    texts, notes = plotted()
    assert [text for text in texts if text in columns] == ["item", *(f"x{k}" for k in range(299, 288, -1))]
    assert "985 more levels not shown" in texts
    assert all(part in notes for part in ("1 rule over several", "12 most important of 301", "500 groups"))


def test_names_are_text_and_dates_are_dates():
    names = {"$\\oops{$ <b>": "date", "c": ["$x_1$", "a\x1b"]}
    terms = [rule(1.0, ("$\\oops{$ <b>", "<=", 19000.0)), rule(1.0, ("c", "==", "$x_1$"))]
    save_model(names, fit_of({"_a": terms, "$b$": terms}, "sorted"), ranges={"$\\oops{$ <b>": [18000, 20000]})
    assert {"$\\oops{$ <b>", "$x_1$", "a\\x1b", "_a", "$b$", "2022", "missing", "(missing)"} <= set(plotted()[0])


def test_placeholder_dates_at_the_ends_of_the_calendar():
    train({"day": ["0001-01-01", "2020-01-01", "9999-12-31"] * 9, "y": [1, 3, 9] * 9}, "LinearRuleRegression")
    assert "day" in plotted()[0]


def test_a_model_with_no_terms_says_so():
    save_model({"x": "number"}, fit_of([Term(1.0)]))
    assert "no effect to draw" in plotted()[1]


def test_formats():
    train({"x": [1, 2, 3, 5], "y": [1, 2, 4, 3]}, "LowessRegression")
    run("explain", "--plot", "plot.PDF")
    assert Path("plot.PDF").read_bytes().startswith(b"%PDF")
    assert ".png, .svg or .pdf" in run("explain", "--plot", "plot.jpg", code=2).err
    assert not Path("plot.jpg").exists()


def test_other_scripts_and_an_unusable_home_make_no_noise(folder):
    save_model({"価格 मूल्य": "number"}, fit_of([Term(1.0, column="価格 मूल्य")]))
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "model.pkl"), "TMPDIR": str(folder)}
    assert not run_process("explain", "--plot", "plot.png", env=environment).err
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
