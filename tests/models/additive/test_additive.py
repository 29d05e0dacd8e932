"""Additive tables: what they find, what they leave out, and what they promise."""

from itertools import combinations, pairwise

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from command_line import explanation, predict, train
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from samples import add_up, ratio_of, shops
from smooth_judge import row_losses

import linfit
from linfit import AdditiveClassifier, AdditiveRegression, LinfitError, LinfitWarning
from linfit.models.additive import estimators
from linfit.models.additive.effects import Lines
from linfit.models.additive.pruning import _eliminate
from linfit.models.base.terms import Condition
from linfit.training import memory

pytestmark = pytest.mark.usefixtures("folder")
seeds = st.integers(0, 10_000)
few = settings(max_examples=6)

LOSSES = {
    "squared": {},
    "imbalanced": {"loss": "imbalanced", "overestimation_punishment_factor": 4},
    "quantile": {"loss": "quantile", "quantile": 0.8},
    "poisson": {"loss": "poisson"},
    "gamma": {"loss": "gamma"},
    "tweedie": {"loss": "tweedie", "power": 1.3},
}


def uniform(seed, rows=1500, columns="abcd"):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.uniform(0, 10, (rows, len(columns))), columns=list(columns)), rng


def terms(model, output=0):
    return model.fit_.outputs[output].terms


def used(model):
    return {name for term in terms(model) for name in term.columns}


def rules(model):
    return [term for term in terms(model) if len(term.columns) > 1]


def knots(model, name, output=0):
    tests = [test for term in terms(model, output) for test in term.conditions if test.column == name]
    return sorted({test.value for test in tests if test.value is not None})


@settings(max_examples=4)
@given(seeds, st.sampled_from(["lines", "bands"]))
def test_the_table_adds_up(seed, shape):
    table = shops(400, seed).drop(columns="won")
    train(table, "AdditiveRegression", {"shape": shape})
    explained = explanation()
    rows = pd.concat([table[:20], table[:5].assign(price=table.price.max() * 3, town="unheard of")])
    assert len(explained["terms"]) > 3
    expected = [add_up(explained, row) for row in rows.to_dict("records")]
    assert predict(rows).frame.prediction.tolist() == approx(expected, rel=1e-6)


@few
@given(seeds)
def test_planted_curves_are_found_and_nothing_else(seed):
    X, rng = uniform(seed)
    truth = np.abs(X.a - 4) + 0.5 * X.b + np.sqrt(X.c)
    model = AdditiveRegression().fit(X, truth + rng.normal(0, 0.3, len(X)))
    assert np.std(model.predict(X) - truth) < 0.07
    assert min(abs(knot - 4) for knot in knots(model, "a")) < 0.3
    assert len(knots(model, "b")) == 2
    assert (used(model), rules(model)) == (set("abc"), [])
    assert model.notes_ == ["Left out, as adding nothing: d."]


@few
@given(seeds)
def test_a_planted_interaction_is_found(seed):
    X, rng = uniform(seed)
    X["kind"] = rng.choice(["x", "y", "z"], len(X))
    y = 0.4 * X.b + 3 * ((X.a > 6) & (X.kind == "y")) + rng.normal(0, 1, len(X))
    model = AdditiveRegression().fit(X, y)
    assert 1 <= len(rules(model)) <= 2
    assert max(rules(model), key=lambda term: term.importance).columns == {"a", "kind"}
    assert model.fit_.chosen["interactions"] == len(rules(model))
    assert not rules(AdditiveRegression(interactions=0).fit(X, y))


def test_strong_rules_do_not_let_in_chance_ones():
    X, rng = uniform(0, 2000, "abcdef")
    y = 3 * ((X.a > 6) & (X.b <= 4)) + 3 * ((X.c > 3) & (X.d > 7)) + rng.normal(size=len(X))
    assert {frozenset(term.columns) for term in rules(AdditiveRegression().fit(X, y))} == set(
        map(frozenset, ["ab", "cd"])
    )


def test_a_log_link_does_not_run_on_through_a_thin_tail():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"value": [*rng.uniform(0, 10, 999), 500]})
    model = AdditiveRegression(loss="poisson").fit(X, rng.poisson(np.exp(0.2 * X.value.clip(upper=10))))
    assert max(knots(model, "value")) <= 10


def test_an_interaction_with_no_main_effects_is_found():
    X, rng = uniform(0)
    truth = (X.a > 5) ^ (X.b > 5)
    model = AdditiveClassifier().fit(X, truth ^ (rng.random(len(X)) < 0.1))
    assert np.mean(model.predict(X) == truth) > 0.95


@pytest.mark.parametrize("most", [3, "auto"])
def test_rules_are_few_short_and_unlike_each_other(most):
    X, rng = uniform(0, 3000)
    model = AdditiveRegression(interactions=most).fit(X, X.a * X.b + X.c * X.d + rng.normal(size=len(X)))
    assert len(rules(model)) in (range(20, 31) if most == "auto" else [most])
    assert max(len(term.conditions) for term in rules(model)) <= 3
    holds = [X.eval(" and ".join(f"{c.column} {c.op} {c.value}" for c in term.conditions)) for term in rules(model)]
    assert max((first & second).sum() / (first | second).sum() for first, second in combinations(holds, 2)) <= 0.8


@pytest.mark.parametrize("loss", [*LOSSES, "logistic"])
@few
@given(seeds)
def test_noise_gives_an_intercept(loss, seed):
    X, rng = uniform(seed, 300)
    X["kind"] = rng.choice(list("pqrstuvw"), len(X))
    y = rng.gamma(4, size=len(X))
    model = AdditiveClassifier() if loss == "logistic" else AdditiveRegression(**LOSSES[loss])
    with pytest.warns(LinfitWarning, match="constant"):
        model.fit(X, y > 4 if loss == "logistic" else y)
    assert len(terms(model)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_many_levels_are_listed_only_if_they_matter(seed):
    X, rng = uniform(seed, 1500, "a")
    names, towns = rng.integers(400, size=len(X)), rng.integers(40, size=len(X))
    X["name"], X["town"] = [f"n{k}" for k in names], [f"t{k}" for k in towns]
    y = X.a + rng.normal(size=len(X))
    assert set(AdditiveRegression().fit(X, y).model_.predictor.used) == {"a"}
    assert set(AdditiveRegression().fit(X, y + (towns < 10)).model_.predictor.used) == {"a", "town"}


def test_copies_of_noise_are_still_noise():
    X, rng = uniform(0, 100)
    copies = np.repeat(np.arange(100), 4)
    with pytest.warns(LinfitWarning, match="constant"):
        AdditiveRegression().fit(X.iloc[copies], rng.normal(size=100)[copies])


def test_a_weak_signal_in_claims_gets_a_table():
    X, rng = uniform(0, 30_000, "ab")
    exposure = rng.uniform(0.05, 1, len(X))
    claims = rng.poisson(0.1 * np.exp(0.05 * X.a) * exposure)
    model = AdditiveRegression(loss="poisson").fit(X, claims / exposure, exposure)
    low, high = model.predict(pd.DataFrame({"a": [1, 9], "b": 5}))
    assert high / low == approx(np.exp(0.4), rel=0.15)


@pytest.mark.parametrize("loss", ["squared", "quantile", "gamma"])
@pytest.mark.parametrize("shape", ["lines", "bands"])
@settings(max_examples=2)
@given(seeds)
def test_monotone_holds_everywhere(loss, shape, seed):
    X, rng = uniform(seed, 1000, "abc")
    y = 30 + X.a + 2 * np.sin(2 * X.a) - X.b + 8 * (X.a > 5) * np.sign(X.c - 3) + 0.1 * X.a * X.b
    X.loc[::15, "a"] = np.nan
    model = AdditiveRegression(shape=shape, monotone={"a": "up", "b": "down"}, **LOSSES[loss])
    model.fit(X, y + rng.normal(size=len(X)))
    assert any("a" in term.columns for term in rules(model))
    for name, sign in ("a", 1), ("b", -1):
        at = np.array(knots(model, name))
        grid = np.unique([*np.linspace(-5, 15, 81), *at, *(at + 1e-6), *(at - 1e-6)])
        rows = X.iloc[np.repeat(np.arange(40), len(grid))].assign(**{name: np.tile(grid, 40)})
        steps = sign * np.diff(model.predict(rows).reshape(40, -1))
        assert steps.min() >= -1e-10
        assert steps.max() > 0


@pytest.mark.parametrize("labels", [("bad", "good"), ("yes", "no")])
def test_monotone_is_about_the_positive_class_however_it_is_spelt(labels):
    X, rng = uniform(0, 600, "ab")
    table = X.assign(y=np.where(X.a + X.b + rng.logistic(size=len(X)) > 10, *labels))
    keys = {"decision": {"positive": labels[0], "threshold": 0.5}}
    assert not train(table, "AdditiveClassifier", {"monotone": {"a": "up"}}, **keys).json["warnings"]
    (warning,) = train(table, "AdditiveClassifier", {"monotone": {"a": "down"}}, **keys).json["warnings"]
    assert f"the chance of {labels[0]} clearly goes against monotone for: a" in warning


@pytest.mark.parametrize("shape", ["lines", "bands"])
def test_curves_are_short_round_and_flat_beyond_the_data(shape):
    X, rng = uniform(0, columns="a")
    model = AdditiveRegression(shape=shape, max_pieces=4).fit(X, np.sin(X.a) + rng.normal(0, 0.1, len(X)))
    assert len(knots(model, "a")) == (5 if shape == "lines" else 3)
    assert all(knot == round(knot, 2) for knot in knots(model, "a"))
    far = model.predict(pd.DataFrame({"a": [-1e6, X.a.min(), X.a.max(), 1e6]}))
    assert far[[0, 3]] == approx(far[[1, 2]])


def test_lines_join_at_their_knots():
    X, rng = uniform(0, columns="a")
    model = AdditiveRegression().fit(X, np.sin(X.a) + rng.normal(0, 0.1, len(X)))
    at = pd.DataFrame({"a": knots(model, "a")})
    assert model.predict(at + 1e-9) == approx(model.predict(at), abs=1e-7)


def test_a_date_keeps_its_trend_and_takes_cuts():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1000)})
    y = 0.1 * np.arange(1000) + np.random.default_rng(0).normal(size=1000)
    model = AdditiveRegression().fit(days, y)
    assert model.predict(days[-1:] + pd.Timedelta(days=501)) == approx(150, abs=1)
    assert 18_628 in knots(AdditiveRegression(cuts={"day": ["2021-01-01"]}).fit(days, y), "day")


@pytest.mark.parametrize("shape", ["lines", "bands"])
def test_cuts_are_the_only_knots(shape):
    X, rng = uniform(0)
    X["a"] = X.a.round()
    y = np.sin(X.a) + 3 * (X.a > 5) * (X.b > 5) + rng.normal(size=len(X))
    model = AdditiveRegression(shape=shape, max_pieces=2, cuts={"a": [6.5, 2.5, 8.5]}).fit(X, y)
    assert set(knots(model, "a")) - {0, 10} == {2.5, 6.5, 8.5}
    with pytest.warns(LinfitWarning, match="Some cuts of 'a'"):
        AdditiveRegression(shape=shape, cuts={"a": [5, 50]}).fit(X, y)


@pytest.mark.parametrize("count", [9, 300])
def test_levels_that_behave_alike_share_a_line(count):
    rng = np.random.default_rng(0)
    codes = rng.integers(count, size=6000)
    X = pd.DataFrame({"town": [f"t{code}" for code in codes]})
    model = AdditiveRegression().fit(X, 5.0 * (codes % 3) + rng.normal(0, 0.2, len(X)))
    assert np.abs(model.predict(X) - 5 * (codes % 3)).max() < 0.1
    assert len(np.unique(model.predict(X))) == 3


def test_missing_values_have_an_effect_of_their_own():
    X, rng = uniform(0, columns="a")
    X["kind"] = rng.choice(["x", "y", None], len(X))
    X.loc[::5, "a"] = np.nan
    truth = X.a.fillna(-20) + 4 * X.kind.isna()
    model = AdditiveRegression().fit(X, truth + rng.normal(0, 0.3, len(X)))
    assert np.abs(model.predict(X) - truth).max() < 0.15
    assert (Condition("a", "is missing"),) in [term.conditions for term in terms(model)]


def test_more_smoothing_gives_smaller_effects():
    X, rng = uniform(0, 300)
    y = X.a + np.sin(X.b) + rng.normal(size=len(X))
    spreads = [AdditiveRegression(smoothing=rows).fit(X, y).predict(X).std() for rows in (0, 390, 2600)]
    assert all(0.9 * before > after for before, after in pairwise(spreads))


@pytest.mark.parametrize("loss", ["squared", "quantile", "tweedie"])
def test_units_and_the_scale_of_weights_change_nothing(loss):
    X, rng = uniform(0, 500)
    y, weights = np.exp(0.2 * np.abs(X.a - 4)) * rng.gamma(20, size=len(X)), rng.integers(1, 5, len(X))
    plain = AdditiveRegression(**LOSSES[loss]).fit(X, y, weights).predict(X)
    scaled = AdditiveRegression(**LOSSES[loss]).fit(X * 1e6, y * 1e-7, weights * 1000).predict(X * 1e6)
    assert scaled * 1e7 == approx(plain, rel=1e-5)


def test_a_table_of_counts_is_read_as_its_rows():
    X = pd.DataFrame({"deck": ["upper", "upper", "lower", "lower"]})
    model = AdditiveClassifier().fit(X, [1, 0, 1, 0], [600, 400, 250, 750])
    assert model.predict_proba(X)[[0, 2], 1] == approx([0.6, 0.25], abs=0.01)


def test_quantiles_share_their_knots_and_cover_their_share():
    X, rng = uniform(0, 3000, "ab")
    y = np.abs(X.a - 4) + (0.2 + 0.2 * X.b) * rng.normal(size=len(X))
    model = AdditiveRegression(loss="quantile", quantile=[0.1, 0.5, 0.9], interactions=0).fit(X, y)
    below = y.to_numpy()[:, None] <= model.predict(X)
    for half in X.b < 5, X.b >= 5:
        assert below[half].mean(axis=0) == approx([0.1, 0.5, 0.9], abs=0.025)
    assert {*knots(model, "a", 0)[1:-1], *knots(model, "a", 2)[1:-1]} <= set(knots(model, "a", 1))


def test_each_of_several_classes_gets_a_table():
    X, rng = uniform(0)
    y = np.array(["low", "middle", "high"])[np.digitize(X.a + rng.normal(0, 0.3, len(X)), [3, 7])]
    assert AdditiveClassifier().fit(X, y).score(X, y) > 0.93
    with pytest.raises(LinfitError, match="monotone needs two classes"):
        AdditiveClassifier(monotone={"a": "up"}).fit(X, y)


def test_fairness_bounds_hold():
    X, rng = uniform(0, 2000, "ab")
    X["group"] = 1 * (X.a + rng.normal(0, 3, len(X)) > 5)
    y = 1 * (X.a + X.b + rng.logistic(size=len(X)) > 10)
    fair = {"fairness": "demographic_parity", "sensitive_cols": ["group"]}
    bounded = AdditiveClassifier(**fair, covariance_threshold=0.05).fit(X, y)
    assert np.cov(bounded.decision_function(X), X.group, ddof=0)[0, 1] == approx(0.05)
    assert "group" not in used(bounded)
    assert 0.9 <= ratio_of(AdditiveClassifier(**fair, min_ratio=0.9).fit(X, y).predict(X), X.group) < 0.93


@pytest.mark.parametrize("loss", ["squared", "quantile", "poisson", "logistic"])
def test_the_values_are_the_optimum_for_the_chosen_lines(loss, monkeypatch):
    tables, make = [], estimators.RidgeProblem
    monkeypatch.setattr(estimators, "RidgeProblem", lambda *arguments: tables.append(make(*arguments)) or tables[0])
    X, rng = uniform(0, 400, "ab")
    X["kind"], weights = rng.choice(["x", "y", "z"], len(X)), rng.uniform(0.5, 2, len(X))
    y = rng.poisson(np.exp(0.3 * np.abs(X.a - 4) - 0.1 * X.b + (X.kind == "y"))) + 0.0
    y, options = 1.0 * (y > 1) if loss == "logistic" else y, {"monotone": {"b": "down"}}
    model = AdditiveClassifier(**options) if loss == "logistic" else AdditiveRegression(**options, **LOSSES[loss])
    model.fit(X, y, weights)

    penalty, matrix = tables[0].penalty, tables[0].rows().sample(len(X)).X.to_array()
    coef = cp.Variable(matrix.shape[1])
    score = matrix @ coef
    losses = cp.maximum(0.8 * (y - score), -0.2 * (y - score)) if loss == "quantile" else row_losses(loss, y, score)
    objective = weights @ losses / weights.sum() + penalty.l2 @ cp.square(coef) / 2
    best = cp.Problem(cp.Minimize(objective), [coef[penalty.nonnegative] >= 0]).solve(cp.CLARABEL)
    assert model.objective_ == approx(best, rel=1e-6)
    assert model.gap_ <= 1e-8
    found = model.decision_function(X) if loss == "logistic" else model.predict(X)
    assert (np.log(found) if loss == "poisson" else found) == approx(score.value, abs=5e-3)


@given(seeds)
def test_elimination_matches_refitting_after_each_drop(seed):
    rng = np.random.default_rng(seed)
    root, values = rng.normal(size=(12, 8)), 0.5 * rng.normal(size=8)
    information = root.T @ root

    def loss_without(dropped):
        kept = [k for k in range(8) if k not in dropped]
        pull = (information @ values)[kept]
        return -pull @ np.linalg.solve(information[np.ix_(kept, kept)], pull)

    dropped = []
    while len(dropped) < 8:
        cost, line = min((loss_without([*dropped, k]) - loss_without(dropped), k) for k in {*range(8)} - {*dropped})
        if cost >= 2 and len(dropped) >= 3:
            break
        dropped.append(line)
    arguments = np.full(8, 2.0), np.zeros(8, bool), np.zeros(8, int), np.array([5])
    assert np.flatnonzero(~_eliminate(values, np.linalg.inv(information), *arguments)).tolist() == sorted(dropped)


def test_dropping_a_knot_keeps_the_penalty_of_the_curves_that_remain():
    fine = Lines(prior=np.diag([1.0, 2.0, 3.0]) + 0.5, knots=np.array([0.0, 1.0, 4.0, 5.0]))
    coarse = fine.keeping(np.array([True, False, True, True]), np.zeros(3))
    rises, same = np.array([8.0, 1.0]), np.array([2.0, 6.0, 1.0])
    assert rises @ np.linalg.solve(coarse.prior, rises) == approx(same @ np.linalg.solve(fine.prior, same))


def test_many_rows_are_sampled_for_the_lines_and_all_give_the_values(tmp_path, monkeypatch):
    X, rng = uniform(0, 120_000, "ab")
    table = X.assign(y=np.where(rng.logistic(size=len(X)) < 0.4 * X.a - 7, "yes", "no"))
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=30_000)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    done = train("", "AdditiveClassifier", data={"path": str(tmp_path / "rows.parquet")}).json
    assert any("out-of-core" in note for note in done["notes"])
    monkeypatch.undo()
    # The intercept has no penalty, so at the optimum the mean prediction is the share among all the rows.
    chances = linfit.load(tmp_path / "model.pkl").predict_proba(X)[:, 1]
    assert chances.mean() == approx((table.y == "yes").mean(), rel=1e-4)
    assert np.corrcoef(np.log(chances / (1 - chances)), X.a)[0, 1] > 0.99


@pytest.mark.parametrize("columns", [60, 400])
def test_the_useful_few_of_many_columns_are_found(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, columns))
    truth = 2 * X[:, -1] + 2 * np.abs(X[:, 3])
    model = AdditiveRegression(interactions=0).fit(X, truth + rng.normal(size=500))
    assert np.std(model.predict(X) - truth) < 0.5


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone": {"prise": "up"}}, "Did you mean 'price'"),
        ({"monotone": {"town": "up"}}, "categorical"),
        ({"monotone": {"price": "rising"}}, "up or down"),
        ({"cuts": {"price": ["cheap"]}}, "must be a number"),
        ({"shape": "bands", "max_pieces": 1}, "at least 2"),
    ],
)
def test_bad_options_are_refused(params, message):
    assert message in train(shops(), "AdditiveRegression", params, code=2).err
