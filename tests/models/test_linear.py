"""LinearRegression, LogisticRegression and the losses with a log link, through the commands."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from command_line import coefficients, predict, run, train
from pytest import approx
from sklearn import metrics
from smooth_judge import row_losses, solve

from linfit import LinearRuleRegression

pytestmark = pytest.mark.usefixtures("folder")

POWERS = {"squared": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
WEIGHTED = {"weight": "w"}


def claims(loss, rows=400, seed=0):
    """`area` has a level of two rows."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows), "w": rng.uniform(0.1, 2, rows)})
    table["area"] = ["rare", "rare", *rng.choice(["east", "north", "west"], rows - 2, p=[0.5, 0.3, 0.2])]
    mean = np.exp(0.5 * table.a - 0.3 * table.b + 0.6 * (table.area == "west"))
    counts = rng.poisson(mean) + (table.area == "rare")
    return table.assign(y={"poisson": counts, "tweedie": rng.gamma(2.0 * counts)}.get(loss, rng.gamma(2, mean)))


def matrix(table):
    return pd.get_dummies(table[["a", "b", "area"]], drop_first=True, dtype=float).to_numpy()


def half_deviance(table, predicted, loss):
    return metrics.mean_tweedie_deviance(table.y, predicted, sample_weight=table.w, power=POWERS[loss]) / 2


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_the_optimum_is_statsmodels_in_any_unit_and_beside_a_collinear_column(loss, unit):
    table = claims(loss)
    named = {"squared": sm.families.Gaussian(), "poisson": sm.families.Poisson()}
    family = named.get(loss) or sm.families.Tweedie(var_power=POWERS[loss])
    best = unit * sm.GLM(table.y, sm.add_constant(matrix(table)), family, var_weights=table.w).fit(tol=1e-13).mu
    table = table.assign(y=table.y * unit, both=table.a + table.b)
    done = train(table, "LinearRegression", {"loss": loss}, WEIGHTED).json
    predicted = predict(table).frame.prediction
    assert done["gap"] <= 1e-8
    assert [done["objective"], half_deviance(table, predicted, loss)] == approx(
        [half_deviance(table, best, loss)] * 2, rel=1e-9, abs=0
    )
    np.testing.assert_allclose(predicted, best, rtol=1e-5)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma", "logistic"])
@pytest.mark.parametrize("params", [{"l1_ratio": 0.5}, {"l1_ratio": 1, "positive": True}])
def test_the_penalised_optimum_is_cvxpys(loss, params):
    table, alpha, share = claims(loss, rows=120), 0.03, params["l1_ratio"]
    coef, y = cp.Variable(5), table.y.to_numpy()
    score = matrix(table) @ coef + cp.Variable()
    if loss == "logistic":
        table["y"] = y = 1 * (y > 2)
    penalty = alpha * (share * cp.norm1(coef) + (1 - share) / 2 * cp.sum_squares(coef))
    objective = table.w.to_numpy() @ row_losses(loss, y, score) / table.w.sum() + penalty
    best = solve(objective, [coef[:2] >= 0] * ("positive" in params))
    name, own = ("LogisticRegression", {}) if loss == "logistic" else ("LinearRegression", {"loss": loss})
    assert train(table, name, params | own | {"alpha": alpha}, WEIGHTED).json["objective"] == approx(best, rel=1e-8)


def test_counts_in_the_billions_keep_their_digits():
    x = np.linspace(0, 1, 200)
    y = np.random.default_rng(0).poisson(1e9 * np.exp(2 * x))
    done = train({"x": x, "y": y}, "LinearRegression", {"loss": "poisson"}).json
    mean = predict({"x": x}).frame.prediction
    # At this size the deviance is Pearson's statistic.
    assert done["objective"] == approx(np.mean((y - mean) ** 2 / mean) / 2, rel=1e-4)
    assert (coefficients()["x"], done["gap"]) == (approx(2, abs=1e-4), approx(0, abs=1e-8))


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize("level", ["east", "rare"], ids=["the reference level", "a rare level"])
def test_a_level_of_zeros_gives_a_finite_fit_and_a_note(loss, level):
    table = claims(loss)
    others = table[table.area != level]
    limit = train(others, "LinearRegression", {"loss": loss}, WEIGHTED).json
    table.loc[table.area == level, "y"] = 0
    done = train(table, "LinearRegression", {"loss": loss}, WEIGHTED).json
    assert done["objective"] == approx(limit["objective"] * others.w.sum() / table.w.sum(), rel=1e-8)
    assert np.isfinite(list(coefficients().values())).all()
    assert f"0 on every row where area == {level}," in " ".join(done["notes"])
    assert not limit["notes"]


@pytest.mark.parametrize("estimator", ["LinearRegression", "LinearRuleRegression"])
def test_a_group_of_zeros_does_not_stop_the_others(estimator):
    table = claims("poisson").assign(y=lambda rows: rows.y * (rows.area != "west"))
    train(table, estimator, {"loss": "poisson"}, WEIGHTED, by=["area"])
    assert predict(table).frame.prediction[table.area == "west"].max() < 1e-6


@pytest.mark.parametrize(("loss", "target", "words"), [("poisson", -1, "0 or more"), ("gamma", 0, "above 0")])
def test_a_target_outside_the_range_is_refused_with_its_line(loss, target, words):
    table = claims(loss)
    table.loc[5, "y"] = target
    for estimator in ("LinearRegression", "LinearRuleRegression"):
        message = train(table, estimator, {"loss": loss}, code=3).err
        assert "data.csv:7" in message and words in message


def test_each_of_several_classes_is_a_logistic_regression_against_the_rest():
    table = claims("gamma")[2:].drop(columns="w")
    done = train(table, "LogisticRegression", data={"target": "area"}).json
    X = sm.add_constant(table[["a", "b", "y"]])
    fits = [sm.Logit(table.area == level, X).fit(disp=False) for level in ("east", "north", "west")]
    chances = np.column_stack([fit.predict() for fit in fits])
    assert done["objective"] == approx(-sum(fit.llf for fit in fits) / len(table), rel=1e-10)
    np.testing.assert_allclose(
        predict(table).frame.filter(like="p_"), chances / chances.sum(axis=1, keepdims=True), rtol=1e-6
    )


def test_classes_that_separate_give_a_note():
    assert (
        "separate perfectly" in train({"x": range(8), "y": [0] * 4 + [1] * 4}, "LogisticRegression").json["notes"][-1]
    )


def test_the_metrics_of_a_log_link():
    table, test = claims("tweedie"), claims("tweedie", seed=1).assign(a=lambda rows: rows.a.round(), b=0)
    train(table, "LinearRegression", {"loss": "tweedie"}, WEIGHTED)
    predicted = predict(test).frame.prediction
    scores = run("evaluate", "model.pkl", "new.csv", "--json").json
    flat = np.full(len(test), np.average(table.y, weights=table.w))
    totals = pd.DataFrame({"w": test.w, "y": test.w * test.y}).groupby(predicted).sum()
    lorenz = np.vstack([[0, 0], totals.cumsum() / totals.sum()])
    expected = {
        "deviance": 2 * half_deviance(test, predicted, "tweedie"),
        "d2": 1 - half_deviance(test, predicted, "tweedie") / half_deviance(test, flat, "tweedie"),
        "balance": (test.w @ predicted) / (test.w @ test.y),
        "gini": 1 - 2 * metrics.auc(*lorenz.T),
    }
    assert {name: scores["metrics"][name] for name in expected} == approx(expected, rel=1e-9)
    assert (scores["baseline"]["d2"], scores["baseline"]["gini"]) == (0, 0)


def test_tuning_goes_by_deviance_unless_the_candidates_differ_in_it():
    def metric(**tune):
        return train(claims("tweedie"), "LinearRegression", {"loss": "tweedie"}, tune=tune).json["tuning"]["metric"]

    assert (metric(alpha=[0, 1]), metric(power=[1.2, 1.8])) == ("deviance", "rmse")


@pytest.mark.parametrize(
    ("estimator", "params", "words"),
    [
        ("PoissonRegressor", {}, "estimator: LinearRegression\nparams: {loss: poisson}"),
        ("tweedie_regressor", {}, "{loss: tweedie, power: 1.5}"),
        ("GLM", {}, "estimator: LinearRegression\nparams: {loss: poisson}"),
        ("LassoCV", {}, "l1_ratio: 1}"),
        ("Logit", {}, "estimator: LogisticRegression"),
        ("LinearRegression", {"loss": "poisson", "power": 1.5}, "power has no effect when loss is poisson"),
        ("LinearRuleRegression", {"loss": "tweedie", "power": 2.5}, "between 1 and 2"),
    ],
)
def test_a_wrong_config_is_told_what_to_write(estimator, params, words):
    assert words in train(claims("poisson"), estimator, params, code=2).err


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_rules_report_the_objective_of_their_table_in_any_unit(loss):
    table = claims(loss)
    X, tables = table[["a", "b", "area"]], []
    for unit in (1, 1e6):
        scaled, power = table.assign(y=table.y * unit), POWERS[loss]
        model = LinearRuleRegression(loss=loss, debias=False).fit(X, scaled.y, sample_weight=table.w)
        mean, (_, *rules) = np.average(scaled.y, weights=table.w), model.fit_.outputs[0].terms
        scale = np.average(abs(scaled.y - mean), weights=table.w) * mean ** (1 - power) / 2
        norm = sum((0.05 + 0.01 * len(rule.conditions)) * abs(rule.coefficient) for rule in rules)
        assert model.objective_ == approx(half_deviance(scaled, model.predict(X), loss) + scale * norm, rel=1e-9)
        tables.append(dict(zip(model.terms_, model.coef_, strict=True)))
    assert tables[0] and tables[0] == approx(tables[1], rel=1e-5)


def test_a_rule_over_zeros_alone_stays_finite():
    x = np.arange(100.0)[:, None]
    model = LinearRuleRegression(loss="poisson").fit(x, 3.0 * (x[:, 0] >= 50))
    assert model.predict([[10.0], [90.0]]) == approx([0, 3], abs=0.01)
    assert "only on rows whose target is 0" in model.notes_[-1]


def test_auto_finds_a_weak_signal_and_reports_the_size_that_it_saves():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (150_000, 3)) * 1.0
    rate = 0.1 * np.exp(0.08 * (X[:, 0] > 1) + 0.08 * (X[:, 1] > 0) - 0.08 * (X[:, 2] > 2))
    model = LinearRuleRegression("auto", loss="poisson").fit(X, rng.poisson(rate))
    (chosen,) = (step for step in model.fit_.path if step["chosen"])
    assert 0 < chosen["score"] < 0.002
    assert chosen["terms"] == len(model.coef_)
    assert metrics.d2_tweedie_score(rate, model.predict(X), power=1) > 0.5
