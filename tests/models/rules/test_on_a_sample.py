"""Out-of-core, the rules come from a sample and their coefficients from all rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from rule_twin import all_hold

import linfit
from linfit.models.sample import draw_sample
from linfit.training import memory

pytestmark = pytest.mark.usefixtures("folder")
ROWS = 150_000


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"year": rng.integers(1990, 2020, ROWS) * 1.0, "size": rng.integers(0, 5, ROWS)})
    table["area"], table["sex"] = rng.choice(["east", "north", "west"], ROWS), rng.choice(["f", "m"], ROWS)
    table["size"] += table.sex == "m"
    score = (table.year - 2005) / 20 + (table["size"] > 2) * (table.area == "west") - 0.5
    table["claims"], table["w"] = rng.poisson(np.exp(score)), rng.uniform(0.5, 2, ROWS)
    table["cost"], table["won"] = 100 + 10 * (score + rng.normal(size=ROWS)), 1 * (score > rng.logistic(size=ROWS))
    table.loc[7, "year"] = np.nan
    return table


def trained(table, monkeypatch, estimator, target, **params):
    table.to_parquet("rows.parquet")
    features = ["year", "size", "area", *params.get("sensitive_cols", ())]
    config = {"data": {"path": "rows.parquet", "target": target, "features": features, "weight": "w"}}
    with monkeypatch.context() as small_machine:
        small_machine.setattr(memory, "available_bytes", lambda: 1000)
        model = linfit.train(config | {"estimator": estimator, "params": {"useOrd": True, **params}})
    assert any("on a sample" in note.text for note in model.record.notes)
    return model


@pytest.mark.parametrize(("loss", "target"), [("squared", "cost"), ("poisson", "claims"), ("logistic", "won")])
def test_the_refit_is_stationary_on_all_rows(policies, monkeypatch, loss, target):
    if loss == "logistic":
        model = trained(policies, monkeypatch, "LogisticRuleRegression", target)
        predicted = model.predict_proba(policies)[:, 1]
    else:
        model = trained(policies, monkeypatch, "LinearRuleRegression", target, loss=loss)
        predicted = model.predict(policies)
    slopes = policies.w * (predicted - policies[target]) / policies.w.sum()
    rules = [term for term in model.predictor.pooled.outputs[0].terms if not term.columns & {"year"}]
    assert len(rules) > 1
    assert [slopes @ all_hold(policies, rule.conditions) for rule in rules if rule.column is None] == approx(
        [0] * sum(rule.column is None for rule in rules), abs=1e-5
    )
    assert slopes @ (policies.year - policies.year.mean()).fillna(0) == approx(0, abs=1e-4)


def test_a_missing_value_that_the_sample_lacks_counts_as_the_mean(policies, monkeypatch):
    samples = []

    def recorded(*arguments):
        samples.append(draw_sample(*arguments))
        return samples[-1]

    monkeypatch.setattr("linfit.models.rules.out_of_core.draw_sample", recorded)
    trained(policies, monkeypatch, "LinearRuleRegression", "cost", max_conditions=1)
    row = policies.cost.isin(samples[0].y).argmin()
    table = policies.assign(year=policies.year.fillna(2000).mask(policies.index == row))
    model = trained(table, monkeypatch, "LinearRuleRegression", "cost", debias=False, max_conditions=1)
    assert not samples[1].frame["year"].missing().any()
    assert np.ptp(model.predict(table.loc[[row, row]].assign(year=[np.nan, table.year.mean()]))) < 1


def test_the_objective_and_the_quantiles_are_those_of_all_rows(policies, monkeypatch):
    params = {"loss": "quantile", "quantile": [0.2, 0.9], "debias": False, "useOrd": False}
    model = trained(policies, monkeypatch, "LinearRuleRegression", "cost", **params)
    residuals, objective = policies.cost.to_numpy()[:, None] - model.predict(policies), 0.0
    for q, r, output in zip([0.2, 0.9], residuals.T, model.predictor.pooled.outputs, strict=True):
        assert np.average(r <= 0, weights=policies.w) == approx(q, abs=2e-4)
        norm = sum((0.05 + 0.01 * len(term.conditions)) * abs(term.coefficient) for term in output.terms[1:])
        objective += np.average(np.maximum(q * r, (q - 1) * r), weights=policies.w) + (q * (1 - q)) ** 0.5 / 2 * norm
    assert model.objective == approx(objective, rel=1e-9)


def test_a_fairness_bound_holds_on_all_rows(policies, monkeypatch):
    params = {"fairness": "demographic_parity", "sensitive_cols": ["sex"], "covariance_threshold": 0.002}
    model = trained(policies, monkeypatch, "LogisticRuleRegression", "won", **params)
    chances = model.predict_proba(policies)
    covariance = np.cov(policies.sex == "m", np.log(chances[:, 1] / chances[:, 0]), aweights=policies.w, ddof=0)[0, 1]
    assert covariance == approx(0.002, rel=1e-6)
