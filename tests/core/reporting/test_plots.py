import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from command_line import predict, run, run_process, train
from handmade_models import fit_of, rule, save_model
from samples import FORMAT_1, in_parts, shops

import linfit
from linfit.model.effects import additive_terms, effect_of, interactions_of, whole_terms
from linfit.models.base.distribution import Distribution
from linfit.models.base.encoder import Feature, learn_features
from linfit.models.base.terms import Margin, Term

pytestmark = pytest.mark.usefixtures("folder")


def plotted():
    """The texts in the SVG, and the notes."""
    notes = run("explain", "--plot", "plot.svg").err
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
    source = in_parts([1.0, 5.0, np.nan, -2.0, 0.0, 3.0], 2)
    assert learn_features(source, {"x": "number"})["x"].range == (-2, 5)


def test_an_effect_is_the_mean_prediction_with_the_column_set_to_each_value():
    table = shops(400).assign(w=lambda rows: 1 + rows.index % 3)
    train(table, "LinearRuleRegression", {"lambda0": 0.002, "lambda1": 0.001}, {"exclude": ["won"], "weight": "w"})
    model = linfit.load("model.pkl")
    predictor, output = model.predictor, model.predictor.pooled.outputs[0]
    assert {"town", "price"} <= {name for term in interactions_of(output) for name in term.columns}
    for name in ("town", "price"):
        feature = predictor.encoder.features[name]
        effect = effect_of(whole_terms(output)[name], feature, predictor.fill, predictor.pooled.distributions[name])
        means = {x: np.average(model.predict(table.assign(**{name: x})), weights=table.w) for x in {*table[name]}}
        dependence = table[name].map(means) - np.average(table[name].map(means), weights=table.w)
        if name == "town":
            drawn = table.town.map(dict(zip(effect.x, effect.y, strict=True)))
        else:
            drawn = np.interp(table.price, effect.x, effect.y)
        np.testing.assert_allclose(drawn, dependence, atol=1e-9)
        assert effect.importance == pytest.approx(np.average(dependence**2, weights=table.w) ** 0.5, rel=0.1)


def test_without_saved_averages_the_supports_give_them():
    alone = rule(1.0, ("x", ">", 0.0), support=0.2)
    both = rule(10.0, ("x", ">", 0.0), ("c", "==", "a"), support=0.12)
    terms = whole_terms(fit_of([alone, both]).outputs[0])
    assert [term.coefficient for term in (*terms["x"], *terms["c"])] == pytest.approx([1, 6, 2])


@pytest.mark.parametrize("name", ["linear-rules", "quantile", "one-against-one"])
def test_files_of_format_1_plot_every_column_in_use(name):
    shutil.copy(FORMAT_1 / f"{name}.pkl", "model.pkl")
    texts, notes = plotted()
    assert set(linfit.load("model.pkl").predictor.used) <= set(texts)
    assert ("estimates them" in notes) == (name == "linear-rules")


def test_whole_numbers_are_drawn_only_where_they_can_fall():
    terms = [rule(9.0, ("x", ">", 0.0)), Term(-9.0, column="x")]
    effect = effect_of(terms, Feature("x", "number", range=(0, 1)), {}, Distribution(whole=True))
    assert (list(effect.x), list(effect.y)) == ([0, 1], [0, 0])


def test_a_large_model_is_drawn_whole():
    levels, stores = [f"item {k}" for k in range(1000)], [f"s{k}" for k in range(20)]
    terms = [Term(1.0, column=f"x{k}", importance=k) for k in range(50)]
    terms += [rule(k + 1.0, ("item", "==", level), importance=10) for k, level in enumerate(levels)]
    columns = {f"x{k}": "number" for k in range(50)} | {"item": levels, "store": stores}
    groups = {(store,): fit_of([Term(float(k))]) for k, store in enumerate(stores)}
    fill = {f"x{k}": 0.0 for k in range(50)} | {"item": "item 0"}
    save_model(columns, fit_of(terms), by=["store"], groups=groups, fill=fill)
    texts, notes = plotted()
    assert [text for text in texts if text in columns] == ["item", *(f"x{k}" for k in range(49, -1, -1))]
    assert {"All 1,000 levels are drawn, and some named", "item 0", "item 999", *stores} <= set(texts)
    assert "47 most important of 51 columns have a panel each" in notes


def test_levels_that_the_file_does_not_name_share_a_bar():
    who = np.arange(1000) % 50
    train({"who": [f"person{k}" for k in who], "y": 100.0 * (who == 7)}, "LinearRuleRegression")
    texts = [" ".join(text.split()) for text in plotted()[0] if text]
    assert {"person7 2%", "+98", "(all others) 96%", "-2"} <= set(texts)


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


def test_the_plot_never_replaces_the_training_data():
    Path("data.svg").write_text("x,y\n1,2\n2,3\n3,5\n")
    linfit.train({"data": {"path": "data.svg", "target": "y"}, "estimator": "LADRegression"}).save("model.pkl")
    assert "was trained from" in run("explain", "--plot", "data.svg", code=2).err
    assert Path("data.svg").read_text().startswith("x,y")


def test_a_log_link_is_drawn_as_factors():
    train({"kind": list("ab") * 9, "y": [1, 4] * 9}, "LinearRegression", {"loss": "poisson"})
    texts = {text.strip() for text in plotted()[0] if text}
    assert {"×1", "×0.500", "×2.000", "What each column multiplies y by, against the average row"} <= texts


def test_a_rare_exception_to_a_large_rule_ranks_by_its_own_effect():
    margins = (Margin("rare", 0.99, 0.5), Margin("x", 0.5, 0.99))
    large = rule(10.0, ("rare", "<=", 0.0), ("x", ">", 0.0), importance=5.0, margins=margins)
    columns = dict.fromkeys(["rare", "x", "z"], "number")
    save_model(columns, fit_of([large, rule(4.0, ("z", ">", 0.0), importance=2.0)]))
    assert [text for text in plotted()[0] if text in columns] == ["x", "z", "rare"]
