from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from command_line import predict, run, train
from handmade_models import save_with
from samples import line
from scipy.optimize import minimize_scalar

import linfit
from linfit.models.base.families import LOGISTIC, SQUARED, Gamma, Imbalanced, Pinball, Poisson, Quantiles, Tweedie
from linfit.models.base.links import LINKS
from linfit.models.base.terms import Output, Term

SMOOTH = [SQUARED, Imbalanced(4.0), LOGISTIC, Poisson(), Gamma(), Tweedie(1.3)]


def rows_for(family):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 51) * 1.0 if family == LOGISTIC else rng.gamma(2, size=51)
    y[:10] *= not family.accepts(np.zeros(1))[0]
    return y, rng.normal(size=51), rng.uniform(0.5, 2, 51)


@pytest.mark.parametrize("family", SMOOTH, ids=str)
def test_derivatives_match_differences_and_cvxpy(family):
    y, score, _ = rows_for(family)
    y, score = np.tile(y, 2), np.r_[score, np.linspace(-9, 9, len(y))]
    here, above, below = (np.array(family.derivatives(y, score + step)) for step in (0, 1e-6, -1e-6))
    np.testing.assert_allclose(here[1:], (above - below)[:2] / 2e-6, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(family.in_cvxpy(cp, y, cp.Constant(score), 3.0).value, here[0] / 3, atol=1e-12)


@pytest.mark.parametrize("family", [*SMOOTH, Pinball(0.8)], ids=str)
def test_no_constant_beats_the_best(family):
    y, _, weights = rows_for(family)

    def loss(score):
        return weights @ family.losses(y, np.full(len(y), score))

    assert loss(family.best_constant(y, weights)) <= minimize_scalar(loss, (-1, 1)).fun * (1 + 1e-12)


@pytest.mark.parametrize("family", [*SMOOTH, Pinball(0.8)], ids=str)
def test_units_lead_back_from_the_standardised_target(family):
    y, score, weights = rows_for(family)
    plain, units = family.standardized(y, weights)
    np.testing.assert_allclose(
        units.loss * family.losses(plain, score), family.losses(y, units.centre + units.size * score)
    )


@pytest.mark.parametrize(
    ("estimator", "params", "family"),
    [
        ("LADRegression", {}, Pinball(0.5)),
        ("QuantileRegression", {"quantile": [0.9]}, Quantiles(levels=(0.9,))),
        ("ImbalancedLinearRegression", {"overestimation_punishment_factor": 3}, Imbalanced(3)),
        ("LinearRuleRegression", {"loss": "imbalanced"}, SQUARED),
        ("LinearRegression", {"loss": "tweedie", "power": 1.2}, Tweedie(1.2)),
        ("LowessRegression", {}, SQUARED),
    ],
)
def test_a_saved_model_knows_its_family(folder, estimator, params, family):
    train(line().abs(), estimator, params)
    assert linfit.load("model.pkl").predictor.family == family


@pytest.mark.parametrize("estimator", ["QuantileRegression", "LinearRuleRegression"])
@pytest.mark.parametrize(("quantile", "column"), [([0.9], "q0.9"), (0.9, "prediction")])
def test_a_listed_quantile_names_its_column(folder, estimator, quantile, column):
    train(line(), estimator, {"quantile": quantile} | ({"loss": "quantile"} if "Rule" in estimator else {}))
    assert list(predict(line()).frame) == [column]


def test_a_file_with_an_unknown_link_is_refused(folder, monkeypatch):
    train(line(), "LADRegression")
    model = linfit.load("model.pkl")
    with monkeypatch.context() as later_release:
        later_release.setitem(LINKS, "probit", LINKS["identity"])
        pooled = replace(model.predictor.pooled, link="probit")
        save_with(model, pooled=pooled)
    assert "the link 'probit' is unknown" in predict(line(), code=3).err
    assert "probit" in run("export", "model.pkl", code=3).err


def test_one_against_one_never_holds_every_pairs_sums(folder, peak_bytes):
    classes, rows = 60, 5000
    table = pd.DataFrame({"x": np.arange(rows) % 3 + np.linspace(0, 1, rows), "y": np.arange(rows) % 3})
    train(table, "DemographicParityClassifier", {"covariance_threshold": None, "multi_class": "ovo"})
    model, pairs = linfit.load("model.pkl"), classes * (classes - 1) // 2
    outputs = tuple(Output(str(k), (Term(k / pairs), Term(0.1, column="x"))) for k in range(pairs))
    roles = replace(model.roles, classes=tuple(map(str, range(classes))))
    predictor = replace(model.predictor, roles=roles, pooled=replace(model.predictor.pooled, outputs=outputs))
    peak, chances = peak_bytes(lambda: replace(model, predictor=predictor).predict_proba(table))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert peak < rows * pairs * 8 / 4
