import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import explanation, predict, run, train
from handmade_models import fit_of, rule, save_model, save_with
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from samples import add_up, shops

from linfit.models.base.decisions import Decision, Points
from linfit.models.base.terms import Term

pytestmark = pytest.mark.usefixtures("folder")

LEVELS = ["a", "b, c", 'say "d"', "(missing)", "e *"]
COLUMNS = {"x": "number", "day": "date", "kind": LEVELS, "idle": "number"}


@pytest.fixture(autouse=True)
def narrow(monkeypatch, same_width_everywhere):
    monkeypatch.setenv("COLUMNS", "80")


def save(fit, columns=COLUMNS, **options):
    model = save_model(columns, fit, ranges={"x": [-5, 50], "day": [19000, 19400]}, **options)
    save_with(model, form="additive")


def number(text):
    """A printed figure, value or date. A factor is read as its logarithm, so that factors add up too."""
    if re.match(r"\d{4}-\d\d-", text):
        return (pd.Timestamp(text) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return np.log(number(text[1:])) if text[0] == "×" else float(text.replace(",", ""))


def read_table(text, output=0):
    """The starting value, and each heading's (label, effect) pairs."""
    headline, *tables, _ = text.split("\n\n")
    base = re.search(r"(?:is|are|starts at) ([-\d]\S*?)(?:, plus| (?:\(\S+\) )?for)", headline.replace("\n", " "))
    base = base and (np.log(number(base[1])) if headline.endswith("times:") else number(base[1]))
    sections = {}
    for line in "\n".join(tables).splitlines():
        label, *cells = re.split("  +", line.strip())
        if label == "Average row":
            base = number(cells[output])
        elif not line.startswith(" "):
            lines = sections[label] = []
        elif not cells:
            lines[-1][0] += f" {label}"
        elif sections:
            lines.append([label, number(cells[output])])
    return base, sections


def effect_of_level(lines, level):
    for label, effect in lines:
        names = next(csv.reader([label.removesuffix(" *")], skipinitialspace=True))
        if level in names and label != "(missing)":
            return effect
    return next((effect for label, effect in lines if label.endswith(" *")), 0.0)


def effect_of_number(lines, x):
    knots, slopes = [], {}
    for label, effect in lines:
        if found := re.fullmatch(r"each (\S+)(?: days)? (\w+)", label):
            slopes[found[2] in ("more", "later")] = effect / number(found[1])
        elif found := re.fullmatch(r"(just )?(?:over|after) (.+?)(?:, up to (.+))?", label):
            knots += [(np.nextafter(number(found[2]), np.inf), effect)]
            knots += [(number(found[3]), effect)] if found[3] else []
        elif label == "any value":
            return effect
        elif label != "(missing)":
            knots.append((number(label.split(" or ")[0]), effect))
    places, effects = zip(*knots, strict=True)
    beyond = slopes.get(False, 0) * max(places[0] - x, 0) + slopes.get(True, 0) * max(x - places[-1], 0)
    return np.interp(x, places, effects) + beyond


def meets(phrase, row):
    if found := re.fullmatch(r"(\S+) < (\S+) <= (\S+)", phrase):
        return meets(f"{found[2]} > {found[1]}", row) and meets(f"{found[2]} <= {found[3]}", row)
    name, op, bound = phrase.split(" ", 2)
    if op == "is" or pd.isna(row[name]):
        return op == "is" and pd.isna(row[name]) == (bound == "missing")
    if op in ("==", "!="):
        return (row[name] == bound) == (op == "==")
    if op == "not":
        return row[name] not in bound.removeprefix("in (").removesuffix(")").split(", ")
    return (number(str(row[name])) <= number(bound)) == (op == "<=")


def by_hand(text, row, levels, output=0):
    """A row's sum, from the printed text alone, and how many figures went into it."""
    base, sections = read_table(text, output)
    parts = [base]
    for name, lines in sections.items():
        if name == "And where these hold:":
            parts += [effect for label, effect in lines if all(meets(part, row) for part in label.split(" AND "))]
        elif lines and pd.isna(row[name]):
            parts.append(dict(lines)["(missing)"])
        elif name in levels:
            parts.append(effect_of_level(lines, row[name]))
        elif lines:
            parts.append(effect_of_number(lines, number(str(row[name]))))
    return sum(parts), len(parts)


def random_terms(rng):
    """Any mixture of steps and slopes, as an edit could leave them, with means that are no longer right."""

    def size():
        return float(rng.normal() * 10)

    terms = [rule(size(), ("kind", op, str(rng.choice(LEVELS)))) for op in rng.choice(["==", "!="], rng.integers(4))]
    terms += [rule(size(), (name, "is missing")) for name in ("x", "kind") if rng.random() < 0.5]
    for name, cuts in {"x": [0.0, 0.5, 7.0, 40.0], "day": [19010.0, 19200.5, 19300.0]}.items():
        for _ in range(rng.integers(4)):
            low, high = sorted(rng.choice(cuts, 2, replace=False).tolist())
            tests = [[(name, ">", low)], [(name, "<=", high)], [(name, ">", low), (name, "<=", high)]][rng.integers(3)]
            rate = size() / 100
            terms += [rule(size(), *tests)] if rng.random() < 0.5 else [rule(rate, *tests, column=name)]
            terms += [rule(-rate * low, *tests)] if terms[-1].column else []
    terms += [rule(size(), ("x", ">", 3.0), ("kind", "!=", "a"))] * rng.integers(2)
    return [Term(size()), *(replace(term, mean=size()) for term in terms)]


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), outputs=st.integers(1, 3))
def test_the_printed_table_of_any_terms_adds_up(seed, outputs):
    rng = np.random.default_rng(seed)
    names = ["q0.1", "q0.5", "q0.9"][:outputs]
    save(fit_of({name: random_terms(rng) for name in names}, "sorted" if outputs > 1 else "identity"))
    text, explained = run("explain", "--precision", 5).out, explanation()
    unit = 10.0 ** -len(re.search(r"(?:is|Average row) +\S+?\.(\d+)", text)[1])
    for _ in range(12):
        row = {
            "x": rng.choice([None, -5, 0, 0.25, 0.5, 3, 7, 8, 40, 50]),
            "day": rng.choice([None, "2022-01-08", "2022-01-18", "2022-07-27 12:00:00", "2022-09-01", "2023-02-12"]),
            "kind": rng.choice([None, "new", *LEVELS]),
        }
        for index, name in enumerate(names):
            total, figures = by_hand(text, row, ["kind"], index)
            assert total == approx(add_up(explained, row, name if outputs > 1 else None), abs=figures * unit), (
                f"{row}\n{text}"
            )


def test_a_small_table_in_full():
    ramp = [rule(20.0, ("x", ">", 0.0), ("x", "<=", 10.0), column="x"), rule(200.0, ("x", ">", 10.0), mean=80.0)]
    levels = [rule(50.0, ("kind", "==", level)) for level in ("a", "b, c")]
    terms = [Term(1000.0), *ramp, *levels, rule(-7.0, ("x", ">", 5.0), ("kind", "==", "a"), support=0.3)]
    save(fit_of(terms), {"x": "number", "kind": ["a", "b, c", "d"], "idle": "number"}, fill={"x": 1.0, "kind": "a"})
    assert run("explain").out.splitlines() == [
        "y is 1,080 for the average row, plus:",
        "",
        "x             Effect",
        "  0 or less      -80",
        "  10 or more    +120",
        "kind",
        "  d *              0",
        '  a, "b, c"      +50',
        "",
        "And where these hold:  Effect  Rows",
        "  x > 5 AND kind == a      -7   30%",
        "",
        "Straight lines join the listed values; Rows counts from the line above.",
        "A level that is not listed takes the line with a *.",
        "Not used, as it adds nothing: idle.",
    ]
    assert "| **kind** |" in run("explain", "--format", "markdown").out
    assert list(read_table(run("explain", "--interactions").out)[1]) == ["And where these hold:"]
    assert "Not shown: 2 of the columns and rules" in run("explain", "--top", 1).out
    top = json.loads(run("explain", "--top", 1, "--format", "json").out)["terms"]
    assert {term["term"] for term in top} == {"(intercept)", "x, where 0 < x <= 10", "x > 10"}


def test_each_group_has_its_table_and_a_constant_says_so():
    groups = {("York",): fit_of([Term(-1.0), rule(1.0, ("x", ">", 1.0))], "logistic")}
    columns = {"x": "number", "town": ["York"]}
    save(fit_of([Term(0.0)], "logistic"), columns, classes=["no", "yes"], by=["town"], groups=groups)
    text = " ".join(run("explain").out.split())
    assert "town = York: The log-odds that y is yes are -1.00 (26.9%) for the average row, plus:" in text
    assert re.search(r"pooled: The log-odds that y is yes are 0\S* \(50.0%\) for every row.", text)


@pytest.mark.parametrize("size", [1e-30, 1e-4, 1e30])
def test_effects_of_any_size_keep_their_digits(size):
    save(fit_of([Term(7 * size), rule(1.23 * size, ("x", ">", 1.0))]))
    assert by_hand(run("explain").out, {"x": 2}, [])[0] == approx(8.23 * size, rel=1e-9, abs=0)


def scorecard(form, whole):
    points = Points(600, 50, 20, bad=1)
    terms = [rule(0.7, ("x", ">", 7.0), mean=0.2), rule(0.4, ("x", ">", 40.0), mean=0.05)]
    terms += [rule(-0.3, ("kind", "==", "a"), mean=-0.1), rule(0.5, ("x", ">", 3.0), ("kind", "!=", "a"))]
    fit = fit_of([Term(-1.9), *terms] if whole else terms, "logistic")
    model = save_model({"x": "number", "kind": LEVELS}, points.rounded(fit) if whole else fit, classes=["ok", "bad"])
    save_with(model, form=form, points=points, decision=Decision(1, 0.2), edited=True)
    rows = pd.DataFrame({"x": [0, 5, 8, 50, None] * 2, "kind": ["a"] * 5 + ["e *"] * 5})
    return rows.join(predict(rows).frame)


@pytest.mark.parametrize("whole", [True, False])
def test_points_add_up_to_the_score(whole):
    rows = scorecard("additive", whole)
    text, explained = run("explain").out, explanation()
    in_points = explained | {"terms": [term | {"coefficient": term["points"]} for term in explained["terms"]]}
    for _, row in rows.iterrows():
        assert by_hand(text, row, ["kind"])[0] == approx(row.score, abs=0 if whole else 0.2)
        assert add_up(in_points, row) == approx(row.score)
    assert list(run("explain", "--format", "csv").frame.points) == approx([t["points"] for t in explained["terms"]])


@pytest.mark.parametrize("form", ["additive", "rules"])
def test_the_notes_give_the_threshold_in_points_and_say_that_the_model_was_edited(form):
    rows = scorecard(form, whole=True)
    text = " ".join(run("explain", "--plot", "plot.svg").out.split())
    assert "The prediction is bad where its probability is at least 0.2: a score of 527 or less." in text
    assert list(rows.prediction == "bad") == list(rows.score <= 527)
    assert all(words in text for words in ("Points", "50 to 1 against y being bad", "This model was edited"))
    assert "adds to the score" in Path("plot.svg").read_text("utf-8")


@pytest.mark.parametrize("form", ["additive", "rules"])
def test_bounds_and_lines_that_were_never_measured(form):
    added = [rule(2.0, ("x", ">", 1.0), *more, support=None) for more in ([], [("kind", "==", "a")])]
    model = save_model(COLUMNS, fit_of([Term(1.0), *added]))
    save_with(model, form=form, clip=(0.0, 4.5))
    text = run("explain", "--plot", "plot.svg").out
    assert "A prediction below 0 or above 4.5 is moved to that bound." in text
    assert text.count("n/a") == (4 if form == "rules" else 0)
    assert run("explain", "--format", "json", "--precision", 2).json["clip"] == {"min": 0, "max": 4.5}


TRAINED = [
    ("AdditiveRegression", {}),
    ("AdditiveRegression", {"shape": "bands"}),
    ("AdditiveRegression", {"loss": "quantile", "quantile": [0.2, 0.8]}),
    ("AdditiveRegression", {"loss": "gamma"}),
    ("AdditiveClassifier", {}),
]


@pytest.mark.parametrize(("estimator", "params"), TRAINED)
@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_the_printed_table_of_a_trained_model_adds_up(estimator, params, seed):
    target, other = ("won", "y") if "Classifier" in estimator else ("y", "won")
    table = shops(500, seed).assign(y=lambda rows: rows.y + 10)
    train(table, estimator, params, {"target": target, "exclude": [other]})
    text, rows = run("explain").out, shops(25, seed + 1).replace("St. Mary's", "Hull")
    decimals = len(re.search(r"  [-+×][\d,]+\.?(\d*)", text)[1])
    predicted = predict(rows).frame
    sums = np.log(predicted[["p_yes"]] / predicted[["p_no"]].to_numpy()) if target == "won" else predicted
    sums = np.log(sums) if params.get("loss") == "gamma" else sums
    for (_, row), expected in zip(rows.iterrows(), sums.to_numpy(), strict=True):
        totals, figures = zip(*(by_hand(text, row, ["town", "garage"], k) for k in range(len(expected))), strict=True)
        assert sorted(totals) == approx(expected, abs=max(figures) * 10.0**-decimals / (1 if "×" in text else 2))


def test_shares_order_and_the_average_row_are_those_of_training():
    table = shops(500)
    params = {"cuts": {"price": [3, 6]}, "shape": "bands", "interactions": 0}
    train(table, "AdditiveRegression", params, {"exclude": ["won"]})
    text = run("explain").out
    base, sections = read_table(text)
    assert base == approx(table.y.mean(), abs=0.05)
    assert next(iter(sections)) == "price"
    assert re.search(rf"over 3, up to 6 .* {table.price.between(3, 6, 'right').mean():.0%}\n", text)
    assert re.search(rf"York .* {(table.town == 'York').mean():.0%}\n", text)
    assert re.search(rf"\(missing\) .* {table.stock.isna().mean():.0%}\n", text)
    run("report", "model.pkl", "data.csv", "-o", "report.html")
    assert "<th>price</th>" in Path("report.html").read_text("utf-8")
